//! Takes rows down a tree by their bins or ranks, keeping each node's rows together.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::codes::Codes;
use crate::dispatch;
use crate::kernel::memory::zeros;
use crate::kernel::partition::{SLACK, Sides, partition};
use crate::model::{Child, Splits};

/// The root is node 0. Split `s` makes nodes `2s + 1` and `2s + 2`.
pub fn child_node(split: usize, side: usize) -> usize {
    2 * split + 1 + side
}

/// A rule in terms of a column's codes.
pub struct Route<'a> {
    pub codes: &'a Codes,
    pub way: Way,
}

pub enum Way {
    /// Codes above the first and up to the second go right.
    Between(u32, u32),
    /// For each code, whether it goes right.
    Table(Vec<bool>),
}

#[derive(Serialize, Deserialize)]
pub struct Router {
    /// Its rows among the columns' rows. Here they are numbered from 0.
    pub rows: Range<usize>,
    /// Each node's rows are together and ascending.
    order: Vec<u32>,
    nodes: Vec<Range<usize>>,
    #[serde(skip)]
    sides: Sides,
    /// Room for partitions, and once the tree is done, each row's leaf.
    spare: Vec<u32>,
}

impl Router {
    pub fn new(rows: Range<usize>) -> Self {
        let room = rows.len() + SLACK;
        Self { rows, order: zeros(room), nodes: Vec::new(), sides: Sides::default(), spare: zeros(room) }
    }

    /// Puts the rows in the root: all of them, or those that are `chosen`.
    pub fn reset(&mut self, chosen: Option<&[bool]>) {
        let mut count = 0;
        if let Some(chosen) = chosen {
            for (row, &chosen) in chosen.iter().enumerate() {
                self.order[count] = row as u32;
                count += usize::from(chosen);
            }
        } else {
            dispatch!(_ => self.order.iter_mut().zip(0..).for_each(|(place, row)| *place = row));
            count = self.rows.len();
        }
        self.nodes.clear();
        self.nodes.push(0..count);
    }

    pub fn rows_of(&self, node: usize) -> &[u32] {
        &self.order[self.nodes[node].clone()]
    }

    pub fn split(&mut self, node: usize, route: &Route) {
        let (range, first) = (self.nodes[node].clone(), self.rows.start);
        let middle = dispatch!(simd => {
            let rows = &self.order[range.clone()];
            if let (Codes::Bytes(bytes), &Way::Between(cut @ ..256, last)) = (route.codes, &route.way) {
                self.sides.set_from_bytes(simd, rows, &bytes[first..], cut as u8, last.min(255) as u8);
            } else {
                route.codes.gather(simd, first, rows, &mut self.spare);
                let codes = &self.spare[..rows.len()];
                match &route.way {
                    Way::Between(cut, last) => self.sides.set_between(simd, codes, *cut, *last),
                    Way::Table(right) => self.sides.set_with(codes, |code| right[code as usize]),
                }
            }
            partition(simd, &mut self.order, range.clone(), &self.sides, &mut self.spare)
        });
        self.nodes.extend([range.start..middle, middle..range.end]);
    }

    /// Takes every row down a finished tree and marks its leaf.
    pub fn replay<'a>(&mut self, splits: &Splits, route: impl Fn(usize) -> Route<'a>) {
        self.reset(None);
        let mut node_of = vec![0; splits.len()];
        splits
            .nodes()
            .enumerate()
            .filter_map(|(node, child)| Some((node, child.split()?)))
            .for_each(|(node, split)| node_of[split] = node);
        node_of.into_iter().enumerate().for_each(|(split, node)| self.split(node, &route(split)));
        self.mark_leaves(splits);
    }

    /// Notes the leaf record of each row that has gone down every split. Rows that were not
    /// chosen get 0.
    pub fn mark_leaves(&mut self, splits: &Splits) {
        let leaf = |(node, child)| if let Child::Leaf(leaf) = child { Some((node, leaf)) } else { None };
        self.mark(splits.nodes().enumerate().filter_map(leaf));
    }

    /// The same for nodes with their leaf records, whether or not they were split further.
    pub fn mark(&mut self, leaves: impl Iterator<Item = (usize, usize)>) {
        if self.nodes[0].len() < self.rows.len() {
            self.spare.fill(0);
        }
        for (node, leaf) in leaves {
            self.order[self.nodes[node].clone()]
                .iter()
                .for_each(|&row| self.spare[row as usize] = leaf as u32);
        }
    }

    /// Each row's leaf, as last marked.
    pub fn leaves(&self) -> &[u32] {
        &self.spare[..self.rows.len()]
    }

    pub fn leaves_mut(&mut self) -> &mut [u32] {
        &mut self.spare[..self.rows.len()]
    }
}
