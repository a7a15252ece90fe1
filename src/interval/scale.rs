//! The typical size of an error, on each side of a prediction, from what is known of its row.
//!
//! The logarithm of the size is linear in a few terms, and fitted by quantile regression, so that
//! it evens out coverage and is not swayed by wild errors.
//!
//! Invariant: every term is a ratio, so scaling the target by a power of two scales sizes exactly.

use super::{Errors, Hints};
use crate::dispatch;
use crate::kernel::math::{exp, larger, ln, smaller, sum};
use crate::linalg::{Cholesky, Symmetric, add_scaled, dot};
use crate::model::logistic;

/// With fewer rows, every error has the same scale.
const LEAST_ROWS: usize = 40;
/// The quantile of the errors' sizes that is modelled, and how far its loss is rounded off.
const SHARE: f64 = 0.86;
const ROUNDING: f64 = 0.15;
/// The loss times this is about a negative log-likelihood, which sets it against the priors.
const LIKELIHOOD: f64 = 2.5;
/// The prior standard deviation of half the difference between a term's two sides.
const ASYMMETRY: f64 = 0.1;

#[derive(Clone, Copy)]
enum Term {
    Constant,
    /// Rises from 0 to 1 as the prediction goes from one value to another.
    Ramp(f64, f64),
    /// The logarithm of the prediction over this value, or 0 below it.
    LogPredicted(f64),
    LogSpread,
    Noise,
}

impl Term {
    /// The mean and the standard deviation of its coefficient, before any rows are seen.
    fn prior(self) -> (f64, f64) {
        match self {
            Self::Constant => (0.0, 100.0),
            Self::Ramp(..) => (0.0, 0.3),
            Self::LogPredicted(_) => (0.0, 0.4),
            Self::LogSpread | Self::Noise => (0.5, 0.5),
        }
    }
}

pub struct Terms {
    /// Each with its mean over the calibration rows.
    terms: Vec<(Term, f64)>,
    /// Small beside nearly all errors: the unit of sizes, and what keeps zeros out of logarithms.
    floor: f64,
}

/// Each term's coefficient below the prediction, then each one's above it.
pub type Coefficients = Vec<f64>;

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

impl Terms {
    /// The terms that suit these errors, and their values row by row.
    pub fn new(errors: &Errors) -> (Self, Vec<f64>) {
        let (rows, hints) = (errors.len(), errors.hints());
        let sizes = sorted(errors.errors.iter().map(|error| error.abs()).filter(|&size| size > 0.0));
        let floor = sizes.get(sizes.len() / 4).map_or(0.0, |size| size / 16.0);
        let mut terms = vec![Term::Constant];
        if rows < LEAST_ROWS || !floor.is_normal() {
            return (Self { terms: vec![(Term::Constant, 0.0)], floor: 1.0 }, vec![1.0; rows]);
        }
        let (predicted, ramps) = (sorted(hints.predicted.iter().copied()), (rows / 60).clamp(1, 8));
        let knot = |at: usize| predicted[(rows * at / ramps).clamp(rows / 50, rows - 1 - rows / 50)];
        let rising = (0..ramps).filter(|&at| (knot(at + 1) - knot(at)).is_normal());
        terms.extend(rising.map(|at| Term::Ramp(knot(at), knot(at + 1))));
        // Amounts and counts often have errors that go as a power of their mean.
        let positive = &predicted[predicted.partition_point(|&value| value < f64::MIN_POSITIVE)..];
        terms.extend((positive.len() >= rows * 3 / 4).then(|| Term::LogPredicted(positive[rows / 50])));
        terms.extend(hints.spreads.map(|_| Term::LogSpread));
        terms.extend(hints.noise.map(|_| Term::Noise));
        let mut this = Self { terms: terms.iter().map(|&term| (term, 0.0)).collect(), floor };
        let (mut values, mut column) = (vec![1.0; rows * terms.len()], vec![0.0; rows]);
        for (at, &term) in terms.iter().enumerate().skip(1) {
            this.fill(term, &hints, &mut column);
            let mean = sum(&column) / rows as f64;
            this.terms[at].1 = mean;
            values.chunks_exact_mut(terms.len()).zip(&column).for_each(|(row, value)| row[at] = value - mean);
        }
        (this, values)
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    fn fill(&self, term: Term, hints: &Hints, column: &mut [f64]) {
        #[inline(always)]
        fn map(column: &mut [f64], values: &[f64], f: impl Fn(f64) -> f64) {
            column.iter_mut().zip(values).for_each(|(out, &value)| *out = f(value));
        }
        dispatch!(_ => match term {
            Term::Constant => column.fill(1.0),
            Term::Ramp(from, to) => {
                let slope = 1.0 / (to - from);
                map(column, hints.predicted, #[inline(always)] |value| smaller(larger((value - from) * slope, 0.0), 1.0));
            }
            Term::LogPredicted(least) => map(column, hints.predicted, #[inline(always)] |value| ln(larger(value / least, 1.0))),
            Term::LogSpread => map(column, hints.spreads.unwrap_or_default(), #[inline(always)] |spread| ln(1.0 + spread / self.floor)),
            Term::Noise => column.copy_from_slice(hints.noise.unwrap_or_default()),
        });
    }

    /// An error's size over the one that its side has in a row of these `values`.
    pub fn standardize(&self, coefficients: &[f64], values: &[f64], error: f64) -> f64 {
        error.abs()
            / self.floor
            / exp(dot(&coefficients[usize::from(error > 0.0) * self.len()..][..self.len()], values))
    }

    /// How far below and above each row's prediction a standardised error reaches.
    pub fn restore(&self, coefficients: &[f64], hints: &Hints, score: f64) -> [Vec<f64>; 2] {
        let mut column = vec![0.0; hints.predicted.len()];
        let mut logs = [column.clone(), column.clone()];
        for (at, &(term, mean)) in self.terms.iter().enumerate() {
            self.fill(term, hints, &mut column);
            for (side, logs) in logs.iter_mut().enumerate() {
                let coefficient = coefficients[side * self.len() + at];
                dispatch!(_ => logs.iter_mut().zip(&column).for_each(|(log, value)| *log += coefficient * (value - mean)));
            }
        }
        for logs in &mut logs {
            dispatch!(_ => for log in logs.iter_mut() {
                *log = score * exp(*log) * self.floor;
            });
        }
        logs
    }

    /// Fits to some `rows` of the errors, by Newton's method on a convex loss.
    pub fn fit(&self, errors: &Errors, values: &[f64], rows: &[usize]) -> Coefficients {
        let width = self.len();
        if width == 1 || rows.is_empty() {
            return vec![0.0; 2];
        }
        let weight = |row: usize| errors.weight(row);
        // Uneven weights count for as many rows as give the same precision.
        let per_weight = rows.iter().map(|&row| weight(row)).sum::<f64>()
            / rows.iter().map(|&row| weight(row).powi(2)).sum::<f64>().max(f64::MIN_POSITIVE);
        let case = |&row: &usize| Case {
            values: &values[row * width..][..width],
            first: usize::from(errors.errors[row] > 0.0) * width,
            target: ln(1.0 + errors.errors[row].abs() / self.floor),
            weight: LIKELIHOOD * per_weight * weight(row),
        };
        let problem = Problem { terms: &self.terms, cases: rows.iter().map(case).collect() };
        let mut best: Vec<f64> = self.terms.iter().chain(&self.terms).map(|term| term.0.prior().0).collect();
        let misses = sorted(problem.cases.iter().map(|case| case.miss(&best)));
        let start = misses[(SHARE * misses.len() as f64) as usize];
        (best[0], best[width]) = (start, start);
        let (mut least, mut step) = problem.look(&best);
        for _ in 0..60 {
            let longest = step.iter().fold(0.0, |longest, step| larger(longest, step.abs()));
            if longest < 0.01 {
                break;
            }
            let mut trial = best.clone();
            add_scaled(&mut trial, -1.0 / larger(longest, 1.0), &step);
            match problem.look(&trial) {
                (loss, next) if loss < least => (best, least, step) = (trial, loss, next),
                _ => step.iter_mut().for_each(|step| *step *= 0.25 / larger(longest, 1.0)),
            }
        }
        best
    }
}

struct Case<'a> {
    values: &'a [f64],
    /// Where its side's coefficients start.
    first: usize,
    target: f64,
    weight: f64,
}

impl Case<'_> {
    fn miss(&self, coefficients: &[f64]) -> f64 {
        self.target - dot(self.values, &coefficients[self.first..][..self.values.len()])
    }
}

struct Problem<'a> {
    terms: &'a [(Term, f64)],
    cases: Vec<Case<'a>>,
}

impl Problem<'_> {
    /// The penalised loss, and Newton's step uphill.
    fn look(&self, coefficients: &[f64]) -> (f64, Vec<f64>) {
        let width = self.terms.len();
        let (mut loss, mut gradient, mut hessian) = (0.0, vec![0.0; 2 * width], Symmetric::zeros(2 * width));
        for case @ &Case { values, first, weight, .. } in &self.cases {
            let miss = case.miss(coefficients);
            let [over, under] = logistic(miss / ROUNDING);
            loss += weight * (SHARE * miss + larger(-miss, 0.0) - ROUNDING * ln(larger(over, under)));
            for (at, value) in values.iter().enumerate() {
                gradient[first + at] += weight * (over - SHARE) * value;
                let factor = weight * over * under / ROUNDING * value;
                let row = &mut hessian.row_mut(first + at)[first..=first + at];
                row.iter_mut().zip(values).for_each(|(cell, other)| *cell += factor * other);
            }
        }
        for (below, (term, _)) in self.terms.iter().enumerate() {
            let ((mean, deviation), above) = (term.prior(), width + below);
            let asymmetry = if below == 0 { 0.5 } else { ASYMMETRY };
            for (sign, mean, deviation) in [(1.0, mean, deviation), (-1.0, 0.0, asymmetry)] {
                let off = (coefficients[above] + sign * coefficients[below]) / 2.0 - mean;
                let precision = 1.0 / (deviation * deviation);
                loss += precision * off * off / 2.0;
                gradient[above] += precision * off / 2.0;
                gradient[below] += sign * precision * off / 2.0;
                hessian.row_mut(above)[above] += precision / 4.0;
                hessian.row_mut(below)[below] += precision / 4.0;
                hessian.row_mut(above)[below] += sign * precision / 4.0;
            }
        }
        hessian.mirror();
        Cholesky::new(hessian, |_| false).solve(&mut gradient);
        (loss, gradient)
    }
}
