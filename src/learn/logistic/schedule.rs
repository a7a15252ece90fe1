//! When a new Hessian is worth its cost, and from how many rows.
//!
//! An old or sampled Hessian changes the path but not the optimum, as the gradient is exact. Costs
//! are counted in evaluations of the gradient, and a rate is the ratio of one fall to the last.

use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::Symmetric;

/// Fewer rows than this for each column make a poor sample.
const ROWS_PER_COLUMN: usize = 16;
const LEAST_SAMPLE: usize = 4096;

pub struct Schedule {
    least_rows: usize,
    all_rows: usize,
    /// The rows of the last Hessian, or of the next once one is due.
    rows: usize,
    /// Steps since the last Hessian.
    age: usize,
    /// The last two falls that it predicted, the latest first.
    falls: [f64; 2],
    /// A sampled Hessian gives a rate of about this over its rows.
    noise: f64,
    /// Whether the next step needs a Hessian whatever it costs.
    pub is_forced: bool,
    is_exact: bool,
}

impl Schedule {
    pub fn new(objective: &Objective) -> Self {
        let (all_rows, columns) = (objective.likelihood.design.rows(), objective.likelihood.design.columns());
        let least = LEAST_SAMPLE.max(ROWS_PER_COLUMN * columns);
        let least_rows = if 2 * least > all_rows || objective.firth.is_some() { all_rows } else { least };
        Self {
            least_rows,
            all_rows,
            rows: least_rows,
            age: 0,
            falls: [f64::INFINITY; 2],
            noise: columns as f64,
            is_forced: true,
            is_exact: false,
        }
    }

    pub fn least_cost(&self, objective: &Objective) -> f64 {
        objective.likelihood.hessian_cost(self.least_rows)
    }

    /// Given the fall that the present Hessian predicts: whether the steps still to go, at the
    /// present rate, cost more than a new one and its steps.
    pub fn is_due(&mut self, objective: &Objective, point: &Point, fall: f64, enough: f64) -> bool {
        let is_sampled = self.rows < self.all_rows;
        // Until the steps are small, the Hessian itself changes as fast as they converge.
        let drift = |fall: f64| (0.3 * fall / point.loss).min(0.3);
        if self.age == 1 && is_sampled && fall > 10.0 * drift(self.falls[0]) * self.falls[0] {
            self.noise = self.noise.max(self.rows as f64 * fall / self.falls[0]);
        }
        let steps = |rate: f64| match rate {
            ..1.0 => (enough.max(1e-20 * fall) / fall).ln() / rate.ln(),
            _ => f64::INFINITY,
        };
        let cost =
            |rows| if objective.firth.is_some() { 0.0 } else { objective.likelihood.hessian_cost(rows) };
        let plan = |rows: usize| {
            let noise = self.noise * (1.0 / rows as f64 - 1.0 / self.all_rows as f64);
            (cost(rows) + steps(noise + drift(fall)).max(1.0), rows)
        };
        let sizes = std::iter::successors(Some(self.least_rows), |rows| Some(2 * rows));
        let plans = sizes.take_while(|rows| 2 * rows <= self.all_rows).chain([self.all_rows]).map(plan);
        let (least, rows) = plans.min_by(|a, b| a.0.total_cmp(&b.0)).expect("all rows are a plan");
        let rate = if self.age > 1 { (fall / self.falls[1]).sqrt() } else { fall / self.falls[0] };
        let is_due = fall > enough && steps(rate) > least && self.age as f64 >= 0.25 * cost(rows);
        if is_due {
            self.rows = rows;
        }
        is_due
    }

    pub fn hessian(&mut self, objective: &Objective, point: &Point) -> Result<Symmetric> {
        (self.age, self.is_forced, self.is_exact) = (0, false, self.rows == self.all_rows);
        objective.likelihood.hessian(&point.parameters, self.rows)
    }

    pub fn predicted(&mut self, fall: f64) {
        self.falls = [fall, self.falls[0]];
    }

    pub fn moved(&mut self, length: f64) {
        if self.age == 0 && length < 0.3 {
            self.noise = self.noise.max(self.rows as f64);
        }
        (self.age, self.is_exact) = (self.age + 1, false);
    }

    /// Asks for the exact Hessian from now on. Returns false if that was the last one.
    pub fn sharpen(&mut self) -> bool {
        (self.least_rows, self.rows, self.is_forced) = (self.all_rows, self.all_rows, true);
        !self.is_exact
    }
}
