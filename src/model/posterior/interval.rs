//! Central intervals from one row's draws.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::kernel::math::{self, normal};
use crate::quantile::{Between, quantile};

/// The chance of falling beyond one end of an interval, and that quantile of the standard normal.
#[derive(Clone, Copy)]
pub struct Tail(f64, f64);

impl Tail {
    pub fn new(coverage: f64) -> Self {
        let chance = (1.0 - coverage) / 2.0;
        Self(chance, -Normal::standard().inverse_cdf(chance))
    }

    pub fn of_draws(self, draws: &[f64]) -> [f64; 2] {
        let mut pairs: Vec<_> = draws.iter().map(|&draw| (draw, 1.0)).collect();
        [self.0, 1.0 - self.0].map(|share| quantile(&mut pairs, share, Between::Linear))
    }

    /// The exact quantiles of the mixture of normals around the draws, each with the standard
    /// deviation `1 / (sharpness * precision)`.
    #[inline(always)]
    pub fn of_mixture(self, draws: &[f64], precisions: &[f64], sharpness: f64) -> [f64; 2] {
        let count = draws.len() as f64;
        let mean = math::sum(draws) / count;
        let variance = |draw: f64, precision: f64| (draw - mean).powi(2) + (sharpness * precision).powi(-2);
        let spread = (math::sum_pairs(draws, precisions, variance) / count).sqrt();
        let (mut ends, mut terms) = ([0.0; 2], vec![[0.0; 2]; draws.len()]);
        for (end, sign) in ends.iter_mut().zip([-1.0, 1.0]) {
            // Newton's method on the distance from the mean, inside Cantelli's bounds.
            let (mut near, mut far, mut distance) = (-spread, spread / self.0.sqrt(), spread * self.1);
            for _ in 0..100 {
                for ((term, &draw), &precision) in terms.iter_mut().zip(draws).zip(precisions) {
                    let (density, beyond) = normal((distance + sign * (mean - draw)) * sharpness * precision);
                    *term = [density * precision, beyond];
                }
                let [slope, beyond] =
                    [0, 1].map(|part| math::fold(&terms, |term| term[part], |a, b| a + b) / count);
                *(if beyond > self.0 { &mut near } else { &mut far }) = distance;
                let step = (beyond - self.0) / (slope * sharpness);
                if step.abs() < 1e-4 * spread {
                    distance += step;
                    break;
                }
                distance = if (near..far).contains(&(distance + step)) {
                    distance + step
                } else {
                    (near + far) / 2.0
                };
            }
            *end = mean + sign * distance;
        }
        ends
    }
}
