//! Splits by subsets of levels. Each is found by ordering the node's levels by their mean.

use std::ops::Range;

use super::evidence::{Belief, Evidence};
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Prefixes, SUMS, WEIGHT};
use crate::kernel::math::{larger, smaller};
use crate::kernel::order::Sorter;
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
    /// Lists the places of the levels that have rows, and sets `own` to the sums of each.
    #[inline(always)]
    fn present<'p>(&self, places: &'p mut Vec<u32>, own: &mut Prefixes) -> &'p [u32] {
        let running = |lane| &self.prefixes.lane(lane)[self.cells.start..self.cells.end - 1];
        places.resize(places.len().max(self.cells.len()), 0);
        let (mut found, mut before) = (0, 0.0);
        for (place, &upto) in running(COUNT).iter().enumerate() {
            places[found] = place as u32;
            (found, before) = (found + usize::from(upto > before), upto);
        }
        places[found] = self.cells.len() as u32 - 1;
        let places = &places[..found + usize::from(self.total[COUNT] > before)];
        own.reshape(self.total.len(), places.len());
        for (lane, total) in self.total.iter().enumerate() {
            let running = running(lane);
            for (own, &place) in own.lane_mut(lane).iter_mut().zip(places) {
                let place = place as usize;
                *own =
                    running.get(place).unwrap_or(total) - running.get(place.wrapping_sub(1)).unwrap_or(&0.0);
            }
        }
        places
    }

    /// Sets `out` to `f` of each level's weight, and of its sum over what the node's mean would give it.
    #[inline(always)]
    fn by_excess(&self, own: &Prefixes, lane: usize, out: &mut [f64], f: impl Fn(f64, f64) -> f64) {
        let (total, total_weight) = (self.total[lane], self.total[WEIGHT]);
        for ((out, &sum), &weight) in out.iter_mut().zip(own.lane(lane)).zip(own.lane(WEIGHT)) {
            *out = f(weight, sum - weight * total / total_weight);
        }
    }
}

/// Orders places by their keys, and equal keys by place.
#[derive(Default)]
struct Ordering {
    packed: Vec<(u64, ())>,
    sorter: Sorter<()>,
    places: Vec<u32>,
}

impl Ordering {
    /// Integers sort several times quicker than pairs, so a key is rounded to share one with its
    /// place. Only those that round alike are compared in full.
    fn of(&mut self, keys: &[f64]) -> &[u32] {
        let ends = |(low, high), &key: &f64| (smaller(low, key), larger(high, key));
        let (low, high) = keys.iter().fold((f64::INFINITY, f64::NEG_INFINITY), ends);
        let is_finite = keys.iter().fold(true, |all, key| all & key.is_finite());
        let scale =
            if is_finite { f64::from(1 << 30) / (high - low + f64::MIN_POSITIVE.sqrt()) } else { 0.0 };
        let pack =
            |(&key, place): (&f64, u64)| (u64::from(((key - low) * scale) as u32) << 33 | place << 1, ());
        self.packed.clear();
        self.packed.extend(keys.iter().zip(0..).map(pack));
        let sorted = self.sorter.sort_counting_from(64, &mut self.packed);
        self.places.clear();
        self.places.extend(sorted.iter().map(|pair| (pair.0 >> 1) as u32));
        let by_key = |a: &u32, b: &u32| keys[*a as usize].total_cmp(&keys[*b as usize]);
        if !self.places.is_sorted_by(|a, b| by_key(a, b).is_le()) {
            let mut start = 0;
            for alike in sorted.chunk_by(|a, b| a.0 >> 33 == b.0 >> 33) {
                self.places[start..][..alike.len()].sort_by(by_key);
                start += alike.len();
            }
        }
        &self.places
    }
}

/// Parts `places` in two without reordering them. `left` indexes those that go left.
fn part(places: &[u32], left: &[u32]) -> [Vec<u32>; 2] {
    let mut goes_left = vec![false; places.len()];
    left.iter().for_each(|&at| goes_left[at as usize] = true);
    let (mut sides, mut lefts) = ([left.len(), places.len() - left.len()].map(|len| vec![0; len + 1]), 0);
    for (at, (&place, goes_left)) in places.iter().zip(goes_left).enumerate() {
        (sides[0][lefts], sides[1][at - lefts]) = (place, place);
        lefts += usize::from(goes_left);
    }
    sides.iter_mut().for_each(|side| _ = side.pop());
    sides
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
    ordering: Ordering,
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
        let Self { places, own, keys, ordering, spreads, sorted } = self;
        let places = levels.present(places, own);
        if places.len() < 2 {
            return (Look::Constant, None);
        }
        keys.resize(places.len(), 0.0);
        spreads.clear();
        for lane in SUMS..levels.total.len() {
            levels.by_excess(own, lane, keys, |weight, excess| excess.powi(2) / weight);
            spreads.push((keys.iter().sum(), lane));
        }
        let (mut belief, mut look) = (1.0, Look::Varies);
        if levels.evidence.is_tested() {
            let codes = places
                .iter()
                .map(|&place| levels.codes.map_or(place, |codes| codes[place as usize]) as usize);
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
            levels.by_excess(own, lane, keys, |weight, excess| excess / (weight + pull));
            let order = ordering.of(keys);
            sorted.reshape(levels.total.len(), order.len());
            for lane in 0..levels.total.len() {
                let (mut running, own) = (0.0, own.lane(lane));
                for (out, &level) in sorted.lane_mut(lane).iter_mut().zip(order) {
                    running += own[level as usize];
                    *out = running;
                }
            }
            let Some(Best { score, cut }) = scan(simd, sorted, order.len() - 1) else { continue };
            let score = if belief == 1.0 { score } else { floor + belief * (score - floor) };
            if score > best.as_ref().map_or(to_beat, |best| best.score) {
                let left = (0..levels.total.len()).map(|lane| sorted.lane(lane)[cut]).collect();
                best = Some(Subset { score, belief, sides: part(places, &order[..=cut]), left });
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

#[cfg(test)]
mod tests {
    use super::Ordering;
    use crate::rng::{Purpose, Rng};

    #[test]
    fn levels_are_ordered_as_a_stable_sort_would() {
        let (mut rng, mut ordering) = (Rng::new(0, Purpose::Features, 0), Ordering::default());
        let oddities = [0.5, -0.0, 1e300, -f64::MAX, f64::INFINITY, f64::NAN, -f64::NAN];
        for (len, oddity) in [2, 30, 100, 5000].into_iter().flat_map(|len| oddities.map(|odd| (len, odd))) {
            let mut near_tie = || (rng.bits() % 50) as f64 + (rng.bits() % 3) as f64 * 1e-13;
            let mut keys: Vec<f64> = (0..len).map(|_| near_tie()).collect();
            keys[len / 2] = oddity;
            let mut expected: Vec<u32> = (0..len as u32).collect();
            expected.sort_by(|&a, &b| keys[a as usize].total_cmp(&keys[b as usize]));
            assert_eq!(ordering.of(&keys), expected);
        }
    }
}
