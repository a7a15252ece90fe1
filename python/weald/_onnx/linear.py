"""Logistic regression: a product for the numbers, and a look-up for each column of levels."""

from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto

from .. import _core
from .._input import Array, Layout
from ..linear_model._model import Model
from . import links, outputs
from .graph import Graph, Value
from .inputs import Inputs


class Terms(NamedTuple):
    """Each array holds terms, with -1 for none."""

    size: int
    #: Of each feature's number, and of the flag for its being missing.
    numbers: Array
    flags: Array
    #: Of each code of each categorical feature, and last of a missing value.
    of_codes: dict[int, Array]
    #: What stands in for each feature's missing numbers, unless they are an error.
    fills: Array | None
    levels: dict[int, Any]


def export(model: Model, offset: bool) -> ModelProto:
    graph, (slopes, intercepts) = Graph(type(model).__name__), model._coefficients()
    layout, terms = _fitted(model, slopes.shape[1])
    classes = np.asarray(model.classes_)
    _check(graph.owner, slopes, intercepts, terms.size, len(classes))
    scores = _scores(graph, Inputs(graph, layout, terms.levels), terms, slopes, intercepts)
    needed = "finite numbers" + (", and no NaN" if terms.fills is None else "")
    scores = graph.finite(scores, f"{graph.owner} needs {needed}")
    if offset:
        scores = links.add_offset(graph, scores, len(classes), classes)
    if len(slopes) == 1:
        scores = links.against_zero(graph, scores)
    probabilities = graph.op("Softmax", scores, axis=1)
    if len(classes) > 2 and (absent := vars(model).get("_absent")):
        is_absent = np.isin(np.arange(len(classes)), absent)
        probabilities = graph.op("Where", is_absent, np.array(0.0), probabilities)
        scores = graph.op("Where", is_absent, np.array(-np.inf), scores)
    outputs.classes(graph, probabilities, scores, [classes])
    return graph.model


def _fitted(model: Model, n_slopes: int) -> tuple[Layout, Terms]:
    """Coefficients that were set without a fit are for plain numbers."""
    if "_model" in vars(model):
        return model._layout, Terms(**_core.export_terms(model._model))
    names = getattr(model, "feature_names_in_", None)
    layout = Layout(n_slopes, None if names is None else list(names), {}, frozenset())
    return layout, Terms(**_core.export_terms(_core.Terms.plain(n_slopes)))


def _check(owner: str, slopes: Array, intercepts: Array, terms: int, classes: int) -> None:
    scores = len(intercepts)
    if slopes.shape != (scores, terms) or max(scores, 2) != classes:
        raise ValueError(
            f"This {owner} has {terms} terms and {classes} classes, but coef_ has shape "
            f"{slopes.shape} and intercept_ {intercepts.shape}. Fit it again."
        )
    if not (np.isfinite(slopes).all() and np.isfinite(intercepts).all()):
        raise ValueError(f"The coefficients of this {owner} are not finite. Fit it again.")


def _scores(graph: Graph, inputs: Inputs, terms: Terms, slopes: Array, intercepts: Array) -> str:
    # Term -1 is then a row of zeros.
    by_term = np.vstack([slopes.T, np.zeros(len(slopes))])
    parts: list[Value] = []
    if len(inputs.numeric):
        numbers = inputs.numbers()
        if terms.fills is not None:
            is_missing, flags = graph.op("IsNaN", numbers), terms.flags[inputs.numeric]
            numbers = graph.op("Where", is_missing, terms.fills[inputs.numeric], numbers)
            parts.append(graph.op("MatMul", graph.cast(is_missing, float), by_term[flags]))
        parts.append(graph.op("MatMul", numbers, by_term[terms.numbers[inputs.numeric]]))
    parts += [inputs.look_up(feature, by_term[own]) for feature, own in terms.of_codes.items()]
    return graph.op("Sum", *parts, intercepts)
