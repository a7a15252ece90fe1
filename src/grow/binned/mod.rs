//! Grows boosting's trees on bins, from the derivatives that the shards hold.

mod search;
mod shard;
mod splitter;

use super::evidence::Evidence;
use super::{Size, grow};
use crate::data::Schema;
use crate::data::bins::{Bins, Edges};
use crate::data::groups::{Group, Layout, groups};
use crate::exec::PerWorker;
use crate::kernel::cells::{Cell, scatter};
use crate::kernel::math::{larger, round, scale_under};
use crate::kernel::quantize::{Extent, Quantizer};
use crate::model::{Child, Splits};
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};
pub use shard::Shard;
use splitter::{BinnedSplitter, Histogram, Scratch};

/// With fewer rows than this, or fewer for each leaf, rounding could change the tree.
const NARROW_FROM_ROWS: usize = 16_384;
const NARROW_FROM_ROWS_PER_LEAF: usize = 128;

/// Hessians here are in the units of the dataset's weights.
#[derive(Clone, Copy)]
pub struct Rules {
    pub size: Size,
    pub min_samples_leaf: usize,
    pub min_hessian: f64,
    pub l2: f64,
    /// Features drawn at each node.
    pub max_features: usize,
}

/// What stays fixed from tree to tree.
pub struct Grower<'a> {
    bins: &'a Bins,
    groups: Vec<Group>,
    rules: Rules,
    features: usize,
    /// One for each row, and their total.
    weights: Option<(&'a [f64], f64)>,
    adds_per_row: usize,
    cells: usize,
}

/// What is kept from tree to tree.
pub struct Memory {
    /// For each shard, each group's cells; clear between uses.
    partials: Vec<Vec<Vec<Cell>>>,
    scratch: PerWorker<Scratch>,
    spare_histograms: Vec<Histogram>,
    histograms_made: usize,
    /// For each column, if it splits by subsets of levels.
    evidence: Vec<Option<Evidence>>,
}

/// The exact sums over a leaf's rows.
#[derive(Clone, Copy, Default)]
pub struct LeafSums {
    pub rows: usize,
    pub weight: f64,
    pub hessian: f64,
    pub gradient: f64,
}

impl<'a> Grower<'a> {
    pub fn new(
        bins: &'a Bins,
        schema: &Schema,
        weights: Option<&'a [f64]>,
        rules: Rules,
        exec: &Exec,
    ) -> Result<(Self, Memory)> {
        rules.size.check()?;
        let groups = groups(bins, exec)?;
        let adds = |group: &Group| match &group.layout {
            Layout::Panel { slots, .. } => slots.len(),
            Layout::Listed { cells, .. } => 2 * cells.len() / bins.rows + 8,
        };
        let (adds_per_row, cells) =
            (groups.iter().map(adds).sum(), groups.iter().map(Group::scanned_cells).sum());
        let evidence = |(edges, codes): (&Edges, _)| {
            let levels = schema.levels(edges.feature).filter(|_| edges.by_level)?;
            Some(Evidence::new(levels.iter().len(), codes, edges.missing_bin() + 1, bins.rows))
        };
        let memory = Memory {
            partials: vec![Vec::new(); exec.threads()],
            scratch: PerWorker::new(exec),
            spare_histograms: Vec::new(),
            histograms_made: 0,
            evidence: bins.edges.iter().zip(&bins.columns).map(evidence).collect(),
        };
        let weights = weights.map(|weights| (weights, weights.iter().sum()));
        Ok((Self { bins, groups, rules, features: schema.features(), weights, adds_per_row, cells }, memory))
    }

    /// Raises the trust in columns whose levels explain the current gradients.
    pub fn weigh_levels(&self, shards: &[Shard], memory: &mut Memory, exec: &Exec) -> Result<()> {
        const MOST_OUTPUTS: usize = 16;
        let columns = memory
            .evidence
            .iter_mut()
            .zip(&self.bins.columns)
            .filter_map(|(evidence, codes)| Some((evidence.as_mut()?, codes)));
        exec.try_map(columns.collect::<Vec<_>>(), |(evidence, codes), _| {
            for output in 0..shards[0].pairs.len().min(MOST_OUTPUTS) {
                let pairs = shards.iter().flat_map(|shard| &shard.pairs[output]).enumerate();
                evidence
                    .weigh(pairs.map(|(row, &[hessian, gradient])| {
                        (codes.get(row), hessian.into(), gradient.into())
                    }));
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Grows a tree for one output, and leaves each shard's rows marked with their leaves.
    pub fn grow(
        &self,
        shards: &mut [Shard],
        memory: &mut Memory,
        output: usize,
        extent: &Extent,
        rng: Rng,
        exec: &Exec,
    ) -> Result<(Splits, Vec<LeafSums>)> {
        let rows = self.bins.rows;
        let wide = Quantizer::wide(extent, rows);
        let large = rows >= NARROW_FROM_ROWS
            && self.rules.size.max_leaves.is_some_and(|leaves| rows / leaves >= NARROW_FROM_ROWS_PER_LEAF);
        let quantizer = Quantizer::narrow(extent, rows).filter(|_| large).unwrap_or(wide);
        let any_tested = memory.evidence.iter().flatten().any(Evidence::is_tested);
        let squares_scale = any_tested.then(|| scale_under(extent.largest[1] * extent.total[1], 50));
        let mut splitter = BinnedSplitter {
            grower: self,
            memory,
            shards,
            output,
            quantizer,
            squares_scale,
            rng,
            cuts: Vec::new(),
            leaves: 0,
            exec,
        };
        let mut splits = grow(&mut splitter, self.rules.size)?;
        let cuts = splitter.cuts;
        let sums = self.sum_leaves(shards, &splits, output, &wide, exec);
        if self.weights.is_some() {
            // Histograms count rows but do not weigh them, so the heavier child is known only now.
            let mut weights = vec![0.0; splits.len()];
            for (split, cut) in cuts.iter().enumerate().rev() {
                let [left, right] = splits.children(split).map(|child| match child {
                    Child::Split(child) => weights[child],
                    Child::Leaf(leaf) => sums[leaf].weight,
                });
                weights[split] = left + right;
                if cut.rule(right >= left) != splits.rule(split) {
                    splits.set_rule(split, &cut.rule(right >= left));
                }
            }
        }
        Ok((splits, sums))
    }

    fn sum_leaves(
        &self,
        shards: &mut [Shard],
        splits: &Splits,
        output: usize,
        wide: &Quantizer,
        exec: &Exec,
    ) -> Vec<LeafSums> {
        const STEP: usize = 256;
        // Neighbouring rows often share a leaf, and adds to one cell would wait for each other.
        const COPIES: usize = 4;
        let leaves = splits.len() + 1;
        let weight_scale = self.weights.map_or(1.0, |(_, total)| scale_under(total, 50));
        let by_shard = exec.map_if(true, shards, |shard, _| {
            shard.mark_leaves(splits);
            let (mut cells, mut weights) = (vec![Cell::default(); COPIES * leaves], vec![0; leaves]);
            let (mut rows, mut places) = ([Cell::default(); STEP], [0; STEP]);
            dispatch!(simd => for (leaves, pairs) in shard.leaves().chunks(STEP).zip(shard.pairs[output].chunks(STEP)) {
                wide.cells(simd, pairs, &mut rows);
                for (row, (place, leaf)) in places.iter_mut().zip(leaves).enumerate() {
                    *place = leaf * COPIES as u32 + (row % COPIES) as u32;
                }
                scatter(simd, &places[..leaves.len()], &rows, &mut cells);
            });
            for (&leaf, weight) in shard.leaves().iter().zip(self.weights.map_or(&[][..], |(weights, _)| &weights[shard.rows.clone()])) {
                weights[leaf as usize] += round(larger(weight * weight_scale, 1.0));
            }
            (cells, weights)
        });
        let sums = |leaf: usize| {
            let mut cell = Cell::default();
            by_shard.iter().for_each(|(cells, _)| cell += Cell::sum(&cells[COPIES * leaf..][..COPIES]));
            let [rows, hessian, gradient] = cell.totals(wide.count_bits);
            let weight = if self.weights.is_some() {
                by_shard.iter().map(|(_, weights)| weights[leaf]).sum::<i64>() as f64 / weight_scale
            } else {
                rows
            };
            LeafSums {
                rows: rows as usize,
                weight,
                hessian: hessian / wide.scales[0],
                gradient: gradient / wide.scales[1],
            }
        };
        (0..leaves).map(sums).collect()
    }
}
