//! Searches the thresholds of a column through a histogram.
//!
//! A column's rows are placed in cells, and the cuts between cells are scanned. Small nodes
//! and exact trees get a cell for each value. Other nodes spread their own range of ranks over
//! a bounded number of cells, so cuts get finer with depth and any two values can be parted.

use super::{Ahead, Finder, Found, Histogram, Question, Thresholds, Way};
use crate::data::ranks::RankedColumn;
use crate::grow::categories::Look;
use crate::grow::deep::deck::share;
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, SUMS, WEIGHT};
use crate::kernel::keys::MAX_ORDERED;
use crate::kernel::scan::Best;
use crate::model::Criterion;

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

impl Finder {
    /// Searches a histogram that has a cell for each of the column's ranks.
    #[inline(always)]
    pub(super) fn search_every_rank<S: Simd>(&mut self, simd: S, node: &Question, feature: usize) -> Look {
        let (summary, cells) = (node.summary, node.ground.columns[feature].values.len());
        let counts = &self.histogram.prefixes.lane(COUNT)[..=cells];
        if counts[counts.partition_point(|&count| count == 0.0)] == summary.total[COUNT] {
            return Look::Constant;
        }
        let has_missing = counts[cells - 1] < summary.total[COUNT];
        if let Some((Best { score, cut }, left_weight, missing_right)) =
            self.best_cell(simd, node, feature, [cells; 2], has_missing)
        {
            let way = Way::Rank { cut: cut as u32, missing_right, drawn: None };
            self.best = Some(Found { score, left_weight, feature, way, kept: false });
        }
        Look::Varies
    }

    #[inline(always)]
    pub(super) fn search_ranks<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
        listed: bool,
        ahead: Option<Ahead>,
    ) -> Look {
        let (count, missing, thresholds) = (node.rows.len(), column.missing(), node.thresholds);
        let (low, high, has_missing) = self.keys.span(simd, missing);
        if low == missing || (low == high && !has_missing) {
            return Look::Constant;
        }
        let (keys, range) = (self.keys.as_slice(), (high - low) as usize);
        let places = self.histogram.places(keys.len());
        let (placing, cells) = if thresholds == Thresholds::Random && low < high {
            let (cut, threshold) = draw_threshold(column, low, high, share(node.seed, feature));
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
        if matches!(placing, Placing::Beside(..)) && !has_missing && !listed && node.summary.has_one_lane() {
            self.histogram.fill_two(simd, node.summary);
        } else {
            self.histogram.fill(
                simd,
                node.summary,
                cells + usize::from(has_missing),
                listed.then_some(&self.entries),
                ahead,
            );
        }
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
            // A cut below every value mirrors the one above them all, and must not beat it by rounding.
            let empty = prefixes.lane(COUNT)[..cells].partition_point(|&count| count == 0.0);
            self.missing_left.lane_mut(COUNT)[..empty].fill(0.0);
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
}

/// The threshold that is `share` of the way from one rank's value to another's, and the rank
/// under it. An infinite end is cut off first.
#[inline(always)]
pub fn draw_threshold(column: &RankedColumn, low: u32, high: u32, share: f64) -> (u32, f64) {
    let (values, low, high) = (&column.values, low as usize, high as usize);
    let (first, last) = (values.at(low), values.at(high));
    let drawn = (first * (1.0 - share) + last * share).max(first);
    let threshold = if drawn < last { drawn } else { values.at(high - 1) };
    (values.first_over(low..high + 1, threshold) as u32 - 1, threshold)
}
