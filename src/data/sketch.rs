//! What the bins of a table in partitions are chosen from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bins::{Binning, Edges};
use super::cuts::{Amount, Counted, Reader, Sampled};
use super::{Features, Rows, Schema};
use crate::{Exec, Result};

/// Some features of consecutive partitions.
#[derive(Serialize, Deserialize)]
pub struct Sketch {
    features: Range<usize>,
    amounts: [Amount; 2],
    /// None for a feature that splits by levels.
    columns: Vec<Option<(Counted, Sampled)>>,
}

impl Sketch {
    /// One for each of `shares` runs of the features. `sample` has places among `rows`.
    pub fn of(
        (features, schema): (&Features, &Schema),
        (rows, weights): (Rows, Option<&[f64]>),
        (binning, sample): (Binning, &[u32]),
        shares: usize,
        exec: &Exec,
    ) -> Result<Vec<Self>> {
        let columns = features.by_column(rows);
        let reader = Reader::new(&columns.rows, weights, sample);
        let to_cut = |feature| schema.unordered_codes(feature).is_none().then(|| columns.get(feature));
        let batches = exec.try_map(columns.batches(), |batch, _| {
            let values: Vec<_> = batch.map(to_cut).collect();
            let counted = reader.count(&values, &binning).into_iter().zip(values);
            Ok(counted.map(|(counted, values)| Some((counted?, reader.sample(&values?)))).collect::<Vec<_>>())
        })?;
        let (mut read, amounts, count) = (batches.into_iter().flatten(), reader.amounts(), features.count());
        let share = |share| {
            let features: Range<usize> = share * count / shares..(share + 1) * count / shares;
            Self { columns: read.by_ref().take(features.len()).collect(), features, amounts }
        };
        Ok((0..shares).map(share).collect())
    }

    /// Takes in the partitions that follow.
    pub fn append(&mut self, later: Self, binning: &Binning) {
        for (ours, theirs) in self.amounts.iter_mut().zip(later.amounts) {
            *ours = Amount { rows: ours.rows + theirs.rows, weight: ours.weight + theirs.weight };
        }
        for (ours, theirs) in self.columns.iter_mut().flatten().zip(later.columns.into_iter().flatten()) {
            ours.0.append(&theirs.0, binning);
            ours.1.append(theirs.1);
        }
    }

    /// Once it has every partition.
    pub fn edges(self, schema: &Schema, binning: &Binning, exec: &Exec) -> Result<Vec<Edges>> {
        let edges = exec.try_map(self.features.zip(self.columns), |(feature, column), _| {
            let cuts = |(counted, sampled)| binning.cuts(self.amounts, counted, || sampled);
            Ok(Edges::of(feature, schema, || column.and_then(cuts)))
        })?;
        Ok(edges.into_iter().flatten().collect())
    }
}
