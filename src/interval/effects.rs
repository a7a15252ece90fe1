//! Which features, one at a time, tell of more noise than a forest's spread does.
//!
//! Trees split where the mean differs, so their spread says little of a feature that changes the
//! noise alone. This finds such effects in a few passes over a column, which every fit can afford.

use std::collections::BTreeMap;

use super::Errors;
use super::noise::{CAP, FOLDS, LEAST_ROWS};
use crate::data::{Dataset, Rows};
use crate::kernel::math::{exp, ln, sum};
use crate::model::{Child, Impurity, Leaves, Link, Rule, Splits, Support, Test, Tree};
use crate::{Exec, Model, Result, dispatch};

/// Logarithms of effects are multiples of this, so that a few sets of levels hold them all.
const STEP: f64 = 0.05;
/// A numeric feature has up to 8 bins of this many rows, whose edges come from a sample.
const ROWS_IN_A_BIN: usize = 128;
const SAMPLE: usize = 64;

/// Each bin's mean size over that of all, shrunk by a one-way analysis of variance, in steps.
/// None unless the bins differ by more than chance explains, but for a chance of `e^-doubt`.
fn effects(rows: impl Iterator<Item = (usize, f64)>, bins: usize, doubt: f64) -> Option<Vec<i32>> {
    let (mut by_bin, mut squares) = (vec![(0.0, 0.0); bins], 0.0);
    for (bin, size) in rows {
        by_bin[bin] = (by_bin[bin].0 + 1.0, by_bin[bin].1 + size);
        squares += size * size;
    }
    let seen = || by_bin.iter().filter(|bin| bin.0 > 0.0);
    let (count, total) = seen().fold((0.0, 0.0), |all, bin| (all.0 + bin.0, all.1 + bin.1));
    let (mean, freedom) = (total / count, seen().count() as f64 - 1.0);
    let variance = squares / count - mean * mean;
    let between = seen().map(|(count, total)| total * total / count).sum::<f64>() - total * mean;
    let of_effects = (between - freedom * variance) / count;
    let steps = |&(count, total): &(f64, f64)| {
        let shrunk = (total - count * mean) / (count + variance / of_effects);
        (ln(1.0 + shrunk / mean) / STEP).round() as i32
    };
    let stands_out =
        freedom > 0.0 && between > variance * (freedom + 2.0 * (freedom * doubt).sqrt() + 2.0 * doubt);
    (stands_out && variance > 1e-9).then(|| by_bin.iter().map(steps).collect())
}

/// A chain of splits that gives each bin its share of the mean over folds. Bin 0 is for missing
/// values, and the others are levels unless there are `cuts`.
fn tree(feature: usize, cuts: &[f64], steps: &[i32]) -> Tree {
    let tests: Vec<(i32, Test)> = if cuts.is_empty() {
        let mut sets = BTreeMap::<i32, Vec<u32>>::new();
        (0..).zip(&steps[1..]).for_each(|(code, &steps)| sets.entry(steps).or_default().push(code));
        sets.remove(&steps[0]);
        sets.into_iter().map(|(steps, codes)| (steps, Test::Levels(codes))).collect()
    } else {
        let ends = cuts.iter().copied().chain([f64::INFINITY]);
        steps[1..].iter().copied().zip(ends.map(Test::Threshold)).collect()
    };
    let (mut splits, mut leaves) = (Splits::default(), Leaves::new(1));
    let mut leaf = |steps: i32| leaves.push(&[f64::from(steps) * STEP / FOLDS as f64], Support::default());
    for (steps, test) in tests {
        let split = splits.push(&Rule { feature, test, missing_right: true });
        splits.set_child(split, 0, Child::Leaf(leaf(steps)));
        if split > 0 {
            splits.set_child(split - 1, 1, Child::Split(split));
        }
    }
    let missing = Child::Leaf(leaf(steps[0]));
    if let Some(last) = splits.len().checked_sub(1) {
        splits.set_child(last, 1, missing);
    }
    leaves.finish(splits)
}

/// Up to `bins - 1` evenly spaced quantiles, and at least one.
fn cuts(column: &[f64], bins: usize) -> Vec<f64> {
    let sample = column.iter().step_by(column.len().div_ceil(SAMPLE));
    let mut sample: Vec<f64> = sample.copied().filter(|value| value.is_finite()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    let mut cuts: Vec<f64> =
        (1..bins).map(|bin| *sample.get(bin * sample.len() / bins).unwrap_or(&0.0)).collect();
    cuts.dedup();
    cuts
}

/// Calls `f` with each feature's values in some rows, but for numbers that are nearly all zero,
/// and for any number at all unless `numbers` is set.
fn each_column(
    (data, rows): (&Dataset, &[u32]),
    numbers: bool,
    exec: &Exec,
    mut f: impl FnMut(usize, &[f64]),
) -> Result<()> {
    let (features, mut column, mut stored) = (&data.features, vec![0.0; rows.len()], Vec::new());
    if let Some(sparse) = features.sparse().filter(|_| numbers) {
        for (place, &row) in rows.iter().enumerate() {
            sparse.visit(row as usize, |feature, value| stored.push((feature as u32, place as u32, value)));
        }
        stored.sort_by_key(|entry| entry.0);
    }
    let (mut stored, least) = (&stored[..], rows.len() / 16);
    for feature in 0..features.count() {
        let is_number = data.schema.levels(feature).is_none();
        let own;
        (own, stored) =
            stored.split_at(stored.iter().take_while(|entry| entry.0 as usize == feature).count());
        match features.dense(feature) {
            _ if is_number && !numbers => continue,
            Some(view) => view.read(&Rows::List(rows), &mut column),
            None if own.len() < least => continue,
            None => {
                column.fill(0.0);
                own.iter().for_each(|&(_, place, value)| column[place as usize] += value);
            }
        }
        exec.check()?;
        if !is_number || column.iter().filter(|&&value| value != 0.0).count() >= least {
            f(feature, &column);
        }
    }
    Ok(())
}

/// Like [`super::noise::fit`], for the errors of these `rows` of the table.
pub fn fit(data: &Dataset, rows: &[u32], errors: &Errors, exec: &Exec) -> Result<Option<(Model, Vec<f64>)>> {
    let (count, bins) = (rows.len(), (rows.len() / ROWS_IN_A_BIN).min(8));
    let has_work = count >= LEAST_ROWS && (bins > 1 || data.schema.categorical().next().is_some());
    let Some(spreads) = errors.spreads.as_ref().filter(|_| has_work) else { return Ok(None) };
    let least =
        (sum(spreads) + errors.errors.iter().map(|error| error.abs()).sum::<f64>()) / (8 * count) as f64;
    let sizes = errors.errors.iter().zip(spreads).map(|(error, spread)| error.abs() / (spread + least));
    let mut sizes: Vec<f64> = sizes.collect();
    let Some(mean) = Some(sum(&sizes) / count as f64).filter(|mean| mean.is_normal()) else {
        return Ok(None);
    };
    sizes.iter_mut().for_each(|size| *size = (*size / mean).min(CAP) + 0.01);
    // For each fold, the other rows and what earlier features leave of their sizes.
    let fold_of = errors.folds(FOLDS, 0);
    let others = |fold| sizes.iter().copied().enumerate().filter(|&(row, _)| fold_of[row] != fold).collect();
    let mut others: Vec<Vec<(usize, f64)>> = (0..FOLDS).map(others).collect();
    let mut model = Model::new(data.schema.clone(), Impurity::default(), vec![0.0], Link::Identity);
    let (mut held_out, mut bin_of) = (vec![0.0; count], vec![0u32; count]);
    // A group's rows may be worth no more than one.
    let doubt = (2.0 + ln(data.features.count() as f64)) * count as f64 / errors.units() as f64;
    each_column((data, rows), bins > 1, exec, |feature, column| {
        let (cuts, bins) = match data.schema.levels(feature) {
            Some(levels) if levels.iter().len() >= count => return,
            Some(levels) => {
                bin_of.iter_mut().zip(column).for_each(|(bin, code)| *bin = (code + 1.0) as u32);
                (Vec::new(), levels.iter().map(|(_, code)| code as usize + 2).max().unwrap_or(1))
            }
            None => {
                let cuts = cuts(column, bins);
                dispatch!(_ => {
                    bin_of.iter_mut().zip(column).for_each(|(bin, value)| *bin = u32::from(!value.is_nan()));
                    for cut in &cuts {
                        bin_of.iter_mut().zip(column).for_each(|(bin, value)| *bin += u32::from(value > cut));
                    }
                });
                (cuts, bins + 1)
            }
        };
        for (fold, others) in others.iter_mut().enumerate() {
            let binned = others.iter().map(|&(row, size)| (bin_of[row] as usize, size));
            let Some(steps) = effects(binned, bins, doubt) else { continue };
            let effect = |row: usize| f64::from(steps[bin_of[row] as usize]) * STEP;
            others.iter_mut().for_each(|(row, size)| *size /= exp(effect(*row)));
            (0..count).filter(|&row| fold_of[row] == fold).for_each(|row| held_out[row] += effect(row));
            model.push(tree(feature, &cuts, &steps), None);
        }
    })?;
    Ok((!model.trees().is_empty()).then_some((model, held_out)))
}
