//! The columns of the design: dense ones, which are centred as they are read, then sparse ones.
//!
//! A parameter vector has one value for each column, function by function. No column is rescaled,
//! because every step of the solvers is invariant to a column's scale.

use super::entries::Link;
use super::matrix::Extent;
use crate::linalg::dot;
use crate::model::Coefficients;

/// How many rows give the rough centres.
const TAKEN: usize = 9;

/// All that the solvers know of the design, wherever its rows are.
pub struct Design {
    pub extent: Extent,
    /// The intercept's column is 0 less a centre of -1.
    pub centres: Vec<f64>,
    /// How widely the middle rows of each centred column differ.
    spreads: Vec<f64>,
    dense_terms: Vec<usize>,
    links: Vec<Link>,
    terms: usize,
    pub intercept: Option<usize>,
    /// Each column's weighted sum of squares. It is 0 for a column that is of no use.
    pub squares: Vec<f64>,
}

/// Whether there is an intercept, and whether it can absorb the columns' means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intercept {
    None,
    Free,
    Penalised,
}

impl Design {
    /// Its centres are rough until [`Self::settle`]. The `middles` may go on past the dense terms.
    pub fn new(
        extent: Extent,
        (terms, dense_terms, links): (usize, Vec<usize>, Vec<Link>),
        intercept: Intercept,
        middles: &[(f64, f64)],
    ) -> Self {
        let middles = middles[..dense_terms.len()].iter().copied();
        let (mut centres, spreads): (Vec<_>, _) =
            if intercept == Intercept::Free { middles.collect() } else { Default::default() };
        let intercept = (intercept != Intercept::None).then_some(dense_terms.len());
        centres.resize(extent.width, 0.0);
        centres[dense_terms.len()] = intercept.map_or(0.0, |_| -1.0);
        Self { extent, centres, spreads, dense_terms, links, terms, intercept, squares: Vec::new() }
    }

    /// Takes the columns' weighted sums of squares and the dense ones' sums, and moves the centres
    /// to the means. Returns how far each moved.
    pub fn settle(&mut self, mut squares: Vec<f64>, sums: &[f64]) -> Vec<f64> {
        let mut shifts = vec![0.0; self.centres.len()];
        for (column, &spread) in self.spreads.iter().enumerate() {
            // A mean that outliers have dragged away would leave all other rows alike.
            let shift = sums[column] / sums[self.spreads.len()];
            if spread == 0.0 || shift.abs() < 100.0 * spread {
                let centre = self.centres[column] + shift;
                (shifts[column], self.centres[column]) = (centre - self.centres[column], centre);
                squares[column] = (squares[column] - shift * sums[column]).abs();
            }
        }
        self.squares = squares;
        shifts
    }

    pub fn rows(&self) -> usize {
        self.extent.rows
    }

    pub fn columns(&self) -> usize {
        self.extent.columns
    }

    pub fn dense_columns(&self) -> usize {
        self.centres.len()
    }

    pub fn terms(&self) -> usize {
        self.terms
    }

    /// Each term that has a column, with that column and its share of it.
    pub fn links(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let dense = self.dense_terms.iter().enumerate().map(|(column, &term)| (term, column, 1.0));
        dense.chain(self.links.iter().map(|link| (link.term as usize, link.column as usize, link.share)))
    }

    pub fn to_coefficients(&self, parameters: &[f64]) -> Coefficients<'static> {
        let functions = parameters.chunks_exact(self.columns());
        let (mut slopes, mut intercepts) = (vec![0.0; functions.len() * self.terms], Vec::new());
        for (function, values) in functions.enumerate() {
            self.links().for_each(|(term, column, share)| {
                slopes[function * self.terms + term] = share * values[column]
            });
            intercepts.push(0.0 - dot(&self.centres, values));
        }
        Coefficients { slopes: slopes.into(), intercepts: intercepts.into() }
    }

    pub fn to_parameters(&self, coefficients: &Coefficients) -> Vec<f64> {
        let mut parameters = vec![0.0; coefficients.functions() * self.columns()];
        for (function, values) in parameters.chunks_exact_mut(self.columns()).enumerate() {
            let slopes = coefficients.slopes_of(function);
            self.links().for_each(|(term, column, share)| values[column] += share * slopes[term]);
            if let Some(intercept) = self.intercept {
                values[intercept] = coefficients.intercepts[function] + dot(&self.centres, values);
            }
        }
        parameters
    }
}

/// A few of `rows` places, evenly spread.
pub fn middle_places(rows: usize) -> [usize; TAKEN] {
    std::array::from_fn(|at| (2 * at + 1) * rows / (2 * TAKEN))
}

/// Each column's median, and its spread but for the extremes. `taken` has the dense values of the
/// rows at [`middle_places`].
pub fn middles(taken: &[f64]) -> Vec<(f64, f64)> {
    let width = taken.len() / TAKEN;
    let middle = |column| {
        let mut values: [f64; TAKEN] = std::array::from_fn(|row| taken[row * width + column]);
        values.sort_unstable_by(f64::total_cmp);
        (values[TAKEN / 2], values[TAKEN - 2] - values[1])
    };
    (0..width).map(middle).collect()
}
