//! The prior over a tree's shape and rules, after Chipman, George and McCulloch (2010).
//!
//! A node splits with a chance that falls with its depth, on a column that still has cuts
//! there, at one of those cuts. Each level, and the missing values, go either way by a coin.

use std::ops::Range;

use super::design::Design;
use super::tree::Tree;
use crate::model::posterior::Rule;
use crate::rng::Rng;

/// No tree is deeper, whatever the settings.
pub const MAX_DEPTH: usize = 64;

/// Each column's chance of being chosen.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Shares {
    each: Vec<f64>,
    running: Vec<f64>,
}

impl Shares {
    pub fn new(mut each: Vec<f64>) -> Self {
        let total: f64 = each.iter().sum();
        each.iter_mut().for_each(|share| *share /= total);
        let running = each.iter().scan(0.0, |sum, share| {
            *sum += share;
            Some(*sum)
        });
        Self { running: running.collect(), each }
    }

    pub fn len(&self) -> usize {
        self.each.len()
    }

    pub fn is_sound(&self) -> bool {
        self.running.len() == self.len()
    }
}

/// What the splits above a node have used up.
#[derive(Clone, Copy, Default)]
struct Spent {
    depth: usize,
    columns: usize,
    share: f64,
}

pub struct TreePrior<'a> {
    design: &'a Design,
    /// By depth, the logarithms of the chances that a node stays a leaf and that it splits.
    by_depth: [[f64; 2]; MAX_DEPTH + 1],
    logarithms: [f64; 256],
    /// None for equal shares.
    pub shares: Option<Shares>,
    spent: Vec<Spent>,
}

impl<'a> TreePrior<'a> {
    pub fn new(design: &'a Design, alpha: f64, beta: f64, max_depth: Option<usize>) -> Self {
        let deepest = max_depth.unwrap_or(MAX_DEPTH).min(MAX_DEPTH);
        let by_depth = std::array::from_fn(|depth| {
            let splits = if depth < deepest { alpha * (1.0 + depth as f64).powf(-beta) } else { 0.0 };
            [(-splits).ln_1p(), splits.ln()]
        });
        let logarithms = std::array::from_fn(|count| (count as f64).ln());
        Self { design, by_depth, logarithms, shares: None, spent: Vec::new() }
    }

    /// The cuts of a column that a node can still use. Subsets of levels count as one cut that
    /// never runs out.
    #[inline(always)]
    fn cuts(&self, tree: &Tree, node: usize, column: u32) -> Range<u8> {
        let Some(count) = self.design.columns[column as usize].cuts else { return 0..1 };
        let mut cuts = 0..count;
        for (split, side) in tree.above(node) {
            match &tree.splits[split].rule {
                rule if rule.column != column => {}
                rule if side == 0 => cuts.end = cuts.end.min(rule.cut),
                rule => cuts.start = cuts.start.max(rule.cut + 1),
            }
        }
        cuts
    }

    /// The number of cuts that a split chose among.
    #[inline(always)]
    pub fn choices(&self, tree: &Tree, split: usize) -> f64 {
        let split = &tree.splits[split];
        self.cuts(tree, split.node as usize, split.rule.column).len() as f64
    }

    /// A column by its share, then a rule on it as the prior would draw one. None if the column
    /// has no cuts left at the node.
    #[inline(always)]
    pub fn draw_rule(&self, tree: &Tree, node: usize, rng: &mut Rng) -> Option<Rule> {
        let last = self.design.columns.len().checked_sub(1)?;
        let column = match &self.shares {
            Some(shares) => {
                let point = rng.unit();
                shares.running[..last].partition_point(|&sum| sum <= point)
            }
            None => rng.below(last + 1),
        };
        if self.design.columns[column].cuts.is_none() {
            let missing = self.design.columns[column].binned.missing;
            let coins = (0..=missing / 64).flat_map(|_| rng.bits().to_le_bytes());
            return Some(Rule::of_levels(column as u32, missing, coins.collect()));
        }
        let cuts = self.cuts(tree, node, column as u32);
        let cut = usize::from(cuts.start) + rng.below(cuts.len());
        (!cuts.is_empty()).then(|| self.rule_at(column as u32, cut as u8, rng))
    }

    /// Draws the way of the missing values.
    #[inline(always)]
    pub fn rule_at(&self, column: u32, cut: u8, rng: &mut Rng) -> Rule {
        let own = &self.design.columns[column as usize];
        let missing_right = own.has_missing && (own.cuts == Some(cut + 1) || rng.below(2) == 1);
        Rule { column, cut, missing_right, levels: None }
    }

    /// The logarithm of the tree's probability, less the factors for its columns' shares and its
    /// coins. Every proposal has those same factors, so they cancel.
    #[inline(always)]
    pub fn log_density(&mut self, tree: &Tree) -> f64 {
        let columns = self.design.columns.len();
        let as_leaf =
            |spent: Spent| if spent.columns < columns { self.by_depth[spent.depth][0] } else { 0.0 };
        self.spent.clear();
        self.spent.push(Spent::default());
        let mut density = as_leaf(Spent::default());
        for split in &tree.splits {
            let (spent, rule) = (self.spent[split.node as usize], &split.rule);
            let cuts = self.cuts(tree, split.node as usize, rule.column);
            if !cuts.contains(&rule.cut) || spent.depth == MAX_DEPTH {
                return f64::NEG_INFINITY;
            }
            density += self.by_depth[spent.depth][1] - self.logarithms[cuts.len()] - as_leaf(spent);
            if spent.columns > 0 {
                density -= (1.0 - spent.share).max(1e-12).ln();
            }
            for is_last in [rule.cut == cuts.start, rule.cut + 1 == cuts.end] {
                let mut child = Spent { depth: spent.depth + 1, ..spent };
                if is_last && rule.levels.is_none() {
                    child.columns += 1;
                    child.share += self
                        .shares
                        .as_ref()
                        .map_or(1.0 / columns as f64, |shares| shares.each[rule.column as usize]);
                }
                density += as_leaf(child);
                self.spent.push(child);
            }
        }
        density
    }
}
