//! Finds the levels that a node holds, and puts them in order.

use fearless_simd::{f64x8, i64x8, mask32x8, prelude::*, u32x8};

use super::math::{larger, smaller};
use super::order::Sorter;

/// Up to this many keys, comparing all pairs is quicker than sorting.
const FEW_KEYS: usize = 128;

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

#[derive(Default)]
pub struct Ranker {
    ranks: Vec<u32>,
    packed: Vec<(u64, ())>,
    sorter: Sorter<()>,
    places: Vec<u32>,
}

impl Ranker {
    /// Where each key comes in order of size, and of place among equal ones.
    #[inline(always)]
    pub fn rank<S: Simd>(&mut self, simd: S, keys: &[f64]) -> &[u32] {
        self.ranks.resize(keys.len().next_multiple_of(8), 0);
        if keys.len() <= FEW_KEYS {
            count_lesser(simd, keys, &mut self.ranks);
        } else {
            self.sort(keys);
            self.places.iter().zip(0..).for_each(|(&place, rank)| self.ranks[place as usize] = rank);
        }
        &self.ranks[..keys.len()]
    }

    /// Integers sort several times quicker than pairs, so a key is rounded to share one with its
    /// place. Only those that round alike are compared in full.
    #[inline(always)]
    fn sort(&mut self, keys: &[f64]) {
        let ends = |(low, high), &key: &f64| (smaller(low, key), larger(high, key));
        let (low, high) = keys.iter().fold((f64::INFINITY, f64::NEG_INFINITY), ends);
        let is_finite = keys.iter().fold(true, |all, key| all & key.is_finite());
        let scale =
            if is_finite { f64::from(1 << 30) / (high - low + f64::MIN_POSITIVE.sqrt()) } else { 0.0 };
        let pack =
            |(&key, place): (&f64, u64)| (u64::from(((key - low) * scale) as u32) << 33 | place << 1, ());
        self.packed.clear();
        self.packed.extend(keys.iter().zip(0..).map(pack));
        let sorted = self.sorter.sort_counting_from(64, &mut self.packed);
        self.places.clear();
        self.places.extend(sorted.iter().map(|pair| (pair.0 >> 1) as u32));
        let by_key = |a: &u32, b: &u32| keys[*a as usize].total_cmp(&keys[*b as usize]);
        if !self.places.is_sorted_by(|a, b| by_key(a, b).is_le()) {
            let mut start = 0;
            for alike in sorted.chunk_by(|a, b| a.0 >> 33 == b.0 >> 33) {
                self.places[start..][..alike.len()].sort_by(by_key);
                start += alike.len();
            }
        }
    }
}

/// Counts the keys that are less, or equal and earlier. That has no branch to mispredict.
#[inline(always)]
fn count_lesser<S: Simd>(simd: S, keys: &[f64], ranks: &mut [u32]) {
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
