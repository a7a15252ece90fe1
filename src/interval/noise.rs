//! A small boosted model of where errors are larger than their prediction suggests.

use super::Errors;
use super::scale::Terms;
use crate::data::{Dataset, Table, Target};
use crate::kernel::math::sum;
use crate::model::{Impurity, Link};
use crate::{Boosting, Exec, Histogram, Loss, Model, Result, Size, Trees};

/// With fewer rows, trees find more noise than pattern.
pub const LEAST_ROWS: usize = 100;
pub const FOLDS: usize = 2;
/// Rows for the scale that the trees start from, which need only be rough.
const SCALE_ROWS: usize = 512;
/// Sizes count up to this multiple of their mean, so that one wild error draws no splits.
pub const CAP: f64 = 5.0;

/// A model of the logarithm of an error's relative size, and its value for each of the dataset's
/// rows according to the trees that did not see that row.
pub fn fit(table: &Table, data: &Dataset, errors: &Errors, exec: &Exec) -> Result<Option<(Model, Vec<f64>)>> {
    let rows = errors.len();
    if rows < LEAST_ROWS || errors.units() < FOLDS || errors.errors.iter().all(|&error| error == 0.0) {
        return Ok(None);
    }
    let (terms, values) = Terms::new(errors);
    let scale = terms.fit(errors, &values, &(0..rows).step_by(rows.div_ceil(SCALE_ROWS)).collect::<Vec<_>>());
    let size = |(values, &error)| terms.standardize(&scale, values, error);
    let sizes: Vec<f64> = values.chunks_exact(terms.len()).zip(&errors.errors).map(size).collect();
    let (mean, fold_of) = (sum(&sizes) / rows as f64, errors.folds(FOLDS, 0));
    let mut targets = vec![0.0; table.rows()];
    data.rows().iter().zip(sizes).for_each(|(row, size)| targets[row] = (size / mean).min(CAP) + 0.01);
    let boosting = Boosting {
        loss: Loss::Tweedie(1.0),
        rounds: 16,
        learning_rate: 0.2,
        trees: Trees::Histogram(Histogram {
            size: Size { max_depth: None, max_leaves: Some((rows / 500).clamp(3, 8)) },
            min_samples_leaf: (rows / 50).clamp(15, 100),
            max_bins: 31,
            ..Histogram::default()
        }),
        ..Boosting::default()
    };
    let fits = exec.try_map(0..FOLDS, |fold, _| {
        let mut weights = vec![0.0; table.rows()];
        for (place, row) in data.rows().iter().enumerate().filter(|&(place, _)| fold_of[place] != fold) {
            weights[row] = errors.weight(place);
        }
        let others =
            Dataset::with_schema(table, Target::values(targets.clone()), Some(weights), &data.schema, exec)?;
        let model = boosting.fit(&others, exec)?.model;
        Ok((model.sum(&Link::Identity, &data.features, None, exec)?, model))
    })?;
    let unseen_by = |(row, fold): (usize, usize)| fits[fold].0[row] - fits[fold].1.baseline()[0];
    let held_out = data.rows().iter().zip(fold_of).map(unseen_by).collect();
    let mut mean_of_folds = Model::new(data.schema.clone(), Impurity::default(), vec![0.0], Link::Identity);
    for tree in fits.iter().flat_map(|fit| fit.1.trees()) {
        let values = (0..tree.records()).map(|record| tree.values(record)[0] / FOLDS as f64);
        mean_of_folds.push(tree.with_values(values.collect()), None);
    }
    Ok(Some((mean_of_folds, held_out)))
}
