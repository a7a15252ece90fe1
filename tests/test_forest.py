import numpy as np
import pytest
import sklearn.ensemble
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import cross_validate

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 3},
        {"min_samples_split": 40},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 15},
        {"min_samples_leaf": 0.1},
        {"min_weight_fraction_leaf": 0.07},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.01},
    ],
)
@pytest.mark.parametrize("classes", [None, 2, 4])
def test_size_parameters_give_scikit_learns_tree(rng, settings, classes):
    X = rng.integers(0, 25, (500, 4)).astype(float)
    y, weights = X[:, 0] + X[:, 1] * X[:, 2] / 20 + 4 * rng.normal(size=500), rng.random(500)
    name, method = "RandomForestRegressor", "predict"
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
        name, method = "RandomForestClassifier", "predict_proba"
    ours, theirs = (
        getattr(getattr(module, name)(**ONE_TREE, **settings).fit(X, y, weights), method)(X)
        for module in (weald, sklearn.ensemble)
    )
    assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("regression", [False, True])
def test_out_of_bag_and_held_out_scores_match_scikit_learn(regression):
    X, y = (
        make_friedman1(1800, noise=1, random_state=0)
        if regression
        else load_digits(return_X_y=True)
    )
    name = "RandomForestRegressor" if regression else "RandomForestClassifier"
    ours, theirs = (
        getattr(module, name)(60, oob_score=True, random_state=0).fit(X[::2], y[::2])
        for module in (weald, sklearn.ensemble)
    )
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.02)
    assert ours.score(X[1::2], y[1::2]) == pytest.approx(theirs.score(X[1::2], y[1::2]), abs=0.02)


def test_out_of_bag_predictions_use_only_trees_that_missed_the_row(rng):
    X, y = rng.normal(size=(400, 3)), rng.normal(size=400)
    model = weald.RandomForestRegressor(1, oob_score=mean_absolute_error, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.fit(X, y)
    out = model.predict(X) != y
    assert_array_equal(np.isnan(model.oob_prediction_), ~out)
    assert_array_equal(model.oob_prediction_[out], model.predict(X)[out])
    assert model.oob_score_ == pytest.approx(np.abs(model.predict(X) - y)[out].mean())
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize(("max_samples", "draws"), [(None, 100), (30, 30), (0.1, 20)])
def test_a_bootstrap_draws_in_proportion_to_weight(max_samples, draws):
    x, weights = np.arange(100.0)[:, None], np.tile([1, 3], 50)
    model = weald.RandomForestClassifier(2000, max_samples=max_samples, random_state=0)
    drawn = model.fit(x, np.arange(100), weights).predict_proba(x).diagonal()
    for weight in (1, 3):
        expected = 1 - (1 - weight / 200) ** draws
        assert drawn[weights == weight].mean() == pytest.approx(expected, abs=0.01)


def test_constant_columns_count_toward_max_features_until_one_varies(rng):
    X = np.c_[rng.normal(size=(200, 2)), np.zeros((200, 8))]
    y = X[:, 0] > 0
    model = weald.RandomForestClassifier(2000, max_features=2, max_depth=1, bootstrap=False)
    ours = model.set_params(random_state=0).fit(X, y).predict_proba(X)[y, 1].mean()
    # Column 0 is seen if it comes before column 1, or if the two are drawn first.
    seen = 1 / 2 + 1 / 90
    assert ours == pytest.approx(seen + (1 - seen) * y.mean(), abs=0.03)


def test_a_full_tree_parts_any_two_different_rows(rng):
    x = np.r_[rng.normal(size=70_000) * 1e-9 + 1, 1e300][:, None]
    y = rng.normal(size=len(x))
    distinct = np.unique(x, return_index=True)[1]
    x, y = x[distinct], y[distinct]
    assert_array_equal(weald.RandomForestRegressor(**ONE_TREE).fit(x, y).predict(x), y)


@pytest.mark.parametrize("setting", [{"oob_score": True}, {"max_samples": 5}])
def test_sampling_settings_need_a_bootstrap(table, setting):
    with pytest.raises(ValueError, match="bootstrap=True"):
        weald.RandomForestRegressor(bootstrap=False, **setting).fit(*table)


@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees", "Bagging"])
def test_estimators_are_the_trees_on_their_own_samples(table, rng, name):
    X, y, weights = *table, rng.integers(0, 3, 300)
    params = {"max_features": 2, "bootstrap_features": True} if name == "Bagging" else {}
    model = getattr(weald, f"{name}Regressor")(
        n_estimators=5, bootstrap=True, random_state=0, **params
    )
    model.fit(X, y, weights)
    features = getattr(model, "estimators_features_", [range(4)] * 5)
    each = [tree.predict(X[:, own]) for tree, own in zip(model, features, strict=True)]
    assert_allclose(np.mean(each, axis=0), model.predict(X))
    for tree, predicted, sample in zip(model, each, model.estimators_samples_, strict=True):
        assert_array_equal(np.flatnonzero(predicted == y), np.unique(sample))
        assert len(sample) == tree.tree_.weighted_n_node_samples[0] == np.count_nonzero(weights)
        assert tree.tree_.value[0, 0, 0] == pytest.approx(y[sample].mean())
    with pytest.raises(TypeError, match="cannot be changed"):
        model.estimators_.pop()


def test_apply_paths_and_importances_agree_with_the_trees(table):
    X, y = table
    model = weald.RandomForestClassifier(4, random_state=0).fit(X, y > 0)
    assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])
    paths, starts = model.decision_path(X)
    assert paths[np.arange(300), model.apply(X)[:, 2] + starts[2]].all()
    assert_allclose(model.feature_importances_, np.mean([t.feature_importances_ for t in model], 0))


def test_balanced_subsample_evens_out_each_tree(table):
    model = weald.RandomForestClassifier(5, class_weight="balanced_subsample")
    for tree in model.fit(table[0], np.digitize(table[1], [0, 1.5])):
        assert_allclose(tree.tree_.value[0, 0], 1 / 3)


def test_bagging_without_replacement_draws_distinct_rows(table):
    model = weald.BaggingRegressor(bootstrap=False, max_samples=0.4).fit(*table)
    assert {len(set(sample)) for sample in model.estimators_samples_} == {120}


def test_several_outputs_match_scikit_learn(table):
    X, y = table[0], np.c_[table[1] > 0, table[0][:, 3] > 0]
    ours, theirs = (
        module.RandomForestClassifier(50, oob_score=True, random_state=0).fit(X, y)
        for module in (weald, sklearn.ensemble)
    )
    assert ours.oob_decision_function_.shape == theirs.oob_decision_function_.shape
    assert np.abs(np.subtract(ours.predict_proba(X), theirs.predict_proba(X))).mean() < 0.04


def test_a_shallow_forest_cuts_at_the_best_threshold():
    x = np.arange(20_000.0)[:, None]
    model = weald.RandomForestClassifier(**ONE_TREE, max_depth=1).fit(x, x[:, 0] >= 3)
    assert model[0].tree_.threshold[0] == 2.5


def test_bagging_takes_weights_that_its_tree_asks_for(table, rng):
    with sklearn.config_context(enable_metadata_routing=True):
        model = weald.BaggingRegressor(
            weald.DecisionTreeRegressor().set_fit_request(sample_weight=True)
        ).set_score_request(sample_weight=False)
        weights = np.arange(300) % 2
        fitted = cross_validate(
            model, *table, params={"sample_weight": weights}, return_estimator=True
        )
    assert len(fitted["estimator"][0].estimators_samples_[0]) == 120
