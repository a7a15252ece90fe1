//! The header of a saved estimator. Python writes what follows it.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::format;

const KIND: &str = "estimator";

#[pyfunction]
pub fn seal(py: Python<'_>, parts: Vec<PyBackedBytes>) -> Bound<'_, PyBytes> {
    let write = |mut bytes: Vec<u8>| {
        bytes.reserve_exact(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        bytes
    };
    PyBytes::new(py, &py.detach(|| format::seal(KIND, write)))
}

#[pyfunction]
pub fn check_header(start: &[u8], length: u64) -> PyResult<()> {
    Ok(format::check_header(start, length)?)
}

/// Where the parts begin.
#[pyfunction]
pub fn unseal(py: Python, data: &[u8]) -> PyResult<usize> {
    Ok(data.len() - py.detach(|| format::unseal(KIND, data))?.len())
}
