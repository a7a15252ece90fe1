//! Gradient boosting on histograms.

mod scores;
mod stopping;

use crate::data::bins::{Binning, Bins};
use crate::data::{Dataset, Rows, Target, select};
use crate::error::ensure;
use crate::grow::Size;
use crate::grow::binned::{Grower, Rules};
use crate::loss::Objective;
use crate::model::{Leaves, Support};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Loss, Model, Result};
use scores::Scores;
pub use stopping::{EarlyStopping, Validation};

/// A leaf needs this much hessian, as a share of the mean weight.
const MIN_HESSIAN: f64 = 1e-3;

#[derive(Clone, Debug)]
pub struct Boosting {
    pub loss: Loss,
    pub rounds: usize,
    pub learning_rate: f64,
    pub size: Size,
    pub min_samples_leaf: usize,
    pub l2: f64,
    /// The share of the features drawn at each node.
    pub max_features: f64,
    /// For numeric features, not counting the bin for missing values.
    pub max_bins: usize,
    pub early_stopping: Option<EarlyStopping>,
    pub seed: u64,
}

impl Default for Boosting {
    fn default() -> Self {
        Self {
            loss: Loss::default(),
            rounds: 100,
            learning_rate: 0.1,
            size: Size { max_depth: None, max_leaves: Some(31) },
            min_samples_leaf: 20,
            l2: 0.0,
            max_features: 1.0,
            max_bins: 255,
            early_stopping: None,
            seed: 0,
        }
    }
}

pub struct Boosted {
    pub model: Model,
    /// With early stopping, the negated mean loss before the first round and after each.
    pub train_scores: Vec<f64>,
    pub validation_scores: Vec<f64>,
}

/// Some of a dataset's rows, with their own targets and weights.
struct Part {
    rows: Vec<u32>,
    target: Target,
    weights: Option<Vec<f64>>,
}

impl Part {
    fn new(data: &Dataset, places: &[u32]) -> Self {
        let rows = places.iter().map(|&place| data.rows().get(place as usize) as u32).collect();
        Self {
            rows,
            target: data.target.select(places),
            weights: data.weights.as_ref().map(|weights| select(weights, places)),
        }
    }
}

impl Boosting {
    fn check(&self) -> Result<()> {
        ensure!(
            self.learning_rate > 0.0 && self.learning_rate.is_finite(),
            "learning_rate is {}, but must be positive.",
            self.learning_rate
        );
        ensure!(
            self.l2 >= 0.0 && self.l2.is_finite(),
            "l2_regularization is {}, but must be finite and not negative.",
            self.l2
        );
        ensure!(
            self.max_features > 0.0 && self.max_features <= 1.0,
            "max_features is {}, but must be in (0, 1].",
            self.max_features
        );
        ensure!(
            (2..=65_535).contains(&self.max_bins),
            "max_bins is {}, but must be between 2 and 65535.",
            self.max_bins
        );
        ensure!(self.min_samples_leaf > 0, "min_samples_leaf is 0, but must be at least 1.");
        Ok(())
    }

    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Boosted> {
        self.check()?;
        let held_out =
            self.early_stopping.as_ref().map_or(Ok(None), |stopping| stopping.split(data, self.seed))?;
        let parts = held_out.map(|places| places.map(|places| Part::new(data, &places)));
        let (rows, target, weights) = match &parts {
            Some([train, _]) => (Rows::List(&train.rows), &train.target, train.weights.as_deref()),
            None => (data.rows(), &data.target, data.weights.as_deref()),
        };
        let objective = Objective::new(self.loss, target, weights)?;
        let binning = Binning { max_bins: self.max_bins, least_rows: self.min_samples_leaf, seed: self.seed };
        let bins = Bins::fit(&data.features, &data.schema, rows, weights, binning, exec)?;
        let baseline = objective.baseline();
        let mut train = Scores::new(objective, &bins, &baseline, true, exec);
        let validation_bins = parts
            .as_ref()
            .map(|[_, part]| bins.like(&data.features, Rows::List(&part.rows), exec))
            .transpose()?;
        let mut validation = match parts.as_ref().zip(validation_bins.as_ref()) {
            Some(([_, part], bins)) => Some(Scores::new(
                Objective::new(self.loss, &part.target, part.weights.as_deref())?,
                bins,
                &baseline,
                false,
                exec,
            )),
            None => None,
        };
        let rules = Rules {
            size: self.size,
            min_samples_leaf: self.min_samples_leaf,
            min_hessian: MIN_HESSIAN * train.mean_weight(),
            l2: self.l2 / data.weight_unit,
            max_features: (self.max_features * data.schema.features() as f64).ceil() as usize,
        };
        let (grower, mut memory) = Grower::new(&bins, &data.schema, weights, rules, exec)?;

        let (mut trees, mut train_scores, mut validation_scores) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0.. {
            exec.check()?;
            if let Some(stopping) = &self.early_stopping {
                let unit = data.target_unit * data.target_unit;
                train_scores.push(-train.mean_loss(exec) * unit);
                validation_scores
                    .extend(validation.as_mut().map(|validation| -validation.mean_loss(exec) * unit));
                if stopping.has_stalled(if validation.is_some() { &validation_scores } else { &train_scores })
                {
                    break;
                }
            }
            if round == self.rounds {
                break;
            }
            let extents = train.differentiate(exec)?;
            // Levels may stand out only once stronger effects are fitted, so they get further looks.
            if round == 0 || (round.is_power_of_two() && round.ilog2() % 2 == 0 && round > 1) {
                grower.weigh_levels(&train.shards, &mut memory, exec)?;
            }
            for (output, extent) in extents.iter().enumerate() {
                let rng = Rng::new(self.seed, Purpose::Features, trees.len());
                let (splits, sums) =
                    grower.grow(&mut train.shards, &mut memory, output, extent, rng, exec)?;
                let step = if splits.is_empty() { 0.0 } else { -self.learning_rate };
                let values: Vec<f64> =
                    sums.iter().map(|leaf| step * leaf.gradient / (leaf.hessian + rules.l2)).collect();
                train.add(output, &values, exec);
                if let Some(validation) = &mut validation {
                    validation.replay(&splits, output, &values, exec);
                }
                let mut leaves = Leaves::new(1);
                for (leaf, value) in sums.iter().zip(values) {
                    leaves.push(
                        &[value * data.target_unit],
                        Support {
                            rows: leaf.rows as u32,
                            weight: leaf.weight * data.weight_unit,
                            impurity: 0.0,
                        },
                    );
                }
                trees.push(leaves.finish(splits));
            }
        }
        let baseline = baseline.iter().map(|score| score * data.target_unit).collect();
        Ok(Boosted {
            model: Model::new(data.schema.clone(), trees, baseline, objective.link()),
            train_scores,
            validation_scores,
        })
    }
}
