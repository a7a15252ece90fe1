//! A fitted model, as the estimators hold it.

use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::run;
use super::table::PyTable;
use crate::Model;
use crate::data::Level;

pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;

pub fn matrix(py: Python<'_>, values: Vec<f64>, width: usize) -> PyResult<Matrix<'_>> {
    let rows = values.len() / width;
    PyArray1::from_vec(py, values).reshape([rows, width])
}

#[pyclass(name = "Model", module = "weald._core", frozen)]
pub struct PyModel(pub Model);

#[pymethods]
impl PyModel {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        run(py, 1, |_| Model::from_bytes(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Bound<'py, PyBytes>,)) {
        (py.get_type::<Self>(), (PyBytes::new(py, &py.detach(|| self.0.to_bytes())),))
    }

    #[getter]
    fn n_trees(&self) -> usize {
        self.0.trees().len()
    }

    /// Each categorical feature, and whether its levels are ordered.
    fn categorical(&self) -> Vec<(usize, bool)> {
        self.0.schema().categorical().map(|(feature, levels)| (feature, levels.is_ordered())).collect()
    }

    /// A feature's levels, each with the code that trees know it by.
    fn levels(&self, py: Python, feature: usize) -> PyResult<Vec<(Py<PyAny>, u32)>> {
        let convert = |level: &Level| match level {
            Level::Integer(value) => value.into_py_any(py),
            Level::Real(value) => value.into_py_any(py),
            Level::Text(text) => text.into_py_any(py),
        };
        let levels = self.0.schema().levels(feature).into_iter().flat_map(|levels| levels.iter());
        levels.map(|(level, code)| Ok((convert(level)?, code))).collect()
    }

    /// The predictions, and a message for each column with unseen levels.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: PyTable<'py>,
        raw: bool,
        threads: usize,
    ) -> PyResult<(Matrix<'py>, Vec<String>)> {
        let table = table.borrow()?;
        let predicted = run(py, threads, |exec| {
            if raw { self.0.predict_raw(&table, exec) } else { self.0.predict(&table, exec) }
        })?;
        Ok((
            matrix(py, predicted.values, predicted.width)?,
            predicted.unseen.iter().map(ToString::to_string).collect(),
        ))
    }
}
