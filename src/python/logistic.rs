//! Logistic regression. The estimators keep the coefficients as arrays, which users may change.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::model::{Predicted, categorical, level_to_python, predict};
use super::table::PyTable;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::data::{Meaning, Terms};
use crate::model::{Coefficients, Query};
use crate::{Logistic, LogisticFit, Penalty, Saved};

#[pyclass(name = "Terms", module = "weald._core", frozen)]
pub struct PyTerms(pub Arc<Terms>);

/// Slopes with a row for each function, and intercepts.
#[derive(FromPyObject)]
pub struct PyCoefficients<'py>(PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, f64>);

impl PyCoefficients<'_> {
    pub fn borrow(&self) -> PyResult<Coefficients<'_>> {
        Ok(Coefficients { slopes: self.0.as_slice()?.into(), intercepts: self.1.as_slice()?.into() })
    }
}

#[pymethods]
impl PyTerms {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| Terms::from_bytes(data)).map(|terms| Self(Arc::new(terms)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || self.0.to_bytes())
    }

    /// Those of a table of numbers.
    #[staticmethod]
    fn plain(features: usize) -> Self {
        Self(Arc::new(Terms::plain(features)))
    }

    fn categorical(&self) -> Vec<(usize, bool)> {
        categorical(self.0.schema())
    }

    /// Each term's feature, its kind, and its level if it has one.
    fn meanings(&self, py: Python) -> PyResult<Vec<(usize, &'static str, Py<PyAny>)>> {
        let convert = |(feature, meaning)| match meaning {
            Meaning::Number => Ok((feature, "number", py.None())),
            Meaning::Level(level) => Ok((feature, "level", level_to_python(py, level)?)),
            Meaning::Rare => Ok((feature, "rare", py.None())),
            Meaning::Missing => Ok((feature, "missing", py.None())),
        };
        self.0.meanings().into_iter().map(convert).collect()
    }

    #[pyo3(signature = (table, coefficients, threads, probabilities=false, offset=None, rows=None))]
    fn apply<'py>(
        &self,
        table: PyTable,
        coefficients: PyCoefficients<'py>,
        threads: usize,
        probabilities: bool,
        offset: Option<PyReadonlyArray2<f64>>,
        rows: Option<(usize, usize)>,
    ) -> Predicted<'py> {
        let (py, coefficients) = (coefficients.0.py(), coefficients.borrow()?);
        let offset = offset.as_ref().map(PyReadonlyArray2::as_slice).transpose()?;
        let query = Query { rows: rows.map(|(start, stop)| start..stop), offset, probabilities };
        predict(py, table, threads, |table, exec| coefficients.apply(&self.0, table, &query, exec))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct LogisticSettings {
    fit_intercept: bool,
    intercept_scaling: Option<f64>,
    fill_missing: bool,
    tol: f64,
    max_iter: usize,
}

impl From<LogisticSettings> for Logistic {
    fn from(settings: LogisticSettings) -> Self {
        let LogisticSettings { fit_intercept, intercept_scaling, fill_missing, tol, max_iter } = settings;
        Self { fit_intercept, intercept_scaling, fill_missing, tol, max_iter }
    }
}

/// The L1 and L2 parts, or None for Firth's.
pub type PyPenalty = Option<(f64, f64)>;

pub fn penalty(given: PyPenalty) -> Penalty {
    given.map_or(Penalty::Firth, |(l1, l2)| Penalty::ElasticNet { l1, l2 })
}

/// The fields of `weald.linear_model._fit.Fit`.
pub fn fields(py: Python<'_>, fit: LogisticFit) -> PyResult<Bound<'_, PyDict>> {
    let arrays = |Coefficients { slopes, intercepts }| {
        (PyArray1::from_vec(py, slopes.into_owned()), PyArray1::from_vec(py, intercepts.into_owned()))
    };
    let collinear: Vec<_> = fit.collinear.into_iter().map(|each| (each.term, each.sources)).collect();
    let fields = PyDict::new(py);
    fields.set_item("terms", PyTerms(fit.model.terms))?;
    fields.set_item("coefficients", arrays(fit.model.coefficients))?;
    fields.set_item("iterations", fit.iterations)?;
    fields.set_item("converged", fit.converged)?;
    fields.set_item("present", fit.present)?;
    fields.set_item("log_likelihood", fit.log_likelihood)?;
    fields.set_item("null_log_likelihood", fit.null_log_likelihood)?;
    fields.set_item("collinear", collinear)?;
    fields.set_item("separating", fit.separating)?;
    fields.set_item("root", fit.covariance_root.map(arrays))?;
    Ok(fields)
}

#[pyfunction]
pub fn fit_logistic<'py>(
    py: Python<'py>,
    training: PyTraining,
    settings: LogisticSettings,
    strengths: PyPenalty,
    start: Option<PyCoefficients>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let (mut training, start) = (training.borrow()?, start.as_ref().map(PyCoefficients::borrow).transpose()?);
    let fit = Call { progress, ..Call::on(threads) }.run(py, |exec| {
        let offset = training.offset();
        Logistic::from(settings).fit(
            &training.dataset(None, exec)?,
            penalty(strengths),
            offset,
            start.as_ref(),
            exec,
        )
    })?;
    fields(py, fit)
}

/// The fits for each fold, path and penalty, in that order.
#[pyfunction]
pub fn fit_logistic_paths<'py>(
    py: Python<'py>,
    training: PyTraining,
    settings: LogisticSettings,
    folds: Vec<PyReadonlyArray1<u32>>,
    paths: Vec<Vec<PyPenalty>>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let mut training = training.borrow()?;
    let folds = folds.iter().map(PyReadonlyArray1::as_slice).collect::<Result<Vec<_>, _>>()?;
    let paths: Vec<Vec<_>> = paths.into_iter().map(|path| path.into_iter().map(penalty).collect()).collect();
    let fits = Call { progress, ..Call::on(threads) }.run(py, |exec| {
        let offset = training.offset();
        Logistic::from(settings).fit_paths(&training.dataset(None, exec)?, &folds, &paths, offset, exec)
    })?;
    fits.into_iter().flatten().map(|fit| fields(py, fit)).collect()
}
