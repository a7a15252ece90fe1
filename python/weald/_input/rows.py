"""Some of a table's rows, and the rows of several tables as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from .column import Array, Column, encode, from_codes
from .table import Table, from_sparse
from .targets import Training


def take(training: Training, rows: Array) -> Training:
    table, shape = training.table, (len(rows), training.table.shape[1])
    if table.grid is not None:
        table = table._replace(shape=shape, grid=table.grid[rows])
    elif table.columns is not None:
        columns = [column._replace(data=column.data[rows]) for column in table.columns]
        table = table._replace(shape=shape, columns=columns)
    else:
        table = from_sparse(table.matrix()[rows])._replace(names=table.names)
    weights, offset = (None if a is None else a[rows] for a in (training.weights, training.offset))
    return training._replace(table=table, y=training.y[rows], weights=weights, offset=offset)


def present_rows(training: Training) -> Array:
    weights = training.weights
    return np.arange(len(training.y)) if weights is None else np.flatnonzero(weights)


def concatenate(parts: Sequence[Training]) -> Training:
    """Parts that were read with one layout and one list of classes, and have no offset."""
    first, tables = parts[0], [part.table for part in parts]
    shape = (sum(table.shape[0] for table in tables), first.table.shape[1])
    if all(table.grid is not None for table in tables):
        table = Table(shape, np.concatenate([np.asarray(table.grid) for table in tables]))
    elif any(table.sparse is not None for table in tables):
        matrices = [table.matrix() if table.grid is None else table.grid for table in tables]
        table = from_sparse(scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices))))
    else:
        columns = [_join([table.column(at) for table in tables]) for at in range(shape[1])]
        table = Table(shape, columns=columns)
    weights: list[Any] = [part.weights for part in parts]
    return first._replace(
        table=table._replace(names=first.table.names),
        y=np.concatenate([part.y for part in parts]),
        weights=None if first.weights is None else np.concatenate(weights),
    )


def _join(columns: list[Column]) -> Column:
    telling = next((column for column in columns if column.values), None)
    if all(column.values is None for column in columns):
        return columns[0]._replace(data=np.concatenate([column.data for column in columns]))
    index, codes = dict[Any, int](), []
    for column in columns:
        if column.values is None:
            column = from_codes(*encode(column.data.tolist()), "text")
        numbers = [index.setdefault(value, len(index)) for value in column.values or ()]
        codes.append(np.array([*numbers, -1], np.int32)[column.data])
    like = telling or columns[0]._replace(coding="text")
    return like._replace(data=np.concatenate(codes), values=list(index))
