//! Fetches a node's ranks in one column before they are read.

use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::kernel::memory::prefetch;

/// Ranks that take fewer bytes than this stay near the core, and fetching them only costs.
const FAR_BYTES: usize = 4 << 20;
/// Rows that lie closer than this many bytes are fetched by the processor unasked.
const APART: usize = 16;

pub fn are_far(columns: &[RankedColumn]) -> bool {
    columns.iter().map(|column| column.ranks.bytes()).sum::<usize>() >= FAR_BYTES
}

#[derive(Clone, Copy)]
pub struct Ahead<'a> {
    ranks: *const u8,
    width: usize,
    pub rows: &'a [u32],
}

impl<'a> Ahead<'a> {
    /// None if it would not pay.
    #[inline(always)]
    pub fn new(column: &RankedColumn, rows: &'a [u32]) -> Option<Self> {
        let (ranks, width, len) = match &column.ranks {
            Codes::Bytes(ranks) => (ranks.as_ptr(), 1, ranks.len()),
            Codes::Words(ranks) => (ranks.as_ptr().cast(), 2, ranks.len()),
            Codes::Ints(ranks) => (ranks.as_ptr().cast(), 4, ranks.len()),
            Codes::Sparse { .. } => return None,
        };
        (rows.len() * APART <= len * width).then_some(Self { ranks, width, rows })
    }

    #[inline(always)]
    pub fn fetch(self, row: u32) {
        prefetch(self.ranks.wrapping_add(row as usize * self.width));
    }

    #[inline(always)]
    pub fn fetch_all(self) {
        self.rows.iter().for_each(|&row| self.fetch(row));
    }
}
