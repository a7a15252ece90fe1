//! SHAP values, partial dependence and out-of-bag permutation importance.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Call;
use super::bart::PyPosterior;
use super::fit::ForestSettings;
use super::model::{Predicted, PyModel, predict};
use super::table::PyTable;
use super::training::PyTraining;
use crate::model::{Additive, Dependence, Explainer, Permutation};
use crate::{Exec, Forest, Result};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[derive(FromPyObject)]
pub enum SumOfTrees {
    Model(Py<PyModel>),
    Posterior(Py<PyPosterior>),
}

impl SumOfTrees {
    fn additive(&self) -> Result<Additive<'_>> {
        match self {
            Self::Model(model) => model.get().0.additive(),
            Self::Posterior(sampled) => Ok(sampled.get().0.posterior().additive()),
        }
    }
}

/// The features that have values, the values end to end, each output's base, and any unseen levels.
type Explained<'py> = (Vector<'py, usize>, Vector<'py, f64>, Vec<f64>, Vec<String>);

/// A model, with what makes its SHAP values quicker to get again if it is small.
#[pyclass(name = "Explainer", module = "weald._core", frozen)]
pub struct PyExplainer {
    model: SumOfTrees,
    outputs: Vec<usize>,
    ready: Option<Explainer>,
}

#[pymethods]
impl PyExplainer {
    #[new]
    fn new(py: Python, model: SumOfTrees, outputs: Vec<usize>, threads: usize) -> PyResult<Self> {
        let ready = Call::on(threads).run(py, |exec| model.additive()?.explainer(&outputs, exec))?;
        Ok(Self { model, outputs, ready })
    }

    fn shap_values<'py>(&self, py: Python<'py>, table: PyTable, threads: usize) -> PyResult<Explained<'py>> {
        let table = table.borrow()?;
        let found = Call::on(threads).run(py, |exec| match &self.ready {
            Some(ready) => ready.shap(&table, exec),
            None => self.model.additive()?.shap(&table, &self.outputs, exec),
        })?;
        let unseen = found.unseen.iter().map(ToString::to_string).collect();
        Ok((PyArray1::from_vec(py, found.features), PyArray1::from_vec(py, found.values), found.base, unseen))
    }
}

/// For each grid point, a model's mean prediction or `raw` outputs, or a posterior's draws of it.
#[pyfunction]
pub fn partial_dependence<'py>(
    py: Python<'py>,
    model: SumOfTrees,
    grid: (Vec<usize>, PyTable),
    table: Option<PyTable>,
    weights: Option<PyReadonlyArray1<f64>>,
    raw: bool,
    threads: usize,
) -> Predicted<'py> {
    let table = table.as_ref().map(PyTable::borrow).transpose()?;
    let weights = weights.map(|weights| weights.as_array().to_vec());
    let (features, grid, table, weights) = (&grid.0[..], grid.1, table.as_ref(), weights.as_deref());
    match &model {
        SumOfTrees::Posterior(sampled) => {
            let posterior = sampled.get().0.posterior();
            predict(py, grid, threads, |grid, exec| {
                posterior.dependence_draws(&Dependence { features, grid, table, weights }, exec)
            })
        }
        SumOfTrees::Model(model) => {
            let model = &model.get().0;
            predict(py, grid, threads, |grid, exec| {
                let query = &Dependence { features, grid, table, weights };
                if raw { model.additive()?.dependence(query, exec) } else { model.dependence(query, exec) }
            })
        }
    }
}

/// Returns what gives each tree's out-of-bag rows, for a fit to `rows` rows with these weights.
fn out_of_bag<'a>(
    forest: &'a Forest,
    rows: usize,
    weights: Option<&[f64]>,
    exec: &'a Exec,
) -> Result<impl Fn(usize) -> Result<Vec<u32>> + Sync + 'a> {
    let present: Vec<u32> =
        (0..rows as u32).filter(|&row| weights.is_none_or(|weights| weights[row as usize] > 0.0)).collect();
    let weights = weights.map(|weights| crate::data::select(weights, &present));
    let sampler = forest.sampler(present.len(), weights.as_deref())?;
    Ok(move |tree| {
        Ok(present
            .iter()
            .zip(sampler.draws(tree, exec)?)
            .filter(|pair| pair.1 == 0)
            .map(|pair| *pair.0)
            .collect())
    })
}

/// For the trees that have out-of-bag rows: each one's loss, and its rises as compressed sparse rows.
type Judged<'py> = (Vector<'py, f64>, (Vector<'py, f64>, Vector<'py, i64>, Vector<'py, i64>));

/// `scored` has the weights of the scores, and `fit_weights` are those that the forest was grown with.
#[pyfunction]
pub fn permutation_rises<'py>(
    model: &Bound<'py, PyModel>,
    settings: ForestSettings,
    fit_weights: Option<PyReadonlyArray1<f64>>,
    scored: PyTraining,
    scales: Vec<f64>,
    seed: u64,
    threads: usize,
) -> PyResult<Judged<'py>> {
    let (py, model, forest, mut scored) =
        (model.py(), &model.get().0, Forest::from(settings), scored.borrow()?);
    let fit_weights = fit_weights.map(|weights| weights.as_array().to_vec());
    let trees = Call::on(threads).run(py, |exec| {
        let (table, target, weights) = scored.parts();
        let held_out = &out_of_bag(&forest, table.rows(), fit_weights.as_deref(), exec)?;
        let query =
            Permutation { target: &target, scales: &scales, weights: weights.as_deref(), held_out, seed };
        model.permutation_rises(table, &query, exec)
    })?;
    let (mut losses, mut rises, mut features, mut starts) = (Vec::new(), Vec::new(), Vec::new(), vec![0]);
    for tree in trees.into_iter().flatten() {
        losses.push(tree.loss);
        rises.extend(tree.by_feature.iter().map(|pair| pair.1));
        features.extend(tree.by_feature.iter().map(|pair| pair.0 as i64));
        starts.push(rises.len() as i64);
    }
    let sparse =
        (PyArray1::from_vec(py, rises), PyArray1::from_vec(py, features), PyArray1::from_vec(py, starts));
    Ok((PyArray1::from_vec(py, losses), sparse))
}
