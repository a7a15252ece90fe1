"""Logistic regression. The solver runs on the client, and the workers make its passes."""

from functools import partial
from itertools import accumulate
from typing import Any

import dask

from .. import _core
from .._input import Table, Training
from ..linear_model import LogisticRegression, _penalty
from ..linear_model._logistic import Facts, check_classes, unless_even
from ._job import FAN_IN, Job, worker_threads
from ._partitions import naming
from ._residents import Residents, share
from ._survey import Survey

#: No reply shows that a lost partition was made again elsewhere, so one pass in so many looks.
_SETTLE_EVERY = 8

#: A partition as passes read it, with its array of numbers unless it has a copy of them.
Arranged = tuple[_core.LogisticPartition, Table | None]


def check(estimator: LogisticRegression) -> None:
    """Whether an L1 fit is too wide shows only once the levels are known, so the engine says."""
    estimator._strengths()


def fit(estimator: LogisticRegression, survey: Survey, job: Job) -> None:
    penalty, (classes,), by_class = estimator._strengths(), survey.classes, survey.reader.by_class
    check_classes(classes)
    _penalty.check_solver(estimator, [penalty], len(classes))
    engine = partial(_core.fit_logistic_partitions, Cluster(survey, job))
    fitted = estimator._run(engine, survey.layout, penalty, estimator._start())
    class_weights = None if by_class is None else unless_even(by_class[0])
    facts = Facts(survey.layout, survey.classes, survey.rows, survey.weight, class_weights, False)
    estimator._keep(facts, fitted, penalty)


class Cluster:
    """Carries the engine's requests to the partitions, as `Cluster` in the engine describes."""

    def __init__(self, survey: Survey, job: Job) -> None:
        self._sizes = [look.present for look in survey.looks]
        *firsts, self.rows = accumulate(self._sizes, initial=0)
        self.agreement, self._job, self._passes = survey.agreement, job, 0
        self._places = list(zip(survey.numbers, firsts, strict=True))
        #: Futures of each partition's `Training`, until they are `Arranged`.
        self._trainings = job.compute(survey.visit(_hold))

    def survey(self, request: bytes) -> list[bytes]:
        return self._gather(self._each(_survey, request))

    def arrange(self, request: bytes) -> None:
        self._arranged = Residents(self._each(_arrange, request), self._sizes, self._job)
        self._trainings.clear()

    def ask(self, request: bytes) -> list[bytes]:
        return self._gather(self._replies(request))

    def outline(self, request: bytes) -> list[bytes]:
        return self._gather([self._job.submit(_conclude_outline, *self._replies(request))])

    def _replies(self, request: bytes) -> list[Any]:
        if self._passes % _SETTLE_EVERY == 0:
            self._arranged.settle()
        self._passes += 1
        return self._arranged.ask(_reply, request)

    def _each(self, function: Any, request: bytes) -> list[Any]:
        task, shared = dask.delayed(function, pure=False), share(request, self._job)
        own = zip(self._trainings, self._places, strict=True)
        return self._job.compute(
            [task(training, *place, shared, self._job.n_jobs) for training, place in own]
        )

    def _gather(self, replies: list[Any]) -> list[bytes]:
        return self._job.round_trip(self._job.reduce(_join, replies, most=FAN_IN))


def _hold(training: Training, _: int) -> Training:
    return training


def _survey(
    training: Training, number: int, first: int, request: bytes, n_jobs: int | None
) -> bytes:
    with naming(number):
        return _core.LogisticPartition.survey(training, first, request, worker_threads(n_jobs))


def _arrange(
    training: Training, number: int, first: int, request: bytes, n_jobs: int | None
) -> Arranged:
    with naming(number):
        made = _core.LogisticPartition.arrange(training, first, request, worker_threads(n_jobs))
    return made, training.table if made.needs_table() else None


def _reply(partitions: list[Arranged], request: bytes, threads: int) -> bytes:
    return _core.LogisticPartition.reply(partitions, request, threads)


def _join(*replies: bytes) -> bytes:
    return _core.LogisticPartition.join(replies)


def _conclude_outline(*replies: bytes) -> bytes:
    return _core.LogisticPartition.conclude_outline(replies)
