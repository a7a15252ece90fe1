//! Proposals for a tree's structure, each with its full proposal ratio.

use super::design::Design;
use super::prior::TreePrior;
use super::tree::{Tree, origin};
use crate::rng::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Splits a leaf by a rule from the prior.
    Grow,
    /// Joins two sibling leaves.
    Prune,
    /// Gives a split a rule from the prior.
    Change,
    /// Exchanges the rules of a split and the one above it.
    Swap,
    /// Moves a cut a little way along its column.
    Shift,
    /// Takes the place of `Shift` at a split by levels: draws each level's side given the leaves.
    Regroup,
}

impl Move {
    pub const ALL: [Self; 6] =
        [Self::Grow, Self::Prune, Self::Change, Self::Swap, Self::Shift, Self::Regroup];
}

/// How often each move is tried, relative to the others that the tree has enough splits for.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Mix {
    /// For each of the two.
    pub grow_and_prune: f64,
    pub change: f64,
    pub swap: f64,
    pub shift: f64,
}

impl Default for Mix {
    fn default() -> Self {
        Self { grow_and_prune: 0.3, change: 0.05, swap: 0.02, shift: 0.33 }
    }
}

/// A move, with the split that it applies to.
pub struct Proposal {
    pub kind: Move,
    pub split: usize,
    /// The chance of the way back over that of the way there: 0 if there is no candidate, and
    /// infinite for a draw that is always taken.
    pub ratio: f64,
}

pub struct Proposer<'a> {
    design: &'a Design,
    /// Running sums of the frequencies of grow, prune, change, shift and swap.
    running: [f64; 5],
}

impl<'a> Proposer<'a> {
    pub fn new(design: &'a Design, mix: Mix) -> Self {
        let mut sum = 0.0;
        let running =
            [mix.grow_and_prune, mix.grow_and_prune, mix.change, mix.shift, mix.swap].map(|often| {
                sum += often;
                sum
            });
        Self { design, running }
    }

    /// The total frequency of the moves that a tree allows.
    #[inline(always)]
    fn allowed(&self, tree: &Tree) -> f64 {
        self.running[[0, 3, 4][tree.splits.len().min(2)]]
    }

    /// The chance of pruning one given twig of `larger`, over that of growing
    /// `smaller` by a given column at a given leaf.
    #[inline(always)]
    fn prune_over_grow(&self, smaller: &Tree, larger: &Tree) -> f64 {
        let twigs = larger.splits.iter().filter(|split| split.is_twig()).count();
        self.allowed(smaller) * larger.splits.len() as f64 / (self.allowed(larger) * twigs as f64)
    }

    /// Edits `candidate`, a copy of `tree`. For `Regroup` that is left to the caller.
    #[inline(always)]
    pub fn propose(&self, tree: &Tree, candidate: &mut Tree, prior: &TreePrior, rng: &mut Rng) -> Proposal {
        let (splits, point) = (tree.splits.len(), rng.unit() * self.allowed(tree));
        let place = self.running[..4].iter().filter(|&&sum| sum <= point).count();
        let mut kind = [Move::Grow, Move::Prune, Move::Change, Move::Shift, Move::Swap][place];
        let mut split = splits;
        let ratio = match kind {
            Move::Grow => {
                let leaf = tree.leaves().nth(rng.below(splits + 1)).expect("one more leaf than splits");
                prior.draw_rule(tree, leaf, rng).map(
                    #[inline(always)]
                    |rule| {
                        candidate.grow(leaf, rule);
                        self.prune_over_grow(tree, candidate) * prior.choices(candidate, split)
                    },
                )
            }
            Move::Prune => {
                let twigs = || (0..splits).filter(|&split| tree.splits[split].is_twig());
                split = twigs().nth(rng.below(twigs().count())).expect("a twig");
                candidate.prune(split);
                Some(1.0 / (self.prune_over_grow(candidate, tree) * prior.choices(tree, split)))
            }
            Move::Change => {
                split = rng.below(splits);
                prior.draw_rule(tree, tree.splits[split].node as usize, rng).map(|rule| {
                    candidate.change(split, rule);
                    prior.choices(candidate, split) / prior.choices(tree, split)
                })
            }
            Move::Swap => {
                let lower = 1 + rng.below(splits - 1);
                split =
                    origin(tree.splits[lower].node as usize).expect("only the first split is the root's").0;
                candidate.change(split, tree.splits[lower].rule.clone());
                candidate.splits[lower].rule = tree.splits[split].rule.clone();
                Some(1.0)
            }
            Move::Shift | Move::Regroup => {
                split = rng.below(splits);
                let rule = &tree.splits[split].rule;
                if let Some(cuts) = self.design.columns[rule.column as usize].cuts {
                    // Symmetric, at one of several scales: more rows pin a cut down more narrowly.
                    let reach = 1 + usize::from(cuts >> (2 + rng.below(4)));
                    let stride = rng.below(2 * reach) as i32 - reach as i32;
                    let cut = u8::try_from(i32::from(rule.cut) + stride + i32::from(stride >= 0));
                    cut.ok().filter(|&cut| cut < cuts).map(|cut| {
                        candidate.change(split, prior.rule_at(rule.column, cut, rng));
                        1.0
                    })
                } else {
                    kind = Move::Regroup;
                    Some(f64::INFINITY)
                }
            }
        };
        Proposal { kind, split, ratio: ratio.unwrap_or(0.0) }
    }
}
