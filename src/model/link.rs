//! From raw sums of trees to predictions.

use serde::{Deserialize, Serialize};

use crate::dispatch;
use crate::kernel::math::{exp, exp_fraction, larger, sum, sum_pairs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    /// Divides by the number of trees.
    Mean,
    Exp,
    /// The sum times this is the log-odds of two classes.
    Logistic(f64),
    /// The sums times this are each class's log-odds.
    Softmax(f64),
    /// Each tree has an output of its own, and one of these weights.
    Median(Vec<f64>),
    /// Each output estimates one of these quantiles, and a row's values are put in their order.
    Quantiles(Vec<f64>),
}

/// The probabilities of the negative and the positive class, each to full precision.
#[inline(always)]
pub fn logistic(log_odds: f64) -> [f64; 2] {
    shares(exp_fraction(log_odds))
}

/// The same from the odds as a fraction.
#[inline(always)]
pub fn shares((positive, negative): (f64, f64)) -> [f64; 2] {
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

/// The first value at which the running weight, in order of value, reaches half.
#[inline(always)]
fn weighted_median(values: &[f64], weights: &[f64], half: f64) -> f64 {
    // Each pass weighs the values up to one pivot, and picks the next among those still open.
    let (mut low, mut high, mut pivot) = (f64::NEG_INFINITY, f64::INFINITY, values[0]);
    let mut start = 0;
    loop {
        let below = sum_pairs(values, weights, |value, weight| if value <= pivot { weight } else { 0.0 });
        (low, high) = if below >= half { (low, pivot) } else { (pivot, high) };
        match values[start..].iter().position(|&value| (low < value) & (value < high)) {
            Some(open) => (pivot, start) = (values[start + open], start + open + 1),
            None => return if high.is_finite() { high } else { low },
        }
    }
}

/// Swaps each row's values until they rise with `shares`. That never raises the pinball loss.
#[inline(always)]
fn uncross(values: &mut [f64], outputs: usize, shares: &[f64]) {
    let mut order: Vec<usize> = (0..outputs.min(shares.len())).collect();
    order.sort_by(|&a, &b| shares[a].total_cmp(&shares[b]));
    for row in values.chunks_exact_mut(outputs) {
        for last in 1..order.len() {
            for pair in order[..=last].windows(2).rev() {
                if row[pair[0]] <= row[pair[1]] {
                    break;
                }
                row.swap(pair[0], pair[1]);
            }
        }
    }
}

impl Link {
    /// How many values a row gets from `outputs` raw ones.
    pub fn width(&self, outputs: usize) -> usize {
        match self {
            Self::Logistic(_) => 2,
            Self::Median(_) => 1,
            _ => outputs,
        }
    }

    /// Links rows of `outputs` raw sums of `trees` trees.
    pub(crate) fn apply(&self, raw: &[f64], outputs: usize, trees: usize, out: &mut [f64]) {
        dispatch!(_ => match self {
            Self::Identity => out.copy_from_slice(raw),
            Self::Mean => out.iter_mut().zip(raw).for_each(|(out, sum)| *out = sum / trees as f64),
            Self::Exp => out.iter_mut().zip(raw).for_each(|(out, &sum)| *out = exp(sum)),
            Self::Logistic(factor) => {
                for (out, &sum) in out.as_chunks_mut().0.iter_mut().zip(raw) {
                    *out = logistic(factor * sum);
                }
            }
            Self::Softmax(factor) => {
                out.iter_mut().zip(raw).for_each(|(out, sum)| *out = factor * sum);
                softmax(out, outputs);
            }
            Self::Quantiles(shares) => {
                out.copy_from_slice(raw);
                uncross(out, outputs, shares);
            }
            Self::Median(weights) => {
                let half = 0.5 * sum(&weights[..outputs]);
                for (out, values) in out.iter_mut().zip(raw.chunks_exact(outputs)) {
                    *out = weighted_median(values, weights, half);
                }
            }
        });
    }
}
