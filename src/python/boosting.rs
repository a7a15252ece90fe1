//! Gradient boosting, with Python's losses and scorers as hooks.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Call;
use super::fit::GrowthSettings;
use super::model::PyModel;
use super::training::{PyTraining, unseen};
use crate::{
    Boosting, EarlyStopping, Extras, Histogram, History, Hooks, Interactions, Loss, Round, Size, Trees,
    Validation, Verdict,
};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BoostingSettings {
    /// A name, and its quantile or power.
    loss: (String, f64),
    /// Several quantiles, instead of that one.
    quantiles: Vec<f64>,
    rounds: usize,
    learning_rate: f64,
    subsample: f64,
    trees: Option<TreeSettings>,
    /// What to hold out, the patience and the tolerance.
    early_stopping: Option<(Option<HeldOut>, usize, f64)>,
    seed: u64,
    baseline: Option<Vec<f64>>,
    earlier: Option<(Py<PyModel>, PyHistory)>,
    hooks: Option<Py<PyAny>>,
}

impl BoostingSettings {
    /// Call it once.
    pub fn boosting(&mut self) -> Boosting {
        let early_stopping = self.early_stopping.map(|(held_out, patience, tolerance)| {
            let validation = match held_out {
                None => Validation::None,
                Some(HeldOut::Rows(rows)) => Validation::Rows(rows),
                Some(HeldOut::Share(share)) => Validation::Share(share),
            };
            EarlyStopping { validation, patience, tolerance }
        });
        Boosting {
            loss: if self.quantiles.is_empty() { loss(&self.loss.0, self.loss.1) } else { Loss::Quantiles },
            quantiles: self.quantiles.clone(),
            rounds: self.rounds,
            learning_rate: self.learning_rate,
            subsample: self.subsample,
            trees: self.trees.take().expect("one use of the settings").into(),
            early_stopping,
            seed: self.seed,
        }
    }
}

pub type PyHistory = (Vec<f64>, Vec<f64>, Vec<f64>);

#[derive(Clone, Copy, FromPyObject)]
enum HeldOut {
    Rows(usize),
    Share(f64),
}

#[derive(FromPyObject)]
enum TreeSettings {
    Classic(GrowthSettings),
    Histogram(HistogramSettings),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct HistogramSettings {
    max_leaf_nodes: Option<usize>,
    max_depth: Option<usize>,
    min_samples_leaf: usize,
    min_child_weight: f64,
    min_split_gain: f64,
    l1_regularization: f64,
    l2_regularization: f64,
    max_features: f64,
    max_bins: usize,
    monotonic_cst: Vec<i8>,
    interaction_cst: Option<InteractionSettings>,
}

#[derive(FromPyObject)]
enum InteractionSettings {
    AtMost(usize),
    Groups(Vec<Vec<usize>>),
}

impl From<TreeSettings> for Trees {
    fn from(settings: TreeSettings) -> Self {
        match settings {
            TreeSettings::Classic(growth) => Self::Classic(growth.into()),
            TreeSettings::Histogram(settings) => Self::Histogram(Histogram {
                size: Size { max_depth: settings.max_depth, max_leaves: settings.max_leaf_nodes },
                min_samples_leaf: settings.min_samples_leaf,
                min_child_weight: settings.min_child_weight,
                min_split_gain: settings.min_split_gain,
                l1: settings.l1_regularization,
                l2: settings.l2_regularization,
                max_features: settings.max_features,
                max_bins: settings.max_bins,
                monotonic: settings.monotonic_cst,
                interactions: match settings.interaction_cst {
                    None => Interactions::Any,
                    Some(InteractionSettings::AtMost(most)) => Interactions::AtMost(most),
                    Some(InteractionSettings::Groups(groups)) => Interactions::Groups(groups),
                },
            }),
        }
    }
}

fn loss(name: &str, parameter: f64) -> Loss {
    match name {
        "squared_error" => Loss::Squared,
        "absolute_error" => Loss::Absolute,
        "huber" => Loss::Huber(parameter),
        "quantile" => Loss::Quantile(parameter),
        "poisson" => Loss::Tweedie(1.0),
        "gamma" => Loss::Tweedie(2.0),
        "tweedie" => Loss::Tweedie(parameter),
        "log_loss" => Loss::Log,
        "exponential" => Loss::Exponential,
        _ => Loss::Custom,
    }
}

/// `weald.ensemble._hooks.Hooks`.
struct PyHooks<'a> {
    call: &'a Call,
    hooks: Py<PyAny>,
}

impl Hooks for PyHooks<'_> {
    fn derivatives(&mut self, rows: &[u32], raw: Vec<f64>) -> crate::Result<[Vec<f64>; 2]> {
        self.call.python(|py| {
            let given = self
                .hooks
                .bind(py)
                .call_method1("derivatives", (PyArray1::from_slice(py, rows), PyArray1::from_vec(py, raw)))?;
            let (gradients, hessians): (PyReadonlyArray1<f64>, PyReadonlyArray1<f64>) = given.extract()?;
            Ok([gradients, hessians].map(|values| values.as_array().to_vec()))
        })
    }

    fn review(&mut self, round: &Round) -> crate::Result<Verdict> {
        let History { train, validation, out_of_bag } = round.history;
        self.call.python(|py| {
            let hooks = self.hooks.bind(py);
            let raw = if hooks.getattr("scores_rounds")?.is_truthy()? { (round.raw)() } else { Vec::new() };
            let raw: Vec<_> = raw
                .into_iter()
                .map(|(rows, raw)| (PyArray1::from_vec(py, rows), PyArray1::from_vec(py, raw)))
                .collect();
            let history = [train, validation, out_of_bag].map(|scores| PyArray1::from_slice(py, scores));
            let (scores, stop) =
                hooks.call_method1("review", (PyModel(round.model.clone()), history, raw))?.extract()?;
            Ok(Verdict { scores, stop })
        })
    }
}

type PyBoosted<'py> = (PyModel, PyHistory, Bound<'py, PyArray1<u32>>, Vec<String>);

/// Returns the model, its history of scores, the rows that it held out, and any unseen levels.
#[pyfunction]
pub fn fit_boosting<'py>(
    py: Python<'py>,
    training: PyTraining,
    validation: Option<PyTraining>,
    mut settings: BoostingSettings,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<PyBoosted<'py>> {
    let boosting = settings.boosting();
    let (model, history) = settings.earlier.unzip();
    let earlier = model.as_ref().map(|model| &model.get().0);
    let history = history.map(|(train, validation, out_of_bag)| History { train, validation, out_of_bag });
    let (mut training, mut validation) =
        (training.borrow()?, validation.as_ref().map(PyTraining::borrow).transpose()?);
    let call = Call { progress, ..Call::on(threads) };
    let (boosted, unseen) = call.run(py, |exec| {
        let (offset, validation_offset) =
            (training.offset(), validation.as_ref().and_then(|validation| validation.offset()));
        let data = training.dataset_after(earlier, exec)?;
        let validation = validation
            .as_mut()
            .map(|validation| validation.dataset(Some(data.schema()), exec))
            .transpose()?;
        let mut hooks = settings.hooks.map(|hooks| PyHooks { call: &call, hooks });
        let extras = Extras {
            offset,
            baseline: settings.baseline,
            validation: validation.as_ref().map(|data| (data, validation_offset)),
            earlier: earlier.zip(history),
            hooks: hooks.as_mut().map(|hooks| hooks as &mut dyn Hooks),
        };
        Ok((
            boosting.fit_with(&data, extras, exec)?,
            [&data].into_iter().chain(&validation).flat_map(unseen).collect(),
        ))
    })?;
    let History { train, validation, out_of_bag } = boosted.history;
    Ok((
        PyModel(boosted.model),
        (train, validation, out_of_bag),
        PyArray1::from_vec(py, boosted.held_out),
        unseen,
    ))
}

/// The rows of the table that a fit with this seed trains on, when it holds out a share.
#[pyfunction]
pub fn training_rows(py: Python, training: PyTraining, share: f64, seed: u64) -> PyResult<Vec<usize>> {
    let (mut training, stopping) = (
        training.borrow()?,
        EarlyStopping { validation: Validation::Share(share), patience: 1, tolerance: 0.0 },
    );
    Call::on(1).run(py, |exec| {
        let data = training.dataset(None, exec)?;
        let places = stopping.split(&data, seed)?.into_iter().flat_map(|[train, _]| train);
        Ok(places.map(|place| data.rows().get(place as usize)).collect())
    })
}
