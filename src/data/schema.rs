//! What training decided about each column. At prediction the schema decides, not the table.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::distinct::Distinct;
use super::features::{Features, Recoded, Unseen};
use super::level::list;
use super::sparse::Csc;
use super::table::Body;
use super::text::{self, Reading};
use super::{Coding, Column, Level, Levels, Rows, Table, View};
use crate::error::ensure;
use crate::kernel::splits::MAX_FEATURES;
use crate::{Error, Exec, Result};

/// Below this many rows, recoding columns is not worth a second thread.
const PARALLEL_ROWS: usize = 20_000;

/// Which features are categorical, and their levels. All others are numbers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Schema {
    features: usize,
    categorical: BTreeMap<usize, Levels>,
}

/// A column as its distinct values and, for each row, an index into them or past them if missing.
pub(super) struct Dictionary<'a> {
    indices: Vec<u32>,
    pub values: Cow<'a, [Level]>,
    pub coding: Coding,
}

impl<'a> Dictionary<'a> {
    fn of(table: &'a Table, sparse: Option<&Csc>, column: usize) -> Self {
        if let Body::Columns(columns) = &table.body
            && let Column::Coded { codes, values, coding } = &columns[column]
        {
            let mut indices = Vec::with_capacity(codes.len());
            codes.all(&Rows::Range(0..codes.len()), |_, code| {
                indices.push(if code >= 0.0 {
                    (code as u32).min(values.len() as u32)
                } else {
                    values.len() as u32
                });
                true
            });
            return Self { indices, values: values.into(), coding: *coding };
        }
        let mut dense = Vec::new();
        if let Some(sparse) = sparse {
            dense.resize(table.rows(), 0.0);
            sparse.column(column).iter().for_each(|&(row, value)| dense[row as usize] = value);
        }
        let view = table.numbers(column).unwrap_or(View::from(&dense[..]));
        let (mut distinct, mut index_of, mut values) = (Distinct::new(), Vec::new(), Vec::new());
        let index = |row| {
            let number = distinct.number(view.bits(row));
            if number == index_of.len() {
                let level = view.level(row);
                index_of.push(if level.is_some() { values.len() as u32 } else { u32::MAX });
                values.extend(level);
            }
            index_of[number]
        };
        let indices = (0..view.len()).map(index).collect();
        Self { indices, values: values.into(), coding: Coding::Category }
    }

    /// How many of `rows` hold each value.
    pub fn counts(&self, rows: &Rows) -> Vec<usize> {
        let mut counts = vec![0; self.values.len() + 1];
        rows.iter().for_each(|row| counts[(self.indices[row] as usize).min(self.values.len())] += 1);
        counts.pop();
        counts
    }

    fn recode<T: Copy>(&self, meanings: &[T], missing: T) -> Vec<T> {
        self.indices.iter().map(|&index| meanings.get(index as usize).copied().unwrap_or(missing)).collect()
    }
}

/// Maps the dictionary of each coded column, and of each one in `others`, which ascend.
pub(super) fn map_dictionaries<R: Send>(
    table: &Table,
    others: &[usize],
    exec: &Exec,
    f: impl Fn(usize, Dictionary) -> Result<R> + Sync,
) -> Result<Vec<(usize, R)>> {
    let mut columns: Vec<usize> = table.coded().chain(others.iter().copied()).collect();
    columns.sort_unstable();
    columns.dedup();
    let sparse = match &table.body {
        Body::Sparse(sparse) if !others.is_empty() => Some(
            sparse.transpose(&Rows::Range(0..table.rows()), |column| others.binary_search(&column).is_ok()),
        ),
        _ => None,
    };
    let map = |column, _| {
        exec.check()?;
        Ok((column, f(column, Dictionary::of(table, sparse.as_ref(), column))?))
    };
    exec.map_if(table.rows() >= PARALLEL_ROWS, columns, map).into_iter().collect()
}

impl Schema {
    /// Decides from `rows` alone. Text and category columns are categorical without being
    /// `declared`, unless the text is all numbers.
    pub fn infer(table: &Table, rows: &Rows, declared: &[usize], exec: &Exec) -> Result<Self> {
        let declared = check_declared(declared, table.columns())?;
        let decided = map_dictionaries(table, &declared, exec, |column, dictionary| {
            let counted = dictionary.values.iter().zip(dictionary.counts(rows));
            decide(counted, dictionary.coding, declared.binary_search(&column).is_ok(), &table.title(column))
        })?;
        Ok(Self::of(table.columns(), decided))
    }

    /// Columns without levels are numbers.
    pub(super) fn of(features: usize, decided: Vec<(usize, Option<Levels>)>) -> Self {
        let categorical = decided.into_iter().filter_map(|(column, levels)| Some((column, levels?)));
        Self { features, categorical: categorical.collect() }
    }

    /// Checks one that came from outside.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!((1..=MAX_FEATURES).contains(&self.features), "it has {} features", self.features);
        let is_sound = |(feature, levels): (usize, &Levels)| feature < self.features && levels.is_sound();
        ensure!(self.categorical().all(is_sound), "a feature's levels are out of range");
        Ok(())
    }

    /// Every feature is a number.
    pub fn numeric(features: usize) -> Self {
        Self { features, categorical: BTreeMap::new() }
    }

    pub fn features(&self) -> usize {
        self.features
    }

    pub fn levels(&self, feature: usize) -> Option<&Levels> {
        self.categorical.get(&feature)
    }

    pub fn categorical(&self) -> impl Iterator<Item = (usize, &Levels)> {
        self.categorical.iter().map(|(feature, levels)| (*feature, levels))
    }

    /// The schema of a table of just these features, in this order.
    pub(crate) fn select(&self, features: &[usize]) -> Self {
        let categorical = features
            .iter()
            .enumerate()
            .filter_map(|(place, &feature)| Some((place, self.levels(feature)?.clone())));
        Self { features: features.len(), categorical: categorical.collect() }
    }

    /// The number of codes of a feature that splits by subsets of levels.
    pub(crate) fn unordered_codes(&self, feature: usize) -> Option<usize> {
        self.levels(feature).filter(|levels| !levels.is_ordered()).map(Levels::codes)
    }

    /// Reads `table` as this schema's features. Only `rows` must make sense; in others, a
    /// value that does not is missing.
    pub fn bind<'a>(&self, table: &'a Table<'a>, rows: &Rows, exec: &Exec) -> Result<Features<'a>> {
        ensure!(
            table.columns() == self.features,
            "X has {} features, but the model is expecting {}.",
            table.columns(),
            self.features
        );
        let categorical: Vec<usize> = self.categorical.keys().copied().collect();
        let bound = map_dictionaries(table, &categorical, exec, |column, dictionary| {
            let counts = dictionary.counts(rows);
            let mut strange = Vec::new();
            let mut meanings = vec![f64::NAN; counts.len()];
            let levels = self.levels(column);
            let all_rows = rows.len() == table.rows();
            for ((level, count), meaning) in dictionary.values.iter().zip(counts).zip(&mut meanings) {
                if count == 0 && all_rows {
                    continue;
                }
                match levels.map_or_else(|| level.to_number(), |levels| levels.code(level).map(f64::from)) {
                    Some(value) => *meaning = value,
                    None if count > 0 && !level.is_blank() => strange.push(level.clone()),
                    None => {}
                }
            }
            ensure!(
                levels.is_some() || strange.is_empty(),
                "{} held numbers in training, but now has {}. Convert these values to numbers or mark them as missing.",
                table.title(column),
                list(strange.iter())
            );
            strange.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
            strange.dedup();
            let recoded = if meanings.iter().all(|&value| value.is_nan() || f64::from(value as f32) == value)
            {
                Recoded::Single(
                    dictionary
                        .recode(&meanings.iter().map(|&value| value as f32).collect::<Vec<_>>(), f32::NAN),
                )
            } else {
                Recoded::Double(dictionary.recode(&meanings, f64::NAN))
            };
            Ok((recoded, strange))
        })?;
        let mut features = Features { table, recoded: BTreeMap::new(), unseen: Vec::new() };
        for (column, (recoded, levels)) in bound {
            features.recoded.insert(column, recoded);
            if !levels.is_empty() {
                features.unseen.push(Unseen { column, title: table.title(column), levels });
            }
        }
        Ok(features)
    }
}

/// The same columns, ascending.
pub(super) fn check_declared(declared: &[usize], features: usize) -> Result<Vec<usize>> {
    let mut declared = declared.to_vec();
    declared.sort_unstable();
    if let Some(last) = declared.last() {
        ensure!(*last < features, "categorical_features names column {last}, but X has {features} columns.");
    }
    Ok(declared)
}

/// A column's levels, from its distinct values and their rows; None if it is numbers.
pub(super) fn decide<'a>(
    counted: impl Iterator<Item = (&'a Level, usize)>,
    coding: Coding,
    is_declared: bool,
    title: &str,
) -> Result<Option<Levels>> {
    let is_text = coding == Coding::Text;
    let seen: Vec<_> =
        counted.filter(|(level, count)| *count > 0 && !(is_text && level.is_blank())).collect();
    if is_text && !is_declared {
        match text::read(&seen.iter().map(|(level, _)| *level).collect::<Vec<_>>()) {
            Reading::Numbers => return Ok(None),
            Reading::Levels => {}
            Reading::Ambiguous(odd) => return Err(ambiguous(title, &odd)),
        }
    }
    let seen = seen.into_iter().map(|(level, count)| (level.clone(), count)).collect();
    Ok(Some(Levels::new(seen, coding == Coding::Ordered)))
}

fn ambiguous(title: &str, odd: &[&Level]) -> Error {
    Error::Invalid(format!(
        "{title} is text whose values mostly look like numbers or dates, but these are not plain numbers: {}. \
         Either convert the column to numbers or dates, or declare it categorical, by a category dtype or in \
         categorical_features.",
        list(odd.iter().copied())
    ))
}
