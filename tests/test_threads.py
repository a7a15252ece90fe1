import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scipy.sparse
import weald
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from weald._threads import thread_count
from weald.inspection import shap_values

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


def load_predict_and_fit(path, X):
    return weald.load(path).predict(X), fit_and_predict(X)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", [pytest.param("fork", marks=linux_only), "spawn"])
def test_a_child_process_matches_its_parent(rng, tmp_path, start):
    X = rng.normal(size=(3000, 4))
    model = weald.HistGradientBoostingRegressor(n_jobs=2).fit(X, X[:, 0])
    weald.save(model, tmp_path / "model")
    expected = model.predict(X), fit_and_predict(X)
    with multiprocessing.get_context(start).Pool(1) as pool:
        answer = pool.apply_async(load_predict_and_fit, [tmp_path / "model", X])
        assert_array_equal(answer.get(60), expected)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblibs_workers_match_their_parent(rng, backend):
    X = rng.normal(size=(3000, 4))
    answers = joblib.Parallel(2, backend=backend)([joblib.delayed(fit_and_predict)(X)] * 4)
    assert_array_equal(answers, [fit_and_predict(X)] * 4)


def test_many_threads_predict_with_one_model(subject, table):
    model = subject.fit(*table, n_jobs=2)
    expected = subject.output(pickle.loads(pickle.dumps(model)), table[0])
    with ThreadPoolExecutor(8) as pool:
        sizes = [300, 1, 30] * 8
        answers = pool.map(lambda rows: subject.output(model, table[0][:rows]), sizes)
        for rows, answer in zip(sizes, answers, strict=True):
            assert_array_equal(answer, expected[:rows])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_writing_to_x_in_mid_call_never_spoils_memory(subject, rng, layout):
    X, signal = layout(rng.integers(0, 9, (1500, 4)).astype(float)), rng.normal(size=1500)
    cells, done = X.reshape(-1) if layout is np.asarray else X.data, threading.Event()
    clean = subject.answers(X, signal, categorical_features=[3])

    def scribble():
        while not done.wait(1e-4):
            cells[rng.integers(len(cells), size=500)] = rng.choice([np.nan, np.inf, -1e30, 0, 7e8])

    kept, writer = cells.copy(), threading.Thread(target=scribble)
    writer.start()
    try:
        with contextlib.suppress(ValueError):
            subject.answers(X, signal, categorical_features=[3])
    finally:
        done.set()
        writer.join()
    cells[:] = kept
    assert_array_equal(subject.answers(X, signal, categorical_features=[3]), clean)


def endless(name, rng):
    """A small fit, and then a call on it that would take minutes or more."""
    X, y = rng.normal(size=(200, 5)), rng.normal(size=200)
    rows = 1_000_000
    chain = np.arange(rows)[:, None], np.arange(rows) % 2
    sliding = np.lib.stride_tricks.sliding_window_view(rng.random(rows + 999, np.float32), 1000)
    model, call = {
        "forest": (weald.RandomForestRegressor(2), {"n_estimators": 10**5, "max_depth": 2}),
        "boosting": (
            weald.HistGradientBoostingRegressor(max_iter=2),
            {"max_iter": 10**5, "early_stopping": False},
        ),
        "classic": (weald.GradientBoostingRegressor(n_estimators=2), {"n_estimators": 10**5}),
        "adaboost": (weald.AdaBoostClassifier(n_estimators=2), {"n_estimators": 10**6}),
        "bart": (weald.BARTRegressor(5, n_burn=9, n_draws=9), {"n_burn": 10**8}),
        "tree": (weald.DecisionTreeClassifier(), lambda m: m.fit(*chain)),
        "logistic": (weald.LogisticRegression(), lambda m: m.fit(sliding, np.arange(rows) % 9)),
        "predict": (weald.RandomForestRegressor(2000), lambda m: m.predict(sliding[:, :5])),
        "shap": (weald.RandomForestRegressor(), lambda m: shap_values(m, sliding[:, :5])),
    }[name]
    model.fit(X, y > 0)
    if isinstance(call, dict):
        many = sliding[:50_000, :5]
        return X, model, lambda m: m.set_params(**call).fit(many, rng.random(50_000) < many[:, 0])
    return X, model, call


@linux_only
@pytest.mark.filterwarnings("ignore:The chains of BART")
@pytest.mark.parametrize(
    "name",
    ["forest", "boosting", "classic", "adaboost", "bart", "tree", "logistic", "predict", "shap"],
)
def test_ctrl_c_stops_a_call_and_leaves_the_model_as_it_was(name, rng):
    """The signal comes from a Python thread, so this also shows that the GIL is released."""
    X, model, call = endless(name, rng)
    before = model.predict(X)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call(model)
    assert_array_equal(model.predict(X), before)


def test_an_exception_from_a_callable_leaves_the_model_as_it_was(table):
    def failing(*arguments):
        raise ZeroDivisionError("mine")

    for model, change in [
        (weald.HistGradientBoostingRegressor(), {"loss": failing}),
        (weald.HistGradientBoostingRegressor(early_stopping=True), {"scoring": failing}),
        (weald.RandomForestRegressor(30), {"oob_score": failing}),
    ]:
        before = model.fit(*table).predict(table[0])
        with pytest.raises(ZeroDivisionError, match="mine"):
            model.set_params(**change).fit(table[0][:, :2], -table[1])
        assert_array_equal(model.predict(table[0]), before)
