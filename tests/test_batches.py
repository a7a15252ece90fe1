"""Batches take other paths than single rows do, and must get the same bits."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from numpy.testing import assert_array_equal


def row_by_row(model, X):
    return np.concatenate([model.predict(X[row : row + 1]) for row in range(X.shape[0])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("categorical", [None, [1]])
def test_sparse_batches_of_small_trees(rng, dtype, categorical):
    X = (rng.normal(0, 900, (3000, 12)) * (rng.random((3000, 12)) < 0.5)).astype(dtype)
    X[:, 1] = rng.integers(0, 5, len(X))
    y = 3 * np.sin(X[:, 0] / 20) + X[:, 1] % 2 + (X[:, 5] < 0)
    if dtype != np.int16:
        X[::7, 5] = np.nan
    settings = {"max_depth": 6, "categorical_features": categorical, "random_state": 0}
    model = weald.GradientBoostingRegressor(**settings).fit(X, y)
    trees = [member.tree_ for member in model.estimators_[:, 0]]
    cuts = np.concatenate([tree.threshold[tree.feature == 0] for tree in trees])
    assert len(np.unique(cuts)) > 256
    # Each value is stored twice, so the sum is ranked and not an entry.
    halves = scipy.sparse.coo_array(X[:600] // 2)
    order = np.argsort(np.tile(halves.row, 2), kind="stable")
    starts = np.searchsorted(np.tile(halves.row, 2)[order], np.arange(601))
    entries = (np.tile(halves.data, 2)[order], np.tile(halves.col, 2)[order], starts.astype("i4"))
    batch = scipy.sparse.csr_array(entries, halves.shape)
    assert_array_equal(model.predict(batch), row_by_row(model, X[:600] // 2 * 2))


@pytest.mark.filterwarnings("ignore:.*levels unseen in training")
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_batches_with_more_levels_than_a_byte_holds(rng, layout):
    codes = rng.integers(0, [700, 300, 9], (20_000, 3))
    y = rng.normal(size=700)[codes].sum(axis=1)
    X = np.where(rng.random(codes.shape) < 0.05, np.nan, codes)
    model = weald.HistGradientBoostingRegressor(max_iter=20, categorical_features=[0, 1, 2])
    model.fit(X, y)
    assert model.feature_importances_.min() > 0.01
    batch = X[:600] + 50
    assert_array_equal(model.predict(layout(batch)), row_by_row(model, batch))


def test_a_few_rows_of_a_frame_score_as_they_do_among_many(rng):
    kinds = [np.float32, np.float64, np.int64, np.uint8, bool]
    X = pd.DataFrame(
        {f"x{i}": rng.normal(2, 1, 3000).clip(0).astype(k) for i, k in enumerate(kinds)}
    )
    X.loc[::9, "x1"] = np.nan
    model = weald.DecisionTreeRegressor().fit(X, rng.normal(size=len(X)))
    whole = model.predict(X)
    assert_array_equal(model.predict(X[:50]), whole[:50])
    assert_array_equal(model.predict(X.iloc[:50, ::-1]), whole[:50])
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(X[:0])


def test_a_few_rows_of_numbers_cannot_stand_in_for_dates():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=9), "size": range(9)})
    model = weald.DecisionTreeRegressor().fit(X, range(9))
    with pytest.raises(ValueError, match=r"'day' held datetime.*numeric"):
        model.predict(X.assign(day=1.0))
