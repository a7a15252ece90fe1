"""Labels, scores and weights as people have them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import FixedThresholdClassifier
from weald.metrics import best_threshold, binary_report, compare_auc, threshold_table

Y = np.array([0] * 6 + [1] * 4)
RANKS = np.array([1, 1, 2, 3, 6, 7, 4, 7, 8, 9])
WORDS = np.where(Y, "yes", "no").tolist()
MATRIX = [[4, 2], [1, 3]]

NUMERIC = {
    "list": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a.tolist()),
    "decimals": lambda a: [Decimal(int(each)) for each in a],
    **{kind: lambda a, kind=kind: a.astype(kind) for kind in [*"bBhiQefdgO", ">i4", ">f8"]},
    "strided": lambda a: np.column_stack([a, 0 * a]).astype(float)[:, 0],
    "backwards": lambda a: a[::-1].astype(float)[::-1],
    "unaligned": lambda a: np.frombuffer(b" " + a.astype(float).tobytes(), offset=1),
    "column": lambda a: a[:, None],
    "masked": lambda a: np.ma.array(a),
    "shuffled index": lambda a: pd.Series(a, index=np.roll(np.arange(10), a.sum())),
    "pandas index": pd.Index,
    "pandas frame": lambda a: pd.DataFrame({"a": a}),
    "pandas array": pd.array,
    **{
        f"pandas {kind}": lambda a, kind=kind: pd.Series(a).astype(kind)
        for kind in [
            "Int8",
            "Float32",
            "category",
            "int64[pyarrow]",
            "float[pyarrow]",
            "Sparse[int]",
        ]
    },
    "polars": pl.Series,
    "polars frame": lambda a: pl.DataFrame({"a": a}),
    "polars decimal": lambda a: pl.Series(a).cast(pl.Decimal(5, 2)),
    "arrow": lambda a: pa.chunked_array([a[:3], a[3:]]),
}
TEXT = {
    "list": list,
    "numpy": np.array,
    "objects": lambda w: np.array(w, object),
    "numpy strings": lambda w: np.array(w, np.dtypes.StringDType(na_object=None)),
    **{
        f"pandas {kind}": lambda w, kind=kind: pd.Series(w, dtype=kind)
        for kind in ["object", "string", "category", pd.ArrowDtype(pa.string())]
    },
    "unused category": lambda w: pd.Series(pd.Categorical(w, ["yes", "maybe", "no"])),
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "polars categorical": lambda w: pl.Series(w, dtype=pl.Categorical),
    "polars enum": lambda w: pl.Series(w, dtype=pl.Enum(["maybe", "yes", "no"])),
    "arrow chunks": lambda w: pa.chunked_array(
        [pa.array(c).dictionary_encode() for c in (w[:7], w[7:])]
    ),
}


@pytest.mark.parametrize("form", NUMERIC.values(), ids=NUMERIC)
def test_numbers_in_any_form(form):
    assert binary_report(form(Y), form(RANKS), 5).confusion_matrix.tolist() == MATRIX
    assert binary_report(Y, RANKS, 5, form(RANKS)).confusion_matrix.tolist() == [[7, 13], [4, 24]]
    assert compare_auc(Y, -RANKS, form(RANKS)).auc_b == pytest.approx(21.5 / 24)


@pytest.mark.parametrize("form", TEXT.values(), ids=TEXT)
def test_text_in_any_form(form):
    report = binary_report(form(WORDS), RANKS, 5, pos_label="yes")
    assert report.confusion_matrix.tolist() == MATRIX
    assert "pos_label='yes' against 'no'" in report.title
    assert binary_report(form(WORDS), -RANKS, -5, pos_label="no").tp == 4
    with pytest.raises(ValueError, match=r"y holds 'no' and 'yes'.*Pass pos_label"):
        binary_report(form(WORDS), RANKS)
    with pytest.raises(ValueError, match="score must hold numbers"):
        binary_report(Y, form(WORDS))
    with pytest.raises(ValueError, match=r"y has a missing value or NaN \(first at row 8\)"):
        binary_report(form([*WORDS[:8], None, "yes"]), RANKS, pos_label="yes")


@pytest.mark.parametrize(
    ("y", "given", "printed"),
    [
        (Y == 1, None, "True against False"),
        (pd.Series(Y == 1, dtype="boolean"), None, "True against False"),
        (pd.Series(Y == 1, dtype="category"), None, "True against False"),
        (pl.Series(Y == 1), 1, "True against False"),
        (2 * Y - 1, None, "1 against -1"),
        (1 - Y, 0, "0 against 1"),
        (Y + 1, np.int64(2), "2 against 1"),
        (Y + 2**60, 2**60 + 1, f"{2**60 + 1} against {2**60}"),
        (np.array(WORDS, "S"), b"yes", "b'yes' against b'no'"),
        ([1] * 6 + ["1"] * 4, "1", "'1' against 1"),
    ],
)
def test_labels(y, given, printed):
    report = binary_report(y, RANKS, 5, pos_label=given)
    assert report.confusion_matrix.tolist() == MATRIX
    assert f"pos_label={printed}," in report.title


@pytest.mark.parametrize(
    "gappy",
    [
        [0, 1, None, 1],
        [0, 1, np.nan, 1],
        [0, 0, np.nan, 0],
        [0, 1, pd.NA, 1],
        np.ma.array([0, 1, 0, 1], mask=[0, 0, 1, 0]),
        *(
            pd.Series([0, 1, None, 1], dtype=t)
            for t in ["Int64", "boolean", "category", "int8[pyarrow]"]
        ),
        pl.Series([0, 1, None, 1]),
        pl.Series([False, True, None, True]),
        pa.array([0.0, 1.0, None, 1.0]),
    ],
)
def test_a_gap_is_an_error_unless_its_row_has_no_weight(gappy):
    whole = [0, 1, 0, 1]
    cases = {
        "y": (gappy, whole),
        "score": (whole, gappy),
        "sample_weight": (whole, whole, 1, gappy),
    }
    for name, arguments in cases.items():
        with pytest.raises(ValueError, match=rf"^{name} has a missing .*first at row 2"):
            binary_report(*arguments)
    with pytest.raises(ValueError, match="first at row 2"):
        binary_report(gappy, whole, sample_weight=[0, 1, 1, 1])
    assert binary_report(gappy, gappy, sample_weight=[1, 1, 0, 1]).accuracy == 1


def test_a_row_of_weight_zero_is_absent():
    y, score, weights = [*Y, 7, 0], [*RANKS / 10, 99, 0.55], [*RANKS, 0, 0]
    for judge in (binary_report, threshold_table, best_threshold):
        assert str(judge(y, score, sample_weight=weights)) == str(
            judge(Y, RANKS / 10, sample_weight=RANKS)
        )
    assert str(compare_auc(y, score, y, weights)) == str(compare_auc(Y, RANKS, Y, RANKS))


def test_an_absent_class_must_be_known_from_somewhere():
    declared = pd.Series(pd.Categorical(["no", "no"], ["no", "yes"]))
    for y, label in ((declared, "yes"), ([0, 0], None), ([1, 1], 0), ([-1, -1], 1)):
        assert binary_report(y, [0, 1], pos_label=label).confusion_matrix.tolist() == [
            [1, 1],
            [0, 0],
        ]
    assert binary_report(["no", "yes"], [1, 1], 0.5, [1, 0], "yes").fp == 1
    assert binary_report(["yes", "yes"], [1, 1], pos_label="yes").tp == 2
    with pytest.raises(ValueError, match=r"pos_label='yes' is not in y, which holds 'Yes'"):
        binary_report(["Yes", "Yes"], [0, 1], pos_label="yes")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": np.ones((10, 2))}, r"score has two columns.*proba\[:, 1\]"),
        ({"score": pl.DataFrame({"a": RANKS, "b": RANKS})}, "score has two columns"),
        ({"score": np.ones((10, 3))}, r"score must have one value for each row.*\(10, 3\)"),
        ({"score": scipy.sparse.csr_array(RANKS[:, None])}, "sparse score"),
        ({"score": None}, "is a NoneType"),
        ({"score": RANKS[:9]}, "y has 10 rows, but score has 9"),
        ({"score": RANKS * 1j}, "must hold numbers"),
        ({"score": RANKS.astype("M8[D]")}, "must hold numbers"),
        ({"score": RANKS + 2**60}, "equal as float64"),
        ({"score": [2**70 + int(rank) for rank in RANKS]}, "equal as float64"),
        ({"y": RANKS}, r"y must have two labels, but has 8: 1, 2, 3, 4, 6, \.\.\."),
        ({"y": [*WORDS[:9], "Yes"]}, "but has 3: 'Yes', 'no', 'yes'"),
        ({"y": Y + 1}, "y holds 1 and 2.*Pass pos_label"),
        ({"y": Y - 1}, "y holds -1 and 0.*Pass pos_label"),
        ({"y": [], "score": []}, "y is empty"),
        ({"y": pd.Series([[0]] * 10)}, "one plain value"),
        ({"pos_label": "1"}, "pos_label='1' is not in y, which holds 0 and 1"),
        ({"pos_label": [1]}, "pos_label must be one of the labels"),
        ({"sample_weight": -RANKS}, "negative value"),
        ({"sample_weight": 0 * RANKS}, "Every sample_weight is zero"),
        ({"sample_weight": np.inf * RANKS}, "contains infinity"),
        ({"sample_weight": 1e307 * RANKS}, "finite sum"),
        ({"sample_weight": [1, 2]}, "y has 10 rows, but sample_weight has 2"),
        ({"n_jobs": 0}, "'n_jobs' parameter"),
    ],
)
def test_bad_input(changes, message):
    for judge in (binary_report, threshold_table, best_threshold):
        with pytest.raises(ValueError, match=message):
            judge(**{"y": Y, "score": RANKS} | changes)


def test_bad_settings():
    for name, value in (("threshold", np.nan), ("threshold", [0.5]), ("coverage", 95)):
        with pytest.raises(ValueError, match=f"'{name}' parameter of binary_report"):
            binary_report(Y, RANKS, **{name: value})
    for thresholds in ([], [np.nan], [[0.5]], ["a"]):
        with pytest.raises(ValueError, match="thresholds must be a flat list"):
            threshold_table(Y, RANKS, thresholds)
    with pytest.raises(ValueError, match="score_b has two columns"):
        compare_auc(Y, RANKS, np.ones((10, 2)))


class Echo(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("kind", [float, np.float64, np.float32])
def test_a_threshold_cuts_as_in_fixed_threshold_classifier(dtype, kind):
    score, thresholds = (RANKS / 10).astype(dtype), [kind(rank / 10) for rank in range(11)]
    thresholds.append(best_threshold(Y, score, "accuracy").threshold)
    models = (FixedThresholdClassifier(Echo(), threshold=each) for each in thresholds)
    expected = [model.fit(score[:, None], Y).predict(score[:, None]).mean() for model in models]
    assert [binary_report(Y, score, each).positive_rate for each in thresholds] == expected
    assert threshold_table(Y, score, thresholds).positive_rate.tolist() == expected
    assert best_threshold(Y, score, "accuracy").positive_rate == expected[-1]
    array = np.array(thresholds)
    expected = [(score >= each).mean() for each in array]
    assert threshold_table(Y, score, array).positive_rate.tolist() == expected
