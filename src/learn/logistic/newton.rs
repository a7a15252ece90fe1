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

enum Base {
    InverseDiagonal(Vec<f64>),
    Factor(Cholesky),
}

/// A step, the change that it made to the gradient, and their product.
struct Secant(Vec<f64>, Vec<f64>, f64);

pub struct Newton {
    base: Base,
    secants: VecDeque<Secant>,
    schedule: Schedule,
}

impl Newton {
    pub fn new(objective: &Objective) -> Result<Self> {
        let (mut schedule, mut inverse) = (Schedule::new(objective), Vec::new());
        if objective.firth.is_none() && schedule.cost(&objective.likelihood) > CHEAP && is_uncorrelated(objective)? {
            let (outcomes, design) = (objective.likelihood.outcomes, objective.likelihood.design);
            let shares = outcomes.totals.iter().map(|total| total / outcomes.weight());
            let diagonal = shares.flat_map(|share| design.squares.iter().map(move |squares| share * (1.0 - share) * squares));
            let penalised = diagonal.zip(&objective.l2).zip(&objective.fixed);
            inverse = penalised.map(|((own, l2), &fixed)| if fixed { 0.0 } else { 1.0 / (own + l2) }).collect();
            schedule.is_forced = false;
        }
        Ok(Self { base: Base::InverseDiagonal(inverse), secants: VecDeque::new(), schedule })
    }

    fn apply_base(&self, objective: &Objective, vector: &mut [f64]) {
        match &self.base {
            Base::InverseDiagonal(inverse) => vector.iter_mut().zip(inverse).for_each(|(value, inverse)| *value *= inverse),
            Base::Factor(factor) => factor.solve(vector),
        }
        objective.project(vector);
    }

    /// The two loops of limited-memory BFGS.
    fn solve(&self, objective: &Objective, gradient: &[f64]) -> Vec<f64> {
        let mut vector: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::new();
        for Secant(step, change, product) in self.secants.iter().rev() {
            let share = dot(step, &vector) / product;
            add_scaled(&mut vector, -share, change);
            shares.push(share);
        }
        self.apply_base(objective, &mut vector);
        if let Some(Secant(_, change, product)) = self.secants.back() {
            let mut solved = change.clone();
            self.apply_base(objective, &mut solved);
            let scale = product / dot(change, &solved);
            vector.iter_mut().for_each(|value| *value *= scale);
        }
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
    let factor = Cholesky::new(likelihood.gram(3 * columns / 2 + 64)?, |column| objective.fixed[column]);
    Ok((0..columns).all(|column| objective.fixed[column] || !factor.skips(column) && factor.pivot(column) > 0.15))
}

impl Stepper for Newton {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let fall = |direction: &[f64]| -dot(direction, &point.gradient);
        let kept = (!self.schedule.is_forced).then(|| self.solve(objective, &point.gradient));
        let direction = match kept.filter(|kept| !self.schedule.is_due(objective, fall(kept), enough)) {
            Some(direction) => direction,
            None => {
                // Only the secants know the curvature of Firth's penalty.
                if objective.firth.is_none() || self.schedule.is_forced {
                    self.secants.clear();
                }
                self.base = Base::Factor(objective.factor(self.schedule.hessian(objective, point)?));
                self.solve(objective, &point.gradient)
            }
        };
        self.schedule.predicted(fall(&direction));
        Ok(Some(direction))
    }

    fn moved(&mut self, _: &Objective, from: &Point, to: &Point, length: f64) {
        self.schedule.moved(length);
        let (step, change) = (difference(&to.parameters, &from.parameters), difference(&to.gradient, &from.gradient));
        let product = dot(&step, &change);
        if product > 0.0 {
            self.secants.drain(..(self.secants.len() + 1).saturating_sub(REMEMBERED_STEPS));
            self.secants.push_back(Secant(step, change, product));
        }
    }

    fn sharpen(&mut self) -> bool {
        self.schedule.sharpen() || !self.secants.is_empty()
    }
}
