"""Odd shapes, types, values and parameters give an answer or a ValueError, and never a panic."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import weald
from conftest import CONTRACT
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier

EXTREMES = [0.0, -0.0, 1.0, -1.0, 5e-324, 1e-300, 1e-40, 1 + 2**-52, 2.0**53, 3e38, 1e300, -1.7e308]
DTYPES = ["f8", "f8", "f4", "f2", ">f8", "i8", "u8", "i1", "?"]
COUNTS = [1, 2, 3, 40, 2**31, 2**63 - 1]
SHARES = [1e-300, 0.01, 0.5, 1 - 2**-53, 1.0]
AMOUNTS = [0.0, 1e-300, 0.1, 10.0, 1e300]
FLAG = [False, True]
OPTIONS = {
    **dict.fromkeys(
        ["n_estimators", "max_iter", "n_draws", "n_burn", "n_chains", "thin"], (1, 2, 5)
    ),
    **dict.fromkeys(["max_depth", "max_leaf_nodes", "n_iter_no_change"], (None, *COUNTS)),
    **dict.fromkeys(["min_samples_split", "min_samples_leaf", "max_features"], COUNTS + SHARES),
    **dict.fromkeys(["subsample", "validation_fraction", "alpha", "quantile", "l1_ratio"], SHARES),
    **dict.fromkeys(
        ["learning_rate", "ccp_alpha", "min_impurity_decrease", "tol", "C", "k"], AMOUNTS
    ),
    **dict.fromkeys(["l1_regularization", "l2_regularization", "min_split_gain"], AMOUNTS),
    **dict.fromkeys(["oob_score", "bootstrap_features", "early_stopping", "quantiles"], FLAG),
    "fit_intercept": FLAG,
    "min_child_weight": AMOUNTS,
    "min_weight_fraction_leaf": [0.0, 0.1, 0.5],
    "max_samples": [None, 1, 7, *SHARES],
    "max_bins": [2, 3, 255, 256, 65535],
    "bootstrap": [*FLAG, "balanced"],
    "class_weight": [None, "balanced", {0: 1e-300, 1: 1e300}, {0: 0}],
    "categorical_features": [[0]],
    "monotonic_cst": [{0: 1}, {0: -1}],
    "interaction_cst": ["no_interactions", "pairwise", [[0]]],
    "penalty": [None, "l1", "elasticnet", "firth"],
    "criterion": ["entropy", "error", "absolute_error", "poisson"],
    "loss": ["absolute_error", "huber", "quantile", "poisson", "gamma", "exponential"],
    "n_jobs": [1, 3],
}


def values(draw, rng, shape, with_gaps):
    """A few values, some of them extreme, among ordinary ones or alone."""
    odd = st.sampled_from(EXTREMES + [np.nan, np.inf, -np.inf] * with_gaps)
    chosen = rng.choice(draw(st.lists(odd, min_size=1, max_size=4)), shape)
    return np.where(
        rng.random(shape) < draw(st.sampled_from([0, 0.1, 1])), chosen, rng.normal(size=shape)
    )


@st.composite
def problems(draw, kind):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    rows = draw(st.sampled_from([1, 2, 3, 9, 33, 65, 257, 1100]))
    with np.errstate(all="ignore"):
        X = values(draw, rng, (rows, draw(st.sampled_from([1, 2, 5, 33]))), with_gaps=True)
        X = (X.round() if draw(st.booleans()) else X).astype(draw(st.sampled_from(DTYPES)))
        X = draw(
            st.sampled_from(
                [
                    np.asarray,
                    np.asfortranarray,
                    lambda X: X[::-1, ::-1],
                    lambda X: scipy.sparse.csc_array(X.astype("f8") * (rng.random(X.shape) < 0.2)),
                    lambda X: pd.DataFrame(X.astype("f8")).astype({0: "category"}),
                ]
            )
        )(X)
    y = values(draw, rng, rows, with_gaps=False)
    y = np.abs(y) if draw(st.booleans()) else y
    if is_classifier(kind()):
        y = rng.integers(draw(st.sampled_from([1, 2, 2, 3, 20])), size=rows)
    weights = np.abs(values(draw, rng, rows, with_gaps=False)) if draw(st.booleans()) else None
    names = draw(
        st.lists(st.sampled_from(sorted(OPTIONS.keys() & kind().get_params())), max_size=4)
    )
    return X, y, weights, {name: draw(st.sampled_from(OPTIONS[name])) for name in names}


@pytest.mark.parametrize("kind", [*CONTRACT, weald.LogisticRegression])
@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
)
@given(data=st.data())
def test_a_fit_gives_a_sound_model_or_a_value_error(kind, data):
    X, y, weights, params = data.draw(problems(kind))
    quick = {
        name: 3 for name in OPTIONS if OPTIONS[name] == (1, 2, 5) and name in kind().get_params()
    }
    model = kind(**quick | params, random_state=0)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            model.fit(X, y, weights)
        except ValueError:
            assert not hasattr(model, "n_features_in_")
            return
        model = pickle.loads(pickle.dumps(model))
        try:
            predicted = getattr(model, "predict_proba", model.predict)(X)
        except ValueError:
            assert weights is not None and not weights.all()  # noqa: PT018
            return
        assert len(predicted) == len(y)
        assert not np.isnan(predicted).any()
        if is_classifier(model):
            np.testing.assert_allclose(predicted.sum(axis=1), 1, atol=1e-5)
        if hasattr(model, "feature_importances_"):
            assert model.feature_importances_.shape == (X.shape[1],)
