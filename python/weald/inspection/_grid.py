"""The values at which partial dependence is taken."""

import math
from typing import Any, NamedTuple

import numpy as np
import sklearn

from .._base import Base
from .._input import Array, Layout, Table
from .._input.column import TEMPORAL, Column, decoded, from_array, is_missing
from .._input.frames import Frame
from .._input.layout import convert

#: Before 1.10, scikit-learn's grid ends at SciPy's `mquantiles` instead of NumPy's quantiles.
_CUNNANE = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)
_TRUTHS = {"true": 1.0, "false": 0.0}


class Axis(NamedTuple):
    #: The column's position.
    feature: int
    name: str
    values: Array
    is_categorical: bool


class Wishes(NamedTuple):
    """What the caller asked of the grid. Columns are positions in X."""

    categorical: list[int]
    custom: dict[int, Any]
    resolution: int
    percentiles: tuple[float, float]


def axis(
    estimator: Any,
    opened: Table | Frame,
    table: Table | None,
    place: int,
    name: str,
    wishes: Wishes,
) -> Axis:
    """For a column of X. Given X as the model's own `table`, its position is the one there."""
    feature, is_categorical = _in_schema(estimator, opened, place)
    if table is not None:
        column = table.column(feature)
    elif isinstance(opened, Frame):
        feature, column = place, opened.read(opened.series[place])
    else:
        feature, column = place, opened.column(place)
    is_categorical = _has_levels(column) if is_categorical is None else is_categorical
    is_categorical |= place in wishes.categorical
    if place in wishes.custom:
        values = _custom_grid(wishes.custom[place], column, name)
    else:
        values = _grid(column, name, is_categorical, wishes.resolution, wishes.percentiles)
    return Axis(feature, name, values, is_categorical)


def layout_of(opened: Table | Frame, estimator: Any, feature_names: Any) -> Layout:
    """The columns of X in its own order, named by the caller, by X or else by the estimator."""
    if isinstance(opened, Frame):
        count, labels = len(opened.labels), opened.labels
    else:
        count, labels = opened.shape[1], list(getattr(estimator, "feature_names_in_", ()))
    if feature_names is not None:
        labels = list(feature_names)
        if len(set(labels)) != count or len(labels) != count:
            raise ValueError(
                f"feature_names must have a name of its own for each of {count} columns."
            )
    return Layout(count, labels if labels and len(labels) == count else None, {}, frozenset())


def _in_schema(estimator: Any, opened: Table | Frame, place: int) -> tuple[int, bool | None]:
    """Where a column of X is among a weald model's, and whether that takes it as categorical."""
    if not isinstance(estimator, Base) or "_layout" not in vars(estimator):
        return place, None
    known = estimator._layout.labels
    if isinstance(opened, Frame) and known is not None and set(opened.labels) == set(known):
        place = known.index(opened.labels[place])
    mask = estimator.is_categorical_
    return place, mask is not None and place < len(mask) and bool(mask[place])


def _has_levels(column: Column) -> bool:
    """Whether a column is categorical, where no model's schema says."""
    if column.values is None:
        return False
    return column.coding != "text" or any(isinstance(value, str) for value in column.values)


def _custom_grid(given: Any, column: Column, name: str) -> Array:
    values = np.asarray(given)
    if values.ndim != 1 or not len(values):
        raise ValueError(
            f"custom_values for {name!r} has shape {values.shape}. Give a flat list of values."
        )
    values = np.array(list(given), object) if values.dtype.kind in "US" else values
    read = from_array(values)
    if column.meaning not in TEMPORAL and read.meaning not in TEMPORAL:
        return values
    title = f"custom_values: column {name!r}"
    return decoded(read if read.meaning == column.meaning else convert(read, column.meaning, title))


def _grid(
    column: Column,
    name: str,
    is_categorical: bool,
    resolution: int,
    percentiles: tuple[float, float],
) -> Array:
    """The distinct values, with any gap last; or if numbers have too many, even steps."""
    if column.values is not None:
        if is_categorical:
            return _levels(column)
        numbers = np.array([*map(_number, column.values), np.nan])
        column = column._replace(data=numbers[column.data], values=None)
    distinct = np.unique(column.data)
    if is_categorical or len(distinct) < resolution:
        return decoded(column._replace(data=distinct))
    finite, shares = column.data[np.isfinite(column.data)].astype(float), np.array(percentiles)
    if _CUNNANE and len(finite) > 1:
        shares = np.clip((shares * (len(finite) + 0.2) - 0.6) / (len(finite) - 1), 0, 1)
    low, high = np.quantile(finite, shares, overwrite_input=True) if len(finite) else (0, 0)
    if low == high:
        raise ValueError(
            f"The percentiles are too close to each other: column {name!r} is {low:g} at both of "
            f"{percentiles}. Widen them, up to (0, 1), or give custom_values."
        )
    meaning = column.meaning if column.meaning in TEMPORAL else "numeric"
    return decoded(Column(np.linspace(low, high, resolution), meaning=meaning))


def _levels(column: Column) -> Array:
    values = column.values or []
    has_gaps, *present = np.bincount(column.data.astype(np.intp) + 1, minlength=len(values) + 1)
    codes = list({values[code]: code for code in np.flatnonzero(present)}.values())
    if column.coding != "ordered":
        codes.sort(key=lambda code: (isinstance(values[code], str), values[code]))
    return decoded(column._replace(data=np.array(codes + [-1] * bool(has_gaps), np.intp)))


def _number(value: Any) -> float:
    """The engine refuses text that spells no number, once it reads the column."""
    try:
        return float(value)
    except ValueError:
        return _TRUTHS.get(value.strip().lower(), math.nan)


def gaps(values: Array) -> Array:
    """Which of an axis's values stand for a missing one."""
    return np.array([is_missing(value) for value in values], bool)
