"""On thousands of rows with repeated values, AdaBoost and classic boosting grow on histograms."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
import sklearn.tree
import weald
from numpy.testing import assert_allclose, assert_array_equal

ROWS = 6001


@pytest.fixture
def discrete(rng):
    """Columns of 2 to 700 unevenly spaced values, and a noisy signal."""
    X = np.column_stack([rng.integers(0, n, ROWS) ** 1.5 for n in (2, 9, 40, 700, 5)])
    signal = X[:, 0] * X[:, 1] / 9 + np.sin(X[:, 2] / 50) + X[:, 3] / 9000 + rng.normal(size=ROWS)
    return X.astype(np.float32), signal


def first_tree(X, y, weights=None, **params):
    """One round from zero is a regression tree on y."""
    params = {"n_estimators": 1, "learning_rate": 1, "init": "zero", "random_state": 0, **params}
    return weald.GradientBoostingRegressor(**params).fit(X, y, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 5, "min_samples_leaf": 40},
        {"max_depth": 4, "min_samples_split": 900},
        {"max_depth": None, "max_leaf_nodes": 11},
        {"min_weight_fraction_leaf": 0.0907},
        {"max_depth": 4, "min_impurity_decrease": 0.01},
        {"max_depth": 4, "ccp_alpha": 0.01},
    ],
)
def test_a_tree_is_scikit_learns(discrete, rng, params, weighted):
    (X, y), weights = discrete, rng.random(ROWS) + 0.1 if weighted else None
    y = y.astype(np.float32)
    ours = first_tree(X, y, weights, **params).estimators_[0, 0].tree_
    theirs = sklearn.tree.DecisionTreeRegressor(**{"max_depth": 3, **params}).fit(X, y, weights)
    for name in ("feature", "n_node_samples", "children_left"):
        assert_array_equal(getattr(ours, name), getattr(theirs.tree_, name))
    for name in ("threshold", "value", "impurity", "weighted_n_node_samples"):
        assert_allclose(getattr(ours, name), getattr(theirs.tree_, name), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("depth", [1, 3])
def test_samme_gives_scikit_learns_answers(discrete, rng, depth):
    X, y, weights = discrete[0], discrete[1] > 1, rng.random(ROWS)
    base = sklearn.tree.DecisionTreeClassifier(
        max_depth=depth, min_samples_leaf=30, min_impurity_decrease=2e-4
    )
    ours, theirs = (
        module.AdaBoostClassifier(base, n_estimators=12).fit(X, y, weights)
        for module in (weald, sklearn.ensemble)
    )
    for name in ("estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


def test_r2_judges_the_rows_that_it_did_not_draw(discrete):
    X, y = discrete[0], discrete[1] + 1e9
    model = weald.AdaBoostRegressor(n_estimators=2, random_state=0).fit(X, y)
    errors = np.abs(model[0].predict(X) - y)
    assert model.estimator_errors_[0] == pytest.approx(errors.mean() / errors.max())
    assert model[0].tree_.weighted_n_node_samples[0] == ROWS
    centred = weald.AdaBoostRegressor(n_estimators=2, random_state=0).fit(*discrete)
    assert_allclose(model.predict(X) - 1e9, centred.predict(X), atol=1e-5)


def test_gaps_levels_and_sparse_columns_split_as_in_a_single_tree(discrete, rng):
    X, y = pd.DataFrame(discrete[0]).add_prefix("x"), discrete[1]
    X["level"] = rng.choice(["a", "b", "c", "d", None], ROWS)
    X[["x1", "x2"]] = X[["x1", "x2"]].mask(rng.random((ROWS, 2)) < 0.2)
    y = (y + 2 * X.level.isin(["a", "d"]) + 2 * X.x1.isna()).to_numpy(np.float32)
    fresh = X.apply(lambda column: column.sample(frac=1, random_state=rng).to_numpy())
    alone = weald.DecisionTreeRegressor(max_depth=3).fit(X, y)
    assert_allclose(first_tree(X, y).predict(fresh), alone.predict(fresh), rtol=1e-6)
    mostly_zero = discrete[0] * (rng.random((ROWS, 5)) < 0.1)
    dense, sparse = (first_tree(Z, y) for Z in (mostly_zero, scipy.sparse.csr_array(mostly_zero)))
    assert_array_equal(dense.predict(discrete[0]), sparse.predict(discrete[0]))


@pytest.mark.parametrize("outlier", [0, 1e25])
def test_a_split_that_gains_nothing_or_hides_behind_an_outlier_is_still_made(outlier):
    X = np.indices((2, 2, 1000)).reshape(3, -1).T % 2
    X[:, 2] = np.arange(4000) == 0 if outlier else 0
    y = (X[:, 0] ^ X[:, 1]) + outlier * X[:, 2]
    leaves = first_tree(X, y).apply(X)[:, 0]
    assert all(len(set(y[leaves == leaf])) == 1 for leaf in set(leaves))


def test_a_pure_node_is_a_leaf_and_tied_columns_share_the_splits(discrete):
    X = discrete[0][:, [1, 1]]
    trees = [
        first_tree(X, X[:, 0] > 5, random_state=seed).estimators_[0, 0].tree_ for seed in range(12)
    ]
    assert {tree.node_count for tree in trees} == {3}
    assert {tree.feature[0] for tree in trees} == {0, 1}


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("AdaBoostClassifier", {}),
        ("AdaBoostRegressor", {}),
        ("GradientBoostingClassifier", {"subsample": 0.7, "n_iter_no_change": 5}),
        ("GradientBoostingRegressor", {}),
    ],
)
def test_threads_change_no_bit(discrete, name, params):
    X, y = discrete[0], discrete[1] > 1 if "Classifier" in name else discrete[1]
    models = [
        getattr(weald, name)(n_estimators=8, random_state=0, n_jobs=jobs, **params).fit(X, y)
        for jobs in (1, 3)
    ]
    assert_array_equal(*(getattr(m, "decision_function", m.predict)(X) for m in models))


def test_levels_are_judged_as_in_a_single_tree_whatever_the_weights(rng):
    for _ in range(20):
        level, x = rng.integers(0, 100, 2000), rng.integers(0, 10, 2000)
        X = pd.DataFrame({"level": pd.Categorical(level), "x": x})
        y = 0.5 * rng.normal(size=100)[level] + 0.1 * x + rng.normal(size=2000) > 1.5
        weights = np.exp(rng.normal(size=2000))
        alone = weald.DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
        one, other = (weald.AdaBoostClassifier(n_estimators=5).fit(X, t, weights) for t in (y, ~y))
        assert_array_equal(one[0].apply(X), alone.apply(X))
        assert_allclose(one.decision_function(X), -other.decision_function(X), atol=1e-9)
