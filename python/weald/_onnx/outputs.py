"""The graph's outputs, in the shapes that `predict` and `predict_proba` give."""

import json

import numpy as np

from .._input import Array
from .graph import Graph, integers


def values(graph: Graph, predicted: str, width: int) -> None:
    if width == 1:
        graph.output("prediction", graph.op("Squeeze", predicted, integers(1)), float, [])
    else:
        graph.output("prediction", predicted, float, [width])


def with_absent(graph: Graph, probabilities: str, present: Array, n_classes: int) -> str:
    """Put back, as zeros, the classes that had no weight."""
    if len(present) == n_classes:
        return probabilities
    columns = np.full(n_classes, len(present))
    columns[present] = np.arange(len(present))
    return graph.take(graph.op("Pad", probabilities, integers(0, 0, 0, 1)), columns)


def classes(graph: Graph, probabilities: str, scores: str, classes: list[Array]) -> None:
    """Each output's columns lie side by side. Its label is the first with the highest score."""
    labels, sizes = _labels(classes), [len(own) for own in classes]
    if len(classes) == 1:
        best = graph.op("ArgMax", scores, axis=1, keepdims=0)
        graph.output("label", graph.op("Gather", labels, best), labels.dtype, [])
        graph.output("probabilities", probabilities, float, sizes)
        graph.note("classes", json.dumps(labels.tolist()))
        return
    spans = np.split(np.arange(len(labels)), np.cumsum(sizes[:-1]))
    chosen = [
        graph.op("Gather", labels[span], graph.op("ArgMax", graph.take(scores, span), axis=1))
        for span in spans
    ]
    graph.output("label", graph.join(chosen), labels.dtype, [len(classes)])
    for index, span in enumerate(spans):
        graph.output(f"probabilities_{index}", graph.take(probabilities, span), float, [len(span)])
    graph.note("classes", json.dumps([labels[span].tolist() for span in spans]))


def _labels(classes: list[Array]) -> Array:
    """All outputs' classes: in their own type if ONNX has it, and otherwise as text."""
    if all(own.dtype.kind in "biuf" and own.dtype.itemsize <= 8 for own in classes):
        joined = np.concatenate(classes)
        return joined.astype(joined.dtype.newbyteorder("="))
    texts = [[_text(label) for label in own] for own in classes]
    for own in texts:
        if len(set(own)) < len(own):
            twice = next(text for text in own if own.count(text) > 1)
            raise ValueError(
                f"Two classes are both written {twice!r}, and ONNX would give them as text. "
                "Convert y to one type and fit again."
            )
    return np.array([text for own in texts for text in own], object)


def _text(label: object) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
