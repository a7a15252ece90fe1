//! Puts similar rows next to each other, so that a node's rows fill few words of a bitmap.

use crate::data::bins::Bins;
use crate::kernel::bitmap::ROWS;
use crate::{Exec, Result};

/// The columns that may decide, and the rows on which their spreads are compared.
const COLUMNS: usize = 32;
const SAMPLE: usize = 32;

/// The rows in the order of a k-d tree that halves its widest column.
pub fn neighbourly(bins: &Bins, exec: &Exec) -> Result<Vec<u32>> {
    let columns: Vec<usize> =
        (0..bins.columns.len()).step_by(bins.columns.len().div_ceil(COLUMNS).max(1)).collect();
    let mut keyed: Vec<(u32, u32)> = (0..bins.rows as u32).map(|row| (0, row)).collect();
    let mut parts = vec![&mut keyed[..]];
    while let Some(rows) = parts.pop() {
        exec.check()?;
        let spread = |&column: &usize| {
            let sample = (0..SAMPLE)
                .map(|at| f64::from(bins.columns[column].get(rows[at * rows.len() / SAMPLE].1 as usize)));
            let (sum, squares) =
                sample.fold((0.0, 0.0), |(sum, squares), code| (sum + code, squares + code * code));
            (
                column,
                (squares - sum * sum / SAMPLE as f64) / (bins.edges[column].missing_bin() as f64).powi(2),
            )
        };
        if rows.len() > ROWS
            && let Some((widest, _)) = columns.iter().map(spread).max_by(|a, b| a.1.total_cmp(&b.1))
        {
            rows.iter_mut().for_each(|row| row.0 = bins.columns[widest].get(row.1 as usize));
            let half = rows.len().div_ceil(ROWS) / 2 * ROWS;
            // A stable selection, because the standard library's may change between releases.
            let pivot = *rows.to_vec().select_nth_unstable(half).1;
            let (low, high): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| row < pivot);
            rows.copy_from_slice(&[low, high].concat());
            parts.extend(<[_; 2]>::from(rows.split_at_mut(half)));
        }
    }
    Ok(keyed.into_iter().map(|(_, row)| row).collect())
}
