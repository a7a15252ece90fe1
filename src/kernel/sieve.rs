//! The scan for Newton's score, which first rules out blocks of cuts without dividing.
//!
//! Invariant: it finds the very cut and score that the plain scan would.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use super::scan::{Best, Least, scan, scan_some};
use super::scores::Newton;

const BLOCK: usize = 32;
/// Fewer cuts are scanned whole.
const FROM_CUTS: usize = 8 * BLOCK;
/// The share of a score that rounding cannot reach, even where one side has 2^-50 of the weight.
const MARGIN: f64 = 1e-7;

#[inline(always)]
pub fn sieved_scan<S: Simd>(
    simd: S,
    newton: Newton,
    prefixes: &Prefixes,
    cuts: Range<usize>,
    total: &[f64],
    least: Least,
    to_beat: f64,
) -> Option<Best> {
    let blocks = if cuts.len() < FROM_CUTS { 0 } else { cuts.len() / BLOCK };
    let sieved = cuts.start..cuts.start + blocks * BLOCK;
    let mut best: Option<Best> = None;
    if blocks > 0 {
        // With l = H_left + λ, r = H_right + λ and m = G / (l + r), a score is Gm + (G_left - lm)² (l + r) / lr.
        let weight = total[WEIGHT] + 2.0 * newton.l2;
        let (mean, middle) = (total[SUMS] / weight, total[COUNT] / 2.0);
        let bar_at = |score: f64| (score * (1.0 - MARGIN) - total[SUMS] * mean) / weight;
        // Scores are smooth, so a few cuts give a bar near the best.
        let glimpse =
            scan_some::<S, false, 16>(simd, newton, prefixes, sieved.clone(), total, least, to_beat);
        let mut bar = bar_at(glimpse.map_or(to_beat, |glimpse| glimpse.score));
        let lane = |lane| prefixes.lane(lane)[sieved.clone()].as_chunks::<BLOCK>().0;
        for (block, ((counts, weights), sums)) in
            lane(COUNT).iter().zip(lane(WEIGHT)).zip(lane(SUMS)).enumerate()
        {
            let mut hope = f64x4::splat(simd, -1.0);
            for at in (0..BLOCK).step_by(4) {
                let left = f64x4::from_slice(simd, &weights[at..at + 4]) + newton.l2;
                // The margin also covers whether these are fused.
                let gap = left.mul_sub(mean, f64x4::from_slice(simd, &sums[at..at + 4]));
                let excess = gap.mul_add(gap, left * (left - weight) * bar);
                let beyond = (f64x4::from_slice(simd, &counts[at..at + 4]) - middle).abs();
                hope = hope.max(excess.min(f64x4::splat(simd, middle - least.count) - beyond));
            }
            if hope.simd_ge(0.0).any_true() {
                let (start, to_beat) = (cuts.start + block * BLOCK, best.map_or(to_beat, |best| best.score));
                best = scan::<S, false>(simd, newton, prefixes, start..start + BLOCK, total, least, to_beat)
                    .or(best);
                bar = best.map_or(bar, |best| bar.max(bar_at(best.score)));
            }
        }
    }
    let to_beat = best.map_or(to_beat, |best| best.score);
    scan::<S, false>(simd, newton, prefixes, sieved.end..cuts.end, total, least, to_beat).or(best)
}
