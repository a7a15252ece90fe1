//! Each feature as ranks among its distinct values, so that deep trees lose no resolution.

use super::distinct::Distinct;

use super::Dataset;
use super::codes::Codes;
use super::cuts::{FEW_DISTINCT, ordered_bits};
use super::features::Values;
use crate::{Exec, Result};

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
}

pub fn rank_columns(data: &Dataset, exec: &Exec) -> Result<Vec<RankedColumn>> {
    let columns = data.features.by_column(data.rows());
    let rank_column = |feature| {
        exec.check()?;
        Ok(match columns.get(feature) {
            Values::Dense(view) => {
                let (values, ranks) = rank(&view.to_vec(&columns.rows));
                RankedColumn { ranks: Codes::dense(ranks), values: values.into() }
            }
            Values::Sparse([]) => RankedColumn {
                ranks: Codes::Sparse { entries: Box::new([]), zero: 0 },
                values: Box::new([0.0]),
            },
            Values::Sparse(entries) => {
                let has_zero = entries.len() < columns.rows.len();
                let stored = entries.iter().map(|entry| entry.1);
                let (values, ranks) = rank(&stored.chain(has_zero.then_some(0.0)).collect::<Vec<_>>());
                let zero = ranks[ranks.len() - 1];
                let entries = entries.iter().map(|entry| entry.0).zip(ranks);
                RankedColumn {
                    ranks: Codes::sparse(entries, zero, columns.rows.len()),
                    values: values.into(),
                }
            }
        })
    };
    let batches =
        exec.try_map(columns.batches(), |batch, _| batch.map(rank_column).collect::<Result<Vec<_>>>())?;
    Ok(batches.into_iter().flatten().collect())
}

/// The distinct values and the rank of each value.
fn rank(values: &[f64]) -> (Vec<f64>, Vec<u32>) {
    const SORT_UP_TO: usize = 64;
    if values.len() <= SORT_UP_TO {
        return rank_by_sorting(values);
    }
    let (mut distinct, mut ranks) = (Distinct::new(), vec![0; values.len()]);
    for (rank, value) in ranks.iter_mut().zip(values) {
        *rank = distinct.number(value.to_bits()) as u32;
        if *rank as usize > FEW_DISTINCT {
            return rank_by_sorting(values);
        }
    }
    let (sorted, order) =
        rank_by_sorting(&distinct.keys().iter().map(|&bits| f64::from_bits(bits)).collect::<Vec<_>>());
    ranks.iter_mut().for_each(|rank| *rank = order[*rank as usize]);
    (sorted, ranks)
}

fn rank_by_sorting(values: &[f64]) -> (Vec<f64>, Vec<u32>) {
    let present = values.iter().zip(0u32..).filter(|(value, _)| !value.is_nan());
    let mut order: Vec<(u64, u32)> = present.map(|(&value, row)| (ordered_bits(value), row)).collect();
    order.sort_unstable_by_key(|entry| entry.0);
    let (mut distinct, mut ranks) = (Vec::new(), vec![u32::MAX; values.len()]);
    for run in order.chunk_by(|a, b| a.0 == b.0) {
        run.iter().for_each(|&(_, row)| ranks[row as usize] = distinct.len() as u32);
        distinct.push(values[run[0].1 as usize] + 0.0);
    }
    ranks.iter_mut().for_each(|rank| *rank = (*rank).min(distinct.len() as u32));
    (distinct, ranks)
}
