import math
import pickle
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import weald
from matplotlib.figure import Figure
from scipy.special import ndtri, roots_legendre
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from weald.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("ignore:The chains of BART")
SHORT_CHAINS = {"n_estimators": 10, "n_burn": 30, "n_draws": 30, "n_chains": 2, "random_state": 0}


def shapley(worth, count):
    """From the definition. `worth` takes the set of known features."""
    subsets = [frozenset(s) for size in range(count + 1) for s in combinations(range(count), size)]
    worths = {subset: worth(subset) for subset in subsets}
    values = [
        sum(
            (worths[known | {feature}] - worths[known]) / count / math.comb(count - 1, len(known))
            for known in subsets
            if feature not in known
        )
        for feature in range(count)
    ]
    return np.stack(values, axis=1), worths[frozenset()]


def by_definition(tree, X):
    """A split on an unknown feature sends a row both ways, in the shares of the weight."""
    nodes = tree.tree_
    left, right, weights = nodes.children_left, nodes.children_right, nodes.weighted_n_node_samples
    values = nodes.value.reshape(nodes.node_count, -1)

    def goes_left(node):
        column = X[:, nodes.feature[node]]
        gap = bool(nodes.missing_go_to_left[node])
        return np.where(np.isnan(column), gap, column <= nodes.threshold[node])

    def worth(known):
        reach, total = {0: np.ones(len(X))}, 0
        for node in range(nodes.node_count):
            if left[node] < 0:
                total = total + reach[node][:, None] * values[node]
                continue
            is_known = nodes.feature[node] in known
            share = goes_left(node) if is_known else weights[left[node]] / weights[node]
            reach[left[node]], reach[right[node]] = reach[node] * share, reach[node] * (1 - share)
        return total

    return shapley(worth, X.shape[1])


def raw_prediction(model, X):
    if isinstance(model, weald.BARTClassifier):
        return ndtri(model.predict_draws(X)).mean(axis=1)
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    probabilities = model.predict_proba(X)
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def total(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.fixture
def frame(rng):
    rows = 900
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "colour": rng.choice(np.array(["red", "green", "blue", None]), rows),
            "rooms": rng.integers(1, 6, rows),
            "town": [f"t{code}" for code in np.arange(rows) % 300],
        }
    )
    signal = X["size"].fillna(2) * (X["colour"] == "red") + X["rooms"] / 2 + X["colour"].isna()
    return X, (signal + 3 * (np.arange(rows) % 300 % 7 < 3)).to_numpy()


def test_a_deep_weighted_tree_with_gaps_matches_the_definition(rng):
    X = np.where(rng.random((400, 7)) < 0.1, np.nan, rng.normal(size=(400, 7)))
    tree = weald.DecisionTreeRegressor(random_state=0)
    tree.fit(X, rng.normal(size=(400, 2)), sample_weight=rng.exponential(size=400))
    values, base = by_definition(tree, X[:70])
    found = shap_values(tree, X[:70])
    assert tree.get_depth() > 20
    np.testing.assert_allclose(found.values, values, atol=1e-13)
    np.testing.assert_allclose(found.base_values, base, atol=1e-13)


def test_bagging_on_subsets_of_columns_matches_the_definition(table):
    X, y = table[0], np.digitize(table[1], [-0.5, 0.5])
    model = weald.BaggingClassifier(n_estimators=4, max_features=3, random_state=0).fit(X, y)
    expected = np.zeros((20, 4, 3))
    for tree, features in zip(model.estimators_, model.estimators_features_, strict=True):
        expected[:, features] += by_definition(tree, X[:20, features])[0] / 4
    np.testing.assert_allclose(shap_values(model, X[:20]).values, expected, atol=1e-13)


def test_boosting_of_many_classes_matches_the_definition(table):
    X, y = table[0], np.digitize(table[1], [-0.5, 0.5])
    model = weald.GradientBoostingClassifier(n_estimators=4, subsample=0.7, random_state=0)
    by_tree = [[by_definition(t, X[:9])[0][..., 0] for t in r] for r in model.fit(X, y).estimators_]
    expected = 0.1 * np.sum(by_tree, axis=0).transpose(1, 2, 0)
    np.testing.assert_allclose(shap_values(model, X[:9]).values, expected, atol=1e-13)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (weald.DecisionTreeRegressor(), 1e-12),
        (weald.HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=2), 1e-6),
        (weald.AdaBoostClassifier(weald.DecisionTreeClassifier(max_depth=1)), None),
        (weald.BARTRegressor(**SHORT_CHAINS), 1e-5),
        (weald.BARTClassifier(**SHORT_CHAINS), 1e-5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_independent_columns_give_the_shapley_values_of_predictions(model, tolerance, rng):
    """On a full factorial table, a split's training shares are its column's own."""
    levels = [np.array(["a", "b", "c", "d", None]), np.array([0, 1, 2, np.nan]), np.arange(3)]
    places = np.indices([5, 4, 3]).reshape(3, -1)
    X = pd.DataFrame({f"c{i}": levels[i][places[i]] for i in range(3)})
    weights = np.prod([rng.uniform(0.5, 2, len(levels[i]))[places[i]] for i in range(3)], axis=0)
    y = (places[0] % 2 + 1) * places[1] + places[2] * (places[0] == 4) + rng.normal(size=60) / 9
    model.fit(X, y > 2 if hasattr(model, "predict_proba") else y, sample_weight=weights)
    raw, weights = raw_prediction(model, X).reshape(5, 4, 3), weights.reshape(5, 4, 3)

    def worth(known):
        unknown = tuple({0, 1, 2} - known)
        mean = (raw * weights).sum(unknown, keepdims=True) / weights.sum(unknown, keepdims=True)
        return np.broadcast_to(mean, raw.shape).ravel()

    values, found = shapley(worth, 3)[0], shap_values(model, X).values
    assert abs(values).max() > 0.1
    if tolerance is None:
        # Each round has its own weights, which move a stump's base but not its steps.
        values, found, tolerance = values - values[0], found - found[0], 1e-12
    np.testing.assert_allclose(found, values, atol=tolerance)


def test_values_add_up_in_any_container_batch_or_thread_count(subject, frame):
    X, signal = frame
    model = subject.fit(X, signal)
    if subject.name == "AdaBoostRegressor":
        with pytest.raises(TypeError, match="AdaBoostRegressor predicts a weighted median"):
            shap_values(model, X)
        return
    found, tolerance = shap_values(model, X), 1e-4 if "BART" in subject.name else 1e-12
    np.testing.assert_allclose(total(found), raw_prediction(model, X), atol=tolerance)
    assert found.feature_names == list(X.columns)
    model = pickle.loads(pickle.dumps(model)).set_params(n_jobs=3)
    for other in (pl.from_pandas(X), pa.table(X), X[X.columns[::-1]]):
        np.testing.assert_array_equal(shap_values(model, other).values, found.values)
    for rows in (slice(5, 6), slice(3, 100)):
        np.testing.assert_array_equal(shap_values(model, X[rows]).values, found.values[rows])


def test_a_forest_too_large_to_keep_unpacked_is_the_mean_of_its_trees(rng):
    X, y = rng.normal(size=(5000, 3)), rng.normal(size=5000)
    forest = weald.RandomForestRegressor(100, random_state=0).fit(X, y)
    found = shap_values(forest, X[:140])
    expected = np.mean([shap_values(tree, X[:3]).values for tree in forest], axis=0)
    np.testing.assert_allclose(found.values[:3], expected, atol=1e-13)
    alone = shap_values(forest.set_params(n_jobs=3), X[139:140])
    np.testing.assert_array_equal(alone.values, found.values[139:])
    np.testing.assert_array_equal(alone.base_values, found.base_values[139:])
    forest.set_params(n_estimators=2).fit(X, -y)
    np.testing.assert_allclose(total(shap_values(forest, X[:3])), forest.predict(X[:3]))


def test_many_classes_add_up(classifier, table):
    X, y = table[0], np.array(["low", "mid", "high"])[np.digitize(table[1], [-1, 1])]
    model = classifier.make().fit(X, y)
    found = shap_values(model, X)
    if classifier.name != "BARTClassifier":
        assert found.output_names == ["high", "low", "mid"]
        np.testing.assert_allclose(total(found), raw_prediction(model, X), atol=1e-12)
        return
    first, second = (list(model.classes_).index(name) for name in found.output_names)
    draws = model.predict_draws(X)
    stages = [draws[:, first], draws[:, second] / (1 - draws[:, first])]
    np.testing.assert_allclose(total(found), ndtri(stages).mean(axis=2).T, atol=1e-3)


def test_a_class_without_weight_has_no_values(table):
    X, y = table[0], np.digitize(table[1], [-1, 1])
    model = weald.HistGradientBoostingClassifier(max_iter=5).fit(X, y, sample_weight=y != 1)
    found = shap_values(model, X)
    np.testing.assert_allclose(total(found), model.decision_function(X), atol=1e-12)
    assert not found.values[:, :, 1].any()


def test_several_outputs_of_classes_are_named(table):
    X, y = table[0], np.column_stack([table[1] > 0, np.digitize(table[0][:, 3], [-1, 1])])
    model = weald.RandomForestClassifier(3, random_state=0).fit(X, y)
    found = shap_values(model, X)
    assert found.output_names == ["y0 = 0", "y0 = 1", "y1 = 0", "y1 = 1", "y1 = 2"]
    np.testing.assert_allclose(total(found), np.hstack(model.predict_proba(X)), atol=1e-12)


def test_offset_and_init_go_to_the_base_values(table, rng):
    (X, y), offset = table, rng.normal(size=300)
    model = weald.HistGradientBoostingRegressor("poisson", max_iter=5)
    found = shap_values(model.fit(X, abs(y), offset=offset), X, offset=offset)
    np.testing.assert_allclose(np.exp(total(found)), model.predict(X, offset))
    assert found.units == "log of the mean"
    model = weald.GradientBoostingRegressor(n_estimators=5, init=LinearRegression()).fit(X, y)
    found = shap_values(model, X)
    np.testing.assert_allclose(total(found), model.predict(X), atol=1e-12)
    assert "init's prediction" in repr(found)
    with pytest.raises(ValueError, match="offset is for gradient boosting"):
        shap_values(weald.DecisionTreeRegressor().fit(X, y), X, offset=offset)


@pytest.mark.parametrize(
    ("model", "units"),
    [
        (weald.RandomForestClassifier(2), "probability"),
        (weald.HistGradientBoostingClassifier(max_iter=2), "log-odds"),
        (weald.GradientBoostingClassifier(loss="exponential", n_estimators=2), "half log-odds"),
        (weald.AdaBoostClassifier(n_estimators=2), "weighted vote"),
        (weald.BARTClassifier(**SHORT_CHAINS), "probit"),
        (weald.DecisionTreeRegressor(), "units of y"),
    ],
)
def test_units(model, units, table):
    assert shap_values(model.fit(table[0], table[1] > 0), table[0]).units == units


@pytest.mark.parametrize("depth", [30, 400, 2500])
def test_a_chain_of_distinct_columns_has_its_closed_form(depth):
    """Each split parts one row from the rest, so only the row of zeros reaches the last leaf."""
    X = scipy.sparse.eye_array(depth + 1, depth, format="csr")
    y = np.arange(depth + 1) == depth
    tree = weald.DecisionTreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == depth
    nodes, found = tree.tree_, shap_values(tree, X[[depth]])
    inner = nodes.children_left >= 0
    shares = 1 - 1 / nodes.n_node_samples[inner]
    # A rule of half as many points as the polynomial's degree is exact.
    roots, weights = roots_legendre(depth // 2 + 1)
    chances = shares[:, None] + (1 - shares[:, None]) * (roots + 1) / 2
    expected = (1 - shares) * ((chances.prod(axis=0) / chances) @ weights) / 2
    np.testing.assert_allclose(found.values.toarray()[0, nodes.feature[inner]], expected, rtol=1e-9)
    np.testing.assert_allclose(total(shap_values(tree, X[-20:])), y[-20:], atol=1e-11)


def test_sparse_rows_give_sparse_values(rng):
    dense = np.where(rng.random((200, 30)) < 0.2, rng.integers(1, 4, (200, 30)), 0.0)
    y = (dense[:, 0] == 2) + (dense[:, 1] > 0) * 1
    wide = scipy.sparse.hstack([dense, scipy.sparse.csr_array((200, 100_000))], format="csr")
    model = weald.RandomForestClassifier(5, max_features=None, categorical_features=[0])
    found = shap_values(model.fit(wide, y), wide)
    expected = shap_values(model, wide[:3].toarray()).values
    assert [part.shape for part in found.values] == [wide.shape] * 3
    np.testing.assert_array_equal(found.values[2][:3].toarray(), expected[:, :, 2])
    assert {"x0", "x1"} <= set(found.to_frame(output=2).columns) <= {f"x{i}" for i in range(30)}
    assert found.summary().columns["column"][0] == "x1"


def test_a_huge_result_is_refused_at_once(rng):
    X = scipy.sparse.eye_array(600, 100_000, format="csr")
    tree = weald.DecisionTreeRegressor().fit(X, rng.normal(size=600))
    with pytest.raises(ValueError, match=r"would take 4\.8 GB. Explain fewer rows"):
        shap_values(tree, scipy.sparse.csr_array((1_000_000, 100_000)))


def test_a_model_without_splits_has_only_a_base(table):
    for X in (table[0], scipy.sparse.csr_array(table[0])):
        found = shap_values(weald.RandomForestRegressor(3).fit(X, np.full(300, 2.0)), X)
        assert abs(found.values).sum() == 0
        np.testing.assert_allclose(found.base_values, 2)


def test_other_models_are_refused_by_name(table):
    X, y = table
    for model, message in [
        (
            weald.BaggingRegressor(LinearRegression()),
            "BaggingRegressor is made of LinearRegression",
        ),
        (make_pipeline(weald.DecisionTreeRegressor()), r"pipeline\[-1\]"),
        (weald.LogisticRegression(), "not weald's LogisticRegression"),
    ]:
        with pytest.raises(TypeError, match=message):
            shap_values(model.fit(X, y > 0), X)
    with pytest.raises(ValueError, match="not fitted"):
        shap_values(weald.DecisionTreeRegressor(), X)


def test_tables_frames_and_plots(frame):
    ax = Figure().subplots()
    X, y = frame[0].rename(columns={"rooms": "$<b>^$"}).set_axis(range(900, 0, -1)), frame[1]
    model = weald.HistGradientBoostingRegressor(max_iter=10).fit(X, y)
    found = shap_values(model, X)
    expected = pd.DataFrame(found.values, X.index, X.columns)
    pd.testing.assert_frame_equal(found.to_frame(), expected)
    assert found.to_frame("polars")["size"].to_list() == expected["size"].tolist()
    assert "&lt;b&gt;" in found._repr_html_()
    assert "mean |SHAP|" in repr(found)
    widths = [bar.get_width() for bar in found.plot(ax).patches]
    np.testing.assert_allclose(widths, np.sort(expected.abs().mean())[::-1])
    ax.clear()
    row = int(np.flatnonzero(X["colour"].isna())[0])
    found.plot(ax, row=row).figure.draw_without_rendering()
    assert "colour = missing" in [tick.get_text() for tick in ax.get_yticklabels()]
    with pytest.warns(UserWarning, match="unseen in training"):
        shap_values(model, X[:1].assign(colour="pink"))


def test_to_shap(frame, monkeypatch):
    X, y = frame
    found = shap_values(weald.DecisionTreeRegressor(max_depth=3).fit(X, y), X)
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        found.to_shap()
    monkeypatch.undo()
    pytest.importorskip("shap")
    explanation = found.to_shap()
    np.testing.assert_array_equal(explanation[:, "rooms"].values, found.values[:, 2])
    np.testing.assert_array_equal(explanation[:, "rooms"].data, X["rooms"])
    assert explanation[0].display_data[3] == "t0"


def test_several_quantiles_add_up_once_they_are_in_order(table):
    model = weald.HistGradientBoostingRegressor(loss="quantile", quantile=[0.48, 0.5], max_iter=9)
    explained = weald.inspection.shap_values(model.fit(*table), table[0])
    sums = explained.base_values + explained.values.sum(axis=1)
    assert explained.output_names == ["quantile 0.48", "quantile 0.5"]
    np.testing.assert_allclose(np.sort(sums, axis=1), model.predict(table[0]), atol=1e-12)
