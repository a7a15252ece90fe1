//! One tree of the sum, as the sampler changes it.
//!
//! Node 0 is the root, and split `s` makes nodes `2s + 1` (left) and `2s + 2`. A split comes
//! after the one that made its node. A node hands its value on to its heavier child, and the
//! lighter one differs by the split's step, so each split touches as few rows as it can.

use super::residual::{Halves, Rows};
use crate::model::posterior::Rule;

#[derive(Clone)]
pub struct Split {
    pub node: u32,
    pub rule: Rule,
    /// None while a proposal has yet to find them.
    pub halves: Option<Halves>,
    pub weights: [f64; 2],
    pub step: f32,
    /// Which of its children are split in turn.
    pub inner: [bool; 2],
}

impl Split {
    pub fn new(node: usize, rule: Rule) -> Self {
        Self { node: node as u32, rule, halves: None, weights: [0.0; 2], step: 0.0, inner: [false; 2] }
    }

    #[inline(always)]
    pub fn lighter(&self) -> usize {
        usize::from(self.weights[1] <= self.weights[0])
    }

    #[inline(always)]
    pub fn rows(&self, side: usize) -> Rows {
        Rows {
            halves: self.halves.expect("its rows are known"),
            side: side as u8,
            weight: self.weights[side],
        }
    }

    pub fn is_twig(&self) -> bool {
        self.inner == [false; 2]
    }
}

#[derive(Clone, Default)]
pub struct Tree {
    /// The root's value.
    pub base: f64,
    /// As [`super::prior::TreePrior::log_density`] last gave it.
    pub log_prior: f64,
    pub splits: Vec<Split>,
}

/// The split that made a node other than the root, and the node's side of it.
#[inline(always)]
pub fn origin(node: usize) -> Option<(usize, usize)> {
    node.checked_sub(1).map(|place| (place / 2, place % 2))
}

impl Tree {
    #[inline(always)]
    pub fn nodes(&self) -> usize {
        2 * self.splits.len() + 1
    }

    #[inline(always)]
    pub fn is_leaf(&self, node: usize) -> bool {
        origin(node).map_or(self.splits.is_empty(), |(split, side)| !self.splits[split].inner[side])
    }

    #[inline(always)]
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes()).filter(|&node| self.is_leaf(node))
    }

    /// The splits above a node, nearest first, each with the side that leads to the node.
    #[inline(always)]
    pub fn above(&self, node: usize) -> impl Iterator<Item = (usize, usize)> {
        std::iter::successors(origin(node), |&(split, _)| origin(self.splits[split].node as usize))
    }

    #[inline(always)]
    pub fn grow(&mut self, leaf: usize, rule: Rule) {
        self.set_inner(leaf, true);
        self.splits.push(Split::new(leaf, rule));
    }

    pub fn prune(&mut self, twig: usize) {
        let node = self.splits.remove(twig).node;
        self.set_inner(node as usize, false);
        for split in &mut self.splits[twig..] {
            split.node -= 2 * u32::from(split.node as usize > 2 * twig);
        }
    }

    /// Replaces a rule. That split and those below it forget their rows and steps.
    #[inline(always)]
    pub fn change(&mut self, changed: usize, rule: Rule) {
        self.splits[changed].rule = rule;
        for split in changed..self.splits.len() {
            let above = origin(self.splits[split].node as usize);
            if split == changed || above.is_some_and(|(above, _)| self.splits[above].halves.is_none()) {
                let split = &mut self.splits[split];
                (split.halves, split.step) = (None, 0.0);
            }
        }
    }

    fn set_inner(&mut self, node: usize, inner: bool) {
        if let Some((split, side)) = origin(node) {
            self.splits[split].inner[side] = inner;
        }
    }
}
