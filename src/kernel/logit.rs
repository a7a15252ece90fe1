//! The logistic loss of a tile's rows, and its derivatives.
//!
//! Scores come class by class, each class with one for every row. Two classes have a single score,
//! the log-odds of the second. Small probabilities and losses keep their full precision.

use super::math::{exp, exp_fraction, larger, ln};
use crate::dispatch;

/// `ln((1 + s) / (1 - s))` for `s` in `[0, 1/3]`, by its series in four independent strands.
#[inline(always)]
fn twice_atanh(s: f64) -> f64 {
    let square = s * s;
    let fourth = square * square;
    let eighth = fourth * fourth;
    let strand = |odd: f64| {
        (2.0 / odd + eighth * (2.0 / (odd + 8.0)))
            + (eighth * eighth) * (2.0 / (odd + 16.0) + eighth * (2.0 / (odd + 24.0)))
    };
    s * ((strand(1.0) + square * strand(3.0)) + fourth * (strand(5.0) + square * strand(7.0)))
}

/// Turns scores into the weighted loss's derivatives, and writes each row's weighted loss.
pub fn residuals(
    scores: &mut [f64],
    labels: &[u32],
    weights: &[f64],
    losses: &mut [f64],
    spare: &mut Vec<f64>,
) {
    let rows = labels.len();
    let (weights, losses) = (&weights[..rows], &mut losses[..rows]);
    if scores.len() == rows {
        spare.resize(2 * rows, 0.0);
        let (smalls, larges) = spare.split_at_mut(rows);
        return binary_residuals(scores, labels, weights, losses, smalls, larges);
    }
    spare.clear();
    spare.resize(3 * rows, 0.0);
    let (own, rest) = spare.split_at_mut(rows);
    let (others, shares) = rest.split_at_mut(rows);
    let shares = &mut shares[..rows];
    dispatch!(_ => {
        lower_to_zero(scores, shares);
        for (class, scores) in (0..).zip(scores.chunks_exact_mut(rows)) {
            for row in 0..rows {
                let (is_own, odds) = (labels[row] == class, exp(scores[row]));
                losses[row] = if is_own { -scores[row] } else { losses[row] };
                own[row] += if is_own { odds } else { 0.0 };
                others[row] += if is_own { 0.0 } else { odds };
                scores[row] = odds;
            }
        }
        for row in 0..rows {
            let total = own[row] + others[row];
            // What rounding took from the total matters where the others vanish beside 1.
            let (share, lost) = (1.0 / total, others[row] - (total - own[row]));
            losses[row] = weights[row] * (losses[row] + (ln(total) + lost * share));
            shares[row] = weights[row] * share;
        }
        for (class, scores) in (0..).zip(scores.chunks_exact_mut(rows)) {
            for row in 0..rows {
                scores[row] = shares[row] * if labels[row] == class { -others[row] } else { scores[row] };
            }
        }
    });
}

/// Three short loops overlap better than one with a long chain of dependent steps.
fn binary_residuals(
    scores: &mut [f64],
    labels: &[u32],
    weights: &[f64],
    losses: &mut [f64],
    smalls: &mut [f64],
    larges: &mut [f64],
) {
    dispatch!(_ => {
        for (&score, (small, large)) in scores.iter().zip(smalls.iter_mut().zip(larges.iter_mut())) {
            (*small, *large) = exp_fraction(-score.abs());
        }
        let rows = scores.len();
        let (labels, weights, losses) = (&labels[..rows], &weights[..rows], &mut losses[..rows]);
        let (smalls, larges) = (&mut smalls[..rows], &larges[..rows]);
        for row in 0..rows {
            let (sign, small, large) = (if labels[row] == 0 { 1.0 } else { -1.0 }, smalls[row], larges[row]);
            let (total, wrongness) = (small + large, sign * scores[row]);
            let both = 1.0 / (total * (total + large));
            losses[row] = larger(0.0, wrongness);
            smalls[row] = small * total * both;
            scores[row] = sign * weights[row] * ((total + large) * both) * if wrongness > 0.0 { large } else { small };
        }
        for ((loss, &ratio), weight) in losses.iter_mut().zip(&*smalls).zip(weights) {
            *loss = weight * (*loss + twice_atanh(ratio));
        }
    });
}

/// Adds `f` of each pair to one of four sums in turn.
#[inline(always)]
pub fn add_by_lane(sums: &mut [f64], firsts: &[f64], seconds: &[f64], f: impl Fn(f64, f64) -> f64) {
    let sums: &mut [f64; 4] = sums.try_into().expect("four sums");
    dispatch!(_ => {
        let mut lanes = *sums;
        for (firsts, seconds) in firsts.as_chunks::<4>().0.iter().zip(seconds.as_chunks::<4>().0) {
            (0..4).for_each(|lane| lanes[lane] += f(firsts[lane], seconds[lane]));
        }
        *sums = lanes;
    });
}

/// Subtracts each row's highest score from all of its scores.
#[inline(always)]
fn lower_to_zero(scores: &mut [f64], tops: &mut [f64]) {
    tops.fill(f64::NEG_INFINITY);
    for scores in scores.chunks_exact(tops.len()) {
        tops.iter_mut().zip(scores).for_each(|(top, &score)| *top = larger(*top, score));
    }
    for scores in scores.chunks_exact_mut(tops.len()) {
        scores.iter_mut().zip(&*tops).for_each(|(score, top)| *score -= top);
    }
}

/// Turns the scores of `rows` rows into the probabilities of every class.
pub fn probabilities(scores: &mut Vec<f64>, rows: usize, spare: &mut Vec<f64>) {
    if scores.len() == rows {
        scores.extend_from_within(..);
        scores[..rows].fill(0.0);
    }
    spare.resize(rows, 0.0);
    dispatch!(_ => {
        lower_to_zero(scores, spare);
        spare.fill(0.0);
        for scores in scores.chunks_exact_mut(rows) {
            for (score, total) in scores.iter_mut().zip(spare.iter_mut()) {
                *score = exp(*score);
                *total += *score;
            }
        }
        for scores in scores.chunks_exact_mut(rows) {
            scores.iter_mut().zip(&*spare).for_each(|(score, total)| *score /= total);
        }
    });
}
