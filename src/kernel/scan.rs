//! The one split scan: finds the best of a run of candidate cuts, four at a time.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::cells::{COUNT, Prefixes, SUMS, WEIGHT};

/// Four candidate cuts of one node.
pub struct Candidates<'a, S: Simd> {
    pub left_weight: f64x4<S>,
    pub right_weight: f64x4<S>,
    /// The first lane of sums, which is often the only one.
    pub left_sum: f64x4<S>,
    /// The node's totals, by lane.
    pub total: &'a [f64],
    prefixes: &'a Prefixes,
    at: usize,
}

impl<S: Simd> Candidates<'_, S> {
    #[inline(always)]
    pub fn left(&self, lane: usize) -> f64x4<S> {
        f64x4::from_slice(self.left_sum.simd, &self.prefixes.lane(lane)[self.at..self.at + 4])
    }
}

/// Scores cuts; higher is better, and NaN rules a cut out.
pub trait Score: Copy {
    fn score<S: Simd>(&self, cuts: &Candidates<S>) -> f64x4<S>;
}

/// The least that each side of a cut must hold.
#[derive(Clone, Copy, Debug)]
pub struct Least {
    pub count: f64,
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Best {
    pub score: f64,
    pub cut: usize,
}

/// The first of the best cuts, if any is allowed and scores above `to_beat`. If the cuts are
/// `SHUFFLED`, and at most 64, first means with the fewest rows on its left.
#[inline(always)]
pub fn scan<S: Simd, const SHUFFLED: bool>(
    simd: S,
    criterion: impl Score,
    prefixes: &Prefixes,
    cuts: Range<usize>,
    total: &[f64],
    least: Least,
    to_beat: f64,
) -> Option<Best> {
    scan_some::<S, SHUFFLED, 1>(simd, criterion, prefixes, cuts, total, least, to_beat)
}

/// Looks at one four of cuts in `EVERY`.
#[inline(always)]
pub(super) fn scan_some<S: Simd, const SHUFFLED: bool, const EVERY: usize>(
    simd: S,
    criterion: impl Score,
    prefixes: &Prefixes,
    cuts: Range<usize>,
    total: &[f64],
    least: Least,
    to_beat: f64,
) -> Option<Best> {
    let padded = cuts.start..cuts.start + cuts.len().next_multiple_of(4);
    let counts = prefixes.lane(COUNT)[padded.clone()].as_chunks::<4>().0;
    let weights = prefixes.lane(WEIGHT)[padded.clone()].as_chunks::<4>().0;
    let sums = prefixes.lane(SUMS)[padded].as_chunks::<4>().0;
    let (most_count, total_weight) = (total[COUNT] - least.count, f64x4::splat(simd, total[WEIGHT]));
    let mut place = f64x4::simd_from(simd, [0.0, 1.0, 2.0, 3.0]);
    let (mut top, mut top_place) = (f64x4::splat(simd, to_beat), place);
    let (counts, weights, sums) =
        (counts.as_chunks::<EVERY>().0, weights.as_chunks::<EVERY>().0, sums.as_chunks::<EVERY>().0);
    for (step, ((count, weight), sum)) in counts.iter().zip(weights).zip(sums).enumerate() {
        let (count, weight, sum) = (&count[0], &weight[0], &sum[0]);
        let (count, left_weight) = (f64x4::simd_from(simd, *count), f64x4::simd_from(simd, *weight));
        let right_weight = total_weight - left_weight;
        let (left_sum, at) = (f64x4::simd_from(simd, *sum), cuts.start + 4 * EVERY * step);
        let score = criterion.score(&Candidates { left_weight, right_weight, left_sum, total, prefixes, at });
        let allowed = count.simd_ge(least.count)
            & count.simd_le(most_count)
            & left_weight.min(right_weight).simd_ge(least.weight)
            & place.simd_lt(cuts.len() as f64);
        let order = if SHUFFLED { count * 64.0 + place } else { place };
        let ahead = if SHUFFLED {
            score.simd_gt(top) | (score.simd_eq(top) & order.simd_lt(top_place))
        } else {
            score.simd_gt(top)
        };
        let better = allowed & ahead;
        top = better.select(score, top);
        top_place = better.select(order, top_place);
        place += 4.0 * EVERY as f64;
    }
    let score = top.reduce_max();
    if score <= to_beat {
        return None;
    }
    let first = top.simd_eq(score).select(top_place, f64x4::splat(simd, f64::MAX)).reduce_min();
    Some(Best { score, cut: cuts.start + first as u32 as usize % if SHUFFLED { 64 } else { usize::MAX } })
}

/// Below every allowed score, zero included.
pub const NO_SCORE: f64 = -f64::MIN_POSITIVE;
