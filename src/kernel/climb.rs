//! Scores every cut of eight columns at once, roughly, along their rows in order of value.

use fearless_simd::{f32x8, i32x8, i64x4, prelude::*};

pub const LANES: usize = 8;
/// Marks a row after which there is no cut.
pub const NO_CUT: u32 = 1 << 31;

/// What a row adds to a cut's side.
#[inline(always)]
pub fn tread(sum: i32, weight: i32) -> i64 {
    i64::from(weight) << 32 | i64::from(sum as u32)
}

/// For each lane, the highest `sum² / (weight × (total - weight))` over the sides that begin at its
/// first row and end at a cut, or -1. Both sides must weigh at least `least`, which is positive.
/// The number of `treads` is a power of two.
#[inline(always)]
pub fn climb<S: Simd>(
    simd: S,
    rungs: &[[u32; LANES]],
    treads: &[i64],
    total: i32,
    least: i32,
) -> [f32; LANES] {
    assert!(treads.len().is_power_of_two() && treads.len() <= NO_CUT as usize);
    let mask = treads.len() - 1;
    let (mut sides, mut top) = ([i32x8::splat(simd, 0); 2], f32x8::splat(simd, -1.0));
    for rows in rungs {
        for (side, rows) in sides.iter_mut().zip(rows.as_chunks::<4>().0) {
            let mut four = [0; 4];
            for (tread, &row) in four.iter_mut().zip(rows) {
                *tread = treads[row as usize & mask];
            }
            *side += i64x4::simd_from(simd, four).bitcast::<i32x8<S>>();
        }
        let (sum, weight) = sides[0].deinterleave(sides[1]);
        let (rest, rows) =
            (-weight + total, i32x8::simd_from(simd, bytemuck::cast::<_, [i32; LANES]>(*rows)));
        let allowed = ((weight.min(rest) - least) | rows).simd_gt(-1);
        let sum = sum.to_float::<f32x8<S>>();
        let score = sum * sum / (weight.to_float::<f32x8<S>>() * rest.to_float::<f32x8<S>>());
        let score = allowed.select(score, f32x8::splat(simd, -1.0));
        top = score.simd_gt(top).select(score, top);
    }
    top.into()
}
