//! Looking inside a model: its trees one by one, their leaves, and what they split on.

use std::sync::Arc;

use super::{Link, Model, Nodes, Prediction, Tree};
use crate::data::Table;
use crate::error::ensure;
use crate::{Exec, Result};

impl Model {
    pub(super) fn fitted_trees(&self) -> &[Arc<Tree>] {
        if self.members.is_empty() { &self.trees } else { &self.members }
    }

    pub fn impurity(&self) -> &super::Impurity {
        &self.impurity
    }

    /// A model of one tree alone, with the same schema.
    pub(crate) fn of_tree(&self, tree: impl Into<Arc<Tree>>) -> Self {
        let tree = tree.into();
        let mut model =
            Self::new(self.schema.clone(), self.impurity.clone(), vec![0.0; tree.width()], Link::Identity);
        model.push(tree, None);
        model
    }

    /// One tree as it was fitted. Given `features`, it takes a table of just those columns.
    pub fn member(&self, index: usize, features: Option<&[usize]>) -> Result<Self> {
        ensure!(
            index < self.trees.len(),
            "The model has {} trees, so there is no tree {index}.",
            self.trees.len()
        );
        let tree = &self.fitted_trees()[index];
        let Some(features) = features else { return Ok(self.of_tree(tree.clone())) };
        let places: rustc_hash::FxHashMap<usize, usize> = features.iter().copied().zip(0..).collect();
        let mut used = (0..tree.splits().len()).map(|split| tree.splits().feature(split));
        ensure!(
            used.all(|feature| places.contains_key(&feature)),
            "Tree {index} uses other features than these."
        );
        Ok(Self {
            schema: Arc::new(self.schema.select(features)),
            ..self.of_tree(tree.with_features(|feature| places[&feature]))
        })
    }

    pub fn nodes(&self, tree: usize) -> Nodes<'_> {
        Nodes::new(&self.fitted_trees()[tree], &self.impurity)
    }

    /// For each row, the node number of its leaf in each tree.
    pub fn leaves(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        ensure!(!self.trees.is_empty(), "The model has no trees, and so no leaves.");
        let numbered = exec.try_map(&self.trees, |tree, _| Ok(Arc::new(tree.numbered())))?;
        self.side_by_side(numbered).predict_raw(table, exec)
    }

    /// Each feature's gain, summed over the trees. Given `weights`, each tree's gains are first
    /// scaled to add up to its weight.
    pub fn importances(&self, weights: Option<&[f64]>, exec: &Exec) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; self.schema.features()];
        for batch in (0..self.trees.len()).collect::<Vec<_>>().chunks(4 * exec.threads()) {
            let by_tree = exec.try_map(batch, |&index, _| {
                let tree = &self.fitted_trees()[index];
                let stored = tree
                    .gains
                    .iter()
                    .enumerate()
                    .take(tree.splits().len())
                    .map(|(split, &gain)| (tree.splits().feature(split), gain));
                Ok::<Vec<_>, _>(if tree.gains.is_empty() {
                    self.nodes(index).gains().collect()
                } else {
                    stored.collect()
                })
            })?;
            for (gains, &index) in by_tree.iter().zip(batch) {
                let total: f64 = gains.iter().map(|gain| gain.1).sum();
                let scale = weights
                    .and_then(|weights| weights.get(index))
                    .filter(|_| total > 0.0)
                    .map_or(1.0, |weight| weight / total);
                gains.iter().for_each(|&(feature, gain)| totals[feature] += scale * gain);
            }
        }
        Ok(totals)
    }
}
