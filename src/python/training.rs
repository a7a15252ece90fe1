//! Training data from Python.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::census::PyAgreement;
use super::table::PyTable;
use crate::data::{Agreement, Dataset, Labels, Table, Target};
use crate::{Exec, Model, Result};

/// `weald._input.Training`.
#[derive(FromPyObject)]
pub struct PyTraining<'py> {
    pub table: PyTable<'py>,
    y: PyTarget<'py>,
    n_classes: Vec<usize>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    pub categorical: Vec<usize>,
    offset: Option<PyReadonlyArray2<'py, f64>>,
    agreement: Option<Py<PyAgreement>>,
}

#[derive(FromPyObject)]
enum PyTarget<'py> {
    Values(PyReadonlyArray2<'py, f64>),
    Labels(PyReadonlyArray2<'py, u32>),
}

/// What can be used without the GIL.
pub struct Training<'a> {
    table: Table<'a>,
    /// Until the dataset takes them.
    truth: Option<(Target, Option<Vec<f64>>)>,
    categorical: &'a [usize],
    offset: Option<&'a [f64]>,
    agreement: Option<&'a Agreement>,
}

impl PyTraining<'_> {
    pub fn borrow(&self) -> PyResult<Training<'_>> {
        let target = match &self.y {
            PyTarget::Values(y) => {
                Target::Values(y.as_array().columns().into_iter().map(|column| column.to_vec()).collect())
            }
            PyTarget::Labels(y) => {
                let y = y.as_array();
                let outputs = y.columns().into_iter().zip(&self.n_classes);
                Target::Classes(
                    outputs.map(|(column, &classes)| Labels { labels: column.to_vec(), classes }).collect(),
                )
            }
        };
        let weights = self.weights.as_ref().map(|weights| weights.as_array().to_vec());
        let offset = self.offset.as_ref().map(PyReadonlyArray2::as_slice).transpose()?;
        Ok(Training {
            table: self.table.borrow()?,
            truth: Some((target, weights)),
            categorical: &self.categorical,
            offset,
            agreement: self.agreement.as_ref().map(|agreement| &agreement.get().0),
        })
    }
}

impl<'a> Training<'a> {
    pub fn offset(&self) -> Option<&'a [f64]> {
        self.offset
    }

    /// The table, the target and the weights as they were given. Call it once.
    pub fn parts(&mut self) -> (&Table<'a>, Target, Option<Vec<f64>>) {
        let (target, weights) = self.truth.take().expect("one use of each training");
        (&self.table, target, weights)
    }

    /// With a `schema`, that decides; otherwise any agreement does, or the table. Call it once.
    pub fn dataset(
        &mut self,
        schema: Option<&std::sync::Arc<crate::data::Schema>>,
        exec: &Exec,
    ) -> Result<Dataset<'_>> {
        let (target, weights) = self.truth.take().expect("one dataset for each training");
        match (schema, self.agreement) {
            (Some(schema), _) => Dataset::with_schema(&self.table, target, weights, schema, exec),
            (None, Some(agreement)) => Dataset::agreed(&self.table, target, weights, agreement, exec),
            (None, None) => Dataset::new(&self.table, target, weights, self.categorical, exec),
        }
    }

    /// The dataset for a fit that may continue an earlier one.
    pub fn dataset_after(&mut self, earlier: Option<&Model>, exec: &Exec) -> Result<Dataset<'_>> {
        self.dataset(earlier.map(Model::schema), exec)
    }
}

/// A message for each column with levels that the schema lacks.
pub fn unseen(data: &Dataset) -> Vec<String> {
    data.features().unseen().iter().map(ToString::to_string).collect()
}
