//! Splits by subsets of levels, and how far to believe them.
//!
//! Ordering m levels by their own rows' targets gains about m times the noise even when the
//! column is random, so it would win splits that it does not deserve. A subset's gain is
//! therefore scaled by the share of the spread between levels that noise does not explain.
//! A column that has shown a real effect on all rows is doubted less in every node.

use std::ops::Range;

use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use crate::kernel::scan::Best;

/// With no more levels than this, chance gains no more than it does on a numeric column.
const FEW_LEVELS: usize = 8;
/// Standard deviations above chance that a node's spread must be, and a whole column's.
const NODE_MARGIN: f64 = 2.0;
const COLUMN_MARGIN: f64 = 3.0;
/// In the ordering, a fully doubted level is pulled to the node's mean by this many rows.
const PULL_ROWS: f64 = 10.0;
/// With many classes or outputs, levels are ordered by each of this many in turn.
const MOST_ORDERINGS: usize = 4;

/// How much a column is doubted before any evidence: 1 is wholly, 0 not at all.
pub fn prior_doubt(levels: usize) -> f64 {
    f64::from(levels > FEW_LEVELS)
}

/// The share of the spread between levels that is noise, or 1 if all of it may be.
/// `rows` yields each row's level, weight and weighted target.
pub fn doubt(levels: usize, rows: impl Iterator<Item = (u32, f64, f64)> + Clone) -> f64 {
    let (weight, sum) = rows.clone().fold((0.0, 0.0), |(weight, sum), row| (weight + row.1, sum + row.2));
    let mut moments = vec![[0.0; 5]; levels];
    for (level, row_weight, value) in rows {
        let centred = value - row_weight * sum / weight;
        let terms = [1.0, row_weight, centred, centred * centred, (centred * centred) * (centred * centred)];
        moments[level as usize].iter_mut().zip(terms).for_each(|(moment, term)| *moment += term);
    }
    // `signal` sums the products of pairs of rows in a level, which is 0 on average by chance.
    let (mut signal, mut variance, mut between, mut within) = (0.0, 0.0, 0.0, 0.0);
    for [rows, weight, sum, squares, fourths] in
        moments.into_iter().filter(|level| level[0] > 1.0 && level[1] > 0.0)
    {
        signal += (sum * sum - squares) / weight;
        variance += 2.0 * (squares * squares - fourths) / (weight * weight);
        between += sum * sum / weight;
        within += (squares * rows - sum * sum) / ((rows - 1.0) * weight);
    }
    if signal > COLUMN_MARGIN * variance.sqrt() { (within / between).clamp(0.0, 1.0) } else { 1.0 }
}

/// One column's levels in one node.
pub struct LevelSums<'a> {
    /// Running sums over the levels. The last is not read: it is `total`.
    pub prefixes: &'a Prefixes,
    pub cells: Range<usize>,
    pub total: &'a [f64],
    pub doubt: f64,
    /// The sum over rows of the squared, centred statistics. Unused if there is no doubt.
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
    /// The levels on each side, by their place among the cells.
    pub sides: [Vec<u32>; 2],
    /// The left side's totals, by lane.
    pub left: Vec<f64>,
}

pub enum Outcome {
    /// The node has one level.
    Constant,
    /// Its levels differ no more than chance would have them.
    Chance,
    Searched(Option<Subset>),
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
    ) -> Outcome {
        let Self { order, spreads, sorted } = self;
        order.clear();
        order.extend(
            (0..levels.cells.len())
                .filter(|&level| levels.get(COUNT, level) > 0.0)
                .map(|level| (0.0, level as u32)),
        );
        if order.len() < 2 {
            return Outcome::Constant;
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
        let freedom = order.len() as f64 - 1.0;
        let by_chance =
            (freedom + NODE_MARGIN * (2.0 * freedom).sqrt()) * levels.squares / levels.total[WEIGHT];
        let between: f64 = spreads.iter().map(|spread| spread.0).sum();
        let belief =
            if levels.doubt == 0.0 { 1.0 } else { (1.0 - levels.doubt * by_chance / between).min(1.0) };
        if between == 0.0 && levels.doubt > 0.0 || belief <= 0.0 {
            return Outcome::Chance;
        }
        spreads.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pull = levels.doubt * PULL_ROWS * levels.total[WEIGHT] / levels.total[COUNT];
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
                best = Some(Subset { score, sides: [side(&order[..=cut]), side(&order[cut + 1..])], left });
            }
        }
        Outcome::Searched(best)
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
