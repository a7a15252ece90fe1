//! One thread's share of boosting's rows: their scores, derivatives and order.

use std::ops::Range;

use crate::data::groups::{Group, Layout};
use crate::grow::router::Router;
use crate::kernel::cells::Cell;
use crate::kernel::fill::{Listed, Panel, Workspace, fill_listed, fill_panel};
use crate::kernel::math::round;
use crate::kernel::memory::zeros;
use crate::kernel::quantize::{Pair, Quantizer};
use crate::loss::BLOCK;
use crate::{Exec, dispatch};

#[repr(align(128))]
pub struct Shard {
    pub router: Router,
    /// For each output.
    pub scores: Vec<Vec<f64>>,
    pub pairs: Vec<Vec<Pair>>,
    /// Which rows the current round's trees are grown on; None for all.
    pub sampled: Option<Vec<bool>>,
    /// The current tree's pairs as integers, in whichever width it uses.
    narrow: Vec<u64>,
    wide: Vec<Cell>,
}

const LEAST_BLOCKS_IN_A_SHARD: usize = 2;

impl Shard {
    /// A shard for each thread worth using. They begin at whole blocks.
    pub fn divide(rows: usize, outputs: usize, exec: &Exec) -> Vec<Self> {
        let count = (rows.div_ceil(BLOCK) / LEAST_BLOCKS_IN_A_SHARD).clamp(1, exec.threads());
        let edge = |shard: usize| {
            if shard == count { rows } else { (shard * rows / count + BLOCK / 2) / BLOCK * BLOCK }
        };
        (0..count).map(|shard| Self::new(edge(shard)..edge(shard + 1), outputs)).collect()
    }

    /// Its rows among all, a block at a time.
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = self.rows();
        rows.clone().step_by(BLOCK).map(move |start| start..rows.end.min(start + BLOCK))
    }
    /// Memory that is never written costs nothing.
    pub fn new(rows: Range<usize>, outputs: usize) -> Self {
        let count = rows.len();
        Self {
            router: Router::new(rows),
            scores: (0..outputs).map(|_| zeros(count)).collect(),
            pairs: (0..outputs).map(|_| zeros(count)).collect(),
            sampled: None,
            narrow: zeros(count),
            wide: Vec::new(),
        }
    }

    pub fn rows(&self) -> Range<usize> {
        self.router.rows.clone()
    }

    /// Starts a tree on one output's pairs.
    pub(super) fn begin(&mut self, output: usize, quantizer: &Quantizer) {
        self.router.reset(self.sampled.as_deref());
        let pairs = &self.pairs[output];
        if quantizer.is_narrow() {
            dispatch!(simd => quantizer.pack(simd, pairs, &mut self.narrow));
        } else {
            self.wide.resize(pairs.len(), Cell::default());
            dispatch!(simd => quantizer.cells(simd, pairs, &mut self.wide));
        }
    }

    /// Adds a node's rows to a group's cells.
    pub(super) fn fill(
        &self,
        node: usize,
        output: usize,
        group: &Group,
        quantizer: &Quantizer,
        work: &mut (Workspace<u64>, Workspace<Cell>),
        cells: &mut [Cell],
    ) {
        let (rows, pairs) = (self.router.rows_of(node), &self.pairs[output]);
        match &group.layout {
            Layout::Panel { bins, start, stride, slots, .. } => {
                let panel = Panel {
                    bins: &bins[start + self.router.rows.start * stride..],
                    stride: *stride,
                    cells: slots,
                };
                if quantizer.is_narrow() {
                    dispatch!(simd => fill_panel(simd, panel, rows, &self.narrow, quantizer, &mut work.0, cells));
                } else {
                    dispatch!(simd => fill_panel(simd, panel, rows, &self.wide, quantizer, &mut work.1, cells));
                }
            }
            Layout::Listed { starts, cells: listed, .. } => {
                let listed = Listed { starts: &starts[self.router.rows.start..], cells: listed };
                let total = dispatch!(simd => fill_listed(simd, listed, rows, pairs, quantizer, cells));
                cells[group.scanned_cells()] += total;
            }
        }
    }

    /// The sum of a node's squared gradients times `scale`, each rounded to an integer.
    pub(super) fn squares(&self, node: usize, output: usize, scale: f64) -> i64 {
        let pairs = &self.pairs[output];
        self.router
            .rows_of(node)
            .iter()
            .map(|&row| round(f64::from(pairs[row as usize][1]).powi(2) * scale))
            .sum()
    }
}
