//! Linero's (2018) Dirichlet prior on the columns' shares, which favours using few of them.

use rand_distr::{Exp1, StandardNormal};
use statrs::function::gamma::ln_gamma;

use super::prior::{Shares, TreePrior};
use super::tree::Tree;
use crate::rng::Rng;

/// The shares have a symmetric Dirichlet prior, whose parameters sum to a concentration.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Sparsity {
    Concentration(f64),
    /// With `p` columns, `concentration / (concentration + p)` has a Beta(1/2, 1) prior.
    Learned,
}

impl Sparsity {
    pub(super) fn start(self) -> f64 {
        if let Self::Concentration(given) = self { given } else { 1.0 }
    }

    /// Proposes a concentration and shares from their posterior given the counts of splits, and
    /// corrects for the nodes at which some columns have no cuts left.
    pub(super) fn update(
        self,
        trees: &mut [Tree],
        columns: usize,
        prior: &mut TreePrior,
        concentration: &mut f64,
        rng: &mut Rng,
    ) {
        let mut counts = vec![0.0; columns];
        trees
            .iter()
            .flat_map(|tree| &tree.splits)
            .for_each(|split| counts[split.rule.column as usize] += 1.0);
        let (mut proposed, columns) = (*concentration, columns as f64);
        if self == Self::Learned {
            let splits: f64 = counts.iter().sum();
            let log_density = |total: f64| {
                let each = total / columns;
                let used = counts.iter().filter(|&&count| count > 0.0);
                0.5 * total.ln() - 1.5 * (total + columns).ln() + ln_gamma(total) - ln_gamma(total + splits)
                    + used.map(|count| ln_gamma(each + count) - ln_gamma(each)).sum::<f64>()
            };
            let nearby = proposed * rng.sample(StandardNormal).exp();
            if (1e-6..1e6).contains(&(nearby / columns.sqrt()))
                && log_density(nearby) - log_density(proposed) > -rng.sample(Exp1)
            {
                proposed = nearby;
            }
        }
        let shares = Shares::new(
            counts.iter().map(|count| rng.gamma(proposed / columns + count).max(1e-300)).collect(),
        );
        let old = prior.shares.replace(shares);
        let densities: Vec<f64> = trees.iter().map(|tree| prior.log_density(tree)).collect();
        if trees.iter().zip(&densities).map(|(tree, new)| new - tree.log_prior).sum::<f64>()
            > -rng.sample(Exp1)
        {
            trees.iter_mut().zip(densities).for_each(|(tree, new)| tree.log_prior = new);
            *concentration = proposed;
        } else {
            prior.shares = old;
        }
    }
}
