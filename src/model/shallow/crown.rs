//! The splits of a tree that are tested on every row. Rows walk on from there.

use super::{BATCH, Shallow};
use crate::dispatch;
use crate::kernel::blend::{Board, LEAVES, ROWS};
use crate::kernel::descent::descend;
use crate::kernel::rank::Float;
use crate::kernel::walk::Block;
use crate::model::{Child, Tree};

/// Larger trees are as quick to walk whole, where one stays in cache for more rows.
const MOST_SPLITS: usize = 2048;
/// To test a split on every row takes about as long as to walk one row in so many through it.
const ROWS_PER_STEP: u64 = 128;

pub struct Crown {
    /// For each split.
    pub holds: Vec<bool>,
    /// How many steps a training row takes within it, and how many below it.
    pub steps: [f64; 2],
}

impl Crown {
    /// All of a small tree, and the busiest splits of one that was grown best first.
    pub fn new(tree: &Tree) -> Option<Self> {
        let splits = tree.splits();
        if splits.len() < LEAVES {
            return Some(Self {
                holds: vec![true; splits.len()],
                steps: [(splits.len() + 1).ilog2().into(), 0.0],
            });
        }
        if splits.len() >= MOST_SPLITS || !tree.grown_by_gain || tree.width() > 1 {
            return None;
        }
        let mut rows = vec![0; splits.len()];
        for split in (0..splits.len()).rev() {
            let of_child = |child| match child {
                Child::Split(split) => rows[split],
                Child::Leaf(record) => u64::from(tree.support(record).rows),
            };
            rows[split] = splits.children(split).map(of_child).iter().sum();
        }
        // No split has more rows than its parent, so these hang together.
        let crowded_out = *rows.clone().select_nth_unstable(splits.len() - LEAVES).1;
        let bar = crowded_out.max(rows[0] / ROWS_PER_STEP);
        let mut steps = [0.0; 2];
        rows.iter().for_each(|&own| steps[usize::from(own <= bar)] += own as f64 / rows[0].max(1) as f64);
        Some(Self { holds: rows.iter().map(|&own| own > bar).collect(), steps })
    }

    pub fn splits(&self) -> impl Iterator<Item = usize> {
        (0..self.holds.len()).filter(|&split| self.holds[split])
    }
}

impl Shallow {
    /// As [`Self::sum`], for trees that go on below their crowns. `values` has the rows end to end.
    pub(super) fn descend<F: Float>(
        &self,
        baseline: &[f64],
        values: &[F],
        board: &mut Board,
        raw: &mut [f64],
    ) {
        let (rows, mut records, mut trees) = (raw.len() / baseline.len(), [[0; ROWS]; BATCH], Vec::new());
        dispatch!(simd => {
            let has_missing = values.iter().fold(false, |any, value| any | value.partial_cmp(value).is_none());
            let block = Block { values, width: values.len() / rows, has_missing };
            for (turn, programs) in self.turns.iter().enumerate() {
                let mut totals = [baseline[turn]; ROWS];
                for (batch, programs) in programs.chunks(BATCH).enumerate() {
                    let own = |result: usize| &self.descents[(batch * BATCH + result) * self.turns.len() + turn];
                    trees.clear();
                    for (result, program) in programs.iter().enumerate() {
                        program.run(simd, board, result);
                        trees.push((own(result).0.splits(), &own(result).1));
                    }
                    descend(&trees, &board.0, block, &mut records);
                    for (result, records) in records[..programs.len()].iter().enumerate() {
                        let values = own(result).0.all_values();
                        totals.iter_mut().zip(&records[..rows]).for_each(|(total, &leaf)| *total += values[leaf as usize]);
                    }
                }
                raw.chunks_exact_mut(baseline.len()).zip(totals).for_each(|(row, total)| row[turn] = total);
            }
        });
    }
}
