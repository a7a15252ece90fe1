"""Words and colours for a fitted tree's nodes, which the exporters share."""

import colorsys
import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._estimators import BaseTree

_MOST_LEVELS_SHOWN = 12


class Describer:
    def __init__(self, estimator: Any, feature_names: Any, class_names: Any) -> None:
        if not isinstance(estimator, BaseTree):
            raise TypeError(
                f"decision_tree must be one of weald's trees, not {type(estimator).__name__}. "
                "Take one from an ensemble's estimators_, or use sklearn.tree for its own."
            )
        self.estimator, self.tree = estimator, estimator.tree_
        labels = estimator._layout.labels
        self.feature_names = _names("feature_names", feature_names, self.tree.n_features)
        if feature_names is None and labels is not None and labels != list(range(len(labels))):
            self.feature_names = [str(label) for label in labels]
        self.has_classes = bool(estimator._classes)
        self.names_class = self.has_classes and self.tree.n_outputs == 1
        given = None if isinstance(class_names, bool) or not self.names_class else class_names
        self.class_names = _names("class_names", given, self.tree.max_n_classes)

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int | None, int]]:
        """Each node with its parent and depth, to one level below `max_depth`."""
        stack: list[tuple[int, int | None, int]] = [(0, None, 0)]
        while stack:
            yield (visit := stack.pop())
            node, _, depth = visit
            if max_depth is None or depth <= max_depth:
                stack += [(child, node, depth + 1) for child in self.children(node)[::-1]]

    def children(self, node: int) -> list[int]:
        left, right = self.tree.children_left[node], self.tree.children_right[node]
        return [] if left < 0 else [int(left), int(right)]

    def test(self, node: int, number_format: Any) -> tuple[str, str, str]:
        """The left and the right side's operator, and what the feature is compared with."""
        feature, threshold = self.tree.feature[node], self.tree.threshold[node]
        meaning = self.estimator._layout.meanings.get(feature)
        if np.isnan(threshold):
            levels, go_left = self.tree.levels(node)
            shown = [_level(level, meaning) for level in levels[:_MOST_LEVELS_SHOWN]]
            shown += [f"{len(levels) - len(shown)} more"] * (len(levels) > len(shown))
            left, right = ("in", "not in") if go_left else ("not in", "in")
            return left, right, "{" + ", ".join(shown) + "}"
        if threshold == np.inf:
            return "is not", "is", "missing"
        if self.estimator.feature_types_[feature] == "ordered":
            ranked = (
                pair for pair in self.estimator._model.levels(feature) if pair[1] <= threshold
            )
            return "<=", "> ", _level(max(ranked, key=lambda pair: pair[1])[0], meaning)
        return "<=", "> ", _moment(threshold, meaning) or number_format(threshold)

    def fills(self, fill_colors: Any) -> list[str]:
        """Each node's colour: its class's, paler where it is less pure or its value is lower."""
        tree, classes = self.tree, self.tree.n_classes[0]
        if fill_colors is None:
            hues = (int(25 + 360 * index / classes) % 360 / 360 for index in range(classes))
            palette = np.floor(255 * np.array([colorsys.hsv_to_rgb(h, 0.75, 0.9) for h in hues]))
        elif len(fill_colors) == classes:
            from matplotlib.colors import to_rgb

            palette = np.floor(255 * np.array([to_rgb(colour) for colour in fill_colors]))
        else:
            raise ValueError(
                f"fill_colors has {len(fill_colors)} elements but tree has {classes} classes."
            )
        if self.names_class:
            second, first = np.sort(np.pad(tree.value[:, 0], ((0, 0), (1, 0))))[:, -2:].T
            colours, strength = (
                palette[tree.value[:, 0].argmax(axis=1)],
                (first - second) / (1 - second),
            )
        else:
            level = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
            colours, strength = palette[:1], (level - level.min()) / (np.ptp(level) or 1)
        mixed = np.round(255 + strength[:, None] * (colours - 255)).astype(int)
        return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in mixed]


def _names(parameter: str, names: Sequence[Any] | None, count: int) -> list[str] | None:
    if names is not None and len(names) != count:
        raise ValueError(f"{parameter} must contain {count} elements, got {len(names)}.")
    return None if names is None else [str(name) for name in names]


def _level(level: Any, meaning: str | None) -> str:
    return str(bool(level)) if meaning == "boolean" else _moment(level, meaning) or str(level)


def _moment(microseconds: Any, meaning: str | None) -> str | None:
    if meaning == "datetime":
        return str(np.datetime_as_string(np.datetime64(int(microseconds), "us"), "auto"))
    return (
        str(dt.timedelta(microseconds=microseconds)) if meaning in ("timedelta", "time") else None
    )
