//! The losses that boosting minimises, with their derivatives.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::Target;
use crate::error::ensure;
use crate::kernel::math::{exp, exp_fraction, larger, ln, smaller, sum, sum_pairs};
use crate::kernel::quantize::Pair;
use crate::model::{Link, shares, softmax};
use crate::quantile::{Between, quantile};
use crate::{Result, dispatch};

/// The most rows that one call takes.
pub const BLOCK: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// Half the squared error.
    #[default]
    Squared,
    Absolute,
    /// Squared for errors up to this quantile of all of them, and absolute beyond.
    Huber(f64),
    /// The pinball loss of this quantile.
    Quantile(f64),
    /// The mean pinball loss of [`Boosting::quantiles`](crate::Boosting::quantiles), with an output for each.
    Quantiles,
    /// Half the deviance of this power, with a log link: 1 is Poisson and 2 is gamma.
    Tweedie(f64),
    /// Logistic for two classes, softmax for any other number.
    Log,
    /// AdaBoost's loss, for two classes.
    Exponential,
    /// Its derivatives come from the caller's hooks.
    Custom,
}

/// What a score, a gradient and a loss of 1 are in the user's units.
#[derive(Clone, Copy)]
pub struct Units {
    pub score: f64,
    pub gradient: f64,
    pub loss: f64,
}

impl Loss {
    /// Losses of the residual alone work on the rescaled target. The others need the real one.
    pub(crate) fn units(self, target_unit: f64) -> Units {
        let (score, gradient) = match self {
            Self::Squared | Self::Huber(_) => (target_unit, target_unit),
            Self::Absolute | Self::Quantile(_) | Self::Quantiles => (target_unit, 1.0),
            _ => (1.0, 1.0),
        };
        Units { score, gradient, loss: score * gradient }
    }

    /// Whether leaves are set from the residuals, since a Newton step means nothing.
    pub(crate) fn is_robust(self) -> bool {
        matches!(self, Self::Absolute | Self::Huber(_) | Self::Quantile(_) | Self::Quantiles)
    }

    fn check(self, target: &Target) -> Result<()> {
        ensure!(
            target.outputs() == 1,
            "y has {} columns, but boosting takes one. Fit a model for each.",
            target.outputs()
        );
        match (self, target) {
            (Self::Huber(share) | Self::Quantile(share), Target::Values(_)) => {
                ensure!(
                    share > 0.0 && share < 1.0,
                    "The loss's quantile is {share}, but must be between 0 and 1."
                );
            }
            (Self::Tweedie(power), Target::Values(outputs)) => {
                ensure!((1.0..=2.0).contains(&power), "tweedie_power is {power}, but must be from 1 to 2.");
                let (lowest, name) = (
                    outputs[0].iter().copied().fold(f64::INFINITY, smaller),
                    if power == 1.0 { "poisson" } else { "tweedie" },
                );
                ensure!(power < 2.0 || lowest > 0.0, "loss='gamma' requires strictly positive y.");
                ensure!(
                    lowest >= 0.0 && sum(&outputs[0]) > 0.0,
                    "loss='{name}' requires non-negative y and sum(y) > 0."
                );
            }
            (Self::Exponential, Target::Classes(_)) => ensure!(
                target.width() <= 2,
                "loss='exponential' is only suitable for a binary classification problem, but y has {} classes. Use loss='log_loss'.",
                target.width()
            ),
            (Self::Squared | Self::Absolute | Self::Quantiles, Target::Values(_))
            | (Self::Log, Target::Classes(_))
            | (Self::Custom, _) => {}
            _ => ensure!(false, "The {self:?} loss does not suit this kind of target."),
        }
        Ok(())
    }
}

/// A loss on some rows. Scores come as one slice for each output.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub loss: Loss,
    truth: Truth<'a>,
    pub weights: Option<&'a [f64]>,
    /// Where Huber's loss turns from squared to absolute.
    pub delta: f64,
    /// For [`Loss::Quantiles`].
    shares: &'a [f64],
}

#[derive(Clone, Copy)]
enum Truth<'a> {
    /// The values times the factor.
    Values(&'a [f64], f64),
    Two(&'a [u32]),
    Many(&'a [u32], usize),
}

impl<'a> Objective<'a> {
    /// `factor` brings numeric targets to the loss's units.
    pub fn new(
        (loss, shares): (Loss, &'a [f64]),
        target: &'a Target,
        factor: f64,
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        loss.check(target)?;
        ensure!(
            (loss == Loss::Quantiles) != shares.is_empty(),
            "A list of quantiles and their loss go together."
        );
        shares.iter().try_for_each(|&share| Loss::Quantile(share).check(target))?;
        Ok(Self { shares, ..Self::on_part(loss, target, factor, weights) })
    }

    /// Unchecked, since what a loss needs of a target need not hold for a part of it.
    pub fn on_part(loss: Loss, target: &'a Target, factor: f64, weights: Option<&'a [f64]>) -> Self {
        let truth = match target {
            Target::Values(values) => Truth::Values(&values[0], factor),
            Target::Classes(outputs) if outputs[0].classes == 2 => Truth::Two(&outputs[0].labels),
            Target::Classes(outputs) => Truth::Many(&outputs[0].labels, outputs[0].classes),
        };
        Self { loss, truth, weights, delta: f64::INFINITY, shares: &[] }
    }

    pub fn outputs(&self) -> usize {
        if let Truth::Many(_, classes) = self.truth { classes } else { self.shares.len().max(1) }
    }

    /// The loss of one output alone, where each has its own.
    pub fn of_output(self, output: usize) -> Self {
        self.shares.get(output).map_or(self, |&share| Self {
            loss: Loss::Quantile(share),
            shares: &[],
            ..self
        })
    }

    pub fn link(&self) -> Link {
        match (self.truth, self.loss) {
            (Truth::Values(..), Loss::Tweedie(_)) => Link::Exp,
            (Truth::Values(..), Loss::Quantiles) => Link::Quantiles(self.shares.to_vec()),
            (Truth::Values(..), _) => Link::Identity,
            (Truth::Two(_), loss) => Link::Logistic(if loss == Loss::Exponential { 2.0 } else { 1.0 }),
            (Truth::Many(..), _) => Link::Softmax(1.0),
        }
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        let truth = match self.truth {
            Truth::Values(values, factor) => Truth::Values(&values[rows.clone()], factor),
            Truth::Two(labels) => Truth::Two(&labels[rows.clone()]),
            Truth::Many(labels, classes) => Truth::Many(&labels[rows.clone()], classes),
        };
        Self { truth, weights: self.weights.map(|weights| &weights[rows]), ..*self }
    }

    pub fn unweighted(self) -> Self {
        Self { weights: None, ..self }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// A row's target less its score, and its weight.
    pub fn residual(&self, row: usize, score: f64) -> (f64, f64) {
        let Truth::Values(values, factor) = self.truth else { unreachable!("only numbers have residuals") };
        (values[row] * factor - score, self.weight(row))
    }

    /// The constant of least robust loss on some residuals.
    pub fn centre(&self, residuals: &mut [(f64, f64)], between: Between) -> f64 {
        let share = if let Loss::Quantile(share) = self.loss { share } else { 0.5 };
        let middle =
            quantile(residuals, share, if self.weights.is_some() { Between::Lower } else { between });
        if !matches!(self.loss, Loss::Huber(_)) || self.delta.is_infinite() {
            return middle;
        }
        let pulls = residuals
            .iter()
            .map(|(residual, weight)| weight * (residual - middle).clamp(-self.delta, self.delta));
        middle + pulls.sum::<f64>() / residuals.iter().map(|pair| pair.1).sum::<f64>()
    }

    pub fn class_weights(&self, labels: &[u32], classes: usize) -> Vec<f64> {
        let mut weights = vec![0.0; classes];
        labels.iter().enumerate().for_each(|(row, &label)| weights[label as usize] += self.weight(row));
        weights
    }

    /// The constant scores of least loss, for a loss that is not robust.
    pub fn baseline(&self) -> Vec<f64> {
        let log_shares = |labels: &[u32], classes| {
            let weights = self.class_weights(labels, classes);
            let total = sum(&weights);
            weights.iter().map(|weight| ln((weight / total).max(f64::EPSILON))).collect::<Vec<_>>()
        };
        match self.truth {
            Truth::Values(values, factor) => {
                let (total, weight) = match self.weights {
                    Some(weights) => (
                        sum_pairs(values, weights, |value, weight| weight * (value - values[0])),
                        sum(weights),
                    ),
                    None => (sum_pairs(values, values, |value, _| value - values[0]), values.len() as f64),
                };
                let mean = (values[0] + total / weight) * factor;
                vec![if let Loss::Tweedie(_) = self.loss { ln(mean) } else { mean }]
            }
            Truth::Two(labels) => {
                let logs = log_shares(labels, 2);
                vec![(logs[1] - logs[0]) * if self.loss == Loss::Exponential { 0.5 } else { 1.0 }]
            }
            Truth::Many(labels, classes) => {
                let logs = log_shares(labels, classes);
                let mean = sum(&logs) / classes as f64;
                logs.iter().map(|log| log - mean).collect()
            }
        }
    }

    /// The size of a typical row's hessian, where that has units.
    pub fn hessian_scale(&self) -> f64 {
        if let Loss::Tweedie(power) = self.loss { exp((2.0 - power) * self.baseline()[0]) } else { 1.0 }
    }

    /// Writes each row's weighted hessian and gradient for each output.
    pub fn derivatives(&self, scores: &[&[f64]], pairs: &mut [&mut [Pair]]) {
        #[inline(always)]
        fn each<T: Copy>(
            truth: &[T],
            scores: &[f64],
            weights: &[f64],
            pairs: &mut [Pair],
            f: impl Fn(T, f64) -> [f64; 2],
        ) {
            for ((pair, weight), (&truth, &score)) in
                pairs.iter_mut().zip(weights).zip(truth.iter().zip(scores))
            {
                *pair = weighted(*weight, f(truth, score));
            }
        }
        #[inline(always)]
        fn weighted(weight: f64, [hessian, gradient]: [f64; 2]) -> Pair {
            [(weight * hessian) as f32, (weight * gradient) as f32]
        }
        if self.loss == Loss::Quantiles {
            for (output, (scores, pairs)) in scores.chunks(1).zip(pairs.chunks_mut(1)).enumerate() {
                self.of_output(output).derivatives(scores, pairs);
            }
            return;
        }
        let (weights, delta) = (self.weights.unwrap_or(&[1.0; BLOCK]), self.delta);
        macro_rules! each {
            ($truth:expr, $f:expr) => {
                each(
                    $truth,
                    scores[0],
                    weights,
                    pairs[0],
                    #[inline(always)]
                    $f,
                )
            };
        }
        dispatch!(_ => match (self.truth, self.loss) {
            (Truth::Values(values, factor), Loss::Absolute) => each!(values, |y, score| [1.0, if score > y * factor { 1.0 } else { -1.0 }]),
            (Truth::Values(values, factor), Loss::Quantile(share)) => each!(values, |y, score| [1.0, f64::from(score > y * factor) - share]),
            (Truth::Values(values, factor), Loss::Tweedie(power)) => each!(values, |y, score| {
                let (fitted, observed) = (exp((2.0 - power) * score), y * factor * exp((1.0 - power) * score));
                [(2.0 - power) * fitted + (power - 1.0) * observed, fitted - observed]
            }),
            (Truth::Values(values, factor), _) => each!(values, |y, score| [1.0, smaller(larger(score - y * factor, -delta), delta)]),
            (Truth::Two(labels), Loss::Exponential) => each!(labels, |label, score| {
                let sign = if label == 0 { 1.0 } else { -1.0 };
                [exp(sign * score), sign * exp(sign * score)]
            }),
            (Truth::Two(labels), _) => {
                // In one loop the chain of operations is too long for rows to overlap.
                let [mut numerators, mut denominators] = [[0.0; BLOCK]; 2];
                for ((numerator, denominator), &score) in numerators.iter_mut().zip(&mut denominators).zip(scores[0]) {
                    (*numerator, *denominator) = exp_fraction(score);
                }
                let odds = numerators.iter().zip(&denominators);
                for ((pair, weight), (&label, (&numerator, &denominator))) in pairs[0].iter_mut().zip(weights).zip(labels.iter().zip(odds)) {
                    let [negative, positive] = shares((numerator, denominator));
                    *pair = weighted(*weight, [negative * positive, if label == 0 { positive } else { -negative }]);
                }
            }
            (Truth::Many(labels, classes), _) => {
                let probabilities = probabilities(scores);
                for (class, pairs) in pairs.iter_mut().enumerate() {
                    let rows = probabilities.chunks_exact(classes).zip(labels);
                    for ((pair, weight), (row, &label)) in pairs.iter_mut().zip(weights).zip(rows) {
                        let gradient = row[class] - f64::from(label as usize == class);
                        *pair = [(weight * row[class] * (1.0 - row[class])) as f32, (weight * gradient) as f32];
                    }
                }
            }
        });
    }

    /// Writes each row's loss, not weighted, and without terms that no score changes.
    pub fn losses(&self, scores: &[&[f64]], losses: &mut [f64]) {
        if self.loss == Loss::Quantiles {
            let mut own = [0.0; BLOCK];
            losses.fill(0.0);
            for (output, column) in scores.chunks(1).enumerate() {
                self.of_output(output).losses(column, &mut own);
                losses.iter_mut().zip(own).for_each(|(loss, own)| *loss += own / scores.len() as f64);
            }
            return;
        }
        macro_rules! each {
            ($truth:expr, |$y:ident, $score:ident| $loss:expr) => {
                for (loss, (&$y, &$score)) in losses.iter_mut().zip($truth.iter().zip(scores[0])) {
                    *loss = $loss;
                }
            };
        }
        dispatch!(_ => match (self.truth, self.loss) {
            (Truth::Values(values, factor), Loss::Absolute) => each!(values, |y, score| (score - y * factor).abs()),
            (Truth::Values(values, factor), Loss::Quantile(share)) => each!(values, |y, score| (f64::from(score > y * factor) - share) * (score - y * factor)),
            (Truth::Values(values, factor), Loss::Tweedie(power)) => each!(values, |y, score| {
                let integral = |rate: f64| if rate == 0.0 { score } else { exp(rate * score) / rate };
                integral(2.0 - power) - y * factor * integral(1.0 - power)
            }),
            (Truth::Values(values, factor), _) => each!(values, |y, score| {
                let size = (score - y * factor).abs();
                smaller(size, self.delta) * (size - 0.5 * smaller(size, self.delta))
            }),
            (Truth::Two(labels), Loss::Exponential) => each!(labels, |label, score| exp(if label == 0 { score } else { -score })),
            (Truth::Two(labels), _) => {
                // In two passes, more rows are under way at once.
                each!(labels, |_label, score| 1.0 + exp(-score.abs()));
                for (loss, (&label, &score)) in losses.iter_mut().zip(labels.iter().zip(scores[0])) {
                    *loss = larger(if label == 0 { score } else { -score }, 0.0) + ln(*loss);
                }
            }
            (Truth::Many(labels, classes), _) => {
                for (loss, (row, &label)) in losses.iter_mut().zip(probabilities(scores).chunks_exact(classes).zip(labels)) {
                    *loss = -ln(row[label as usize]);
                }
            }
        });
    }
}

/// Each row's class probabilities, end to end.
#[inline(always)]
fn probabilities(scores: &[&[f64]]) -> Vec<f64> {
    let mut rows = vec![0.0; scores.len() * scores[0].len()];
    for (class, column) in scores.iter().enumerate() {
        rows.chunks_exact_mut(scores.len()).zip(*column).for_each(|(row, &score)| row[class] = score);
    }
    softmax(&mut rows, scores.len());
    rows
}
