//! Fills boosting's histograms from gradients and bins.
//!
//! Invariant: every layout adds the same integers for a row, so dense and sparse columns,
//! and any division of the rows, give the same cells.

use fearless_simd::{f32x8, f32x16, i32x8, i64x2, prelude::*, u64x4};

use super::cells::Cell;
use super::keys::gather;
use super::math::{larger, round, scale_under};
use super::prefetch;

/// Rows gathered at once. Their bins must stay in L2 while each tile passes over them.
const STEP: usize = 1016;
/// A narrow cell counts to 4095, so it is emptied after this many steps.
const STEPS_BETWEEN_FLUSHES: usize = 4;
const NARROW_COUNT_BITS: u32 = 12;
/// Columns filled in one pass; their cells must stay in L1.
const TILE: usize = 10;
pub const MAX_PANEL: usize = 32;

/// A row's hessian, then its gradient.
pub type Pair = [f32; 2];

/// The largest and the total size of the hessians and of the gradients.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub largest: [f64; 2],
    pub total: [f64; 2],
}

/// Turns hessians and gradients into integers. No hessian rounds to zero.
#[derive(Clone, Copy, Debug)]
pub struct Quantizer {
    /// Powers of two, for the hessian and for the gradient.
    pub scales: [f64; 2],
    pub count_bits: u32,
    /// In a 64-bit cell, the bit at which the gradient starts; None if rows need 128 bits.
    narrow: Option<u32>,
}

impl Quantizer {
    /// Keeps all that a [`Cell`] can hold of `rows` rows.
    pub fn wide(extent: &Extent, rows: usize) -> Self {
        let count_bits = rows.ilog2() + 1;
        let scales =
            [scale_under(extent.total[0], Cell::weight_bits(count_bits)), scale_under(extent.total[1], 50)];
        Self { scales, count_bits, narrow: None }
    }

    /// Packs a row in 64 bits, unless rounding would then eat a typical row's signal.
    pub fn narrow(extent: &Extent, rows: usize) -> Option<Self> {
        let equal_hessians = extent.total[0] == extent.largest[0] * rows as f64;
        let unit_hessians = equal_hessians && (extent.largest[0] * scale_under(extent.largest[0], 1)) == 1.0;
        let (bits, gradient_start) = if unit_hessians { ([1, 19], 32) } else { ([13, 14], 37) };
        let scales = [0, 1].map(|half| scale_under(extent.largest[half], bits[half]));
        let precise = |half: usize| extent.total[half] * scales[half] >= 128.0 * rows as f64;
        let count_bits = rows.ilog2() + 1;
        let fits =
            count_bits + bits[0] <= Cell::weight_bits(count_bits) && scales.iter().all(|&scale| scale < 1e30);
        (fits && (unit_hessians || precise(0)) && precise(1)).then_some(Self {
            scales,
            count_bits,
            narrow: Some(gradient_start),
        })
    }

    #[inline(always)]
    pub fn integers(&self, pair: Pair) -> [i64; 2] {
        [round(larger(f64::from(pair[0]) * self.scales[0], 1.0)), round(f64::from(pair[1]) * self.scales[1])]
    }

    #[inline(always)]
    pub fn cell(&self, pair: Pair) -> Cell {
        let [hessian, gradient] = self.integers(pair);
        Cell::new(gradient, hessian, 1, self.count_bits)
    }

    #[inline(always)]
    fn pack<S: Simd>(
        &self,
        simd: S,
        gradient_start: u32,
        pairs: &[Pair; STEP],
        out: &mut [u64; STEP],
        len: usize,
    ) {
        let scales = f32x8::from_fn(simd, |lane| self.scales[lane % 2] as f32);
        let floors = f32x8::from_fn(simd, |lane| [1.0, f32::MIN][lane % 2]);
        let shifts = i32x8::from_fn(simd, |lane| [NARROW_COUNT_BITS, gradient_start - 32][lane % 2] as i32);
        let ones = i32x8::from_fn(simd, |lane| [1, 0][lane % 2]);
        let fours = pairs.as_flattened().as_chunks::<8>().0.iter().zip(out.as_chunks_mut::<4>().0);
        for (four, out) in fours.take(len.div_ceil(4)) {
            let rounded: i32x8<S> =
                (f32x8::simd_from(simd, *four) * scales).max(floors).round_ties_even().to_int();
            *out = ((rounded << shifts) | ones).bitcast::<u64x4<S>>().into();
        }
    }

    #[inline(always)]
    fn unpack(&self, gradient_start: u32, packed: u64) -> Cell {
        // The bias turns a signed shift, which AVX2 lacks, into an unsigned one.
        let gradient = ((packed ^ 1 << 63) >> gradient_start) as i64 - (1 << (63 - gradient_start));
        let hessian = (packed & ((1 << gradient_start) - 1)) >> NARROW_COUNT_BITS;
        Cell::new(gradient, hessian as i64, (packed & ((1 << NARROW_COUNT_BITS) - 1)) as i64, self.count_bits)
    }
}

/// One worker's memory for filling. Its cells are clear between calls.
pub struct Workspace {
    pairs: Box<[Pair; STEP]>,
    narrow_rows: Box<[u64; STEP]>,
    wide_rows: Box<[Cell; STEP]>,
    narrow: Vec<Column<u64>>,
    wide: Vec<Column<Cell>>,
}

/// The spare cells keep the same bin of different columns out of the same cache set.
type Column<C> = [C; 256 + 8];

impl Default for Workspace {
    fn default() -> Self {
        Self {
            pairs: Box::new([[0.0; 2]; STEP]),
            narrow_rows: Box::new([0; STEP]),
            wide_rows: Box::new([Cell::default(); STEP]),
            narrow: vec![[0; _]; MAX_PANEL],
            wide: vec![[Cell::default(); _]; MAX_PANEL],
        }
    }
}

/// Rows of byte bins, and how many cells each column has.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub bins: &'a [u8],
    pub cells: &'a [usize],
}

trait Addend: Copy {
    fn add_to<S: Simd>(self, simd: S, cell: &mut Self);
}

impl Addend for u64 {
    #[inline(always)]
    fn add_to<S: Simd>(self, _: S, cell: &mut Self) {
        *cell = cell.wrapping_add(self);
    }
}

impl Addend for Cell {
    #[inline(always)]
    fn add_to<S: Simd>(self, simd: S, cell: &mut Self) {
        cell.add(i64x2::simd_from(simd, self.0));
    }
}

/// One step of rows, and the step to fetch while it is added.
struct Step<'a> {
    panel: Panel<'a>,
    pairs: &'a [Pair],
    rows: &'a [u32],
    ahead: &'a [u32],
}

impl Step<'_> {
    /// # Safety
    /// The panel must hold every one of `self.rows`.
    #[inline(always)]
    unsafe fn add<S: Simd, C: Addend>(&self, simd: S, stats: &[C], cells: &mut [Column<C>], widest: usize) {
        let width = self.panel.cells.len();
        let tiles = width.div_ceil(widest);
        for tile in 0..tiles {
            let (first, end) = (tile * width / tiles, (tile + 1) * width / tiles);
            let ahead = &self.ahead[tile * self.ahead.len() / tiles..(tile + 1) * self.ahead.len() / tiles];
            macro_rules! by_width {
                ($($columns:literal)+) => {
                    match end - first {
                        // SAFETY: the caller's promise, and `end` is at most the width.
                        $($columns => unsafe { self.add_tile::<S, C, $columns>(simd, first, ahead, tiles, stats, cells) },)+
                        _ => unreachable!("a tile has at most {TILE} columns"),
                    }
                };
            }
            by_width!(1 2 3 4 5 6 7 8 9 10);
        }
    }

    /// # Safety
    /// As for [`Self::add`], and the tile must end within the panel's width.
    #[inline(always)]
    unsafe fn add_tile<S: Simd, C: Addend, const COLUMNS: usize>(
        &self,
        simd: S,
        first: usize,
        ahead: &[u32],
        rows_per_fetch: usize,
        stats: &[C],
        cells: &mut [Column<C>],
    ) {
        let cells: &mut [Column<C>; COLUMNS] =
            (&mut cells[first..first + COLUMNS]).try_into().expect("sliced to size");
        let (bins, width) = (self.panel.bins.as_ptr(), self.panel.cells.len());
        let (mut ahead, mut until_fetch) = (ahead.iter(), 1);
        for (&row, stat) in self.rows.iter().zip(stats) {
            until_fetch -= 1;
            if until_fetch == 0 {
                until_fetch = rows_per_fetch;
                if let Some(&later) = ahead.next() {
                    prefetch(bins.wrapping_add(later as usize * width));
                    prefetch(bins.wrapping_add(later as usize * width + width - 1));
                    prefetch(self.pairs.as_ptr().wrapping_add(later as usize));
                }
            }
            // SAFETY: the caller's promise.
            let bins = unsafe { &*bins.add(row as usize * width + first).cast::<[u8; COLUMNS]>() };
            let stat = *stat;
            for (column, &bin) in cells.iter_mut().zip(bins) {
                stat.add_to(simd, &mut column[usize::from(bin)]);
            }
        }
    }
}

#[inline(always)]
fn flush<C: Copy + Default>(
    columns: &mut [Column<C>],
    sizes: &[usize],
    mut out: &mut [Cell],
    widen: impl Fn(C) -> Cell,
) {
    for (column, &size) in columns.iter_mut().zip(sizes) {
        let (here, rest) = out.split_at_mut(size);
        for (out, cell) in here.iter_mut().zip(&column[..size]) {
            *out += widen(*cell);
        }
        column[..size].fill(C::default());
        out = rest;
    }
}

/// Adds `rows` to `out`, which holds the cells of the panel's columns end to end.
#[inline(always)]
pub fn fill_panel<S: Simd>(
    simd: S,
    panel: Panel,
    rows: &[u32],
    pairs: &[Pair],
    quantizer: &Quantizer,
    work: &mut Workspace,
    out: &mut [Cell],
) {
    assert!(panel.cells.len() <= MAX_PANEL && pairs.len() * panel.cells.len() <= panel.bins.len());
    for (index, step_rows) in rows.chunks(STEP).enumerate() {
        let later = &rows[index * STEP + step_rows.len()..];
        let step = Step { panel, pairs, rows: step_rows, ahead: &later[..later.len().min(STEP)] };
        // This also proves that every row is within `pairs`, and so within the panel.
        gather(simd, pairs, step_rows, &mut work.pairs[..], |pair| pair);
        if let Some(gradient_start) = quantizer.narrow {
            quantizer.pack(simd, gradient_start, &work.pairs, &mut work.narrow_rows, step_rows.len());
            // SAFETY: see the gather above.
            unsafe { step.add(simd, &work.narrow_rows[..], &mut work.narrow, TILE) };
            if later.is_empty() || (index + 1) % STEPS_BETWEEN_FLUSHES == 0 {
                flush(&mut work.narrow, panel.cells, out, |packed| quantizer.unpack(gradient_start, packed));
            }
        } else {
            for (out, &pair) in work.wide_rows.iter_mut().zip(&work.pairs[..step_rows.len()]) {
                *out = quantizer.cell(pair);
            }
            // SAFETY: see the gather above.
            unsafe { step.add(simd, &work.wide_rows[..], &mut work.wide, TILE / 2) };
            if later.is_empty() {
                flush(&mut work.wide, panel.cells, out, |cell| cell);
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

impl Extent {
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, pairs: &[Pair]) -> Self {
        let (chunks, rest) = pairs.as_flattened().as_chunks::<16>();
        let (mut largest, mut total) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        let padded = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0));
        for chunk in chunks.iter().chain([&padded]) {
            let sizes = f32x16::simd_from(simd, *chunk).abs();
            (largest, total) = (largest.max(sizes), total + sizes);
        }
        let pair = |lanes: &[f32], at: usize| [lanes[at], lanes[at + 1]].map(f64::from);
        let lanes = (0..16)
            .step_by(2)
            .map(|at| Self { largest: pair(largest.as_slice(), at), total: pair(total.as_slice(), at) });
        lanes.fold(Self::default(), Self::join)
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self {
            largest: [0, 1].map(|half| larger(self.largest[half], other.largest[half])),
            total: [0, 1].map(|half| self.total[half] + other.total[half]),
        }
    }
}
