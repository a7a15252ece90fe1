//! A node's ranks in one column: gathering them, placing them in cells, and cutting them.

use fearless_simd::{i32x8, prelude::*, u32x8};

use super::partition::Sides;

/// The most rows that [`Keys::place_in_order`] takes; its cost is quadratic.
pub const MAX_ORDERED: usize = 64;

/// One vector check of the highest row is cheaper than a branch for each.
#[inline(always)]
pub fn highest<S: Simd>(simd: S, rows: &[u32]) -> u32 {
    let (eights, rest) = rows.as_chunks::<8>();
    let mut highest = u32x8::splat(simd, 0);
    for eight in eights {
        highest = highest.max(u32x8::simd_from(simd, *eight));
    }
    rest.iter().copied().fold(highest.reduce_max(), u32::max)
}

/// Sets `out[i]` to `column[rows[i]]`. The rows must be distinct and ascending.
#[inline(always)]
pub fn gather<S: Simd, T: Copy, U>(
    simd: S,
    column: &[T],
    rows: &[u32],
    out: &mut [U],
    convert: impl Fn(T) -> U,
) {
    if let [first, .., last] = *rows
        && last.wrapping_sub(first) as usize == rows.len() - 1
    {
        let run = &column[first as usize..=last as usize];
        return out[..run.len()].iter_mut().zip(run).for_each(|(out, &value)| *out = convert(value));
    }
    let (eights, rest) = rows.as_chunks::<8>();
    let (out_eights, out_rest) = out[..rows.len()].as_chunks_mut::<8>();
    assert!(eights.is_empty() || (highest(simd, eights.as_flattened()) as usize) < column.len());
    for (out, eight) in out_eights.iter_mut().zip(eights) {
        for (out, &row) in out.iter_mut().zip(eight) {
            // SAFETY: checked just above. A volatile read keeps these as plain loads, which
            // beat both the gather instruction and inserts into a vector.
            *out = convert(unsafe { column.as_ptr().add(row as usize).read_volatile() });
        }
    }
    for (out, &row) in out_rest.iter_mut().zip(rest) {
        *out = convert(column[row as usize]);
    }
}

/// Ranks under 2^31, padded to whole vectors with copies of the first.
#[derive(Default)]
pub struct Keys {
    values: Vec<u32>,
    len: usize,
}

impl Keys {
    /// Replaces the keys with `len` new ones, at least one, which `write` provides.
    #[inline(always)]
    pub fn set(&mut self, len: usize, write: impl FnOnce(&mut [u32])) {
        if self.values.len() < len + 8 {
            self.values.resize(len + 8, 0);
        }
        write(&mut self.values[..len]);
        let first = self.values[0];
        self.values[len..len + 8].fill(first);
        self.len = len;
    }

    /// Replaces the keys with the first `len` of some that are already padded.
    #[inline(always)]
    pub fn set_vectors<S: Simd, const VECTORS: usize>(&mut self, len: usize, vectors: &[i32x8<S>; VECTORS]) {
        if self.values.len() < 8 * VECTORS {
            self.values.resize(8 * VECTORS, 0);
        }
        for (out, vector) in self.values.as_chunks_mut().0[..VECTORS].iter_mut().zip(vectors) {
            *out = vector.bitcast::<u32x8<S>>().into();
        }
        self.len = len;
    }

    #[inline(always)]
    pub fn vectors<S: Simd, const VECTORS: usize>(&self, simd: S) -> [i32x8<S>; VECTORS] {
        let mut vectors = [i32x8::splat(simd, 0); VECTORS];
        for (vector, eight) in vectors.iter_mut().zip(&self.eights()[..VECTORS]) {
            *vector = u32x8::simd_from(simd, *eight).bitcast();
        }
        vectors
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[u32] {
        &self.values[..self.len]
    }

    #[inline(always)]
    fn eights(&self) -> &[[u32; 8]] {
        &self.values.as_chunks().0[..self.len.div_ceil(8)]
    }

    /// The lowest key, the highest but for `missing`, and whether `missing` occurs.
    #[inline(always)]
    pub fn span<S: Simd>(&self, simd: S, missing: u32) -> (u32, u32, bool) {
        let zero = u32x8::splat(simd, 0);
        let (mut low, mut high, mut any) = (!zero, zero, zero.simd_eq(1));
        for eight in self.eights() {
            let keys = u32x8::simd_from(simd, *eight);
            let is_missing = keys.simd_eq(missing);
            low = low.min(keys);
            high = high.max(is_missing.select(zero, keys));
            any |= is_missing;
        }
        (low.reduce_min(), high.reduce_max(), any.any_true())
    }

    /// Places each key in cell `(key - low) >> shift`, and `missing` in `missing_cell`.
    #[inline(always)]
    pub fn place_on_grid<S: Simd>(
        &self,
        simd: S,
        (low, shift): (u32, u32),
        (missing, missing_cell): (u32, u32),
        places: &mut [u32],
    ) {
        for (out, eight) in places.as_chunks_mut().0.iter_mut().zip(self.eights()) {
            let keys = u32x8::simd_from(simd, *eight);
            *out =
                keys.simd_eq(missing).select(u32x8::splat(simd, missing_cell), (keys - low) >> shift).into();
        }
    }

    /// Places each key in the cell numbered by how many keys are smaller.
    #[inline(always)]
    pub fn place_in_order<S: Simd>(&self, simd: S, places: &mut [u32]) {
        for first in (0..self.len.div_ceil(8)).step_by(4) {
            self.count_smaller::<S, 4>(simd, first, places);
        }
    }

    #[inline(always)]
    fn count_smaller<S: Simd, const VECTORS: usize>(&self, simd: S, first: usize, places: &mut [u32]) {
        let eights = &self.eights()[first..];
        let mut keys = [i32x8::splat(simd, 0); VECTORS];
        let mut counts = keys;
        for (vector, keys) in keys.iter_mut().enumerate() {
            *keys = u32x8::simd_from(simd, eights[vector.min(eights.len() - 1)]).bitcast();
        }
        for &other in self.as_slice() {
            for (count, keys) in counts.iter_mut().zip(keys) {
                *count -= keys.simd_gt(other as i32).to_vector();
            }
        }
        for (out, count) in places.as_chunks_mut().0[first..first + VECTORS].iter_mut().zip(counts) {
            *out = count.bitcast::<u32x8<S>>().into();
        }
    }

    /// Places each key in the cell numbered by how many distinct keys are smaller, and returns
    /// how many there are without `missing`. `words` is clear before and after.
    #[inline(always)]
    pub fn place_distinct(
        &self,
        (low, high): (u32, u32),
        words: &mut Vec<(u64, u32)>,
        places: &mut [u32],
    ) -> usize {
        // A missing key is brought down to just above the highest.
        let offsets = || self.as_slice().iter().map(|&key| (key.min(high + 1) - low) as usize);
        let count = (high + 1 - low) as usize / 64 + 1;
        if count > 8 * self.len {
            let mut sorted: Vec<usize> = offsets().collect();
            sorted.sort_unstable();
            sorted.dedup();
            places
                .iter_mut()
                .zip(offsets())
                .for_each(|(place, offset)| *place = sorted.partition_point(|&other| other < offset) as u32);
            return sorted.partition_point(|&offset| offset <= (high - low) as usize);
        }
        words.resize(words.len().max(count), (0, 0));
        let (words, mut before) = (&mut words[..count], 0);
        offsets().for_each(|offset| words[offset / 64].0 |= 1 << (offset % 64));
        for (bits, smaller) in words.iter_mut() {
            (*smaller, before) = (before, before + bits.count_ones());
        }
        let place_of = |offset: usize| {
            words[offset / 64].1 + (words[offset / 64].0 & ((1 << (offset % 64)) - 1)).count_ones()
        };
        for (place, offset) in places.iter_mut().zip(offsets()) {
            *place = place_of(offset);
        }
        let distinct = place_of((high - low) as usize) as usize + 1;
        words.fill((0, 0));
        distinct
    }

    /// Places the keys up to `cut` in cell 0, `missing` in cell 2 and the others in cell 1.
    #[inline(always)]
    pub fn place_beside(&self, cut: u32, missing: u32, places: &mut [u32]) {
        places
            .iter_mut()
            .zip(self.as_slice())
            .for_each(|(place, &key)| *place = u32::from(key > cut) + u32::from(key == missing));
    }

    /// Sends right the keys above `cut` and at most `last`. Returns the highest key up to
    /// `cut` and the lowest above it.
    #[inline(always)]
    pub fn cut<S: Simd>(&self, simd: S, cut: u32, last: u32, sides: &mut Sides) -> (u32, u32) {
        let zero = u32x8::splat(simd, 0);
        let (mut below, mut above) = (zero, !zero);
        for (byte, eight) in sides.reset(self.len).iter_mut().zip(self.eights()) {
            let keys = u32x8::simd_from(simd, *eight);
            let over = keys.simd_gt(cut);
            below = below.max(over.select(zero, keys));
            above = above.min(over.select(keys, !zero));
            *byte = (over & keys.simd_le(last)).to_bitmask() as u8;
        }
        (below.reduce_max(), above.reduce_min())
    }
}
