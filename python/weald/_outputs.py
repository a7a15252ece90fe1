"""From the engine's columns of predictions to the shapes that scikit-learn gives."""

from typing import Any

import numpy as np

from ._input import Array


def values(predicted: Array) -> Array:
    return predicted[:, 0] if predicted.shape[1] == 1 else predicted


def probabilities(predicted: Array, classes: list[Array]) -> Any:
    """One array, or a list with one for each output."""
    if len(classes) == 1:
        return predicted
    return np.split(predicted, np.cumsum([len(each) for each in classes[:-1]]), axis=1)


def logarithm(probabilities: Any) -> Any:
    with np.errstate(divide="ignore"):
        if isinstance(probabilities, list):
            return [np.log(each) for each in probabilities]
        return np.log(probabilities)


def labels(predicted: Array, classes: list[Array]) -> Array:
    if len(classes) > 1:
        outputs = zip(probabilities(predicted, classes), classes, strict=True)
        return np.stack([labels(output, [own]) for output, own in outputs], axis=1)
    best = predicted[:, 1] > predicted[:, 0] if len(classes[0]) == 2 else predicted.argmax(axis=1)
    return classes[0].take(best)


def with_absent(columns: Array, present: Array, n_classes: int, fill: float) -> Array:
    """Put back the columns of classes that had no weight, and so were left out of the fit."""
    if len(present) == n_classes:
        return columns
    whole = np.full((len(columns), n_classes), fill)
    whole[:, present] = columns
    return whole


def decisions(raw: Array, present: Array, n_classes: int) -> Array:
    """One column for two classes, and otherwise one for each."""
    if len(present) < n_classes:
        raw = np.hstack([-raw / 2, raw / 2]) if len(present) == 2 else raw
        raw = with_absent(raw, present, n_classes, -np.inf)
        raw = np.diff(raw) if n_classes == 2 else raw
    return values(raw)
