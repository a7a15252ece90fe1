//! Fitted models as plain immutable data, and prediction.
//!
//! Invariants: nothing here knows about training. Every path adds trees in their order, so a
//! row gets the same bits alone, in any batch and at any thread count.

mod criterion;
mod deep;
mod dependence;
mod inspect;
mod linear;
mod link;
mod nodes;
mod permutation;
pub mod posterior;
mod regions;
mod shallow;
mod shap;
mod tree;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use crate::kernel::splits::{Child, Rule, Splits, Test};
pub(crate) use criterion::likeliest;
pub use criterion::{Criterion, Impurity};
pub use dependence::Dependence;
pub(crate) use linear::check_offset;
pub use linear::{Coefficients, Linear, Query};
pub use link::Link;
pub(crate) use link::{logistic, shares, softmax};
pub use nodes::Nodes;
pub use permutation::{Permutation, Rises};
pub use regions::Additive;
pub use shap::{Attributions, Explainer};
pub(crate) use tree::Leaves;
pub use tree::{Support, Tree};

use crate::data::{Features, Rows, Schema, Table, Unseen};
use crate::error::ensure;
use crate::{Exec, Result, Saved, room};
use shallow::Shallow;

/// A sum of trees over a schema. Clones share their trees.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    schema: Arc<Schema>,
    /// The trees take turns at the raw outputs: each adds to the next `width` of them.
    trees: Vec<Arc<Tree>>,
    /// Each tree as it was fitted, where that is not what it adds: before it became a vote,
    /// say. Otherwise empty.
    members: Vec<Arc<Tree>>,
    impurity: Impurity,
    baseline: Vec<f64>,
    link: Link,
    #[serde(skip)]
    shallow: Arc<OnceLock<Option<Shallow>>>,
}

/// `width` values for each row, end to end.
#[derive(Debug, PartialEq)]
pub struct Prediction {
    pub values: Vec<f64>,
    pub width: usize,
    pub unseen: Vec<Unseen>,
}

impl Model {
    /// A model with no trees yet.
    pub(crate) fn new(schema: Arc<Schema>, impurity: Impurity, baseline: Vec<f64>, link: Link) -> Self {
        Self {
            schema,
            trees: Vec::new(),
            members: Vec::new(),
            impurity,
            baseline,
            link,
            shallow: Arc::default(),
        }
    }

    pub(crate) fn push(&mut self, tree: impl Into<Arc<Tree>>, member: Option<Tree>) {
        self.trees.push(tree.into());
        self.members.extend(member.map(Arc::new));
        self.shallow = Arc::default();
    }

    /// The model as it was with its first `trees` trees.
    pub(crate) fn truncated(&self, trees: usize) -> Self {
        let first = |all: &[Arc<Tree>]| all.iter().take(trees).cloned().collect();
        Self {
            trees: first(&self.trees),
            members: first(&self.members),
            shallow: Arc::default(),
            ..self.clone()
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// The raw outputs before any tree is added.
    pub fn baseline(&self) -> &[f64] {
        &self.baseline
    }

    /// Predicted values, or the probability of each class.
    pub fn predict(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.predict_with(&self.link, table, exec)
    }

    /// The sums before the link: log-odds, for a boosted classifier.
    pub fn predict_raw(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.predict_with(&Link::Identity, table, exec)
    }

    /// Applies the link to rows of `outputs` raw sums.
    pub fn respond(&self, raw: &[f64], outputs: usize) -> Result<Vec<f64>> {
        let expected = self.baseline.len();
        let fits =
            outputs == expected || (matches!(self.link, Link::Median(_)) && (1..expected).contains(&outputs));
        ensure!(fits, "The model has {expected} raw outputs, but {outputs} were given.");
        let mut out = vec![0.0; raw.len() / outputs * self.link.width(outputs)];
        self.link.apply(raw, outputs, self.trees.len(), &mut out);
        Ok(out)
    }

    /// What each of some trees adds to each row, side by side.
    pub fn contributions(&self, table: &Table, trees: Range<usize>, exec: &Exec) -> Result<Prediction> {
        ensure!(!trees.is_empty() && trees.end <= self.trees.len(), "The model has no trees {trees:?}.");
        self.side_by_side(self.trees[trees].to_vec()).predict_raw(table, exec)
    }

    fn side_by_side(&self, trees: Vec<Arc<Tree>>) -> Self {
        let baseline = vec![0.0; trees.iter().map(|tree| tree.width()).sum()];
        Self { trees, ..Self::new(self.schema.clone(), Impurity::default(), baseline, Link::Identity) }
    }

    fn predict_with(&self, link: &Link, table: &Table, exec: &Exec) -> Result<Prediction> {
        let features = self.schema.bind(table, &Rows::Range(0..table.rows()), exec)?;
        let values = self.sum(link, &features, None, exec)?;
        Ok(Prediction { values, width: link.width(self.baseline.len()), unseen: features.unseen().to_vec() })
    }

    /// Sums the trees for every row, or only those for which `filter(tree, row)` holds.
    pub(crate) fn sum(
        &self,
        link: &Link,
        features: &Features,
        filter: Option<&deep::Filter>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let width = link.width(self.baseline.len());
        let mut values = room::results(features.rows(), width)?;
        let finish =
            |raw: &[f64], out: &mut [f64]| link.apply(raw, self.baseline.len(), self.trees.len(), out);
        let output = Output { values: &mut values, width, finish: &finish };
        let may_block = filter.is_none() && features.rows() >= shallow::WORTHWHILE_ROWS;
        let shallow = may_block.then(|| self.shallow.get_or_init(|| Shallow::new(self)).as_ref()).flatten();
        match shallow.filter(|shallow| shallow.beats_walking(features)) {
            Some(shallow) => shallow.predict(&self.baseline, features, output, exec)?,
            None => deep::predict(&self.trees, &self.baseline, features, filter, output, exec)?,
        }
        Ok(values)
    }
}

impl Saved for Model {
    const KIND: &str = "sum of trees";

    fn check(&self) -> Result<()> {
        self.schema.check()?;
        let outputs = self.baseline.len();
        let fits_link = match &self.link {
            Link::Logistic(_) => outputs == 1,
            Link::Median(numbers) | Link::Quantiles(numbers) => outputs == numbers.len(),
            _ => true,
        };
        ensure!(outputs > 0 && fits_link, "it has {outputs} outputs");
        ensure!([0, self.trees.len()].contains(&self.members.len()), "some of its trees are missing");
        let shares = self.impurity.classes.iter().fold(0usize, |sum, &classes| sum.saturating_add(classes));
        let has_shares = |tree: &Arc<Tree>| self.impurity.classes.is_empty() || tree.width() == shares;
        ensure!(self.fitted_trees().iter().all(has_shares), "its leaves do not fit its classes");
        for tree in self.trees.iter().chain(&self.members) {
            tree.check()?;
            ensure!(
                tree.splits().features() <= self.schema.features(),
                "a tree tests a feature that the schema lacks"
            );
        }
        let fits =
            |tree: &Arc<Tree>| tree.width() == self.trees[0].width() && outputs.is_multiple_of(tree.width());
        ensure!(self.trees.iter().all(fits), "its trees do not fit its outputs");
        Ok(())
    }
}

/// Turns some rows' raw sums into their part of the output.
type Finish<'a> = dyn Fn(&[f64], &mut [f64]) + Sync + 'a;

/// Where a predictor's results go, a block of rows at a time.
struct Output<'a> {
    values: &'a mut [f64],
    width: usize,
    finish: &'a Finish<'a>,
}
