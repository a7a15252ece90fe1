import numpy as np
import pytest
import sklearn.ensemble
import weald
from conftest import RELEASE
from numpy.testing import assert_allclose, assert_array_equal

SETTINGS = [
    {},
    {"max_depth": 3, "max_leaf_nodes": None},
    {"l2_regularization": 5.0, "learning_rate": 0.3},
    {"max_bins": 7, "min_samples_leaf": 60},
    {"max_leaf_nodes": 4},
]


def problem(rng, rows, classes):
    X = rng.normal(size=(rows, 5))
    X[:, 3] = np.round(X[:, 3] * 2)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 3] + rng.normal(size=rows)
    X[rng.random(rows) < 0.2, 1] = np.nan
    if classes is None:
        return "HistGradientBoostingRegressor", X, signal
    return "HistGradientBoostingClassifier", X, np.digitize(signal, np.arange(classes - 1))


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("classes", [None, 2, 3])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("weighted", [False, True])
def test_it_gives_scikit_learns_answers(rng, classes, settings, weighted):
    name, X, y = problem(rng, 2003, classes)
    weights = rng.random(len(y)) + 0.5 if weighted else None
    # Releases differ in their quantile rule and in how weights move it, so give each value a bin.
    coarse = weighted or RELEASE < (1, 9)
    X = np.round(X * 10) if coarse else X
    settings = {"max_iter": 8, **settings} | ({"max_bins": 255} if coarse else {})
    ours, theirs = (
        output(getattr(module, name)(**settings).fit(X, y, sample_weight=weights), X)
        for module in (weald, sklearn.ensemble)
    )
    # Early gradients take few values, so ties between splits are real and may fall either way.
    assert np.mean(np.abs(ours - theirs) < 1e-6) > 0.9 or np.abs(ours - theirs).mean() < 0.003
    if classes is None:
        assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("classes", [None, 2, 3])
@pytest.mark.parametrize("extreme", [None, "weight", "fitted"])
def test_large_inputs_are_as_accurate_as_scikit_learn(rng, classes, extreme):
    name, X, y = problem(rng, 40_000, classes)
    weights = np.ones(30_000)
    if extreme == "weight":
        weights[0] = 1e4
    elif extreme == "fitted":
        y = np.where(X[:, 4] > 2, y, 0)
    truth = y[30_000:] if classes is None else np.eye(classes)[y[30_000:]]
    X = np.round(X * 10)

    def loss(module):
        model = getattr(module, name)(max_iter=40, early_stopping=False)
        model.fit(X[:30_000], y[:30_000], sample_weight=weights)
        return np.mean((output(model, X[30_000:]) - truth) ** 2)

    assert loss(weald) < 1.03 * loss(sklearn.ensemble)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_stopping_on_the_training_loss_matches_scikit_learn(rng, classes):
    name, X, y = problem(rng, 1000, classes)
    X = np.round(X * 10)
    settings = {"early_stopping": True, "validation_fraction": None, "tol": 0.05, "max_depth": 2}
    ours, theirs = (getattr(m, name)(**settings).fit(X, y) for m in (weald, sklearn.ensemble))
    assert ours.n_iter_ == theirs.n_iter_ < 100
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-3)
    assert ours.validation_score_.size == 0


@pytest.mark.parametrize("fraction", [0.2, 500])
def test_stopping_on_held_out_rows(rng, fraction):
    X, y = rng.normal(size=(2000, 5)), rng.normal(size=2000)
    model = weald.HistGradientBoostingRegressor(
        early_stopping=True, validation_fraction=fraction, n_iter_no_change=5, random_state=0
    ).fit(X, y)
    assert model.n_iter_ == len(model.validation_score_) - 1 < 20
    assert max(model.validation_score_[-5:]) <= model.validation_score_[-6] + 1e-7
    held = fraction if fraction > 1 else 400
    mean_loss = ((2000 - held) * model.train_score_[-1] + held * model.validation_score_[-1]) / 2000
    assert mean_loss == pytest.approx(-0.5 * np.mean((model.predict(X) - y) ** 2))


def test_auto_stops_early_above_ten_thousand_rows_and_keeps_rare_classes(rng):
    X, y = rng.normal(size=(10_001, 2)), np.r_[2, rng.integers(0, 2, 10_000)]
    model = weald.HistGradientBoostingClassifier(max_iter=2)
    assert model.fit(X, y).do_early_stopping_
    assert np.median(model.predict_proba(X)[:, 2]) == pytest.approx(1 / 9000, rel=0.3)
    assert not model.fit(X[1:], y[1:]).do_early_stopping_


def test_many_bins_resolve_fine_detail():
    x = np.arange(3000.0)[:, None].repeat(2, axis=0)
    y = x[:, 0] == 1234
    settings = {"max_iter": 1, "learning_rate": 1.0, "min_samples_leaf": 1}
    model = weald.HistGradientBoostingRegressor(max_bins=65535, **settings).fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-6)


def test_max_features_draws_that_share_at_each_node(rng):
    X = rng.normal(size=(200, 4))
    y = (X[:, 2] > 0) * 1.0
    settings = {"max_iter": 1, "max_leaf_nodes": 2, "learning_rate": 1.0, "max_features": 0.25}
    scores = [
        weald.HistGradientBoostingRegressor(random_state=seed, **settings).fit(X, y).score(X, y)
        for seed in range(200)
    ]
    assert 30 < np.sum(np.array(scores) > 0.99) < 70


def test_unbounded_trees_grow_until_rows_run_out(rng):
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    settings = {"max_iter": 1, "learning_rate": 1.0, "min_samples_leaf": 1, "max_leaf_nodes": None}
    predicted = weald.HistGradientBoostingRegressor(**settings).fit(X, y).predict(X)
    assert_array_equal(np.round(predicted - y, 5), 0)


@pytest.mark.parametrize("rows", [3000, 20_000])
def test_many_rare_flags_give_scikit_learns_answers(rows):
    """They are listed by row, while the common ones share bytes."""
    rng = np.random.default_rng(0)
    X = (rng.random((rows, 100)) < np.r_[[0.4] * 10, [0.03] * 90]).astype(np.float32)
    y = X @ rng.standard_normal(100) + rng.standard_normal(rows)
    settings = {"max_iter": 5, "max_leaf_nodes": 8, "early_stopping": False}
    ours = weald.HistGradientBoostingRegressor(**settings).fit(X, y)
    theirs = sklearn.ensemble.HistGradientBoostingRegressor(**settings).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("levels", [100, 3000])
def test_a_subset_of_many_levels_gains_as_much_as_the_best(rng, levels):
    codes = np.arange(40 * levels) % levels
    effects = rng.standard_t(3, levels)
    model = weald.HistGradientBoostingRegressor(
        max_iter=1,
        max_leaf_nodes=2,
        learning_rate=1,
        early_stopping=False,
        categorical_features=[0],
    )
    fitted = model.fit(codes[:, None], effects[codes]).predict(np.arange(levels)[:, None])
    lefts, sums = np.arange(1, levels), np.cumsum(np.sort(effects - effects.mean()))[:-1]
    best = (sums**2 / (lefts * (levels - lefts))).max()
    assert fitted.var() == pytest.approx(best, rel=1e-6)


def test_a_level_far_from_all_others_does_not_hide_them(rng):
    codes = np.repeat(np.arange(300), 10)[:, None]
    y = np.r_[1e5, rng.normal(size=299)].repeat(10)
    model = weald.HistGradientBoostingRegressor(categorical_features=[0]).fit(codes, y)
    assert np.median(np.abs(model.predict(codes) - y)) < 0.2
