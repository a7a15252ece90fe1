//! Ranks columns of whole numbers from 0 to 255: flags, codes, counts and pixels.

use std::ops::Range;

use super::RankedColumn;
use crate::data::codes::Codes;
use crate::data::features::{ByColumn, Values};
use crate::kernel::math::{float, round};
use crate::{Exec, Result, dispatch};

/// Neighbouring columns take turns at so many rows, while those are in the cache.
const BLOCK: usize = 128;

/// Those of some features that are such columns, in order.
pub fn rank(columns: &ByColumn, features: Range<usize>, exec: &Exec) -> Result<Vec<(usize, RankedColumn)>> {
    let dense = features.filter_map(|feature| match columns.get(feature) {
        Values::Dense(view) => Some((feature, view, Vec::new())),
        Values::Sparse(_) => None,
    });
    let (mut open, mut values, mut bytes) = (dense.collect::<Vec<_>>(), [0.0; BLOCK], [0; BLOCK]);
    for (block, rows) in columns.rows.chunks(BLOCK).enumerate() {
        if open.is_empty() {
            break;
        } else if block % 256 == 255 {
            exec.check()?;
        }
        open.retain_mut(|(_, view, all)| {
            view.read(&rows, &mut values);
            let fits = dispatch!(_ => narrow(&values[..rows.len()], &mut bytes));
            if fits {
                all.reserve_exact(columns.rows.len() - all.len());
                all.extend(&bytes[..rows.len()]);
            }
            fits
        });
    }
    Ok(open.into_iter().map(|(feature, _, bytes)| (feature, rank_bytes(bytes))).collect())
}

/// Whether every value is a byte.
#[inline(always)]
fn narrow(values: &[f64], bytes: &mut [u8]) -> bool {
    let mut misfits = 0;
    for (byte, &value) in bytes.iter_mut().zip(values) {
        let whole = round(value) & 0xff;
        (*byte, misfits) = (whole as u8, misfits | u64::from(float(whole) != value));
    }
    misfits == 0
}

fn rank_bytes(mut bytes: Vec<u8>) -> RankedColumn {
    let (low, high) =
        dispatch!(_ => bytes.iter().fold((u8::MAX, 0), |(low, high), &byte| (low.min(byte), high.max(byte))));
    let mut seen = [false; 256];
    (seen[usize::from(low)], seen[usize::from(high)]) = (true, true);
    if high.saturating_sub(low) > 1 {
        bytes.iter().for_each(|&byte| seen[usize::from(byte)] = true);
    }
    let (mut ranks, mut values) = ([0; 256], Vec::new());
    for byte in (low..=high).filter(|&byte| seen[usize::from(byte)]) {
        ranks[usize::from(byte)] = values.len() as u8;
        values.push(f64::from(byte));
    }
    if values.len() <= usize::from(high) {
        bytes.iter_mut().for_each(|byte| *byte = ranks[usize::from(*byte)]);
    }
    RankedColumn { ranks: Codes::Bytes(bytes), values: values.into_boxed_slice().into() }
}
