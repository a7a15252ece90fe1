//! Finds the best split of a node among the columns that it is shown.
//!
//! A column's rows are placed in cells, and the cuts between cells are scanned. Small nodes
//! and exact trees get a cell for each value. Other nodes spread their own range of ranks over
//! a bounded number of cells, so cuts get finer with depth and any two values can be parted.

use super::Thresholds;
use super::histogram::Histogram;
use super::question::Question;
use super::summary::first;
use crate::data::codes::{Codes, intersect};
use crate::data::cuts::between;
use crate::data::ranks::RankedColumn;
use crate::dispatch;
use crate::grow::categories::{LevelSums, Look, Subset, Subsets};
use crate::grow::evidence::Evidence;
use crate::grow::{Cut, Division};
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use crate::kernel::keys::{Keys, MAX_ORDERED};
use crate::kernel::pairwise::{FewRows, classify, sum_up_to_each};
use crate::kernel::partition::Sides;
use crate::kernel::scan::{Best, NO_SCORE};
use crate::kernel::scores::{Order, Variance};
use crate::model::Criterion;
use crate::rng::{Purpose, Rng};

pub struct Found {
    pub score: f64,
    pub left_weight: f64,
    feature: usize,
    way: Way,
    /// Whether the column's keys are still in `best_keys`.
    kept: bool,
}

enum Way {
    /// Ranks up to `cut` go left. `drawn` is the threshold, if it was a random one.
    Rank {
        cut: u32,
        missing_right: Option<bool>,
        drawn: Option<f64>,
    },
    Levels(Box<Cut>),
}

/// How keys were placed in cells. Missing values take the cell after the others.
#[derive(Clone, Copy)]
enum Placing {
    /// In cell `(key - low) >> shift`.
    Grid {
        low: u32,
        shift: u32,
    },
    InOrder,
    /// On either side of a random threshold, under which is this rank.
    Beside(u32, f64),
}

#[derive(Default)]
pub struct Finder {
    best: Option<Found>,
    few_rows: FewRows,
    keys: Keys,
    best_keys: Keys,
    key_bits: Vec<(u64, u32)>,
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

impl Finder {
    #[inline(always)]
    pub fn begin(&mut self, node: &Question) {
        if node.summary.is_few {
            self.few_rows.set(node.rows);
        }
        (self.best, self.squares) = (None, None);
        if node.ground.data.features.sparse().is_some() {
            let places = first(&mut self.place_of_row, node.ground.data.rows().len());
            node.rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Found> {
        self.best.take()
    }

    /// Tries every threshold of the best feature so far.
    #[inline(never)]
    pub fn refine(&mut self, node: &Question) {
        if let Some(Found { feature, way: Way::Rank { .. }, .. }) = self.best
            && node.rows.len() > MAX_ORDERED
            && node.ground.columns[feature].values.len() > 1 << node.cell_bits()
        {
            dispatch!(simd => self.look(simd, &Question { thresholds: Thresholds::All, ..*node }, feature));
        }
    }

    /// Keeps another finder's split if it is better.
    pub fn adopt(&mut self, found: Found) {
        if found.score > self.to_beat() {
            self.best = Some(Found { kept: false, ..found });
        }
    }

    #[inline(always)]
    fn to_beat(&self) -> f64 {
        self.best.as_ref().map_or(NO_SCORE, |best| best.score)
    }

    #[inline(always)]
    pub fn look<S: Simd>(&mut self, simd: S, node: &Question, feature: usize) -> Look {
        let (rows, column) = (node.rows, &node.ground.columns[feature]);
        let mut listed = false;
        if let Codes::Sparse { entries, zero } = &column.ranks {
            self.find_entries(entries, rows);
            if self.entries.is_empty() {
                return Look::Constant;
            }
            listed = rows.len() > MAX_ORDERED.max(4 * self.entries.len())
                && node.criterion() != Criterion::Absolute;
            self.keys.set(if listed { self.entries.len() + 1 } else { rows.len() }, |keys| {
                keys.fill(*zero);
                for (index, &(place, rank)) in self.entries.iter().enumerate() {
                    keys[if listed { index } else { place as usize }] = rank;
                }
            });
        }
        let evidence = node.ground.evidence[feature].as_deref();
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
        } else if evidence.is_none()
            && let Some(look) = self.search_every_rank(simd, node, feature, column)
        {
            return look;
        } else if !matches!(column.ranks, Codes::Sparse { .. }) {
            self.keys.set(
                rows.len(),
                #[inline(always)]
                |keys| column.ranks.gather(simd, 0, rows, keys),
            );
        }
        match evidence {
            Some(evidence) => dispatch!(simd => self.search_levels(simd, node, feature, column, evidence)),
            None => self.search_ranks(simd, node, feature, column, listed),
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
        if let Some(Best { score, cut: row }) = node.scan(simd, feature, prefixes, count, to_beat) {
            let way = Way::Rank { cut: self.keys.as_slice()[row], missing_right: None, drawn: None };
            self.best =
                Some(Found { score, left_weight: prefixes.lane(WEIGHT)[row], feature, way, kept: true });
            std::mem::swap(&mut self.keys, &mut self.best_keys);
        }
        Some(Look::Varies)
    }

    /// Where rows far outnumber a column's values, it is quickest to give each value a cell
    /// without first finding the node's range. None if that does not apply.
    #[inline(always)]
    fn search_every_rank<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
    ) -> Option<Look> {
        let (rows, summary, cells) = (node.rows, node.summary, column.values.len());
        let suits = match node.thresholds {
            Thresholds::Spread => cells <= 1 << node.cell_bits(),
            thresholds => thresholds == Thresholds::All,
        };
        match &column.ranks {
            _ if !suits
                || 2 * cells > rows.len()
                || !summary.spread.is_empty()
                || node.criterion() == Criterion::Absolute =>
            {
                return None;
            }
            Codes::Bytes(ranks) => self.histogram.fill_by_rank(simd, summary, rows, ranks, cells + 1),
            Codes::Words(ranks) => self.histogram.fill_by_rank(simd, summary, rows, ranks, cells + 1),
            _ => return None,
        }
        let counts = &self.histogram.prefixes.lane(COUNT)[..=cells];
        if counts[counts.partition_point(|&count| count == 0.0)] == summary.total[COUNT] {
            return Some(Look::Constant);
        }
        let has_missing = counts[cells - 1] < summary.total[COUNT];
        if let Some((Best { score, cut }, left_weight, missing_right)) =
            self.best_cell(simd, node, feature, [cells; 2], has_missing)
        {
            let way = Way::Rank { cut: cut as u32, missing_right, drawn: None };
            self.best = Some(Found { score, left_weight, feature, way, kept: false });
        }
        Some(Look::Varies)
    }

    #[inline(always)]
    fn search_ranks<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
        listed: bool,
    ) -> Look {
        let (count, missing, thresholds) = (node.rows.len(), column.missing(), node.thresholds);
        let (low, high, has_missing) = self.keys.span(simd, missing);
        if low == missing || (low == high && !has_missing) {
            return Look::Constant;
        }
        let (keys, range) = (self.keys.as_slice(), (high - low) as usize);
        let places = self.histogram.places(keys.len());
        let (placing, cells) = if thresholds == Thresholds::Random && low < high {
            let (cut, threshold) =
                draw_threshold(column, low, high, Rng::new(node.seed, Purpose::Features, feature).unit());
            self.keys.place_beside(cut, missing, places);
            (Placing::Beside(cut, threshold), 2)
        } else if count <= MAX_ORDERED && range >= count.next_multiple_of(4) {
            self.keys.place_in_order(simd, places);
            (
                Placing::InOrder,
                count - if has_missing { keys.iter().filter(|&&key| key == missing).count() } else { 0 },
            )
        } else if count > MAX_ORDERED && thresholds == Thresholds::All && range >= 2 * keys.len() {
            (Placing::InOrder, self.keys.place_distinct((low, high), &mut self.key_bits, places))
        } else {
            let is_spread = count > MAX_ORDERED && thresholds == Thresholds::Spread;
            let shift = if is_spread {
                (u32::BITS - (high - low).leading_zeros()).saturating_sub(node.cell_bits())
            } else {
                0
            };
            let cells = ((high - low) >> shift) + 1;
            self.keys.place_on_grid(simd, (low, shift), (missing, cells), places);
            (Placing::Grid { low, shift }, cells as usize)
        };
        self.histogram.fill(
            simd,
            node.summary,
            cells + usize::from(has_missing),
            listed.then_some(&self.entries),
        );
        let cuts = if let Placing::Beside(..) = placing { 1 } else { cells };
        if let Some((Best { score, cut: cell }, left_weight, missing_right)) =
            self.best_cell(simd, node, feature, [cells, cuts], has_missing)
        {
            let (cut, drawn) = match placing {
                Placing::Grid { low, shift } => ((low + ((cell as u32 + 1) << shift) - 1).min(high), None),
                Placing::InOrder => {
                    let placed = self.keys.as_slice().iter().zip(&self.histogram.places);
                    (
                        placed
                            .map(|(&key, &place)| if place <= cell as u32 { key } else { 0 })
                            .fold(0, u32::max),
                        None,
                    )
                }
                Placing::Beside(cut, threshold) => (cut, Some(threshold)),
            };
            self.best = Some(Found {
                score,
                left_weight,
                feature,
                way: Way::Rank { cut, missing_right, drawn },
                kept: !listed,
            });
            std::mem::swap(&mut self.keys, &mut self.best_keys);
        }
        Look::Varies
    }

    /// Scans the first `cuts` of the filled cells with missing values on each side in turn. If a cut beats the best
    /// so far, returns it, its left weight, and whether missing values go right.
    #[inline(always)]
    fn best_cell<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        [cells, cuts]: [usize; 2],
        has_missing: bool,
    ) -> Option<(Best, f64, Option<bool>)> {
        let (mut to_beat, mut best) = (self.to_beat(), None);
        let Histogram { places, prefixes, .. } = &mut self.histogram;
        if has_missing {
            self.missing_left.set_missing_left(prefixes, 0..cells, &node.summary.total);
        }
        for (prefixes, missing_right) in [(prefixes, true), (&mut self.missing_left, false)] {
            if node.criterion() == Criterion::Absolute {
                node.medians.score(
                    places,
                    !missing_right,
                    node.order(feature),
                    &mut prefixes.lane_mut(SUMS)[..cells],
                );
            }
            if let Some(found) = node.scan(simd, feature, prefixes, cuts, to_beat) {
                (to_beat, best) = (
                    found.score,
                    Some((found, prefixes.lane(WEIGHT)[found.cut], has_missing.then_some(missing_right))),
                );
            }
            if !has_missing {
                break;
            }
        }
        best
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
        let keys = self.keys.as_slice();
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
        let (prefixes, codes) = (&self.histogram.prefixes, Some(&self.levels[..]));
        let sums = LevelSums {
            prefixes,
            cells: 0..self.levels.len(),
            total: &node.summary.total,
            evidence,
            codes,
            sampled: node.sampled,
            squares,
        };
        // Absolute error has no order of levels to scan, so it scores squared error's subset.
        let by_median = node.criterion() == Criterion::Absolute;
        let to_beat =
            if by_median { NO_SCORE } else { self.best.as_ref().map_or(NO_SCORE, |best| best.score) };
        let (look, subset) = self.subsets.search(
            simd,
            &sums,
            (0.0, to_beat),
            #[inline(always)]
            |simd, sorted, cuts| {
                if by_median {
                    node.scan_by(simd, Variance, sorted, cuts, to_beat)
                } else {
                    node.scan(simd, feature, sorted, cuts, to_beat)
                }
            },
        );
        if let Some(subset) = subset {
            let score = if by_median { self.absolute_score(node, &subset) } else { subset.score };
            if score > self.to_beat() {
                let left_weight = subset.left[WEIGHT];
                let cut = subset.into_cut(feature, |cell| self.levels[cell as usize], column.missing());
                self.best =
                    Some(Found { score, left_weight, feature, way: Way::Levels(Box::new(cut)), kept: true });
                std::mem::swap(&mut self.keys, &mut self.best_keys);
            }
        }
        look
    }

    fn absolute_score(&self, node: &Question, subset: &Subset) -> f64 {
        let (mut side_of_cell, mut score) = (vec![0; self.levels.len()], [0.0]);
        subset.sides[1].iter().for_each(|&cell| side_of_cell[cell as usize] = 1);
        let sides: Vec<u32> = self.histogram.places[..node.rows.len()]
            .iter()
            .map(|&cell| side_of_cell[cell as usize])
            .collect();
        node.medians.score(&sides, false, Order::FREE, &mut score);
        subset.belief * score[0]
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
        if !found.kept {
            self.best_keys.set(
                rows.len(),
                #[inline(always)]
                |keys| column.ranks.gather(simd, 0, rows, keys),
            );
        }
        match found.way {
            Way::Rank { cut, missing_right, drawn } => {
                let last = column.missing() - u32::from(missing_right == Some(false));
                let (below, above) = self.best_keys.cut(simd, cut, last, sides);
                let midpoint = || {
                    column
                        .values
                        .get(above as usize)
                        .map_or(f64::INFINITY, |&above| between(column.values[below as usize], above))
                };
                Cut { feature, division: Division::Threshold(drawn.unwrap_or_else(midpoint)), missing_right }
            }
            Way::Levels(mut cut) => {
                let Division::Levels(levels) = &mut cut.division else { unreachable!("made from a subset") };
                let goes_right = first(&mut self.cell_of_level, column.values.len() + 1);
                let missing = (cut.missing_right == Some(true)).then_some(column.missing());
                let right = || levels[1].iter().copied().chain(missing).map(|rank| rank as usize);
                right().for_each(|rank| goes_right[rank] = 1);
                sides.set_with(self.best_keys.as_slice(), |rank| goes_right[rank as usize] != 0);
                right().for_each(|rank| goes_right[rank] = 0);
                levels.iter_mut().flatten().for_each(|rank| *rank = column.values[*rank as usize] as u32);
                *cut
            }
        }
    }
}

/// The threshold that is `share` of the way from one rank's value to another's, and the rank
/// under it. An infinite end is cut off first.
fn draw_threshold(column: &RankedColumn, low: u32, high: u32, share: f64) -> (u32, f64) {
    let values = &column.values[low as usize..=high as usize];
    let (first, last) = (values[0], values[values.len() - 1]);
    let drawn = (first * (1.0 - share) + last * share).max(first);
    let threshold = if drawn < last { drawn } else { values[values.len() - 2] };
    (low + values.partition_point(|&value| value <= threshold) as u32 - 1, threshold)
}
