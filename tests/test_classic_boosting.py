import numpy as np
import pytest
import sklearn.ensemble
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression


def both(name, X, y, weights=None, **params):
    params = {"n_estimators": 15, "min_samples_leaf": 25, **params}
    return [getattr(m, name)(**params).fit(X, y, weights) for m in (weald, sklearn.ensemble)]


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (None, {}),
        (None, {"loss": "absolute_error"}),
        (None, {"loss": "huber", "alpha": 0.8}),
        (None, {"loss": "quantile", "alpha": 0.3}),
        (None, {"init": "zero", "max_leaf_nodes": 5, "max_depth": None}),
        (None, {"init": LinearRegression(), "ccp_alpha": 0.01}),
        (2, {}),
        (2, {"loss": "exponential"}),
        (2, {"init": LogisticRegression()}),
        (3, {}),
        (3, {"init": LogisticRegression()}),
    ],
)
def test_it_gives_scikit_learns_answers(rng, classes, params):
    X, weights = rng.normal(size=(800, 4)).astype(np.float32), rng.random(800) + 0.1
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=800)
    name, method = "GradientBoostingRegressor", "predict"
    if classes:
        name, method, y = (
            "GradientBoostingClassifier",
            "predict_proba",
            np.digitize(y, [0, 1][: classes - 1]),
        )
    ours, theirs = both(name, X, y, weights, **params)
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    assert_allclose(*(list(getattr(m, f"staged_{method}")(X)) for m in (ours, theirs)), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    for array in ("value", "impurity", "threshold"):
        trees = (model.estimators_[-1, -1].tree_ for model in (ours, theirs))
        ours_array, theirs_array = (getattr(tree, array) for tree in trees)
        leaves = ours.estimators_[-1, -1].tree_.children_left < 0
        assert_allclose(ours_array[leaves], theirs_array[leaves], atol=1e-5)


def test_subsampling_and_early_stopping_behave_as_in_scikit_learn(rng):
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + rng.normal(size=3000)
    params = {"n_estimators": 300, "subsample": 0.5, "n_iter_no_change": 5, "random_state": 0}
    ours, theirs = both("GradientBoostingRegressor", X, y, **params)
    assert 20 < ours.n_estimators_ == len(ours.estimators_) == len(ours.oob_scores_) < 100
    assert ours.estimators_[0, 0].tree_.n_node_samples[0] == 1350
    assert_allclose(ours.oob_scores_[:20], theirs.oob_scores_[:20], rtol=0.12)
    assert_allclose(-np.diff(ours.oob_scores_), ours.oob_improvement_[1:])


def test_a_monitor_sees_the_fit_and_can_stop_it(table):
    seen = []

    def monitor(step, model, _):
        seen.append(model.score(*table))
        return step == 4

    model = weald.GradientBoostingRegressor().fit(*table, monitor=monitor)
    assert model.n_estimators_ == 5
    assert seen == sorted(seen)
    assert seen[-1] == model.score(*table)


def test_init_never_sees_the_held_out_rows(rng):
    X, y = rng.normal(size=(400, 2)), rng.normal(size=400)
    model = weald.GradientBoostingRegressor(
        init=weald.DecisionTreeRegressor(), n_iter_no_change=2, validation_fraction=0.5
    ).fit(X, y)
    assert model.init_.tree_.n_node_samples[0] == 200
    assert model.train_score_[0] == 0


@pytest.mark.parametrize("weight", [1e-9, 1e-12])
def test_a_very_light_leaf_has_its_own_mean(weight):
    X, y, weights = np.r_[[0] * 100, 1][:, None], np.r_[[1] * 100, 3.3], np.r_[[1] * 100, weight]
    model = weald.GradientBoostingRegressor(n_estimators=1, learning_rate=1, init="zero")
    assert model.fit(X, y, weights).predict([[1]])[0] == pytest.approx(3.3)
