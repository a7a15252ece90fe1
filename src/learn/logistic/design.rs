//! The design matrix: dense columns, borrowed and centred as they are read, then sparse ones.
//!
//! A parameter vector has one value for each column, function by function. No column is rescaled,
//! because every step of the solvers is invariant to a column's scale.
//!
//! Invariant: how rows are divided and summed depends on the table's shape alone, never on its
//! layout in memory or on the number of threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::entries::{Compressed, Entries};
use crate::data::{Encoded, Numbers, Rows, TileBuffer};
use crate::kernel::tile::{LANES, Upcoming, add_rows, add_squares, score_rows, sparse_add, sparse_dot};
use crate::linalg::{add_scaled, dot, written_zeros};
use crate::model::Coefficients;
use crate::{Exec, Result};

/// Roughly the cycles that are worth handing to another thread.
const LEAST_PART_WORK: f64 = 100_000.0;
const MOST_PARTS: usize = 64;
/// The values that all parts' sums may take together, unless there are just two.
const MOST_SUMMED: usize = 1 << 23;

pub struct Design<'a> {
    rows: Rows<'a>,
    numbers: Numbers<'a>,
    /// The intercept's column is 0 less a centre of -1.
    centres: Vec<f64>,
    /// How widely the middle rows of each centred column differ.
    spreads: Vec<f64>,
    entries: Entries,
    terms: usize,
    /// Passes take their parts forward and backward in turn, so each starts on rows in cache.
    is_backward: AtomicBool,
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

/// A few rows of the design. Values for its rows come in runs of [`Tile::padded`].
pub struct Tile<'t> {
    /// Its places among the design's rows.
    pub places: Rows<'t>,
    pub dense: &'t [f64],
    design: &'t Design<'t>,
    /// What is left to fetch of the next tile, and how many loops will share that.
    upcoming: Cell<(Upcoming, usize)>,
}

/// One pass over some rows.
pub struct Pass<'p> {
    pub places: Rows<'p>,
    pub tile_rows: usize,
    /// How many products it takes with each row.
    pub products: usize,
    /// Roughly the cycles that it takes, and the values that each part sums.
    pub work: f64,
    pub summed: usize,
}

impl<'a> Design<'a> {
    /// Its centres are rough until [`Self::settle`]. For `merge`, see [`Entries::split`].
    pub fn new(
        encoded: &Encoded<'a>,
        rows: Rows<'a>,
        intercept: Intercept,
        merge: bool,
        exec: &Exec,
    ) -> Result<Self> {
        let (numbers, entries) = Entries::split(encoded, &rows, merge, exec)?;
        Ok(Self { terms: encoded.terms.count(), ..Self::of(rows, numbers, entries, intercept) })
    }

    /// Nothing but an intercept.
    pub fn null(rows: usize) -> Self {
        let numbers = Numbers::owned(Vec::new(), Vec::new());
        let entries = Entries::none(&numbers);
        Self::of(Rows::Range(0..rows), numbers, entries, Intercept::Free)
    }

    fn of(rows: Rows<'a>, numbers: Numbers<'a>, entries: Entries, intercept: Intercept) -> Self {
        let (mut centres, spreads): (Vec<_>, _) =
            if intercept == Intercept::Free { middles(&numbers, &rows) } else { Default::default() };
        let intercept = (intercept != Intercept::None).then_some(numbers.terms.len());
        centres.resize(numbers.tile_width(), 0.0);
        centres[numbers.terms.len()] = intercept.map_or(0.0, |_| -1.0);
        Self {
            rows,
            numbers,
            centres,
            spreads,
            entries,
            terms: 0,
            is_backward: AtomicBool::new(false),
            intercept,
            squares: Vec::new(),
        }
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
        self.rows.len()
    }

    pub fn columns(&self) -> usize {
        self.entries.columns
    }

    pub fn dense_columns(&self) -> usize {
        self.centres.len()
    }

    pub fn sparse(&self) -> &Compressed {
        &self.entries.rows
    }

    /// Each term that has a column, with that column and its share of it.
    pub fn links(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let dense = self.numbers.terms.iter().enumerate().map(|(column, &term)| (term, column, 1.0));
        dense.chain(
            self.entries.links.iter().map(|link| (link.term as usize, link.column as usize, link.share)),
        )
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

    /// A pass over all rows that takes `products` products with each.
    pub fn pass(&self, products: usize, summed: usize) -> Pass<'static> {
        let (rows, width, entries) =
            (self.rows() as f64, self.dense_columns() as f64, self.sparse().entries() as f64);
        let work =
            rows * (10.0 + 0.5 * width) + products as f64 * (rows * (5.0 + 0.2 * width) + 2.0 * entries);
        Pass {
            places: Rows::Range(0..self.rows()),
            tile_rows: self.numbers.tile_rows(),
            products,
            work,
            summed,
        }
    }

    /// Visits every tile, in parts that each have a state of their own.
    pub fn fold<T: Send>(
        &self,
        pass: &Pass,
        exec: &Exec,
        start: impl Fn() -> T + Sync,
        visit: impl Fn(&Tile, &mut T) + Sync,
    ) -> Result<Vec<T>> {
        // Each part's sums cost time and memory, which a second part repays sooner than further ones.
        let affordable = |cost: f64| (pass.work / LEAST_PART_WORK.max(cost * pass.summed as f64)) as usize;
        let affordable = affordable(12.0).min(2).max(affordable(100.0));
        let parts = affordable.clamp(1, (MOST_SUMMED / pass.summed.max(1)).clamp(2, MOST_PARTS));
        let part_rows = pass.places.len().div_ceil(1 << parts.ilog2()).next_multiple_of(LANES);
        let check_every = (1e6 * pass.places.len() as f64 / (pass.work * pass.tile_rows as f64)) as usize + 1;
        let (mut parts, is_backward) = (
            pass.places.chunks(part_rows).collect::<Vec<_>>(),
            self.is_backward.fetch_xor(pass.places.len() == self.rows(), Relaxed),
        );
        if is_backward {
            parts.reverse();
        }
        let mut states = exec.try_map(parts, |places, _| {
            let (mut state, mut buffer, mut listed) =
                (start(), TileBuffer::for_loops(pass.products), Vec::new());
            for (index, places) in places.chunks(pass.tile_rows).enumerate() {
                if (index + 1) % check_every == 0 {
                    exec.check()?;
                }
                let rows = match &places {
                    Rows::Range(range) => self.rows.slice(range.clone()),
                    Rows::List(list) => {
                        listed.clear();
                        listed.extend(list.iter().map(|&place| self.rows.get(place as usize) as u32));
                        Rows::List(&listed)
                    }
                };
                let (dense, upcoming) = self.numbers.tile(&rows, &self.centres, &mut buffer);
                visit(
                    &Tile { places, dense, design: self, upcoming: Cell::new((upcoming, pass.products)) },
                    &mut state,
                );
            }
            Ok(state)
        })?;
        if is_backward {
            states.reverse();
        }
        Ok(states)
    }

    /// The totals of what `visit` adds to its sums. It also gets working memory.
    pub fn sum<W: Default + Send>(
        &self,
        pass: &Pass,
        exec: &Exec,
        visit: impl Fn(&Tile, &mut [f64], &mut W) + Sync,
    ) -> Result<Vec<f64>> {
        let start = || (written_zeros(pass.summed), W::default());
        let parts = self.fold(pass, exec, start, |tile, (sums, work)| visit(tile, sums, work))?;
        Ok(total(parts.into_iter().map(|(sums, _)| sums)))
    }
}

pub fn total(parts: impl Iterator<Item = Vec<f64>>) -> Vec<f64> {
    let add = |mut sums: Vec<f64>, part: Vec<f64>| {
        add_scaled(&mut sums, 1.0, &part);
        sums
    };
    parts.reduce(add).expect("a design has rows")
}

/// Each column's median over a few rows, and their spread but for the extremes.
fn middles(numbers: &Numbers, rows: &Rows) -> (Vec<f64>, Vec<f64>) {
    const TAKEN: usize = 9;
    let taken: [u32; TAKEN] =
        std::array::from_fn(|at| rows.get((2 * at + 1) * rows.len() / (2 * TAKEN)) as u32);
    let (width, mut buffer) = (numbers.tile_width(), TileBuffer::default());
    let (tile, _) = numbers.tile(&Rows::List(&taken), &vec![0.0; width], &mut buffer);
    let middle = |column| {
        let mut values: [f64; TAKEN] = std::array::from_fn(|row| tile[row * width + column]);
        values.sort_unstable_by(f64::total_cmp);
        (values[TAKEN / 2], values[TAKEN - 2] - values[1])
    };
    (0..numbers.terms.len()).map(middle).collect()
}

impl Tile<'_> {
    pub fn padded(&self) -> usize {
        self.places.len().next_multiple_of(LANES)
    }

    fn share_to_fetch(&self) -> Upcoming {
        let (mut upcoming, loops) = self.upcoming.get();
        let share = upcoming.take(loops.max(1));
        self.upcoming.set((upcoming, loops.saturating_sub(1)));
        share
    }

    /// Its rows' weights, which are 1 without any, and then zeros.
    pub fn gather(&self, weights: Option<&[f64]>, out: &mut Vec<f64>) {
        out.clear();
        match (weights, &self.places) {
            (None, places) => out.resize(places.len(), 1.0),
            (Some(weights), Rows::Range(range)) => out.extend_from_slice(&weights[range.clone()]),
            (Some(weights), places) => out.extend(places.iter().map(|place| weights[place])),
        }
        out.resize(self.padded(), 0.0);
    }

    /// Calls `visit` with each row's number in the tile, sparse columns and values.
    #[inline(always)]
    pub fn each_sparse(&self, mut visit: impl FnMut(usize, &[u32], &[f64])) {
        let sparse = self.design.sparse();
        for (row, place) in self.places.iter().enumerate().take_while(|_| sparse.entries() > 0) {
            let (columns, values) = sparse.get(place);
            visit(row, columns, values);
        }
    }

    /// Each function's value at each row.
    pub fn scores(&self, parameters: &[f64], scores: &mut Vec<f64>) {
        let functions = parameters.chunks_exact(self.design.columns());
        scores.resize(functions.len() * self.padded(), 0.0);
        for (function, scores) in functions.zip(scores.chunks_exact_mut(self.padded())) {
            score_rows(self.dense, &function[..self.design.dense_columns()], scores, self.share_to_fetch());
            self.each_sparse(|row, columns, values| scores[row] += sparse_dot(columns, values, function));
        }
    }

    /// Adds the rows, times each run of `factors`, to a function's worth of `sums`.
    pub fn add_rows(&self, factors: &[f64], sums: &mut [f64]) {
        for (factors, sums) in
            factors.chunks_exact(self.padded()).zip(sums.chunks_exact_mut(self.design.columns()))
        {
            add_rows(self.dense, factors, &mut sums[..self.design.dense_columns()], self.share_to_fetch());
            self.each_sparse(|row, columns, values| sparse_add(columns, values, factors[row], sums));
        }
    }

    /// The same with the squares of the rows' values.
    pub fn add_squares(&self, factors: &[f64], sums: &mut [f64]) {
        for (factors, sums) in
            factors.chunks_exact(self.padded()).zip(sums.chunks_exact_mut(self.design.columns()))
        {
            add_squares(self.dense, factors, &mut sums[..self.design.dense_columns()]);
            self.each_sparse(|row, columns, values| {
                columns
                    .iter()
                    .zip(values)
                    .for_each(|(&at, value)| sums[at as usize] += factors[row] * value * value);
            });
        }
    }
}
