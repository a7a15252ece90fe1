//! The rows and classes that one fit uses: those that have weight, in the whole table or in a fold.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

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
    pub classes: Classes,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Classes {
    count: usize,
    /// Those that have weight. Labels number these.
    pub present: Vec<usize>,
    /// The weight of each that is present.
    pub totals: Vec<f64>,
}

/// The answers, one for each of a matrix's rows.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub labels: &'a [u32],
    pub weights: Option<&'a [f64]>,
    /// One for each function.
    pub offset: Option<&'a [f64]>,
    pub classes: usize,
}

/// Two classes have one function, their log-odds. Otherwise each class has one.
fn functions(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

impl Outcomes<'_> {
    pub fn functions(&self) -> usize {
        functions(self.classes)
    }
}

pub fn labels_of<'a>(data: &'a Dataset) -> Result<&'a Labels> {
    let Target::Classes(outputs) = &data.target else {
        return Err(Error::Invalid("Logistic regression needs classes as its target.".into()));
    };
    ensure!(outputs.len() == 1, "y has {} columns, but logistic regression takes one.", outputs.len());
    Ok(&outputs[0])
}

impl<'a> Sample<'a> {
    /// `offset` and `fold` refer to the table's rows. A row counts as often as `fold` lists it.
    pub fn new(data: &'a Dataset, offset: Option<&'a [f64]>, fold: Option<&[u32]>) -> Result<Self> {
        let (Labels { labels, classes }, table_rows) = (labels_of(data)?, data.features.rows());
        let functions = functions(*classes);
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
        let classes = Classes::new(class_totals(&labels, weights.as_deref(), *classes));
        ensure!(!classes.present.is_empty(), "A training fold has no rows with any weight. Use another cv.");
        let (labels, lacks_some) = (classes.renumber(labels), classes.present.len() < classes.count);
        let mut sample = Self { data, listed, labels, weights, offset: offset.map(Cow::from), classes };
        if let Some(offset) = offset.filter(|_| sample.labels.len() < table_rows || lacks_some) {
            let mut own = Vec::new();
            sample
                .rows()
                .iter()
                .for_each(|row| sample.classes.narrow(&offset[row * functions..][..functions], &mut own));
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
            classes: self.classes.present.len(),
        }
    }
}

impl Classes {
    /// From the weight of every class.
    pub fn new(mut totals: Vec<f64>) -> Self {
        let count = totals.len();
        let present = (0..count).filter(|&class| totals[class] > 0.0).collect();
        totals.retain(|&total| total > 0.0);
        Self { count, present, totals }
    }

    pub fn functions(&self) -> usize {
        functions(self.present.len())
    }

    pub fn weight(&self) -> f64 {
        self.totals.iter().sum()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.present.len() > 1,
            "y has only one class with any weight, but logistic regression needs at least 2 classes."
        );
        Ok(())
    }

    /// From labels among all classes to labels among those present.
    pub fn renumber<'a>(&self, labels: Cow<'a, [u32]>) -> Cow<'a, [u32]> {
        if self.present.len() == self.count {
            return labels;
        }
        labels
            .iter()
            .map(|&label| self.present.partition_point(|&class| class < label as usize) as u32)
            .collect()
    }

    /// From a value for each of the model's functions to one for each of the fit's.
    fn narrow(&self, values: &[f64], out: &mut Vec<f64>) {
        match self.present[..] {
            [first, second] if self.count > 2 => out.push(values[second] - values[first]),
            [_] | [_, _] => out.push(values[0]),
            _ => out.extend(self.present.iter().map(|&class| values[class])),
        }
    }

    /// From the fit's functions to the model's.
    pub fn widen(&self, fitted: Coefficients<'static>) -> Coefficients<'static> {
        if self.present.len() == self.count {
            return fitted;
        }
        let terms = fitted.slopes_of(0).len();
        if self.count == 2 {
            return Coefficients {
                intercepts: vec![if self.present == [0] { ABSENT } else { -ABSENT }].into(),
                ..fitted
            };
        }
        let (mut slopes, mut intercepts) = (vec![0.0; self.count * terms], vec![ABSENT; self.count]);
        for (place, &class) in self.present.iter().enumerate() {
            let (function, share) =
                if fitted.functions() == 1 { (0, place as f64 - 0.5) } else { (place, 1.0) };
            crate::linalg::add_scaled(&mut slopes[class * terms..], share, fitted.slopes_of(function));
            intercepts[class] = share * fitted.intercepts[function];
        }
        Coefficients { slopes: slopes.into(), intercepts: intercepts.into() }
    }
}

pub fn class_totals(labels: &[u32], weights: Option<&[f64]>, classes: usize) -> Vec<f64> {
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
