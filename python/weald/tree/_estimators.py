"""Decision trees and extremely randomised trees."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch, metadata_routing

from .. import _core, _outputs, _params
from .._base import Estimator, warn_of_unseen
from .._input import Array, Layout
from .._params import DICT, LIST, NONE, one_of
from . import _growth
from ._structure import Tree

_RULES: _params.Rules = {**_params.COMMON, "splitter": [one_of("best", "random")]}
_NOT_METADATA = {"check_input": metadata_routing.UNUSED}


class BaseTree(Estimator):
    """scikit-learn's `check_input=False` only saves time. Here input is always checked."""

    _multi_output: ClassVar = True
    _warns_of_column: ClassVar = False
    __metadata_request__fit = _NOT_METADATA
    __metadata_request__predict = _NOT_METADATA

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on X and y. A row of weight 0 is left out."""
        data = self._read(X, y, sample_weight)
        growth = _growth.growth_settings(self.__dict__, data, self.splitter)
        settings = _growth.forest_settings(growth, _params.draw_seed(self.random_state))
        model, _, _ = _core.fit_forest(data.training, settings, None, False, self._threads(), None)
        return self._become(model, data.layout, data.classes)

    def _become(self, model: _core.Model, layout: Layout, classes: list[Array]) -> Self:
        max_features = _growth.features_drawn(self.max_features, layout.n_features)
        n_outputs = len(classes or model.baseline)
        self._adopt(model, layout, classes, n_outputs_=n_outputs, max_features_=max_features)
        return self

    @property
    def tree_(self) -> Tree:
        def make() -> Tree:
            n_classes = list(map(len, self._classes)) or [1] * self.n_outputs_
            return Tree(self._model, self._layout, n_classes)

        return self._on_demand("tree", make)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity."""
        return self._importances()

    def get_depth(self) -> int:
        """The most splits on the way to any leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The node number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix that marks the nodes that each row passes through."""
        return self.tree_.paths_to(self.apply(X))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The `ccp_alphas` at which a full tree loses a branch, and the `impurities` then."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = whole._model.pruning_path()
        return Bunch(ccp_alphas=np.array(alphas), impurities=np.array(impurities))

    def prune(self, X_val: Any, y_val: Any, sample_weight: Any = None) -> Self:
        """Reduced-error pruning, in place.

        A branch becomes a leaf unless it predicts these rows better than that leaf would, by
        misclassified weight or, in regression, by the criterion's error.
        """
        self._check_fitted()
        data = self._read_like(self._layout, self._classes, X_val, y_val, sample_weight)
        model, unseen = self._model.pruned_on(data.training, self._threads())
        warn_of_unseen(unseen)
        return self._become(model, self._layout, self._classes)


class _TreeClassifier(ClassifierMixin, BaseTree):
    _rules: ClassVar = {
        **_RULES,
        **_growth.CLASSIFIER_RULES,
        "class_weight": [DICT, LIST, one_of("balanced"), NONE],
    }
    __metadata_request__predict_proba = _NOT_METADATA

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The heaviest class of each row's leaf."""
        return _outputs.labels(self._predict(X), self._classes)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's share of each row's leaf, in the order of `classes_`."""
        return _outputs.probabilities(self._predict(X), self._classes)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _TreeRegressor(RegressorMixin, BaseTree):
    _rules: ClassVar = {**_RULES, **_growth.REGRESSOR_RULES}

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The value of each row's leaf."""
        return _outputs.values(self._predict(X))


class DecisionTreeClassifier(_TreeClassifier):
    """An exact decision tree for classes.

    Parameters are scikit-learn's, with `n_jobs`, and `criterion="error"` for weighted
    misclassification.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(_TreeRegressor):
    """An exact decision tree for numbers. Parameters are scikit-learn's, with `n_jobs`."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A tree for classes that tries one random threshold for each feature."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A tree for numbers that tries one random threshold for each feature."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
