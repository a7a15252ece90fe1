"""The ways to average a model's response over rows, at each point of a grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _core, _outputs
from .._base import warn_of_unseen
from .._input import Array, Table
from .._input.column import from_array
from .._input.overwrite import overwritten
from ._grid import Axis

#: One pass over the regions costs about as much as predicting at one grid point for every this
#: many splits that a tree has.
_SPLITS_PER_POINT = 32
#: Through a link, one pass holds a raw score for each point, output and row of a block.
_MOST_CARRIED = 1 << 17
_MOST_INDIVIDUAL = 1 << 30


class Curves(NamedTuple):
    #: (outputs, points)
    average: Array
    #: (outputs, rows, points)
    individual: Array | None = None
    #: (outputs, points, 2)
    interval: Array | None = None


def n_points(axes: list[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def by_predicting(
    estimator: Any, method: str, X: Any, axes: list[Axis], weights: Array | None, keeps_rows: bool
) -> Curves:
    averages, individual = [], None
    tables = overwritten(X, [axis.feature for axis in axes], [axis.values for axis in axes])
    for point, each in enumerate(tables):
        response = np.asarray(getattr(estimator, method)(each), float)
        response = response.reshape(len(response), -1).T
        response = response[1:] if method != "predict" and len(response) == 2 else response
        averages.append([np.average(output, weights=weights) for output in response])
        if keeps_rows:
            individual = _room(response.shape, n_points(axes)) if individual is None else individual
            individual[point] = response
    return Curves(
        np.array(averages).T, None if individual is None else individual.transpose(1, 2, 0)
    )


def _room(shape: tuple[int, ...], points: int) -> Array:
    if (count := points * math.prod(shape)) > _MOST_INDIVIDUAL:
        raise ValueError(
            f"The curves of {shape[1]} rows at {points} grid points would take "
            f"{count * 8e-9:.1f} GB. Pass a sample of the rows, or use kind='average'."
        )
    return np.empty((points, *shape))


def is_worth_one_pass(estimator: Any, method: str, axes: list[Axis]) -> bool:
    """Whether the model is a sum of trees, and one pass is quicker than predicting."""
    model, points = estimator._model, n_points(axes)
    if not isinstance(model, _core.Model) or model.link[0] == "median":
        return False
    is_linked = method != "decision_function" and model.link[0] not in ("identity", "mean")
    if is_linked and points * len(model.baseline) > _MOST_CARRIED:
        return False
    return model.n_splits <= _SPLITS_PER_POINT * points * model.n_trees


def in_one_pass(
    estimator: Any, table: Table | None, axes: list[Axis], weights: Array | None, raw: bool
) -> Curves:
    """Without a table, the average is over the training weight in the trees.

    As in scikit-learn, that leaves out the score that boosting starts from.
    """
    means = _from_engine(estimator, table, axes, weights, raw)
    means = means - estimator._model.baseline if table is None else means
    if (present := getattr(estimator, "_present", None)) is not None:
        if raw:
            means = _outputs.decisions(means, present, estimator.n_classes_).reshape(len(means), -1)
        else:
            means = estimator._whole(means)
    return Curves((means[:, 1:] if estimator._classes and means.shape[1] == 2 else means).T)


def of_posterior(
    estimator: Any, table: Table | None, axes: list[Axis], weights: Array | None, coverage: float
) -> Curves:
    """Each draw is averaged over the rows first, and the band is of those averages."""
    draws, (chains, each, _) = _from_engine(estimator, table, axes, weights), estimator._model.shape
    draws = draws.reshape(len(draws), -1, chains * each)
    ends = np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=2)
    return Curves(draws.mean(axis=2).T, interval=ends.T)


def _from_engine(
    estimator: Any, table: Table | None, axes: list[Axis], weights: Array | None, raw: bool = False
) -> Array:
    places = np.indices([len(axis.values) for axis in axes]).reshape(len(axes), -1)
    columns = [from_array(axis.values) for axis in axes]
    columns = [c._replace(data=c.data[at]) for c, at in zip(columns, places, strict=True)]
    grid = Table((n_points(axes), len(axes)), columns=columns, names=[axis.name for axis in axes])
    features, threads = [axis.feature for axis in axes], estimator._threads()
    found, unseen = _core.partial_dependence(
        estimator._model, (features, grid), table, weights, raw, threads
    )
    warn_of_unseen(unseen)
    return found
