//! The Hessian on a working set, kept as its columns and never formed.

use std::mem::replace;

use super::lasso::{Model, Quadratic};
use super::objective::Point;
use super::passes::Block;
use crate::Result;
use crate::kernel::tile::sparse_dot;
use crate::linalg::{add_scaled, dot};

const MOST_PRODUCTS: usize = 40;
const MOST_TRIALS: usize = 6;

#[derive(Clone, Copy)]
pub enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Column<'_> {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(values) => values.iter().enumerate().for_each(|(row, &value)| visit(row, value)),
            Self::Sparse(rows, values) => {
                rows.iter().zip(values).for_each(|(&row, &value)| visit(row as usize, value))
            }
        }
    }

    #[inline(always)]
    fn dot(self, other: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => dot(values, other),
            Self::Sparse(rows, values) => sparse_dot(rows, values, other),
        }
    }
}

struct Coordinate<'a> {
    function: usize,
    column: Column<'a>,
    curvature: f64,
}

/// The Hessian as `Σ xxᵀ ⊗ w(diag(p) - ppᵀ)`, of which two classes have the first part alone.
pub struct Implicit<'a> {
    coordinates: Vec<Coordinate<'a>>,
    /// For each function and row: `p`, the weight times it, and that times the change in score.
    chances: Vec<Vec<f64>>,
    weighted: Vec<Vec<f64>>,
    changes: Vec<Vec<f64>>,
    /// Each row's change in score, averaged over the classes by `p`.
    means: Vec<f64>,
}

impl<'a> Implicit<'a> {
    pub fn new(
        block: &Block,
        point: &Point,
        parameters: &[usize],
        columns: impl Fn(usize) -> Column<'a>,
    ) -> Result<Self> {
        let extent = block.matrix.extent();
        let (mut weighted, mut chances) = (block.by_function(&point.parameters)?, Vec::new());
        if weighted.len() > 1 {
            chances = weighted.clone();
            for (values, weights) in weighted.iter_mut().zip(block.outcomes.weights.iter().cycle()) {
                values.iter_mut().zip(*weights).for_each(|(value, weight)| *value *= weight);
            }
        }
        let coordinate = |&parameter: &usize| {
            let (function, column) = (parameter / extent.columns, parameter % extent.columns);
            let column = columns(column);
            let others = |row: usize| chances.get(function).map_or(1.0, |own| (1.0 - own[row]).max(1e-16));
            let mut curvature = 0.0;
            column.each(|row, value| curvature += value * value * weighted[function][row] * others(row));
            Coordinate { function, column, curvature }
        };
        Ok(Self {
            coordinates: parameters.iter().map(coordinate).collect(),
            changes: vec![vec![0.0; extent.rows]; weighted.len()],
            means: vec![0.0; if chances.is_empty() { 0 } else { extent.rows }],
            chances,
            weighted,
        })
    }
}

impl Quadratic for Implicit<'_> {
    fn curvature(&self, at: usize) -> f64 {
        self.coordinates[at].curvature
    }

    #[inline(always)]
    fn slope(&self, at: usize) -> f64 {
        let Coordinate { function, column, .. } = self.coordinates[at];
        let changes = &self.changes[function];
        if self.means.is_empty() {
            return column.dot(changes);
        }
        let (weighted, mut sum) = (&self.weighted[function], 0.0);
        column.each(|row, value| sum += value * (changes[row] - weighted[row] * self.means[row]));
        sum
    }

    #[inline(always)]
    fn shift(&mut self, at: usize, change: f64) {
        let Coordinate { function, column, .. } = self.coordinates[at];
        let add = |sums: &mut [f64], factors: &[f64]| match column {
            Column::Dense(values) => {
                let products = values.iter().zip(factors);
                sums.iter_mut()
                    .zip(products)
                    .for_each(|(sum, (value, factor))| *sum += change * value * factor);
            }
            sparse => sparse.each(|row, value| sums[row] += change * value * factors[row]),
        };
        add(&mut self.changes[function], &self.weighted[function]);
        if !self.means.is_empty() {
            add(&mut self.means, &self.chances[function]);
        }
    }
}

impl Model<'_, Implicit<'_>> {
    fn curvature(&self, at: usize) -> f64 {
        self.quadratic.curvature(at) + self.objective.l2[self.parameters[at]]
    }

    /// The model's Hessian on `support`, times a vector.
    fn product(&mut self, support: &[usize], vector: &[f64]) -> Vec<f64> {
        let zeros = self.quadratic.changes.iter().map(|changes| vec![0.0; changes.len()]).collect();
        let means = vec![0.0; self.quadratic.means.len()];
        let kept = (replace(&mut self.quadratic.changes, zeros), replace(&mut self.quadratic.means, means));
        support.iter().zip(vector).for_each(|(&at, &value)| self.quadratic.shift(at, value));
        let entry = |(&at, value): (&usize, &f64)| {
            self.quadratic.slope(at) + self.objective.l2[self.parameters[at]] * value
        };
        let product = support.iter().zip(vector).map(entry).collect();
        (self.quadratic.changes, self.quadratic.means) = kept;
        product
    }

    /// Conjugate gradients on the support with its signs as they are, then as far that way as
    /// lowers the model, with no sign changed. Returns about twice the fall, and the products.
    pub fn solve_support(&mut self, small: f64) -> Result<(f64, usize)> {
        let mut support = self.support();
        support.retain(|&at| self.curvature(at).is_normal());
        let downhill: Vec<f64> =
            support.iter().map(|&at| -self.slope(at) - self.l1(at).copysign(self.values[at])).collect();
        let curvatures: Vec<f64> = support.iter().map(|&at| self.curvature(at)).collect();
        let scaled = |vector: &[f64]| vector.iter().zip(&curvatures).map(|(a, b)| a / b).collect::<Vec<_>>();
        let (mut residual, mut search, mut step) =
            (downhill.clone(), scaled(&downhill), vec![0.0; support.len()]);
        let (mut size, mut products) = (dot(&residual, &search), 0);
        let crosses = |model: &Self, at: usize, step: f64| {
            model.l1(at) > 0.0 && model.values[at] * (model.values[at] + step) < 0.0
        };
        while products < MOST_PRODUCTS && size > small {
            self.objective.likelihood.exec.check()?;
            let product = self.product(&support, &search);
            let length = size / dot(&search, &product);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut step, length, &search);
            add_scaled(&mut residual, -length, &product);
            let mut next = scaled(&residual);
            let next_size = dot(&residual, &next);
            add_scaled(&mut next, next_size / size, &search);
            (search, size, products) = (next, next_size, products + 1);
            let crossings = support.iter().zip(&step).filter(|&(&at, &step)| crosses(self, at, step)).count();
            if crossings > support.len() / 200 {
                break;
            }
        }
        for _ in 0..MOST_TRIALS {
            let stopped =
                |(&at, &step): (&usize, &f64)| if crosses(self, at, step) { -self.values[at] } else { step };
            let trial: Vec<f64> = support.iter().zip(&step).map(stopped).collect();
            let fall = dot(&trial, &downhill) - 0.5 * dot(&trial, &self.product(&support, &trial));
            products += 1;
            if fall >= 0.0 {
                support.iter().zip(trial).for_each(|(&at, step)| self.set(at, self.values[at] + step));
                return Ok((2.0 * fall, products));
            }
            step.iter_mut().for_each(|step| *step *= 0.3);
        }
        Ok((0.0, products))
    }
}
