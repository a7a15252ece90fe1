"""A fitted tree's nodes as arrays: `tree_`."""

from typing import Any

import numpy as np
import scipy.sparse

from .. import _core
from .._base import normalized, warn_of_unseen
from .._input import Array, Layout


class Tree:
    """A read-only view with the arrays of scikit-learn's `Tree`.

    A split by levels has a NaN threshold; `levels(node)` says what it asks.
    """

    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    impurity: Array
    missing_go_to_left: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    value: Array

    def __init__(self, model: _core.Model, layout: Layout, n_classes: list[int]) -> None:
        """`n_classes` is 1 for each output of a regression."""
        self._model, self._layout, arrays = model, layout.of_member(None), model.nodes()
        self._codes: dict[int, list[int]] = arrays.pop("codes")
        self.node_count = self.capacity = len(arrays["feature"])
        self.n_leaves = (self.node_count + 1) // 2
        self.n_features, self.n_outputs = layout.n_features, len(n_classes)
        self.n_classes, self.max_n_classes = np.array(n_classes, dtype=np.intp), max(n_classes)
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        used = np.arange(self.max_n_classes) < self.n_classes[:, None]
        value[:, used] = arrays["value"].reshape(self.node_count, -1)
        for name, array in (arrays | {"value": value}).items():
            array.flags.writeable = False
            setattr(self, name, array)
        self.max_depth = int(self.compute_node_depths().max()) - 1

    def levels(self, node: int) -> tuple[list[Any], bool]:
        """The levels that a split names, and whether they go left. All others go the other way."""
        codes = set(self._codes[node])
        named = [level for level, code in self._model.levels(self.feature[node]) if code in codes]
        return named, not self.missing_go_to_left[node]

    def compute_node_depths(self) -> Array:
        """The root has depth 1."""
        depths, nodes, depth = np.zeros(self.node_count, np.int64), np.array([0]), 1
        while nodes.size:
            depths[nodes], depth = depth, depth + 1
            nodes = nodes[self.children_left[nodes] >= 0]
            nodes = np.concatenate([self.children_left[nodes], self.children_right[nodes]])
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        importances = self._model.importances(None, 1)
        return normalized(importances) if normalize else importances

    def apply(self, X: Any) -> Array:
        leaves, unseen = self._model.leaves(self._layout.read(X, "Tree"), 1)
        warn_of_unseen(unseen)
        return leaves[:, 0].astype(np.intp)

    def predict(self, X: Any) -> Array:
        value: Array = self.value[self.apply(X)]
        return value[:, 0] if self.n_outputs == 1 else value

    def decision_path(self, X: Any) -> Any:
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: Array) -> Any:
        """A sparse row for each of `leaves`, marking the nodes on the way to it."""
        inner = np.flatnonzero(self.children_left >= 0)
        parents = np.zeros(self.node_count, np.intp)
        parents[self.children_left[inner]] = parents[self.children_right[inner]] = inner
        ends = np.cumsum(self.compute_node_depths()[leaves])
        indices, nodes, places = np.zeros(ends[-1], np.intp), leaves, ends - 1
        while nodes.size:
            indices[places] = nodes
            nodes, places = parents[nodes[nodes > 0]], places[nodes > 0] - 1
        marks = (np.ones(len(indices), np.intp), indices, np.append(0, ends))
        return scipy.sparse.csr_matrix(marks, shape=(len(leaves), self.node_count))
