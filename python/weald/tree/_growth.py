"""The parameters by which a tree grows, which trees, forests and classic boosting share."""

import math
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from .._base import Data
from .._params import ARRAY, DICT, NONE, Rules, count_or_share, integer, one_of, real

SIZE_RULES: Rules = {
    "max_depth": [integer(1), NONE],
    "min_samples_split": [integer(2), real("(0, 1]", ints=False)],
    "min_samples_leaf": [integer(1), real("(0, 1)", ints=False)],
    "min_weight_fraction_leaf": [real("[0, 0.5]")],
    "max_features": [integer(1), real("(0, 1]", ints=False), one_of("sqrt", "log2"), NONE],
    "max_leaf_nodes": [integer(2), NONE],
    "min_impurity_decrease": [real("[0, inf)")],
    "ccp_alpha": [real("[0, inf)")],
}
CLASSIFIER_RULES: Rules = {
    **SIZE_RULES,
    "criterion": [one_of("gini", "entropy", "log_loss", "error")],
    "monotonic_cst": [ARRAY, DICT, NONE],
}
REGRESSOR_RULES: Rules = {
    **CLASSIFIER_RULES,
    "criterion": [one_of("squared_error", "absolute_error", "poisson", "friedman_mse")],
}


def features_drawn(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return n_features if max_features is None else max(1, int(max_features * n_features))


def growth_settings(
    params: Mapping[str, Any], data: Data, thresholds: str, n_features: int | None = None
) -> dict[str, Any]:
    """`thresholds` is "best", "random" or "spread". Each tree sees `n_features`, or all."""
    if params["criterion"] == "friedman_mse":
        warnings.warn(
            'Value `"friedman_mse"` for `criterion` is deprecated, as in scikit-learn. '
            'It means "squared_error".',
            FutureWarning,
            stacklevel=4,
        )
    rows = data.training.n_present
    return {name: params[name] for name in SIZE_RULES} | {
        "criterion": params["criterion"],
        "thresholds": thresholds,
        "min_samples_split": count_or_share(params["min_samples_split"], rows),
        "min_samples_leaf": count_or_share(params["min_samples_leaf"], rows),
        "max_features": features_drawn(
            params["max_features"], n_features or data.layout.n_features
        ),
        "monotonic_cst": data.layout.signs(params.get("monotonic_cst")),
    }


def forest_settings(growth: dict[str, Any], seed: int, **others: Any) -> dict[str, Any]:
    """The engine's settings for one tree on all rows and features, with any `others` instead."""
    sampling = {"bootstrap": False, "max_samples": None, "subspace": None, "class_weights": False}
    return (
        {"n_estimators": 1, "growth": growth, "seed": seed, "earlier_seeds": []} | sampling | others
    )
