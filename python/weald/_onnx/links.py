"""From raw scores to predictions, as `Link` in the engine does it.

`TreeEnsemble`'s `post_transform` is not used: onnxruntime is reported to ignore it on one target.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._input import Array
from .graph import Graph, integers

#: Takes the raw scores, the link's own numbers and the number of trees.
Link = Callable[[Graph, str, Array, int], str]


def against_zero(graph: Graph, log_odds: str) -> str:
    """Scores for two classes. Their softmax keeps the small probabilities that Sigmoid loses."""
    return graph.op("Pad", log_odds, integers(0, 1, 0, 0))


def _identity(graph: Graph, raw: str, numbers: Array, trees: int) -> str:
    return raw


def _mean(graph: Graph, raw: str, numbers: Array, trees: int) -> str:
    return graph.op("Div", raw, np.array(float(trees)))


def _exp(graph: Graph, raw: str, numbers: Array, trees: int) -> str:
    return graph.op("Exp", graph.op("Clip", raw, np.array(-700.0), np.array(700.0)))


def _logistic(graph: Graph, raw: str, factor: Array, trees: int) -> str:
    return _softmax(graph, against_zero(graph, raw), factor, trees)


def _softmax(graph: Graph, raw: str, factor: Array, trees: int) -> str:
    return graph.op("Softmax", graph.op("Mul", raw, factor), axis=1)


def _median(graph: Graph, raw: str, weights: Array, trees: int) -> str:
    """The first value at which the running weight, in order of value, reaches half."""
    ascending, order = graph.ops("TopK", 2, raw, integers(trees), axis=1, largest=0)
    running = graph.op("CumSum", graph.op("Gather", weights, order), np.array(1, np.int64))
    reached = graph.op("GreaterOrEqual", running, np.array(weights.sum() / 2))
    first = graph.op("ArgMax", graph.cast(reached, np.int32), axis=1)
    return graph.op("GatherElements", ascending, first, axis=1)


def _quantiles(graph: Graph, raw: str, shares: Array, trees: int) -> str:
    """The lowest value goes to the lowest quantile, and so on."""
    ascending, _ = graph.ops("TopK", 2, raw, integers(len(shares)), axis=1, largest=0)
    return graph.take(ascending, np.argsort(np.argsort(shares, kind="stable")))


#: By the engine's names, with how many values each gives for so many raw scores.
LINKS: dict[str, tuple[Link, Callable[[int], int]]] = {
    "Identity": (_identity, lambda scores: scores),
    "Mean": (_mean, lambda scores: scores),
    "Exp": (_exp, lambda scores: scores),
    "Logistic": (_logistic, lambda scores: 2),
    "Softmax": (_softmax, lambda scores: scores),
    "Median": (_median, lambda scores: 1),
    "Quantiles": (_quantiles, lambda scores: scores),
}


def add_offset(graph: Graph, raw: str, classes: int, present: Any) -> str:
    """An input shaped like `decision_function`, of which the classes that are `present` count."""
    shape = [classes] if classes > 2 else []
    offset = graph.input(graph.claim("offset"), float, shape, "Added to the raw scores.")
    offset = graph.finite(offset, "offset must hold finite numbers")
    if classes <= 2:
        offset = graph.column(offset)
    elif len(present) == 2:
        offset = graph.op("Sub", graph.take(offset, present[1:]), graph.take(offset, present[:1]))
    elif len(present) < classes:
        offset = graph.take(offset, present)
    return graph.op("Add", raw, offset)
