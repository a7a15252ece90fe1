//! Finds the best split of a node among the columns that it is shown.

mod few;
mod levels;
mod ranks;

use super::Thresholds;
use super::ahead::Ahead;
use super::histogram::Histogram;
use super::question::Question;
use super::summary::first;
use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::dispatch;
use crate::grow::categories::{Look, Subsets};
use crate::grow::{Cut, Division};
use crate::kernel::Simd;
use crate::kernel::abreast::{Abreast, COLUMNS};
use crate::kernel::cells::Prefixes;
use crate::kernel::keys::{Keys, MAX_ORDERED};
use crate::kernel::pairwise::FewRows;
use crate::kernel::partition::Sides;
use crate::kernel::scan::NO_SCORE;
use crate::model::Criterion;
pub use few::set_lane;
pub use ranks::draw_threshold;

const MANY_COLUMNS: usize = 128;

/// The ranks on either side of a cut, whose threshold is yet to be looked up.
pub type Gap = [u32; 2];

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

#[derive(Default)]
pub struct Finder {
    best: Option<Found>,
    few_rows: FewRows,
    abreast: Abreast,
    keys: Keys,
    best_keys: Keys,
    key_bits: Vec<(u64, u32)>,
    histogram: Histogram,
    missing_left: Prefixes,
    subsets: Subsets,
    squares: Option<f64>,
    /// The places and ranks of a sparse column's entries.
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
            self.look_apart(&Question { thresholds: Thresholds::All, ..*node }, &[feature as u32]);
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

    /// [`Self::look_at`] out of line, for the callers that can afford a call.
    #[inline(never)]
    pub fn look_apart(&mut self, node: &Question, features: &[u32]) -> [Look; COLUMNS] {
        dispatch!(simd => self.look_at(simd, node, features))
    }

    /// Searches up to [`COLUMNS`] features. The first wins a tie.
    #[inline(always)]
    pub fn look_at<S: Simd>(&mut self, simd: S, node: &Question, features: &[u32]) -> [Look; COLUMNS] {
        let (mut looks, mut at) = ([Look::Varies; COLUMNS], 0);
        // Among many columns, a small node seldom draws one that its ancestors have brought into the cache.
        if node.summary.is_few && node.ground.columns.len() > MANY_COLUMNS {
            features.iter().filter_map(|&feature| node.ahead(feature)).for_each(Ahead::fetch_all);
        }
        let (by_rank, may_go_abreast) = (self.histogram.fill_by_rank(node, features), node.may_go_abreast());
        while at < features.len() {
            let plain = |feature: &&u32| node.ground.is_plain(**feature as usize);
            let run = if may_go_abreast { features[at..].iter().take_while(plain).count() } else { 0 };
            // Side by side, the cost is that of a full set of columns. One by one, it grows with the lanes.
            if run * if node.summary.is_bytewise { 10 } else { 5 } >= node.rows.len() + 4 {
                let varying = self.search_abreast(simd, node, &features[at..at + run]);
                for (column, look) in looks[at..].iter_mut().enumerate() {
                    *look = if varying >> column & 1 == 0 { Look::Constant } else { Look::Varies };
                }
                at += run;
                continue;
            }
            looks[at] = if by_rank >> at & 1 != 0 {
                self.histogram.accumulate_by_rank(simd, node.summary, at);
                self.search_every_rank(simd, node, features[at] as usize)
            } else {
                let ahead = features.get(at + 1).and_then(|&next| node.ahead(next));
                self.look(simd, node, features[at] as usize, ahead)
            };
            at += 1;
        }
        looks
    }

    #[inline(always)]
    fn look<S: Simd>(&mut self, simd: S, node: &Question, feature: usize, ahead: Option<Ahead>) -> Look {
        let (rows, column) = (node.rows, &node.ground.columns[feature]);
        let mut listed = false;
        if let Codes::Sparse { entries, zero } = &column.ranks {
            node.stored.find(feature, entries, rows, &mut self.entries);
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
        } else if !matches!(column.ranks, Codes::Sparse { .. }) {
            self.keys.set(
                rows.len(),
                #[inline(always)]
                |keys| column.ranks.gather(simd, 0, rows, keys),
            );
        }
        match evidence {
            Some(evidence) => dispatch!(simd => self.search_levels(simd, node, feature, column, evidence)),
            None => self.search_ranks(simd, node, feature, column, listed, ahead),
        }
    }

    /// Marks the rows that go right, and says where the cut lies.
    #[inline(always)]
    pub fn divide<S: Simd>(
        &mut self,
        simd: S,
        rows: &[u32],
        found: Found,
        columns: &[RankedColumn],
        sides: &mut Sides,
    ) -> (Cut, Option<Gap>) {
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
                let division = Division::Threshold(drawn.unwrap_or(f64::NAN));
                (Cut { feature, division, missing_right }, drawn.is_none().then_some([below, above]))
            }
            Way::Levels(mut cut) => {
                let Division::Levels(levels) = &mut cut.division else { unreachable!("made from a subset") };
                let goes_right = first(&mut self.cell_of_level, column.values.len() + 1);
                let missing = (cut.missing_right == Some(true)).then_some(column.missing());
                let right = || levels[1].iter().copied().chain(missing).map(|rank| rank as usize);
                right().for_each(|rank| goes_right[rank] = 1);
                sides.set_with(self.best_keys.as_slice(), |rank| goes_right[rank as usize] != 0);
                right().for_each(|rank| goes_right[rank] = 0);
                levels.iter_mut().flatten().for_each(|rank| *rank = column.values.at(*rank as usize) as u32);
                (*cut, None)
            }
        }
    }
}
