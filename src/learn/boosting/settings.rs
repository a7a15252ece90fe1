//! What a boosted fit is asked to do.

use super::EarlyStopping;
use crate::data::{Dataset, Schema, Target};
use crate::error::ensure;
use crate::grow::check_signs_for;
use crate::{Growth, Interactions, Loss, Model, Result, Size};

#[derive(Clone, Debug)]
pub struct Boosting {
    pub loss: Loss,
    /// For [`Loss::Quantiles`] on histogram trees, and otherwise empty.
    pub quantiles: Vec<f64>,
    pub rounds: usize,
    pub learning_rate: f64,
    /// The share of the rows that each round's trees are grown on.
    pub subsample: f64,
    pub trees: Trees,
    pub early_stopping: Option<EarlyStopping>,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub enum Trees {
    /// Splits at bin edges, by Newton gain.
    Histogram(Histogram),
    /// Friedman's: a regression tree on the gradients, whose leaves are then set.
    Classic(Growth),
}

/// Penalties are in the units of XGBoost's.
#[derive(Clone, Debug)]
pub struct Histogram {
    pub size: Size,
    pub min_samples_leaf: usize,
    pub min_child_weight: f64,
    pub min_split_gain: f64,
    pub l1: f64,
    pub l2: f64,
    /// The share of the features drawn at each node.
    pub max_features: f64,
    /// For numeric features, not counting the bin for missing values.
    pub max_bins: usize,
    /// Empty, or for each feature whether scores must rise with it (1), fall (-1) or neither.
    pub monotonic: Vec<i8>,
    pub interactions: Interactions,
}

impl Default for Boosting {
    fn default() -> Self {
        let trees = Trees::Histogram(Histogram::default());
        Self {
            loss: Loss::default(),
            quantiles: Vec::new(),
            rounds: 100,
            learning_rate: 0.1,
            subsample: 1.0,
            trees,
            early_stopping: None,
            seed: 0,
        }
    }
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            size: Size { max_depth: None, max_leaves: Some(31) },
            min_samples_leaf: 20,
            min_child_weight: 0.0,
            min_split_gain: 0.0,
            l1: 0.0,
            l2: 0.0,
            max_features: 1.0,
            max_bins: 255,
            monotonic: Vec::new(),
            interactions: Interactions::Any,
        }
    }
}

impl Boosting {
    pub(super) fn check(&self, schema: &Schema, target: &Target) -> Result<()> {
        let not_negative = |name: &str, value: f64| {
            ensure!(
                value >= 0.0 && value.is_finite(),
                "{name} is {value}, but must be finite and not negative."
            );
            Ok(())
        };
        let share = |name: &str, value: f64| {
            ensure!(value > 0.0 && value <= 1.0, "{name} is {value}, but must be in (0, 1].");
            Ok(())
        };
        not_negative("learning_rate", self.learning_rate)?;
        share("subsample", self.subsample)?;
        let Trees::Histogram(trees) = &self.trees else {
            ensure!(self.quantiles.is_empty(), "Classic trees fit one quantile at a time.");
            return Ok(());
        };
        not_negative("l1_regularization", trees.l1)?;
        not_negative("l2_regularization", trees.l2)?;
        not_negative("min_child_weight", trees.min_child_weight)?;
        not_negative("min_split_gain", trees.min_split_gain)?;
        share("max_features", trees.max_features)?;
        ensure!(
            (2..=65_535).contains(&trees.max_bins),
            "max_bins is {}, but must be between 2 and 65535.",
            trees.max_bins
        );
        ensure!(trees.min_samples_leaf > 0, "min_samples_leaf is 0, but must be at least 1.");
        check_signs_for(&trees.monotonic, schema, target)
    }
}

/// The optional parts of a fit. Raw scores and offsets have one value for each output of each row.
#[derive(Default)]
pub struct Extras<'a> {
    /// Added to the raw scores of the table's rows, and not part of the model.
    pub offset: Option<&'a [f64]>,
    /// The scores to start from, instead of the best constant.
    pub baseline: Option<Vec<f64>>,
    /// Rows to stop early on, instead of held-out ones, with their offset. They must have the
    /// training schema.
    pub validation: Option<(&'a Dataset<'a>, Option<&'a [f64]>)>,
    /// A fit to continue, whose schema the data must have.
    pub earlier: Option<(&'a Model, History)>,
    pub hooks: Option<&'a mut dyn Hooks>,
}

/// Scores before the first round and after each: negated mean losses, unless hooks replace
/// them. Classic trees always keep them, and histogram trees only to stop early.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// On the sampled training rows.
    pub train: Vec<f64>,
    pub validation: Vec<f64>,
    /// On the other training rows, with subsampling.
    pub out_of_bag: Vec<f64>,
}

pub struct Boosted {
    pub model: Model,
    pub history: History,
    /// The table's rows that early stopping kept out of training.
    pub held_out: Vec<u32>,
}

/// A caller's own part in each round. It runs on the calling thread.
pub trait Hooks {
    /// For [`Loss::Custom`]: the gradients and then the hessians, not weighted, of these rows
    /// of the table at these raw scores.
    fn derivatives(&mut self, rows: &[u32], raw: Vec<f64>) -> Result<[Vec<f64>; 2]>;

    /// Called whenever the history gains an entry.
    fn review(&mut self, round: &Round) -> Result<Verdict>;
}

pub struct Round<'a> {
    pub model: &'a Model,
    pub history: &'a History,
    /// Gives the table's rows and their raw scores: for training, then for any validation.
    pub raw: &'a dyn Fn() -> Vec<(Vec<u32>, Vec<f64>)>,
}

#[derive(Default)]
pub struct Verdict {
    /// Replaces the latest training score and any validation score. Higher is better.
    pub scores: Vec<f64>,
    pub stop: bool,
}
