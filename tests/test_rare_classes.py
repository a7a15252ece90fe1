"""Class weights, the balanced bootstrap, and the bootstrap of groups."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import weald
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.class_weight import compute_sample_weight

Forest = partial(weald.RandomForestClassifier, random_state=0)
SCHEMES = [("balanced", False), (True, True), ("balanced", True)]


@pytest.fixture
def rare(rng):
    """A frame, labels of 500, 70 and 30 rows, and 120 groups named by text."""
    y = rng.permutation(np.repeat([0, 1, 2], [500, 70, 30]))
    X = pd.DataFrame({"x": y + rng.normal(size=600), "kind": rng.choice(list("abc"), 600)})
    X["gappy"] = np.where(rng.random(600) < 0.2, np.nan, rng.random(600))
    return X, y, pd.Series(rng.permutation(600) // 5).map("site {}".format)


def draws(model, rows=600):
    return np.array([np.bincount(sample, minlength=rows) for sample in model.estimators_samples_])


@pytest.mark.parametrize("class_weight", ["balanced", {"c1": 4, "c2": 0.5}])
def test_class_weights_are_sample_weights(classifier, rare, class_weight):
    X, y = rare[0], np.char.add("c", rare[1].astype(str))
    by_class = classifier.make(class_weight=class_weight).fit(X, y)
    by_row = classifier.make().fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [weald.BaggingClassifier, weald.AdaBoostClassifier])
def test_class_weights_reach_other_libraries_estimators(kind, routing, rare, rng):
    X, y, weights = rare[0][["x"]], rare[1], rng.random(600)
    make = partial(kind, GaussianNB(), n_estimators=5, random_state=0)
    theirs = partial(getattr(sklearn.ensemble, kind.__name__), *make.args, **make.keywords)
    with sklearn.config_context(enable_metadata_routing=routing):
        ours = make(class_weight="balanced").fit(X, y)
    expected = theirs().fit(X, y, sample_weight=compute_sample_weight("balanced", y))
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))
    ours = make(class_weight={2: 3}).fit(X, y, weights)
    expected = theirs().fit(X, y, sample_weight=weights * np.where(y == 2, 3, 1))
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("max_samples", "expected"), [(None, 30), (0.5, 15), (2.0, 60), (300, 100), (3, 1)]
)
def test_a_balanced_tree_draws_as_many_from_each_class(rare, max_samples, expected):
    X, y, _ = rare
    model = Forest(5, bootstrap="balanced", max_samples=max_samples).fit(X, y)
    for sample, tree in zip(model.estimators_samples_, model, strict=True):
        assert_array_equal(np.bincount(y[sample]), [expected] * 3)
        assert_allclose(tree.tree_.value[0, 0], 1 / 3)
        assert tree.tree_.n_node_samples[0] == len(set(sample))


@pytest.mark.parametrize("kind", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_balance_finds_a_rare_class(kind, rng):
    y = (rng.random(8000) < 0.03).astype(int)
    X = rng.normal(size=(8000, 3)) + y[:, None] * [1.5, 0, 0]
    plain, balanced = (
        kind(30, bootstrap=each, random_state=0).fit(X[:4000], y[:4000]).predict(X[4000:])
        for each in (True, "balanced")
    )
    assert recall_score(y[4000:], plain) < 0.25 < 0.55 < recall_score(y[4000:], balanced)


def test_weights_act_within_a_balanced_class_and_class_weights_after_it(rare):
    (X, y, groups), weights = rare, np.tile([1, 3], 300)
    counts = draws(Forest(200, bootstrap="balanced").fit(X, y, weights))
    assert counts[:, y == 0][:, weights[y == 0] == 3].mean() == pytest.approx(
        3 * counts[:, y == 0][:, weights[y == 0] == 1].mean(), rel=0.1
    )
    for each in (None, groups):
        for class_weight, shares in [("balanced", 1 / 3), ({2: 2}, [0.25, 0.25, 0.5])]:
            model = Forest(3, bootstrap="balanced", class_weight=class_weight)
            assert_allclose(model.fit(X, y, groups=each)[0].tree_.value[0, 0], shares)


@pytest.mark.parametrize(("max_samples", "expected"), [(None, 120), (0.5, 60), (7, 7)])
def test_groups_are_drawn_whole_and_rows_keep_their_weights(rare, rng, max_samples, expected):
    (X, y, groups), weights = rare, rng.random(600) + 5
    model = weald.RandomForestRegressor(5, max_samples=max_samples, random_state=0)
    model.fit(X, y, weights, groups=groups)
    for counts, tree in zip(draws(model), model, strict=True):
        by_group = pd.Series(counts).groupby(groups)
        assert (by_group.nunique() == 1).all()
        assert by_group.first().sum() == expected
        assert tree.tree_.value[0, 0, 0] == pytest.approx(np.average(y, weights=counts * weights))


def test_groups_of_one_class_each_are_balanced(rare):
    X, y = rare[0], np.sort(rare[1])
    for counts in draws(Forest(5, bootstrap="balanced").fit(X, y, groups=np.arange(600) // 5)):
        assert_array_equal(np.bincount(y, counts), [30] * 3)


@pytest.mark.parametrize(("bootstrap", "grouped"), SCHEMES)
def test_a_row_is_out_of_bag_only_with_its_whole_group(rare, rng, bootstrap, grouped):
    (X, y, groups), weights = rare, rng.integers(0, 3, 600) * (rare[2] != "site 7")
    model = Forest(40, bootstrap=bootstrap, oob_score=True)
    model.fit(X, y, weights, groups=groups if grouped else None)
    drawn = pd.DataFrame(draws(model).T)
    assert not drawn[weights == 0].any(axis=None)
    out = (drawn.groupby(groups).transform("max") if grouped else drawn).to_numpy() == 0
    votes = np.stack([tree.predict_proba(X) for tree in model], axis=1)
    expected = (votes * out[..., None]).sum(axis=1) / out.sum(axis=1, keepdims=True)
    assert_allclose(model.oob_decision_function_, expected, atol=1e-12)


@pytest.mark.parametrize("bootstrap", [True, "balanced"])
def test_groups_stop_near_copies_from_flattering_the_score(rng, bootstrap):
    groups = np.repeat(np.arange(200), 6)
    X, y = rng.normal(size=(200, 4))[groups], rng.integers(0, 2, 200)[groups]
    model = Forest(50, bootstrap=bootstrap, oob_score=True)
    assert model.fit(X, y).oob_score_ > 0.95
    assert model.fit(X, y, groups=groups).oob_score_ < 0.6


@pytest.mark.parametrize(("bootstrap", "grouped"), SCHEMES)
def test_warm_starts_threads_pickles_and_zero_weights_change_nothing(rare, rng, bootstrap, grouped):
    (X, y, groups), kept = rare, rng.random(600) < 0.8
    make = partial(Forest, bootstrap=bootstrap)
    cold = make(9, n_jobs=1).fit(X[kept], y[kept], groups=groups[kept] if grouped else None)
    warm = make(warm_start=True, n_jobs=3)
    for count in (4, 9):
        warm.set_params(n_estimators=count).fit(X, y, kept, groups=groups if grouped else None)
    warm = pickle.loads(pickle.dumps(warm))
    assert_array_equal(warm.predict_proba(X), cold.predict_proba(X))
    assert_array_equal(draws(warm)[:, kept], draws(cold, kept.sum()))


def test_a_warm_start_on_other_groups_has_no_out_of_bag_rows(rare):
    X, y, groups = rare
    model = Forest(4, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="cannot be honest, because a warm start changed"):
        model.set_params(n_estimators=8, oob_score=True).fit(X, y, groups=groups)
    assert len(model.set_params(oob_score=False).fit(X, y, groups=groups)) == 8
    with pytest.raises(AttributeError, match="a warm start changed"):
        _ = model.estimators_samples_


def test_any_kind_of_name_for_a_group_gives_the_same_forest(rare):
    X, y, groups = rare
    codes = pd.factorize(groups, sort=True)[0]
    expected = draws(Forest(3).fit(X, y, groups=groups))
    others = [
        list(groups),
        groups.astype("category"),
        codes + 2**62,
        codes / 7,
        codes.astype("M8[ns]"),
    ]
    for other in others:
        assert_array_equal(draws(Forest(3).fit(X, y, groups=other)), expected)


def test_groups_are_routed_only_when_asked_for(rare):
    X, y, groups = rare
    with sklearn.config_context(enable_metadata_routing=True):
        for model, whole in [(Forest(3), False), (Forest(3).set_fit_request(groups=True), True)]:
            found = cross_validate(
                model,
                X,
                y,
                cv=GroupKFold(2),
                params={"groups": groups},
                return_estimator=True,
                return_indices=True,
            )
            rows = found["indices"]["train"][0]
            counts = pd.Series(draws(found["estimator"][0], len(rows))[0], rows)
            assert (counts.groupby(groups).nunique() == 1).all() == whole


@pytest.mark.parametrize(
    ("params", "groups", "message"),
    [
        ({}, ["a", "b", None] * 200, r"groups has a missing value \(first at row 2\)"),
        ({}, [1.0, np.nan] * 300, r"groups has a missing value \(first at row 1\)"),
        ({}, pd.array([1, 2, None] * 200), "groups has a missing value"),
        ({}, [1, 2], r"groups has shape \(2,\), but X has 600 rows"),
        ({}, ["a"] * 600, "only one group"),
        ({"bootstrap": False}, range(600), "groups needs bootstrap=True"),
        ({"bootstrap": "balanced", "max_samples": 2}, None, "at least one for each class"),
        ({"bootstrap": "balanced", "max_samples": 1e30}, None, "max_samples asks for"),
    ],
)
def test_bad_resampling_is_explained(rare, params, groups, message):
    with pytest.raises(ValueError, match=message):
        Forest(**params).fit(*rare[:2], groups=groups)


def test_balance_needs_one_output_of_classes(rare):
    X, y, _ = rare
    with pytest.raises(ValueError, match="evens out one output"):
        Forest(bootstrap="balanced").fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="'bootstrap' parameter"):
        weald.RandomForestRegressor(bootstrap="balanced").fit(X, y)
