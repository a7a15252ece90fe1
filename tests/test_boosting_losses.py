"""Losses, penalties, constraints, offsets and stopping rules."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import weald
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import get_scorer, mean_tweedie_deviance

Regressor, Classifier = weald.HistGradientBoostingRegressor, weald.HistGradientBoostingClassifier
REGRESSORS = [Regressor, weald.GradientBoostingRegressor]


@pytest.fixture
def coarse(rng):
    """Few distinct values, so that every library finds the same bins."""
    X = rng.integers(0, 12, (3000, 4)).astype(float)
    return X, np.exp((X[:, 0] - X[:, 1] * (X[:, 2] > 5)) / 12 + rng.normal(size=3000) / 2)


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"loss": "absolute_error"},
        {"loss": "quantile", "quantile": 0.8},
        {"monotonic_cst": [1, -1, 0, 1]},
        {"monotonic_cst": [-1, 0, 0, 0], "l2_regularization": 30.0},
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
    ],
)
def test_losses_and_constraints_give_scikit_learns_answers(coarse, rng, params):
    (X, y), weights = coarse, rng.random(3000) + 0.5
    ours, theirs = (
        module.HistGradientBoostingRegressor(max_iter=10, max_leaf_nodes=8, **params)
        .fit(X, y, sample_weight=weights)
        .predict(X)
        for module in (weald, sklearn.ensemble)
    )
    assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(
    ("objective", "ours"),
    [
        ("reg:squarederror", Regressor()),
        ("binary:logistic", Classifier()),
        ("reg:gamma", Regressor(loss="gamma")),
        ("reg:tweedie", Regressor(loss="tweedie", tweedie_power=1.3)),
    ],
)
@pytest.mark.parametrize("penalties", [(0, 1, 0, 1), (8, 20, 0, 1), (0, 0, 3, 1), (2, 5, 1, 60)])
def test_gains_and_leaves_match_xgboost(coarse, rng, objective, ours, penalties):
    (X, y), weights = coarse, rng.integers(1, 4, 3000)
    y = y > 1 if objective == "binary:logistic" else y
    names = ("l1_regularization", "l2_regularization", "min_split_gain", "min_child_weight")
    ours.set_params(max_iter=4, max_depth=3, learning_rate=0.5, min_samples_leaf=1)
    ours.set_params(**dict(zip(names, penalties, strict=True))).fit(X, y, weights)
    params = dict(zip(("alpha", "lambda", "gamma", "min_child_weight"), penalties, strict=True))
    params |= {"objective": objective, "max_depth": 3, "eta": 0.5, "verbosity": 0}
    params |= {"tweedie_variance_power": 1.3} if "tweedie" in objective else {}
    params["base_score"] = np.average(y, weights=weights)
    theirs = xgboost.train(params, xgboost.DMatrix(X, y, weight=weights), 4)
    predicted = ours.predict_proba(X)[:, 1] if y.dtype == bool else ours.predict(X)
    assert_allclose(predicted, theirs.predict(xgboost.DMatrix(X)), rtol=1e-4)
    gains = [theirs.get_score(importance_type="total_gain").get(f"f{i}", 0) for i in range(4)]
    assert_allclose(ours._model.importances(None, 1), gains, rtol=1e-3)
    assert_allclose(ours.feature_importances_, gains / np.sum(gains), atol=1e-4)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_huber_shrugs_off_outliers(table, kind):
    X, y = table
    spoiled = np.where(np.arange(300) % 25 == 0, 1e4, y)
    huber, squared = (kind(loss=loss, min_samples_leaf=20) for loss in ("huber", "squared_error"))
    assert huber.fit(X, spoiled).score(X, y) > 0.5 > squared.fit(X, spoiled).score(X, y)


def test_exponential_loss_estimates_probabilities(rng):
    x = rng.integers(0, 3, (3000, 1))
    y = rng.random(3000) < (x[:, 0] + 1) / 4
    expected = [y[x[:, 0] == value].mean() for value in range(3)]
    assert_allclose(
        Classifier("exponential").fit(x, y).predict_proba([[0], [1], [2]])[:, 1], expected, 1e-3
    )


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_deviances_fall_and_recover_group_means(rng, kind, loss, power):
    x = rng.integers(0, 3, (900, 1))
    y = rng.gamma(2, 1 + 50 * x[:, 0])
    model = kind(loss=loss, learning_rate=0.3).fit(x, y)
    assert_allclose(
        model.predict([[0], [1], [2]]), [y[x[:, 0] == v].mean() for v in range(3)], 1e-4
    )
    deviances = [
        mean_tweedie_deviance(y, staged, power=power) for staged in model.staged_predict(x)
    ]
    assert np.all(np.diff(deviances) < 1e-9)


def poisson(y, raw):
    return np.exp(raw) - y, np.exp(raw)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_callable_loss_equals_the_built_in_one(coarse, rng, kind):
    (X, y), weights = coarse, rng.integers(0, 3, 3000)
    for built_in, given, link in (
        ("squared_error", lambda y, raw: (raw - y, 1), np.positive),
        ("poisson", poisson, np.exp),
    ):
        ours, expected = (
            kind(loss=loss, random_state=0).fit(X, y, weights) for loss in (given, built_in)
        )
        assert np.abs(link(ours.predict(X)) / expected.predict(X) - 1).mean() < 1e-4


def test_a_callable_loss_classifies_and_stops_early(coarse):
    X, y = coarse[0], coarse[1] > 1

    def logistic(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    ours, expected = (
        Classifier(loss, early_stopping=True, tol=1e-3, random_state=0).fit(X, y)
        for loss in (logistic, "log_loss")
    )
    assert ours.n_iter_ == expected.n_iter_ < 100
    assert_allclose(
        ours.validation_score_,
        expected.validation_score_ - expected.validation_score_[0],
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("loss", "error"),
    [
        (lambda y, raw: 1 / 0, ZeroDivisionError),
        (lambda y, raw: (raw[1:], 1), ValueError),
        (lambda y, raw: (y, -1), ValueError),
        (lambda y, raw: (y, 0), ValueError),
    ],
)
def test_a_bad_callable_raises_and_changes_nothing(table, loss, error):
    model = Classifier(loss)
    with pytest.raises(error):
        model.fit(table[0], np.digitize(table[1], [0, 1]))
    assert not hasattr(model, "classes_")


def test_an_exposure_offset_equals_weighted_rates(coarse, rng):
    X, exposure = coarse[0], rng.random(3000) + 0.2
    counts = rng.poisson(coarse[1] * exposure)
    params = {"loss": "poisson", "max_iter": 10, "max_leaf_nodes": 8}
    with_offset = Regressor(**params).fit(X, counts, offset=np.log(exposure))
    rates = Regressor(**params).fit(X, counts / exposure, sample_weight=exposure).predict(X)
    assert_allclose(with_offset.predict(X), rates, rtol=1e-5)
    assert_allclose(with_offset.predict(X, offset=np.log(exposure)), rates * exposure, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_an_offset_equals_fitting_the_residuals(coarse, rng, loss):
    (X, y), offset = coarse, rng.normal(size=3000)
    weights, params = rng.random(3000), {"loss": loss, "max_iter": 10}
    model = Regressor(**params).fit(X, y, weights, offset=offset)
    assert_allclose(
        model.predict(X), Regressor(**params).fit(X, y - offset, weights).predict(X), atol=1e-5
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_baseline_is_calibrated_given_the_offset(rng, classes):
    y, offset = rng.integers(0, classes, 500), 2 + rng.normal(size=(500, 3))[:, : 2 * classes - 3]
    model = Classifier(max_iter=1).fit(np.zeros((500, 1)), y, offset=offset)
    mean = model.predict_proba(np.zeros((500, 1)), offset=offset).mean(axis=0)
    assert_allclose(mean, np.bincount(y) / 500, atol=1e-6)


@pytest.mark.parametrize(
    "params", [{}, {"loss": "absolute_error"}, {"subsample": 0.5, "l1_regularization": 1}]
)
def test_constrained_predictions_are_monotonic(table, params):
    X = pd.DataFrame(table[0], columns=list("abcd"))
    model = Regressor(monotonic_cst={"b": 1, "c": -1}, min_samples_leaf=5, **params).fit(
        X, table[1]
    )
    for step in ([0, 0.3, 0, 0], [0, 0, -0.3, 0]):
        assert (model.predict(X + step) - model.predict(X)).min() >= -1e-12


def test_subsample_grows_each_tree_on_that_share(rng):
    x, y = np.arange(200.0)[:, None], rng.normal(size=200)
    params = {"max_iter": 1, "learning_rate": 1.0, "min_samples_leaf": 1, "max_leaf_nodes": None}
    assert (
        np.isclose(Regressor(subsample=0.3, **params).fit(x, y).predict(x), y, atol=1e-6).sum()
        == 60
    )
    model = Regressor(subsample=0.5, early_stopping=True, max_iter=20)
    model.fit(x, x[:, 0], X_val=x, y_val=x[:, 0])
    assert model.validation_score_[-1] == pytest.approx(
        -np.mean((model.predict(x) - x[:, 0]) ** 2) / 2
    )


@pytest.mark.parametrize(
    "scoring",
    ["roc_auc", "neg_log_loss", "accuracy", lambda model, X, y: model.score(X[::2], y[::2])],
)
def test_early_stopping_on_given_rows_by_any_scorer(rng, scoring):
    X = pd.DataFrame({"x": rng.normal(size=1000), "c": rng.choice(list("abc"), 1000)})
    y = np.where(X["x"] + (X["c"] == "a") + rng.normal(size=1000) > 0, "yes", "no")
    model = Classifier(scoring=scoring, n_iter_no_change=3)
    model.fit(X[:700], y[:700], X_val=X[700:], y_val=y[700:])
    assert len(model.validation_score_) - 1 == model.n_iter_ < 100
    assert model.validation_score_[-1] == pytest.approx(
        get_scorer(scoring)(model, X[700:], y[700:])
    )
    assert model.train_score_[-1] == pytest.approx(get_scorer(scoring)(model, X[:700], y[:700]))


def test_staged_predictions_are_those_of_shorter_fits(table):
    X, y = table[0], np.digitize(table[1], [0, 1])
    staged = list(Classifier(max_iter=6).fit(X, y).staged_predict_proba(X))
    for rounds in (1, 6):
        assert_array_equal(
            staged[rounds - 1], Classifier(max_iter=rounds).fit(X, y).predict_proba(X)
        )


def test_a_class_of_no_weight_works_with_scorers_validation_rows_and_offsets(table):
    X, y = table[0], np.digitize(table[1], [0, 1])
    model = Classifier(class_weight={2: 0}, early_stopping=True, scoring="neg_log_loss")
    model.fit(X, y, offset=np.ones((300, 3)), X_val=X, y_val=y, offset_val=np.ones((300, 3)))
    assert_allclose(model.predict_proba(X, offset=np.ones((300, 3))), model.predict_proba(X))
    assert model.validation_score_[-1] > model.validation_score_[0]


def test_a_warm_start_refuses_another_link(coarse):
    model = Regressor(warm_start=True, max_iter=2).fit(*coarse)
    with pytest.raises(ValueError, match="cannot change to a loss"):
        model.set_params(loss="gamma", max_iter=3).fit(*coarse)
