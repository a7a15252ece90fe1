"""Forests: on the whole table where a worker holds it, and otherwise on a sample for each tree."""

from typing import Any

import numpy as np
from dask.sizeof import sizeof
from sklearn.base import clone

from .. import _core, _params
from .._base import Data
from .._input import Table, Training
from .._progress import progress_bar
from ..tree._growth import growth_settings
from . import _forest_sampled, _forest_whole
from ._forest_memory import Memory
from ._forest_parts import Parts
from ._job import Job
from ._survey import Survey


def check(estimator: Any) -> None:
    estimator._check_sampling()


def fit(estimator: Any, survey: Survey, job: Job) -> None:
    [glance] = job.compute(survey.visit(_glance)[:1])
    outputs, row_bytes = glance.result()
    outline = _outline(survey, outputs)
    growth = growth_settings(estimator.__dict__, outline, estimator._thresholds)
    memory = Memory.of(estimator, survey, outline.training, row_bytes, growth, job)
    way = _forest_whole if memory.holds_table() else _forest_sampled
    seed = _params.draw_seed(estimator.random_state)
    with progress_bar(estimator, estimator.n_estimators) as progress:
        parts = Parts(clone(estimator), outline, growth, seed, job, progress)
        settings, fitted = way.grow(parts, survey, memory)
    model = _core.join_forests(*parts.models)
    estimator._keep(model, outline, settings, estimator.estimator, **fitted)


def _glance(training: Training, threads: int) -> tuple[int, float]:
    """The outputs, and the bytes of a row once it is read."""
    return training.y.shape[1], sizeof(training) / len(training.y)


def _outline(survey: Survey, outputs: int) -> Data:
    """The shape of the present rows, which takes no memory."""
    rows = sum(look.present for look in survey.looks)
    table, y = (
        Table((rows, survey.layout.n_features)),
        np.broadcast_to(np.uint32(0), (rows, outputs)),
    )
    training = Training(table, y, list(map(len, survey.classes)), None, [])
    return Data(survey.layout, training, survey.classes)
