//! Grows one piece of a tree: draws each node's features, has them searched, and moves its rows.
//!
//! Invariant: a node's draws depend only on its seed, which comes from its parent's. So nodes can
//! be grown in any order, on any thread.

use std::ops::Range;

use super::absolute::Medians;
use super::deck::{Deck, Tally, offspring};
use super::finder::{Finder, Gap};
use super::pieces::{Piece, Shoot, Start, Whole};
use super::question::Question;
use super::response::Figures;
use super::shortlist::Shortlist;
use super::stored::Stored;
use super::summary::Summary;
use super::twig::{self, Growing, Twig};
use super::{Ground, Thresholds};
use crate::exec::PerWorker;
use crate::grow::{Division, Size, Splitter, grow};
use crate::kernel::Simd;
use crate::kernel::abreast::COLUMNS;
use crate::kernel::cells::WEIGHT;
use crate::kernel::partition::{SLACK, Sides, partition};
use crate::kernel::scan::Least;
use crate::kernel::scores::{Order, UNBOUNDED};
use crate::model::{Child, Criterion, Leaves, Rule, Splits};
use crate::{Exec, Result, dispatch};

/// Looks for an interrupt after about this many rows have been searched.
const CHECK_EVERY: usize = 1 << 20;
/// A node with fewer rows times features than this is not worth sharing among threads.
const PARALLEL_WORK: f64 = 4096.0;

/// One thread's memory. No result depends on what it last held.
#[derive(Default)]
pub struct Scratch {
    spare: Vec<u32>,
    sides: Sides,
    deck: Deck,
    summary: Summary,
    medians: Medians,
    stored: Stored,
    finder: Finder,
    shortlist: Shortlist,
    figures: Figures,
    twig: Twig,
    /// For each split so far.
    gaps: Vec<Option<Gap>>,
}

/// With `helpers`, threads share the features of large nodes. `hand_over` takes the shoots that
/// become pieces of their own, and returns the leaf record that stands for each.
pub fn grow_piece(
    whole: &Whole,
    Shoot { mut rows, mut tags, start }: Shoot,
    work: &mut Scratch,
    helpers: Option<&PerWorker<Finder>>,
    hand_over: &dyn Fn(Shoot) -> usize,
) -> Result<Piece> {
    let (growth, count) = (whole.ground.growth, rows.len());
    rows.resize(count + SLACK, 0);
    tags.resize(count + SLACK, 0);
    work.spare.resize(work.spare.len().max(count + SLACK), 0);
    // Medians and clipped values cannot be summed from the leaves.
    let inner = (growth.criterion == Criterion::Absolute || !growth.monotonic.is_empty()).then(Vec::new);
    let leaves = Leaves::new(whole.response.task.target.width());
    let mut splitter =
        DeepSplitter { whole, rows, tags, start, work, helpers, hand_over, leaves, inner, searched: 0 };
    let size = Size { max_depth: growth.size.max_depth.map(|most| most - start.depth), ..growth.size };
    splitter.work.gaps.clear();
    let mut splits = grow(&mut splitter, size)?;
    // A column's values are seldom in the cache, and here many can be fetched at once.
    for (split, gap) in splitter.work.gaps.iter().enumerate() {
        if let Some([below, above]) = *gap {
            splits.set_threshold(split, whole.ground.columns[splits.feature(split)].threshold(below, above));
        }
    }
    Ok(Piece { splits, leaves: splitter.leaves, inner: splitter.inner.unwrap_or_default() })
}

struct Node {
    rows: Range<usize>,
    start: Start,
    plan: Option<Plan>,
    fate: Fate,
}

/// What becomes of a node that has no plan.
#[derive(Clone, Copy)]
enum Fate {
    Leaf,
    Twig,
    Piece,
}

/// A split whose rows are already in place. Their order is harmless if it is never made.
struct Plan {
    rule: Rule,
    gain: f64,
    middle: usize,
    constants: u64,
    gap: Option<Gap>,
}

struct DeepSplitter<'a> {
    whole: &'a Whole<'a>,
    /// The piece's rows, with each node's together and ascending, and a tag for each.
    rows: Vec<u32>,
    tags: Vec<u32>,
    start: Start,
    work: &'a mut Scratch,
    helpers: Option<&'a PerWorker<Finder>>,
    hand_over: &'a dyn Fn(Shoot) -> usize,
    leaves: Leaves,
    inner: Option<Vec<f64>>,
    searched: usize,
}

impl DeepSplitter<'_> {
    #[inline(always)]
    fn node(&mut self, rows: Range<usize>, start: Start, search: bool) -> Result<Node> {
        let can_split = search && rows.len() >= self.whole.ground.growth.fewest_to_split();
        if !can_split || self.whole.response.is_pure(&self.rows[rows.clone()], &self.tags[rows.clone()]) {
            return Ok(Node { rows, start, plan: None, fate: Fate::Leaf });
        }
        if rows.len() <= self.whole.twig_rows
            && twig::suits(&self.whole.response, &self.rows[rows.clone()], &self.tags[rows.clone()])
        {
            return Ok(Node { rows, start, plan: None, fate: Fate::Twig });
        }
        let plan = dispatch!(simd => self.plan(simd, rows.clone(), &start))?;
        Ok(Node { rows, start, plan, fate: Fate::Leaf })
    }

    #[inline(always)]
    fn plan<S: Simd>(&mut self, simd: S, range: Range<usize>, start: &Start) -> Result<Option<Plan>> {
        let Whole { ground: ground @ Ground { growth, columns, data, by_row, .. }, response, exec, .. } =
            self.whole;
        let Scratch { spare, sides, deck, summary, medians, stored, finder, shortlist, .. } = &mut *self.work;
        let (rows, tags) = (&self.rows[range.clone()], &mut self.tags);
        summary.set(
            simd,
            response,
            rows,
            &tags[range.clone()],
            [growth.thresholds != Thresholds::Random, ground.is_all_plain],
        );
        if growth.criterion == Criterion::Absolute {
            medians.set(response.task.target, rows, summary);
        }
        let subspace = response.task.features;
        let features = subspace.map_or(columns.len(), <[u32]>::len);
        let wanted = growth.max_features.unwrap_or(usize::MAX).min(features);
        let any_will_do = rows.len() == 2 && self.whole.any_split_of_two;
        let may_list = self.whole.may_shortlist && summary.has_one_lane() && !any_will_do;
        let has_bounds = may_list && ground.racks.as_ref().is_some_and(|racks| rows.len() >= racks.from_rows);
        by_row.iter().for_each(|by_row| stored.set(by_row, rows, if has_bounds { 1 } else { wanted }));
        let least_weight = growth.min_weight_fraction_leaf * self.whole.weight * summary.weight_scale;
        let question = Question {
            thresholds: growth.thresholds,
            ground,
            rows,
            summary,
            medians,
            stored,
            least: Least { count: growth.min_samples_leaf.max(1) as f64, weight: least_weight },
            sampled: self.whole.rows as f64 / data.rows().len() as f64,
            bounds: if growth.monotonic.is_empty() {
                start.bounds
            } else {
                start.bounds.map(|bound| summary.scaled(bound / response.task.target_unit))
            },
            seed: start.seed,
        };
        finder.begin(&question);
        let (mut tally, mut next) = (Tally { counted: 0, varied: false, constants: start.constants }, 0);
        deck.restart(features, start.seed);
        let ahead = if stored.is_dealt() { None } else { Some(&columns[..]) };
        let lacks = |feature: u32| {
            by_row.as_ref().is_some_and(|by_row| stored.lacks(by_row, columns, feature as usize, rows))
        };
        if may_list && shortlist.search(&question, finder, deck, (exec, self.helpers.is_some()))? {
            next = features;
            exec.check()?;
        } else if let Some(helpers) = self.helpers
            && rows.len() > 64
            && (rows.len() * wanted) as f64 * by_row.as_ref().map_or(1.0, |by_row| by_row.effort)
                >= PARALLEL_WORK
        {
            let mut drawn: Vec<u32> = (0..wanted).map(|at| deck.get(at, subspace, ahead)).collect();
            drawn.retain(|&feature| tally.admit(feature, lacks(feature)));
            next = wanted;
            search_together(&question, &drawn, &mut tally, finder, helpers, exec)?;
        }
        while next < features && !(tally.varied && (tally.counted >= wanted || any_will_do)) {
            // So many are searched whatever they turn out to hold.
            let end = features
                .min(next + if any_will_do { 1 } else { wanted.saturating_sub(tally.counted).max(1) });
            let (mut batch, mut count) = ([0; COLUMNS], 0);
            while next < end && count < COLUMNS {
                batch[count] = deck.get(next, subspace, ahead);
                count += usize::from(tally.admit(batch[count], lacks(batch[count])));
                next += 1;
            }
            if count > 0 {
                tally.add(&batch[..count], &finder.look_at(simd, &question, &batch[..count]));
            }
            self.searched += 1 + rows.len() * count;
            if self.searched >= CHECK_EVERY {
                self.searched = 0;
                exec.check()?;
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
            && response.in_user_units(gain / self.whole.weight) < growth.min_impurity_decrease * (1.0 - 1e-12)
        {
            return Ok(None);
        }
        let right_is_heavier = 2.0 * found.left_weight <= summary.total[WEIGHT];
        let (cut, gap) = finder.divide(simd, rows, found, columns, sides);
        partition(simd, tags, range.clone(), sides, spare);
        let middle = partition(simd, &mut self.rows, range, sides, spare);
        let is_spent = matches!(cut.division, Division::Threshold(_))
            & cut.missing_right.is_none()
            & (columns[cut.feature].values.len() == 2)
            & (cut.feature < 64);
        let constants = tally.constants | u64::from(is_spent) << (cut.feature % 64);
        Ok(Some(Plan { rule: cut.rule(right_is_heavier), gain, middle, constants, gap }))
    }

    fn describe(&mut self, rows: Range<usize>, bounds: [f64; 2]) -> &Figures {
        let figures = &mut self.work.figures;
        self.whole.response.describe(&self.rows[rows.clone()], &self.tags[rows], bounds, figures);
        figures
    }

    /// Stores a split node's own figures, and returns its children's bounds.
    fn record_inner(&mut self, node: &Node, feature: usize, halves: &[Range<usize>; 2]) -> [[f64; 2]; 2] {
        let Figures { values, support, .. } = self.describe(node.rows.clone(), node.start.bounds);
        let record: Vec<f64> = [support.impurity].into_iter().chain(values.iter().copied()).collect();
        self.inner.iter_mut().for_each(|inner| inner.extend(&record));
        match self.whole.ground.growth.monotonic.get(feature) {
            None | Some(0) => [node.start.bounds; 2],
            Some(&sign) => {
                let values = halves
                    .clone()
                    .map(|rows| *self.describe(rows, node.start.bounds).values.last().expect("a value"));
                Order { sign: sign.into(), bounds: node.start.bounds }.divide(values)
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
    let batches = features.chunks((features.len() / (2 * exec.threads())).clamp(1, COLUMNS));
    let looks = exec.try_map(batches.clone(), |batch, worker| {
        helpers.with(worker, Finder::default, |helper| {
            helper.begin(question);
            Ok((helper.look_apart(question, batch), helper.take()))
        })
    })?;
    for (batch, (looks, found)) in batches.zip(looks) {
        tally.add(batch, &looks);
        found.into_iter().for_each(|found| finder.adopt(found));
    }
    Ok(())
}

impl Splitter for DeepSplitter<'_> {
    type Node = Node;

    fn root(&mut self) -> Result<Node> {
        self.node(0..self.rows.len() - SLACK, self.start, true)
    }

    fn gain(node: &Node) -> Option<f64> {
        node.plan.as_ref().map(|plan| plan.gain)
    }

    fn split(&mut self, mut node: Node, search: bool) -> Result<(Rule, [Node; 2])> {
        let Plan { rule, middle, constants, gap, .. } = node.plan.take().expect("a node with a gain");
        let halves = [node.rows.start..middle, middle..node.rows.end];
        let bounds = if self.inner.is_some() {
            self.record_inner(&node, rule.feature, &halves)
        } else {
            [UNBOUNDED; 2]
        };
        self.work.gaps.push(gap);
        let ([left, right], depth, seeds) = (halves, node.start.depth + 1, offspring(node.start.seed));
        let start = |side: usize| Start { bounds: bounds[side], constants, seed: seeds[side], depth };
        if self.whole.parts_at(left.len().min(right.len()), depth) {
            let shoot = |rows, side| Node { rows, start: start(side), plan: None, fate: Fate::Piece };
            return Ok((rule, [shoot(left, 0), shoot(right, 1)]));
        }
        let right = self.node(right, start(1), search)?;
        Ok((rule, [self.node(left, start(0), search)?, right]))
    }

    fn leaf(&mut self, node: Node) -> usize {
        let (rows, tags) = (&self.rows[node.rows.clone()], &self.tags[node.rows]);
        let (response, figures) = (&self.whole.response, &mut self.work.figures);
        if self.inner.is_none() {
            return response.record(rows, tags, figures, &mut self.leaves);
        }
        response.describe(rows, tags, node.start.bounds, figures);
        self.leaves.push(&figures.values, figures.support)
    }

    #[inline]
    fn close(&mut self, node: Node, splits: &mut Splits) -> Child {
        let (rows, tags) = (&self.rows[node.rows.clone()], &self.tags[node.rows.clone()]);
        match node.fate {
            Fate::Leaf => Child::Leaf(self.leaf(node)),
            Fate::Twig => {
                let out = Growing { splits, gaps: &mut self.work.gaps, leaves: &mut self.leaves };
                self.work.twig.grow(self.whole, rows, tags, &node.start, out)
            }
            Fate::Piece => Child::Leaf((self.hand_over)(Shoot::new(rows, tags, node.start))),
        }
    }
}
