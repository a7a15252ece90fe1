//! Standardised errors in order, and the ranks that bound an interval.
//!
//! Invariant: no error is standardised by a scale that was fitted to it.

use super::scale::{Coefficients, Terms};
use super::{Errors, folds};
use crate::error::ensure;
use crate::linalg::add_scaled;
use crate::{Exec, Result};

const FOLDS: usize = 5;
/// More rows do not improve a scale of so few terms.
const MOST_SCALE_ROWS: usize = 8192;

pub struct Conformal {
    pub terms: Terms,
    /// The mean over the folds.
    pub coefficients: Coefficients,
    /// In order, each with its weight.
    scores: Vec<(f64, f64)>,
    /// The weight of the lowest scores up to each one, and of the highest.
    running: [Vec<f64>; 2],
    /// The weight that a new row is taken to have: that of a row drawn by weight.
    newcomer: f64,
}

impl Conformal {
    pub fn new(errors: &Errors, exec: &Exec) -> Result<Self> {
        let ((terms, values), fold_of) = (Terms::new(errors), folds(errors.len(), FOLDS, 1));
        let fits = exec.try_map(0..FOLDS, |fold, _| {
            let others = (0..errors.len()).filter(|&row| fold_of[row] != fold);
            let rows: Vec<usize> = others.step_by(errors.len().div_ceil(MOST_SCALE_ROWS).max(1)).collect();
            Ok(terms.fit(errors, &values, &rows))
        })?;
        let score = |(row, values): (usize, &[f64])| {
            let weight = errors.weights.get(row).copied().unwrap_or(1.0);
            (terms.standardize(&fits[fold_of[row]], values, errors.errors[row]), weight)
        };
        let mut scores: Vec<_> = values.chunks_exact(terms.len()).enumerate().map(score).collect();
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut coefficients = vec![0.0; 2 * terms.len()];
        fits.iter().for_each(|fit| add_scaled(&mut coefficients, 1.0 / FOLDS as f64, fit));
        let weights = || scores.iter().map(|score| score.1);
        let accumulate = |total: &mut f64, weight: f64| {
            *total += weight;
            Some(*total)
        };
        let running =
            [weights().scan(0.0, accumulate).collect(), weights().rev().scan(0.0, accumulate).collect()];
        let newcomer = weights().map(|weight| weight * weight).sum::<f64>() / weights().sum::<f64>();
        Ok(Self { terms, coefficients, scores, running, newcomer })
    }

    /// Of n rows of equal weight, the scores of rank ⌈(n + 1)(1 + coverage) / 2⌉ from each end.
    pub fn bounds(&self, coverage: f64) -> Result<[f64; 2]> {
        // A product that should be whole must not round up to the next rank.
        const SLACK: f64 = 1.0 - 1e-12;
        let (count, total) = (self.scores.len(), self.running[0].last().copied().unwrap_or(0.0));
        let wanted = (total + self.newcomer) * (1.0 + coverage) / 2.0 * SLACK;
        let worth = if count == 0 { 0.0 } else { total / self.newcomer };
        ensure!(
            wanted <= total,
            "coverage={coverage} needs at least {} calibration rows, but the model has {count}{}. \
             Ask for a lower coverage, or call calibrate_intervals(X, y) with more held-out rows.",
            ((1.0 + coverage) / (1.0 - coverage) * (1.0 - 1e-9)).ceil(),
            if worth < count as f64 - 0.5 {
                format!(", whose weights make them worth {worth:.0}")
            } else {
                String::new()
            }
        );
        let [up, down] = self
            .running
            .each_ref()
            .map(|running| running.partition_point(|&sum| sum < wanted).min(count - 1));
        Ok([self.scores[count - 1 - down].0, self.scores[up].0])
    }
}
