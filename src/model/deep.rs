//! Predicts by walking rows down the trees: for deep trees, sparse rows and small batches.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Output, Splits, Tree};
use crate::data::{Element, Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::flock::{self, Flock};
use crate::kernel::rank::Float;
use crate::kernel::walk::{ABREAST, Block, walk, walk_abreast, walk_alone};
use crate::{Exec, Result};

/// Whether a tree, by its index, counts for a row of the table.
pub type Filter<'a> = dyn Fn(usize, usize) -> bool + Sync + 'a;

/// Every tree passes over a block of rows, so each block costs a read of the whole model.
const BLOCK_BYTES: usize = 3 << 19;
/// With few rows, several trees are walked at once to make up this many pairs.
const PAIRS: usize = 512;
/// Fewer (tree, row) pairs than this take less time than waking a thread. Four stored values count as one.
const PARALLEL_PAIRS: usize = 8192;
/// Sparse rows go together if there are so many, and they store under one value in so many.
const FLOCK_ROWS: usize = 8;
const FLOCK_SPARSITY: usize = 8;
/// A flock pays only in chains of splits. A row of zeros must be this deep on average, or be far
/// deeper than in a balanced tree and take this many steps in all.
const FLOCK_DEPTH: usize = 64;
/// Putting a value in a flock takes as long as so many steps of a row alone.
const FLOCK_ENTRY_STEPS: usize = 8;
/// A flock goes down this many trees at once, so that their cache misses overlap.
const FLOCK_TREES: usize = 32;
/// A sparse row goes down fewer trees than this one after another.
const FEW_TREES: usize = 16;
/// Down so few trees, sparse rows go side by side if they are at least one for so many columns.
const COLUMNS_PER_ROW: usize = 4;
const MOST_COLUMNS: usize = 1 << 15;
/// Looking through a row for missing values pays if it has under so many values for each tree.
const VALUES_TO_LOOK: usize = 128;
/// With this many trees for each column, looking for equal rows costs little beside the walk.
const TREES_TO_MATCH: usize = 2;

#[derive(Default)]
struct Scratch {
    sums: Sums,
    single: Vec<f32>,
    double: Vec<f64>,
    abreast: Vec<[f64; ABREAST]>,
    flock: Flock,
    entries: Vec<(u32, u32, f64)>,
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
    /// Whether the trees suit a flock.
    has_chains: bool,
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
    let (rows, width) = (features.rows(), features.count());
    let stored =
        features.sparse().map_or(0, |sparse| (0..rows).map(|row| sparse.columns_in(row).size_hint().0).sum());
    let has_chains = features.sparse().is_some() && rows >= FLOCK_ROWS && has_chains(trees, stored / rows);
    let goes_abreast = features.sparse().is_some()
        && !(has_chains || features.has_recoded() || filter.is_some())
        && trees.len() < FEW_TREES
        && rows >= ABREAST
        && width <= MOST_COLUMNS.min(COLUMNS_PER_ROW * rows)
        && trees.iter().all(|tree| !tree.splits().has_levels());
    let job = Job {
        trees,
        splits: trees.iter().map(|tree| tree.splits()).collect(),
        outputs: baseline.len(),
        has_chains,
        filter,
        exec,
    };
    let single = features.sparse().is_none() && features.fit_f32();
    let most = match features.sparse() {
        Some(_) if goes_abreast => 64 * ABREAST,
        Some(_) => flock::MOST_ROWS,
        None => (BLOCK_BYTES / (width * if single { 4 } else { 8 })).clamp(8, 32_768),
    };
    let parallel = rows * trees.len() + stored / 4 >= PARALLEL_PAIRS;
    let blocks = rows.div_ceil(most).next_multiple_of(if parallel { exec.threads() } else { 1 });
    let block_rows = rows.div_ceil(blocks.max(1)).max(1);
    let scratch = PerWorker::new(exec);
    let predict_block = |(block, out): (usize, &mut [f64]), worker| {
        let range = block * block_rows..block * block_rows + out.len() / output.width;
        scratch.with(worker, Scratch::default, |scratch| {
            scratch.sums.raw.clear();
            range.clone().for_each(|_| scratch.sums.raw.extend(baseline));
            if goes_abreast {
                job.add_abreast(features, range, scratch)?;
            } else if features.sparse().is_some() {
                job.add_sparse(features, range, scratch)?;
            } else if single {
                job.add_dense(features, range, &mut scratch.single, &mut scratch.sums)?;
            } else {
                job.add_dense(features, range, &mut scratch.double, &mut scratch.sums)?;
            }
            (output.finish)(&scratch.sums.raw, out);
            Ok(())
        })
    };
    exec.map_if(parallel, output.values.chunks_mut(block_rows * output.width).enumerate(), predict_block)
        .into_iter()
        .collect()
}

fn has_chains(trees: &[Arc<Tree>], row_entries: usize) -> bool {
    let some = &trees[..trees.len().min(4)];
    if trees.iter().any(|tree| tree.splits().has_levels()) {
        return false;
    }
    let depths: usize = some.iter().map(|tree| flock::depth_of_zeros(tree.splits())).sum();
    let balanced: usize = some.iter().map(|tree| (tree.splits().len() + 1).ilog2() as usize).sum();
    let counted = if 4 * depths >= 7 * balanced { trees.len() } else { 1 };
    depths * counted >= FLOCK_DEPTH * some.len()
        && depths * trees.len() >= FLOCK_ENTRY_STEPS * row_entries * some.len()
}

impl Job<'_> {
    fn add_dense<F: Float + Element>(
        &self,
        features: &Features,
        rows: Range<usize>,
        buffer: &mut Vec<F>,
        sums: &mut Sums,
    ) -> Result<()> {
        let values = features.row_major(&Rows::Range(rows.clone()), buffer);
        let (width, count) = (features.count(), rows.len());
        let has_missing = width >= VALUES_TO_LOOK * self.trees.len()
            || values.iter().fold(false, |any, value| any | value.partial_cmp(value).is_none());
        let block = Block { values, width, has_missing };
        sums.rows.clear();
        if self.filter.is_some() || count == 1 || self.trees.len() < TREES_TO_MATCH * width.max(8) {
            sums.rows.extend(0..count as u32);
            return self.add(block, rows.start, 0, sums);
        }
        // Tables of codes and counts repeat their rows, and only the first of each kind is walked.
        let mut firsts = FxHashMap::<&[u8], u32>::with_capacity_and_hasher(count, Default::default());
        let first_of = |(values, row)| *firsts.entry(bytemuck::cast_slice(values)).or_insert(row);
        let twins: Vec<u32> = values.chunks_exact(width).zip(0..).map(first_of).collect();
        sums.rows.extend((0..count as u32).filter(|&row| twins[row as usize] == row));
        self.add(block, rows.start, 0, sums)?;
        for (row, twin) in
            twins.into_iter().map(|twin| twin as usize).enumerate().filter(|(row, twin)| row != twin)
        {
            sums.raw.copy_within(twin * self.outputs..(twin + 1) * self.outputs, row * self.outputs);
        }
        Ok(())
    }

    fn add_abreast(&self, features: &Features, rows: Range<usize>, scratch: &mut Scratch) -> Result<()> {
        let (Scratch { sums, abreast: values, .. }, sparse) =
            (scratch, features.sparse().expect("a sparse table"));
        values.resize(features.count(), [0.0; ABREAST]);
        sums.rows.clear();
        sums.rows.extend(0..rows.len() as u32);
        self.add_batches(FEW_TREES, 0, sums, |_, splits, _, leaves| {
            let stride = rows.len().next_multiple_of(ABREAST);
            leaves.resize(splits.len() * stride, 0);
            for first in rows.clone().step_by(ABREAST) {
                let (some, mut has_missing) = ((first..rows.end).zip(0..ABREAST), false);
                for (row, lane) in some.clone() {
                    sparse.visit(row, |feature, value| {
                        values[feature][lane] += value;
                        has_missing |= values[feature][lane].is_nan();
                    });
                }
                for (splits, leaves) in splits.iter().zip(leaves.chunks_mut(stride)) {
                    leaves[first - rows.start..][..ABREAST].copy_from_slice(&walk_abreast(
                        splits,
                        values,
                        has_missing,
                    ));
                }
                some.for_each(|(row, lane)| {
                    sparse.columns_in(row).for_each(|feature| values[feature][lane] = 0.0)
                });
            }
            stride
        })
    }

    fn add_sparse(&self, features: &Features, rows: Range<usize>, scratch: &mut Scratch) -> Result<()> {
        let Scratch { sums, double: zeros, flock, entries, .. } = scratch;
        let (sparse, width) = (features.sparse().expect("a sparse table"), features.count());
        if zeros.is_empty() {
            *zeros = vec![0.0; width];
        }
        let stored = || rows.clone().map(|row| sparse.columns_in(row).size_hint().0).sum::<usize>();
        entries.clear();
        let list = |row: usize| {
            features.with_sparse_row(row, zeros, |values, has_missing| {
                let entry = |feature: usize| ((row - rows.start) as u32, feature as u32, values[feature]);
                entries.extend(sparse.columns_in(row).map(entry));
                !has_missing
            })
        };
        sums.rows.clear();
        if self.has_chains
            && self.filter.is_none()
            && rows.len() >= FLOCK_ROWS
            && FLOCK_SPARSITY * stored() < rows.len() * width
            && rows.clone().all(list)
        {
            flock.set(rows.len(), width, entries);
            sums.rows.extend(0..rows.len() as u32);
            return self.add_batches(FLOCK_TREES, 0, sums, |_, splits, _, leaves| {
                flock.walk(splits, leaves);
                flock::MOST_ROWS
            });
        }
        if self.trees.len() < FEW_TREES && self.filter.is_none() {
            sums.rows.extend(0..rows.len() as u32);
            return self.add_batches(FEW_TREES, 0, sums, |_, splits, _, leaves| {
                leaves.resize(splits.len() * rows.len(), 0);
                for (place, row) in rows.clone().enumerate() {
                    features.with_sparse_row(row, zeros, |values, has_missing| {
                        for (tree, splits) in splits.iter().enumerate() {
                            leaves[tree * rows.len() + place] = walk_alone(splits, values, has_missing);
                        }
                    });
                }
                rows.len()
            });
        }
        sums.rows.push(0);
        rows.clone().try_for_each(|row| {
            features.with_sparse_row(row, zeros, |values, has_missing| {
                self.add(Block { values, width, has_missing }, row, row - rows.start, sums)
            })
        })
    }

    /// Adds the trees to the sums from `first_sum` on, for a block that begins at `first_row`: for
    /// the rows that the filter lets through if there is one, and else for those in `sums`.
    fn add<F: Float>(
        &self,
        block: Block<F>,
        first_row: usize,
        first_sum: usize,
        sums: &mut Sums,
    ) -> Result<()> {
        let count = block.values.len() / block.width;
        let at_once = if self.filter.is_some() { 1 } else { (PAIRS / sums.rows.len()).max(1) };
        self.add_batches(at_once, first_sum, sums, |batch, splits, rows, leaves| {
            if let Some(filter) = self.filter {
                rows.clear();
                rows.extend((0..count as u32).filter(|&row| filter(batch, first_row + row as usize)));
            }
            1 << walk(splits, block, rows, leaves)
        })
    }

    /// `find` gets a batch's number and trees, and the rows. It sets their leaves, and returns how
    /// far apart those of two trees are.
    #[inline(always)]
    fn add_batches(
        &self,
        at_once: usize,
        first_sum: usize,
        Sums { raw, rows, leaves }: &mut Sums,
        mut find: impl FnMut(usize, &[&Splits], &mut Vec<u32>, &mut Vec<u32>) -> usize,
    ) -> Result<()> {
        let raw = &mut raw[first_sum * self.outputs..];
        let mut first_output = 0;
        for (batch, (trees, splits)) in
            self.trees.chunks(at_once).zip(self.splits.chunks(at_once)).enumerate()
        {
            if batch % 16 == 0 {
                self.exec.check()?;
            }
            let stride = find(batch, splits, rows, leaves);
            for (tree, leaves) in trees.iter().zip(leaves.chunks(stride)) {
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
