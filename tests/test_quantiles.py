"""Quantile forests against a naive twin, and boosted lists of quantiles against single ones."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

Forest = partial(weald.RandomForestRegressor, quantiles=True, random_state=0)
Boosting = partial(weald.HistGradientBoostingRegressor, "quantile", max_iter=30, random_state=0)
SHARES = [0.9, 0.0, 0.05, 0.25, 0.5, 1.0]


@pytest.fixture
def frame(rng):
    X = pd.DataFrame({"x": rng.normal(size=1500), "kind": rng.choice(list("abc"), 1500)})
    X["gappy"] = np.where(rng.random(1500) < 0.2, np.nan, rng.random(1500))
    return X, (X["x"] + np.where(X["kind"] == "a", 2, 0.5) * rng.normal(size=1500)).to_numpy()


def meinshausen(model, X, y, new, weights=None):
    weights, order = np.ones(len(y)) if weights is None else weights, np.argsort(y)
    leaves, found = model.apply(X)[order], []
    for own in model.apply(new):
        together = (leaves == own) * weights[order, None]
        running = (together / together.sum(axis=0)).mean(axis=1).cumsum()
        found.append(
            y[order][np.searchsorted(running, np.maximum(np.subtract(SHARES, 1e-9), 1e-12))]
        )
    return np.array(found)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [{}, {"min_samples_leaf": 10}, {"max_depth": 1}, {"ccp_alpha": 0.01}, {"ccp_alpha": 100}],
    ids=str,
)
@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
def test_it_is_meinshausens_forest(kind, params, weighted, frame, rng):
    (X, y), weights = frame, rng.integers(0, 4, 1400) * rng.random(1400) if weighted else None
    X, y, new = X[:1400], y[:1400].round(1 if weighted else 9), X[1400:]
    model = kind(20, quantiles=True, random_state=0, **params).fit(X, y, weights)
    expected = meinshausen(model, X, y, new, weights)
    assert_array_equal(model.predict_quantiles(new, SHARES), expected)
    assert_array_equal(model.predict_quantiles(new, 0.25), expected[:, 3])


def test_it_changes_nothing_else_and_survives_threads_and_pickling(frame):
    X, y = frame
    model = Forest(20, min_samples_leaf=3, n_jobs=1).fit(X, y)
    expected = model.predict_quantiles(X, SHARES)
    plain = Forest(20, min_samples_leaf=3, quantiles=False).fit(X, y)
    assert_array_equal(model.predict_interval(X), plain.predict_interval(X))
    warm = Forest(7, min_samples_leaf=3, n_jobs=3, warm_start=True, quantiles=False).fit(X, y)
    warm.set_params(n_estimators=20, quantiles=True).fit(X, y)
    for twin in (warm, pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_quantiles(X, SHARES), expected)
    assert_array_equal(model.predict_quantiles(X[7:8], SHARES), expected[7:8])


def test_several_outputs_and_sparse_rows(table):
    X, y = table[0] * (table[0] > 0), np.c_[table[1], table[0][:, 3]]
    sparse = scipy.sparse.csr_array(X)
    model = Forest(70, min_samples_leaf=4).fit(sparse, y)
    expected = np.stack([meinshausen(model, X, column, X) for column in y.T], axis=1)
    assert_array_equal(model.predict_quantiles(sparse, SHARES), expected)
    assert_array_equal(model.predict_quantiles(X, 0.5), expected[..., 4])


def test_bad_calls_are_explained(table):
    model = Forest(3).fit(*table)
    for q in (50, -0.1, np.nan, [], [0.5, 2], [[0.5]], "0.5", None):
        with pytest.raises(ValueError, match="'q' parameter of predict_quantiles"):
            model.predict_quantiles(table[0], q)
    with pytest.raises(ValueError, match="Set quantiles=True and fit again"):
        model.set_params(quantiles=False).fit(*table).predict_quantiles(table[0], 0.5)


@pytest.mark.parametrize("extras", [False, True])
def test_boosted_quantiles_are_the_separate_fits_in_order(frame, rng, extras):
    (X, y), shares = frame, [0.52, 0.1, 0.5, 0.9]
    # The quantiles share their test of whether levels matter, so text would part the two.
    X = X.assign(kind=X["kind"] == "a")
    weights, offset = (rng.random(1500), rng.normal(size=1500)) if extras else (None, None)
    model, *each = (
        Boosting(quantile=q, subsample=0.7 if extras else 1).fit(X, y, weights, offset=offset)
        for q in (shares, *shares)
    )
    stages = zip(*(one.staged_predict(X, offset) for one in (model, *each)), strict=True)
    for together, *apart in stages:
        assert (np.diff(together[:, [1, 2, 0, 3]]) >= 0).all()
        assert_allclose(together[:, [1, 2, 0, 3]], np.sort(np.transpose(apart)), atol=1e-12)
    assert (apart[0] < apart[2]).any()
    predicted = pickle.loads(pickle.dumps(model)).predict(X, offset)
    assert_allclose(predicted, together, atol=1e-12)
    assert_array_equal(model.predict(X[:1], None if offset is None else offset[:1]), predicted[:1])


def test_a_list_of_one_gives_one_column(table):
    listed, single = (Boosting(quantile=q).fit(*table).predict(table[0]) for q in ([0.3], 0.3))
    assert_array_equal(listed, single[:, None])


def test_several_quantiles_stop_early_and_score_by_their_mean_loss(frame):
    (X, y), shares = frame, np.array([0.1, 0.9])
    model = Boosting(quantile=shares, max_iter=500)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    pairs = list(zip(shares, model.predict(X[1000:]).T, strict=True))
    loss, score = (
        np.mean([metric(y[1000:], column, alpha=share) for share, column in pairs])
        for metric in (mean_pinball_loss, d2_pinball_score)
    )
    assert model.n_iter_ < 500
    assert -model.validation_score_[-1] == pytest.approx(loss, rel=1e-3)
    assert model.score(X[1000:], y[1000:]) == pytest.approx(score)
    scored = Boosting(quantile=shares, early_stopping=True, scoring=None).fit(X, y)
    assert scored.validation_score_[-1] > 0.1


def test_a_warm_start_keeps_its_quantiles(table):
    warm = Boosting(quantile=[0.2, 0.8], max_iter=10, warm_start=True).fit(*table)
    cold = Boosting(quantile=[0.2, 0.8]).fit(*table)
    warm.set_params(max_iter=30).fit(*table)
    assert_array_equal(warm.predict(table[0]), cold.predict(table[0]))
    for other in (0.2, [0.2, 0.7], [0.2, 0.5, 0.8]):
        with pytest.raises(ValueError, match="A warm start cannot change"):
            warm.set_params(max_iter=40, quantile=other).fit(*table)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"quantile": []}, "'quantile' parameter"),
        ({"quantile": [0.5, 1]}, "'quantile' parameter"),
        ({"quantile": [0.5, 0.5]}, "has repeats"),
        ({"quantile": [0.5], "loss": "huber"}, "needs loss='quantile'"),
    ],
)
def test_bad_lists_are_explained(table, params, message):
    with pytest.raises(ValueError, match=message):
        Boosting().set_params(**params).fit(*table)
