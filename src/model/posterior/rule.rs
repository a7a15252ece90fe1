//! BART's rules, and the binned columns that they test.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::bins::Bins;
use crate::data::codes::Codes;
use crate::kernel::Simd;
use crate::kernel::bitmap::{ROWS, Word, among, between, each_row};

/// Sends each row of a binned column left or right.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rule {
    pub column: u32,
    /// Bins above this one go right, unless there are `levels`.
    pub cut: u8,
    pub missing_right: bool,
    /// The bit set of the level codes that go right.
    pub levels: Option<Arc<[u8]>>,
}

/// A column's bins, with bytes padded to whole words.
pub struct Binned {
    pub codes: Codes,
    pub missing: u32,
}

impl Binned {
    pub fn columns(bins: Bins) -> Vec<Self> {
        let (rows, padding) = (bins.rows, bins.rows.next_multiple_of(ROWS) - bins.rows);
        let columns = bins.columns.into_iter().zip(bins.edges).map(|(mut codes, edges)| {
            if let Codes::Bytes(bytes) = &mut codes {
                bytes.reserve_exact(padding);
                bytes.resize(rows + padding, 0);
            }
            Self { codes, missing: edges.missing_bin() as u32 }
        });
        columns.collect()
    }
}

impl Rule {
    /// The rule that sends right each code for which `right` holds. The last code is `missing`.
    pub fn of_levels(column: u32, missing: u32, mut right: impl FnMut(u32) -> bool) -> Self {
        let mut set = vec![0; (missing as usize).div_ceil(8)];
        (0..missing).for_each(|code| set[code as usize / 8] |= u8::from(right(code)) << (code % 8));
        Self { column, cut: 0, missing_right: right(missing), levels: Some(set.into()) }
    }

    /// Of a rule by levels. Its set may then have bits past the last level, which mean nothing.
    pub fn opposite(&self) -> Self {
        let levels = self.levels.as_ref().map(|set| set.iter().map(|byte| !byte).collect());
        Self { missing_right: !self.missing_right, levels, ..*self }
    }

    #[inline(always)]
    pub fn sends_right(&self, code: u32, missing: u32) -> bool {
        match &self.levels {
            _ if code == missing => self.missing_right,
            Some(set) => set.get(code as usize / 8).is_some_and(|byte| byte >> (code % 8) & 1 == 1),
            None => code > self.cut.into(),
        }
    }

    #[inline(always)]
    pub fn marker<'a>(&'a self, column: &'a Binned) -> Marker<'a> {
        match (&column.codes, &self.levels) {
            (Codes::Bytes(bytes), None) => {
                let last = (column.missing - u32::from(!self.missing_right)) as u8;
                Marker::Between(bytes.as_chunks().0, self.cut.wrapping_add(1), last)
            }
            (Codes::Bytes(bytes), Some(levels)) => {
                let mut set = [0; 32];
                set.iter_mut().zip(levels.iter()).for_each(|(out, &byte)| *out = byte);
                if let Some(byte) = set.get_mut(column.missing as usize / 8) {
                    let bit = column.missing % 8;
                    *byte = *byte & !(1 << bit) | u8::from(self.missing_right) << bit;
                }
                Marker::Among(bytes.as_chunks().0, set)
            }
            (Codes::Sparse { entries, zero }, _) => Marker::Sparse(self, column.missing, entries, *zero),
            _ => Marker::RowByRow(self, column),
        }
    }
}

/// A rule at work on its column.
pub enum Marker<'a> {
    Between(&'a [[u8; ROWS]], u8, u8),
    Among(&'a [[u8; ROWS]], [u8; 32]),
    /// With the missing code, the entries not yet passed, and the code of all other rows.
    Sparse(&'a Rule, u32, &'a [(u32, u32)], u32),
    RowByRow(&'a Rule, &'a Binned),
}

impl Marker<'_> {
    /// Marks those of a word's rows that go right. Its other bits are arbitrary. Words come in order.
    #[inline(always)]
    pub fn mark<S: Simd>(&mut self, simd: S, word: Word) -> u64 {
        let index = word.index as usize;
        match self {
            Self::Between(codes, low, high) => between(simd, &codes[index], *low, *high),
            Self::Among(codes, set) => among(simd, &codes[index], set),
            Self::Sparse(rule, missing, entries, zero) => {
                mark_sparse(|code| rule.sends_right(code, *missing), entries, *zero, index)
            }
            Self::RowByRow(rule, column) => mark_each(rule, column, word),
        }
    }
}

#[inline(never)]
fn mark_sparse(right: impl Fn(u32) -> bool, entries: &mut &[(u32, u32)], zero: u32, index: usize) -> u64 {
    let is_passed = |entry: &(u32, u32)| (entry.0 as usize) < index * ROWS;
    if entries.first().is_some_and(is_passed) {
        *entries = &entries[entries.partition_point(is_passed)..];
    }
    let mut bits = if right(zero) { u64::MAX } else { 0 };
    while let [(row, code), rest @ ..] = *entries
        && *row as usize / ROWS == index
    {
        bits ^= u64::from(right(*code) != right(zero)) << (*row as usize % ROWS);
        *entries = rest;
    }
    bits
}

#[inline(never)]
fn mark_each(rule: &Rule, column: &Binned, word: Word) -> u64 {
    let is_right = |row| rule.sends_right(column.codes.get(word.index as usize * ROWS + row), column.missing);
    each_row(word.bits).fold(0, |marks, row| marks | u64::from(is_right(row)) << row)
}
