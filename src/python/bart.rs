//! BART. Settings arrive as a dictionary that the Python layer has checked.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::model::{Predicted, categorical, predict};
use super::table::PyTable;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::Saved;
use crate::bart::{Bart, Mix, Prior, Sampled, Sparsity, WATCHED_ROWS};

/// Whether to learn the concentration, or its value.
#[derive(FromPyObject)]
enum SparsitySettings {
    Learned(bool),
    Given(f64),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BartSettings {
    n_estimators: usize,
    n_chains: usize,
    n_burn: usize,
    n_draws: usize,
    thin: usize,
    max_bins: usize,
    alpha: f64,
    beta: f64,
    max_depth: Option<usize>,
    k: f64,
    prior_mean: Option<f64>,
    prior_range: Option<f64>,
    /// `nu`, `q` and `sigma_estimate`, in regression.
    noise: Option<(f64, f64, Option<f64>)>,
    sparsity_prior: SparsitySettings,
    seed: u64,
}

impl From<BartSettings> for Bart {
    fn from(settings: BartSettings) -> Self {
        let mut prior = Prior {
            alpha: settings.alpha,
            beta: settings.beta,
            max_depth: settings.max_depth,
            k: settings.k,
            mean: settings.prior_mean,
            range: settings.prior_range,
            sparsity: match settings.sparsity_prior {
                SparsitySettings::Learned(wanted) => wanted.then_some(Sparsity::Learned),
                SparsitySettings::Given(concentration) => Some(Sparsity::Concentration(concentration)),
            },
            ..Prior::default()
        };
        if let Some(noise) = settings.noise {
            (prior.nu, prior.q, prior.noise_estimate) = noise;
        }
        Self {
            trees: settings.n_estimators,
            chains: settings.n_chains,
            burn: settings.n_burn,
            draws: settings.n_draws,
            thin: settings.thin,
            max_bins: settings.max_bins,
            prior,
            mix: Mix::default(),
            seed: settings.seed,
        }
    }
}

#[pyfunction]
pub fn fit_bart(
    py: Python,
    training: PyTraining,
    settings: BartSettings,
    earlier: Option<&PyPosterior>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyPosterior> {
    let (mut bart, mut training, earlier) =
        (Bart::from(settings), training.borrow()?, earlier.map(|earlier| &earlier.0));
    bart.seed = earlier.map_or(bart.seed, |earlier| earlier.settings().seed);
    let sampled = Call { progress, ..Call::on(threads) }.run(py, |exec| {
        bart.extend(
            earlier,
            &training.dataset(earlier.map(|earlier| earlier.posterior().schema()), exec)?,
            exec,
        )
    });
    sampled.map(PyPosterior)
}

#[pyclass(name = "Posterior", module = "weald._core", frozen)]
pub struct PyPosterior(pub Sampled);

#[pymethods]
impl PyPosterior {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| Sampled::from_bytes(data)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || self.0.to_bytes())
    }

    /// The chains, the draws in each, and the watched rows of each stage.
    #[getter]
    fn shape(&self) -> (usize, usize, usize) {
        (self.0.posterior().chains(), self.0.posterior().draws(), WATCHED_ROWS)
    }

    fn categorical(&self) -> Vec<(usize, bool)> {
        categorical(self.0.posterior().schema())
    }

    /// The classes in the order in which the stages part them from the rest.
    #[getter]
    fn class_order(&self) -> Vec<u32> {
        self.0.posterior().class_order().to_vec()
    }

    fn predict<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.posterior().predict(table, exec))
    }

    fn draws<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.posterior().predict_draws(table, exec))
    }

    fn mean_interval<'py>(
        &self,
        py: Python<'py>,
        table: PyTable,
        threads: usize,
        coverage: f64,
    ) -> Predicted<'py> {
        predict(py, table, threads, |table, exec| self.0.posterior().mean_interval(table, coverage, exec))
    }

    fn observation_interval<'py>(
        &self,
        py: Python<'py>,
        table: PyTable,
        threads: usize,
        coverage: f64,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> Predicted<'py> {
        let weights = weights.map(|weights| weights.as_array().to_vec());
        predict(py, table, threads, |table, exec| {
            self.0.posterior().observation_interval(table, coverage, weights.as_deref(), exec)
        })
    }

    fn noise<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.posterior().noise())
    }

    fn watched<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.watched())
    }

    fn split_counts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.posterior().split_counts())
    }

    /// Each move's name, and how often it was tried and taken.
    fn moves(&self) -> Vec<(String, u64, u64)> {
        self.0.moves().map(|(kind, [tried, taken])| (format!("{kind:?}").to_lowercase(), tried, taken)).into()
    }
}
