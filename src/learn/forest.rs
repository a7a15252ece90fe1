//! Random forests.

use crate::data::Dataset;
use crate::error::ensure;
use crate::exec::PerWorker;
use crate::grow::deep::{Ground, Growth, Workspace};
use crate::model::Link;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};

/// A row's draws share a word with its class.
const MAX_DRAWS: usize = (1 << 31) - 1;

#[derive(Clone, Debug)]
pub struct Forest {
    pub trees: usize,
    pub growth: Growth,
    /// Each tree draws rows with replacement, in proportion to their weights. Otherwise it
    /// takes every row, with its weight.
    pub bootstrap: bool,
    /// How many rows a bootstrap draws; None for as many as there are.
    pub draws: Option<usize>,
    pub seed: u64,
}

impl Default for Forest {
    fn default() -> Self {
        Self { trees: 100, growth: Growth::default(), bootstrap: true, draws: None, seed: 0 }
    }
}

impl Forest {
    pub fn fit(&self, data: &Dataset, exec: &Exec) -> Result<Model> {
        ensure!(self.trees > 0, "A forest needs at least one tree.");
        let bootstrap = Bootstrap::new(self, data)?;
        let ground = Ground::new(data, self.growth, exec)?;
        let weights = (!self.bootstrap)
            .then(|| data.weights.as_deref().map(|weights| (weights, data.weight_unit)))
            .flatten();
        let workspaces = PerWorker::new(exec);
        let trees = exec.try_map(0..self.trees, |tree, worker| {
            let draws = if self.bootstrap { bootstrap.draw(tree, exec)? } else { vec![1; data.rows().len()] };
            let rng = Rng::new(self.seed, Purpose::Features, tree);
            workspaces.with(worker, Workspace::default, |work| ground.grow(&draws, weights, rng, work, exec))
        })?;
        Ok(Model::new(data.schema.clone(), trees, vec![0.0; data.target.width()], Link::Mean))
    }

    /// For each row of the table, the mean prediction of the trees that did not draw it, or
    /// NaN if all did. `model` must be what these settings fitted to `data`.
    pub fn out_of_bag(&self, model: &Model, data: &Dataset, exec: &Exec) -> Result<Vec<f64>> {
        ensure!(self.bootstrap, "Out-of-bag estimation is only available if bootstrap=True.");
        let (bootstrap, rows) = (Bootstrap::new(self, data)?, data.features.rows());
        let in_bag = exec.try_map(0..model.trees().len(), |tree, _| {
            let mut bits = vec![0u64; rows.div_ceil(64)];
            data.rows()
                .iter()
                .zip(bootstrap.draw(tree, exec)?)
                .for_each(|(row, draws)| bits[row / 64] |= u64::from(draws > 0) << (row % 64));
            Ok(bits)
        })?;
        let is_out = |tree: usize, row: usize| in_bag[tree][row / 64] >> (row % 64) & 1 == 0;
        let mut sums = model.sum_where(&data.features, &is_out, exec)?;
        for (row, sums) in sums.chunks_mut(model.baseline().len()).enumerate() {
            let trees = (0..in_bag.len()).filter(|&tree| is_out(tree, row)).count();
            sums.iter_mut().for_each(|sum| *sum /= trees as f64);
        }
        Ok(sums)
    }
}

struct Bootstrap {
    seed: u64,
    rows: usize,
    draws: usize,
    /// With unequal weights: their running sum, scaled to end at `rows`, and for each whole
    /// number the first row that ends beyond it.
    weighted: Option<(Vec<f64>, Vec<u32>)>,
}

impl Bootstrap {
    fn new(forest: &Forest, data: &Dataset) -> Result<Self> {
        let rows = data.rows().len();
        let draws = forest.draws.unwrap_or(rows);
        ensure!(
            (1..=MAX_DRAWS).contains(&draws),
            "max_samples asks for {draws} draws, but must give between 1 and {MAX_DRAWS}."
        );
        let unequal =
            data.weights.as_deref().filter(|weights| weights.iter().any(|&weight| weight != weights[0]));
        let weighted = unequal.map(|weights| {
            let (mut running, total) = (0.0, weights.iter().sum::<f64>());
            let mut ends: Vec<f64> = weights
                .iter()
                .map(|weight| {
                    running += weight;
                    running / total * rows as f64
                })
                .collect();
            ends[rows - 1] = f64::INFINITY;
            let firsts =
                (0..=rows).map(|whole| ends.partition_point(|&end| end <= whole as f64) as u32).collect();
            (ends, firsts)
        });
        Ok(Self { seed: forest.seed, rows, draws, weighted })
    }

    /// How many times a tree draws each row.
    fn draw(&self, tree: usize, exec: &Exec) -> Result<Vec<u32>> {
        const CHECK_EVERY: usize = 1 << 20;
        let (mut rng, mut counts) = (Rng::new(self.seed, Purpose::Bootstrap, tree), vec![0; self.rows]);
        for done in (0..self.draws).step_by(CHECK_EVERY) {
            exec.check()?;
            for _ in done..self.draws.min(done + CHECK_EVERY) {
                let row = match &self.weighted {
                    None => rng.below(self.rows),
                    Some((ends, firsts)) => {
                        let point = rng.unit() * self.rows as f64;
                        let first = firsts[point as usize] as usize;
                        first + ends[first..].iter().take_while(|&&end| end <= point).count()
                    }
                };
                counts[row] += 1;
            }
        }
        Ok(counts)
    }
}
