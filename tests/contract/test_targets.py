"""Labels, targets and weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 3],
        [-5, 10**12, 7],
        [2.0, -1.0, 0.0],
        ["b", "c", "a"],
        [True, False, False],
        np.array([3, 1, 2], dtype=object),
        np.array(["2020-01-03", "2020-01-01", "2020-01-02"], dtype="M8[D]"),
    ],
)
def test_any_labels_work(classifier, labels):
    x = np.arange(90) % 3
    y = np.asarray(labels)[x]
    model = classifier.exact().fit(x[:, None], y)
    assert_array_equal(model.classes_, np.unique(y))
    assert_array_equal(model.predict(x[:, None]), y)
    assert_allclose(model.predict_proba(x[:, None]).sum(axis=1), 1)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pd.Categorical, lambda y: pd.array(y, dtype="string")]
)
def test_labels_come_in_any_series(classifier, series):
    x, y = np.arange(60)[:, None] % 2, ["no", "yes"] * 30
    assert list(classifier.exact().fit(x, series(y)).predict(x)) == y


def test_one_class_gives_one_column(classifier, table):
    model = classifier.make().fit(table[0], np.ones(300, int))
    assert_array_equal(model.predict_proba(table[0]), np.ones((300, 1)))
    assert_array_equal(model.predict(table[0]), np.ones(300))


def test_a_continuous_target_is_refused(classifier, table):
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        classifier.make().fit(*table)


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, pd.NA])
def test_a_gap_or_infinity_in_y_or_weights_is_an_error(subject, bad):
    X, good, values = np.eye(4), [0, 1, 0, 1], [1, 0, bad, 1]
    with pytest.raises(ValueError, match=r"y contains (NaN|infinity) \(first at row 2\)"):
        subject.make().fit(X, values)
    with pytest.raises(ValueError, match=r"sample_weight contains .* \(first at row 2\)"):
        subject.make().fit(X, good, sample_weight=values)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -2, 1, 1], "negative value -2"), ([0] * 4, "zero"), ([1] * 3, "X has 4 rows")],
)
def test_bad_weights_are_errors(subject, weights, message):
    with pytest.raises(ValueError, match=message):
        subject.make().fit(np.eye(4), [0, 1, 0, 1], sample_weight=weights)


@pytest.mark.filterwarnings("ignore:.*unseen in training")
@pytest.mark.parametrize("rows", [300, 13_000])
def test_a_row_of_weight_zero_is_absent(subject, rng, rows):
    X = pd.DataFrame({"x": rng.normal(size=rows), "c": rng.choice(list("abcd"), rows)})
    X["n"] = rng.integers(0, 50, rows).astype(str)
    y = subject.target(X["x"] + (X["c"] == "b") + rng.normal(size=rows))
    weights = rng.integers(0, 4, rows)
    kept = weights > 0
    spoiled = X.copy()
    spoiled.loc[~kept] = (1e30, "ghost", "junk")
    with_zeros = subject.make().fit(spoiled, np.where(kept, y, 1), sample_weight=weights)
    without = subject.make().fit(X[kept], y[kept], sample_weight=weights[kept])
    assert_array_equal(subject.output(with_zeros, X), subject.output(without, X))
    with pytest.warns(UserWarning, match="'ghost'"):
        with_zeros.predict(X.assign(c="ghost"))


def test_a_class_of_weight_zero_keeps_its_column(classifier, table):
    X, signal = table
    y = np.digitize(signal, [-0.5, 0.5])
    model = classifier.make().fit(X, y, sample_weight=y != 1)
    without = classifier.make().fit(X[y != 1], y[y != 1])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict_proba(X)[:, 1], 0)
    assert_allclose(model.predict_proba(X)[:, [0, 2]], without.predict_proba(X), atol=1e-12)


def test_unit_weights_change_nothing(subject, table):
    assert_array_equal(subject.answers(*table, np.ones(300)), subject.answers(*table))


def test_class_weights_are_sample_weights(classifier, table):
    X, signal = table
    if "class_weight" not in classifier.kind().get_params():
        pytest.skip("as in scikit-learn, it has no class_weight")
    y = np.where(signal > 1, "rare", "usual")
    balance = np.sum(y == "usual") / np.sum(y == "rare")
    # Weights that differ in their last digits part two chains, so these must be long.
    params, near = ({"n_draws": 5000}, 0.01) if "BART" in classifier.name else ({}, 0.005)
    for class_weight, ratio in (({"rare": 4}, 4), ("balanced", balance)):
        model = classifier.make(class_weight=class_weight, **params).fit(X, y)
        twin = classifier.make(**params).fit(X, y, sample_weight=np.where(y == "rare", ratio, 1))
        assert np.abs(model.predict_proba(X) - twin.predict_proba(X)).mean() < near
