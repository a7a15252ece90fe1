//! Boosting on a cluster. Python carries the messages, and knows them only as bytes.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::boosting::{BoostingSettings, PyHistory};
use super::census::PyAgreement;
use super::model::PyModel;
use super::training::PyTraining;
use super::{Call, Pickled, pickle};
use crate::data::bins::Edges;
use crate::data::sketch::Sketch;
use crate::learn::boosting::Holding;
use crate::learn::boosting::cluster::{Answer, Cluster, Piece, Plan, Request};
use crate::{Boosting, History, Result, wire};

/// The client's side of a fit.
#[pyclass(name = "BoostingDriver", module = "weald._core", frozen)]
pub struct PyBoostingDriver(Boosting);

#[pymethods]
impl PyBoostingDriver {
    #[new]
    fn new(mut settings: BoostingSettings) -> Self {
        Self(settings.boosting())
    }

    /// How holding out stands before the first row, unless no rows are held out.
    fn first_holding(&self, counts: Vec<usize>) -> PyResult<Option<Vec<u8>>> {
        let holding = self.0.early_stopping.map(|stopping| stopping.holding(counts, self.0.seed));
        Ok(holding.transpose()?.flatten().as_ref().map(wire::write))
    }

    fn plan(
        &self,
        py: Python,
        agreement: &PyAgreement,
        rows: Vec<usize>,
        holdings: Vec<PyBackedBytes>,
    ) -> PyResult<PyBoostingPlan> {
        Call::on(1).run(py, |exec| {
            let holdings = holdings.iter().map(|holding| wire::read(holding)).collect::<Result<_>>()?;
            Plan::new(&self.0, agreement.0.clone(), &rows, holdings, exec).map(PyBoostingPlan)
        })
    }

    /// `ask(request, gathers_rows, starts_over)` returns answers that cover all pieces.
    fn fit(
        &self,
        py: Python,
        plan: &PyBoostingPlan,
        classes: Option<usize>,
        edges: Vec<PyBackedBytes>,
        ask: Py<PyAny>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(PyModel, PyHistory)> {
        let call = Call { progress, ..Call::on(1) };
        let (model, History { train, validation, out_of_bag }) = call.run(py, |exec| {
            plan.0.fit((&self.0, classes), all_edges(&edges)?, &mut PyCluster { call: &call, ask }, exec)
        })?;
        Ok((PyModel(model), (train, validation, out_of_bag)))
    }
}

/// How holding out stands after some more rows.
#[pyfunction]
pub fn next_holding(
    py: Python,
    holding: &[u8],
    labels: Option<PyReadonlyArray1<u32>>,
    rows: usize,
) -> PyResult<Vec<u8>> {
    let labels = labels.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    Call::on(1).run(py, |_| {
        let mut holding: Holding = wire::read(holding)?;
        holding.deal(labels, rows);
        Ok(wire::write(&holding))
    })
}

#[pyclass(name = "BoostingPlan", module = "weald._core", frozen)]
pub struct PyBoostingPlan(Plan);

type Sketched<'py> = (Vec<Vec<u8>>, Bound<'py, PyArray1<u32>>);

/// From the runs of features.
fn all_edges(runs: &[PyBackedBytes]) -> Result<Vec<Edges>> {
    Ok(runs.iter().map(|run| wire::read(run)).collect::<Result<Vec<Vec<Edges>>>>()?.concat())
}

impl PyBoostingPlan {
    fn joined(&self, sketches: &[PyBackedBytes]) -> Result<Sketch> {
        let mut joined: Sketch = wire::read(&sketches[0])?;
        for later in &sketches[1..] {
            joined.append(wire::read(later)?, &self.0.binning);
        }
        Ok(joined)
    }
}

#[pymethods]
impl PyBoostingPlan {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        Ok(Self(wire::read(data)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || wire::write(&self.0))
    }

    /// Each partition's training rows.
    #[getter]
    fn training_rows(&self) -> Vec<usize> {
        self.0.rows_by_partition().collect()
    }

    /// A partition's sketch of each of `shares` runs of the features, and its held-out rows.
    fn sketch<'py>(
        &self,
        py: Python<'py>,
        training: PyTraining,
        threads: usize,
        number: usize,
        shares: usize,
    ) -> PyResult<Sketched<'py>> {
        let mut training = training.borrow()?;
        let (sketches, held) = Call::on(threads).run(py, |exec| {
            let (sketches, held) = self.0.sketch(number, &training.dataset(None, exec)?, shares, exec)?;
            Ok((sketches.iter().map(wire::write).collect(), held))
        })?;
        Ok((sketches, PyArray1::from_vec(py, held)))
    }

    fn join(&self, py: Python, sketches: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
        Call::on(1).run(py, |_| Ok(wire::write(&self.joined(&sketches)?)))
    }

    /// The edges of a run of features, from sketches of all partitions.
    fn edges(&self, py: Python, sketches: Vec<PyBackedBytes>, threads: usize) -> PyResult<Vec<u8>> {
        Call::on(threads).run(py, |exec| Ok(wire::write(&self.0.edges(self.joined(&sketches)?, exec)?)))
    }

    fn piece(
        &self,
        py: Python,
        training: PyTraining,
        threads: usize,
        number: usize,
        edges: Vec<PyBackedBytes>,
    ) -> PyResult<PyPiece> {
        let mut training = training.borrow()?;
        Call::on(threads).run(py, |exec| {
            Piece::new(&self.0, number, &training.dataset(None, exec)?, &all_edges(&edges)?, exec)
                .map(PyPiece::from)
        })
    }
}

struct PyCluster<'a> {
    call: &'a Call,
    ask: Py<PyAny>,
}

impl Cluster for PyCluster<'_> {
    fn ask(&mut self, request: &Request) -> Result<Answer> {
        let arguments = (wire::write(request), request.gathers_rows(), request.starts_over());
        joined(&self.call.python(|py| self.ask.call1(py, arguments)?.extract::<Vec<PyBackedBytes>>(py))?)
    }
}

fn joined(answers: &[PyBackedBytes]) -> Result<Answer> {
    answers[1..]
        .iter()
        .try_fold(wire::read(&answers[0])?, |all: Answer, more| Ok(all.join(wire::read(more)?)))
}

/// With the `request`, these are all the answers to it, and no row is left in the result.
#[pyfunction]
pub fn join_answers(py: Python, answers: Vec<PyBackedBytes>, request: Option<&[u8]>) -> PyResult<Vec<u8>> {
    Call::on(1).run(py, |exec| {
        Ok(wire::write(&match request {
            Some(request) => wire::read::<Request>(request)?.conclude(joined(&answers)?, exec)?,
            None => joined(&answers)?,
        }))
    })
}

#[pyclass(name = "Piece", module = "weald._core", frozen)]
pub struct PyPiece {
    piece: Mutex<Piece>,
    /// Read without waiting for the lock.
    bytes: usize,
}

impl From<Piece> for PyPiece {
    fn from(piece: Piece) -> Self {
        Self { bytes: piece.bytes(), piece: Mutex::new(piece) }
    }
}

impl PyPiece {
    /// A piece that failed in mid-request knows that it must be rebuilt.
    fn lock(&self) -> std::sync::MutexGuard<'_, Piece> {
        self.piece.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl PyPiece {
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        Call::on(1).run(py, |_| wire::read::<Piece>(data)).map(Self::from)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Pickled<'py> {
        pickle::<Self>(py, || wire::write(&*self.lock()))
    }

    fn __sizeof__(&self) -> usize {
        self.bytes
    }
}

/// The joined answer of these pieces, which every call must list in one order.
#[pyfunction]
pub fn serve_pieces(
    py: Python,
    pieces: Vec<Py<PyPiece>>,
    request: &[u8],
    threads: usize,
) -> PyResult<Vec<u8>> {
    Call::on(threads).run(py, |exec| {
        let mut locked: Vec<_> = pieces.iter().map(|piece| piece.get().lock()).collect();
        let pieces = locked.iter_mut().map(|piece| &mut **piece).collect();
        Ok(wire::write(&Piece::serve(pieces, &wire::read(request)?, exec)?))
    })
}
