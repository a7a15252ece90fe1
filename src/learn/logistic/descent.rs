//! The outer loop of every solver: ask for a direction, then go as far along it as lowers the loss.

use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::{add_scaled, dot};

/// The share of the predicted fall that a step must achieve.
const SUFFICIENT: f64 = 1e-4;
const MOST_TRIALS: usize = 50;
/// Below this share of the objective, a fall is measured by slopes, as values would round it away.
const SUBTLE: f64 = 1e-9;
/// Below this share, a fall that no longer shrinks is rounding error.
const NEGLIGIBLE: f64 = 1e-16;

/// When a step is not worth taking.
#[derive(Clone, Copy)]
pub struct Goal {
    /// The fall that a full step predicts, as a share of the objective and in its own units.
    pub relative: f64,
    pub absolute: f64,
    /// The largest entry of the gradient.
    pub gradient: f64,
}

/// A way to choose directions.
pub trait Stepper {
    /// A direction whose full length is the best guess. One that predicts a fall under `enough` is
    /// not taken. None gives up.
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>>;

    /// Learns from a step, which went `length` along the direction.
    fn moved(&mut self, _from: &Point, _to: &Point, _length: f64) {}

    /// After a direction that led nowhere: whether another try could do better.
    fn sharpen(&mut self) -> bool {
        false
    }
}

pub struct Descent<'a> {
    pub objective: &'a Objective<'a>,
    pub point: Point,
    pub iterations: usize,
    pub max_iter: usize,
    /// Whether its steps count as the call's progress.
    pub reports: bool,
}

impl Descent<'_> {
    /// The size that falls are compared with.
    pub fn scale(&self) -> f64 {
        if self.objective.firth.is_some() { self.point.loss } else { self.point.value }
    }

    /// The fall that the first-order model predicts for a full step.
    pub fn fall(&self, direction: &[f64]) -> f64 {
        -dot(&self.point.gradient, direction)
            - self.objective.l1_change(&self.point.parameters, direction, 1.0)
    }

    /// Whether a fall that followed `previous` shows that rounding has the last word.
    pub fn is_rounding(&self, fall: f64, previous: f64) -> bool {
        fall <= NEGLIGIBLE * self.scale() && fall >= 0.5 * previous
    }

    /// A fall that one parameter alone is sure to give, whatever a stepper makes of the curvature.
    fn least_fall(&self) -> f64 {
        let squares = self.objective.likelihood.design.squares.iter().cycle();
        let fall = |(at, (l2, squares)): (usize, (&f64, &f64))| {
            self.objective.violation(&self.point, at).powi(2) / (0.25 * squares + l2)
        };
        self.objective.l2.iter().zip(squares).enumerate().map(fall).fold(0.0, f64::max)
    }

    /// Returns whether it reached the goal.
    pub fn run(&mut self, stepper: &mut dyn Stepper, goal: Goal) -> Result<bool> {
        let mut previous = f64::INFINITY;
        loop {
            let is_level = (0..self.point.gradient.len())
                .all(|at| self.objective.violation(&self.point, at) <= goal.gradient);
            let wanted = goal.absolute.max(goal.relative * self.scale());
            // A column of large numbers can keep its gradient high down to rounding error.
            let enough = if is_level { wanted } else { wanted.min(NEGLIGIBLE * 1e-4 * self.scale()) };
            let Some(direction) = stepper.direction(self.objective, &self.point, enough)? else {
                return Ok(false);
            };
            let fall = self.fall(&direction);
            let is_close = || self.least_fall() <= 4.0 * wanted.max(NEGLIGIBLE * self.scale());
            if (fall.abs() <= enough || self.is_rounding(fall.abs(), previous)) && is_close() {
                return Ok(true);
            } else if self.iterations >= self.max_iter {
                return Ok(false);
            }
            match self.step(&direction)? {
                Some((from, length)) => stepper.moved(&from, &self.point, length),
                None if stepper.sharpen() => continue,
                None => {
                    return Ok(
                        fall.abs().max(0.25 * self.least_fall()) <= wanted.max(NEGLIGIBLE * self.scale())
                    );
                }
            }
            previous = fall;
        }
    }

    /// Doubles a full step while the slope stays steep. Where classes are nearly separated, the loss
    /// decays exponentially and Newton's steps fall far short.
    fn extend(&self, direction: &[f64], mut best: Point, fall: f64) -> Result<Point> {
        let is_ridge = self.objective.l1.is_empty() && self.objective.l2.iter().any(|&l2| l2 > 0.0);
        if !is_ridge || fall < 0.01 * best.value || -dot(&best.gradient, direction) < 0.3 * fall {
            return Ok(best);
        }
        for length in [2.0, 4.0] {
            let mut parameters = self.point.parameters.clone();
            add_scaled(&mut parameters, length, direction);
            match self.objective.evaluate(parameters)? {
                further if further.value < best.value && dot(&further.gradient, direction) <= 0.0 => {
                    best = further
                }
                _ => break,
            }
        }
        Ok(best)
    }

    /// Backtracks until the objective falls. Returns the point that it left and the length.
    pub fn step(&mut self, direction: &[f64]) -> Result<Option<(Point, f64)>> {
        let (objective, from, fall) = (self.objective, &self.point, self.fall(direction));
        let likelihood = &objective.likelihood;
        // Far from the optimum the curvature can vanish, and a step be absurdly long.
        let moves = direction.iter().zip(likelihood.design.squares.iter().cycle());
        let farthest = moves.map(|(step, squares)| step.abs() * squares.sqrt()).fold(0.0, f64::max);
        let mut length = (1e9 * likelihood.classes.weight().sqrt() / farthest).min(1.0);
        for _ in (0..MOST_TRIALS).take_while(|_| fall > 0.0) {
            let mut parameters = from.parameters.clone();
            add_scaled(&mut parameters, length, direction);
            if parameters == from.parameters {
                break;
            }
            let to = objective.evaluate(parameters)?;
            let mut change = to.value - from.value;
            if change.abs().max(length * fall) <= SUBTLE * self.scale() {
                let slope = 0.5 * (dot(&from.gradient, direction) + dot(&to.gradient, direction));
                change = length * slope + objective.l1_change(&from.parameters, direction, length);
            }
            if change <= -SUFFICIENT * length * fall {
                let to = if length == 1.0 { self.extend(direction, to, fall)? } else { to };
                self.iterations += 1;
                if self.reports {
                    likelihood.exec.advance(Some(to.value / likelihood.classes.weight()));
                }
                return Ok(Some((std::mem::replace(&mut self.point, to), length)));
            }
            let parabola = 0.5 * length * fall / (change + length * fall);
            length *= if parabola > 0.1 { parabola.min(0.5) } else { 0.1 };
        }
        Ok(None)
    }
}
