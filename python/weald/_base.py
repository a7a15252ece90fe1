"""What every estimator shares: reading input, holding the fitted model and predicting."""

import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from . import _core, _glossary, _params, _saving
from ._input import Array, Layout, Table, Training, targets
from ._threads import thread_count

T = TypeVar("T")

#: Staged predictions fetch about this many values from the engine at a time.
_STAGED_VALUES = 1 << 22
#: Private results that not every fit replaces, so that a new one must remove them.
_OPTIONAL = ("_model", "_delegate", "_calibration", "_uncalibrated", "_trained_on", "_leaf_rows")
#: What takes this thread's warnings, where it runs a task for a user who is elsewhere.
RELAY: ContextVar[Callable[[str], None] | None] = ContextVar("relay", default=None)


class Data(NamedTuple):
    layout: Layout
    training: Training
    #: For each output; empty in regression.
    classes: list[Array]


class Schema(Protocol):
    def categorical(self) -> list[tuple[int, bool]]: ...


def warn(message: str, stacklevel: int) -> None:
    if (relay := RELAY.get()) is None:
        warnings.warn(message, UserWarning, stacklevel=stacklevel + 1)
    else:
        relay(message)


def warn_of_unseen(messages: list[str], stacklevel: int = 4) -> None:
    if messages:
        warn(" ".join(messages), stacklevel)


def normalized(importances: Array) -> Array:
    total = importances.sum()
    return importances / total if total > 0 else importances


class Base(BaseEstimator):
    """A fit changes the estimator only in its last step, so one that fails changes nothing."""

    _rules: ClassVar[_params.Rules]
    _multi_output: ClassVar = False
    _warns_of_column: ClassVar = True
    #: Whether "balanced" evens out the classes' sample weights, rather than their rows.
    _balances_weights: ClassVar = False
    _layout: Layout
    _classes: list[Array]
    _cache: dict[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("weald.") and cls.__name__.startswith(_glossary.COVERED):
            cls.__doc__ = _glossary.documented(cls, cls._rules)

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update(
            {k: v for k, v in parameters.items() if k not in ("self", "__class__")}
        )

    def _check_params(self) -> None:
        _params.check(type(self).__name__, self.__dict__, self._rules)

    def _continues(self) -> bool:
        return bool(getattr(self, "warm_start", False)) and "_model" in self.__dict__

    def _read(self, X: Any, y: Any, sample_weight: Any, *, also_categorical: Any = None) -> Data:
        """Check the parameters and the training data."""
        data = self._read_without_class_weights(X, y, sample_weight, also_categorical)
        if self._class_weight() is None:
            return data
        weights = self._weigh(data.training.y, data.classes, data.training.weights)
        return data._replace(training=data.training._replace(weights=weights))

    def _read_without_class_weights(
        self, X: Any, y: Any, sample_weight: Any, also_categorical: Any = None
    ) -> Data:
        self._check_params()
        if self._continues():
            return self._read_like(self._layout, self._classes, X, y, sample_weight)
        layout, table = Layout.learn(X)
        categorical = self._declared(layout, also_categorical)
        return self._read_targets(layout, table, None, y, sample_weight, categorical)

    def _declared(self, layout: Layout, also_categorical: Any = None) -> list[int]:
        """The columns that are categorical, whatever they hold."""
        declared = (self.categorical_features, also_categorical)
        listed = (each for each in declared if not isinstance(each, str | None))
        return [i for each in listed for i in layout.positions(each, "categorical_features")]

    def _weigh(self, labels: Array, classes: list[Array], weights: Array | None) -> Array:
        """Each row's weight times that of its class."""
        sizes = weights if weights is None or self._balances_weights else weights > 0
        each = targets.for_each_output(self._class_weight(), len(classes))
        outputs = zip(each, labels.T, classes, strict=True)
        by_class = [targets.weigh_classes(*output, sizes) for output in outputs]
        return targets.weigh_rows(by_class, labels, weights)

    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    def _read_like(
        self, layout: Layout, classes: list[Array], X: Any, y: Any, sample_weight: Any
    ) -> Data:
        """Read further rows by the columns and classes of earlier ones."""
        table = layout.read(X, type(self).__name__)
        return self._read_targets(layout, table, classes, y, sample_weight, [])

    def _read_targets(
        self,
        layout: Layout,
        table: Table,
        known: list[Array] | None,
        y: Any,
        sample_weight: Any,
        categorical: list[int],
    ) -> Data:
        y, classes = self._read_y(y, table.shape[0], known)
        weights = targets.read_weights(sample_weight, len(y))
        return Data(
            layout, Training(table, y, list(map(len, classes)), weights, categorical), classes
        )

    def _read_y(self, y: Any, rows: int, known: list[Array] | None) -> tuple[Array, list[Array]]:
        y = targets.read_columns(y, rows, self._multi_output, self._warns_of_column)
        if isinstance(self, ClassifierMixin):
            return targets.read_labels(y, known)
        return targets.finite_numbers(y, "y"), []

    def _adopt(self, model: Schema, layout: Layout, classes: list[Array], **fitted: Any) -> None:
        """Replace all that an earlier fit left."""
        categorical, is_categorical = model.categorical(), np.zeros(layout.n_features, bool)
        is_categorical[[feature for feature, _ in categorical]] = True
        fitted |= {
            "_model": model,
            "_layout": layout,
            "_classes": classes,
            "n_features_in_": layout.n_features,
            "feature_types_": layout.feature_types(categorical),
            "is_categorical_": is_categorical if categorical else None,
        }
        if layout.names is not None:
            fitted["feature_names_in_"] = np.array(layout.names, dtype=object)
        if classes:
            counts = np.array(list(map(len, classes)))
            fitted["classes_"] = classes[0] if len(classes) == 1 else classes
            fitted["n_classes_"] = len(classes[0]) if len(classes) == 1 else counts
        self._replace_fit(fitted)

    def _replace_fit(self, fitted: dict[str, Any]) -> None:
        for name in list(self.__dict__):
            if name in _OPTIONAL or (name.endswith("_") and not name.startswith("_")):
                del self.__dict__[name]
        self.__dict__.update(fitted, _cache={})

    def _on_demand(self, name: str, make: Callable[[], T]) -> T:
        """Something made from the model when first asked for, and not pickled."""
        self._check_fitted()
        if name not in self._cache:
            self._cache[name] = make()
        made: T = self._cache[name]
        return made

    def __getstate__(self) -> dict[str, Any]:
        return _saving.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _saving.restore(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **({"_cache": {}} if "_cache" in self.__dict__ else {}))
        return twin

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _threads_for(self, table: Table) -> int:
        return 1 if table.shape[0] == 1 else self._threads()

    def _table(self, X: Any) -> Table:
        self._check_fitted()
        return self._layout.read(X, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__ or "_delegate" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._multi_output
        return tags


class Estimator(Base):
    """One whose `_model` makes the predictions."""

    _model: _core.Model

    def _predict(self, X: Any, method: str = "predict", *arguments: Any) -> Array:
        """Call a method of the model that gives values for each row."""
        self._check_fitted()
        if self.is_categorical_ is None:  # Only levels need integers to be exact.
            X = self._layout.as_floats(X)
        return self._predict_table(self._table(X), method, *arguments)

    def _predict_table(self, table: Table, method: str = "predict", *arguments: Any) -> Array:
        call: Callable[..., tuple[Array, Any]] = getattr(self._model, method)
        predicted, unseen = call(table, self._threads_for(table), *arguments)
        warn_of_unseen(unseen, stacklevel=5)
        return predicted

    def _leaves(self, X: Any) -> Array:
        return self._predict(X, "leaves").astype(np.intp)

    def _stages(self, X: Any, trees_per_stage: int, width: int) -> Iterator[Array]:
        """What each stage adds to each row's `width` raw outputs."""
        table, model = self._table(X), self._model
        step = trees_per_stage * max(1, _STAGED_VALUES // (table.shape[0] * width))
        for start in range(0, model.n_trees, step):
            added, unseen = model.contributions(
                table, self._threads(), start, min(start + step, model.n_trees)
            )
            warn_of_unseen(unseen if start == 0 else [])
            yield from added.reshape(len(added), -1, width).transpose(1, 0, 2)

    def _importances(self, tree_weights: list[float] | None = None) -> Array:
        self._check_fitted()
        return normalized(self._model.importances(tree_weights, self._threads()))
