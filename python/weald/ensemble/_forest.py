"""Random forests and extremely randomised trees. Parameters are scikit-learn's."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _core, _outputs, _params, tree
from .._base import Data, warn_of_unseen
from .._input import Array, targets
from .._params import BOOL, DICT, LIST, NONE, integer, one_of, real
from ..tree import _growth
from . import _averaging
from ._intervals import list_of
from ._members import Indexable, Members, members
from ._resampling import resampling

_RULES: _params.Rules = {
    **_averaging.RULES,
    "max_samples": [integer(1), real("(0, inf)", ints=False), NONE],
}
_SHARES = list_of(real("[0, 1]"))


class _Forest(Indexable, _averaging.Averaging):
    _multi_output: ClassVar = True
    _balances_weights: ClassVar = True
    _member: ClassVar[Any]
    _thresholds: ClassVar[str]

    # A splitter's groups reach the forest only if it asks for them.
    __metadata_request__fit: ClassVar = {"groups": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forest on X and y. A row of weight 0 is left out.

        Given each row's group, trees draw whole groups, and `max_samples` counts groups.
        """
        data = self._read(X, y, sample_weight)
        self._check_sampling()
        growth = _growth.growth_settings(self.__dict__, data, self._thresholds)
        self._grow(data, growth, self._sampling(data, groups), self.estimator)
        return self

    def _check_sampling(self) -> None:
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        super()._check_sampling()

    def _sampling(self, data: Data, groups: Any = None) -> dict[str, Any]:
        return {
            "resampling": resampling(data, self.bootstrap, groups, self.max_samples),
            "class_weights": self._weights_in_each_tree(data, groups is not None),
        }

    def _keep(
        self, model: _core.Model, data: Data, settings: dict[str, Any], template: Any, **fitted: Any
    ) -> None:
        fitted |= {"estimator_": template, "n_outputs_": data.training.y.shape[1]}
        super()._keep(model, data, settings, template, **fitted)

    @property
    def estimator(self) -> Any:
        """An unfitted tree with this forest's parameters."""
        return self._member(**{name: getattr(self, name) for name in _growth.CLASSIFIER_RULES})

    def _balances_each_tree(self) -> bool:
        given = super()._class_weight()
        if self.bootstrap == "balanced":
            return isinstance(given, str)
        return bool(self.bootstrap) and given == "balanced_subsample"

    def _class_weight(self) -> Any:
        return None if self._balances_each_tree() else super()._class_weight()

    def _weights_in_each_tree(self, data: Data, by_groups: bool) -> Any:
        """Each class's weight after the draw, or whether to even the classes out then."""
        given = self._class_weight()
        if self.bootstrap != "balanced":
            return self._balances_each_tree()
        # Whole groups seldom even out the rows, so weights do the rest.
        if by_groups or given is None:
            return by_groups or self._balances_each_tree()
        # Drawing within a class cancels the weight that its rows were given.
        single = given[0] if isinstance(given, list) else given
        return targets.weigh_classes(single, data.training.y[:, 0], data.classes[0], None)

    @property
    def estimators_(self) -> Members:
        """The trees. As in scikit-learn, a classifier's predict indices into `classes_`."""

        def make() -> Members:
            indices = [np.arange(len(each), dtype=float) for each in self._classes]
            return members(self, indices)

        return self._on_demand("estimators", make)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        return self._samples()

    @property
    def feature_importances_(self) -> Array:
        """The mean over trees of each feature's share of the fall in impurity."""
        self._check_fitted()
        return self._importances([1.0] * self._model.n_trees)

    def apply(self, X: Any) -> Array:
        """The node number of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of the nodes each row passes, and where each tree's columns start."""
        by_tree = zip(self.estimators_, self.apply(X).T, strict=True)
        paths = [member.tree_.paths_to(leaves) for member, leaves in by_tree]
        return scipy.sparse.hstack(paths).tocsr(), np.cumsum([0, *(p.shape[1] for p in paths)])


class _ForestClassifier(ClassifierMixin, _Forest):
    _rules: ClassVar = {
        **_RULES,
        **_growth.CLASSIFIER_RULES,
        "bootstrap": [BOOL, one_of("balanced")],
        "class_weight": [DICT, LIST, one_of("balanced", "balanced_subsample"), NONE],
    }

    def predict(self, X: Any) -> Array:
        """The class of highest mean probability."""
        return _outputs.labels(self._predict(X), self._classes)

    def predict_proba(self, X: Any) -> Any:
        """The trees' mean probability for each class, in the order of `classes_`."""
        return _outputs.probabilities(self._predict(X), self._classes)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _ForestRegressor(RegressorMixin, _Forest, _averaging.AveragingRegressor):
    _rules: ClassVar = {**_RULES, **_growth.REGRESSOR_RULES, "quantiles": [BOOL]}
    _leaf_rows: _core.QuantileForest | None

    def predict(self, X: Any) -> Array:
        """The trees' mean prediction."""
        return _outputs.values(self._predict(X))

    def predict_quantiles(self, X: Any, q: Any) -> Array:
        """Quantiles of y for each row, by Meinshausen's method. It needs `quantiles=True`.

        The shape is (rows,) for one q from 0 to 1, and (rows, len(q)) for a list. Several outputs
        add an axis after the rows.
        """
        self._check_fitted()
        if self._leaf_rows is None:
            raise ValueError(
                "predict_quantiles needs the training targets of each leaf, which this forest did "
                "not keep. Set quantiles=True and fit again."
            )
        _params.check("predict_quantiles", {"q": q}, {"q": [real("[0, 1]"), _SHARES]})
        table = self._table(X)
        values, unseen = self._leaf_rows.predict(
            self._model, table, np.ravel(q).tolist(), self._threads_for(table)
        )
        warn_of_unseen(unseen, stacklevel=3)
        outputs = (self.n_outputs_,) if self.n_outputs_ > 1 else ()
        return values.reshape(len(values), *outputs, *np.shape(q))


class RandomForestClassifier(_ForestClassifier):
    """A random forest for classes.

    With `bootstrap="balanced"`, each tree draws as many rows from every class as the rarest has.
    """

    _member: ClassVar = tree.DecisionTreeClassifier
    _thresholds: ClassVar = "spread"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool | str = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class RandomForestRegressor(_ForestRegressor):
    """A random forest for numbers.

    `predict_interval` works after any fit with a bootstrap. `quantiles=True` keeps the training
    targets of each leaf, for `predict_quantiles`.
    """

    _member: ClassVar = tree.DecisionTreeRegressor
    _thresholds: ClassVar = "spread"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        quantiles: bool = False,
    ) -> None:
        self._store(locals())


class ExtraTreesClassifier(_ForestClassifier):
    """A forest for classes whose trees try one random threshold for each feature."""

    _member: ClassVar = tree.ExtraTreeClassifier
    _thresholds: ClassVar = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool | str = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class ExtraTreesRegressor(_ForestRegressor):
    """A forest for numbers whose trees try one random threshold for each feature."""

    _member: ClassVar = tree.ExtraTreeRegressor
    _thresholds: ClassVar = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        monotonic_cst: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        quantiles: bool = False,
    ) -> None:
        self._store(locals())
