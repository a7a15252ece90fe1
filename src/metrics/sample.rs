//! Labels, scores and weights, borrowed.

use std::ops::Range;

use crate::error::ensure;
use crate::kernel::math::{fold, larger, scale_under};
use crate::{Result, dispatch};

/// Rows are read in chunks of this fixed size, so that sums do not depend on threads.
pub(super) const CHUNK: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub enum Scores<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// The rows to judge.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub(super) labels: &'a [u8],
    scores: Scores<'a>,
    weights: Option<&'a [f64]>,
    scale: f64,
}

impl<'a> Sample<'a> {
    /// Any label but 0 is positive. Scores may be infinite. Weights must be above 0.
    pub fn new(labels: &'a [u8], scores: Scores<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        let rows = labels.len();
        ensure!(rows > 0, "There are no rows. At least one is needed.");
        let mut scale = 1.0;
        if let Some(weights) = weights {
            ensure!(weights.len() == rows, "There are {rows} labels but {} weights.", weights.len());
            let size = |weight| if weight > 0.0 { weight } else { f64::INFINITY };
            let largest = dispatch!(_ => fold(weights, size, larger));
            ensure!(
                (4.0 * rows as f64 * largest).is_finite(),
                "Weights must be above 0 and have a finite sum. Drop rows or scale the weights down."
            );
            scale = scale_under(largest, 0);
        }
        Self { labels, scores, weights, scale }.with_scores(scores)
    }

    pub(super) fn with_scores(self, scores: Scores<'a>) -> Result<Self> {
        let len = match scores {
            Scores::F32(scores) => scores.len(),
            Scores::F64(scores) => scores.len(),
        };
        ensure!(len == self.rows(), "There are {} labels but {len} scores.", self.rows());
        Ok(Self { scores, ..self })
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// The power of two that weights are multiplied by, to keep their squares in range.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    #[inline(always)]
    pub(super) fn class(&self, row: usize) -> usize {
        usize::from(self.labels[row] != 0)
    }

    /// Scaled.
    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row] * self.scale)
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = self.rows();
        (0..rows).step_by(CHUNK).map(move |start| start..rows.min(start + CHUNK))
    }

    pub(super) fn key(&self, row: usize) -> u64 {
        match self.scores {
            Scores::F32(scores) => key_of(scores[row].into()),
            Scores::F64(scores) => key_of(scores[row]),
        }
    }

    pub(super) fn read_keys(&self, rows: Range<usize>, keys: &mut Vec<u64>) -> Result<()> {
        #[inline(always)]
        fn read<T: Copy + Into<f64>>(scores: &[T], keys: &mut [u64]) -> bool {
            let mut has_gap = false;
            for (key, &score) in keys.iter_mut().zip(scores) {
                *key = key_of(score.into());
                has_gap |= score.into().is_nan();
            }
            has_gap
        }
        keys.resize(rows.len(), 0);
        let has_gap = dispatch!(_ => match self.scores {
            Scores::F32(scores) => read(&scores[rows.clone()], keys),
            Scores::F64(scores) => read(&scores[rows.clone()], keys),
        });
        ensure!(!has_gap, "A score is NaN. Replace or drop those rows.");
        Ok(())
    }
}

/// Keys ascend as scores descend, and -0 has the key of 0. The top bit is the score's sign.
#[inline(always)]
fn key_of(score: f64) -> u64 {
    flip((score + 0.0).to_bits())
}

#[inline(always)]
pub(super) fn score_of(key: u64) -> f64 {
    f64::from_bits(flip(key))
}

#[inline(always)]
fn flip(bits: u64) -> u64 {
    bits ^ ((!bits as i64 >> 63) as u64 >> 1)
}
