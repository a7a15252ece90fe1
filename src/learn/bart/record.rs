//! Writes a chain's trees into its draws.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::design::Design;
use super::tree::{Tree, origin};
use crate::model::posterior::{Division, Draws, Extent, Rule};

pub struct Recorder {
    pub draws: Draws,
    rules: FxHashMap<Rule, u32>,
    splits: FxHashMap<Division, u32>,
    /// For each tree, the places of its splits' terms. Place 0 holds the sum of the trees' bases.
    places: Vec<Vec<u32>>,
    vacant: Vec<u32>,
    terms: u32,
    recorded_edits: usize,
    /// The trees whose structure has changed since the last draw.
    pub changed: Vec<bool>,
}

fn intern<T: Clone + Eq + Hash>(item: T, numbers: &mut FxHashMap<T, u32>, items: &mut Vec<T>) -> u32 {
    *numbers.entry(item).or_insert_with_key(|item| {
        items.push(item.clone());
        items.len() as u32 - 1
    })
}

impl Recorder {
    /// Continues `draws`.
    pub fn new(mut draws: Draws, trees: usize) -> Self {
        let (terms, recorded_edits) =
            (draws.extents.last().map_or(1, |extent| extent.terms), draws.edits.len());
        draws.edits.extend((1..terms).map(|place| [place, 0]));
        draws.mean.take();
        Self {
            rules: draws.rules.iter().cloned().zip(0..).collect(),
            splits: draws.splits.iter().copied().zip(0..).collect(),
            places: vec![Vec::new(); trees],
            vacant: (1..terms).collect(),
            terms,
            recorded_edits,
            changed: vec![true; trees],
            draws,
        }
    }

    pub fn record(&mut self, trees: &mut [Tree], design: &Design, noise: f64) {
        for (index, tree) in trees.iter_mut().enumerate() {
            if std::mem::take(&mut self.changed[index]) {
                self.restructure(index, tree, design);
            }
        }
        let Draws { amounts, extents, edits, .. } = &mut self.draws;
        let start = amounts.len();
        amounts.resize(start + self.terms as usize, 0.0);
        amounts[start] = trees.iter().map(|tree| tree.base).sum::<f64>() as f32;
        for (tree, places) in trees.iter().zip(&self.places) {
            tree.splits
                .iter()
                .zip(places)
                .for_each(|(split, &place)| amounts[start + place as usize] = split.step);
        }
        extents.push(Extent { terms: self.terms, edits: (edits.len() - self.recorded_edits) as u32 });
        self.recorded_edits = edits.len();
        self.draws.noise.push(noise);
    }

    fn restructure(&mut self, index: usize, tree: &mut Tree, design: &Design) {
        let (places, draws) = (&mut self.places[index], &mut self.draws);
        for place in places.drain(tree.splits.len().min(places.len())..) {
            draws.edits.push([place, 0]);
            self.vacant.push(place);
        }
        places.resize_with(tree.splits.len(), || {
            self.vacant.pop().unwrap_or_else(|| {
                self.terms += 1;
                self.terms - 1
            })
        });
        for (at, &place) in places.iter().enumerate() {
            let split = &tree.splits[at];
            if split.region == 0 {
                let column = &design.columns[split.rule.column as usize];
                // Missing values that training never saw follow the heavier child.
                let missing_right =
                    if column.has_missing { split.rule.missing_right } else { split.lighter() == 0 };
                let rule = intern(
                    Rule { column: column.place, missing_right, ..split.rule.clone() },
                    &mut self.rules,
                    &mut draws.rules,
                );
                let region = origin(split.node as usize)
                    .map_or(0, |(above, side)| tree.splits[above].region + side as u32);
                let number = intern(Division { region, rule }, &mut self.splits, &mut draws.splits);
                if number as usize == draws.right_shares.len() {
                    let [left, right] = split.weights.map(|weight| weight.max(f64::MIN_POSITIVE));
                    draws.right_shares.push((right / (left + right)) as f32);
                }
                tree.splits[at].region = 1 + 2 * number;
            }
            draws.edits.push([place, tree.splits[at].region + tree.splits[at].lighter() as u32]);
        }
    }

    pub fn finish(mut self) -> Draws {
        self.draws.edits.truncate(self.recorded_edits);
        self.draws.edits.shrink_to_fit();
        self.draws.amounts.shrink_to_fit();
        self.draws.right_shares.shrink_to_fit();
        self.draws
    }
}
