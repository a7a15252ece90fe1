//! Sparse tables. An absent entry is 0, and repeated entries add up.

use std::ops::Range;

use super::{Element, Rows, View};
use crate::error::ensure;
use crate::{Result, dispatch};

#[derive(Clone, Copy)]
pub enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

impl Indices<'_> {
    fn len(self) -> usize {
        match self {
            Self::I32(indices) => indices.len(),
            Self::I64(indices) => indices.len(),
        }
    }

    /// A negative index becomes a huge one.
    #[inline(always)]
    fn get(self, at: usize) -> usize {
        match self {
            Self::I32(indices) => indices[at] as usize,
            Self::I64(indices) => indices[at] as usize,
        }
    }
}

/// Compressed sparse rows. A row's entries may come in any order.
#[derive(Clone, Copy)]
pub struct Csr<'a> {
    starts: Indices<'a>,
    indices: Indices<'a>,
    values: View<'a>,
    pub(super) columns: usize,
}

impl<'a> Csr<'a> {
    pub fn new(starts: Indices<'a>, indices: Indices<'a>, values: View<'a>, columns: usize) -> Result<Self> {
        let remedy = "Rebuild the sparse matrix";
        let ascending = starts.len() > 0 && (0..starts.len()).map(|row| starts.get(row)).is_sorted();
        ensure!(ascending, "The row pointers of X do not ascend. {remedy}.");
        let entries = starts.get(starts.len() - 1);
        ensure!(
            entries <= indices.len().min(values.len()),
            "The row pointers of X run past its entries. {remedy}."
        );
        let highest = match indices {
            Indices::I32(indices) => {
                dispatch!(_ => indices[..entries].iter().fold(0, |highest, &index| highest.max(index as u32)))
                    as i32 as usize
            }
            Indices::I64(_) => (0..entries).map(|at| indices.get(at)).max().unwrap_or(0),
        };
        ensure!(
            entries == 0 || highest < columns,
            "X has {columns} columns but an entry in column {}. {remedy}.",
            highest as isize
        );
        Ok(Self { starts, indices, values, columns })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    fn entries(&self, row: usize) -> Range<usize> {
        self.starts.get(row)..self.starts.get(row + 1)
    }

    #[inline(always)]
    pub fn columns_in(&self, row: usize) -> impl Iterator<Item = usize> {
        self.entries(row).map(|at| self.indices.get(at))
    }

    /// Whether a row's columns ascend, so that none is repeated.
    #[inline(always)]
    pub(super) fn ascends(&self, row: usize) -> bool {
        fn rises<T: Ord>(all: &[T]) -> bool {
            all.iter().zip(all.get(1..).unwrap_or_default()).fold(true, |rises, (a, b)| rises & (a < b))
        }
        match self.indices {
            Indices::I32(indices) => rises(&indices[self.entries(row)]),
            Indices::I64(indices) => rises(&indices[self.entries(row)]),
        }
    }

    #[inline(always)]
    pub fn visit(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        #[inline(always)]
        fn in_place<T: Element>(indices: &[i32], values: &[T], mut visit: impl FnMut(usize, f64)) {
            indices.iter().zip(values).for_each(|(&column, value)| visit(column as usize, value.to_f64()));
        }
        let entries = self.entries(row);
        if let Indices::I32(indices) = self.indices {
            let indices = &indices[entries.clone()];
            if let Some(values) = self.values.as_slice::<f64>() {
                return in_place(indices, &values[entries], visit);
            } else if let Some(values) = self.values.as_slice::<f32>() {
                return in_place(indices, &values[entries], visit);
            }
        }
        let first = entries.start;
        self.values.all(&Rows::Range(entries), |place, value| {
            visit(self.indices.get(first + place), value);
            true
        });
    }

    /// The columns for which `keep` holds. Rows are numbered by their place in `rows`.
    pub(super) fn transpose(&self, rows: &Rows, keep: impl Fn(usize) -> bool) -> Csc {
        let mut starts = vec![0; self.columns + 1];
        for column in rows.iter().flat_map(|row| self.columns_in(row)).filter(|&column| keep(column)) {
            starts[column + 1] += 1;
        }
        (0..self.columns).for_each(|column| starts[column + 1] += starts[column]);
        let (mut ends, mut entries) = (starts.clone(), vec![(0, 0.0); starts[self.columns]]);
        for (place, row) in rows.iter().enumerate() {
            self.visit(row, |column, value| {
                let end = &mut ends[column];
                if *end > starts[column] && entries[*end - 1].0 == place as u32 {
                    entries[*end - 1].1 += value;
                    *end -= usize::from(entries[*end - 1].1 == 0.0);
                } else if value != 0.0 && keep(column) {
                    entries[*end] = (place as u32, value);
                    *end += 1;
                }
            });
        }
        Csc { starts, ends, entries }
    }
}

/// Compressed sparse columns: for each, its nonzero values in order of row.
pub(super) struct Csc {
    starts: Vec<usize>,
    ends: Vec<usize>,
    entries: Vec<(u32, f64)>,
}

impl Csc {
    pub fn column(&self, column: usize) -> &[(u32, f64)] {
        &self.entries[self.starts[column]..self.ends[column]]
    }
}
