//! Grows boosting's trees on bins, from the derivatives that the shards hold.

mod columns;
mod decider;
mod exact;
mod remote;
mod search;
mod shard;
mod splitter;

use std::borrow::Cow;
use std::time::Duration;

use super::evidence::Evidence;
use super::router::{Route, Way};
use super::screen::Column;
use super::{Cut, Size, grow};
use crate::data::bins::Bins;
use crate::data::groups::{Group, Layout, groups, search_cost};
use crate::data::{Schema, Target};
use crate::exec::PerWorker;
use crate::kernel::quantize::{Extent, Quantizer};
use crate::model::{Child, Rule, Splits, Test};
use crate::rng::Rng;
use crate::{Exec, Result};
pub use columns::Interactions;
use decider::{Decider, Histogram, Scratch};
pub use exact::{Exact, ExactTree};
use remote::RemoteSplitter;
pub use remote::{Ask, Batch, Sums};
use search::Totals;
pub use shard::Shard;
use splitter::BinnedSplitter;

/// With fewer rows than this, or fewer for each leaf, rounding could change the tree.
const NARROW_FROM_ROWS: usize = 16_384;
const NARROW_FROM_ROWS_PER_LEAF: usize = 128;

/// Levels are weighed against the gradients of this many outputs.
pub const WEIGHED_OUTPUTS: usize = 16;

/// In the units of the shards' pairs.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub size: Size,
    pub min_samples_leaf: usize,
    pub min_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    pub l2: f64,
    /// The share of a node's allowed features that is drawn.
    pub max_features: f64,
    pub monotonic: &'a [i8],
    pub interactions: &'a Interactions,
}

/// What stays fixed from tree to tree.
pub struct Grower<'a> {
    bins: Cow<'a, Bins>,
    groups: Vec<Group>,
    pub rules: Rules<'a>,
    features: usize,
    adds_per_row: usize,
    cells: usize,
    /// The work of searching two nodes, counted in histogram adds.
    scan_work: usize,
}

/// What is kept from tree to tree.
pub struct Memory {
    scratch: PerWorker<Scratch>,
    spare_histograms: Vec<Histogram>,
    histograms_made: usize,
    /// For each column, if it splits by subsets of levels.
    pub evidence: Vec<Option<Box<Evidence>>>,
}

impl Memory {
    pub fn tests_levels(&self) -> bool {
        self.evidence.iter().flatten().any(|evidence| evidence.is_tested())
    }
}

/// A tree whose leaves are numbered from 0 but have no values yet.
#[derive(Default)]
pub struct Grown {
    pub splits: Splits,
    pub gains: Vec<f64>,
    /// What monotonic constraints leave for each leaf's value.
    pub bounds: Vec<[f64; 2]>,
    /// Each leaf's rows, hessian and gradient, if histograms summed them to full precision.
    pub totals: Vec<Totals>,
    cuts: Vec<Cut>,
}

impl Grown {
    /// Histograms count rows but do not weigh them, so the heavier child is known only once
    /// the leaves have been weighed.
    pub fn follow_weights(&mut self, leaf_weights: impl Fn(usize) -> f64) {
        let mut weights = vec![0.0; self.splits.len()];
        for (split, cut) in self.cuts.iter().enumerate().rev() {
            let [left, right] = self.splits.children(split).map(|child| match child {
                Child::Split(child) => weights[child],
                Child::Leaf(leaf) => leaf_weights(leaf),
            });
            weights[split] = left + right;
            if cut.rule(right >= left) != self.splits.rule(split) {
                self.splits.set_rule(split, &cut.rule(right >= left));
            }
        }
    }
}

/// A rule in terms of the bins whose edges it came from.
pub fn route<'a>(rule: &Rule, bins: &'a Bins) -> Route<'a> {
    let column = bins.edges.partition_point(|edges| edges.feature < rule.feature);
    let (edges, missing) = (&bins.edges[column], bins.edges[column].missing_bin());
    let way = match &rule.test {
        Test::Threshold(threshold) => {
            let cut = edges.cuts.partition_point(|cut| cut < threshold);
            Way::Between(cut as u32, missing as u32 - u32::from(!rule.missing_right))
        }
        Test::Levels(codes) => {
            let mut right = vec![rule.missing_right; missing + 1];
            codes.iter().for_each(|&code| right[code as usize] = !rule.missing_right);
            Way::Table(right)
        }
    };
    Route { codes: &bins.columns[column], way }
}

impl<'a> Grower<'a> {
    pub fn new(
        bins: &'a Bins,
        schema: &Schema,
        (target, weights): (&Target, Option<&[f64]>),
        rules: Rules<'a>,
        exec: &Exec,
    ) -> Result<(Self, Memory)> {
        let described = bins.edges.iter().zip(&bins.columns).map(|(edges, codes)| Column {
            codes,
            count: edges.missing_bin() + 1,
            levels: edges.levels(schema),
        });
        let evidence = Evidence::gather(&described.collect::<Vec<_>>(), target, weights, bins.rows, exec)?;
        Self::with_evidence(Cow::Borrowed(bins), schema.features(), evidence, rules, exec)
    }

    /// `bins` has no columns if the rows are elsewhere.
    pub fn with_evidence(
        bins: Cow<'a, Bins>,
        features: usize,
        evidence: Vec<Option<Box<Evidence>>>,
        rules: Rules<'a>,
        exec: &Exec,
    ) -> Result<(Self, Memory)> {
        rules.size.check()?;
        rules.interactions.check(features)?;
        let groups = if bins.columns.is_empty() {
            Group::without_rows(&bins, exec)
        } else {
            groups(&bins, rules.size.most_leaves(), exec)?
        };
        let adds = |group: &Group| match &group.layout {
            Layout::Panel { slots, .. } => slots.len(),
            Layout::Words(_) => 2 * group.columns.len() + 2,
            Layout::Listed { cells, .. } => 2 * cells.len() / bins.rows + 8,
            Layout::Elsewhere => 0,
        };
        let (adds_per_row, cells) =
            (groups.iter().map(adds).sum(), groups.iter().map(Group::scanned_cells).sum());
        let scan_work = 6 * bins.edges.iter().map(search_cost).sum::<usize>();
        let memory = Memory {
            scratch: PerWorker::new(exec),
            spare_histograms: Vec::new(),
            histograms_made: 0,
            evidence,
        };
        Ok((Self { bins, groups, rules, features, adds_per_row, cells, scan_work }, memory))
    }

    /// About how long a split takes on one thread.
    pub fn split_time(&self) -> Duration {
        /// A row is filled about two and a half times in a tree, and all else that is done with it
        /// takes as long as this many adds.
        const ROW_WORK: usize = 28;
        const SPLIT_WORK: usize = 4000;
        const ADDS_IN_A_NANOSECOND: usize = 4;
        let rows = self.bins.rows / self.rules.size.most_leaves();
        let work = SPLIT_WORK + self.scan_work + rows * (5 * self.adds_per_row / 2 + ROW_WORK);
        Duration::from_nanos((work / ADDS_IN_A_NANOSECOND) as u64)
    }

    /// Raises the trust in columns whose levels explain the current gradients.
    pub fn weigh_levels(&self, shards: &[Shard], memory: &mut Memory, exec: &Exec) -> Result<()> {
        let columns = memory
            .evidence
            .iter_mut()
            .zip(&self.bins.columns)
            .filter_map(|(evidence, codes)| Some((evidence.as_mut()?, codes)));
        exec.try_map(columns.collect::<Vec<_>>(), |(evidence, codes), _| {
            for output in 0..shards[0].pairs.len().min(WEIGHED_OUTPUTS) {
                let pairs = Shard::derivatives(shards, output).enumerate();
                evidence.weigh(pairs.map(|(row, pair)| (codes.get(row), pair)));
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Grows a tree for one output, and takes each shard's sampled rows down it.
    pub fn grow(
        &self,
        shards: &mut [Shard],
        memory: &mut Memory,
        output: usize,
        extent: &Extent,
        rng: Rng,
        exec: &Exec,
    ) -> Result<Grown> {
        let mut decider = Decider::new(self, memory, (extent, self.quantizer(extent, self.bins.rows)), exec);
        decider.fewest_kept = (self.cells / self.adds_per_row.max(1)) as f64;
        let mut splitter = BinnedSplitter { decider, shards, output, rng };
        let splits = grow(&mut splitter, self.rules.size)?;
        let Decider { mut grown, quantizer, .. } = splitter.decider;
        if quantizer.is_narrow() {
            grown.totals.clear();
        }
        Ok(Grown { splits, ..grown })
    }

    /// The same on other machines, whose cells take at most `held` rows. Also gives the node of
    /// each leaf record.
    pub fn grow_remotely(
        &self,
        (ask, held): (&mut Ask, usize),
        memory: &mut Memory,
        output: usize,
        extent: &Extent,
        rng: Rng,
        exec: &Exec,
    ) -> Result<(Grown, Vec<usize>)> {
        let decider = Decider::new(self, memory, (extent, self.quantizer(extent, held)), exec);
        let mut splitter = RemoteSplitter::new(decider, ask, output, rng);
        let splits = grow(&mut splitter, self.rules.size)?;
        let (decider, leaves) = splitter.finish();
        Ok((Grown { splits, ..decider.grown }, leaves))
    }

    fn quantizer(&self, extent: &Extent, held: usize) -> Quantizer {
        let rows = self.bins.rows;
        let large = rows >= NARROW_FROM_ROWS
            && self.rules.size.max_leaves.is_some_and(|leaves| rows / leaves >= NARROW_FROM_ROWS_PER_LEAF);
        let narrow = Quantizer::narrow_in_parts(extent, rows, held).filter(|_| large);
        narrow.unwrap_or_else(|| Quantizer::wide(extent, held))
    }
}
