"""Boosting on a cluster gives the model of one machine."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from sklearn.base import clone
from weald import HistGradientBoostingClassifier as Classifier
from weald import HistGradientBoostingRegressor as Regressor

SMALL = {"max_iter": 3, "max_leaf_nodes": 7, "learning_rate": 0.3, "random_state": 0}


def table(rows=3000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 5))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * rng.standard_normal(rows)
    X[:, 3] = rng.integers(0, 4, rows)
    X[rng.random(rows) < 0.1, 2] = np.nan
    return X, signal + X[:, 3] / 2


def unevenly(array):
    """With an empty partition and one of a single row."""
    rows = array.shape[0]
    sizes = (rows // 2, 0, 1, rows // 8, rows - rows // 2 - 1 - rows // 8)
    return da.from_array(array, chunks=(sizes, *array.shape[1:]), asarray=False)


def raw(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def both(client, model, X, y, weights=None, split=unevenly):
    local = clone(model).fit(X, y, weights)
    parts = [None if each is None else split(each) for each in (X, y, weights)]
    assert weald.dask.fit(model, *parts, client=client) is model
    assert vars(model).keys() == vars(local).keys()
    assert model._model.n_splits == local._model.n_splits > 0
    np.testing.assert_allclose(raw(model, X), raw(local, X), rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(model.feature_importances_, local.feature_importances_, atol=1e-7)
    np.testing.assert_allclose(model.train_score_, local.train_score_)
    np.testing.assert_allclose(model.validation_score_, local.validation_score_)
    return local


def test_a_large_table_gives_the_same_bytes(client):
    """Its cuts come from a sample, and it stops early by default."""
    X, y = table(250_000)
    model = Classifier(max_iter=2, random_state=0)
    local = both(client, model, X.astype(np.float32), y > 1)
    assert pickle.dumps(model._model) == pickle.dumps(local._model)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_leaf_nodes": None, "max_depth": 4},
        {"max_leaf_nodes": 20, "max_features": 0.5, "l1_regularization": 2.0},
        {"monotonic_cst": [0, 0, 0, -1, 0], "interaction_cst": [[0, 1]], "max_bins": 1000},
        {"loss": "poisson", "min_child_weight": 50.0},
    ],
    ids=str,
)
def test_settings_mean_the_same(client, settings):
    X, y = table()
    counts = np.sort(np.round(np.maximum(y - 1, 0)))  # The first partition has only zeros.
    both(client, Regressor(**SMALL | settings), X[np.argsort(y)], counts)


def test_weights_early_stopping_and_intervals(client):
    X, y = table()
    weights = np.random.default_rng(1).exponential(size=len(y)) * (np.arange(len(y)) % 7 > 0)
    weights[1501:1876], weights[1876:] = 0, weights[1876:] * 100
    stopping = {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.05, "max_iter": 50}
    model = Regressor(**SMALL | stopping)
    local = both(client, model, X, y * 1e6 ** (np.arange(len(y)) == 7), weights)
    assert model.n_iter_ == local.n_iter_ < 50
    np.testing.assert_allclose(model.predict_interval(X), local.predict_interval(X), rtol=1e-6)
    with pytest.warns(UserWarning, match="trained on"):
        model.calibrate_intervals(X, y)


def test_partitions_sorted_by_class(client):
    X, y = table()
    labels = np.array(["d", "a", "c", "b"])[np.searchsorted([-1, 1, 2], np.sort(y))]
    model = Classifier(**SMALL | {"max_iter": 2}, early_stopping=True, class_weight="balanced")
    local = both(client, model, X[np.argsort(y)], labels, (labels != "c") * 1.0)
    assert list(model.classes_) == list(local.classes_) == ["a", "b", "c", "d"]


def test_a_frame_whose_partitions_differ_in_their_levels(client):
    rng, rows = np.random.default_rng(0), 3000
    town, flag = np.sort(rng.integers(0, 40, rows)), rng.integers(0, 3, rows)
    X = pd.DataFrame({"x": rng.standard_normal(rows), "town": [f"t{each}" for each in town]})
    X["flag"], X["noise"] = np.array(["p", "q", "r"])[flag], rng.integers(0, 9, rows)
    X["id"], X["price"] = [f"id{row}" for row in range(rows)], (town % 5).astype(str)
    X["size"] = pd.Categorical.from_codes(town % 3, ["s", "m", "l"], ordered=True)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(town % 7, unit="D")
    X.loc[: rows // 3, "noise"] = np.nan
    y = np.sin(town) + np.sign(X["x"]) * (flag - 1) + 0.1 * rng.standard_normal(rows)
    model = Regressor(**SMALL | {"max_iter": 6}, categorical_features=["noise"])
    local = both(client, model, X, y, split=lambda each: dd.from_pandas(each, npartitions=11))
    assert list(model.feature_types_) == list(local.feature_types_)


def test_sparse_blocks(client):
    X = scipy.sparse.random_array((3000, 200), density=0.03, format="csr", rng=0)
    y = X[:, :20].sum(axis=1) > 0.2
    both(client, Classifier(**SMALL), scipy.sparse.csr_matrix(X), y)


def test_each_round_samples_all_partitions(client):
    X, y = table()
    X, y = X[np.argsort(y)], np.sort(y)
    model = weald.dask.fit(
        Regressor(**SMALL, subsample=0.3), unevenly(X), unevenly(y), None, client
    )
    scores = [Regressor(**SMALL, subsample=0.3).set_params(random_state=seed) for seed in range(20)]
    scores = [each.fit(X, y).score(X, y) for each in scores]
    assert min(scores) - 0.02 < model.score(X, y) < max(scores) + 0.02
    assert model.score(X, y) != Regressor(**SMALL).fit(X, y).score(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "quantile", "quantile": 0.5}, "loss='quantile'"),
        ({"loss": "absolute_error"}, "loss='absolute_error'"),
        ({"loss": lambda y, raw: (raw - y, 1)}, "callable loss"),
        ({"scoring": "r2"}, "scoring='r2'"),
        ({"loss": "gamma"}, "strictly positive"),
    ],
)
def test_refusals_name_the_option(client, settings, message):
    X, y = table(100)
    with pytest.raises(ValueError, match=message):
        weald.dask.fit(Regressor(**settings), unevenly(X), unevenly(y), client=client)
