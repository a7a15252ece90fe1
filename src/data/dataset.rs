//! Checked training data.
//!
//! Invariants: rows of weight 0 are gone. Weights and numeric targets are rescaled by powers
//! of two, which is exact, so that no learner depends on their units.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Agreement, Features, Rows, Schema, Table};
use crate::error::ensure;
use crate::kernel::math::{scale_under, sum};
use crate::kernel::splits::MAX_FEATURES;
use crate::{Exec, Result, room};

/// A histogram cell keeps a count and a weight in one word, which bounds the training rows.
pub const MAX_ROWS: usize = 1 << 28;
pub const MAX_CLASSES: usize = 1 << 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Labels {
    /// Each under `classes`.
    pub labels: Vec<u32>,
    pub classes: usize,
}

/// What to predict: one entry for each output, each with a value for every row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Values(Vec<Vec<f64>>),
    Classes(Vec<Labels>),
}

impl Target {
    pub fn values(values: Vec<f64>) -> Self {
        Self::Values(vec![values])
    }

    pub fn classes(labels: Vec<u32>, classes: usize) -> Self {
        Self::Classes(vec![Labels { labels, classes }])
    }

    pub fn outputs(&self) -> usize {
        match self {
            Self::Values(outputs) => outputs.len(),
            Self::Classes(outputs) => outputs.len(),
        }
    }

    /// The numbers that a row's prediction has: one for each output, or for each class of each.
    pub fn width(&self) -> usize {
        match self {
            Self::Values(outputs) => outputs.len(),
            Self::Classes(outputs) => outputs.iter().map(|output| output.classes).sum(),
        }
    }

    /// The number of classes of each output; none for values.
    pub fn class_counts(&self) -> Vec<usize> {
        match self {
            Self::Values(_) => Vec::new(),
            Self::Classes(outputs) => outputs.iter().map(|output| output.classes).collect(),
        }
    }

    pub(super) fn check(&self, rows: usize) -> Result<()> {
        ensure!(self.outputs() > 0, "y has no columns.");
        let same_length = |len: usize| {
            ensure!(len == rows, "X has {rows} rows but y has {len}. Give one target for each row.");
            Ok(())
        };
        match self {
            Self::Values(outputs) => outputs.iter().try_for_each(|values| {
                same_length(values.len())?;
                let bad = values.iter().position(|value| !value.is_finite());
                bad.map_or(Ok(()), |row| {
                    let message = format!(
                        "y contains {} (first at row {row}). Replace those values or drop the rows.",
                        values[row]
                    );
                    Err(crate::Error::Invalid(message))
                })
            }),
            Self::Classes(outputs) => outputs.iter().try_for_each(|Labels { labels, classes }| {
                ensure!(
                    *classes <= MAX_CLASSES,
                    "y has {classes} classes, and the limit is {MAX_CLASSES}. If it is a quantity, use a regressor."
                );
                let highest = labels.iter().copied().fold(0, u32::max) as usize;
                ensure!(
                    highest < *classes,
                    "y has label {highest}, but labels must be under {classes}, the number of classes."
                );
                same_length(labels.len())
            }),
        }
    }

    pub(crate) fn select(&self, rows: &[u32]) -> Self {
        match self {
            Self::Values(outputs) => {
                Self::Values(outputs.iter().map(|values| select(values, rows)).collect())
            }
            Self::Classes(outputs) => {
                let select = |output: &Labels| Labels {
                    labels: select(&output.labels, rows),
                    classes: output.classes,
                };
                Self::Classes(outputs.iter().map(select).collect())
            }
        }
    }
}

pub(crate) fn select<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

pub struct Dataset<'a> {
    pub(crate) schema: Arc<Schema>,
    pub(crate) features: Features<'a>,
    /// The table's rows of positive weight, unless that is all of them.
    present: Option<Vec<u32>>,
    pub(crate) target: Target,
    pub(crate) weights: Option<Vec<f64>>,
    /// Multiplying by these restores the user's units.
    pub(crate) target_unit: f64,
    pub(crate) weight_unit: f64,
}

impl<'a> Dataset<'a> {
    /// `categorical` lists columns to treat as categories besides the text and category ones.
    pub fn new(
        table: &'a Table<'a>,
        target: Target,
        weights: Option<Vec<f64>>,
        categorical: &[usize],
        exec: &Exec,
    ) -> Result<Self> {
        Self::build(table, target, weights, None, exec, |rows| {
            Schema::infer(table, rows, categorical, exec).map(Arc::new)
        })
    }

    /// Reads `table` by the schema of an earlier fit.
    pub fn with_schema(
        table: &'a Table<'a>,
        target: Target,
        weights: Option<Vec<f64>>,
        schema: &Arc<Schema>,
        exec: &Exec,
    ) -> Result<Self> {
        Self::build(table, target, weights, None, exec, |_| Ok(schema.clone()))
    }

    /// Reads one partition with the schema and the units of the whole table.
    pub fn agreed(
        table: &'a Table<'a>,
        target: Target,
        weights: Option<Vec<f64>>,
        agreement: &Agreement,
        exec: &Exec,
    ) -> Result<Self> {
        Self::build(table, target, weights, Some(agreement.sizes), exec, |_| Ok(agreement.schema.clone()))
    }

    fn build(
        table: &'a Table<'a>,
        mut target: Target,
        mut weights: Option<Vec<f64>>,
        sizes: Option<Sizes>,
        exec: &Exec,
        schema: impl FnOnce(&Rows) -> Result<Arc<Schema>>,
    ) -> Result<Self> {
        let (rows, columns) = (table.rows(), table.columns());
        ensure!(
            rows > 0 && columns > 0,
            "X has {rows} rows and {columns} columns, but needs at least one of each."
        );
        ensure!(
            rows <= MAX_ROWS,
            "X has {rows} rows, and the limit for training is {MAX_ROWS}. Train on a sample."
        );
        target.check(rows)?;
        ensure!(
            columns <= MAX_FEATURES,
            "X has {columns} columns, and the limit is {MAX_FEATURES}. Drop or hash some."
        );
        let least_bytes = 32.0 * (rows as f64 * target.outputs() as f64 + columns as f64);
        room::ensure(least_bytes, || format!("Fitting {rows} rows of {columns} columns"))?;
        let present = drop_weightless(&mut target, &mut weights, rows)?;
        let sizes = sizes.unwrap_or_else(|| Sizes::of(&target, weights.as_deref()));
        let (weight_unit, target_unit) = (sizes.weight_unit(), sizes.target_unit());
        let (weight_scale, target_scale) = (1.0 / weight_unit, 1.0 / target_unit);
        weights.take_if(|_| !sizes.is_weighted());
        weights
            .iter_mut()
            .flatten()
            .for_each(|weight| *weight = (*weight * weight_scale).max(f64::MIN_POSITIVE));
        if let Target::Values(outputs) = &mut target {
            outputs.iter_mut().flatten().for_each(|value| *value *= target_scale);
        }
        let active = present.as_deref().map_or(Rows::Range(0..rows), Rows::List);
        let schema = schema(&active)?;
        let features = schema.bind(table, &active, exec)?;
        Ok(Self { schema, features, present, target, weights, target_unit, weight_unit })
    }

    /// The table's rows that have weight. Learners number rows by their place here.
    pub fn rows(&self) -> Rows<'_> {
        self.present.as_deref().map_or(Rows::Range(0..self.features.rows()), Rows::List)
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn features(&self) -> &Features<'a> {
        &self.features
    }
}

fn check_weights(weights: &[f64], rows: usize) -> Result<()> {
    ensure!(
        weights.len() == rows,
        "X has {rows} rows but sample_weight has {}. Give one weight for each row.",
        weights.len()
    );
    for (row, weight) in weights.iter().enumerate() {
        ensure!(
            weight.is_finite() && *weight >= 0.0,
            "sample_weight contains {weight} (first at row {row}), but weights must be finite and not negative. \
             Use 0 to leave a row out."
        );
    }
    ensure!(
        weights.iter().any(|&weight| weight > 0.0),
        "Every sample_weight is zero. At least one weight must be non-zero."
    );
    ensure!(sum(weights).is_finite(), "sample_weight adds up to more than a float holds. Scale it down.");
    Ok(())
}

/// Checks the weights, and returns the rows that are left unless that is all of them.
pub(super) fn drop_weightless(
    target: &mut Target,
    weights: &mut Option<Vec<f64>>,
    rows: usize,
) -> Result<Option<Vec<u32>>> {
    let Some(weights) = weights else { return Ok(None) };
    check_weights(weights, rows)?;
    Ok(weights.contains(&0.0).then(|| {
        let kept: Vec<u32> = (0..rows as u32).filter(|&row| weights[row as usize] > 0.0).collect();
        (*target, *weights) = (target.select(&kept), select(weights, &kept));
        kept
    }))
}

/// The extremes that set a dataset's units, which bring the largest of each into `[1, 2)`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sizes {
    lightest: f64,
    heaviest: f64,
    largest_target: f64,
}

impl Sizes {
    pub(super) fn of(target: &Target, weights: Option<&[f64]>) -> Self {
        let values = if let Target::Values(outputs) = target { &outputs[..] } else { &[] };
        let weights = || weights.unwrap_or(&[1.0]).iter().copied();
        Self {
            lightest: weights().fold(f64::INFINITY, f64::min),
            heaviest: weights().fold(0.0, f64::max),
            largest_target: values.iter().flatten().fold(0.0, |largest, value| value.abs().max(largest)),
        }
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self {
            lightest: self.lightest.min(other.lightest),
            heaviest: self.heaviest.max(other.heaviest),
            largest_target: self.largest_target.max(other.largest_target),
        }
    }

    pub fn weight_unit(&self) -> f64 {
        1.0 / scale_under(self.heaviest, 1)
    }

    pub fn target_unit(&self) -> f64 {
        if self.largest_target > 0.0 { 1.0 / scale_under(self.largest_target, 1) } else { 1.0 }
    }

    /// Whether any weight differs from the unit.
    pub fn is_weighted(&self) -> bool {
        [self.lightest, self.heaviest] != [self.weight_unit(); 2]
    }
}
