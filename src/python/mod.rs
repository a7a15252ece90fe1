//! The private extension module `weald._core`. Only this module knows about Python.

#![allow(unsafe_code)]

mod fit;
mod model;
mod table;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Exec};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        PyValueError::new_err(error.to_string())
    }
}

/// Runs `work` without the GIL. A signal handler's exception stops it and is raised.
fn run<R: Send>(
    py: Python,
    threads: usize,
    work: impl FnOnce(&Exec) -> crate::Result<R> + Send,
) -> PyResult<R> {
    let raised = OnceLock::new();
    let should_stop = || Python::attach(|py| py.check_signals()).map_err(|error| raised.set(error)).is_err();
    let outcome = py
        .detach(|| catch_unwind(AssertUnwindSafe(|| work(&Exec::new(threads).interruptible(&should_stop)))));
    match (raised.into_inner(), outcome) {
        (Some(error), _) => Err(error),
        (None, Ok(result)) => Ok(result?),
        (None, Err(panic)) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(PyRuntimeError::new_err(format!(
                "weald failed internally ({}). Please report this.",
                cause.unwrap_or("unknown cause")
            )))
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
    use super::fit::{fit_boosting, fit_forest};
    #[pymodule_export]
    use super::model::PyModel;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
