//! Any sum of trees as amounts added to the rows of regions: the form that explanations read.
//!
//! Region 0 is everything, and split `s` divides an earlier region into `2s + 1` (left) and
//! `2s + 2`. Several splits may divide one region, so many trees, or all draws of a chain, make one
//! set of regions.

mod marks;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(super) use marks::Marks;
use marks::Question;

use super::posterior::Division;
use super::{Child, Link, Model, Rule, Tree};
use crate::data::Schema;
use crate::error::ensure;
use crate::{Exec, Result};

/// Small trees are gathered into parts of about this many splits.
const PART_SPLITS: usize = 1024;
/// Parts are unpacked about this many splits at a time.
const WAVE_SPLITS: usize = 1 << 18;

pub(super) struct Regions {
    /// The features that it tests. A feature's place here is its slot.
    pub features: Vec<usize>,
    slots: FxHashMap<usize, u32>,
    questions: Vec<Question>,
    pub splits: Vec<Division>,
    /// Each region's share of its parent's training weight.
    pub shares: Vec<f64>,
    /// Where each region's `width` amounts are in `amounts`, which starts with zeros.
    starts: Vec<usize>,
    amounts: Vec<f64>,
    /// The raw outputs that it adds to.
    pub outputs: std::ops::Range<usize>,
}

impl Regions {
    pub fn new(outputs: std::ops::Range<usize>) -> Self {
        Self {
            features: Vec::new(),
            slots: FxHashMap::default(),
            questions: Vec::new(),
            splits: Vec::new(),
            shares: vec![1.0],
            starts: vec![outputs.len()],
            amounts: vec![0.0; 2 * outputs.len()],
            outputs,
        }
    }

    pub fn len(&self) -> usize {
        self.shares.len()
    }

    /// Returns the rule's number.
    pub fn push_rule(&mut self, rule: Rule) -> u32 {
        let slot = *self.slots.entry(rule.feature).or_insert_with(|| {
            self.features.push(rule.feature);
            self.features.len() as u32 - 1
        });
        self.questions.push(Question::new(slot, rule));
        self.questions.len() as u32 - 1
    }

    /// Adds two regions, with no amounts. They share evenly if neither has training weight.
    pub fn push_split(&mut self, division: Division, weights: [f64; 2]) {
        let total = weights[0] + weights[1];
        self.splits.push(division);
        self.shares.extend(weights.map(|weight| if total > 0.0 { weight / total } else { 0.5 }));
        self.starts.extend([0; 2]);
    }

    /// Gives a region its amount, in a part of one output.
    pub fn set_amount(&mut self, region: usize, amount: f64) {
        self.starts[region] = self.amounts.len();
        self.amounts.push(amount);
    }

    #[inline(always)]
    pub fn amounts(&self, region: usize) -> &[f64] {
        &self.amounts[self.starts[region]..][..self.outputs.len()]
    }

    pub fn slot(&self, split: usize) -> usize {
        self.questions[self.splits[split].rule as usize].slot as usize
    }

    /// Each region's share of all training weight, as far as the splits whose slot `counts` go.
    pub fn covers(&self, counts: impl Fn(usize) -> bool) -> Vec<f64> {
        let mut covers = vec![1.0; self.len()];
        for (split, division) in self.splits.iter().enumerate() {
            let (whole, counts) = (covers[division.region as usize], counts(self.slot(split)));
            for region in [2 * split + 1, 2 * split + 2] {
                covers[region] = if counts { whole * self.shares[region] } else { whole };
            }
        }
        covers
    }

    fn push_tree(&mut self, tree: &Tree, scale: f64) {
        let (splits, width) = (tree.splits(), tree.width());
        if splits.is_empty() {
            let root = self.amounts[self.starts[0]..].iter_mut();
            return root.zip(tree.values(0)).for_each(|(amount, value)| *amount += scale * value);
        }
        let mut weights = vec![[0.0; 2]; splits.len()];
        for split in (0..splits.len()).rev() {
            weights[split] = splits.children(split).map(|child| match child {
                Child::Split(below) => weights[below][0] + weights[below][1],
                Child::Leaf(record) => tree.support(record).weight,
            });
        }
        let (first_amount, mut divided) = (self.amounts.len(), vec![0; splits.len()]);
        self.amounts.extend(tree.all_values().iter().map(|value| scale * value));
        for (split, weights) in weights.into_iter().enumerate() {
            let (rule, left) = (self.push_rule(splits.rule(split)), self.len());
            self.push_split(Division { region: divided[split], rule }, weights);
            for (region, child) in (left..).zip(splits.children(split)) {
                match child {
                    Child::Split(below) => divided[below] = region as u32,
                    Child::Leaf(record) => self.starts[region] = first_amount + record * width,
                }
            }
        }
    }
}

/// A model's raw outputs as a baseline plus parts, each unpacked only when it is needed.
///
/// Invariant: the parts depend on the model alone, and are added in their order.
pub struct Additive<'a> {
    pub(super) schema: &'a Arc<Schema>,
    pub(super) baseline: Vec<f64>,
    /// The feature of every rule.
    pub(super) tested: Box<dyn Fn() -> Vec<usize> + Sync + 'a>,
    /// How many splits each part has.
    pub(super) sizes: Vec<usize>,
    pub(super) part: Box<dyn Fn(usize) -> Regions + Sync + 'a>,
}

impl Additive<'_> {
    /// Runs of parts that are enough for the threads, and few enough to hold unpacked.
    pub(super) fn waves(&self, exec: &Exec) -> Vec<std::ops::Range<usize>> {
        let (mut waves, mut start, mut splits) = (Vec::new(), 0, 0);
        for (end, size) in (1..).zip(&self.sizes) {
            splits += size;
            if end == self.sizes.len() || (splits >= WAVE_SPLITS && (end - start) % exec.threads() == 0) {
                waves.push(start..end);
                (start, splits) = (end, 0);
            }
        }
        waves
    }
}

impl Model {
    /// The raw outputs, or for a forest their mean over the trees.
    pub fn additive(&self) -> Result<Additive<'_>> {
        ensure!(!matches!(self.link, Link::Median(_)), "A weighted median of trees is not a sum of them.");
        let scale = if self.link == Link::Mean { 1.0 / self.trees.len() as f64 } else { 1.0 };
        let width = self.trees.first().map_or(1, |tree| tree.width());
        let (turns, mut parts, mut sizes) =
            (self.baseline.len() / width, Vec::<Vec<usize>>::new(), Vec::new());
        for tree in (0..turns).flat_map(|turn| (turn..self.trees.len()).step_by(turns)) {
            if tree < turns || sizes[sizes.len() - 1] >= PART_SPLITS {
                parts.push(Vec::new());
                sizes.push(0);
            }
            let last = parts.len() - 1;
            parts[last].push(tree);
            sizes[last] += self.trees[tree].splits().len();
        }
        let part = move |index: usize| {
            let first = parts[index][0] % turns * width;
            let mut regions = Regions::new(first..first + width);
            parts[index].iter().for_each(|&tree| regions.push_tree(&self.trees[tree], scale));
            regions
        };
        let tested = || {
            let splits = self.trees.iter().map(|tree| tree.splits());
            splits.flat_map(|splits| (0..splits.len()).map(|split| splits.feature(split))).collect()
        };
        Ok(Additive {
            schema: &self.schema,
            baseline: self.baseline.iter().map(|start| scale * start).collect(),
            tested: Box::new(tested),
            sizes,
            part: Box::new(part),
        })
    }
}
