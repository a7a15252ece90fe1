"""Bagging. Parameters are scikit-learn's."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .. import _core, _outputs, tree
from .._input import Array
from .._params import BOOL, DICT, NONE, integer, one_of, real, with_methods
from ..tree._growth import growth_settings
from . import _averaging
from ._members import Members, OverEstimator, delegated, members


class _Bagging(OverEstimator, _averaging.Averaging):
    _rules: ClassVar = {
        **_averaging.RULES,
        "estimator": [with_methods("fit", "predict"), NONE],
        "max_samples": [integer(1), real("(0, 1]", ints=False), NONE],
        "max_features": [integer(1), real("(0, 1]", ints=False)],
        "bootstrap_features": [BOOL],
    }

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit each estimator to a sample of the rows and features."""
        base = self._tree()
        if base is None:
            return self._fit_delegate(X, y, sample_weight=sample_weight, **fit_params)
        _refuse(fit_params)
        data, class_weights = self._read_for(base, X, y, sample_weight)
        n_features, wanted = data.layout.n_features, self.max_features
        drawn = int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * n_features))
        if drawn > n_features:
            raise ValueError(f"max_features must be <= n_features, but is {drawn} of {n_features}.")
        subspace = (
            (drawn, self.bootstrap_features)
            if drawn < n_features or self.bootstrap_features
            else None
        )
        if self._continues() and subspace != self._settings["subspace"]:
            raise ValueError("max_features and bootstrap_features cannot change in a warm start.")
        growth = growth_settings(base.get_params(), data, base.splitter, drawn)
        sampling = {"subspace": subspace, "class_weights": class_weights}
        self._grow(data, growth, sampling, base, estimator_=self._base())
        return self

    def _features(self) -> list[list[int] | None]:
        self._check_fitted()
        return _core.forest_features(self._settings, self.n_features_in_)

    @property
    @delegated
    def estimators_(self) -> Members:
        """Each takes the columns in its `estimators_features_`, and predicts class indices."""

        def make() -> Members:
            indices = [np.arange(len(each)) for each in self._classes]
            return members(self, indices, self._features())

        return self._on_demand("estimators", make)

    @property
    @delegated
    def estimators_features_(self) -> list[Array]:
        """The features that each estimator was given."""
        return [np.array(own or range(self.n_features_in_)) for own in self._features()]

    @property
    @delegated
    def estimators_samples_(self) -> list[Array]:
        """The rows that each estimator drew, with repeats."""
        return self._samples()

    def get_metadata_routing(self) -> Any:
        """Weights reach the ensemble if either it or its estimator asks for them."""
        own, routed = super().get_metadata_routing(), self._namesake().get_metadata_routing()
        if own.fit.requests["sample_weight"] is not None:
            return own if self._tree() is not None else routed.add_self_request(own)
        return routed


def _refuse(params: dict[str, Any]) -> None:
    if params:
        raise ValueError(f"A tree takes no further arguments, but got {sorted(params)}.")


class BaggingClassifier(ClassifierMixin, _Bagging):
    """Bagging for classes. Trees run natively, and other estimators through scikit-learn."""

    _rules: ClassVar = {**_Bagging._rules, "class_weight": [DICT, one_of("balanced"), NONE]}
    _default_tree: ClassVar = tree.DecisionTreeClassifier
    _balances_weights: ClassVar = True

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())

    @delegated
    def predict(self, X: Any, **params: Any) -> Array:
        """The class of highest mean probability."""
        return _outputs.labels(self.predict_proba(X, **params), self._classes)

    @delegated
    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The mean probability of each class, in the order of `classes_`."""
        _refuse(params)
        return self._predict(X)

    @delegated
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X, **params))

    @available_if(lambda self: hasattr(self._base(), "decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The mean decision function of estimators that have one."""
        self._check_fitted()
        return self._delegate.decision_function(X, **params)


class BaggingRegressor(RegressorMixin, _Bagging, _averaging.AveragingRegressor):
    """Bagging for numbers. Trees run natively, and other estimators through scikit-learn."""

    _default_tree: ClassVar = tree.DecisionTreeRegressor
    _multi_output: ClassVar = True

    @delegated
    def predict(self, X: Any, **params: Any) -> Array:
        """The mean prediction."""
        _refuse(params)
        return _outputs.values(self._predict(X))
