//! Predicts by walking rows down the trees: for deep trees, sparse rows and small batches.

use std::sync::Arc;

use super::{Output, Splits, Tree};
use crate::data::{Element, Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::rank::Float;
use crate::kernel::walk::{Block, walk};
use crate::{Exec, Result};

/// Whether a tree, by its index, counts for a row of the table.
pub type Filter<'a> = dyn Fn(usize, usize) -> bool + Sync + 'a;

/// Every tree passes over a block of rows, so each block costs a read of the whole model.
const BLOCK_BYTES: usize = 3 << 19;
/// With few rows, several trees are walked at once to make up this many pairs.
const PAIRS: usize = 512;
/// Fewer (tree, row) pairs than this take less time than waking a thread.
const PARALLEL_PAIRS: usize = 8192;

#[derive(Default)]
struct Scratch {
    sums: Sums,
    single: Vec<f32>,
    double: Vec<f64>,
}

#[derive(Default)]
struct Sums {
    raw: Vec<f64>,
    rows: Vec<u32>,
    leaves: Vec<u32>,
}

struct Job<'a> {
    trees: &'a [Arc<Tree>],
    splits: Vec<&'a Splits>,
    outputs: usize,
    filter: Option<&'a Filter<'a>>,
    exec: &'a Exec<'a>,
}

pub(super) fn predict(
    trees: &[Arc<Tree>],
    baseline: &[f64],
    features: &Features,
    filter: Option<&Filter>,
    output: Output,
    exec: &Exec,
) -> Result<()> {
    let job = Job {
        trees,
        splits: trees.iter().map(|tree| tree.splits()).collect(),
        outputs: baseline.len(),
        filter,
        exec,
    };
    let (rows, width) = (features.rows(), features.count());
    let single = features.sparse().is_none() && features.fit_f32();
    let most = match features.sparse() {
        Some(_) => 64,
        None => (BLOCK_BYTES / (width * if single { 4 } else { 8 })).clamp(8, 32_768),
    };
    let parallel = rows * trees.len() >= PARALLEL_PAIRS;
    let blocks = rows.div_ceil(most).next_multiple_of(if parallel { exec.threads() } else { 1 });
    let block_rows = rows.div_ceil(blocks.max(1)).max(1);
    let scratch = PerWorker::new(exec);
    let predict_block = |(block, out): (usize, &mut [f64]), worker| {
        let range = block * block_rows..block * block_rows + out.len() / output.width;
        scratch.with(worker, Scratch::default, |Scratch { sums, single: singles, double }| {
            sums.raw.clear();
            range.clone().for_each(|_| sums.raw.extend(baseline));
            if features.sparse().is_some() {
                if double.is_empty() {
                    *double = vec![0.0; width];
                }
                for row in range.clone() {
                    features.with_sparse_row(row, double, |values, has_missing| {
                        job.add(Block { values, width, has_missing }, row, row - range.start, sums)
                    })?;
                }
            } else if single {
                job.add_dense(features, range, singles, sums)?;
            } else {
                job.add_dense(features, range, double, sums)?;
            }
            (output.finish)(&sums.raw, out);
            Ok(())
        })
    };
    exec.map_if(parallel, output.values.chunks_mut(block_rows * output.width).enumerate(), predict_block)
        .into_iter()
        .collect()
}

impl Job<'_> {
    fn add_dense<F: Float + Element>(
        &self,
        features: &Features,
        rows: std::ops::Range<usize>,
        buffer: &mut Vec<F>,
        sums: &mut Sums,
    ) -> Result<()> {
        let values = features.row_major(&Rows::Range(rows.clone()), buffer);
        let has_missing = values.iter().fold(false, |any, value| any | value.partial_cmp(value).is_none());
        self.add(Block { values, width: features.count(), has_missing }, rows.start, 0, sums)
    }

    /// Adds the trees to the sums from `first_sum` on, for a block that begins at `first_row`.
    fn add<F: Float>(
        &self,
        block: Block<F>,
        first_row: usize,
        first_sum: usize,
        sums: &mut Sums,
    ) -> Result<()> {
        let count = block.values.len() / block.width;
        let at_once = if self.filter.is_some() { 1 } else { (PAIRS / count).max(1) };
        let Sums { raw, rows, leaves } = sums;
        let raw = &mut raw[first_sum * self.outputs..];
        rows.clear();
        rows.extend(0..count as u32);
        let mut first_output = 0;
        for (batch, (trees, splits)) in
            self.trees.chunks(at_once).zip(self.splits.chunks(at_once)).enumerate()
        {
            if batch % 16 == 0 {
                self.exec.check()?;
            }
            if let Some(filter) = self.filter {
                rows.clear();
                rows.extend((0..count as u32).filter(|&row| filter(batch, first_row + row as usize)));
            }
            let shift = walk(splits, block, rows, leaves);
            for (tree, leaves) in trees.iter().zip(leaves.chunks(1 << shift)) {
                let raw = &mut raw[first_output..];
                match tree.width() {
                    1 => add_values::<1>(tree, rows, leaves, self.outputs, raw),
                    2 => add_values::<2>(tree, rows, leaves, self.outputs, raw),
                    _ => add_values::<0>(tree, rows, leaves, self.outputs, raw),
                }
                first_output += tree.width();
                first_output *= usize::from(first_output < self.outputs);
            }
        }
        Ok(())
    }
}

/// `WIDTH` is the tree's width, or 0 to look it up.
#[inline(always)]
fn add_values<const WIDTH: usize>(
    tree: &Tree,
    rows: &[u32],
    leaves: &[u32],
    outputs: usize,
    raw: &mut [f64],
) {
    let (width, values) = (if WIDTH == 0 { tree.width() } else { WIDTH }, tree.all_values());
    for (&row, &leaf) in rows.iter().zip(leaves) {
        let values = &values[leaf as usize * width..][..width];
        raw[row as usize * outputs..][..width].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
}
