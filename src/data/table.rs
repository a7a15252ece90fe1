//! A user's table, borrowed as it is.

use serde::{Deserialize, Serialize};

use super::{Csr, Element, Level, View};
use crate::Result;
use crate::error::ensure;

/// What the values of a coded column are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coding {
    /// Plain text, which may turn out to hold numbers.
    Text,
    Category,
    /// Categories in the order of their codes.
    Ordered,
}

pub enum Column<'a> {
    /// NaN is missing.
    Numbers(View<'a>),
    /// Each code is an index into `values`. Any other code, such as -1, is missing.
    Coded { codes: View<'a>, values: Vec<Level>, coding: Coding },
}

pub(super) enum Body<'a> {
    /// The first column, and the bytes from each column to the next.
    Grid(View<'a>, isize),
    Columns(Vec<Column<'a>>),
    Sparse(Csr<'a>),
}

pub struct Table<'a> {
    pub(super) body: Body<'a>,
    rows: usize,
    columns: usize,
    names: Vec<String>,
}

impl<'a> Table<'a> {
    /// Rows of `columns` values, end to end.
    pub fn from_rows<T: Element>(values: &'a [T], columns: usize) -> Result<Self> {
        ensure!(
            columns > 0 && values.len().is_multiple_of(columns),
            "{} values do not make whole rows of {columns} columns.",
            values.len()
        );
        let size = size_of::<T>() as isize;
        let first = View::from(values).moved(0, size * columns as isize, values.len() / columns);
        Ok(Self::from_grid(first, size, columns))
    }

    /// Columns like `first`, each `step` bytes after the one before.
    pub fn from_grid(first: View<'a>, step: isize, columns: usize) -> Self {
        Self { body: Body::Grid(first, step), rows: first.len(), columns, names: Vec::new() }
    }

    pub fn from_columns(columns: Vec<Column<'a>>) -> Result<Self> {
        let len = |(Column::Numbers(view) | Column::Coded { codes: view, .. }): &Column| view.len();
        let rows = columns.first().map_or(0, len);
        for (index, column) in columns.iter().enumerate() {
            ensure!(len(column) == rows, "Column {index} has {} rows but column 0 has {rows}.", len(column));
        }
        Ok(Self { rows, columns: columns.len(), body: Body::Columns(columns), names: Vec::new() })
    }

    pub fn from_sparse(sparse: Csr<'a>) -> Self {
        Self { rows: sparse.rows(), columns: sparse.columns, body: Body::Sparse(sparse), names: Vec::new() }
    }

    /// Names the columns in messages.
    pub fn named(self, names: Vec<String>) -> Self {
        Self { names, ..self }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// How a message refers to a column.
    pub fn title(&self, column: usize) -> String {
        self.names.get(column).map_or_else(|| format!("Column {column}"), |name| format!("Column '{name}'"))
    }

    /// None for a sparse or a coded column.
    pub(super) fn numbers(&self, column: usize) -> Option<View<'a>> {
        match &self.body {
            Body::Grid(first, step) => Some(first.moved(step * column as isize, first.stride(), self.rows)),
            Body::Columns(columns) => match columns[column] {
                Column::Numbers(view) => Some(view),
                Column::Coded { .. } => None,
            },
            Body::Sparse(_) => None,
        }
    }

    pub(super) fn coded(&self) -> impl Iterator<Item = usize> {
        let columns = if let Body::Columns(columns) = &self.body { &columns[..] } else { &[] };
        (0..columns.len()).filter(|&column| matches!(columns[column], Column::Coded { .. }))
    }
}
