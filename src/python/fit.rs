//! The learners. Settings arrive as dictionaries that the Python layer has checked.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::model::{Matrix, PyModel, matrix};
use super::run;
use super::table::PyTable;
use crate::data::{Dataset, Labels, Target};
use crate::{Boosting, EarlyStopping, Exec, Forest, Growth, Loss, Size, Validation};

/// `weald._input.Training`.
#[derive(FromPyObject)]
pub struct PyTraining<'py> {
    table: PyTable<'py>,
    y: PyTarget<'py>,
    n_classes: Vec<usize>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    categorical: Vec<usize>,
}

#[derive(FromPyObject)]
enum PyTarget<'py> {
    Values(PyReadonlyArray2<'py, f64>),
    Labels(PyReadonlyArray2<'py, u32>),
}

impl PyTraining<'_> {
    fn learn<R: Send>(
        &self,
        py: Python,
        threads: usize,
        learn: impl FnOnce(&Dataset, &Exec) -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        let target = match &self.y {
            PyTarget::Values(y) => {
                Target::Values(y.as_array().columns().into_iter().map(|column| column.to_vec()).collect())
            }
            PyTarget::Labels(y) => {
                let y = y.as_array();
                let outputs = y.columns().into_iter().zip(&self.n_classes);
                Target::Classes(
                    outputs.map(|(column, &classes)| Labels { labels: column.to_vec(), classes }).collect(),
                )
            }
        };
        let weights = self.weights.as_ref().map(|weights| weights.as_array().to_vec());
        let (table, categorical) = (self.table.borrow()?, &self.categorical);
        run(py, threads, |exec| learn(&Dataset::new(&table, target, weights, categorical, exec)?, exec))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ForestSettings {
    n_estimators: usize,
    max_depth: Option<usize>,
    max_leaf_nodes: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    min_impurity_decrease: f64,
    max_features: usize,
    bootstrap: bool,
    max_samples: Option<usize>,
    oob_score: bool,
    seed: u64,
}

/// Returns the model and, if asked for, each row's out-of-bag prediction.
#[pyfunction]
pub fn fit_forest<'py>(
    py: Python<'py>,
    training: PyTraining<'py>,
    settings: ForestSettings,
    threads: usize,
) -> PyResult<(PyModel, Option<Matrix<'py>>)> {
    let growth = Growth {
        size: Size { max_depth: settings.max_depth, max_leaves: settings.max_leaf_nodes },
        min_samples_split: settings.min_samples_split,
        min_samples_leaf: settings.min_samples_leaf,
        min_weight_fraction_leaf: settings.min_weight_fraction_leaf,
        min_impurity_decrease: settings.min_impurity_decrease,
        max_features: Some(settings.max_features),
    };
    let forest = Forest {
        trees: settings.n_estimators,
        growth,
        bootstrap: settings.bootstrap,
        draws: settings.max_samples,
        seed: settings.seed,
    };
    let (model, out_of_bag) = training.learn(py, threads, |data, exec| {
        let model = forest.fit(data, exec)?;
        let out_of_bag = settings.oob_score.then(|| forest.out_of_bag(&model, data, exec)).transpose()?;
        Ok((model, out_of_bag))
    })?;
    let out_of_bag = out_of_bag.map(|values| matrix(py, values, model.baseline().len())).transpose()?;
    Ok((PyModel(model), out_of_bag))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BoostingSettings {
    learning_rate: f64,
    max_iter: usize,
    max_leaf_nodes: Option<usize>,
    max_depth: Option<usize>,
    min_samples_leaf: usize,
    l2_regularization: f64,
    max_features: f64,
    max_bins: usize,
    early_stopping: bool,
    validation_fraction: Option<HeldOut>,
    n_iter_no_change: usize,
    tol: f64,
    seed: u64,
}

#[derive(FromPyObject)]
enum HeldOut {
    Rows(usize),
    Share(f64),
}

/// Returns the model, then the training and validation scores of early stopping.
#[pyfunction]
pub fn fit_boosting(
    py: Python,
    training: PyTraining,
    settings: BoostingSettings,
    threads: usize,
) -> PyResult<(PyModel, Vec<f64>, Vec<f64>)> {
    let validation = match settings.validation_fraction {
        None => Validation::None,
        Some(HeldOut::Rows(rows)) => Validation::Rows(rows),
        Some(HeldOut::Share(share)) => Validation::Share(share),
    };
    let boosting = Boosting {
        loss: if training.n_classes.is_empty() { Loss::Squared } else { Loss::Log },
        rounds: settings.max_iter,
        learning_rate: settings.learning_rate,
        size: Size { max_depth: settings.max_depth, max_leaves: settings.max_leaf_nodes },
        min_samples_leaf: settings.min_samples_leaf,
        l2: settings.l2_regularization,
        max_features: settings.max_features,
        max_bins: settings.max_bins,
        early_stopping: settings.early_stopping.then_some(EarlyStopping {
            validation,
            patience: settings.n_iter_no_change,
            tolerance: settings.tol,
        }),
        seed: settings.seed,
    };
    let boosted = training.learn(py, threads, |data, exec| boosting.fit(data, exec))?;
    Ok((PyModel(boosted.model), boosted.train_scores, boosted.validation_scores))
}
