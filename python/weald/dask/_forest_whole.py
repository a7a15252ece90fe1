"""Each worker gets the whole table and a range of the trees. The forest is the local one."""

import copy
from functools import partial
from typing import Any

import dask

from .. import _core
from .._base import Data, warn
from .._input import Array, Layout, Training, targets
from .._input.fingerprint import Fingerprint
from .._input.rows import concatenate
from ..ensemble._averaging import weight_of
from ._forest_memory import Memory
from ._forest_parts import Parts, aligned, alone
from ._job import worker_threads
from ._partitions import Partition
from ._relay import with_warnings
from ._survey import Survey


def grow(parts: Parts, survey: Survey, memory: Memory) -> tuple[dict[str, Any], dict[str, Any]]:
    """The engine's settings, and the fitted attributes that take the rows."""
    job, forest, survey = parts.job, parts.forest, survey.with_weightless()
    pieces = survey.visit(_without_class_weights, survey.partitions)
    gather = dask.delayed(partial(_gather, forest, survey.layout, survey.classes), pure=False)
    [table] = job.compute([gather(*pieces)])
    settings = _warned(job.submit(partial(_plan, forest, parts.growth, parts.seed), table))
    grow_range = partial(_grow_range, settings, forest.n_jobs)
    shares = parts.share_out(forest.n_estimators).items()
    models = [parts.submit(worker, grow_range, table, trees) for worker, trees in shares]
    finished = job.submit(partial(_finish, forest, settings), table, *models)
    parts.collect(models)
    return settings, _warned(finished)


def _warned(future: Any) -> dict[str, Any]:
    result, messages = future.result()
    for message in messages:
        warn(message, stacklevel=5)
    return dict(result)


def _without_class_weights(training: Training, threads: int, partition: Partition) -> Training:
    """Totals that were added partition by partition differ from the local ones in the last bit."""
    weights = targets.read_some_weights(partition.sample_weight, len(training.y))
    return training._replace(weights=weights, agreement=None)


def _gather(forest: Any, layout: Layout, classes: list[Array], *pieces: Training) -> Data:
    table = concatenate(pieces)
    if forest._class_weight() is not None:
        table = table._replace(weights=forest._weigh(table.y, classes, table.weights))
    return Data(layout, table, classes)


def _plan(forest: Any, growth: dict[str, Any], seed: int, data: Data) -> tuple[Any, list[str]]:
    rows, weight = data.training.n_present, weight_of(aligned(data.training))
    return with_warnings(forest._plan, growth, forest._sampling(data), rows, weight, seed)


def _grow_range(settings: dict[str, Any], n_jobs: Any, data: Data, trees: range) -> _core.Model:
    training, threads = aligned(data.training), worker_threads(n_jobs)
    with alone() as watch:
        return _core.fit_forest_part(training, settings, trees.start, trees.stop, threads, watch)


def _finish(
    forest: Any, settings: dict[str, Any], data: Data, *models: _core.Model
) -> tuple[dict[str, Any], list[str]]:
    forest, model = copy.copy(forest), _core.join_forests(*models)
    forest.n_jobs, data = (
        worker_threads(forest.n_jobs),
        data._replace(training=aligned(data.training)),
    )
    with alone() as watch:
        (_, fitted), messages = with_warnings(forest._complete, data, settings, model, True, watch)
        fingerprint = Fingerprint.of(model, data.training, forest.n_jobs)
    return fitted | {"_fingerprint": fingerprint}, messages
