//! Standardised errors in order, and the rank that bounds an interval.
//!
//! Invariant: no error is standardised by a scale that was fitted to it.

use super::Errors;
use super::scale::{Coefficients, Terms};
use crate::error::ensure;
use crate::linalg::add_scaled;
use crate::{Exec, Result};

const FOLDS: usize = 5;
/// More rows do not improve a scale of so few terms.
const MOST_SCALE_ROWS: usize = 8192;
/// With fewer rows, a quartile says nothing of its coverage.
const LEAST_ROWS_FOR_QUARTILES: usize = 100;

/// Some rows' scores in order, each with the weight of those up to it.
struct Ranked(Vec<(f64, f64)>);

impl Ranked {
    fn new(mut scores: Vec<(f64, f64)>) -> Self {
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        (1..scores.len()).for_each(|at| scores[at].1 += scores[at - 1].1);
        Self(scores)
    }

    fn weight(&self) -> f64 {
        self.0.last().map_or(0.0, |last| last.1)
    }

    /// The least score with this much weight up to it.
    fn reaching(&self, weight: f64) -> Option<f64> {
        self.0.get(self.0.partition_point(|score| score.1 < weight)).map(|score| score.0)
    }
}

pub struct Conformal {
    pub terms: Terms,
    /// The mean over the folds.
    pub coefficients: Coefficients,
    all: Ranked,
    /// By the prediction.
    quartiles: Vec<Ranked>,
    /// The weight that a new row, or a new group, is taken to have: that of one drawn by weight.
    newcomer: f64,
}

impl Conformal {
    pub fn new(errors: &Errors, exec: &Exec) -> Result<Self> {
        let (rows, (terms, values), fold_of) = (errors.len(), Terms::new(errors), errors.folds(FOLDS, 1));
        let fits = exec.try_map(0..FOLDS, |fold, _| {
            let others = (0..rows).filter(|&row| fold_of[row] != fold);
            let others: Vec<usize> = others.step_by(rows.div_ceil(MOST_SCALE_ROWS).max(1)).collect();
            Ok(terms.fit(errors, &values, &others))
        })?;
        let mut coefficients = vec![0.0; 2 * terms.len()];
        fits.iter().for_each(|fit| add_scaled(&mut coefficients, 1.0 / FOLDS as f64, fit));
        let mut order: Vec<usize> = (0..rows).collect();
        order.sort_by(|&a, &b| errors.predicted[a].total_cmp(&errors.predicted[b]));
        let score = |row: usize| {
            let values = &values[row * terms.len()..][..terms.len()];
            (terms.standardize(&fits[fold_of[row]], values, errors.errors[row]), errors.weight(row))
        };
        let scores: Vec<_> = order.into_iter().map(score).collect();
        let quartiles = scores.chunks(rows.div_ceil(4).max(1)).filter(|_| rows >= LEAST_ROWS_FOR_QUARTILES);
        let quartiles = quartiles.map(|scores| Ranked::new(scores.to_vec())).collect();
        let (all, mut of_units) = (Ranked::new(scores), vec![0.0; errors.units()]);
        for row in 0..rows {
            of_units[errors.groups.get(row).map_or(row, |&group| group as usize)] += errors.weight(row);
        }
        let newcomer = of_units.iter().map(|weight| weight * weight).sum::<f64>() / all.weight();
        Ok(Self { terms, coefficients, all, quartiles, newcomer })
    }

    /// Of n rows of equal weight, the score of rank ⌈(n + 1) × coverage⌉, or a higher one if that
    /// leaves a quartile of the predictions clearly short.
    pub fn bound(&self, coverage: f64) -> Result<f64> {
        // A product that should be whole must not round up to the next rank.
        const SLACK: f64 = 1.0 - 1e-12;
        let (count, total) = (self.all.0.len(), self.all.weight());
        let (wanted, worth) = ((total + self.newcomer) * coverage * SLACK, total / self.newcomer);
        ensure!(
            wanted <= total,
            "coverage={coverage} needs at least {} calibration rows, but the model has {count}{}. \
             Ask for a lower coverage, or call calibrate_intervals(X, y) with more held-out rows.",
            (coverage / (1.0 - coverage) * (1.0 - 1e-9)).ceil(),
            if worth < count as f64 - 0.5 {
                format!(", whose weights or groups make them worth {worth:.0}")
            } else {
                String::new()
            }
        );
        // Where most targets are 0, low predictions are nearly all covered, and the mean would
        // otherwise come right at the cost of the high ones.
        let of_quartile = |ranked: &Ranked| {
            let error = (coverage * (1.0 - coverage) * self.newcomer / ranked.weight()).sqrt();
            let least = coverage - 0.2 * coverage.min(1.0 - coverage) - 2.5 * error;
            ranked.reaching(least * ranked.weight()).filter(|_| least > 0.0)
        };
        Ok(self.quartiles.iter().filter_map(of_quartile).chain(self.all.reaching(wanted)).fold(0.0, f64::max))
    }
}
