//! The running raw scores of the training or the validation rows.
//!
//! Invariant: shards begin at whole blocks, and float sums go block by block in order, so
//! nothing depends on the number of shards.

use std::ops::Range;

use super::{Hooks, Part};
use crate::error::ensure;
use crate::grow::binned::Shard;
use crate::kernel::math::{sum, sum_pairs};
use crate::kernel::quantize::Extent;
use crate::loss::{BLOCK, Objective, Units};
use crate::model::Link;
use crate::rng::Rng;
use crate::{Error, Exec, Loss, Model, Result, dispatch, room};

pub struct Scores<'a> {
    pub part: &'a Part<'a>,
    pub objective: Objective<'a>,
    pub units: Units,
    pub total_weight: f64,
    pub shards: Vec<Shard>,
    /// Of each output's pairs, as last differentiated.
    pub extents: Vec<Extent>,
}

impl<'a> Scores<'a> {
    pub fn new(part: &'a Part<'a>, loss: (Loss, &'a [f64]), units: Units, exec: &Exec) -> Result<Self> {
        let objective =
            Objective::new(loss, &part.target, part.data.target_unit / units.score, part.weights.as_deref())?;
        let (rows, outputs) = (part.rows().len(), objective.outputs());
        if let Some(offset) = part.offset {
            let expected = part.data.features.rows() * outputs;
            ensure!(
                offset.len() == expected,
                "offset has {} values, but needs {outputs} for each row: {expected}.",
                offset.len()
            );
        }
        room::ensure(16.0 * rows as f64 * outputs as f64, || {
            format!("Boosting {rows} rows with {outputs} classes or outputs")
        })?;
        let shards = Shard::divide(rows, outputs, exec);
        Ok(Self {
            part,
            objective,
            units,
            total_weight: objective.weights.map_or(rows as f64, sum),
            shards,
            extents: Vec::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.part.rows().len()
    }

    /// Sets the scores to a model's, with the offset.
    pub fn start(&mut self, model: &Model, exec: &Exec) -> Result<()> {
        ensure!(
            model.baseline().len() == self.objective.outputs(),
            "y must have the classes of the earlier fit."
        );
        let sums = (!model.trees().is_empty())
            .then(|| model.sum(&Link::Identity, &self.part.data.features, None, exec))
            .transpose()?;
        self.set(model.baseline(), sums.as_deref(), exec);
        Ok(())
    }

    /// Sets the scores to the offset plus `sums`, one for each row of the table, or else `baseline`.
    pub fn set(&mut self, baseline: &[f64], sums: Option<&[f64]>, exec: &Exec) {
        let (part, unit) = (self.part, self.units.score);
        exec.map_if(true, &mut self.shards, |shard, _| {
            let rows = part.rows().slice(shard.rows());
            for (output, scores) in shard.scores.iter_mut().enumerate() {
                for (score, at) in scores.iter_mut().zip(rows.iter().map(|row| row * baseline.len() + output))
                {
                    *score = (sums.map_or(baseline[output], |sums| sums[at])
                        + part.offset.map_or(0.0, |offset| offset[at]))
                        / unit;
                }
            }
        });
    }

    /// Each row's scores, in the user's units.
    pub fn raw(&self) -> Vec<f64> {
        let mut raw = Vec::with_capacity(self.len() * self.objective.outputs());
        for shard in &self.shards {
            (0..shard.rows().len())
                .for_each(|row| raw.extend(shard.scores.iter().map(|scores| scores[row] * self.units.score)));
        }
        raw
    }

    pub fn sample(&mut self, share: f64, mut rng: Rng) {
        if share < 1.0 {
            let chosen = rng.choose(sample_size(share, self.len()), self.len());
            set_sample(&mut self.shards, &chosen);
        }
    }

    /// Sets every row's pairs, and their extents.
    pub fn differentiate(
        &mut self,
        hooks: &mut Option<&mut dyn Hooks>,
        weighted: bool,
        exec: &Exec,
    ) -> Result<()> {
        let outputs = self.objective.outputs();
        let given = match (self.objective.loss, hooks) {
            (Loss::Custom, Some(hooks)) => Some(hooks.derivatives(&self.part.rows().to_vec(), self.raw())?),
            (Loss::Custom, None) => return Err(Error::Invalid("A custom loss needs hooks.".into())),
            _ => None,
        };
        ensure!(
            given.iter().flatten().all(|values| values.len() == self.len() * outputs),
            "The loss must give a gradient and a hessian for each raw score."
        );
        let objective = if weighted { self.objective } else { self.objective.unweighted() };
        self.extents = differentiate(objective, &mut self.shards, given.as_ref(), exec);
        check_finite(&self.extents)
    }

    /// The mean loss of the sampled rows and of the others, in the user's units.
    pub fn mean_losses(&mut self, exec: &Exec) -> [f64; 2] {
        mean_losses(&sum_losses(self.objective, &mut self.shards, exec), self.units)
    }
}

/// Maps every block of rows, in order. `f` gets its rows within the shard.
fn by_block<R: Send>(
    objective: Objective,
    shards: &mut [Shard],
    exec: &Exec,
    f: impl Fn(Objective, &mut Shard, Range<usize>) -> R + Sync,
) -> impl Iterator<Item = R> {
    let by_shard = exec.map_if(true, shards, |shard, _| {
        let (first, count) = (shard.rows().start, shard.rows().len());
        let blocks = (0..count).step_by(BLOCK).map(|start| start..count.min(start + BLOCK));
        blocks
            .map(|rows| f(objective.rows(first + rows.start..first + rows.end), shard, rows))
            .collect::<Vec<_>>()
    });
    by_shard.into_iter().flatten()
}

/// Sets every row's pairs, from any `given` gradients and hessians, and returns each output's extent.
pub fn differentiate(
    objective: Objective,
    shards: &mut [Shard],
    given: Option<&[Vec<f64>; 2]>,
    exec: &Exec,
) -> Vec<Extent> {
    let outputs = objective.outputs();
    let blocks = by_block(objective, shards, exec, |objective, shard, rows| {
        let first = shard.rows().start + rows.start;
        let mut pairs: Vec<_> = shard.pairs.iter_mut().map(|pairs| &mut pairs[rows.clone()]).collect();
        if let Some([gradients, hessians]) = given {
            for (output, pairs) in pairs.iter_mut().enumerate() {
                for (row, pair) in pairs.iter_mut().enumerate() {
                    *pair = [hessians, gradients].map(|values| {
                        (objective.weight(row) * values[(first + row) * outputs + output]) as f32
                    });
                }
            }
        } else {
            objective.derivatives(
                &shard.scores.iter().map(|scores| &scores[rows.clone()]).collect::<Vec<_>>(),
                &mut pairs,
            );
        }
        pairs.iter().map(|pairs| dispatch!(simd => Extent::of(simd, pairs))).collect::<Vec<_>>()
    });
    join_extents(outputs, blocks)
}

pub fn join_extents(
    outputs: usize,
    parts: impl Iterator<Item = impl IntoIterator<Item = Extent>>,
) -> Vec<Extent> {
    let mut extents = vec![Extent::default(); outputs];
    parts
        .for_each(|part| extents.iter_mut().zip(part).for_each(|(extent, more)| *extent = extent.join(more)));
    extents
}

pub fn check_finite(extents: &[Extent]) -> Result<()> {
    let finite = extents.iter().flat_map(|extent| extent.total).all(f64::is_finite);
    ensure!(finite, "Boosting diverged: its gradients are no longer finite. Lower learning_rate.");
    Ok(())
}

/// The weighted loss and the weight of the sampled rows, then of the others.
pub fn sum_losses(objective: Objective, shards: &mut [Shard], exec: &Exec) -> [f64; 4] {
    let blocks = by_block(objective, shards, exec, |objective, shard, rows| {
        let (mut losses, weights) = ([0.0; BLOCK], objective.weights.unwrap_or(&[1.0; BLOCK][..rows.len()]));
        objective.losses(
            &shard.scores.iter().map(|scores| &scores[rows.clone()]).collect::<Vec<_>>(),
            &mut losses,
        );
        dispatch!(_ => {
            losses.iter_mut().zip(weights).for_each(|(loss, weight)| *loss *= weight);
            let losses = &losses[..rows.len()];
            let Some(sampled) = &shard.sampled else { return [sum(losses), sum(weights), 0.0, 0.0] };
            let total = |values, side| sum_pairs(values, &sampled[rows.clone()], |value: f64, sampled| if sampled == side { value } else { 0.0 });
            [total(losses, true), total(weights, true), total(losses, false), total(weights, false)]
        })
    });
    blocks.fold([0.0; 4], |totals, block| std::array::from_fn(|at| totals[at] + block[at]))
}

pub fn mean_losses(sums: &[f64], units: Units) -> [f64; 2] {
    [0, 2].map(|at| sums[at] / sums[at + 1] * units.loss)
}

pub fn set_sample(shards: &mut [Shard], chosen: &[bool]) {
    shards.iter_mut().for_each(|shard| shard.sampled = Some(chosen[shard.rows()].to_vec()));
}

/// How many of the rows a round takes.
pub fn sample_size(share: f64, rows: usize) -> usize {
    ((share * rows as f64) as usize).max(1)
}

/// Does `mark` to each shard, then adds the value of each row's marked leaf.
pub fn add(
    shards: &mut [Shard],
    output: usize,
    values: &[f64],
    mark: impl Fn(&mut Shard) + Sync,
    exec: &Exec,
) {
    exec.map_if(true, shards, |shard, _| {
        mark(shard);
        shard.scores[output]
            .iter_mut()
            .zip(shard.router.leaves())
            .for_each(|(score, &leaf)| *score += values[leaf as usize]);
    });
}
