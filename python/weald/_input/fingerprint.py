"""Tells whether X and y are those of a fit, in whatever container they come."""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from .._saving import record
from .column import Array
from .table import Table
from .targets import Training


@record
class Fingerprint(NamedTuple):
    #: A checksum of each column of X, as the model reads it.
    columns: Array
    y: int

    @classmethod
    def of(cls, model: Any, training: Training, threads: int) -> Self:
        y = np.ascontiguousarray(training.y)
        return cls(model.fingerprint(training.table, threads), zlib.crc32(y.data))

    def difference(self, other: Self, table: Table) -> str:
        """What `other`, of `table`, has that is new. Empty if nothing is."""
        changed = np.flatnonzero(self.columns != other.columns)
        if len(changed):
            more = f", nor are {len(changed) - 1} other columns" if len(changed) > 1 else ""
            return f"{table.title(changed[0])} is not as it was in training{more}"
        return "" if self.y == other.y else "y is not as it was in training"
