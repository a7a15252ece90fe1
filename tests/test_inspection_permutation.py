import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import weald
from matplotlib.figure import Figure
from weald.inspection import oob_permutation_importance


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200)),
            "colour": rng.choice(np.array(["red", "green", "blue", None]), 200),
            "$<b>^$": rng.integers(0, 90, 200),
        }
    )
    return X, (X["size"].fillna(2) + 4 * (X["colour"] == "red")).to_numpy()


def every_rotation(forest, X, y, weights):
    """For each tree: its score, and the drop when a row takes each other row's value in turn."""
    scores, drops = [], []
    subsets = getattr(forest, "estimators_features_", [slice(None)] * len(forest))
    for tree, sample, own in zip(forest, forest.estimators_samples_, subsets, strict=True):
        out = np.setdiff1d(np.flatnonzero(weights), sample)

        def score(rows, at, tree=tree, own=own):
            guess = tree.predict(rows[:, own])
            if hasattr(forest, "classes_"):
                return np.average(guess == y[at], weights=weights[at])
            variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
            return 1 - np.mean(np.average((guess - y[at]) ** 2, 0, weights[at]) / variance)

        takers, donors = (out[places] for places in np.nonzero(1 - np.eye(len(out))))
        scores.append(score(X[out], out))
        mixed = (
            np.where(np.arange(X.shape[1]) == j, X[donors], X[takers]) for j in range(X.shape[1])
        )
        drops.append([scores[-1] - score(rows, takers) for rows in mixed])
    return np.array(scores), np.array(drops).T


@pytest.mark.parametrize(
    ("forest", "columns"),
    [
        (weald.RandomForestRegressor(4), 4),
        (weald.RandomForestClassifier(4), 20),
        (weald.ExtraTreesRegressor(4, bootstrap=True), 20),
        (
            weald.BaggingClassifier(
                n_estimators=4, max_samples=50, max_features=3, bootstrap=False
            ),
            4,
        ),
    ],
)
def test_it_averages_to_the_drop_over_all_pairs_of_rows(forest, columns, rng):
    X = np.where(rng.random((120, columns)) < 0.05, np.nan, rng.normal(size=(120, columns)))
    signal = np.nan_to_num(X[:, :2]) * [1, 5] + np.nan_to_num(X[:, 2:3])
    y = signal if "Regressor" in type(forest).__name__ else np.digitize(signal[:, 0], [-1, 1])
    weights = rng.uniform(0.5, 2, 120) * (rng.random(120) < 0.9)
    forest.set_params(random_state=0).fit(X, y, sample_weight=weights)
    scores, drops = every_rotation(forest, X, y, weights)
    runs = [
        oob_permutation_importance(forest, X, y, sample_weight=weights, random_state=seed)
        for seed in range(300)
    ]
    np.testing.assert_allclose(runs[0].scores, scores)
    np.testing.assert_allclose(runs[0].importances_mean, runs[0].importances.mean(axis=1))
    np.testing.assert_allclose(runs[0].importances_std, runs[0].importances.std(axis=1))
    found = np.array([run.importances for run in runs])
    assert (abs(found.mean(axis=0) - drops) <= 4.5 * found.std(axis=0) / 300**0.5 + 1e-12).all()


def test_a_sum_of_flags_has_its_closed_form(rng):
    """Shuffling a term adds twice its variance to the squared error."""
    X = rng.integers(0, 2, (120_000, 4))
    y = X @ [1.0, 2, 3, 0]
    found = oob_permutation_importance(weald.RandomForestRegressor(4).fit(X, y), X, y)
    np.testing.assert_allclose(found.importances_mean, np.array([1, 4, 9, 0]) / 7, rtol=0.02)


def test_any_container_or_thread_count_gives_the_same(frame):
    X, y = frame
    forest = weald.RandomForestRegressor(20, n_jobs=1).fit(X, y)
    found = oob_permutation_importance(forest, X, y)
    assert found.to_frame()["column"].tolist() == ["colour", "size", "$<b>^$"]
    forest = pickle.loads(pickle.dumps(forest)).set_params(n_jobs=3)
    for other in (
        pl.from_pandas(X),
        pa.table(X),
        X[X.columns[::-1]],
        X.astype({"colour": "category"}),
    ):
        again = oob_permutation_importance(forest, other, list(y))
        np.testing.assert_array_equal(again.importances, found.importances)


def test_sparse_rows_agree_with_dense_ones(rng):
    X = rng.poisson(0.1, (300, 50))
    y, sparse = X[:, 7] > 0, scipy.sparse.csr_array(X)
    forest = weald.RandomForestClassifier(10, categorical_features=[3]).fit(sparse, y)
    found, expected = (oob_permutation_importance(forest, each, y) for each in (sparse, X))
    np.testing.assert_array_equal(found.importances.toarray(), expected.importances)
    assert found.importances_mean.argmax() == 7


def test_it_notices_another_table(frame, rng):
    X, y = frame
    forest, order = weald.RandomForestRegressor(3).fit(X, y), rng.permutation(200)
    one_cell = X.assign(colour=X["colour"].where(X.index != X["colour"].first_valid_index()))
    for other, target, message in [
        (X.iloc[order], y[order], "'size' is not as it was in training, nor are 2 other columns"),
        (X[:150], y[:150], "X has 150 rows, but had 200"),
        (one_cell, y, "Column 'colour' is not as it was in training."),
        (X.assign(size=-X["size"]), y, "Column 'size'"),
        (X, y[order], "y is not as it was"),
    ]:
        with pytest.raises(ValueError, match=message):
            oob_permutation_importance(forest, other, target)


def test_a_warm_start_must_keep_its_rows(table):
    X, y = table
    forest = weald.RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, y)
    first = oob_permutation_importance(forest, X, y).importances
    found = oob_permutation_importance(forest.set_params(n_estimators=5).fit(X, y), X, y)
    np.testing.assert_array_equal(found.importances[:, :3], first)
    forest.set_params(n_estimators=6).fit(X, y, sample_weight=1 + (y > 0))
    with pytest.raises(ValueError, match="warm start changed the rows"):
        oob_permutation_importance(forest, X, y)


def test_models_without_out_of_bag_rows_are_refused(table):
    with pytest.raises(ValueError, match="bootstrap=True"):
        oob_permutation_importance(weald.ExtraTreesRegressor(2).fit(*table), *table)
    with pytest.raises(TypeError, match="DecisionTreeRegressor has no out-of-bag rows"):
        oob_permutation_importance(weald.DecisionTreeRegressor().fit(*table), *table)


def test_tables_and_plots(frame):
    found = oob_permutation_importance(weald.RandomForestRegressor(9).fit(*frame), *frame)
    assert "out-of-bag R²" in repr(found)
    assert "&lt;b&gt;" in found._repr_html_()
    ax = found.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == sorted(found.importances_mean, reverse=True)
