//! Linear models, and their prediction.
//!
//! Invariant: a row gets the same bits alone, in any batch and at any thread count.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Link, Prediction};
use crate::data::{Encoded, Rows, Table, Terms, TileBuffer};
use crate::error::ensure;

use crate::kernel::tile::{LANES, score_rows};
use crate::{Error, Exec, Result, Saved};

/// About this many products make one task.
const TASK_WORK: usize = 1 << 17;

/// Linear functions of a table's terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coefficients<'a> {
    /// One for each term, function by function.
    pub slopes: Cow<'a, [f64]>,
    /// One for each function.
    pub intercepts: Cow<'a, [f64]>,
}

/// What to work out for which rows.
#[derive(Clone, Default)]
pub struct Query<'a> {
    /// All, by default.
    pub rows: Option<Range<usize>>,
    /// Added to the scores: one for each function, for every row of the table.
    pub offset: Option<&'a [f64]>,
    /// The classes' probabilities instead of the scores.
    pub probabilities: bool,
}

/// A logistic model. One function is the log-odds of two classes; otherwise each class has one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Linear {
    pub terms: Arc<Terms>,
    pub coefficients: Coefficients<'static>,
}

impl Linear {
    /// Each class's probability.
    pub fn predict(&self, table: &Table, exec: &Exec) -> Result<Prediction> {
        self.coefficients.apply(&self.terms, table, &Query { probabilities: true, ..Query::default() }, exec)
    }
}

impl Saved for Linear {
    const KIND: &str = "linear model";

    fn check(&self) -> Result<()> {
        self.terms.check()?;
        self.coefficients.check(&self.terms)
    }
}

impl Coefficients<'_> {
    pub fn functions(&self) -> usize {
        self.intercepts.len()
    }

    pub fn slopes_of(&self, function: usize) -> &[f64] {
        let terms = self.slopes.len() / self.functions();
        &self.slopes[function * terms..][..terms]
    }

    pub(crate) fn check(&self, terms: &Terms) -> Result<()> {
        ensure!(
            self.functions() > 0 && self.slopes.len() == self.functions() * terms.count(),
            "There are {} coefficients and {} intercepts, but each intercept needs {}, one for each term.",
            self.slopes.len(),
            self.functions(),
            terms.count()
        );
        Ok(())
    }

    /// The functions' values at the rows of a table.
    pub fn apply(&self, terms: &Terms, table: &Table, query: &Query, exec: &Exec) -> Result<Prediction> {
        self.check(terms)?;
        let (functions, rows) = (self.functions(), query.rows.clone().unwrap_or(0..table.rows()));
        ensure!(rows.end <= table.rows(), "X has {} rows, not {}.", table.rows(), rows.end);
        check_offset(query.offset, table.rows(), functions)?;
        let rows = Rows::Range(rows);
        let features = terms.schema().bind(table, &rows, exec)?;
        let encoded = Encoded::new(terms, &features);
        let numbers = encoded.numbers();
        let centres = vec![0.0; numbers.tile_width()];
        let mut dense = vec![0.0; functions * centres.len()];
        for (function, dense) in dense.chunks_exact_mut(centres.len()).enumerate() {
            let slopes = self.slopes_of(function);
            dense.iter_mut().zip(&numbers.terms).for_each(|(slope, &term)| *slope = slopes[term]);
        }
        let link = match (query.probabilities, functions) {
            (false, _) => Link::Identity,
            (true, 1) => Link::Logistic(1.0),
            (true, _) => Link::Softmax(1.0),
        };
        let (width, tile_rows) = (link.width(functions), numbers.tile_rows());

        let task = |(rows, out): (Rows, &mut [f64]), _| {
            exec.check()?;
            let (mut buffer, mut column, mut scores) =
                (TileBuffer::for_loops(functions), Vec::new(), Vec::new());
            for (rows, out) in rows.chunks(tile_rows).zip(out.chunks_mut(tile_rows * width)) {
                let (tile, mut upcoming) = numbers.tile(&rows, &centres, &mut buffer);
                column.resize(rows.len().next_multiple_of(LANES), 0.0);
                scores.resize(rows.len() * functions, 0.0);
                for (function, dense) in dense.chunks_exact(centres.len()).enumerate() {
                    score_rows(tile, dense, &mut column, upcoming.take(functions - function));
                    let (slopes, intercept) = (self.slopes_of(function), self.intercepts[function]);
                    if encoded.has_entries() {
                        for (row, score) in rows.iter().zip(&mut column) {
                            let mut sum = *score;
                            encoded.entries(row, |term, value| sum += slopes[term] * value);
                            *score = sum;
                        }
                    }
                    let by_row = scores.chunks_exact_mut(functions).zip(&column);
                    by_row.for_each(|(scores, score)| scores[function] = score + intercept);
                }
                if !scores.iter().fold(true, |finite, score| finite & score.is_finite()) {
                    let other =
                        || Error::Invalid("The coefficients are not finite. Fit the model again.".into());
                    return Err(encoded.bad_number(&rows).unwrap_or_else(other));
                }
                if let Some(offset) = query.offset {
                    let offset = &offset[rows.get(0) * functions..];
                    scores.iter_mut().zip(offset).for_each(|(score, offset)| *score += offset);
                }
                link.apply(&scores, functions, 1, out);
            }
            Ok(())
        };
        let per_row = functions * (centres.len() + if encoded.has_entries() { 256 } else { 16 });
        let task_rows = TASK_WORK.div_ceil(per_row).next_multiple_of(tile_rows);
        let mut values = crate::room::results(rows.len(), width)?;
        let tasks = rows.chunks(task_rows).zip(values.chunks_mut(task_rows * width));
        exec.map_if(true, tasks, task).into_iter().collect::<Result<()>>()?;
        Ok(Prediction { values, width, unseen: features.unseen().to_vec() })
    }
}

pub(crate) fn check_offset(offset: Option<&[f64]>, rows: usize, functions: usize) -> Result<()> {
    ensure!(
        offset.is_none_or(|offset| offset.len() == rows * functions && offset.iter().all(|v| v.is_finite())),
        "offset must hold {functions} finite numbers for each of the {rows} rows."
    );
    Ok(())
}
