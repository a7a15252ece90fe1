//! Metrics of scores. Rates, intervals and words are left to Python.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Call;
use crate::metrics::{Block, Curve, Sample, Scores, Tally};

pub enum PyScores<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
}

/// Trying each variant in turn would build an exception, which costs as much as sorting 1,000 rows.
impl<'py> FromPyObject<'_, 'py> for PyScores<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let is_single = array.is_instance_of::<PyArray1<f32>>();
        Ok(if is_single { Self::F32(array.extract()?) } else { Self::F64(array.extract()?) })
    }
}

impl PyScores<'_> {
    fn borrow(&self) -> PyResult<Scores<'_>> {
        Ok(match self {
            Self::F64(scores) => Scores::F64(scores.as_slice()?),
            Self::F32(scores) => Scores::F32(scores.as_slice()?),
        })
    }
}

/// Labels, scores and weights.
#[derive(FromPyObject)]
pub struct PySample<'py>(PyReadonlyArray1<'py, u8>, PyScores<'py>, Option<PyReadonlyArray1<'py, f64>>);

impl PySample<'_> {
    fn borrow(&self) -> PyResult<Sample<'_>> {
        let weights = self.2.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        Ok(Sample::new(self.0.as_slice()?, self.1.borrow()?, weights)?)
    }
}

/// The fields of `Summary` and the scale. Cells are flat, and each block is five numbers.
#[pyfunction]
pub fn score_summary<'py>(
    py: Python<'py>,
    sample: PySample,
    threshold: f64,
    floor: f64,
    threads: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let sample = sample.borrow()?;
    let summary = Call::on(threads).run(py, |exec| sample.summary(threshold, floor, exec))?;
    let flat = |&Block { weights, squares, mass }| [weights[0], weights[1], squares[0], squares[1], mass];
    let outline = summary.outline.iter().map(flat).collect::<Vec<_>>().into_flattened();
    let fields = PyDict::new(py);
    fields.set_item("cells", summary.cells.as_flattened())?;
    fields.set_item("squares", summary.squares.as_flattened())?;
    fields.set_item("scale", sample.scale())?;
    fields.set_item("auc", summary.auc)?;
    fields.set_item("auc_variance", summary.auc_variance)?;
    fields.set_item("average_precision", summary.average_precision)?;
    fields.set_item("log_loss", summary.log_loss)?;
    fields.set_item("brier", summary.brier)?;
    fields.set_item("floored", summary.floored)?;
    fields.set_item("distinct_scores", summary.distinct_scores)?;
    fields.set_item("lowest", summary.lowest)?;
    fields.set_item("highest", summary.highest)?;
    fields.set_item("outline", PyArray1::from_vec(py, outline))?;
    Ok(fields)
}

/// The scores, each class's sums, its squares if there are weights, and the scale.
#[pyfunction]
pub fn score_curve<'py>(
    py: Python<'py>,
    sample: PySample,
    thresholds: Option<PyReadonlyArray1<f64>>,
    threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let sample = sample.borrow()?;
    let thresholds = thresholds.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let Curve { scores, tally } = Call::on(threads).run(py, |exec| sample.curve(thresholds, exec))?;
    let floats = |values: Vec<f64>| PyArray1::from_vec(py, values).into_any();
    let (sums, squares) = match tally {
        Tally::Rows(rows) => (rows.map(|rows| PyArray1::from_vec(py, rows).into_any()), None),
        Tally::Weights { sums, squares } => (sums.map(floats), Some(squares.map(floats))),
    };
    Ok((floats(scores), sums, squares, sample.scale()).into_pyobject(py)?.into_any())
}

/// The estimates and the variances of `Comparison`.
#[pyfunction]
pub fn compare_scores(
    py: Python,
    sample: PySample,
    second: PyScores,
    threads: usize,
) -> PyResult<([f64; 3], [f64; 3])> {
    let (sample, second) = (sample.borrow()?, second.borrow()?);
    let comparison = Call::on(threads).run(py, |exec| sample.compare(second, exec))?;
    Ok((comparison.estimates, comparison.variances))
}
