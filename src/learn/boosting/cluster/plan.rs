//! Which of each partition's rows train, and which of those are sampled for the cuts.

use serde::{Deserialize, Serialize};

use crate::data::bins::{Binning, Edges};
use crate::data::sketch::Sketch;
use crate::data::{Agreement, Dataset, MAX_ROWS};
use crate::error::ensure;
use crate::learn::boosting::stopping::labels_of;
use crate::learn::boosting::{Boosting, Holding, Part, Trees};
use crate::rng::marked;
use crate::{Error, Exec, Loss, Result};

/// A leaf counts its rows in 32 bits.
const MAX_CLUSTER_ROWS: usize = u32::MAX as usize;

/// It picks the very rows that one machine would.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub(super) agreement: Agreement,
    pub(super) loss: Loss,
    pub binning: Binning,
    pub(super) most_leaves: usize,
    /// For each partition, how holding out stands at its start. Empty if no rows are held out.
    holdings: Vec<Holding>,
    /// The training rows before each partition, and then all.
    pub(super) firsts: Vec<usize>,
    /// For each partition, places among its training rows.
    samples: Vec<Vec<u32>>,
}

impl Plan {
    /// `rows` has each partition's rows of positive weight.
    pub fn new(
        settings: &Boosting,
        agreement: Agreement,
        rows: &[usize],
        holdings: Vec<Holding>,
        exec: &Exec,
    ) -> Result<Self> {
        let (Trees::Histogram(trees), false) =
            (&settings.trees, settings.loss.is_robust() || settings.loss == Loss::Custom)
        else {
            return Err(Error::Invalid(
                "A cluster grows histogram trees, whose leaves are Newton steps.".into(),
            ));
        };
        let all: usize = rows.iter().sum();
        ensure!(
            all <= MAX_CLUSTER_ROWS,
            "X has {all} rows, and the limit is {MAX_CLUSTER_ROWS}. Train on a sample."
        );
        let (left, mut firsts) = (|number| holdings.get(number).map_or(0, Holding::left), vec![0]);
        for (number, rows) in rows.iter().enumerate() {
            firsts.push(firsts[number] + rows - (left(number) - left(number + 1)));
        }
        let binning = trees.binning(settings.seed);
        let (mut rng, size) = binning.sample(firsts[rows.len()]);
        let mut marks = rng.marks(size, firsts[rows.len()]);
        let sample = |ends: &[usize]| exec.check().map(|()| marked(marks.by_ref().take(ends[1] - ends[0])));
        let samples = firsts.windows(2).map(sample).collect::<Result<_>>()?;
        Ok(Self {
            agreement,
            loss: settings.loss,
            binning,
            most_leaves: trees.size.most_leaves(),
            holdings,
            firsts,
            samples,
        })
    }

    pub(super) fn training_rows(&self) -> usize {
        self.firsts[self.samples.len()]
    }

    pub fn rows_by_partition(&self) -> impl Iterator<Item = usize> {
        self.firsts.windows(2).map(|ends| ends[1] - ends[0])
    }

    pub(super) fn holds_out(&self) -> bool {
        !self.holdings.is_empty()
    }

    /// The most rows that a histogram cell must take. Counting them all, while one machine could,
    /// rounds gradients as it would.
    pub(super) fn rows_in_a_cell(&self) -> usize {
        let largest = self.rows_by_partition().max();
        largest.filter(|_| self.training_rows() > MAX_ROWS).unwrap_or(self.training_rows())
    }

    /// A partition's training rows, and any held-out ones.
    pub(super) fn parts<'a>(&self, number: usize, data: &'a Dataset<'a>) -> (Part<'a>, Option<Part<'a>>) {
        let Some(holding) = self.holdings.get(number) else { return (Part::whole(data, None), None) };
        let [train, held] = holding.clone().deal(labels_of(&data.target), data.rows().len());
        (Part::some(data, None, train), Some(Part::some(data, None, held)))
    }

    /// A partition's sketch of each of `shares` runs of the features, and its held-out rows.
    pub fn sketch(
        &self,
        number: usize,
        data: &Dataset,
        shares: usize,
        exec: &Exec,
    ) -> Result<(Vec<Sketch>, Vec<u32>)> {
        let ((train, held), sample) = (self.parts(number, data), (self.binning, &self.samples[number][..]));
        let rows = (train.rows(), train.weights.as_deref());
        let sketches = Sketch::of((&data.features, &data.schema), rows, sample, shares, exec)?;
        Ok((sketches, held.map_or(Vec::new(), |held| held.rows().to_vec())))
    }

    pub fn edges(&self, whole: Sketch, exec: &Exec) -> Result<Vec<Edges>> {
        whole.edges(&self.agreement.schema, &self.binning, exec)
    }
}
