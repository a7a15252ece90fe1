//! Measures of a node's impurity.

use serde::{Deserialize, Serialize};

use crate::kernel::math::{ln, x_ln_x};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Criterion {
    /// Gini for classes, squared error for numbers.
    #[default]
    Variance,
    /// In bits.
    Entropy,
    /// The weighted share of misclassified rows.
    Error,
    /// Leaves hold medians.
    Absolute,
    /// Half the Poisson deviance.
    Poisson,
}

/// A criterion, and the number of classes of each output: none in regression.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Impurity {
    pub criterion: Criterion,
    pub classes: Vec<usize>,
}

impl Impurity {
    /// Each output's part of a node's class shares.
    pub(crate) fn outputs<'a>(&self, mut shares: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
        self.classes.iter().map(move |&classes| shares.split_off(..classes).expect("a share for each class"))
    }

    pub(crate) fn of_shares(&self, shares: &[f64]) -> f64 {
        let of_output = |shares: &[f64]| match self.criterion {
            Criterion::Entropy => {
                0.0 - shares.iter().map(|&share| x_ln_x(share)).sum::<f64>() / std::f64::consts::LN_2
            }
            Criterion::Error => 1.0 - shares.iter().copied().fold(0.0, f64::max),
            _ => 1.0 - shares.iter().map(|share| share * share).sum::<f64>(),
        };
        self.outputs(shares).map(of_output).sum::<f64>() / self.classes.len() as f64
    }

    /// What predicting `theirs` adds to the impurity of rows whose means are `own`.
    pub(crate) fn divergence(&self, own: &[f64], theirs: &[f64]) -> f64 {
        let of_output = |(&own, &theirs): (&f64, &f64)| match self.criterion {
            Criterion::Poisson if own > 0.0 => own * ln(own / theirs) - own + theirs,
            Criterion::Poisson => theirs,
            Criterion::Absolute => (own - theirs).abs(),
            _ => (own - theirs) * (own - theirs),
        };
        own.iter().zip(theirs).map(of_output).sum::<f64>() / own.len() as f64
    }
}

/// The first of the largest.
pub(crate) fn likeliest(shares: &[f64]) -> usize {
    (0..shares.len()).fold(0, |best, class| if shares[class] > shares[best] { class } else { best })
}
