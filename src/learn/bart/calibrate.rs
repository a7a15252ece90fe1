//! Sets the priors that depend on the targets, and rescales the targets for the chains.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

use super::Prior;
use super::design::Design;
use super::outcome::Outcome;
use crate::Result;
use crate::data::Labels;
use crate::error::ensure;
use crate::kernel::math::{sum, sum_pairs};
use crate::model::posterior::Response;

/// The noise is first estimated by least squares on at most this many rows and columns.
const LINEAR_FIT: (usize, usize) = (2048, 256);
const LINEAR_PASSES: usize = 20;
/// The prior spans the probits from -3 to 3, unless it is given a range.
pub const PROBIT_RANGE: f64 = 6.0;

/// The targets are centred and divided by the prior's range. A value of 1 is `unit` to the user,
/// and a weight of 1 is `weight`.
pub fn gaussian(
    prior: &Prior,
    values: &[f64],
    design: &Design,
    [unit, weight]: [f64; 2],
) -> Result<(Response, Outcome)> {
    let (low, high) =
        values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    let above_low: f64 =
        values.iter().enumerate().map(|(row, value)| (value - low) * design.weight(row)).sum();
    let center = prior.mean.map_or(low + above_low / values.len() as f64, |mean| mean / unit);
    let range = prior.range.map_or(high - low, |range| range / unit);
    let values: Vec<f64> =
        values.iter().map(|value| if *value == center { 0.0 } else { (value - center) / range }).collect();
    ensure!(
        values.iter().all(|value| value.abs() < 1e12),
        "y lies too far from prior_mean for a prior of range {}. Set prior_range to about the span of y.",
        range * unit
    );
    let estimate =
        prior.noise_estimate.map_or_else(|| linear_noise(&values, design), |given| given / unit / range);
    let estimate = estimate.clamp(1e-7, 1e12);
    let chi_squared = ChiSquared::new(prior.nu).expect("checked").inverse_cdf(1.0 - prior.q);
    let scale = (estimate * estimate * chi_squared / prior.nu).max(1e-30);
    let response = Response::Value { center: center * unit, scale: range * unit, weight };
    Ok((response, Outcome::Gaussian { values, freedom: prior.nu, scale, estimate }))
}

/// The residual standard deviation of a linear fit to the bins of ordered columns, or of no fit
/// if they are too many. Bins, unlike values, are finite and have no outliers.
fn linear_noise(values: &[f64], design: &Design) -> f64 {
    let rows: Vec<usize> = (0..values.len()).step_by(values.len().div_ceil(LINEAR_FIT.0)).collect();
    let roots: Vec<f64> = rows.iter().map(|&row| design.weight(row).sqrt()).collect();
    let dot = |a: &[f64], b: &[f64]| sum_pairs(a, b, |a, b| a * b);
    let project_out = |values: &mut [f64], column: &[f64], squares: f64| {
        let slope = dot(values, column) / squares;
        values.iter_mut().zip(column).for_each(|(value, along)| *value -= slope * along);
    };
    let centred = |value: &dyn Fn(usize) -> f64| {
        let mut column: Vec<f64> = rows.iter().zip(&roots).map(|(&row, root)| root * value(row)).collect();
        project_out(&mut column, &roots, dot(&roots, &roots));
        let squares = dot(&column, &column);
        (column, squares)
    };
    let (mut residual, spread) = centred(&|row| values[row]);
    let mut ordered: Vec<_> = design.columns.iter().filter(|column| column.cuts.is_some()).collect();
    if ordered.len() > LINEAR_FIT.1.min(rows.len() / 2) {
        ordered.clear();
    }
    let mut columns: Vec<_> =
        ordered.iter().map(|column| centred(&|row| column.binned.codes.get(row).into())).collect();
    columns.retain(|column| column.1 > 1e-9);
    for (column, squares) in columns.iter().cycle().take(LINEAR_PASSES * columns.len()) {
        project_out(&mut residual, column, *squares);
    }
    let variance =
        |squares: f64, fitted: usize| squares / rows.len().saturating_sub(fitted + 1).max(1) as f64;
    let plain = variance(spread, 0);
    variance(dot(&residual, &residual), columns.len()).clamp(1e-6 * plain, plain).sqrt()
}

/// The classes that have weight, the heaviest first, and each stage's offset.
pub fn classes(prior: &Prior, labels: &Labels, weights: Option<&[f64]>) -> (Vec<u32>, Vec<f64>) {
    let mut totals = vec![0.0; labels.classes];
    for (row, &label) in labels.labels.iter().enumerate() {
        totals[label as usize] += weights.map_or(1.0, |weights| weights[row]);
    }
    let mut order: Vec<u32> =
        (0..labels.classes as u32).filter(|&class| totals[class as usize] > 0.0).collect();
    if order.len() == 2 {
        // Either order is the same model, and in this one a given mean is the second class's.
        order.reverse();
    } else {
        order.sort_by(|&a, &b| totals[b as usize].total_cmp(&totals[a as usize]));
    }
    let totals: Vec<f64> = order.iter().map(|&class| totals[class as usize]).collect();
    let probit =
        |stage: usize| Normal::standard().inverse_cdf((totals[stage] + 0.5) / (sum(&totals[stage..]) + 1.0));
    let offsets = (0..order.len() - 1).map(|stage| prior.mean.unwrap_or_else(|| probit(stage))).collect();
    (order, offsets)
}
