"""Hands an estimator to the way that its family is trained on a cluster."""

from typing import Any, TypeVar

import distributed

from .. import ensemble, linear_model
from .._base import Base
from . import _boosting, _forest, _logistic
from ._job import Job
from ._partitions import partitions_of
from ._survey import Survey

Fitted = TypeVar("Fitted", bound=Base)

#: The share of the workers' memory that spares reading a table again. Dask spills from 0.6.
_KEPT_SHARE = 0.5
_FAMILIES: dict[type, Any] = {
    ensemble.HistGradientBoostingClassifier: _boosting,
    ensemble.HistGradientBoostingRegressor: _boosting,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    linear_model.LogisticRegression: _logistic,
}


def fit(estimator: Fitted, X: Any, y: Any, sample_weight: Any = None, client: Any = None) -> Fitted:
    """Fit `estimator` on a Dask array or frame, whose rows stay on the workers, and return it.

    `y` and `sample_weight` are Dask collections with the partitions of `X`. `client` is a
    `distributed.Client`, by default the current one.
    """
    family = next((own for kind, own in _FAMILIES.items() if isinstance(estimator, kind)), None)
    if family is None:
        kind, known = type(estimator), ", ".join(kind.__name__ for kind in _FAMILIES)
        raise TypeError(
            f"weald.dask.fit cannot train {kind.__module__.partition('.')[0]}'s {kind.__name__}. "
            f"It trains weald's {known}. Use one of those, or fit on a sample that one machine "
            "holds."
        )
    estimator._check_params()
    if estimator._continues():
        raise ValueError(
            "warm_start=True cannot continue a fit on Dask. Set warm_start=False to fit afresh."
        )
    family.check(estimator)
    partitions = partitions_of(X, y, sample_weight)
    with Job(_client(client), estimator.n_jobs) as job:
        # Forests count on the workers' memory, and logistic regression holds the rows itself.
        keeps = family is _boosting and not distributed.futures_of(X)
        room = _KEPT_SHARE * sum(job.memory_limits()) if keeps else 0
        family.fit(estimator, Survey.take(estimator, partitions, room, job), job)
    return estimator


def _client(given: Any) -> Any:
    if isinstance(given, distributed.Client):
        return given
    if given is not None:
        raise TypeError(
            f"client is a {type(given).__name__}, but must be a distributed.Client. "
            "Give the cluster or its address to distributed.Client()."
        )
    try:
        return distributed.get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Pass client, or start a local cluster with "
            "distributed.Client()."
        ) from None
