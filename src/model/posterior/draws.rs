//! One chain's draws, with each region of the feature space stored once.
//!
//! A sum of trees is a sum of terms, each an amount added to the rows of a region. Region 0 is
//! everything, and split `s` divides an earlier region into `2s + 1` (left) and `2s + 2`. A draw
//! keeps most of its predecessor's regions, so it stores only amounts and the regions that changed.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Rule;
use crate::Result;
use crate::error::ensure;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Division {
    pub region: u32,
    pub rule: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    /// Never fewer than the draw before. A vacant term has region 0 and amount 0.
    pub terms: u32,
    pub edits: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Draws {
    pub(crate) rules: Vec<Rule>,
    pub(crate) splits: Vec<Division>,
    /// For each split, its right side's share of the training weight.
    pub(crate) right_shares: Vec<f32>,
    pub(crate) extents: Vec<Extent>,
    /// A term's place and its new region.
    pub(crate) edits: Vec<[u32; 2]>,
    pub(crate) amounts: Vec<f32>,
    /// The noise's standard deviation in each draw.
    pub(crate) noise: Vec<f64>,
    #[serde(skip)]
    pub(crate) mean: OnceLock<(Vec<u32>, Vec<f32>)>,
}

/// The draws that have yet to be read.
pub struct Reader<'a> {
    regions: Vec<u32>,
    extents: &'a [Extent],
    edits: &'a [[u32; 2]],
    amounts: &'a [f32],
}

impl Reader<'_> {
    /// The next draw's regions and amounts.
    #[inline(always)]
    pub fn read(&mut self) -> (&[u32], &[f32]) {
        let extent = self.extents.split_off_first().expect("another draw");
        self.regions.resize(extent.terms as usize, 0);
        for &[place, region] in self.edits.split_off(..extent.edits as usize).expect("checked") {
            self.regions[place as usize] = region;
        }
        (&self.regions, self.amounts.split_off(..self.regions.len()).expect("checked"))
    }
}

impl Draws {
    pub fn len(&self) -> usize {
        self.extents.len()
    }

    /// Calls `visit` with each draw's regions and amounts.
    #[inline(always)]
    pub fn replay(&self, mut visit: impl FnMut((&[u32], &[f32]))) {
        let mut reader = self.reader();
        for _ in 0..self.len() {
            visit(reader.read());
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { regions: Vec::new(), extents: &self.extents, edits: &self.edits, amounts: &self.amounts }
    }

    /// The terms of the mean draw: one for each region in use.
    pub fn mean(&self) -> &(Vec<u32>, Vec<f32>) {
        self.mean.get_or_init(|| {
            let mut totals = vec![0.0; 2 * self.splits.len() + 1];
            self.replay(|(regions, amounts)| {
                for (&region, &amount) in regions.iter().zip(amounts) {
                    totals[region as usize] += f64::from(amount);
                }
            });
            let used = (0..).zip(totals).filter(|term| term.1 != 0.0);
            used.map(|(region, total)| (region, (total / self.len() as f64) as f32)).unzip()
        })
    }

    /// Adds each column's splits, over all draws, to its count.
    pub fn count_splits(&self, counts: &mut [f64]) {
        self.replay(|(regions, _)| {
            for region in regions.iter().filter(|&&region| region > 0) {
                counts[self.rules[self.splits[(*region as usize - 1) / 2].rule as usize].column as usize] +=
                    1.0;
            }
        });
    }

    pub fn check(&self) -> Result<()> {
        let is_sound = |(split, division): (usize, &Division)| {
            division.region as usize <= 2 * split && (division.rule as usize) < self.rules.len()
        };
        ensure!(self.splits.iter().enumerate().all(is_sound), "a split refers to nothing");
        ensure!(
            self.right_shares.len() == self.splits.len()
                && self.right_shares.iter().all(|share| (0.0..=1.0).contains(share)),
            "a split lacks its share of the weight"
        );
        let (mut edits, mut amounts, mut terms) = (&self.edits[..], 0, 0);
        for extent in &self.extents {
            let in_range = |&[place, region]: &[u32; 2]| {
                place < extent.terms && region as usize <= 2 * self.splits.len()
            };
            let own = edits.split_off(..extent.edits as usize);
            ensure!(
                extent.terms >= terms && own.is_some_and(|own| own.iter().all(in_range)),
                "a draw refers to nothing"
            );
            (amounts, terms) = (amounts + extent.terms as usize, extent.terms);
        }
        ensure!(amounts == self.amounts.len() && self.noise.len() == self.len(), "a draw is incomplete");
        Ok(())
    }
}
