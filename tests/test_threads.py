import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import weald
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from weald._threads import thread_count

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")


def run(code, **env):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | env, text=True, timeout=120).strip()


def test_n_jobs_counts_back_from_the_usable_cores():
    usable = thread_count(None)
    assert 1 <= usable <= joblib.cpu_count()
    assert [thread_count(n) for n in (-1, -2, -999, 3)] == [usable, max(1, usable - 1), 1, 3]


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limits_the_default(user_api):
    with threadpool_limits(1, user_api):
        assert thread_count(None) == thread_count(-1) == 1


@linux_only
def test_affinity_limits_the_default():
    code = """
import os
from weald._threads import thread_count
thread_count(None)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(thread_count(None))
"""
    assert run(code) == "1"


def test_a_parallel_search_does_not_oversubscribe(table):
    search = GridSearchCV(
        weald.RandomForestRegressor(2),
        {"max_depth": [1, 2]},
        scoring=lambda model, X, y: thread_count(model.n_jobs),
        n_jobs=-1,
    )
    assert search.fit(*table).best_score_ == 1


@linux_only
def test_one_thread_starts_no_others():
    code = """
import glob, numpy as np, weald
X = np.random.default_rng(0).normal(size=(20000, 4))
for n_jobs in (None, 2):
    weald.HistGradientBoostingRegressor(max_iter=2, n_jobs=n_jobs).fit(X, X[:, 0]).predict(X)
    print(sum("weald" in open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
"""
    assert run(code, OMP_NUM_THREADS="1").split() == ["0", "1"]


def fit_and_predict(X):
    return weald.RandomForestRegressor(8, random_state=0, n_jobs=2).fit(X, X[:, 0]).predict(X)


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_matches_its_parent(rng):
    X = rng.normal(size=(3000, 4))
    expected = fit_and_predict(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, [X]).get(60), expected)


def test_python_threads_share_the_pool(rng):
    X = rng.normal(size=(3000, 4))
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(fit_and_predict, [X] * 8):
            assert_array_equal(predicted, fit_and_predict(X))


@linux_only
@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(10**6),
        weald.HistGradientBoostingRegressor(max_iter=10**6, early_stopping=False),
        weald.BARTRegressor(n_burn=10**8),
    ],
)
def test_ctrl_c_stops_a_fit_and_leaves_it_unfitted(model, rng):
    X = rng.normal(size=(20_000, 5))
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, rng.normal(size=20_000))
    assert not hasattr(model, "n_features_in_")
