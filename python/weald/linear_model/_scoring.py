"""Scores the fits of a fold on its held-out rows."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from .._input import Array, Table
from .._input.frames import as_frame
from .._input.table import as_array
from ._fit import Fit, by_function
from ._logistic import LogisticRegression, Problem


class _FoldModel(LogisticRegression):
    """A scorer passes no offset, so this knows that of the rows that it is scored on."""

    _offset: Array | None = None

    def _apply(self, table: Table, offset: Any, probabilities: bool = False) -> Array:
        return super()._apply(table, self._offset if offset is None else offset, probabilities)


def _rows(data: Any, rows: Array) -> Any:
    if scipy.sparse.issparse(data):
        return data.tocsr()[rows]
    if as_frame(data) is None:
        return as_array(data, "X")[rows]
    return data.take(rows) if hasattr(data, "take") else _safe_indexing(data, rows)


def _accuracy(model: Any, X: Any, y: Array) -> Any:
    return model.predict(X) == y


def _neg_log_loss(model: Any, X: Any, y: Array) -> Any:
    return np.log(model.predict_proba(X)[np.arange(len(y)), y].clip(np.finfo(float).eps))


def _neg_brier_score(model: Any, X: Any, y: Array) -> Any:
    errors = model.predict_proba(X) - (y[:, None] == model.classes_)
    return -np.square(errors).sum(axis=1) / (2 if errors.shape[1] == 2 else 1)


_BY_ROW = {
    "accuracy": _accuracy,
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier_score,
}


def _by_name(name: str) -> Any:
    """scikit-learn's own take longer than the fits, and refuse a fold that lacks a class."""

    def mean(model: Any, X: Any, y: Array, sample_weight: Any = None) -> Any:
        return np.average(_BY_ROW[name](model, X, y), weights=sample_weight)

    from sklearn.metrics import get_scorer

    return mean if name in _BY_ROW else get_scorer(name)


def score_fold(
    scoring: Any, fits: list[Fit], problem: Problem, X: Any, rows: Array, params: dict[str, Any]
) -> list[float]:
    """A scorer that is given by name sees the classes numbered, so the second is the positive."""
    (layout, training, (classes,)), model = problem.data, _FoldModel()
    classes = classes if callable(scoring) else np.arange(len(classes))
    X, y = _rows(X, rows), classes[training.y[rows, 0]]
    by_row = {name for name, value in params.items() if np.shape(value)[:1] == training.y.shape[:1]}
    params = {
        name: _rows(value, rows) if name in by_row else value for name, value in params.items()
    }
    model._adopt(fits[0].terms, layout, [classes])
    model._offset = None if training.offset is None else training.offset[rows]
    from sklearn.metrics import get_scorer

    scorer = get_scorer(scoring) if callable(scoring) else _by_name(scoring or "accuracy")

    def score(fit: Fit) -> float:
        model.coef_, model.intercept_ = by_function(fit.coefficients)
        return float(scorer(model, X, y, **params))

    return [score(fit) for fit in fits]
