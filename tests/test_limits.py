"""Past a limit or past the memory there is, the answer is an error, and the process lives."""

import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.sparse
import weald
from numpy.testing import assert_allclose, assert_array_equal

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

#: Runs each line with 400 MB to spare, and prints how it ended.
CAPPED = """
import resource, sys, warnings
import numpy as np, scipy.sparse, weald
from weald import *
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X, prices = rng.normal(size=(30_000, 3)), rng.permutation(30_000)
many = lambda rows, columns=3: np.broadcast_to(np.float32(1), (rows, columns))
sliding = lambda *shape: np.lib.stride_tricks.as_strided(X, shape, (8, 8))
RandomForestRegressor(4).fit(X, prices)
LogisticRegression().fit(X, prices % 2)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
for line in sys.argv[1:]:
    try:
        eval(line)
    except MemoryError as error:
        print(error)
    else:
        print("fits:", line)
print("alive", RandomForestRegressor(4).fit(X, prices).n_features_in_)
"""


@linux_only
def test_a_job_too_large_for_memory_is_an_error():
    kinds = "DecisionTree ExtraTrees RandomForest Bagging GradientBoosting"
    lines = [f"{kind}Classifier().fit(X, prices)" for kind in kinds.split()] + [
        "LogisticRegression().fit(X, prices)",
        "LogisticRegressionCV().fit(X, prices // 6)",
        "AdaBoostClassifier().fit(X, prices)",
        "HistGradientBoostingClassifier().fit(X, prices // 3)",
        "BARTClassifier().fit(X, prices // 30)",
        "RandomForestRegressor(5000).fit(X, prices)",
        "RandomForestRegressor(5000, max_depth=1, quantiles=True).fit(X, prices)",
        "RandomForestRegressor().fit(sliding(3000, 20_000), prices[:3000])",
        "HistGradientBoostingRegressor().fit(sliding(300, 30_000), prices[:300])",
        "HistGradientBoostingRegressor(max_iter=10**7, early_stopping=False).fit(X, prices)",
        "BARTRegressor(n_draws=10**6).fit(X, prices)",
        "BARTRegressor(n_estimators=10**5, n_draws=1).fit(X, prices)",
        "DecisionTreeRegressor().fit(many(30_000, 100_000), prices)",
        "HistGradientBoostingRegressor().fit(many(30_000, 100_000), prices)",
        "RandomForestRegressor().fit(scipy.sparse.csr_array((30_000, 2**28)), prices)",
        "LogisticRegression().fit(scipy.sparse.csr_array((30_000, 2**28)), prices % 2)",
        "DecisionTreeClassifier(max_depth=1).fit(X, prices % 50).predict_proba(many(10**7))",
        "RandomForestRegressor(max_depth=1).fit(X, prices).apply(many(10**7))",
        "BARTRegressor(5, n_burn=1).fit(X[:50], prices[:50]).predict_draws(many(10**6))",
        "LogisticRegression().fit(X, prices % 50).predict_proba(many(10**7))",
        "inspection.shap_values(DecisionTreeRegressor(max_depth=1).fit(X, prices), many(10**8))",
    ]
    command = [sys.executable, "-c", CAPPED, *lines]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    *answers, last = done.stdout.splitlines() or [""]
    assert last == "alive 3", (lines[len(answers) + 1 :][:1], done.stderr)
    assert [answer for answer in answers if "needs at least" not in answer] == []


def test_input_past_a_limit_is_refused(subject):
    with pytest.raises(ValueError, match="columns, and the limit is 536870912"):
        subject.fit(scipy.sparse.csr_array((4, 2**29 + 1)), [0, 1, 2, 3])
    name = "max_iter" if "Hist" in subject.name else "n_estimators"
    if name in subject.kind().get_params():
        with pytest.raises(ValueError, match=rf"{name}.*\[1, (16777216|100000)\]"):
            subject.fit([[0], [1]], [0, 1], **{name: 2**24 + 1})


def test_a_quantity_given_to_a_classifier_is_refused(classifier):
    y = np.arange(70_000)
    with pytest.raises(ValueError, match=r"70000 classes.*limit is 65536.*regressor"):
        classifier.make().fit(y[:, None], y)


def test_a_tree_100_000_levels_deep_needs_no_deep_stack(tmp_path):
    """Each split of alternating targets takes one row off the end."""
    X, y = np.arange(100_001, dtype=np.float32)[:, None], np.arange(100_001) % 2
    some, results = X[::997], {}

    def use():
        model = weald.DecisionTreeClassifier().fit(X, y)
        weald.save(model, tmp_path / "deep")
        model = weald.load(tmp_path / "deep")
        results.update(depth=model.get_depth(), predicted=model.predict(some))
        results.update(shap=weald.inspection.shap_values(model, some))
        results.update(importances=model.feature_importances_)
        del model
        results.update(dropped=True)

    before = threading.stack_size(512 * 1024)
    thread = threading.Thread(target=use)
    thread.start()
    threading.stack_size(before)
    thread.join()
    assert (results["depth"], results["importances"], results["dropped"]) == (100_000, [1], True)
    assert_array_equal(results["predicted"], y[::997])
    sums = results["shap"].values.sum(axis=1) + results["shap"].base_values
    assert_allclose(sums.reshape(len(some), -1)[:, -1], y[::997], atol=1e-9)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc what is allocated")
def test_ten_thousand_fits_leak_nothing():
    code = """
import ctypes, gc, os, sys, warnings, numpy as np, pandas as pd, weald
class Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]
heap = ctypes.CDLL(None).mallinfo2
heap.restype = Heap
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=40), "level": rng.choice(["a", "b"], 40)})
X, y = X.to_numpy(), np.arange(40) % 2
models = [
    weald.RandomForestRegressor(2),
    weald.AdaBoostClassifier(n_estimators=2),
    weald.GradientBoostingClassifier(n_estimators=2),
    weald.HistGradientBoostingRegressor(max_iter=2, loss=lambda y, raw: (raw - y, raw * 0 + 1)),
    weald.BARTRegressor(2, n_burn=1, n_draws=2, n_chains=1),
    weald.LogisticRegression(),
]
for fits in (3000, 10_000):
    for fit in range(fits):
        models[fit % 6].fit(X, y).predict(X)
    gc.collect()
    sys._clear_type_cache()
    handles = len(os.listdir("/proc/self/task") + os.listdir("/proc/self/fd"))
    print(heap().counts[7], sys.getallocatedblocks(), handles)
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    heap_bytes, objects, handles = np.diff(np.loadtxt(lines), axis=0)[0]
    # The smallest leak in each fit of one model would be 53,000 bytes or 1,666 objects.
    assert (heap_bytes < 45_000, objects < 100, handles) == (True, True, 0)
