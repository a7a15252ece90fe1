"""A forest's bootstrap by groups of rows, and by classes."""

from numbers import Integral
from typing import Any

import numpy as np

from .._base import Data
from .._input import Array
from .._input.column import from_array
from .._input.table import as_array

_NONE = np.zeros(0, np.uint32)


def read_groups(groups: Any, rows: int) -> Array:
    """A number for each row, equal within a group."""
    array = as_array(groups, "groups")
    if array.shape != (rows,):
        raise ValueError(
            f"groups has shape {array.shape}, but X has {rows} rows. Give one group for each row."
        )
    try:
        column = from_array(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"groups cannot be read: {error}") from None
    gaps = column.data != column.data if column.values is None else column.data < 0
    if gaps.any():
        raise ValueError(
            f"groups has a missing value (first at row {gaps.argmax()}). Give those rows a group, "
            "or drop them."
        )
    # Times would lose their nanoseconds as a column.
    return array if array.dtype.kind in "mM" else column.data


def _number_groups(groups: Array, weights: Array | None) -> tuple[Array, Array]:
    """The groups of the rows with weight and of the others, by first appearance in the former."""
    present = len(groups) if weights is None else np.count_nonzero(weights)
    if weights is not None:
        groups = np.concatenate([groups[weights > 0], groups[weights == 0]])
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    if np.count_nonzero(firsts < present) < 2:
        raise ValueError("groups has only one group with weight, so there is nothing to resample.")
    in_order = np.argsort(np.argsort(firsts)).astype(np.uint32)[numbers]
    return in_order[:present], in_order[present:]


def resampling(data: Data, bootstrap: Any, groups: Any, max_samples: Any) -> dict[str, Any] | None:
    """The engine's settings, or None for an ordinary sample of rows."""
    training, classes, numbered = data.training, _NONE, (_NONE, _NONE)
    if groups is None and bootstrap != "balanced":
        return None
    if not bootstrap:
        raise ValueError("groups needs bootstrap=True. Otherwise every tree gets every row.")
    if groups is not None:
        numbered = _number_groups(read_groups(groups, len(training.y)), training.weights)
    if bootstrap == "balanced":
        if len(data.classes) > 1:
            raise ValueError(
                f"bootstrap='balanced' evens out one output, but y has {len(data.classes)}. "
                "Use class_weight='balanced' instead."
            )
        labels = training.y[:, 0]
        classes = labels.copy() if training.weights is None else labels[training.weights > 0]
    share = None if max_samples is None or isinstance(max_samples, Integral) else max_samples
    return {
        "classes": classes,
        "groups": numbered[0],
        "weightless_groups": numbered[1],
        "share": share,
    }


def same_draws(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two forests' settings draw the same rows from one seed."""
    ours, theirs = one["resampling"] or {}, other["resampling"] or {}
    return (
        all(one[key] == other[key] for key in ("bootstrap", "max_samples"))
        and ours.keys() == theirs.keys()
        and all(np.array_equal(ours[key], theirs[key]) for key in ours)
    )


def seldom_out_of_bag(
    settings: dict[str, Any], weights: Array | None, chance: float
) -> Array | None:
    """The rows that a tree leaves out with under this `chance`, if it draws rows by `weights`."""
    if weights is None or not settings["bootstrap"] or settings["resampling"] is not None:
        return None
    draws, shares = settings["max_samples"] or np.count_nonzero(weights), weights / weights.sum()
    seldom: Array = (draws * shares > -np.log(chance)) & (shares > 1.5 / np.count_nonzero(weights))
    return seldom
