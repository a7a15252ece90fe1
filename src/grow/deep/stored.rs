//! Finds what the sparse columns store for a node's rows.
//!
//! A large node reads each column and keeps the entries that are its own. A small one would keep
//! few of them, so it reads its rows instead, and deals their entries to the columns.

use super::summary::first;
use crate::data::codes::{Codes, intersect};
use crate::data::ranks::RankedColumn;
use crate::{Result, room};

/// The entries of the sparse columns, row after row.
pub struct ByRow {
    starts: Vec<usize>,
    /// (feature, rank).
    entries: Vec<(u32, u32)>,
    is_sparse: Vec<bool>,
    /// The other features.
    pub dense: Vec<u32>,
    /// The time that a search of every column takes, as a share of that for dense ones.
    pub effort: f64,
}

impl ByRow {
    /// None if no column is sparse.
    pub fn new(columns: &[RankedColumn], rows: usize) -> Result<Option<Self>> {
        /// An entry costs about as much as so many dense values.
        const ENTRY_COST: f64 = 4.0;
        let lists = || {
            (0..).zip(columns).filter_map(|(feature, column)| match &column.ranks {
                Codes::Sparse { entries, .. } => Some((feature, entries)),
                _ => None,
            })
        };
        let (mut is_sparse, mut stored) = (vec![false; columns.len()], 0);
        for (feature, entries) in lists() {
            (is_sparse[feature as usize], stored) = (true, stored + entries.len());
        }
        let dense: Vec<u32> = (0..columns.len() as u32).filter(|&at| !is_sparse[at as usize]).collect();
        if dense.len() == columns.len() {
            return Ok(None);
        }
        room::ensure(8.0 * (stored + rows) as f64, || "Listing the values of X by row".into())?;
        // Each row's start is kept one place on, and filling the row moves that to its end.
        let mut starts = vec![0; rows + 2];
        lists().for_each(|(_, entries)| entries.iter().for_each(|entry| starts[entry.0 as usize + 2] += 1));
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut by_row = vec![(0, 0); stored];
        for (feature, entries) in lists() {
            for &(row, rank) in entries {
                let end = &mut starts[row as usize + 1];
                (by_row[*end], *end) = ((feature, rank), *end + 1);
            }
        }
        starts.pop();
        let effort = (dense.len() as f64 + ENTRY_COST * stored as f64 / rows as f64) / columns.len() as f64;
        Ok(Some(Self { starts, entries: by_row, is_sparse, dense, effort }))
    }

    #[inline(always)]
    fn row(&self, row: u32) -> &[(u32, u32)] {
        &self.entries[self.starts[row as usize]..self.starts[row as usize + 1]]
    }

    /// Whether reading so many rows is quicker than reading so many columns.
    fn is_quicker(&self, rows: usize, columns: usize) -> bool {
        let stored = self.entries.len() as f64;
        let by_rows = 2.0 * rows as f64 * (stored / (self.starts.len() - 1) as f64 + 2.0);
        by_rows < columns as f64 * (stored / self.is_sparse.len() as f64 + 8.0)
    }
}

/// One node's entries. Both ways of reading find the same ones, in the order of their rows.
#[derive(Default)]
pub struct Stored {
    is_dealt: bool,
    /// If they are not dealt: each row's place in the node, stale for rows outside it.
    place_of_row: Vec<u32>,
    /// If they are: for each feature, one more than the place of its first link, or 0.
    heads: Vec<u32>,
    links: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Link {
    feature: u32,
    place: u32,
    rank: u32,
    /// As in `heads`.
    next: u32,
}

impl Stored {
    /// Turns to a node that will search about `wanted` columns.
    #[inline(never)]
    pub fn set(&mut self, by_row: &ByRow, rows: &[u32], wanted: usize) {
        self.links.drain(..).for_each(|link| self.heads[link.feature as usize] = 0);
        self.is_dealt = by_row.entries.len() < u32::MAX as usize && by_row.is_quicker(rows.len(), wanted);
        if !self.is_dealt {
            let places = first(&mut self.place_of_row, by_row.starts.len());
            return rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        }
        let heads = first(&mut self.heads, by_row.is_sparse.len());
        for (place, &row) in rows.iter().enumerate().rev() {
            let mut count = self.links.len() as u32;
            self.links.extend(by_row.row(row).iter().map(|&(feature, rank)| {
                count += 1;
                let next = std::mem::replace(&mut heads[feature as usize], count);
                Link { feature, place: place as u32, rank, next }
            }));
        }
    }

    /// Whether [`Self::lacks`] answers without reading the column.
    #[inline(always)]
    pub fn is_dealt(&self) -> bool {
        self.is_dealt
    }

    /// Each feature that was dealt an entry, with the rank of one of them.
    #[inline(always)]
    pub fn features(&self) -> impl Iterator<Item = (u32, u32)> {
        self.links.iter().filter(|link| link.next == 0).map(|link| (link.feature, link.rank))
    }

    /// The places and ranks that a feature was dealt.
    #[inline(always)]
    pub fn dealt(&self, feature: usize) -> impl Iterator<Item = (u32, u32)> {
        let link = |at: u32| self.links.get((at as usize).wrapping_sub(1));
        std::iter::successors(link(self.heads[feature]), move |last| link(last.next))
            .map(|link| (link.place, link.rank))
    }

    #[inline(always)]
    fn place(&self, row: u32, rows: &[u32]) -> Option<u32> {
        let place = self.place_of_row[row as usize];
        (rows[(place as usize).min(rows.len() - 1)] == row).then_some(place)
    }

    /// Whether a feature is sparse, and is seen at a glance to store nothing for the node's rows.
    #[inline(always)]
    pub fn lacks(&self, by_row: &ByRow, columns: &[RankedColumn], feature: usize, rows: &[u32]) -> bool {
        const GLANCE: usize = 16;
        if self.is_dealt {
            return by_row.is_sparse[feature] & (self.heads[feature] == 0);
        }
        matches!(&columns[feature].ranks, Codes::Sparse { entries, .. }
            if entries.len() <= GLANCE && entries.iter().all(|entry| self.place(entry.0, rows).is_none()))
    }

    /// Sets `found` to the places and ranks of those of a feature's `entries` that are the node's.
    #[inline(always)]
    pub fn find(&self, feature: usize, entries: &[(u32, u32)], rows: &[u32], found: &mut Vec<(u32, u32)>) {
        found.clear();
        if self.is_dealt {
            self.dealt(feature).for_each(|entry| found.push(entry));
        } else if entries.len() > 16 * rows.len() {
            intersect(entries, 0, rows, |place, rank| found.push((place as u32, rank)));
        } else {
            // Whether an entry is the node's cannot be foreseen, so nothing branches on it.
            found.resize(entries.len(), (0, 0));
            let (out, mut kept) = (&mut found[..], 0);
            for &(row, rank) in entries {
                let place = self.place(row, rows);
                out[kept] = (place.unwrap_or(0), rank);
                kept += usize::from(place.is_some());
            }
            found.truncate(kept);
        }
    }
}
