//! A table read through a schema: numbers throughout, with level codes and NaN for missing.

use std::collections::BTreeMap;
use std::fmt;

use super::level::list;
use super::sparse::Csc;
use super::table::Body;
use super::{Csr, Element, Level, Rows, Table, View};
use crate::kernel::rank::Float;

pub(super) enum Recoded {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// Levels of one column that training did not see. They count as missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Unseen {
    pub column: usize,
    pub levels: Vec<Level>,
    pub(super) title: String,
}

impl fmt::Display for Unseen {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} has levels unseen in training, which count as missing: {}.",
            self.title,
            list(self.levels.iter())
        )
    }
}

pub struct Features<'a> {
    pub(super) table: &'a Table<'a>,
    /// Replaces the table's own text and categorical columns.
    pub(super) recoded: BTreeMap<usize, Recoded>,
    pub(super) unseen: Vec<Unseen>,
}

impl Features<'_> {
    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    pub fn count(&self) -> usize {
        self.table.columns()
    }

    pub fn unseen(&self) -> &[Unseen] {
        &self.unseen
    }

    /// None for a sparse feature.
    pub(crate) fn dense(&self, feature: usize) -> Option<View<'_>> {
        match self.recoded.get(&feature) {
            Some(Recoded::Single(values)) => Some(values[..].into()),
            Some(Recoded::Double(values)) => Some(values[..].into()),
            None => self.table.numbers(feature),
        }
    }

    pub(crate) fn sparse(&self) -> Option<&Csr<'_>> {
        if let Body::Sparse(sparse) = &self.table.body { Some(sparse) } else { None }
    }

    /// Whether every value is exactly an `f32`.
    pub(crate) fn fit_f32(&self) -> bool {
        let distinct = if let Body::Grid(..) = self.table.body { 0..1 } else { 0..self.count() };
        let fits = |feature| self.dense(feature).is_some_and(|view| view.dtype().fits_f32());
        distinct.clone().all(|feature| self.table.numbers(feature).is_none_or(|view| view.dtype().fits_f32()))
            && distinct.chain(self.recoded.keys().copied()).all(fits)
    }

    /// Whether [`Self::row_major`] is likely to need no copy.
    pub(crate) fn lies_by_row(&self) -> bool {
        matches!(&self.table.body, Body::Grid(first, step) if first.stride() == step * self.count() as isize)
            && !self.has_recoded()
    }

    pub(crate) fn has_recoded(&self) -> bool {
        !self.recoded.is_empty()
    }

    /// Dense rows end to end: in place if the table has them so, else copied to `buffer`.
    pub(crate) fn row_major<'b, F: Float + Element>(
        &'b self,
        rows: &Rows,
        buffer: &'b mut Vec<F>,
    ) -> &'b [F] {
        let width = self.count();
        if let (Body::Grid(first, step), Rows::Range(range)) = (&self.table.body, rows)
            && self.recoded.is_empty()
            && (first.stride() == step * width as isize || range.len() == 1)
            && let Some(values) =
                first.moved(range.start as isize * first.stride(), *step, range.len() * width).as_slice()
        {
            return values;
        }
        const BLOCK: usize = 128;
        buffer.resize(rows.len() * width, F::default());
        let mut column = [F::default(); BLOCK];
        for (rows, out) in rows.chunks(BLOCK).zip(buffer.chunks_mut(BLOCK * width)) {
            for feature in 0..width {
                self.dense(feature).expect("a dense table").read(&rows, &mut column);
                out.chunks_exact_mut(width).zip(column).for_each(|(row, value)| row[feature] = value);
            }
        }
        buffer
    }

    /// Writes a sparse row over `zeros` for the length of a call to `f`, which also learns
    /// whether any value may be missing.
    pub(crate) fn with_sparse_row<R>(
        &self,
        row: usize,
        zeros: &mut [f64],
        f: impl FnOnce(&[f64], bool) -> R,
    ) -> R {
        let sparse = self.sparse().expect("a sparse table");
        let mut has_missing = !self.recoded.is_empty();
        sparse.visit(row, |feature, value| {
            zeros[feature] += value;
            has_missing |= zeros[feature].is_nan();
        });
        for &feature in self.recoded.keys() {
            zeros[feature] = self.dense(feature).expect("recoded").value(row);
        }
        let result = f(zeros, has_missing);
        sparse.columns_in(row).for_each(|feature| zeros[feature] = 0.0);
        result
    }

    pub(super) fn by_column<'b>(&'b self, rows: Rows<'b>) -> ByColumn<'b> {
        let sparse = self.sparse().map(|sparse| sparse.transpose(&rows, |_| true));
        ByColumn { features: self, rows, sparse }
    }
}

/// Some rows of the features, to be read a column at a time.
pub(super) struct ByColumn<'a> {
    features: &'a Features<'a>,
    pub rows: Rows<'a>,
    sparse: Option<Csc>,
}

pub(super) enum Values<'a> {
    Dense(View<'a>),
    /// Each nonzero value, after its place among the rows.
    Sparse(&'a [(u32, f64)]),
}

impl Values<'_> {
    /// How many are stored.
    pub fn len(&self) -> usize {
        match self {
            Self::Dense(view) => view.len(),
            Self::Sparse(entries) => entries.len(),
        }
    }
}

impl ByColumn<'_> {
    pub fn get(&self, feature: usize) -> Values<'_> {
        let sparse = || Values::Sparse(self.sparse.as_ref().expect("dense or sparse").column(feature));
        self.features.dense(feature).map_or_else(sparse, Values::Dense)
    }

    /// What any coding of them takes: a byte for each stored value, and a little for each feature.
    pub fn least_bytes(&self) -> f64 {
        self.features.count() as f64
            * (48.0 + if self.sparse.is_some() { 0.0 } else { self.rows.len() as f64 })
    }

    /// Runs of features that make one task each. Neighbours share cache lines in a table of rows.
    pub fn batches(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let count = self.features.count();
        let size = count.div_ceil(64).min(if self.sparse.is_some() { 4096 } else { 16 });
        (0..count).step_by(size).map(move |start| start..count.min(start + size))
    }
}
