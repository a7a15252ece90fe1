import numpy as np
import pytest
import scipy.sparse
import sklearn.tree
import weald
from conftest import RELEASE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def problem(rng, criterion, rows=1500, outputs=1, classes=3):
    """Continuous weights and noise, so that no two splits of a large node tie."""
    X = rng.normal(size=(rows, 4)).astype(np.float32)
    X[:, 3] = np.round(X[:, 3] * 3)
    y = np.exp(
        (X[:, :1] + X[:, 1:2] * X[:, 2:3] + X[:, 3:] / 3 + rng.normal(size=(rows, outputs))) / 3
    )
    name = "DecisionTreeRegressor"
    if criterion in ("gini", "entropy", "error"):
        name, y = "DecisionTreeClassifier", np.digitize(y, [0.9, 1.2, 1.6][: classes - 1])
    return name, X, y.squeeze(), rng.random(rows) + 0.1


def both(name, X, y, weights=None, **params):
    return [getattr(module, name)(**params).fit(X, y, weights) for module in (weald, sklearn.tree)]


def assert_same_tree(ours, theirs):
    for name in ("children_left", "children_right", "feature", "n_node_samples", "n_classes"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
    for name in ("threshold", "impurity", "weighted_n_node_samples", "value"):
        assert_allclose(
            getattr(ours.tree_, name), getattr(theirs.tree_, name), 1e-7, 1e-9, err_msg=name
        )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 12},
        {"min_impurity_decrease": 0.001},
        {"min_weight_fraction_leaf": 0.05},
        {"ccp_alpha": 0.002},
    ],
)
def test_it_is_scikit_learns_tree(rng, criterion, outputs, params):
    name, X, y, weights = problem(rng, criterion, outputs=outputs)
    if criterion == "absolute_error" and RELEASE < (1, 8):
        pytest.skip("older releases take minutes, and miss the best split")
    ours, theirs = both(name, X, y, weights, criterion=criterion, min_samples_leaf=40, **params)
    if criterion == "absolute_error":  # Neighbouring cuts often tie exactly.
        error = [np.average(np.abs(m.predict(X) - y).T, -1, weights).mean() for m in (ours, theirs)]
        assert error[0] == pytest.approx(error[1], rel=1e-3)
        assert ours.tree_.impurity[:3] == pytest.approx(theirs.tree_.impurity[:3])
        return
    assert_same_tree(ours, theirs)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


def test_a_large_full_tree_makes_scikit_learns_partitions(rng):
    name, X, y, _ = problem(rng, "squared_error", rows=80_000)
    ours, theirs = both(name, X, y, min_samples_leaf=8)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 5000
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_missing_values_split_as_in_scikit_learn(rng, criterion):
    name, X, y, weights = problem(rng, criterion, classes=2)
    X[(rng.random(X.shape) < 0.1) & (np.arange(4) < 2)] = np.nan
    ours, theirs = both(name, X, y, weights, criterion=criterion, max_depth=3, min_samples_leaf=30)
    if RELEASE >= (1, 8) or criterion in ("gini", "entropy"):
        assert_allclose(ours.predict(X), theirs.predict(X))


def rare_values(rng, rows=3000, columns=150):
    X = rng.normal(size=(rows, columns)).astype(np.float32) * (rng.random((rows, columns)) < 0.03)
    X[:, 0] = rng.permutation(rows) / 1024  # scikit-learn skips a cut between very close values.
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, lambda X: 1 - X])
def test_columns_of_rare_values_make_scikit_learns_partitions(rng, layout):
    X, y = rare_values(rng)
    X = layout(X)
    ours, theirs = both("DecisionTreeRegressor", X, y, min_samples_leaf=3)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 500
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_same_tree(*(clone(ours).set_params(n_jobs=n, random_state=0).fit(X, y) for n in (1, 5)))


@pytest.mark.parametrize("missing", [0, 0.02])
def test_one_tree_sends_sparse_rows_where_it_sends_dense_ones(rng, missing):
    X, y = rare_values(rng, rows=500, columns=20)
    X[rng.random(X.shape) < missing] = np.nan
    model = weald.DecisionTreeRegressor().fit(X, y)
    assert_array_equal(model.predict(scipy.sparse.csr_matrix(X)), model.predict(X))


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("max_features", [None, 5])
def test_small_branches_draw_the_thresholds_that_large_nodes_do(rng, missing, max_features):
    """A bound on leaves, though never reached, has every node searched in the general way."""
    X = np.round(rng.normal(size=(600, 10)) * np.arange(1, 11))
    y = X[:, 0] + rng.normal(size=600)
    X[rng.random(X.shape) < missing] = np.nan
    params = {"splitter": "random", "max_features": max_features, "random_state": 0}
    free, bounded = (
        weald.DecisionTreeRegressor(max_leaf_nodes=most, **params).fit(X, y)
        for most in (None, 10_000)
    )
    assert_array_equal(*(np.sort(model.tree_.threshold) for model in (free, bounded)))
    new = rng.normal(size=X.shape) * np.arange(1, 11)
    assert_array_equal(free.predict(new), bounded.predict(new))


@pytest.mark.parametrize("classes", [3, 5, 9])
def test_small_branches_part_many_classes_as_large_nodes_do(rng, classes):
    X, y = np.round(rng.normal(size=(900, 10)) * 4), rng.integers(classes, size=900)
    X[rng.random(X.shape) < 0.05] = np.nan
    free, bounded = (
        weald.DecisionTreeClassifier(max_leaf_nodes=most, random_state=0).fit(X, y)
        for most in (None, 10_000)
    )
    new = rng.normal(size=X.shape) * 4
    assert_array_equal(free.predict_proba(new), bounded.predict_proba(new))


def test_a_split_that_parts_only_missing_values_keeps_all_others_together(rng):
    """Also those below any that its node saw."""
    for _ in range(40):
        X = np.c_[np.repeat([0, 1], 150), np.r_[np.zeros(150), rng.integers(5, 9, 150)]]
        X[-30:, 1] = np.nan
        y = 100 * X[:, 0] + 10 * np.isnan(X[:, 1]) + rng.normal(size=300)
        X[:150:2, 1] = np.nan
        model = weald.DecisionTreeRegressor(max_depth=2).fit(X, y, rng.random(300) + 0.1)
        assert np.ptp(model.predict([[1, -3], [1, 0], [1, 6], [1, 50]])) == 0


def impurity(criterion, y, weights):
    if criterion == "error":
        return weights.sum() - np.bincount(y, weights).max()
    return min(weights @ np.abs(y - centre) for centre in y)


@pytest.mark.parametrize("criterion", ["error", "absolute_error"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rows", [20, 150])
def test_a_stump_has_the_least_loss_of_any(criterion, classes, rows):
    for seed in range(6):
        name, X, y, weights = problem(np.random.default_rng(seed), criterion, rows, classes=classes)
        X[::7, 0], weights = np.nan, weights if seed % 2 else np.ones(rows)
        sides = [(x <= t) | (np.isnan(x) & left) for x in X.T for t in x for left in (False, True)]
        least = min(
            sum(impurity(criterion, y[side], weights[side]) for side in (left, ~left))
            for left in sides
            if 0 < left.sum() < rows
        )
        for table in (X, scipy.sparse.csr_array(X)):
            tree = (
                getattr(weald, name)(criterion=criterion, max_depth=1).fit(table, y, weights).tree_
            )
            assert (tree.impurity * tree.weighted_n_node_samples)[1:].sum() == pytest.approx(least)


def test_the_error_criterion_grows_a_balanced_tree_where_no_cut_helps(rng):
    X, y = rng.normal(size=(5000, 3)), rng.random(5000) < 0.2
    model = weald.DecisionTreeClassifier(criterion="error").fit(X, y)
    assert model.score(X, y) == 1
    assert model.get_depth() < 150


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_the_pruning_path_is_scikit_learns(rng, criterion):
    name, X, y, weights = problem(rng, criterion)
    models = both(name, X, y, criterion=criterion, min_samples_leaf=40)
    ours, theirs = (model.cost_complexity_pruning_path(X, y, weights) for model in models)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities)
    pruned = [clone(models[0]).set_params(ccp_alpha=a).fit(X, y, weights) for a in ours.ccp_alphas]
    assert np.all(np.diff([model.get_n_leaves() for model in pruned]) < 0)


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_reduced_error_pruning_finds_the_best_subtree(rng, criterion):
    name, X, y, weights = problem(rng, criterion)
    model = getattr(weald, name)(criterion=criterion).fit(X[:1000], y[:1000])
    X, y, weights, tree = X[1000:], y[1000:], weights[1000:], model.tree_
    paths = model.decision_path(X).toarray().astype(bool)

    def loss(predicted):
        return {"gini": predicted != y, "absolute_error": abs(predicted - y)}.get(
            criterion, (predicted - y) ** 2
        )

    def best(node):
        value = tree.value[node, 0]
        as_leaf = (weights * loss(value.argmax() if criterion == "gini" else value[0])) @ paths[
            :, node
        ]
        if tree.children_left[node] < 0:
            return as_leaf, 1
        branch = np.add(best(tree.children_left[node]), best(tree.children_right[node]))
        return (as_leaf, 1) if as_leaf <= branch[0] * (1 + 1e-12) else branch

    assert model.prune(X, y, weights) is model
    assert (weights @ loss(model.predict(X)), model.get_n_leaves()) == pytest.approx(tuple(best(0)))
    assert model.get_n_leaves() < tree.n_leaves / 2


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_monotonic_constraints_give_scikit_learns_tree(rng, criterion):
    name, X, y, weights = problem(rng, criterion, classes=2)
    params = {"criterion": criterion, "monotonic_cst": [1, 0, -1, 0], "min_samples_leaf": 40}
    assert_same_tree(*both(name, X, y, weights, max_depth=4, **params))


@pytest.mark.parametrize("criterion", [*CRITERIA, "error"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_constrained_predictions_are_monotonic(rng, criterion, splitter):
    name, X, y, _ = problem(rng, criterion, classes=2)
    model = getattr(weald, name)(
        criterion=criterion, splitter=splitter, monotonic_cst=[0, 1, -1, 0]
    )
    predict = getattr(model.fit(X, y), "predict_proba", model.predict)
    for step in ([0, 0.3, 0, 0], [0, 0, -0.3, 0]):
        assert (predict(X + step) - predict(X)).reshape(len(X), -1)[:, -1].min() >= 0


def test_random_thresholds_are_uniform_between_the_extremes():
    x = np.r_[0.0, 1, 2, 10][:, None]
    trees = weald.ExtraTreesRegressor(2000, max_depth=1, random_state=0).fit(x, x[:, 0]).estimators_
    thresholds = np.sort([tree.tree_.threshold[0] for tree in trees])
    assert np.abs(thresholds - np.linspace(0, 10, 2000)).max() < 0.4
