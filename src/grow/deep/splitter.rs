//! Grows one tree: draws each node's features, has them searched, and moves its rows.

use std::ops::Range;

use super::absolute::Medians;
use super::finder::{Finder, Found};
use super::question::Question;
use super::response::{Figures, Response};
use super::summary::Summary;
use super::{Ground, Task, Thresholds};
use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::exec::PerWorker;
use crate::grow::categories::Look;
use crate::grow::{Splitter, grow};
use crate::kernel::Simd;
use crate::kernel::cells::WEIGHT;
use crate::kernel::memory::prefetch;
use crate::kernel::partition::{SLACK, Sides, partition};
use crate::kernel::scan::Least;
use crate::kernel::scores::{Order, UNBOUNDED};
use crate::model::{Criterion, Leaves, Rule, Tree};
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};

/// Looks for an interrupt after about this many rows have been searched.
const CHECK_EVERY: usize = 1 << 20;
/// A node with fewer rows times features than this is not worth sharing among threads.
const PARALLEL_WORK: usize = 4096;

/// Memory that is kept from tree to tree. No result depends on what it last held.
pub struct Workspace {
    /// The tree's rows, with each node's together and ascending, and a tag for each.
    rows: Vec<u32>,
    tags: Vec<u32>,
    spare: Vec<u32>,
    sides: Sides,
    features: Vec<u32>,
    summary: Summary,
    medians: Medians,
    finder: Finder,
    helpers: PerWorker<Finder>,
    figures: Figures,
}

impl Workspace {
    pub fn new(exec: &Exec) -> Self {
        Self {
            rows: Vec::new(),
            tags: Vec::new(),
            spare: Vec::new(),
            sides: Sides::default(),
            features: Vec::new(),
            summary: Summary::default(),
            medians: Medians::default(),
            finder: Finder::default(),
            helpers: PerWorker::new(exec),
            figures: Figures::default(),
        }
    }
}

pub fn grow_tree(ground: &Ground, task: Task, rng: Rng, work: &mut Workspace, exec: &Exec) -> Result<Tree> {
    let (response, growth) = (Response::new(task, ground.impurity(task.target)), ground.growth);
    for rows in [&mut work.rows, &mut work.tags, &mut work.spare] {
        rows.resize(task.draws.len() + SLACK, 0);
    }
    let mut count = 0;
    for (row, &draws) in task.draws.iter().enumerate() {
        (work.rows[count], work.tags[count]) = (row as u32, response.tag(row, draws));
        count += usize::from(draws > 0);
    }
    work.features.clear();
    match task.features {
        Some(features) => work.features.extend(features),
        None => work.features.extend(0..ground.columns.len() as u32),
    }
    let weight = response.total_weight(&work.rows[..count], &work.tags[..count]);
    // Medians and clipped values cannot be summed from the leaves.
    let inner = (growth.criterion == Criterion::Absolute || !growth.monotonic.is_empty()).then(Vec::new);
    let leaves = Leaves::new(task.target.width());
    let mut splitter =
        DeepSplitter { ground, response, work, rng, leaves, inner, count, weight, searched: 0, exec };
    let splits = grow(&mut splitter, growth.size)?;
    let mut tree = splitter.leaves.finish(splits).with_inner(splitter.inner.unwrap_or_default());
    tree.grown_by_gain = growth.size.max_leaves.is_some();
    Ok(tree)
}

struct Node {
    rows: Range<usize>,
    /// What monotonic constraints leave for its value.
    bounds: [f64; 2],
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
    inner: Option<Vec<f64>>,
    /// The tree's rows and their weight.
    count: usize,
    weight: f64,
    searched: usize,
    exec: &'a Exec<'a>,
}

/// How the search of one node stands.
struct Tally {
    counted: usize,
    varied: bool,
    constants: u64,
}

impl Tally {
    #[inline(always)]
    fn knows_constant(&self, feature: usize) -> bool {
        feature < 64 && self.constants >> feature & 1 != 0
    }

    #[inline(always)]
    fn add(&mut self, feature: usize, look: Look) {
        self.counted += usize::from(look != Look::Chance);
        self.varied |= look == Look::Varies;
        self.constants |= u64::from(look == Look::Constant && feature < 64) << (feature % 64);
    }
}

impl DeepSplitter<'_> {
    #[inline(always)]
    fn node(&mut self, rows: Range<usize>, bounds: [f64; 2], constants: u64, search: bool) -> Result<Node> {
        let growth = self.ground.growth;
        let can_split = search
            && rows.len() >= growth.min_samples_split.max(growth.min_samples_leaf.max(1).saturating_mul(2));
        if !can_split || self.response.is_pure(&self.work.rows[rows.clone()], &self.work.tags[rows.clone()]) {
            return Ok(Node { rows, bounds, plan: None });
        }
        let plan = dispatch!(simd => self.plan(simd, rows.clone(), bounds, constants))?;
        Ok(Node { rows, bounds, plan })
    }

    #[inline(always)]
    fn plan<S: Simd>(
        &mut self,
        simd: S,
        range: Range<usize>,
        bounds: [f64; 2],
        constants: u64,
    ) -> Result<Option<Plan>> {
        let (ground @ Ground { growth, columns, data, .. }, response) = (self.ground, &self.response);
        let Workspace {
            rows: all_rows, tags, spare, sides, features, summary, medians, finder, helpers, ..
        } = &mut *self.work;
        let rows = &all_rows[range.clone()];
        summary.set(simd, response, rows, &tags[range.clone()], growth.thresholds != Thresholds::Random);
        if growth.criterion == Criterion::Absolute {
            medians.set(response.task.target, rows, summary);
        }
        let least_weight = growth.min_weight_fraction_leaf * self.weight * summary.weight_scale;
        let question = Question {
            thresholds: growth.thresholds,
            ground,
            rows,
            summary,
            medians,
            least: Least { count: growth.min_samples_leaf.max(1) as f64, weight: least_weight },
            sampled: self.count as f64 / data.rows().len() as f64,
            bounds: if growth.monotonic.is_empty() {
                bounds
            } else {
                bounds.map(|bound| summary.scaled(bound / response.task.target_unit))
            },
            seed: if growth.thresholds == Thresholds::Random { self.rng.bits() } else { 0 },
        };
        finder.begin(&question);
        let wanted = growth.max_features.unwrap_or(usize::MAX).min(features.len());
        let (mut tally, mut next, mut drawn) = (Tally { counted: 0, varied: false, constants }, 0, 0);
        if response.task.shared
            && self.exec.threads() > 1
            && rows.len() > 64
            && rows.len() * wanted >= PARALLEL_WORK
            && data.features.sparse().is_none()
        {
            while drawn < wanted {
                drawn = draw_ahead(&mut self.rng, features, drawn, columns);
            }
            next = wanted;
            search_together(&question, &features[..wanted], &mut tally, finder, helpers, self.exec)?;
        }
        // Without constraints, every split of two rows gains the same. Other trees still draw every
        // feature, so that a weight of two gives the tree of a repeated row.
        let any_will_do =
            rows.len() == 2 && growth.monotonic.is_empty() && growth.thresholds == Thresholds::Spread;
        while next < features.len() && !(tally.varied && (tally.counted >= wanted || any_will_do)) {
            if next == drawn {
                drawn = draw_ahead(&mut self.rng, features, next, columns);
            }
            let feature = features[next] as usize;
            tally.add(
                feature,
                if tally.knows_constant(feature) {
                    Look::Constant
                } else {
                    finder.look(simd, &question, feature)
                },
            );
            next += 1;
            self.searched += rows.len();
            if self.searched >= CHECK_EVERY {
                self.searched = 0;
                self.exec.check()?;
            }
        }
        // A tree of bounded size has no deeper splits to make up for a coarse cut.
        if growth.thresholds == Thresholds::Spread
            && growth.size.max_depth.or(growth.size.max_leaves).is_some()
        {
            finder.refine(&question);
        }
        let Some(found) = finder.take() else { return Ok(None) };
        let gain = summary.gain(growth.criterion, found.score);
        if growth.min_impurity_decrease > 0.0
            && response.in_user_units(gain / self.weight) < growth.min_impurity_decrease * (1.0 - 1e-12)
        {
            return Ok(None);
        }
        let right_is_heavier = 2.0 * found.left_weight <= summary.total[WEIGHT];
        let cut = finder.divide(simd, rows, found, columns, sides);
        partition(simd, tags, range.clone(), sides, spare);
        let middle = partition(simd, all_rows, range, sides, spare);
        Ok(Some(Plan { rule: cut.rule(right_is_heavier), gain, middle, constants: tally.constants }))
    }

    fn describe(&mut self, rows: Range<usize>, bounds: [f64; 2]) -> &Figures {
        let Workspace { rows: all_rows, tags, figures, .. } = &mut *self.work;
        self.response.describe(&all_rows[rows.clone()], &tags[rows], bounds, figures);
        figures
    }

    /// Stores a split node's own figures, and returns its children's bounds.
    fn record_inner(&mut self, node: &Node, feature: usize, halves: &[Range<usize>; 2]) -> [[f64; 2]; 2] {
        let Figures { values, support, .. } = self.describe(node.rows.clone(), node.bounds);
        let record: Vec<f64> = [support.impurity].into_iter().chain(values.iter().copied()).collect();
        self.inner.iter_mut().for_each(|inner| inner.extend(&record));
        match self.ground.growth.monotonic.get(feature) {
            None | Some(0) => [node.bounds; 2],
            Some(&sign) => {
                let values = halves
                    .clone()
                    .map(|rows| *self.describe(rows, node.bounds).values.last().expect("a value"));
                Order { sign: sign.into(), bounds: node.bounds }.divide(values)
            }
        }
    }
}

/// Searches features on all threads, with the result of searching them in turn.
#[inline(never)]
fn search_together(
    question: &Question,
    features: &[u32],
    tally: &mut Tally,
    finder: &mut Finder,
    helpers: &PerWorker<Finder>,
    exec: &Exec,
) -> Result<()> {
    let looks = exec.try_map(features, |&feature, worker| -> Result<(Look, Option<Found>)> {
        if tally.knows_constant(feature as usize) {
            return Ok((Look::Constant, None));
        }
        helpers.with(worker, Finder::default, |helper| {
            helper.begin(question);
            Ok((dispatch!(simd => helper.look(simd, question, feature as usize)), helper.take()))
        })
    })?;
    for (&feature, (look, found)) in features.iter().zip(looks) {
        tally.add(feature as usize, look);
        found.into_iter().for_each(|found| finder.adopt(found));
    }
    Ok(())
}

impl Splitter for DeepSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        self.node(0..self.count, UNBOUNDED, 0, true)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.plan.as_ref().map(|plan| plan.gain)
    }

    fn split(&mut self, mut node: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        let Plan { rule, middle, constants, .. } = node.plan.take().expect("a node with a gain");
        let halves = [node.rows.start..middle, middle..node.rows.end];
        let bounds = if self.inner.is_some() {
            self.record_inner(&node, rule.feature, &halves)
        } else {
            [UNBOUNDED; 2]
        };
        let [left, right] = halves;
        let right = self.node(right, bounds[1], constants, search)?;
        Ok((rule, [self.node(left, bounds[0], constants, search)?, right]))
    }

    fn leaf(&mut self, node: Node) -> usize {
        let Workspace { rows, tags, figures, .. } = &mut *self.work;
        let (rows, tags) = (&rows[node.rows.clone()], &tags[node.rows]);
        if let Some((class, support)) = self.response.one_class(rows, tags).filter(|_| self.inner.is_none()) {
            return self.leaves.one_class(class, support);
        }
        self.response.describe(rows, tags, node.bounds, figures);
        self.leaves.push(&figures.values, figures.support)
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
