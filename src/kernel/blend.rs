//! Evaluates shallow trees by testing every split on a block of byte ranks at once.
//!
//! Children come before parents, and each split blends its children's leaf numbers, so the
//! root ends up holding every row's leaf.

use fearless_simd::{i8x32, prelude::*, u8x32};

pub const ROWS: usize = 256;

/// One byte for each row of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Plane(pub [u8; ROWS]);

/// Planes `0..LEAVES` of a [`Board`] hold their own number; results go in the planes after.
pub const LEAVES: usize = 256;

/// Sends right the rows whose byte in plane `test`, read as signed, is above `cut`.
#[derive(Clone, Copy)]
pub struct Blend {
    pub test: u32,
    pub left: u32,
    pub right: u32,
    pub out: u32,
    pub cut: i8,
}

pub struct Board(pub Vec<Plane>);

impl Board {
    /// Only the first `leaves` numbered planes are written.
    pub fn new(planes: usize, leaves: usize) -> Self {
        let plane = |index: usize| Plane([if index < leaves { index as u8 } else { 0 }; ROWS]);
        Self((0..planes).map(plane).collect())
    }

    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, blends: &[Blend]) {
        let (planes, count) = (self.0.as_mut_ptr(), self.0.len());
        for blend in blends {
            assert!((blend.test.max(blend.left).max(blend.right).max(blend.out) as usize) < count);
            let cut = i8x32::splat(simd, blend.cut);
            for part in 0..ROWS / 32 {
                // SAFETY: each plane was just checked, and no reference to one is held.
                unsafe {
                    let at = |plane: u32| planes.add(plane as usize).cast::<[u8; 32]>().add(part);
                    let test: i8x32<S> = u8x32::simd_from(simd, *at(blend.test)).bitcast();
                    let (left, right) =
                        (u8x32::simd_from(simd, *at(blend.left)), u8x32::simd_from(simd, *at(blend.right)));
                    *at(blend.out) = test.simd_gt(cut).select(right, left).into();
                }
            }
        }
    }

    /// Sets plane `out` to 1 where the byte in plane `codes` is in the bit set, else to 0.
    #[inline(always)]
    pub fn mark_members<S: Simd>(&mut self, simd: S, codes: usize, set: &[u8; 32], out: usize) {
        let (set, bits) = (u8x32::simd_from(simd, *set), u8x32::from_fn(simd, |lane| 1 << (lane % 8)));
        for part in 0..ROWS / 32 {
            let codes = u8x32::simd_from(simd, self.0[codes].0.as_chunks().0[part]);
            let member = set.swizzle_dyn(codes >> 3) & bits.swizzle_dyn_within_blocks(codes & 7);
            self.0[out].0.as_chunks_mut().0[part] = member.min(1).into();
        }
    }
}

/// Adds each tree's leaf value to each row's total, in the trees' order.
#[inline(always)]
pub fn add_leaves<const TREES: usize>(
    leaves: [&Plane; TREES],
    values: [&[f64; LEAVES]; TREES],
    totals: &mut [f64],
) {
    for (row, total) in totals.iter_mut().enumerate().take(ROWS) {
        let mut sum = *total;
        for (leaves, values) in leaves.iter().zip(values) {
            // SAFETY: a reference is valid to read. A volatile read keeps the loop scalar,
            // which is faster than the gathers that it would become.
            sum += values[usize::from(unsafe { std::ptr::from_ref(&leaves.0[row]).read_volatile() })];
        }
        *total = sum;
    }
}
