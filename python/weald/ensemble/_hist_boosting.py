"""Gradient boosting on histograms."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _core, _params
from .._base import Estimator
from .._input.column import Array
from .._params import BOOL, DICT, NONE, integer, one_of, real
from .._threads import thread_count

_RULES: _params.Rules = {
    **_params.COMMON,
    "learning_rate": [real("(0, inf)")],
    "max_iter": [integer(1)],
    "max_leaf_nodes": [integer(2), NONE],
    "max_depth": [integer(1), NONE],
    "min_samples_leaf": [integer(1)],
    "l2_regularization": [real("[0, inf)")],
    "max_features": [real("(0, 1]", ints=False)],
    "max_bins": [integer(2, 65535)],
    "early_stopping": [one_of("auto"), BOOL],
    "validation_fraction": [real("(0, 1)", ints=False), integer(1), NONE],
    "n_iter_no_change": [integer(1)],
    "tol": [real("[0, inf)")],
}


class _HistBoosting(Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        layout, training, classes = self._read_training(X, y, sample_weight)
        stops = training.n_present > 10_000 if self.early_stopping == "auto" else self.early_stopping
        settings = self.get_params(deep=False) | {
            "early_stopping": bool(stops),
            "seed": _params.draw_seed(self.random_state),
        }
        model, train, validation = _core.fit_boosting(training, settings, thread_count(self.n_jobs))
        fitted = {"classes_": classes[0]} if classes else {}
        per = len(classes[0]) if classes and len(classes[0]) > 2 else 1
        self._adopt(model, layout, n_iter_=model.n_trees // per, train_score_=np.array(train), validation_score_=np.array(validation), **fitted)
        return self


class HistGradientBoostingClassifier(ClassifierMixin, _HistBoosting):
    _rules: ClassVar = {**_RULES, "class_weight": [DICT, one_of("balanced"), NONE]}

    def __init__(self, *, learning_rate=0.1, max_iter=100, max_leaf_nodes=31, max_depth=None, min_samples_leaf=20, l2_regularization=0.0, max_features=1.0, max_bins=255, categorical_features="from_dtype", early_stopping="auto", validation_fraction=0.1, n_iter_no_change=10, tol=1e-7, random_state=None, class_weight=None, n_jobs=None) -> None:
        self._store(locals())

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        best = self._predict(X).argmax(axis=1)
        return self.classes_[best]


class HistGradientBoostingRegressor(RegressorMixin, _HistBoosting):
    _rules: ClassVar = _RULES

    def __init__(self, *, learning_rate=0.1, max_iter=100, max_leaf_nodes=31, max_depth=None, min_samples_leaf=20, l2_regularization=0.0, max_features=1.0, max_bins=255, categorical_features="from_dtype", early_stopping="auto", validation_fraction=0.1, n_iter_no_change=10, tol=1e-7, random_state=None, n_jobs=None) -> None:
        self._store(locals())

    def predict(self, X: Any) -> Array:
        return self._predict(X)[:, 0]
