"""Sums of trees, through the operator `TreeEnsemble`.

A leaf of that operator adds one number to one target. So where leaves hold several values, it
gives each tree's leaf by number, and the values are looked up.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto

from .. import _core
from .._base import Estimator
from .._input import Array
from . import links, outputs
from .graph import Graph, integers
from .inputs import Inputs

#: onnxruntime loads a tree by recursion, so deeper ones are cut up. This fits a stack of 128 kB.
MAX_DEPTH = 128
#: onnxruntime turns sets of numbers up to 64 into bit masks, and merges neighbours that it takes
#: for alike. ONNX's reference evaluator ends a set at 0. Codes start here, out of their way.
_FIRST_CODE = 100
#: onnxruntime 1.23 takes a root for a lone leaf if its children, a leaf and a split, have the same
#: number. With this many leaves left unused, they never do.
_SPARE_LEAVES = 2
_BRANCH_GT, _BRANCH_MEMBER = np.uint8(3), np.uint8(6)


class Trees(NamedTuple):
    """The arrays are described at `Pieces`, in src/python/export.rs."""

    trees: Array
    roots: Array
    features: Array
    thresholds: Array
    by_level: Array
    true_if_missing: Array
    members: Array
    children: Array
    leaves: Array
    stages: int
    #: The rows that leaves refer to.
    values: Array
    baseline: Array
    link: tuple[str, list[float]]
    levels: dict[int, Any]


def export(model: Estimator, offset: bool) -> ModelProto:
    graph = Graph(type(model).__name__)
    trees = Trees(**_core.export_trees(model._model, MAX_DEPTH, model._threads()))
    name, numbers = trees.link
    if name not in links.LINKS:
        raise ValueError(
            f"This {graph.owner} predicts through the link {name!r}, which to_onnx cannot "
            "translate. Keep it with weald.save, or fit it with another loss."
        )
    (link, width), classes = links.LINKS[name], model._classes
    present: Any = vars(model).get("_present")
    raw = _sums(graph, Inputs(graph, model._layout, trees.levels), trees)
    if offset:
        raw = links.add_offset(graph, raw, len(classes[0]) if classes else 1, present)
    predicted = link(graph, raw, np.array(numbers), len(trees.trees))
    if not classes:
        outputs.values(graph, predicted, width(len(trees.baseline)))
        return graph.model
    if present is not None:
        predicted = outputs.with_absent(graph, predicted, present, len(classes[0]))
    outputs.classes(graph, predicted, predicted, classes)
    return graph.model


def _sums(graph: Graph, inputs: Inputs, trees: Trees) -> str:
    """The raw scores. Trees of one value take turns at them."""
    scores = len(trees.baseline)
    if trees.values.shape[1] > 1:
        return _add_rows(graph, _leaf_rows(graph, inputs, trees), trees)
    values = trees.values[:, 0]
    if trees.stages == 1:
        targets = np.arange(len(trees.roots)) % scores
        sums = _ensemble(graph, inputs, trees, values[trees.leaves], targets)
    else:
        each = graph.op("Gather", values, _leaf_rows(graph, inputs, trees))
        by_round = graph.op("Reshape", each, integers(0, len(trees.trees) // scores, scores))
        sums = graph.op("ReduceSum", by_round, integers(1), keepdims=0)
    # Not Add, which onnxruntime drops if its constant is 0 in float32.
    return graph.op("Sum", sums, trees.baseline)


def _leaf_rows(graph: Graph, inputs: Inputs, trees: Trees) -> str:
    """For each row and tree, its leaf's row of `values`."""
    pieces = np.arange(len(trees.roots))
    ends = graph.cast(_ensemble(graph, inputs, trees, trees.leaves.astype(float), pieces), np.int64)
    if trees.stages == 1:
        return ends
    found, zero, minus_one = graph.take(ends, trees.trees), integers(0), integers(-1)
    for _ in range(trees.stages - 1):
        goes_on = graph.op("Less", found, zero)
        piece = graph.op("Where", goes_on, graph.op("Sub", minus_one, found), zero)
        found = graph.op("Where", goes_on, graph.op("GatherElements", ends, piece, axis=1), found)
    return found


def _add_rows(graph: Graph, leaf_rows: str, trees: Trees) -> str:
    """Adds one tree at a time: that takes little memory, and ties fall as they do in weald."""
    table, width = _table(graph, trees.values), len(trees.baseline)
    shape = graph.op("Concat", graph.op("Shape", leaf_rows, end=1), integers(width), axis=0)
    start = graph.op("Expand", trees.baseline, shape)
    with graph.subgraph("add a tree") as body:
        so_far = graph.input(graph.claim("sums so far"), float, [width])
        rows = graph.input(graph.claim("leaves of a tree"), np.int64, [])
        added = graph.op("Add", so_far, graph.op("Gather", table, rows))
        graph.output("sums", added, float, [width])
    return graph.op("Scan", start, graph.op("Transpose", leaf_rows), body=body, num_scan_inputs=1)


def _table(graph: Graph, values: Array) -> str:
    """With many classes, a leaf has few of them, and the file holds only those."""
    if 3 * np.count_nonzero(values) > values.size:
        return graph.constant(values)
    places = np.flatnonzero(values)
    zeros = graph.op("ConstantOfShape", integers(values.size), value=np.zeros(1))
    filled = graph.op("ScatterElements", zeros, places, values.ravel()[places])
    return graph.op("Reshape", filled, integers(*values.shape))


def _matrix(graph: Graph, inputs: Inputs, features: Array) -> tuple[str, Array]:
    """The numbers, then the codes of those `features` that have levels; and their places in it."""
    numeric = len(inputs.numeric)
    places = np.zeros(numeric + len(inputs.levels), np.int64)
    places[inputs.numeric] = np.arange(numeric)
    is_used = np.bincount(features, minlength=len(places)) > 0
    coded = [feature for feature in inputs.levels if is_used[feature]]
    places[coded] = numeric + np.arange(len(coded))
    parts = [inputs.numbers()] if numeric else []
    for feature in coded:
        levels = inputs.levels[feature]
        codes = np.arange(levels.missing + 1.0)
        if levels.ordered:
            codes[-1] = np.nan
        else:
            # The code of a missing value is in no set, so no set is asked about NaN.
            codes += _FIRST_CODE
        parts.append(inputs.look_up(feature, codes[:, None]))
    return graph.join(parts), places[features]


def _ensemble(graph: Graph, inputs: Inputs, trees: Trees, weights: Array, targets: Array) -> str:
    """Sums the `weights` of leaves into each piece's target."""
    matrix, features = _matrix(graph, inputs, trees.features)
    sizes = np.diff(trees.roots, append=len(features)) + 1
    attributes: dict[str, Any] = {
        "n_targets": int(targets.max()) + 1,
        "tree_roots": trees.roots,
        "nodes_featureids": features,
        "nodes_splits": trees.thresholds,
        "nodes_modes": np.where(trees.by_level, _BRANCH_MEMBER, _BRANCH_GT),
        "nodes_missing_value_tracks_true": trees.true_if_missing.astype(np.int64),
        "leaf_weights": np.pad(weights, (_SPARE_LEAVES, 0)),
        "leaf_targetids": np.pad(np.repeat(targets, sizes), (_SPARE_LEAVES, 0)),
    }
    for side, children in zip(("true", "false"), trees.children.T, strict=True):
        is_leaf = children < 0
        attributes[f"nodes_{side}leafs"] = is_leaf.astype(np.int64)
        attributes[f"nodes_{side}nodeids"] = np.where(is_leaf, _SPARE_LEAVES + ~children, children)
    if len(trees.members):
        attributes["membership_values"] = trees.members + _FIRST_CODE
    return graph.op("TreeEnsemble", matrix, **attributes)
