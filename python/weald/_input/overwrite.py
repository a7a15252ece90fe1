"""X with some columns each set to one value, in the kind of container that it came in."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from .column import Array, from_array, is_missing
from .frames import as_frame
from .table import Table, as_array, by_columns, from_sparse

#: Sets a column of a table to the value at a place in its grid. It may change the table.
Setter = Callable[[Any, int], Any]


def overwritten(X: Any, features: Sequence[int], grids: Sequence[Array]) -> Iterator[Any]:
    """X at each combination of the grids' values, the last running fastest. X is left as it is.

    A table is valid only until the next one is asked for.
    """
    make: Callable[[Any, int, Array], Setter]
    if isinstance(X, Table) and X.sparse is not None:
        for each in _sparse(X.matrix(), features, grids):
            yield from_sparse(each)._replace(names=X.names)
        return
    if isinstance(X, Table):
        X, make = X if X.grid is None else by_columns(X.grid)._replace(names=X.names), _table
    elif scipy.sparse.issparse(X):
        yield from _sparse(X, features, grids)
        return
    elif as_frame(X) is None:
        X, make = _widened(as_array(X, "X"), grids), _array
    elif hasattr(X, "iloc"):
        X, make = X.copy(deep=False), _pandas
    else:
        make = _polars if hasattr(X, "with_columns") else _arrow
    setters = [make(X, feature, grid) for feature, grid in zip(features, grids, strict=True)]
    for places in product(*(range(len(grid)) for grid in grids)):
        for setter, place in zip(setters, places, strict=True):
            X = setter(X, place)
        yield X


def _table(table: Table, feature: int, grid: Array) -> Setter:
    column = from_array(grid)

    def put(table: Table, place: int) -> Table:
        columns = list(table.columns or ())
        own = column._replace(data=np.broadcast_to(column.data[place], table.shape[0]))
        if column.values is not None and (code := column.data[place]) >= 0:
            own = own._replace(
                data=np.broadcast_to(0, table.shape[0]), values=[column.values[code]]
            )
        columns[feature] = own
        return table._replace(columns=columns)

    return put


def _sparse(X: Any, features: Sequence[int], grids: Sequence[Array]) -> Iterator[Any]:
    rest = X.tocsr().astype(X.dtype if X.dtype.kind == "f" else float)
    rest.data[np.isin(rest.indices, features)] = 0
    rest.eliminate_zeros()
    rows, order, index = X.shape[0], np.argsort(features), rest.indices.dtype
    indices = np.tile(np.sort(features).astype(index), rows)
    starts = np.arange(rows + 1, dtype=index) * len(features)
    for point in product(*grids):
        data = np.tile(np.array(point, rest.dtype)[order], rows)
        yield rest + type(rest)((data, indices, starts), X.shape)


def _widened(X: Array, grids: Sequence[Array]) -> Array:
    """A copy whose type can hold the grids."""
    kinds = {X.dtype.kind, *(grid.dtype.kind for grid in grids)}
    if not kinds <= set("biuf"):
        return X.copy() if kinds in ({"M"}, {"m"}) else X.astype(object)
    return X.astype(X.dtype if X.dtype.kind == "f" else np.result_type(X, *grids))


def _array(X: Array, feature: int, grid: Array) -> Setter:
    def put(X: Array, place: int) -> Array:
        X[:, feature] = grid[place]
        return X

    return put


def _cells(grid: Array) -> list[Any]:
    return [None if is_missing(value) else value for value in grid.tolist()]


def _pandas(X: Any, feature: int, grid: Array) -> Setter:
    import pandas as pd

    dtype, values = X.dtypes.iloc[feature], pd.Series(grid)
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(values.dropna().unique()).difference(dtype.categories, sort=False)
        categories = dtype.categories.append(new) if len(new) else dtype.categories
        values = values.astype(pd.CategoricalDtype(categories, dtype.ordered))
    elif isinstance(dtype, pd.DatetimeTZDtype):
        values = values.dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
    elif dtype.kind in "fO":
        values = values.astype(dtype)

    def put(X: Any, place: int) -> Any:
        X.isetitem(feature, values.take(np.full(len(X), place)).set_axis(X.index))
        return X

    return put


def _polars(X: Any, feature: int, grid: Array) -> Setter:
    import polars as pl

    name, dtype = X.columns[feature], X.dtypes[feature]
    values = pl.Series(name, _cells(grid), strict=False)
    values = values if dtype.is_integer() and grid.dtype.kind == "f" else values.cast(dtype)
    return lambda X, place: X.with_columns(values.new_from_index(place, len(X)))


def _arrow(X: Any, feature: int, grid: Array) -> Setter:
    import pyarrow as pa

    field, values = X.schema.field(feature), pa.array(_cells(grid))
    if pa.types.is_dictionary(field.type):
        values = values.dictionary_encode()
    elif not (pa.types.is_integer(field.type) and grid.dtype.kind == "f"):
        values = values.cast(field.type, safe=False)
    return lambda X, place: X.set_column(feature, field.name, values.take(np.full(len(X), place)))
