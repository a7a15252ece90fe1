//! Bayesian additive regression trees, by backfitting Markov chains.
//!
//! ```
//! use weald::Exec;
//! use weald::bart::Bart;
//! use weald::data::{Dataset, Table, Target};
//!
//! let x: Vec<f64> = (0..200).map(f64::from).collect();
//! let y = x.iter().map(|x| x / 100.0 + (x * x).sin() / 5.0).collect();
//! let (table, exec) = (Table::from_rows(&x, 1)?, Exec::default());
//! let data = Dataset::new(&table, Target::values(y), None, &[], &exec)?;
//! let sampled = Bart { burn: 100, draws: 100, ..Bart::default() }.fit(&data, &exec)?;
//!
//! let ends = sampled.posterior().mean_interval(&Table::from_rows(&[100.0], 1)?, 0.99, &exec)?;
//! assert!(ends.values[0] < 1.0 && 1.0 < ends.values[1]);
//! # Ok::<(), weald::Error>(())
//! ```

mod calibrate;
mod chain;
mod design;
mod leaves;
mod moves;
mod order;
mod outcome;
mod prior;
mod record;
mod regroup;
mod residual;
mod sampled;
mod settings;
mod sparsity;
mod step;
#[cfg(test)]
mod tests;
mod tree;

pub use chain::WATCHED_ROWS;
pub use moves::{Mix, Move};
pub use sampled::Sampled;
pub use settings::{Bart, Prior};
pub use sparsity::Sparsity;

use crate::data::bins::{Binning, Bins};
use crate::data::{Dataset, Rows, Target, select};
use crate::error::ensure;
use crate::model::posterior::{Posterior, Response};
use crate::rng::{Purpose, Rng};
use crate::{Error, Exec, Result};
use chain::Problem;
use design::Design;
use outcome::Outcome;

impl Bart {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Sampled> {
        self.extend(None, data, exec)
    }

    /// Continues the chains of an `earlier` fit to the same data, up to this many draws in all.
    pub fn extend(&self, earlier: Option<&Sampled>, data: &Dataset, exec: &Exec) -> Result<Sampled> {
        self.check()?;
        ensure!(
            data.target.outputs() == 1,
            "BART predicts one column of y, but got {}.",
            data.target.outputs()
        );
        let binning = Binning { max_bins: self.max_bins, least_rows: 1, seed: self.seed };
        let bins =
            Bins::fit(&data.features, &data.schema, data.rows(), data.weights.as_deref(), binning, exec)?;
        let fingerprint = sampled::fingerprint(data, &bins);
        earlier.iter().try_for_each(|earlier| earlier.check_continues(self, fingerprint))?;

        let mean_weight =
            data.weights.as_ref().map_or(1.0, |weights| weights.iter().sum::<f64>() / weights.len() as f64);
        let weights =
            data.weights.as_ref().filter(|weights| weights.iter().any(|&weight| weight != weights[0]));
        let weights: Option<Vec<f64>> =
            weights.map(|weights| weights.iter().map(|weight| weight / mean_weight).collect());
        let mut places = order::neighbourly(&bins, exec)?;
        let binner = Bins { rows: 0, edges: bins.edges, columns: Vec::new() };
        drop(bins.columns);
        let design = |places: &[u32]| {
            let bins =
                binner.like(&data.features, Rows::List(&select(&data.rows().to_vec(), places)), exec)?;
            Ok::<_, Error>(Design::new(bins, weights.as_ref().map(|weights| select(weights, places))))
        };

        let mut stages = Vec::new();
        let mut sample = |design: &Design, outcome, range: f64| {
            let leaf_variance = (range / (2.0 * self.prior.k)).powi(2) / self.trees as f64;
            let (problem, stage) = (Problem { design, outcome, leaf_variance }, stages.len());
            let run = |index: usize, _| {
                let seed = Rng::new(self.seed, Purpose::Chain, stage * self.chains + index).bits();
                chain::run(self, &problem, seed, earlier.map(|earlier| earlier.chain(stage, index)), exec)
            };
            stages.push(exec.try_map(0..self.chains, run)?);
            Ok::<_, Error>(())
        };
        let response = match &data.target {
            Target::Values(outputs) => {
                self.check_size(1, places.len(), exec.threads())?;
                let (design, values) = (design(&places)?, select(&outputs[0], &places));
                let units = [data.target_unit, mean_weight * data.weight_unit];
                let (response, outcome) = calibrate::gaussian(&self.prior, &values, &design, units)?;
                sample(&design, outcome, 1.0)?;
                response
            }
            Target::Classes(outputs) => {
                let (labels, range) =
                    (&outputs[0].labels, self.prior.range.unwrap_or(calibrate::PROBIT_RANGE));
                let (order, offsets) = calibrate::classes(&self.prior, &outputs[0], weights.as_deref());
                self.check_size(offsets.len(), places.len(), exec.threads())?;
                // Each stage parts one class from the later ones, on the rows of those alone.
                for (&class, &offset) in order.iter().zip(&offsets) {
                    let outcome = Outcome::Probit {
                        positive: places.iter().map(|&place| labels[place as usize] == class).collect(),
                        offset,
                    };
                    sample(&design(&places)?, outcome, range)?;
                    places.retain(|&place| labels[place as usize] != class);
                }
                Response::Class { order, offsets, classes: outputs[0].classes }
            }
        };
        let (states, draws) = stages.into_iter().map(|chains| chains.into_iter().unzip()).unzip();
        let posterior =
            Posterior::new(data.schema.clone(), &binner.edges, response, draws, (self.chains, self.draws));
        Ok(Sampled { posterior, settings: self.clone(), fingerprint, states })
    }
}
