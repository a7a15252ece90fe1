"""Random forests."""

import math
import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from .. import _core, _params
from .._base import Estimator
from .._input import Training
from .._input.column import Array
from .._params import BOOL, CALLABLE, DICT, NONE, integer, one_of, real
from .._threads import thread_count

_RULES: _params.Rules = {
    **_params.COMMON,
    "n_estimators": [integer(1)],
    "max_depth": [integer(1), NONE],
    "min_samples_split": [integer(2), real("(0, 1]", ints=False)],
    "min_samples_leaf": [integer(1), real("(0, 1)", ints=False)],
    "min_weight_fraction_leaf": [real("[0, 0.5]")],
    "max_features": [integer(1), real("(0, 1]", ints=False), one_of("sqrt", "log2"), NONE],
    "max_leaf_nodes": [integer(2), NONE],
    "min_impurity_decrease": [real("[0, inf)")],
    "bootstrap": [BOOL],
    "oob_score": [BOOL, CALLABLE],
    "max_samples": [integer(1), real("(0, inf)", ints=False), NONE],
}


def features_drawn(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return n_features if max_features is None else max(1, int(max_features * n_features))


class _Forest(Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest on X and y. A row of weight 0 is left out."""
        layout, training, classes = self._read_training(X, y, sample_weight)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{name} is only available if bootstrap=True.")
        rows = training.n_present
        settings = self.get_params(deep=False) | {
            "min_samples_split": _params.count_or_share(self.min_samples_split, rows),
            "min_samples_leaf": _params.count_or_share(self.min_samples_leaf, rows),
            "max_features": features_drawn(self.max_features, layout.n_features),
            "max_samples": self._draws(training),
            "oob_score": bool(self.oob_score),
            "seed": _params.draw_seed(self.random_state),
        }
        model, out_of_bag = _core.fit_forest(training, settings, thread_count(self.n_jobs))
        fitted: dict[str, Any] = {"n_outputs_": 1}
        if classes:
            fitted |= {"classes_": classes[0], "n_classes_": len(classes[0])}
        if out_of_bag is not None:
            fitted |= self._score_out_of_bag(out_of_bag, training)
        self._adopt(model, layout, **fitted)
        return self

    def _draws(self, training: Training) -> int | None:
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            return None if self.max_samples is None else int(self.max_samples)
        total = len(training.y) if training.weights is None else training.weights.sum()
        return max(1, int(min(self.max_samples * total, 2**62)))

    def _score_out_of_bag(self, predicted: Array, training: Training) -> dict[str, Any]:
        scored = ~np.isnan(predicted[:, 0])
        if not scored.all():
            warnings.warn("Some inputs do not have OOB scores.", UserWarning, stacklevel=3)
        if training.weights is not None:
            scored &= training.weights > 0
        if training.n_classes:
            name, metric, guess = "oob_decision_function_", accuracy_score, predicted.argmax(axis=1)
        else:
            predicted = predicted[:, 0]
            name, metric, guess = "oob_prediction_", r2_score, predicted
        metric = self.oob_score if callable(self.oob_score) else metric
        return {name: predicted, "oob_score_": metric(training.y[scored, 0], guess[scored])}


class RandomForestClassifier(ClassifierMixin, _Forest):
    _rules: ClassVar = {**_RULES, "class_weight": [DICT, one_of("balanced"), NONE]}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        max_samples: float | None = None,
        categorical_features: Any = None,
    ) -> None:
        self._store(locals())

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        best = self._predict(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels


class RandomForestRegressor(RegressorMixin, _Forest):
    _rules: ClassVar = _RULES

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        max_samples: float | None = None,
        categorical_features: Any = None,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any) -> Array:
        return self._predict(X)[:, 0]
