//! Simulation-based calibration: a truth drawn from the prior has a uniform rank among the draws
//! of a fit to data simulated from it.

use rand_distr::StandardNormal;

use super::naive::{Kind, Space};
use super::{fit, fixed, spoiling, table};
use crate::Exec;
use crate::bart::{Bart, Move, Prior};
use crate::data::Target;
use crate::kernel::math::normal;
use crate::rng::{Purpose, Rng};

const TREES: usize = 4;
const RANKS: usize = 10;
const SIMULATIONS: usize = 600;
/// Chi-squared with nine degrees of freedom passes this once in a thousand times.
const UNIFORM: f64 = 27.9;
/// The first decile of chi-squared with three degrees of freedom.
const DECILE: f64 = 0.584_374;

/// The worst chi-squared statistic of the ranks of: two predictions, the likelihood, the number of
/// splits and any noise.
fn worst_misfit(classifies: bool) -> f64 {
    let kinds =
        [Kind::Ordered { values: 3, gaps: true }, Kind::Levels(3), Kind::Ordered { values: 2, gaps: false }];
    let space = Space::new(&kinds, 3, 2);
    let (trees, rows, mut counts) = (space.trees(&[1.0; 3]), space.rows(), [[0.0; RANKS]; 5]);
    for simulation in 0..SIMULATIONS {
        let (rng, mut truth, mut splits) = (&mut Rng::new(3, Purpose::Sweep, simulation), vec![0.0; rows], 0);
        for _ in 0..TREES {
            let mut point = rng.unit();
            let tree = trees.iter().find(|tree| {
                point -= tree.prior;
                point < 0.0
            });
            for leaf in &tree.expect("the prior sums to 1").leaves {
                let value = rng.sample(StandardNormal) / (TREES as f64).sqrt();
                leaf.iter().for_each(|&row| truth[row] += value);
                splits += 1;
            }
        }
        let noise = if classifies { 1.0 } else { 1.5 * (DECILE / (2.0 * rng.gamma(1.5))).sqrt() };
        let y: Vec<f64> = truth.iter().map(|mean| mean + noise * rng.sample(StandardNormal)).collect();
        let labels: Vec<u32> = y.iter().map(|&latent| u32::from(latent > 0.0)).collect();
        if classifies && labels.iter().all(|&label| label == labels[0]) {
            continue; // Choosing by the data leaves ranks uniform.
        }
        let target = if classifies { Target::classes(labels.clone(), 2) } else { Target::values(y.clone()) };
        let bart = fixed(&space, TREES, Prior { noise_estimate: Some(1.5), ..Prior::default() });
        let sampled = fit(
            &Bart { burn: 200, draws: RANKS - 1, thin: 50, seed: simulation as u64, ..bart },
            &space,
            target,
            None,
        );
        let (posterior, mut sizes) = (sampled.posterior(), Vec::new());
        let (draws, noises) =
            (posterior.predict_draws(&table(&space), &Exec::new(1)).unwrap().values, posterior.noise());
        posterior.stages[0][0]
            .replay(|(regions, _)| sizes.push(regions.iter().filter(|&&region| region > 0).count()));
        let mut describe = |fits: Vec<f64>, splits: usize, noise: Option<&f64>| {
            let loss = |row: usize| {
                if classifies {
                    (fits[row] - f64::from(labels[row])).powi(2)
                } else {
                    (fits[row] - y[row]).powi(2)
                }
            };
            [
                fits[0],
                fits[rows - 1],
                (0..rows).map(loss).sum(),
                splits as f64 + rng.unit(),
                noise.copied().unwrap_or_else(|| rng.unit()),
            ]
        };
        let fits = truth.iter().map(|&sum| if classifies { normal(-sum).1 } else { sum }).collect();
        let truth = describe(fits, splits - TREES, (!classifies).then_some(&noise));
        let drawn: Vec<_> = (0..RANKS - 1)
            .map(|draw| {
                describe(
                    draws[draw..].iter().copied().step_by(RANKS - 1).collect(),
                    sizes[draw],
                    noises.get(draw),
                )
            })
            .collect();
        for (quantity, counts) in counts.iter_mut().enumerate() {
            counts[drawn.iter().filter(|draw| draw[quantity] < truth[quantity]).count()] += 1.0;
        }
    }
    let misfits = counts.map(|counts| {
        let expected = counts.iter().sum::<f64>() / RANKS as f64;
        counts.iter().map(|count| (count - expected).powi(2) / expected).sum::<f64>()
    });
    println!("{misfits:.1?}");
    misfits.into_iter().fold(0.0, f64::max)
}

#[test]
fn regression_is_calibrated() {
    assert!(worst_misfit(false) < UNIFORM);
    assert!(spoiling(Move::Grow, || worst_misfit(false)) > 2.0 * UNIFORM);
}

#[test]
fn classification_is_calibrated() {
    assert!(worst_misfit(true) < UNIFORM);
    assert!(spoiling(Move::Grow, || worst_misfit(true)) > 2.0 * UNIFORM);
}
