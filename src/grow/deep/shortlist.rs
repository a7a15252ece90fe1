//! Searches a node that draws every feature, but looks only at those that could be the best.
//!
//! Invariant: the split is the one that a search of all features in turn would have found.

use super::deck::Deck;
use super::finder::{Finder, Found};
use super::question::Question;
use super::racks::{Racks, Treads};
use super::stored::ByRow;
use super::summary::first;
use crate::kernel::cells::{Cell, SUMS, WEIGHT};
use crate::kernel::scan::NO_SCORE;
use crate::{Exec, Result};

/// Searching dense columns one by one is worth not drawing this many sparse ones for each.
const SPARSE_PER_DENSE: usize = 16;

#[derive(Default)]
pub struct Shortlist {
    treads: Treads,
    /// (bound, feature).
    hopefuls: Vec<(f64, u32)>,
    /// The features that share the best score so far.
    tied: Vec<(u32, Found)>,
    /// By feature, and clear between nodes.
    is_tied: Vec<bool>,
}

impl Shortlist {
    /// Gives the finder the node's best split. False if it is quicker to search every feature.
    #[inline(never)]
    pub fn search(
        &mut self,
        node: &Question,
        finder: &mut Finder,
        deck: &mut Deck,
        (exec, shared): (&Exec, bool),
    ) -> Result<bool> {
        self.tied.clear();
        let racks = node.ground.racks.as_ref().filter(|racks| node.rows.len() >= racks.from_rows);
        let by_row = node.ground.by_row.as_ref().filter(|by_row| {
            node.stored.is_dealt() && SPARSE_PER_DENSE * by_row.dense.len() < node.ground.columns.len()
        });
        if !racks.map_or(Ok(false), |racks| self.search_racks(node, racks, finder, (exec, shared)))? {
            let Some(by_row) = by_row else { return Ok(false) };
            self.search_dealt(node, by_row, finder, exec)?;
        }
        self.first_drawn(node, deck).into_iter().for_each(|found| finder.adopt(found));
        Ok(true)
    }

    fn search_racks(
        &mut self,
        node: &Question,
        racks: &Racks,
        finder: &mut Finder,
        (exec, shared): (&Exec, bool),
    ) -> Result<bool> {
        let Some(roughness) = racks.score(node, &mut self.treads, shared.then_some(exec)) else {
            return Ok(false);
        };
        let top = racks.top(&self.treads);
        self.hopefuls.extend(racks.unbounded().iter().map(|&feature| (f64::INFINITY, feature)));
        // Those that are about as good as the top one come first, and nearly always rule out the rest.
        let near = roughness.floor(0.99 * roughness.bound(top)).min(top);
        racks.visit_from(&self.treads, near, |rough, feature| {
            self.hopefuls.push((roughness.bound(rough), feature))
        });
        self.search_hopefuls(node, finder, exec)?;
        let floor = roughness.floor(self.best_score());
        if floor < near {
            racks.visit_from(&self.treads, floor, |rough, feature| {
                self.hopefuls.extend((rough < near).then(|| (roughness.bound(rough), feature)))
            });
            self.search_hopefuls(node, finder, exec)?;
        }
        Ok(true)
    }

    /// Most sparse columns store nothing for a small node, and most others just one value.
    fn search_dealt(
        &mut self,
        node: &Question,
        by_row: &ByRow,
        finder: &mut Finder,
        exec: &Exec,
    ) -> Result<()> {
        let (summary, cells) = (node.summary, node.summary.cells());
        let (weight, sum, mut floor) = (summary.total[WEIGHT], summary.total[SUMS], NO_SCORE);
        self.hopefuls.extend(by_row.dense.iter().map(|&feature| (f64::INFINITY, feature)));
        for (feature, rank) in node.stored.features() {
            let (mut side, mut is_flag) = (Cell::default(), node.ground.evidence[feature as usize].is_none());
            for (place, other) in node.stored.dealt(feature as usize) {
                side += cells[place as usize];
                is_flag &= other == rank;
            }
            let [count, own_weight, own_sum] = side.totals(summary.count_bits);
            if !is_flag {
                self.hopefuls.push((f64::INFINITY, feature));
            } else if count.min(cells.len() as f64 - count) >= node.least.count
                && own_weight.min(weight - own_weight) >= node.least.weight
            {
                // The search may sum the other side, and round otherwise.
                let lost = 4.0 * f64::EPSILON * (own_sum.abs() + sum.abs()) * weight;
                let gap = (own_sum * weight - own_weight * sum).abs();
                let [low, high] = [(gap - lost).max(0.0), gap + lost]
                    .map(|gap| gap * gap / (own_weight * (weight - own_weight)));
                if high >= floor {
                    self.hopefuls.push((high, feature));
                    floor = floor.max(low);
                }
            }
        }
        self.search_hopefuls(node, finder, exec)
    }

    fn best_score(&self) -> f64 {
        self.tied.first().map_or(NO_SCORE, |(_, found)| found.score)
    }

    fn search_hopefuls(&mut self, node: &Question, finder: &mut Finder, exec: &Exec) -> Result<()> {
        let mut hopefuls = std::mem::take(&mut self.hopefuls);
        hopefuls.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        for (turn, (bound, feature)) in hopefuls.drain(..).enumerate() {
            let best = self.best_score();
            if bound < best {
                break;
            } else if turn % 64 == 63 {
                exec.check()?;
            }
            finder.look_apart(node, &[feature]);
            if let Some(found) = finder.take().filter(|found| found.score >= best) {
                if found.score > best {
                    self.tied.clear();
                }
                self.tied.push((feature, found));
            }
        }
        self.hopefuls = hopefuls;
        Ok(())
    }

    fn first_drawn(&mut self, node: &Question, deck: &mut Deck) -> Option<Found> {
        let mut winner = self.tied.first()?.0;
        if self.tied.iter().any(|tied| tied.0 != winner) {
            let is_tied = first(&mut self.is_tied, node.ground.columns.len());
            self.tied.iter().for_each(|tied| is_tied[tied.0 as usize] = true);
            winner =
                (0..is_tied.len()).map(|at| deck.place(at)).find(|&feature| is_tied[feature as usize])?;
            self.tied.iter().for_each(|tied| is_tied[tied.0 as usize] = false);
        }
        self.tied.drain(..).find(|tied| tied.0 == winner).map(|tied| tied.1)
    }
}
