//! Shows that the chains have the right stationary distribution, and that these tests would
//! notice a wrong proposal ratio.

mod calibration;
mod exact;
mod naive;

use std::cell::Cell;

use super::tree::Tree;
use super::{Bart, Move, Prior, Sampled};
use crate::Exec;
use crate::data::{Dataset, Table, Target};
use naive::{Kind, Space};

thread_local!(static SPOILED: Cell<Option<Move>> = const { Cell::new(None) });

/// The ratio that the sampler uses: the true one, unless a test has spoiled this kind of move.
pub fn spoiled(kind: Move, ratio: f64, split: usize, trees: [&Tree; 2]) -> f64 {
    if SPOILED.get() != Some(kind) || ratio == 0.0 {
        return ratio;
    }
    let [old, new] =
        trees.map(|tree| tree.splits.get(split).map(|split| (split.rule.column, split.rule.cut)));
    match kind {
        // Taking the proposal to be symmetric is the usual mistake.
        Move::Prune | Move::Change => 1.0,
        Move::Grow => 2.0 * ratio,
        _ => ratio * if new > old { 2.0 } else { 0.5 },
    }
}

fn spoiling<R>(kind: Move, test: impl FnOnce() -> R) -> R {
    SPOILED.set(Some(kind));
    let result = test();
    SPOILED.set(None);
    result
}

/// One chain, with no prior taken from the data. The sum of trees has a standard deviation of 1.
fn fixed(space: &Space, trees: usize, prior: Prior) -> Bart {
    let Space { alpha, beta, max_depth, .. } = *space;
    let prior =
        Prior { alpha, beta, max_depth: Some(max_depth), k: 2.0, mean: Some(0.0), range: Some(4.0), ..prior };
    Bart { trees, chains: 1, burn: 100, prior, ..Bart::default() }
}

fn table(space: &Space) -> Table<'_> {
    Table::from_rows(&space.values, space.kinds.len()).unwrap()
}

fn fit(bart: &Bart, space: &Space, target: Target, weights: Option<Vec<f64>>) -> Sampled {
    let (table, exec) = (table(space), Exec::new(1));
    let levels: Vec<usize> =
        (0..space.kinds.len()).filter(|&column| matches!(space.kinds[column], Kind::Levels(_))).collect();
    bart.fit(&Dataset::new(&table, target, weights, &levels, &exec).unwrap(), &exec).unwrap()
}
