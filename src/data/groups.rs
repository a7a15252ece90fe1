//! Bins laid out by row, in groups of columns whose histograms are filled and scanned together.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::slice::ChunksExact;

use serde::{Deserialize, Serialize};

use super::bins::{BLOCK_ROWS, Bins, Edges, TASK_ROWS};
use super::codes::Codes;
use crate::kernel::fill::{MAX_PANEL, PANEL_SLACK};
use crate::kernel::memory::zeros;
use crate::{Exec, Result};

const CACHE_LINE: usize = 64;
/// A shared byte's cells are spread at every node, which pays if a leaf has this many rows for each.
const LEAF_ROWS_FOR_A_SHARED_CELL: usize = 6;
/// A column's adds for this many rows of the table take about as long as a cell's search, in each split.
const ROWS_FOR_A_CELL: usize = 48;
/// Columns with under one row in so many outside their first bin are listed, if there are many.
const RARE: usize = 16;
const MANY_RARE: usize = 64;
/// With fewer bytes than this for each cell the scan is much of the work, and threads share that by group.
const BYTES_FOR_A_CELL: usize = 200;
/// Handing a task to a thread takes as long as scanning this many cells.
const HANDOVER_CELLS: usize = 200;
/// With fewer rows, narrow panels whose cells stay in L1 gain more than their extra passes cost.
const FEW_ROWS: usize = 4096;

/// Columns whose histograms lie end to end, in ascending order of feature.
#[derive(Serialize, Deserialize)]
pub struct Group {
    pub columns: Vec<usize>,
    /// Each column's first cell, then their end. A column's last cell is for missing values.
    pub starts: Vec<usize>,
    pub layout: Layout,
    pub inferred: Inferred,
}

/// How to work out the cells that filling leaves out.
#[derive(Default, Serialize, Deserialize)]
pub struct Inferred {
    /// These cells add up to the node's total.
    pub total: Range<usize>,
    /// The first cell of each pair is added to the second.
    pub spread: Vec<[u32; 2]>,
    /// A column's place, and its cell that has all that the others lack of the total.
    pub usual: Vec<[u32; 2]>,
}

#[derive(Serialize, Deserialize)]
pub enum Layout {
    /// From `start`, each row's bytes. Each byte picks a cell from its range in `slots`. Columns
    /// with few combinations share a byte, whose cells follow the scanned ones.
    Panel { bins: Vec<u8>, start: usize, stride: usize, slots: Vec<Range<usize>> },
    /// Each row's bin in each column.
    Words(Vec<u16>),
    /// Each row's cells, leaving out each column's usual one. The cell after the scanned ones
    /// takes every row.
    Listed { starts: Vec<usize>, cells: Vec<u32> },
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
            Layout::Words(_) | Layout::Listed { .. } | Layout::Elsewhere => self.scanned_cells() + 1,
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.layout {
            Layout::Panel { bins, .. } => bins.len(),
            Layout::Words(bins) => size_of_val(&bins[..]),
            Layout::Listed { starts, cells, .. } => size_of_val(&starts[..]) + size_of_val(&cells[..]),
            Layout::Elsewhere => 0,
        }
    }

    /// Runs of neighbouring columns, for histograms that are filled elsewhere.
    pub fn without_rows(bins: &Bins, exec: &Exec) -> Vec<Self> {
        let all: Vec<usize> = (0..bins.edges.len()).collect();
        let count = threads_for(bins, &all, exec).max(1);
        let group = |columns: &[usize]| Self {
            columns: columns.to_vec(),
            starts: cell_starts(bins, columns),
            layout: Layout::Elsewhere,
            inferred: Inferred::default(),
        };
        evenly(&all, count.min(all.len())).map(group).collect()
    }
}

/// For trees of up to so many `leaves`.
pub fn groups(bins: &Bins, leaves: usize, exec: &Exec) -> Result<Vec<Group>> {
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
    let (bytes, others): (Vec<usize>, Vec<usize>) = (0..count).partition(in_panel);
    let (words, others): (Vec<usize>, Vec<usize>) =
        others.into_iter().partition(|&column| matches!(bins.columns[column], Codes::Words(_)));
    let cells = |columns: &[usize]| cell_starts(bins, columns)[columns.len()];
    let for_scan = |columns: &[usize], width: usize| {
        if bins.rows * width < BYTES_FOR_A_CELL * cells(columns) {
            threads_for(bins, columns, exec)
        } else {
            0
        }
    };

    // The slowest to search come first, so that no thread begins one late.
    let cost = |columns: &[usize]| {
        columns.iter().map(|&column| search_cost(&bins.edges[column])).sum::<usize>()
            + bins.rows / ROWS_FOR_A_CELL
    };
    let shape = (threads_for(bins, &words, exec), CACHE_LINE / 2);
    let parts = deal(words, shape, |&column| cost(&[column]));
    let mut groups = exec.try_map(parts, |columns, _| Ok(by_words(bins, columns)))?;

    let most_shared = (bins.rows / leaves / LEAF_ROWS_FOR_A_SHARED_CELL).min(256);
    let runs = evenly(&bytes, bytes.len().div_ceil(MAX_PANEL));
    let slots: Vec<_> = exec
        .try_map(runs, |columns, _| bundle(bins, columns, most_shared, exec))?
        .into_iter()
        .flatten()
        .collect();
    let widest = if bins.rows < FEW_ROWS { MAX_PANEL / 4 } else { MAX_PANEL };
    let shape = (for_scan(&bytes, slots.len()), widest);
    let parts = deal(slots, shape, |slot| cost(&slot.columns) + slot.shared_cells());
    groups.extend(exec.try_map(parts, |slots, _| panel(bins, &slots, exec))?);

    let lists = (cells(&others) / bins.rows.max(1024)).clamp(1, 16).next_power_of_two();
    let lists = lists.max(for_scan(&others, MAX_PANEL)).min(others.len());
    groups.extend(exec.try_map(evenly(&others, lists), |columns, _| Ok(listed(bins, columns)))?);
    Ok(groups)
}

/// How long a column takes to search, in the time of one numeric cell.
pub fn search_cost(edges: &Edges) -> usize {
    (edges.missing_bin() + 1) * if edges.by_level { 3 } else { 1 }
}

/// How many threads search these columns soonest, given that each costs a handover.
fn threads_for(bins: &Bins, columns: &[usize], exec: &Exec) -> usize {
    (cell_starts(bins, columns)[columns.len()] / HANDOVER_CELLS).isqrt().min(exec.threads())
}

/// Deals items, dearest first, each to the part that costs least so far. There are `count` parts,
/// or more if they would be wider than `widest`.
fn deal<T>(mut items: Vec<T>, (count, widest): (usize, usize), cost: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    items.sort_by_cached_key(|item| Reverse(cost(item)));
    let count = count.max(items.len().div_ceil(widest)).min(items.len());
    let mut parts: Vec<_> = (0..count).map(|_| Vec::new()).collect();
    let mut open: BinaryHeap<_> = (0..count).map(|part| Reverse((0, part))).collect();
    for item in items {
        let Reverse((total, part)) = open.pop().expect("there is room for all");
        open.extend((parts[part].len() + 1 < widest).then(|| Reverse((total + cost(&item), part))));
        parts[part].push(item);
    }
    parts
}

/// One byte of a panel.
struct Slot<'a> {
    bytes: Cow<'a, [u8]>,
    columns: Vec<usize>,
    /// For each value of the byte, its bin in each of the columns.
    meanings: Vec<u8>,
}

impl Slot<'_> {
    fn meanings(&self) -> ChunksExact<'_, u8> {
        self.meanings.chunks_exact(self.columns.len())
    }

    /// A lone column fills its own cells.
    fn shared_cells(&self) -> usize {
        if self.columns.len() > 1 { self.meanings().len() } else { 0 }
    }

    /// Takes in another column, if their rows have at `most` so many combinations.
    /// `numbers` is clear before and after.
    fn absorb(&mut self, other: &Slot, most: usize, numbers: &mut [u16]) -> bool {
        // One more for the bin of missing values, which is often empty.
        if self.meanings().len().max(other.meanings().len()) > most + 1 {
            return false;
        }
        let (mut seen, mut bytes) = (Vec::new(), Vec::with_capacity(other.bytes.len()));
        for (&ours, &theirs) in self.bytes.iter().zip(other.bytes.iter()) {
            let number = &mut numbers[usize::from(u16::from_le_bytes([ours, theirs]))];
            if *number == 0 {
                if seen.len() == most {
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
            let meaning = |pair: [u8; 2]| {
                let bins = [&*self, other].into_iter().zip(pair);
                bins.flat_map(|(slot, byte)| slot.meanings().nth(byte.into()).expect("a meaning")).copied()
            };
            let meanings = seen.into_iter().flat_map(meaning).collect();
            *self =
                Self { bytes: bytes.into(), columns: [&self.columns[..], &other.columns].concat(), meanings };
        }
        fits
    }
}

fn bundle<'a>(bins: &'a Bins, columns: &[usize], most: usize, exec: &Exec) -> Result<Vec<Slot<'a>>> {
    let slot = |&column: &usize| {
        let Codes::Bytes(bytes) = &bins.columns[column] else { unreachable!("panels hold bytes") };
        let meanings = (0..=bins.edges[column].missing_bin() as u8).collect();
        Slot { bytes: bytes.into(), columns: vec![column], meanings }
    };
    let mut slots: Vec<Slot> = columns.iter().map(slot).collect();
    if most >= 4 {
        // Largest first, so that a column meets those that may determine it.
        slots.sort_by_key(|slot| Reverse(slot.meanings.len()));
        let mut numbers = vec![0; 1 << 16];
        for slot in std::mem::take(&mut slots) {
            exec.check()?;
            if !slots.iter_mut().any(|shared| shared.absorb(&slot, most, &mut numbers)) {
                slots.push(slot);
            }
        }
    }
    Ok(slots)
}

fn panel(bins: &Bins, slots: &[Slot], exec: &Exec) -> Result<Group> {
    let mut columns: Vec<usize> = slots.iter().flat_map(|slot| &slot.columns).copied().collect();
    columns.sort_unstable();
    let starts = cell_starts(bins, &columns);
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
    let first_cell = |column: &usize| starts[columns.binary_search(column).expect("one of them")];
    let cells = |slot: &Slot| {
        let firsts: Vec<usize> = slot.columns.iter().map(first_cell).collect();
        for (bins, from) in slot.meanings().take(slot.shared_cells()).zip(free as u32..) {
            for (first, &bin) in firsts.iter().zip(bins) {
                spread.entry(*first as u32 + u32::from(bin)).or_default().push(from);
            }
        }
        let first = if slot.shared_cells() > 0 { free } else { firsts[0] };
        free += slot.shared_cells();
        first..first + slot.meanings().len()
    };
    let slots: Vec<_> = slots.iter().map(cells).collect();
    let total = slots.iter().min_by_key(|slot| slot.len()).expect("a column").clone();
    let inferred = Inferred::by_spreading(total, spread, &starts);
    Ok(Group { columns, starts, layout: Layout::Panel { bins: bytes, start, stride, slots }, inferred })
}

impl Inferred {
    /// `sources` has the shared cells that add up to each cell of the columns that share a byte.
    fn by_spreading(total: Range<usize>, mut sources: BTreeMap<u32, Vec<u32>>, starts: &[usize]) -> Self {
        let mut usual = Vec::new();
        for (place, cells) in starts.windows(2).enumerate() {
            let longest = sources.range(cells[0] as u32..cells[1] as u32).max_by_key(|(_, from)| from.len());
            if let Some((&cell, _)) = longest.filter(|(_, from)| from.len() > cells[1] - cells[0]) {
                sources.remove(&cell);
                usual.push([place as u32, cell]);
            }
        }
        // One cell's adds are kept far apart, so that none waits for the one before.
        let mut turns = Vec::new();
        for (&to, sources) in &sources {
            let turn = |at: usize| ((2 * at + 1) << 16) / sources.len();
            turns.extend(sources.iter().enumerate().map(|(at, &from)| (turn(at), [from, to])));
        }
        turns.sort_unstable();
        Self { total, spread: turns.into_iter().map(|(_, pair)| pair).collect(), usual }
    }
}

fn by_words(bins: &Bins, mut columns: Vec<usize>) -> Group {
    columns.sort_unstable();
    let mut words = zeros(bins.rows * columns.len());
    for (block, rows) in words.chunks_mut(BLOCK_ROWS * columns.len()).enumerate() {
        for (place, &column) in columns.iter().enumerate() {
            let Codes::Words(column) = &bins.columns[column] else { unreachable!("they are words") };
            let column = &column[block * BLOCK_ROWS..];
            rows.chunks_exact_mut(columns.len()).zip(column).for_each(|(row, &bin)| row[place] = bin);
        }
    }
    let starts = cell_starts(bins, &columns);
    let total = starts.windows(2).map(|cells| cells[0]..cells[1]).min_by_key(Range::len).expect("a column");
    Group {
        columns,
        starts,
        layout: Layout::Words(words),
        inferred: Inferred { total, ..Inferred::default() },
    }
}

fn listed(bins: &Bins, columns: &[usize]) -> Group {
    let (mut counts, starts) = (vec![0; bins.rows], cell_starts(bins, columns));
    let usual = |(place, &column): (usize, &usize)| {
        [place as u32, starts[place] as u32 + bins.columns[column].visit_unusual(|row, _| counts[row] += 1)]
    };
    let (usual, row_starts) = (columns.iter().enumerate().map(usual).collect(), running_starts(counts));
    let (mut ends, mut cells) = (row_starts.clone(), vec![0; row_starts[bins.rows]]);
    for (&column, &first_cell) in columns.iter().zip(&starts) {
        bins.columns[column].visit_unusual(|row, bin| {
            cells[ends[row]] = first_cell as u32 + bin;
            ends[row] += 1;
        });
    }
    let total = starts[columns.len()].next_multiple_of(4);
    let inferred = Inferred { total: total..total + 1, spread: Vec::new(), usual };
    Group {
        columns: columns.to_vec(),
        starts,
        layout: Layout::Listed { starts: row_starts, cells },
        inferred,
    }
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
