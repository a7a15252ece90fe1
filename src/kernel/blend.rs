//! Evaluates shallow trees by testing every split on a block of byte ranks at once.
//!
//! Children come before parents, and each split blends its children's leaf numbers, so the
//! root ends up holding every row's leaf. The latest result stays in registers.

use bytemuck::Pod;
use fearless_simd::{i8x32, mask8x32, prelude::*, u8x32, u32x4};

pub const ROWS: usize = 256;

/// One byte for each row of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Plane(pub [u8; ROWS]);

/// The most leaves in a tree.
pub const LEAVES: usize = 256;

/// Takes `other` for the rows whose byte in plane `test`, read as signed, is above `cut`, or
/// if `flipped` for the rest.
#[derive(Clone, Copy)]
pub struct Blend {
    pub test: u32,
    pub cut: i8,
    pub flipped: bool,
    pub other: Other,
}

/// What is blended with the latest result.
#[derive(Clone, Copy)]
pub enum Other {
    Leaf(u8),
    /// The result that was set aside in this plane.
    Plane(u16),
    /// Sets the latest result aside in the plane, starts anew from the first leaf, and blends
    /// in the second.
    Fresh(u16, [u8; 2]),
}

pub struct Board(pub Vec<Plane>);

impl Board {
    pub fn new(planes: usize) -> Self {
        Self(vec![Plane([0; ROWS]); planes])
    }

    /// Leaves each row's leaf in plane `out`; leaf 0 if there are no blends.
    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, blends: &[Blend], out: usize) {
        #[inline(always)]
        fn store<S: Simd>(latest: &[u8x32<S>; ROWS / 32], plane: &mut Plane) {
            plane.0.as_chunks_mut().0.iter_mut().zip(latest).for_each(|(out, &part)| *out = part.into());
        }
        #[inline(always)]
        fn blend_in<S: Simd>(
            simd: S,
            latest: &mut [u8x32<S>; ROWS / 32],
            test: &Plane,
            blend: &Blend,
            other: impl Fn(usize) -> u8x32<S>,
        ) {
            let (cut, flip) = (i8x32::splat(simd, blend.cut), mask8x32::splat(simd, blend.flipped));
            for (part, (latest, test)) in latest.iter_mut().zip(test.0.as_chunks::<32>().0).enumerate() {
                let test: i8x32<S> = u8x32::simd_from(simd, *test).bitcast();
                *latest = (test.simd_gt(cut) ^ flip).select(other(part), *latest);
            }
        }
        let (planes, mut latest) = (&mut self.0[..], [u8x32::splat(simd, 0); ROWS / 32]);
        for blend in blends {
            let test = blend.test as usize;
            match blend.other {
                Other::Leaf(leaf) => {
                    blend_in(simd, &mut latest, &planes[test], blend, |_| u8x32::splat(simd, leaf))
                }
                Other::Plane(plane) => {
                    let parts = planes[usize::from(plane)].0.as_chunks::<32>().0;
                    blend_in(simd, &mut latest, &planes[test], blend, |part| {
                        u8x32::simd_from(simd, parts[part])
                    });
                }
                Other::Fresh(aside, [first, second]) => {
                    store(&latest, &mut planes[usize::from(aside)]);
                    latest = [u8x32::splat(simd, first); ROWS / 32];
                    blend_in(simd, &mut latest, &planes[test], blend, |_| u8x32::splat(simd, second));
                }
            }
        }
        store(&latest, &mut planes[out]);
    }

    /// Sets plane `out` to 1 where the byte in plane `codes` is in the bit set, else to 0.
    #[inline(always)]
    pub fn mark_members<S: Simd>(&mut self, simd: S, codes: usize, set: &[u8; 32], out: usize) {
        for part in 0..ROWS / 32 {
            self.0[out].0.as_chunks_mut().0[part] =
                members(simd, &self.0[codes].0.as_chunks().0[part], set).into();
        }
    }
}

/// 1 for each code that is in the bit set, else 0.
#[inline(always)]
pub(super) fn members<S: Simd>(simd: S, codes: &[u8; 32], set: &[u8; 32]) -> u8x32<S> {
    let (codes, bits) = (u8x32::simd_from(simd, *codes), u8x32::from_fn(simd, |lane| 1 << (lane % 8)));
    (u8x32::simd_from(simd, *set).swizzle_dyn(codes >> 3) & bits.swizzle_dyn_within_blocks(codes & 7)).min(1)
}

/// Adds each tree's leaf value to each row's total, in the trees' order. The totals are
/// a whole number of eights.
#[inline(always)]
pub fn add_leaves<const TREES: usize>(
    leaves: [&Plane; TREES],
    values: [&[f64; LEAVES]; TREES],
    totals: &mut [f64],
) {
    for (eighth, totals) in totals.as_chunks_mut::<8>().0.iter_mut().enumerate().take(ROWS / 8) {
        let mut sums = *totals;
        for (leaves, values) in leaves.iter().zip(values) {
            // One load serves eight rows.
            let eight = u64::from_le_bytes(leaves.0.as_chunks().0[eighth]);
            for (row, sum) in sums.iter_mut().enumerate() {
                // SAFETY: a reference is valid to read. A volatile read keeps the loop scalar,
                // which is faster than the gathers that it would become.
                *sum += unsafe {
                    std::ptr::from_ref(&values[usize::from((eight >> (8 * row)) as u8)]).read_volatile()
                };
            }
        }
        *totals = sums;
    }
}

/// The columns that [`read_strip`] reads.
pub const STRIP: usize = 8;

/// Copies the columns from `first` on out of rows of `width` values.
#[inline(always)]
pub fn read_strip<S: Simd, F: Pod>(
    simd: S,
    values: &[F],
    width: usize,
    first: usize,
    columns: &mut [[F; ROWS]; STRIP],
) {
    let (rows, mut done) = (values.len() / width, 0);
    assert!(rows <= ROWS && first + STRIP <= width);
    while size_of::<F>() == 4 && done + 4 <= rows {
        for (part, columns) in columns.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let mut four = [u32x4::splat(simd, 0); 4];
            for (row, vector) in four.iter_mut().enumerate() {
                // SAFETY: the assertion above, and any four bytes are a `u32`.
                *vector = u32x4::simd_from(simd, unsafe {
                    values
                        .as_ptr()
                        .add((done + row) * width + first + 4 * part)
                        .cast::<[u32; 4]>()
                        .read_unaligned()
                });
            }
            for _ in 0..2 {
                let [a, b, c, d] = four;
                four = [a.zip_low(c), a.zip_high(c), b.zip_low(d), b.zip_high(d)];
            }
            for (column, vector) in columns.iter_mut().zip(four) {
                column[done..done + 4].copy_from_slice(bytemuck::cast_slice(&vector.to_array()));
            }
        }
        done += 4;
    }
    for row in done..rows {
        let strip = &values[row * width + first..][..STRIP];
        columns.iter_mut().zip(strip).for_each(|(column, &value)| column[row] = value);
    }
}
