"""Forests on a cluster: against the local forest, and against the law of a bootstrap."""

import re
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from weald._saving.writer import to_bytes
from weald.dask import fit
from weald.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from weald.inspection import oob_permutation_importance

SIZES = (40, 0, 1, 200, 59)
LARGE = (500, 0, 1, 4000, 1499)


def lazy(*arrays, sizes=SIZES):
    return [None if a is None else da.from_array(a, (sizes, *a.shape[1:])) for a in arrays]


def saved(forest):
    """All of its state, byte for byte."""
    return {name: to_bytes(forest, without=set(vars(forest)) - {name}) for name in vars(forest)}


def assert_same(forest, other):
    ours, theirs = saved(forest), saved(other)
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []


@contextmanager
def small_workers():
    """They hold a few samples of 1,000 rows, and no table of 6,000."""
    with dask.config.set({"weald.forest-memory": "700 kB"}):
        yield


@pytest.fixture
def large(rng):
    """It is sorted by y."""
    X = rng.normal(size=(6000, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=6000)
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize(
    ("forest", "outputs", "weighted"),
    [
        (RandomForestClassifier(40, oob_score=True), 1, False),
        (RandomForestClassifier(3, class_weight="balanced", max_samples=0.5), 2, True),
        (RandomForestClassifier(5, class_weight="balanced_subsample"), 1, True),
        (RandomForestClassifier(5, bootstrap="balanced", class_weight={0: 3, 1: 1, 2: 1}), 1, True),
        (ExtraTreesClassifier(1, class_weight="balanced", min_samples_leaf=0.02), 1, True),
        (RandomForestRegressor(60, oob_score=True, quantiles=True), 2, True),
        (RandomForestRegressor(9, criterion="absolute_error", max_samples=99), 1, False),
        (ExtraTreesRegressor(4, monotonic_cst=[1, 0, 0, 0]), 1, False),
    ],
)
def test_a_table_that_fits_gives_the_local_forest(client, table, rng, forest, outputs, weighted):
    X, y = (each[np.argsort(table[1])] for each in table)
    y = np.c_[y, X[:, 3]] if outputs == 2 else y
    y = np.digitize(y, [-1, 0.5]) if hasattr(forest, "predict_proba") else y
    weights = rng.uniform(0.5, 1.5, 300) * (np.arange(300) % 7 > 0) if weighted else None
    local = clone(forest.set_params(random_state=1)).fit(X, y, weights)
    assert fit(forest, *lazy(X, y, weights), client) is forest
    assert_same(forest, local)


def test_partitions_without_weight_keep_their_rows_places(client, table):
    weights = np.repeat([0.0, 1.0, 0.0], [40, 201, 59])
    forest = RandomForestRegressor(30, oob_score=True, random_state=0)
    local = clone(forest).fit(*table, weights)
    assert_same(fit(forest, *lazy(*table, weights), client), local)


def test_a_frame_gives_an_ordinary_forest(client, table, rng, tmp_path):
    X, y = table
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        town=np.repeat(["York", "Bath", None, "Hull"], 75), code=rng.integers(5, size=300), y=y
    )
    frame.loc[::9, "a"] = np.nan
    forest = RandomForestRegressor(30, random_state=0, categorical_features=["code"])
    local, table = clone(forest).fit(frame.drop(columns="y"), y), dd.from_pandas(frame, 4)
    fit(forest, table.drop(columns="y"), table.y, client=client)
    assert_same(forest, local)
    weald.save(forest, tmp_path / "forest")
    forest, X = weald.load(tmp_path / "forest"), frame.drop(columns="y")
    assert_array_equal(forest.predict_interval(X), local.predict_interval(X))
    assert_array_equal(forest.estimators_[29].predict(X), local.estimators_[29].predict(X))
    assert_array_equal(forest.estimators_samples_, local.estimators_samples_)
    assert oob_permutation_importance(forest, X, y).importances_mean.argmax() == 0


def test_sparse_partitions(client, large):
    X, y = large[0] * (large[0] > 0), large[1]
    dense, targets = lazy(X, y, sizes=LARGE)
    forest = RandomForestRegressor(4, max_samples=500, random_state=0)
    sparse, local = dense.map_blocks(scipy.sparse.csr_matrix), clone(forest)
    assert_same(
        fit(forest, sparse, targets, None, client), local.fit(scipy.sparse.csr_matrix(X), y)
    )
    with small_workers():
        both = [fit(clone(forest), each, targets, None, client) for each in (sparse, dense)]
    assert not hasattr(both[0], "estimators_samples_")
    assert_array_equal(both[0].predict(X), both[1].predict(X))


def test_warnings_and_progress_reach_the_user(client, table, capsys):
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        fit(RandomForestRegressor(2, oob_score=True, verbose=1), *lazy(*table), client=client)
    assert caught[0].filename == __file__
    assert "2/2" in capsys.readouterr().out


@pytest.mark.parametrize("weighted", [False, True])
def test_each_tree_draws_a_bootstrap_of_all_partitions(client, rng, weighted):
    """With a leaf for each row, a tree shows which rows it drew and how often."""
    rows = np.arange(6000.0)
    weights = (rows % 3) * (1 + (rows < 500)) if weighted else None
    forest = RandomForestRegressor(30, max_samples=1000, random_state=0)
    with small_workers():
        fit(forest, *lazy(rows[:, None], rows, weights, sizes=LARGE), client)
    counts = np.zeros((30, 6000))
    for own, member in zip(counts, forest.estimators_, strict=True):
        nodes, leaves = member.tree_, member.tree_.children_left < 0
        assert_array_equal(nodes.n_node_samples[leaves], 1)
        own[nodes.value[leaves, 0, 0].round().astype(int)] = nodes.weighted_n_node_samples[leaves]
    assert_array_equal(counts.sum(axis=1), 1000)
    assert len(np.unique(counts, axis=0)) == 30
    chances = np.full(6000, 1 / 6000) if weights is None else weights / weights.sum()
    assert not counts[:, chances == 0].any()
    seen, expected = counts.sum(axis=0)[chances > 0], 30_000 * chances[chances > 0]
    assert np.mean((seen - expected) ** 2 / expected) == pytest.approx(1, abs=0.08)
    # A partition's share varies from tree to tree as a binomial does.
    share, first = chances[:500].sum(), counts[:, :500].sum(axis=1)
    assert first.mean() == pytest.approx(1000 * share, rel=0.06)
    assert first.std() == pytest.approx(np.sqrt(1000 * share * (1 - share)), rel=0.4)


def test_sorted_partitions_give_as_good_a_forest_as_the_local_one(client, large):
    X, y = large
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        a=np.array(list("pqrstuvw"))[np.digitize(X[:, 0], np.linspace(-1.5, 1.5, 7))],
        y=np.array(["low", "middling", "high"])[np.digitize(y, [-1, 1])],
    )
    train, test = frame[frame.index % 4 > 0], frame[::4]
    forest, table = (
        RandomForestClassifier(30, max_samples=0.2, random_state=0),
        dd.from_pandas(train, 6),
    )
    local = clone(forest).fit(train.drop(columns="y"), train.y)
    with small_workers():
        fit(forest, table.drop(columns="y"), table.y, client=client)
    assert not hasattr(forest, "estimators_samples_")
    assert_array_equal(forest.classes_, local.classes_)
    scores = [each.score(test.drop(columns="y"), test.y) for each in (forest, local)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    assert_allclose(forest.feature_importances_, local.feature_importances_, atol=0.03)


@pytest.mark.parametrize(
    ("options", "draws", "shares"),
    [
        ({"bootstrap": "balanced"}, 300, [1 / 3] * 3),
        ({"bootstrap": "balanced", "max_samples": 0.5}, 150, [1 / 3] * 3),
        ({"class_weight": "balanced_subsample", "max_samples": 900}, 900, [1 / 3] * 3),
        ({"class_weight": {0: 59, 1: 1, 2: 0}, "max_samples": 900}, 900, [59 / 108, 49 / 108, 0]),
    ],
)
def test_classes_are_weighed_across_partitions(client, large, options, draws, shares):
    X, y = large[0], np.repeat([0, 1, 2], [100, 4900, 1000])
    with small_workers():
        forest = RandomForestClassifier(20, random_state=0, **options)
        fit(forest, *lazy(X, y, sizes=LARGE), client=client)
    assert not hasattr(forest, "estimators_samples_")
    assert_allclose([each.tree_.weighted_n_node_samples[0] for each in forest], draws, rtol=1e-3)
    assert_allclose(np.mean([each.tree_.value[0, 0] for each in forest], 0), shares, atol=0.015)


def test_what_needs_all_rows_is_refused_by_name(client, large):
    X, y = lazy(*large, sizes=LARGE)
    with pytest.raises(ValueError, match="`max_sample` cannot be set"):
        fit(ExtraTreesRegressor(max_samples=9), X, y, client=client)
    with small_workers():
        for forest, message in [
            (RandomForestRegressor(max_samples=500, oob_score=True), "oob_score needs all rows"),
            (RandomForestRegressor(max_samples=500, quantiles=True), "quantiles needs all rows"),
            (ExtraTreesRegressor(), r"bootstrap=False needs .* bootstrap=True and max_samples=\d"),
            (RandomForestRegressor(3), "max_samples=None draws 6000 rows"),
        ]:
            with pytest.raises(ValueError, match=message) as caught:
                fit(forest, X, y, client=client)
            assert not hasattr(forest, "n_features_in_")
        most = int(re.search(r"Set max_samples=(\d+)", str(caught.value))[1])
        with pytest.raises(ValueError, match="too many"):
            fit(forest.set_params(max_samples=most + 100), X, y, client=client)
        assert len(fit(forest.set_params(max_samples=most), X, y, client=client)) == 3


def test_a_sampled_forest_says_what_it_cannot_know(client, large, rng, tmp_path):
    X, y = large
    with small_workers():
        forest = RandomForestRegressor(10, max_samples=900, random_state=0)
        fit(forest, *lazy(X[::2].repeat(2, 0), y[::2].repeat(2), sizes=LARGE), client=client)
    weald.save(forest, tmp_path / "forest")
    forest, reason = weald.load(tmp_path / "forest"), "too large for one worker"
    with pytest.raises(AttributeError, match=reason):
        _ = forest.estimators_samples_
    with pytest.raises(ValueError, match=reason):
        oob_permutation_importance(forest, X, y)
    with pytest.raises(ValueError, match=reason):
        forest.predict_interval(X)
    with pytest.warns(UserWarning, match="rows that the model was trained on"):
        forest.calibrate_intervals(X[::2], y[::2])
    low, high = forest.calibrate_intervals(X[1::4], y[1::4]).predict_interval(X[3::4]).T
    assert np.mean((low <= y[3::4]) & (y[3::4] <= high)) == pytest.approx(0.9, abs=0.03)
    assert len(forest.set_params(warm_start=True, n_estimators=12).fit(X, y)) == 12


def test_memory_limits_decide_and_the_cluster_does_not_change_the_forest(client):
    X = da.random.default_rng(0).random((200_000, 60), chunks=(25_000, 60))
    forest = RandomForestClassifier(4, max_depth=2, max_samples=3000, random_state=0)
    options = {"n_workers": 1, "threads_per_worker": 2, "memory_limit": "450 MB"}
    with Client(dashboard_address="127.0.0.1:0", set_as_default=False, **options) as limited:
        fit(forest, X, X[:, 0] > 0.5, client=limited)
    assert not hasattr(forest, "estimators_samples_")
    with dask.config.set({"weald.forest-memory": "10 MB"}):
        assert_same(forest, fit(clone(forest), X, X[:, 0] > 0.5, client=client))
