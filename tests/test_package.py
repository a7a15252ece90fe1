import subprocess
import sys

import pytest
import sklearn.ensemble
import weald
from conftest import CONTRACT


def test_every_estimator_is_weald_own_and_under_the_contract():
    estimators = {getattr(weald, name) for name in weald.__all__ if name[0].isupper()}
    assert estimators == set(CONTRACT)
    assert all(estimator.__module__.startswith("weald.") for estimator in estimators)


def test_other_names_are_passed_on_to_scikit_learn():
    from weald.ensemble import VotingClassifier

    assert VotingClassifier is sklearn.ensemble.VotingClassifier
    with pytest.raises(AttributeError, match=r"'weald\.ensemble' has no attribute 'Nothing'"):
        _ = weald.ensemble.Nothing


def test_importing_loads_no_more_than_it_needs():
    code = "import sys, weald; weald.ensemble; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn.ensemble", "polars", "matplotlib"} & set(loaded)


def test_parameters_have_scikit_learns_defaults(subject):
    namesake = getattr(sklearn.ensemble, subject.kind.__name__)().get_params()
    ours = subject.kind().get_params()
    assert {name: ours[name] for name in namesake.keys() & ours} == {
        name: namesake[name] for name in namesake.keys() & ours
    }
