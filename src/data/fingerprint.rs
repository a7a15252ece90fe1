//! Tells whether a table is one that was seen before.

use super::{Rows, Schema, Table};
use crate::{Exec, Result};

const BLOCK_ROWS: usize = 256;
const MOST_TASKS: usize = 16;
/// Fewer values than this are not worth a thread.
const TASK_VALUES: usize = 1 << 16;

/// An odd number that looks random, from SplitMix64's mixer.
#[inline(always)]
fn key(row: usize) -> u64 {
    let bits = (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (bits ^ bits >> 27) | 1
}

/// Zero for either zero, so that absent entries count for nothing, and the same for every NaN.
#[inline(always)]
fn term(value: f64, key: u64) -> u64 {
    let bits = if value.is_nan() { u64::MAX << 51 } else { (value + 0.0).to_bits() };
    (bits ^ bits >> 32).wrapping_mul(key)
}

impl Schema {
    /// A checksum of each column that depends on every value and its row, as this schema reads
    /// them, and not on how the table is stored.
    pub fn fingerprint(&self, table: &Table, exec: &Exec) -> Result<Vec<u32>> {
        let (features, all) = (self.bind(table, &Rows::List(&[]), exec)?, Rows::Range(0..table.rows()));
        let views: Vec<_> =
            (0..features.count()).filter_map(|column| Some((column, features.dense(column)?))).collect();
        let task_rows = table.rows().div_ceil(MOST_TASKS).max(TASK_VALUES / views.len().max(16)).max(1);
        let parts = exec.try_map(all.chunks(task_rows), |rows, _| {
            let (mut sums, mut values) = (vec![0u64; features.count()], [0.0; BLOCK_ROWS]);
            if let Some(sparse) = features.sparse() {
                for (row, key) in rows.iter().map(|row| (row, key(row))) {
                    sparse.visit(row, |column, value| {
                        sums[column] = sums[column].wrapping_add(term(value, key))
                    });
                }
                views.iter().for_each(|&(column, _)| sums[column] = 0);
            }
            for block in rows.chunks(BLOCK_ROWS) {
                let keys: Vec<u64> = block.iter().map(key).collect();
                for (column, view) in &views {
                    view.read(&block, &mut values);
                    let terms = values.iter().zip(&keys).map(|(&value, &key)| term(value, key));
                    sums[*column] = crate::dispatch!(_ => terms.fold(sums[*column], u64::wrapping_add));
                }
            }
            Ok(sums)
        })?;
        let total = |column: usize| parts.iter().fold(0u64, |total, sums| total.wrapping_add(sums[column]));
        Ok((0..features.count()).map(|column| (total(column) >> 32) as u32).collect())
    }
}
