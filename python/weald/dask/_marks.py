"""The hashes by which a regressor knows its training rows again, taken partition by partition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._input import Array, Training
from .._input.rows import present_rows
from ..ensemble import _intervals
from ._survey import Survey, by_partition


def places(survey: Survey) -> list[Array]:
    """For each partition, the places of the marked rows among its present ones."""
    rows = [look.present for look in survey.looks]
    marked = _intervals.marked_places(sum(rows))
    return by_partition(marked[:0] if survey.classes else marked, rows)


def hashes(training: Training, marked: Array, categorical: list[int]) -> Array:
    if not len(marked):
        return np.zeros(0, np.uint64)
    rows = _intervals.take(training, present_rows(training)[marked], categorical)
    return _core.fingerprints(rows, 1)


def fitted(survey: Survey, each: Sequence[Array]) -> dict[str, Any]:
    rows = sum(look.present for look in survey.looks)
    return {"_trained_on": [(rows, np.concatenate(each))]}
