//! What a BART fit can be told.

use serde::{Deserialize, Serialize};

use super::{Mix, Sparsity};
use crate::Result;
use crate::error::ensure;

/// A fit stores about ten bytes for each tree of each draw.
const MOST_STORED_TREES: f64 = 2e9;

/// The defaults are those of Chipman, George and McCulloch (2010).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    /// A node of depth `d` splits with chance `alpha (1 + d)^-beta`.
    pub alpha: f64,
    pub beta: f64,
    pub max_depth: Option<usize>,
    /// The sum of trees has a normal prior at `mean`, whose `k` standard deviations either way span `range`.
    pub k: f64,
    /// By default the mean target, or the probit of the class's share.
    pub mean: Option<f64>,
    /// By default the targets' range, or 6 for probits.
    pub range: Option<f64>,
    /// The noise's prior has `nu` degrees of freedom, and is under `noise_estimate` with chance `q`.
    pub nu: f64,
    pub q: f64,
    /// By default the residual standard deviation of a linear fit.
    pub noise_estimate: Option<f64>,
    pub sparsity: Option<Sparsity>,
}

impl Default for Prior {
    fn default() -> Self {
        Self {
            alpha: 0.95,
            beta: 2.0,
            max_depth: None,
            k: 2.0,
            mean: None,
            range: None,
            nu: 3.0,
            q: 0.9,
            noise_estimate: None,
            sparsity: None,
        }
    }
}

/// Bayesian additive regression trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bart {
    pub trees: usize,
    pub chains: usize,
    /// Each chain discards `burn` sweeps, and then keeps every `thin`th until it has `draws`.
    pub burn: usize,
    pub draws: usize,
    pub thin: usize,
    pub max_bins: usize,
    pub prior: Prior,
    pub mix: Mix,
    pub seed: u64,
}

impl Default for Bart {
    fn default() -> Self {
        Self {
            trees: 200,
            chains: 4,
            burn: 1000,
            draws: 1000,
            thin: 1,
            max_bins: 255,
            prior: Prior::default(),
            mix: Mix::default(),
            seed: 0,
        }
    }
}

impl Bart {
    pub(super) fn sweeps(&self) -> usize {
        self.burn.saturating_add(self.draws.saturating_mul(self.thin))
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Prior { alpha, beta, k, mean, range, nu, q, noise_estimate, sparsity, .. }, mix) =
            (&self.prior, self.mix);
        ensure!(
            [self.trees, self.chains, self.draws, self.thin].iter().all(|&count| count > 0)
                && (2..256).contains(&self.max_bins),
            "BART needs at least one tree, chain and draw, thinning of at least 1, and 2 to 255 bins. Got {self:?}."
        );
        let positive = [
            Some(*k),
            Some(*nu),
            *range,
            *noise_estimate,
            sparsity.map(Sparsity::start),
            Some(mix.grow_and_prune),
        ];
        ensure!(
            positive.into_iter().flatten().all(|value| value > 0.0 && value.is_finite())
                && [*beta, mix.change, mix.swap, mix.shift]
                    .iter()
                    .all(|value| (0.0..f64::INFINITY).contains(value))
                && [*alpha, 1.0 - q].iter().all(|&chance| 0.0 < chance && chance < 1.0)
                && mean.is_none_or(f64::is_finite),
            "BART needs chances between 0 and 1, and positive, finite scales and frequencies. Got {self:?}."
        );
        Ok(())
    }

    pub(super) fn check_size(&self, stages: usize, rows: usize, threads: usize) -> Result<()> {
        let stored: f64 =
            [self.trees, self.chains, self.draws, stages].iter().map(|&count| count as f64).product();
        ensure!(
            stored <= MOST_STORED_TREES,
            "{} chains of {} draws of {stages} × {} trees are over the limit of {MOST_STORED_TREES:e} stored trees. Lower \
             n_draws and raise thin, or use fewer classes.",
            self.chains,
            self.draws,
            self.trees
        );
        // A tree has at least about one split, which is a float in each draw and two bitmaps meanwhile.
        let running = self.trees as f64 * self.chains.min(threads) as f64 * (200.0 + rows as f64 / 8.0);
        crate::room::ensure(4.0 * stored + running, || {
            format!(
                "Sampling {} chains of {} draws of {stages} × {} trees",
                self.chains, self.draws, self.trees
            )
        })
    }
}
