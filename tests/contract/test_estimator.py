"""Each estimator as scikit-learn's tools use it."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

RANDOM_BY_ROW = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "as in scikit-learn, draws and counts go by row",
)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator(subject):
    exempt = RANDOM_BY_ROW if "ensemble" in subject.kind.__module__ else {}
    results = check_estimator(subject.make(), expected_failed_checks=exempt, on_fail=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_a_search_over_a_pipeline(subject, table):
    X, signal = table
    pipeline = make_pipeline(StandardScaler(), subject.make())
    grid = {f"{pipeline.steps[-1][0]}__random_state": [0, 1]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, subject.target(signal))
    assert search.best_score_ > (0.6 if subject.classifies else -0.2)


def test_copies_predict_the_same(subject, table, rng):
    X = pd.DataFrame(table[0], columns=list("abcd")).assign(e=rng.choice(list("xyz"), 300))
    model = subject.fit(X, table[1] + (X["e"] == "y"))
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(subject.output(twin, X[list("edcba")]), subject.output(model, X))


@pytest.mark.parametrize("shape", [(20_000, 6), (500, 90)])
def test_any_thread_count_gives_the_same_bits(subject, rng, shape):
    X = rng.normal(size=shape)
    X[:, 2], X[::5, 1] = rng.integers(0, 20, len(X)), np.nan
    signal = X[:, 0] + X[:, 2] % 3 + rng.normal(size=len(X))
    weights = rng.random(len(X))
    one, *others = (
        subject.answers(X, signal, weights, n_jobs=n_jobs, categorical_features=[2])
        for n_jobs in (1, 2, 5)
    )
    for other in others:
        assert_array_equal(other, one)


def test_every_parameter_is_checked(subject, table):
    for name in subject.make().get_params(deep=False):
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {subject.kind.__name__}"):
            subject.fit(*table, **{name: np.complex128(1j)})
