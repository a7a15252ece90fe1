//! Turns hessians and gradients into the integers that histograms add.

use fearless_simd::{f32x8, f32x16, f64x8, i32x8, i64x4, i64x8, prelude::*, u64x4};
use serde::{Deserialize, Serialize};

use super::cells::Cell;
use super::keys::gather;
use super::math::{ROUNDER, larger, round, scale_under};

const NARROW_COUNT_BITS: u32 = 12;
/// A narrow cell must be emptied into a wide one after this many rows.
pub const NARROW_CAPACITY: usize = (1 << NARROW_COUNT_BITS) - 1;

/// A row's hessian, then its gradient.
pub type Pair = [f32; 2];

/// The largest and the total size of the hessians and of the gradients.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub largest: [f64; 2],
    pub total: [f64; 2],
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

/// The sums over `rows` of h², hg and g², each rounded at its scale.
#[inline(always)]
pub fn sum_squares<S: Simd>(simd: S, pairs: &[Pair], rows: &[u32], scales: &[f64; 3]) -> [i64; 3] {
    const ROWS: usize = 128;
    let (mut gathered, mut sums) = ([[0.0; 2]; ROWS], [i64x4::splat(simd, 0); 3]);
    for rows in rows.chunks(ROWS) {
        gather(simd, pairs, rows, &mut gathered, |pair| pair);
        let gathered = &mut gathered[..rows.len().next_multiple_of(4)];
        gathered[rows.len()..].fill([0.0; 2]);
        for four in gathered.as_flattened().as_chunks::<8>().0 {
            let (low, high) = f32x8::simd_from(simd, *four).widen();
            let (hessians, gradients) = low.deinterleave(high);
            let products = [hessians * hessians, hessians * gradients, gradients * gradients];
            for at in 0..3 {
                sums[at] +=
                    (products[at] * scales[at] + ROUNDER).bitcast::<i64x4<S>>() - ROUNDER.to_bits() as i64;
            }
        }
    }
    [sums[0].to_array(), sums[1].to_array(), sums[2].to_array()].map(|lanes| lanes.iter().sum())
}

/// Scales for one tree. No hessian rounds to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
        Self::narrow_in_parts(extent, rows, rows)
    }

    /// The same, if no [`Cell`] is to hold more than `held` of the rows.
    pub fn narrow_in_parts(extent: &Extent, rows: usize, held: usize) -> Option<Self> {
        let count_bits = held.ilog2() + 1;
        let hessian_bits = (Cell::weight_bits(count_bits) - count_bits).min(13);
        let equal_hessians = extent.total[0] == extent.largest[0] * rows as f64;
        let unit_hessians = equal_hessians && (extent.largest[0] * scale_under(extent.largest[0], 1)) == 1.0;
        let (bits, gradient_start) = if unit_hessians { ([1, 19], 32) } else { ([hessian_bits, 14], 37) };
        let scales = [0, 1].map(|half| scale_under(extent.largest[half], bits[half]));
        let precise = |half: usize| extent.total[half] * scales[half] >= 128.0 * rows as f64;
        let fits = scales.iter().all(|&scale| scale < 1e30);
        (fits && (unit_hessians || precise(0)) && precise(1)).then_some(Self {
            scales,
            count_bits,
            narrow: Some(gradient_start),
        })
    }

    /// Writes a cell for each pair.
    #[inline(always)]
    pub fn cells<S: Simd>(&self, simd: S, pairs: &[Pair], cells: &mut [Cell]) {
        let scales = f64x8::from_fn(simd, |lane| self.scales[lane % 2]);
        let floors = f64x8::from_fn(simd, |lane| [1.0, f64::MIN][lane % 2]);
        let shifts = i64x8::from_fn(simd, |lane| [self.count_bits.into(), 0][lane % 2]);
        let ones = i64x8::from_fn(simd, |lane| [1, 0][lane % 2]);
        let (fours, rest) = pairs.as_flattened().as_chunks::<8>();
        let (out_fours, out_rest) = cells[..pairs.len()].as_chunks_mut::<4>();
        for (four, out) in fours.iter().zip(out_fours) {
            let (low, high) = f32x8::simd_from(simd, *four).widen();
            let rounded = ((low.combine(high) * scales).max(floors) + ROUNDER).bitcast::<i64x8<S>>()
                - ROUNDER.to_bits() as i64;
            let words: [i64; 8] = ((rounded << shifts) | ones).into();
            out.iter_mut().zip(words.as_chunks().0).for_each(|(out, words)| *out = Cell(*words));
        }
        out_rest.iter_mut().zip(rest.as_chunks().0).for_each(|(out, &pair)| *out = self.cell(pair));
    }

    #[inline(always)]
    pub fn cell(&self, [hessian, gradient]: Pair) -> Cell {
        let hessian = round(larger(f64::from(hessian) * self.scales[0], 1.0));
        Cell::new(round(f64::from(gradient) * self.scales[1]), hessian, 1, self.count_bits)
    }

    /// Whether [`Self::pack`] applies.
    pub fn is_narrow(&self) -> bool {
        self.narrow.is_some()
    }

    /// Writes a gradient above a hessian above a count of one, for each pair.
    #[inline(always)]
    pub fn pack<S: Simd>(&self, simd: S, pairs: &[Pair], out: &mut [u64]) {
        let gradient_start = self.narrow.expect("a narrow quantizer");
        let scales = f32x8::from_fn(simd, |lane| self.scales[lane % 2] as f32);
        let floors = f32x8::from_fn(simd, |lane| [1.0, f32::MIN][lane % 2]);
        let shifts = i32x8::from_fn(simd, |lane| [NARROW_COUNT_BITS, gradient_start - 32][lane % 2] as i32);
        let ones = i32x8::from_fn(simd, |lane| [1, 0][lane % 2]);
        let ((fours, rest), (out_fours, out_rest)) =
            (pairs.as_flattened().as_chunks::<8>(), out[..pairs.len()].as_chunks_mut::<4>());
        let (padded, mut last) = (std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0)), [0; 4]);
        for (fours, outs) in [(fours, out_fours), (&[padded], std::slice::from_mut(&mut last))] {
            for (four, out) in fours.iter().zip(outs) {
                let rounded: i32x8<S> =
                    (f32x8::simd_from(simd, *four) * scales).max(floors).round_ties_even().to_int();
                *out = ((rounded << shifts) | ones).bitcast::<u64x4<S>>().into();
            }
        }
        out_rest.copy_from_slice(&last[..out_rest.len()]);
    }

    /// Adds narrow cells to wide ones and clears them. `narrow` has slack for a last four.
    #[inline(always)]
    pub fn unpack<S: Simd>(&self, simd: S, narrow: &mut [u64], out: &mut [Cell]) {
        #[inline(always)]
        fn widen<S: Simd>(simd: S, four: &mut [u64; 4], gradient_start: u32, count_bits: u32) -> [i64; 8] {
            let packed = u64x4::simd_from(simd, std::mem::take(four));
            // The bias turns a signed shift, which AVX2 lacks, into an unsigned one.
            let gradient = ((packed ^ (1u64 << 63)) >> gradient_start) - (1u64 << (63 - gradient_start));
            let hessian = (packed & ((1u64 << gradient_start) - 1)) >> NARROW_COUNT_BITS;
            let weight = (hessian << count_bits) | (packed & ((1u64 << NARROW_COUNT_BITS) - 1));
            let (low, high) = weight.interleave(gradient);
            low.combine(high).bitcast::<i64x8<S>>().into()
        }
        let gradient_start = self.narrow.expect("a narrow quantizer");
        let (narrow, (fours, rest)) = (narrow.as_chunks_mut::<4>().0, out.as_chunks_mut::<4>());
        let last = widen(simd, &mut narrow[fours.len()], gradient_start, self.count_bits);
        rest.iter_mut().zip(last.as_chunks().0).for_each(|(out, words)| *out += Cell(*words));
        for (out, four) in fours.iter_mut().zip(narrow) {
            let held = i64x8::from_fn(simd, |lane| out[lane / 2].0[lane % 2]);
            let words: [i64; 8] =
                (held + i64x8::simd_from(simd, widen(simd, four, gradient_start, self.count_bits))).into();
            out.iter_mut().zip(words.as_chunks().0).for_each(|(out, words)| *out = Cell(*words));
        }
    }
}
