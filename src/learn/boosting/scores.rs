//! The running raw scores of the training or the validation rows.
//!
//! Invariant: shards begin at whole blocks, and float sums go block by block in order, so
//! nothing depends on the number of shards.

use crate::data::bins::Bins;
use crate::error::ensure;
use crate::grow::binned::Shard;
use crate::kernel::quantize::Extent;
use crate::loss::{BLOCK, Objective};
use crate::model::Splits;
use crate::{Exec, Result, dispatch};

const LEAST_BLOCKS_IN_A_SHARD: usize = 2;

pub struct Scores<'a> {
    objective: Objective<'a>,
    bins: &'a Bins,
    total_weight: f64,
    pub shards: Vec<Shard>,
}

impl<'a> Scores<'a> {
    pub fn new(
        objective: Objective<'a>,
        bins: &'a Bins,
        baseline: &[f64],
        trains: bool,
        exec: &Exec,
    ) -> Self {
        let blocks = bins.rows.div_ceil(BLOCK);
        let count = (blocks / LEAST_BLOCKS_IN_A_SHARD).clamp(1, exec.threads());
        let edge = |shard: usize| ((shard * bins.rows / count + BLOCK / 2) / BLOCK * BLOCK).min(bins.rows);
        let rows = |shard: usize| edge(shard)..if shard + 1 == count { bins.rows } else { edge(shard + 1) };
        let shards = exec.map_if(true, 0..count, |shard, _| Shard::new(rows(shard), baseline, trains));
        let total_weight = objective.weights.map_or(bins.rows as f64, |weights| weights.iter().sum());
        Self { objective, bins, total_weight, shards }
    }

    pub fn mean_weight(&self) -> f64 {
        self.total_weight / self.bins.rows as f64
    }

    /// Maps every block of rows, in order. `f` gets its rows within the shard.
    fn by_block<R: Send>(
        &mut self,
        exec: &Exec,
        f: impl Fn(Objective, &mut Shard, std::ops::Range<usize>) -> R + Sync,
    ) -> impl Iterator<Item = R> {
        let objective = self.objective;
        let by_shard = exec.map_if(true, &mut self.shards, |shard, _| {
            let (first, count) = (shard.rows.start, shard.rows.len());
            let blocks = (0..count).step_by(BLOCK).map(|start| start..count.min(start + BLOCK));
            blocks
                .map(|rows| f(objective.rows(first + rows.start..first + rows.end), shard, rows))
                .collect::<Vec<_>>()
        });
        by_shard.into_iter().flatten()
    }

    /// Sets every row's derivatives, and returns their extent for each output.
    pub fn differentiate(&mut self, exec: &Exec) -> Result<Vec<Extent>> {
        let mut extents = vec![Extent::default(); self.objective.outputs()];
        let blocks = self.by_block(exec, |objective, shard, rows| {
            let scores: Vec<_> = shard.scores.iter().map(|scores| &scores[rows.clone()]).collect();
            let mut pairs: Vec<_> = shard.pairs.iter_mut().map(|pairs| &mut pairs[rows.clone()]).collect();
            objective.derivatives(&scores, &mut pairs);
            pairs.iter().map(|pairs| dispatch!(simd => Extent::of(simd, pairs))).collect::<Vec<_>>()
        });
        for block in blocks {
            extents.iter_mut().zip(block).for_each(|(extent, more)| *extent = extent.join(more));
        }
        let finite = extents.iter().flat_map(|extent| extent.total).all(f64::is_finite);
        ensure!(finite, "Boosting diverged: its gradients are no longer finite. Lower learning_rate.");
        Ok(extents)
    }

    pub fn mean_loss(&mut self, exec: &Exec) -> f64 {
        let total_weight = self.total_weight;
        let totals = self.by_block(exec, |objective, shard, rows| {
            objective.total(&shard.scores.iter().map(|scores| &scores[rows.clone()]).collect::<Vec<_>>())
        });
        totals.sum::<f64>() / total_weight
    }

    /// Adds the value of each row's marked leaf.
    pub fn add(&mut self, output: usize, values: &[f64], exec: &Exec) {
        exec.map_if(true, &mut self.shards, |shard, _| shard.add_to_scores(output, values));
    }

    /// Adds a tree that was grown on other rows.
    pub fn replay(&mut self, splits: &Splits, output: usize, values: &[f64], exec: &Exec) {
        exec.map_if(true, &mut self.shards, |shard, _| {
            shard.replay(splits, self.bins);
            shard.mark_leaves(splits);
            shard.add_to_scores(output, values);
        });
    }
}
