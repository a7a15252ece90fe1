"""AdaBoost: SAMME for classes and R2 for numbers. Parameters are scikit-learn's."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _core, _outputs, _params, tree
from .._input import Array
from .._params import DICT, NONE, one_of, real, with_methods
from .._progress import progress_bar
from ..tree._growth import growth_settings
from ._intervals import Intervals, categorical_of, fingerprint, remembered
from ._members import Members, OverEstimator, delegated, members

_RULES: _params.Rules = {
    **_params.COMMON,
    "estimator": [with_methods("fit", "predict"), NONE],
    "n_estimators": [_params.TREES],
    "learning_rate": [real("(0, inf)")],
    "verbose": _params.VERBOSE,
}


class _AdaBoost(OverEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each estimator in turn, with more weight on the rows that earlier ones missed."""
        base = self._tree()
        if base is None:
            return self._fit_delegate(X, y, sample_weight=sample_weight)
        data, class_weights = self._read_for(base, X, y, sample_weight)
        training, seed, present = data.training, _params.draw_seed(self.random_state), None
        if data.classes:
            present = training.present_classes()
            training = training.among(present)
            class_weights = class_weights is not False and class_weights[present]
        settings = {
            "n_estimators": self.n_estimators,
            "learning_rate": self.learning_rate,
            "growth": growth_settings(base.get_params(), data, base.splitter),
            "class_weights": class_weights,
            "loss": getattr(self, "loss", ""),
            "seed": seed,
        }
        with progress_bar(self, self.n_estimators) as progress:
            model, weights, errors = _core.fit_adaboost(
                training, settings, self._threads(), progress
            )
        unused = (0, self.n_estimators - len(weights))
        self._adopt(
            model,
            data.layout,
            data.classes,
            estimator_=self._base(),
            estimator_weights_=np.pad(weights, unused),
            estimator_errors_=np.pad(errors, unused, constant_values=1),
            _templates=[base] * len(weights),
            _present=present,
            _seed=seed,
            _trained_on=remembered(self, fingerprint(training, categorical_of(model))),
        )
        return self

    @property
    @delegated
    def estimators_(self) -> Members:
        """The fitted estimators. There are fewer than `n_estimators` if boosting had to stop."""

        def make() -> Members:
            return members(self, [each[self._present] for each in self._classes])

        return self._on_demand("estimators", make)

    @property
    @delegated
    def feature_importances_(self) -> Array:
        """The trees' importances, weighted by `estimator_weights_`."""
        self._check_fitted()
        return self._importances(self.estimator_weights_.tolist())

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if isinstance(self, ClassifierMixin) else r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)


class AdaBoostClassifier(ClassifierMixin, _AdaBoost):
    """SAMME. Trees run natively, and other estimators through scikit-learn.

    With two classes and `DecisionTreeClassifier(max_depth=1, criterion="error")` it is the
    textbook algorithm, and `estimator_weights_` is twice the textbook's alpha.

    `class_weight` multiplies the rows' first weights. With it, each leaf of the default stump
    needs a millionth of the weight.
    """

    _rules: ClassVar = {**_RULES, "class_weight": [DICT, one_of("balanced"), NONE]}
    _default_tree: ClassVar = partial(tree.DecisionTreeClassifier, max_depth=1)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())

    def _base(self) -> Any:
        if self.estimator is not None or self.class_weight is None:
            return super()._base()
        # A leaf of a class that weighs next to nothing would otherwise share the largest vote.
        return super()._base().set_params(min_weight_fraction_leaf=1e-6)

    def _staged_votes(self, X: Any) -> Iterator[Array]:
        self._check_fitted()
        shares = np.cumsum(self.estimator_weights_) / self.estimator_weights_.sum()
        votes: Any = 0.0
        for added, share in zip(
            self._stages(X, 1, len(self._model.baseline)), shares, strict=False
        ):
            votes = votes + added
            yield np.ascontiguousarray(votes / share)

    def _whole(self, probabilities: Array) -> Array:
        return _outputs.with_absent(probabilities, self._present, self.n_classes_, 0.0)

    @delegated
    def decision_function(self, X: Any) -> Array:
        """The weighted vote: one column for two classes, and otherwise one for each."""
        return _outputs.decisions(self._predict(X, "predict_raw"), self._present, self.n_classes_)

    @delegated
    def predict(self, X: Any) -> Array:
        """The class that wins the weighted vote."""
        return _outputs.labels(self.predict_proba(X), self._classes)

    @delegated
    def predict_proba(self, X: Any) -> Array:
        """The softmax of the vote, in the order of `classes_`."""
        return self._whole(self._predict(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X))

    @delegated
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        for votes in self._staged_votes(X):
            yield _outputs.decisions(votes, self._present, self.n_classes_)

    @delegated
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        for votes in self._staged_votes(X):
            yield self._whole(self._model.respond(votes))

    @delegated
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        for probabilities in self.staged_predict_proba(X):
            yield _outputs.labels(probabilities, self._classes)


class AdaBoostRegressor(RegressorMixin, _AdaBoost, Intervals):
    """AdaBoost.R2. Trees run natively, and other estimators through scikit-learn."""

    _rules: ClassVar = {**_RULES, "loss": [one_of("linear", "square", "exponential")]}
    _default_tree: ClassVar = partial(tree.DecisionTreeRegressor, max_depth=3)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @delegated
    def predict(self, X: Any) -> Array:
        """The weighted median of the estimators' predictions."""
        return self._predict(X)[:, 0]

    @delegated
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        each = self._predict(X, "predict_raw")
        for rounds in range(1, each.shape[1] + 1):
            yield self._model.respond(np.ascontiguousarray(each[:, :rounds]))[:, 0]
