"""Conformal intervals against their closed form, and against noise of a known size."""

import copy
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

pytestmark = pytest.mark.filterwarnings("ignore:The chains of BART")

Forest, Hist = weald.RandomForestRegressor, weald.HistGradientBoostingRegressor
MODELS = {
    Forest: {"n_estimators": 30},
    weald.ExtraTreesRegressor: {"n_estimators": 30},
    weald.BaggingRegressor: {},
    weald.AdaBoostRegressor: {"n_estimators": 10},
    weald.GradientBoostingRegressor: {"n_estimators": 30},
    Hist: {"max_iter": 30},
    weald.BARTRegressor: {"n_estimators": 15, "n_burn": 50, "n_draws": 20, "n_chains": 1},
}


@pytest.fixture(params=MODELS, ids=lambda kind: kind.__name__)
def make(request):
    return lambda **params: request.param(random_state=0, **MODELS[request.param] | params)


def sample(rows, seed):
    """A frame with text and gaps, whose noise follows a column that the mean ignores."""
    rng = np.random.default_rng(seed)
    x, kind = rng.normal(size=rows), rng.choice(["calm", "wild"], rows)
    y = 2 * x + np.where(kind == "wild", 2.0, 0.5) * rng.normal(size=rows)
    gappy = np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows))
    return pd.DataFrame({"x": x, "kind": kind, "gappy": gappy}), y


def covered(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


def check_follows_the_noise(model):
    X, y = sample(4000, 9)
    bounds, wild = model.predict_interval(X), (X["kind"] == "wild").to_numpy()
    inside, widths = covered(bounds, y), np.diff(bounds)
    assert bounds.shape == (4000, 2)
    assert inside.mean() == pytest.approx(0.9, abs=0.03)
    assert min(inside[wild].mean(), inside[~wild].mean()) > 0.83
    assert widths[wild].mean() > 1.7 * widths[~wild].mean()
    assert covered(model.predict_interval(X, 0.5), y).mean() == pytest.approx(0.5, abs=0.05)


def test_calibrated_intervals_follow_the_noise(make):
    check_follows_the_noise(make().fit(*sample(1000, 0)).calibrate_intervals(*sample(1500, 1)))


@pytest.mark.parametrize(
    "model",
    [
        Forest(),
        Forest(min_samples_leaf=30),
        Forest(30, criterion="absolute_error", max_depth=5),
        weald.ExtraTreesRegressor(bootstrap=True),
        weald.BaggingRegressor(n_estimators=50, bootstrap=False, max_samples=0.5),
        Hist(early_stopping=True, validation_fraction=0.3),
        Hist("quantile", quantile=[0.1, 0.5, 0.9], early_stopping=True, validation_fraction=0.3),
        weald.GradientBoostingRegressor(n_iter_no_change=3, validation_fraction=0.3),
    ],
    ids=repr,
)
def test_a_fit_calibrates_on_the_rows_that_it_left_out(model):
    check_follows_the_noise(model.set_params(random_state=0).fit(*sample(5000, 0)))


@pytest.mark.parametrize("cause", ["size", "gap"])
def test_a_shallow_forest_finds_noise_that_its_trees_ignore(rng, cause):
    X = rng.normal(size=(6000, 4))
    wild = X[:, 1] > 0
    y = 5 * X[:, 0] + np.where(wild, 2, 0.5) * rng.normal(size=6000)
    X[:, 1] = X[:, 1] if cause == "size" else np.where(wild, np.nan, rng.random(6000))
    model = Forest(20, max_depth=5, random_state=0).fit(X[:3000], y[:3000])
    bounds = model.predict_interval(X[3000:])
    assert covered(bounds, y[3000:])[wild[3000:]].mean() == pytest.approx(0.9, abs=0.04)
    assert_array_equal(model.predict_interval(X[3000:3010]), bounds[:10])


def test_a_target_of_mostly_zeros_is_covered_where_it_is_high_too(rng):
    X = rng.random((8000, 3))
    y = (rng.random(8000) < X[:, 0] ** 3) * rng.gamma(1, 10, 8000)
    model = Forest(50, random_state=0).fit(X[:3000], y[:3000])
    inside = covered(model.predict_interval(X[3000:]), y[3000:])
    assert inside[np.argsort(model.predict(X[3000:]))].reshape(4, -1).mean(axis=1).min() > 0.83


def test_validation_rows_calibrate_unless_they_are_the_training_rows():
    (X, y), (X_val, y_val) = sample(1000, 0), sample(1500, 1)
    model = Hist().fit(X, y, X_val=X_val, y_val=y_val)
    asked = copy.copy(model).calibrate_intervals(X_val, y_val)
    assert_array_equal(model.predict_interval(X), asked.predict_interval(X))
    with pytest.raises(ValueError, match="X_val has rows that it was trained on"):
        model.fit(X, y, X_val=X, y_val=y).predict_interval(X)


@pytest.mark.parametrize(("rows", "coverage"), [(9, "0.9"), (39, "0.9"), (39, "0.5"), (30, "0.7")])
def test_few_rows_give_the_finite_sample_ranks(make, rows, coverage):
    (X, y), new = sample(rows, 1), sample(10, 2)[0]
    model = make().fit(*sample(200, 0)).calibrate_intervals(X, y)
    errors = np.sort(np.abs(y - model.predict(X)))
    half = errors[math.ceil((rows + 1) * Fraction(coverage)) - 1]
    expected = model.predict(new)[:, None] + [-half, half]
    assert_allclose(model.predict_interval(new, float(coverage)), expected, atol=1e-11)


def test_a_small_forest_ranks_its_out_of_bag_errors():
    X, y = sample(39, 0)
    model = Forest(oob_score=True, random_state=0).fit(X, y)
    half = np.sort(np.abs(y - model.oob_prediction_))[35]
    expected = model.predict(X)[:, None] + [-half, half]
    assert_allclose(model.predict_interval(X), expected, atol=1e-5)


def test_a_learned_scale_does_not_flatter_itself():
    """Fitted to the errors that it calibrates, a scale would cover less than it promises."""
    model, (X, y) = Hist(max_iter=20).fit(*sample(500, 0)), sample(1000, 1)
    draws = (model.calibrate_intervals(*sample(119, seed)) for seed in range(2, 152))
    mean = np.mean([covered(each.predict_interval(X, 0.8), y).mean() for each in draws])
    assert 0.79 < mean < 0.83


def test_too_few_rows_are_an_error():
    model = Hist().fit(*sample(100, 0)).calibrate_intervals(*sample(8, 1))
    with pytest.raises(ValueError, match=r"0\.9 needs at least 9 calibration rows, but .* has 8"):
        model.predict_interval(sample(1, 2)[0])
    model.calibrate_intervals(*sample(100, 1), sample_weight=[1000] + [1] * 99)
    with pytest.raises(ValueError, match="has 100, whose weights or groups make them worth 1"):
        model.predict_interval(sample(1, 2)[0])
    with pytest.raises(ValueError, match="but the model has 0"):
        Forest().fit([[1]], [1]).predict_interval([[1]])


def test_bad_calls_are_explained(make):
    X, y = sample(100, 0)
    for call in (lambda m: m.predict_interval(X), lambda m: m.calibrate_intervals(X, y)):
        with pytest.raises(NotFittedError):
            call(make())
    model = make().fit(*sample(100, 1)).calibrate_intervals(X, y)
    for coverage in (0, 1, 90, np.nan, "0.9"):
        with pytest.raises(ValueError, match="'coverage' parameter"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.calibrate_intervals(X, y * np.nan)
    with pytest.raises(ValueError, match=r"y (has 2 columns|should be a 1d array)"):
        model.calibrate_intervals(X, np.c_[y, y])
    with pytest.warns(UserWarning, match="unseen in training") as caught:
        model.predict_interval(X.assign(kind="other"))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [(Hist(), "no held-out rows"), (weald.ExtraTreesRegressor(5), "bootstrap=False")],
)
def test_it_asks_for_rows_if_it_has_seen_none(model, reason):
    X, y = sample(100, 0)
    model.fit(X, y).calibrate_intervals(*sample(100, 1))
    with pytest.raises(ValueError, match=f"{reason}.*Call calibrate_intervals"):
        model.fit(X, y).predict_interval(X)


def test_training_rows_are_noticed(make):
    X, y = sample(600, 0)
    model = make().fit(X[:400], y[:400])
    for rows in (np.arange(400), np.arange(600)[::-1], np.arange(100, 250)):
        with pytest.warns(UserWarning, match="rows that the model was trained on"):
            model.calibrate_intervals(X.iloc[rows], y[rows])


@pytest.mark.parametrize("values", [2, 5, 12, 30])
def test_rows_that_repeat_by_chance_are_not_taken_for_training_rows(rng, values):
    def draw():
        return rng.integers(values, size=(500, 2)), rng.poisson(1, 500)

    model = Forest(5).fit(*draw())
    for _ in range(10):
        assert model.calibrate_intervals(*draw()) is model


@pytest.mark.parametrize(
    ("kind", "size", "params"),
    [(Forest, "n_estimators", {}), (Hist, "max_iter", {"early_stopping": True})],
)
def test_a_warm_start_renews_the_calibration_or_drops_it(kind, size, params):
    X, y = sample(1200, 0)
    warm = kind(warm_start=True, random_state=0, **{size: 5}, **params).fit(X, y)
    warm.calibrate_intervals(*sample(100, 1)).set_params(**{size: 12}).fit(X, y)
    cold = kind(random_state=0, **{size: 12}, **params).fit(X, y)
    assert_array_equal(warm.predict_interval(X), cold.predict_interval(X))
    for count in (14, 16):
        warm.set_params(**{size: count}).fit(X[::-1], y[::-1])
        with pytest.raises(ValueError, match="because a warm start"):
            warm.predict_interval(X)


def test_barts_own_intervals_return_after_a_refit():
    (X, y), kind = sample(200, 0), weald.BARTRegressor
    model = kind(random_state=0, **MODELS[kind]).fit(X, y)
    own, of_mean = model.predict_interval(X), model.predict_interval(X, kind="mean")
    model.calibrate_intervals(*sample(200, 1))
    assert not np.allclose(model.predict_interval(X), own)
    assert_array_equal(model.predict_interval(X, kind="mean"), of_mean)
    with pytest.raises(ValueError, match="sample_weight sets the noise"):
        model.predict_interval(X, sample_weight=np.ones(200))
    assert_array_equal(model.fit(X, y).predict_interval(X), own)


def test_the_same_bits_alone_on_any_threads_and_after_pickling(make):
    X = sample(5000, 2)[0]
    one, three = (
        make(n_jobs=n).fit(*sample(300, 0)).calibrate_intervals(*sample(300, 1)) for n in (1, 3)
    )
    expected = one.predict_interval(X)
    with ThreadPoolExecutor(4) as pool:
        for bounds in pool.map(three.predict_interval, [X] * 4):
            assert_array_equal(bounds, expected)
    assert_array_equal(pickle.loads(pickle.dumps(one)).predict_interval(X), expected)
    assert_array_equal(one.predict_interval(X[4321:4322]), expected[4321:4322])


@pytest.mark.parametrize("factor", [2.0**-300, 4.0, 2.0**300])
@pytest.mark.parametrize("kind", [Forest, Hist])
def test_a_power_of_two_scales_the_intervals_exactly(kind, factor):
    (X, y), (X_val, y_val) = sample(300, 0), sample(300, 1)
    plain, scaled = (kind(min_samples_leaf=3, random_state=0).fit(X, y * f) for f in (1, factor))
    if kind is Forest:
        assert_array_equal(scaled.predict_interval(X), plain.predict_interval(X) * factor)
    plain.calibrate_intervals(X_val, y_val), scaled.calibrate_intervals(X_val, y_val * factor)
    assert_array_equal(scaled.predict_interval(X), plain.predict_interval(X) * factor)


@pytest.mark.parametrize("constant", [0.0, 0.1, -7e12])
def test_a_constant_target_has_a_point_for_an_interval(constant):
    X, y = sample(300, 0)[0], np.full(300, constant)
    for model in (Forest().fit(X, y), Hist().fit(X, y).calibrate_intervals(sample(300, 1)[0], y)):
        assert covered(model.predict_interval(X), y).all()
        assert_allclose(model.predict_interval(X), constant, rtol=1e-12)


def test_coverage_is_by_weight_and_weight_zero_leaves_a_row_out():
    (X, y), (new, y_new) = sample(3000, 0), sample(4000, 1)
    # Nothing in X tells these wild rows from the others.
    X, new, weights = X[["x"]], new[["x"]], np.where(X["kind"] == "wild", 0.02, 1)
    calm = (sample(4000, 1)[0]["kind"] == "calm").to_numpy()
    boosted = Hist(max_iter=30).fit(new[:1000], y_new[:1000]).calibrate_intervals(X, y, weights)
    for model in (Forest(random_state=0).fit(X, y, weights), boosted):
        assert covered(model.predict_interval(new), y_new)[calm].mean() == pytest.approx(
            0.91, abs=0.03
        )
    kept = weights == 1
    for one, other in [
        (
            Forest(20, random_state=0).fit(X, y, kept),
            Forest(20, random_state=0).fit(X[kept], y[kept]),
        ),
        (
            copy.copy(boosted).calibrate_intervals(X, y, kept),
            boosted.calibrate_intervals(X[kept], y[kept]),
        ),
    ]:
        assert_array_equal(one.predict_interval(new), other.predict_interval(new))


def test_groups_give_intervals_for_new_groups(rng):
    def draw():
        groups = np.repeat(np.arange(300), 8)
        X = rng.normal(size=(300, 3))[groups]
        return X, X[:, 0] + rng.normal(size=300)[groups] + 0.1 * rng.normal(size=2400), groups

    (X, y, groups), (new, y_new, _) = draw(), draw()
    by_row, by_group = (Forest(random_state=0).fit(X, y, groups=g) for g in (None, groups))
    assert covered(by_row.predict_interval(new), y_new).mean() < 0.8
    assert covered(by_group.predict_interval(new), y_new).mean() == pytest.approx(0.9, abs=0.05)
    order, boosted = rng.permutation(2400), Hist(max_iter=10).fit(*draw()[:2])
    boosted.calibrate_intervals(X[order], y[order], groups=groups[order].astype(str))
    assert covered(boosted.predict_interval(new), y_new).mean() == pytest.approx(0.9, abs=0.05)
    with pytest.raises(ValueError, match="has 2400, whose weights or groups make them worth 5"):
        by_group.fit(X, y, groups=groups % 5).predict_interval(new)


def test_each_output_has_its_own_interval():
    (X, y), (new, y_new), (X_val, y_val) = sample(2000, 0), sample(3000, 1), sample(1000, 2)
    model = Forest(50, random_state=0).fit(X, np.c_[y, -100 * y])
    for _ in range(2):
        bounds = model.predict_interval(new)
        assert bounds.shape == (3000, 2, 2)
        assert_allclose(covered(bounds, np.c_[y_new, -100 * y_new]).mean(axis=0), 0.9, atol=0.03)
        model.calibrate_intervals(X_val, np.c_[y_val, -100 * y_val])


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_skewed_targets_with_an_offset(rng, loss):
    X, offset = rng.normal(size=(12_000, 2)), rng.uniform(0, 4, 12_000)
    mean = np.exp(0.5 * X[:, 0] + offset)
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(2, mean / 2)
    model = Hist(loss, early_stopping=True, validation_fraction=0.3, random_state=0)
    model.fit(X[:6000], y[:6000], offset=offset[:6000])
    for _ in range(2):
        bounds = model.predict_interval(X[8000:], offset=offset[8000:])
        inside = covered(bounds, y[8000:])[np.argsort(mean[8000:])]
        assert_allclose(inside.reshape(4, -1).mean(axis=1), 0.9, atol=0.05)
        assert bounds.min() >= 0
        assert np.mean(bounds.mean(axis=1) > model.predict(X[8000:], offset[8000:])) > 0.6
        model.calibrate_intervals(X[6000:8000], y[6000:8000], offset=offset[6000:8000])


@pytest.mark.parametrize("model", [Forest(20), Hist(early_stopping=True, validation_fraction=0.3)])
def test_sparse_rows_get_the_intervals_of_their_dense_copy(model, rng):
    X = rng.normal(size=(600, 5)) * (rng.random((600, 5)) < 0.4)
    y, sparse = X[:, 0] + np.abs(X[:, 1]) * rng.normal(size=600), scipy.sparse.csr_array(X)
    expected = model.set_params(random_state=0).fit(X, y).predict_interval(X)
    assert_array_equal(model.fit(sparse, y).predict_interval(sparse), expected)
    with pytest.warns(UserWarning, match="trained on"):
        model.calibrate_intervals(X, y)


@pytest.mark.parametrize(
    "model",
    [
        weald.BaggingRegressor(Ridge()),
        weald.AdaBoostRegressor(Ridge(), n_estimators=3),
        weald.GradientBoostingRegressor(init=Ridge(), n_iter_no_change=2, validation_fraction=0.5),
    ],
)
def test_other_libraries_estimators_inside(model):
    (X, y), (X_val, y_val), (new, y_new) = (sample(2000, seed) for seed in range(3))
    model.set_params(random_state=0).fit(X[["x"]], y)
    if hasattr(model, "init"):
        assert covered(model.predict_interval(new[["x"]]), y_new).mean() == pytest.approx(
            0.9, abs=0.03
        )
    bounds = model.calibrate_intervals(X_val[["x"]], y_val).predict_interval(new[["x"]])
    assert covered(bounds, y_new).mean() == pytest.approx(0.9, abs=0.03)


def test_a_model_keeps_no_rows_and_a_bounded_number_of_errors(rng):
    X, y = rng.normal(size=(30_000, 3)), rng.normal(size=30_000)
    models = [Forest(10, max_depth=2).fit(X, y), Hist(max_iter=2).fit(X, y)]
    cells, references = {cell.tobytes() for cell in X.flat}, [weakref.ref(X), weakref.ref(y)]
    del X, y
    assert [reference() for reference in references] == [None, None]
    for saved in map(pickle.dumps, models):
        assert len(saved) < 120_000
        # A threshold may be a value of X.
        assert sum(saved[at : at + 8] in cells for at in range(len(saved))) < 300
