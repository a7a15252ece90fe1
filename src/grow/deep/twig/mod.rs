//! Grows the whole of a small branch on a copy of its ranks.
//!
//! Most nodes of a full tree have a handful of rows, and fetching, summing and moving those costs
//! more than the search. Here a node is a set of bits, and every feature that varies has a lane.
//!
//! Invariant: the branch is the one that the splitter would have grown.

mod limits;

use super::Thresholds;
use super::deck::{Deck, offspring, share};
use super::finder::{Gap, draw_threshold, set_lane};
use super::pieces::{Start, Whole};
use super::response::{Figures, Response};
use crate::data::Target;
use crate::dispatch;
use crate::grow::{Cut, Division};
use crate::kernel::Simd;
use crate::kernel::abreast::{Abreast, COLUMNS, Winner, packed};
use crate::kernel::bitmap::each_row;
use crate::kernel::cells::Cell;
use crate::kernel::math::{larger, round, scale_under};
use crate::kernel::pairwise::{COUNT_BITS, MOST_ROWS, TOTAL_BITS};
use crate::kernel::scan::{Least, NO_SCORE};
use crate::model::{Child, Leaves, Splits};
use limits::number_classes;
pub use limits::{MOST_FEATURES, most_rows, suits};

#[inline(always)]
fn feature(response: &Response, place: usize) -> usize {
    response.task.features.map_or(place, |features| features[place] as usize)
}

/// Gives a random cut to each of some `lanes`, which hold the features in these `places`.
#[inline(always)]
fn draw_cuts<S: Simd>(simd: S, whole: &Whole, node: &mut Abreast, places: &[u8], lanes: u32, seed: u64) {
    let [mut cuts, highs] = node.spans(simd);
    // Between neighbouring ranks, every threshold makes the same cut.
    let wide = (0..COLUMNS).fold(0, |wide, lane| wide | u32::from(highs[lane] - cuts[lane] > 1) << lane);
    for lane in each_row((lanes & wide).into()) {
        let (feature, low, high) =
            (feature(&whole.response, places[lane].into()), cuts[lane] as u32, highs[lane] as u32);
        cuts[lane] = draw_threshold(&whole.ground.columns[feature], low, high, share(seed, feature)).0 as i32;
    }
    node.try_only(cuts);
}

/// The tree that a twig is added to.
pub struct Growing<'a> {
    pub splits: &'a mut Splits,
    pub gaps: &'a mut Vec<Option<Gap>>,
    pub leaves: &'a mut Leaves,
}

#[derive(Default)]
pub struct Twig {
    /// For each set of columns: the keys of the branch, and those of the node.
    blocks: Vec<[Abreast; 2]>,
    features: usize,
    /// For each lane, its feature's place among the tree's. For each place, its lane's bit, or 0.
    places: Vec<u8>,
    bits: Vec<u64>,
    rows: [u32; MOST_ROWS],
    tags: [u32; MOST_ROWS],
    /// Classes count from 0.
    targets: [f64; MOST_ROWS],
    cells: [Cell; MOST_ROWS],
    deck: Deck,
    figures: Figures,
    open: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    /// A bit for each of the branch's rows.
    rows: u32,
    depth: usize,
    seed: u64,
    /// Twice the parent split, plus the side.
    link: usize,
}

/// A split by the feature in some lane.
struct Choice {
    lane: usize,
    winner: Winner,
    weight: f64,
}

impl Twig {
    /// Adds the branch to the tree, and returns its root.
    #[inline(never)]
    pub fn grow(
        &mut self,
        whole: &Whole,
        rows: &[u32],
        tags: &[u32],
        start: &Start,
        mut tree: Growing,
    ) -> Child {
        self.load(whole, rows, tags);
        let all = u32::MAX >> (MOST_ROWS - rows.len());
        let first = tree.splits.len();
        self.open.push(Node { rows: all, depth: start.depth, seed: start.seed, link: usize::MAX });
        dispatch!(simd => loop {
            let Some(node) = self.open.pop() else { return Child::Split(first) };
            let child = match self.split(simd, whole, node, &mut tree) {
                Some(split) => Child::Split(split),
                None => Child::Leaf(self.leaf(whole, node.rows, tree.leaves)),
            };
            if node.rows != all {
                tree.splits.set_child(node.link / 2, node.link % 2, child);
            } else if child.split().is_none() {
                return child;
            }
        })
    }

    fn load(&mut self, whole: &Whole, rows: &[u32], tags: &[u32]) {
        let Whole { ground, response, .. } = whole;
        self.features = response.task.features.map_or(ground.columns.len(), <[u32]>::len);
        self.blocks.resize_with(self.features.div_ceil(COLUMNS), Default::default);
        self.rows[..rows.len()].copy_from_slice(rows);
        self.tags[..rows.len()].copy_from_slice(tags);
        let (targets, mut classes) = (self.targets.iter_mut(), None);
        match response.task.target {
            Target::Values(outputs) => {
                targets.zip(rows).for_each(|(target, &row)| *target = outputs[0][row as usize])
            }
            Target::Classes(_) if response.two_classes.is_some() => {
                targets.zip(tags).for_each(|(target, tag)| *target = (tag & 1).into())
            }
            Target::Classes(outputs) => classes = number_classes(&outputs[0].labels, rows, &mut self.targets),
        }
        self.blocks.iter_mut().for_each(|[branch, _]| branch.is_packed = classes > Some(2));
        self.places.clear();
        self.bits.clear();
        for place in 0..self.features {
            let (column, lane) = (&ground.columns[feature(response, place)], self.places.len());
            let branch = &mut self.blocks[lane / COLUMNS][0];
            set_lane(branch, lane % COLUMNS, column, rows);
            // Leaving a feature out pays only if it may empty a block.
            let is_kept = self.features <= COLUMNS || branch.varies(lane % COLUMNS);
            self.bits.push(u64::from(is_kept) << lane);
            self.places.push(place as u8);
            self.places.truncate(lane + usize::from(is_kept));
        }
    }

    #[inline(always)]
    fn leaf(&mut self, whole: &Whole, members: u32, leaves: &mut Leaves) -> usize {
        let (mut rows, mut tags, mut count) = ([0; MOST_ROWS], [0; MOST_ROWS], 0);
        for place in each_row(members.into()) {
            (rows[count], tags[count], count) = (self.rows[place], self.tags[place], count + 1);
        }
        whole.response.record(&rows[..count], &tags[..count], &mut self.figures, leaves)
    }

    /// Makes the node's split if it has one, and opens or closes its children.
    #[inline(always)]
    fn split<S: Simd>(
        &mut self,
        simd: S,
        whole: &Whole,
        node: Node,
        Growing { splits, gaps, leaves }: &mut Growing,
    ) -> Option<usize> {
        let (growth, seeds, mut places) = (whole.ground.growth, offspring(node.seed), [0; MOST_ROWS]);
        let places = &mut places[..node.rows.count_ones() as usize];
        places.iter_mut().zip(each_row(node.rows.into())).for_each(|(out, place)| *out = place as u8);
        let Choice { lane, winner: Winner { cut, missing_right, left_weight }, weight } =
            self.choose(simd, whole, places, node.seed)?;
        let (keys, feature) =
            (&self.blocks[lane / COLUMNS][0], feature(&whole.response, self.places[lane].into()));
        let column = &whole.ground.columns[feature];
        let (last, mut right, mut above) =
            (column.missing() - u32::from(missing_right == Some(false)), 0, u32::MAX);
        for &row in &*places {
            let key = keys.key(row, lane % COLUMNS);
            right |= u32::from((key > cut) & (key <= last)) << row;
            above = above.min(key.wrapping_sub(cut + 1));
        }
        let mut drawn = None;
        if growth.thresholds == Thresholds::Random {
            let keys = places.iter().map(|&row| keys.key(row, lane % COLUMNS));
            let (low, high) = keys.fold((u32::MAX, 0), |(low, high), key| {
                (key.min(low), if key == column.missing() { high } else { key.max(high) })
            });
            drawn = (low < high).then(|| draw_threshold(column, low, high, share(node.seed, feature)).1);
        }
        let division = Division::Threshold(drawn.unwrap_or(f64::NAN));
        gaps.push(drawn.is_none().then_some([cut, above + cut + 1]));
        let split = splits.push(&Cut { feature, division, missing_right }.rule(2.0 * left_weight <= weight));
        let (depth, fewest) = (node.depth + 1, growth.fewest_to_split());
        for (side, rows) in [(1, right), (0, node.rows ^ right)] {
            if rows.count_ones() as usize >= fewest && growth.size.max_depth.is_none_or(|most| depth < most) {
                self.open.push(Node { rows, depth, seed: seeds[side], link: 2 * split + side });
            } else {
                splits.set_child(split, side, Child::Leaf(self.leaf(whole, rows, leaves)));
            }
        }
        Some(split)
    }

    #[inline(always)]
    fn choose<S: Simd>(&mut self, simd: S, whole: &Whole, places: &[u8], seed: u64) -> Option<Choice> {
        let growth = whole.ground.growth;
        let (centre, mut reach, mut weight) = (self.targets[usize::from(places[0])], 0.0, 0);
        for place in places.iter().map(|&place| usize::from(place) % MOST_ROWS) {
            (reach, weight) =
                (larger((self.targets[place] - centre).abs(), reach), weight + (self.tags[place] >> 1));
        }
        if reach == 0.0 || self.places.is_empty() {
            return None;
        }
        let (weight, used, mut varying) = (f64::from(weight), self.places.len().div_ceil(COLUMNS), 0);
        for (block, [branch, node]) in self.blocks[..used].iter_mut().enumerate() {
            node.set_from(branch, places);
            varying |= u64::from(node.survey(simd)) << (COLUMNS * block);
        }
        varying &= u64::MAX >> (MOST_FEATURES - self.places.len());
        if varying == 0 {
            return None;
        } else if let [first, second] = *places {
            let lane = self.first_drawn(varying, Some(seed));
            let key = |row| self.blocks[lane / COLUMNS][0].key(row, lane % COLUMNS);
            let lower = std::hint::select_unpredictable(key(first) < key(second), first, second);
            let missing = whole.ground.columns[feature(&whole.response, self.places[lane].into())].missing();
            let winner = Winner {
                cut: key(lower),
                missing_right: (key(first).max(key(second)) == missing).then_some(true),
                left_weight: (self.tags[usize::from(lower)] >> 1).into(),
            };
            return Some(Choice { lane, winner, weight });
        }
        let wanted = growth.max_features.filter(|&wanted| wanted < self.features);
        if let Some(wanted) = wanted {
            let (mut drawn, mut turn) = (0, 0);
            self.deck.restart(self.features, seed);
            while turn < wanted || drawn & varying == 0 {
                (drawn, turn) = (drawn | self.bits[self.deck.place(turn) as usize], turn + 1);
            }
            varying &= drawn;
        }
        let total = self.set_cells(whole, places, (centre, reach), weight);
        let least = Least { count: growth.min_samples_leaf.max(1) as f64, weight: 0.0 };
        let (mut top, mut tied) = (NO_SCORE, 0);
        for (block, [_, node]) in self.blocks[..used].iter_mut().enumerate() {
            let lanes = u32::from((varying >> (COLUMNS * block)) as u8);
            if lanes != 0 {
                if growth.thresholds == Thresholds::Random {
                    draw_cuts(simd, whole, node, &self.places[COLUMNS * block..], lanes, seed);
                }
                let (score, lanes) = node.score(simd, lanes, &self.cells[..places.len()], &total, least);
                let (old, new) = (tied * u64::from(score <= top), u64::from(lanes) * u64::from(score >= top));
                tied = old | new << (COLUMNS * block);
                top = larger(score, top);
            }
        }
        if top == NO_SCORE {
            return None;
        }
        let lane = self.first_drawn(tied, wanted.is_none().then_some(seed));
        Some(Choice { lane, winner: self.blocks[lane / COLUMNS][1].winner(lane % COLUMNS, top), weight })
    }

    /// Sets the statistics as a summary does, and returns their totals.
    #[inline(always)]
    fn set_cells(
        &mut self,
        whole: &Whole,
        places: &[u8],
        (centre, reach): (f64, f64),
        weight: f64,
    ) -> [f64; 3] {
        let (centre, scale) = match whole.response.task.target {
            Target::Classes(_) => (0.0, 1.0),
            Target::Values(_) => (centre, scale_under(reach * weight, TOTAL_BITS)),
        };
        let (is_packed, mut total) = (self.blocks[0][0].is_packed, 0);
        for (cell, place) in
            self.cells.iter_mut().zip(places.iter().map(|&place| usize::from(place) % MOST_ROWS))
        {
            let draws = self.tags[place] >> 1;
            let target = self.targets[place];
            let sum = if is_packed {
                packed(target as usize, draws)
            } else {
                round((target - centre) * scale * f64::from(draws))
            };
            (*cell, total) = (Cell::new(sum, draws.into(), 1, COUNT_BITS), total + sum);
        }
        [places.len() as f64, weight, total as f64]
    }

    /// Which of some lanes' features the node draws first. With a `seed`, it has drawn none yet.
    #[inline(always)]
    fn first_drawn(&mut self, some: u64, seed: Option<u64>) -> usize {
        if some.is_power_of_two() {
            return some.trailing_zeros() as usize;
        } else if let Some(seed) = seed {
            self.deck.restart(self.features, seed);
        }
        let mut turn = 0;
        loop {
            match self.bits[self.deck.place(turn) as usize] & some {
                0 => turn += 1,
                bit => return bit.trailing_zeros() as usize,
            }
        }
    }
}
