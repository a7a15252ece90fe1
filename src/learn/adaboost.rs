//! AdaBoost: SAMME for classes (Zhu et al. 2009) and R2 for numbers (Drucker 1997).

use crate::data::{Dataset, Labels, Target};
use crate::error::ensure;
use crate::grow::deep::{Ground, Growth, Task, Thresholds, Workspace};
use crate::grow::sample::{Bootstrap, ClassWeights};
use crate::kernel::math::{exp, fold, larger, ln, sum, sum_pairs};
use crate::model::{Link, Tree, likeliest};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result, Size, dispatch};

/// How R2 turns a row's error, as a share of the largest, into its loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowLoss {
    #[default]
    Linear,
    Square,
    Exponential,
}

#[derive(Clone, Debug)]
pub struct AdaBoost {
    pub rounds: usize,
    pub learning_rate: f64,
    pub growth: Growth,
    pub class_weights: ClassWeights,
    pub row_loss: RowLoss,
    pub seed: u64,
}

impl Default for AdaBoost {
    fn default() -> Self {
        let growth = Growth {
            thresholds: Thresholds::All,
            size: Size { max_depth: Some(1), max_leaves: None },
            ..Growth::default()
        };
        Self {
            rounds: 50,
            learning_rate: 1.0,
            growth,
            class_weights: ClassWeights::Equal,
            row_loss: RowLoss::default(),
            seed: 0,
        }
    }
}

pub struct AdaBoosted {
    pub model: Model,
    /// Each tree's say and its weighted error.
    pub weights: Vec<f64>,
    pub errors: Vec<f64>,
}

impl AdaBoost {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<AdaBoosted> {
        ensure!(self.rounds > 0, "AdaBoost needs at least one round.");
        ensure!(
            self.learning_rate > 0.0 && self.learning_rate < 1e300,
            "learning_rate is {}, but must be positive and under 1e300.",
            self.learning_rate
        );
        ensure!(
            data.target.outputs() == 1,
            "y has {} columns, but AdaBoost takes one.",
            data.target.outputs()
        );
        let (ground, rows) = (Ground::new(data, &self.growth, exec)?, data.rows().len());
        let (mut work, mut routers) = (Workspace::new(exec), ground.routers(exec));
        let mut row_weights = data.weights.clone().unwrap_or_else(|| vec![1.0; rows]);
        let (mut draws, mut leaves, mut losses) = (vec![1; rows], Vec::new(), vec![0.0; rows]);
        let (mut trees, mut weights, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        // With K classes, a guess is wrong K - 1 times as often as it is right.
        let guessing_odds = data.target.class_counts().first().map_or(1.0, |&classes| classes as f64 - 1.0);
        for round in 0..self.rounds {
            exec.check()?;
            dispatch!(_ => normalize(&mut row_weights));
            let by_class = self.class_weights.of_rows(&data.target, &draws, Some(&row_weights));
            let mut tree_weights = Some(by_class.as_deref().unwrap_or(&row_weights));
            if let Target::Values(_) = data.target {
                draws = Bootstrap::new(rows, tree_weights.take()).draw(
                    rows,
                    Rng::new(self.seed, Purpose::Bootstrap, round),
                    exec,
                )?;
            }
            let task = Task { weights: tree_weights, shared: true, ..ground.task(&draws) };
            let tree = ground.grow(task, Rng::new(self.seed, Purpose::Features, round), &mut work, exec)?;
            ground.leaves(tree.splits(), &mut routers, &mut leaves, exec);
            let error = dispatch!(_ => {
                self.set_losses(data, &tree, &leaves, &mut losses);
                sum_pairs(&row_weights, &losses, |weight, loss| weight * loss) / sum(&row_weights)
            });
            exec.advance(Some(error));
            if error > 0.0 && error >= guessing_odds / (guessing_odds + 1.0) {
                if trees.is_empty() {
                    ensure!(
                        matches!(data.target, Target::Values(_)),
                        "The first tree is no better than random, so AdaBoost cannot be fit. Use deeper trees."
                    );
                    (trees, weights, errors) = (vec![tree], vec![0.0], vec![1.0]);
                }
                break;
            }
            let say = if error == 0.0 {
                1.0
            } else {
                self.learning_rate * ln(guessing_odds * (1.0 - error) / error)
            };
            trees.push(tree);
            weights.push(say);
            errors.push(error);
            if error == 0.0 {
                break;
            }
            // Shrinking the rows that did well, rather than growing the others, cannot overflow.
            dispatch!(_ => if let Target::Classes(_) = data.target {
                let right = exp(-say);
                row_weights.iter_mut().zip(&losses).for_each(|(weight, &loss)| *weight *= if loss == 0.0 { right } else { 1.0 });
            } else {
                row_weights.iter_mut().zip(&losses).for_each(|(weight, loss)| *weight *= exp(-say * (1.0 - loss)));
            });
        }
        Ok(AdaBoosted { model: combine(data, &ground, trees, &weights), weights, errors })
    }

    /// Each row's loss, from 0 to 1.
    #[inline(always)]
    fn set_losses(&self, data: &Dataset, tree: &Tree, leaves: &[u32], losses: &mut [f64]) {
        let records = (0..tree.records()).map(|record| tree.values(record));
        match &data.target {
            Target::Classes(outputs) => {
                let (Labels { labels, .. }, guesses) =
                    (&outputs[0], records.map(|shares| likeliest(shares) as u32).collect::<Vec<_>>());
                losses
                    .iter_mut()
                    .zip(leaves.iter().zip(labels))
                    .for_each(|(loss, (&leaf, &label))| *loss = f64::from(guesses[leaf as usize] != label));
            }
            Target::Values(outputs) => {
                let guesses: Vec<f64> = records.map(|values| values[0] / data.target_unit).collect();
                losses
                    .iter_mut()
                    .zip(leaves.iter().zip(&outputs[0]))
                    .for_each(|(loss, (&leaf, value))| *loss = (guesses[leaf as usize] - value).abs());
                let largest = larger(fold(losses, |loss| loss, larger), f64::MIN_POSITIVE);
                match self.row_loss {
                    RowLoss::Linear => losses.iter_mut().for_each(|loss| *loss /= largest),
                    RowLoss::Square => {
                        losses.iter_mut().for_each(|loss| *loss = (*loss / largest) * (*loss / largest))
                    }
                    RowLoss::Exponential => {
                        losses.iter_mut().for_each(|loss| *loss = 1.0 - exp(-*loss / largest))
                    }
                }
            }
        }
    }
}

/// Makes the weights sum to 1, with scikit-learn's floor under each.
#[inline(always)]
fn normalize(weights: &mut [f64]) {
    let scale = 1.0 / sum(weights);
    weights.iter_mut().for_each(|weight| *weight = larger(*weight * scale, f64::EPSILON));
}

/// A weighted median of the trees, or a vote whose raw sum is the decision function.
fn combine(data: &Dataset, ground: &Ground, trees: Vec<Tree>, weights: &[f64]) -> Model {
    let (outputs, link) = match data.target.class_counts()[..] {
        [] => (trees.len(), Link::Median(weights.to_vec())),
        [2] => (1, Link::Logistic(1.0)),
        [classes, ..] => (classes, Link::Softmax(1.0 / (classes.max(2) - 1) as f64)),
    };
    let (mut model, total) = (
        Model::new(data.schema.clone(), ground.impurity(&data.target), vec![0.0; outputs], link),
        sum(weights),
    );
    for (tree, say) in trees.into_iter().zip(weights.iter().map(|weight| weight / total)) {
        let classes = tree.width();
        let vote = |guess: usize, class: usize| match classes {
            1 => 0.0,
            2 => say * if guess == 1 { 2.0 } else { -2.0 },
            _ => say * if guess == class { 1.0 } else { -1.0 / (classes - 1) as f64 },
        };
        if let Target::Values(_) = data.target {
            model.push(tree, None);
        } else {
            let guesses = (0..tree.records()).map(|record| likeliest(tree.values(record)));
            model.push(
                tree.with_values(
                    guesses.flat_map(|guess| (0..outputs).map(move |class| vote(guess, class))).collect(),
                ),
                Some(tree),
            );
        }
    }
    model
}
