//! The training or the validation rows of a dataset.

use std::borrow::Cow;

use crate::data::{Dataset, Rows, Target, select};

pub struct Part<'a> {
    pub data: &'a Dataset<'a>,
    /// Their places among the dataset's rows and their rows in the table, unless they are all.
    chosen: Option<(Vec<u32>, Vec<u32>)>,
    pub target: Cow<'a, Target>,
    pub weights: Option<Cow<'a, [f64]>>,
    /// For all the table's rows.
    pub offset: Option<&'a [f64]>,
}

impl<'a> Part<'a> {
    pub fn whole(data: &'a Dataset<'a>, offset: Option<&'a [f64]>) -> Self {
        Self {
            data,
            chosen: None,
            target: Cow::Borrowed(&data.target),
            weights: data.weights.as_deref().map(Cow::Borrowed),
            offset,
        }
    }

    pub fn some(data: &'a Dataset<'a>, offset: Option<&'a [f64]>, places: Vec<u32>) -> Self {
        let rows = places.iter().map(|&place| data.rows().get(place as usize) as u32).collect();
        let weights = data.weights.as_ref().map(|weights| select(weights, &places).into());
        Self {
            data,
            target: Cow::Owned(data.target.select(&places)),
            chosen: Some((places, rows)),
            weights,
            offset,
        }
    }

    pub fn places(&self) -> Rows<'_> {
        self.chosen.as_ref().map_or(Rows::Range(0..self.data.rows().len()), |(places, _)| Rows::List(places))
    }

    pub fn rows(&self) -> Rows<'_> {
        self.chosen.as_ref().map_or(self.data.rows(), |(_, rows)| Rows::List(rows))
    }
}
