//! The steps of a sample sort: choosing buckets, finding each key's bucket, and sorting a bucket in the cache.

use std::hint::select_unpredictable;

use super::math::{larger, smaller};
use crate::dispatch;

pub const SIGN: u64 = 1 << 63;
const MOST_BUCKETS: usize = 1024;
const FEWEST_ROWS: usize = 4096;
const DRAWS_PER_BUCKET: usize = 16;

/// Quantiles of some of the keys. A key that fills a bucket gets one to itself, and no
/// bucket has keys of both signs.
pub fn floors(rows: usize, key: impl Fn(usize) -> u64) -> Vec<u64> {
    let count = (rows / FEWEST_ROWS).next_power_of_two().clamp(2, MOST_BUCKETS);
    // Multiples of the golden ratio are spread evenly, and fall in step with no pattern in the rows.
    let row = |draw: usize| {
        ((u128::from((draw as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)) * rows as u128) >> 64) as usize
    };
    let mut drawn: Vec<u64> = (0..(count - 1) * DRAWS_PER_BUCKET).map(|draw| key(row(draw))).collect();
    drawn.sort_unstable();
    let (mut floors, mut previous) = (vec![0, SIGN], None);
    for &key in drawn.iter().step_by(DRAWS_PER_BUCKET).skip(1) {
        floors.push(key.saturating_add(u64::from(previous == Some(key))));
        previous = Some(key);
    }
    floors.sort_unstable();
    floors.dedup();
    floors.resize(floors.len().next_power_of_two(), u64::MAX);
    floors
}

/// Sets `buckets[i]` to the place of the last floor that is at most `keys[i]`. The floors ascend
/// from 0, and their number is a power of two that fits the result.
pub fn find_buckets(floors: &[u64], keys: &[u64], buckets: &mut [u16]) {
    assert!(floors.len().is_power_of_two() && floors.len() <= 1 << 16);
    let ((eights, rest), (out_eights, out_rest)) =
        (keys.as_chunks::<8>(), buckets[..keys.len()].as_chunks_mut::<8>());
    // Eight searches in step hide each other's loads, and beat the gather instruction.
    for (keys, out) in eights.iter().zip(out_eights) {
        let (mut places, mut step) = ([0; 8], floors.len() / 2);
        while step > 0 {
            for (place, &key) in places.iter_mut().zip(keys) {
                // SAFETY: all the steps together add up to one less than the length.
                let floor = unsafe { *floors.get_unchecked(*place + step) };
                *place = select_unpredictable(floor <= key, *place + step, *place);
            }
            step /= 2;
        }
        *out = places.map(|place| place as u16);
    }
    for (&key, out) in rest.iter().zip(out_rest) {
        *out = floors[1..].partition_point(|&floor| floor <= key) as u16;
    }
}

/// Replaces each count with the sum of those before it.
#[inline(always)]
pub fn counts_to_starts(counts: &mut [u32]) {
    let mut before = 0;
    for count in counts {
        (*count, before) = (before, before + *count);
    }
}

/// Sorts pairs by their first part without its lowest bit, which is free to hold a flag.
#[derive(Default)]
pub struct Sorter<T> {
    ends: Vec<u32>,
    sorted: Vec<(u64, T)>,
}

impl<T: Copy + Default> Sorter<T> {
    /// The most pairs in a cell that are left to insertion.
    const FEW: usize = 16;

    /// Keys between two close quantiles are spread almost evenly, so one counting pass nearly
    /// sorts them. Cells that get many keys anyway are sorted by comparison.
    pub fn sort<'a>(&'a mut self, pairs: &'a mut [(u64, T)]) -> &'a [(u64, T)] {
        self.sort_counting_from(1 << 11, pairs)
    }

    /// The same, where counting pays from `least` pairs on.
    pub fn sort_counting_from<'a>(&'a mut self, least: usize, pairs: &'a mut [(u64, T)]) -> &'a [(u64, T)] {
        let ends = |(low, high), pair: &(u64, T)| {
            let key = (pair.0 >> 1) as i64;
            (smaller(low, key), larger(high, key))
        };
        let (low, high) = dispatch!(_ => pairs.iter().fold((i64::MAX, 0), ends));
        if low >= high {
            return pairs;
        }
        if !(least..1 << 20).contains(&pairs.len()) {
            pairs.sort_unstable_by_key(|pair| pair.0);
            return pairs;
        }
        let (low, span) = (low as u64, (high - low) as u64);
        let shift = span.ilog2().saturating_sub(pairs.len().ilog2() + 1);
        let cell = |pair: &(u64, T)| (((pair.0 >> 1) - low) >> shift) as usize;
        self.ends.clear();
        self.ends.resize((span >> shift) as usize + 1, 0);
        self.sorted.resize(self.sorted.len().max(pairs.len()), Default::default());
        let (ends, sorted) = (&mut self.ends[..], &mut self.sorted[..pairs.len()]);

        pairs.iter().for_each(|pair| ends[cell(pair)] += 1);
        let fullest = dispatch!(_ => ends.iter().copied().fold(0, u32::max));
        counts_to_starts(ends);
        for pair in &*pairs {
            let end = &mut ends[cell(pair)];
            sorted[*end as usize] = *pair;
            *end += 1;
        }
        if fullest as usize > Self::FEW {
            let mut start = 0;
            for end in ends.iter().map(|&end| end as usize) {
                if end - start > Self::FEW {
                    sorted[start..end].sort_unstable_by_key(|pair| pair.0 >> 1);
                }
                start = end;
            }
        }
        // Two passes without branches leave insertion little to mispredict.
        bubble(sorted);
        bubble(sorted);
        insert(sorted);
        sorted
    }
}

fn bubble<T: Copy>(pairs: &mut [(u64, T)]) {
    let mut held = pairs[0];
    for at in 1..pairs.len() {
        let (next, swapped) = (pairs[at], pairs[at].0 < held.0);
        pairs[at - 1] = select_unpredictable(swapped, next, held);
        held = select_unpredictable(swapped, held, next);
    }
    pairs[pairs.len() - 1] = held;
}

fn insert<T: Copy>(pairs: &mut [(u64, T)]) {
    for from in 1..pairs.len() {
        let (pair, mut to) = (pairs[from], from);
        while to > 0 && pairs[to - 1].0 > pair.0 | 1 {
            pairs[to] = pairs[to - 1];
            to -= 1;
        }
        if to < from {
            pairs[to] = pair;
        }
    }
}
