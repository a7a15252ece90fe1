//! How the partitions of a table come to read it in one way.
//!
//! Invariant: the agreement is what one dataset of all the rows would have decided.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dataset::{Sizes, drop_weightless};
use super::level::join_equal;
use super::schema::{check_declared, decide, map_dictionaries};
use super::{Coding, Level, Rows, Schema, Table, Target};
use crate::error::ensure;
use crate::{Exec, Result};

/// What some partitions hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct Census {
    features: usize,
    columns: BTreeMap<usize, Tally>,
    sizes: Sizes,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    title: String,
    counted: Vec<(Level, usize)>,
    /// None while it has been only numbers or gaps, which other partitions may mix with text.
    coding: Option<Coding>,
}

/// The schema and the units of a table in partitions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Agreement {
    pub schema: Arc<Schema>,
    pub(crate) sizes: Sizes,
}

impl Census {
    /// Counts the values of one partition's text and category columns, and of the `others`.
    pub fn of(
        table: &Table,
        mut target: Target,
        mut weights: Option<Vec<f64>>,
        others: &[usize],
        exec: &Exec,
    ) -> Result<Self> {
        target.check(table.rows())?;
        let present = drop_weightless(&mut target, &mut weights, table.rows())?;
        let rows = present.as_deref().map_or(Rows::Range(0..table.rows()), Rows::List);
        let (others, coded) = (check_declared(others, table.columns())?, table.coded().collect::<Vec<_>>());
        let columns = map_dictionaries(table, &others, exec, |column, dictionary| {
            let is_coded = !dictionary.values.is_empty() && coded.binary_search(&column).is_ok();
            let coding = is_coded.then_some(dictionary.coding);
            let counted = dictionary.values.iter().zip(dictionary.counts(&rows));
            let counted = counted.filter(|(_, count)| *count > 0 || coding == Some(Coding::Ordered));
            let counted = counted.map(|(level, count)| (level.clone(), count)).collect();
            Ok(Tally { title: table.title(column), counted, coding })
        })?;
        let sizes = Sizes::of(&target, weights.as_deref());
        Ok(Self { features: table.columns(), columns: columns.into_iter().collect(), sizes })
    }

    pub fn join(mut self, other: &Self) -> Result<Self> {
        for (&column, theirs) in &other.columns {
            match self.columns.get_mut(&column) {
                Some(ours) => ours.add(theirs)?,
                None => _ = self.columns.insert(column, theirs.clone()),
            }
        }
        Ok(Self { sizes: self.sizes.join(other.sizes), ..self })
    }

    pub fn agree(&self, declared: &[usize]) -> Result<Agreement> {
        let levels = |(&column, tally): (&usize, &Tally)| {
            let counted = tally.counted.iter().map(|(level, count)| (level, *count));
            let coding = tally.coding.unwrap_or(Coding::Text);
            Ok((column, decide(counted, coding, declared.contains(&column), &tally.title)?))
        };
        let decided = self.columns.iter().map(levels).collect::<Result<_>>()?;
        Ok(Agreement { schema: Arc::new(Schema::of(self.features, decided)), sizes: self.sizes })
    }
}

impl Tally {
    fn add(&mut self, other: &Self) -> Result<()> {
        if self.counted.is_empty() && self.coding.is_none() {
            self.clone_from(other);
        } else if !other.counted.is_empty() && [self.coding, other.coding].contains(&Some(Coding::Ordered)) {
            ensure!(
                self.coding == other.coding
                    && self
                        .counted
                        .iter()
                        .map(|ours| &ours.0)
                        .eq(other.counted.iter().map(|theirs| &theirs.0)),
                "{} is ordered, but its categories differ between partitions, so their order is unclear. \
                 Give it one ordered dtype that lists them all.",
                self.title
            );
            self.counted.iter_mut().zip(&other.counted).for_each(|(ours, theirs)| ours.1 += theirs.1);
        } else if !other.counted.is_empty() {
            self.coding =
                self.coding.filter(|&coding| coding == Coding::Category).or(other.coding).or(self.coding);
            self.counted.extend_from_slice(&other.counted);
            join_equal(&mut self.counted);
        }
        Ok(())
    }
}
