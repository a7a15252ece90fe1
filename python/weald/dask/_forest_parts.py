"""A forest's trees, as workers grow them and the client collects them."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import distributed
import numpy as np

from .. import _core
from .._base import Data
from .._input import Training
from .._input.table import from_sparse
from ._job import Job

Progress = Callable[[int, float], None]

_GROWING = threading.Lock()


@dataclass
class Parts:
    #: An unfitted copy of the estimator.
    forest: Any
    #: The table's shape and classes, without its rows.
    outline: Data
    growth: dict[str, Any]
    seed: int
    job: Job
    progress: Progress | None
    models: list[_core.Model] = field(default_factory=list)

    @property
    def done(self) -> int:
        return sum(model.n_trees for model in self.models)

    def share_out(self, most_each: int) -> dict[str, range]:
        """The next trees for each worker, in proportion to its threads."""
        threads, done = self.job.workers(), self.done
        ends = np.cumsum([0, *threads.values()])
        count = min(
            self.forest.n_estimators - done, most_each * int(ends[-1]) // max(threads.values())
        )
        ends = (done + count * ends // ends[-1]).tolist()
        ranges = map(range, ends, ends[1:])
        return {worker: trees for worker, trees in zip(threads, ranges, strict=True) if trees}

    def submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Any other worker takes over if that one is lost."""
        return self.job.submit(function, *arguments, workers=[worker], allow_other_workers=True)

    def collect(self, futures: Sequence[Any]) -> None:
        for future in futures:
            self.models.append(future.result())
            if self.progress is not None:
                self.progress(self.done, math.nan)


@contextmanager
def alone() -> Iterator[Progress]:
    """Growing takes all of a worker's threads and much of its memory, so tasks take turns.

    It yields what the engine should call as it goes, which ends a cancelled task.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(*_: object) -> None:
        if task.state == "cancelled":
            raise distributed.Reschedule  # An error would stick if the task is wanted again.

    with _GROWING:
        stop_if_cancelled()
        yield stop_if_cancelled


def aligned(training: Training) -> Training:
    """Arrays from another worker may start at any byte."""
    table, y, weights = training.table, training.y, training.weights
    return training._replace(
        table=table if table.sparse is None else from_sparse(table.matrix()),
        y=np.require(y, requirements="A"),
        weights=None if weights is None else np.require(weights, requirements="A"),
    )
