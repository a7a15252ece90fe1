"""Lazy predictions, partition by partition."""

import copy
import pickle
import warnings
from contextlib import ExitStack, suppress
from itertools import pairwise
from typing import Any

import cloudpickle
import dask
import dask.array as da
import distributed
import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from .._base import Base
from .._input import Array, Table
from ._job import whole, worker_threads
from ._partitions import by_rows
from ._relay import relaying


def predict(estimator: Base, X: Any) -> Any:
    """A fitted estimator's `predict`, as a lazy collection with the partitions of `X`.

    An array gives an array. A frame gives a series with its index, or a frame for several outputs.
    """
    X = _checked(estimator, X, "predict")
    if not isinstance(estimator, ClassifierMixin):
        shape, dtype = _shape_of_values(estimator, X), np.dtype(np.float64)
        frame_dtype = dtype
    else:
        classes = _classes(estimator)
        labels, shape = np.concatenate(classes), (len(classes),) if len(classes) > 1 else ()
        dtype, frame_dtype = labels.dtype, pd.Series(labels).dtype
    width = shape[0] if shape else 1
    values = _lazily(estimator, "predict", X, width, dtype, frame_dtype)
    return _columns(values, slice(0, width), range(width)) if shape else _columns(values, 0, None)


def predict_proba(estimator: Base, X: Any) -> Any:
    """A fitted classifier's `predict_proba`, as a lazy collection with the partitions of `X`.

    A frame gives a frame with its index and a column for each class. Several outputs give a list.
    """
    X = _checked(estimator, X, "predict_proba")
    classes, dtype = _classes(estimator), np.dtype(np.float64)
    ends = np.cumsum([0, *map(len, classes)]).tolist()
    values = _lazily(estimator, "predict_proba", X, ends[-1], dtype, dtype)
    outputs = zip(pairwise(ends), classes, strict=True)
    each = [_columns(values, slice(*span), own.tolist()) for span, own in outputs]
    return each if len(each) > 1 else each[0]


def _checked(estimator: Any, X: Any, method: str) -> Any:
    """Raise and warn now of whatever can be told without computing X."""
    kind = type(estimator)
    if not isinstance(estimator, Base):
        raise TypeError(
            f"weald.dask.{method} takes weald's estimators, but got "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}. Use Dask's map_partitions."
        )
    if not hasattr(estimator, method):
        raise TypeError(f"{kind.__name__} has no {method}. Use weald.dask.predict.")
    estimator._check_fitted()
    X = by_rows(X, "X")
    row = _stand_in(estimator, X, np.nan)
    if "_delegate" in vars(estimator):
        from sklearn.utils.validation import validate_data

        validate_data(estimator._delegate, row, reset=False, skip_check_array=True)
    else:
        estimator._table(row)
    return X


def _stand_in(estimator: Any, X: Any, fill: float) -> Any:
    """One row with the columns of X. Those of dates keep their types, which have to match."""
    if isinstance(X, da.Array):
        return np.full((1, estimator.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]), fill)
    row = pd.DataFrame(fill, index=[0], columns=X.columns)
    for at, dtype in enumerate(X.dtypes):
        if dtype.kind in "mM":
            row.isetitem(at, X._meta_nonempty.iloc[:1, at].array)
    return row


def _classes(estimator: Any) -> list[Array]:
    classes = estimator.classes_
    several = isinstance(classes, list) and np.ndim(classes[0]) > 0
    return classes if several else [np.asarray(classes)]


def _shape_of_values(regressor: Any, X: Any) -> tuple[int, ...]:
    """That of one row's prediction, from a trial."""
    if "_delegate" in vars(regressor) or vars(regressor).get("_init") is not None:
        # Another library's estimator may refuse a made-up row, and nearly all have one output.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return tuple(regressor.predict(_stand_in(regressor, X, 0.0)).shape[1:])
        return ()
    gaps = np.full((1, regressor.n_features_in_), np.nan)
    return tuple(regressor.predict(Table(gaps.shape, gaps)).shape[1:])


def _lazily(estimator: Base, method: str, X: Any, width: int, dtype: Any, frame_dtype: Any) -> Any:
    """All outputs side by side. The estimator is one node of the graph, and is as it is now."""
    model = dask.delayed(pickle.loads, pure=False)(whole(cloudpickle.dumps(estimator)))
    how: tuple[Any, ...] = (method, width, dtype)
    if isinstance(X, da.Array):
        chunks, meta = (X.chunks[0], (width,)), np.empty((0, width), dtype)
        return da.map_blocks(_predict_rows, X, model, *how, chunks=chunks, meta=meta)
    how += (frame_dtype,)
    meta = _predict_frame(X._meta, estimator, *how)
    return X.map_partitions(_predict_frame, model, *how, meta=meta, enforce_metadata=False)


def _predict_rows(X: Any, estimator: Any, method: str, width: int, dtype: Any) -> Array:
    if X.shape[0] == 0:
        return np.empty((0, width), dtype)
    with ExitStack() as stack:
        if _is_on_worker():
            estimator = copy.copy(estimator)
            estimator.n_jobs = worker_threads(estimator.n_jobs)
            stack.enter_context(relaying(distributed.warn))
        values = getattr(estimator, method)(X)
    values = np.hstack(values) if isinstance(values, list) else values
    return np.asarray(values, dtype).reshape(X.shape[0], width)


def _is_on_worker() -> bool:
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


def _predict_frame(
    X: Any, estimator: Any, method: str, width: int, dtype: Any, frame_dtype: Any
) -> Any:
    values = _predict_rows(X, estimator, method, width, dtype)
    return pd.DataFrame(values, X.index, dtype=frame_dtype, copy=False)


def _columns(values: Any, places: slice | int, names: Any) -> Any:
    if isinstance(values, da.Array):
        return values[:, places]
    meta = _named(values._meta, places, names)
    return values.map_partitions(_named, places, names, meta=meta, enforce_metadata=False)


def _named(frame: Any, places: slice | int, names: Any) -> Any:
    chosen = frame.iloc[:, places]
    return chosen.rename(None) if names is None else chosen.set_axis(names, axis=1)
