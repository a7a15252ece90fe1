"""Missing values, infinities and scale."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("missing_like", [0, 1])
def test_missing_values_learn_their_direction(subject, missing_like):
    x = np.r_[np.arange(100.0), [np.nan] * 30]
    assert subject.learns(x[:, None], np.r_[x[:100] >= 80, [missing_like] * 30])


def test_missingness_alone_can_be_the_split(subject):
    x = np.tile([1.0, np.nan], 40)
    assert subject.learns(x[:, None], np.isnan(x))


@pytest.mark.parametrize("heavier", [0, 1])
@pytest.mark.parametrize("by_weight", [False, True])
def test_unseen_missing_values_follow_the_heavier_child(subject, heavier, by_weight):
    x = np.r_[[heavier] * 70, [1 - heavier] * 30]
    weights = np.where(x == heavier, 1, 3) if by_weight else None
    model = subject.exact().fit(x[:, None], x, sample_weight=weights)
    assert subject.output(model, [[np.nan]]) == subject.output(model, [[heavier ^ by_weight]])


def test_infinities_sort_as_the_extremes(subject):
    x = np.repeat([-np.inf, -1e308, 1e308, np.inf, np.nan], [20, 21, 22, 23, 24])
    for flags in (x == -np.inf, x == np.inf, x > 0):
        assert subject.learns(x[:, None], flags)


@pytest.mark.parametrize(
    "pair",
    [(20180130, 20180131), (0, 1e-7), (1 + 2**-52, 1 + 2**-51), (0, 5e-324), (1.7e308, 1.75e308)],
)
def test_any_two_values_can_be_parted(subject, pair):
    assert subject.learns(np.array(pair)[:, None], [0, 1])
    assert subject.learns(np.tile(pair, 40)[:, None], [0, 1] * 40)


@pytest.mark.parametrize("power", [-300, -20, 40, 300])
def test_scaling_by_a_power_of_two_changes_nothing(subject, table, rng, power):
    (X, signal), weights, scale = table, rng.random(300), 2.0**power
    expected = subject.answers(X, signal, weights)
    assert_array_equal(subject.answers(X * scale, signal, weights), expected)
    assert_array_equal(subject.answers(X, signal, weights * scale), expected)
    if not subject.classifies:
        assert_array_equal(subject.answers(X, signal * scale, weights), expected * scale)


@pytest.mark.parametrize("other", [-1, 1])
@pytest.mark.parametrize("distinct", [1, 300])
def test_a_rare_value_stays_splittable(subject, other, distinct):
    x = np.zeros(250_000)
    x[-300:] = other * (1 + np.arange(300) % distinct)
    rounds = {"max_iter": 8} if "max_iter" in subject.kind().get_params() else {}
    model = subject.exact(**rounds).fit(x[:, None], (x != 0).astype(int))
    # R2 resamples, so the one row nearest the others may be missing from its decisive tree.
    probe = other * (1 + distinct // 2) if subject.name == "AdaBoostRegressor" else other
    usual, rare = subject.output(model, [[0], [probe]])
    assert rare > usual + 0.3


def test_an_outlier_in_y_hides_nothing(regressor):
    if "BART" in regressor.name:
        pytest.skip("under normal noise, an outlier is evidence that all rows are noisy")
    x = np.arange(200.0)
    y = np.r_[1e12, x[1:] >= 100]
    known = regressor.kind().get_params()
    params = {k: v for k, v in {"learning_rate": 1.0}.items() if k in known}
    predicted = regressor.exact(**params).fit(x[:, None], y).predict([[50], [150]])
    assert predicted[1] - predicted[0] == pytest.approx(1, abs=0.01)
