//! Boosting's rounds on the rows of this machine.

use super::trees::TreeMaker;
use super::{Boosting, History, Hooks, Round, Rounds, Scores, Verdict, leaves, looks_at_levels};
use crate::model::Tree;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};

pub struct Local<'a, 'hooks, M> {
    settings: &'a Boosting,
    train: Scores<'a>,
    validation: Option<Scores<'a>>,
    maker: M,
    hooks: Option<&'hooks mut dyn Hooks>,
    exec: &'a Exec<'a>,
}

impl<'a, 'hooks, M: TreeMaker> Local<'a, 'hooks, M> {
    /// Puts everything as the fit of `model` left it.
    pub fn start(
        settings: &'a Boosting,
        (train, validation): (Scores<'a>, Option<Scores<'a>>),
        maker: M,
        hooks: Option<&'hooks mut dyn Hooks>,
        model: &Model,
        exec: &'a Exec<'a>,
    ) -> Result<Self> {
        let outputs = train.objective.outputs();
        let mut local = Self { settings, train, validation, maker, hooks, exec };
        for round in (0..model.trees().len() / outputs).filter(|&round| looks_at_levels(round)) {
            if local.maker.weighs_levels() {
                local.train.start(&model.truncated(round * outputs), exec)?;
                local.prepare(round);
                local.train.differentiate(&mut local.hooks, true, exec)?;
                local.weigh_levels()?;
            }
        }
        let mut sides = std::iter::once(&mut local.train).chain(&mut local.validation);
        sides.try_for_each(|scores| scores.start(model, exec))?;
        Ok(local)
    }
}

impl<M: TreeMaker> Rounds for Local<'_, '_, M> {
    /// It also moves the point where Huber's loss turns.
    fn prepare(&mut self, round: usize) {
        self.train.sample(self.settings.subsample, Rng::new(self.settings.seed, Purpose::Subsample, round));
        self.train.objective.delta = leaves::huber_delta(&self.train);
        self.validation
            .iter_mut()
            .for_each(|validation| validation.objective.delta = self.train.objective.delta);
    }

    fn begin_round(&mut self) -> Result<()> {
        self.maker.begin_round(&mut self.train, &mut self.hooks, self.exec)
    }

    fn weigh_levels(&mut self) -> Result<()> {
        self.maker.weigh_levels(&self.train, self.exec)
    }

    fn add_tree(&mut self, output: usize, rng: Rng) -> Result<(Tree, Option<Tree>)> {
        self.maker.add_tree(output, &mut self.train, self.validation.as_mut(), rng, self.exec)
    }

    fn mean_losses(&mut self) -> Result<([f64; 2], Option<f64>)> {
        let validation = self.validation.as_mut().map(|validation| validation.mean_losses(self.exec)[0]);
        Ok((self.train.mean_losses(self.exec), validation))
    }

    fn judge(&mut self, model: &Model, history: &History) -> Result<Verdict> {
        let raw = || {
            let sides = std::iter::once(&self.train).chain(&self.validation);
            sides.map(|scores| (scores.part.rows().to_vec(), scores.raw())).collect()
        };
        let review = |hooks: &mut &mut dyn Hooks| hooks.review(&Round { model, history, raw: &raw });
        self.hooks.as_mut().map_or_else(|| Ok(Verdict::default()), review)
    }
}
