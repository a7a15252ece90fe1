//! Writes a chain's trees into its draws, by way of notes that another thread can take up.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::design::Design;
use super::tree::{Split, Tree, origin};
use crate::model::posterior::{Division, Draws, Extent, Rule};

/// Some draws, as quickly as they can be written down. Like a [`Recorder`], it shares no cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Notes {
    /// Each draw's noise, the sum of its trees' bases, and how many of them have changed.
    draws: Vec<(f64, f32, usize)>,
    /// Each changed tree's index and number of splits.
    changed: Vec<[usize; 2]>,
    splits: Vec<Split>,
    /// Of every split of every tree.
    steps: Vec<f32>,
}

impl Notes {
    pub fn len(&self) -> usize {
        self.draws.len()
    }

    /// `changed` marks the trees whose structure is not that of the last draw, and is cleared.
    pub fn take(&mut self, trees: &[Tree], changed: &mut [bool], noise: f64) {
        // Most trees have up to three splits, and no branch depends on how many, or on a change.
        let (mut base, mut end, earlier) = (0.0, self.steps.len(), self.changed.len());
        self.steps.resize(end + trees.iter().map(|tree| tree.splits.len()).sum::<usize>() + 2, 0.0);
        self.changed.resize(earlier + trees.len(), [0; 2]);
        let mut count = earlier;
        for (index, (tree, changed)) in trees.iter().zip(changed).enumerate() {
            base += tree.base;
            if let Some(last) = tree.splits.len().checked_sub(1) {
                for at in 0..3 {
                    self.steps[end + at] = tree.splits[at.min(last)].step;
                }
                (3..=last).for_each(|at| self.steps[end + at] = tree.splits[at].step);
            }
            end += tree.splits.len();
            self.changed[count] = [index, tree.splits.len()];
            count += usize::from(std::mem::take(changed));
        }
        self.steps.truncate(end);
        self.changed.truncate(count);
        for &[index, _] in &self.changed[earlier..] {
            self.splits.extend_from_slice(&trees[index].splits);
        }
        self.draws.push((noise, base as f32, count - earlier));
    }
}

#[repr(align(128))]
pub struct Recorder {
    draws: Draws,
    rules: FxHashMap<Rule, u32>,
    splits: FxHashMap<Division, u32>,
    /// For each tree, the places of its splits' terms. Place 0 holds the sum of the trees' bases.
    places: Vec<Vec<u32>>,
    vacant: Vec<u32>,
    terms: u32,
    recorded_edits: usize,
    /// The left child's region, for each split of the tree in hand.
    lefts: Vec<u32>,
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
            lefts: Vec::new(),
            draws,
        }
    }

    /// Leaves the notes empty.
    pub fn record(&mut self, notes: &mut Notes, design: &Design) {
        let (mut changed, mut splits) = (notes.changed.drain(..), &notes.splits[..]);
        let mut steps = notes.steps.drain(..);
        for (noise, base, changes) in notes.draws.drain(..) {
            for [index, count] in changed.by_ref().take(changes) {
                self.restructure(index, splits.split_off(..count).expect("noted"), design);
            }
            let Draws { amounts, extents, edits, .. } = &mut self.draws;
            let start = amounts.len();
            amounts.resize(start + self.terms as usize, 0.0);
            amounts[start] = base;
            for (&place, step) in self.places.iter().flatten().zip(&mut steps) {
                amounts[start + place as usize] = step;
            }
            extents.push(Extent { terms: self.terms, edits: (edits.len() - self.recorded_edits) as u32 });
            self.recorded_edits = edits.len();
            self.draws.noise.push(noise);
        }
        notes.splits.clear();
    }

    fn restructure(&mut self, index: usize, splits: &[Split], design: &Design) {
        let (places, draws) = (&mut self.places[index], &mut self.draws);
        for place in places.drain(splits.len().min(places.len())..) {
            draws.edits.push([place, 0]);
            self.vacant.push(place);
        }
        places.resize_with(splits.len(), || {
            self.vacant.pop().unwrap_or_else(|| {
                self.terms += 1;
                self.terms - 1
            })
        });
        self.lefts.clear();
        for (split, &place) in splits.iter().zip(&*places) {
            let column = &design.columns[split.rule.column as usize];
            // Missing values that training never saw follow the heavier child.
            let missing_right =
                if column.has_missing { split.rule.missing_right } else { split.lighter() == 0 };
            let rule = intern(
                Rule { column: column.place, missing_right, ..split.rule.clone() },
                &mut self.rules,
                &mut draws.rules,
            );
            let region =
                origin(split.node as usize).map_or(0, |(above, side)| self.lefts[above] + side as u32);
            let number = intern(Division { region, rule }, &mut self.splits, &mut draws.splits);
            if number as usize == draws.right_shares.len() {
                let [left, right] = split.weights.map(|weight| weight.max(f64::MIN_POSITIVE));
                draws.right_shares.push((right / (left + right)) as f32);
            }
            self.lefts.push(1 + 2 * number);
            draws.edits.push([place, 1 + 2 * number + split.lighter() as u32]);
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
