"""Searches that skip columns or classes must still find the best split."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.tree
import weald
from numpy.testing import assert_allclose, assert_array_equal


def awkward(rng, rows, columns, filled=1.0):
    """Signed numbers, codes and flags, some with gaps, and one column that mirrors another."""
    X = rng.normal(size=(rows, columns)).astype(np.float32)
    X[:, 1::3] = np.round(2 * X[:, 1::3])
    X[:, 2::6] = X[:, 2::6] > 0
    X[:, 3:][rng.random((rows, columns - 3)) < rng.choice([0, 0.2, 0.8], columns - 3)] = np.nan
    X[rng.random(X.shape) >= filled] = 0
    X[:, -1] = -X[:, 0]
    return X


def assert_same_splits(ours, theirs):
    for name in ("children_left", "feature", "threshold", "missing_go_to_left", "n_node_samples"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))


@pytest.mark.parametrize("classes", [3, 40])
@pytest.mark.parametrize("leaf", [1, 25])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("filled", [1.0, 0.1])
def test_each_stump_of_many_classes_has_the_least_impurity(rng, classes, leaf, layout, filled):
    X, y = awkward(rng, 400, 12, filled), rng.permutation(400) % classes
    weights = rng.lognormal(size=400)
    base = sklearn.tree.DecisionTreeClassifier(max_depth=1, min_samples_leaf=leaf)
    model = weald.AdaBoostClassifier(base, n_estimators=12).fit(layout(X), y, weights)
    present = (x <= t for x in X.T for t in np.unique(x))
    cuts = np.array([*present, *((x <= t) | np.isnan(x) for x in X.T for t in np.unique(x))])
    cuts = cuts[np.minimum(cuts.sum(axis=1), (~cuts).sum(axis=1)) >= leaf]
    for stump, say in zip(model.estimators_, model.estimator_weights_, strict=True):
        by_class = np.eye(classes)[y] * (weights / weights.sum())[:, None]
        purity = sum(
            ((side @ by_class) ** 2).sum(1) / (side @ by_class).sum(1) for side in (cuts, ~cuts)
        )
        tree, left = stump.tree_, stump.apply(X) == 1
        assert tree.impurity[1:] @ tree.weighted_n_node_samples[1:] == pytest.approx(
            1 - purity.max()
        )
        for node, side in [(1, left), (2, ~left)]:
            assert tree.n_node_samples[node] == side.sum()
            assert_allclose(tree.value[node, 0], side @ by_class / by_class[side].sum(), atol=1e-12)
        weights = weights * np.exp(say * (stump.predict(X) != y))


def test_stumps_share_out_tied_columns_at_any_thread_count(rng):
    X, y = np.repeat(rng.normal(size=(3000, 1)), 4, axis=1), rng.integers(3, size=3000)
    one, three = (weald.AdaBoostClassifier(n_jobs=n, random_state=0).fit(X, y) for n in (1, 3))
    assert one.feature_importances_.all()
    assert_array_equal(one.feature_importances_, three.feature_importances_)


@pytest.mark.parametrize("target", ["noise", "offset", "outlier"])
@pytest.mark.parametrize("spread", [0, 1, 8])
@pytest.mark.parametrize("leaf", [1, 20])
def test_a_boosted_tree_is_the_tree_of_its_residuals(rng, target, spread, leaf):
    X, y = awkward(rng, 600, 40)[:, :-1], rng.normal(size=600).astype(np.float32).astype(float)
    y = np.round(16 * y) / 16 + 2**19 if target == "offset" else y
    y[0] = 2**30 if target == "outlier" else y[0]
    weights = rng.lognormal(0, spread, 600) if spread else None
    settings = {"max_depth": 4, "min_samples_leaf": leaf, "random_state": 0}
    boosted = weald.GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, init="zero", **settings
    )
    alone = weald.DecisionTreeRegressor(**settings).fit(X, y, weights)
    assert_allclose(boosted.fit(X, y, weights).predict(X), alone.predict(X), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("leaf", [1, 3])
def test_sparse_columns_give_the_dense_tree_ties_and_all(rng, classes, leaf):
    X, y = awkward(rng, 1500, 60, filled=0.05), rng.integers(classes or 5, size=1500)
    kind = weald.DecisionTreeClassifier if classes else weald.DecisionTreeRegressor
    sparse, dense = (
        kind(min_samples_leaf=leaf, random_state=0).fit(table, y)
        for table in (scipy.sparse.csr_array(X), X)
    )
    assert_same_splits(sparse, dense)


@pytest.mark.parametrize("classes", [3, 6, 30])
def test_classes_that_share_words_split_as_weighted_ones_do(rng, classes):
    X, y = awkward(rng, 900, 9), rng.integers(classes, size=900)
    plain, weighted = (
        weald.DecisionTreeClassifier(random_state=0).fit(X, y, weights)
        for weights in (None, np.r_[np.ones(899), 1 + 2**-52])
    )
    assert_same_splits(plain, weighted)


@pytest.mark.parametrize("rows", [60, 700, 6000])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.floor(x * 256),
        lambda x: 3 * np.floor(x * 50) + 7,
        lambda x: np.r_[np.floor(x[:-1] * 9), 256],
        lambda x: np.r_[np.floor(x[:-1] * 9), 0.5],
        lambda x: np.round(x - 0.5),
        lambda x: 1 + np.floor(x * 300) * 2**-51,
        lambda x: x.astype(np.float32),
    ],
)
def test_a_full_tree_cuts_between_all_neighbouring_values(rng, rows, make):
    x = make(rng.random(rows)).astype(float)
    values, ranks = np.unique(x, return_inverse=True)
    tree = weald.DecisionTreeRegressor().fit(x[:, None], ranks).tree_
    assert_array_equal(np.sort(tree.threshold[tree.feature == 0]), values[:-1] / 2 + values[1:] / 2)
