//! Prediction intervals for any regression model, and the quantiles of a forest.
//!
//! An interval is conformal: a calibration row's error is divided by the size expected of it, and
//! a high rank of those ratios is multiplied by the size expected in a new row. Errors above and
//! below the prediction have sizes of their own.
//!
//! Invariants: no row's features are kept. A row's interval does not depend on its batch or on
//! the number of threads.

mod conformal;
mod effects;
mod fingerprint;
mod noise;
mod pool;
mod quantile_forest;
mod reach;
mod scale;
mod spread;

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::{Dataset, Table, Target};
use crate::error::ensure;
use crate::rng::{Purpose, Rng};
use crate::{Error, Exec, Model, Result, Saved};
use conformal::Conformal;
pub use fingerprint::fingerprints;
pub use quantile_forest::QuantileForest;

/// Rows whose intervals make one task.
const BLOCK: usize = 2048;
/// Bounds move out by this share of the prediction, so that its rounding cannot exclude a target
/// that the model predicts exactly.
const ROUNDING: f64 = 256.0 * f64::EPSILON;

/// A model's predictions for some rows, with one value for each output of each row.
#[derive(Clone, Copy)]
pub struct Predicted<'a> {
    /// Row by row: each output's prediction and then, if there are any, each one's spread.
    pub values: &'a [f64],
    /// Whether the model has a measure of its own of each row's noise, in the target's units.
    pub has_spreads: bool,
}

impl Predicted<'_> {
    fn width(&self, outputs: usize) -> usize {
        outputs * if self.has_spreads { 2 } else { 1 }
    }

    /// One output's predictions and spreads.
    fn of_output(
        &self,
        (output, outputs): (usize, usize),
        rows: impl Iterator<Item = usize>,
    ) -> (Vec<f64>, Option<Vec<f64>>) {
        let (width, rows): (_, Vec<usize>) = (self.width(outputs), rows.collect());
        let column = |column: usize| rows.iter().map(|row| self.values[row * width + column]).collect();
        (column(output), self.has_spreads.then(|| column(outputs + output)))
    }
}

/// What tells of the size of some rows' errors.
struct Hints<'a> {
    predicted: &'a [f64],
    spreads: Option<&'a [f64]>,
    noise: Option<&'a [f64]>,
}

/// One output's errors on rows that the model had not seen.
#[derive(Default, Serialize, Deserialize)]
struct Errors {
    predicted: Vec<f64>,
    /// The target less the prediction.
    errors: Vec<f64>,
    /// Empty if they are equal.
    weights: Vec<f64>,
    /// Each row's group, numbered by first appearance. Empty if rows are independent.
    groups: Vec<u32>,
    spreads: Option<Vec<f64>>,
    /// A model of the noise, and what it says of each row without having seen it.
    noise: Option<(Model, Vec<f64>)>,
}

impl Errors {
    fn len(&self) -> usize {
        self.errors.len()
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    fn set_groups(&mut self, groups: impl Iterator<Item = u32>) {
        let mut numbers = FxHashMap::default();
        self.groups.extend(groups.map(|group| {
            let next = numbers.len() as u32;
            *numbers.entry(group).or_insert(next)
        }));
    }

    /// How many groups there are, or else rows.
    fn units(&self) -> usize {
        self.groups.iter().max().map_or(self.len(), |&last| last as usize + 1)
    }

    /// Deals rows to folds, in an order that depends only on the `stream`. A group stays together.
    /// So do runs of neighbours, which are often related even where no groups were given.
    fn folds(&self, count: usize, stream: u64) -> Vec<usize> {
        const RUNS: usize = 64;
        let units = if self.groups.is_empty() { self.len().min(RUNS) } else { self.units() };
        let mut rng = Rng::new(stream, Purpose::Validation, 2);
        let mut folds: Vec<usize> = (0..units).map(|unit| unit % count).collect();
        (0..units).for_each(|unit| _ = rng.draw(&mut folds, unit));
        let unit =
            |row: usize| self.groups.get(row).map_or(row * units / self.len(), |&group| group as usize);
        (0..self.len()).map(|row| folds[unit(row)]).collect()
    }

    fn hints(&self) -> Hints<'_> {
        let noise = self.noise.as_ref().map(|noise| &noise.1[..]);
        Hints { predicted: &self.predicted, spreads: self.spreads.as_deref(), noise }
    }
}

/// What turns a model's predictions into intervals.
#[derive(Serialize, Deserialize)]
pub struct Calibration {
    outputs: Vec<Errors>,
    /// Made by the first call that needs it, so that a fit does not pay for it.
    #[serde(skip)]
    conformal: OnceLock<Vec<Conformal>>,
}

impl Calibration {
    fn of(outputs: Vec<Errors>) -> Self {
        Self { outputs, conformal: OnceLock::new() }
    }

    /// Calibrates on rows that the model has not seen. `data` is `table` with its targets, and
    /// `predicted` is for all the table's rows, as are `groups` unless it is empty.
    pub fn new(
        table: &Table,
        data: &Dataset,
        predicted: Predicted,
        groups: &[u32],
        exec: &Exec,
    ) -> Result<Self> {
        let Target::Values(targets) = &data.target else {
            return Err(Error::Invalid("Intervals need a numeric target.".into()));
        };
        ensure!(
            predicted.values.len() == table.rows() * predicted.width(targets.len()),
            "y has {} columns, which is not what the model predicts.",
            targets.len()
        );
        ensure!([0, table.rows()].contains(&groups.len()), "groups needs one entry for each row.");
        let of_output = |(output, values): (usize, &Vec<f64>)| {
            let (predicted, spreads) = predicted.of_output((output, targets.len()), data.rows().iter());
            let errors = values.iter().zip(&predicted).map(|(y, predicted)| y * data.target_unit - predicted);
            let (errors, weights) = (errors.collect(), data.weights.clone().unwrap_or_default());
            let mut errors = Errors { predicted, errors, weights, spreads, ..Errors::default() };
            errors.set_groups(data.rows().iter().filter_map(|row| groups.get(row).copied()));
            ensure!(
                errors.errors.iter().all(|error| error.is_finite()),
                "Some predictions or their errors are not finite, so they cannot calibrate intervals."
            );
            Ok(Errors { noise: noise::fit(table, data, &errors, exec)?, ..errors })
        };
        targets.iter().enumerate().map(of_output).collect::<Result<_>>().map(Self::of)
    }

    /// For each output of each row, the lower and the upper bound, neither of them under `least`.
    pub fn intervals(
        &self,
        table: &Table,
        predicted: Predicted,
        (coverage, least): (f64, f64),
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let outputs = self.outputs.len();
        ensure!(coverage > 0.0 && coverage < 1.0, "coverage is {coverage}, but must be between 0 and 1.");
        ensure!(
            predicted.has_spreads == self.outputs[0].spreads.is_some()
                && predicted.values.len() == table.rows() * predicted.width(outputs),
            "These predictions are not of the kind that was calibrated."
        );
        let mut intervals = crate::room::results(table.rows(), 2 * outputs)?;
        for (output, (errors, conformal)) in self.outputs.iter().zip(self.conformal(exec)?).enumerate() {
            let score = conformal.bound(coverage)?;
            let noise = errors.noise.as_ref().map(|noise| noise.0.predict(table, exec)).transpose()?;
            let fill = |rows: Range<usize>, out: &mut [f64]| {
                let (predicted, spreads) = predicted.of_output((output, outputs), rows.clone());
                let noise = noise.as_ref().map(|noise| &noise.values[rows]);
                let hints = Hints { predicted: &predicted, spreads: spreads.as_deref(), noise };
                let [lows, highs] = conformal.terms.restore(&conformal.coefficients, &hints, score);
                for (row, (out, centre)) in out.chunks_exact_mut(2 * outputs).zip(&predicted).enumerate() {
                    out[2 * output] = (centre - lows[row] - ROUNDING * centre.abs()).max(least);
                    out[2 * output + 1] = (centre + highs[row] + ROUNDING * centre.abs()).max(least);
                }
            };
            exec.try_map(intervals.chunks_mut(BLOCK * 2 * outputs).enumerate(), |(block, out), _| {
                fill(block * BLOCK..block * BLOCK + out.len() / (2 * outputs), out);
                Ok(())
            })?;
        }
        Ok(intervals)
    }

    /// Threads that race here all make the same thing, and none waits on a lock that a fork or an
    /// interrupt could leave held.
    fn conformal(&self, exec: &Exec) -> Result<&[Conformal]> {
        if let Some(made) = self.conformal.get() {
            return Ok(made);
        }
        let made = self.outputs.iter().map(|errors| Conformal::new(errors, exec)).collect::<Result<_>>()?;
        Ok(self.conformal.get_or_init(|| made))
    }
}

impl Saved for Calibration {
    const KIND: &str = "calibration of intervals";

    fn check(&self) -> Result<()> {
        ensure!(!self.outputs.is_empty(), "it has no outputs");
        for errors in &self.outputs {
            let Hints { predicted, spreads, noise } = errors.hints();
            let weights = Some(&errors.weights[..]).filter(|weights| !weights.is_empty());
            let mut columns = [Some(predicted), spreads, noise, weights].into_iter().flatten();
            ensure!(columns.all(|column| column.len() == errors.len()), "its columns differ in length");
            ensure!(spreads.is_some() == self.outputs[0].spreads.is_some(), "only some outputs have spreads");
            ensure!(errors.weights.iter().all(|&weight| weight > 0.0), "a weight is not positive");
            let groups_fit =
                [0, errors.len()].contains(&errors.groups.len()) && errors.units() <= errors.len();
            ensure!(groups_fit, "its groups are out of range");
            if let Some((model, _)) = &errors.noise {
                model.check()?;
                ensure!(model.link().width(model.baseline().len()) == 1, "its noise has several outputs");
            }
        }
        Ok(())
    }
}
