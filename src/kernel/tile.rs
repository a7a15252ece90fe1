//! Products with a tile: a few rows of centred `f64`, small enough to stay in cache.
//!
//! Invariants: a tile's width and its number of rows are multiples of four. A row's score does not
//! depend on its neighbours, and sums over rows do not depend on where tiles end.

use fearless_simd::{f64x4, prelude::*};

use super::memory::prefetch_far;
use super::rank::Float;
use crate::dispatch;

pub const LANES: usize = 4;

type Four = [f64; LANES];

/// Memory that the next tile will be read from. Each loop over this tile fetches a share of it
/// as it goes, so that memory is never idle.
#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    address: usize,
    bytes: usize,
}

impl Upcoming {
    pub fn new<T>(first: *const T, count: usize) -> Self {
        Self { address: first.addr(), bytes: count * size_of::<T>() }
    }

    /// Takes the first of `shares` equal shares.
    pub fn take(&mut self, shares: usize) -> Self {
        let taken = Self { bytes: self.bytes / shares, ..*self };
        *self = Self { address: self.address + taken.bytes, bytes: self.bytes - taken.bytes };
        taken
    }

    /// What to call at each of `steps` steps.
    #[inline(always)]
    fn in_steps(mut self, steps: usize) -> impl FnMut() {
        let step = self.bytes.div_ceil(steps.max(1));
        #[inline(always)]
        move || {
            prefetch_far(std::ptr::without_provenance::<u8>(self.address));
            self.address += step;
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &Four) -> f64x4<S> {
    f64x4::load_array_ref(simd, values)
}

#[inline(always)]
fn widen<S: Simd, F: Float>(simd: S, &[a, b, c, d]: &[F; LANES]) -> f64x4<S> {
    f64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()])
}

#[inline(always)]
fn fours(values: &[f64]) -> &[Four] {
    values.as_chunks().0
}

/// Four rows of `width` vectors each.
#[inline(always)]
fn quarters(rows: &[Four], width: usize) -> [&[Four]; LANES] {
    [&rows[..width], &rows[width..][..width], &rows[2 * width..][..width], &rows[3 * width..][..width]]
}

#[inline(always)]
fn transposed<S: Simd>([a, b, c, d]: [f64x4<S>; LANES]) -> [f64x4<S>; LANES] {
    let ((low_ac, high_ac), (low_bd, high_bd)) = (a.interleave(c), b.interleave(d));
    let ((first, second), (third, fourth)) = (low_ac.interleave(low_bd), high_ac.interleave(high_bd));
    [first, second, third, fourth]
}

/// Fills each row of `tile` from the `count` values at one of `starts`, then zeros, less `centres`.
/// The tile is wider than `count`.
#[inline(always)]
pub fn centre_rows<S: Simd, F: Float>(
    simd: S,
    (values, count): (&[F], usize),
    starts: impl Iterator<Item = usize>,
    upcoming: Upcoming,
    centres: &[f64],
    tile: &mut [f64],
) {
    let (last_centres, centres) = fours(centres).split_last().expect("wider than count");
    let (whole, zero) = (centres.len() * LANES, f64x4::splat(simd, 0.0));
    let mut fetch = upcoming.in_steps(tile.len() / LANES);
    let within = load(simd, &[0.0, 1.0, 2.0, 3.0]).simd_lt((count - whole) as f64);
    for (start, row) in starts.zip(tile.as_chunks_mut::<LANES>().0.chunks_exact_mut(centres.len() + 1)) {
        let (last, row) = row.split_last_mut().expect("wider than count");
        let (first, rest) = values[start..].split_at(whole);
        for ((out, values), centres) in row.iter_mut().zip(first.as_chunks().0).zip(centres) {
            fetch();
            (widen(simd, values) - load(simd, centres)).store_array(out);
        }
        fetch();
        let tail = match rest.first_chunk() {
            Some(values) => widen(simd, values),
            None => f64x4::from_fn(simd, |lane| rest.get(lane).map_or(0.0, |&value| value.into())),
        };
        (within.select(tail, zero) - load(simd, last_centres)).store_array(last);
    }
}

/// Writes four columns, end to end in `columns`, less their centres, to `tile` from column `first`.
pub fn centre_columns(columns: &[f64], centres: &[f64], first: usize, tile: &mut [f64]) {
    let (width, at) = (centres.len() / LANES, first / LANES);
    let [a, b, c, d] = quarters(fours(columns), columns.len() / LANES / LANES);
    dispatch!(simd => {
        let centres = load(simd, &fours(centres)[at]);
        let groups = tile.as_chunks_mut::<LANES>().0.chunks_exact_mut(LANES * width);
        for (rows, (((a, b), c), d)) in groups.zip(a.iter().zip(b).zip(c).zip(d)) {
            let turned = transposed([load(simd, a), load(simd, b), load(simd, c), load(simd, d)]);
            for (row, values) in turned.into_iter().enumerate() {
                (values - centres).store_array(&mut rows[row * width + at]);
            }
        }
    });
}

/// Each row's product with `coefficients`.
pub fn score_rows(tile: &[f64], coefficients: &[f64], scores: &mut [f64], upcoming: Upcoming) {
    let coefficients = fours(coefficients);
    let width = coefficients.len();
    dispatch!(simd => {
        let mut fetch = upcoming.in_steps(tile.len() / LANES / LANES);
        for (rows, scores) in fours(tile).chunks_exact(LANES * width).zip(scores.as_chunks_mut().0) {
            let (rows, mut sums) = (quarters(rows, width), [f64x4::splat(simd, 0.0); LANES]);
            for at in 0..width {
                fetch();
                let coefficients = load(simd, &coefficients[at]);
                for row in 0..LANES {
                    sums[row] += load(simd, &rows[row][at]) * coefficients;
                }
            }
            let [a, b, c, d] = transposed(sums);
            ((a + c) + (b + d)).store_array(scores);
        }
    });
}

#[inline(always)]
fn add_mapped<S: Simd>(
    simd: S,
    tile: &[f64],
    factors: &[f64],
    sums: &mut [f64],
    upcoming: Upcoming,
    map: impl Fn(f64x4<S>) -> f64x4<S>,
) {
    let mut fetch = upcoming.in_steps(tile.len() / LANES / LANES);
    let sums = sums.as_chunks_mut::<LANES>().0;
    let width = sums.len();
    for (rows, &[p, q, r, s]) in fours(tile).chunks_exact(LANES * width).zip(fours(factors)) {
        let [a, b, c, d] = quarters(rows, width);
        for at in 0..width {
            fetch();
            let first = map(load(simd, &a[at])) * p + map(load(simd, &b[at])) * q;
            let second = map(load(simd, &c[at])) * r + map(load(simd, &d[at])) * s;
            (load(simd, &sums[at]) + (first + second)).store_array(&mut sums[at]);
        }
    }
}

/// Adds each row, times its factor, to `sums`.
pub fn add_rows(tile: &[f64], factors: &[f64], sums: &mut [f64], upcoming: Upcoming) {
    dispatch!(simd => add_mapped(simd, tile, factors, sums, upcoming, #[inline(always)] |values| values));
}

/// Adds each row's squares, times its factor, to `sums`.
pub fn add_squares(tile: &[f64], factors: &[f64], sums: &mut [f64]) {
    dispatch!(simd => add_mapped(simd, tile, factors, sums, Upcoming::default(), #[inline(always)] |values| values * values));
}

/// Writes each row, times its factor, to `scaled`.
pub fn scale_rows(tile: &[f64], factors: &[f64], scaled: &mut [f64]) {
    let width = tile.len() / factors.len() / LANES;
    dispatch!(simd => {
        let rows = fours(tile).chunks_exact(width).zip(scaled.as_chunks_mut().0.chunks_exact_mut(width));
        for ((row, scaled), &factor) in rows.zip(factors) {
            for (values, scaled) in row.iter().zip(scaled) {
                (load(simd, values) * factor).store_array(scaled);
            }
        }
    });
}

/// The product of a sparse vector with a dense one.
#[inline(always)]
pub fn sparse_dot(places: &[u32], values: &[f64], dense: &[f64]) -> f64 {
    let ((places, last_places), (values, last_values)) = (places.as_chunks::<4>(), values.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (places, values) in places.iter().zip(values) {
        for lane in 0..4 {
            sums[lane] += dense[places[lane] as usize] * values[lane];
        }
    }
    let rest = last_places.iter().zip(last_values);
    rest.fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |sum, (&at, value)| sum + dense[at as usize] * value)
}

/// Adds a sparse vector, times `factor`, to a dense one.
#[inline(always)]
pub fn sparse_add(places: &[u32], values: &[f64], factor: f64, dense: &mut [f64]) {
    places.iter().zip(values).for_each(|(&at, value)| dense[at as usize] += factor * value);
}
