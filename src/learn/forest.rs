//! Averages of independent trees: random forests, extra trees, bagging, and one tree alone.

mod parts;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::data::Dataset;
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::grow::deep::{Ground, Growth, Task, Workspace};
use crate::grow::sample::{Bootstrap, ClassWeights, Pools, Resampling};
use crate::model::{Link, Tree};
use crate::rng::{Purpose, Rng};
use crate::{Error, Exec, Model, Result, room};

/// A row's draws share a word with its class.
const MAX_DRAWS: usize = (1 << 31) - 1;

const NO_LOOK: Option<fn(&Tree, &[u32], usize)> = None;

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
    /// Changes what [`Sampling::WithReplacement`] draws, and how many by default.
    pub resampling: Option<Resampling>,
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
            resampling: None,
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
        Ok(self.extend_and_look(earlier, data, NO_LOOK, exec)?.0)
    }

    /// Also shows `look` each tree while it is still in the cache, with its draws and the worker.
    pub(crate) fn extend_and_look<R: Send>(
        &self,
        earlier: Option<&Model>,
        data: &Dataset,
        look: Option<impl Fn(&Tree, &[u32], usize) -> R + Sync>,
        exec: &Exec,
    ) -> Result<(Model, Vec<R>)> {
        ensure!(self.trees > 0, "A forest needs at least one tree.");
        let sampler = self.sampler(data.rows().len(), data.weights.as_deref())?;
        let draws = |tree| sampler.draws(tree, exec);
        let Some(earlier) = earlier else {
            return self.grow(0..self.trees, self.trees == 1, data, draws, look, exec);
        };
        ensure!(
            earlier.baseline().len() == data.target.width(),
            "y must have the outputs and classes of the earlier fit."
        );
        let mut seen = match &look {
            Some(look) => exec.try_map(earlier.trees().iter().enumerate(), |(index, tree), worker| {
                Ok(look(tree, &draws(index)?, worker))
            })?,
            None => Vec::new(),
        };
        let new_trees = earlier.trees().len()..self.trees;
        if new_trees.is_empty() {
            return Ok((earlier.clone(), seen));
        }
        let shared = new_trees.len() == 1;
        let (added, looked) = self.grow(new_trees, shared, data, draws, look, exec)?;
        seen.extend(looked);
        Ok((Self::join(earlier, [&added])?, seen))
    }

    /// A model of just these trees. `draws` tells how many times a tree draws each row. A tree that is
    /// `shared` among threads has its leaves in another order.
    fn grow<R: Send>(
        &self,
        trees: Range<usize>,
        shared: bool,
        data: &Dataset,
        draws: impl Fn(usize) -> Result<Vec<u32>> + Sync,
        look: Option<impl Fn(&Tree, &[u32], usize) -> R + Sync>,
        exec: &Exec,
    ) -> Result<(Model, Vec<R>)> {
        let (ground, workspaces) = (Ground::for_forest(data, &self.growth, exec)?, PerWorker::new(exec));
        let (count, finished) = (trees.len(), AtomicUsize::new(0));
        self.ensure_room_for_classes(data, count)?;
        let trees = exec.try_map(trees, |tree, worker| {
            let draws = draws(tree)?;
            let mut features = self.features(tree, data.schema.features());
            features.iter_mut().for_each(Vec::dedup);
            let own = data.weights.as_deref().filter(|_| !self.draws_by_weight());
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
            )?;
            let done = finished.fetch_add(1, Relaxed);
            if done.is_multiple_of(8) {
                grown.ensure_room_for(count.saturating_sub(done + exec.threads()))?;
            }
            exec.advance(None);
            Ok((look.as_ref().map(|look| look(&grown, &draws, worker)), grown))
        })?;
        let (baseline, mut seen) = (vec![0.0; data.target.width()], Vec::new());
        let mut model = Model::new(data.schema.clone(), ground.impurity(&data.target), baseline, Link::Mean);
        for (looked, tree) in trees {
            seen.extend(looked);
            model.push(tree, None);
        }
        Ok((model, seen))
    }

    /// A full tree has a leaf for most classes, and each leaf a share for every class.
    fn ensure_room_for_classes(&self, data: &Dataset, trees: usize) -> Result<()> {
        let (Growth { size, min_samples_leaf, min_samples_split, .. }, classes) =
            (&self.growth, data.target.class_counts());
        let drawn = match self.sampling {
            Sampling::WithReplacement(Some(draws)) | Sampling::WithoutReplacement(draws) => draws,
            _ => data.rows().len(),
        };
        let Growth { min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha, .. } = self.growth;
        if min_weight_fraction_leaf + min_impurity_decrease + ccp_alpha > 0.0 {
            return Ok(());
        }
        let commonest = classes.iter().copied().max().unwrap_or(0);
        let leaves = size
            .most_leaves()
            .min(commonest / 2)
            .min(drawn / 2 / *min_samples_leaf.max(min_samples_split).max(&1));
        let bytes = 8.0 * data.target.width() as f64 * leaves as f64 * trees as f64;
        room::ensure(bytes, || {
            format!("Growing {trees} trees for {commonest} classes (if y is a quantity, use a regressor)")
        })
    }

    /// Whether weights act through the draws, and so not within a tree.
    pub fn draws_by_weight(&self) -> bool {
        matches!(self.sampling, Sampling::WithReplacement(_))
            && self.resampling.as_ref().is_none_or(|resampling| resampling.groups.is_empty())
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
            Sampling::WithReplacement(Some(draws)) => check_draws(draws)?,
            Sampling::WithoutReplacement(draws) => {
                ensure!(
                    (1..=rows).contains(&draws),
                    "max_samples={draws} must be <= n_samples={rows} to be able to sample without replacement."
                );
            }
            _ => {}
        }
        let pools = match (&self.resampling, self.sampling) {
            (Some(resampling), Sampling::WithReplacement(draws)) => {
                Some(resampling.pools((rows, weights), draws, MAX_DRAWS)?)
            }
            (Some(_), _) => return Err(Error::Invalid("Groups and balance need a bootstrap.".into())),
            (None, _) => None,
        };
        let bootstrap = Bootstrap::new(rows, weights.filter(|_| self.draws_by_weight() && pools.is_none()));
        Ok(Sampler { forest: self, rows, bootstrap, pools })
    }

    /// For each row of the table, the mean prediction of the trees that did not draw it, or
    /// NaN if all did. `model` must be what these settings fitted to `data`.
    pub fn out_of_bag(&self, model: &Model, data: &Dataset, exec: &Exec) -> Result<Vec<f64>> {
        let (sampler, rows) =
            (self.sampler(data.rows().len(), data.weights.as_deref())?, data.features.rows());
        let weightless_groups = self.resampling.iter().flat_map(|resampling| &resampling.weightless_groups);
        let present = data.rows();
        let mut present = present.iter().peekable();
        let weightless = (0..rows).filter(|row| present.next_if_eq(row).is_none());
        let weightless: Vec<(&u32, usize)> = weightless_groups.zip(weightless).collect();
        let in_bag = exec.try_map(0..model.trees().len(), |tree, _| {
            let mut bits = vec![0u64; rows.div_ceil(64)];
            let mut mark = |(row, draws): (usize, u32)| bits[row / 64] |= u64::from(draws > 0) << (row % 64);
            let of_units = sampler.draws_of_units(tree, exec)?;
            // A row of weight 0 is out of bag only if the rest of its group is.
            for &(&group, row) in &weightless {
                mark((row, of_units.get(group as usize).copied().unwrap_or(0)));
            }
            data.rows().iter().zip(sampler.of_rows(of_units)).for_each(mark);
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

fn check_draws(draws: usize) -> Result<()> {
    ensure!(
        (1..=MAX_DRAWS).contains(&draws),
        "max_samples asks for {draws} draws, but must give between 1 and {MAX_DRAWS}."
    );
    Ok(())
}

pub struct Sampler<'a> {
    forest: &'a Forest,
    rows: usize,
    bootstrap: Bootstrap,
    pools: Option<Pools<'a>>,
}

impl Sampler<'_> {
    /// How many times a tree draws each row. With groups, a row has its group's draws.
    pub fn draws(&self, tree: usize, exec: &Exec) -> Result<Vec<u32>> {
        Ok(self.of_rows(self.draws_of_units(tree, exec)?))
    }

    fn of_rows(&self, of_units: Vec<u32>) -> Vec<u32> {
        match &self.pools {
            Some(pools) => pools.of_rows(of_units),
            None => of_units,
        }
    }

    /// Units are groups if there are any, and otherwise rows.
    fn draws_of_units(&self, tree: usize, exec: &Exec) -> Result<Vec<u32>> {
        let mut rng = self.forest.rng(Purpose::Bootstrap, tree);
        if let Some(pools) = &self.pools {
            return pools.draw(rng, exec);
        }
        match self.forest.sampling {
            Sampling::All => Ok(vec![1; self.rows]),
            Sampling::WithReplacement(draws) => self.bootstrap.draw(draws.unwrap_or(self.rows), rng, exec),
            Sampling::WithoutReplacement(draws) => {
                Ok(rng.choose(draws, self.rows).into_iter().map(u32::from).collect())
            }
        }
    }
}
