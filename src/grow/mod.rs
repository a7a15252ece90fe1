//! The one growth loop. A splitter finds splits and moves rows; the loop decides their order.

pub mod binned;
mod categories;
pub mod deep;
pub mod evidence;
pub mod prune;
pub mod router;
pub mod sample;
pub mod screen;
pub mod series;

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::Result;
use crate::data::{Dataset, Schema, Target};
use crate::error::ensure;
use crate::model::{Child, Rule, Splits, Test};
pub use deep::{Growth, Thresholds};

/// Bounds on a tree's shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub max_depth: Option<usize>,
    /// With a bound, the split that gains most is made first.
    pub max_leaves: Option<usize>,
}

impl Size {
    pub(crate) fn most_leaves(&self) -> usize {
        let by_depth = self.max_depth.map_or(usize::MAX, |depth| 1 << depth.min(30));
        self.max_leaves.map_or(by_depth, |leaves| leaves.min(by_depth))
    }
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.max_depth != Some(0), "max_depth is 0, but must be at least 1.");
        ensure!(
            self.max_leaves.is_none_or(|leaves| leaves >= 2),
            "A tree must be allowed at least 2 leaves."
        );
        Ok(())
    }
}

/// Checks monotonic constraints: none, or -1, 0 or 1 for each feature.
pub fn check_signs(signs: &[i8], data: &Dataset) -> Result<()> {
    check_signs_for(signs, &data.schema, &data.target)
}

pub fn check_signs_for(signs: &[i8], schema: &Schema, target: &Target) -> Result<()> {
    let features = schema.features();
    ensure!(
        [0, features].contains(&signs.len()),
        "monotonic_cst has {} entries, but X has {features} features.",
        signs.len()
    );
    for (feature, sign) in signs.iter().enumerate().filter(|(_, sign)| **sign != 0) {
        ensure!(sign.unsigned_abs() == 1, "monotonic_cst has {sign}, but each entry must be -1, 0 or 1.");
        ensure!(
            schema.unordered_codes(feature).is_none(),
            "Categorical features cannot have monotonic constraints, but feature {feature} has one. Give it 0, or make it an ordered category."
        );
    }
    ensure!(
        signs.is_empty() || target.outputs() == 1,
        "Monotonicity constraints are not supported with multiple outputs."
    );
    ensure!(
        signs.is_empty() || target.width() <= 2,
        "Monotonicity constraints are not supported with multiclass classification."
    );
    Ok(())
}

pub trait Splitter {
    /// Some rows, and the best way found to split them.
    type Node;

    fn root(&mut self) -> Result<Self::Node>;
    /// None if the node has no split that is allowed.
    fn gain(node: &Self::Node) -> Option<f64>;
    /// Makes the node's split. Its children need splits of their own only if `search`.
    fn split(&mut self, node: Self::Node, search: bool) -> Result<(Rule, [Self::Node; 2])>;
    /// Closes a node and returns its leaf record. The first record is 0.
    fn leaf(&mut self, node: Self::Node) -> usize;
    /// Closes a node that has no gain. A splitter that can grow the rest of a branch at once adds
    /// that to `splits` instead.
    #[inline]
    fn close(&mut self, node: Self::Node, _splits: &mut Splits) -> Child {
        Child::Leaf(self.leaf(node))
    }
}

/// A node that has a split to make.
struct Open<N> {
    node: N,
    gain: f64,
    depth: usize,
    /// The parent split and the side; None for the root. The earlier place wins a tie.
    place: Option<(usize, usize)>,
}

impl<N> Ord for Open<N> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.gain.total_cmp(&other.gain).then(other.place.cmp(&self.place))
    }
}

impl<N> PartialOrd for Open<N> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<N> PartialEq for Open<N> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<N> Eq for Open<N> {}

/// Splits are numbered in the order of the calls to [`Splitter::split`].
pub fn grow<S: Splitter>(splitter: &mut S, size: Size) -> Result<Splits> {
    let mut splits = Splits::default();
    // Without a bound on leaves any order gives the same tree, and a stack keeps caches warm.
    let (mut heap, mut stack) = (BinaryHeap::new(), Vec::new());
    let root = splitter.root()?;
    match S::gain(&root) {
        Some(gain) => stack.push(Open { node: root, gain, depth: 0, place: None }),
        None => _ = splitter.close(root, &mut splits),
    }
    let most_splits = size.max_leaves.map_or(usize::MAX, |leaves| leaves - 1);
    while let Some(Open { node, depth, place, .. }) = stack.pop().or_else(|| heap.pop()) {
        let child = if splits.len() == most_splits {
            Child::Leaf(splitter.leaf(node))
        } else {
            let search = splits.len() + 1 < most_splits && size.max_depth.is_none_or(|most| depth + 1 < most);
            let (rule, [left, right]) = splitter.split(node, search)?;
            let split = splits.push(&rule);
            for (side, node) in [(1, right), (0, left)] {
                match S::gain(&node) {
                    None => {
                        let child = splitter.close(node, &mut splits);
                        splits.set_child(split, side, child);
                    }
                    Some(gain) => {
                        let open = Open { node, gain, depth: depth + 1, place: Some((split, side)) };
                        if size.max_leaves.is_some() { heap.push(open) } else { stack.push(open) }
                    }
                }
            }
            Child::Split(split)
        };
        if let Some((parent, side)) = place {
            splits.set_child(parent, side, child);
        }
    }
    Ok(splits)
}

/// A split as training saw it, before it is settled where rows unlike any of those go.
#[derive(Clone, Debug)]
pub struct Cut {
    pub feature: usize,
    pub division: Division,
    /// None if the node had no missing values.
    pub missing_right: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Division {
    Threshold(f64),
    /// The node's level codes that go left, and those that go right, each sorted.
    Levels([Vec<u32>; 2]),
}

impl Cut {
    /// Missing values that the node never saw follow the heavier child, and levels that it
    /// never saw follow missing values.
    #[inline]
    pub fn rule(&self, right_is_heavier: bool) -> Rule {
        let missing_right = self.missing_right.unwrap_or(right_is_heavier);
        let test = match &self.division {
            Division::Threshold(threshold) => Test::Threshold(*threshold),
            Division::Levels(sides) => Test::Levels(sides[usize::from(!missing_right)].clone()),
        };
        Rule { feature: self.feature, test, missing_right }
    }
}
