//! What a linear model has coefficients for.
//!
//! Terms follow the order of the features. A number is one term, and a categorical feature has an
//! indicator for each level. The flags of missing numbers come last.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Dataset, Level, Schema, Usage};
use crate::error::ensure;
use crate::{Exec, Result, Saved};

/// Which level of a categorical feature has no term, so that the others are measured against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// Every level has a term. A penalty tells them apart.
    None,
    First,
    /// The first, except in the first categorical feature, which stands in for the intercept.
    FirstOfLater,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Factor {
    pub feature: usize,
    /// One past its last term.
    end: usize,
    /// The term of each code, and last that of a missing value.
    terms: Vec<Option<u32>>,
    saw_missing: bool,
}

impl Factor {
    #[inline(always)]
    pub fn term(&self, code: f64) -> Option<usize> {
        let place = if code.is_nan() { self.terms.len() - 1 } else { code as usize };
        self.terms[place].map(|term| term as usize)
    }
}

/// What a term stands for, within its feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning<'a> {
    Number,
    Level(&'a Level),
    /// The levels that the schema pools.
    Rare,
    Missing,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub(super) schema: Arc<Schema>,
    pub(super) factors: Vec<Factor>,
    /// What stands in for each feature's missing numbers. Without it they are an error.
    pub(super) fills: Option<Vec<f64>>,
    /// The features that had missing numbers in training, ascending.
    pub(super) flagged: Vec<usize>,
}

impl Terms {
    /// With `fill_missing`, a missing number becomes its column's mean and raises a flag.
    pub fn learn(data: &Dataset, reference: Reference, fill_missing: bool, exec: &Exec) -> Result<Self> {
        Ok(Self::of(&data.schema, &Usage::of(data, fill_missing, exec)?, reference))
    }

    pub(crate) fn of(schema: &Arc<Schema>, usage: &Usage, reference: Reference) -> Self {
        let mut terms = Self { schema: schema.clone(), ..Self::plain(0) };
        for ((feature, levels), codes) in schema.categorical().zip(&usage.codes) {
            let (weights, mut order) = (&codes.weights, codes.order(levels));
            let saw_missing = weights[levels.codes()] > 0.0;
            order.extend(saw_missing.then_some(levels.codes()));
            let dropped = match reference {
                Reference::None => 0,
                Reference::First => 1,
                Reference::FirstOfLater => usize::from(!terms.factors.is_empty()),
            };
            let (first, mut of_code) = (terms.first_of(feature), vec![None; weights.len()]);
            order[dropped..].iter().zip(first..).for_each(|(&code, term)| of_code[code] = Some(term as u32));
            if !saw_missing && reference != Reference::None {
                // No indicator at all would silently mean the reference level.
                let commonest = order.iter().rev().max_by(|&&a, &&b| weights[a].total_cmp(&weights[b]));
                of_code[levels.codes()] = commonest.and_then(|&code| of_code[code]);
            }
            let end = first + order.len() - dropped;
            terms.factors.push(Factor { feature, end, terms: of_code, saw_missing });
        }
        if let Some(means) = &usage.means {
            let lacks = |&feature: &usize| means[feature].missing > 0.0 && schema.levels(feature).is_none();
            terms.flagged = (0..means.len()).filter(lacks).collect();
            terms.fills = Some(means.iter().map(|mean| mean.value(usage.sparse_total)).collect());
        }
        terms
    }

    /// One for each of `features` numbers.
    pub fn plain(features: usize) -> Self {
        Self {
            schema: Arc::new(Schema::numeric(features)),
            factors: Vec::new(),
            fills: None,
            flagged: Vec::new(),
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn count(&self) -> usize {
        self.first_flag() + self.flagged.len()
    }

    /// What stands in for each feature's missing numbers, unless they are an error.
    pub fn fills(&self) -> Option<&[f64]> {
        self.fills.as_deref()
    }

    /// Each categorical feature, with the term of each of its codes and last of a missing value.
    pub fn of_codes(&self) -> impl Iterator<Item = (usize, &[Option<u32>])> {
        self.factors.iter().map(|factor| (factor.feature, &factor.terms[..]))
    }

    pub(super) fn first_flag(&self) -> usize {
        self.first_of(self.schema.features())
    }

    /// A feature's first term.
    #[inline(always)]
    pub(super) fn first_of(&self, feature: usize) -> usize {
        let earlier = &self.factors[..self.factors.partition_point(|factor| factor.feature < feature)];
        earlier.last().map_or(feature, |factor| factor.end + (feature - factor.feature - 1))
    }

    /// Each term's feature and meaning.
    pub fn meanings(&self) -> Vec<(usize, Meaning<'_>)> {
        let mut meanings = vec![(0, Meaning::Number); self.count()];
        for feature in (0..self.schema.features()).filter(|&feature| self.schema.levels(feature).is_none()) {
            meanings[self.first_of(feature)].0 = feature;
        }
        for (factor, (feature, levels)) in self.factors.iter().zip(self.schema.categorical()) {
            for (level, code) in levels.iter() {
                if let Some(term) = factor.term(code.into()) {
                    let is_first = meanings[term].1 == Meaning::Number;
                    meanings[term] = (feature, if is_first { Meaning::Level(level) } else { Meaning::Rare });
                }
            }
            if let Some(term) = factor.term(f64::NAN).filter(|_| factor.saw_missing) {
                meanings[term] = (feature, Meaning::Missing);
            }
        }
        for (meaning, &feature) in meanings[self.first_flag()..].iter_mut().zip(&self.flagged) {
            *meaning = (feature, Meaning::Missing);
        }
        meanings
    }
}

impl Saved for Terms {
    const KIND: &str = "linear model's terms";

    fn check(&self) -> Result<()> {
        self.schema.check()?;
        let features = self.schema.features();
        ensure!(self.factors.len() == self.schema.categorical().count(), "it lacks a categorical feature");
        let mut next = (0, 0);
        for (factor, (feature, levels)) in self.factors.iter().zip(self.schema.categorical()) {
            let own = next.1 + (feature - next.0)..factor.end;
            ensure!(
                (factor.feature, factor.terms.len()) == (feature, levels.codes() + 1)
                    && (own.start..=own.start + factor.terms.len()).contains(&own.end)
                    && factor.terms.iter().flatten().all(|&term| own.contains(&(term as usize))),
                "its levels do not match its terms"
            );
            next = (feature + 1, factor.end);
        }
        ensure!(
            self.fills.as_ref().map_or(self.flagged.is_empty(), |fills| fills.len() == features)
                && self.flagged.iter().all(|&feature| feature < features),
            "its missing values do not match its features"
        );
        Ok(())
    }
}
