//! Logistic regression by Newton's method.
//!
//! `likelihood` asks for `passes` over a `matrix` of rows, which are here or, through `cluster`, in
//! each `partition`. `objective` adds the penalty, and `descent` minimises it with steps from
//! `newton`, `conjugate`, `lasso` or `wide_lasso`.

mod cluster;
mod collinear;
mod conjugate;
mod descent;
mod design;
mod entries;
mod hessian;
mod implicit;
mod lasso;
mod likelihood;
mod matrix;
mod newton;
mod objective;
mod partition;
mod passes;
mod path;
mod reply;
mod report;
mod sample;
mod schedule;
mod separation;
mod solve;
#[cfg(test)]
mod tests;
mod unordered;
mod wide_lasso;

use std::borrow::Cow;
use std::sync::Arc;

pub use collinear::Collinear;
use design::{Design, Intercept, middle_places, middles};
use entries::{Plan, Read};
pub use hessian::MOST_COEFFICIENTS;
use likelihood::{Evaluated, Likelihood, Source, first_pass};
use matrix::Matrix;
pub use report::LogisticFit;
use sample::{Classes, Sample};
use solve::{Solver, null_model};

use crate::data::{Dataset, Encoded, LARGEST_NUMBER, Reference, Rows, Terms};
use crate::error::ensure;
use crate::model::Coefficients;
use crate::{Exec, Result};

/// What [`Logistic::fit_partitions`] needs to reach rows that are in other processes.
pub mod partitioned {
    pub use super::cluster::Cluster;
    pub use super::partition::Partition;
    pub use super::reply::{conclude_outline, join_replies};
}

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

    fn is_ridge(self) -> bool {
        matches!(self, Self::ElasticNet { l1: 0.0, l2 } if l2 > 0.0)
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
        sample.classes.check()?;
        let terms = self.terms(data, &[penalty], exec)?;
        let encoded = Encoded::new(&terms, &data.features);
        let (matrix, mut design) = self.design(&encoded, sample.rows(), &[penalty], exec)?;
        let (classes, source) = (&sample.classes, Source::Here(&matrix, sample.outcomes()));
        let start = begin(&mut design, (classes, source), &terms, start, exec)?;
        check_numbers(&design.squares, &encoded, &sample.rows())?;
        let likelihood = Likelihood { design: &design, classes, source, exec };
        self.finish(likelihood, &terms, data.weight_unit, penalty, start)
    }

    fn finish(
        &self,
        likelihood: Likelihood,
        terms: &Arc<Terms>,
        weight_unit: f64,
        penalty: Penalty,
        (start, null_loss): (Evaluated, f64),
    ) -> Result<LogisticFit> {
        let solver = Solver { settings: self, likelihood, weight_unit, reports: true };
        let solution = solver.solve(penalty, start)?;
        Ok(LogisticFit {
            null_log_likelihood: -weight_unit * null_loss,
            covariance_root: report::covariance_root(&solver, &solution)?,
            ..LogisticFit::new(&solver, terms, &solution)
        })
    }

    fn check(&self, penalties: &[Penalty], weight_unit: f64) -> Result<()> {
        ensure!(self.tol >= 0.0, "tol is {}, but must not be negative.", self.tol);
        ensure!(
            self.intercept_scaling.is_none_or(|scaling| scaling.is_normal() && scaling > 0.0),
            "intercept_scaling must be positive and finite."
        );
        for penalty in penalties {
            let Penalty::ElasticNet { l1, l2 } = *penalty else { continue };
            ensure!(
                l1 >= 0.0 && l2 >= 0.0 && ((l1 + l2) / weight_unit).is_finite(),
                "The penalty has an L1 part of {l1:e} and an L2 part of {l2:e}. Both must be finite and not negative."
            );
        }
        Ok(())
    }

    fn reference(&self, penalties: &[Penalty]) -> Reference {
        match (penalties.iter().any(|penalty| penalty.shrinks()), self.fit_intercept) {
            (true, _) => Reference::None,
            (false, true) => Reference::First,
            (false, false) => Reference::FirstOfLater,
        }
    }

    fn intercept(&self) -> Intercept {
        match (self.fit_intercept, self.intercept_scaling) {
            (false, _) => Intercept::None,
            (true, None) => Intercept::Free,
            (true, Some(_)) => Intercept::Penalised,
        }
    }

    fn terms(&self, data: &Dataset, penalties: &[Penalty], exec: &Exec) -> Result<Arc<Terms>> {
        self.check(penalties, data.weight_unit)?;
        let terms = Terms::learn(data, self.reference(penalties), self.fill_missing, exec)?;
        ensure_room(data.rows().len(), data.target.width(), &terms)?;
        Ok(Arc::new(terms))
    }

    fn design<'a>(
        &self,
        encoded: &Encoded<'a>,
        rows: Rows<'a>,
        penalties: &[Penalty],
        exec: &Exec,
    ) -> Result<(Matrix<'a>, Design)> {
        let Read { mut by_row, counts, .. } = entries::read(encoded, &rows, exec)?;
        let merge = penalties.iter().all(|penalty| penalty.is_ridge());
        let (plan, mut links) = Plan::new(encoded.dense_terms(), &counts, rows.len(), merge);
        let (numbers, columns) = plan.arrange((encoded, &rows), &mut by_row, plan.first_merged, &mut links);
        let places = middle_places(rows.len());
        let matrix = Matrix::new(rows, numbers, Cow::Owned(by_row), columns);
        let terms = (encoded.terms.count(), plan.dense_terms, links);
        let design =
            Design::new(matrix.extent(), terms, self.intercept(), &middles(&matrix.dense_at(&places)));
        Ok((matrix, design))
    }
}

fn ensure_room(rows: usize, classes: usize, terms: &Terms) -> Result<()> {
    let bytes = 8.0 * classes.saturating_sub(1) as f64 * (rows as f64 + 8.0 * terms.count() as f64);
    crate::room::ensure(bytes, || {
        format!("Fitting {classes} classes to {rows} rows of {} terms", terms.count())
    })
}

/// Names a number that cannot be used, if the columns' sums of squares show that there may be one.
fn check_numbers(squares: &[f64], encoded: &Encoded, rows: &Rows) -> Result<()> {
    let are_usable = squares.iter().all(|&squares| squares < 1e-3 * LARGEST_NUMBER * LARGEST_NUMBER);
    if are_usable { Ok(()) } else { encoded.bad_number(rows).map_or(Ok(()), Err) }
}

/// Settles the design. Gives where to start, and the loss with intercepts alone.
fn begin(
    design: &mut Design,
    (classes, source): (&Classes, Source),
    terms: &Terms,
    given: Option<&Coefficients>,
    exec: &Exec,
) -> Result<(Evaluated, f64)> {
    let (null, null_loss) = null_model(design, (classes, source), exec)?;
    let given = given.filter(|given| given.functions() == classes.functions() && given.check(terms).is_ok());
    let parameters = given.map_or_else(|| null.clone(), |given| design.to_parameters(given));
    let mut start = first_pass(design, (classes, source), parameters, exec)?;
    let likelihood = Likelihood { design, classes, source, exec };
    let null_loss = match (null_loss, given) {
        (Some(loss), _) => loss,
        (None, None) => start.loss,
        (None, Some(_)) => likelihood.evaluate(null.clone())?.loss,
    };
    // Coefficients from other data can be far worse than none.
    if given.is_some() && (start.loss > null_loss || start.loss.is_nan()) {
        start = likelihood.evaluate(null)?;
    }
    Ok((start, null_loss))
}
