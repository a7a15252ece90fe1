//! Fitted models as plain immutable data, and prediction.
//!
//! Invariants: nothing here knows about training. Every path adds trees in their order, so a
//! row gets the same bits alone, in any batch and at any thread count.

mod deep;
mod link;
mod shallow;
mod tree;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

pub use crate::kernel::walk::{Child, Rule, Splits, Test};
pub use link::Link;
pub(crate) use link::{logistic, softmax};
pub(crate) use tree::Leaves;
pub use tree::{Support, Tree};

use crate::data::{Features, Rows, Schema, Table, Unseen};
use crate::error::ensure;
use crate::{Exec, Result};
use shallow::Shallow;

/// A sum of trees over a schema.
#[derive(Serialize, Deserialize)]
pub struct Model {
    schema: Schema,
    /// The trees take turns at the raw outputs: each adds to the next `width` of them.
    trees: Vec<Tree>,
    baseline: Vec<f64>,
    link: Link,
    #[serde(skip)]
    shallow: OnceLock<Option<Shallow>>,
}

/// `width` values for each row, end to end.
#[derive(Debug, PartialEq)]
pub struct Prediction {
    pub values: Vec<f64>,
    pub width: usize,
    pub unseen: Vec<Unseen>,
}

impl Model {
    pub(crate) fn new(schema: Schema, trees: Vec<Tree>, baseline: Vec<f64>, link: Link) -> Self {
        Self { schema, trees, baseline, link, shallow: OnceLock::new() }
    }

    /// Checks what prediction relies on, for a model that came from outside.
    pub(crate) fn check(&self) -> Result<()> {
        let outputs = self.baseline.len();
        ensure!(outputs > 0 && (self.link != Link::Logistic || outputs == 1), "it has {outputs} outputs");
        for tree in &self.trees {
            tree.check()?;
            ensure!(
                tree.width() == self.trees[0].width() && outputs.is_multiple_of(tree.width()),
                "its trees do not fit its outputs"
            );
            ensure!(
                tree.splits().features() <= self.schema.features(),
                "a tree tests a feature that the schema lacks"
            );
        }
        Ok(())
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    pub fn link(&self) -> Link {
        self.link
    }

    /// The raw outputs before any tree is added.
    pub fn baseline(&self) -> &[f64] {
        &self.baseline
    }

    /// Predicted values, or the probability of each class.
    pub fn predict(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.predict_with(self.link, table, exec)
    }

    /// The sums before the link: log-odds, for a boosted classifier.
    pub fn predict_raw(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.predict_with(Link::Identity, table, exec)
    }

    fn predict_with(&self, link: Link, table: &Table, exec: &Exec) -> Result<Prediction> {
        let features = self.schema.bind(table, &Rows::Range(0..table.rows()), exec)?;
        let width = link.width(self.baseline.len());
        let mut values = vec![0.0; table.rows() * width];
        let finish =
            |raw: &mut [f64], out: &mut [f64]| link.apply(raw, self.baseline.len(), self.trees.len(), out);
        let output = Output { values: &mut values, width, finish: &finish };
        let by_block = features.sparse().is_none() && table.rows() >= shallow::WORTHWHILE_ROWS;
        match by_block.then(|| self.shallow.get_or_init(|| Shallow::new(self)).as_ref()).flatten() {
            Some(shallow) => shallow.predict(&self.baseline, &features, output, exec)?,
            None => deep::predict(&self.trees, &self.baseline, &features, None, output, exec)?,
        }
        Ok(Prediction { values, width, unseen: features.unseen().to_vec() })
    }

    /// For each row, the raw sums of only those trees for which `counts(tree, row)` holds.
    pub(crate) fn sum_where(
        &self,
        features: &Features,
        counts: &deep::Filter,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let width = self.baseline.len();
        let mut values = vec![0.0; features.rows() * width];
        let output = Output { values: &mut values, width, finish: &|raw, out| out.copy_from_slice(raw) };
        deep::predict(&self.trees, &self.baseline, features, Some(counts), output, exec)?;
        Ok(values)
    }
}

/// Turns some rows' raw sums, which it may overwrite, into their part of the output.
type Finish<'a> = dyn Fn(&mut [f64], &mut [f64]) + Sync + 'a;

/// Where a predictor's results go, a block of rows at a time.
struct Output<'a> {
    values: &'a mut [f64],
    width: usize,
    finish: &'a Finish<'a>,
}
