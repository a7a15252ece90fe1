"""Friedman's gradient boosting, on exact regression trees."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .. import _core, _params
from .._input import Array, Training
from .._params import DICT, NONE, integer, one_of, real, with_methods
from ..tree import DecisionTreeRegressor, _growth
from . import _boosting
from ._boosting_regressor import BoostingRegressor
from ._hooks import take_rows
from ._members import Indexable, members, templates

_RULES: _params.Rules = {
    **_boosting.RULES,
    **_growth.SIZE_RULES,
    "learning_rate": [real("[0, inf)")],
    "n_estimators": [_params.TREES],
    "criterion": [one_of("deprecated", "squared_error", "friedman_mse")],
    "validation_fraction": [real("(0, 1)")],
    "n_iter_no_change": [integer(1), NONE],
}


class _ClassicBoosting(Indexable, _boosting.Boosting):
    #: The fitted `init` estimator, if it is one.
    _init: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Any = None) -> Self:
        """Boost trees on X and y. A row of weight 0 is left out.

        `monitor(round, estimator, locals)` is called after each round, and stops the fit by
        returning True.
        """
        data = self._read(X, y, sample_weight)
        if self.criterion != "deprecated":
            message = (
                "The parameter `criterion` is deprecated, as in scikit-learn, and has no effect."
            )
            warnings.warn(message, FutureWarning, stacklevel=2)
        training, present = self._without_absent(data)
        width = _boosting.raw_width(training.n_classes)
        template = DecisionTreeRegressor(
            **{name: getattr(self, name) for name in _growth.SIZE_RULES}
        )
        growth = _growth.growth_settings(template.get_params(), data, "best")
        settings: dict[str, Any] = {
            "rounds": self.n_estimators,
            "trees": growth,
            "early_stopping": None,
            "seed": self._draw_seed(),
        }
        if self.n_iter_no_change is not None:
            tol = self.tol / self._loss_factor(width)
            settings["early_stopping"] = (
                float(self.validation_fraction),
                self.n_iter_no_change,
                tol,
            )
        init = self._init if self._continues() else self._fit_init(X, training, settings["seed"])
        if self.init is not None:
            settings["baseline"] = [0.0] * width
        if init is not None:
            training = training._replace(offset=self._raw_from(init, X))
        fitted = {
            "_present": present,
            "_init": init,
            "_templates": templates(self, template, self.n_estimators * width),
            "max_features_": growth["max_features"],
        }
        self._boost(data, [training], settings, fitted, [], monitor)
        return self

    def _fit_init(self, X: Any, training: Training, seed: int) -> Any:
        if self.init is None or isinstance(self.init, str):
            return None
        init, y, weights = clone(self.init, safe=False), training.y[:, 0], training.weights
        if self.n_iter_no_change is not None:
            rows = np.array(_core.training_rows(training, self.validation_fraction, seed))
            X, y, weights = take_rows(X, rows), y[rows], None if weights is None else weights[rows]
        if weights is None:
            init.fit(X, y)
        elif has_fit_parameter(init, "sample_weight"):
            init.fit(X, y, sample_weight=weights)
        else:
            raise ValueError(
                f"The initial estimator {type(init).__name__} does not support sample weights."
            )
        return init

    def _raw_from(self, init: Any, X: Any) -> Array:
        raise NotImplementedError

    def _start(self, X: Any) -> Array | None:
        return None if self._init is None else self._raw_from(self._init, X)

    def _loss_factor(self, width: int) -> int:
        """scikit-learn reports mean squared error and binomial deviance, not their halves."""
        return 2 if width == 1 and self.loss in ("squared_error", "log_loss") else 1

    def _attributes(self, rounds: int, width: int, history: tuple[Any, Any, Any]) -> dict[str, Any]:
        factor = self._loss_factor(width)
        train, _, out_of_bag = (-factor * np.array(scores) for scores in history)
        attributes = {"n_estimators_": rounds, "train_score_": train[1:]}
        if len(out_of_bag) > 1 and not callable(self.loss):
            # A warm start may have subsampled only some of the rounds.
            others = rounds + 1 - len(out_of_bag)
            padding = (others, 0) if self.subsample < 1 else (0, others)
            attributes["oob_scores_"] = np.pad(out_of_bag[1:], padding)
            attributes["oob_improvement_"] = np.pad(-np.diff(out_of_bag), padding)
            attributes["oob_score_"] = out_of_bag[-1]
        return attributes

    @property
    def estimators_(self) -> Array:
        """The trees, by round and class. Their values are before the learning rate."""

        def make() -> Array:
            trees = np.fromiter(members(self, []), object)
            trees.flags.writeable = False
            return trees.reshape(-1, self.n_trees_per_iteration_)

        return self._on_demand("estimators", make)

    @property
    def init_(self) -> Any:
        """The estimator that gives the first predictions, or "zero"."""
        self._check_fitted()
        if self.init is not None:
            return self.init if self._init is None else self._init
        from sklearn.dummy import DummyClassifier, DummyRegressor

        start = self._model.respond(np.array([self._model.baseline]))[0]
        if not self._classes:
            return DummyRegressor().fit([[0]], start)
        classes = np.arange(len(start))
        return DummyClassifier().fit(classes[:, None], classes, sample_weight=start)


class GradientBoostingClassifier(_boosting.BoostingClassifier, _ClassicBoosting):
    """Classic gradient boosting for classes, with scikit-learn's parameters and answers.

    `loss` may also be a callable `loss(y, raw) -> (gradient, hessian)`.
    """

    _rules: ClassVar = {
        **_RULES,
        **_boosting.CLASSIFIER_RULES,
        "init": [with_methods("fit", "predict_proba"), one_of("zero"), NONE],
        "class_weight": [DICT, one_of("balanced"), NONE],
    }

    def __init__(
        self,
        *,
        loss: Any = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        max_depth: int | None = 3,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        init: Any = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())

    def _raw_from(self, init: Any, X: Any) -> Array:
        tiny = np.finfo(float).eps
        logs = np.log(np.clip(init.predict_proba(X), tiny, 1 - tiny), dtype=float, order="C")
        if logs.shape[1] == 2:
            return np.asarray(np.diff(logs) / (2 if self.loss == "exponential" else 1))
        centred: Array = logs - logs.mean(axis=1, keepdims=True)
        return centred

    def apply(self, X: Any) -> Array:
        """The node number of each row's leaf, by round and class."""
        leaves = self._predict(X, "leaves")
        return leaves.reshape(len(leaves), -1, self.n_trees_per_iteration_)


class GradientBoostingRegressor(BoostingRegressor, _ClassicBoosting):
    """Classic gradient boosting for numbers, with scikit-learn's parameters and answers.

    `loss` may also be "poisson", "gamma", "tweedie" of `tweedie_power`, or a callable
    `loss(y, raw) -> (gradient, hessian)`.
    """

    _rules: ClassVar = {
        **_RULES,
        **_boosting.REGRESSOR_RULES,
        "alpha": [real("(0, 1)")],
        "init": [with_methods("fit", "predict"), one_of("zero"), NONE],
    }

    def __init__(
        self,
        *,
        loss: Any = "squared_error",
        alpha: float = 0.9,
        tweedie_power: float = 1.5,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        max_depth: int | None = 3,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        init: Any = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _loss_parameter(self) -> float:
        return float(self.tweedie_power if self.loss == "tweedie" else self.alpha)

    def _raw_from(self, init: Any, X: Any) -> Array:
        predicted = np.array(init.predict(X), dtype=float).reshape(-1, 1)
        if self.loss not in _boosting.POSITIVE_LOSSES:
            return predicted
        if predicted.min() <= 0:
            raise ValueError(f"With loss={self.loss!r}, init must predict positive values.")
        return np.asarray(np.log(predicted))

    def apply(self, X: Any) -> Array:
        """The node number of each row's leaf in each tree."""
        return self._predict(X, "leaves")
