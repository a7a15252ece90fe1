//! Finds the levels that a node holds, and puts them in order without sorting.

use fearless_simd::{f64x8, i64x8, mask32x8, prelude::*, u32x8};

use super::math::{fold, round};

/// Up to this many levels are put in exact order. More share this many ranks.
pub const MOST_RANKS: usize = 256;

/// Lists the places where a running count rises, and returns how many there are. `places` must
/// be as long as `running`.
#[inline(always)]
pub fn rising<S: Simd>(simd: S, running: &[f64], places: &mut [u32]) -> usize {
    let Some((first, later)) = running.split_first() else { return 0 };
    places[0] = 0;
    let (mut found, mut place) = (usize::from(*first > 0.0), u32x8::from_fn(simd, |lane| lane as u32 + 1));
    let (eights, rest) = later.as_chunks::<8>();
    for (upto, before) in eights.iter().zip(running.as_chunks::<8>().0) {
        let bits = f64x8::simd_from(simd, *upto).simd_gt(f64x8::simd_from(simd, *before)).to_bitmask();
        place.compress(mask32x8::from_bitmask(simd, bits)).store_slice(&mut places[found..found + 8]);
        found += bits.count_ones() as usize;
        place += 8;
    }
    for place in running.len() - rest.len()..running.len() {
        places[found] = place as u32;
        found += usize::from(running[place] > running[place - 1]);
    }
    found
}

/// Gives each key a rank, which is never less than a smaller key's, and returns a bound on them.
/// The keys lie about zero.
#[inline(always)]
pub fn rank<S: Simd>(simd: S, keys: &[f64], ranks: &mut Vec<u32>) -> usize {
    ranks.resize(keys.len().next_multiple_of(8), 0);
    if keys.len() <= MOST_RANKS {
        rank_exactly(simd, keys, ranks);
    } else {
        rank_roughly(keys, ranks);
    }
    ranks.truncate(keys.len());
    keys.len().min(MOST_RANKS)
}

/// Counts the keys that are less, or equal and earlier. That has no branch to mispredict.
#[inline(always)]
fn rank_exactly<S: Simd>(simd: S, keys: &[f64], ranks: &mut [u32]) {
    let lanes = f64x8::from_fn(simd, |lane| lane as f64);
    for (first, ranks) in (0..).step_by(8).zip(ranks.as_chunks_mut::<8>().0) {
        let (earlier, others) = keys.split_at(first);
        let (own, later) = others.split_at(others.len().min(8));
        let eight = f64x8::from_fn(simd, |lane| own[lane.min(own.len() - 1)]);
        let (mut count, one) = (i64x8::splat(simd, 0), i64x8::splat(simd, 1));
        let zero = count;
        for &key in earlier {
            count += eight.simd_ge(key).select(one, zero);
        }
        for (lane, &key) in own.iter().enumerate() {
            count +=
                (eight.simd_gt(key) | (eight.simd_eq(key) & lanes.simd_gt(lane as f64))).select(one, zero);
        }
        for &key in later {
            count += eight.simd_gt(key).select(one, zero);
        }
        ranks.iter_mut().zip(count.to_array()).for_each(|(rank, count)| *rank = count as u32);
    }
}

/// Ranks are narrow near zero, where most keys are, and widen so that none is out of reach.
#[inline(always)]
fn rank_roughly(keys: &[f64], ranks: &mut [u32]) {
    const MIDDLE: f64 = (MOST_RANKS - 1) as f64 / 2.0;
    let usual = fold(keys, f64::abs, |a, b| a + b) / keys.len() as f64;
    if usual > 0.0 {
        for (rank, key) in ranks.iter_mut().zip(keys) {
            let distance = 1.0 - usual / (key.abs() + usual);
            *rank = round(MIDDLE + MIDDLE * distance.copysign(*key)) as u32 % MOST_RANKS as u32;
        }
    } else {
        ranks.iter_mut().enumerate().for_each(|(place, rank)| *rank = (place % MOST_RANKS) as u32);
    }
}
