//! Gradient boosting: one loop, for histogram trees and for classic ones.

mod leaves;
mod part;
mod scores;
mod settings;
mod stopping;
mod trees;

use crate::data::Dataset;
use crate::error::ensure;
use crate::model::Impurity;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};
use part::Part;
use scores::Scores;
pub use settings::{Boosted, Boosting, Extras, Histogram, History, Hooks, Round, Trees, Verdict};
pub use stopping::{EarlyStopping, Validation};
use trees::{Binned, Classic, TreeMaker};

impl Boosting {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Boosted> {
        self.fit_with(data, Extras::default(), exec)
    }

    pub fn fit_with(&self, data: &Dataset, extras: Extras, exec: &Exec) -> Result<Boosted> {
        self.check(data)?;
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
        let mut fit = Fit {
            settings: self,
            train: scores(&train)?,
            validation: validation.as_ref().map(scores).transpose()?,
            hooks,
            exec,
        };
        let (model, history) = match earlier {
            Some((model, history)) => {
                ensure!(
                    *model.link() == fit.train.objective.link(),
                    "A warm start cannot change to a loss whose raw scores mean something else. Fit afresh."
                );
                (model.clone(), history)
            }
            None => (fit.first_model(data, baseline)?, History::default()),
        };
        match &self.trees {
            Trees::Histogram(trees) => {
                let bins = trees::bin(trees, &train, validation.as_ref(), self.seed, exec)?;
                let maker = Binned::new(trees, self.learning_rate, &bins, &fit.train, exec)?;
                fit.boost(maker, model, history)
            }
            Trees::Classic(growth) => {
                ensure!(
                    validation.as_ref().is_none_or(|part| std::ptr::eq(part.data, data)),
                    "Classic trees stop early only on held-out rows."
                );
                fit.boost(Classic::new(growth, self.learning_rate, data, exec)?, model, history)
            }
        }
    }
}

struct Fit<'a, 'hooks> {
    settings: &'a Boosting,
    train: Scores<'a>,
    validation: Option<Scores<'a>>,
    hooks: Option<&'hooks mut dyn Hooks>,
    exec: &'a Exec<'a>,
}

/// Levels may stand out only once stronger effects are fitted, so they get further looks.
fn looks_at_levels(round: usize) -> bool {
    round.is_power_of_two() && round.ilog2().is_multiple_of(2) && round > 1
}

impl Fit<'_, '_> {
    fn first_model(&mut self, data: &Dataset, baseline: Option<Vec<f64>>) -> Result<Model> {
        let baseline = baseline.map_or_else(|| leaves::best_constant(&mut self.train, self.exec), Ok)?;
        Ok(Model::new(data.schema.clone(), Impurity::default(), baseline, self.train.objective.link()))
    }

    fn boost(mut self, mut maker: impl TreeMaker, mut model: Model, mut history: History) -> Result<Boosted> {
        let (outputs, exec) = (self.train.objective.outputs(), self.exec);
        let first = model.trees().len() / outputs;
        for round in
            (0..first).filter(|&round| looks_at_levels(round) && maker.weighs_levels()).collect::<Vec<_>>()
        {
            self.train.start(&model.truncated(round * outputs), exec)?;
            self.prepare(round);
            self.train.differentiate(&mut self.hooks, true, exec)?;
            maker.weigh_levels(&self.train, exec)?;
        }
        std::iter::once(&mut self.train)
            .chain(&mut self.validation)
            .try_for_each(|scores| scores.start(&model, exec))?;
        for round in first..self.settings.rounds {
            exec.check()?;
            self.prepare(round);
            if round == first && history.train.is_empty() {
                self.review(&model, &mut history)?;
            } else if round == first && self.settings.subsample < 1.0 && history.out_of_bag.is_empty() {
                history.out_of_bag.push(-self.train.mean_losses(exec)[1]);
            }
            maker.begin_round(&mut self.train, &mut self.hooks, exec)?;
            if looks_at_levels(round) {
                maker.weigh_levels(&self.train, exec)?;
            }
            for output in 0..outputs {
                let rng = Rng::new(self.settings.seed, Purpose::Features, round * outputs + output);
                let (tree, member) =
                    maker.add_tree(output, &mut self.train, self.validation.as_mut(), rng, exec)?;
                model.push(tree, member);
            }
            // By then a hook that was to stop the fit soon would have.
            if (round - first) * outputs >= 1024
                && (round - first).is_power_of_two()
                && self.settings.early_stopping.is_none()
            {
                model.trees()[round * outputs]
                    .ensure_room_for((self.settings.rounds - round - 1).saturating_mul(outputs))?;
            }
            let stop = self.review(&model, &mut history)?;
            let shown = history.validation.last().or(history.train.last()).map(|score| -score);
            exec.advance(shown.or_else(|| exec.is_watched().then(|| self.train.mean_losses(exec)[0])));
            if stop {
                break;
            }
        }
        let own_rows = self.validation.filter(|held| std::ptr::eq(held.part.data, self.train.part.data));
        Ok(Boosted {
            model,
            history,
            held_out: own_rows.map_or(Vec::new(), |held| held.part.rows().to_vec()),
        })
    }

    /// Draws the round's rows, and moves the point where Huber's loss turns.
    fn prepare(&mut self, round: usize) {
        self.train.sample(self.settings.subsample, Rng::new(self.settings.seed, Purpose::Subsample, round));
        self.train.objective.delta = leaves::huber_delta(&self.train);
        self.validation
            .iter_mut()
            .for_each(|validation| validation.objective.delta = self.train.objective.delta);
    }

    /// Adds to the history, and says whether to stop.
    fn review(&mut self, model: &Model, history: &mut History) -> Result<bool> {
        let (stopping, is_classic) =
            (self.settings.early_stopping, matches!(self.settings.trees, Trees::Classic(_)));
        if stopping.is_none() && !is_classic {
            return Ok(false);
        }
        let [sampled, others] = self.train.mean_losses(self.exec);
        history.train.push(-sampled);
        history.out_of_bag.extend((self.settings.subsample < 1.0).then_some(-others));
        history
            .validation
            .extend(self.validation.as_mut().map(|validation| -validation.mean_losses(self.exec)[0]));
        let raw = || {
            [Some(&self.train), self.validation.as_ref()]
                .into_iter()
                .flatten()
                .map(|scores| (scores.part.rows().to_vec(), scores.raw()))
                .collect()
        };
        let verdict = self.hooks.as_mut().map_or_else(
            || Ok(Verdict::default()),
            |hooks| hooks.review(&Round { model, history, raw: &raw }),
        )?;
        for (scores, score) in [&mut history.train, &mut history.validation].into_iter().zip(verdict.scores) {
            scores.last_mut().into_iter().for_each(|latest| *latest = score);
        }
        let judged = if self.validation.is_some() { &history.validation } else { &history.train };
        Ok(verdict.stop
            || stopping.is_some_and(|stopping| {
                if is_classic { stopping.has_fallen(judged) } else { stopping.has_stalled(judged) }
            }))
    }
}
