//! Grows deep trees on ranks: one thread to a tree, one column at a time.

mod finder;
mod leaf;
mod summary;

use std::ops::Range;

use super::evidence::Evidence;
use super::{Cut, Size, Splitter, grow};
use crate::data::codes::Codes;
use crate::data::ranks::{RankedColumn, rank_columns};
use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::kernel::Simd;
use crate::kernel::cells::WEIGHT;
use crate::kernel::memory::prefetch;
use crate::kernel::partition::{SLACK, Sides, partition};
use crate::kernel::scan::Least;
use crate::model::{Leaves, Rule, Tree};
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};
use finder::{Finder, Look, Question};
use summary::{Response, Summary};

/// Looks for an interrupt after about this many rows have been searched.
const CHECK_EVERY: usize = 1 << 20;

/// The rules by which a deep tree grows. Counts are of distinct rows.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub size: Size,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    pub min_weight_fraction_leaf: f64,
    /// In the target's units, for a tree whose weights sum to 1.
    pub min_impurity_decrease: f64,
    /// Features drawn at each node; None for all. Constant ones count until one varies.
    pub max_features: Option<usize>,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            size: Size::default(),
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            min_impurity_decrease: 0.0,
            max_features: None,
        }
    }
}

/// What all the trees of one fit share.
pub struct Ground<'a> {
    data: &'a Dataset<'a>,
    growth: Growth,
    columns: Vec<RankedColumn>,
    /// For each feature, if it splits by subsets of levels.
    evidence: Vec<Option<Box<Evidence>>>,
}

impl<'a> Ground<'a> {
    pub fn new(data: &'a Dataset<'a>, growth: Growth, exec: &Exec) -> Result<Self> {
        growth.size.check()?;
        ensure!(growth.max_features != Some(0), "max_features is 0, but must be at least 1.");
        let columns = rank_columns(data, exec)?;
        let mut evidence: Vec<_> = columns.iter().map(|_| None).collect();
        let unordered: Vec<_> =
            data.schema.categorical().filter(|(_, levels)| !levels.is_ordered()).collect();
        for (feature, weighed) in exec.try_map(unordered, |(feature, levels), _| {
            Ok((feature, weigh(data, levels.iter().len(), &columns[feature])))
        })? {
            evidence[feature] = Some(Box::new(weighed));
        }
        Ok(Self { data, growth, columns, evidence })
    }

    /// Grows a tree on the rows that were drawn, each weighing its draws times its weight.
    /// Weights are in units of `weight_unit`.
    pub fn grow(
        &self,
        draws: &[u32],
        weights: Option<(&[f64], f64)>,
        rng: Rng,
        work: &mut Workspace,
        exec: &Exec,
    ) -> Result<Tree> {
        let response = Response::new(self.data, weights);
        work.rows.resize(draws.len() + SLACK, 0);
        work.tags.resize(draws.len() + SLACK, 0);
        work.spare.resize(draws.len() + SLACK, 0);
        let (mut count, mut weight) = (0, 0.0);
        for (row, &draws) in draws.iter().enumerate() {
            (work.rows[count], work.tags[count]) = (row as u32, response.tag(row, draws));
            weight += response.weight(row as u32, work.tags[count]);
            count += usize::from(draws > 0);
        }
        work.features.clear();
        work.features.extend(0..self.columns.len() as u32);
        let leaves = Leaves::new(self.data.target.width());
        let mut splitter =
            DeepSplitter { ground: self, response, work, rng, leaves, count, weight, searched: 0, exec };
        let splits = grow(&mut splitter, self.growth.size)?;
        Ok(splitter.leaves.finish(splits))
    }
}

/// Draws the features from `next` on, and returns where they end. Of many columns, several
/// are drawn at once so that their cache misses overlap.
#[inline(always)]
fn draw_ahead(rng: &mut Rng, features: &mut [u32], next: usize, columns: &[RankedColumn]) -> usize {
    const MANY_COLUMNS: usize = 2048;
    const AT_ONCE: usize = 64;
    if features.len() < MANY_COLUMNS {
        rng.draw(features, next);
        return next + 1;
    }
    let end = features.len().min(next + AT_ONCE);
    (next..end).for_each(|at| prefetch(&columns[rng.draw(features, at) as usize].ranks));
    for &feature in &features[next..end] {
        if let Codes::Sparse { entries, .. } = &columns[feature as usize].ranks {
            prefetch(entries.as_ptr());
        }
    }
    end
}

/// Tries a categorical column on each of the first few classes or outputs.
fn weigh(data: &Dataset, levels: usize, column: &RankedColumn) -> Evidence {
    const MOST_TRIED: usize = 16;
    let mut evidence = Evidence::new(levels, &column.ranks, column.values.len() + 1, data.rows().len());
    let mut on = |value: &dyn Fn(usize) -> f64| {
        let weight = |row| data.weights.as_ref().map_or(1.0, |weights| weights[row]);
        evidence.weigh(
            (0..data.rows().len()).map(|row| (column.ranks.get(row), weight(row), weight(row) * value(row))),
        );
    };
    match &data.target {
        Target::Values(outputs) => outputs.iter().take(MOST_TRIED).for_each(|values| on(&|row| values[row])),
        Target::Classes(outputs) => {
            let classes = outputs.iter().flat_map(|output| {
                (u32::from(output.classes == 2)..output.classes as u32).map(move |class| (output, class))
            });
            classes
                .take(MOST_TRIED)
                .for_each(|(output, class)| on(&|row| f64::from(output.labels[row] == class)));
        }
    }
    evidence
}

/// One worker's memory, kept from tree to tree. No result depends on what it last held.
#[derive(Default)]
pub struct Workspace {
    /// The tree's rows, with each node's together and ascending, and a tag for each.
    rows: Vec<u32>,
    tags: Vec<u32>,
    spare: Vec<u32>,
    sides: Sides,
    features: Vec<u32>,
    summary: Summary,
    finder: Finder,
    leaf_values: Vec<f64>,
}

struct Node {
    rows: Range<usize>,
    plan: Option<Plan>,
}

/// A split whose rows are already in place. Their order is harmless if it is never made.
struct Plan {
    rule: Rule,
    gain: f64,
    middle: usize,
    /// Which of the first 64 features are known to be constant from here down.
    constants: u64,
}

struct DeepSplitter<'a> {
    ground: &'a Ground<'a>,
    response: Response<'a>,
    work: &'a mut Workspace,
    rng: Rng,
    leaves: Leaves,
    /// The tree's rows and their weight.
    count: usize,
    weight: f64,
    searched: usize,
    exec: &'a Exec<'a>,
}

impl DeepSplitter<'_> {
    #[inline(always)]
    fn node(&mut self, rows: Range<usize>, constants: u64, search: bool) -> Result<Node> {
        let growth = &self.ground.growth;
        let can_split = search
            && rows.len() >= growth.min_samples_split.max(growth.min_samples_leaf.max(1).saturating_mul(2));
        if !can_split || self.response.is_pure(&self.work.rows[rows.clone()], &self.work.tags[rows.clone()]) {
            return Ok(Node { rows, plan: None });
        }
        let plan = dispatch!(simd => self.plan(simd, rows.clone(), constants))?;
        Ok(Node { rows, plan })
    }

    #[inline(always)]
    fn plan<S: Simd>(&mut self, simd: S, range: Range<usize>, mut constants: u64) -> Result<Option<Plan>> {
        let Ground { growth, columns, evidence, data } = self.ground;
        let Workspace { rows: all_rows, tags, spare, sides, features, summary, finder, .. } = &mut *self.work;
        let rows = &all_rows[range.clone()];
        summary.set(simd, &self.response, rows, &tags[range.clone()]);
        let least_weight = growth.min_weight_fraction_leaf * self.weight * summary.weight_scale;
        let least = Least { count: growth.min_samples_leaf.max(1) as f64, weight: least_weight };
        let question =
            Question { rows, summary, least, sampled: self.count as f64 / data.rows().len() as f64 };
        finder.begin(&question, data.features.sparse().map(|_| data.rows().len()));
        let (wanted, mut counted, mut varied) = (growth.max_features.unwrap_or(usize::MAX), 0, false);
        let mut drawn = 0;
        for next in 0..features.len() {
            // Every split of two rows gains the same.
            if varied && (counted >= wanted || rows.len() == 2) {
                break;
            }
            if next == drawn {
                drawn = draw_ahead(&mut self.rng, features, next, columns);
            }
            let feature = features[next] as usize;
            let bit = 1u64.checked_shl(feature as u32).unwrap_or(0);
            let look = if constants & bit != 0 {
                Look::Constant
            } else {
                finder.look(simd, &question, feature, &columns[feature], evidence[feature].as_deref())
            };
            counted += usize::from(look != Look::Chance);
            varied |= look == Look::Varies;
            constants |= if look == Look::Constant { bit } else { 0 };
            self.searched += rows.len();
            if self.searched >= CHECK_EVERY {
                self.searched = 0;
                self.exec.check()?;
            }
        }
        let Some(found) = finder.take() else { return Ok(None) };
        let gain = summary.gain(found.score);
        if gain / self.weight * data.target_unit * data.target_unit
            < growth.min_impurity_decrease * (1.0 - 1e-12)
        {
            return Ok(None);
        }
        let right_is_heavier = 2.0 * found.left_weight <= summary.total[WEIGHT];
        let cut: Cut = finder.divide(simd, rows, found, columns, sides);
        partition(simd, tags, range.clone(), sides, spare);
        let middle = partition(simd, all_rows, range, sides, spare);
        Ok(Some(Plan { rule: cut.rule(right_is_heavier), gain, middle, constants }))
    }
}

impl Splitter for DeepSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        self.node(0..self.count, 0, true)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.plan.as_ref().map(|plan| plan.gain)
    }

    fn split(&mut self, node: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        let Plan { rule, middle, constants, .. } = node.plan.expect("a node with a gain");
        let right = self.node(middle..node.rows.end, constants, search)?;
        Ok((rule, [self.node(node.rows.start..middle, constants, search)?, right]))
    }

    fn leaf(&mut self, node: Node) -> usize {
        let Workspace { rows, tags, leaf_values, .. } = &mut *self.work;
        leaf::record(
            &self.response,
            &rows[node.rows.clone()],
            &tags[node.rows],
            leaf_values,
            &mut self.leaves,
        )
    }
}
