"""What holds for every family on a cluster: alignment, threads, lost workers and cancelling."""

import os
import pickle
import signal
import time
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
import weald
from conftest import start_cluster
from sklearn.base import clone
from weald.dask._job import Job, worker_threads
from weald.dask._residents import Residents

FAMILIES = [
    weald.HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=5, random_state=0),
    weald.RandomForestClassifier(6, random_state=0),
    weald.LogisticRegression(),
]
each_family = pytest.mark.parametrize("model", FAMILIES, ids=lambda model: type(model).__name__)


def arrays(rows=1200):
    X = np.random.default_rng(0).standard_normal((rows, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0
    return da.from_array(X, chunks=(rows // 6, 4)), da.from_array(y, chunks=rows // 6)


def fit(model, X, y, client, weights=None):
    return weald.dask.fit(clone(model), X, y, weights, client)


def before_tasks(monkeypatch, action):
    """Calls `action` with a count, whenever a fit is about to start tasks."""
    calls = []
    for name in ("submit", "map", "compute"):

        def counted(*arguments, original=getattr(Job, name), **options):  # noqa: B008
            calls.append(None)
            action(len(calls))
            return original(*arguments, **options)

        monkeypatch.setattr(Job, name, counted)
    return calls


def held(client):
    """How many results the workers hold, once they have had time to drop some."""
    for _ in range(1000):
        if not (count := sum(client.run(lambda dask_worker: len(dask_worker.data)).values())):
            break
        time.sleep(0.01)
    return count


def test_a_killed_worker_costs_only_time(monkeypatch):
    with start_cluster(threads_per_worker=2) as client:
        assert client.submit(worker_threads, None).result() == 2
        assert client.submit(worker_threads, 1).result() == 1
        assert client.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"
        for model in FAMILIES:
            with monkeypatch.context() as patch:
                calls = before_tasks(patch, lambda _: None)
                undisturbed, killed = fit(model, *arrays(), client), []

            def kill(count, calls=calls, killed=killed):
                if count == len(calls) * 3 // 4:
                    workers = client.run(lambda dask_worker: (len(dask_worker.data), os.getpid()))
                    killed.append(max(workers.values()))
                    os.kill(killed[0][1], signal.SIGKILL)

            with monkeypatch.context() as patch:
                before_tasks(patch, kill)
                disturbed = fit(model, *arrays(), client)
            assert killed[0][0] > 0
            assert pickle.dumps(disturbed) == pickle.dumps(undisturbed)
            client.wait_for_workers(2)


@each_family
def test_cancelling_frees_the_workers_and_changes_nothing(client, model, monkeypatch):
    with monkeypatch.context() as patch:
        calls = before_tasks(patch, lambda _: None)
        fit(model, *arrays(), client)

    def interrupt(count):
        if count == len(calls) * 3 // 4:
            assert any(client.has_what().values())
            raise KeyboardInterrupt

    before_tasks(monkeypatch, interrupt)
    unfitted = clone(model)
    with pytest.raises(KeyboardInterrupt) as traceback_is_kept:
        weald.dask.fit(unfitted, *arrays(), client=client)
    assert held(client) == 0, traceback_is_kept
    assert vars(unfitted) == vars(model)


def test_a_persisted_table_outlives_the_fit(client):
    X, y = client.persist(list(arrays()))
    fit(FAMILIES[0], X, y, client)
    assert all(future.status == "finished" for future in client.futures_of([X, y]))


@each_family
def test_the_client_never_gets_the_rows(client, model, monkeypatch):
    rows, sync, got = 300_000, client.sync, []
    X = da.random.default_rng(0).standard_normal((rows, 4), chunks=(rows // 3, 4))

    def watched(*arguments, **options):
        got.append(sync(*arguments, **options))
        return got[-1]

    monkeypatch.setattr(client, "sync", watched)  # Every result comes through it.
    shallow = {} if isinstance(model, weald.LogisticRegression) else {"max_depth": 3}
    fit(clone(model).set_params(**shallow), X, X[:, 0] + X[:, 1] ** 2 > 1, client)
    assert 0 < max(len(pickle.dumps(each)) for each in got) < rows / 4


def test_partitions_are_moved_off_a_crowded_worker(client):
    with Job(client, None) as job:
        first = min(job.workers())
        crowded = [job.submit(int, n, workers=first, allow_other_workers=True) for n in range(4)]
        spread = job.by_worker(job.even_out(crowded, [5, 1, 2, 2]))
        assert sorted(map(sorted, client.gather(spread))) == [[0], [1, 2, 3]]


def test_each_long_request_reaches_the_partitions(client):
    def count(partitions, request, _):
        return bytes([request[-1] * len(partitions)])

    with Job(client, None) as job:
        residents = Residents(job.map(abs, range(4)), [1] * 4, job)
        residents.settle()
        for byte in (1, 2, 3):
            answers = job.round_trip(residents.ask(count, bytes([byte]) * 200_000))
            assert answers == [bytes([2 * byte])] * 2


def test_old_answers_do_not_pile_up(client):
    with Job(client, None) as job:
        first = job.map(bytes, [20 << 20])
        job.round_trip(first)
        first = weakref.ref(first[0])
        job.round_trip(job.map(bytes, [1]))
        assert first() is None


def test_a_shuffled_frame_keeps_x_and_y_together(client):
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"key": rng.integers(0, 50, 600), "x": rng.standard_normal(600)})
    right = pd.DataFrame({"key": range(50), "z": rng.standard_normal(50)})
    left, right = left.assign(y=left["x"] > 0), dd.from_pandas(right, npartitions=2)
    table = dd.from_pandas(left, npartitions=3).merge(right, on="key", broadcast=False)
    with client.as_current():
        model = fit(FAMILIES[0], table[["x", "z"]], table["y"], client)
    assert model.score(left[["x"]].assign(z=0), left["y"]) > 0.98


def test_columns_of_parquet_files_are_read_together(client, tmp_path):
    """Dask joins the files of a narrow selection, so y alone would have fewer partitions."""
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((600, 12))).add_prefix("x")
    table["y"] = table["x0"] > 0
    for part in range(6):
        table[part * 100 : part * 100 + 100].to_parquet(tmp_path / f"{part}.parquet")
    lazy = dd.read_parquet(tmp_path)
    local = clone(FAMILIES[0]).fit(table.drop(columns="y"), table["y"])
    apart = dd.read_parquet(tmp_path, columns=["y"])["y"]
    for y in (lazy["y"], apart, da.from_array(table["y"].to_numpy(), chunks=100)):
        model = fit(FAMILIES[0], lazy.drop(columns="y"), y, client)
        assert pickle.dumps(model._model) == pickle.dumps(local._model)
    with pytest.raises(ValueError, match="Pass a frame's columns as they are"):
        fit(FAMILIES[0], lazy.drop(columns="y"), lazy["y"].values, client)


def test_misaligned_rows_are_an_error(client):
    (X, y), model = arrays(), FAMILIES[0]
    with pytest.raises(ValueError, match="X has 6 partitions, but y has 2"):
        fit(model, X, y.rechunk(600), client)
    with pytest.raises(ValueError, match=r"partition [01]: X and sample_weight are misaligned"):
        fit(model, X, y, client, da.ones(1200, chunks=((199, 201, 200, 200, 200, 200),)))
    frame = dd.from_pandas(pd.DataFrame({"x": range(60), "y": [0, 1] * 30}), npartitions=3)
    with pytest.raises(ValueError, match="their indexes differ"):
        fit(model, frame[["x"]], frame["y"].map_partitions(lambda part: part[::-1]), client)


def test_a_table_that_changes_between_readings_is_an_error(client):
    X, y = arrays()
    fickle = y.map_blocks(lambda part: np.random.default_rng().permutation(part), dtype=bool)
    with pytest.raises(ValueError, match="Persist the table"):
        fit(FAMILIES[0], X, fickle, client)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, pd.DataFrame, "text"])
def test_x_that_is_reordered_between_readings_is_an_error(client, kind):
    def reordered(part):
        part = np.random.default_rng().permutation(part)
        return np.where(part > 0, "up", "down") if kind == "text" else kind(part)

    X, y = arrays()
    with pytest.raises(ValueError, match="X, y or sample_weight changed"):
        fit(FAMILIES[0], X.map_blocks(reordered, meta=X._meta), y, client)


def test_a_column_has_the_type_of_all_its_values(client):
    def fitted(*columns):
        parts = [dask.delayed(pd.DataFrame({"c": column, "y": [0, 1]})) for column in columns]
        table = dd.from_delayed(parts, meta={"c": float, "y": int}, verify_meta=False)
        return fit(FAMILIES[0], table[["c"]], table["y"], client).feature_types_.tolist()

    dates, gaps = pd.to_datetime(["2020-01-01", "2021-01-01"]), [np.nan, np.nan]
    assert fitted([True, False], [3, 7]) == ["numeric"]
    assert fitted(gaps, [True, False]) == ["boolean"]
    assert fitted(pd.to_datetime(gaps, utc=True), [3, 7]) == ["numeric"]
    assert fitted(gaps, ["2019-01-01", "2022-01-01"], dates) == ["datetime"]
    with pytest.raises(ValueError, match="'c' has datetime values in some partitions, but numeric"):
        fitted([3, 7], dates)


def test_bad_values_are_found_by_partition(client):
    X, y = arrays()
    values = da.where(da.arange(1200, chunks=200) == 607, np.nan, X[:, 0])
    with pytest.raises(ValueError, match=r"partition 3: .*NaN \(first at row 7\)"):
        fit(weald.HistGradientBoostingRegressor(), X, values, client)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        fit(FAMILIES[0], X, y, client, da.zeros_like(y))


def test_orders_of_categories_must_agree(client):
    parts = [
        pd.DataFrame({"size": pd.Categorical(["s", "l"] * 5, order, ordered=True), "y": [0, 1] * 5})
        for order in (["s", "l"], ["l", "s"])
    ]
    table = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0], verify_meta=False)
    with pytest.raises(ValueError, match="'size' is ordered, but its categories differ"):
        fit(FAMILIES[0], table[["size"]], table["y"], client)


def test_what_cannot_be_trained_is_named(client):
    X, y = arrays()
    with pytest.raises(TypeError, match="cannot train weald's AdaBoostClassifier"):
        fit(weald.AdaBoostClassifier(), X, y, client)
    with pytest.raises(TypeError, match="cannot train sklearn's RandomForestClassifier"):
        fit(sklearn.ensemble.RandomForestClassifier(), X, y, client)
    with pytest.raises(TypeError, match="y is a ndarray, but must be a Dask"):
        fit(FAMILIES[0], X, np.zeros(1200), client)
    with pytest.raises(TypeError, match=r"client is a LocalCluster, but must be a distributed\."):
        fit(FAMILIES[0], X, y, client.cluster)
    with pytest.raises(ValueError, match=r"X is a series.*to_frame"):
        fit(FAMILIES[0], dd.from_dask_array(X[:, 0]), y, client)
    warm = clone(FAMILIES[0]).set_params(warm_start=True).fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="warm_start=True"):
        weald.dask.fit(warm, X, y, client=client)
