//! Running sums for the smallest nodes, with no histogram and no sort.
//!
//! Each row's key is a candidate cut, and every row is compared with all of them at once.
//! Most nodes of a fully grown tree are this small.

use fearless_simd::{i32x8, prelude::*};

use super::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT};

pub const MOST_ROWS: usize = 32;
/// The sums are 32 bits wide, so a node's cells must keep within these.
pub const COUNT_BITS: u32 = 6;
pub const TOTAL_BITS: u32 = 30;
/// A node's weight must be under this.
pub const MOST_WEIGHT: u32 = 256;

/// A small node's rows, padded with copies of the first.
#[derive(Default)]
pub struct FewRows {
    rows: [u32; MOST_ROWS],
    highest: u32,
}

impl FewRows {
    #[inline(always)]
    pub fn set(&mut self, rows: &[u32]) {
        self.rows = [rows[0]; MOST_ROWS];
        self.highest = 0;
        for (out, &row) in self.rows.iter_mut().zip(rows) {
            (*out, self.highest) = (row, self.highest.max(row));
        }
    }

    #[inline(always)]
    pub fn gather<S: Simd, T: Copy + Into<u32>, const VECTORS: usize>(
        &self,
        simd: S,
        column: &[T],
    ) -> [i32x8<S>; VECTORS] {
        assert!((self.highest as usize) < column.len());
        let mut keys = [i32x8::splat(simd, 0); VECTORS];
        for (keys, rows) in keys.iter_mut().zip(self.rows.as_chunks::<8>().0) {
            let mut lanes = [0; 8];
            for (lane, &row) in lanes.iter_mut().zip(rows) {
                // SAFETY: no row is above `highest`.
                *lane = unsafe { *column.get_unchecked(row as usize) }.into() as i32;
            }
            *keys = i32x8::simd_from(simd, lanes);
        }
        keys
    }
}

/// Whether all keys are equal, and whether any is `missing`.
#[inline(always)]
pub fn classify<S: Simd, const VECTORS: usize>(keys: &[i32x8<S>; VECTORS], missing: u32) -> (bool, bool) {
    let (mut same, mut any_missing) = (keys[0].simd_eq(keys[0][0]), keys[0].simd_eq(missing as i32));
    for more in &keys[1..] {
        same &= more.simd_eq(keys[0][0]);
        any_missing |= more.simd_eq(missing as i32);
    }
    (same.all_true(), any_missing.any_true())
}

/// Sets cut `i` of `out` to the totals of the rows whose key is at most that of row `i`.
/// `spread` is empty, or has further lanes of sums as (lane, amount) for each row of each output.
#[inline(always)]
pub fn sum_up_to_each<S: Simd, const VECTORS: usize>(
    simd: S,
    keys: &[i32x8<S>; VECTORS],
    flat_keys: &[u32],
    cells: &[Cell],
    spread: &[(u32, f64)],
    lanes: usize,
    out: &mut Prefixes,
) {
    #[inline(always)]
    fn store<S: Simd>(values: i32x8<S>, out: &mut [f64; 8]) {
        out.iter_mut().zip(values.to_array()).for_each(|(out, value)| *out = value.into());
    }
    out.reshape(lanes, 8 * VECTORS);
    let zero = i32x8::splat(simd, 0);
    let (mut packed, mut sums) = ([zero; VECTORS], [zero; VECTORS]);
    for (&key, cell) in flat_keys.iter().zip(cells) {
        for vector in 0..VECTORS {
            let counts = !keys[vector].simd_lt(key as i32).to_vector();
            packed[vector] += counts & cell.0[0] as i32;
            sums[vector] += counts & cell.0[1] as i32;
        }
    }
    for vector in 0..VECTORS {
        store(packed[vector] & ((1 << COUNT_BITS) - 1), &mut out.lane_mut(COUNT).as_chunks_mut().0[vector]);
        store(packed[vector] >> COUNT_BITS, &mut out.lane_mut(WEIGHT).as_chunks_mut().0[vector]);
        store(sums[vector], &mut out.lane_mut(SUMS).as_chunks_mut().0[vector]);
    }
    if spread.is_empty() {
        return;
    }
    for lane in SUMS..lanes {
        let mut sums = [zero; VECTORS];
        for output in spread.chunks_exact(cells.len()) {
            for (&key, &(own_lane, amount)) in flat_keys.iter().zip(output) {
                let amount =
                    if own_lane as usize + SUMS == lane { super::math::round(amount) as i32 } else { 0 };
                for vector in 0..VECTORS {
                    sums[vector] += !keys[vector].simd_lt(key as i32).to_vector() & amount;
                }
            }
        }
        for (sums, out) in sums.into_iter().zip(out.lane_mut(lane).as_chunks_mut().0) {
            store(sums, out);
        }
    }
}
