//! Averages of independent trees: random forests, extra trees, bagging, and one tree alone.

use crate::data::Dataset;
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::grow::deep::{Ground, Growth, Task, Workspace};
use crate::grow::sample::{Bootstrap, ClassWeights};
use crate::model::Link;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};

/// A row's draws share a word with its class.
const MAX_DRAWS: usize = (1 << 31) - 1;

/// Which rows each tree gets.
#[derive(Clone, Copy, Debug)]
pub enum Sampling {
    /// Every row, with its weight.
    All,
    /// This many draws, or as many as there are rows, in proportion to weight.
    WithReplacement(Option<usize>),
    /// This many rows, each as likely as any other, with their weights.
    WithoutReplacement(usize),
}

/// Features that a tree is confined to, drawn once for each tree.
#[derive(Clone, Copy, Debug)]
pub struct Subspace {
    pub features: usize,
    pub with_replacement: bool,
}

#[derive(Clone, Debug)]
pub struct Forest {
    pub trees: usize,
    pub growth: Growth,
    pub sampling: Sampling,
    pub subspace: Option<Subspace>,
    pub class_weights: ClassWeights,
    pub seed: u64,
    /// The seeds that the first trees were grown with, where those come from earlier fits.
    pub earlier_seeds: Vec<u64>,
}

impl Default for Forest {
    fn default() -> Self {
        Self {
            trees: 100,
            growth: Growth::default(),
            sampling: Sampling::WithReplacement(None),
            subspace: None,
            class_weights: ClassWeights::Equal,
            seed: 0,
            earlier_seeds: Vec::new(),
        }
    }
}

impl Forest {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Model> {
        self.extend(None, data, exec)
    }

    /// Adds trees to an `earlier` forest, whose schema `data` must have, up to `self.trees`.
    pub fn extend(&self, earlier: Option<&Model>, data: &Dataset, exec: &Exec) -> Result<Model> {
        ensure!(self.trees > 0, "A forest needs at least one tree.");
        let sampler = self.sampler(data.rows().len(), data.weights.as_deref())?;
        let ground = Ground::new(data, &self.growth, exec)?;
        let empty = || {
            Model::new(
                data.schema.clone(),
                ground.impurity(&data.target),
                vec![0.0; data.target.width()],
                Link::Mean,
            )
        };
        let mut model = earlier.cloned().unwrap_or_else(empty);
        ensure!(
            model.baseline().len() == data.target.width(),
            "y must have the outputs and classes of the earlier fit."
        );
        let (new_trees, workspaces) = (model.trees().len()..self.trees, PerWorker::new(exec));
        let shared = new_trees.len() == 1;
        let trees = exec.try_map(new_trees, |tree, worker| {
            let draws = sampler.draws(tree, exec)?;
            let mut features = self.features(tree, data.schema.features());
            features.iter_mut().for_each(Vec::dedup);
            let own =
                data.weights.as_deref().filter(|_| !matches!(self.sampling, Sampling::WithReplacement(_)));
            let by_class = self.class_weights.of_rows(&data.target, &draws, own);
            let weight_unit = if own.is_some() { data.weight_unit } else { 1.0 };
            let task = Task {
                weights: by_class.as_deref().or(own),
                weight_unit,
                features: features.as_deref(),
                shared,
                ..ground.task(&draws)
            };
            let grown = workspaces.with(
                worker,
                || Workspace::new(exec),
                |work| ground.grow(task, self.rng(Purpose::Features, tree), work, exec),
            );
            exec.advance(None);
            grown
        })?;
        trees.into_iter().for_each(|tree| model.push(tree, None));
        Ok(model)
    }

    fn rng(&self, purpose: Purpose, tree: usize) -> Rng {
        Rng::new(self.earlier_seeds.get(tree).copied().unwrap_or(self.seed), purpose, tree)
    }

    /// A tree's subspace of `count` features, in order.
    pub fn features(&self, tree: usize, count: usize) -> Option<Vec<u32>> {
        let (Subspace { features, with_replacement }, mut rng) =
            (self.subspace?, self.rng(Purpose::Subspace, tree));
        let mut all: Vec<u32> = (0..count as u32).collect();
        let draw = |place| if with_replacement { rng.below(count) as u32 } else { rng.draw(&mut all, place) };
        let mut drawn: Vec<u32> = (0..features.clamp(1, count)).map(draw).collect();
        drawn.sort_unstable();
        Some(drawn)
    }

    /// Draws trees' rows from `rows` rows of positive weight.
    pub fn sampler(&self, rows: usize, weights: Option<&[f64]>) -> Result<Sampler<'_>> {
        match self.sampling {
            Sampling::WithReplacement(Some(draws)) => {
                ensure!(
                    (1..=MAX_DRAWS).contains(&draws),
                    "max_samples asks for {draws} draws, but must give between 1 and {MAX_DRAWS}."
                );
            }
            Sampling::WithoutReplacement(draws) => {
                ensure!(
                    (1..=rows).contains(&draws),
                    "max_samples={draws} must be <= n_samples={rows} to be able to sample without replacement."
                );
            }
            _ => {}
        }
        Ok(Sampler {
            forest: self,
            rows,
            bootstrap: Bootstrap::new(
                rows,
                weights.filter(|_| matches!(self.sampling, Sampling::WithReplacement(_))),
            ),
        })
    }

    /// For each row of the table, the mean prediction of the trees that did not draw it, or
    /// NaN if all did. `model` must be what these settings fitted to `data`.
    pub fn out_of_bag(&self, model: &Model, data: &Dataset, exec: &Exec) -> Result<Vec<f64>> {
        let (sampler, rows) =
            (self.sampler(data.rows().len(), data.weights.as_deref())?, data.features.rows());
        let in_bag = exec.try_map(0..model.trees().len(), |tree, _| {
            let mut bits = vec![0u64; rows.div_ceil(64)];
            data.rows()
                .iter()
                .zip(sampler.draws(tree, exec)?)
                .for_each(|(row, draws)| bits[row / 64] |= u64::from(draws > 0) << (row % 64));
            Ok(bits)
        })?;
        let is_out = |tree: usize, row: usize| in_bag[tree][row / 64] >> (row % 64) & 1 == 0;
        let mut sums = model.sum(&Link::Identity, &data.features, Some(&is_out), exec)?;
        for (row, sums) in sums.chunks_mut(model.baseline().len()).enumerate() {
            let trees = (0..in_bag.len()).filter(|&tree| is_out(tree, row)).count();
            sums.iter_mut().for_each(|sum| *sum /= trees as f64);
        }
        Ok(sums)
    }
}

pub struct Sampler<'a> {
    forest: &'a Forest,
    rows: usize,
    bootstrap: Bootstrap,
}

impl Sampler<'_> {
    /// How many times a tree draws each row.
    pub fn draws(&self, tree: usize, exec: &Exec) -> Result<Vec<u32>> {
        let mut rng = self.forest.rng(Purpose::Bootstrap, tree);
        match self.forest.sampling {
            Sampling::All => Ok(vec![1; self.rows]),
            Sampling::WithReplacement(draws) => self.bootstrap.draw(draws.unwrap_or(self.rows), rng, exec),
            Sampling::WithoutReplacement(draws) => {
                Ok(rng.choose(draws, self.rows).into_iter().map(u32::from).collect())
            }
        }
    }
}
