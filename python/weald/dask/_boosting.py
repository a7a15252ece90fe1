"""Histogram boosting: the workers hold binned rows, and the client grows the trees."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input import Array, Training
from .._input.rows import concatenate
from .._progress import progress_bar
from ..ensemble import _intervals
from ..ensemble._boosting import raw_width
from ..ensemble._boosting_regressor import calibrate
from ..ensemble._hist_boosting import HistBoosting
from . import _marks
from ._job import FAN_IN, Job, whole, worker_threads
from ._pieces import Pieces
from ._survey import Survey, by_partition, numbers_among


def check(estimator: HistBoosting) -> None:
    if callable(estimator.loss):
        raise ValueError(
            "A callable loss takes all rows in one call, so it cannot be fitted on Dask. "
            "Name a loss, or fit on a sample."
        )
    if estimator.loss in ("absolute_error", "huber", "quantile"):
        raise ValueError(
            f"loss={estimator.loss!r} sets each leaf from all its rows in one place, so it cannot "
            "be fitted on Dask. Use squared_error, poisson, gamma or tweedie, or fit on a sample."
        )
    if estimator.scoring != "loss" and estimator.early_stopping:
        raise ValueError(
            f"scoring={estimator.scoring!r} needs the held-out rows in one place, so it cannot be "
            'used on Dask. Use scoring="loss".'
        )


class _Shared(NamedTuple):
    """What every partition's tasks need."""

    plan: _core.BoostingPlan
    #: The classes that have weight; None in regression.
    present: Array | None
    #: How many runs of features are cut side by side.
    shares: int
    categorical: list[int]

    def among_present(self, training: Training) -> Training:
        return training if self.present is None else training.among(self.present)


def fit(estimator: HistBoosting, survey: Survey, job: Job) -> None:
    rows = [look.present for look in survey.looks]
    present = np.flatnonzero(survey.class_counts()) if survey.classes else None
    stops = estimator._stops_early(sum(rows))
    settings = estimator._engine_settings(estimator._own_settings(survey.layout, stops))
    driver = _core.BoostingDriver(settings)
    plan = driver.plan(survey.agreement, rows, _holdings(driver, survey, present, job))
    shares = min(len(job.workers()), survey.layout.n_features)
    shared = whole(_Shared(plan, present, shares, _intervals.categorical_of(survey.agreement)))
    numbers, each = range(len(rows)), [shared] * len(rows)

    held = np.subtract(rows, plan.training_rows)
    kept = by_partition(_intervals.places_of_at_most(_intervals.ROWS_IN_A_FIT, held.sum()), held)
    visits = survey.visit(_sketch, each, numbers, kept, _marks.places(survey))
    held_out, hashes, *sketches = job.compute_items(visits, 2 + shares)
    edges = _edges(job.compute([shared])[0], sketches, job)
    del sketches

    visits = survey.visit(_bin, each, numbers, [whole(edges)] * len(rows))
    pieces = Pieces(job.compute(visits), rows, job)
    with progress_bar(estimator, estimator.max_iter) as progress:
        classes = None if present is None else len(present)
        model, history = driver.fit(plan, classes, edges, pieces.ask, progress)

    width = raw_width([] if classes is None else [classes])
    fitted = estimator._described(settings["seed"], width, had_offset=False)
    fitted |= {"_present": present, "do_early_stopping_": stops}
    if present is None:
        fitted |= _marks.fitted(survey, job.client.gather(hashes))
        fitted["_holding"] = int(held.sum()) or None
        if held.any():
            fitted |= job.submit(_calibrate, model, job.n_jobs, *held_out).result()
    estimator._adopt_boosted(model, history, survey.layout, survey.classes, fitted)


def _holdings(
    driver: _core.BoostingDriver, survey: Survey, present: Array | None, job: Job
) -> list[bytes]:
    """How holding out stands at each partition, which goes on where the one before stopped."""
    rows = [look.present for look in survey.looks]
    counts = [sum(rows)] if present is None else survey.class_counts()[present].tolist()
    holdings = [driver.first_holding(counts)]
    if holdings[0] is None:
        return []
    for look, labels in zip(survey.looks[:-1], survey.labels, strict=False):
        numbers = None
        if present is not None:
            numbers = np.searchsorted(present, numbers_among(look.classes[0], survey.classes[0]))
        holdings.append(job.submit(_next_holding, holdings[-1], labels, numbers, look.present))
    return list(job.client.gather(holdings))


def _next_holding(holding: bytes, labels: Array | None, numbers: Any, rows: int) -> bytes:
    labels = None if labels is None else numbers.astype(np.uint32)[labels]
    return _core.next_holding(holding, labels, rows)


def _sketch(
    training: Training, threads: int, shared: _Shared, number: int, kept: Array, marked: Array
) -> list[Any]:
    """For a regressor's intervals, some held-out rows and some hashes; then the sketches."""
    sketches, held = shared.plan.sketch(
        shared.among_present(training), threads, number, shared.shares
    )
    if shared.present is not None:
        return [None, None, *sketches]
    held_out = _intervals.take(training, held[kept], shared.categorical)
    return [held_out, _marks.hashes(training, marked, shared.categorical), *sketches]


def _edges(shared: Any, sketches: list[list[Any]], job: Job) -> list[bytes]:
    """For each run of features. The sketches have sampled rows, so they stay on the cluster."""
    joined = (job.reduce(_join, run, shared, most=FAN_IN) for run in sketches)
    return list(job.client.gather([job.submit(_cut, shared, job.n_jobs, *run) for run in joined]))


def _join(shared: _Shared, *sketches: bytes) -> bytes:
    return shared.plan.join(list(sketches))


def _cut(shared: _Shared, n_jobs: int | None, *sketches: bytes) -> bytes:
    return shared.plan.edges(list(sketches), worker_threads(n_jobs))


def _bin(
    training: Training, threads: int, shared: _Shared, number: int, edges: list[bytes]
) -> _core.Piece:
    return shared.plan.piece(shared.among_present(training), threads, number, edges)


def _calibrate(model: _core.Model, n_jobs: int | None, *held_out: Training) -> dict[str, Any]:
    rows = concatenate([part for part in held_out if len(part.y)])
    return calibrate(model, rows, [], worker_threads(n_jobs))
