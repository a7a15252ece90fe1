//! What is minimised: the negative log-likelihood plus a penalty.

use super::likelihood::{Evaluated, Likelihood};
use super::matrix::total;
use super::passes::Request;
use crate::Result;
use crate::linalg::{Cholesky, Symmetric, add_scaled, dot};

pub struct Objective<'a> {
    pub likelihood: Likelihood<'a>,
    /// Each parameter's price for its size, or nothing without an L1 penalty.
    pub l1: Vec<f64>,
    /// Each parameter's price for half its square.
    pub l2: Vec<f64>,
    /// The parameters that stay at 0, because their column is of no use.
    pub fixed: Vec<bool>,
    /// The weight of Jeffreys' prior, in Firth's fit.
    pub firth: Option<f64>,
}

pub struct Point {
    pub parameters: Vec<f64>,
    /// The negative log-likelihood alone, and its gradient.
    pub loss: f64,
    pub loss_gradient: Vec<f64>,
    pub curvatures: Vec<f64>,
    pub value: f64,
    /// The gradient of all but the L1 penalty.
    pub gradient: Vec<f64>,
}

impl Objective<'_> {
    pub fn evaluate(&self, parameters: Vec<f64>) -> Result<Point> {
        self.penalised(self.likelihood.evaluate(parameters)?)
    }

    pub fn penalised(
        &self,
        Evaluated { parameters, loss, mut gradient, curvatures }: Evaluated,
    ) -> Result<Point> {
        let loss_gradient = gradient.clone();
        let pulls: Vec<f64> = parameters.iter().zip(&self.l2).map(|(parameter, l2)| parameter * l2).collect();
        let sizes = parameters.iter().zip(&self.l1).map(|(parameter, l1)| parameter.abs() * l1);
        let mut value = loss + 0.5 * dot(&pulls, &parameters) + sizes.sum::<f64>();
        if let Some(weight) = self.firth {
            value += self.add_jeffreys(&parameters, weight, &mut gradient)?;
        }
        for ((slope, pull), &fixed) in gradient.iter_mut().zip(pulls).zip(&self.fixed) {
            *slope = if fixed { 0.0 } else { *slope + pull };
        }
        Ok(Point { parameters, loss, loss_gradient, curvatures, value, gradient })
    }

    /// Returns `-½ ln det H` and adds its gradient, which moves each row toward ½ by its leverage.
    fn add_jeffreys(&self, parameters: &[f64], weight: f64, gradient: &mut [f64]) -> Result<f64> {
        let likelihood = &self.likelihood;
        let factor = self.factor(likelihood.hessian(parameters, usize::MAX)?);
        if factor.kept().count() < self.fixed.iter().filter(|&&fixed| !fixed).count() {
            return Ok(f64::INFINITY);
        }
        let root: Vec<_> = factor.kept().map(|row| factor.root_row(row)).collect();
        let shift = likelihood.ask(Request::Leverage { parameters: parameters.into(), root: root.into() })?;
        add_scaled(gradient, weight, &shift.sums[0]);
        Ok(-0.5 * weight * factor.ln_determinant())
    }

    /// What the L1 penalty gains along `length` times `direction`.
    pub fn l1_change(&self, from: &[f64], direction: &[f64], length: f64) -> f64 {
        let moves = self.l1.iter().zip(from.iter().zip(direction));
        moves.map(|(l1, (from, step))| l1 * ((from + length * step).abs() - from.abs())).sum()
    }

    /// How far a parameter is from its optimality condition.
    pub fn violation(&self, point: &Point, at: usize) -> f64 {
        match (self.l1.get(at), point.parameters[at]) {
            (None, _) => point.gradient[at].abs(),
            (Some(l1), 0.0) => (point.gradient[at].abs() - l1).max(0.0),
            (Some(l1), parameter) => (point.gradient[at] + l1.copysign(parameter)).abs(),
        }
    }

    /// Adding one vector to every class changes no probability. Without an L1 penalty the
    /// optimum's classes sum to 0, so the solvers stay there.
    fn sums_to_zero(&self) -> bool {
        self.l1.is_empty() && self.likelihood.classes.functions() > 1
    }

    /// Takes out what is common to all classes, where that is of no use.
    pub fn project(&self, vector: &mut [f64]) {
        let (columns, classes) = (self.likelihood.design.columns(), self.likelihood.classes.functions());
        if self.sums_to_zero() {
            let sums = total(vector.chunks_exact(columns).map(<[f64]>::to_vec));
            vector
                .chunks_exact_mut(columns)
                .for_each(|class| add_scaled(class, -1.0 / classes as f64, &sums));
        }
    }

    /// Adds the L2 penalty to the likelihood's Hessian, and factors it.
    pub fn factor(&self, mut hessian: Symmetric) -> Cholesky {
        let (size, columns) = (hessian.size, self.likelihood.design.columns());
        self.l2.iter().enumerate().for_each(|(at, l2)| hessian.row_mut(at)[at] += l2);
        // Curvature in the common direction changes no step, and makes the matrix definite.
        for column in (0..columns).filter(|_| self.sums_to_zero()) {
            let classes = || (column..size).step_by(columns);
            let least = classes().map(|at| hessian.row(at)[at]).fold(f64::INFINITY, f64::min);
            classes().for_each(|row| classes().for_each(|at| hessian.row_mut(row)[at] += least));
        }
        Cholesky::new(hessian, |at| self.fixed[at])
    }
}
