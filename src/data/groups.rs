//! Bins laid out by row, in groups of columns whose histograms are filled and scanned together.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bins::{BLOCK_ROWS, Bins, TASK_ROWS};
use super::codes::Codes;
use crate::kernel::fill::{MAX_PANEL, PANEL_SLACK};
use crate::kernel::memory::zeros;
use crate::{Exec, Result};

const CACHE_LINE: usize = 64;
/// With fewer rows, spreading a shared byte's cells costs more than its saved adds.
const BUNDLE_FROM_ROWS: usize = 8192;
/// Columns with under one row in so many outside their first bin are listed, if there are many.
const RARE: usize = 16;
const MANY_RARE: usize = 64;
/// With fewer rows the scan is much of the work, and threads share that by group.
const FEW_ROWS: usize = 16_384;
/// Fewer cells are scanned in less time than it takes to hand them over.
const CELLS_FOR_A_THREAD: usize = 2048;

/// Columns whose histograms lie end to end, in ascending order of feature.
#[derive(Serialize, Deserialize)]
pub struct Group {
    pub columns: Vec<usize>,
    /// Each column's first cell, then their end. A column's last cell is for missing values.
    pub starts: Vec<usize>,
    pub layout: Layout,
}

#[derive(Serialize, Deserialize)]
pub enum Layout {
    Panel {
        /// From `start`, each row's bytes. Each byte picks a cell from its range in `slots`.
        bins: Vec<u8>,
        start: usize,
        stride: usize,
        slots: Vec<Range<usize>>,
        /// Columns with few combinations share a byte, whose cells follow the scanned ones.
        /// Each cell of those columns is here, with the shared cells that add up to it.
        spread: Vec<(u32, Vec<u32>)>,
    },
    /// Each row's cells, leaving out each column's `usual` bin, which is had by subtraction.
    /// The cell after the scanned ones takes every row.
    Listed { starts: Vec<usize>, cells: Vec<u32>, usual: Vec<u32> },
    /// The rows are on other machines.
    Elsewhere,
}

impl Group {
    pub fn cells_of(&self, place: usize) -> Range<usize> {
        self.starts[place]..self.starts[place + 1]
    }

    /// The columns' cells, padded to whole vectors.
    pub fn scanned_cells(&self) -> usize {
        self.starts[self.columns.len()].next_multiple_of(4)
    }

    pub fn filled_cells(&self) -> usize {
        match &self.layout {
            Layout::Panel { slots, .. } => {
                slots.iter().map(|slot| slot.end).fold(self.scanned_cells(), usize::max)
            }
            Layout::Listed { .. } | Layout::Elsewhere => self.scanned_cells() + 1,
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.layout {
            Layout::Panel { bins, .. } => bins.len(),
            Layout::Listed { starts, cells, .. } => size_of_val(&starts[..]) + size_of_val(&cells[..]),
            Layout::Elsewhere => 0,
        }
    }

    /// Runs of neighbouring columns, for histograms that are filled elsewhere.
    pub fn without_rows(bins: &Bins, exec: &Exec) -> Vec<Self> {
        let all: Vec<usize> = (0..bins.edges.len()).collect();
        let count = (cell_starts(bins, &all)[all.len()] / CELLS_FOR_A_THREAD).clamp(1, exec.threads());
        let group = |columns: &[usize]| Self {
            columns: columns.to_vec(),
            starts: cell_starts(bins, columns),
            layout: Layout::Elsewhere,
        };
        evenly(&all, count.min(all.len())).map(group).collect()
    }
}

pub fn groups(bins: &Bins, exec: &Exec) -> Result<Vec<Group>> {
    let as_bytes = |column: usize| match &bins.columns[column] {
        Codes::Bytes(bytes) if bins.edges[column].missing_bin() < 256 => Some(bytes),
        _ => None,
    };
    let is_rare = |column| {
        as_bytes(column).is_some_and(|bytes| {
            let glimpse = bytes.iter().step_by(bytes.len().div_ceil(512));
            glimpse.clone().filter(|&&bin| bin != 0).count() * RARE < glimpse.len()
        })
    };
    let count = bins.columns.len();
    let mut rare: Vec<bool> = (0..count).map(|column| count >= MANY_RARE && is_rare(column)).collect();
    if rare.iter().filter(|&&rare| rare).count() < MANY_RARE {
        rare.fill(false);
    }
    let in_panel = |&column: &usize| as_bytes(column).is_some() && !rare[column];
    let (mut bytes, others): (Vec<usize>, Vec<usize>) = (0..count).partition(in_panel);
    let for_threads =
        |cells| if bins.rows < FEW_ROWS { exec.threads().min(cells / CELLS_FOR_A_THREAD) } else { 0 };
    let widest = if bins.rows < 4096 { MAX_PANEL / 4 } else { MAX_PANEL };
    let count = bytes.len().div_ceil(widest);
    let parts: Vec<Vec<usize>> = if bins.rows < FEW_ROWS {
        // Dealt in order of their bins, so that each group has as many to scan.
        let cells = cell_starts(bins, &bytes)[bytes.len()];
        let count = count.max(for_threads(cells));
        bytes.sort_by_key(|&column| bins.edges[column].missing_bin());
        let deal = |part| bytes.iter().copied().skip(part).step_by(count).collect::<BTreeSet<_>>();
        (0..count).map(|part| deal(part).into_iter().collect()).collect()
    } else {
        evenly(&bytes, count).map(<[_]>::to_vec).collect()
    };
    let mut groups = exec.try_map(&parts, |columns, _| panel(bins, columns, exec))?;
    let cells = cell_starts(bins, &others)[others.len()];
    let lists = (cells / bins.rows.max(1024)).clamp(1, 16).next_power_of_two();
    let lists = lists.max(for_threads(cells)).min(others.len());
    groups.extend(exec.try_map(evenly(&others, lists), |columns, _| Ok(listed(bins, columns)))?);
    Ok(groups)
}

/// One byte of a panel.
struct Slot<'a> {
    bytes: Cow<'a, [u8]>,
    /// For each value of the byte, the cell of each column that it stands for.
    meanings: Vec<Vec<u32>>,
}

impl Slot<'_> {
    /// Takes in another column, if their rows have no more combinations than fit in a byte.
    /// `numbers` is clear before and after.
    fn absorb(&mut self, other: &Slot, numbers: &mut [u16]) -> bool {
        let (mut seen, mut bytes) = (Vec::new(), Vec::with_capacity(other.bytes.len()));
        for (&ours, &theirs) in self.bytes.iter().zip(other.bytes.iter()) {
            let number = &mut numbers[usize::from(u16::from_le_bytes([ours, theirs]))];
            if *number == 0 {
                if seen.len() == 256 {
                    break;
                }
                seen.push([ours, theirs]);
                *number = seen.len() as u16;
            }
            bytes.push((*number - 1) as u8);
        }
        seen.iter().for_each(|&pair| numbers[usize::from(u16::from_le_bytes(pair))] = 0);
        let fits = bytes.len() == other.bytes.len();
        if fits {
            let meaning = |[ours, theirs]: [u8; 2]| {
                [&self.meanings[usize::from(ours)][..], &other.meanings[usize::from(theirs)]].concat()
            };
            *self = Self { meanings: seen.into_iter().map(meaning).collect(), bytes: bytes.into() };
        }
        fits
    }
}

fn panel(bins: &Bins, columns: &[usize], exec: &Exec) -> Result<Group> {
    let starts = cell_starts(bins, columns);
    let slot = |(&column, cells): (&usize, &[usize])| {
        let Codes::Bytes(bytes) = &bins.columns[column] else { unreachable!("panels hold bytes") };
        Slot { bytes: bytes.into(), meanings: (cells[0]..cells[1]).map(|cell| vec![cell as u32]).collect() }
    };
    let mut slots: Vec<Slot> = columns.iter().zip(starts.windows(2)).map(slot).collect();
    if bins.rows >= BUNDLE_FROM_ROWS {
        // Largest first, so that a column meets those that may determine it.
        slots.sort_by_key(|slot| Reverse(slot.meanings.len()));
        let mut numbers = vec![0; 1 << 16];
        for slot in std::mem::take(&mut slots) {
            exec.check()?;
            if !slots.iter_mut().any(|shared| shared.absorb(&slot, &mut numbers)) {
                slots.push(slot);
            }
        }
    }
    // A little padding keeps each row within one cache line.
    let rounded = slots.len().next_power_of_two();
    let stride = if 4 * slots.len() >= 3 * rounded { rounded } else { slots.len() };
    let mut bytes = zeros::<u8>(bins.rows * stride + PANEL_SLACK + CACHE_LINE);
    let start = bytes.as_ptr().align_offset(CACHE_LINE);
    exec.try_map(
        bytes[start..][..bins.rows * stride].chunks_mut(TASK_ROWS * stride).enumerate(),
        |(task, rows), _| {
            for (block, rows) in rows.chunks_mut(BLOCK_ROWS * stride).enumerate() {
                for (place, slot) in slots.iter().enumerate() {
                    let column = &slot.bytes[task * TASK_ROWS + block * BLOCK_ROWS..];
                    rows.chunks_exact_mut(stride).zip(column).for_each(|(row, &bin)| row[place] = bin);
                }
            }
            Ok(())
        },
    )?;
    let (mut free, mut spread) = (starts[columns.len()].next_multiple_of(4), BTreeMap::<_, Vec<_>>::new());
    let cells = |Slot { bytes, meanings }: &Slot| {
        let first = if let Cow::Borrowed(_) = bytes { meanings[0][0] as usize } else { free };
        if first == free {
            for (cells, from) in meanings.iter().zip(free as u32..) {
                cells.iter().for_each(|&to| spread.entry(to).or_default().push(from));
            }
            free += meanings.len();
        }
        first..first + meanings.len()
    };
    let slots = slots.iter().map(cells).collect();
    Ok(Group {
        columns: columns.to_vec(),
        starts,
        layout: Layout::Panel { bins: bytes, start, stride, slots, spread: spread.into_iter().collect() },
    })
}

fn listed(bins: &Bins, columns: &[usize]) -> Group {
    let mut counts = vec![0; bins.rows];
    let usual =
        columns.iter().map(|&column| bins.columns[column].visit_unusual(|row, _| counts[row] += 1)).collect();
    let (row_starts, starts) = (running_starts(counts), cell_starts(bins, columns));
    let (mut ends, mut cells) = (row_starts.clone(), vec![0; row_starts[bins.rows]]);
    for (&column, &first_cell) in columns.iter().zip(&starts) {
        bins.columns[column].visit_unusual(|row, bin| {
            cells[ends[row]] = first_cell as u32 + bin;
            ends[row] += 1;
        });
    }
    Group { columns: columns.to_vec(), starts, layout: Layout::Listed { starts: row_starts, cells, usual } }
}

fn evenly<T>(items: &[T], parts: usize) -> impl Iterator<Item = &[T]> {
    (0..parts).map(move |part| &items[part * items.len() / parts..(part + 1) * items.len() / parts])
}

pub fn cell_starts(bins: &Bins, columns: &[usize]) -> Vec<usize> {
    running_starts(columns.iter().map(|&column| bins.edges[column].missing_bin() + 1))
}

fn running_starts(sizes: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0];
    sizes.into_iter().for_each(|size| starts.push(starts[starts.len() - 1] + size));
    starts
}
