//! BART's posterior: many draws of a sum of trees.

mod dependence;
mod draws;
mod explain;
mod interval;
mod predict;
mod rule;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub(crate) use draws::{Division, Draws, Extent};
pub(crate) use rule::{Binned, Marker, Rule};

use crate::Result;
use crate::data::Schema;
use crate::data::bins::{Bins, Edges};
use crate::error::ensure;

/// How a sum of trees becomes a prediction.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Response {
    /// The prediction is `center + scale * sum`, and the noise is that of a row of `weight`.
    Value { center: f64, scale: f64, weight: f64 },
    /// Stage `s` gives the probit of class `order[s]` among those from there on. Classes that
    /// are not in `order` had no weight.
    Class { order: Vec<u32>, offsets: Vec<f64>, classes: usize },
}

/// A feature, the cuts between its bins, and whether the bins are level codes.
type Column = (usize, Vec<f64>, bool);

#[derive(Serialize, Deserialize)]
pub struct Posterior {
    schema: Arc<Schema>,
    columns: Vec<Column>,
    pub(crate) response: Response,
    /// Each stage's chains. A regression has one stage.
    pub(crate) stages: Vec<Vec<Draws>>,
    chains: usize,
    draws: usize,
    /// The edges of the columns that some rule tests, and each column's place among them.
    #[serde(skip)]
    tested: OnceLock<(Bins, Vec<u32>)>,
}

impl Posterior {
    pub(crate) fn new(
        schema: Arc<Schema>,
        edges: &[Edges],
        response: Response,
        stages: Vec<Vec<Draws>>,
        (chains, draws): (usize, usize),
    ) -> Self {
        let columns = edges.iter().map(|edges| (edges.feature, edges.cuts.clone(), edges.by_level)).collect();
        Self { schema, columns, response, stages, chains, draws, tested: OnceLock::new() }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn chains(&self) -> usize {
        self.chains
    }

    /// In each chain.
    pub fn draws(&self) -> usize {
        self.draws
    }

    /// The draws of the noise's standard deviation, chain after chain. A classifier has none.
    pub fn noise(&self) -> Vec<f64> {
        let Response::Value { scale, .. } = self.response else { return Vec::new() };
        self.stages[0].iter().flat_map(|chain| &chain.noise).map(|noise| scale * noise).collect()
    }

    /// How many splits each feature has in the mean draw.
    pub fn split_counts(&self) -> Vec<f64> {
        let (mut by_column, mut by_feature) =
            (vec![0.0; self.columns.len()], vec![0.0; self.schema.features()]);
        self.stages.iter().flatten().for_each(|chain| chain.count_splits(&mut by_column));
        for (column, count) in self.columns.iter().zip(by_column) {
            by_feature[column.0] = count / (self.chains * self.draws) as f64;
        }
        by_feature
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.stages.iter().flatten().flat_map(|chain| &chain.rules)
    }

    fn tested(&self) -> &(Bins, Vec<u32>) {
        self.tested.get_or_init(|| {
            let (mut places, mut edges) = (vec![u32::MAX; self.columns.len()], Vec::new());
            self.rules().for_each(|rule| places[rule.column as usize] = 0);
            for (place, (feature, cuts, by_level)) in places.iter_mut().zip(&self.columns) {
                if *place == 0 {
                    *place = edges.len() as u32;
                    edges.push(Edges { feature: *feature, cuts: cuts.clone(), by_level: *by_level });
                }
            }
            (Bins { rows: 0, edges, columns: Vec::new() }, places)
        })
    }

    /// Checks what prediction relies on, for a model that came from outside.
    pub(crate) fn check(&self) -> Result<()> {
        self.schema.check()?;
        let stages_fit = match &self.response {
            Response::Value { .. } => self.stages.len() == 1,
            Response::Class { order, offsets, classes } => {
                [order.len(), offsets.len() + 1] == [self.stages.len() + 1; 2]
                    && order.iter().all(|&class| (class as usize) < *classes)
            }
        };
        let is_whole = |stage: &Vec<Draws>| {
            stage.len() == self.chains && stage.iter().all(|chain| chain.len() == self.draws)
        };
        ensure!(
            self.chains > 0 && self.draws > 0 && stages_fit && self.stages.iter().all(is_whole),
            "some of its draws are missing"
        );
        let fits = |rule: &Rule| {
            let bytes = |column: &Column| (column.1.len() + 1) / 8 + 1;
            self.columns
                .get(rule.column as usize)
                .is_some_and(|column| rule.levels.as_ref().is_none_or(|set| set.len() == bytes(column)))
        };
        ensure!(
            self.columns.iter().all(|column| column.0 < self.schema.features()) && self.rules().all(fits),
            "a rule tests a feature that the schema lacks"
        );
        self.stages.iter().flatten().try_for_each(Draws::check)
    }
}
