"""What every estimator shares: reading input, holding the fitted model and predicting."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError

from . import _core, _params
from ._input import Layout, Training, class_weights, read_labels, read_values, read_weights
from ._input.column import Array
from ._threads import thread_count


class Estimator(BaseEstimator):
    """A fit changes the estimator only in its last step, so one that fails changes nothing."""

    _rules: ClassVar[_params.Rules]
    _model: _core.Model
    _layout: Layout
    categorical_features: Any
    n_jobs: int | None

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update(
            {k: v for k, v in parameters.items() if k not in ("self", "__class__")}
        )

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Layout, Training, list[Array]]:
        """Check the parameters and the data. The list holds each output's classes."""
        _params.check(self, self._rules)
        layout, table = Layout.learn(X)
        rows, declared = table.shape[0], self.categorical_features
        classes: list[Array] = []
        if is_classifier(self):
            y, classes = read_labels(y, rows, multi_output=False)
        else:
            y = read_values(y, rows, multi_output=False)
        weights = read_weights(sample_weight, rows)
        if getattr(self, "class_weight", None) is not None:
            by_class = class_weights(
                self.class_weight, y[:, 0], classes[0], self._class_sizes(weights)
            )
            weights = by_class if weights is None else weights * by_class
        declared = () if declared is None or isinstance(declared, str) else declared
        categorical = layout.positions(declared, "categorical_features")
        return (
            layout,
            Training(table, y, [len(each) for each in classes], weights, categorical),
            classes,
        )

    def _class_sizes(self, weights: Array | None) -> Array | None:
        """What each row adds to its class's size when classes are balanced."""
        return weights

    def _adopt(self, model: _core.Model, layout: Layout, **fitted: Any) -> None:
        """Replace all that an earlier fit left."""
        fitted |= {
            "_model": model,
            "_layout": layout,
            "n_features_in_": layout.n_features,
            "feature_types_": layout.feature_types(model.categorical()),
        }
        if layout.names is not None:
            fitted["feature_names_in_"] = np.array(layout.names, dtype=object)
        stale = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
        for name in stale:
            delattr(self, name)
        self.__dict__.update(fitted)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _predict(self, X: Any, raw: bool = False) -> Array:
        self._check_fitted()
        table = self._layout.read(X, type(self).__name__)
        threads = 1 if table.shape[0] == 1 else thread_count(self.n_jobs)
        predicted, unseen = self._model.predict(table, raw, threads)
        if unseen:
            warnings.warn(" ".join(unseen), UserWarning, stacklevel=3)
        return predicted

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags
