"""Logistic regression on a cluster of worker processes, against the local fit and its peers."""

import pickle
import uuid
import warnings
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import sklearn.linear_model
import statsmodels.api as sm
import weald.dask
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from weald.dask import _logistic
from weald.linear_model import CollinearityWarning, LogisticRegression, SeparationWarning

#: Where partitions start and end, as shares of the rows: two are empty and one is tiny.
CUTS = (0, 0, 0.003, 0.4, 0.4, 1)


def labels_for(X, classes=2, seed=1):
    rng = np.random.default_rng(seed)
    scores = X @ rng.normal(size=(X.shape[1], classes))
    scores = (scores - scores.mean(axis=0)) / scores.std()
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def numbers(rows=600, columns=5, classes=2):
    """Sorted by label, so that most partitions lack a class."""
    X = np.random.default_rng(0).normal(size=(rows, columns)) + np.arange(columns) % 7
    y = labels_for(X, classes)
    order = y.argsort(kind="stable")
    return X[order], y[order]


def sparse(rows, columns, per_row, classes=2):
    """Some columns are in no row, some in just one, and the first in nearly all."""
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((rows, columns), density=per_row / columns, rng=rng).tolil()
    X[5:, 0] = rng.normal(3, size=(rows - 5, 1))
    return X.tocsr(), labels_for(X.tocsr(), classes)


def split(values, cuts=CUTS):
    ends = [round(cut * values.shape[0]) for cut in cuts]
    parts = [values[start:end] for start, end in pairwise(ends)]
    if isinstance(values, pd.DataFrame | pd.Series):
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed([dask.delayed(part) for part in parts], meta=values[:0])
    # Concatenating would drop the empty blocks.
    name, rest = uuid.uuid4().hex, values.shape[1:]
    graph = {(name, at, *[0] * len(rest)): part for at, part in enumerate(parts)}
    return da.Array(graph, name, (tuple(np.diff(ends).tolist()), *zip(rest)), meta=values[:0])


def both(client, model, X, y, weights=None, tolerance=1e-8):
    """The fit on partitions, which must be the local one."""
    local = clone(model).fit(X, y, weights)
    given = [None if each is None else split(each) for each in (X, y, weights)]
    assert weald.dask.fit(model, *given, client=client) is model
    assert_same(model, local, tolerance)
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=tolerance)
    return model


def assert_same(model, local, tolerance=1e-8):
    assert vars(model).keys() == vars(local).keys()
    assert_array_equal(model.classes_, local.classes_)
    assert_array_equal(model.terms_, local.terms_)
    assert_allclose(model.coef_, local.coef_, rtol=tolerance, atol=tolerance)
    assert_allclose(model.intercept_, local.intercept_, rtol=tolerance, atol=tolerance)
    found, expected = model.summary(), local.summary()
    for name in ("std_error", "log_likelihood", "null_deviance", "aic", "bic"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=tolerance)
    assert found.notes == expected.notes


@pytest.mark.parametrize("classes", [2, 3])
def test_coefficients_and_errors_are_statsmodels(client, classes):
    X, y = numbers(classes=classes)
    summary = both(client, LogisticRegression(penalty=None), X, y).summary()
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(summary.coef, expected.params.T.ravel(), atol=1e-7)
    assert_allclose(summary.std_error, expected.bse.T.ravel(), rtol=1e-7)
    assert_allclose(summary.bic, expected.bic)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"penalty": "firth"}),
        (2, {"penalty": "l1", "C": 0.05}),
        (3, {"l1_ratio": 0.5, "C": 0.05}),
        (2, {"solver": "liblinear", "intercept_scaling": 0.1}),
        (3, {"penalty": None, "fit_intercept": False}),
        (3, {"penalty": None, "class_weight": {0: 0, 1: 3}}),
    ],
)
def test_each_penalty_gives_the_local_fit(client, classes, options):
    X, y = numbers(classes=classes)
    weights = np.random.default_rng(2).integers(0, 4, len(y)) * 100.0
    both(client, LogisticRegression(**options), np.asfortranarray(X, np.float32), y, weights / 150)


def test_balanced_class_weights_are_scikit_learns(client):
    X, y = numbers(classes=3)
    weights, options = np.linspace(0, 5, len(y)), {"class_weight": "balanced", "tol": 1e-10}
    model = both(client, LogisticRegression(**options), X, y, weights)
    by_class = weights.sum() / 3 / np.bincount(y, weights)
    peer = sklearn.linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    assert_allclose(model.coef_, peer.fit(X, y, weights * by_class[y]).coef_, atol=1e-7)


def test_sampled_hessians_take_the_local_steps(client):
    X, y = numbers(20_000, 30)
    X[:, 1:] += X[:, :1]
    # A fit that is cut short shows the path, and not just the optimum.
    with pytest.warns(ConvergenceWarning, match="in 2 iterations") as caught:
        both(client, LogisticRegression(max_iter=2), X, y)
    assert [each.filename for each in caught] == [__file__] * 2


@pytest.mark.parametrize("penalty", [None, "l2"])
def test_levels_and_gaps_that_some_partitions_lack(client, penalty):
    rng, (X, y) = np.random.default_rng(3), numbers()
    order = rng.permutation(len(y))
    frame, y = (
        pd.DataFrame(X[order], columns=list("abcde")),
        pd.Series(y[order]).map("ny".__getitem__),
    )
    frame["city"] = np.sort(rng.choice(["Rome", "Oslo", "Lima"], len(y)))[::-1]
    frame["size"] = pd.Categorical(rng.choice(["S", "M", "L"], len(y)), ["S", "M", "L"])
    frame["digits"] = rng.integers(0, 50, len(y)).astype(str)
    frame["code"] = np.arange(len(y)) // 250
    frame.loc[:280, "a"] = np.nan
    frame.loc[500:530, "size"] = None
    model = LogisticRegression(penalty, missing="indicator", categorical_features=["code"])
    both(client, model, frame, y, pd.Series(rng.integers(0, 3, len(y))))
    assert {"a is missing", "size is missing", "digits", "city=Rome"} <= set(model.terms_)


def test_categories_that_differ_are_in_the_order_of_the_whole(client):
    X, y = numbers()
    frame = pd.DataFrame({"x": X[:, 0], "y": y[np.arange(600) * 7 % 600]})
    frame["kind"] = np.repeat(["z", "m", "a"], 200)
    table = dd.from_pandas(frame, npartitions=3).astype({"kind": "category"})
    model = weald.dask.fit(LogisticRegression(None), table[["x", "kind"]], table.y, client=client)
    whole = table.compute(scheduler="sync")
    assert_same(model, LogisticRegression(None).fit(whole[["x", "kind"]], whole.y))


def test_sparse_blocks_with_gaps(client):
    X, y = sparse(800, 12, 3)
    X.data[::17] = np.nan
    both(client, LogisticRegression(None, missing="indicator"), X, y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
def test_a_wide_fit_goes_by_hessian_products(client, classes):
    X, y = sparse(1500, 6000, 10, classes)
    model = both(client, LogisticRegression(C=0.3), X, y, tolerance=1e-6)
    peer = sklearn.linear_model.LogisticRegression(C=0.3, solver="newton-cg", tol=1e-10).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=2e-3)


def test_a_lasso_is_refused_only_where_it_has_no_hessian(client):
    X, y = sparse(1500, 6000, 10)
    model = LogisticRegression("l1", C=0.3, tol=1e-9)
    with pytest.raises(ValueError, match=r'penalty="l1".* this model has 6001.*in one place'):
        weald.dask.fit(model, split(X), split(y), client=client)
    assert not hasattr(model, "coef_")
    both(client, model, X[:, :500], y, tolerance=1e-6)


def test_collinearity_and_separation_are_reported_alike(client):
    X, y = numbers()
    for kind, column in [
        (CollinearityWarning, X[:, 0] - 2 * X[:, 3]),
        (SeparationWarning, np.arange(len(y)) > 590),
        (SeparationWarning, X[:, 0] + y - 0.5),
    ]:
        wider = np.column_stack([X, column])
        with warnings.catch_warnings(record=True, action="always") as caught:
            LogisticRegression(None).fit(wider, y)
            weald.dask.fit(LogisticRegression(None), split(wider), split(y), client=client)
        local, found = caught
        assert (found.category, str(found.message)) == (kind, str(local.message))


def test_a_warm_start_begins_at_the_coefficients(client, capsys):
    X, y = numbers()
    model = LogisticRegression(warm_start=True, verbose=1)
    assert weald.dask.fit(model, split(X), split(y), client=client).n_iter_ > 0
    assert "loss=" in capsys.readouterr().out
    assert weald.dask.fit(model, split(X), split(y), client=client).n_iter_ == 0


def test_the_bits_depend_on_neither_grouping_nor_spilling(client, monkeypatch):
    X, y = numbers(classes=3)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(kind=list("pqr") * 200)
    cuts, sizes = np.linspace(0, 1, 11), []

    def spilled(partition):
        return pickle.loads(pickle.dumps(partition))

    def each_alone(job, futures):
        if not sizes:
            sizes.extend(client.gather(client.map(sizeof, futures)))
        return [[job.submit(spilled, future)] for future in reversed(futures)]

    for table in (X, frame):
        given = split(table, cuts), split(pd.Series(y) if table is frame else y, cuts)
        first = weald.dask.fit(LogisticRegression(), *given, client=client)
        with monkeypatch.context() as patch:
            patch.setattr(_logistic.Job, "by_worker", each_alone)
            second = weald.dask.fit(LogisticRegression(), *given, client=client)
        assert_array_equal(first.coef_, second.coef_)
        assert X.nbytes < sum(sizes) < 3 * X.nbytes
        sizes.clear()


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    gather, sizes = _logistic.Cluster._gather, []

    def watched(self, replies):
        gathered = gather(self, replies)
        sizes.extend(map(len, gathered))
        return gathered

    monkeypatch.setattr(_logistic.Cluster, "_gather", watched)
    X, y = numbers(20_000)
    weald.dask.fit(LogisticRegression(None), split(X), split(y), client=client)
    assert 0 < max(sizes) < 2000


def test_no_row_reaches_the_client(client, monkeypatch):
    gather, got = client.gather, []

    def watched(*arguments, **options):
        got.append(gather(*arguments, **options))
        return got[-1]

    monkeypatch.setattr(client, "gather", watched)
    X = np.random.default_rng(0).standard_normal((600, 5))
    both(client, LogisticRegression(), X, labels_for(X))
    seen = pickle.dumps(got)
    cells = np.array([[cell.tobytes() in seen for cell in row] for row in X])
    assert cells.sum(axis=0).tolist() == [1] * 5  # Each column's rough centre
    assert not cells.all(axis=1).any()


def test_bad_input_is_named(client):
    X, y = numbers(classes=3)

    def fit(X, y, *weights, **options):
        given = (split(each) if isinstance(each, np.ndarray) else each for each in (X, y, *weights))
        weald.dask.fit(LogisticRegression(**options), *given, client=client)

    with pytest.raises(ValueError, match="contradicts"):
        fit(None, None, penalty=None, C=2)
    with pytest.raises(ValueError, match="only one class: 0"):
        fit(X, 0 * y)
    with pytest.raises(ValueError, match="only one class with any weight"):
        fit(X, y, 1.0 * (y == 1))
    with pytest.raises(ValueError, match="'liblinear' solver does not support"):
        fit(X, y, solver="liblinear")
    mixed = split(X).map_blocks(lambda x: scipy.sparse.csr_array(x) if len(x) > 300 else x, meta=X)
    with pytest.raises(ValueError, match="sparse and others dense"):
        fit(mixed, y)
    X[245, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 4: Column 2 contains NaN \(first at row 5\)"):
        fit(X, y)
