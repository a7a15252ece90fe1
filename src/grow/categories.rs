//! Splits by subsets of levels. Each is found by ordering the node's levels by their mean.

use std::ops::Range;

use super::evidence::{Belief, Evidence};
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use crate::kernel::scan::Best;

/// In the ordering, a fully doubted level is pulled to the node's mean by this many rows.
const PULL_ROWS: f64 = 10.0;
/// With many classes or outputs, levels are ordered by each of this many in turn.
const MOST_ORDERINGS: usize = 4;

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
}

impl LevelSums<'_> {
    #[inline(always)]
    fn get(&self, lane: usize, level: usize) -> f64 {
        let running = &self.prefixes.lane(lane)[self.cells.clone()];
        let upto = if level + 1 == running.len() { self.total[lane] } else { running[level] };
        upto - if level == 0 { 0.0 } else { running[level - 1] }
    }

    #[inline(always)]
    fn excess(&self, lane: usize, level: usize) -> f64 {
        self.get(lane, level) - self.get(WEIGHT, level) * self.total[lane] / self.total[WEIGHT]
    }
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
    order: Vec<(f64, u32)>,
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
        let Self { order, spreads, sorted } = self;
        order.clear();
        order.extend(
            (0..levels.cells.len())
                .filter(|&level| levels.get(COUNT, level) > 0.0)
                .map(|level| (0.0, level as u32)),
        );
        if order.len() < 2 {
            return (Look::Constant, None);
        }
        let spread = |lane| {
            order
                .iter()
                .map(|&(_, level)| {
                    levels.excess(lane, level as usize).powi(2) / levels.get(WEIGHT, level as usize)
                })
                .sum()
        };
        spreads.clear();
        spreads.extend((SUMS..levels.total.len()).map(|lane| (spread(lane), lane)));
        let (mut belief, mut look) = (1.0, Look::Varies);
        if levels.evidence.is_tested() {
            let codes = order
                .iter()
                .map(|&(_, level)| levels.codes.map_or(level, |codes| codes[level as usize]) as usize);
            let spread =
                spreads.iter().map(|spread| spread.0).sum::<f64>() * levels.total[WEIGHT] / levels.squares;
            let Belief { factor, is_chance } =
                levels.evidence.belief(codes, levels.total[COUNT], levels.sampled, spread);
            (belief, look) = (factor, if is_chance { Look::Chance } else { Look::Varies });
            if factor == 0.0 {
                return (look, None);
            }
        }
        spreads.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pull = levels.evidence.doubt() * PULL_ROWS * levels.total[WEIGHT] / levels.total[COUNT];
        let mut best: Option<Subset> = None;
        for &(_, lane) in spreads.iter().take(MOST_ORDERINGS) {
            for (key, level) in order.iter_mut() {
                *key = levels.excess(lane, *level as usize) / (levels.get(WEIGHT, *level as usize) + pull);
            }
            order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            sorted.reshape(levels.total.len(), order.len());
            for lane in 0..levels.total.len() {
                let mut running = 0.0;
                for (out, &(_, level)) in sorted.lane_mut(lane).iter_mut().zip(order.iter()) {
                    running += levels.get(lane, level as usize);
                    *out = running;
                }
            }
            let Some(Best { score, cut }) = scan(simd, sorted, order.len() - 1) else { continue };
            let score = if belief == 1.0 { score } else { floor + belief * (score - floor) };
            if score > best.as_ref().map_or(to_beat, |best| best.score) {
                let side = |levels: &[(f64, u32)]| levels.iter().map(|level| level.1).collect();
                let left = (0..levels.total.len()).map(|lane| sorted.lane(lane)[cut]).collect();
                best = Some(Subset {
                    score,
                    belief,
                    sides: [side(&order[..=cut]), side(&order[cut + 1..])],
                    left,
                });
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
