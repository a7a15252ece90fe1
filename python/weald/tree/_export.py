"""A tree as text, as Graphviz source and as a plot, in scikit-learn's formats.

Names and levels are the user's text, so each format escapes them.
"""

import html
from collections import defaultdict
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import _params, _plot
from .._params import NONE, integer, one_of
from ._describe import Describer

_RULES: _params.Rules = {
    "max_depth": [integer(0), NONE],
    "label": [one_of("all", "root", "none")],
    "precision": [integer(0), NONE],
}


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The tree's rules as indented text, with its column names and category levels."""
    rules = {"max_depth": _RULES["max_depth"], "spacing": [integer(1)], "decimals": [integer(0)]}
    _params.check("export_text", locals(), rules)
    nodes = Describer(decision_tree, feature_names, class_names)
    tree, lines = nodes.tree, []
    number = f"{{:.{decimals}f}}".format

    def write(depth: int, text: str) -> None:
        lines.append(f"|{' ' * spacing}" * depth + f"|{'-' * spacing} {text}\n")

    for node, parent, depth in nodes.walk(max_depth):
        if parent is not None:
            feature = tree.feature[parent]
            name = nodes.feature_names[feature] if nodes.feature_names else f"feature_{feature}"
            *operators, operand = nodes.test(parent, number)
            write(depth - 1, f"{name} {operators[nodes.children(parent).index(node)]} {operand}")
        if not nodes.children(node):
            write(depth, _leaf_text(nodes, node, number, show_weights))
        elif max_depth is not None and depth > max_depth:
            below, height = [node], 0
            while below:
                below, height = [child for n in below for child in nodes.children(n)], height + 1
            write(depth, f"truncated branch of depth {height}")
    return "".join(lines)


def _leaf_text(
    nodes: Describer, node: int, number: Callable[[Any], str], show_weights: bool
) -> str:
    value = nodes.tree.value[node]
    if not nodes.has_classes:
        return f"value: [{', '.join(map(number, value[:, 0]))}]"
    names: list[Any] = [nodes.class_names] if nodes.class_names else nodes.estimator._classes
    best = ", ".join(str(own[shares.argmax()]) for own, shares in zip(names, value, strict=True))
    weights = ", ".join(map(number, value.ravel() * nodes.tree.weighted_n_node_samples[node]))
    return f"weights: [{weights}] class: {best}" if show_weights else f"class: {best}"


class _Markup(NamedTuple):
    escape: Callable[[str], str]
    subscript: str = "{}[{}]"
    at_most: str = "<="
    number_sign: str = "#"
    newline: str = "\n"


def _quoted(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


_PLAIN = _Markup(str)
_DOT = _Markup(_quoted, newline="\\n")
_HTML = _Markup(html.escape, "{}<SUB>{}</SUB>", "&le;", "&#35;", "<br/>")


def _box(nodes: Describer, node: int, markup: _Markup, options: dict[str, Any]) -> str:
    """The text in a node's box. `options` are the exporter's own arguments."""
    tree, precision = nodes.tree, options["precision"]
    labelled = options["label"] == "all" or (options["label"] == "root" and node == 0)
    lines = [f"{'node ' * labelled}{markup.number_sign}{node}"] * bool(options["node_ids"])

    def add(label: str, text: object) -> None:
        lines.append(f"{label} = {text}" if labelled else str(text))

    def number(value: Any) -> str:
        return str(value if precision is None else round(value, precision))

    if nodes.children(node):
        feature, names = tree.feature[node], nodes.feature_names
        name = markup.escape(names[feature]) if names else markup.subscript.format("x", feature)
        operator, _, operand = nodes.test(node, number)
        lines.append(f"{name} {operator.replace('<=', markup.at_most)} {markup.escape(operand)}")
    if options["impurity"]:
        add(nodes.estimator.criterion, number(tree.impurity[node]))
    rows, value = tree.n_node_samples[node], tree.value[node]
    add("samples", f"{100 * rows / tree.n_node_samples[0]:.1f}%" if options["proportion"] else rows)
    if nodes.has_classes and not options["proportion"]:
        value = value * tree.weighted_n_node_samples[node]
        if np.allclose(value, value.round(), rtol=1e-9, atol=0):
            value = value.round().astype(int)
    outputs = [f"[{', '.join(map(number, output))}]" for output in value]
    if len(outputs) > 1:
        add("value", f"[{markup.newline.join(outputs)}]")
    else:
        add("value", outputs[0] if nodes.has_classes else outputs[0][1:-1])
    if (
        nodes.names_class
        and options["class_names"] is not None
        and options["class_names"] is not False
    ):
        best, names = value.argmax(), nodes.class_names
        add("class", markup.escape(names[best]) if names else markup.subscript.format("y", best))
    return markup.newline.join(lines)


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
) -> str | None:
    """The tree in Graphviz's DOT language: returned, or written to a path or an open file."""
    _params.check("export_graphviz", options := dict(locals()), _RULES)
    nodes = Describer(decision_tree, feature_names, class_names)
    fills, font = nodes.fills(fill_colors) if filled else [], f'fontname="{_quoted(fontname)}"'
    styles = ", ".join(["filled"] * bool(filled) + ["rounded"] * bool(rounded))
    style = f', style="{styles}", color="black"' if styles else ""
    lines = [f"node [shape=box{style}, {font}]"]
    lines += ["graph [ranksep=equally, splines=polyline]"] * bool(leaves_parallel)
    lines += [f"edge [{font}]"] + ["rankdir=LR"] * bool(rotate)
    ranks: dict[str, list[str]] = defaultdict(list)
    for node, parent, depth in nodes.walk(max_depth):
        hidden = max_depth is not None and depth > max_depth
        ranks["leaves" if hidden or not nodes.children(node) else str(depth)].append(str(node))
        if hidden:
            text = '"(...)"'
        elif special_characters:
            text = f"<{_box(nodes, node, _HTML, options)}>"
        else:
            text = f'"{_box(nodes, node, _DOT, options)}"'
        fill = f', fillcolor="{"#C0C0C0" if hidden else fills[node]}"' if filled else ""
        lines.append(f"{node} [label={text}{fill}]")
        if parent == 0 and not hidden:
            is_left = node == nodes.children(0)[0]
            angle = 45 if is_left != bool(rotate) else -45
            lines.append(
                f'0 -> {node} [labeldistance=2.5, labelangle={angle}, headlabel="{is_left}"]'
            )
        elif parent is not None:
            lines.append(f"{parent} -> {node}")
    if leaves_parallel:
        lines += ["{rank=same ; " + "; ".join(ranks[rank]) + "}" for rank in sorted(ranks)]
    source = "digraph Tree {\n" + "".join(f"{line} ;\n" for line in lines) + "}"
    if out_file is None:
        return source
    if isinstance(out_file, str | PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: int | None = None,
    fill_colors: Any = None,
) -> list[Any]:
    """Draw the tree with matplotlib, and return the annotations. Needs the `plot` extra."""
    _params.check("plot_tree", options := dict(locals()), _RULES)
    nodes = Describer(decision_tree, feature_names, class_names)
    pyplot = _plot.pyplot()
    ax = ax or pyplot.gca()
    ax.clear()
    ax.set_axis_off()
    fills, visits = nodes.fills(fill_colors) if filled else [], list(nodes.walk(max_depth))
    places, columns, levels = _lay_out(visits)
    words = {"ha": "center", "va": "center", "xycoords": "axes fraction", "parse_math": False}
    words |= {} if fontsize is None else {"fontsize": fontsize}
    drawn = []
    for node, parent, depth in visits:
        hidden = max_depth is not None and depth > max_depth
        fill = "grey" if hidden else fills[node] if filled else ax.get_facecolor()
        box = {"boxstyle": "round" if rounded else "square", "fc": fill}
        text = "\n  (...)  \n" if hidden else _box(nodes, node, _PLAIN, options)
        arrow = (
            None if parent is None else {"arrowstyle": "<-", "color": pyplot.rcParams["text.color"]}
        )
        start = places[node if parent is None else parent]
        drawn.append(
            ax.annotate(
                text,
                start,
                places[node],
                bbox=box,
                arrowprops=arrow,
                zorder=10 + levels - depth,
                **words,
            )
        )
        if parent == 0:
            answer, side = (
                ("True  ", "right") if node == nodes.children(0)[0] else ("  False", "left")
            )
            drawn.append(
                ax.annotate(answer, np.mean([start, places[node]], axis=0), **words | {"ha": side})
            )
    if fontsize is None:
        _fit_font(drawn, ax.get_window_extent(), columns, levels)
    return drawn


def _lay_out(visits: list[tuple[int, int | None, int]]) -> tuple[dict[int, Any], int, int]:
    """Each node's place in the unit square, and the numbers of columns and levels."""
    parents = {parent for _, parent, _ in visits}
    ends = [node for node, _, _ in visits if node not in parents]
    across = defaultdict(float, {node: (at + 0.5) / len(ends) for at, node in enumerate(ends)})
    for node, parent, _ in reversed(visits):
        if parent is not None:
            across[parent] += across[node] / 2
    levels = max(depth for _, _, depth in visits) + 1
    return {n: (across[n], 1 - (depth + 0.5) / levels) for n, _, depth in visits}, len(ends), levels


def _fit_font(drawn: list[Any], area: Any, columns: int, levels: int) -> None:
    from matplotlib.text import Text

    # An annotation's own extent would include its arrow.
    sizes = np.array([Text.get_window_extent(each).size for each in drawn]).max(axis=0)
    scale = min(0.85 * area.width / columns / sizes[0], 0.65 * area.height / levels / sizes[1])
    for each in drawn:
        each.set_fontsize(each.get_fontsize() * scale)
