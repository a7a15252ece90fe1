//! AdaBoost: SAMME for classes (Zhu et al. 2009) and R2 for numbers (Drucker 1997).

use std::ops::Range;

use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::grow::deep::{Ground, Growth, Task, Thresholds, is_scalar};
use crate::grow::sample::{Bootstrap, ClassWeights};
use crate::grow::series::Series;
use crate::kernel::math::{exp, fold, larger, ln, sum, sum_pairs};
use crate::loss::BLOCK;
use crate::model::{Link, Tree, likeliest};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result, Size};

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
        let rows = data.rows().len();
        let mut series = Series::new(Ground::new(data, &self.growth, exec)?, is_scalar(&data.target), exec)?;
        let mut row_weights = data.weights.clone().unwrap_or_else(|| vec![1.0; rows]);
        let (mut draws, mut total) = (vec![1; rows], sum(&row_weights));
        let (mut trees, mut weights, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        // With K classes, a guess is wrong K - 1 times as often as it is right.
        let guessing_odds = data.target.class_counts().first().map_or(1.0, |&classes| classes as f64 - 1.0);
        for round in 0..self.rounds {
            exec.check()?;
            let block_weights = series.by_block(
                &mut row_weights,
                exec,
                #[inline(always)]
                |_, weights| normalize(weights, total),
            );
            total = sum(&block_weights);
            let by_class = self.class_weights.of_rows(&data.target, &draws, Some(&row_weights));
            let mut tree_weights = Some(by_class.as_deref().unwrap_or(&row_weights));
            if let Target::Values(_) = data.target {
                let rng = Rng::new(self.seed, Purpose::Bootstrap, round);
                resample(&series, (&row_weights, &block_weights), rng, &mut draws, exec)?;
                tree_weights = None;
            }
            let task = Task { weights: tree_weights, ..series.ground.task(&draws) };
            let tree = series.grow(task, Rng::new(self.seed, Purpose::Features, round), exec)?;
            let mut judge = Judge::new(data, &tree, &series, self.row_loss);
            judge.find_largest(&mut row_weights, exec);
            let weighted = series.by_block(
                &mut row_weights,
                exec,
                #[inline(always)]
                |rows, weights| sum_pairs(weights, &judge.losses(rows), |weight, loss| weight * loss),
            );
            let error = sum(&weighted) / total;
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
            total = sum(&series.by_block(
                &mut row_weights,
                exec,
                #[inline(always)]
                |rows, weights| {
                    let (losses, right) = (judge.losses(rows), exp(-say));
                    let rows = weights.iter_mut().zip(&losses);
                    match data.target {
                        Target::Classes(_) => {
                            rows.for_each(|(weight, &loss)| *weight *= if loss == 0.0 { right } else { 1.0 })
                        }
                        Target::Values(_) => {
                            rows.for_each(|(weight, loss)| *weight *= exp(-say * (1.0 - loss)))
                        }
                    }
                    sum(weights)
                },
            ));
        }
        Ok(AdaBoosted { model: combine(data, &series.ground, trees, &weights), weights, errors })
    }
}

/// How wrong the latest tree is about each row.
struct Judge<'a> {
    target: &'a Target,
    series: &'a Series<'a>,
    row_loss: RowLoss,
    /// Each leaf record's class or value.
    guesses: Vec<f64>,
    largest_error: f64,
}

impl<'a> Judge<'a> {
    fn new(data: &'a Dataset, tree: &Tree, series: &'a Series<'a>, row_loss: RowLoss) -> Self {
        let guess = |record| match data.target {
            Target::Classes(_) => likeliest(tree.values(record)) as f64,
            Target::Values(_) => tree.values(record)[0] / data.target_unit,
        };
        let guesses = (0..tree.records()).map(guess).collect();
        Self { target: &data.target, series, row_loss, guesses, largest_error: 1.0 }
    }

    fn find_largest(&mut self, row_weights: &mut [f64], exec: &Exec) {
        if let Target::Values(_) = self.target {
            let by_block = self.series.by_block(
                row_weights,
                exec,
                #[inline(always)]
                |rows, _| fold(&self.errors(rows), |error| error, larger),
            );
            self.largest_error = by_block.into_iter().fold(f64::MIN_POSITIVE, larger);
        }
    }

    /// For a block of rows, followed by zeros.
    #[inline(always)]
    fn errors(&self, rows: Range<usize>) -> [f64; BLOCK] {
        let mut errors = [0.0; BLOCK];
        for (error, &leaf) in errors.iter_mut().zip(self.series.leaves(rows.clone())) {
            *error = self.guesses[leaf as usize];
        }
        match self.target {
            Target::Classes(outputs) => errors
                .iter_mut()
                .zip(&outputs[0].labels[rows])
                .for_each(|(error, &label)| *error = f64::from(*error != f64::from(label as i32))),
            Target::Values(outputs) => errors
                .iter_mut()
                .zip(&outputs[0][rows])
                .for_each(|(error, value)| *error = (*error - value).abs()),
        }
        errors
    }

    /// Each row's loss, from 0 to 1.
    #[inline(always)]
    fn losses(&self, rows: Range<usize>) -> [f64; BLOCK] {
        let (count, mut errors, largest) = (rows.len(), self.errors(rows), self.largest_error);
        let losses = errors[..count].iter_mut();
        match (self.target, self.row_loss) {
            (Target::Classes(_), _) => {}
            (_, RowLoss::Linear) => losses.for_each(|loss| *loss /= largest),
            (_, RowLoss::Square) => losses.for_each(|loss| *loss = (*loss / largest) * (*loss / largest)),
            (_, RowLoss::Exponential) => losses.for_each(|loss| *loss = 1.0 - exp(-*loss / largest)),
        }
        errors
    }
}

/// Draws as many rows as there are, in proportion to weight: first how many from each block, so
/// that threads can then draw within the blocks.
fn resample(
    series: &Series,
    (weights, block_weights): (&[f64], &[f64]),
    mut rng: Rng,
    draws: &mut [u32],
    exec: &Exec,
) -> Result<()> {
    let (mut left, mut later, mut counts) = (draws.len() as u64, 0.0, vec![0; block_weights.len()]);
    let shares = block_weights.iter().rev().map(|weight| {
        later += weight;
        weight / later
    });
    for (count, share) in counts.iter_mut().zip(shares.collect::<Vec<_>>().into_iter().rev()) {
        *count = rng.binomial(left, share);
        left -= *count;
    }
    let seed = rng.bits();
    let drawn = series.by_block(draws, exec, |rows, draws| {
        let (block, bootstrap) = (rows.start / BLOCK, Bootstrap::new(rows.len(), Some(&weights[rows])));
        draws.copy_from_slice(&bootstrap.draw(
            counts[block] as usize,
            Rng::new(seed, Purpose::Bootstrap, block),
            exec,
        )?);
        Ok(())
    });
    drawn.into_iter().collect()
}

/// Divides weights by their `total`, with scikit-learn's floor under each, and sums them again.
#[inline(always)]
fn normalize(weights: &mut [f64], total: f64) -> f64 {
    let scale = 1.0 / total;
    weights.iter_mut().for_each(|weight| *weight = larger(*weight * scale, f64::EPSILON));
    sum(weights)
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
