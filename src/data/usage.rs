//! What the rows say about a linear model's terms. That of partitions joins into that of them all.

use serde::{Deserialize, Serialize};

use super::table::Body;
use super::{Coding, Column, Dataset, Levels};
use crate::{Exec, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Usage {
    /// For each categorical feature.
    pub(super) codes: Vec<Codes>,
    /// For each feature, if missing numbers are to be filled.
    pub(super) means: Option<Vec<Mean>>,
    /// The weight of all rows, if the table is sparse and has means.
    pub(super) sparse_total: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Codes {
    /// That of each code, and last that of a missing value.
    pub weights: Vec<f64>,
    /// The codes of the column's categories in their order, if it has any.
    listed: Vec<usize>,
}

impl Usage {
    pub fn of(data: &Dataset, fill_missing: bool, exec: &Exec) -> Result<Self> {
        let codes = |(feature, levels)| exec.check().map(|()| Codes::of(data, feature, levels));
        let total = || data.weights.as_ref().map_or(data.rows().len() as f64, |weights| weights.iter().sum());
        Ok(Self {
            codes: data.schema.categorical().map(codes).collect::<Result<_>>()?,
            means: fill_missing.then(|| means(data, exec)).transpose()?,
            sparse_total: (fill_missing && data.features.sparse().is_some()).then(total),
        })
    }

    /// Adds that of the rows that follow. Categories come in the order in which they are first listed.
    pub fn join(&mut self, other: Self) {
        for (ours, theirs) in self.codes.iter_mut().zip(other.codes) {
            ours.weights.iter_mut().zip(theirs.weights).for_each(|(ours, theirs)| *ours += theirs);
            ours.listed = ours.listed_then(theirs.listed.into_iter());
        }
        let means = self.means.iter_mut().flatten().zip(other.means.iter().flatten());
        means.for_each(|(ours, theirs)| ours.join(theirs));
        self.sparse_total = self.sparse_total.zip(other.sparse_total).map(|(ours, theirs)| ours + theirs);
    }
}

impl Codes {
    fn of(data: &Dataset, feature: usize, levels: &Levels) -> Self {
        let mut weights = vec![0.0; levels.codes() + 1];
        data.features.dense(feature).expect("recoded").all(&data.rows(), |place, code| {
            weights[if code.is_nan() { levels.codes() } else { code as usize }] += weight(data, place);
            true
        });
        let categories = match &data.features.table.body {
            Body::Columns(columns) => match &columns[feature] {
                Column::Coded { values, coding: Coding::Category | Coding::Ordered, .. } => &values[..],
                _ => &[],
            },
            _ => &[],
        };
        let listed = categories.iter().filter_map(|level| levels.code(level));
        Self { weights, listed: listed.map(|code| code as usize).collect() }
    }

    /// The codes in the order of the categories, if there are any, and otherwise of the values.
    pub fn order(&self, levels: &Levels) -> Vec<usize> {
        self.listed_then(levels.iter().map(|(_, code)| code as usize))
    }

    /// Each code once.
    fn listed_then(&self, others: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut seen = vec![false; self.weights.len()];
        let codes = self.listed.iter().copied().chain(others);
        codes.filter(|&code| !std::mem::replace(&mut seen[code], true)).collect()
    }
}

fn weight(data: &Dataset, place: usize) -> f64 {
    data.weights.as_ref().map_or(1.0, |weights| weights[place])
}

/// A weighted mean, summed from the first value so that a constant column gets exactly that.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Mean {
    first: f64,
    sum: f64,
    present: f64,
    pub missing: f64,
}

impl Mean {
    #[inline(always)]
    fn add(&mut self, value: f64, weight: f64) {
        if value.is_nan() {
            self.missing += weight;
        } else if value.is_finite() {
            self.first = if self.present == 0.0 { value } else { self.first };
            self.sum += weight * (value - self.first);
            self.present += weight;
        }
    }

    fn join(&mut self, other: &Self) {
        self.first = if self.present == 0.0 { other.first } else { self.first };
        self.sum += other.sum + other.present * (other.first - self.first);
        self.present += other.present;
        self.missing += other.missing;
    }

    /// In a sparse table, the rest of the total weight belongs to zeros.
    pub fn value(&self, sparse_total: Option<f64>) -> f64 {
        let total = sparse_total.map_or(self.present, |total| self.present.max(total - self.missing));
        if self.present > 0.0 { (self.first + self.sum / self.present) * (self.present / total) } else { 0.0 }
    }
}

fn means(data: &Dataset, exec: &Exec) -> Result<Vec<Mean>> {
    const BLOCK: usize = 1024;
    let mut means = vec![Mean::default(); data.features.count()];
    let mut summed: Vec<Option<f64>> = vec![None; means.len()];
    for (start, rows) in (0..).step_by(BLOCK).zip(data.rows().chunks(BLOCK)) {
        exec.check()?;
        if let Some(sparse) = data.features.sparse() {
            for (place, row) in (start..).zip(rows.iter()) {
                if sparse.ascends(row) {
                    sparse.visit(row, |feature, value| means[feature].add(value, weight(data, place)));
                    continue;
                }
                // A row's repeated entries make one value.
                sparse.visit(row, |feature, value| *summed[feature].get_or_insert(0.0) += value);
                for feature in sparse.columns_in(row) {
                    if let Some(value) = summed[feature].take() {
                        means[feature].add(value, weight(data, place));
                    }
                }
            }
            continue;
        }
        for (feature, mean) in means.iter_mut().enumerate() {
            data.features.dense(feature).expect("a dense table").all(&rows, |place, value| {
                mean.add(value, weight(data, start + place));
                true
            });
        }
    }
    Ok(means)
}
