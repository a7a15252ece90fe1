"""Partial dependence, with scikit-learn's parameters, for tables as they are."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .. import _core, _params
from .._base import Base, Estimator
from .._input import Array, Table
from .._input.frames import Frame
from .._input.table import open_table
from .._input.targets import read_weights
from .._params import ARRAY, DICT, NONE, Allowed, integer, one_of, real
from . import _averages, _grid
from ._averages import Curves
from ._curves import PartialDependence
from ._grid import Axis
from ._models import column_names, output_names, quantile_names, raw_units

_MOST_POINTS = 10**7
_SHARE = real("[0, 1]").admits
_RULES: _params.Rules = {
    "categorical_features": [ARRAY, NONE],
    "feature_names": [ARRAY, NONE],
    "response_method": [one_of("auto", "predict_proba", "decision_function")],
    "percentiles": [
        Allowed(
            "two rising floats in the range [0, 1]",
            lambda v: ARRAY.admits(v) and len(v) == 2 and all(map(_SHARE, v)) and v[0] < v[1],
        )
    ],
    "grid_resolution": [integer(2, _MOST_POINTS)],
    "custom_values": [DICT, NONE],
    "method": [one_of("auto", "brute", "recursion")],
    "kind": [one_of("average", "individual", "both")],
    "coverage": [real("(0, 1)")],
}


def partial_dependence(
    estimator: Any,
    X: Any,
    features: Any,
    *,
    sample_weight: Any = None,
    categorical_features: Any = None,
    feature_names: Any = None,
    response_method: str = "auto",
    percentiles: tuple[float, float] = (0.05, 0.95),
    grid_resolution: int = 100,
    custom_values: dict[Any, Any] | None = None,
    method: str = "auto",
    kind: str = "average",
    coverage: float = 0.9,
) -> PartialDependence:
    """The mean response over the rows of X, with `features` set to each point of a grid.

    The parameters and the result's keys are scikit-learn's. Columns may also hold integers, text,
    dates and gaps, and a weald model's categorical columns need not be declared.

    Parameters
    ----------
    estimator : any fitted regressor or classifier, a pipeline included
    features : a column's name or position, or a list of those that vary together
    method : {"auto", "brute", "recursion"}, default="auto"
        "brute" averages over the rows of X, and "auto" means that for weald's models. "recursion"
        averages a sum of trees over its training weight, and takes only the grid from X.
    coverage : float, default=0.9
        Of BART's credible bands.
    """
    _params.check("partial_dependence", locals(), _RULES)
    response = _response(estimator, response_method)
    if method == "recursion" and (kind != "average" or sample_weight is not None):
        raise ValueError(
            "The 'recursion' method only applies when 'kind' is 'average' and sample_weight is "
            "None. Use method='brute'."
        )
    opened = open_table(X)
    layout = _grid.layout_of(opened, estimator, feature_names)
    chosen = layout.positions(np.ravel(np.array(features, object)).tolist(), "features")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"features must name one column or more, each once. Got {features!r}.")
    declared = () if categorical_features is None else categorical_features
    wishes = _grid.Wishes(
        layout.positions(declared, "categorical_features"),
        {layout.position(k, "custom_values"): v for k, v in (custom_values or {}).items()},
        grid_resolution,
        (percentiles[0], percentiles[1]),
    )
    names = column_names(layout.labels, layout.n_features)
    table = estimator._table(X) if _reads_tables(estimator) else None
    axes = [_grid.axis(estimator, opened, table, place, names[place], wishes) for place in chosen]
    if (points := _averages.n_points(axes)) > _MOST_POINTS:
        raise ValueError(
            f"The grid has {points} points, and the limit is {_MOST_POINTS}. All of features vary "
            "together, so call once for each column, or lower grid_resolution."
        )

    rows = opened.rows if isinstance(opened, Frame) else opened.shape[0]
    weights = read_weights(sample_weight, rows)
    weights = None if weights is None else weights / weights.max()
    if table is not None and method == "recursion":
        curves, units = _by_recursion(estimator, response_method, axes, coverage)
    elif method == "recursion" or (
        method == "auto" and kind == "average" and weights is None and _recurses(estimator, axes)
    ):
        curves, axes = _by_scikit_learn(estimator, X, axes, response_method, wishes)
        units = _units(estimator, "decision_function" if is_classifier(estimator) else "predict")
    else:
        curves = _over_rows(estimator, response, X, table, axes, weights, kind, coverage)
        units = _units(estimator, response)
    count, classes = len(curves.average), getattr(estimator, "classes_", ())
    outputs = output_names([np.asarray(classes)] if count <= len(classes) else [], count)
    if getattr(estimator, "_had_offset", False) and getattr(estimator, "_init", None) is None:
        units += " at offset 0"
    outputs = quantile_names(estimator) or outputs
    return PartialDependence.of(curves, axes, kind, outputs, units, coverage)


def _response(estimator: Any, response_method: str) -> str:
    """The method that gives the response."""
    check_is_fitted(estimator)
    name = type(estimator).__name__
    if is_regressor(estimator):
        if response_method != "auto":
            raise ValueError("The response_method of a regressor is predict: leave it as 'auto'.")
        return "predict"
    if not is_classifier(estimator):
        raise ValueError(f"'estimator' must be a fitted regressor or classifier, not {name}.")
    if isinstance(estimator.classes_[0], np.ndarray):
        raise ValueError("Multiclass-multioutput estimators are not supported. Fit each output.")
    wanted = (
        ["predict_proba", "decision_function"] if response_method == "auto" else [response_method]
    )
    for method in wanted:
        if hasattr(estimator, method):
            return method
    raise ValueError(f"{name} has no {' or '.join(wanted)}. Choose another response_method.")


def _units(estimator: Any, response: str) -> str:
    if response != "decision_function":
        return "units of y" if response == "predict" else "probability"
    if not _reads_tables(estimator):
        return "units of decision_function"
    return raw_units(estimator) if isinstance(estimator, Estimator) else "log-odds"


def _reads_tables(estimator: Any) -> bool:
    """Whether nothing but weald's own code sees X when the estimator predicts."""
    is_own = isinstance(estimator, Base) and type(estimator).__module__.startswith("weald.")
    return is_own and "_model" in vars(estimator) and vars(estimator).get("_init") is None


def _over_rows(
    estimator: Any,
    response: str,
    X: Any,
    table: Table | None,
    axes: list[Axis],
    weights: Array | None,
    kind: str,
    coverage: float,
) -> Curves:
    keeps_rows = kind != "average"
    if table is None:
        return _averages.by_predicting(estimator, response, X, axes, weights, keeps_rows)
    if isinstance(estimator._model, _core.Posterior) and kind != "individual":
        rows = (
            _averages.by_predicting(estimator, response, table, axes, weights, True)
            if keeps_rows
            else None
        )
        bands = _averages.of_posterior(estimator, table, axes, weights, coverage)
        return bands._replace(individual=rows and rows.individual)
    if not keeps_rows and _averages.is_worth_one_pass(estimator, response, axes):
        return _averages.in_one_pass(
            estimator, table, axes, weights, response == "decision_function"
        )
    return _averages.by_predicting(estimator, response, table, axes, weights, keeps_rows)


def _by_recursion(
    estimator: Any, response_method: str, axes: list[Axis], coverage: float
) -> tuple[Curves, str]:
    model = estimator._model
    if isinstance(model, _core.Posterior) and is_regressor(estimator):
        return _averages.of_posterior(estimator, None, axes, None, coverage), raw_units(estimator)
    if not isinstance(model, _core.Model) or model.link[0] == "median":
        raise ValueError(
            f"The 'recursion' method needs a sum of trees, and the response of "
            f"{type(estimator).__name__} is not one. Use method='brute'."
        )
    if response_method == "predict_proba" and model.link[0] != "mean":
        raise ValueError(
            "With the 'recursion' method, the response_method must be 'decision_function'. Got "
            "predict_proba. Use method='brute' for probabilities."
        )
    curves = _averages.in_one_pass(estimator, None, axes, None, raw=True)
    return curves, raw_units(estimator) + (
        ", less the starting score" if any(model.baseline) else ""
    )


def _recurses(estimator: Any, axes: list[Axis]) -> bool:
    """Whether scikit-learn's method="auto" means "recursion", as it does for some of its trees."""
    kinds = {
        kind.__name__ for kind in type(estimator).__mro__ if kind.__module__.startswith("sklearn.")
    }
    mask = getattr(estimator, "is_categorical_", None)
    if mask is not None and any(mask[axis.feature] for axis in axes):
        return False
    if kinds & {"GradientBoostingClassifier", "GradientBoostingRegressor"}:
        return estimator.init is None
    boosters = {"HistGradientBoostingClassifier", "HistGradientBoostingRegressor"}
    return bool(kinds & {*boosters, "DecisionTreeRegressor", "RandomForestRegressor"})


def _by_scikit_learn(
    estimator: Any, X: Any, axes: list[Axis], response_method: str, wishes: _grid.Wishes
) -> tuple[Curves, list[Axis]]:
    """Only scikit-learn can follow its own trees."""
    from sklearn.inspection import partial_dependence as theirs

    settings: dict[str, Any] = {
        "response_method": response_method,
        "percentiles": wishes.percentiles,
        "grid_resolution": wishes.resolution,
        "categorical_features": wishes.categorical or None,
    }
    if wishes.custom:  # scikit-learn has this parameter from 1.7 on.
        settings["custom_values"] = wishes.custom
    found = theirs(estimator, X, [axis.feature for axis in axes], method="recursion", **settings)
    axes = [axis._replace(values=v) for axis, v in zip(axes, found["grid_values"], strict=True)]
    return Curves(found["average"].reshape(len(found["average"]), -1)), axes
