//! A fitted model, as the estimators hold it.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::table::PyTable;
use super::training::{PyTraining, unseen};
use super::{Call, Pickled, pickle};
use crate::data::{Level, Schema, Table};
use crate::error::ensure;
use crate::model::{Link, Prediction, Rule, Test};
use crate::{Exec, Model, Saved};

pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;

pub fn matrix(py: Python<'_>, values: Vec<f64>, width: usize) -> PyResult<Matrix<'_>> {
    let rows = values.len() / width;
    PyArray1::from_vec(py, values).reshape([rows, width])
}

/// Values for each row, and a message for each column with unseen levels.
pub type Predicted<'py> = PyResult<(Matrix<'py>, Vec<String>)>;

pub fn predict<'py>(
    py: Python<'py>,
    table: PyTable,
    threads: usize,
    f: impl FnOnce(&Table, &Exec) -> crate::Result<Prediction> + Send,
) -> Predicted<'py> {
    let table = table.borrow()?;
    let predicted = Call::on(threads).run(py, |exec| f(&table, exec))?;
    Ok((
        matrix(py, predicted.values, predicted.width)?,
        predicted.unseen.iter().map(ToString::to_string).collect(),
    ))
}

/// Each categorical feature, and whether its levels are ordered.
pub fn categorical(schema: &Schema) -> Vec<(usize, bool)> {
    schema.categorical().map(|(feature, levels)| (feature, levels.is_ordered())).collect()
}

pub fn level_to_python(py: Python, level: &Level) -> PyResult<Py<PyAny>> {
    match level {
        Level::Integer(value) => value.into_py_any(py),
        Level::Real(value) => value.into_py_any(py),
        Level::Text(text) => text.into_py_any(py),
    }
}

#[pyclass(name = "Model", module = "weald._core", frozen)]
pub struct PyModel(pub Model);

#[pymethods]
impl PyModel {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| Model::from_bytes(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || self.0.to_bytes())
    }

    #[getter]
    fn n_trees(&self) -> usize {
        self.0.trees().len()
    }

    #[getter]
    fn n_splits(&self) -> usize {
        self.0.trees().iter().map(|tree| tree.splits().len()).sum()
    }

    /// The link's name, and what it multiplies the raw outputs by.
    #[getter]
    fn link(&self) -> (&'static str, f64) {
        match *self.0.link() {
            Link::Identity => ("identity", 1.0),
            Link::Mean => ("mean", 1.0),
            Link::Exp => ("exp", 1.0),
            Link::Logistic(factor) => ("logistic", factor),
            Link::Softmax(factor) => ("softmax", factor),
            Link::Median(_) => ("median", 1.0),
            Link::Quantiles(_) => ("quantiles", 1.0),
        }
    }

    /// A checksum of each column, as the model reads it.
    fn fingerprint<'py>(
        &self,
        py: Python<'py>,
        table: PyTable,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<u32>>> {
        let table = table.borrow()?;
        Ok(PyArray1::from_vec(
            py,
            Call::on(threads).run(py, |exec| self.0.schema().fingerprint(&table, exec))?,
        ))
    }

    fn categorical(&self) -> Vec<(usize, bool)> {
        categorical(self.0.schema())
    }

    /// A feature's levels, each with the code that trees know it by.
    fn levels(&self, py: Python, feature: usize) -> PyResult<Vec<(Py<PyAny>, u32)>> {
        let levels = self.0.schema().levels(feature).into_iter().flat_map(|levels| levels.iter());
        levels.map(|(level, code)| Ok((level_to_python(py, level)?, code))).collect()
    }

    #[getter]
    fn baseline(&self) -> Vec<f64> {
        self.0.baseline().to_vec()
    }

    fn predict<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.predict(table, exec))
    }

    fn predict_raw<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.predict_raw(table, exec))
    }

    fn leaves<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.leaves(table, exec))
    }

    fn contributions<'py>(
        &self,
        py: Python<'py>,
        table: PyTable,
        threads: usize,
        start: usize,
        stop: usize,
    ) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.contributions(table, start..stop, exec))
    }

    fn respond<'py>(&self, py: Python<'py>, raw: PyReadonlyArray2<f64>) -> PyResult<Matrix<'py>> {
        let (outputs, raw) = (raw.shape()[1], raw.as_slice()?);
        matrix(py, Call::on(1).run(py, |_| self.0.respond(raw, outputs))?, self.0.link().width(outputs))
    }

    fn member(&self, index: usize, features: Option<Vec<usize>>) -> PyResult<Self> {
        Ok(Self(self.0.member(index, features.as_deref())?))
    }

    fn importances<'py>(
        &self,
        py: Python<'py>,
        weights: Option<Vec<f64>>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(
            py,
            Call::on(threads).run(py, |exec| self.0.importances(weights.as_deref(), exec))?,
        ))
    }

    /// The first tree's nodes, as arrays named after those of scikit-learn's `tree_`.
    fn nodes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let nodes = Call::on(1).run(py, |_| {
            ensure!(!self.0.trees().is_empty(), "The model has no trees.");
            Ok(self.0.nodes(0))
        })?;
        let rules: Vec<Option<Rule>> = nodes
            .kinds
            .iter()
            .map(|kind| kind.split().map(|split| self.0.trees()[0].splits().rule(split)))
            .collect();
        let (arrays, levels) = (PyDict::new(py), PyDict::new(py));
        let mut thresholds = vec![-2.0; rules.len()];
        for (node, rule) in rules.iter().enumerate() {
            match rule.as_ref().map(|rule| &rule.test) {
                Some(Test::Threshold(threshold)) => thresholds[node] = *threshold,
                Some(Test::Levels(codes)) => {
                    thresholds[node] = f64::NAN;
                    levels.set_item(node, codes)?;
                }
                None => {}
            }
        }
        for (side, name) in ["children_left", "children_right"].into_iter().enumerate() {
            arrays.set_item(
                name,
                PyArray1::from_iter(
                    py,
                    nodes.children.iter().map(|pair| pair.map_or(-1, |pair| pair[side] as isize)),
                ),
            )?;
        }
        let (supports, rules) = (|| nodes.supports.iter(), || rules.iter().map(Option::as_ref));
        arrays.set_item(
            "feature",
            PyArray1::from_iter(py, rules().map(|rule| rule.map_or(-2, |rule| rule.feature as isize))),
        )?;
        arrays.set_item(
            "missing_go_to_left",
            PyArray1::from_iter(
                py,
                rules().map(|rule| u8::from(rule.is_some_and(|rule| !rule.missing_right))),
            ),
        )?;
        arrays.set_item("threshold", PyArray1::from_vec(py, thresholds))?;
        arrays.set_item("impurity", PyArray1::from_iter(py, supports().map(|support| support.impurity)))?;
        arrays.set_item(
            "n_node_samples",
            PyArray1::from_iter(py, supports().map(|support| support.rows as isize)),
        )?;
        arrays.set_item(
            "weighted_n_node_samples",
            PyArray1::from_iter(py, supports().map(|support| support.weight)),
        )?;
        arrays.set_item("value", PyArray1::from_slice(py, &nodes.values))?;
        arrays.set_item("codes", levels)?;
        Ok(arrays)
    }

    /// Each step's price of a leaf, and the impurity that it leaves.
    fn pruning_path(&self, py: Python) -> PyResult<(Vec<f64>, Vec<f64>)> {
        Ok(Call::on(1)
            .run(py, |_| self.0.pruning_path())?
            .iter()
            .map(|link| (link.alpha, link.impurity))
            .unzip())
    }

    fn pruned_on(&self, py: Python, training: PyTraining, threads: usize) -> PyResult<(Self, Vec<String>)> {
        let mut training = training.borrow()?;
        Call::on(threads).run(py, |exec| {
            let data = training.dataset_after(Some(&self.0), exec)?;
            Ok((Self(self.0.pruned_on(&data, exec)?), unseen(&data)))
        })
    }
}
