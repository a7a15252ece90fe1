//! One thread's share of boosting's rows: their scores, derivatives and order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::groups::{Group, Layout};
use crate::grow::router::Router;
use crate::kernel::cells::Cell;
use crate::kernel::fill::{Listed, Panel, Workspace, fill_directly, fill_listed, fill_panel, fill_words};
use crate::kernel::math::scale_under;
use crate::kernel::memory::zeros;
use crate::kernel::quantize::{Extent, Pair, Quantizer, sum_squares};
use crate::loss::BLOCK;
use crate::{Exec, dispatch};

#[derive(Serialize, Deserialize)]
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
    /// Each group's cells, where threads share a histogram by rows. They are clear between uses.
    pub(super) partial: Vec<Vec<Cell>>,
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
            partial: Vec::new(),
        }
    }

    pub fn rows(&self) -> Range<usize> {
        self.router.rows.clone()
    }

    /// What it takes while it grows trees.
    pub fn bytes(&self) -> usize {
        (16 + 16 * self.scores.len()) * self.rows().len() + size_of_val(&self.wide[..])
    }

    /// Each row's hessian and gradient.
    pub fn derivatives(shards: &[Self], output: usize) -> impl Iterator<Item = [f64; 2]> + Clone {
        shards.iter().flat_map(move |shard| &shard.pairs[output]).map(|pair| pair.map(f64::from))
    }

    /// Starts a tree on one output's pairs.
    pub fn begin(&mut self, output: usize, quantizer: &Quantizer) {
        self.router.reset(self.sampled.as_deref());
        let pairs = &self.pairs[output];
        if quantizer.is_narrow() {
            dispatch!(simd => quantizer.pack(simd, pairs, &mut self.narrow));
        } else {
            self.wide.resize(pairs.len(), Cell::default());
            dispatch!(simd => quantizer.cells(simd, pairs, &mut self.wide));
        }
    }

    /// Adds a node's rows in all of `shards` to a group's cells.
    pub(super) fn fill(
        shards: &[Self],
        (node, output): (usize, usize),
        group: &Group,
        quantizer: &Quantizer,
        work: &mut (Workspace<u64>, Workspace<Cell>),
        cells: &mut [Cell],
    ) {
        let count: usize = shards.iter().map(|shard| shard.router.rows_of(node).len()).sum();
        for shard in shards {
            let (first, rows, pairs) =
                (shard.router.rows.start, shard.router.rows_of(node), &shard.pairs[output]);
            match &group.layout {
                Layout::Panel { bins, start, stride, slots } => {
                    let panel =
                        Panel { bins: &bins[start + first * stride..], stride: *stride, cells: slots };
                    if 2 * count * slots.len() < cells.len() {
                        dispatch!(simd => fill_directly(simd, panel, rows, pairs, quantizer, cells));
                    } else if quantizer.is_narrow() {
                        dispatch!(simd => fill_panel(simd, panel, rows, &shard.narrow, quantizer, &mut work.0, cells));
                    } else {
                        dispatch!(simd => fill_panel(simd, panel, rows, &shard.wide, quantizer, &mut work.1, cells));
                    }
                }
                Layout::Words(bins) => {
                    let starts = &group.starts[..group.columns.len()];
                    let words = (&bins[first * starts.len()..], starts);
                    dispatch!(simd => fill_words(simd, words, rows, pairs, quantizer, &mut work.1, cells));
                }
                Layout::Listed { starts, cells: listed } => {
                    let listed = Listed { starts: &starts[first..], cells: listed };
                    let total = dispatch!(simd => fill_listed(simd, listed, rows, pairs, quantizer, cells));
                    cells[group.scanned_cells()] += total;
                }
                Layout::Elsewhere => unreachable!("a shard has its rows"),
            }
        }
        if let Layout::Panel { slots, .. } = &group.layout {
            dispatch!(simd => {
                work.0.flush(simd, slots, quantizer, cells);
                work.1.flush(simd, slots, quantizer, cells);
            });
        }
    }

    pub(super) fn squares(&self, node: usize, output: usize, scales: &[f64; 3]) -> Squares {
        Squares(dispatch!(simd => sum_squares(simd, &self.pairs[output], self.router.rows_of(node), scales)))
    }
}

/// A node's sums of h², hg and g² over its rows' hessians and gradients, as scaled integers.
#[derive(Clone, Copy, Default)]
pub struct Squares(pub(super) [i64; 3]);

impl Squares {
    pub fn scales(Extent { largest, total }: &Extent) -> [f64; 3] {
        [[0, 0], [0, 1], [1, 1]].map(|[first, second]| scale_under(largest[first] * total[second], 50))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] - other.0[at]))
    }

    /// The sum of (g - h × mean)²: what is left once every row has taken the node's step.
    pub fn about(self, mean: f64, scales: &[f64; 3]) -> f64 {
        let [hessians, products, gradients] = [0, 1, 2].map(|at| self.0[at] as f64 / scales[at]);
        (gradients - mean * (2.0 * products - mean * hessians)).max(0.0)
    }
}
