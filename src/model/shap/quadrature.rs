//! Gauss-Legendre rules on (0, 1).

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::kernel::shapley::Point;

/// How many points integrate the slope on a path that tests this many distinct features.
///
/// The slope is a polynomial of degree under `d`, so `d / 2` points are exact. On the ellipse
/// `|t| + |1 - t| = cosh u` it is at most `exp(d u² / 2)` times the largest amount, so `n` points
/// err by about `exp(-2 n² / d)` of that. Past 100 features, `5 √d` points are thus exact to
/// rounding, and the time is not quadratic.
pub fn points_for(distinct: usize) -> usize {
    distinct.div_ceil(2).min((5.0 * (distinct as f64).sqrt()).ceil() as usize)
}

/// The rules that one call has needed.
#[derive(Default)]
pub struct Rules(Mutex<BTreeMap<usize, Arc<[Point]>>>);

impl Rules {
    pub fn get(&self, count: usize) -> Arc<[Point]> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        made.entry(count).or_insert_with(|| (0..count).map(|index| point(count, index)).collect()).clone()
    }
}

/// A root of the Legendre polynomial, by Newton's method.
fn point(count: usize, index: usize) -> Point {
    let (n, from_end) = (count as f64, index.min(count - 1 - index));
    // `t` is the distance from the nearer end, and the recurrence runs on differences, so that
    // points near an end keep their precision.
    let legendre = |t: f64| {
        let (mut value, mut rise) = (1.0, 0.0);
        for k in (0..count).map(|k| k as f64) {
            rise = (k * rise - (4.0 * k + 2.0) * t * value) / (k + 1.0);
            value += rise;
        }
        (value, n * (rise - 2.0 * t * value) / (2.0 * t * (1.0 - t)))
    };
    let mut t = sine(std::f64::consts::FRAC_PI_2 * (from_end as f64 + 0.75) / (n + 0.5)).powi(2);
    for _ in 0..5 {
        let (value, slope) = legendre(t);
        t -= value / slope;
    }
    let (known, unknown) = if from_end == index { (t, 1.0 - t) } else { (1.0 - t, t) };
    Point { known, unknown, weight: 1.0 / (t * (1.0 - t) * legendre(t).1.powi(2)) }
}

/// For angles up to π / 4. The system's sine may differ between platforms.
fn sine(angle: f64) -> f64 {
    angle * (1..8).rev().fold(1.0, |rest, k| 1.0 - rest * angle * angle / f64::from(2 * k * (2 * k + 1)))
}
