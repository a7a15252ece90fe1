"""Any supported X as a table that the engine can borrow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .column import Array, Column, from_array, readable
from .frames import Frame, as_frame


class Table(NamedTuple):
    """One of `grid`, `columns` and `sparse` is set."""

    shape: tuple[int, int]
    grid: Array | None = None
    columns: list[Column] | None = None
    sparse: Any = None
    names: Sequence[str] = ()

    def title(self, column: int) -> str:
        return f"Column {self.names[column]!r}" if self.names else f"Column {column}"

    def column(self, index: int) -> Column:
        if self.columns is not None:
            return self.columns[index]
        if self.grid is not None:
            return from_array(self.grid[:, index])
        return from_array(self.matrix()[:, [index]].toarray()[:, 0])

    def matrix(self) -> Any:
        """A sparse table as SciPy's array, over the same memory."""
        return scipy.sparse.csr_array(self.sparse[:3], self.shape)


def open_table(X: Any) -> Table | Frame:
    """A frame is left unread, so that its columns can be matched by name first."""
    opened: Table | Frame
    if type(X) is not np.ndarray and (frame := as_frame(X)) is not None:
        opened, shape = frame, (frame.rows, len(frame.labels))
    else:
        opened = from_sparse(X) if scipy.sparse.issparse(X) else _from_array_like(X)
        shape = opened.shape
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return opened


def read_frame(frame: Frame, names: Sequence[str] = ()) -> Table:
    table = Table((frame.rows, len(frame.series)), columns=(columns := []), names=names)
    for series in frame.series:
        try:
            columns.append(frame.read(series))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{table.title(len(columns))} cannot be read: {error}") from None
    return table


def by_columns(grid: Array) -> Table:
    return read_frame(Frame([], list(grid.T), from_array, len(grid)))


def as_array(data: Any, name: str) -> Array:
    """Like `np.asarray`, but masked cells are missing and numbers beside text stay numbers."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        cells = np.asarray(data).astype(np.float64 if data.dtype.kind == "f" else object)
        return np.where(np.ma.getmaskarray(data), np.nan, cells)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        objects = np.array(data, dtype=object)
        return array if set(map(type, objects.flat)) <= {str, np.str_} else objects
    return array


def _from_array_like(X: Any) -> Table:
    array = X if type(X) is np.ndarray else as_array(X, "X")
    _check_dimensions(array)
    if array.dtype.kind in "biufc" or array.size == 0:
        return Table((array.shape[0], array.shape[1]), readable(array))
    return by_columns(array)


def from_sparse(X: Any) -> Table:
    _check_dimensions(X)
    X = X.tocsr()
    # Arrays that came over a network may not be aligned.
    indices, indptr = (np.require(each, None, ["C", "A"]) for each in (X.indices, X.indptr))
    return Table(X.shape, sparse=_Csr(readable(X.data), indices, indptr, X.shape))


class _Csr(NamedTuple):
    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


def _check_dimensions(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array for X, but got one of shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it has a single feature, or X.reshape(1, -1) if it is one sample."
        )
