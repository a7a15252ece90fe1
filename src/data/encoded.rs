//! A table read as terms: its dense numbers a tile at a time, and all else as a row's entries.

use super::table::Body;
use super::{Csr, Element, Features, Rows, Table, Terms, View};
use crate::kernel::memory::prefetch_far;
use crate::kernel::rank::Float;
use crate::kernel::tile::{LANES, Upcoming, centre_columns, centre_rows};
use crate::{Error, dispatch};

/// Sums of squares of numbers up to this size cannot overflow.
pub const LARGEST_NUMBER: f64 = 1e100;

/// How far a table of columns is fetched ahead.
const COLUMNS_AHEAD: usize = 8;
/// The same for scattered rows.
const ROWS_AHEAD: usize = 8;

pub(super) enum Source<'a> {
    /// Rows with their values side by side, and the values from one row to the next.
    Single(&'a [f32], usize),
    Double(&'a [f64], usize),
    Owned(Vec<f64>),
    Columns(Vec<View<'a>>),
}

impl<'a> Source<'a> {
    /// The whole table, if each row's floats lie side by side.
    pub fn by_rows(table: &Table<'a>) -> Option<Self> {
        let single = grid(table).map(|(values, stride)| Self::Single(values, stride));
        single.or_else(|| grid(table).map(|(values, stride)| Self::Double(values, stride)))
    }
}

fn grid<'a, T: Element>(table: &Table<'a>) -> Option<(&'a [T], usize)> {
    let Body::Grid(first, step) = &table.body else { return None };
    let bytes = usize::try_from(first.stride()).ok().filter(|bytes| bytes.is_multiple_of(size_of::<T>()))?;
    let stride = bytes / size_of::<T>();
    let len = first.len().checked_sub(1)? * stride + table.columns();
    Some((first.moved(0, *step, len).as_slice()?, stride))
}

/// Dense numeric columns. Their tiles have at least one more column, which is 0 before centring.
pub(crate) struct Numbers<'a> {
    pub(super) source: Source<'a>,
    /// Each column's term.
    pub terms: Vec<usize>,
    /// What stands in for each column's missing values, if anything does.
    pub(super) fills: Vec<f64>,
}

/// Working memory for [`Numbers::tile`].
#[derive(Default)]
pub(crate) struct TileBuffer {
    tile: Vec<f64>,
    columns: Vec<f64>,
    /// How many loops over each tile will share in fetching the next.
    loops: usize,
}

impl TileBuffer {
    pub fn for_loops(loops: usize) -> Self {
        Self { loops, ..Self::default() }
    }
}

impl Numbers<'_> {
    /// From rows of one value for each term, end to end.
    pub fn owned(values: Vec<f64>, terms: Vec<usize>) -> Self {
        Self { source: Source::Owned(values), terms, fills: Vec::new() }
    }

    pub fn width_for(terms: usize) -> usize {
        (terms + 1).next_multiple_of(LANES)
    }

    pub fn tile_width(&self) -> usize {
        Self::width_for(self.terms.len())
    }

    /// How many rows make a tile that is quick to read and to use.
    pub fn tile_rows(&self) -> usize {
        let rows = |values: usize| (values / self.tile_width()).clamp(1, 128).next_multiple_of(LANES);
        // A column is read in runs, which must be long.
        if matches!(self.source, Source::Columns(_)) { rows(1 << 15) } else { rows(1 << 11) }
    }

    /// The values of `rows` less `centres`, then rows of zeros up to a multiple of four; and what
    /// is left to fetch of the rows after them.
    pub fn tile<'b>(
        &self,
        rows: &Rows,
        centres: &[f64],
        buffer: &'b mut TileBuffer,
    ) -> (&'b [f64], Upcoming) {
        let (width, padded) = (self.tile_width(), rows.len().next_multiple_of(LANES));
        let TileBuffer { tile, columns, loops } = buffer;
        tile.resize(padded * width + LANES, 0.0);
        let aligned = tile.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
        let tile = &mut tile[aligned..][..padded * width];
        let upcoming = match &self.source {
            Source::Single(values, stride) => self.copy_rows((values, *stride), rows, centres, tile, *loops),
            Source::Double(values, stride) => self.copy_rows((values, *stride), rows, centres, tile, *loops),
            Source::Owned(values) => self.copy_rows((values, self.terms.len()), rows, centres, tile, *loops),
            Source::Columns(views) => {
                columns.resize(LANES * padded, 0.0);
                for first in (0..width).step_by(LANES) {
                    for (column, out) in (first..).zip(columns.chunks_exact_mut(padded)) {
                        match views.get(column) {
                            Some(view) => {
                                // The processor does not foresee the jump from one column to another.
                                let (first, len) = (rows.get(0), rows.get(rows.len() - 1) + 1 - rows.get(0));
                                let ahead = column + views.len().min(COLUMNS_AHEAD);
                                let first = first + ahead / views.len() * len;
                                views[ahead % views.len()].prefetch(first..first + len, 16 * padded);
                                view.read(rows, out);
                            }
                            None => out.fill(0.0),
                        }
                    }
                    centre_columns(columns, centres, first, tile);
                }
                Upcoming::default()
            }
        };
        tile[rows.len() * width..].fill(0.0);
        if !self.fills.is_empty() {
            dispatch!(_ => for row in tile.chunks_exact_mut(width) {
                for ((value, fill), centre) in row.iter_mut().zip(&self.fills).zip(centres) {
                    *value = if value.is_nan() { fill - centre } else { *value };
                }
            });
        }
        (tile, upcoming)
    }

    fn copy_rows<F: Float>(
        &self,
        (values, stride): (&[F], usize),
        rows: &Rows,
        centres: &[f64],
        tile: &mut [f64],
        loops: usize,
    ) -> Upcoming {
        // Scattered rows are not worth fetching everything between them.
        let (first, next) = (rows.get(0), rows.get(rows.len() - 1) + 1);
        let span = Some((next - first) * stride).filter(|&span| span <= 2 * tile.len()).unwrap_or(0);
        let mut upcoming = Upcoming::new(values.as_ptr().wrapping_add(next * stride), span);
        let (source, own) = ((values, self.terms.len()), upcoming.take(loops + 1));
        dispatch!(simd => match rows {
            Rows::Range(range) => centre_rows(simd, source, range.clone().map(|row| row * stride), own, centres, tile),
            Rows::List(list) => {
                let start = |(at, &row): (usize, &u32)| {
                    if let Some(&later) = list.get(at + ROWS_AHEAD).filter(|_| span == 0) {
                        let later = values.as_ptr().wrapping_add(later as usize * stride);
                        (0..=source.1.min(64)).step_by(8).for_each(|at| prefetch_far(later.wrapping_add(at)));
                    }
                    row as usize * stride
                };
                centre_rows(simd, source, list.iter().enumerate().map(start), own, centres, tile);
            }
        });
        upcoming
    }
}

pub(crate) struct Encoded<'a> {
    pub terms: &'a Terms,
    features: &'a Features<'a>,
    /// The codes of each categorical feature.
    codes: Vec<View<'a>>,
    /// The values of each flagged feature of a dense table.
    flagged: Vec<View<'a>>,
}

impl<'a> Encoded<'a> {
    /// `features` must be bound to the schema of `terms`.
    pub fn new(terms: &'a Terms, features: &'a Features<'a>) -> Self {
        let codes =
            terms.factors.iter().map(|factor| features.dense(factor.feature).expect("recoded")).collect();
        let flagged = terms.flagged.iter().filter_map(|&feature| features.dense(feature)).collect();
        Self { terms, features, codes, flagged }
    }

    pub fn table(&self) -> &'a Table<'a> {
        self.features.table
    }

    pub fn is_sparse(&self) -> bool {
        self.features.sparse().is_some()
    }

    /// Whether [`Self::entries`] has anything to give.
    pub fn has_entries(&self) -> bool {
        self.is_sparse() || !self.codes.is_empty() || !self.flagged.is_empty()
    }

    /// The terms of [`Self::numbers`], unless the table is sparse.
    pub fn dense_terms(&self) -> Option<Vec<usize>> {
        (!self.is_sparse()).then(|| self.numbers().terms)
    }

    /// The numeric columns of a dense table, in place. A sparse table has none.
    pub fn numbers(&self) -> Numbers<'a> {
        let dense = 0..if self.is_sparse() { 0 } else { self.features.count() };
        let numeric = || dense.clone().filter(|&feature| self.terms.schema.levels(feature).is_none());
        let columns =
            || Source::Columns(numeric().filter_map(|feature| self.features.dense(feature)).collect());
        Numbers {
            source: Source::by_rows(self.features.table)
                .filter(|_| self.codes.is_empty())
                .unwrap_or_else(columns),
            terms: numeric().map(|feature| self.terms.first_of(feature)).collect(),
            fills: self
                .terms
                .fills
                .iter()
                .flat_map(|fills| numeric().map(|feature| fills[feature]))
                .collect(),
        }
    }

    /// Calls `visit` with the term and value of each of a row's entries that is not among the
    /// [`Self::numbers`]. A term may come more than once, and its values then add up.
    #[inline(always)]
    pub fn entries(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let terms = self.terms;
        match self.features.sparse() {
            Some(sparse) if terms.factors.is_empty() && terms.fills.is_none() => {
                sparse.visit(row, &mut visit)
            }
            Some(sparse) => visit_with_whole_gaps(sparse, row, |feature, value| match &terms.fills {
                _ if terms.schema.levels(feature).is_some() => {}
                Some(fills) if value.is_nan() => {
                    visit(terms.first_of(feature), fills[feature]);
                    if let Ok(flag) = terms.flagged.binary_search(&feature) {
                        visit(terms.first_flag() + flag, 1.0);
                    }
                }
                _ => visit(terms.first_of(feature), value),
            }),
            None => {}
        }
        for (factor, codes) in terms.factors.iter().zip(&self.codes) {
            if let Some(term) = factor.term(codes.value(row)) {
                visit(term, 1.0);
            }
        }
        for (flag, values) in self.flagged.iter().enumerate() {
            if values.value(row).is_nan() {
                visit(terms.first_flag() + flag, 1.0);
            }
        }
    }

    /// Names the first number in `rows` that a linear model cannot use.
    pub fn bad_number(&self, rows: &Rows) -> Option<Error> {
        let is_bad = |feature, value: f64| {
            (value.abs() > LARGEST_NUMBER || value.is_nan() && self.terms.fills.is_none())
                && self.terms.schema.levels(feature).is_none()
        };
        let in_row = |row| {
            let mut found = None;
            let mut visit =
                |feature, value| found = found.or(is_bad(feature, value).then_some((row, feature, value)));
            match self.features.sparse() {
                Some(sparse) => sparse.visit(row, visit),
                None => (0..self.features.count()).for_each(|feature| {
                    visit(feature, self.features.dense(feature).expect("dense").value(row))
                }),
            }
            found
        };
        let (row, feature, value) = rows.iter().find_map(in_row)?;
        let title = self.features.table.title(feature);
        Some(Error::Invalid(if value.is_nan() {
            format!(
                "{title} contains NaN (first at row {row}), but a linear model needs every number. Fit with \
                 missing=\"indicator\", which fills in the mean and adds a flag, or fill or drop those rows."
            )
        } else {
            format!(
                "{title} contains {value:e} (first at row {row}), but a linear model needs finite numbers, up to \
                 {LARGEST_NUMBER:e} in size. Replace those values or drop the rows."
            )
        }))
    }
}

/// Visits a sparse row. Repeated entries with a missing one among them are one missing value.
#[inline(always)]
fn visit_with_whole_gaps(sparse: &Csr, row: usize, mut visit: impl FnMut(usize, f64)) {
    if sparse.ascends(row) {
        return sparse.visit(row, visit);
    }
    let mut gaps = Vec::new();
    sparse.visit(row, |feature, value| gaps.extend(value.is_nan().then_some((feature, false))));
    gaps.sort_unstable();
    gaps.dedup();
    sparse.visit(row, |feature, value| {
        let gap = gaps.binary_search_by_key(&feature, |gap| gap.0);
        if !gap.is_ok_and(|at| !value.is_nan() || std::mem::replace(&mut gaps[at].1, true)) {
            visit(feature, value);
        }
    });
}
