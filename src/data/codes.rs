//! A column of ranks or bins, in as few bytes as it needs.

use serde::{Deserialize, Serialize};

use crate::kernel::Simd;
use crate::kernel::keys::gather;

/// A sparse column with at least this share of its rows stored is quicker to read densely.
const DENSE_FROM: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub enum Codes {
    Bytes(Vec<u8>),
    Words(Vec<u16>),
    Ints(Vec<u32>),
    /// Rows not listed have the code `zero`. Entries are (row, code), in order of row.
    Sparse {
        entries: Box<[(u32, u32)]>,
        zero: u32,
    },
}

impl Codes {
    pub fn dense(codes: Vec<u32>) -> Self {
        match codes.iter().fold(0, |bits, code| bits | code) {
            ..=0xff => Self::Bytes(codes.iter().map(|&code| code as u8).collect()),
            0x100..=0xffff => Self::Words(codes.iter().map(|&code| code as u16).collect()),
            _ => Self::Ints(codes),
        }
    }

    pub fn sparse(entries: impl Iterator<Item = (u32, u32)>, zero: u32, rows: usize) -> Self {
        let entries: Box<[_]> = entries.filter(|&(_, code)| code != zero).collect();
        if entries.len() * DENSE_FROM < rows {
            return Self::Sparse { entries, zero };
        }
        let mut codes = vec![zero; rows];
        entries.iter().for_each(|&(row, code)| codes[row as usize] = code);
        Self::dense(codes)
    }

    /// A column of bytes as a sparse one, if that is much quicker to read.
    pub fn as_sparse(&self) -> Option<Self> {
        const BLOCK: usize = 16;
        let Self::Bytes(codes) = self else { return None };
        let mut some: [u8; 15] = std::array::from_fn(|at| codes[at * codes.len() / 15]);
        let (zero, mut entries) = (*some.select_nth_unstable(7).1, Vec::new());
        for (block, some) in codes.chunks(BLOCK).enumerate().filter(|(_, some)| **some != [zero; BLOCK]) {
            let rows = ((block * BLOCK) as u32..).zip(some);
            entries.extend(rows.filter(|(_, code)| **code != zero).map(|(row, &code)| (row, code.into())));
            if entries.len() * 2 * DENSE_FROM >= codes.len() {
                return None;
            }
        }
        Some(Self::Sparse { entries: entries.into(), zero: zero.into() })
    }

    /// Writes the code of row `first + row` for each of `rows`, which ascend.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, first: usize, rows: &[u32], out: &mut [u32]) {
        match self {
            Self::Bytes(codes) => gather(simd, &codes[first..], rows, out, u32::from),
            Self::Words(codes) => gather(simd, &codes[first..], rows, out, u32::from),
            Self::Ints(codes) => gather(simd, &codes[first..], rows, out, |code| code),
            Self::Sparse { entries, zero } => {
                out[..rows.len()].fill(*zero);
                intersect(entries, first as u32, rows, |place, code| out[place] = code);
            }
        }
    }

    /// Calls `visit` with each row and its code, but skips those that have the returned code.
    pub fn visit_unusual(&self, mut visit: impl FnMut(usize, u32)) -> u32 {
        let mut unless_zero = |(row, code)| {
            if code != 0 {
                visit(row, code);
            }
        };
        match self {
            Self::Bytes(codes) => {
                codes.iter().map(|&code| code.into()).enumerate().for_each(&mut unless_zero)
            }
            Self::Words(codes) => {
                codes.iter().map(|&code| code.into()).enumerate().for_each(&mut unless_zero)
            }
            Self::Ints(codes) => codes.iter().copied().enumerate().for_each(&mut unless_zero),
            Self::Sparse { entries, zero } => {
                entries.iter().for_each(|&(row, code)| visit(row as usize, code));
                return *zero;
            }
        }
        0
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Bytes(codes) => size_of_val(&codes[..]),
            Self::Words(codes) => size_of_val(&codes[..]),
            Self::Ints(codes) => size_of_val(&codes[..]),
            Self::Sparse { entries, .. } => size_of_val(&entries[..]),
        }
    }

    /// The code of one row.
    pub fn get(&self, row: usize) -> u32 {
        match self {
            Self::Bytes(codes) => codes[row].into(),
            Self::Words(codes) => codes[row].into(),
            Self::Ints(codes) => codes[row],
            Self::Sparse { entries, zero } => entries
                .binary_search_by_key(&(row as u32), |entry| entry.0)
                .map_or(*zero, |found| entries[found].1),
        }
    }
}

/// Calls `found` with the place in `rows` and the code of each entry whose row, less
/// `first`, is there. It looks up the items of the shorter list in the longer.
pub fn intersect(entries: &[(u32, u32)], first: u32, rows: &[u32], mut found: impl FnMut(usize, u32)) {
    if entries.len() <= rows.len() {
        for &(row, code) in entries {
            if let Ok(place) = rows.binary_search(&row.wrapping_sub(first)) {
                found(place, code);
            }
        }
    } else {
        for (place, row) in rows.iter().enumerate() {
            if let Ok(entry) = entries.binary_search_by_key(&(first + row), |entry| entry.0) {
                found(place, entries[entry].1);
            }
        }
    }
}
