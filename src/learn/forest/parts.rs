//! A forest grown in parts, which need not be in one process.

use std::ops::Range;

use super::{Forest, NO_LOOK, check_draws};
use crate::data::Dataset;
use crate::error::ensure;
use crate::model::Link;
use crate::{Exec, Model, Result};

impl Forest {
    /// Some of the trees that [`Forest::fit`] would grow.
    pub fn fit_part(&self, trees: Range<usize>, data: &Dataset, exec: &Exec) -> Result<Model> {
        ensure!(!trees.is_empty() && trees.end <= self.trees, "The forest has no trees {trees:?}.");
        let sampler = self.sampler(data.rows().len(), data.weights.as_deref())?;
        Ok(self.grow(trees, self.trees == 1, data, |tree| sampler.draws(tree, exec), NO_LOOK, exec)?.0)
    }

    /// One tree, whose rows were drawn elsewhere: each row of `data`, so many times.
    pub fn fit_drawn(&self, tree: usize, draws: &[u32], data: &Dataset, exec: &Exec) -> Result<Model> {
        let total: u64 = draws.iter().copied().map(u64::from).sum();
        ensure!(draws.len() == data.rows().len(), "A tree needs a number of draws for each row.");
        check_draws(total as usize)?;
        Ok(self.grow(tree..tree + 1, true, data, |_| Ok(draws.to_vec()), NO_LOOK, exec)?.0)
    }

    /// The trees of `first` and then those of the `others`, which must have been given its schema.
    pub fn join<'a>(first: &Model, others: impl IntoIterator<Item = &'a Model>) -> Result<Model> {
        let shape = |model: &Model| (model.schema().features(), model.baseline().len());
        let mut model = first.clone();
        for other in others {
            ensure!(
                [first, other].iter().all(|part| *part.link() == Link::Mean) && shape(first) == shape(other),
                "Only parts of one forest can be joined."
            );
            other.trees().iter().for_each(|tree| model.push(tree.clone(), None));
        }
        Ok(model)
    }
}
