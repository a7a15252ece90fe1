//! Newton's steps by Cholesky's factor, which is IRLS. Between Hessians, BFGS updates keep the last
//! one current. Where columns are nearly uncorrelated, its diagonal is enough to start from.

use std::collections::VecDeque;

use super::descent::Stepper;
use super::objective::{Objective, Point};
use super::schedule::Schedule;
use crate::Result;
use crate::linalg::{Cholesky, add_scaled, difference, dot};

const REMEMBERED_STEPS: usize = 10;
/// A Hessian that costs fewer evaluations than this is formed from the start.
const CHEAP: f64 = 2.0;

/// A step, the change that it would make to the gradient, and their product.
struct Secant(Vec<f64>, Vec<f64>, f64);

pub struct Newton {
    /// Of the last Hessian, with the rows' total curvature at that time.
    factor: Option<(Cholesky, f64)>,
    secants: VecDeque<Secant>,
    schedule: Schedule,
}

impl Newton {
    pub fn new(objective: &Objective) -> Result<Self> {
        let mut schedule = Schedule::new(objective);
        let is_costly = objective.firth.is_none() && schedule.least_cost(objective) > CHEAP;
        schedule.is_forced = !(is_costly && is_uncorrelated(objective)?);
        Ok(Self { factor: None, secants: VecDeque::new(), schedule })
    }

    /// Multiplies by the inverse of a Hessian that has the rows' present mean curvature.
    fn apply_base(&self, objective: &Objective, point: &Point, vector: &mut [f64]) {
        let (design, weight) = (objective.likelihood.design, objective.likelihood.classes.weight());
        if let Some((factor, then)) = &self.factor {
            factor.solve(vector);
            let scale = (then / point.curvatures.iter().sum::<f64>()).clamp(0.25, 4.0);
            vector.iter_mut().for_each(|value| *value *= scale);
        } else {
            for (at, value) in vector.iter_mut().enumerate() {
                let own =
                    point.curvatures[at / design.columns()] / weight * design.squares[at % design.columns()];
                *value = if objective.fixed[at] { 0.0 } else { *value / (own + objective.l2[at]) };
            }
        }
        objective.project(vector);
    }

    /// The two loops of limited-memory BFGS.
    fn solve(&self, objective: &Objective, point: &Point) -> Vec<f64> {
        let mut vector: Vec<f64> = point.gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::new();
        for Secant(step, change, product) in self.secants.iter().rev() {
            let share = dot(step, &vector) / product;
            add_scaled(&mut vector, -share, change);
            shares.push(share);
        }
        self.apply_base(objective, point, &mut vector);
        for (Secant(step, change, product), share) in self.secants.iter().zip(shares.into_iter().rev()) {
            let rest = share - dot(change, &vector) / product;
            add_scaled(&mut vector, rest, step);
        }
        vector
    }
}

/// Whether no column is close to a combination of others, in a small sample. A diagonal would
/// miss what hides in the difference of two such columns, and take it for convergence.
fn is_uncorrelated(objective: &Objective) -> Result<bool> {
    let (likelihood, columns) = (&objective.likelihood, objective.likelihood.design.columns());
    let factor =
        Cholesky::new(likelihood.gram(columns + columns / 4 + 64)?, |column| objective.fixed[column]);
    Ok((0..columns)
        .all(|column| objective.fixed[column] || !factor.skips(column) && factor.pivot(column) > 0.08))
}

impl Stepper for Newton {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let fall = |direction: &[f64]| -dot(direction, &point.gradient);
        let kept = (!self.schedule.is_forced).then(|| self.solve(objective, point));
        let direction = match kept.filter(|kept| !self.schedule.is_due(objective, point, fall(kept), enough))
        {
            Some(direction) => direction,
            None => {
                // Only the secants know the curvature of Firth's penalty.
                if objective.firth.is_none() || self.schedule.is_forced {
                    self.secants.clear();
                }
                self.factor = Some((
                    objective.factor(self.schedule.hessian(objective, point)?),
                    point.curvatures.iter().sum(),
                ));
                self.solve(objective, point)
            }
        };
        self.schedule.predicted(fall(&direction));
        Ok(Some(direction))
    }

    fn moved(&mut self, from: &Point, to: &Point, length: f64) {
        self.schedule.moved(length);
        let (step, mut change) =
            (difference(&to.parameters, &from.parameters), difference(&to.gradient, &from.gradient));
        let mut product = dot(&step, &change);
        if product > 1e-8 * to.loss {
            // The cubic through both values and slopes gives the curvature at the step's end.
            let bend =
                6.0 * (from.value - to.value) + 3.0 * (dot(&from.gradient, &step) + dot(&to.gradient, &step));
            let scale = (1.0 + bend / product).clamp(0.3, 3.0);
            change.iter_mut().for_each(|value| *value *= scale);
            product *= scale;
        }
        if product > 0.0 {
            self.secants.drain(..(self.secants.len() + 1).saturating_sub(REMEMBERED_STEPS));
            self.secants.push_back(Secant(step, change, product));
        }
    }

    fn sharpen(&mut self) -> bool {
        self.schedule.sharpen() || !self.secants.is_empty()
    }
}
