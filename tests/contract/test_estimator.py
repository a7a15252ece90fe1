"""Each estimator as scikit-learn's tools use it."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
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


def test_a_warm_start_equals_one_fit(subject, rng):
    params = subject.make().get_params()
    if "warm_start" not in params:
        pytest.skip("as in scikit-learn, it has no warm_start")
    X = pd.DataFrame({"x": rng.normal(size=900), "c": rng.integers(0, 30, 900).astype(str)})
    X["c"] = "L" + X["c"]
    y = subject.target(5 * X["x"] + X["c"].str.len() + rng.normal(size=900))
    size = next(name for name in ("n_draws", "max_iter", "n_estimators") if name in params)
    extra = {"subsample": 0.7} if "subsample" in params else {}
    warm = subject.make(warm_start=True, **extra)
    for count in (6, 7, 12):
        warm.set_params(**{size: count}).fit(X, y)
    cold = subject.make(**{size: 12}, **extra).fit(X, y)
    # A chain that goes on works out its residuals afresh, with other rounding.
    tolerance = 1e-4 if size == "n_draws" else 0
    assert_allclose(subject.output(warm, X), subject.output(cold, X), rtol=0, atol=tolerance)


def test_verbose_shows_a_progress_bar(subject, table, capsys):
    if "verbose" not in subject.make().get_params():
        pytest.skip("a single tree has no steps to count")
    subject.fit(*table)
    assert capsys.readouterr() == ("", "")
    subject.fit(*table, verbose=1)
    shown = capsys.readouterr().out.split("\r")[-1]
    assert f"{subject.name}: 100%" in shown
    assert ("loss=" in shown) == ("Boost" in subject.name)


def test_it_works_inside_scikit_learns_tools_with_metadata_routing(subject, table, rng):
    X, y, weights = table[0], subject.target(table[1]), rng.integers(1, 4, 300)
    task = "Classifier" if subject.classifies else "Regressor"
    expected = subject.make().fit(X, y, sample_weight=weights).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = subject.make().set_fit_request(sample_weight=True)
        voting = getattr(sklearn.ensemble, f"Voting{task}")([("only", model)])
        assert_allclose(voting.fit(X, y, sample_weight=weights).predict(X), expected)
        several = getattr(multioutput, f"MultiOutput{task}")(model)
        assert_allclose(
            several.fit(X, np.c_[y, y], sample_weight=weights).predict(X)[:, 1], expected
        )
        tools = [getattr(sklearn.ensemble, f"Stacking{task}")([("only", model)], cv=2)]
        tools += [CalibratedClassifierCV(model, cv=2)] if subject.classifies else []
        for tool in tools:
            assert np.corrcoef(tool.fit(X, y, sample_weight=weights).predict(X), y)[0, 1] > 0.3
    model = subject.make().fit(X, y)
    assert (
        permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean[0] > 0.1
    )
    dependence = partial_dependence(model, X, [0], grid_resolution=3)["average"][0]
    assert dependence[-1] > dependence[0]
    if hasattr(model, "feature_importances_"):
        assert SelectFromModel(model, max_features=3, threshold=0).fit(X, y).get_support()[0]
        assert RFE(model, n_features_to_select=3).fit(X, y).support_[0]
