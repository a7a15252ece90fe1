//! Takes sparse rows down trees together, as the bits of a word.
//!
//! Rows that store nothing for a split's feature all go one way, so a long chain of splits that
//! each ask for a rare feature costs a step for the whole flock, and not for each row.

use std::hint::select_unpredictable;

use super::memory::prefetch;
use super::splits::{Splits, WORDS};
use crate::dispatch;

pub const MOST_ROWS: usize = 64;

/// How many splits a row of zeros passes.
pub fn depth_of_zeros(tree: &Splits) -> usize {
    let next = |&split: &usize| tree.children(split)[usize::from(tree.splits[split].is_above(0.0))].split();
    std::iter::successors(tree.root().split(), next).count()
}

/// Some sparse rows by column. No value is missing.
#[derive(Default)]
pub struct Flock {
    /// For each feature, its place in `columns`. The first of those is empty, and serves the rest.
    places: Vec<u32>,
    columns: Vec<Column>,
    values: Vec<f64>,
    rows: usize,
    /// Where rows are now and after the next step, and the leaves that they have reached.
    groups: [Vec<Group>; 3],
}

#[derive(Clone, Copy, Default)]
struct Column {
    /// The rows that store a value. Theirs are in order from `start` on.
    rows: u64,
    lowest: f64,
    start: u32,
    feature: u32,
}

/// Rows that are at one split or leaf record of a tree.
#[derive(Clone, Copy, Default)]
struct Group {
    rows: u64,
    tree: u32,
    at: u32,
}

impl Flock {
    /// `entries` are (row, feature, value), and one that is repeated has the same value each time.
    pub fn set(&mut self, rows: usize, width: usize, entries: &[(u32, u32, f64)]) {
        assert!((1..=MOST_ROWS).contains(&rows));
        self.columns.drain(..).for_each(|column| self.places[column.feature as usize] = 0);
        if self.places.len() != width {
            self.places = vec![0; width];
        }
        self.columns.push(Column { lowest: f64::INFINITY, ..Column::default() });
        for &(row, feature, value) in entries {
            let place = &mut self.places[feature as usize];
            if *place == 0 {
                *place = self.columns.len() as u32;
                self.columns.push(Column { rows: 0, lowest: value, start: 0, feature });
            }
            let column = &mut self.columns[*place as usize];
            (column.rows, column.lowest) = (column.rows | 1 << row, column.lowest.min(value));
        }
        let mut end = 0;
        for column in &mut self.columns {
            (column.start, end) = (end, end + column.rows.count_ones());
        }
        self.values.resize(end as usize, 0.0);
        for &(row, feature, value) in entries {
            self.values[self.columns[self.places[feature as usize] as usize].place_of(row)] = value;
        }
        self.rows = rows;
    }

    /// Sets `leaves[MOST_ROWS * tree + row]` to the leaf record that each row reaches in each tree.
    /// Every split must be by a threshold.
    pub fn walk(&mut self, trees: &[&Splits], leaves: &mut Vec<u32>) {
        assert!(trees.iter().all(|tree| !tree.has_levels()));
        leaves.clear();
        leaves.resize(MOST_ROWS * trees.len(), 0);
        // Each group has a row, and a step may write one more than it keeps.
        self.groups.iter_mut().for_each(|groups| groups.resize(leaves.len() + 1, Group::default()));
        dispatch!(_ => self.run(trees, leaves));
    }

    #[inline(always)]
    fn run(&mut self, trees: &[&Splits], leaves: &mut [u32]) {
        let [mut now, mut next, arrived] = self.groups.each_mut().map(|groups| &mut groups[..]);
        let (mut live, mut done) = (0, 0);
        for (tree, _) in (0..).zip(trees).filter(|(_, splits)| !splits.is_empty()) {
            (now[live], live) = (Group { rows: u64::MAX >> (MOST_ROWS - self.rows), tree, at: 0 }, live + 1);
        }
        while live > 0 {
            let mut kept = 0;
            for &Group { rows, tree, at } in &now[..live] {
                let splits = &trees[tree as usize].splits;
                let split = splits[at as usize];
                let column = &self.columns[self.places[split.feature()] as usize];
                let (mut stored, threshold) = (rows & column.rows, split.threshold);
                let mut right = stored | select_unpredictable(0.0 > threshold, rows, 0);
                if (stored != 0) & ((column.lowest <= threshold) | threshold.is_nan()) {
                    while stored != 0 {
                        let row = stored.trailing_zeros();
                        let is_above = self.values[column.place_of(row)] > threshold;
                        right ^= u64::from(!is_above) << row;
                        stored &= stored - 1;
                    }
                }
                for (link, rows) in [(split.links[0], rows ^ right), (split.links[1], right)] {
                    let child = at.wrapping_add(link as u32 / WORDS as u32);
                    prefetch(splits.as_ptr().wrapping_add(select_unpredictable(
                        (link >= 0) & (rows != 0),
                        child,
                        at,
                    ) as usize));
                    (next[kept], arrived[done]) =
                        (Group { rows, tree, at: child }, Group { rows, tree, at: !link as u32 });
                    kept += usize::from((rows != 0) & (link >= 0));
                    done += usize::from((rows != 0) & (link < 0));
                }
            }
            (now, next, live) = (next, now, kept);
        }
        for &Group { mut rows, tree, at } in &arrived[..done] {
            while rows != 0 {
                leaves[MOST_ROWS * tree as usize + rows.trailing_zeros() as usize] = at;
                rows &= rows - 1;
            }
        }
    }
}

impl Column {
    #[inline(always)]
    fn place_of(&self, row: u32) -> usize {
        (self.start + (self.rows & ((1 << row) - 1)).count_ones()) as usize
    }
}
