//! Forests and AdaBoost. Settings arrive as dictionaries that the Python layer has checked.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Call;
use super::intervals::{PyCalibration, PyQuantileForest};
use super::model::{Matrix, PyModel, matrix};
use super::training::{PyTraining, unseen};
use crate::interval::{QuantileForest, fingerprints};
use crate::{
    AdaBoost, ClassWeights, Criterion, Forest, Growth, Resampling, RowLoss, Sampling, Size, Subspace,
    Thresholds,
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GrowthSettings {
    criterion: String,
    thresholds: String,
    max_depth: Option<usize>,
    max_leaf_nodes: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    min_impurity_decrease: f64,
    max_features: usize,
    ccp_alpha: f64,
    monotonic_cst: Vec<i8>,
}

impl From<GrowthSettings> for Growth {
    fn from(settings: GrowthSettings) -> Self {
        Self {
            criterion: match settings.criterion.as_str() {
                "entropy" | "log_loss" => Criterion::Entropy,
                "error" => Criterion::Error,
                "absolute_error" => Criterion::Absolute,
                "poisson" => Criterion::Poisson,
                _ => Criterion::Variance,
            },
            thresholds: match settings.thresholds.as_str() {
                "best" => Thresholds::All,
                "random" => Thresholds::Random,
                _ => Thresholds::Spread,
            },
            size: Size { max_depth: settings.max_depth, max_leaves: settings.max_leaf_nodes },
            min_samples_split: settings.min_samples_split,
            min_samples_leaf: settings.min_samples_leaf,
            min_weight_fraction_leaf: settings.min_weight_fraction_leaf,
            min_impurity_decrease: settings.min_impurity_decrease,
            max_features: Some(settings.max_features),
            ccp_alpha: settings.ccp_alpha,
            monotonic: settings.monotonic_cst,
        }
    }
}

/// Given weights, or whether to balance each tree's sample.
#[derive(FromPyObject)]
enum ClassWeightSettings {
    Balanced(bool),
    Given(Vec<f64>),
}

impl From<ClassWeightSettings> for ClassWeights {
    fn from(settings: ClassWeightSettings) -> Self {
        match settings {
            ClassWeightSettings::Balanced(false) => Self::Equal,
            ClassWeightSettings::Balanced(true) => Self::BalancedSubsample,
            ClassWeightSettings::Given(weights) => Self::Given(weights),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ForestSettings {
    n_estimators: usize,
    growth: GrowthSettings,
    bootstrap: bool,
    max_samples: Option<usize>,
    /// How many features, and whether with replacement.
    subspace: Option<(usize, bool)>,
    class_weights: ClassWeightSettings,
    seed: u64,
    earlier_seeds: Vec<u64>,
    #[pyo3(default)]
    resampling: Option<ResamplingSettings>,
    /// Whether to calibrate intervals out of bag.
    #[pyo3(default)]
    calibrate: bool,
    /// Whether to file the rows in their leaves, for quantiles.
    #[pyo3(default)]
    quantiles: bool,
    /// How many rows to take the fingerprints of.
    #[pyo3(default)]
    fingerprints: usize,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ResamplingSettings {
    #[pyo3(from_py_with = indices)]
    classes: Vec<u32>,
    #[pyo3(from_py_with = indices)]
    groups: Vec<u32>,
    #[pyo3(from_py_with = indices)]
    weightless_groups: Vec<u32>,
    share: Option<f64>,
}

fn indices(array: &Bound<PyAny>) -> PyResult<Vec<u32>> {
    Ok(array.extract::<PyReadonlyArray1<u32>>()?.as_array().to_vec())
}

impl From<ForestSettings> for Forest {
    fn from(settings: ForestSettings) -> Self {
        Self {
            trees: settings.n_estimators,
            growth: settings.growth.into(),
            sampling: match (settings.bootstrap, settings.max_samples) {
                (true, draws) => Sampling::WithReplacement(draws),
                (false, Some(draws)) => Sampling::WithoutReplacement(draws),
                (false, None) => Sampling::All,
            },
            resampling: settings.resampling.map(
                |ResamplingSettings { classes, groups, weightless_groups, share }| Resampling {
                    classes,
                    groups,
                    weightless_groups,
                    share,
                },
            ),
            subspace: settings
                .subspace
                .map(|(features, with_replacement)| Subspace { features, with_replacement }),
            class_weights: settings.class_weights.into(),
            seed: settings.seed,
            earlier_seeds: settings.earlier_seeds,
        }
    }
}

/// Each row's out-of-bag prediction, the calibration, the quantiles and the fingerprints.
type ForestExtras<'py> =
    (Option<Matrix<'py>>, Option<PyCalibration>, Option<PyQuantileForest>, Bound<'py, PyArray1<u64>>);

/// Returns the model, whichever extras were asked for, and any unseen levels.
#[pyfunction]
pub fn fit_forest<'py>(
    py: Python<'py>,
    training: PyTraining<'py>,
    settings: ForestSettings,
    earlier: Option<&PyModel>,
    out_of_bag: bool,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<(PyModel, ForestExtras<'py>, Vec<String>)> {
    let ForestSettings { calibrate, quantiles, fingerprints: hashed, .. } = settings;
    let (forest, mut training, earlier) =
        (Forest::from(settings), training.borrow()?, earlier.map(|model| &model.0));
    let (model, (out_of_bag, calibration, quantiles, hashes), unseen) =
        Call { progress, ..Call::on(threads) }.run(py, |exec| {
            let data = training.dataset_after(earlier, exec)?;
            let (model, calibration) = if calibrate {
                let (model, calibration) = forest.extend_calibrated(earlier, &data, exec)?;
                (model, Some(PyCalibration(calibration)))
            } else {
                (forest.extend(earlier, &data, exec)?, None)
            };
            let quantiles = quantiles.then(|| QuantileForest::new(&model, &data, exec)).transpose()?;
            let out_of_bag = out_of_bag.then(|| forest.out_of_bag(&model, &data, exec)).transpose()?;
            Ok((
                model,
                (out_of_bag, calibration, quantiles.map(PyQuantileForest), fingerprints(&data, hashed)),
                unseen(&data),
            ))
        })?;
    let out_of_bag = out_of_bag.map(|values| matrix(py, values, model.baseline().len())).transpose()?;
    Ok((PyModel(model), (out_of_bag, calibration, quantiles, PyArray1::from_vec(py, hashes)), unseen))
}

/// The forest's trees from `start` to before `stop`.
#[pyfunction]
pub fn fit_forest_part(
    py: Python,
    training: PyTraining,
    settings: ForestSettings,
    start: usize,
    stop: usize,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyModel> {
    let (forest, mut training) = (Forest::from(settings), training.borrow()?);
    Call { progress, ..Call::on(threads) }
        .run(py, |exec| forest.fit_part(start..stop, &training.dataset(None, exec)?, exec))
        .map(PyModel)
}

/// One of the forest's trees, which has drawn each of these rows so many times.
#[pyfunction]
pub fn fit_forest_drawn(
    py: Python,
    training: PyTraining,
    settings: ForestSettings,
    tree: usize,
    #[pyo3(from_py_with = indices)] draws: Vec<u32>,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyModel> {
    let (forest, mut training) = (Forest::from(settings), training.borrow()?);
    Call { progress, ..Call::on(threads) }
        .run(py, |exec| forest.fit_drawn(tree, &draws, &training.dataset(None, exec)?, exec))
        .map(PyModel)
}

/// The trees of all the parts, in order.
#[pyfunction]
#[pyo3(signature = (first, *others))]
pub fn join_forests(first: &PyModel, others: Vec<Py<PyModel>>) -> PyResult<PyModel> {
    Ok(PyModel(Forest::join(&first.0, others.iter().map(|other| &other.get().0))?))
}

/// For each tree, the rows that it drew, numbered among the `rows` of positive weight.
#[pyfunction]
pub fn forest_samples<'py>(
    py: Python<'py>,
    settings: ForestSettings,
    rows: usize,
    weights: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Vec<Bound<'py, PyArray1<i32>>>> {
    let (forest, weights) = (Forest::from(settings), weights.map(|weights| weights.as_array().to_vec()));
    let samples: Vec<Vec<i32>> = Call::on(1).run(py, |exec| {
        let sampler = forest.sampler(rows, weights.as_deref())?;
        let repeated = |draws: Vec<u32>| {
            (0..).zip(draws).flat_map(|(row, draws)| std::iter::repeat_n(row, draws as usize)).collect()
        };
        (0..forest.trees).map(|tree| sampler.draws(tree, exec).map(repeated)).collect()
    })?;
    Ok(samples.into_iter().map(|sample| PyArray1::from_vec(py, sample)).collect())
}

/// For each tree, its subspace of the `count` features, or None for all.
#[pyfunction]
pub fn forest_features(settings: ForestSettings, count: usize) -> Vec<Option<Vec<u32>>> {
    let forest = Forest::from(settings);
    (0..forest.trees).map(|tree| forest.features(tree, count)).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct AdaBoostSettings {
    n_estimators: usize,
    learning_rate: f64,
    growth: GrowthSettings,
    class_weights: ClassWeightSettings,
    loss: String,
    seed: u64,
}

/// Returns the model, then each tree's weight and error.
#[pyfunction]
pub fn fit_adaboost(
    py: Python,
    training: PyTraining,
    settings: AdaBoostSettings,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<(PyModel, Vec<f64>, Vec<f64>)> {
    let adaboost = AdaBoost {
        rounds: settings.n_estimators,
        learning_rate: settings.learning_rate,
        growth: settings.growth.into(),
        class_weights: settings.class_weights.into(),
        row_loss: match settings.loss.as_str() {
            "square" => RowLoss::Square,
            "exponential" => RowLoss::Exponential,
            _ => RowLoss::Linear,
        },
        seed: settings.seed,
    };
    let mut training = training.borrow()?;
    let fitted = Call { progress, ..Call::on(threads) }
        .run(py, |exec| adaboost.fit(&training.dataset(None, exec)?, exec))?;
    Ok((PyModel(fitted.model), fitted.weights, fitted.errors))
}
