"""What growing a forest asks of a worker's memory. Estimates aim high: a miss kills the worker."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import dask
from dask.utils import format_bytes, parse_bytes

from .._input import Training
from ._job import Job
from ._survey import Survey

#: Dask pauses a worker at 80% of its limit, and Python with its libraries takes this much of that.
_USABLE, _INTERPRETER = 0.75, 200e6
#: The bytes for each row that a thread needs to rank a column or grow a tree.
_THREAD = 64
#: A tree is also held as bytes while it travels, and in the buffer that takes them.
_TREE_COPIES = 3


@dataclass(frozen=True)
class Memory:
    #: The bytes that the smallest worker can spare.
    room: float
    rows: int
    #: The bytes of a row, and those that growing adds for each.
    row: float
    work: float
    trees: int
    #: The distinct rows of a tree on the whole table.
    drawn: float
    #: A tree's leaves for each distinct row and at most, and the bytes of one with its split.
    leaf_share: float
    most_leaves: float
    leaf: float

    @classmethod
    def of(
        cls,
        forest: Any,
        survey: Survey,
        outline: Training,
        row_bytes: float,
        growth: dict[str, Any],
        job: Job,
    ) -> Self:
        survey = survey.with_weightless()
        rows, (present, outputs) = sum(look.rows for look in survey.looks), outline.y.shape
        row = max(row_bytes, sum(look.bytes for look in survey.looks) / rows)
        # A value gets a rank and may be distinct. A sparse row has fewer values than columns.
        ranks = min(12 * survey.layout.n_features, 3 * row)
        work = ranks + 16 * outputs + _THREAD * max(job.workers().values())
        given = forest.max_samples or 1.0
        draws = float(given if isinstance(given, Integral) else given * present)
        drawn = min(draws, present * (0.64 if forest.bootstrap and draws <= present else 1))
        deepest = 2.0 ** min(growth["max_depth"] or 64, 64)
        most_leaves = min(deepest, growth["max_leaf_nodes"] or deepest)
        leaf_rows = max(growth["min_samples_leaf"], growth["min_samples_split"] / 2)
        # In a full tree a leaf of classes is pure: it holds several rows, and shares its record.
        is_full, width = leaf_rows == 1 and most_leaves >= drawn, sum(outline.n_classes) or outputs
        record = 8 * width + (4 if is_full else 28)
        share, leaf = (0.4, 20) if is_full and outline.n_classes else (1 / leaf_rows, 20 + record)
        return cls(
            _room(job), rows, row, work, forest.n_estimators, drawn, share, most_leaves, leaf
        )

    def _tree(self, drawn: float) -> float:
        return _TREE_COPIES * self.leaf * min(self.leaf_share * drawn, self.most_leaves)

    def _for_table(self) -> float:
        """Its partitions are there twice while they are joined."""
        growing = self.rows * self.work + self.trees * self._tree(self.drawn)
        return self.rows * self.row + max(self.rows * self.row, growing)

    def holds_table(self) -> bool:
        return self._for_table() <= self.room

    def shortfall(self) -> str:
        return (
            f"the table and its trees may take {format_bytes(int(self._for_table()))}, but the "
            f"smallest worker can spare {format_bytes(int(self.room))}"
        )

    def trees_at_once(self, draws: int) -> int:
        """How many trees' samples a worker holds, beside the one that it is growing."""
        drawn = min(draws, self.rows)
        # A worker sends pieces of samples, receives others and joins those. Each row has a count.
        each = 3 * drawn * (self.row + 8) + self._tree(drawn)
        return max(0, int((self.room - drawn * (self.row + self.work)) / each))

    def most_draws(self) -> int:
        """A round number of draws for which one tree fits, or 0."""
        steps = (digits * 10**power for power in range(8) for digits in range(1, 100))
        fitting = (draws for draws in steps if draws <= self.rows and self.trees_at_once(draws))
        return max(fitting, default=0)


def _room(job: Job) -> float:
    if (given := dask.config.get("weald.forest-memory", None)) is not None:
        return float(parse_bytes(given))
    least = min(job.memory_limits())
    return max(_USABLE * least - _INTERPRETER, 0.1 * least)
