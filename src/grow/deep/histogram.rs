//! Sums a node's rows into the cells of one column.

use super::summary::{Summary, first};
use crate::kernel::Simd;
use crate::kernel::cells::{COPIES, Cell, Prefixes, SUMS, scatter, scatter_by_column};

#[derive(Default)]
pub struct Histogram {
    pub places: Vec<u32>,
    /// Clear between columns.
    pub cells: Vec<Cell>,
    pub prefixes: Prefixes,
}

impl Histogram {
    #[inline(always)]
    pub fn places(&mut self, keys: usize) -> &mut [u32] {
        first(&mut self.places, keys + 32)
    }

    /// Sums the node's rows into their places. If only some rows are `listed`, all the
    /// others go to the place after theirs.
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, summary: &Summary, count: usize, listed: Option<&[(u32, u32)]>) {
        let (cells, rows, places) =
            (first(&mut self.cells, count.next_multiple_of(4)), summary.cells(), &self.places[..]);
        match listed {
            None => scatter(simd, places, rows, cells),
            Some(entries) => {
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

    /// Gives each of a column's `count` ranks a cell, in one pass. The summary must have one
    /// lane of sums.
    #[inline(always)]
    pub fn fill_by_rank<S: Simd, T: Copy + Into<usize>>(
        &mut self,
        simd: S,
        summary: &Summary,
        rows: &[u32],
        column: &[T],
        count: usize,
    ) {
        let padded = count.next_multiple_of(4);
        let cells = first(&mut self.cells, COPIES * padded);
        if count <= 256 && rows.len() >= 32 * count {
            scatter_by_column::<S, T, true>(simd, column, rows, summary.cells(), cells);
            for rank in 0..count {
                let copies: [Cell; COPIES] = std::mem::take(&mut cells.as_chunks_mut().0[rank]);
                cells[rank] = Cell::sum(&copies);
            }
        } else {
            scatter_by_column::<S, T, false>(simd, column, rows, summary.cells(), cells);
        }
        self.prefixes.reshape(SUMS + 1, count);
        self.prefixes.accumulate(simd, &mut cells[..padded], summary.count_bits);
    }
}
