import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_friedman1
from sklearn.linear_model import LogisticRegression


def test_two_classes_follow_the_textbook_round_by_round(rng):
    X = rng.normal(size=(120, 3))
    y = np.where(X[:, 0] + X[:, 1] ** 2 + rng.normal(size=120) > 1, 1, -1)
    weights = rng.random(120)
    stump = weald.DecisionTreeClassifier(max_depth=1, criterion="error")
    model = weald.AdaBoostClassifier(stump, n_estimators=15).fit(X, y, weights)
    stumps = np.array([sign * np.where(x <= t, 1, -1) for x in X.T for t in x for sign in (1, -1)])
    weights, votes = weights / weights.sum(), 0
    for step, predicted in enumerate(model.staged_predict(X)):
        guess = stumps[((stumps != y) @ weights).argmin()]
        error = weights[guess != y].sum()
        say = 0.5 * np.log((1 - error) / error)
        assert_array_equal(model.estimators_[step].predict(X), guess)
        assert model.estimator_errors_[step] == pytest.approx(error)
        assert model.estimator_weights_[step] == pytest.approx(2 * say)
        weights = weights * np.exp(-say * y * guess)
        weights, votes = weights / weights.sum(), votes + say * guess
        assert_array_equal(predicted, np.sign(votes))
    assert step == 14


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("depth", [1, 2])
def test_samme_gives_scikit_learns_answers(table, rng, classes, depth):
    X, y = table[0].astype(np.float32), np.digitize(table[1], np.arange(classes - 1))
    base, weights = (
        sklearn.tree.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=10),
        rng.random(300),
    )
    ours, theirs = (
        module.AdaBoostClassifier(base, n_estimators=20, learning_rate=0.7).fit(X, y, weights)
        for module in (weald, sklearn.ensemble)
    )
    assert isinstance(ours.estimators_[0], weald.DecisionTreeClassifier)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for name in ("decision_function", "predict_proba", "predict"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
        staged = (list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs))
        assert_allclose(*staged, atol=1e-9)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_drucker(loss):
    X, y = make_friedman1(400, noise=1, random_state=0)
    model = weald.AdaBoostRegressor(n_estimators=21, loss=loss, learning_rate=0.8, random_state=0)
    each = np.array([tree.predict(X) for tree in model.fit(X, y).estimators_])
    weights = np.full(400, 1 / 400)
    for predicted, error, say in zip(
        each, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        share = np.abs(predicted - y) / np.abs(predicted - y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        assert (error, say) == pytest.approx((weights @ losses, 0.8 * np.log((1 - error) / error)))
        weights = weights * (error / (1 - error)) ** (0.8 * (1 - losses))
        weights /= weights.sum()
    for rounds, staged in enumerate(model.staged_predict(X), 1):
        order = each[:rounds].argsort(axis=0)
        running = model.estimator_weights_[order].cumsum(axis=0)
        middle = (running >= running[-1] / 2).argmax(axis=0)
        assert_array_equal(staged, each[order[middle, np.arange(400)], np.arange(400)])
    assert_array_equal(model.predict(X), staged)
    theirs = sklearn.ensemble.AdaBoostRegressor(
        n_estimators=21, loss=loss, learning_rate=0.8, random_state=0
    )
    assert model.score(X, y) == pytest.approx(theirs.fit(X, y).score(X, y), abs=0.04)


@pytest.mark.parametrize("learning_rate", [3, 50, 1e200])
def test_weights_stay_finite_at_any_learning_rate(learning_rate):
    X, y = load_iris(return_X_y=True)
    for kind in (weald.AdaBoostClassifier, weald.AdaBoostRegressor):
        model = kind(n_estimators=30, learning_rate=learning_rate, random_state=0).fit(X, y)
        assert np.isfinite(model.estimator_weights_).all()
        assert np.isfinite(getattr(model, "predict_proba", model.predict)(X)).all()


@pytest.mark.parametrize("name", ["AdaBoostClassifier", "BaggingClassifier"])
def test_any_other_estimator_is_handed_to_scikit_learn(table, name):
    X, y = table[0], table[1] > 0
    ours, theirs = (
        getattr(module, name)(LogisticRegression(), n_estimators=4, random_state=0).fit(X, y)
        for module in (weald, sklearn.ensemble)
    )
    assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert_array_equal(ours.estimators_[-1].coef_, theirs.estimators_[-1].coef_)
    assert_array_equal(ours.classes_, [False, True])
    assert isinstance(ours.set_params(estimator=None).fit(X, y)[0], weald.DecisionTreeClassifier)
