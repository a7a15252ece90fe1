//! The private extension module `weald._core`. Only this module knows about Python.

#![allow(unsafe_code)]

mod bart;
mod boosting;
mod boosting_cluster;
mod census;
mod export;
mod fit;
mod inspection;
mod intervals;
mod logistic;
mod logistic_partitions;
mod metrics;
mod model;
mod objects;
mod saving;
mod table;
mod training;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::PyTypeInfo;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::{Error, Exec, Progress};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Memory(message) => PyMemoryError::new_err(message),
            error => PyValueError::new_err(error.to_string()),
        }
    }
}

/// What `__reduce__` gives: a class, and the bytes that its constructor reads.
type Pickled<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>,));

fn pickle<Class: PyTypeInfo>(py: Python<'_>, write: impl FnOnce() -> Vec<u8> + Send) -> Pickled<'_> {
    (py.get_type::<Class>(), (PyBytes::new(py, &py.detach(write)),))
}

/// One call from Python.
#[derive(Default)]
struct Call {
    threads: usize,
    /// Called now and then with the steps done and the latest loss.
    progress: Option<Py<PyAny>>,
    /// The first exception from Python code that ran during the call.
    raised: OnceLock<PyErr>,
}

impl Call {
    fn on(threads: usize) -> Self {
        Self { threads, ..Self::default() }
    }

    /// Runs Python code in mid-call. Its exception stops the work and is raised at the end.
    fn python<R>(&self, code: impl FnOnce(Python) -> PyResult<R>) -> crate::Result<R> {
        Python::attach(code).map_err(|error| {
            _ = self.raised.set(error);
            Error::Interrupted
        })
    }

    /// Runs `work` without the GIL, and with an eye on signals.
    fn run<R: Send>(&self, py: Python, work: impl FnOnce(&Exec) -> crate::Result<R> + Send) -> PyResult<R> {
        let poll = |Progress { steps, loss }| {
            self.python(|py| {
                py.check_signals()?;
                self.progress.iter().try_for_each(|progress| progress.call1(py, (steps, loss)).map(drop))
            })
        };
        let should_stop = |progress| poll(progress).is_err();
        let watched = || {
            let exec = Exec::new(self.threads).interruptible(&should_stop).watched(self.progress.is_some());
            let result = work(&exec)?;
            if self.progress.is_some() {
                poll(exec.progress())?;
            }
            crate::Result::Ok(result)
        };
        match (py.detach(|| catch_unwind(AssertUnwindSafe(watched))), self.raised.get()) {
            (_, Some(error)) => Err(error.clone_ref(py)),
            (Ok(result), None) => Ok(result?),
            (Err(panic), None) => {
                let cause =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(PyRuntimeError::new_err(format!(
                    "weald failed internally ({}). Please report this.",
                    cause.unwrap_or("unknown cause")
                )))
            }
        }
    }
}

/// The cores that affinity and the cgroup quota allow.
#[pyfunction]
fn available_cores() -> usize {
    Exec::default().threads()
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::available_cores;
    #[pymodule_export]
    use super::bart::{PyPosterior, fit_bart};
    #[pymodule_export]
    use super::boosting::{fit_boosting, training_rows};
    #[pymodule_export]
    use super::boosting_cluster::{
        PyBoostingDriver, PyBoostingPlan, PyPiece, join_answers, next_holding, serve_pieces,
    };
    #[pymodule_export]
    use super::census::{PyAgreement, PyCensus};
    #[pymodule_export]
    use super::export::{export_terms, export_trees, varints};
    #[pymodule_export]
    use super::fit::{fit_adaboost, fit_forest, forest_features, forest_samples};
    #[pymodule_export]
    use super::fit::{fit_forest_drawn, fit_forest_part, join_forests};
    #[pymodule_export]
    use super::inspection::{PyExplainer, partial_dependence, permutation_rises};
    #[pymodule_export]
    use super::intervals::{PyCalibration, PyQuantileForest, fingerprints, forest_spread};
    #[pymodule_export]
    use super::logistic::{PyTerms, fit_logistic, fit_logistic_paths};
    #[pymodule_export]
    use super::logistic_partitions::{PyLogisticPartition, fit_logistic_partitions};
    #[pymodule_export]
    use super::metrics::{compare_scores, score_curve, score_summary};
    #[pymodule_export]
    use super::model::PyModel;
    #[pymodule_export]
    use super::objects::fewer_objects;
    #[pymodule_export]
    use super::saving::{check_header, seal, unseal};

    #[pymodule_export]
    const HEADER_BYTES: usize = crate::format::HEADER;
    #[pymodule_export]
    const MOST_COEFFICIENTS: usize = crate::MOST_COEFFICIENTS;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
