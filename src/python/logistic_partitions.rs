//! Logistic regression on the partitions of a table. `weald.dask._logistic` carries the messages.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};

use super::census::PyAgreement;
use super::logistic::{LogisticSettings, PyCoefficients, PyPenalty, fields, penalty};
use super::table::PyTable;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::logistic_partitions::{Cluster, Partition, conclude_outline, join_replies};
use crate::{Logistic, Result, wire};

#[pyclass(name = "LogisticPartition", module = "weald._core", frozen)]
pub struct PyLogisticPartition(Partition);

#[pymethods]
impl PyLogisticPartition {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| wire::read(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || wire::write(&self.0))
    }

    fn __sizeof__(&self) -> usize {
        self.0.bytes()
    }

    fn needs_table(&self) -> bool {
        self.0.needs_table()
    }

    #[staticmethod]
    fn survey(
        py: Python,
        training: PyTraining,
        first: usize,
        request: &[u8],
        threads: usize,
    ) -> PyResult<Vec<u8>> {
        let mut training = training.borrow()?;
        Call::on(threads)
            .run(py, |exec| Partition::survey(&training.dataset(None, exec)?, first, request, exec))
    }

    #[staticmethod]
    fn arrange(
        py: Python,
        training: PyTraining,
        first: usize,
        request: &[u8],
        threads: usize,
    ) -> PyResult<Self> {
        let mut training = training.borrow()?;
        Call::on(threads)
            .run(py, |exec| Partition::new(&training.dataset(None, exec)?, first, request, exec))
            .map(Self)
    }

    #[staticmethod]
    fn reply(
        py: Python,
        partitions: Vec<(Py<Self>, Option<PyTable>)>,
        request: &[u8],
        threads: usize,
    ) -> PyResult<Vec<u8>> {
        let borrowed = partitions.iter().map(|(partition, table)| {
            Ok((&partition.get().0, table.as_ref().map(PyTable::borrow).transpose()?))
        });
        let partitions = borrowed.collect::<PyResult<Vec<_>>>()?;
        Call::on(threads).run(py, |exec| Partition::reply(&partitions, request, exec))
    }

    #[staticmethod]
    fn join(py: Python, replies: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
        let replies: Vec<&[u8]> = replies.iter().map(AsRef::as_ref).collect();
        Call::on(1).run(py, |_| join_replies(&replies))
    }

    #[staticmethod]
    fn conclude_outline(py: Python, replies: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
        let replies: Vec<&[u8]> = replies.iter().map(AsRef::as_ref).collect();
        Call::on(1).run(py, |_| conclude_outline(&replies))
    }
}

/// A Python object with the methods of [`Cluster`].
struct Carrier<'a> {
    call: &'a Call,
    object: Py<PyAny>,
    rows: usize,
}

impl Carrier<'_> {
    fn replies(&self, method: &str, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.call.python(|py| self.object.call_method1(py, method, (PyBytes::new(py, request),))?.extract(py))
    }
}

impl Cluster for Carrier<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn survey(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.replies("survey", request)
    }

    fn arrange(&self, request: &[u8]) -> Result<()> {
        self.call.python(|py| self.object.call_method1(py, "arrange", (PyBytes::new(py, request),)).map(drop))
    }

    fn ask(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.replies("ask", request)
    }

    fn outline(&self, request: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.replies("outline", request)
    }
}

#[pyfunction]
pub fn fit_logistic_partitions<'py>(
    cluster: Bound<'py, PyAny>,
    settings: LogisticSettings,
    strengths: PyPenalty,
    start: Option<PyCoefficients>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, call) = (cluster.py(), Call { progress, ..Call::on(threads) });
    let (rows, agreement): (_, Py<PyAgreement>) =
        (cluster.getattr("rows")?.extract()?, cluster.getattr("agreement")?.extract()?);
    let carrier = Carrier { call: &call, object: cluster.unbind(), rows };
    let start = start.as_ref().map(PyCoefficients::borrow).transpose()?;
    let fit = call.run(py, |exec| {
        Logistic::from(settings).fit_partitions(
            &carrier,
            &agreement.get().0,
            penalty(strengths),
            start.as_ref(),
            exec,
        )
    })?;
    fields(py, fit)
}
