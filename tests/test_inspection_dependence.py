import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.ensemble
import sklearn.inspection
import weald
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from weald.inspection import partial_dependence

pytestmark = pytest.mark.filterwarnings("ignore:The chains of BART")
SHORT_CHAINS = {"n_estimators": 10, "n_burn": 30, "n_draws": 30, "n_chains": 2, "random_state": 0}


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            "colour": rng.choice(np.array(["red", "green", "blue", None]), 300),
            "age": rng.integers(0, 90, 300),
            "sold": pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(0, 500, 300), "D"),
            "grade": pd.Categorical.from_codes(
                rng.integers(0, 3, 300), ["low", "mid", "high"], True
            ),
            "new": rng.random(300) < 0.5,
        }
    )
    signal = X["size"].fillna(2) * (X["colour"] == "red") + X["age"] / 40 + X["colour"].isna()
    return X, (signal + X["grade"].cat.codes + X["sold"].dt.year % 2 + X["new"]).to_numpy()


def by_hand(respond, X, name, grid):
    """Each row's response at each value, as (rows, ..., points)."""
    if name == "sold":
        grid = pd.DatetimeIndex(grid, tz="UTC")
    return np.stack([respond(X.assign(**{name: value})) for value in grid], axis=-1)


def assert_agrees(model, X, features, tolerance=1e-10, **settings):
    ours = partial_dependence(model, X, features, **settings)
    theirs = sklearn.inspection.partial_dependence(model, X, features, **settings)
    for own, other in zip(ours["grid_values"], theirs["grid_values"], strict=True):
        np.testing.assert_allclose(own, other)
    for key in ("average", "individual"):
        assert (key in ours) == (key in theirs)
        if key in ours:
            np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance, strict=True)


def test_it_agrees_with_scikit_learn(subject, table, rng):
    X, tolerance = table[0], 1e-5 if "BART" in subject.name else 1e-10
    y = np.digitize(table[1], [-1, 1]) if subject.classifies else table[1]
    model = subject.make().fit(X, y)
    assert_agrees(model, X, [0], tolerance, grid_resolution=70, sample_weight=rng.random(300))
    assert_agrees(model, X, (2, 1), tolerance, grid_resolution=4, percentiles=(0.1, 1))
    model = subject.fit(X, table[1])
    assert_agrees(model, X, [1], tolerance, grid_resolution=5, kind="both")
    assert_agrees(model, X, [1], tolerance, grid_resolution=5, kind="individual")
    if hasattr(model, "decision_function"):
        assert_agrees(model, X, [0], grid_resolution=9, response_method="decision_function")


@pytest.mark.parametrize(
    "model",
    [
        weald.LogisticRegression(),
        weald.BaggingRegressor(Ridge(), 2),
        weald.GradientBoostingRegressor(n_estimators=3, init=LinearRegression()),
        make_pipeline(weald.RandomForestClassifier(3)),
        sklearn.ensemble.GradientBoostingClassifier(n_estimators=3),
        sklearn.ensemble.RandomForestRegressor(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_estimators_agree_with_scikit_learn(model, table):
    X = np.column_stack([table[0], np.arange(300) % 7])
    model.fit(X, table[1] > 0)
    assert_agrees(model, X, [0, 4], grid_resolution=4, categorical_features=[4])
    assert_agrees(model, X, [1], grid_resolution=4, method="brute")


def test_a_class_without_weight(table):
    X, y = table[0], np.digitize(table[1], [-1, 1])
    model = weald.HistGradientBoostingClassifier(max_iter=5).fit(X, y, sample_weight=y != 1)
    for response_method in ("predict_proba", "decision_function"):
        assert_agrees(model, X, [0], grid_resolution=5, response_method=response_method)


def test_several_outputs_and_many_rows(rng):
    X = rng.normal(size=(40_000, 3))
    model = weald.RandomForestRegressor(3, max_depth=4).fit(X[:500], X[:500, :2] * X[:500, 2:])
    assert_agrees(model, X, [2], grid_resolution=3, sample_weight=rng.random(len(X)))
    found = [partial_dependence(model.set_params(n_jobs=n), X, 2).average for n in (1, 3)]
    np.testing.assert_array_equal(*found)
    model = weald.HistGradientBoostingClassifier(max_iter=5).fit(X[:500], X[:500, 2] > X[:500, 0])
    found = [partial_dependence(model.set_params(n_jobs=n), X, 2).average for n in (1, 3)]
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "GradientBoostingClassifier"])
def test_recursion_agrees_with_scikit_learn_on_its_twin(name, table):
    X, y = table[0].astype(np.float32), table[1] if "Regressor" in name else table[1] > 0
    settings = {"max_depth": 3, "min_samples_leaf": 20} | (
        {"n_estimators": 5} if "Boost" in name else {}
    )
    twin = getattr(sklearn.ensemble, name, None) or getattr(sklearn.tree, name)
    ours, theirs = getattr(weald, name)(**settings).fit(X, y), twin(**settings).fit(X, y)
    expected = sklearn.inspection.partial_dependence(theirs, X, [0, 1], grid_resolution=9)
    found = partial_dependence(ours, X, [0, 1], grid_resolution=9, method="recursion")
    np.testing.assert_allclose(found.average, expected["average"], atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        weald.HistGradientBoostingRegressor(max_iter=20),
        weald.HistGradientBoostingRegressor("gamma", max_iter=20),
        weald.LogisticRegression(missing="indicator"),
        make_pipeline(weald.DecisionTreeRegressor(max_depth=7, random_state=0)),
    ],
    ids=["one pass", "by predicting", "logistic", "pipeline"],
)
def test_every_kind_of_column_in_every_container(model, frame):
    X, y = frame[0], frame[1] + 5
    classifies, before = hasattr(model, "predict_proba"), X.copy()
    model.fit(X, y > np.median(y) if classifies else y)
    respond = (lambda X: model.predict_proba(X)[:, 1]) if classifies else model.predict
    for name in X:
        found = partial_dependence(model, X, name, grid_resolution=6)
        expected = by_hand(respond, X, name, found.grid_values[0]).mean(axis=0)
        assert np.ptp(expected) > 0
        for other in (X, pl.from_pandas(X), pa.table(X), X[X.columns[::-1]]):
            found = partial_dependence(model, other, [name], grid_resolution=6)
            if name == "grade" and isinstance(other, pl.DataFrame):  # Polars drops the order.
                found.average = found.average[:, [1, 2, 0]]
            np.testing.assert_allclose(found.average[0], expected)
    pd.testing.assert_frame_equal(X, before)


def test_grids(frame):
    X, y = frame
    X = X.assign(digits=(X["age"] % 12).astype(str), hour=[dt.time(age % 3) for age in X["age"]])
    X["wait"] = pd.to_timedelta(X["age"] % 5, "min")
    model = weald.DecisionTreeRegressor(categorical_features=["age"]).fit(X, y)

    def grid(name, **settings):
        return partial_dependence(model, X, name, **settings).grid_values[0]

    assert list(map(str, grid("colour"))) == ["blue", "green", "red", "nan"]
    assert grid("grade").tolist() == ["low", "mid", "high"]
    assert grid("new").tolist() == [False, True]
    assert grid("digits").tolist() == list(range(12))
    assert grid("hour").tolist() == [dt.time(0), dt.time(1), dt.time(2)]
    np.testing.assert_array_equal(grid("age", grid_resolution=3), np.unique(X["age"]))
    assert grid("sold", percentiles=(0, 1))[0] == X["sold"].min().to_datetime64()
    assert grid("sold", custom_values={"sold": ["2020-03-01"]})[0] == np.datetime64("2020-03-01")
    found = partial_dependence(
        model, X, ["size", 1], custom_values={0: [0, np.nan], "colour": ["red"]}
    )
    expected = model.predict(X.assign(size=np.nan, colour="red")).mean()
    assert found.average[0, 1, 0] == pytest.approx(expected)
    assert (
        partial_dependence(model, X, "wait").plot(Figure().subplots()).lines[0].get_xdata()[1] == 60
    )
    with pytest.warns(UserWarning, match="'colour' has levels unseen in training.*pink"):
        grid("colour", custom_values={"colour": ["pink"]})


def test_a_linear_model_behind_an_encoder_has_its_closed_form(frame):
    X, y = frame[0][["colour", "age"]], frame[1]
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge()).fit(X, y)
    by_colour, by_age = (partial_dependence(model, X, name, grid_resolution=7) for name in X)
    np.testing.assert_allclose(np.diff(by_colour.average[0]), np.diff(model[-1].coef_[:4]))
    slopes = np.diff(by_age.average[0]) / np.diff(by_age.grid_values[0])
    np.testing.assert_allclose(slopes, model[-1].coef_[-1])


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(3),
        weald.LogisticRegression(),
        weald.BARTClassifier(**SHORT_CHAINS),
        make_pipeline(weald.DecisionTreeRegressor()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sparse_rows_agree_with_dense_ones(model, rng):
    X = rng.poisson(0.3, (200, 6))
    model.fit(X, X[:, 0] + X[:, 3] > 0)
    for kind in ("average", "individual"):
        sparse, dense = (
            partial_dependence(model, x, [3, 0], kind=kind) for x in (scipy.sparse.csc_array(X), X)
        )
        np.testing.assert_allclose(sparse[kind], dense[kind], atol=1e-12)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_bart_bands_are_quantiles_of_each_draws_average(classes, frame, rng):
    (X, y), weights = frame, rng.random(300)
    model = (weald.BARTClassifier if classes else weald.BARTRegressor)(**SHORT_CHAINS)
    model.fit(X, np.digitize(y, [3, 4][: classes - 1]) if classes else y)
    for name in ("colour", "size"):
        found = partial_dependence(
            model, X, name, grid_resolution=5, sample_weight=weights, coverage=0.8
        )
        draws = np.average(by_hand(model.predict_draws, X, name, found.grid_values[0]), 0, weights)
        draws = draws.reshape(len(found.average), 60, -1)
        np.testing.assert_allclose(found.average, draws.mean(axis=1), atol=1e-5)
        ends = np.quantile(draws, [0.1, 0.9], axis=1).transpose(1, 2, 0)
        np.testing.assert_allclose(found.interval, ends, atol=1e-5)


def test_bart_by_recursion_on_independent_columns():
    X = np.indices([6, 5, 4]).reshape(3, -1).T
    model = weald.BARTRegressor(**SHORT_CHAINS).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    found, expected = (partial_dependence(model, X, 0, method=m) for m in ("recursion", "brute"))
    np.testing.assert_allclose(found.interval, expected.interval, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": "height"}, "features has 'height', which is not a column"),
        ({"features": ["age", 2]}, "each once"),
        ({"percentiles": (0.9, 0.1)}, "'percentiles' parameter"),
        ({"features": "age", "percentiles": (0, 1e-9), "grid_resolution": 5}, "too close"),
        ({"kind": "both", "method": "recursion"}, "only applies when 'kind'"),
        ({"method": "recursion"}, "needs a sum of trees"),
        ({"sample_weight": np.zeros(300)}, "zero"),
        ({"custom_values": {"size": [[1, 2]]}}, r"shape \(1, 2\)"),
        ({"custom_values": {"size": ["big"]}}, "held numbers in training, but now has 'big'"),
        ({"features": "sold", "custom_values": {"sold": [3]}}, "held datetime values"),
        (
            {"features": ["size", "sold", "age"], "grid_resolution": 1000, "kind": "both"},
            "sample of the rows",
        ),
    ],
)
def test_bad_arguments(settings, message, frame):
    model = weald.LogisticRegression(missing="indicator").fit(frame[0], frame[1] > 3)
    with pytest.raises(ValueError, match=message):
        partial_dependence(model, frame[0], **{"features": "size"} | settings)


def test_tables_frames_and_plots(frame):
    X, y = frame[0].rename(columns={"size": "$<b>^$"}), frame[1]
    model = weald.BARTRegressor(**SHORT_CHAINS).fit(X, y)
    found = pickle.loads(pickle.dumps(partial_dependence(model, X, "colour")))
    assert "missing" in repr(found)
    assert "90% credible" in found._repr_html_()
    assert found.to_frame("polars")["colour"].to_list() == ["blue", "green", "red", None]
    np.testing.assert_array_equal(found.to_frame()[["low", "high"]], found.interval[0])
    np.testing.assert_array_equal(
        found.plot(Figure().subplots()).lines[0].get_xdata(), found.average[0]
    )
    for features in [*X, [0, 1], [1, 4], [0, 3], [1, 3]]:
        found = partial_dependence(model, X[:40], features, grid_resolution=11, kind="both")
        ax = found.plot(Figure().subplots())
        ax.figure.draw_without_rendering()
        assert ax.has_data()
        assert len(found.to_frame("polars")) == found.average.size


def test_other_names_are_passed_on():
    assert weald.inspection.permutation_importance is sklearn.inspection.permutation_importance
