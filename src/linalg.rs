//! Vectors, and what is needed of faer. Everything here runs on the calling thread.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{
    LdltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};

use crate::dispatch;
use crate::kernel::math::sum_pairs;

/// A pivot this small beside its diagonal entry is rounding error.
const LEAST_PIVOT: f64 = 1e-14;
/// Stands in for such a pivot, which takes its row and column out of the system.
const HUGE_PIVOT: f64 = 1e100;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(_ => sum_pairs(a, b, |a, b| a * b))
}

/// Adds `factor` times `values` to `sums`.
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    dispatch!(_ => sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value));
}

/// Fresh pages that are read before they are written fault twice, and stall the other threads.
pub fn written_zeros(len: usize) -> Vec<f64> {
    let mut zeros = crate::kernel::memory::zeros(len);
    zeros.iter_mut().step_by(512).for_each(|zero| *zero = std::hint::black_box(0.0));
    zeros
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// A symmetric matrix, row by row.
#[derive(Clone)]
pub struct Symmetric {
    pub values: Vec<f64>,
    pub size: usize,
}

impl Symmetric {
    pub fn zeros(size: usize) -> Self {
        Self { values: written_zeros(size * size), size }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.size..][..self.size]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.size..][..self.size]
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size).map(|row| dot(self.row(row), vector)).collect()
    }

    /// Just these rows and columns, in this order.
    pub fn select(&self, kept: &[usize]) -> Self {
        let mut values = Vec::with_capacity(kept.len() * kept.len());
        for row in kept.iter().map(|&row| self.row(row)) {
            values.extend(kept.iter().map(|&column| row[column]));
        }
        Self { values, size: kept.len() }
    }

    /// Adds `aᵀb` to the lower triangle of the first `width` rows, which is the width of both.
    pub fn add_lower_product(&mut self, a: &[f64], b: &[f64], width: usize) {
        let by_rows = |values| MatRef::from_row_major_slice(values, a.len() / width, width);
        let whole = MatMut::from_column_major_slice_mut(&mut self.values, self.size, self.size);
        let (corner, full) = (whole.submatrix_mut(0, 0, width, width), BlockStructure::Rectangular);
        let triangle = BlockStructure::TriangularUpper;
        matmul(corner, triangle, Accum::Add, by_rows(a).transpose(), full, by_rows(b), full, 1.0, Par::Seq);
    }

    /// Copies the lower triangle to the upper.
    pub fn mirror(&mut self) {
        for row in 0..self.size {
            for column in 0..row {
                self.values[column * self.size + row] = self.values[row * self.size + column];
            }
        }
    }
}

/// Cholesky's factor of a positive semi-definite matrix, whatever the scales of its rows. A row
/// that earlier ones explain to within rounding is skipped, as if it were not there.
pub struct Cholesky {
    /// Of the matrix scaled to a unit diagonal, as `LDLᵀ`. Row `j` holds `D` and below it `L`, from
    /// column `j` of each.
    columns: Symmetric,
    /// One over the root of the diagonal, or 0 where skipped.
    scales: Vec<f64>,
}

impl Cholesky {
    /// Also skips the rows for which `omit` holds.
    pub fn new(mut matrix: Symmetric, omit: impl Fn(usize) -> bool) -> Self {
        let size = matrix.size;
        let scale = |row| match matrix.row(row)[row] {
            diagonal if diagonal.is_normal() && diagonal > 0.0 && !omit(row) => diagonal.sqrt().recip(),
            _ => 0.0,
        };
        let mut scales: Vec<f64> = (0..size).map(scale).collect();
        for (row, own) in scales.iter().enumerate() {
            let values = &mut matrix.row_mut(row)[row..];
            values.iter_mut().zip(&scales[row..]).for_each(|(value, other)| *value = *value * own * other);
        }
        let mut scratch =
            MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        let factored = cholesky_in_place(
            MatMut::from_column_major_slice_mut(&mut matrix.values, size, size),
            LdltRegularization {
                dynamic_regularization_signs: Some(&vec![1; size]),
                dynamic_regularization_delta: HUGE_PIVOT,
                dynamic_regularization_epsilon: LEAST_PIVOT,
            },
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        );
        for (row, scale) in scales.iter_mut().enumerate() {
            if factored.is_err() || matrix.row(row)[row] > 2.0 {
                *scale = 0.0;
            }
        }
        Self { columns: matrix, scales }
    }

    pub fn skips(&self, row: usize) -> bool {
        self.scales[row] == 0.0
    }

    pub fn kept(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.scales.len()).filter(|&row| !self.skips(row))
    }

    /// The share of a kept row's diagonal entry that earlier rows do not explain.
    pub fn pivot(&self, row: usize) -> f64 {
        self.columns.row(row)[row]
    }

    pub fn ln_determinant(&self) -> f64 {
        self.kept().map(|row| self.pivot(row).ln() - 2.0 * self.scales[row].ln()).sum()
    }

    /// Multiplies by the inverse of the matrix, in place.
    pub fn solve(&self, vector: &mut [f64]) {
        vector.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        for row in self.kept() {
            let known = vector[row];
            add_scaled(&mut vector[row + 1..], -known, &self.columns.row(row)[row + 1..]);
            vector[row] /= self.pivot(row);
        }
        self.solve_upper(vector);
    }

    fn solve_upper(&self, vector: &mut [f64]) {
        for row in (0..vector.len()).rev() {
            let rest = vector[row] - dot(&vector[row + 1..], &self.columns.row(row)[row + 1..]);
            vector[row] = if self.skips(row) { 0.0 } else { rest };
        }
        vector.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
    }

    /// The row of a root `R` of the inverse, `RᵀR`, that belongs to a kept row. It is a multiple of
    /// what is left of that row after regression on the earlier ones.
    pub fn root_row(&self, row: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.scales.len()];
        values[row] = self.pivot(row).sqrt().recip();
        self.solve_upper(&mut values[..=row]);
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependent_row_is_skipped_and_the_rest_is_solved() {
        // Past the size at which faer works in blocks, with column 2 the sum of the first two.
        let (rows, size) = (400, 150);
        let cell = |row: usize, column: usize| ((row * row + 1) as f64 * (column as f64 + 0.5)).sin();
        let cell = |row, column| if column == 2 { cell(row, 0) + cell(row, 1) } else { cell(row, column) };
        let table: Vec<f64> = (0..rows * size).map(|at| cell(at / size, at % size)).collect();
        let mut matrix = Symmetric::zeros(size);
        matrix.add_lower_product(&table, &table, size);
        matrix.mirror();
        let factor = Cholesky::new(matrix.clone(), |row| row == 7);
        assert_eq!((0..size).filter(|&row| factor.skips(row)).collect::<Vec<_>>(), [2, 7]);

        let truth: Vec<f64> = (0..size).map(|row| if factor.skips(row) { 0.0 } else { row as f64 }).collect();
        let (given, mut by_root) = (matrix.times(&truth), vec![0.0; size]);
        for root in factor.kept().map(|row| factor.root_row(row)) {
            add_scaled(&mut by_root, dot(&root, &given), &root);
        }
        let mut solved = given;
        factor.solve(&mut solved);
        for found in [solved, by_root] {
            assert!(difference(&found, &truth).iter().all(|error| error.abs() < 1e-9));
        }
    }
}
