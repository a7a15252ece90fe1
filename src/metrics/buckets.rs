//! Rows dealt into ranges of scores, each small enough to be sorted in the cache.

use bytemuck::Zeroable;

use super::sample::{CHUNK, Sample};
use crate::exec::PerWorker;
use crate::kernel::memory::zeros;
use crate::kernel::order::{SIGN, counts_to_starts, find_buckets, floors};
use crate::{Exec, Result};

/// What travels with a row through the sort: nothing, its weight, or its number.
pub(super) trait Load: Copy + Default + Zeroable + Send + Sync {
    fn of(sample: &Sample, row: usize) -> Self;
    fn weight(self, sample: &Sample) -> f64;
}

impl Load for () {
    #[inline(always)]
    fn of(_: &Sample, _: usize) {}

    #[inline(always)]
    fn weight(self, _: &Sample) -> f64 {
        1.0
    }
}

/// The bits of a weight: integers are exchanged without a branch, and floats are not.
impl Load for u64 {
    #[inline(always)]
    fn of(sample: &Sample, row: usize) -> Self {
        sample.weight(row).to_bits()
    }

    #[inline(always)]
    fn weight(self, _: &Sample) -> f64 {
        f64::from_bits(self)
    }
}

impl Load for usize {
    #[inline(always)]
    fn of(_: &Sample, row: usize) -> Self {
        row
    }

    #[inline(always)]
    fn weight(self, sample: &Sample) -> f64 {
        sample.weight(self)
    }
}

/// A key moved up one bit, with the class below it, and a load. The bucket knows the lost sign.
pub(super) type Entry<L> = (u64, L);

pub(super) struct Buckets<L> {
    /// Each bucket's lowest key.
    floors: Vec<u64>,
    /// Each chunk of rows is ordered by bucket within its own stretch.
    entries: Vec<Entry<L>>,
    /// For each chunk, where each of its buckets ends.
    ends: Vec<Vec<u32>>,
    /// The classes' weights before each bucket, and then in all.
    pub above: Vec<[f64; 2]>,
}

impl<L: Load> Buckets<L> {
    pub fn deal(sample: &Sample, exec: &Exec) -> Result<Self> {
        let (floors, mut entries) =
            (floors(sample.rows(), |row| sample.key(row)), zeros::<Entry<L>>(sample.rows()));
        let scratch = PerWorker::<(Vec<u64>, Vec<u16>)>::new(exec);
        let chunks = sample.chunks().zip(entries.chunks_mut(CHUNK));
        let dealt = exec.try_map(chunks, |(rows, entries), worker| {
            scratch.with(worker, Default::default, |(keys, buckets)| {
                sample.read_keys(rows.clone(), keys)?;
                buckets.resize(keys.len(), 0);
                find_buckets(&floors, keys, buckets);
                let (mut ends, mut weights) = (vec![0; floors.len()], vec![[0.0; 2]; floors.len()]);
                buckets.iter().for_each(|&bucket| ends[usize::from(bucket)] += 1);
                counts_to_starts(&mut ends);
                let sample = *sample;
                for ((row, &key), &bucket) in rows.zip(&*keys).zip(&*buckets) {
                    let (class, load, bucket) = (sample.class(row), L::of(&sample, row), usize::from(bucket));
                    let end = ends[bucket];
                    ends[bucket] = end + 1;
                    entries[end as usize] = (key << 1 | class as u64, load);
                    weights[bucket][class] += load.weight(&sample);
                }
                Ok((ends, weights))
            })
        })?;
        let mut above = vec![[0.0; 2]; floors.len() + 1];
        let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
        for (_, weights) in &dealt {
            above[1..].iter_mut().zip(weights).for_each(|(sum, &weights)| *sum = add(*sum, weights));
        }
        (1..above.len()).for_each(|bucket| above[bucket] = add(above[bucket - 1], above[bucket]));
        Ok(Self { floors, entries, ends: dealt.into_iter().map(|(ends, _)| ends).collect(), above })
    }

    /// The buckets that have rows.
    pub fn filled(&self) -> Vec<usize> {
        (0..self.floors.len()).filter(|&bucket| self.pieces(bucket).any(|piece| !piece.is_empty())).collect()
    }

    /// The top bit of the bucket's keys.
    pub fn sign(&self, bucket: usize) -> u64 {
        self.floors[bucket] & SIGN
    }

    pub fn pieces(&self, bucket: usize) -> impl Iterator<Item = &[Entry<L>]> {
        self.entries.chunks(CHUNK).zip(&self.ends).map(move |(entries, ends)| {
            let start = bucket.checked_sub(1).map_or(0, |before| ends[before]);
            &entries[start as usize..ends[bucket] as usize]
        })
    }
}
