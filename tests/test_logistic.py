"""The fit, against scikit-learn and the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from conftest import RELEASE
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from weald import LogisticRegression, LogisticRegressionCV


def problem(rows, columns, classes=2, density=1.0, seed=0):
    """Correlated columns, and labels drawn from a model that uses a few of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 0.5
    X *= rng.random(X.shape) < density
    scores = X[:, :5] @ rng.normal(size=(min(5, columns), classes))
    y = (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return (X if density == 1 else scipy.sparse.csr_array(X)), y


def violation(model, X, y, weights=1.0, offset=None):
    """The farthest that any coefficient is from its optimality condition, per row."""
    scores = X @ model.coef_.T + model.intercept_
    scores += 0 if offset is None else offset.reshape(scores.shape)
    every = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    residuals = (softmax(every, axis=1) - np.eye(every.shape[1])[y]).T * weights
    residuals, ratio = residuals[-scores.shape[1] :], model.l1_ratio or 0
    slopes, l1 = residuals @ X + (1 - ratio) / model.C * model.coef_, ratio / model.C
    gaps = np.where(
        model.coef_ == 0, np.abs(slopes) - l1, np.abs(slopes + l1 * np.sign(model.coef_))
    )
    return max(gaps.max(), model.fit_intercept * np.abs(residuals.sum(axis=1)).max()) / len(y)


def theirs(**params):
    """scikit-learn's estimator at a tight tolerance, however this release spells the penalty."""
    if RELEASE < (1, 8) and (ratio := params.pop("l1_ratio", 0)):
        params |= {"penalty": "l1"} if ratio == 1 else {"penalty": "elasticnet", "l1_ratio": ratio}
    return sklearn.linear_model.LogisticRegression(tol=1e-10, max_iter=20_000, **params)


def test_the_worked_example_of_given_log_odds():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = [[2, -2]], 4, [0, 1]
    assert_allclose(model.predict_proba([[2, 0], [-2, 2]])[:, 1], [0.99966, 0.01799], atol=5e-6)
    assert model.predict([[2, 0], [-2, 2]]).tolist() == [1, 0]


#: Between them these reach every solver: with a whole or a sampled Hessian, a diagonal, or none.
SHAPES = {
    "small": (300, 6, 2),
    "tall": (30_000, 40, 2),
    "more columns than rows": (60, 700, 2),
    "sparse": (400, 3000, 2, 0.01),
    "sparse and narrow": (900, 12, 3, 0.5),
    "classes": (500, 7, 4),
    "many classes": (600, 40, 8),
    "sparse classes": (300, 900, 3, 0.03),
}


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_optimality_conditions_hold(shape, l1_ratio, rng):
    X, y = problem(*shape)
    model = LogisticRegression(C=0.7, l1_ratio=l1_ratio, tol=1e-9)
    assert violation(model.fit(X, y), X, y) < 1e-8
    weights = rng.integers(0, 4, len(y))
    offset = rng.normal(size=model.decision_function(X).shape)
    for fit_intercept in (True, False):
        model.set_params(fit_intercept=fit_intercept).fit(X, y, weights, offset=offset)
        assert violation(model, X, y, weights, offset) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_real_tables_converge_without_a_scaler(load, l1_ratio):
    X, y = load(return_X_y=True)
    assert violation(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y) < 1e-3


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (2, {"solver": "lbfgs"}),
        (3, {"solver": "newton-cg", "C": 0.1, "class_weight": {0: 3}}),
        (3, {"solver": "newton-cholesky", "fit_intercept": False}),
        (3, {"solver": "sag"}),
        (3, {"solver": "saga", "l1_ratio": 1, "C": 0.2}),
        (2, {"solver": "saga", "l1_ratio": 0.4, "C": 0.2, "class_weight": "balanced"}),
        (2, {"solver": "liblinear", "C": 0.02}),
        (2, {"solver": "liblinear", "C": 0.02, "dual": True, "intercept_scaling": 3}),
        (2, {"solver": "liblinear", "l1_ratio": 1, "C": 0.3, "intercept_scaling": 2}),
    ],
)
def test_each_solver_gives_scikit_learns_optimum(classes, params):
    X, y = problem(200, 8, classes)
    ours, expected = LogisticRegression(tol=1e-10, **params).fit(X, y), theirs(**params).fit(X, y)
    assert_allclose(ours.coef_, expected.coef_, atol=2e-6)
    assert_allclose(ours.intercept_, expected.intercept_, atol=2e-6)
    assert_array_equal(ours.coef_ == 0, expected.coef_ == 0)
    assert_allclose(ours.predict_log_proba(X), expected.predict_log_proba(X), atol=2e-5)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            {},
            {"penalty": "l2"},
            {"alpha": 1},
            sklearn.linear_model.LogisticRegression().get_params(),
        ],
        [{"C": 4}, {"alpha": 0.25}, {"C": 4, "alpha": 0.25}, {"C": 4, "solver": "newton-cd"}],
        [{"penalty": None}, {"C": np.inf}, {"alpha": 0}, {"C": np.inf, "l1_ratio": 0.3}],
        [{"penalty": "l1"}, {"l1_ratio": 1}, {"penalty": "elasticnet", "l1_ratio": 1}],
    ],
)
def test_every_release_s_spelling_gives_the_same_fit(spellings):
    first, *others = (LogisticRegression(**params).fit(*problem(200, 4)) for params in spellings)
    for other in others:
        assert_array_equal(other.coef_, first.coef_)


@pytest.mark.parametrize(
    ("classes", "params", "message"),
    [
        (2, {"C": 2, "alpha": 2}, "alpha=2 contradicts C=2"),
        (2, {"penalty": None, "C": 2}, "penalty=None contradicts C=2"),
        (2, {"penalty": "firth", "alpha": 3}, "penalty='firth' contradicts alpha=3"),
        (2, {"penalty": "l2", "l1_ratio": 0.5}, "penalty='l2' contradicts l1_ratio=0.5"),
        (2, {"penalty": "l1", "l1_ratio": 0}, "penalty='l1' contradicts l1_ratio=0"),
        (2, {"penalty": "elasticnet"}, "l1_ratio must be specified"),
        (2, {"dual": True}, "dual=True contradicts solver='auto'"),
        (2, {"multi_class": "multinomial"}, "needs three classes"),
        (3, {"multi_class": "ovr"}, "OneVsRestClassifier"),
        (3, {"solver": "liblinear"}, "OneVsRestClassifier"),
        (3, {"penalty": "firth"}, "two classes, but y has 3"),
    ],
)
def test_contradictory_settings_are_an_error(classes, params, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**params).fit(*problem(100, 3, classes))


def test_one_class_is_an_error_that_says_so(rng):
    X = rng.random((1000, 1))
    with pytest.raises(ValueError, match="only one class: 1"):
        LogisticRegression().fit(X, np.ones(1000, int))
    with pytest.raises(ValueError, match="only one class with any weight"):
        LogisticRegression().fit(X, X[:, 0] > 0.5, sample_weight=X[:, 0] > 0.5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_no_step_raises_the_objective(l1_ratio, rng):
    # Heavy tails and offsets make a full Newton step overshoot.
    X, y, offset = rng.standard_cauchy((80, 4)), rng.integers(0, 2, 80), 9 * rng.normal(size=80)
    values = []
    for steps in range(12):
        model = LogisticRegression(l1_ratio=l1_ratio, max_iter=steps).fit(X, y, offset=offset)
        price = np.abs(model.coef_).sum() if l1_ratio else np.square(model.coef_).sum() / 2
        values.append(price - model.predict_log_proba(X, offset)[np.arange(80), y].sum())
    assert values == sorted(values, reverse=True)
    assert values[-1] < values[0] - 1


@pytest.mark.parametrize("penalty", ["l2", "l1", None, "firth"])
def test_a_fit_that_has_not_converged_says_so(penalty):
    with pytest.warns(ConvergenceWarning, match="in 1 iterations. Increase max_iter"):
        model = LogisticRegression(penalty, max_iter=1).fit(*problem(200, 5))
    assert np.isnan(model.summary().p_value).all()


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("penalty", [None, "firth"])
def test_years_amounts_and_tiny_rates_need_no_scaler(penalty, layout):
    X, y = problem(500, 3)
    scale, shift = np.array([3, 1e3, 1e-12]), [2010, 1e8, 0]
    plain, raw = (
        LogisticRegression(penalty).fit(each, y) for each in (X, layout(X * scale + shift))
    )
    assert_allclose(raw.coef_ * scale, plain.coef_, rtol=1e-8)
    assert_allclose(raw.summary().z[1:], plain.summary().z[1:], rtol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("others", [0, 120])
def test_a_signal_in_the_difference_of_two_timestamps_is_found(others, l1_ratio, rng):
    start, span = rng.uniform(1.6e9, 1.7e9, 4000), rng.uniform(0, 3600, 4000)
    y = span / 600 + rng.logistic(size=4000) > 3
    X = np.c_[start, start + span, rng.normal(size=(4000, others))]
    slopes = LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_[0]
    assert_allclose(slopes[:2], [-1 / 600, 1 / 600], rtol=0.12)


@pytest.mark.parametrize("penalty", ["l2", None])
def test_one_huge_value_neither_stalls_the_fit_nor_looks_like_separation(penalty, rng):
    X = rng.normal(size=(500, 2))
    y = X[:, 0] + rng.logistic(size=500) > 0
    model = LogisticRegression(penalty).fit(np.r_[X, [[999_999_999, 0]]], np.r_[y, True])
    assert_allclose(model.coef_, LogisticRegression(penalty).fit(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_million_columns_fit(l1_ratio, rng):
    rows, words = np.repeat(np.arange(1000), 30), rng.zipf(1.2, 30_000) % 1_000_000
    X = scipy.sparse.csr_array((np.ones(30_000), (rows, words)), shape=(1000, 1_000_000))
    y = (X[:, [2]].toarray()[:, 0] + rng.logistic(size=1000) > 2).astype(int)
    assert violation(LogisticRegression(l1_ratio=l1_ratio, tol=1e-7).fit(X, y), X, y) < 1e-6
    with pytest.raises(ValueError, match="up to 2048 coefficients"):
        LogisticRegression("firth").fit(X, y)


def test_a_warm_start_resumes_and_a_bad_one_does_no_harm():
    X, y = problem(400, 5, 3)
    model = LogisticRegression(warm_start=True, tol=1e-8).fit(X, y)
    cold = model.coef_.copy()
    assert model.fit(X, y).n_iter_[0] == 0
    model.coef_ *= -1e6
    assert_allclose(model.fit(X, y).coef_, cold, atol=1e-6)
    assert model.fit(X[:, :3], y > 0).coef_.shape == (1, 3)


def test_weights_count_as_copies_and_a_class_without_any_has_no_probability(rng):
    X, y = problem(300, 4, 3)
    weights = rng.integers(0, 4, 300) * (y != 1)
    weighted = LogisticRegression(tol=1e-10).fit(X, y, weights)
    copied = LogisticRegression(tol=1e-10).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), np.insert(copied.predict_proba(X), 1, 0, axis=1))


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validation_scores_and_chooses_like_separate_fits(classes, l1_ratio):
    (X, y), Cs, folds = problem(240, 20, classes), [0.003, 0.1, 50], StratifiedKFold(3)
    params = {"scoring": "neg_log_loss", "cv": folds}
    model = LogisticRegressionCV(
        Cs=Cs, l1_ratios=[l1_ratio], tol=1e-9, use_legacy_attributes=False, **params
    ).fit(X, y)
    each = [LogisticRegression(C=C, l1_ratio=l1_ratio, tol=1e-9) for C in Cs]
    expected = np.transpose([cross_val_score(one, X, y, **params) for one in each])
    assert_allclose(model.scores_[:, 0], expected, rtol=1e-6)
    best = each[expected.sum(axis=0).argmax()].fit(X, y)
    assert (model.C_, model.alpha_) == (best.C, 1 / best.C)
    assert_allclose(model.coef_, best.coef_, atol=1e-6)
    assert model.score(X, y) == pytest.approx(-log_loss(y, best.predict_proba(X)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_brier_score", "roc_auc"])
def test_cross_validation_has_the_attributes_of_the_installed_scikit_learn(scoring, refit):
    params = {"Cs": 4, "cv": 3, "tol": 1e-10, "solver": "newton-cg", "refit": refit}
    ours, expected = (
        kind(scoring=scoring, **params).fit(*problem(150, 6))
        for kind in (LogisticRegressionCV, sklearn.linear_model.LogisticRegressionCV)
    )
    for name in ("coef_", "intercept_", "C_", "Cs_", "scores_", "coefs_paths_"):
        found, wanted = (getattr(model, name) for model in (ours, expected))
        found, wanted = (found[1], wanted[1]) if isinstance(wanted, dict) else (found, wanted)
        assert np.shape(found) == np.shape(wanted)
        assert_allclose(found, wanted, atol=1e-5)
    assert ours.n_iter_.shape == expected.n_iter_.shape


def test_cross_validation_takes_frames_offsets_and_routed_groups(rng):
    X = pd.DataFrame({"x": rng.normal(size=200), "c": rng.choice(list("abc"), 200)})
    offset, groups = 3 * rng.normal(size=200), np.arange(200) % 7
    y = np.where(X["x"] + offset + rng.logistic(size=200) > 0, "yes", "no")
    model = LogisticRegressionCV(Cs=[1], cv=GroupKFold(2), tol=1e-9, use_legacy_attributes=False)
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, offset=offset, groups=groups)
    train, test = next(GroupKFold(2).split(X, y, groups))
    alone = LogisticRegression(tol=1e-9).fit(X.iloc[train], y[train], offset=offset[train])
    assert model.scores_[0, 0, 0] == np.mean(alone.predict(X.iloc[test], offset[test]) == y[test])
    assert_allclose(model.coefs_paths_[0, 0, 0, 0, :-1], alone.coef_[0], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (LogisticRegression(), (20_000, 60, 2)),
        (LogisticRegression(None), (20_000, 6, 3)),
        (LogisticRegression("firth"), (8000, 9, 2)),
        (LogisticRegression("l1"), (9000, 30, 2)),
        (LogisticRegression(), (2000, 2500, 2, 0.05)),
        (LogisticRegressionCV(Cs=3), (6000, 8, 2)),
    ],
)
def test_any_thread_count_gives_the_same_bits(model, shape):
    X, y = problem(*shape)
    one, *others = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, one)
    assert_array_equal(model.predict_proba(X[[77]]), one[[77]])
