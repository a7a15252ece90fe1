//! Calibrated intervals and quantile forests, as the estimators hold them.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::model::{Matrix, PyModel, matrix, predict};
use super::table::PyTable;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::Saved;
use crate::interval::{self, Calibration, Predicted, QuantileForest};

#[pyclass(name = "Calibration", module = "weald._core", frozen)]
pub struct PyCalibration(pub Calibration);

#[pymethods]
impl PyCalibration {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| Calibration::from_bytes(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || self.0.to_bytes())
    }

    /// Calibrates on held-out rows and the model's predictions for them.
    #[staticmethod]
    fn on(
        py: Python,
        held_out: PyTraining,
        predicted: PyReadonlyArray2<f64>,
        has_spreads: bool,
        groups: Option<PyReadonlyArray1<u32>>,
        threads: usize,
    ) -> PyResult<Self> {
        let groups = groups.map_or(Vec::new(), |groups| groups.as_array().to_vec());
        let (table, mut held_out) = (held_out.table.borrow()?, held_out.borrow()?);
        let predicted = Predicted { values: predicted.as_slice()?, has_spreads };
        Call::on(threads)
            .run(py, |exec| {
                Calibration::new(&table, &held_out.dataset(None, exec)?, predicted, &groups, exec)
            })
            .map(Self)
    }

    /// `limits` are the coverage, and the least value that the target can have.
    fn intervals<'py>(
        &self,
        py: Python<'py>,
        table: PyTable,
        predicted: PyReadonlyArray2<f64>,
        has_spreads: bool,
        limits: (f64, f64),
        threads: usize,
    ) -> PyResult<Matrix<'py>> {
        let (table, predicted) = (table.borrow()?, Predicted { values: predicted.as_slice()?, has_spreads });
        matrix(py, Call::on(threads).run(py, |exec| self.0.intervals(&table, predicted, limits, exec))?, 2)
    }
}

#[pyclass(name = "QuantileForest", module = "weald._core", frozen)]
pub struct PyQuantileForest(pub QuantileForest);

#[pymethods]
impl PyQuantileForest {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| QuantileForest::from_bytes(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || self.0.to_bytes())
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        model: &PyModel,
        table: PyTable,
        shares: Vec<f64>,
        threads: usize,
    ) -> super::model::Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.predict(&model.0, table, &shares, exec))
    }
}

/// For each row, a forest's prediction of each output and then each one's spread.
#[pyfunction]
pub fn forest_spread<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: PyTable,
    threads: usize,
) -> super::model::Predicted<'py> {
    predict(py, table, threads, |table, exec| model.0.predict_with_spread(table, exec))
}

/// A hash of each row of positive weight.
#[pyfunction]
pub fn fingerprints<'py>(
    py: Python<'py>,
    rows: PyTraining,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let mut rows = rows.borrow()?;
    let hashes = Call::on(threads)
        .run(py, |exec| Ok(interval::fingerprints(&rows.dataset(None, exec)?, usize::MAX)))?;
    Ok(PyArray1::from_vec(py, hashes))
}
