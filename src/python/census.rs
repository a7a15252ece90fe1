//! How partitions agree on a schema and units.

use pyo3::prelude::*;

use super::model::categorical;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::data::{Agreement, Census};
use crate::wire;

#[pyclass(name = "Census", module = "weald._core", frozen)]
pub struct PyCensus(Census);

#[pymethods]
impl PyCensus {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        Ok(Self(wire::read(data)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || wire::write(&self.0))
    }

    /// Its `categorical` columns are counted, whatever they hold.
    #[staticmethod]
    fn of(py: Python, training: PyTraining, threads: usize) -> PyResult<Self> {
        let (mut parts, others) = (training.borrow()?, &training.categorical);
        let (table, target, weights) = parts.parts();
        Call::on(threads).run(py, |exec| Census::of(table, target, weights, others, exec)).map(Self)
    }

    #[pyo3(signature = (*others))]
    fn join(&self, py: Python, others: Vec<Py<Self>>) -> PyResult<Self> {
        let join = |census: Census, other: &Py<Self>| census.join(&other.get().0);
        Call::on(1).run(py, |_| others.iter().try_fold(self.0.clone(), join)).map(Self)
    }

    fn agree(&self, py: Python, declared: Vec<usize>) -> PyResult<PyAgreement> {
        Call::on(1).run(py, |_| self.0.agree(&declared)).map(PyAgreement)
    }
}

#[pyclass(name = "Agreement", module = "weald._core", frozen)]
pub struct PyAgreement(pub Agreement);

#[pymethods]
impl PyAgreement {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        Ok(Self(wire::read(data)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || wire::write(&self.0))
    }

    fn categorical(&self) -> Vec<(usize, bool)> {
        categorical(&self.0.schema)
    }
}
