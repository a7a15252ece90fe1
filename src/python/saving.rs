//! The header of a saved estimator. Python writes what follows it.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::format;

const KIND: &str = "estimator";

#[pyfunction]
pub fn seal(py: Python<'_>, parts: Vec<PyBackedBytes>) -> PyResult<Bound<'_, PyBytes>> {
    let opening = format::opening(KIND);
    let parts = || [&opening[..]].into_iter().chain(parts.iter().map(|part| &part[..]));
    PyBytes::new_with(py, parts().map(<[u8]>::len).sum(), |bytes| {
        py.detach(|| {
            let mut rest = &mut *bytes;
            parts().for_each(|part| rest.split_off_mut(..part.len()).expect("counted").copy_from_slice(part));
            format::stamp(bytes);
        });
        Ok(())
    })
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
