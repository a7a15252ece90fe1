//! Each feature as ranks among its distinct values, so that deep trees lose no resolution.

use super::distinct::Distinct;

use super::Dataset;
use super::codes::Codes;
use super::cuts::{FEW_DISTINCT, between, from_ordered_bits, ordered_bits};
use super::features::Values;
use crate::kernel::order::{SIGN, Sorter, counts_to_starts, find_buckets, floors};
use crate::{Exec, Result, room};

pub struct RankedColumn {
    /// A missing value has the rank `values.len()`.
    pub ranks: Codes,
    /// The distinct values, ascending.
    pub values: Box<[f64]>,
}

impl RankedColumn {
    #[inline(always)]
    pub fn missing(&self) -> u32 {
        self.values.len() as u32
    }

    /// A threshold between two ranks, of which the higher may be that of missing values.
    #[inline(always)]
    pub fn threshold(&self, below: u32, above: u32) -> f64 {
        self.values
            .get(above as usize)
            .map_or(f64::INFINITY, |&above| between(self.values[below as usize], above))
    }
}

pub fn rank_columns(data: &Dataset, exec: &Exec) -> Result<Vec<RankedColumn>> {
    let columns = data.features.by_column(data.rows());
    room::ensure(columns.least_bytes(), || "Ranking the values of X".into())?;
    let rank_column = |feature| {
        exec.check()?;
        Ok(match columns.get(feature) {
            Values::Dense(view) => {
                // Sorting takes this much for a moment, on each thread.
                room::ensure(
                    40.0 * (columns.rows.len() * exec.threads().min(data.features.count())) as f64,
                    || "Ranking the values of X".into(),
                )?;
                let (values, ranks) = rank(&view.to_vec(&columns.rows), exec)?;
                RankedColumn { ranks: Codes::dense(ranks), values: values.into() }
            }
            Values::Sparse([]) => RankedColumn {
                ranks: Codes::Sparse { entries: Box::new([]), zero: 0 },
                values: Box::new([0.0]),
            },
            Values::Sparse(entries) => {
                let has_zero = entries.len() < columns.rows.len();
                let stored = entries.iter().map(|entry| entry.1);
                let (values, ranks) = rank(&stored.chain(has_zero.then_some(0.0)).collect::<Vec<_>>(), exec)?;
                let zero = ranks[ranks.len() - 1];
                let entries = entries.iter().map(|entry| entry.0).zip(ranks);
                RankedColumn {
                    ranks: Codes::sparse(entries, zero, columns.rows.len()),
                    values: values.into(),
                }
            }
        })
    };
    let batches = exec.try_map(columns.batches(), |batch, _| {
        let ranked = batch.map(rank_column).collect::<Result<Vec<RankedColumn>>>()?;
        let bytes = ranked.iter().map(|column| 8 * column.values.len() + column.ranks.bytes()).sum();
        room::ensure_next_steps(bytes, exec, "ranking the values of X").map(|()| ranked)
    })?;
    Ok(batches.into_iter().flatten().collect())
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

/// The distinct values and the rank of each value.
fn rank(values: &[f64], exec: &Exec) -> Result<(Vec<f64>, Vec<u32>)> {
    const SORT_UP_TO: usize = 64;
    if values.len() <= SORT_UP_TO {
        return rank_by_sorting(values, exec);
    }
    let (mut distinct, mut ranks) = (Distinct::new(), vec![0; values.len()]);
    for (rank, value) in ranks.iter_mut().zip(values) {
        *rank = distinct.number(value.to_bits()) as u32;
        if *rank as usize > FEW_DISTINCT {
            return rank_by_sorting(values, exec);
        }
    }
    let (sorted, order) =
        rank_by_sorting(&distinct.keys().iter().map(|&bits| f64::from_bits(bits)).collect::<Vec<_>>(), exec)?;
    ranks.iter_mut().for_each(|rank| *rank = order[*rank as usize]);
    Ok((sorted, ranks))
}

/// Deals the values into ranges that fit the cache, and sorts each there.
fn rank_by_sorting(values: &[f64], exec: &Exec) -> Result<(Vec<f64>, Vec<u32>)> {
    const CHUNK: usize = 1 << 14;
    let key = |value: f64| if value.is_nan() { u64::MAX } else { ordered_bits(value) };
    let floors = if values.len() > FEW_DISTINCT {
        floors(values.len(), |row| key(values[row]))
    } else {
        vec![0, SIGN]
    };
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
        (Vec::new(), vec![0; values.len()], Sorter::default(), 0);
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
    Ok((distinct, ranks))
}
