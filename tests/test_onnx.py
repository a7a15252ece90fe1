"""`to_onnx` against weald's own predictions, through onnxruntime and ONNX's reference evaluator."""

import datetime as dt
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.ensemble
import weald
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")
reference = pytest.importorskip("onnx.reference")

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen in training")

FAMILIES = {
    "DecisionTree": {},
    "ExtraTree": {"min_samples_leaf": 3},
    "RandomForest": {"n_estimators": 8},
    "ExtraTrees": {"n_estimators": 8, "min_samples_leaf": 2},
    "Bagging": {"n_estimators": 6, "max_features": 0.7},
    "AdaBoost": {"n_estimators": 15},
    "GradientBoosting": {"n_estimators": 12},
    "HistGradientBoosting": {"max_iter": 12, "min_samples_leaf": 5},
}


def make(family, classes, **params):
    """A regressor for no `classes`."""
    if family == "Logistic":
        return weald.LogisticRegression(**{"missing": "indicator", **params})
    kind = getattr(weald, family + ("Classifier" if classes else "Regressor"))
    return kind(**{"random_state": 0, **FAMILIES[family], **params})


def target(signal, classes):
    if not classes:
        return signal
    return np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


TASKS = [(family, classes) for family in FAMILIES for classes in (0, 2, 4)]
TASKS += [("Logistic", 2), ("Logistic", 4)]
each_task = pytest.mark.parametrize(("family", "classes"), TASKS)


def feed(proto, X):
    inputs = proto.graph.input
    dtypes = [onnx.helper.tensor_dtype_to_np_dtype(i.type.tensor_type.elem_type) for i in inputs]
    if not isinstance(X, pd.DataFrame):
        return {"X": np.asarray(X, dtypes[0])}
    fed = {}
    for described, dtype, (_, column) in zip(inputs, dtypes, X.items(), strict=False):
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(1, "us")
        gap = {"O": "", "f": np.nan, "i": -1}[dtype.kind]
        fed[described.name] = np.where(column.isna(), gap, column.astype(object)).astype(dtype)
    return fed


def session(proto, threads=2):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(proto.SerializeToString(), options)


def assert_agrees(model, X, runner=session, fed=None, **offset):
    proto = weald.to_onnx(model, offset=True) if offset else weald.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    first, *probabilities = runner(proto).run(None, (fed or feed(proto, X)) | offset)
    expected = model.predict(X, **offset)
    assert first.shape == expected.shape
    if not is_classifier(model):
        np.testing.assert_allclose(first, expected, 1e-12, 1e-14 * np.abs(expected).max())
        return proto
    np.testing.assert_array_equal(first, expected)
    wanted = model.predict_proba(X, **offset)
    wanted = wanted if isinstance(wanted, list) else [wanted]
    for found, own in zip(probabilities, wanted, strict=True):
        np.testing.assert_allclose(found, own, rtol=1e-10, atol=1e-300, strict=True)
    return proto


def mixed(rng, rows, new=False):
    """Every kind of column, with gaps, and a signal that depends on each."""
    city, shop = rng.integers(6 + new, size=rows), rng.zipf(1.4, rows) % 150
    size, code = rng.integers(4, size=rows), rng.integers(5 + new, size=rows)
    x, flag, day = rng.normal(size=rows), rng.random(rows) < 0.5, rng.integers(400, size=rows)
    sizes = ["small", "medium", "large", "huge"]
    X = pd.DataFrame(
        {
            "city": np.array(["Åre", "Oslo", "東京", "None", "nan", "a b", "new"], object)[city],
            "x": x,
            "shop": [f"shop {each}" for each in shop],
            "size": pd.Categorical.from_codes(size, sizes, ordered=True),
            "code": pd.Categorical(np.array([-3, 0, 7, 64, 2**40, 5])[code]),
            "dose": pd.Categorical(np.array([0.1, 0.2, 1e-300, 3.0])[(size + code) % 4]),
            "flag": pd.array(flag, "boolean"),
            "count": rng.integers(9, size=rows),
            "single": rng.normal(size=rows).astype(np.float32),
            "day": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(day, "D"),
            "wait": pd.to_timedelta(day % 7, "h"),
            "price": [f"{each:.1f}" for each in rng.random(rows)],
        }
    )
    signal = x + 2 * (city % 2) + 2 * (shop % 3 == 0) + size + 2 * (code % 2) + flag
    signal = signal + day / 200 + day % 7 / 3 + X["price"].astype(float).to_numpy()
    for name in X.columns.drop(["count", "single"] + ([] if new else ["code", "size"])):
        gaps = rng.random(rows) < 0.08
        X[name] = X[name].mask(gaps)
        signal = signal + gaps * (-1) ** len(name)
    X.loc[rng.random(rows) < 0.05, "city"] = "  "
    return X, signal


def at_thresholds(proto, X, rng):
    """Rows whose cells lie at the graph's thresholds, or a float to either side."""
    node = next(node for node in proto.graph.node if node.op_type == "TreeEnsemble")
    attributes = {each.name: each for each in node.attribute}
    thresholds = onnx.numpy_helper.to_array(attributes["nodes_splits"].t)
    features = np.array(attributes["nodes_featureids"].ints)
    rows = np.tile(X, (4, 1))
    for feature in np.unique(features):
        at = thresholds[features == feature]
        with np.errstate(over="ignore"):
            near = [at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)]
        odd = [np.nan, np.inf, -np.inf, 0.0, -0.0]
        rows[:, feature] = rng.choice(np.concatenate([*near, odd]), len(rows))
    return rows


@each_task
def test_a_frame_with_every_kind_of_column(rng, family, classes):
    X, signal = mixed(rng, 500)
    model, new = make(family, classes).fit(X, target(signal, classes)), mixed(rng, 400, True)[0]
    proto = assert_agrees(model, pd.concat([X, new]).astype({"size": X["size"].dtype}))
    assert [each.name for each in proto.graph.input] == list(X)
    names = ["label", "probabilities"] if classes else ["prediction"]
    assert [each.name for each in proto.graph.output] == names
    assert_agrees(model, new[:1])


@pytest.mark.parametrize(("family", "classes"), TASKS[:-2])
def test_rows_at_thresholds_and_infinities(rng, table, family, classes):
    X, signal = table
    X[:, 1] = 1 + np.round(X[:, 1] * 3) * 2.0**-52
    X[signal > 1.5, 2], X[signal < -1.5, 2] = np.inf, -np.inf
    X[np.abs(signal) < 0.3, 3] = np.nan
    model = make(family, classes).fit(X, target(signal, classes))
    proto = assert_agrees(model, X)
    assert_agrees(model, at_thresholds(proto, X, rng))


@pytest.mark.parametrize(
    "values", [[-np.inf, np.inf], [0.0, np.inf], [-np.inf, 0.0], [np.inf, np.nan], [0.0, np.nan]]
)
def test_extremes_are_parted(values):
    model = weald.DecisionTreeRegressor().fit(np.array(values)[:, None], [1.0, 2.0])
    assert model.get_n_leaves() == 2
    assert_agrees(model, np.array([[-np.inf, -1e308, 0, 5e-324, 1e308, np.inf, np.nan]]).T)


@pytest.mark.parametrize(
    ("family", "classes"),
    [
        ("RandomForest", 4),
        ("AdaBoost", 0),
        ("HistGradientBoosting", 2),
        ("GradientBoosting", 0),
        ("Logistic", 4),
    ],
)
def test_the_reference_evaluator_agrees(rng, family, classes):
    X, signal = mixed(rng, 300)
    model = make(family, classes).fit(X, target(signal, classes))
    assert_agrees(model, mixed(rng, 40, True)[0], reference.ReferenceEvaluator)


@each_task
def test_levels_declared_on_a_matrix(rng, family, classes):
    levels = np.array([-1, 0, 0.5, 3, 1e20, np.inf, np.nan])
    index = rng.integers(7, size=(400, 2))
    X = np.column_stack([levels[index[:, 0]], rng.normal(size=400), levels[index[:, 1]]])
    y = target(index[:, 0] % 2 + index[:, 1] % 3 + X[:, 1] / 2, classes)
    model = make(family, classes, categorical_features=[0, 2]).fit(X, y)
    X[:40, 0], X[40:80, 2], X[80:120, 0] = -0.0, 3.5, np.nextafter(3, 4)
    assert [each.name for each in assert_agrees(model, X).graph.input] == ["X"]


@pytest.mark.parametrize("family", ["RandomForest", "Logistic"])
def test_other_tables(rng, family):
    index = rng.integers(4, size=(200, 3))
    y, text = index.sum(axis=1) % 3, np.array(list("abcd"), object)[index]
    assert_agrees(make(family, 3).fit(text, y), text)
    assert_agrees(make(family, 3).fit(index > 1, y), index > 1)
    assert_agrees(make(family, 3).fit(scipy.sparse.csr_array(index), y), index)
    model = make(family, 3, categorical_features=[0, 1, 2]).fit(index + 2**60, y)
    assert_agrees(model, index + 2**60 + 1)
    times = [dt.time(hour, 0, 0, 5) for hour in index[:, 0]]
    frame = pl.DataFrame({"at": times, "grade": pl.Series(text[:, 1], dtype=pl.Enum(list("dcab")))})
    fed = {"at": index[:, 0] * 3600e6 + 5, "grade": text[:, 1]}
    assert_agrees(make(family, 3).fit(frame, y), frame, fed=fed)


@pytest.mark.parametrize("family", ["DecisionTree", "Logistic"])
def test_odd_levels(rng, family):
    index = rng.integers(4, size=(200, 3))
    X = pd.DataFrame(
        {
            "id": pd.Categorical(index[:, 0] - 2**62),
            "month": pd.Categorical(pd.to_datetime(index[:, 1] * 31, unit="D")),
            "none": pd.Categorical([np.nan] * 200),
            "yes": pd.Categorical(index[:, 2] > 1),
        }
    )
    model = make(family, 3).fit(X, index.sum(axis=1) % 3)
    fed = {
        "id": index[:, 0] - 2**62,
        "month": index[:, 1] * 31 * 86_400e6,
        "none": np.full(200, np.nan),
        "yes": (index[:, 2] > 1) * 1.0,
    }
    assert_agrees(model, X, fed=fed)


def test_a_blank_category_is_a_level_with_a_warning():
    X = pd.DataFrame({"note": pd.Categorical(["", "a", None] * 5)})
    model = weald.DecisionTreeRegressor().fit(X, [1.0, 2.0, 3.0] * 5)
    with pytest.warns(UserWarning, match="Column 'note': the empty text is a level"):
        assert_agrees(model, X, fed={"note": np.array(["", "a", "gap"] * 5, object)})


@pytest.mark.parametrize("family", ["RandomForest", "HistGradientBoosting", "Logistic"])
def test_thousands_of_levels(rng, family):
    level, effect = rng.integers(3000, size=12_000), rng.normal(size=3100)
    X = pd.DataFrame({"id": [f"id {each}" for each in level]})
    params = {"max_depth": 6} if family == "RandomForest" else {}
    model = make(family, 2, **params).fit(X, effect[level] + rng.normal(size=12_000) / 3 > 0)
    new = pd.DataFrame({"id": [f"id {each}" for each in range(3100)]})
    assert np.std(model.predict_proba(new)[:, 1]) > 0.1
    assert_agrees(model, new)


@pytest.mark.parametrize("seed", range(12))
def test_small_sets_side_by_side(seed):
    """Neighbouring splits on one column with equal leaves are what onnxruntime merges."""
    rng = np.random.default_rng(seed)
    X = rng.choice([*range(rng.integers(2, 9)), np.nan], (30, 2))
    model = weald.ExtraTreesRegressor(20, categorical_features=[0, 1], random_state=seed)
    grid = np.array(np.meshgrid(*[[*range(10), np.nan]] * 2)).reshape(2, -1).T
    assert_agrees(model.fit(X, rng.integers(2, size=30)), grid)


@each_task
def test_trees_of_one_leaf(rng, family, classes):
    X, y = np.ones((60, 2)), target(rng.normal(size=60), classes)
    y[:20] = y.max()
    assert_agrees(make(family, classes).fit(X, y), rng.normal(size=(5, 2)))


@pytest.mark.parametrize("runner", [session, reference.ReferenceEvaluator])
@pytest.mark.parametrize("classes", [0, 2])
def test_lone_leaves_among_other_trees(runner, classes):
    X, y = np.arange(4.0)[:, None], np.array([0, 1, 1, 1])
    model = make("RandomForest", classes, n_estimators=30).fit(X, y)
    assert {tree.get_n_leaves() for tree in model.estimators_} == {1, 2}
    assert_agrees(model, X, runner)


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "AdaBoost"])
def test_one_class(table, family):
    assert_agrees(make(family, 1).fit(table[0], ["only"] * 300), table[0])


@pytest.mark.parametrize("runner", [session, reference.ReferenceEvaluator])
def test_a_very_deep_tree(runner):
    X = np.arange(1500.0)[:, None]
    model = weald.DecisionTreeClassifier().fit(X, np.arange(1500) % 2)
    assert model.get_depth() > 1400
    assert_agrees(model, X if runner is session else X[::150], runner)


def test_a_very_deep_tree_loads_on_a_small_stack():
    X = np.arange(1500.0)[:, None]
    proto = weald.to_onnx(weald.DecisionTreeRegressor().fit(X, np.arange(1500) % 2))
    code = "import sys, threading, onnxruntime; threading.stack_size(256 * 1024); "
    code += "load = lambda: print(onnxruntime.InferenceSession(sys.stdin.buffer.read())); "
    code += "thread = threading.Thread(target=load); thread.start(); thread.join()"
    given = proto.SerializeToString()
    ran = subprocess.run([sys.executable, "-c", code], input=given, capture_output=True)
    assert b"InferenceSession" in ran.stdout


@pytest.mark.parametrize(("family", "classes"), TASKS[:-2])
def test_trees_cut_into_pieces(rng, monkeypatch, family, classes):
    monkeypatch.setattr("weald._onnx.trees.MAX_DEPTH", 2)
    X, signal = mixed(rng, 200)
    assert_agrees(make(family, classes).fit(X, target(signal, classes)), X)


@pytest.mark.parametrize("leaf", [1, 4])
def test_a_hundred_classes_keep_the_file_small(rng, leaf):
    X = rng.normal(size=(2000, 3))
    model = make("RandomForest", 100, min_samples_leaf=leaf).fit(X, target(X.sum(axis=1), 100))
    leaves = sum(tree.get_n_leaves() for tree in model.estimators_)
    assert assert_agrees(model, X).ByteSize() < leaves * (45 if leaf == 1 else 150)


def test_a_forest_gives_the_same_bits_so_ties_fall_alike(rng):
    X, y = rng.integers(3, size=(300, 3)) * 1.0, rng.integers(3, size=300)
    model = weald.RandomForestClassifier(90, random_state=0).fit(X, y)
    found = session(weald.to_onnx(model)).run(["probabilities"], {"X": X})[0]
    np.testing.assert_array_equal(found, model.predict_proba(X))


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest"])
def test_several_outputs(table, family):
    X, signal = table
    assert_agrees(make(family, 0).fit(X, np.column_stack([signal, X[:, 3]])), X + 0.1)
    y = np.column_stack([target(signal, 3), 5 * target(X[:, 3], 2)])
    assert_agrees(make(family, 3).fit(X, y.astype(str)), X + 0.1)
    proto = assert_agrees(make(family, 3).fit(X, y), X + 0.1)
    assert [each.name for each in proto.graph.output][1:] == ["probabilities_0", "probabilities_1"]
    assert json.loads(proto.metadata_props[0].value) == [[0, 1, 2], [0, 5]]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-5, 3, 100], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1.0, 4.0], np.float32),
        np.array(["no", "sí", ""]),
        np.array(["b", "a"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(table, labels):
    X, signal = table
    model = make("DecisionTree", 2).fit(X, labels[target(signal, len(labels))])
    proto = assert_agrees(model, X)
    found = session(proto).run(["label"], {"X": X})[0]
    assert found.dtype == (object if labels.dtype.kind == "U" else labels.dtype)
    assert json.loads(proto.metadata_props[0].value) == model.classes_.tolist()


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (np.array(["2020-01-31", "2021-02-01"], "M8[D]"), ["2020-01-31", "2021-02-01"]),
        (np.array([b"x", b"y"]), ["x", "y"]),
        (np.array([1, "a"], object), ["1", "a"]),
    ],
)
def test_other_labels_become_text(labels, texts):
    X = np.array([[0.0], [1.0]])
    proto = weald.to_onnx(weald.DecisionTreeClassifier().fit(X, labels))
    assert session(proto).run(["label"], {"X": X})[0].tolist() == texts


@pytest.mark.parametrize("family", [*FAMILIES, "Logistic"])
@pytest.mark.parametrize("absent", [[1], [0, 2]])
def test_classes_without_weight(rng, table, family, absent):
    X, y = table[0], target(table[1], 4)
    model = make(family, 4).fit(X, y, sample_weight=~np.isin(y, absent))
    assert_agrees(model, X)
    if family.endswith(("Boosting", "Logistic")):
        assert_agrees(model, X, offset=rng.normal(size=(300, 4)))


@pytest.mark.parametrize("family", ["GradientBoosting", "HistGradientBoosting"])
def test_losses(table, family):
    X, signal = table
    for loss in ("poisson", "gamma", "tweedie", "absolute_error", "huber"):
        assert_agrees(make(family, 0, loss=loss).fit(X, np.exp(signal)), X)
    assert_agrees(make(family, 2, loss="exponential").fit(X, signal > 0), X)
    own = make(family, 0, loss=lambda y, raw: (raw - y, np.ones_like(raw)))
    assert_agrees(own.fit(X, signal), X)
    assert_agrees(make(family, 0).fit(X, (signal + 5) * 1e-60), X)


def test_members_and_a_start_from_zero(table):
    X, signal = table
    assert_agrees(make("GradientBoosting", 0, init="zero").fit(X, signal), X)
    assert_agrees(make("AdaBoost", 3).fit(X, target(signal, 3)).estimators_[2], X)
    assert_agrees(make("AdaBoost", 0, n_estimators=1).fit(X, signal), X)


@pytest.mark.parametrize(("family", "classes"), TASKS[-5:])
def test_an_offset_is_an_input(rng, table, family, classes):
    X, y = table[0], target(table[1], classes)
    offset = rng.normal(size=(300, 4) if classes == 4 else 300)
    model = make(family, classes).fit(X, y, offset=offset)
    with pytest.raises(ValueError, match=r"fitted with an offset.*offset=True"):
        weald.to_onnx(model)
    proto = assert_agrees(model, X, offset=offset)
    with pytest.raises(Exception, match="offset must hold finite numbers"):
        session(proto).run(None, {"X": X, "offset": offset * np.nan})
    found = session(weald.to_onnx(model, offset=False)).run(None, {"X": X})[-1]
    np.testing.assert_allclose(found, (model.predict_proba if classes else model.predict)(X))


@pytest.mark.parametrize(
    "model",
    [
        weald.LogisticRegression(penalty=None),
        weald.LogisticRegression(penalty="firth", fit_intercept=False),
        weald.LogisticRegression(l1_ratio=1),
        weald.LogisticRegressionCV(Cs=2, cv=2),
    ],
)
def test_logistic_reference_levels_and_unseen_ones(rng, model):
    X, signal = mixed(rng, 500)
    columns, y = ["city", "count", "size", "code"], target(signal + 2 * rng.normal(size=500), 2)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = clone(model).fit(X[columns], y)
    assert_agrees(model.sparsify(), mixed(rng, 300, True)[0][columns])


def test_logistic_follows_coefficients_set_by_hand():
    model = weald.LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = [[2.0, -1.0]], 0.0, ["no", "yes"]
    assert_agrees(model, np.array([[1.0, 2.0], [1e-300, 0.0], [-200.0, 0.0], [200.0, 0.0]]))
    model.coef_ = [[np.nan, 1.0]]
    with pytest.raises(ValueError, match="not finite"):
        weald.to_onnx(model)
    model.coef_ = np.ones((3, 2))
    with pytest.raises(ValueError, match=r"2 classes, but coef_ has shape \(3, 2\)"):
        weald.to_onnx(model)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_logistic_fails_where_predict_does(table, value):
    X, signal = table
    runner = session(weald.to_onnx(weald.LogisticRegression().fit(X, signal > 0)))
    X[7, 2] = value
    for output in ("label", "probabilities"):
        with pytest.raises(Exception, match="LogisticRegression needs finite numbers"):
            runner.run([output], {"X": X})


def test_columns_keep_their_names_and_the_graph_gives_way(rng):
    labels = ["label", "label_", "probabilities", "offset", "sums", "sums so far", "constant:0"]
    labels += ["Unsqueeze:1", 1, "1", "", "_", ("a", 2), "é/ü x"]
    X = pd.DataFrame(rng.normal(size=(200, len(labels))), columns=labels)
    proto = assert_agrees(make("RandomForest", 3).fit(X, target(X.sum(axis=1), 3)), X)
    names = [*labels[:8], "1_", "1", "__", "_", "('a', 2)", "é/ü x"]
    assert [each.name for each in proto.graph.input] == names
    assert [each.name for each in proto.graph.output] == ["label__", "probabilities_"]


class Clipped(weald.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X).clip(0)


@pytest.mark.filterwarnings("ignore:The chains of BART")
@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (
            weald.BARTRegressor(n_estimators=2, n_burn=5, n_draws=8),
            TypeError,
            "BARTRegr.*weald.save",
        ),
        (weald.BaggingRegressor(LinearRegression()), ValueError, "LinearRegression.*decision tree"),
        (weald.AdaBoostRegressor(LinearRegression(), n_estimators=2), ValueError, "LinearRegr"),
        (make("GradientBoosting", 0, init=LinearRegression()), ValueError, "init=Linear.*None"),
        (make_pipeline(StandardScaler(), make("DecisionTree", 0)), TypeError, r"Pipeline.*\[-1\]"),
        (GridSearchCV(make("DecisionTree", 0), {}, cv=2), TypeError, "Grid.*best_estimator_"),
        (sklearn.ensemble.RandomForestRegressor(1), TypeError, "ForestRegressor from sklearn"),
        (Clipped(), TypeError, "Clipped has a predict of its own"),
    ],
)
def test_estimators_without_a_graph_are_refused(table, model, error, message):
    model = clone(model).fit(*table)
    with pytest.raises(error, match=message):
        weald.to_onnx(model)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"gear": ["r", 1]}), "Column 'gear' has both text and numbers.*'r' and 1"),
        (pd.DataFrame({"id": pd.Categorical([1, 2**64 - 1])}), f"Column 'id'.*{2**64 - 1}"),
        ([["a", 1.0], ["b", 2.0]], "Column 0 of X holds text and column 1 holds numbers.*frame"),
    ],
)
def test_columns_of_no_one_type_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        weald.to_onnx(weald.DecisionTreeRegressor().fit(X, [0, 1]))


def test_other_refusals(table, monkeypatch):
    with pytest.raises(NotFittedError, match="RandomForestRegressor instance is not fitted"):
        weald.to_onnx(weald.RandomForestRegressor())
    with pytest.raises(TypeError, match="the class RandomForestRegressor"):
        weald.to_onnx(weald.RandomForestRegressor)
    with pytest.raises(ValueError, match="both written '1'"):
        weald.to_onnx(weald.DecisionTreeClassifier().fit([[0], [1]], np.array([1, "1"], object)))
    model = make("RandomForest", 0).fit(*table)
    with pytest.raises(ValueError, match="RandomForestRegressor takes no offset"):
        weald.to_onnx(model, offset=True)
    with pytest.raises(ValueError, match="'offset' parameter"):
        weald.to_onnx(model, offset=table[1])
    monkeypatch.setattr("weald._onnx.links.LINKS", {})
    with pytest.raises(ValueError, match="the link 'Mean'"):
        weald.to_onnx(model)


def test_the_size_limit_is_kept_closely(rng, monkeypatch):
    X, signal = mixed(rng, 2000)
    model = make("RandomForest", 0).fit(X, signal)
    size = weald.to_onnx(model).ByteSize()
    monkeypatch.setattr("weald._onnx.graph.MOST_BYTES", size * 1.05)
    assert weald.to_onnx(model).ByteSize() == size
    monkeypatch.setattr("weald._onnx.graph.MOST_BYTES", size)
    with pytest.raises(ValueError, match=r"RandomForestRegressor needs more than the 2 GB.*fewer"):
        weald.to_onnx(model)


def test_onnx_is_needed_only_by_to_onnx():
    code = "import sys; sys.modules['onnx'] = None; import weald; "
    code += "weald.to_onnx(weald.DecisionTreeRegressor().fit([[0]], [0]))"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'ImportError: to_onnx needs onnx: pip install "weald[onnx]"' in ran.stderr


def test_several_quantiles_are_put_in_their_order(table):
    model = weald.HistGradientBoostingRegressor(loss="quantile", quantile=[0.52, 0.48, 0.5])
    assert_agrees(model.set_params(max_iter=10).fit(*table), table[0])
