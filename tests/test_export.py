import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
import weald
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from weald.tree import export_graphviz, export_text, plot_tree

HOSTILE = '<b>"a"\\ & $x^{$'


@pytest.fixture
def named():
    sizes = pd.Categorical(["S", "M", "L", "XL"] * 30, ["S", "M", "L", "XL"], ordered=True)
    days = pd.to_datetime(["2020-01-01"] * 60 + ["2020-01-03"] * 60)
    X = pd.DataFrame({HOSTILE: ["red", "blue", HOSTILE] * 40, "size": sizes, "day": days})
    y = 100 * (X[HOSTILE] == HOSTILE) + 10 * (X["size"] > "M") + (X["day"] > "2020-01-02")
    return weald.DecisionTreeRegressor().fit(X, y)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_arrays_export_as_in_scikit_learn(name):
    X, y = load_diabetes(return_X_y=True)
    X, y = X.astype(np.float32), np.digitize(y, [100, 200]) if "Class" in name else y
    ours, theirs = (getattr(m, name)(max_depth=2).fit(X, y) for m in (weald, sklearn.tree))
    for options in ({}, {"max_depth": 0}, {"show_weights": True, "decimals": 4, "spacing": 1}):
        assert export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)
    for options in (
        {"filled": True, "rounded": True, "node_ids": True, "class_names": True},
        {"proportion": True, "special_characters": True, "label": "root", "rotate": True},
        {"max_depth": 1, "leaves_parallel": True, "feature_names": list("abcdefghij")},
    ):
        # scikit-learn prints some whole counts as floats, by an accident of rounding.
        expected = re.sub(
            r"(?<=\d)\.0(?=[,\]])", "", sklearn.tree.export_graphviz(theirs, **options)
        )
        assert re.sub(r"(?<=\d)\.0(?=[,\]])", "", export_graphviz(ours, **options)) == expected


def test_text_shows_names_levels_and_dates(named):
    text = export_text(named)
    for line in (
        f"{HOSTILE} in {{{HOSTILE}}}",
        f"{HOSTILE} not in",
        "size <= M",
        "day >  2020-01-02",
    ):
        assert f"|--- {line}" in text
    after_in = text.split(f"{HOSTILE} in")[1].split("not in")[0]
    assert "value: [111.00]" in after_in


def test_graphviz_keeps_names_as_text(named, tmp_path):
    assert '<b>\\"a\\"\\\\ &amp; $x^{$' in export_graphviz(named)
    export_graphviz(named, tmp_path / "tree.dot", special_characters=True)
    source = (tmp_path / "tree.dot").read_text()
    assert "&lt;b&gt;&quot;a&quot;\\ &amp;" in source
    assert "<b>" not in source


def test_a_plot_keeps_names_as_text_and_its_boxes_apart(named):
    figure = Figure(figsize=(12, 6))
    drawn = plot_tree(named, ax=figure.subplots(), filled=True)
    figure.draw_without_rendering()
    assert drawn[0].get_text().startswith(HOSTILE)
    boxes = [each.get_bbox_patch().get_window_extent() for each in drawn if each.get_bbox_patch()]
    assert len(boxes) == named.tree_.node_count
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
