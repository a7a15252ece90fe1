//! Logistic regression by Newton's method.
//!
//! `design`, `likelihood` and `hessian` make passes over the rows. `objective` adds the penalty,
//! and `descent` minimises it with steps from `newton`, `conjugate`, `lasso` or `wide_lasso`.

mod collinear;
mod conjugate;
mod descent;
mod design;
mod entries;
mod hessian;
mod implicit;
mod lasso;
mod likelihood;
mod newton;
mod objective;
mod path;
mod report;
mod sample;
mod schedule;
mod separation;
mod solve;
#[cfg(test)]
mod tests;
mod wide_lasso;

use std::sync::Arc;

pub use collinear::Collinear;
use design::{Design, Intercept};
pub use hessian::MOST_COEFFICIENTS;
use likelihood::{Evaluated, Likelihood, first_pass};
pub use report::LogisticFit;
use sample::Sample;
use solve::{Solver, null_model};

use crate::data::{Dataset, Encoded, LARGEST_NUMBER, Reference, Terms};
use crate::error::ensure;

use crate::model::Coefficients;
use crate::{Exec, Result};

/// What is added to the weighted sum of the rows' losses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Penalty {
    /// `l1` times the sum of the coefficients' sizes, plus `l2` times half that of their squares.
    ElasticNet { l1: f64, l2: f64 },
    /// Jeffreys' prior, which removes first-order bias and keeps coefficients finite.
    Firth,
}

impl Penalty {
    pub const NONE: Self = Self::l2(0.0);

    pub const fn l2(l2: f64) -> Self {
        Self::ElasticNet { l1: 0.0, l2 }
    }

    fn shrinks(self) -> bool {
        self != Self::NONE && self != Self::Firth
    }
}

/// ```
/// use weald::data::{Dataset, Table, Target};
/// use weald::{Exec, Logistic, Penalty};
///
/// let x = [2.0, 3.0, 1.0, 3.0, 5.0, 4.0, 5.0, 6.0, 7.0, 6.0];
/// let (table, exec) = (Table::from_rows(&x, 1)?, Exec::default());
/// let data = Dataset::new(&table, Target::classes(vec![1, 1, 1, 1, 1, 0, 0, 0, 0, 0], 2), None, &[], &exec)?;
/// let fit = Logistic::default().fit(&data, Penalty::NONE, None, None, &exec)?;
/// assert!(fit.converged && fit.model.coefficients.slopes[0] < 0.0);
/// # Ok::<(), weald::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Logistic {
    pub fit_intercept: bool,
    /// Penalises the intercept as the coefficient of a column of this value, as liblinear does.
    pub intercept_scaling: Option<f64>,
    /// Whether a missing number becomes its column's mean and raises a flag, or is an error.
    pub fill_missing: bool,
    /// A fit ends when no entry of the mean gradient is above this, and a further step would lower
    /// the objective by under its square, as a share. Unpenalised and Firth fits go much further.
    pub tol: f64,
    pub max_iter: usize,
}

impl Default for Logistic {
    fn default() -> Self {
        Self { fit_intercept: true, intercept_scaling: None, fill_missing: false, tol: 1e-4, max_iter: 100 }
    }
}

impl Logistic {
    /// `offset` is added to the scores. `start` is used if it has the right shape.
    pub fn fit(
        &self,
        data: &Dataset,
        penalty: Penalty,
        offset: Option<&[f64]>,
        start: Option<&Coefficients>,
        exec: &Exec,
    ) -> Result<LogisticFit> {
        let sample = Sample::new(data, offset, None)?;
        ensure!(
            sample.present.len() > 1,
            "y has only one class with any weight, but logistic regression needs at least 2 classes."
        );
        let terms = self.terms(data, &[penalty], exec)?;
        let encoded = Encoded::new(&terms, &data.features);
        let (design, start, null_loss) = self.begin(&encoded, &sample, &[penalty], start, exec)?;
        let solver = self.solver(data, (&design, &sample), &terms, exec);
        let solution = solver.solve(penalty, start)?;
        Ok(LogisticFit {
            null_log_likelihood: -data.weight_unit * null_loss,
            covariance_root: report::covariance_root(&solver, &solution)?,
            ..LogisticFit::new(&solver, &sample, &terms, &solution)
        })
    }

    fn terms(&self, data: &Dataset, penalties: &[Penalty], exec: &Exec) -> Result<Arc<Terms>> {
        ensure!(self.tol >= 0.0, "tol is {}, but must not be negative.", self.tol);
        ensure!(
            self.intercept_scaling.is_none_or(|scaling| scaling.is_normal() && scaling > 0.0),
            "intercept_scaling must be positive and finite."
        );
        for penalty in penalties {
            let Penalty::ElasticNet { l1, l2 } = *penalty else { continue };
            ensure!(
                l1 >= 0.0 && l2 >= 0.0 && ((l1 + l2) / data.weight_unit).is_finite(),
                "The penalty has an L1 part of {l1:e} and an L2 part of {l2:e}. Both must be finite and not negative."
            );
        }
        let reference = match (penalties.iter().any(|penalty| penalty.shrinks()), self.fit_intercept) {
            (true, _) => Reference::None,
            (false, true) => Reference::First,
            (false, false) => Reference::FirstOfLater,
        };
        let terms = Terms::learn(data, reference, self.fill_missing, exec)?;
        let (rows, classes) = (data.rows().len(), data.target.width());
        let bytes = 8.0 * classes.saturating_sub(1) as f64 * (rows as f64 + 8.0 * terms.count() as f64);
        crate::room::ensure(bytes, || {
            format!("Fitting {classes} classes to {rows} rows of {} terms", terms.count())
        })?;
        Ok(Arc::new(terms))
    }

    /// The design, where to start, and the loss with intercepts alone.
    fn begin<'a>(
        &self,
        encoded: &Encoded<'a>,
        sample: &'a Sample,
        penalties: &[Penalty],
        given: Option<&Coefficients>,
        exec: &Exec,
    ) -> Result<(Design<'a>, Evaluated, f64)> {
        let intercept = match (self.fit_intercept, self.intercept_scaling) {
            (false, _) => Intercept::None,
            (true, None) => Intercept::Free,
            (true, Some(_)) => Intercept::Penalised,
        };
        let is_ridge =
            |penalty: &Penalty| matches!(*penalty, Penalty::ElasticNet { l1: 0.0, l2 } if l2 > 0.0);
        let mut design =
            Design::new(encoded, sample.rows(), intercept, penalties.iter().all(is_ridge), exec)?;
        let outcomes = sample.outcomes();
        let (null, null_loss) = null_model(&design, outcomes, exec)?;
        let given = given
            .filter(|given| given.functions() == outcomes.functions() && given.check(encoded.terms).is_ok());
        let parameters = given.map_or_else(|| null.clone(), |given| design.to_parameters(given));
        let mut start = first_pass(&mut design, outcomes, parameters, exec)?;
        if !design.squares.iter().all(|&squares| squares < 1e-3 * LARGEST_NUMBER * LARGEST_NUMBER)
            && let Some(error) = encoded.bad_number(&sample.rows())
        {
            return Err(error);
        }
        let likelihood = Likelihood { design: &design, outcomes, exec };
        let null_loss = match (null_loss, given) {
            (Some(loss), _) => loss,
            (None, None) => start.loss,
            (None, Some(_)) => likelihood.evaluate(null.clone())?.loss,
        };
        // Coefficients from other data can be far worse than none.
        if given.is_some() && (start.loss > null_loss || start.loss.is_nan()) {
            start = likelihood.evaluate(null)?;
        }
        Ok((design, start, null_loss))
    }

    fn solver<'a>(
        &'a self,
        data: &Dataset,
        (design, sample): (&'a Design, &'a Sample),
        terms: &Terms,
        exec: &'a Exec,
    ) -> Solver<'a> {
        let likelihood = Likelihood { design, outcomes: sample.outcomes(), exec };
        Solver {
            settings: self,
            likelihood,
            weight_unit: data.weight_unit,
            terms: terms.count(),
            reports: true,
        }
    }
}
