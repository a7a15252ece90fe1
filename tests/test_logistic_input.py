"""The input contract as a linear model meets it, and scikit-learn's conventions."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.utils.estimator_checks import check_estimator
from weald import LogisticRegression, LogisticRegressionCV
from weald.linear_model import SeparationWarning

MODELS = [
    LogisticRegression(tol=1e-9),
    LogisticRegression(tol=1e-9, l1_ratio=0.5, missing="indicator"),
    LogisticRegressionCV(tol=1e-9, Cs=3, scoring="neg_log_loss"),
]


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(
        {
            "city": rng.choice(["Rome", "Lima", "Oslo"], 600, p=[0.6, 0.2, 0.2]),
            "age": rng.normal(40, 10, 600),
            "size": rng.choice(["S", "M", None], 600),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 999, 600), "D"),
        }
    )
    return X, X["age"] / 10 + (X["city"] == "Rome") + rng.logistic(size=600) > 4.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV(cv=3), MODELS[1]])
def test_check_estimator(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("model", MODELS[::2])
def test_every_parameter_is_checked(model, table):
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {type(model).__name__}"):
            clone(model).set_params(**{name: 1j}).fit(table[0], table[1] > 0)


@pytest.mark.parametrize("columns", [1, 4, 23, 300])
def test_any_layout_gives_the_same_bits(columns, rng):
    X, y = rng.integers(-9, 9, (1501, columns)).astype(float), rng.integers(0, 2, 1501)
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    for same in (
        X.astype(np.float32),
        X.astype(np.int8),
        np.asfortranarray(X),
        np.c_[X, np.full(1501, np.nan)][:, :-1],
        X[::-1].copy()[::-1],
        X.repeat(2, axis=1)[:, ::2],
        pd.DataFrame(X),
    ):
        assert_array_equal(LogisticRegression().fit(same, y).predict_proba(same), expected)


@pytest.mark.parametrize("model", MODELS)
def test_a_sparse_table_gives_the_fit_of_its_dense_copy(model, rng):
    X = rng.normal(size=(300, 40)) * (rng.random((300, 40)) < np.geomspace(1, 0.002, 40))
    y = X[:, 0] + X[:, 9] + rng.logistic(size=300) > 0
    X[:, 5] = rng.integers(0, 3, 300)
    if model.missing == "indicator":
        X[::7, [0, 20]] = np.nan
    halves = scipy.sparse.csr_array(X / 2)
    repeated = (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr)
    model = clone(model).set_params(categorical_features=[5])
    expected = model.fit(X, y).predict_proba(X)
    twins = [scipy.sparse.csc_matrix(X), scipy.sparse.csr_array(repeated, X.shape)]
    for sparse in twins[: 1 if model.missing == "indicator" else 2]:
        assert_allclose(model.fit(sparse, y).predict_proba(sparse), expected, rtol=1e-6)
        assert_allclose(model.predict_proba(X), expected, rtol=1e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), ("float64", "F")])
def test_dense_arrays_are_not_copied(dtype, order):
    code = f"""
import numpy as np, weald
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
X = np.empty((200_000, 100), "{dtype}", "{order}")
np.random.default_rng(0).random(out=X, dtype=X.dtype)
before = peak()
weald.LogisticRegression(n_jobs=2).fit(X, np.arange(len(X)) % 2).predict(X)
print((peak() - before) / X.nbytes)
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) < 0.3


def test_levels_become_named_indicators(frame):
    X, y = frame
    model = LogisticRegression(tol=1e-10).fit(X, y)
    levels = ["city=Lima", "city=Oslo", "city=Rome", "age", "size=M", "size=S", "size is missing"]
    assert model.terms_.tolist() == [*levels, "day"]
    by_hand = np.c_[
        pd.get_dummies(X["city"]),
        X["age"],
        pd.get_dummies(X["size"], dummy_na=True),
        X["day"].to_numpy("M8[us]").astype(float),
    ].astype(float)
    expected = LogisticRegression(tol=1e-10).fit(by_hand, y)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6)
    for other in (pl.from_pandas(X), pa.Table.from_pandas(X), X[X.columns[::-1]]):
        twin = pickle.loads(pickle.dumps(model))
        assert_allclose(twin.predict_proba(other), expected.predict_proba(by_hand), rtol=1e-6)
    one = X[7:8].astype({"city": "category"})
    assert_array_equal(model.predict_proba(one), model.predict_proba(X)[7:8])


@pytest.mark.parametrize("ordered", [False, True])
def test_the_first_category_is_the_reference(frame, ordered):
    X, y = frame
    assert LogisticRegression(None).fit(X, y).terms_[:2].tolist() == ["city=Oslo", "city=Rome"]
    X["city"] = pd.Categorical(X["city"], ["unused", "Rome", "Oslo", "Lima"], ordered)
    assert LogisticRegression(None).fit(X, y).terms_[:2].tolist() == ["city=Oslo", "city=Lima"]


def test_an_unseen_level_counts_as_missing(frame):
    X, y = frame
    for penalty in (None, "l2"):
        model = LogisticRegression(penalty).fit(X, y)
        with pytest.warns(UserWarning, match="'city' has levels unseen.*'Bonn'.*'size'.*'XL'"):
            found = model.decision_function(X.assign(city="Bonn", size="XL"))
        commonest = model.decision_function(X.assign(city="Rome", size=None))
        assert_allclose(found, commonest - (model.coef_[0, 2] if penalty else 0), atol=1e-12)


def test_levels_seen_once_share_a_term(frame):
    X, y = frame
    X["id"] = [f"row {row}" for row in range(598)] + ["twice", "twice"]
    assert LogisticRegression().fit(X, y).terms_[-2:].tolist() == ["id is rare", "id=twice"]


@pytest.mark.parametrize("layout", [pd.DataFrame, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, 'NaN .*missing="indicator"'), (-np.inf, "-inf .*finite"), (1e200, "1e200 .*finite")],
)
def test_a_number_that_is_not_usable_is_named(table, layout, value, message):
    X, y = table[0] * (table[0] > 1), table[1] > 0
    model = LogisticRegression().fit(layout(X), y)
    before = model.coef_
    X[41, 2] = value
    message = "Column '?2'? contains " + message.replace(" ", r" \(first at row 41\)", 1)
    with pytest.raises(ValueError, match=message):
        model.fit(layout(X), y)
    assert model.coef_ is before
    if not np.isfinite(value):
        with pytest.raises(ValueError, match=message):
            model.predict(layout(X))
    model.fit(layout(X), y, sample_weight=np.arange(300) != 41)


def test_missing_numbers_get_the_mean_and_a_flag(table, rng):
    X, y = table[0] + 5, table[1] > 0
    X[::4, 1] = X[::7, 3] = np.nan
    weights = rng.integers(0, 3, 300)
    model = LogisticRegression(None, missing="indicator").fit(X, y, weights)
    assert model.terms_[4:].tolist() == ["x1 is missing", "x3 is missing"]
    imputer = SimpleImputer(add_indicator=True).fit(X.repeat(weights, 0))
    expected = LogisticRegression(None).fit(imputer.transform(X), y, weights)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    X[::5, 0] = np.nan
    assert_allclose(model.predict_proba(X), expected.predict_proba(imputer.transform(X)))


def test_a_row_of_weight_zero_is_absent(frame):
    X, y = frame
    kept = (X["city"] != "Lima").to_numpy()
    X.loc[~kept, "age"] = 1e300
    weighted, dropped = LogisticRegression(None).fit(X, y, kept), LogisticRegression(None)
    assert_array_equal(weighted.summary().z, dropped.fit(X[kept], y[kept]).summary().z)


def test_a_warning_raised_as_an_error_leaves_the_estimator_as_it_was(table):
    X = table[0]
    model = LogisticRegression(None).fit(X, table[1] > 0)
    before = pickle.dumps(model)
    with pytest.raises(SeparationWarning):
        model.fit(X[:, :2], X[:, 0] > 0)
    assert pickle.dumps(model) == before


def test_it_selects_features_and_shows_progress(table, capsys):
    X, y = table[0], table[1] > 0
    assert RFE(LogisticRegression(), n_features_to_select=1).fit(X, y).support_[0]
    assert capsys.readouterr() == ("", "")
    for model in (LogisticRegression(verbose=1), LogisticRegressionCV(verbose=1)):
        model.fit(X, y)
        assert f"{type(model).__name__}: 100%" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_it_has_what_its_namesake_has_but_callbacks(kind, table):
    ours, theirs = (
        each().fit(table[0], table[1] > 0)
        for each in (kind, getattr(sklearn.linear_model, kind.__name__))
    )
    public = {name for name in dir(theirs) if not name.startswith("_") and hasattr(theirs, name)}
    assert {name for name in public if not hasattr(ours, name)} <= {"set_callbacks", "param"}


def fit_and_predict(X):
    return LogisticRegression(None, n_jobs=2).fit(X[:, 1:], X[:, 0] > 0).predict_proba(X[:, 1:])


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_matches_its_parent(rng):
    X = rng.normal(size=(5000, 80))
    expected = fit_and_predict(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, [X]).get(60), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it signals itself")
def test_ctrl_c_stops_a_fit_and_leaves_it_unfitted(rng):
    X, model = rng.normal(size=(100_000, 50)), LogisticRegressionCV(Cs=20_000, tol=1e-12)
    threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0] > rng.normal(size=100_000))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("beside_gap", [0, 1, np.nan])
def test_repeated_sparse_entries_are_one_value_where_gaps_are_filled(beside_gap, rng):
    X, y = rng.normal(4, size=(200, 2)), rng.integers(0, 2, 200)
    X[:20, 0] = np.nan
    halves = np.where(np.isnan(X), beside_gap, X / 2)
    entries = np.hstack([halves, X - halves]).ravel()
    repeated = scipy.sparse.csr_array((entries, [0, 1] * 400, np.arange(0, 801, 4)), X.shape)
    model = LogisticRegression(None, missing="indicator").fit(repeated, y)
    assert_allclose(model.coef_, clone(model).fit(X, y).coef_, rtol=1e-8)
    assert_allclose(model.predict_proba(repeated), model.predict_proba(X))
