//! Ranks values among up to 255 cuts, with two rounds of vector comparisons.

use fearless_simd::{f32x16, f64x8, i32x16, i64x8, prelude::*, u8x32};

/// With this few cuts it is quicker to compare many values with each cut in turn.
const FEW_CUTS: usize = 32;

/// A float type that tables are read in.
pub trait Float: Copy + Default + PartialOrd + Into<f64> + Send + Sync + 'static {
    fn nearest(value: f64) -> Self;
    fn ladder(ladder: &Ladder) -> &Rungs<Self>;
    /// How many of the sorted `cuts` are below `self`.
    fn count_below<S: Simd>(self, simd: S, cuts: &[Self; 16]) -> usize;
    fn count_below_each<S: Simd>(simd: S, values: &[Self; 32], cuts: &[Self]) -> u8x32<S>;
}

impl Float for f32 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn ladder(ladder: &Ladder) -> &Rungs<Self> {
        &ladder.single
    }

    #[inline(always)]
    fn count_below<S: Simd>(self, simd: S, cuts: &[Self; 16]) -> usize {
        f32x16::simd_from(simd, *cuts).simd_lt(self).to_bitmask().count_ones() as usize
    }

    #[inline(always)]
    fn count_below_each<S: Simd>(simd: S, values: &[Self; 32], cuts: &[Self]) -> u8x32<S> {
        let (low, high) = (f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..]));
        let mut counts = [i32x16::splat(simd, 0); 2];
        for &cut in cuts {
            counts[0] -= low.simd_gt(cut).to_vector();
            counts[1] -= high.simd_gt(cut).to_vector();
        }
        to_bytes(counts[0], counts[1])
    }
}

impl Float for f64 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn ladder(ladder: &Ladder) -> &Rungs<Self> {
        &ladder.double
    }

    #[inline(always)]
    fn count_below<S: Simd>(self, simd: S, cuts: &[Self; 16]) -> usize {
        let low = f64x8::from_slice(simd, &cuts[..8]).simd_lt(self).to_bitmask();
        let high = f64x8::from_slice(simd, &cuts[8..]).simd_lt(self).to_bitmask();
        (low.count_ones() + high.count_ones()) as usize
    }

    #[inline(always)]
    fn count_below_each<S: Simd>(simd: S, values: &[Self; 32], cuts: &[Self]) -> u8x32<S> {
        let mut counts = [i64x8::splat(simd, 0); 4];
        for &cut in cuts {
            for (count, eight) in counts.iter_mut().zip(values.as_chunks::<8>().0) {
                *count -= f64x8::simd_from(simd, *eight).simd_gt(cut).to_vector();
            }
        }
        to_bytes(counts[0].relaxed_narrow(counts[1]), counts[2].relaxed_narrow(counts[3]))
    }
}

#[inline(always)]
fn to_bytes<S: Simd>(low: i32x16<S>, high: i32x16<S>) -> u8x32<S> {
    let (low, high) = low.relaxed_narrow(high).split();
    low.relaxed_narrow(high).bitcast()
}

/// Cuts in rows of sixteen, padded with infinity, and the last of each row.
pub struct Rungs<F> {
    rows: Vec<[F; 16]>,
    ends: [F; 16],
}

impl<F: Float> Rungs<F> {
    fn new(cuts: &[f64], convert: impl Fn(f64) -> F) -> Self {
        let cut = |at: usize| convert(cuts.get(at).copied().unwrap_or(f64::INFINITY));
        let rows = (0..=cuts.len() / 16).map(|row| std::array::from_fn(|at| cut(16 * row + at)));
        Self { rows: rows.collect(), ends: std::array::from_fn(|row| cut(16 * row + 15)) }
    }
}

/// Sorted cuts, laid out for either float type.
pub struct Ladder {
    cuts: usize,
    single: Rungs<f32>,
    double: Rungs<f64>,
}

impl Ladder {
    pub fn new(cuts: &[f64]) -> Self {
        assert!(cuts.len() < 256);
        // An f32 exceeds a cut exactly when it exceeds the cut rounded down.
        let round_down =
            |cut: f64| if f64::from(cut as f32) > cut { (cut as f32).next_down() } else { cut as f32 };
        Self { cuts: cuts.len(), single: Rungs::new(cuts, round_down), double: Rungs::new(cuts, |cut| cut) }
    }

    /// How many cuts are below one value, or `missing` for NaN.
    #[inline]
    pub fn rank_one(&self, value: f64, missing: u8) -> u8 {
        let cuts = &self.double.rows.as_flattened()[..self.cuts];
        if value.is_nan() { missing } else { cuts.partition_point(|&cut| cut < value) as u8 }
    }

    /// Writes how many cuts are below each value, or `missing` for NaN.
    #[inline(always)]
    pub fn rank<S: Simd, F: Float>(&self, simd: S, values: &[F], missing: u8, ranks: &mut [u8]) {
        let Rungs { rows, ends } = F::ladder(self);
        let ranks = &mut ranks[..values.len()];
        if self.cuts <= FEW_CUTS && values.len().is_multiple_of(32) {
            let cuts = &rows.as_flattened()[..self.cuts];
            for (ranks, values) in ranks.as_chunks_mut::<32>().0.iter_mut().zip(values.as_chunks().0) {
                *ranks = F::count_below_each(simd, values, cuts).into();
            }
        } else {
            for (rank, value) in ranks.iter_mut().zip(values) {
                let row = value.count_below(simd, ends);
                *rank = (16 * row + value.count_below(simd, &rows[row])) as u8;
            }
        }
        for (rank, value) in ranks.iter_mut().zip(values) {
            *rank = if value.partial_cmp(value).is_none() { missing } else { *rank };
        }
    }
}
