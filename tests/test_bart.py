"""BART's estimators against closed forms. src/learn/bart/tests shows that the sampler is exact."""

import pickle
import subprocess
import sys

import arviz_stats
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from weald import BARTClassifier, BARTRegressor

SHORT = {"n_estimators": 30, "n_burn": 200, "n_draws": 100, "random_state": 0}
#: With nothing to split on, the sum of trees is one normal mean.
ONE_MEAN = {"n_estimators": 3, "n_burn": 50, "n_draws": 10_000, "random_state": 0}
short_chains = pytest.mark.filterwarnings("ignore:The chains of BART")


@pytest.fixture(scope="module")
def friedman():
    X, truth = make_friedman1(3000, random_state=0)
    y = truth + np.random.default_rng(0).normal(size=3000)
    return BARTRegressor(random_state=0).fit(X[:1000], y[:1000]), X[1000:], y[1000:], truth[1000:]


def test_defaults_fit_friedmans_function_and_cover(friedman):
    model, X, y, truth = friedman
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.7
    assert model.sigma_ == pytest.approx(1, abs=0.2)
    assert set(np.argsort(model.feature_importances_)[5:]) == set(range(5))
    for kind, values, most in (("observation", y, 0.93), ("mean", truth, 0.99)):
        low, high = model.predict_interval(X, kind=kind).T
        assert 0.87 < np.mean((low < values) & (values < high)) < most


def test_means_and_intervals_are_those_of_the_draws(friedman):
    model, X = friedman[0], friedman[1][:70]
    draws = model.predict_draws(X)
    assert draws.shape == (70, 4000)
    assert_allclose(model.predict(X), draws.mean(axis=1), atol=1e-4)
    expected = np.quantile(draws, [0.1, 0.9], axis=1).T
    assert_allclose(model.predict_interval(X, 0.8, kind="mean"), expected, rtol=1e-12)
    for coverage, weights in ((0.9, None), (0.02, None), (0.9999, np.geomspace(1e-3, 1e5, 70))):
        noise = model.sigma_draws_.ravel() / np.sqrt(1 if weights is None else weights[:, None])
        low, high = model.predict_interval(X, coverage, sample_weight=weights).T[..., None]
        assert_allclose(stats.norm.cdf(low, draws, noise).mean(1), (1 - coverage) / 2, rtol=1e-3)
        assert_allclose(stats.norm.sf(high, draws, noise).mean(1), (1 - coverage) / 2, rtol=1e-3)


def test_the_summary_is_what_arviz_finds_in_the_draws(friedman):
    model, X = friedman[:2]
    summary, tree = model.summary(), model.to_arviz(X[:3])
    assert_array_equal(tree["posterior"]["sigma"], model.sigma_draws_)
    assert_array_equal(
        tree["predictions"]["mean"].transpose("row", ...).values.reshape(3, -1),
        model.predict_draws(X[:3]),
    )
    assert list(summary.names) == ["sigma", "prediction, median", "prediction, worst"]
    assert summary.r_hat[0] == pytest.approx(float(arviz_stats.rhat(tree)["sigma"]))
    assert summary.ess_bulk[1] == pytest.approx(np.median(arviz_stats.ess(tree)["fitted"]))
    assert set(summary.acceptance) == {"grow", "prune", "change", "swap", "shift"}
    assert all(0.02 < rate < 0.6 for rate in summary.acceptance.values())
    assert "swap" in str(summary)
    assert summary.to_frame().shape == (3, 4)


@short_chains
def test_one_chain_is_judged_by_its_halves(table):
    model = BARTRegressor(**SHORT, n_chains=1).fit(*table)
    halves = model.sigma_draws_.reshape(2, 50)
    assert model.summary().r_hat[0] == pytest.approx(array_stats.rhat(halves))


def test_chains_that_are_too_short_warn():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    with pytest.warns(ConvergenceWarning, match="still falling.*n_burn"):
        BARTRegressor(n_burn=0, n_draws=20, random_state=0).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="still moving"):
        BARTClassifier(n_burn=0, n_draws=20, n_chains=20, random_state=0).fit(X, y > 24)
    with pytest.warns(ConvergenceWarning, match="error of about"):
        BARTRegressor(n_burn=100, n_draws=1, random_state=0).fit(X, y)


@short_chains
def test_neither_tail_of_a_probability_is_rounded_to_zero():
    X, y = np.arange(4000.0)[:, None] % 2, np.arange(4000) % 2
    probabilities = BARTClassifier(**SHORT, prior_mean=-10).fit(X, y).predict_proba(X[:2])
    assert 0 < probabilities[0, 1] < 1e-17


def test_weights_are_precisions_and_the_priors_are_in_the_units_of_y(rng):
    y, weights = 500 + 30 * rng.normal(size=6), np.array([1, 2, 3, 4, 5, 15])
    priors = {"prior_mean": 450, "prior_range": 120, "k": 3, "nu": 5, "q": 0.8}
    model = BARTRegressor(**ONE_MEAN, **priors, sigma_estimate=40)
    model.fit(np.zeros((6, 1)), y, sample_weight=weights)
    mean, sigma = np.meshgrid(np.linspace(350, 620, 700), np.linspace(2, 400, 900))
    scale = 40**2 * stats.chi2.ppf(0.2, 5) / 2
    density = stats.norm.pdf(mean, 450, 20) * stats.invgamma.pdf(sigma**2, 2.5, scale=scale) * sigma
    for value, weight in zip(y, weights / 5, strict=True):
        density *= stats.norm.pdf(value, mean, sigma / np.sqrt(weight))
    draws, expected = model.predict_draws([[0]]), np.average(mean, weights=density)
    assert draws.mean() == pytest.approx(expected, abs=0.4)
    assert draws.var() == pytest.approx(np.average((mean - expected) ** 2, weights=density), 0.05)
    assert model.sigma_ == pytest.approx(np.average(sigma, weights=density), rel=0.01)
    assert_array_equal(
        model.predict_interval([[0]], sample_weight=5), model.predict_interval([[0]])
    )


def probit_posterior(positive, negative):
    """The mean and variance of a probability, under a prior of N(0.3, 1.5²) on its probit."""
    probit = np.linspace(-8, 8, 2001)
    chance = stats.norm.cdf(probit)
    density = stats.norm.pdf(probit, 0.3, 1.5) * chance**positive * (1 - chance) ** negative
    mean = np.average(chance, weights=density)
    return mean, np.average((chance - mean) ** 2, weights=density)


@pytest.mark.parametrize("weights", [[1, 1], [0.2, 4.2], [1.2, 0.2]])
def test_a_classifiers_weights_are_frequencies(weights):
    y = np.repeat([0, 1], [16, 4])
    model = BARTClassifier(**ONE_MEAN, prior_mean=0.3)
    draws = model.fit(np.zeros((20, 1)), y, np.take(weights, y)).predict_draws([[0]])
    mean, variance = probit_posterior(4 * weights[1], 16 * weights[0])
    assert draws.mean() == pytest.approx(mean, abs=0.005)
    assert draws.var() == pytest.approx(variance, rel=0.1)


def test_more_classes_are_parted_one_at_a_time():
    model = BARTClassifier(**ONE_MEAN, prior_mean=0.3)
    model.fit(np.zeros((20, 1)), np.repeat(list("abc"), [3, 11, 6]))
    b, c = probit_posterior(11, 9)[0], probit_posterior(6, 3)[0]
    assert_allclose(model.predict_proba([[0]]), [[(1 - b) * (1 - c), b, (1 - b) * c]], atol=0.004)


@short_chains
@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifiers_draws_and_intervals_are_of_probabilities(classes):
    X, y = (part[-50 * classes :] for part in load_iris(return_X_y=True))
    model = BARTClassifier(**SHORT).fit(X, y)
    draws, expected = model.predict_draws(X), model.predict_proba(X)
    assert model.score(X, y) > 0.92
    assert_allclose(draws.mean(axis=-1), expected[:, 1] if classes == 2 else expected, atol=1e-12)
    ends = np.moveaxis(np.quantile(draws, [0.05, 0.95], axis=-1), 0, -1)
    assert_allclose(model.predict_interval(X), ends, atol=1e-12)
    assert model.to_arviz(X)["predictions"]["probability"].size == draws.size
    assert len(model.summary()) == 2


@short_chains
@pytest.mark.parametrize("kind", [BARTRegressor, BARTClassifier])
def test_simulation_based_calibration_of_stumps(kind, rng):
    X, ranks = np.repeat(np.arange(4.0), 6)[:, None], []
    priors = {"alpha": 0.7, "max_depth": 1, "prior_mean": 0.2, "prior_range": 4}
    priors |= {"sigma_estimate": 2} if kind is BARTRegressor else {}
    for seed in range(500):
        sides = np.where(rng.random(4) < 0.7, rng.integers(0, 3, 4), 9) < X
        truth = 0.2 + np.where(sides, *rng.normal(0, 0.5, (2, 4))).sum(axis=1)
        if kind is BARTRegressor:
            y = rng.normal(truth, 2 * np.sqrt(stats.chi2.ppf(0.1, 3) / rng.chisquare(3)))
        else:
            y, truth = rng.normal(truth) > 0, stats.norm.cdf(truth)
        if len(set(y)) > 1:
            model = kind(4, n_chains=1, n_burn=100, n_draws=9, thin=30, random_state=seed, **priors)
            ranks.append(np.sum(model.fit(X, y).predict_draws(X[:1]) < truth[0]))
    assert stats.chisquare(np.bincount(ranks, minlength=10)).pvalue > 0.001


def test_a_sparsity_prior_finds_five_columns_among_more_than_there_are_rows():
    X, y = make_friedman1(1200, 1000, noise=1, random_state=0)
    plain, sparse = (
        BARTRegressor(sparsity_prior=prior, random_state=0).fit(X[:250], y[:250])
        for prior in (False, True)
    )
    assert sparse.score(X[250:], y[250:]) > max(0.75, plain.score(X[250:], y[250:]) + 0.15)
    assert sparse.feature_importances_[:5].sum() > 0.7


@short_chains
def test_every_parameter_changes_the_draws(table):
    changes = {"alpha": 0.5, "beta": 1, "max_depth": 1, "k": 1, "nu": 30, "q": 0.5, "thin": 2}
    changes |= {"sparsity_prior": 0.5, "max_bins": 9, "n_burn": 201, "n_estimators": 31}
    usual = BARTRegressor(**SHORT).fit(*table).predict(table[0])
    for name, value in changes.items():
        assert any(BARTRegressor(**SHORT | {name: value}).fit(*table).predict(table[0]) != usual)


@short_chains
def test_a_warm_start_keeps_its_draws_and_needs_the_same_fit(table):
    X, y = table
    model = BARTRegressor(**SHORT, warm_start=True, sparsity_prior=True).fit(X, y)
    before = model.predict_draws(X).reshape(300, 4, 100)
    model = pickle.loads(pickle.dumps(model)).set_params(n_draws=150, random_state=None).fit(X, y)
    assert_array_equal(model.predict_draws(X).reshape(300, 4, 150)[..., :100], before)
    cold = BARTRegressor(**SHORT | {"n_draws": 150}, sparsity_prior=True).fit(X, y)
    assert_allclose(model.sigma_draws_[:, :105], cold.sigma_draws_[:, :105], rtol=1e-4)
    for other in ((X, y + 1), (X[::-1], y), (X, y, np.arange(300))):
        with pytest.raises(ValueError, match="needs the X, y and weights of the earlier fit"):
            model.fit(*other)
    with pytest.raises(ValueError, match=r"n_draws=10 .* at least the 150"):
        model.set_params(n_draws=10).fit(X, y)
    with pytest.raises(ValueError, match=r"ran with k=2\.0, but it is now 3"):
        model.set_params(k=3).fit(X, y)


@pytest.mark.parametrize("rows", [1, 30])
def test_a_constant_target_is_predicted_exactly(rng, rows):
    X = rng.normal(size=(rows, 2))
    model = BARTRegressor(**SHORT).fit(X, np.full(rows, 0.1))
    assert_array_equal(np.c_[model.predict(X), model.predict_interval(X)], 0.1)


def test_bad_requests_are_named(friedman):
    model, X = friedman[:2]
    for arguments, message in (
        ({"coverage": 90}, r"'coverage'.*\(0, 1\).*Got 90"),
        ({"kind": "new"}, "'kind'.*'observation', 'mean'"),
        ({"sample_weight": np.arange(len(X))}, "positive weight for each row"),
        ({"kind": "mean", "sample_weight": 2}, "kind='mean' has none"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict_interval(X, **arguments)
    with pytest.raises(ValueError, match=r"over the limit.*n_draws"):
        BARTRegressor(n_draws=10**7).fit(X, X[:, 0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_means_and_intervals_never_hold_rows_times_draws():
    code = """
import resource, warnings, numpy as np, weald
warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(200_000, 1))
kinds = weald.BARTRegressor, weald.BARTClassifier
models = [kind(2, n_draws=100).fit(X[:99], X[:99, 0] > 0) for kind in kinds]
before = resource.getrusage(0).ru_maxrss
for model in models:
    model.predict(X), model.predict_interval(X)
print(resource.getrusage(0).ru_maxrss - before)
"""
    assert 1000 * int(subprocess.check_output([sys.executable, "-c", code])) < 200_000 * 400 / 2


@short_chains
def test_one_row_of_one_feature_equals_its_place_in_a_batch(rng):
    X = rng.normal(size=(130, 1))
    model = BARTRegressor(**SHORT).fit(X, np.sin(3 * X[:, 0]))
    for method in (model.predict, model.predict_draws, model.predict_interval):
        assert_array_equal(np.concatenate([method(row[None]) for row in X]), method(X))


def test_a_fresh_process_gives_the_same_means_and_intervals(friedman):
    model, X = friedman[0], friedman[1][:100]
    code = "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); "
    code += "pickle.dump([model.predict(X), model.predict_interval(X)], sys.stdout.buffer)"
    answer = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((model, X)))
    means, intervals = pickle.loads(answer)
    assert_array_equal(means, model.predict(X))
    assert_array_equal(intervals, model.predict_interval(X))


@short_chains
def test_latent_draws_follow_the_seed(rng):
    X = rng.normal(size=(1000, 3))
    y = X[:, 0] > rng.normal(size=1000)
    first, again, other = (
        BARTClassifier(5, n_chains=2, n_jobs=2, random_state=seed).fit(X, y).predict_draws(X[:9])
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert np.all(first != other)


def test_a_lone_chain_is_the_same_when_a_second_thread_records_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + rng.normal(size=300)
    alone, helped = (
        BARTRegressor(20, n_chains=1, n_draws=999, n_jobs=threads, random_state=1).fit(X, y)
        for threads in (1, 2)
    )
    assert_array_equal(alone.predict_draws(X), helped.predict_draws(X))
    assert_array_equal(alone.sigma_draws_, helped.sigma_draws_)
