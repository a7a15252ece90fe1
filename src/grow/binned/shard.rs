//! One thread's share of boosting's rows: their scores, derivatives and order.

use std::ops::Range;

use crate::data::bins::Bins;
use crate::data::codes::Codes;
use crate::data::groups::{Group, Layout};
use crate::dispatch;
use crate::kernel::cells::Cell;
use crate::kernel::fill::{Listed, Panel, Workspace, fill_listed, fill_panel};
use crate::kernel::math::round;
use crate::kernel::memory::zeros;
use crate::kernel::partition::{SLACK, Sides, partition};
use crate::kernel::quantize::{Pair, Quantizer};
use crate::model::{Child, Rule, Splits, Test};

/// The root is node 0. Split `s` makes nodes `2s + 1` and `2s + 2`.
pub fn child_node(split: usize, side: usize) -> usize {
    2 * split + 1 + side
}

/// A rule in terms of bins.
pub struct Route<'a> {
    bins: &'a Codes,
    way: Way,
}

enum Way {
    /// Bins above the first and up to the second go right.
    Between(u32, u32),
    Table(Vec<bool>),
}

impl<'a> Route<'a> {
    /// The rule must have come from these bins' edges.
    pub fn new(rule: &Rule, bins: &'a Bins) -> Self {
        let column = bins.edges.partition_point(|edges| edges.feature < rule.feature);
        let (edges, missing) = (&bins.edges[column], bins.edges[column].missing_bin());
        let way = match &rule.test {
            Test::Threshold(threshold) => {
                let cut = edges.cuts.partition_point(|cut| cut < threshold);
                Way::Between(cut as u32, missing as u32 - u32::from(!rule.missing_right))
            }
            Test::Levels(codes) => {
                let mut right = vec![rule.missing_right; missing + 1];
                codes.iter().for_each(|&code| right[code as usize] = !rule.missing_right);
                Way::Table(right)
            }
        };
        Self { bins: &bins.columns[column], way }
    }
}

#[repr(align(128))]
pub struct Shard {
    /// Its rows among the bins. Within the shard they are numbered from 0.
    pub rows: Range<usize>,
    /// For each output.
    pub scores: Vec<Vec<f64>>,
    pub pairs: Vec<Vec<Pair>>,
    /// The current tree's pairs as integers, in whichever width it uses.
    narrow: Vec<u64>,
    wide: Vec<Cell>,
    /// Each node's rows are together and ascending.
    order: Vec<u32>,
    nodes: Vec<Range<usize>>,
    sides: Sides,
    /// Room for partitions, and once the tree is grown, each row's leaf.
    spare: Vec<u32>,
}

impl Shard {
    pub fn new(rows: Range<usize>, baseline: &[f64], trains: bool) -> Self {
        let count = rows.len();
        Self {
            rows,
            scores: baseline.iter().map(|&score| vec![score; count]).collect(),
            pairs: baseline.iter().map(|_| zeros(if trains { count } else { 0 })).collect(),
            narrow: zeros(if trains { count } else { 0 }),
            wide: Vec::new(),
            order: zeros(count + SLACK),
            nodes: Vec::new(),
            sides: Sides::default(),
            spare: zeros(count + SLACK),
        }
    }

    /// Starts a tree on one output's pairs.
    pub fn begin(&mut self, output: usize, quantizer: &Quantizer) {
        self.reset();
        let pairs = &self.pairs[output];
        if quantizer.is_narrow() {
            dispatch!(simd => quantizer.pack(simd, pairs, &mut self.narrow));
        } else {
            self.wide.resize(pairs.len(), Cell::default());
            dispatch!(simd => quantizer.cells(simd, pairs, &mut self.wide));
        }
    }

    /// Puts every row in the root.
    fn reset(&mut self) {
        dispatch!(_ => self.order.iter_mut().zip(0..).for_each(|(place, row)| *place = row));
        self.nodes.clear();
        self.nodes.push(0..self.rows.len());
    }

    fn rows_of(&self, node: usize) -> &[u32] {
        &self.order[self.nodes[node].clone()]
    }

    pub fn split(&mut self, node: usize, route: &Route) {
        let (range, first) = (self.nodes[node].clone(), self.rows.start);
        let middle = dispatch!(simd => {
            let rows = &self.order[range.clone()];
            if let (Codes::Bytes(bytes), &Way::Between(cut @ ..256, last)) = (route.bins, &route.way) {
                self.sides.set_from_bytes(simd, rows, &bytes[first..], cut as u8, last.min(255) as u8);
            } else {
                route.bins.gather(simd, first, rows, &mut self.spare);
                let bins = &self.spare[..rows.len()];
                match &route.way {
                    Way::Between(cut, last) => self.sides.set_between(simd, bins, *cut, *last),
                    Way::Table(right) => self.sides.set_with(bins, |bin| right[bin as usize]),
                }
            }
            partition(simd, &mut self.order, range.clone(), &self.sides, &mut self.spare)
        });
        self.nodes.extend([range.start..middle, middle..range.end]);
    }

    /// Adds a node's rows to a group's cells.
    pub fn fill(
        &self,
        node: usize,
        output: usize,
        group: &Group,
        quantizer: &Quantizer,
        work: &mut (Workspace<u64>, Workspace<Cell>),
        cells: &mut [Cell],
    ) {
        let (rows, pairs) = (self.rows_of(node), &self.pairs[output]);
        match &group.layout {
            Layout::Panel { bins, start, stride, slots, .. } => {
                let panel =
                    Panel { bins: &bins[start + self.rows.start * stride..], stride: *stride, cells: slots };
                if quantizer.is_narrow() {
                    dispatch!(simd => fill_panel(simd, panel, rows, &self.narrow, quantizer, &mut work.0, cells));
                } else {
                    dispatch!(simd => fill_panel(simd, panel, rows, &self.wide, quantizer, &mut work.1, cells));
                }
            }
            Layout::Listed { starts, cells: listed, .. } => {
                let listed = Listed { starts: &starts[self.rows.start..], cells: listed };
                let total = dispatch!(simd => fill_listed(simd, listed, rows, pairs, quantizer, cells));
                cells[group.scanned_cells()] += total;
            }
        }
    }

    /// The sum of a node's squared gradients times `scale`, each rounded to an integer.
    pub fn squares(&self, node: usize, output: usize, scale: f64) -> i64 {
        let pairs = &self.pairs[output];
        self.rows_of(node).iter().map(|&row| round(f64::from(pairs[row as usize][1]).powi(2) * scale)).sum()
    }

    /// Takes the rows down a tree that was grown on others.
    pub fn replay(&mut self, splits: &Splits, bins: &Bins) {
        self.reset();
        let mut node_of = vec![0; splits.len()];
        for split in 0..splits.len() {
            self.split(node_of[split], &Route::new(&splits.rule(split), bins));
            for (side, child) in splits.children(split).into_iter().enumerate() {
                if let Child::Split(child) = child {
                    node_of[child] = child_node(split, side);
                }
            }
        }
    }

    /// Notes each row's leaf, once the rows have gone down every split.
    pub fn mark_leaves(&mut self, splits: &Splits) {
        let children = (0..splits.len()).flat_map(|split| splits.children(split));
        for (rows, child) in self.nodes.iter().zip([splits.root()].into_iter().chain(children)) {
            if let Child::Leaf(leaf) = child {
                self.order[rows.clone()].iter().for_each(|&row| self.spare[row as usize] = leaf as u32);
            }
        }
    }

    /// Each row's leaf, as last marked.
    pub fn leaves(&self) -> &[u32] {
        &self.spare[..self.rows.len()]
    }

    pub fn add_to_scores(&mut self, output: usize, values: &[f64]) {
        self.scores[output]
            .iter_mut()
            .zip(&self.spare)
            .for_each(|(score, &leaf)| *score += values[leaf as usize]);
    }
}
