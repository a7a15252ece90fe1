//! When a new Hessian is worth its cost, and from how many rows.
//!
//! An old or sampled Hessian changes the path but not the optimum, as the gradient is exact.

use super::likelihood::Likelihood;
use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::Symmetric;

/// Fewer rows than this for each column make a poor sample.
const ROWS_PER_COLUMN: usize = 16;
const LEAST_SAMPLE: usize = 4096;
/// A sample is made large enough to cost this many evaluations.
const SAMPLE_COST: f64 = 0.2;
/// A fall under this share of the objective leaves the Hessian nearly as it was.
const SMALL_FALL: f64 = 1e-4;

pub struct Schedule {
    rows: usize,
    all_rows: usize,
    /// Steps since the last Hessian.
    age: usize,
    last_fall: f64,
    /// Whether the last Hessian would be poor even if it were new.
    sample_is_poor: bool,
    /// Whether the next step needs a Hessian whatever it costs.
    pub is_forced: bool,
    is_exact: bool,
}

impl Schedule {
    pub fn new(objective: &Objective) -> Self {
        let (likelihood, all_rows) = (&objective.likelihood, objective.likelihood.design.rows());
        let affordable = all_rows as f64 * SAMPLE_COST / likelihood.hessian_cost(all_rows);
        let rows = (affordable as usize).max(LEAST_SAMPLE).max(ROWS_PER_COLUMN * likelihood.design.columns());
        let rows = if 2 * rows > all_rows || objective.firth.is_some() { all_rows } else { rows };
        Self { rows, all_rows, age: 0, last_fall: f64::INFINITY, sample_is_poor: false, is_forced: true, is_exact: false }
    }

    /// In evaluations.
    pub fn cost(&self, likelihood: &Likelihood) -> f64 {
        likelihood.hessian_cost(self.rows)
    }

    /// Given the fall that the present Hessian predicts: whether the steps still to go, at the
    /// present rate, cost more than a new one.
    pub fn is_due(&self, objective: &Objective, fall: f64, enough: f64) -> bool {
        let cost = if objective.firth.is_some() { 0.0 } else { self.cost(&objective.likelihood) };
        let rate = fall / self.last_fall;
        let to_go = if rate < 1.0 { (enough.max(1e-12 * fall) / fall).ln() / rate.ln() } else { f64::INFINITY };
        fall > enough && to_go > cost + 2.0 && self.age as f64 >= 0.5 * cost
    }

    pub fn hessian(&mut self, objective: &Objective, point: &Point) -> Result<Symmetric> {
        if self.sample_is_poor {
            self.rows = if 8 * self.rows > self.all_rows { self.all_rows } else { 4 * self.rows };
        }
        (self.age, self.is_forced, self.is_exact) = (0, false, self.rows == self.all_rows);
        self.sample_is_poor = self.last_fall < SMALL_FALL * point.loss;
        objective.likelihood.hessian(&point.parameters, self.rows)
    }

    pub fn predicted(&mut self, fall: f64) {
        self.last_fall = fall;
    }

    pub fn moved(&mut self, length: f64) {
        self.sample_is_poor |= self.age == 0 && length < 1.0;
        (self.age, self.is_exact) = (self.age + 1, false);
    }

    /// Asks for the exact Hessian, unless that was the last one.
    pub fn sharpen(&mut self) -> bool {
        (self.rows, self.is_forced) = (self.all_rows, true);
        !self.is_exact
    }
}
