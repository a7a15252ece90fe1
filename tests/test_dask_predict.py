"""Lazy prediction against the estimator's own."""

import threading
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from weald import ensemble, linear_model, tree
from weald.dask import predict, predict_proba

CHUNKS = ((100, 0, 170, 30), (4,))
FEW = {"n_estimators": 4}
SHORT = {"n_draws": 5, "n_burn": 5, "n_chains": 1}


def frame_of(X):
    index = pd.date_range("2020", periods=len(X), name="day")
    frame = pd.DataFrame(X, index, list("abcd"))
    return frame.assign(d=np.where(X[:, 3] > 0, "up", "down"), when=index)


def labels_of(y):
    return np.array(["low", "middling", "high"])[np.digitize(y, [-0.5, 0.5])]


def never(partition):
    raise AssertionError("It was computed.")


@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(),
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestClassifier(**FEW),
        ensemble.ExtraTreesRegressor(**FEW),
        ensemble.BaggingClassifier(GaussianNB(), **FEW),
        ensemble.BaggingRegressor(Ridge(), **FEW),
        ensemble.AdaBoostClassifier(**FEW),
        ensemble.AdaBoostRegressor(**FEW),
        ensemble.GradientBoostingRegressor(init=Ridge(), **FEW),
        ensemble.HistGradientBoostingClassifier(max_iter=4),
        ensemble.HistGradientBoostingRegressor(max_iter=4, loss="quantile", quantile=[0.1, 0.9]),
        ensemble.BARTRegressor(**SHORT),
        ensemble.BARTClassifier(**SHORT),
        linear_model.LogisticRegression(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_arrays_give_the_local_predictions(estimator, table):
    X, y = table
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(X, labels_of(y) if is_classifier(estimator) else y)
    for function in (predict, predict_proba)[: 1 + is_classifier(estimator)]:
        lazy = function(estimator, da.from_array(X, CHUNKS))
        expected = getattr(estimator, function.__name__)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert lazy.chunks[0] == CHUNKS[0]
        check = assert_array_equal if lazy.dtype.kind == "U" else np.testing.assert_allclose
        check(lazy.compute(scheduler="threads"), expected)


@pytest.mark.parametrize("dtype", [str, object, bool, np.int8])
def test_frames_keep_their_index_and_divisions(client, table, dtype):
    frame, y = frame_of(table[0]), table[1]
    y = labels_of(y).astype(dtype) if dtype in (str, object) else (y > 0).astype(dtype)
    forest = ensemble.RandomForestClassifier(**FEW).fit(frame, y)
    X = dd.from_pandas(frame, npartitions=3)
    # It empties the first partition.
    X, frame = (each[each.when > "2020-05"][list(frame)[::-1]] for each in (X, frame))
    labels, shares = predict(forest, X), predict_proba(forest, X)
    assert labels.divisions == shares.divisions == X.divisions
    expected = pd.Series(forest.predict(frame), frame.index)
    assert labels.dtype == expected.dtype
    pd.testing.assert_series_equal(client.compute(labels).result(), expected, check_freq=False)
    expected = pd.DataFrame(forest.predict_proba(frame), frame.index, forest.classes_.tolist())
    pd.testing.assert_frame_equal(client.compute(shares).result(), expected, check_freq=False)
    joined = X.assign(guess=labels).guess.compute(scheduler="threads")
    assert_array_equal(joined, forest.predict(frame))


def test_several_outputs(table):
    X, y = table
    Y = np.c_[y > 0, np.digitize(y, [-1, 1])]
    classifier = ensemble.RandomForestClassifier(**FEW).fit(X, Y)
    regressor = ensemble.RandomForestRegressor(**FEW).fit(X, Y)
    for lazy in (da.from_array(X, CHUNKS), dd.from_pandas(pd.DataFrame(X), npartitions=2)):
        for forest in (classifier, regressor):
            computed = np.asarray(predict(forest, lazy).compute(scheduler="threads"))
            assert_array_equal(computed, forest.predict(X), strict=True)
        shares = dask.compute(*predict_proba(classifier, lazy), scheduler="threads")
        for computed, expected in zip(shares, classifier.predict_proba(X), strict=True):
            assert_array_equal(computed, expected)


def test_unknown_split_and_sparse_chunks(client, table):
    X, y = table
    forest, lazy = ensemble.RandomForestRegressor(**FEW).fit(X, y), da.from_array(X, (70, 3))
    sparse = da.from_array(X, CHUNKS).map_blocks(scipy.sparse.csr_matrix)
    for given, rows in [(lazy, X), (lazy[lazy[:, 0] > 0], X[X[:, 0] > 0]), (sparse, X)]:
        assert_array_equal(client.compute(predict(forest, given)).result(), forest.predict(rows))


def test_the_call_computes_nothing_but_checks_what_it_can(table):
    X, y = table
    frame = frame_of(X)
    array = da.from_array(X, CHUNKS).map_blocks(never, meta=X[:0])
    lazy = dd.from_pandas(frame, npartitions=2)
    lazy = lazy.map_partitions(never, meta=lazy._meta)
    on_array, on_frame = (tree.DecisionTreeRegressor().fit(each, y) for each in (X, frame))
    assert isinstance(predict(on_array, array), da.Array)
    assert isinstance(predict(on_frame, lazy), dd.Series)
    with pytest.warns(UserWarning, match="time zone"):
        predict(on_frame, lazy.assign(when=lazy.when.dt.tz_localize("UTC")))
    for function, estimator, given, kind, message in [
        (predict, tree.DecisionTreeRegressor(), array, NotFittedError, "not fitted"),
        (predict, on_array, array[:, :3], ValueError, "X has 3 features"),
        (predict, on_frame, lazy.drop(columns="b"), ValueError, "missing columns: 'b'"),
        (predict, on_frame, lazy.a, ValueError, "X is a series"),
        (predict, on_array, X, TypeError, "must be a Dask array"),
        (predict, Ridge().fit(X, y), array, TypeError, "sklearn's Ridge"),
        (predict_proba, on_array, array, TypeError, "has no predict_proba"),
    ]:
        with pytest.raises(kind, match=message):
            function(estimator, given)


@pytest.mark.parametrize("as_frame", [False, True])
def test_the_model_is_one_node_and_later_changes_miss_it(table, as_frame, monkeypatch):
    X, y = table
    logistic = linear_model.LogisticRegression().fit(X, y > 0)
    given = dd.from_pandas(pd.DataFrame(X), npartitions=10) if as_frame else da.from_array(X, 30)
    lazy, expected = predict_proba(logistic, given), logistic.predict_proba(X)
    logistic.coef_ *= 0
    logistic.fit(X, y < 0)
    loads, load = [], type(logistic).__setstate__
    monkeypatch.setattr(type(logistic), "__setstate__", lambda *both: loads.append(load(*both)))
    np.testing.assert_allclose(lazy.compute(scheduler="threads"), expected)
    assert len(loads) == 1


def test_unseen_levels_are_reported_to_the_user(client, table):
    frame, y = frame_of(table[0]), table[1]
    forest = ensemble.RandomForestRegressor(**FEW).fit(frame, y)
    lazy = predict(forest, dd.from_pandas(frame.assign(d="sideways"), npartitions=1))
    with pytest.warns(UserWarning, match="sideways"):
        lazy.compute(scheduler="threads")
    arrived = threading.Event()
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: "sideways" in str(message) and arrived.set()
        client.compute(lazy).result()
        assert arrived.wait(10)
