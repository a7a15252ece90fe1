//! Finds the best split of a node among the columns that it is shown.
//!
//! A column's rows are placed in cells, and the cuts between cells are scanned. Small nodes
//! get a cell for each value. Large ones spread their own range of ranks over a bounded
//! number of cells, so cuts get finer with depth, and any two different values can be parted.

use super::summary::{Summary, first};
use crate::data::codes::{Codes, intersect};
use crate::data::cuts::between;
use crate::data::ranks::RankedColumn;
use crate::dispatch;
use crate::grow::categories::{LevelSums, Outcome, Subsets};
use crate::grow::evidence::Evidence;
use crate::grow::{Cut, Division};
use crate::kernel::Simd;
use crate::kernel::cells::{Cell, Prefixes, SUMS, WEIGHT, scatter};
use crate::kernel::keys::{Keys, MAX_ORDERED};
use crate::kernel::pairwise::{FewRows, classify, sum_up_to_each};
use crate::kernel::partition::Sides;
use crate::kernel::scan::{Best, Least, NO_SCORE, Variance, scan};

/// The node being searched.
pub struct Question<'a> {
    pub rows: &'a [u32],
    pub summary: &'a Summary,
    pub least: Least,
    /// The share of the training rows that the tree was given.
    pub sampled: f64,
}

impl Question<'_> {
    #[inline(always)]
    fn scan<S: Simd>(&self, simd: S, prefixes: &Prefixes, cuts: usize, to_beat: f64) -> Option<Best> {
        scan(simd, Variance, prefixes, 0..cuts, &self.summary.total, self.least, to_beat)
    }

    /// The base-2 logarithm of the most cells worth scanning, each of which costs a few rows.
    #[inline(always)]
    fn cell_bits(&self) -> u32 {
        let lanes = self.summary.total.len() - SUMS;
        (self.rows.len() / lanes).max(1).ilog2().clamp(if lanes == 1 { 6 } else { 5 }, 10)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Constant,
    /// Its levels differ by no more than chance, so it does not count as drawn.
    Chance,
    Varies,
}

pub struct Found {
    pub score: f64,
    pub left_weight: f64,
    feature: usize,
    way: Way,
}

enum Way {
    /// Ranks up to `cut` go left. `kept` if the column's keys are still in `best_keys`.
    Rank {
        cut: u32,
        missing_right: Option<bool>,
        kept: bool,
    },
    Levels(Box<Cut>),
}

#[derive(Default)]
pub struct Finder {
    best: Option<Found>,
    few_rows: FewRows,
    keys: Keys,
    best_keys: Keys,
    histogram: Histogram,
    missing_left: Prefixes,
    subsets: Subsets,
    squares: Option<f64>,
    /// For sparse columns: each row's place in the node, stale for rows outside it, and the
    /// places and ranks of one column's entries.
    place_of_row: Vec<u32>,
    entries: Vec<(u32, u32)>,
    /// For levels: the ranks in the node, and for each rank 0 or one more than its place there.
    levels: Vec<u32>,
    cell_of_level: Vec<u32>,
}

#[derive(Default)]
struct Histogram {
    places: Vec<u32>,
    /// Clear between columns.
    cells: Vec<Cell>,
    prefixes: Prefixes,
}

impl Histogram {
    #[inline(always)]
    fn places(&mut self, keys: usize) -> &mut [u32] {
        first(&mut self.places, keys + 32)
    }

    /// Sums the node's rows into their places. If only some rows are `listed`, all the
    /// others go to the place after theirs.
    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, summary: &Summary, count: usize, listed: Option<&[(u32, u32)]>) {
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
}

impl Finder {
    /// `sparse_rows` is the table's number of rows, if any column may be sparse.
    #[inline(always)]
    pub fn begin(&mut self, node: &Question, sparse_rows: Option<usize>) {
        let rows = node.rows;
        if node.summary.is_few {
            self.few_rows.set(rows);
        }
        (self.best, self.squares) = (None, None);
        if let Some(count) = sparse_rows {
            let places = first(&mut self.place_of_row, count);
            rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Found> {
        self.best.take()
    }

    #[inline(always)]
    fn to_beat(&self) -> f64 {
        self.best.as_ref().map_or(NO_SCORE, |best| best.score)
    }

    /// `evidence` is given for a column that splits by subsets of levels.
    #[inline(always)]
    pub fn look<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
        evidence: Option<&Evidence>,
    ) -> Look {
        let rows = node.rows;
        let mut listed = false;
        if let Codes::Sparse { entries, zero } = &column.ranks {
            self.find_entries(entries, rows);
            if self.entries.is_empty() {
                return Look::Constant;
            }
            listed = rows.len() > MAX_ORDERED.max(4 * self.entries.len());
            self.keys.set(if listed { self.entries.len() + 1 } else { rows.len() }, |keys| {
                keys.fill(*zero);
                for (index, &(place, rank)) in self.entries.iter().enumerate() {
                    keys[if listed { index } else { place as usize }] = rank;
                }
            });
        }
        if node.summary.is_few && evidence.is_none() {
            let look = match rows.len() {
                ..=8 => self.search_few::<S, 1>(simd, node, feature, column),
                9..=16 => self.search_few::<S, 2>(simd, node, feature, column),
                17..=24 => self.search_few::<S, 3>(simd, node, feature, column),
                _ => self.search_few::<S, 4>(simd, node, feature, column),
            };
            if let Some(look) = look {
                return look;
            }
        } else if !matches!(column.ranks, Codes::Sparse { .. }) {
            self.keys.set(
                rows.len(),
                #[inline(always)]
                |keys| column.ranks.gather(simd, 0, rows, keys),
            );
        }
        match evidence {
            Some(evidence) => dispatch!(simd => self.search_levels(simd, node, feature, column, evidence)),
            None => self.search_ranks(simd, node, feature, column.missing(), listed),
        }
    }

    #[inline(always)]
    fn find_entries(&mut self, entries: &[(u32, u32)], rows: &[u32]) {
        self.entries.clear();
        if entries.len() > 16 * rows.len() {
            return intersect(entries, 0, rows, |place, rank| self.entries.push((place as u32, rank)));
        }
        for &(row, rank) in entries {
            let place = self.place_of_row[row as usize];
            if rows[(place as usize).min(rows.len() - 1)] == row {
                self.entries.push((place, rank));
            }
        }
    }

    /// Sets the keys, and returns None if missing values leave them to the general search.
    #[inline(always)]
    fn search_few<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
    ) -> Option<Look> {
        let (summary, count) = (node.summary, node.rows.len());
        let keys = match &column.ranks {
            Codes::Bytes(ranks) => self.few_rows.gather::<S, _, VECTORS>(simd, ranks),
            Codes::Words(ranks) => self.few_rows.gather(simd, ranks),
            Codes::Ints(ranks) => self.few_rows.gather(simd, ranks),
            Codes::Sparse { .. } => self.keys.vectors(simd),
        };
        self.keys.set_vectors(count, &keys);
        match classify(&keys, column.missing()) {
            (true, _) => return Some(Look::Constant),
            (_, true) => return None,
            _ => {}
        }
        let (to_beat, prefixes) = (self.to_beat(), &mut self.histogram.prefixes);
        sum_up_to_each(
            simd,
            &keys,
            self.keys.as_slice(),
            summary.cells(),
            &summary.spread,
            summary.total.len(),
            prefixes,
        );
        if let Some(Best { score, cut: row }) = node.scan(simd, prefixes, count, to_beat) {
            let way = Way::Rank { cut: self.keys.as_slice()[row], missing_right: None, kept: true };
            self.best = Some(Found { score, left_weight: prefixes.lane(WEIGHT)[row], feature, way });
            std::mem::swap(&mut self.keys, &mut self.best_keys);
        }
        Some(Look::Varies)
    }

    #[inline(always)]
    fn search_ranks<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        missing: u32,
        listed: bool,
    ) -> Look {
        let (count, keys) = (node.rows.len(), self.keys.as_slice());
        let (low, high, has_missing) = self.keys.span(simd, missing);
        if low == missing || (low == high && !has_missing) {
            return Look::Constant;
        }
        let places = self.histogram.places(keys.len());
        let small = count <= MAX_ORDERED;
        let ordered = small && (high - low) as usize >= count.next_multiple_of(4);
        let shift = if small {
            0
        } else {
            (u32::BITS - (high - low).leading_zeros()).saturating_sub(node.cell_bits())
        };
        // Missing values take the cell after these.
        let cells = if ordered {
            self.keys.place_in_order(simd, places);
            count - if has_missing { keys.iter().filter(|&&key| key == missing).count() } else { 0 }
        } else {
            let cells = ((high - low) >> shift) + 1;
            self.keys.place_on_grid(simd, (low, shift), (missing, cells), places);
            cells as usize
        };
        self.histogram.fill(
            simd,
            node.summary,
            cells + usize::from(has_missing),
            listed.then_some(&self.entries),
        );
        let (mut prefixes, mut missing_right) = (&self.histogram.prefixes, has_missing.then_some(true));
        let mut best = node.scan(simd, prefixes, cells, self.to_beat());
        if has_missing {
            let to_beat = best.map_or(self.to_beat(), |best| best.score);
            self.missing_left.set_missing_left(prefixes, 0..cells, &node.summary.total);
            if let Some(better) = node.scan(simd, &self.missing_left, cells, to_beat) {
                (best, prefixes, missing_right) = (Some(better), &self.missing_left, Some(false));
            }
        }
        if let Some(Best { score, cut: cell }) = best {
            let cut = if ordered {
                let up_to_cell = keys
                    .iter()
                    .zip(&self.histogram.places)
                    .map(|(&key, &place)| if place as usize <= cell { key } else { 0 });
                up_to_cell.fold(0, u32::max)
            } else {
                (low + ((cell as u32 + 1) << shift) - 1).min(high)
            };
            let left_weight = prefixes.lane(WEIGHT)[cell];
            self.best = Some(Found {
                score,
                left_weight,
                feature,
                way: Way::Rank { cut, missing_right, kept: !listed },
            });
            std::mem::swap(&mut self.keys, &mut self.best_keys);
        }
        Look::Varies
    }

    #[inline(always)]
    fn search_levels<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
        evidence: &Evidence,
    ) -> Look {
        let (keys, to_beat) = (self.keys.as_slice(), self.to_beat());
        let cell_of_level = first(&mut self.cell_of_level, column.values.len() + 1);
        self.levels.clear();
        for (place, &key) in self.histogram.places(keys.len()).iter_mut().zip(keys) {
            let cell = &mut cell_of_level[key as usize];
            if *cell == 0 {
                self.levels.push(key);
                *cell = self.levels.len() as u32;
            }
            *place = *cell - 1;
        }
        self.levels.iter().for_each(|&level| cell_of_level[level as usize] = 0);
        if self.levels.len() == 1 {
            // A column of ids has only pooled levels, and must not crowd out the others.
            return if evidence.doubt() == 1.0 { Look::Chance } else { Look::Constant };
        }
        self.histogram.fill(simd, node.summary, self.levels.len(), None);
        let squares = if evidence.is_tested() {
            *self.squares.get_or_insert_with(|| node.summary.squares())
        } else {
            0.0
        };
        let sums = LevelSums {
            prefixes: &self.histogram.prefixes,
            cells: 0..self.levels.len(),
            total: &node.summary.total,
            evidence,
            codes: Some(&self.levels),
            sampled: node.sampled,
            squares,
        };
        match self.subsets.search(
            simd,
            &sums,
            (0.0, to_beat),
            #[inline(always)]
            |simd, sorted, cuts| node.scan(simd, sorted, cuts, to_beat),
        ) {
            Outcome::Constant => return Look::Constant,
            Outcome::Chance => return Look::Chance,
            Outcome::Searched(None) => {}
            Outcome::Searched(Some(subset)) => {
                let (score, left_weight) = (subset.score, subset.left[WEIGHT]);
                let cut = subset.into_cut(feature, |cell| self.levels[cell as usize], column.missing());
                self.best = Some(Found { score, left_weight, feature, way: Way::Levels(Box::new(cut)) });
                std::mem::swap(&mut self.keys, &mut self.best_keys);
            }
        }
        Look::Varies
    }

    /// Marks the rows that go right, and says where the cut lies among the column's values.
    #[inline(always)]
    pub fn divide<S: Simd>(
        &mut self,
        simd: S,
        rows: &[u32],
        found: Found,
        columns: &[RankedColumn],
        sides: &mut Sides,
    ) -> Cut {
        let (feature, column) = (found.feature, &columns[found.feature]);
        match found.way {
            Way::Rank { cut, missing_right, kept } => {
                if !kept {
                    self.best_keys.set(rows.len(), |keys| column.ranks.gather(simd, 0, rows, keys));
                }
                let last = column.missing() - u32::from(missing_right == Some(false));
                let (below, above) = self.best_keys.cut(simd, cut, last, sides);
                let threshold = column
                    .values
                    .get(above as usize)
                    .map_or(f64::INFINITY, |&above| between(column.values[below as usize], above));
                Cut { feature, division: Division::Threshold(threshold), missing_right }
            }
            Way::Levels(mut cut) => {
                let Division::Levels(levels) = &mut cut.division else { unreachable!("made from a subset") };
                let missing = (cut.missing_right == Some(true)).then_some(column.missing());
                let right = || levels[1].iter().copied().chain(missing).map(|rank| rank as usize);
                right().for_each(|rank| self.cell_of_level[rank] = 1);
                sides.set_with(self.best_keys.as_slice(), |rank| self.cell_of_level[rank as usize] != 0);
                right().for_each(|rank| self.cell_of_level[rank] = 0);
                levels.iter_mut().flatten().for_each(|rank| *rank = column.values[*rank as usize] as u32);
                *cut
            }
        }
    }
}
