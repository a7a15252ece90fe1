//! Splits by subsets of levels. Each is found by ordering the node's levels by their mean.

use std::ops::Range;

use super::evidence::{Belief, Evidence};
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use crate::kernel::levels::{Ranker, rising};
use crate::kernel::math::sum;
use crate::kernel::scan::Best;

/// In the ordering, a fully doubted level is pulled to the node's mean by this many rows.
const PULL_ROWS: f64 = 10.0;
/// With many classes or outputs, levels are ordered by each of this many in turn.
const MOST_ORDERINGS: usize = 4;
/// More than the share of a score that rounding can reach.
const ROUNDING: f64 = 1e-9;

/// One column's levels in one node.
pub struct LevelSums<'a> {
    /// Running sums over the levels. The last is not read: it is `total`.
    pub prefixes: &'a Prefixes,
    pub cells: Range<usize>,
    pub total: &'a [f64],
    pub evidence: &'a Evidence,
    /// Each cell's code, unless that is its place.
    pub codes: Option<&'a [u32]>,
    /// The share of the training rows that the tree was given.
    pub sampled: f64,
    /// The sum over rows of the squared, centred statistics, if the column is tested.
    pub squares: f64,
    /// No split scores more than this plus the spread between levels. It may be infinite.
    pub ceiling: f64,
}

impl LevelSums<'_> {
    /// Lists the places of the levels that have rows, and sets `own` to the sums of each.
    #[inline(always)]
    fn present<'p, S: Simd>(&self, simd: S, places: &'p mut Vec<u32>, own: &mut Prefixes) -> &'p [u32] {
        let running = |lane| &self.prefixes.lane(lane)[self.cells.start..self.cells.end - 1];
        places.resize(places.len().max(self.cells.len()), 0);
        let found = rising(simd, running(COUNT), places);
        places[found] = self.cells.len() as u32 - 1;
        let places =
            &places[..found + usize::from(self.total[COUNT] > *running(COUNT).last().unwrap_or(&0.0))];
        own.reshape(self.total.len(), places.len());
        for (lane, total) in self.total.iter().enumerate() {
            let (running, own, mut before) = (running(lane), own.lane_mut(lane), 0.0);
            for (own, &place) in own.iter_mut().zip(&places[..found]) {
                let upto = running[place as usize];
                (*own, before) = (upto - before, upto);
            }
            own[found] = total - before;
        }
        places
    }

    /// Sets `out` to `f` of each level's weight, and of its sum over what the node's mean would give it.
    #[inline(always)]
    fn by_excess(&self, own: &Prefixes, lane: usize, out: &mut [f64], f: impl Fn(f64, f64) -> f64) {
        let mean = self.total[lane] / self.total[WEIGHT];
        for ((out, &sum), &weight) in out.iter_mut().zip(own.lane(lane)).zip(own.lane(WEIGHT)) {
            *out = f(weight, sum - weight * mean);
        }
    }
}

/// Parts `places` in two without reordering them. Ranks up to `last` go left.
#[inline(always)]
fn part(places: &[u32], ranks: &[u32], last: u32) -> [Vec<u32>; 2] {
    let count = ranks.iter().filter(|&&rank| rank <= last).count();
    let ([mut left, mut right], mut lefts) = ([count, places.len() - count].map(|len| vec![0; len + 1]), 0);
    for (at, (&place, &rank)) in places.iter().zip(ranks).enumerate() {
        (left[lefts], right[at - lefts]) = (place, place);
        lefts += usize::from(rank <= last);
    }
    _ = (left.pop(), right.pop());
    [left, right]
}

pub struct Subset {
    pub score: f64,
    /// The factor by which its gain was discounted.
    pub belief: f64,
    /// The levels on each side, by their place among the cells.
    pub sides: [Vec<u32>; 2],
    /// The left side's totals, by lane.
    pub left: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Constant,
    /// Its levels differ by no more than chance, so it does not count as drawn.
    Chance,
    Varies,
}

#[derive(Default)]
pub struct Subsets {
    places: Vec<u32>,
    own: Prefixes,
    keys: Vec<f64>,
    ranker: Ranker,
    spreads: Vec<(f64, usize)>,
    sorted: Prefixes,
}

impl Subsets {
    /// Looks for a subset whose discounted score is above `to_beat`. A score of `floor` is no
    /// gain. `scan` finds the best of the first so many cuts.
    #[inline(always)]
    pub fn search<S: Simd>(
        &mut self,
        simd: S,
        levels: &LevelSums,
        (floor, to_beat): (f64, f64),
        scan: impl Fn(S, &Prefixes, usize) -> Option<Best>,
    ) -> (Look, Option<Subset>) {
        let Self { places, own, keys, ranker, spreads, sorted } = self;
        let places = levels.present(simd, places, own);
        if places.len() < 2 {
            return (Look::Constant, None);
        }
        keys.resize(places.len(), 0.0);
        spreads.clear();
        for lane in SUMS..levels.total.len() {
            levels.by_excess(own, lane, keys, |weight, excess| excess.powi(2) / weight);
            spreads.push((sum(keys), lane));
        }
        let spread: f64 = spreads.iter().map(|spread| spread.0).sum();
        let most_gain = (levels.ceiling + spread) * (1.0 + ROUNDING) - floor;
        if floor + most_gain < to_beat {
            return (Look::Varies, None);
        }
        let (mut belief, mut look) = (1.0, Look::Varies);
        if levels.evidence.is_tested() {
            let codes = places
                .iter()
                .map(|&place| levels.codes.map_or(place, |codes| codes[place as usize]) as usize);
            let spread = spread * levels.total[WEIGHT] / levels.squares;
            let Belief { factor, is_chance } =
                levels.evidence.belief(codes, levels.total[COUNT], levels.sampled, spread);
            (belief, look) = (factor, if is_chance { Look::Chance } else { Look::Varies });
            if factor == 0.0 || floor + factor * most_gain < to_beat {
                return (look, None);
            }
        }
        spreads.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pull = levels.evidence.doubt() * PULL_ROWS * levels.total[WEIGHT] / levels.total[COUNT];
        let mut best: Option<Subset> = None;
        for &(_, lane) in spreads.iter().take(MOST_ORDERINGS) {
            levels.by_excess(own, lane, keys, |weight, excess| excess / (weight + pull));
            let (ranks, count) = (ranker.rank(simd, keys), keys.len());
            sorted.reshape(levels.total.len(), count);
            for lane in 0..levels.total.len() {
                let by_rank = sorted.lane_mut(lane);
                for (&rank, &own) in ranks.iter().zip(own.lane(lane)) {
                    by_rank[rank as usize] = own;
                }
            }
            sorted.accumulate_lanes(simd, COUNT, count);
            let Some(Best { score, cut }) = scan(simd, sorted, count - 1) else { continue };
            let score = if belief == 1.0 { score } else { floor + belief * (score - floor) };
            if score > best.as_ref().map_or(to_beat, |best| best.score) {
                let left = (0..levels.total.len()).map(|lane| sorted.lane(lane)[cut]).collect();
                best = Some(Subset { score, belief, sides: part(places, ranks, cut as u32), left });
            }
        }
        (look, best)
    }
}

impl Subset {
    /// Turns places into level codes, of which `missing` is one.
    pub fn into_cut(self, feature: usize, code: impl Fn(u32) -> u32, missing: u32) -> super::Cut {
        let mut missing_right = None;
        let mut sides = self.sides;
        for (side, codes) in sides.iter_mut().enumerate() {
            codes.iter_mut().for_each(|place| *place = code(*place));
            codes.sort_unstable();
            if codes.pop_if(|code| *code == missing).is_some() {
                missing_right = Some(side == 1);
            }
        }
        super::Cut { feature, division: super::Division::Levels(sides), missing_right }
    }
}
