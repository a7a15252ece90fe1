import subprocess
import sys

import pytest
import sklearn.ensemble
import sklearn.linear_model
import weald
from conftest import CONTRACT, RELEASE


def test_every_estimator_is_weald_own_and_under_the_contract():
    estimators = {getattr(weald, name) for name in weald.__all__ if name[0].isupper()}
    assert estimators == {*CONTRACT, weald.LogisticRegression, weald.LogisticRegressionCV}
    assert all(estimator.__module__.startswith("weald.") for estimator in estimators)


def test_other_names_are_passed_on_to_scikit_learn():
    from weald.ensemble import VotingClassifier

    assert weald.linear_model.Ridge is sklearn.linear_model.Ridge
    assert VotingClassifier is sklearn.ensemble.VotingClassifier
    with pytest.raises(AttributeError, match=r"'weald\.ensemble' has no attribute 'Nothing'"):
        _ = weald.ensemble.Nothing


def test_importing_loads_no_more_than_it_needs():
    code = "import sys, weald; weald.ensemble; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    slow = {f"sklearn.{name}" for name in ("ensemble", "linear_model", "metrics")}
    assert not {*slow, "polars", "matplotlib", "onnx", "weald.metrics"} & set(loaded)


def test_it_has_every_parameter_method_and_attribute_of_its_namesake(subject, table):
    if subject.namesake is None:
        pytest.skip("scikit-learn has no such estimator")
    X, y = table[0], subject.target(table[1])
    extra = {"oob_score": True, "bootstrap": True, "subsample": 0.5, "n_estimators": 40}
    theirs = subject.namesake()
    defaults, ours = theirs.get_params(), subject.kind().get_params()
    if RELEASE >= (1, 9):
        assert {name: ours.get(name, "absent") for name in defaults} == defaults
    extra = {name: value for name, value in extra.items() if name in defaults}
    theirs, ours = theirs.set_params(**extra).fit(X, y), subject.kind(**extra).fit(X, y)
    public = [name for name in dir(theirs) if not name.startswith("_") and name not in defaults]
    # These are constructor arguments of scikit-learn's base classes, and not documented.
    missing = {name for name in public if not hasattr(ours, name)} - {
        "estimator_params",
        "class_weight",
        "alpha",
    }
    assert not {name for name in missing if hasattr(theirs, name)}
