//! Predicts a row or a few from many small trees, which all take each step together.
//!
//! The trees are copied into one array, in which a leaf leads back to itself.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Child, Model, Output, Rule, Test};
use crate::data::{Element, Features, Rows};
use crate::kernel::blend::LEAVES;
use crate::kernel::rank::Float;

/// Fewer trees take little time beside the call itself.
const FEWEST_TREES: usize = 64;
/// Trees that step together, whose nodes stay in the first cache.
const GROUP: usize = 128;

/// A row goes on to `left`, or to the node after it unless its input is at most `number`.
#[derive(Clone, Copy)]
struct Node {
    /// A threshold, or a leaf's value. A leaf reads input 0, which is minus infinity.
    number: f64,
    input: u32,
    left: u32,
}

struct Group {
    /// The deepest tree's first.
    roots: Vec<u32>,
    /// For each tree in the model's order, its place among the roots.
    places: Vec<u8>,
    /// For each step, how many trees are deep enough for it.
    stepping: Vec<usize>,
}

pub struct Flat {
    nodes: Vec<Node>,
    groups: Vec<Group>,
    /// For each input after the first, its feature and what stands for a missing value.
    inputs: Vec<(usize, f64)>,
}

impl Flat {
    /// None unless the trees are many and small, have one value in a leaf, and split by thresholds.
    pub fn new(model: &Model) -> Option<Self> {
        let suits = model.trees.len() >= FEWEST_TREES
            && model
                .trees
                .iter()
                .all(|tree| tree.width() == 1 && tree.splits().len() < LEAVES && !tree.splits().has_levels());
        let count: usize = model.trees.iter().map(|tree| 2 * tree.splits().len() + 1).sum();
        (suits && count < u32::MAX as usize).then_some(())?;
        let (mut nodes, mut groups, mut inputs) = (Vec::with_capacity(count), Vec::new(), Vec::new());
        let mut numbers = FxHashMap::default();
        for trees in model.trees.chunks(GROUP) {
            let mut found = Vec::new();
            for (tree, index) in trees.iter().zip(0u8..) {
                let (splits, root, mut depths) = (tree.splits(), nodes.len() as u32, [0u8; LEAVES]);
                // Split `s` has its children at places `2s + 1` and `2s + 2`.
                for (place, child) in splits.nodes().enumerate() {
                    nodes.push(match child {
                        Child::Leaf(record) => {
                            Node { number: tree.values(record)[0], input: 0, left: root + place as u32 }
                        }
                        Child::Split(split) => {
                            let Rule { feature, test: Test::Threshold(number), missing_right } =
                                splits.rule(split)
                            else {
                                return None;
                            };
                            depths[split] = 1 + place.checked_sub(1).map_or(0, |place| depths[place / 2]);
                            let input = *numbers.entry((feature, missing_right)).or_insert_with(|| {
                                inputs.push((
                                    feature,
                                    if missing_right { f64::NAN } else { f64::NEG_INFINITY },
                                ));
                                inputs.len() as u32
                            });
                            Node { number, input, left: root + 2 * split as u32 + 1 }
                        }
                    });
                }
                found.push((Reverse(depths.into_iter().max()?), index, root));
            }
            groups.push(Group::new(found));
        }
        nodes.iter().all(|node| !node.number.is_nan()).then_some(Self { nodes, groups, inputs })
    }

    /// The features must be dense.
    pub(super) fn predict(&self, baseline: &[f64], features: &Features, output: Output) {
        let raw = match features.fit_f32() {
            true => self.sum::<f32>(baseline, features),
            false => self.sum::<f64>(baseline, features),
        };
        (output.finish)(&raw, output.values);
    }

    fn sum<F: Float + Element>(&self, baseline: &[f64], features: &Features) -> Vec<f64> {
        let (mut buffer, mut raw) = (Vec::<F>::new(), baseline.repeat(features.rows()));
        let values = features.row_major(&Rows::Range(0..features.rows()), &mut buffer);
        let mut inputs = vec![f64::NEG_INFINITY; 1 + self.inputs.len()];
        for (row, raw) in values.chunks_exact(features.count()).zip(raw.chunks_exact_mut(baseline.len())) {
            for (input, &(feature, missing)) in inputs[1..].iter_mut().zip(&self.inputs) {
                let value: f64 = row[feature].into();
                *input = if value.is_nan() { missing } else { value };
            }
            for (index, group) in self.groups.iter().enumerate() {
                let leaves = group.walk(&self.nodes, &inputs);
                let values =
                    group.places.iter().map(|&place| self.nodes[leaves[usize::from(place)] as usize].number);
                match raw {
                    [sum] => *sum = values.fold(*sum, |sum, value| sum + value),
                    _ => {
                        let outputs = (0..raw.len()).cycle().skip(index * GROUP % raw.len());
                        outputs.zip(values).for_each(|(output, value)| raw[output] += value);
                    }
                }
            }
        }
        raw
    }
}

impl Group {
    /// From each tree's depth, index and root.
    fn new(mut trees: Vec<(Reverse<u8>, u8, u32)>) -> Self {
        trees.sort_unstable();
        let mut places = vec![0; trees.len()];
        trees.iter().zip(0..).for_each(|(tree, place)| places[usize::from(tree.1)] = place);
        let stepping = (0..trees[0].0.0).map(|step| trees.partition_point(|tree| tree.0.0 > step)).collect();
        Self { roots: trees.iter().map(|tree| tree.2).collect(), places, stepping }
    }

    #[inline(always)]
    fn walk(&self, nodes: &[Node], inputs: &[f64]) -> [u32; GROUP] {
        let mut reached = [0; GROUP];
        reached[..self.roots.len()].copy_from_slice(&self.roots);
        for &trees in &self.stepping {
            for at in &mut reached[..trees] {
                let node = &nodes[*at as usize];
                let goes_left = inputs[node.input as usize] <= node.number;
                *at = node.left + u32::from(!goes_left);
            }
        }
        reached
    }
}
