//! From raw sums of trees to predictions.

use serde::{Deserialize, Serialize};

use crate::dispatch;
use crate::kernel::math::{exp, exp_fraction, larger};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    /// Divides by the number of trees.
    Mean,
    /// Log-odds to the probabilities of two classes.
    Logistic,
    Softmax,
}

/// The probabilities of the negative and the positive class, each to full precision.
#[inline(always)]
pub fn logistic(log_odds: f64) -> [f64; 2] {
    let (positive, negative) = exp_fraction(log_odds);
    let share = 1.0 / (positive + negative);
    [negative * share, positive * share]
}

#[inline(always)]
pub fn softmax(scores: &mut [f64], classes: usize) {
    for row in scores.chunks_exact_mut(classes) {
        let top = row.iter().copied().fold(f64::NEG_INFINITY, larger);
        row.iter_mut().for_each(|score| *score -= top);
    }
    scores.iter_mut().for_each(|score| *score = exp(*score));
    for row in scores.chunks_exact_mut(classes) {
        let share = 1.0 / row.iter().sum::<f64>();
        row.iter_mut().for_each(|score| *score *= share);
    }
}

impl Link {
    /// How many values a row gets from `outputs` raw ones.
    pub fn width(self, outputs: usize) -> usize {
        if self == Self::Logistic { 2 } else { outputs }
    }

    pub(crate) fn apply(self, raw: &mut [f64], outputs: usize, trees: usize, out: &mut [f64]) {
        dispatch!(_ => match self {
            Self::Identity => out.copy_from_slice(raw),
            Self::Mean => out.iter_mut().zip(&*raw).for_each(|(out, sum)| *out = sum / trees as f64),
            Self::Logistic => { for (out, &sum) in out.as_chunks_mut().0.iter_mut().zip(&*raw) { *out = logistic(sum); } }
            Self::Softmax => {
                softmax(raw, outputs);
                out.copy_from_slice(raw);
            }
        });
    }
}
