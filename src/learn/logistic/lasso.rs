//! Newton's steps under an L1 penalty: coordinate descent on the quadratic model.

use super::descent::Stepper;
use super::objective::{Objective, Point};
use super::schedule::Schedule;
use crate::Result;
use crate::linalg::{Cholesky, Symmetric, add_scaled, difference, dot};

/// The likelihood's Hessian `H` on some coordinates, and a step `d` that starts at 0.
pub trait Quadratic {
    /// `H` on the diagonal.
    fn curvature(&self, at: usize) -> f64;
    /// An entry of `Hd`.
    fn slope(&self, at: usize) -> f64;
    fn shift(&mut self, at: usize, change: f64);
}

/// The penalised quadratic model around a point, on some of its parameters.
pub struct Model<'a, Q> {
    pub objective: &'a Objective<'a>,
    pub point: &'a Point,
    pub parameters: &'a [usize],
    /// Where each of them is now.
    pub values: Vec<f64>,
    pub quadratic: Q,
}

impl<'a, Q: Quadratic> Model<'a, Q> {
    pub fn new(objective: &'a Objective, point: &'a Point, parameters: &'a [usize], quadratic: Q) -> Self {
        let values = parameters.iter().map(|&parameter| point.parameters[parameter]).collect();
        Self { objective, point, parameters, values, quadratic }
    }

    /// The slope of all but the L1 penalty.
    #[inline(always)]
    pub fn slope(&self, at: usize) -> f64 {
        let parameter = self.parameters[at];
        let moved = self.values[at] - self.point.parameters[parameter];
        self.point.gradient[parameter] + self.objective.l2[parameter] * moved + self.quadratic.slope(at)
    }

    pub fn l1(&self, at: usize) -> f64 {
        self.objective.l1[self.parameters[at]]
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, value: f64) {
        if value != self.values[at] {
            self.quadratic.shift(at, value - self.values[at]);
            self.values[at] = value;
        }
    }

    /// Minimises along each of these coordinates in turn. Returns about twice the fall.
    pub fn sweep(&mut self, order: impl Iterator<Item = usize>) -> f64 {
        let mut fall = 0.0;
        for at in order {
            let curvature = self.quadratic.curvature(at) + self.objective.l2[self.parameters[at]];
            if curvature.is_normal() && curvature > 0.0 {
                let free = curvature * self.values[at] - self.slope(at);
                let value = (free - free.clamp(-self.l1(at), self.l1(at))) / curvature;
                fall += curvature * (value - self.values[at]).powi(2);
                self.set(at, value);
            }
        }
        fall
    }

    /// The coordinates that the L1 penalty does not hold at 0.
    pub fn support(&self) -> Vec<usize> {
        (0..self.values.len()).filter(|&at| self.values[at] != 0.0 || self.l1(at) == 0.0).collect()
    }

    pub fn direction(&self) -> Vec<f64> {
        let mut direction = vec![0.0; self.point.parameters.len()];
        for (&parameter, value) in self.parameters.iter().zip(&self.values) {
            direction[parameter] = value - self.point.parameters[parameter];
        }
        direction
    }
}

struct Explicit<'a> {
    hessian: &'a Symmetric,
    parameters: &'a [usize],
    slopes: Vec<f64>,
}

impl Quadratic for Explicit<'_> {
    fn curvature(&self, at: usize) -> f64 {
        self.hessian.row(self.parameters[at])[self.parameters[at]]
    }

    fn slope(&self, at: usize) -> f64 {
        self.slopes[self.parameters[at]]
    }

    fn shift(&mut self, at: usize, change: f64) {
        add_scaled(&mut self.slopes, change, self.hessian.row(self.parameters[at]));
    }
}

impl Model<'_, Explicit<'_>> {
    /// Solves for the support with its signs as they are, and goes there or as far as the first
    /// change of sign. Returns whether it got there. Correlated columns make sweeps alone crawl.
    fn solve_support(&mut self) -> bool {
        let support = self.support();
        let chosen: Vec<usize> = support.iter().map(|&at| self.parameters[at]).collect();
        let mut matrix = self.quadratic.hessian.select(&chosen);
        for (row, &parameter) in chosen.iter().enumerate() {
            // Along a flat direction the penalty still slopes, and the step must go to its end.
            let diagonal = &mut matrix.row_mut(row)[row];
            *diagonal += self.objective.l2[parameter] + 1e-13 * *diagonal;
        }
        let mut step: Vec<f64> =
            support.iter().map(|&at| -self.slope(at) - self.l1(at).copysign(self.values[at])).collect();
        Cholesky::new(matrix, |_| false).solve(&mut step);
        let reach = |(&at, step): (&usize, &f64)| match -self.values[at] / step {
            length if length > 0.0 && self.l1(at) > 0.0 => length,
            _ => f64::INFINITY,
        };
        let reaches: Vec<f64> = support.iter().zip(&step).map(reach).collect();
        let length = reaches.iter().copied().fold(1.0, f64::min);
        for ((&at, step), reach) in support.iter().zip(step).zip(reaches) {
            self.set(at, if reach == length { 0.0 } else { self.values[at] + length * step });
        }
        length == 1.0
    }
}

/// For problems whose Hessian can be formed. BFGS updates keep it current between renewals.
pub struct Lasso {
    hessian: Symmetric,
    schedule: Schedule,
}

impl Lasso {
    pub fn new(objective: &Objective) -> Self {
        Self { hessian: Symmetric::zeros(0), schedule: Schedule::new(objective) }
    }

    /// The direction and its fall.
    fn solve(&self, objective: &Objective, point: &Point, enough: f64) -> Result<(Vec<f64>, f64)> {
        const MOST_ROUNDS: usize = 30;
        const MOST_SOLVES: usize = 8;
        let parameters: Vec<usize> = (0..self.hessian.size).filter(|&at| !objective.fixed[at]).collect();
        let quadratic = Explicit {
            hessian: &self.hessian,
            parameters: &parameters,
            slopes: vec![0.0; self.hessian.size],
        };
        let (mut model, mut total) = (Model::new(objective, point, &parameters, quadratic), 0.0);
        let mut is_solved = false;
        for _ in 0..MOST_ROUNDS {
            objective.likelihood.exec.check()?;
            let mut is_settled = false;
            for sweep in 0..4 + parameters.len() / 16 {
                let fall = model.sweep(0..parameters.len());
                total += fall;
                is_settled = fall <= (1e-6 * total).max(1e-3 * enough);
                if is_settled {
                    is_solved &= sweep == 0;
                    break;
                }
            }
            // Before the last step a rough answer will do, unless the exact one is cheap.
            if is_settled && (is_solved || total > enough && parameters.len() > 100) {
                break;
            }
            is_solved =
                (0..MOST_SOLVES).any(|_| objective.likelihood.exec.check().is_err() || model.solve_support());
        }
        let direction = model.direction();
        let fall =
            -dot(&direction, &point.gradient) - objective.l1_change(&point.parameters, &direction, 1.0);
        Ok((direction, fall))
    }
}

impl Stepper for Lasso {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let kept = (!self.schedule.is_forced).then(|| self.solve(objective, point, enough)).transpose()?;
        let (direction, fall) =
            match kept.filter(|kept| !self.schedule.is_due(objective, point, kept.1, enough)) {
                Some(kept) => kept,
                None => {
                    self.hessian = self.schedule.hessian(objective, point)?;
                    self.solve(objective, point, enough)?
                }
            };
        self.schedule.predicted(fall);
        Ok(Some(direction))
    }

    fn moved(&mut self, from: &Point, to: &Point, length: f64) {
        self.schedule.moved(length);
        let (step, change) = (
            difference(&to.parameters, &from.parameters),
            difference(&to.loss_gradient, &from.loss_gradient),
        );

        let expected = self.hessian.times(&step);
        let (found, assumed) = (dot(&step, &change), dot(&step, &expected));
        if found > 0.05 * assumed && found < 20.0 * assumed {
            for row in 0..step.len() {
                add_scaled(self.hessian.row_mut(row), -expected[row] / assumed, &expected);
                add_scaled(self.hessian.row_mut(row), change[row] / found, &change);
            }
        }
    }

    fn sharpen(&mut self) -> bool {
        self.schedule.sharpen()
    }
}
