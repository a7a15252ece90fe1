//! Rows of the design, and how a pass goes over them a tile at a time.
//!
//! Invariant: how rows are divided and summed depends on the table's shape alone, never on its
//! layout in memory or on the number of threads.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::entries::Compressed;
use super::passes::Block;
use crate::Result;
use crate::data::{Numbers, Rows, TileBuffer};
use crate::kernel::tile::{LANES, Upcoming, add_rows, add_squares, score_rows, sparse_add, sparse_dot};
use crate::linalg::{add_scaled, written_zeros};

/// Roughly the cycles that are worth handing to another thread.
const LEAST_PART_WORK: f64 = 100_000.0;
const MOST_PARTS: usize = 64;
/// The values that all parts' sums may take together, unless there are just two.
const MOST_SUMMED: usize = 1 << 23;

/// The rows that one process has: all of a table, or a partition.
pub struct Matrix<'a> {
    rows: Rows<'a>,
    numbers: Numbers<'a>,
    pub sparse: Cow<'a, Compressed>,
    /// Dense and sparse together.
    columns: usize,
    /// Passes take their parts forward and backward in turn, so each starts on rows in cache.
    is_backward: AtomicBool,
}

/// The sizes that decide what a pass costs.
#[derive(Clone, Copy)]
pub struct Extent {
    pub rows: usize,
    /// The dense columns, and all.
    pub width: usize,
    pub columns: usize,
    pub entries: usize,
}

/// A few rows of the design. Values for its rows come in runs of [`Tile::padded`].
pub struct Tile<'t> {
    /// Its places among its matrix's rows.
    pub places: Rows<'t>,
    pub dense: &'t [f64],
    matrix: &'t Matrix<'t>,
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

impl Extent {
    /// Roughly the cycles of a pass that takes `products` products with each row.
    pub fn work(&self, products: usize) -> f64 {
        let (rows, width, entries) = (self.rows as f64, self.width as f64, self.entries as f64);
        rows * (10.0 + 0.5 * width) + products as f64 * (rows * (5.0 + 0.2 * width) + 2.0 * entries)
    }

    /// The same for `count` Gram matrices of the first `size` columns, from `rows` rows.
    pub fn gram_work(&self, functions: usize, (rows, count, size): (usize, usize, usize)) -> f64 {
        let (all, width) = (self.rows as f64, self.width as f64);
        let entries = if size > self.width { self.entries as f64 / all } else { 0.0 };
        let each = 10.0 + width * (1.5 + width / 10.0) + entries * (10.0 + width / 2.0 + 2.0 * entries);
        all.min(rows as f64) * (self.work(2 * functions) / all + count as f64 * each)
    }
}

impl<'a> Matrix<'a> {
    pub fn new(rows: Rows<'a>, numbers: Numbers<'a>, sparse: Cow<'a, Compressed>, columns: usize) -> Self {
        Self { rows, numbers, sparse, columns, is_backward: AtomicBool::new(false) }
    }

    /// Nothing but room for an intercept.
    pub fn null(rows: usize) -> Self {
        let numbers = Numbers::owned(Vec::new(), Vec::new());
        let columns = numbers.tile_width();
        Self::new(Rows::Range(0..rows), numbers, Cow::default(), columns)
    }

    pub fn extent(&self) -> Extent {
        let (rows, width) = (self.rows.len(), self.numbers.tile_width());
        Extent { rows, width, columns: self.columns, entries: self.sparse.entries() }
    }

    /// The dense values at some places, row by row and not centred.
    pub fn dense_at(&self, places: &[usize]) -> Vec<f64> {
        let rows: Vec<u32> = places.iter().map(|&place| self.rows.get(place) as u32).collect();
        let (width, mut buffer) = (self.numbers.tile_width(), TileBuffer::default());
        self.numbers.tile(&Rows::List(&rows), &vec![0.0; width], &mut buffer).0[..rows.len() * width].to_vec()
    }

    /// A pass over all rows that takes `products` products with each.
    pub fn pass(&self, products: usize, summed: usize) -> Pass<'static> {
        let (places, work) = (Rows::Range(0..self.rows.len()), self.extent().work(products));
        Pass { places, tile_rows: self.numbers.tile_rows(), products, work, summed }
    }
}

impl Block<'_> {
    /// Visits every tile, in parts that each have a state of their own.
    pub fn fold<T: Send>(
        &self,
        pass: &Pass,
        start: impl Fn() -> T + Sync,
        visit: impl Fn(&Tile, &mut T) + Sync,
    ) -> Result<Vec<T>> {
        let Self { matrix, centres, exec, .. } = *self;
        // Each part's sums cost time and memory, which a second part repays sooner than further ones.
        let affordable = |cost: f64| (pass.work / LEAST_PART_WORK.max(cost * pass.summed as f64)) as usize;
        let affordable = affordable(12.0).min(2).max(affordable(100.0));
        let parts = affordable.clamp(1, (MOST_SUMMED / pass.summed.max(1)).clamp(2, MOST_PARTS));
        let part_rows = pass.places.len().div_ceil(1 << parts.ilog2()).next_multiple_of(LANES);
        let check_every = (1e6 * pass.places.len() as f64 / (pass.work * pass.tile_rows as f64)) as usize + 1;
        let (mut parts, is_backward) = (
            pass.places.chunks(part_rows).collect::<Vec<_>>(),
            matrix.is_backward.fetch_xor(pass.places.len() == matrix.rows.len(), Relaxed),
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
                    Rows::Range(range) => matrix.rows.slice(range.clone()),
                    Rows::List(list) => {
                        listed.clear();
                        listed.extend(list.iter().map(|&place| matrix.rows.get(place as usize) as u32));
                        Rows::List(&listed)
                    }
                };
                let (dense, upcoming) = matrix.numbers.tile(&rows, centres, &mut buffer);
                visit(
                    &Tile { places, dense, matrix, upcoming: Cell::new((upcoming, pass.products)) },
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
        visit: impl Fn(&Tile, &mut [f64], &mut W) + Sync,
    ) -> Result<Vec<f64>> {
        let start = || (written_zeros(pass.summed), W::default());
        let parts = self.fold(pass, start, |tile, (sums, work)| visit(tile, sums, work))?;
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
        let sparse = &*self.matrix.sparse;
        for (row, place) in self.places.iter().enumerate().take_while(|_| sparse.entries() > 0) {
            let (columns, values) = sparse.get(place);
            visit(row, columns, values);
        }
    }

    /// Each function's value at each row.
    pub fn scores(&self, parameters: &[f64], scores: &mut Vec<f64>) {
        let functions = parameters.chunks_exact(self.matrix.columns);
        scores.resize(functions.len() * self.padded(), 0.0);
        for (function, scores) in functions.zip(scores.chunks_exact_mut(self.padded())) {
            score_rows(
                self.dense,
                &function[..self.matrix.numbers.tile_width()],
                scores,
                self.share_to_fetch(),
            );
            self.each_sparse(|row, columns, values| scores[row] += sparse_dot(columns, values, function));
        }
    }

    /// Adds the rows, times each run of `factors`, to a function's worth of `sums`.
    pub fn add_rows(&self, factors: &[f64], sums: &mut [f64]) {
        for (factors, sums) in
            factors.chunks_exact(self.padded()).zip(sums.chunks_exact_mut(self.matrix.columns))
        {
            add_rows(
                self.dense,
                factors,
                &mut sums[..self.matrix.numbers.tile_width()],
                self.share_to_fetch(),
            );
            self.each_sparse(|row, columns, values| sparse_add(columns, values, factors[row], sums));
        }
    }

    /// The same with the squares of the rows' values.
    pub fn add_squares(&self, factors: &[f64], sums: &mut [f64]) {
        for (factors, sums) in
            factors.chunks_exact(self.padded()).zip(sums.chunks_exact_mut(self.matrix.columns))
        {
            add_squares(self.dense, factors, &mut sums[..self.matrix.numbers.tile_width()]);
            self.each_sparse(|row, columns, values| {
                columns
                    .iter()
                    .zip(values)
                    .for_each(|(&at, value)| sums[at as usize] += factors[row] * value * value);
            });
        }
    }
}
