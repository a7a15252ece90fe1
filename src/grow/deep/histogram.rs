//! Sums a node's rows into the cells of one column.

use std::ops::Range;

use super::ahead::Ahead;
use super::question::Question;
use super::summary::{Summary, first};
use crate::data::codes::Codes;
use crate::dispatch;
use crate::kernel::Simd;
use crate::kernel::abreast::{COLUMNS, REACH, scatter_by_columns};
use crate::kernel::cells::{COPIES, Cell, Prefixes, SUMS, scatter, scatter_by_column};

#[derive(Default)]
pub struct Histogram {
    pub places: Vec<u32>,
    /// All three are clear between columns.
    cells: Vec<Cell>,
    sums: Vec<f64>,
    words: Vec<u64>,
    pub prefixes: Prefixes,
    /// The cells of the columns that were filled by rank, until they are accumulated, and each
    /// one's part of them.
    by_rank: Vec<Cell>,
    parts: [Range<usize>; COLUMNS],
}

impl Histogram {
    #[inline(always)]
    pub fn places(&mut self, keys: usize) -> &mut [u32] {
        first(&mut self.places, keys + 32)
    }

    /// Sums the node's rows into their places. If only some rows are `listed`, all the
    /// others go to the place after theirs. The column `ahead` may be fetched meanwhile.
    #[inline(always)]
    pub fn fill<S: Simd>(
        &mut self,
        simd: S,
        summary: &Summary,
        count: usize,
        listed: Option<&[(u32, u32)]>,
        ahead: Option<Ahead>,
    ) {
        if summary.is_packed {
            return summary.packed.fill(
                simd,
                &self.places[..summary.cells().len()],
                count,
                &mut self.words,
                &mut self.prefixes,
                ahead,
            );
        }
        let (cells, rows, places) =
            (first(&mut self.cells, count.next_multiple_of(4)), summary.cells(), &self.places[..]);
        if listed.is_none() && summary.spread.len() == rows.len() {
            // One loop for both, since each mostly waits for its own last addition to a cell.
            self.prefixes.reshape(summary.total.len(), count);
            let (lanes, stride) = self.prefixes.sums_mut();
            let sums = first(&mut self.sums, lanes.len());
            for ((&place, &row), &(lane, amount)) in places.iter().zip(rows).zip(&summary.spread) {
                cells[place as usize] += row;
                sums[lane as usize * stride + place as usize] += amount;
            }
            self.prefixes.accumulate(simd, cells, summary.count_bits);
            self.prefixes.sums_mut().0.iter_mut().zip(sums).for_each(|(out, sum)| *out = std::mem::take(sum));
            return self.prefixes.accumulate_sums(simd, count);
        }
        match (listed, ahead) {
            (None, None) => scatter(simd, places, rows, cells),
            (None, Some(ahead)) => {
                for ((&place, &cell), &row) in places.iter().zip(rows).zip(ahead.rows) {
                    ahead.fetch(row);
                    scatter(simd, &[place], &[cell], cells);
                }
            }
            (Some(entries), _) => {
                let mut rest = summary.total_cell;
                for (&(row, _), &place) in entries.iter().zip(places) {
                    cells[place as usize] += rows[row as usize];
                    rest -= rows[row as usize];
                }
                cells[places[entries.len()] as usize] += rest;
            }
        }
        self.prefixes.reshape(summary.total.len(), count);
        self.prefixes.accumulate(simd, cells, summary.count_bits);
        if summary.spread.is_empty() {
            return;
        }
        let (sums, stride) = self.prefixes.sums_mut();
        sums.fill(0.0);
        for output in summary.spread.chunks_exact(rows.len()) {
            let mut add = |&(lane, amount): &(u32, f64), place: u32| {
                sums[lane as usize * stride + place as usize] += amount
            };
            match listed {
                None => output.iter().zip(places).for_each(|(row, &place)| add(row, place)),
                Some(entries) => entries
                    .iter()
                    .zip(places)
                    .for_each(|(entry, &place)| add(&output[entry.0 as usize], place)),
            }
        }
        if let Some(entries) = listed {
            for (lane, total) in sums.chunks_exact_mut(stride).zip(&summary.total[SUMS..]) {
                lane[places[entries.len()] as usize] += total - lane.iter().sum::<f64>();
            }
        }
        self.prefixes.accumulate_sums(simd, count);
    }

    /// As [`Self::fill`], for places that are 0 or 1 and one lane of sums. These stay in registers.
    #[inline(always)]
    pub fn fill_two<S: Simd>(&mut self, simd: S, summary: &Summary) {
        let (cells, mut second) = (first(&mut self.cells, 4), Cell::default());
        for (&place, row) in self.places.iter().zip(summary.cells()) {
            second += Cell(row.0.map(|half| half & -i64::from(place)));
        }
        (cells[0], cells[1]) = (summary.total_cell, second);
        cells[0] -= second;
        self.prefixes.reshape(SUMS + 1, 2);
        self.prefixes.accumulate(simd, cells, summary.count_bits);
    }

    /// Gives a cell to each rank of those features that suit it, and returns a bit for each such.
    /// They must all be accumulated before the next call.
    #[inline(always)]
    pub fn fill_by_rank(&mut self, node: &Question, features: &[u32]) -> u32 {
        match node.most_by_rank() {
            0 => 0,
            most => self.fill_up_to(node, features, most),
        }
    }

    #[inline(never)]
    fn fill_up_to(&mut self, node: &Question, features: &[u32], most: usize) -> u32 {
        let (rows, stats) = (node.rows, node.summary.cells());
        let (mut bytes, mut count, mut filled, mut end) = ([(0, &[][..], 0); COLUMNS], 0, 0, 0);
        for (at, &feature) in features.iter().enumerate() {
            let column = &node.ground.columns[feature as usize];
            if column.values.len() > most || !node.ground.is_plain(feature as usize) {
                continue;
            }
            let cells = (column.values.len() + 1).next_multiple_of(4);
            match &column.ranks {
                Codes::Bytes(ranks) => (bytes[count], count) = ((at, &ranks[..], cells), count + 1),
                Codes::Words(ranks) => {
                    (self.parts[at], end) = (end..end + cells, end + cells);
                    let cells = &mut first(&mut self.by_rank, end)[end - cells..];
                    dispatch!(simd => scatter_by_column(simd, ranks, rows, stats, cells));
                }
                _ => continue,
            }
            filled |= 1 << at;
        }
        for group in bytes[..count].chunks(if count > 4 { count.div_ceil(2) } else { 4 }) {
            let cells: usize = group.iter().map(|column| column.2).sum();
            let copied = rows.len() * group.len() >= 32 * cells;
            let (mut columns, mut start) = ([(&[][..], 0); 4], 0);
            for (column, &(at, ranks, cells)) in columns.iter_mut().zip(group) {
                (*column, self.parts[at]) = ((ranks, start), end + start..end + start + cells);
                start += cells;
            }
            let out = &mut first(&mut self.by_rank, end + COPIES * (cells + REACH))[end..];
            scatter_by_columns(&columns[..group.len()], rows, stats, copied, out);
            for cell in 0..if copied { cells } else { 0 } {
                let copies: [Cell; COPIES] = std::mem::take(&mut out.as_chunks_mut().0[cell]);
                out[cell] = Cell::sum(&copies);
            }
            end += cells;
        }
        filled
    }

    /// Sets the prefixes from the cells of the feature that was `at` this place in those filled.
    #[inline(always)]
    pub fn accumulate_by_rank<S: Simd>(&mut self, simd: S, summary: &Summary, at: usize) {
        let cells = &mut self.by_rank[self.parts[at].clone()];
        self.prefixes.reshape(SUMS + 1, cells.len());
        self.prefixes.accumulate(simd, cells, summary.count_bits);
    }
}
