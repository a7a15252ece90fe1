//! How the targets depend on the sum of trees.

use rand_distr::{Exp1, StandardNormal};

use super::design::{Design, flat};
use crate::kernel::bitmap::slot;
use crate::kernel::math::normal;
use crate::rng::Rng;

pub enum Outcome {
    /// The target plus normal noise, whose variance has a scaled inverse chi-squared prior.
    Gaussian { values: Vec<f64>, freedom: f64, scale: f64, estimate: f64 },
    /// A row is positive if `offset`, plus the sum, plus standard normal noise is.
    Probit { positive: Vec<bool>, offset: f64 },
}

/// Draws each row's latent value, less the offset, into `targets`, and keeps `residuals` in step.
pub fn draw_latents(
    positive: &[bool],
    offset: f64,
    design: &Design,
    targets: &mut [f32],
    residuals: &mut [f32],
    rng: &mut Rng,
) {
    let weights = design.weights.as_deref().map(flat);
    for (row, &positive) in positive.iter().enumerate() {
        let (slot, sign) = (slot(row), if positive { 1.0 } else { -1.0 });
        let sum = targets[slot] - residuals[slot];
        let least = -sign * (offset + f64::from(sum));
        let mut noise = normal_above(least, rng);
        if let Some(weights) = weights {
            // Gives it the mean and the variance of the mean of `weight` such draws.
            let (density, beyond) = normal(least);
            let mean = (density / beyond).max(least);
            noise = mean + (noise - mean) / f64::from(weights[slot].max(LIGHTEST)).sqrt();
        }
        residuals[slot] = (sign * noise) as f32;
        targets[slot] = sum + residuals[slot];
    }
}

/// A lighter row's latent value would be so large that its sum of trees is lost in rounding.
const LIGHTEST: f32 = 1e-6;

#[inline(always)]
pub fn normal_above(least: f64, rng: &mut Rng) -> f64 {
    loop {
        if least < 0.4 {
            let draw = rng.sample(StandardNormal);
            let draw = if least < 0.0 { draw } else { draw.abs() };
            if draw > least {
                return draw;
            }
        } else {
            // Robert's (1995) exponential envelope.
            let rate = (least + (least * least + 4.0).sqrt()) / 2.0;
            let draw = least + rng.sample(Exp1) / rate;
            if 2.0 * rng.sample(Exp1) >= (draw - rate).powi(2) || !rate.is_finite() {
                return draw;
            }
        }
    }
}
