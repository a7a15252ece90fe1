//! One tree's visits against its enumerated posterior and prior.

use rustc_hash::FxHashMap;

use super::naive::{Kind, Space, likelihood, name};
use super::{fit, fixed, spoiling};
use crate::Saved;
use crate::bart::{Bart, Mix, Move, Prior, Sampled, Sparsity};
use crate::data::Target;
use crate::kernel::on_each_instruction_set;
use crate::rng::{Purpose, Rng};

const DRAWS: usize = 150_000;
/// Chance alone leaves a [`distance`] of about half this.
const NEAR: f64 = 0.0025;
/// So much noise that the data have no say.
const NO_DATA: f64 = 1e9;

const NUMBERS: [Kind; 2] =
    [Kind::Ordered { values: 4, gaps: false }, Kind::Ordered { values: 2, gaps: false }];
const GAPS: [Kind; 2] = [Kind::Ordered { values: 3, gaps: true }, Kind::Ordered { values: 2, gaps: false }];
const LEVELS: [Kind; 2] = [Kind::Levels(3), Kind::Ordered { values: 2, gaps: false }];

const GROW: Mix = Mix { grow_and_prune: 1.0, change: 0.0, swap: 0.0, shift: 0.0 };

fn known_noise(noise: f64) -> Prior {
    Prior { nu: 1e7, q: 0.5, noise_estimate: Some(noise), ..Prior::default() }
}

/// The name of each draw's tree.
fn visits(space: &Space, sampled: &Sampled) -> Vec<u64> {
    let (chain, mut names, mut visits) = (&sampled.posterior.stages[0][0], Vec::<u64>::new(), Vec::new());
    for split in &chain.splits {
        let rule = &chain.rules[split.rule as usize];
        let way =
            split.region.checked_sub(1).map_or(0, |place| names[place as usize / 2] ^ u64::from(place % 2));
        let has_gaps = matches!(space.kinds[rule.column as usize], Kind::Ordered { gaps: true, .. });
        let cut = rule.levels.as_ref().map_or(rule.cut, |set| set[0]);
        names.push(name(way, (rule.column as usize, cut, has_gaps && rule.missing_right)));
    }
    chain.replay(|(regions, _)| {
        let splits =
            regions.iter().filter(|&&region| region > 0).map(|&region| names[(region as usize - 1) / 2]);
        visits.push(splits.fold(0, u64::wrapping_add));
    });
    visits
}

/// The total variation distance between the visits and the exact posterior, over the root of the
/// number of trees. The prior averages over `shares`.
fn distance(kinds: &[Kind], noise: f64, mix: Mix, sparsity: Option<Sparsity>, shares: &[[f64; 2]]) -> f64 {
    let (space, mut rng) = (Space::new(kinds, 9, 2), Rng::new(5, Purpose::Sweep, 0));
    let signal = |row: &[f64]| 0.25 * row[0].min(2.0) * (1.0 + row[1]) - 0.4;
    let y: Vec<f64> = space.values.chunks(2).map(|row| signal(row) + rng.unit() - 0.5).collect();
    let weights: Vec<f64> = (0..y.len()).map(|row| [0.25, 1.0, 1.75][row % 3]).collect();
    let bart =
        Bart { draws: DRAWS, thin: 4, mix, ..fixed(&space, 1, Prior { sparsity, ..known_noise(noise) }) };
    let visits = visits(&space, &fit(&bart, &space, Target::values(y.clone()), Some(weights.clone())));
    let mut excess = FxHashMap::<u64, f64>::default();
    for tree in shares.iter().flat_map(|shares| space.trees(shares)) {
        *excess.entry(tree.name).or_default() += tree.prior * likelihood(&tree, &y, &weights, noise, 1.0);
    }
    let total: f64 = excess.values().sum();
    excess.values_mut().for_each(|chance| *chance /= total);
    visits.iter().for_each(|name| *excess.get_mut(name).expect("a possible tree") -= 1.0 / DRAWS as f64);
    excess.values().map(|excess| excess.abs()).sum::<f64>() / 2.0 / (excess.len() as f64).sqrt()
}

fn check(kinds: &[Kind], mix: Mix, kind: Move) {
    for noise in [1.2, NO_DATA] {
        let distance = || distance(kinds, noise, mix, None, &[[1.0; 2]]);
        assert!(distance() < NEAR);
        assert!(spoiling(kind, distance) > 1.5 * NEAR);
    }
}

#[test]
fn grow_and_prune_are_exact() {
    check(&NUMBERS, GROW, Move::Grow);
    check(&GAPS, GROW, Move::Prune);
}

#[test]
fn change_is_exact() {
    check(&NUMBERS, Mix { change: 4.0, ..GROW }, Move::Change);
    check(&GAPS, Mix { change: 4.0, ..GROW }, Move::Change);
}

#[test]
fn swap_is_exact() {
    check(&NUMBERS, Mix { swap: 4.0, ..GROW }, Move::Swap);
}

#[test]
fn shift_is_exact() {
    check(&GAPS, Mix { shift: 4.0, ..GROW }, Move::Shift);
}

#[test]
fn regroup_and_all_moves_together_are_exact() {
    for (kinds, mix) in
        [(LEVELS, Mix { shift: 3.0, ..GROW }), (LEVELS, Mix::default()), (GAPS, Mix::default())]
    {
        assert!(distance(&kinds, 1.2, mix, None, &[[1.0; 2]]) < NEAR);
    }
}

#[test]
fn the_dirichlet_prior_is_exact_where_columns_run_out_of_cuts() {
    // At a concentration of 2, the first of two shares is uniform.
    let grid: Vec<_> =
        (0..100).map(|step| (f64::from(step) + 0.5) / 100.0).map(|share| [share, 1.0 - share]).collect();
    let distance =
        |shares| distance(&NUMBERS, 2.0, Mix::default(), Some(Sparsity::Concentration(2.0)), shares);
    assert!(distance(&grid) < NEAR);
    assert!(distance(&[[1.0; 2]]) > 1.5 * NEAR);
}

#[test]
fn without_data_trees_have_the_sizes_that_the_paper_gives() {
    let mut space = Space::new(&[Kind::Ordered { values: 250, gaps: false }], 1, 64);
    space.values = space.values.iter().flat_map(|&value| [value; 20]).collect();
    (space.kinds, space.alpha, space.beta) = (vec![space.kinds[0]; 20], 0.95, 2.0);
    let bart = Bart { draws: DRAWS, ..fixed(&space, 1, known_noise(NO_DATA)) };
    let sampled = fit(&bart, &space, Target::values(vec![0.0; 250]), None);
    let mut sizes = [0.0; 5];
    sampled.posterior.stages[0][0].replay(|(regions, _)| {
        sizes[regions.iter().filter(|&&region| region > 0).count().min(4)] += 1.0 / DRAWS as f64;
    });
    assert!(
        sizes.iter().zip([0.05, 0.55, 0.28, 0.09, 0.03]).all(|(found, given)| (found - given).abs() < 0.012),
        "{sizes:?}"
    );
}

#[test]
fn without_data_a_learned_concentration_has_its_prior() {
    // Two trees use the same one of two columns with a chance that tells the concentration.
    let space = Space { alpha: 0.999, ..Space::new(&[NUMBERS[0]; 2], 1, 1) };
    let bart = Bart {
        draws: DRAWS,
        ..fixed(&space, 2, Prior { sparsity: Some(Sparsity::Learned), ..known_noise(NO_DATA) })
    };
    let sampled = fit(&bart, &space, Target::values(vec![0.0; 16]), None);
    let (chain, mut same) = (&sampled.posterior.stages[0][0], 0.0);
    chain.replay(|(regions, _)| {
        let column = |&region: &u32| {
            region
                .checked_sub(1)
                .map(|place| chain.rules[chain.splits[place as usize / 2].rule as usize].column)
        };
        let columns: Vec<u32> = regions.iter().filter_map(column).collect();
        same += f64::from(columns.first() == columns.last()) / DRAWS as f64;
    });
    let concentrations = (0..1000)
        .map(|step| ((f64::from(step) + 0.5) / 1000.0).powi(2))
        .map(|beta| 2.0 * beta / (1.0 - beta));
    let expected = concentrations.map(|total| (total / 2.0 + 1.0) / (total + 1.0)).sum::<f64>() / 1000.0;
    assert!((same - expected).abs() < 0.015, "{same} against {expected}");
}

#[test]
fn instruction_sets_give_the_same_bytes_and_damage_is_noticed() {
    let space = Space::new(&[Kind::Levels(3), GAPS[0], Kind::Ordered { values: 200, gaps: true }], 2, 64);
    let y: Vec<f64> =
        space.values.chunks(3).map(|row| row[0] * row[1].min(3.0) + row[2].min(99.0).sin()).collect();
    let bart = Bart { burn: 20, draws: 20, ..fixed(&space, 10, Prior::default()) };
    let weights: Vec<f64> = (0..y.len()).map(|row| 1.0 + (row % 7) as f64).collect();
    let [best, baseline] = on_each_instruction_set(|| {
        fit(&bart, &space, Target::values(y.clone()), Some(weights.clone())).to_bytes()
    });
    assert!(best == baseline);
    let mut sampled = Sampled::from_bytes(&best).unwrap();
    sampled.posterior.stages[0][0].edits[3][1] = u32::MAX;
    assert!(
        Sampled::from_bytes(&sampled.to_bytes()).is_err_and(|error| error.to_string().contains("damaged"))
    );
}
