//! The logistic loss of a tile's rows, and its derivatives.
//!
//! Scores come class by class, each class with one for every row. Two classes have a single score,
//! the log-odds of the second. Small probabilities and losses keep their full precision.

use super::math::{exp, larger, ln, smaller};
use crate::dispatch;

/// `ln(a + b)` for `a` and `b` in `[0, 1]`, exact to rounding even where `b` vanishes beside 1.
#[inline(always)]
fn ln_of_sum(a: f64, b: f64, share: f64) -> f64 {
    ln(a + b) + (b - ((a + b) - a)) * share
}

/// Turns scores into the weighted loss's derivatives, and writes each row's weighted loss.
pub fn residuals(scores: &mut [f64], labels: &[u32], weights: &[f64], losses: &mut [f64], spare: &mut Vec<f64>) {
    let rows = labels.len();
    let (weights, losses) = (&weights[..rows], &mut losses[..rows]);
    if scores.len() == rows {
        return dispatch!(_ => for row in 0..rows {
            let sign = if labels[row] == 0 { -1.0 } else { 1.0 };
            let margin = sign * scores[row];
            let odds = exp(-margin.abs());
            let share = 1.0 / (1.0 + odds);
            losses[row] = weights[row] * (ln_of_sum(1.0, odds, share) - smaller(0.0, margin));
            scores[row] = -sign * weights[row] * share * if margin < 0.0 { 1.0 } else { odds };
        });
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
            let share = 1.0 / (own[row] + others[row]);
            losses[row] = weights[row] * (losses[row] + ln_of_sum(own[row], others[row], share));
            shares[row] = weights[row] * share;
        }
        for (class, scores) in (0..).zip(scores.chunks_exact_mut(rows)) {
            for row in 0..rows {
                scores[row] = shares[row] * if labels[row] == class { -others[row] } else { scores[row] };
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::on_each_instruction_set;

    #[test]
    fn losses_and_derivatives_keep_their_precision_far_from_zero() {
        let close = |a: f64, b: f64| (a - b).abs() <= 1e-13 * b.abs();
        let log_odds = [-300.0, -40.0, -1.5, 0.0, 1e-9, 2.0, 45.0, 300.0];
        let (labels, weights) = ([1; 8], [3.0; 8]);
        // A third class that is out of reach leaves the problem of two.
        let three = [[0.0; 8], log_odds, [-1e4; 8]].concat();
        let [best, baseline] = on_each_instruction_set(|| {
            [(log_odds.to_vec(), 0), (three.clone(), 8)].map(|(scores, second)| {
                let (mut slopes, mut chances, mut losses) = (scores.clone(), scores, [0.0; 8]);
                residuals(&mut slopes, &labels, &weights, &mut losses, &mut Vec::new());
                probabilities(&mut chances, 8, &mut Vec::new());
                for (row, score) in log_odds.into_iter().enumerate() {
                    assert!(close(losses[row], 3.0 * (-score).exp().ln_1p()));
                    assert!(close(slopes[second + row], -3.0 / (1.0 + score.exp())));
                    assert!(close(chances[row], 1.0 / (1.0 + score.exp())));
                }
                (slopes, chances, losses)
            })
        });
        assert_eq!(best, baseline);
    }
}
