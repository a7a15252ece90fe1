//! What a fit leaves: the posterior, and chains that can be judged and continued.

use serde::{Deserialize, Serialize};

use super::chain::State;
use super::{Bart, Move};
use crate::data::bins::Bins;
use crate::data::codes::Codes;
use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::kernel::math::normal;
use crate::model::posterior::{Draws, Posterior, Response};
use crate::{Result, Saved};

#[derive(Serialize, Deserialize)]
pub struct Sampled {
    pub(super) posterior: Posterior,
    pub(super) settings: Bart,
    pub(super) fingerprint: u32,
    /// By stage and chain.
    pub(super) states: Vec<Vec<State>>,
}

impl Sampled {
    pub fn posterior(&self) -> &Posterior {
        &self.posterior
    }

    pub fn settings(&self) -> &Bart {
        &self.settings
    }

    /// How often each move was tried and taken since burn-in.
    pub fn moves(&self) -> [(Move, [u64; 2]); Move::ALL.len()] {
        let total = |kind: Move, part: usize| {
            self.states.iter().flatten().map(|state| state.moves[kind as usize][part]).sum()
        };
        Move::ALL.map(|kind| (kind, [total(kind, 0), total(kind, 1)]))
    }

    /// The draws at [`super::WATCHED_ROWS`] training rows, by stage, chain, draw and row: values,
    /// or the probabilities of each stage's class among those that remain.
    pub fn watched(&self) -> Vec<f64> {
        let respond = |stage: usize, sum: f64| match &self.posterior.response {
            Response::Value { center, scale, .. } => center + scale * sum,
            Response::Class { offsets, .. } => normal(-offsets[stage] - sum).1,
        };
        let by_stage = self.states.iter().enumerate().map(|(stage, chains)| {
            chains
                .iter()
                .flat_map(|state| state.watched.as_flattened())
                .map(move |&sum| respond(stage, sum.into()))
        });
        by_stage.flatten().collect()
    }

    pub(super) fn chain(&self, stage: usize, index: usize) -> (State, Draws) {
        (self.states[stage][index].clone(), self.posterior.stages[stage][index].clone())
    }

    pub(super) fn check_continues(&self, settings: &Bart, fingerprint: u32) -> Result<()> {
        ensure!(
            *settings == Bart { draws: settings.draws.max(self.settings.draws), ..self.settings.clone() },
            "Chains can only be continued with the same settings and more draws. These ran with {:?}.",
            self.settings
        );
        ensure!(
            fingerprint == self.fingerprint,
            "warm_start continues the chains, so it needs the X, y and weights of the earlier fit, and these differ. \
             Set warm_start=False to fit new data."
        );
        Ok(())
    }
}

/// A checksum of all that the chains see of the data.
pub(super) fn fingerprint(data: &Dataset, bins: &Bins) -> u32 {
    use bytemuck::cast_slice;
    let mut hasher = crc32fast::Hasher::new();
    match &data.target {
        Target::Values(outputs) => hasher.update(cast_slice(&outputs[0])),
        Target::Classes(outputs) => hasher.update(cast_slice(&outputs[0].labels)),
    }
    hasher.update(&data.target_unit.to_le_bytes());
    hasher.update(cast_slice(data.weights.as_deref().unwrap_or_default()));
    for (edges, codes) in bins.edges.iter().zip(&bins.columns) {
        hasher.update(&(edges.feature as u64).to_le_bytes());
        hasher.update(cast_slice(&edges.cuts));
        match codes {
            Codes::Bytes(bytes) => hasher.update(bytes),
            _ => _ = codes.visit_unusual(|row, code| hasher.update(cast_slice(&[row as u32, code]))),
        }
    }
    hasher.finalize()
}

impl Saved for Sampled {
    const KIND: &str = "BART posterior";

    fn check(&self) -> Result<()> {
        self.settings.check()?;
        self.posterior.check()?;
        let Bart { trees, chains, draws, .. } = self.settings;
        let is_whole = |state: &State| {
            state.trees.len() == trees
                && state.watched.len() == draws
                && state.is_sound(self.settings.sweeps(), self.settings.prior.sparsity.is_some())
        };
        ensure!(
            (chains, draws, self.states.len())
                == (self.posterior.chains(), self.posterior.draws(), self.posterior.stages.len())
                && self.states.iter().all(|stage| stage.len() == chains && stage.iter().all(is_whole)),
            "some of its chains are missing or unsound"
        );
        Ok(())
    }
}
