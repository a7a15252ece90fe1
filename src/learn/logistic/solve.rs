//! One penalty on one design: picks the solver by the problem's shape, and runs it.

use super::collinear::{self, Collinear};
use super::conjugate::Conjugate;
use super::descent::{Descent, Goal};
use super::design::{Design, Intercept};
use super::hessian::MOST_COEFFICIENTS;
use super::lasso::Lasso;
use super::likelihood::{Evaluated, Likelihood, Source, first_pass};
use super::matrix::Matrix;
use super::newton::Newton;
use super::objective::{Objective, Point};
use super::sample::{Classes, Outcomes};
use super::schedule::Schedule;
use super::separation::{self, Ending, SUSPECT_FALL};
use super::wide_lasso::WideLasso;
use super::{Logistic, Penalty};
use crate::error::ensure;
use crate::linalg::dot;
use crate::{Exec, Result};

/// Where a Hessian costs more evaluations than this, a solver that needs none has the first try.
const COSTLY_HESSIAN: f64 = 20.0;
/// Fits that report standard errors go on to this share of the tolerance.
const INFERENCE_TOLERANCE: f64 = 1e-6;

pub struct Solver<'a> {
    pub settings: &'a Logistic,
    pub likelihood: Likelihood<'a>,
    /// What a weight of 1 stands for.
    pub weight_unit: f64,
    /// Whether steps count as the call's progress.
    pub reports: bool,
}

pub struct Solution {
    pub point: Point,
    pub iterations: usize,
    pub ending: Ending,
    pub fixed: Vec<bool>,
    pub collinear: Vec<Collinear>,
}

impl Solver<'_> {
    fn objective(&self, penalty: Penalty, omitted: &[bool]) -> Objective<'_> {
        let (design, functions) = (self.likelihood.design, self.likelihood.classes.functions());
        let prices = |price: f64, power: i32| {
            let mut prices = vec![price / self.weight_unit; design.columns()];
            if let Some(intercept) = design.intercept {
                prices[intercept] *=
                    self.settings.intercept_scaling.map_or(0.0, |scaling| scaling.powi(-power));
            }
            prices.repeat(functions)
        };
        let (l1, l2) = if let Penalty::ElasticNet { l1, l2 } = penalty { (l1, l2) } else { (0.0, 0.0) };
        Objective {
            likelihood: self.likelihood,
            l1: if l1 > 0.0 { prices(l1, 1) } else { Vec::new() },
            l2: prices(l2, 2),
            fixed: omitted.repeat(functions),
            firth: (penalty == Penalty::Firth).then_some(1.0 / self.weight_unit),
        }
    }

    pub fn solve(&self, penalty: Penalty, mut start: Evaluated) -> Result<Solution> {
        let (likelihood, design) = (&self.likelihood, self.likelihood.design);
        if penalty == Penalty::Firth {
            let classes = likelihood.classes.totals.len();
            ensure!(
                classes == 2,
                "penalty=\"firth\" is for two classes, but y has {classes}. Use an L2 penalty."
            );
            ensure!(
                likelihood.has_hessian(),
                "penalty=\"firth\" takes up to {MOST_COEFFICIENTS} coefficients, but X makes {} terms. Use an L2 penalty.",
                design.terms()
            );
        }
        let (omitted, collinear) = match penalty.shrinks() {
            true => (design.squares.iter().map(|squares| !squares.is_normal()).collect(), Vec::new()),
            false => collinear::find(likelihood)?,
        };
        let objective = self.objective(penalty, &omitted);
        let stray = start
            .parameters
            .iter_mut()
            .zip(&objective.fixed)
            .filter(|(value, fixed)| **fixed && **value != 0.0);
        if stray.map(|(value, _)| *value = 0.0).count() > 0 {
            start = likelihood.evaluate(start.parameters)?;
        }
        objective.project(&mut start.parameters);
        let (point, max_iter) = (objective.penalised(start)?, self.settings.max_iter);
        let mut descent =
            Descent { objective: &objective, point, iterations: 0, max_iter, reports: self.reports };

        let (tol, weight) = (self.settings.tol, likelihood.classes.weight());
        let precise =
            Goal { relative: (INFERENCE_TOLERANCE * tol).powi(2), absolute: 0.0, gradient: f64::INFINITY };
        let ending = if penalty.shrinks() {
            let converged =
                descend(&mut descent, Goal { relative: tol * tol, absolute: 0.0, gradient: tol * weight })?;
            Ending { converged, separating: Vec::new(), hessian: None }
        } else if penalty == Penalty::Firth {
            let converged = descent.run(&mut Newton::new(&objective)?, precise)?;
            let hessian = Some(likelihood.hessian(&descent.point.parameters, usize::MAX)?);
            Ending { converged, separating: Vec::new(), hessian }
        } else {
            descend(
                &mut descent,
                Goal { absolute: SUSPECT_FALL * weight / design.rows() as f64, ..precise },
            )?;
            separation::finish(&mut descent, precise)?
        };
        let Descent { point, iterations, .. } = descent;
        Ok(Solution { point, iterations, ending, fixed: objective.fixed, collinear })
    }
}

/// Returns whether it reached the goal.
fn descend(descent: &mut Descent, goal: Goal) -> Result<bool> {
    let (objective, likelihood) = (descent.objective, &descent.objective.likelihood);
    let is_smooth = objective.l1.is_empty();
    let cost =
        if likelihood.has_hessian() { Schedule::new(objective).least_cost(objective) } else { f64::INFINITY };
    // With one function of dense columns, the preconditioner would be the Hessian itself.
    let design = likelihood.design;
    let is_one_block = likelihood.size() == design.dense_columns() && design.rows() >= 4 * design.columns();
    if cost > COSTLY_HESSIAN && (cost.is_infinite() || !is_one_block) {
        let converged = match (is_smooth, likelihood.block()) {
            (true, _) => descent.run(&mut Conjugate::new(2.0 * cost), goal)?,
            (false, Some(block)) => descent.run(&mut WideLasso::new(block, 2.0 * cost), goal)?,
            (false, None) => {
                ensure!(
                    cost.is_finite(),
                    "On partitions, an L1 penalty (penalty=\"l1\" or \"elasticnet\", or l1_ratio above 0) takes up to \
                     {MOST_COEFFICIENTS} coefficients, but this model has {}. A wider fit needs all \
                     rows in one place. Use an L2 penalty or fewer columns, or fit on one machine.",
                    likelihood.classes.functions()
                        * (design.terms() + usize::from(design.intercept.is_some()))
                );
                false
            }
        };
        if converged || cost.is_infinite() {
            return Ok(converged);
        }
    }
    if is_smooth {
        descent.run(&mut Newton::new(objective)?, goal)
    } else {
        descent.run(&mut Lasso::new(objective), goal)
    }
}

/// The best parameters with intercepts alone, and their loss where there are any.
pub fn null_model(
    design: &Design,
    (classes, source): (&Classes, Source),
    exec: &Exec,
) -> Result<(Vec<f64>, Option<f64>)> {
    let (mut parameters, weight) = (vec![0.0; classes.functions() * design.columns()], classes.weight());
    let Some(intercept) = design.intercept else { return Ok((parameters, None)) };
    let logs: Vec<f64> = classes.totals.iter().map(|total| (total / weight).ln()).collect();
    let mut loss = -dot(&classes.totals, &logs);
    let mut intercepts = if logs.len() == 2 { vec![logs[1] - logs[0]] } else { logs };
    if let Source::Here(_, outcomes @ Outcomes { offset: Some(offset), .. }) = source {
        let matrix = Matrix::null(design.rows());
        let source = Source::Here(&matrix, outcomes);
        let mut null = Design::new(matrix.extent(), Default::default(), Intercept::Free, &[]);
        let mut start = vec![0.0; intercepts.len() * null.columns()];
        for (function, intercept) in intercepts.iter().enumerate() {
            let sum: f64 = offset[function..].iter().step_by(intercepts.len()).sum();
            start[function * null.columns()] = intercept - sum / design.rows() as f64;
        }
        let start = first_pass(&mut null, (classes, source), start, exec)?;
        let (settings, likelihood) = (
            &Logistic { tol: 1e-8, ..Logistic::default() },
            Likelihood { design: &null, classes, source, exec },
        );
        // The penalty has nothing to act on, and spares the checks of an unpenalised fit.
        let best = Solver { settings, likelihood, weight_unit: 1.0, reports: false }
            .solve(Penalty::l2(1.0), start)?
            .point;
        (intercepts, loss) = (best.parameters.into_iter().step_by(null.columns()).collect(), best.loss);
    }
    parameters[intercept..]
        .iter_mut()
        .step_by(design.columns())
        .zip(intercepts)
        .for_each(|(at, value)| *at = value);
    Ok((parameters, Some(loss)))
}
