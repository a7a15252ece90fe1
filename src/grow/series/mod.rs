//! Grows trees one after another on the same rows, and tells which leaf each row reaches.
//!
//! Shallow least-squares trees on columns with repeated values are grown on histograms, where
//! threads share the rows and a sibling costs a subtraction. Stumps for over two classes are found
//! along presorted rows, and the rest are grown on ranks. All ways give the same tree, ties aside.

mod histograms;
mod stumps;

use std::ops::Range;

use super::binned::Shard;
use super::deep::{Ground, Task, Workspace};
use crate::model::Tree;
use crate::rng::Rng;
use crate::{Exec, Result, dispatch};
use histograms::Histograms;
use stumps::Stumps;

pub struct Series<'a> {
    pub ground: Ground<'a>,
    work: Workspace,
    histograms: Option<Histograms>,
    stumps: Option<Stumps>,
    shards: Vec<Shard>,
}

impl<'a> Series<'a> {
    /// Each tree's target `is_scalar` if it is one number, or one of two classes. If not, it is the
    /// dataset's own, and each tree draws every row once.
    pub fn new(mut ground: Ground<'a>, is_scalar: bool, exec: &Exec) -> Result<Self> {
        let (mut histograms, mut stumps) = (None, None);
        if is_scalar && Histograms::suit(&ground) {
            histograms = Some(Histograms::new(&ground, exec)?);
        } else if is_scalar {
            ground.sort_rows(exec)?;
        } else if Stumps::suit(&ground) {
            stumps = Some(Stumps::new(&ground, exec)?);
        }
        let shards = Shard::divide(ground.data.rows().len(), 1, exec);
        Ok(Self { ground, work: Workspace::new(exec), histograms, stumps, shards })
    }

    pub fn grow(&mut self, task: Task, rng: Rng, exec: &Exec) -> Result<Tree> {
        let Self { ground, work, histograms, stumps, shards } = self;
        let quick =
            histograms.as_mut().map(|histograms| histograms.grow(ground, task, shards, rng.clone(), exec));
        let tree = match quick.transpose()?.flatten() {
            Some(tree) if ground.growth.ccp_alpha == 0.0 => return Ok(tree),
            Some(tree) => ground.pruned(tree, task.target)?,
            None => match stumps.as_mut().and_then(|stumps| stumps.grow(ground, task, rng.clone(), exec)) {
                Some(stump) => ground.pruned(stump, task.target)?,
                None => ground.grow(Task { shared: true, ..task }, rng, work, exec)?,
            },
        };
        let splits = tree.splits();
        exec.map_if(true, shards, |shard, _| {
            shard.router.replay(splits, |split| ground.route(&splits.rule(split)))
        });
        Ok(tree)
    }

    /// The latest tree's leaf record for some rows of one shard, drawn or not.
    pub fn leaves(&self, rows: Range<usize>) -> &[u32] {
        let router = &self.shards[self.shards.partition_point(|shard| shard.rows().end <= rows.start)].router;
        &router.leaves()[rows.start - router.rows.start..][..rows.len()]
    }

    /// Maps each block of rows in order, with its part of `values`, on the thread that has them.
    pub fn by_block<T: Send, R: Send>(
        &self,
        mut values: &mut [T],
        exec: &Exec,
        f: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let parts = self
            .shards
            .iter()
            .map(|shard| (shard, values.split_off_mut(..shard.rows().len()).expect("a value a row")));
        let by_shard = exec.map_if(true, parts, |(shard, mut values), _| {
            let blocks = shard.blocks().map(|rows| {
                let values = values.split_off_mut(..rows.len()).expect("a value a row");
                dispatch!(_ => f(rows, values))
            });
            blocks.collect::<Vec<_>>()
        });
        by_shard.into_iter().flatten().collect()
    }
}
