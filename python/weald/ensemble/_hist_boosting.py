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
        """Boost trees on X and y. A row of weight 0 is left out."""
        layout, training, classes = self._read_training(X, y, sample_weight)
        stops = (
            training.n_present > 10_000 if self.early_stopping == "auto" else self.early_stopping
        )
        fitted: dict[str, Any] = {"do_early_stopping_": bool(stops), "n_trees_per_iteration_": 1}
        if classes:
            training, present = training.without_absent_classes()
            trees = 1 if len(present) <= 2 else len(present)
            fitted |= {"classes_": classes[0], "_present": present, "n_trees_per_iteration_": trees}
        settings = self.get_params(deep=False) | {
            "early_stopping": bool(stops),
            "seed": _params.draw_seed(self.random_state),
        }
        model, train, validation = _core.fit_boosting(training, settings, thread_count(self.n_jobs))
        self._adopt(
            model,
            layout,
            n_iter_=model.n_trees // fitted["n_trees_per_iteration_"],
            train_score_=np.array(train),
            validation_score_=np.array(validation),
            **fitted,
        )
        return self


class HistGradientBoostingClassifier(ClassifierMixin, _HistBoosting):
    """Gradient boosting on histograms, for classes. Parameters are as in scikit-learn."""

    _rules: ClassVar = {**_RULES, "class_weight": [DICT, one_of("balanced"), NONE]}

    def __init__(
        self,
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        random_state: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _class_sizes(self, weights: Array | None) -> Array | None:
        return None if weights is None else weights > 0

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        present = self._predict(X)
        if present.shape[1] == len(self.classes_):
            return present
        probabilities = np.zeros((len(present), len(self.classes_)))
        probabilities[:, self._present] = present
        return probabilities

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        best = self._predict(X).argmax(axis=1)
        labels: Array = self.classes_[self._present[best]]
        return labels


class HistGradientBoostingRegressor(RegressorMixin, _HistBoosting):
    """Gradient boosting on histograms, for numbers. Parameters are as in scikit-learn."""

    _rules: ClassVar = _RULES

    def __init__(
        self,
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        early_stopping: bool | str = "auto",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any) -> Array:
        """The predicted value."""
        return self._predict(X)[:, 0]
