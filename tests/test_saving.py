import copy
import datetime
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import zlib
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import sklearn.tree
import weald
from conftest import CONTRACT
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from weald import _core

pytestmark = pytest.mark.filterwarnings("ignore:The chains of BART")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")
EVERY = CONTRACT | {weald.LogisticRegression: {}, weald.LogisticRegressionCV: {"Cs": 2}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.weald"


@pytest.fixture
def frame(table, rng):
    X = pd.DataFrame(table[0]).add_prefix("x").assign(kind=rng.choice(["a", "é", None], 300))
    return X, table[1] + (X.kind == "a").to_numpy()


@pytest.fixture
def saved(table, path):
    weald.save(weald.RandomForestRegressor(3, max_depth=2, random_state=0).fit(*table), path)
    return path.read_bytes()


def reloaded(model, path):
    weald.save(model, path)
    return weald.load(path)


@pytest.mark.parametrize("kind", EVERY)
def test_every_estimator_comes_back_whole(kind, frame, path):
    model, (X, y) = kind(random_state=0, **EVERY[kind]), frame
    model.fit(X, np.where(y > 0, "yes", "no") if is_classifier(model) else y)
    method = "predict_proba" if is_classifier(model) else "predict"
    joblib.dump(model, path.with_suffix(".joblib"))
    for twin in (
        reloaded(model, path),
        copy.deepcopy(model),
        joblib.load(path.with_suffix(".joblib")),
    ):
        assert type(twin) is kind
        assert repr(twin) == repr(model)
        assert_array_equal(getattr(twin, method)(X.iloc[:, ::-1]), getattr(model, method)(X))
        assert vars(twin).keys() == vars(model).keys()
        for name, value in vars(model).items():
            if isinstance(value, np.ndarray | int | float | list) and name[0] != "_":
                assert_equal(vars(twin)[name], value)
                assert type(vars(twin)[name]) is type(value)
        assert path.read_bytes() in pickle.dumps(twin)


def test_a_loaded_model_goes_on_as_the_original_would(table, path):
    for model in (
        weald.RandomForestRegressor(3, warm_start=True, random_state=np.random.RandomState(0)),
        weald.GradientBoostingRegressor(n_estimators=3, warm_start=True, subsample=0.5),
    ):
        twin = reloaded(model.fit(*table), path)
        grown = (m.set_params(n_estimators=6).fit(*table).predict(table[0]) for m in (model, twin))
        assert_array_equal(*grown)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        np.array([3, 200], ">u2"),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        np.array(["2020-01", "2021-01"], "M8[M]"),
        [Decimal(1), Decimal(2)],
        [2**70, 1],
        np.array(["a", "b"], "T"),
        np.array(["a\ud800", "b"], object),
    ],
)
def test_labels_keep_their_type(table, path, labels):
    X = pd.DataFrame(table[0], columns=[("a", 1), np.nan, "\udc80", None])
    model = weald.DecisionTreeClassifier().fit(X, np.asarray(labels)[(table[1] > 0) * 1])
    predicted, expected = reloaded(model, path).predict(X), model.predict(X)
    assert list(map(repr, predicted)) == list(map(repr, expected))


def test_parameters_as_people_give_them_are_data(frame, path):
    X, y = frame[0], frame[1] > 0
    for model in (
        weald.AdaBoostClassifier(sklearn.tree.DecisionTreeClassifier(max_depth=2), n_estimators=3),
        weald.LogisticRegressionCV(
            Cs=range(1, 3), cv=StratifiedKFold(3, shuffle=True, random_state=1)
        ),
        weald.GradientBoostingClassifier(init=weald.LogisticRegression(), n_estimators=2),
        weald.HistGradientBoostingClassifier(
            max_iter=np.int64(3),
            categorical_features=X.columns[-1:],
            monotonic_cst=pd.Series({"x0": 1}),
            interaction_cst=[{0, 1}, (2, 3)],
            class_weight={True: 2.0, False: 1},
        ),
    ):
        twin = reloaded(model.set_params(random_state=0).fit(X, y), path)
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert_array_equal(clone(twin).fit(X, y).predict_proba(X), model.predict_proba(X))


def squared(y, raw):
    return raw - y, np.ones_like(raw)


class Subclass(weald.DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (weald.HistGradientBoostingRegressor(loss=squared, max_iter=2), "loss is a function"),
        (weald.BaggingRegressor(sklearn.linear_model.Ridge()), "ensemble of Ridge"),
        (weald.GradientBoostingRegressor(init=sklearn.linear_model.Ridge()), "init is a Ridge"),
        (weald.GradientBoostingRegressor(init=sklearn.tree.ExtraTreeRegressor()), "fitted init"),
        (make_pipeline(weald.DecisionTreeRegressor()), "Pipeline"),
        (Subclass(), "Subclass"),
    ],
)
def test_what_is_not_data_is_left_to_joblib(table, saved, path, model, named):
    model = clone(model).fit(*table)
    with pytest.raises(TypeError, match=f"{named}.*joblib"):
        weald.save(model, path)
    assert path.read_bytes() == saved
    twin = pickle.loads(pickle.dumps(model))
    assert type(twin) is type(model)
    assert_array_equal(twin.predict(table[0]), model.predict(table[0]))


class Guarded(weald.DecisionTreeRegressor):
    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"], state["_lock"]
        return state | {"version": 3}


def test_a_subclass_can_edit_its_pickled_state(table):
    model = Guarded().fit(*table)
    model.lock, model._lock, model.notes = threading.Lock(), threading.Lock(), {}
    model.notes["notes"] = model.notes
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.version, hasattr(twin, "lock")) == (3, False)
    assert twin.notes["notes"] is twin.notes
    assert_array_equal(twin.predict(table[0]), model.predict(table[0]))


@pytest.mark.parametrize(("parameter", "is_known"), [("max_depth", True), ("new_option", False)])
def test_a_newer_releases_file_opens_unless_it_has_something_new(path, parameter, is_known):
    described = {"written by": "99.0.0", "estimator": ["DecisionTreeRegressor", {parameter: 3}]}
    text = json.dumps(described).encode()
    path.write_bytes(_core.seal([len(text).to_bytes(8, "little"), text]))
    if is_known:
        assert (
            weald.load(path).get_params() == weald.DecisionTreeRegressor(max_depth=3).get_params()
        )
    else:
        with pytest.raises(ValueError, match=r"from weald 99.*new_option.*Upgrade"):
            weald.load(path)


def test_slips_are_named_and_lose_nothing(saved, path):
    with pytest.raises(NotFittedError):
        weald.save(weald.DecisionTreeRegressor(), path)
    with pytest.raises(TypeError, match="model comes first"):
        weald.save(path, weald.load(path))
    with pytest.raises(ValueError, match="not a regular file"):
        weald.save(weald.load(path), path.parent)
    with pytest.raises(FileNotFoundError, match=r"nowhere.model"):
        weald.save(weald.load(path), path.parent / "nowhere" / "model")
    assert path.read_bytes() == saved


def test_every_cut_and_every_changed_byte_is_noticed(saved, path):
    for at in range(1, len(saved), 7):
        path.write_bytes(saved[:at])
        with pytest.raises(ValueError, match=f"model.weald.*cut short, at {at}"):
            weald.load(path)
        path.write_bytes(saved[:at] + bytes([saved[at] ^ 16]) + saved[at + 1 :])
        with pytest.raises(ValueError, match="checksum" if at >= 24 else "Cannot load"):
            weald.load(path)


def test_foreign_and_newer_files_are_named(saved, path):
    for content, cause in [
        (b"", "empty"),
        (pickle.dumps(weald.load(path)), "not a saved weald model.*joblib"),
        (saved[:8] + (9).to_bytes(4, "little") + saved[12:], "format 9.*Upgrade"),
        (saved + b"\n", "should have"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            weald.load(path)


@linux_only
def test_a_huge_foreign_file_is_not_read(path):
    with path.open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(ValueError, match="not a saved weald model"):
        weald.load(path)


def test_the_header_is_as_documented(saved):
    assert saved[:12] == b"\x89weald\r\n\1\0\0\0"
    assert int.from_bytes(saved[12:16], "little") == zlib.crc32(saved[24:])
    assert int.from_bytes(saved[16:24], "little") == len(saved)
    assert saved[24:34] == b"\x09estimator"
    described = json.loads(saved[42 : 42 + int.from_bytes(saved[34:42], "little")])
    assert described["estimator"][0] == "RandomForestRegressor"


@pytest.mark.parametrize(
    "value",
    [
        {"estimator": ["save", {}]},
        {"setting": ["GridSearchCV", {}]},
        {"record": ["eval", {}]},
        {"engine": ["seal", 0]},
        {"foreign": 0},
        {"array": ["|O", [1], 8]},
        {"array": ["<f8", [10**12], 8]},
        {"bytes": -1},
        {"random state": [list(range(624)), 10**6, 0, 0.0]},
        {"a": 1, "b": 2},
    ],
)
def test_a_right_checksum_gains_nothing(path, value):
    text = json.dumps(
        {"written by": "0.1.0", "estimator": ["DecisionTreeRegressor", {"x": value}]}
    ).encode()
    path.write_bytes(_core.seal([len(text).to_bytes(8, "little"), text, bytes(8)]))
    with pytest.raises(ValueError, match="damaged"):
        weald.load(path)


def test_a_changed_description_loads_or_raises_value_error(saved, path, rng):
    refused, end = 0, 42 + int.from_bytes(saved[34:42], "little")
    for _ in range(500):
        body = bytearray(saved[34:])
        body[rng.integers(end - 34)] = rng.choice(list(b'0189-."[]{},:a'))
        path.write_bytes(_core.seal([bytes(body)]))
        try:
            weald.load(path)
        except ValueError:
            refused += 1
    assert 100 < refused < 500


@linux_only
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_leaves_the_old_file(saved, path, action):
    """Past the size limit a write fails, or by default the process is killed in mid-write."""
    code = f"""
import resource, signal, sys, weald
model = weald.load(sys.argv[1]).set_params(max_depth=9)
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
weald.save(model, sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert path.read_bytes() == saved
    if action == "SIG_IGN":
        assert "File too large" in done.stderr
        assert os.listdir(path.parent) == [path.name]
    else:
        assert done.returncode == -signal.SIGXFSZ


@linux_only
def test_saving_keeps_a_link_and_the_files_permissions(saved, path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o640)
    weald.save(weald.load(link).set_params(max_depth=9), link)
    assert link.is_symlink()
    assert (weald.load(path).max_depth, path.stat().st_mode & 0o777) == (9, 0o640)
