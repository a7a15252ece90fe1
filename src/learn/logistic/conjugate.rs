//! Newton's steps by preconditioned conjugate gradients, where a Hessian is too large to form.

use super::descent::Stepper;
use super::hessian::Weighing;
use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::{Cholesky, add_scaled, dot};

const MOST_PRODUCTS: usize = 500;
/// The widest dense part for which each function's own block of the Hessian is formed.
const WIDEST_BLOCK: usize = 1024;

pub struct Conjugate {
    /// It gives up once one step needs more products than this.
    patience: f64,
    blocks: Vec<Cholesky>,
    products_since_blocks: usize,
}

/// An approximate inverse of the Hessian.
struct Preconditioner<'a> {
    objective: &'a Objective<'a>,
    inverse_diagonal: Vec<f64>,
    blocks: &'a [Cholesky],
}

impl Preconditioner<'_> {
    fn apply(&self, vector: &[f64], out: &mut Vec<f64>) {
        let design = self.objective.likelihood.design;
        out.clear();
        out.extend(vector.iter().zip(&self.inverse_diagonal).map(|(value, inverse)| value * inverse));
        for (start, block) in (0..).step_by(design.columns()).zip(self.blocks) {
            let dense = start..start + design.dense_columns();
            out[dense.clone()].copy_from_slice(&vector[dense.clone()]);
            block.solve(&mut out[dense]);
        }
        self.objective.project(out);
    }
}

/// The share of the likelihood's curvature that the preconditioner takes. With more columns than
/// rows, most directions have the penalty's curvature alone, and the full diagonal would scatter them.
fn damping(objective: &Objective) -> f64 {
    let design = objective.likelihood.design;
    if design.columns() > design.rows() { 0.1 } else { 1.0 }
}

impl Conjugate {
    pub fn new(patience: f64) -> Self {
        Self { patience, blocks: Vec::new(), products_since_blocks: 0 }
    }

    /// Forms the dense columns' blocks once the products since the last ones have cost as much.
    fn renew_blocks(&mut self, objective: &Objective, point: &Point) -> Result<()> {
        let (likelihood, design) = (&objective.likelihood, objective.likelihood.design);
        let (width, functions) = (design.dense_columns(), likelihood.classes.functions());
        let rows = (16 * width).max(4096);
        let work = design.extent.gram_work(functions, (rows, functions, width))
            + (functions * width.pow(2)) as f64 * width as f64 / 20.0;
        let is_paid = work <= (self.products_since_blocks + 1) as f64 * likelihood.work();
        if width > WIDEST_BLOCK || 2 * width > design.rows() || !is_paid {
            return Ok(());
        }
        let weighing = Weighing::Own(point.parameters[..].into(), damping(objective));
        let grams = likelihood.grams(weighing, rows, width)?;
        self.products_since_blocks = 0;
        self.blocks = likelihood.exec.map_if(width > 100, grams, |mut gram, _| {
            if rows < design.rows() {
                likelihood.cover_rare_columns(&mut gram);
            }
            (0..width).for_each(|column| gram.row_mut(column)[column] += objective.l2[column]);
            Cholesky::new(gram, |column| objective.fixed[column])
        });
        Ok(())
    }
}

/// A step whose fall is at least Newton's, as no curvature is less than the penalty's. The
/// intercept has no penalty, and is given a small share of its own curvature.
fn bounding_step(objective: &Objective, point: &Point) -> Vec<f64> {
    let design = objective.likelihood.design;
    let least = |at: usize| match objective.l2[at] {
        0.0 if Some(at % design.columns()) == design.intercept => {
            1e-2 * point.curvatures[at / design.columns()]
        }
        l2 => l2,
    };
    let step = |(at, &slope): (usize, &f64)| if slope == 0.0 { 0.0 } else { -slope / least(at) };
    point.gradient.iter().enumerate().map(step).collect()
}

impl Stepper for Conjugate {
    fn direction(&mut self, objective: &Objective, point: &Point, enough: f64) -> Result<Option<Vec<f64>>> {
        let bound = bounding_step(objective, point);
        if -dot(&bound, &point.gradient) <= enough {
            return Ok(Some(bound));
        }
        self.renew_blocks(objective, point)?;
        let curvature = objective.likelihood.curvature(&point.parameters)?;
        let (share, prices) = (damping(objective), objective.l2.iter().zip(&objective.fixed));
        let inverse = |(own, (l2, &fixed)): (&f64, (&f64, &bool))| match share * own + l2 {
            diagonal if diagonal.is_normal() && !fixed => 1.0 / diagonal,
            _ => 0.0,
        };
        let inverse_diagonal = curvature.diagonal.iter().zip(prices).map(inverse).collect();
        let preconditioner = Preconditioner { objective, inverse_diagonal, blocks: &self.blocks };

        let mut residual: Vec<f64> = point.gradient.iter().map(|slope| -slope).collect();
        let (mut direction, mut search, mut solved) = (vec![0.0; residual.len()], Vec::new(), Vec::new());
        preconditioner.apply(&residual, &mut search);
        let (mut size, mut fall) = (dot(&residual, &search), 0.0);
        let first_size = size;
        for products in 1..=MOST_PRODUCTS {
            if products as f64 > self.patience {
                return Ok(None);
            }
            self.products_since_blocks += 1;
            let mut product = objective.likelihood.product(&curvature, &search)?;
            product
                .iter_mut()
                .zip(search.iter().zip(&objective.l2))
                .for_each(|(sum, (value, l2))| *sum += l2 * value);
            let length = size / dot(&search, &product);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut direction, length, &search);
            add_scaled(&mut residual, -length, &product);
            fall += length * size;
            preconditioner.apply(&residual, &mut solved);
            let next_size = dot(&residual, &solved);
            // Far from the optimum the quadratic model is not worth solving well.
            let accuracy = (fall / point.value).sqrt().max(0.1 * enough / fall).min(0.1);
            if next_size <= accuracy * first_size {
                break;
            }
            search
                .iter_mut()
                .zip(&solved)
                .for_each(|(search, solved)| *search = solved + next_size / size * *search);
            size = next_size;
        }
        Ok(Some(direction))
    }
}
