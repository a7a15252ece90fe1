//! Borrows the arrays that the Python layer hands over.

use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{PyArrayDescrMethods, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};

use crate::data::{Coding, Column, Csr, Dtype, Indices, Level, Table, View};

type Array<'py> = Bound<'py, PyUntypedArray>;

/// `weald._input.Table`.
#[derive(FromPyObject)]
pub struct PyTable<'py> {
    grid: Option<Array<'py>>,
    columns: Option<Vec<PyColumn<'py>>>,
    sparse: Option<PySparse<'py>>,
    names: Vec<Bound<'py, PyString>>,
}

#[derive(FromPyObject)]
struct PyColumn<'py> {
    data: Array<'py>,
    values: Option<Vec<Bound<'py, PyAny>>>,
    coding: String,
}

#[derive(FromPyObject)]
struct PySparse<'py> {
    indptr: PyIndices<'py>,
    indices: PyIndices<'py>,
    data: Array<'py>,
    shape: (usize, usize),
}

#[derive(FromPyObject)]
enum PyIndices<'py> {
    I32(PyReadonlyArray1<'py, i32>),
    I64(PyReadonlyArray1<'py, i64>),
}

impl PyIndices<'_> {
    fn borrow(&self) -> PyResult<Indices<'_>> {
        Ok(match self {
            Self::I32(array) => Indices::I32(array.as_slice()?),
            Self::I64(array) => Indices::I64(array.as_slice()?),
        })
    }
}

impl PyTable<'_> {
    pub fn borrow(&self) -> PyResult<Table<'_>> {
        let table = match self {
            Self { grid: Some(grid), .. } => {
                Table::from_grid(first_column(grid, 2)?, grid.strides()[1], grid.shape()[1])
            }
            Self { columns: Some(columns), .. } => {
                Table::from_columns(columns.iter().map(PyColumn::borrow).collect::<PyResult<_>>()?)?
            }
            Self { sparse: Some(PySparse { indptr, indices, data, shape }), .. } => Table::from_sparse(
                Csr::new(indptr.borrow()?, indices.borrow()?, first_column(data, 1)?, shape.1)?,
            ),
            _ => return Err(PyTypeError::new_err("the table is empty")),
        };
        Ok(table.named(self.names.iter().map(|name| name.to_string_lossy().into_owned()).collect()))
    }
}

impl PyColumn<'_> {
    fn borrow(&self) -> PyResult<Column<'_>> {
        let data = first_column(&self.data, 1)?;
        let Some(values) = &self.values else { return Ok(Column::Numbers(data)) };
        let coding = match self.coding.as_str() {
            "text" => Coding::Text,
            "ordered" => Coding::Ordered,
            _ => Coding::Category,
        };
        Ok(Column::Coded { codes: data, values: values.iter().map(level).collect::<PyResult<_>>()?, coding })
    }
}

fn level(value: &Bound<PyAny>) -> PyResult<Level> {
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Level::Text(text.to_string_lossy().into_owned()));
    }
    if !value.is_instance_of::<PyFloat>()
        && let Ok(integer) = value.extract()
    {
        return Ok(Level::Integer(integer));
    }
    Level::number(value.extract()?).ok_or_else(|| PyTypeError::new_err("NaN is not a level"))
}

/// The whole of a vector, or the first column of a matrix with the others within reach.
fn first_column<'a>(array: &'a Array, dimensions: usize) -> PyResult<View<'a>> {
    let descr = array.dtype();
    let dtype = match (descr.kind(), descr.itemsize()) {
        (b'b' | b'u', 1) => Some(Dtype::U8),
        (b'u', 2) => Some(Dtype::U16),
        (b'u', 4) => Some(Dtype::U32),
        (b'u', 8) => Some(Dtype::U64),
        (b'i', 1) => Some(Dtype::I8),
        (b'i', 2) => Some(Dtype::I16),
        (b'i', 4) => Some(Dtype::I32),
        (b'i', 8) => Some(Dtype::I64),
        (b'f', 2) => Some(Dtype::F16),
        (b'f', 4) => Some(Dtype::F32),
        (b'f', 8) => Some(Dtype::F64),
        _ => None,
    };
    let Some(dtype) =
        dtype.filter(|_| array.ndim() == dimensions && descr.is_native_byteorder() != Some(false))
    else {
        return Err(PyTypeError::new_err(format!(
            "cannot read an array of {descr} with {} dimensions",
            array.ndim()
        )));
    };
    let (shape, strides) = (array.shape(), array.strides());
    if shape.contains(&0) {
        return Ok(View::strided(&[], dtype, 0, 0, shape[0]));
    }
    let reaches = || shape.iter().zip(strides).map(|(&len, &stride)| (len as isize - 1) * stride);
    let before = -reaches().filter(|&reach| reach < 0).sum::<isize>() as usize;
    let after = reaches().filter(|&reach| reach > 0).sum::<isize>() as usize + dtype.size();
    // SAFETY: an array's elements lie in one buffer, from the lowest address that its strides
    // reach to the highest, and the array outlives the view. If another thread writes to it,
    // values change, but no index read from it is used unchecked.
    let bytes = unsafe {
        std::slice::from_raw_parts(
            (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast::<u8>().sub(before),
            before + after,
        )
    };
    Ok(View::strided(bytes, dtype, before, strides[0], shape[0]))
}
