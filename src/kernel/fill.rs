//! Fills boosting's histograms from gradients and bins.
//!
//! Invariant: every layout adds the same integers for a row, so dense and sparse columns,
//! and any division of the rows, give the same cells.

use std::ops::Range;

use fearless_simd::{i64x2, prelude::*};

use super::cells::Cell;
use super::keys::{gather, highest};
use super::memory::{prefetch, prefetch_far};
use super::quantize::{NARROW_CAPACITY, Pair, Quantizer};

/// Rows whose bins are copied at once, for the later tiles to read in order.
const STEP: usize = NARROW_CAPACITY / 4;
/// Columns filled in one pass. Their cells must stay in L1.
const TILE: usize = 12;
/// How many rows ahead the first tile fetches.
const AHEAD: usize = 96;
pub const MAX_PANEL: usize = 32;
/// Rows are read in whole vectors, so this many spare bytes must follow a panel.
pub const PANEL_SLACK: usize = MAX_PANEL;

/// Rows of byte bins, `stride` apart, and the cells that each column's bins stand for.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub bins: &'a [u8],
    pub stride: usize,
    pub cells: &'a [Range<usize>],
}

/// The spare cells keep the same bin of different columns out of the same cache set.
type Column<C> = [C; 256 + 8];

/// One worker's memory for filling cells of one width. They are clear after a flush.
pub struct Workspace<C> {
    columns: Vec<Column<C>>,
    /// The rows added since then.
    held: usize,
    stats: Vec<C>,
    /// A step's rows of bins, and one spare.
    bins: Vec<[u8; MAX_PANEL]>,
}

impl<C: Addend> Default for Workspace<C> {
    fn default() -> Self {
        Self {
            columns: vec![[C::default(); _]; MAX_PANEL],
            held: 0,
            stats: vec![C::default(); STEP],
            bins: vec![[0; _]; STEP + 1],
        }
    }
}

impl<C: Addend> Workspace<C> {
    /// Moves what it holds of each column to that column's `cells` in `out`.
    #[inline(always)]
    pub fn flush<S: Simd>(
        &mut self,
        simd: S,
        cells: &[Range<usize>],
        quantizer: &Quantizer,
        out: &mut [Cell],
    ) {
        if std::mem::take(&mut self.held) > 0 {
            for (column, cells) in self.columns.iter_mut().zip(cells) {
                C::flush(simd, quantizer, column, &mut out[cells.clone()]);
            }
        }
    }
}

/// A row's statistics, and a cell that sums them: narrow or wide.
pub trait Addend: Copy + Default {
    const CAPACITY: usize;
    fn add_to<S: Simd>(self, simd: S, cell: &mut Self);
    /// Adds the first of `cells` to `out` and clears them.
    fn flush<S: Simd>(simd: S, quantizer: &Quantizer, cells: &mut [Self], out: &mut [Cell]);
}

impl Addend for u64 {
    const CAPACITY: usize = 4 * STEP;

    #[inline(always)]
    fn add_to<S: Simd>(self, _: S, cell: &mut Self) {
        *cell = cell.wrapping_add(self);
    }

    #[inline(always)]
    fn flush<S: Simd>(simd: S, quantizer: &Quantizer, cells: &mut [Self], out: &mut [Cell]) {
        quantizer.unpack(simd, cells, out);
    }
}

impl Addend for Cell {
    const CAPACITY: usize = usize::MAX;

    #[inline(always)]
    fn add_to<S: Simd>(self, simd: S, cell: &mut Self) {
        cell.add(i64x2::simd_from(simd, self.0));
    }

    #[inline(always)]
    fn flush<S: Simd>(_: S, _: &Quantizer, cells: &mut [Self], out: &mut [Cell]) {
        out.iter_mut().zip(cells).for_each(|(out, cell)| *out += std::mem::take(cell));
    }
}

/// Runs the body with a constant for a tile's width.
macro_rules! with_width {
    ($width:expr, $name:ident => $body:expr) => {
        with_width!($width, $name => $body, 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($width:expr, $name:ident => $body:expr, $($columns:literal)+) => {
        match $width {
            $($columns => {
                const $name: usize = $columns;
                $body
            })+
            _ => unreachable!("a tile has 1 to {TILE} columns"),
        }
    };
}

#[inline(always)]
fn add_row<S: Simd, C: Addend, const COLUMNS: usize>(
    simd: S,
    bins: &[u8; TILE],
    stat: C,
    cells: &mut [Column<C>; COLUMNS],
) {
    // The loop is bound by memory operations, so four bins share one load.
    for (four, columns) in bins.as_chunks::<4>().0.iter().zip(cells.chunks_mut(4)) {
        let four = u32::from_le_bytes(*four);
        for (byte, column) in columns.iter_mut().enumerate() {
            stat.add_to(simd, &mut column[usize::from((four >> (8 * byte)) as u8)]);
        }
    }
}

/// Adds `count` rows to the first tile. For later tiles, copies their statistics and `COPY`
/// bytes of their bins; more would reach into a cache line that was not fetched.
///
/// # Safety
/// `stats` and the panel, with its slack, must hold each of `rows`.
#[inline(always)]
unsafe fn add_first<S: Simd, C: Addend, const COLUMNS: usize, const COPY: usize>(
    simd: S,
    panel: Panel,
    (rows, count): (&[u32], usize),
    stats: &[C],
    work: &mut Workspace<C>,
) {
    let cells = work.columns.first_chunk_mut::<COLUMNS>().expect("a whole panel");
    let (copied_bins, copied, bins) =
        (&mut work.bins[..count], &mut work.stats[..count], panel.bins.as_ptr());
    // The hardware foresees rows that are close together.
    let scattered = rows[count - 1].wrapping_sub(rows[0]) as usize > count + count / 2;
    let ahead = if scattered { &rows[AHEAD.min(rows.len())..] } else { &[] };
    let (rows, ahead) = (&rows[..count], &ahead[..ahead.len().min(count)]);
    // A closure here would be compiled without the caller's instruction set, unless inlined.
    macro_rules! add {
        ($place:expr, $row:expr) => {
            // SAFETY: the caller's promise, and the place is under `count`.
            unsafe {
                let (bins, stat) =
                    (bins.add($row as usize * panel.stride), *stats.get_unchecked($row as usize));
                if COPY > 0 {
                    *copied.get_unchecked_mut($place) = stat;
                    copied_bins.get_unchecked_mut($place)[..COPY]
                        .copy_from_slice(&*bins.cast::<[u8; COPY]>());
                }
                add_row(simd, &*bins.cast(), stat, cells);
            }
        };
    }
    for (place, (&row, &coming)) in rows.iter().zip(ahead).enumerate() {
        prefetch(bins.wrapping_add(coming as usize * panel.stride));
        prefetch(stats.as_ptr().wrapping_add(coming as usize));
        add!(place, row);
    }
    for (place, &row) in (ahead.len()..).zip(&rows[ahead.len()..]) {
        add!(place, row);
    }
}

/// Adds `count` copied rows to the tile at column `first`, and fetches the `next` rows of an array.
#[inline(always)]
fn add_later<S: Simd, C: Addend, const COLUMNS: usize>(
    simd: S,
    first: usize,
    count: usize,
    next: &[u32],
    (array, size): (*const u8, usize),
    work: &mut Workspace<C>,
) {
    let cells = work.columns[first..].first_chunk_mut::<COLUMNS>().expect("a whole panel");
    let (bins, stats) = (work.bins.as_flattened()[first..].as_chunks::<MAX_PANEL>().0, &work.stats[..count]);
    for ((bins, &stat), &coming) in bins.iter().zip(stats).zip(next) {
        prefetch_far(array.wrapping_add(coming as usize * size));
        add_row(simd, bins.first_chunk().expect("a tile"), stat, cells);
    }
    for (bins, &stat) in bins[next.len()..].iter().zip(&stats[next.len()..]) {
        add_row(simd, bins.first_chunk().expect("a tile"), stat, cells);
    }
}

/// Adds `rows` to the cells in `out`, which are whole once `work` has been flushed.
#[inline(always)]
pub fn fill_panel<S: Simd, C: Addend>(
    simd: S,
    panel: Panel,
    mut rows: &[u32],
    stats: &[C],
    quantizer: &Quantizer,
    work: &mut Workspace<C>,
    out: &mut [Cell],
) {
    let width = panel.cells.len();
    let bytes = stats.len().saturating_mul(panel.stride).saturating_add(PANEL_SLACK);
    assert!(width <= panel.stride.min(MAX_PANEL) && bytes <= panel.bins.len());
    let third = if width <= 2 * TILE { width } else { (TILE + width).div_ceil(2) };

    while !rows.is_empty() {
        let step = (rows, rows.len().min(STEP));
        if work.held + step.1 > C::CAPACITY {
            work.flush(simd, panel.cells, quantizer, out);
        }
        work.held += step.1;
        assert!((highest(simd, &rows[..step.1]) as usize) < stats.len());
        if width <= TILE {
            // SAFETY: the assertions above.
            with_width!(width, WIDTH => unsafe { add_first::<S, C, WIDTH, 0>(simd, panel, step, stats, work) });
        } else {
            // SAFETY: likewise.
            unsafe {
                if width <= 16 {
                    add_first::<S, C, TILE, 16>(simd, panel, step, stats, work)
                } else {
                    add_first::<S, C, TILE, MAX_PANEL>(simd, panel, step, stats, work)
                }
            };
            // These passes read only the cache, so they fetch the next step's bins and statistics.
            let next = &rows[step.1..rows.len().min(2 * step.1)];
            let fetches = [(panel.bins.as_ptr(), panel.stride), (stats.as_ptr().cast(), size_of::<C>())];
            for (columns, fetch) in [TILE..third, third..width]
                .into_iter()
                .zip(fetches)
                .filter(|(columns, _)| !columns.is_empty())
            {
                with_width!(columns.len(), WIDTH => add_later::<S, C, WIDTH>(simd, columns.start, step.1, next, fetch, work));
            }
        }
        rows = &rows[step.1..];
    }
}

/// The same for rows so few that emptying a workspace would take longer than adding them.
#[inline(always)]
pub fn fill_directly<S: Simd>(
    simd: S,
    panel: Panel,
    rows: &[u32],
    pairs: &[Pair],
    quantizer: &Quantizer,
    out: &mut [Cell],
) {
    for &row in rows {
        let stat = quantizer.cell(pairs[row as usize]);
        for (cells, &bin) in panel.cells.iter().zip(&panel.bins[row as usize * panel.stride..]) {
            stat.add_to(simd, &mut out[cells.start + usize::from(bin)]);
        }
    }
}

/// Adds `rows` to `out`. Each row has a bin in `bins` for each column, whose first cell is in `starts`.
#[inline(always)]
pub fn fill_words<S: Simd>(
    simd: S,
    (bins, starts): (&[u16], &[usize]),
    rows: &[u32],
    pairs: &[Pair],
    quantizer: &Quantizer,
    work: &mut Workspace<Cell>,
    out: &mut [Cell],
) {
    const ROWS: usize = 256;
    let mut gathered = [[0.0; 2]; ROWS];
    for rows in rows.chunks(ROWS) {
        gather(simd, pairs, rows, &mut gathered, |pair| pair);
        quantizer.cells(simd, &gathered[..rows.len()], &mut work.stats);
        for (column, &start) in starts.iter().enumerate() {
            let (bins, out) = (&bins[column..], &mut out[start..]);
            for (&row, stat) in rows.iter().zip(&work.stats) {
                stat.add_to(simd, &mut out[usize::from(bins[row as usize * starts.len()])]);
            }
        }
    }
}

/// For each row, the cells that it falls in: `cells[starts[row]..starts[row + 1]]`.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub starts: &'a [usize],
    pub cells: &'a [u32],
}

/// Adds `rows` to `out` and returns their total.
#[inline(always)]
pub fn fill_listed<S: Simd>(
    simd: S,
    listed: Listed,
    rows: &[u32],
    pairs: &[Pair],
    quantizer: &Quantizer,
    out: &mut [Cell],
) -> Cell {
    let mut total = Cell::default();
    for &row in rows {
        let row = row as usize;
        let stat = quantizer.cell(pairs[row]);
        for &cell in &listed.cells[listed.starts[row]..listed.starts[row + 1]] {
            stat.add_to(simd, &mut out[cell as usize]);
        }
        total += stat;
    }
    total
}
