//! A partition's dense numbers, kept from one pass to the next.

use serde::{Deserialize, Serialize};

use super::encoded::Source;
use super::table::Body;
use super::{Features, Numbers, Rows, Table, View};
use crate::kernel::rank::Float;
use crate::{Error, Result, room};

#[derive(Serialize, Deserialize)]
enum Values {
    /// An array of numbers is read where it lies.
    InTable,
    /// Row by row.
    Single(Vec<f32>),
    Double(Vec<f64>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    values: Values,
    terms: Vec<usize>,
    fills: Vec<f64>,
}

impl Kept {
    pub fn new(Numbers { source, terms, fills }: Numbers, features: &Features) -> Result<Self> {
        let is_plain = matches!(features.table.body, Body::Grid(..)) && features.recoded.is_empty();
        let values = match source {
            Source::Owned(values) => Values::Double(values),
            Source::Columns(views) if !is_plain => match views.iter().all(|view| view.dtype().fits_f32()) {
                true => Values::Single(by_rows(&views, features.rows())?),
                false => Values::Double(by_rows(&views, features.rows())?),
            },
            _ => Values::InTable,
        };
        Ok(Self { values, terms, fills })
    }

    pub fn needs_table(&self) -> bool {
        matches!(self.values, Values::InTable)
    }

    pub fn bytes(&self) -> usize {
        match &self.values {
            Values::InTable => 0,
            Values::Single(values) => size_of_val(&values[..]),
            Values::Double(values) => size_of_val(&values[..]),
        }
    }

    /// `table` is the one that it was made from, if it [`Self::needs_table`].
    pub fn numbers<'a>(&'a self, table: Option<&Table<'a>>) -> Result<Numbers<'a>> {
        let source = match (&self.values, table) {
            (Values::Single(values), _) => Source::Single(values, self.terms.len()),
            (Values::Double(values), _) => Source::Double(values, self.terms.len()),
            (Values::InTable, Some(table)) => Source::by_rows(table).unwrap_or_else(|| {
                Source::Columns((0..table.columns()).filter_map(|column| table.numbers(column)).collect())
            }),
            (Values::InTable, None) => return Err(Error::Invalid("A partition lacks its table.".into())),
        };
        Ok(Numbers { source, terms: self.terms.clone(), fills: self.fills.clone() })
    }
}

fn by_rows<F: Float>(views: &[View], rows: usize) -> Result<Vec<F>> {
    const BLOCK: usize = 128;
    let (width, mut column) = (views.len(), [F::default(); BLOCK]);
    room::ensure((rows * width * size_of::<F>()) as f64, || {
        format!("Keeping {rows} rows of {width} numbers")
    })?;
    let mut values = vec![F::default(); rows * width];
    for (rows, out) in Rows::Range(0..rows).chunks(BLOCK).zip(values.chunks_mut(BLOCK * width.max(1))) {
        for (at, view) in views.iter().enumerate() {
            view.read(&rows, &mut column);
            out.chunks_exact_mut(width).zip(column).for_each(|(row, value)| row[at] = value);
        }
    }
    Ok(values)
}
