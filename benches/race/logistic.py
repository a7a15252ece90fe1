"""Logistic regression's contenders, all at C = 1 and a tolerance of 1e-6."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import log_softmax
from sklearn.preprocessing import StandardScaler

from .workloads import UnsupportedError, Workload

TOL = 1e-6
MAX_ITER = 10_000


def standardised(workload: Workload) -> Workload:
    """As float64. Counts of words stay as they are."""
    X, X_test = workload.X.astype(float), workload.X_test.astype(float)
    if not scipy.sparse.issparse(X):
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
    return replace(workload, X=X, X_test=X_test)


def scikit_learn(solver: str, l1_ratio: float, workload: Workload) -> Any:
    from sklearn.linear_model import LogisticRegression

    if solver in ("newton-cholesky", "newton-cd-gram") and scipy.sparse.issparse(workload.X):
        raise UnsupportedError("its Hessian would not fit in memory")
    return LogisticRegression(solver=solver, l1_ratio=l1_ratio, tol=TOL, max_iter=MAX_ITER)


class Glum:
    """glum's binomial model, as a classifier. Its penalty is per row."""

    def __init__(self, l1_ratio: float, workload: Workload) -> None:
        from glum import GeneralizedLinearRegressor

        is_sparse = scipy.sparse.issparse(workload.X)
        if is_sparse and l1_ratio:
            raise UnsupportedError("its Hessian would not fit in memory")
        self.model = GeneralizedLinearRegressor(
            family="binomial",
            alpha=1 / len(workload.y),
            l1_ratio=l1_ratio,
            solver="lbfgs" if is_sparse else "auto",
            gradient_tol=TOL,
            max_iter=MAX_ITER,
        )

    def fit(self, X: Any, y: Any) -> Self:
        self.model.fit(X, y)
        self.coef_, self.intercept_ = self.model.coef_, self.model.intercept_
        return self

    def predict_proba(self, X: Any) -> Any:
        second = self.model.predict(X)
        return np.column_stack([1 - second, second])


def ours(l1_ratio: float, workload: Workload) -> Any:
    from weald import LogisticRegression

    return LogisticRegression(l1_ratio=l1_ratio, tol=TOL)


def contenders(solvers: str, l1_ratio: float = 0) -> dict[str, Callable[[Workload], Any]]:
    peers: dict[str, Callable[[Workload], Any]] = {
        name: partial(Glum, l1_ratio) if name == "glum" else partial(scikit_learn, name, l1_ratio)
        for name in solvers.split()
    }
    return peers | {"weald": partial(ours, l1_ratio)}


def objective(l1_ratio: float, model: Any, workload: Workload, _: float) -> dict[str, float]:
    scores = workload.X @ np.atleast_2d(model.coef_).T + model.intercept_
    scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    own = log_softmax(scores, axis=1)[np.arange(len(workload.y)), workload.y]
    price = l1_ratio * np.abs(model.coef_) + (1 - l1_ratio) / 2 * np.square(model.coef_)
    return {"objective": float(price.sum() - own.sum())}
