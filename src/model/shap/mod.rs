//! Exact path-dependent TreeSHAP: Shapley values where an unknown feature sends a row both ways
//! at its splits, in the shares of the training weight.
//!
//! Invariant: a row gets the same bits alone, in any batch and at any thread count.

mod plan;
mod quadrature;

use std::ops::Range;
use std::sync::Arc;

use super::regions::Additive;
use crate::data::{Rows, Schema, Table, Unseen};
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::kernel::bitmap::ROWS;
use crate::kernel::shapley::{LANES, Lanes};
use crate::{Error, Exec, Result};
use plan::{Plan, Scratch};
use quadrature::Rules;

/// Larger results are refused at once, since the system would promise the memory and fail later.
const MOST_VALUES: usize = 1 << 31;
/// A small sparse table can ask for a huge result, which then needs indices too.
const MOST_SPARSE_VALUES: usize = 1 << 28;
/// An [`Explainer`] takes about 150 bytes for each split and output.
const MOST_KEPT_SPLITS: usize = 1 << 18;
/// Up to this many blocks of rows, every part's values can be held until they are added.
const FEW_BLOCKS: usize = 8;
/// The most blocks of rows in one task.
const TASK_BLOCKS: usize = 16;

/// For each row and output, `base` and the `values` of all features add up to the raw output.
#[derive(Debug, PartialEq)]
pub struct Attributions {
    /// All features in order, or for a sparse table just those that the model tests.
    pub features: Vec<usize>,
    /// By row, feature and output.
    pub values: Vec<f64>,
    /// Each output's mean over the training rows.
    pub base: Vec<f64>,
    pub unseen: Vec<Unseen>,
}

/// A small model made ready once, since that takes as long as explaining a few dozen rows.
pub struct Explainer {
    schema: Arc<Schema>,
    baseline: Vec<f64>,
    plans: Vec<Arc<Plan>>,
}

impl Explainer {
    /// As [`Additive::shap`].
    pub fn shap(&self, table: &Table, exec: &Exec) -> Result<Attributions> {
        let job = Job {
            schema: &self.schema,
            baseline: self.baseline.clone(),
            tested: &|| self.plans.iter().flat_map(|plan| plan.features()).copied().collect(),
            waves: std::iter::once(0..self.plans.len()).collect(),
            plan: &|part| Ok(self.plans[part].clone()),
        };
        job.run(table, exec)
    }
}

impl Additive<'_> {
    /// The Shapley values of these raw outputs.
    pub fn shap(&self, table: &Table, outputs: &[usize], exec: &Exec) -> Result<Attributions> {
        let rules = Rules::default();
        let job = Job {
            schema: self.schema,
            baseline: self.baseline_of(outputs)?,
            tested: &self.tested,
            waves: self.waves(exec),
            plan: &|part| Plan::new((self.part)(part), outputs, &rules, exec).map(Arc::new),
        };
        job.run(table, exec)
    }

    /// None if it would hold too much memory.
    pub fn explainer(&self, outputs: &[usize], exec: &Exec) -> Result<Option<Explainer>> {
        let (baseline, rules) = (self.baseline_of(outputs)?, Rules::default());
        if self.sizes.iter().sum::<usize>().saturating_mul(outputs.len()) > MOST_KEPT_SPLITS {
            return Ok(None);
        }
        let plan = |part, _| Plan::new((self.part)(part), outputs, &rules, exec).map(Arc::new);
        let plans = exec.try_map(0..self.sizes.len(), plan)?;
        Ok(Some(Explainer { schema: self.schema.clone(), baseline, plans }))
    }

    fn baseline_of(&self, outputs: &[usize]) -> Result<Vec<f64>> {
        ensure!(
            !outputs.is_empty() && outputs.iter().all(|&output| output < self.baseline.len()),
            "The model has {} raw outputs, so it cannot explain {outputs:?}.",
            self.baseline.len()
        );
        Ok(outputs.iter().map(|&output| self.baseline[output]).collect())
    }
}

struct Job<'a> {
    schema: &'a Schema,
    /// For each wanted output.
    baseline: Vec<f64>,
    tested: &'a dyn Fn() -> Vec<usize>,
    waves: Vec<Range<usize>>,
    plan: &'a (dyn Fn(usize) -> Result<Arc<Plan>> + Sync),
}

impl Job<'_> {
    fn run(self, table: &Table, exec: &Exec) -> Result<Attributions> {
        let (outputs, mut base) = (self.baseline.len(), self.baseline);
        let (rows, features) = (table.rows(), self.schema.bind(table, &Rows::Range(0..table.rows()), exec)?);
        let mut is_listed = vec![features.sparse().is_none(); features.count()];
        if features.sparse().is_some() {
            (self.tested)().into_iter().for_each(|feature| is_listed[feature] = true);
        }
        let listed: Vec<usize> = (0..is_listed.len()).filter(|&feature| is_listed[feature]).collect();
        let width = listed.len() * outputs;
        let mut values =
            zeros(rows, width, if features.sparse().is_some() { MOST_SPARSE_VALUES } else { MOST_VALUES })?;

        let scratch = PerWorker::new(exec);
        let prepare = |part: usize| {
            let plan = (self.plan)(part)?;
            let place = |feature: &usize| listed.partition_point(|other| other < feature) * outputs;
            let places = plan
                .outputs
                .iter()
                .flat_map(|output| plan.features().iter().map(move |feature| place(feature) + output));
            let places: Vec<usize> = places.collect();
            Ok::<_, Error>((plan, places))
        };
        // Calls `take` with each block's first row and totals.
        let explain = |plan: &Plan, rows: Range<usize>, worker, take: &mut dyn FnMut(usize, &[Lanes])| {
            let size = plan.block_rows();
            scratch.with(worker, Scratch::default, |scratch| {
                rows.clone().step_by(size).try_for_each(|first| {
                    plan.explain(&features, first..rows.end.min(first + size), scratch, exec)?;
                    take(first, &scratch.totals);
                    Ok(())
                })
            })
        };
        let mut add_means = |outputs: &[usize], means: &[f64]| {
            outputs.iter().zip(means).for_each(|(&output, mean)| base[output] += mean);
        };
        for wave in self.waves {
            if rows <= ROWS * exec.threads().min(wave.len()).min(FEW_BLOCKS) {
                // Too few rows to share out, so each thread takes whole parts.
                let explained = exec.try_map(wave, |part, worker| {
                    let ((plan, places), mut blocks) = (prepare(part)?, Vec::new());
                    explain(&plan, 0..rows, worker, &mut |first, totals| {
                        blocks.push((first, totals.to_vec()))
                    })?;
                    Ok((plan.outputs.clone(), plan.means.clone(), places, blocks))
                })?;
                for (outputs, means, places, blocks) in explained {
                    add_means(&outputs, &means);
                    blocks.iter().for_each(|(first, totals)| {
                        add(totals, &places, &mut values[first * width..], width)
                    });
                }
                continue;
            }
            let plans = exec.try_map(wave, |part, _| prepare(part))?;
            plans.iter().for_each(|(plan, _)| add_means(&plan.outputs, &plan.means));
            let tasks = rows.div_ceil(ROWS * (rows / (ROWS * 16 * exec.threads())).clamp(1, TASK_BLOCKS));
            let task_rows = rows.div_ceil(tasks.next_multiple_of(exec.threads())).next_multiple_of(LANES);
            exec.try_map(
                values.chunks_mut((task_rows * width).max(1)).enumerate(),
                |(task, out), worker| {
                    let start = task * task_rows;
                    plans.iter().try_for_each(|(plan, places)| {
                        explain(plan, start..rows.min(start + task_rows), worker, &mut |first, totals| {
                            add(totals, places, &mut out[(first - start) * width..], width)
                        })
                    })
                },
            )?;
        }
        Ok(Attributions { features: listed, values, base, unseen: features.unseen().to_vec() })
    }
}

/// Adds a block's totals, which come place by place, to the first of the rows in `out`.
fn add(totals: &[Lanes], places: &[usize], out: &mut [f64], width: usize) {
    let totals: &[f64] = bytemuck::cast_slice(totals);
    let Some(lanes) = totals.len().checked_div(places.len()) else { return };
    for (lane, out) in out.chunks_exact_mut(width).take(lanes).enumerate() {
        places.iter().zip(totals.chunks_exact(lanes)).for_each(|(&place, totals)| out[place] += totals[lane]);
    }
}

fn zeros(rows: usize, width: usize, most: usize) -> Result<Vec<f64>> {
    ensure!(
        rows.saturating_mul(width) <= most,
        "{width} SHAP values for each of {rows} rows would take {:.1} GB. Explain fewer rows at a time: at most {}.",
        rows as f64 * width as f64 * 8e-9,
        most / width
    );
    crate::room::results(rows, width)
}
