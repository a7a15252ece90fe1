"""Where out-of-bag or held-out rows are not what they seem, weald says so."""

import numpy as np
import pytest
import weald
from sklearn.neighbors import KNeighborsRegressor
from weald.inspection import oob_permutation_importance, partial_dependence


def test_a_class_that_every_tree_draws_has_no_out_of_bag_results(rng):
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] + 0.5 * rng.normal(size=2000) > 2
    forest = weald.RandomForestClassifier(40, class_weight="balanced", oob_score=True)
    with pytest.warns(UserWarning, match=r"hold [45]\d% of the weight.*balanced_subsample"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match=f"{y.sum()} rows weigh so much.*balanced_subsample"):
        oob_permutation_importance(forest, X, y)
    forest.set_params(class_weight="balanced_subsample").fit(X, y)
    assert oob_permutation_importance(forest, X, y).importances_mean.argmax() == 0


def test_heavy_rows_leave_a_forest_uncalibrated(table, rng):
    forest = weald.RandomForestRegressor().fit(*table, np.where(rng.random(300) < 0.05, 50, 1))
    with pytest.raises(ValueError, match=r"% of the weight.*calibrate_intervals"):
        forest.predict_interval(table[0])
    assert forest.fit(*table, rng.random(300)).predict_interval(table[0]).shape == (300, 2)


@pytest.mark.parametrize("change", ["max_samples", "bootstrap", "order", "one cell", "weights"])
def test_a_warm_start_that_draws_otherwise_has_no_out_of_bag_rows(table, change):
    X, y = table
    forest = weald.RandomForestRegressor(30, warm_start=True, bootstrap=change != "bootstrap")
    forest.fit(X, y).set_params(n_estimators=31, bootstrap=True)
    forest.set_params(max_samples=0.2 if change == "max_samples" else None)
    X, y = (X[::-1], y[::-1]) if change == "order" else (X.copy(), y)
    X[7, 1] += change == "one cell"
    weights = np.arange(1, 301) if change == "weights" else None
    with pytest.raises(ValueError, match="cannot be honest"):
        forest.set_params(oob_score=True).fit(X, y, weights)
    forest.set_params(oob_score=False).fit(X, y, weights)
    assert not hasattr(forest, "estimators_samples_")
    for call in (forest.predict_interval, lambda X: oob_permutation_importance(forest, X, y)):
        with pytest.raises(ValueError, match="warm start changed"):
            call(X)


def test_rows_of_an_earlier_fit_still_count_as_training_rows(table):
    X, y = table
    model = weald.HistGradientBoostingRegressor(max_iter=5, warm_start=True).fit(X, y)
    model.set_params(max_iter=6).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    with pytest.raises(ValueError, match="X_val has rows that it was trained on"):
        model.predict_interval(X)
    forest = weald.RandomForestRegressor(5, warm_start=True).fit(X[:150], y[:150])
    with pytest.warns(UserWarning, match="trained on"):
        forest.set_params(n_estimators=6).fit(X[150:], y[150:]).calibrate_intervals(
            X[:150], y[:150]
        )


def test_bagging_of_any_estimator_knows_its_training_rows(table):
    with pytest.warns(UserWarning, match="trained on"):
        weald.BaggingRegressor(KNeighborsRegressor(1)).fit(*table).calibrate_intervals(*table)


def test_a_model_fitted_with_an_offset_asks_for_it(table):
    X, y = table
    model = weald.HistGradientBoostingRegressor(early_stopping=True).fit(X, y, offset=X[:, 0])
    for call in (lambda: model.predict_interval(X), lambda: model.calibrate_intervals(X, y)):
        with pytest.raises(ValueError, match="Pass offset"):
            call()
    assert model.predict_interval(X, offset=X[:, 0]).shape == (300, 2)
    assert "at offset 0" in repr(partial_dependence(model, X, 1))
