//! Each feature as ranks among its distinct values, so that deep trees lose no resolution.

mod bytes;
mod sorted;

use super::Dataset;
use super::codes::Codes;
use super::cuts::{FEW_DISTINCT, between, from_ordered_bits, ordered_bits};
use super::distinct::Distinct;
use super::features::Values;
use crate::kernel::order::{SIGN, Sorter, counts_to_starts, find_buckets, floors};
use crate::{Exec, Result, dispatch, room};
use sorted::Sorted;

/// A column of up to so many values is sorted whole, however few of them differ.
const SHORT: usize = 512;

pub struct RankedColumn {
    /// A missing value has the rank `values.len()`.
    pub ranks: Codes,
    pub values: Sorted,
}

impl RankedColumn {
    #[inline(always)]
    pub fn missing(&self) -> u32 {
        self.values.len() as u32
    }

    /// How many of its `rows` are not zero. A sparse table and its dense copy have the same count.
    pub fn nonzeros(&self, rows: usize) -> usize {
        fn others<T: Copy + Into<u32>>(ranks: &[T], zero: u32) -> usize {
            dispatch!(_ => ranks.iter().map(|&rank| u32::from(rank.into() != zero)).sum::<u32>() as usize)
        }
        let zero = self.values.first_over(0..self.values.len(), 0f64.next_down());
        match (&self.ranks, zero as u32) {
            _ if zero == self.values.len() || self.values.at(zero) != 0.0 => rows,
            (Codes::Bytes(ranks), zero) => others(ranks, zero),
            (Codes::Words(ranks), zero) => others(ranks, zero),
            (Codes::Ints(ranks), zero) => others(ranks, zero),
            (Codes::Sparse { entries, .. }, _) => entries.len(),
        }
    }

    /// A threshold between two ranks, of which the higher may be that of missing values.
    #[inline(always)]
    pub fn threshold(&self, below: u32, above: u32) -> f64 {
        if above >= self.missing() {
            return f64::INFINITY;
        }
        between(self.values.at(below as usize), self.values.at(above as usize))
    }
}

pub fn rank_columns(data: &Dataset, exec: &Exec) -> Result<Vec<RankedColumn>> {
    let columns = data.features.by_column(data.rows());
    room::ensure(columns.least_bytes(), || "Ranking the values of X".into())?;
    let (rows, workers) = (columns.rows.len(), exec.threads().min(data.features.count()));
    let rank_column = |feature, short: &mut Short| {
        Ok(match columns.get(feature) {
            Values::Dense(view) if rows <= SHORT => {
                short.values.resize(rows, 0.0);
                view.read(&columns.rows, &mut short.values);
                let values = short.rank();
                RankedColumn { ranks: Codes::dense(short.ranks.clone()), values: values.into() }
            }
            Values::Dense(view) => {
                exec.check()?;
                // Sorting takes this much for a moment, on each thread.
                room::ensure(40.0 * (rows * workers) as f64, || "Ranking the values of X".into())?;
                let (values, ranks) = rank(&view.to_vec(&columns.rows), exec)?;
                RankedColumn { ranks: Codes::dense(ranks), values: values.into() }
            }
            Values::Sparse([]) => RankedColumn {
                ranks: Codes::Sparse { entries: Box::new([]), zero: 0 },
                values: Sorted::Double(Box::new([0.0])),
            },
            Values::Sparse(entries) => {
                short.values.clear();
                short
                    .values
                    .extend(entries.iter().map(|entry| entry.1).chain((entries.len() < rows).then_some(0.0)));
                let values;
                if entries.len() < SHORT {
                    values = short.rank();
                } else {
                    exec.check()?;
                    (values, short.ranks) = rank(&short.values, exec)?;
                }
                let zero = short.ranks[short.ranks.len() - 1];
                let entries = entries.iter().map(|entry| entry.0).zip(short.ranks.iter().copied());
                RankedColumn { ranks: Codes::sparse(entries, zero, rows), values: values.into() }
            }
        })
    };
    let batches = exec.try_map(columns.batches(), |batch, _| {
        let (mut short, mut ranked) = (Short::default(), Vec::with_capacity(batch.len()));
        let mut counts = bytes::rank(&columns, batch.clone(), exec)?.into_iter().peekable();
        for feature in batch {
            let count = counts.next_if(|count| count.0 == feature).map(|count| Ok(count.1));
            ranked.push(count.unwrap_or_else(|| rank_column(feature, &mut short))?);
        }
        let bytes = ranked.iter().map(|column| column.values.bytes() + column.ranks.bytes()).sum();
        room::ensure_next_steps(bytes, exec, "ranking the values of X").map(|()| ranked)
    })?;
    let mut all = Vec::with_capacity(data.features.count());
    batches.into_iter().for_each(|batch| all.extend(batch));
    Ok(all)
}

/// If most columns of a dense table have one value in nearly every row, makes those sparse.
pub fn list_rare_values(columns: &mut [RankedColumn], data: &Dataset, exec: &Exec) -> Result<()> {
    if data.features.sparse().is_some() {
        return Ok(());
    }
    let listed = exec.try_map(columns.iter().enumerate(), |(feature, column), _| {
        exec.check()?;
        Ok(data.schema.levels(feature).is_none().then(|| column.ranks.as_sparse()).flatten())
    })?;
    if 2 * listed.iter().flatten().count() > columns.len() {
        for (column, listed) in columns.iter_mut().zip(listed) {
            listed.into_iter().for_each(|listed| column.ranks = listed);
        }
    }
    Ok(())
}

#[inline(always)]
fn key(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { ordered_bits(value) }
}

/// Ranks a few values, in memory that serves column after column.
#[derive(Default)]
struct Short {
    values: Vec<f64>,
    ranks: Vec<u32>,
    keys: Vec<u64>,
}

impl Short {
    /// Sets the ranks, and returns the distinct values.
    fn rank(&mut self) -> Box<[f64]> {
        // Plain words sort quickest, so a value's place takes the lowest bits of its key.
        let Self { values, ranks, keys } = self;
        let low = values.len().next_power_of_two() as u64 - 1;
        let whole = |word: &u64| key(values[(word & low) as usize]);
        keys.clear();
        keys.extend(values.iter().zip(0..).map(|(&value, place)| key(value) & !low | place));
        keys.sort_unstable();
        if !keys.is_sorted_by_key(whole) {
            keys.sort_by_key(whole);
        }
        ranks.resize(values.len(), 0);
        let (mut rank, mut last) = (0, whole(&keys[0]));
        for at in 0..keys.len() {
            let word = keys[at];
            rank += usize::from(whole(&word) != std::mem::replace(&mut last, whole(&word)));
            (ranks[(word & low) as usize], keys[rank]) = (rank as u32, last);
        }
        keys[..rank + usize::from(last != u64::MAX)].iter().map(|&key| from_ordered_bits(key)).collect()
    }
}

/// The distinct values and the rank of each value.
fn rank(values: &[f64], exec: &Exec) -> Result<(Box<[f64]>, Vec<u32>)> {
    let (mut distinct, mut ranks) = (Distinct::new(), vec![0; values.len()]);
    for (rank, value) in ranks.iter_mut().zip(values) {
        *rank = distinct.number(value.to_bits()) as u32;
        if *rank as usize > FEW_DISTINCT {
            return rank_by_sorting(values, exec);
        }
    }
    let mut short = Short::default();
    short.values.extend(distinct.keys().iter().map(|&bits| f64::from_bits(bits)));
    let sorted = short.rank();
    ranks.iter_mut().for_each(|rank| *rank = short.ranks[*rank as usize]);
    Ok((sorted, ranks))
}

/// Deals the values into ranges that fit the cache, and sorts each there.
fn rank_by_sorting(values: &[f64], exec: &Exec) -> Result<(Box<[f64]>, Vec<u32>)> {
    const CHUNK: usize = 1 << 14;
    let floors = floors(values.len(), |row| key(values[row]));
    let (mut buckets, mut ends, mut keys) = (vec![0; values.len()], vec![0; floors.len()], Vec::new());
    for (values, buckets) in values.chunks(CHUNK).zip(buckets.chunks_mut(CHUNK)) {
        if values.len() == CHUNK {
            exec.check()?;
        }
        keys.clear();
        keys.extend(values.iter().map(|&value| key(value)));
        find_buckets(&floors, &keys, buckets);
        buckets.iter().for_each(|&bucket| ends[usize::from(bucket)] += 1);
    }
    counts_to_starts(&mut ends);
    // The sorter ignores a key's lowest bit, so keys move up, and the bucket knows their sign.
    let mut pairs = vec![(0, 0); values.len()];
    for (row, (&value, &bucket)) in values.iter().zip(&buckets).enumerate() {
        if row % CHUNK == CHUNK - 1 {
            exec.check()?;
        }
        let end = &mut ends[usize::from(bucket)];
        (pairs[*end as usize], *end) = ((key(value) << 1, row as u32), *end + 1);
    }
    let (mut distinct, mut ranks, mut sorter, mut start) =
        (Vec::with_capacity(values.len()), vec![0; values.len()], Sorter::default(), 0);
    for (end, floor) in ends.into_iter().zip(floors) {
        let bucket = &mut pairs[std::mem::replace(&mut start, end as usize)..end as usize];
        for run in sorter.sort(bucket).chunk_by(|a, b| a.0 == b.0) {
            run.iter().for_each(|&(_, row)| ranks[row as usize] = distinct.len() as u32);
            distinct.push(from_ordered_bits(run[0].0 >> 1 | floor & SIGN));
        }
        if values.len() > CHUNK {
            exec.check()?;
        }
    }
    distinct.pop_if(|last| last.is_nan());
    Ok((distinct.into(), ranks))
}
