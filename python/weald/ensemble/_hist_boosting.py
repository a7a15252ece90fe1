"""Gradient boosting on histograms."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .. import _params
from .._base import Data
from .._input import Layout, Training
from .._params import ARRAY, BOOL, CALLABLE, DICT, NONE, instance, integer, one_of, real
from . import _boosting
from ._boosting_regressor import BoostingRegressor
from ._hooks import Scored
from ._intervals import list_of

_RULES: _params.Rules = {
    **_boosting.RULES,
    "learning_rate": [real("(0, inf)")],
    "max_iter": [_params.TREES],
    "max_leaf_nodes": [integer(2), NONE],
    "max_depth": [integer(1), NONE],
    "min_samples_leaf": [integer(1)],
    "min_child_weight": [real("[0, inf)")],
    "min_split_gain": [real("[0, inf)")],
    "l1_regularization": [real("[0, inf)")],
    "l2_regularization": [real("[0, inf)")],
    "max_features": [real("(0, 1]", ints=False)],
    "max_bins": [integer(2, 65535)],
    "monotonic_cst": [ARRAY, DICT, NONE],
    "interaction_cst": [ARRAY, one_of("pairwise", "no_interactions"), NONE],
    "early_stopping": [one_of("auto"), BOOL],
    "scoring": [instance(str, "a str"), CALLABLE, NONE],
    "validation_fraction": [real("(0, 1)", ints=False), integer(1), NONE],
    "n_iter_no_change": [integer(1)],
}


def _interactions(constraints: Any, layout: Layout) -> int | list[list[int]] | None:
    """The most features on a path, or groups of them. Those not listed make one more group."""
    if constraints is None or isinstance(constraints, str):
        return {None: None, "no_interactions": 1, "pairwise": 2}[constraints]
    if not all(map(ARRAY.admits, constraints)):
        raise ValueError(
            f"interaction_cst must be a sequence of tuples or lists, got {constraints!r}."
        )
    groups = [[layout.position(each, "interaction_cst") for each in group] for group in constraints]
    return [*groups, sorted(set(range(layout.n_features)).difference(*groups))]


class HistBoosting(_boosting.Boosting):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Boost trees on X and y. A row of weight 0 is left out.

        `offset` is added to the raw scores and is not part of the model, so pass it to `predict`
        too. Given `X_val` and `y_val`, early stopping is on and judges by those rows.
        """
        data = self._read(X, y, sample_weight)
        training, present = self._without_absent(data)
        offsets = partial(self._read_offsets, data=data, present=present)
        parts = [training._replace(offset=offsets(offset, len(training.y), name="offset"))]
        if any(each is not None for each in (X_val, y_val, sample_weight_val, offset_val)):
            if (offset is None) != (offset_val is None):
                raise ValueError("With X_val, give both offset and offset_val, or neither.")
            validation = self._read_validation(data, X_val, y_val, sample_weight_val)
            if present is not None and len(present) < len(data.classes[0]):
                counts = np.isin(validation.y[:, 0], present) * 1.0
                weights = counts if validation.weights is None else counts * validation.weights
                validation = validation._replace(weights=weights).among(present)
            offset_val = offsets(offset_val, len(validation.y), name="offset_val")
            parts.append(validation._replace(offset=offset_val))
        stops = len(parts) > 1 or self._stops_early(training.n_present)
        judges = []
        if stops and self.scoring != "loss":
            from sklearn.metrics import check_scoring

            scorer = check_scoring(self, self.scoring)
            labels = data.classes[0][present] if data.classes else None
            judges = [
                Scored(scorer, X, parts[0], labels, True),
                Scored(scorer, X if X_val is None else X_val, parts[-1], labels, False),
            ]
        fitted = {"_present": present, "do_early_stopping_": stops}
        self._boost(data, parts, self._own_settings(data.layout, stops), fitted, judges)
        return self

    def _stops_early(self, rows: int) -> bool:
        return rows > 10_000 if self.early_stopping == "auto" else bool(self.early_stopping)

    def _own_settings(self, layout: Layout, stops: bool) -> dict[str, Any]:
        trees = {name: getattr(self, name) for name in _RULES} | {
            "monotonic_cst": layout.signs(self.monotonic_cst),
            "interaction_cst": _interactions(self.interaction_cst, layout),
        }
        stopping = (self.validation_fraction, self.n_iter_no_change, self.tol) if stops else None
        return {
            "rounds": self.max_iter,
            "trees": trees,
            "early_stopping": stopping,
            "seed": self._draw_seed(),
        }

    def _read_offsets(self, offset: Any, rows: int, name: str, data: Data, present: Any) -> Any:
        read = _boosting.read_offsets(offset, rows, data.classes, present, name)
        copies = len(self._quantiles())
        return read if read is None or copies < 2 else read.repeat(copies, axis=1)

    def get_metadata_routing(self) -> Any:
        """From scikit-learn 1.10 on, a pipeline can pass validation rows without being asked."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    def _read_validation(self, data: Data, X_val: Any, y_val: Any, weights: Any) -> Training:
        if X_val is None or y_val is None:
            given, missing = ("y_val", "X_val") if X_val is None else ("X_val", "y_val")
            raise ValueError(f"{given} is provided, but {missing} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )
        try:
            return self._read_like(data.layout, data.classes, X_val, y_val, weights).training
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None

    def _attributes(self, rounds: int, width: int, history: tuple[Any, Any, Any]) -> dict[str, Any]:
        train, validation, _ = map(np.array, history)
        return {"n_iter_": rounds, "train_score_": train, "validation_score_": validation}


class HistGradientBoostingClassifier(_boosting.BoostingClassifier, HistBoosting):
    """Gradient boosting on histograms, for classes.

    Parameters are scikit-learn's, with XGBoost's `l1_regularization` (alpha), `min_split_gain`
    (gamma), `min_child_weight` and `subsample`. `loss` may also be "exponential", or a callable
    `loss(y, raw) -> (gradient, hessian)`.
    """

    _rules: ClassVar = {
        **_RULES,
        **_boosting.CLASSIFIER_RULES,
        "class_weight": [DICT, one_of("balanced"), NONE],
    }

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        min_child_weight: float = 0.0,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())


class HistGradientBoostingRegressor(BoostingRegressor, HistBoosting):
    """Gradient boosting on histograms, for numbers.

    Parameters are scikit-learn's, with XGBoost's `l1_regularization` (alpha), `min_split_gain`
    (gamma), `min_child_weight` and `subsample`. `loss` may also be "tweedie" of `tweedie_power`,
    "huber", which turns linear at the `quantile` (0.9) of the errors, or a callable
    `loss(y, raw) -> (gradient, hessian)`. With `loss="quantile"`, `quantile` may be a list:
    `predict` then has a column for each, and they never cross.
    """

    _rules: ClassVar = {
        **_RULES,
        **_boosting.REGRESSOR_RULES,
        "quantile": [real("(0, 1)"), list_of(real("(0, 1)")), NONE],
    }

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | Sequence[float] | None = None,
        tweedie_power: float = 1.5,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        min_child_weight: float = 0.0,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _loss_parameter(self) -> float:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' needs a quantile, such as quantile=0.9.")
        if self._quantiles():
            return 0.0
        return float(self.tweedie_power if self.loss == "tweedie" else self.quantile or 0.9)

    def _quantiles(self) -> list[float]:
        if np.ndim(self.quantile) == 0:
            return []
        quantiles = [float(each) for each in self.quantile]
        if self.loss != "quantile":
            raise ValueError(f"A list of quantiles needs loss='quantile', not {self.loss!r}.")
        if len(set(quantiles)) < len(quantiles):
            raise ValueError(f"quantile is {quantiles}, which has repeats. Give each once.")
        return quantiles

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for a list of quantiles the mean share of their pinball loss that is explained."""
        self._check_fitted()
        if not self._fitted_quantiles:
            return float(super().score(X, y, sample_weight))
        from sklearn.metrics import d2_pinball_score

        columns = zip(self._fitted_quantiles, self.predict(X).T, strict=True)
        score = partial(d2_pinball_score, y, sample_weight=sample_weight)
        return float(np.mean([score(column, alpha=share) for share, column in columns]))
