"""pandas, Polars and PyArrow tables, and how a later table is matched to the fitted one."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture
def mixed(rng):
    n = 400
    gaps = lambda values: pd.Series(values).mask(rng.random(n) < 0.1)  # noqa: E731
    X = pd.DataFrame(
        {
            "size": gaps(rng.normal(size=n)),
            "count": gaps(rng.integers(0, 9, n)).astype("Int64"),
            "flag": gaps(rng.random(n) < 0.5).astype("boolean"),
            "colour": gaps(rng.choice(["red", "green", "blue", "grey"], n)),
            "day": gaps(
                pd.to_datetime("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n), "D")
            ),
            "wait": gaps(pd.to_timedelta(rng.integers(0, 99, n), "s")),
        }
    )
    effects = [
        X["size"] > 0,
        X["count"] > 4,
        X["flag"],
        X["colour"].isin(["red", "blue"]),
        X["day"] > "2020-02-15",
        X["wait"] > "50s",
    ]
    return X, sum(effect.fillna(False).to_numpy(float) for effect in effects)


def test_every_kind_of_frame_gives_the_same_model(subject, mixed):
    X, signal = mixed
    model = subject.fit(X, signal)
    expected = subject.output(model, X)
    types = ["numeric", "numeric", "boolean", "categorical", "datetime", "timedelta"]
    assert list(model.feature_types_) == types
    assert list(model.feature_names_in_) == list(X)
    arrow = pa.Table.from_pandas(X)
    frames = [
        X.astype(object),
        X.convert_dtypes(),
        X.convert_dtypes(dtype_backend="pyarrow"),
        X.astype({"colour": "category", "day": "M8[s]", "wait": "m8[ns]"}),
        X.assign(day=X["day"].dt.to_period("D").astype(object)),
        X.assign(day=X["day"].dt.date),
        X.assign(day=X["day"].dt.to_period("D")),
        arrow,
        arrow.combine_chunks().to_batches()[0],
        pa.concat_tables([arrow[:150], arrow[150:]]),
        pa.concat_tables([pa.table(p.astype({"colour": "category"})) for p in (X[:2], X[2:])]),
        pl.from_arrow(arrow),
        pl.from_arrow(arrow).cast({"colour": pl.Categorical, "day": pl.Date}),
    ]
    for index, frame in enumerate(frames):
        assert_array_equal(subject.answers(frame, signal), expected, err_msg=f"fit {index}")
        assert_array_equal(subject.output(model, frame), expected, err_msg=f"predict {index}")


@pytest.mark.parametrize(
    "values",
    [
        [dt.time(hour, 30) for hour in range(20)],
        [Decimal(number) / 10 for number in range(20)],
        [dt.datetime(2020, 1, 1, 0, 0, 0, microsecond) for microsecond in range(20)],
        [dt.date(1500 + 50 * step, 1, 1) for step in range(20)],
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_times_and_decimals_are_ordered(subject, frame, values):
    assert subject.learns(frame({"x": values}), np.arange(20) > 12)


def test_columns_match_by_name(subject, table):
    X, signal = table
    for labels in (list("abcd"), [2019, 2020, 2021, "total"], [0, 1, 2, 3]):
        frame = pd.DataFrame(X, columns=labels)
        model = subject.fit(frame, signal)
        assert_array_equal(subject.output(model, frame[labels[::-1]]), subject.output(model, frame))


def test_missing_extra_and_duplicate_columns_are_named(subject, table):
    X, signal = table
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = subject.fit(frame, signal)
    with pytest.raises(ValueError, match="missing columns: 'c'"):
        model.predict(frame.drop(columns="c"))
    with pytest.raises(ValueError, match="unseen in fit: 'e'"):
        model.predict(frame.assign(e=1))
    for call in (model.predict, lambda X: subject.fit(X, signal)):
        with pytest.raises(ValueError, match="duplicate columns: 'a'"):
            call(frame[list("abcda")])
    with pytest.warns(UserWarning, match="matched by position"):
        assert_array_equal(model.predict(X), model.predict(frame))


def test_each_row_scores_the_same_read_alone_from_a_file(subject, mixed):
    X, signal = mixed
    X = X.drop(columns="wait").astype({"colour": "category"})
    model = subject.fit(X, signal)
    whole = subject.output(model, X)
    for row in range(30):
        text = X[row : row + 1].to_csv(index=False)
        for alone in (pd.read_csv(io.StringIO(text)), pl.read_csv(io.StringIO(text))):
            assert subject.output(model, alone)[0] == whole[row]


def test_a_batch_may_have_other_dtypes(subject, mixed):
    X, signal = mixed
    model = subject.fit(X, signal)
    empty = subject.output(model, X.iloc[:0].reindex([0]))
    for gap in (None, np.nan, pd.NA, pd.NaT):
        assert subject.output(model, pd.DataFrame({name: [gap] for name in X})) == empty
    assert subject.output(model, pl.DataFrame({name: [None] for name in X})) == empty
    assert subject.output(model, pa.table({name: [None] for name in X.columns})) == empty
    batch = X.dropna()[:9]
    retyped = batch.astype({"size": str, "count": "category", "flag": int})
    assert_array_equal(subject.output(model, retyped), subject.output(model, batch))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "large"}, "'size' held numbers.*'large'"),
        ({"day": "soon"}, "'day' held datetime.*'soon'"),
        ({"day": 18000}, "'day' held datetime.*numeric"),
        ({"size": pd.Timestamp("2020")}, "'size' held numeric or text.*datetime"),
    ],
)
def test_a_value_that_cannot_be_converted_is_named(subject, mixed, change, message):
    X, signal = mixed
    with pytest.raises(ValueError, match=message):
        subject.fit(X, signal).predict(X[:3].assign(**change))


def test_time_zones_are_compared_as_instants(subject):
    naive = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=48, freq="h")})
    zoned = naive.assign(t=naive["t"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    model = subject.fit(zoned, range(48))
    expected = subject.answers(naive, range(48))
    for frame in (
        zoned,
        zoned.astype(object),
        zoned.astype(str),
        pa.table(zoned),
        pl.from_pandas(zoned),
    ):
        assert_array_equal(subject.output(model, frame), expected)
    with pytest.warns(UserWarning, match="'t' has a time zone in only one"):
        model.predict(naive)


def test_arrow_chunks_may_have_any_dictionaries(subject):
    words = [[f"{chunk}{i}" for i in range(100)] * 3 + [None] for chunk in "ab"]
    chunks = [
        pa.array(w).dictionary_encode("encode").cast(pa.dictionary(pa.int8(), pa.string()))
        for w in words
    ]
    signal = np.r_[np.arange(301) % 2, np.arange(301) % 4]
    expected = subject.answers(pd.DataFrame({"c": words[0] + words[1]}), signal)
    assert_array_equal(subject.answers(pa.table({"c": pa.chunked_array(chunks)}), signal), expected)


def test_a_label_that_has_moved_is_not_matched_by_position(subject, table):
    model = subject.fit(pd.DataFrame(table[0]), table[1])
    with pytest.raises(ValueError, match=r"missing columns: 3.*unseen in fit: 5"):
        model.predict(pd.DataFrame(table[0], columns=[5, 0, 1, 2]))
