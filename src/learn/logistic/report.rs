//! What a fit found, in the table's own terms.

use std::sync::Arc;

use super::Collinear;
use super::likelihood::Likelihood;
use super::sample::Classes;
use super::solve::{Solution, Solver};
use crate::Result;
use crate::data::Terms;
use crate::linalg::Cholesky;
use crate::model::{Coefficients, Linear};

pub struct LogisticFit {
    pub model: Linear,
    pub iterations: usize,
    pub converged: bool,
    /// The classes that had weight.
    pub present: Vec<usize>,
    pub log_likelihood: f64,
    /// With the intercept and offset alone.  A fit in a path has NaN.
    pub null_log_likelihood: f64,
    pub collinear: Vec<Collinear>,
    /// The terms that separate the classes, if an unpenalised fit has no finite optimum.
    pub separating: Option<Vec<usize>>,
    /// A root `R` of the inverse Hessian `RᵀR`, of an unpenalised or Firth fit of up to
    /// [`super::MOST_COEFFICIENTS`]. Each row of it is a function for each present class but the first,
    /// which the others are measured against.
    pub covariance_root: Option<Coefficients<'static>>,
}

impl LogisticFit {
    pub(super) fn of(terms: &Arc<Terms>, classes: &Classes, coefficients: Coefficients<'static>) -> Self {
        Self {
            model: Linear { terms: terms.clone(), coefficients: classes.widen(coefficients) },
            iterations: 0,
            converged: true,
            present: classes.present.clone(),
            log_likelihood: 0.0,
            null_log_likelihood: f64::NAN,
            collinear: Vec::new(),
            separating: None,
            covariance_root: None,
        }
    }

    pub(super) fn new(solver: &Solver, terms: &Arc<Terms>, solution: &Solution) -> Self {
        let (design, columns) = (solver.likelihood.design, &solution.ending.separating);
        let mut coefficients = design.to_coefficients(&solution.point.parameters);
        if coefficients.functions() > 1 && solver.settings.intercept_scaling.is_none() {
            let mean = coefficients.intercepts.iter().sum::<f64>() / coefficients.functions() as f64;
            coefficients.intercepts.to_mut().iter_mut().for_each(|intercept| *intercept -= mean);
        }
        let separating = (!columns.is_empty()).then(|| {
            let mut term_of = vec![None; design.columns()];
            design.links().for_each(|(term, column, _)| term_of[column] = Some(term));
            columns.iter().filter_map(|&column| term_of[column].take()).collect()
        });
        Self {
            iterations: solution.iterations,
            converged: solution.ending.converged,
            log_likelihood: -solver.weight_unit * solution.point.loss,
            collinear: solution.collinear.clone(),
            separating,
            ..Self::of(terms, solver.likelihood.classes, coefficients)
        }
    }
}

pub fn covariance_root(solver: &Solver, solution: &Solution) -> Result<Option<Coefficients<'static>>> {
    let Some(hessian) = solution.ending.hessian.as_ref().filter(|_| solution.ending.converged) else {
        return Ok(None);
    };
    let Likelihood { design, classes, exec, .. } = solver.likelihood;
    let first = if classes.functions() == 1 { 0 } else { design.columns() };
    let mut hessian = hessian.select(&(first..hessian.size).collect::<Vec<_>>());
    hessian.values.iter_mut().for_each(|value| *value *= solver.weight_unit);
    let factor = Cholesky::new(hessian, |at| solution.fixed[first + at]);
    let rows = exec.map_if(solver.likelihood.size() > 200, factor.kept(), |row, _| factor.root_row(row));
    Ok(Some(design.to_coefficients(&rows.concat())))
}
