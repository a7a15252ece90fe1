//! Shortens a column of Python objects, before Python looks at each.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyList;

const MOST_SLOTS: usize = 1 << 15;

/// Each cell's place in a shorter list, and that list. Readers of files make one object for each
/// text, so most repeats can be told by their address. A few may remain.
#[pyfunction]
pub fn fewer_objects<'py>(
    cells: &Bound<'py, PyList>,
) -> (Bound<'py, PyArray1<isize>>, Vec<Bound<'py, PyAny>>) {
    let slots = cells.len().next_power_of_two().clamp(2, MOST_SLOTS);
    let (mut latest, mut kept) = (vec![(0, 0); slots], Vec::new());
    let place = |cell: Bound<'py, PyAny>| {
        // An address is not used again, since its object is kept.
        let address = cell.as_ptr().addr() as u64;
        let slot =
            &mut latest[(address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - slots.ilog2())) as usize];
        if slot.0 != address {
            *slot = (address, kept.len() as isize);
            kept.push(cell);
        }
        slot.1
    };
    (PyArray1::from_iter(cells.py(), cells.iter().map(place)), kept)
}
