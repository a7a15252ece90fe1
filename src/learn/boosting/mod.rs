//! Gradient boosting: one loop, for histogram trees and classic ones, on one machine or many.

pub mod cluster;
mod leaves;
mod local;
mod part;
mod scores;
mod settings;
mod stopping;
mod trees;

use crate::data::Dataset;
use crate::error::ensure;
use crate::model::{Impurity, Tree};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};
use local::Local;
use part::Part;
use scores::Scores;
pub use settings::{Boosted, Boosting, Extras, Histogram, History, Hooks, Round, Trees, Verdict};
pub use stopping::{EarlyStopping, Holding, Validation};
use trees::{Binned, Classic};

/// The rows of a fit and their scores, wherever they are.
trait Rounds {
    /// Draws the round's rows.
    fn prepare(&mut self, round: usize);

    /// Differentiates the loss.
    fn begin_round(&mut self) -> Result<()>;

    /// Raises the trust in columns whose levels explain the gradients.
    fn weigh_levels(&mut self) -> Result<()>;

    /// Grows one output's tree and adds it to the scores. Returns it as it adds to the model,
    /// and as it was fitted if that is worth keeping.
    fn add_tree(&mut self, output: usize, rng: Rng) -> Result<(Tree, Option<Tree>)>;

    /// The mean loss of the sampled training rows and of the others, and of any validation rows.
    fn mean_losses(&mut self) -> Result<([f64; 2], Option<f64>)>;

    /// What the caller's hooks say.
    fn judge(&mut self, _model: &Model, _history: &History) -> Result<Verdict> {
        Ok(Verdict::default())
    }
}

/// Levels may stand out only once stronger effects are fitted, so they get further looks.
fn looks_at_levels(round: usize) -> bool {
    round.is_power_of_two() && round.ilog2().is_multiple_of(2) && round > 1
}

impl Boosting {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Boosted> {
        self.fit_with(data, Extras::default(), exec)
    }

    pub fn fit_with(&self, data: &Dataset, extras: Extras, exec: &Exec) -> Result<Boosted> {
        self.check(&data.schema, &data.target)?;
        let Extras { offset, baseline, validation, earlier, hooks } = extras;
        let held_out = match (&self.early_stopping, validation) {
            (Some(stopping), None) => stopping.split(data, self.seed)?,
            _ => None,
        };
        let (train, validation) = match held_out {
            Some([train, held]) => (Part::some(data, offset, train), Some(Part::some(data, offset, held))),
            None => (Part::whole(data, offset), validation.map(|(data, offset)| Part::whole(data, offset))),
        };
        let units = self.loss.units(data.target_unit);
        let scores = |part| Scores::new(part, (self.loss, &self.quantiles), units, exec);
        let mut sides = (scores(&train)?, validation.as_ref().map(scores).transpose()?);
        let link = sides.0.objective.link();
        let (mut model, mut history) = match earlier {
            Some((model, history)) => {
                ensure!(
                    *model.link() == link,
                    "A warm start cannot change to a loss whose raw scores mean something else. Fit afresh."
                );
                (model.clone(), history)
            }
            None => {
                let baseline = baseline.map_or_else(|| leaves::best_constant(&mut sides.0, exec), Ok)?;
                (Model::new(data.schema.clone(), Impurity::default(), baseline, link), History::default())
            }
        };
        let own_rows = validation.as_ref().filter(|part| std::ptr::eq(part.data, data));
        match &self.trees {
            Trees::Histogram(trees) => {
                let bins = trees::bin(trees, &train, validation.as_ref(), self.seed, exec)?;
                let maker = Binned::new(trees, self.learning_rate, &bins, &sides.0, exec)?;
                let mut rounds = Local::start(self, sides, maker, hooks, &model, exec)?;
                self.boost(&mut rounds, &mut model, &mut history, exec)?;
            }
            Trees::Classic(growth) => {
                ensure!(
                    validation.is_some() == own_rows.is_some(),
                    "Classic trees stop early only on held-out rows."
                );
                let maker = Classic::new(growth, self.learning_rate, data, exec)?;
                let mut rounds = Local::start(self, sides, maker, hooks, &model, exec)?;
                self.boost(&mut rounds, &mut model, &mut history, exec)?;
            }
        }
        Ok(Boosted { model, history, held_out: own_rows.map_or(Vec::new(), |part| part.rows().to_vec()) })
    }

    fn boost(
        &self,
        rounds: &mut dyn Rounds,
        model: &mut Model,
        history: &mut History,
        exec: &Exec,
    ) -> Result<()> {
        let outputs = model.baseline().len();
        let first = model.trees().len() / outputs;
        for round in first..self.rounds {
            exec.check()?;
            rounds.prepare(round);
            if round == first && history.train.is_empty() {
                self.review(rounds, model, history)?;
            } else if round == first && self.subsample < 1.0 && history.out_of_bag.is_empty() {
                history.out_of_bag.push(-rounds.mean_losses()?.0[1]);
            }
            rounds.begin_round()?;
            if looks_at_levels(round) {
                rounds.weigh_levels()?;
            }
            for output in 0..outputs {
                let rng = Rng::new(self.seed, Purpose::Features, round * outputs + output);
                let (tree, member) = rounds.add_tree(output, rng)?;
                model.push(tree, member);
            }
            // By then a hook that was to stop the fit soon would have.
            if (round - first) * outputs >= 1024
                && (round - first).is_power_of_two()
                && self.early_stopping.is_none()
            {
                model.trees()[round * outputs]
                    .ensure_room_for((self.rounds - round - 1).saturating_mul(outputs))?;
            }
            let stop = self.review(rounds, model, history)?;
            exec.advance(match history.validation.last().or(history.train.last()) {
                None if exec.is_watched() => Some(rounds.mean_losses()?.0[0]),
                score => score.map(|score| -score),
            });
            if stop {
                break;
            }
        }
        Ok(())
    }

    /// Adds to the history, and says whether to stop.
    fn review(&self, rounds: &mut dyn Rounds, model: &Model, history: &mut History) -> Result<bool> {
        let (stopping, is_classic) = (self.early_stopping, matches!(self.trees, Trees::Classic(_)));
        if stopping.is_none() && !is_classic {
            return Ok(false);
        }
        let ([sampled, others], validation) = rounds.mean_losses()?;
        history.train.push(-sampled);
        history.out_of_bag.extend((self.subsample < 1.0).then_some(-others));
        history.validation.extend(validation.map(|loss| -loss));
        let verdict = rounds.judge(model, history)?;
        for (scores, score) in [&mut history.train, &mut history.validation].into_iter().zip(verdict.scores) {
            scores.last_mut().into_iter().for_each(|latest| *latest = score);
        }
        let judged = if validation.is_some() { &history.validation } else { &history.train };
        Ok(verdict.stop
            || stopping.is_some_and(|stopping| {
                if is_classic { stopping.has_fallen(judged) } else { stopping.has_stalled(judged) }
            }))
    }
}
