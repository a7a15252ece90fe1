//! The rows and classes that one fit uses: those that have weight, in the whole table or in a fold.

use std::borrow::Cow;

use super::likelihood::Outcomes;
use crate::data::{Dataset, Labels, Rows, Target, select};
use crate::error::ensure;
use crate::model::{Coefficients, check_offset};
use crate::{Error, Result};

/// The intercept of a class without weight, which leaves it no probability.
const ABSENT: f64 = -1000.0;

pub struct Sample<'a> {
    data: &'a Dataset<'a>,
    /// The table's rows, unless they are the dataset's.
    listed: Option<Vec<u32>>,
    labels: Cow<'a, [u32]>,
    weights: Option<Cow<'a, [f64]>>,
    offset: Option<Cow<'a, [f64]>>,
    totals: Vec<f64>,
    classes: usize,
    /// The classes that have weight. Labels number these.
    pub present: Vec<usize>,
}

impl<'a> Sample<'a> {
    /// `offset` and `fold` refer to the table's rows. A row counts as often as `fold` lists it.
    pub fn new(data: &'a Dataset, offset: Option<&'a [f64]>, fold: Option<&[u32]>) -> Result<Self> {
        let Target::Classes(outputs) = &data.target else {
            return Err(Error::Invalid("Logistic regression needs classes as its target.".into()));
        };
        ensure!(outputs.len() == 1, "y has {} columns, but logistic regression takes one.", outputs.len());
        let (Labels { labels, classes }, table_rows) = (&outputs[0], data.features.rows());
        let functions = if *classes == 2 { 1 } else { *classes };
        check_offset(offset, table_rows, functions)?;
        let (mut labels, mut weights) = (Cow::from(labels), data.weights.as_deref().map(Cow::from));
        let mut listed = None;
        if let Some(fold) = fold {
            let mut counts = vec![0_u32; table_rows];
            for &row in fold {
                ensure!((row as usize) < table_rows, "A fold has row {row}, but X has {table_rows} rows.");
                counts[row as usize] += 1;
            }
            let count = |place: u32| counts[data.rows().get(place as usize)];
            let places: Vec<u32> = (0..labels.len() as u32).filter(|&place| count(place) > 0).collect();
            if weights.is_some() || places.iter().any(|&place| count(place) > 1) {
                let weight = |&place: &u32| {
                    f64::from(count(place)) * weights.as_ref().map_or(1.0, |all| all[place as usize])
                };
                weights = Some(places.iter().map(weight).collect());
            }
            labels = select(&labels, &places).into();
            listed = Some(places.iter().map(|&place| data.rows().get(place as usize) as u32).collect());
        }
        let mut totals = class_totals(&labels, weights.as_deref(), *classes);
        let present: Vec<usize> = (0..*classes).filter(|&class| totals[class] > 0.0).collect();
        ensure!(!present.is_empty(), "A training fold has no rows with any weight. Use another cv.");
        if present.len() < *classes {
            totals.retain(|&total| total > 0.0);
            labels = labels
                .iter()
                .map(|&label| present.partition_point(|&class| class < label as usize) as u32)
                .collect();
        }
        let mut sample = Self {
            data,
            listed,
            labels,
            weights,
            offset: offset.map(Cow::from),
            totals,
            classes: *classes,
            present,
        };
        if let Some(offset) =
            offset.filter(|_| sample.labels.len() < table_rows || sample.present.len() < sample.classes)
        {
            let mut own = Vec::new();
            sample
                .rows()
                .iter()
                .for_each(|row| sample.narrow(&offset[row * functions..][..functions], &mut own));
            sample.offset = Some(own.into());
        }
        Ok(sample)
    }

    pub fn rows(&self) -> Rows<'_> {
        self.listed.as_deref().map_or(self.data.rows(), Rows::List)
    }

    pub fn outcomes(&self) -> Outcomes<'_> {
        Outcomes {
            labels: &self.labels,
            weights: self.weights.as_deref(),
            offset: self.offset.as_deref(),
            totals: &self.totals,
        }
    }

    /// From a value for each of the model's functions to one for each of the fit's.
    fn narrow(&self, values: &[f64], out: &mut Vec<f64>) {
        match self.present[..] {
            [first, second] if self.classes > 2 => out.push(values[second] - values[first]),
            [_] | [_, _] => out.push(values[0]),
            _ => out.extend(self.present.iter().map(|&class| values[class])),
        }
    }

    /// From the fit's functions to the model's.
    pub fn widen(&self, fitted: Coefficients<'static>) -> Coefficients<'static> {
        if self.present.len() == self.classes {
            return fitted;
        }
        let terms = fitted.slopes_of(0).len();
        if self.classes == 2 {
            return Coefficients {
                intercepts: vec![if self.present == [0] { ABSENT } else { -ABSENT }].into(),
                ..fitted
            };
        }
        let (mut slopes, mut intercepts) = (vec![0.0; self.classes * terms], vec![ABSENT; self.classes]);
        for (place, &class) in self.present.iter().enumerate() {
            let (function, share) =
                if fitted.functions() == 1 { (0, place as f64 - 0.5) } else { (place, 1.0) };
            crate::linalg::add_scaled(&mut slopes[class * terms..], share, fitted.slopes_of(function));
            intercepts[class] = share * fitted.intercepts[function];
        }
        Coefficients { slopes: slopes.into(), intercepts: intercepts.into() }
    }
}

fn class_totals(labels: &[u32], weights: Option<&[f64]>, classes: usize) -> Vec<f64> {
    let mut totals = vec![0.0; classes];
    match weights {
        Some(weights) => {
            labels.iter().zip(weights).for_each(|(&label, weight)| totals[label as usize] += weight)
        }
        None if classes == 2 => {
            totals[1] = labels.iter().sum::<u32>().into();
            totals[0] = labels.len() as f64 - totals[1];
        }
        None => labels.iter().for_each(|&label| totals[label as usize] += 1.0),
    }
    totals
}
