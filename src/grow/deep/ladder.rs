//! A column's rows in order of value, for trees that search the same rows again and again.
//!
//! One side of every cut lacks the column's commonest value. That side is the start of a ladder:
//! the rows under that value from the lowest up, or those over it from the highest down, either
//! alone or after the rows that are missing. So the commonest value is never read.

use super::summary::first;
use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::kernel::order::counts_to_starts;

pub struct Ladder<'a> {
    /// (row, rank).
    pub rungs: &'a [(u32, u32)],
    /// Whether its start is a cut's right side.
    pub descends: bool,
    /// Where its cuts send missing values, if there are any.
    pub missing_right: Option<bool>,
}

impl Ladder<'_> {
    /// Whether a cut can follow a rung.
    #[inline(always)]
    pub fn ends_value(&self, rung: usize) -> bool {
        self.rungs.get(rung + 1).is_none_or(|next| next.1 != self.rungs[rung].1)
    }
}

/// An order of the rows, and each row's place in it.
pub struct Numbering {
    pub rows: Vec<u32>,
    pub places: Vec<u32>,
}

#[derive(Default)]
pub struct Ladders {
    entries: Vec<(u32, u32)>,
    starts: Vec<u32>,
    sorted: Vec<(u32, u32)>,
}

impl Ladders {
    /// Shows each of a column's ladders. With a `numbering`, rows go by it, and those of one value are in
    /// its order or the reverse.
    pub fn visit(
        &mut self,
        column: &RankedColumn,
        rows: usize,
        numbering: Option<&Numbering>,
        mut visit: impl FnMut(Ladder),
    ) {
        let (usual, [below, above, missing, end]) = self.sort(column, rows, numbering);
        let (sorted, mostly_missing) = (&self.sorted[..end], usual == column.values.len());
        let gaps = if mostly_missing { &[] } else { &sorted[missing..] };
        let has_missing = mostly_missing || !gaps.is_empty();
        // If missing is the commonest value, the others are climbed from both ends.
        let lowest = || sorted[..below].partition_point(|rung| rung.1 == 0);
        let upper = if mostly_missing { &sorted[lowest()..below] } else { &sorted[above..missing] };
        for (part, descends) in [(&sorted[..below], false), (upper, true)] {
            self.entries.clear();
            self.entries.extend(gaps);
            if descends {
                self.entries.extend(part.iter().rev());
            } else {
                self.entries.extend(part);
            }
            if !part.is_empty() {
                let missing_right = has_missing.then_some(!descends);
                visit(Ladder { rungs: &self.entries[gaps.len()..], descends, missing_right });
            }
            if !gaps.is_empty() && (descends || !part.is_empty()) {
                visit(Ladder { rungs: &self.entries, descends, missing_right: Some(descends) });
            }
        }
    }

    /// Returns the commonest rank, and where it, the next and missing values begin, and the end.
    fn sort(
        &mut self,
        column: &RankedColumn,
        rows: usize,
        numbering: Option<&Numbering>,
    ) -> (usize, [usize; 4]) {
        let entries = &mut self.entries;
        entries.clear();
        let listed = column.ranks.as_sparse();
        let ranks = listed.as_ref().unwrap_or(&column.ranks);
        match (ranks, numbering) {
            (Codes::Sparse { entries: stored, .. }, None) => entries.extend(stored),
            (Codes::Sparse { entries: stored, .. }, Some(Numbering { places, .. })) => {
                entries.extend(stored.iter().map(|&(row, rank)| (places[row as usize], rank)));
                entries.sort_unstable_by_key(|entry| entry.0);
            }
            (ranks, None) => entries.extend((0..rows).map(|row| (row as u32, ranks.get(row)))),
            (ranks, Some(Numbering { rows, .. })) => {
                entries.extend(rows.iter().enumerate().map(|(at, &row)| (at as u32, ranks.get(row as usize))))
            }
        }
        let (missing, starts) = (column.values.len(), first(&mut self.starts, column.values.len() + 2));
        starts.fill(0);
        entries.iter().for_each(|entry| starts[entry.1 as usize] += 1);
        let usual = match *ranks {
            Codes::Sparse { zero, .. } => zero as usize,
            _ => (0..=missing).max_by_key(|&rank| starts[rank]).expect("a rank"),
        };
        counts_to_starts(starts);
        let places = [usual, usual + 1, missing, missing + 1].map(|rank| starts[rank] as usize);
        let sorted = first(&mut self.sorted, entries.len());
        for &entry in &*entries {
            let end = &mut starts[entry.1 as usize];
            (sorted[*end as usize], *end) = (entry, *end + 1);
        }
        (usual, places)
    }
}
