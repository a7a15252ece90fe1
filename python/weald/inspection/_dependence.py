"""Partial dependence, with scikit-learn's parameters, for tables as they are."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .. import _core, _params
from .._base import Base, Estimator
from .._input import Array, Layout, Table
from .._input.frames import Frame
from .._input.table import open_table
from .._input.targets import read_weights
from .._params import ARRAY, DICT, NONE, Allowed, integer, one_of, real
from . import _averages, _grid
from ._averages import Curves
from ._curves import PartialDependence
from ._grid import Axis
from ._models import column_names, output_names, raw_units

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
    layout = _layout_of(opened, estimator, feature_names)
    given = np.ravel(np.array(features, object)).tolist()
    chosen = layout.positions(given, "features")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"features must name one column or more, each once. Got {features!r}.")
    declared = [] if categorical_features is None else categorical_features
    declared = layout.positions(declared, "categorical_features")
    custom = {layout.position(k, "custom_values"): v for k, v in (custom_values or {}).items()}
    names = column_names(layout.labels, layout.n_features)

    table = estimator._table(X) if _reads_tables(estimator) else None
    axes = []
    for place in chosen:
        feature, is_categorical = _in_schema(estimator, opened, place)
        if table is not None:
            column = table.column(feature)
        elif isinstance(opened, Frame):
            feature, column = place, opened.read(opened.series[place])
        else:
            feature, column = place, opened.column(place)
        is_categorical = _grid.has_levels(column) if is_categorical is None else is_categorical
        is_categorical |= place in declared
        if place in custom:
            values = _grid.custom_grid(custom[place], column, names[place])
        else:
            values = _grid.grid(column, names[place], is_categorical, grid_resolution, percentiles)
        axes.append(Axis(feature, names[place], values, is_categorical))
    if (points := _averages.n_points(axes)) > _MOST_POINTS:
        raise ValueError(
            f"The grid has {points} points, and the limit is {_MOST_POINTS}. All of features vary "
            "together, so call once for each column, or lower grid_resolution."
        )

    rows = opened.rows if isinstance(opened, Frame) else opened.shape[0]
    weights = _read_weights(sample_weight, rows)
    if table is not None and method == "recursion":
        curves, units = _by_recursion(estimator, response_method, axes, coverage)
    elif method == "recursion" or (
        method == "auto" and kind == "average" and weights is None and _recurses(estimator, axes)
    ):
        settings = {"percentiles": tuple(percentiles), "grid_resolution": grid_resolution}
        settings |= {"response_method": response_method, "categorical_features": declared or None}
        settings |= {"custom_values": custom} if custom else {}
        curves, axes = _by_scikit_learn(estimator, X, axes, settings)
        units = _units(estimator, "decision_function" if is_classifier(estimator) else "predict")
    else:
        curves = _over_rows(estimator, response, X, table, axes, weights, kind, coverage)
        units = _units(estimator, response)
    classes = [np.asarray(estimator.classes_)] if is_classifier(estimator) else []
    outputs = output_names(classes, len(curves.average))
    outputs = (
        outputs if len(outputs) == len(curves.average) else output_names([], len(curves.average))
    )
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


def _layout_of(opened: Table | Frame, estimator: Any, feature_names: Any) -> Layout:
    """The columns of X in its own order, named by the caller, by X or else by the estimator."""
    if isinstance(opened, Frame):
        count, labels = len(opened.labels), opened.labels
    else:
        count, labels = opened.shape[1], list(getattr(estimator, "feature_names_in_", ()))
    if feature_names is not None:
        labels = list(feature_names)
        if len(set(labels)) != count or len(labels) != count:
            raise ValueError(
                f"feature_names must have a name of its own for each of {count} columns."
            )
    return Layout(count, labels if labels and len(labels) == count else None, {}, frozenset())


def _in_schema(estimator: Any, opened: Table | Frame, place: int) -> tuple[int, bool | None]:
    """Where a column of X is among a weald model's, and whether that takes it as categorical."""
    if not isinstance(estimator, Base) or "_layout" not in vars(estimator):
        return place, None
    known = estimator._layout.labels
    if isinstance(opened, Frame) and known is not None and set(opened.labels) == set(known):
        place = known.index(opened.labels[place])
    mask = estimator.is_categorical_
    return place, mask is not None and place < len(mask) and bool(mask[place])


def _read_weights(sample_weight: Any, rows: int) -> Array | None:
    weights = read_weights(sample_weight, rows)
    if weights is None:
        return None
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite, with none negative and not all zero.")
    return np.asarray(weights / weights.max())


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
        return _averages.in_one_pass(estimator, table, axes, weights)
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
    # As in scikit-learn, this method leaves out the score that boosting starts from.
    curves = _averages.in_one_pass(estimator, None, axes, None, np.array(model.baseline))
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
    estimator: Any, X: Any, axes: list[Axis], settings: dict[str, Any]
) -> tuple[Curves, list[Axis]]:
    """Only scikit-learn can follow its own trees."""
    from sklearn.inspection import partial_dependence as theirs

    found = theirs(estimator, X, [axis.feature for axis in axes], method="recursion", **settings)
    axes = [axis._replace(values=v) for axis, v in zip(axes, found["grid_values"], strict=True)]
    return Curves(found["average"].reshape(len(found["average"]), -1)), axes
