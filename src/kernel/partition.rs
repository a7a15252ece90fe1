//! Stable partition of a node's rows by a mask, eight at a time.

use std::ops::Range;

use fearless_simd::{mask32x8, prelude::*, u8x32, u32x8};

/// How many spare entries must follow the values that [`partition`] moves.
pub const SLACK: usize = 8;

/// One bit for each row of a node, set where the row goes right.
#[derive(Default)]
pub struct Sides {
    bytes: Vec<u8>,
    rows: usize,
}

impl Sides {
    /// The bytes to fill for `rows` rows, with room for a whole last word.
    #[inline(always)]
    pub(super) fn reset(&mut self, rows: usize) -> &mut [u8] {
        self.rows = rows;
        if self.bytes.len() < rows / 8 + 4 {
            self.bytes.resize(rows / 8 + 4, 0);
        }
        &mut self.bytes
    }

    #[inline(always)]
    pub fn set_with(&mut self, values: &[u32], goes_right: impl Fn(u32) -> bool) {
        let bytes = self.reset(values.len());
        let (eights, rest) = values.as_chunks::<8>();
        let pack =
            |values: &[u32]| values.iter().rfold(0, |bits, &value| bits * 2 + u8::from(goes_right(value)));
        bytes[eights.len()] = pack(rest);
        for (byte, eight) in bytes.iter_mut().zip(eights) {
            *byte = pack(eight);
        }
    }

    /// Sends right the rows whose value is above `cut` and at most `last`.
    #[inline(always)]
    pub fn set_between<S: Simd>(&mut self, simd: S, values: &[u32], cut: u32, last: u32) {
        let (eights, rest) = values.as_chunks::<8>();
        let padded = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
        let bytes = self.reset(values.len());
        let bits = |eight: u32x8<S>| (eight.simd_gt(cut) & eight.simd_le(last)).to_bitmask() as u8;
        bytes[eights.len()] = bits(u32x8::simd_from(simd, padded));
        for (byte, eight) in bytes.iter_mut().zip(eights) {
            *byte = bits(u32x8::simd_from(simd, *eight));
        }
    }

    /// Sends right the rows whose byte in `column` is above `cut` and at most `last`.
    #[inline(always)]
    pub fn set_from_bytes<S: Simd>(&mut self, simd: S, rows: &[u32], column: &[u8], cut: u8, last: u8) {
        const BLOCK: usize = 512;
        let words = self.reset(rows.len()).as_chunks_mut::<4>().0;
        let mut gathered = [0; BLOCK];
        for (rows, words) in rows.chunks(BLOCK).zip(words.chunks_mut(BLOCK / 32)) {
            super::keys::gather(simd, column, rows, &mut gathered, |byte| byte);
            for (word, bytes) in
                words.iter_mut().zip(&gathered.as_chunks::<32>().0[..rows.len().div_ceil(32)])
            {
                let bytes = u8x32::simd_from(simd, *bytes);
                *word = ((bytes.simd_gt(cut) & bytes.simd_le(last)).to_bitmask() as u32).to_le_bytes();
            }
        }
    }
}

/// Moves the left rows of `values[node]` before the right ones, keeping each side's order.
/// Returns where the right ones begin.
#[inline(always)]
pub fn partition<S: Simd>(
    simd: S,
    values: &mut [u32],
    node: Range<usize>,
    sides: &Sides,
    spare: &mut [u32],
) -> usize {
    let count = node.len();
    let values = &mut values[node.start..node.end + SLACK];
    assert!(sides.rows == count && spare.len() >= count + SLACK);
    // Whole vectors run past the node, so what follows it is put back at the end.
    let following = u32x8::from_slice(simd, &values[count..]);
    let (mut left, bytes) = (0, &sides.bytes[..=count / 8]);
    let last = [bytes[count / 8] | !0 << (count % 8)];
    let mut step = 0;
    for bytes in [&bytes[..count / 8], &last] {
        for &bits in bytes {
            let mask = mask32x8::from_bitmask(simd, bits.into());
            // SAFETY: `left` is at most `step`, which is at most `count`, and both slices hold
            // `count + 8` values.
            unsafe {
                let eight = u32x8::from_slice(simd, values.get_unchecked(step..step + 8));
                eight.compress(mask).store_slice(spare.get_unchecked_mut(step - left..step - left + 8));
                eight.compress(!mask).store_slice(values.get_unchecked_mut(left..left + 8));
            }
            (left, step) = (left + 8 - u32::from(bits).count_ones() as usize, step + 8);
        }
    }
    if count - left <= 8 {
        values[left..left + 8].copy_from_slice(&spare[..8]);
    } else {
        values[left..count].copy_from_slice(&spare[..count - left]);
    }
    following.store_slice(&mut values[count..]);
    node.start + left
}
