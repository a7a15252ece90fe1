//! The losses that boosting minimises, with their derivatives.

use std::ops::Range;

use crate::data::Target;
use crate::dispatch;
use crate::error::ensure;
use crate::kernel::math::{exp, larger, ln, sum};
use crate::kernel::quantize::Pair;
use crate::model::{Link, logistic, softmax};

/// The most rows that one call takes.
pub const BLOCK: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    /// Half the squared error.
    #[default]
    Squared,
    /// Log loss: logistic for two classes, softmax for any other number.
    Log,
}

/// A loss on some rows. Scores come as one slice for each output.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    kind: Kind<'a>,
    pub weights: Option<&'a [f64]>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Squared(&'a [f64]),
    Logistic(&'a [u32]),
    Softmax(&'a [u32], usize),
}

impl<'a> Objective<'a> {
    pub fn new(loss: Loss, target: &'a Target, weights: Option<&'a [f64]>) -> crate::Result<Self> {
        ensure!(
            target.outputs() == 1,
            "y has {} columns, but boosting takes one. Fit a model for each.",
            target.outputs()
        );
        let kind = match (loss, target) {
            (Loss::Squared, Target::Values(values)) => Kind::Squared(&values[0]),
            (Loss::Log, Target::Classes(outputs)) if outputs[0].classes == 2 => {
                Kind::Logistic(&outputs[0].labels)
            }
            (Loss::Log, Target::Classes(outputs)) => Kind::Softmax(&outputs[0].labels, outputs[0].classes),
            _ => {
                return Err(crate::Error::Invalid(format!(
                    "The {loss:?} loss does not suit this kind of target."
                )));
            }
        };
        Ok(Self { kind, weights })
    }

    pub fn outputs(&self) -> usize {
        if let Kind::Softmax(_, classes) = self.kind { classes } else { 1 }
    }

    pub fn link(&self) -> Link {
        match self.kind {
            Kind::Squared(_) => Link::Identity,
            Kind::Logistic(_) => Link::Logistic,
            Kind::Softmax(..) => Link::Softmax,
        }
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        let kind = match self.kind {
            Kind::Squared(values) => Kind::Squared(&values[rows.clone()]),
            Kind::Logistic(labels) => Kind::Logistic(&labels[rows.clone()]),
            Kind::Softmax(labels, classes) => Kind::Softmax(&labels[rows.clone()], classes),
        };
        Self { kind, weights: self.weights.map(|weights| &weights[rows]) }
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The constant scores of least loss.
    pub fn baseline(&self) -> Vec<f64> {
        let log_shares = |labels: &[u32], classes| {
            let mut weights = vec![0.0; classes];
            labels.iter().enumerate().for_each(|(row, &label)| weights[label as usize] += self.weight(row));
            let total = sum(&weights);
            weights.iter().map(|weight| ln((weight / total).max(f64::EPSILON))).collect::<Vec<_>>()
        };
        match self.kind {
            Kind::Squared(values) => {
                let add = |(total, weight), (row, value): (usize, &f64)| {
                    (total + self.weight(row) * (value - values[0]), weight + self.weight(row))
                };
                let (total, weight) = values.iter().enumerate().fold((0.0, 0.0), add);
                vec![values[0] + total / weight]
            }
            Kind::Logistic(labels) => {
                let logs = log_shares(labels, 2);
                vec![logs[1] - logs[0]]
            }
            Kind::Softmax(labels, classes) => {
                let logs = log_shares(labels, classes);
                let mean = sum(&logs) / classes as f64;
                logs.iter().map(|log| log - mean).collect()
            }
        }
    }

    /// Writes each row's weighted hessian and gradient for each output.
    pub fn derivatives(&self, scores: &[&[f64]], pairs: &mut [&mut [Pair]]) {
        let weights = self.weights.unwrap_or(&[1.0; BLOCK]);
        dispatch!(_ => match self.kind {
            Kind::Squared(values) => {
                for ((pair, weight), (score, value)) in pairs[0].iter_mut().zip(weights).zip(scores[0].iter().zip(values)) {
                    *pair = [*weight as f32, (weight * (score - value)) as f32];
                }
            }
            Kind::Logistic(labels) => {
                for ((pair, weight), (&score, &label)) in pairs[0].iter_mut().zip(weights).zip(scores[0].iter().zip(labels)) {
                    let [negative, positive] = logistic(score);
                    let gradient = if label == 0 { positive } else { -negative };
                    *pair = [(weight * negative * positive) as f32, (weight * gradient) as f32];
                }
            }
            Kind::Softmax(labels, classes) => {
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

    /// The weighted sum of the rows' losses.
    pub fn total(&self, scores: &[&[f64]]) -> f64 {
        let mut losses = [0.0; BLOCK];
        let losses = &mut losses[..scores[0].len()];
        dispatch!(_ => {
            match self.kind {
                Kind::Squared(values) => {
                    for (loss, (score, value)) in losses.iter_mut().zip(scores[0].iter().zip(values)) {
                        *loss = 0.5 * (score - value) * (score - value);
                    }
                }
                Kind::Logistic(labels) => {
                    for (loss, (&score, &label)) in losses.iter_mut().zip(scores[0].iter().zip(labels)) {
                        let wrong = if label == 0 { score } else { -score };
                        *loss = larger(wrong, 0.0) + ln(1.0 + exp(-wrong.abs()));
                    }
                }
                Kind::Softmax(labels, classes) => {
                    for (loss, (row, &label)) in losses.iter_mut().zip(probabilities(scores).chunks_exact(classes).zip(labels)) {
                        *loss = -ln(row[label as usize]);
                    }
                }
            }
            losses.iter_mut().zip(self.weights.unwrap_or(&[])).for_each(|(loss, weight)| *loss *= weight);
            sum(losses)
        })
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
