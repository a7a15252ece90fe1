"""Text and category columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def stump(subject, **params):
    known = subject.kind().get_params()
    return subject.exact(**{k: 1 for k in ("max_depth", "max_iter") if k in known}, **params)


def test_one_split_takes_any_subset_of_levels(subject, rng):
    levels = rng.choice(list("abcdefghijkl"), 600)
    flags = np.isin(levels, list("adefk"))
    if "Extra" in subject.kind.__name__:
        assert subject.learns(column(levels), flags)
        return
    output = subject.output(stump(subject).fit(column(levels), flags.astype(int)), column(levels))
    assert output[flags].min() > output[~flags].max()


def test_ordered_categories_split_in_their_order(subject):
    order = ["low", "medium", "high", "extreme"]
    values = np.repeat(order, [50, 40, 30, 20]).tolist()
    codes = np.array([order.index(value) for value in values])
    signal = codes % 2 + 0.1 * codes
    frames = [
        column(values, pd.CategoricalDtype(order, ordered=True)),
        pl.DataFrame({"c": pl.Series(values, dtype=pl.Enum(order))}),
        pa.table({"c": pa.DictionaryArray.from_arrays(codes, order, ordered=True)}),
    ]
    expected = subject.answers(column(codes), signal)
    for frame in frames:
        model = subject.fit(frame, signal)
        assert list(model.feature_types_) == ["ordered"]
        assert_array_equal(subject.output(model, column(values)), expected)


def test_levels_match_by_value(subject):
    X = column(list("abc") * 40, "category")
    model = subject.fit(X, [0, 0, 1] * 40)
    whole = subject.output(model, X)
    assert whole[2] > whole[0]
    assert subject.output(model, column(["c"], "category"))[0] == whole[2]
    assert subject.output(model, column(["c"], pd.CategoricalDtype(list("zcba"))))[0] == whole[2]


@pytest.mark.parametrize(("levels", "alone"), [(["f", "r", "4"], 4), (["01", "02", "07"], 7.0)])
def test_a_level_read_alone_as_a_number_still_matches(subject, levels, alone):
    model = subject.fit(column(levels * 40), [0, 0, 1] * 40)
    assert list(model.feature_types_) == ["categorical"]
    assert subject.output(model, column([alone])) == subject.output(model, column(levels[2:]))


@pytest.mark.parametrize("declared", [[1], ["b"], [False, True], np.array([1])])
def test_categorical_features_names_further_columns(subject, rng, declared):
    X = pd.DataFrame({"a": rng.choice(["x", "y"], 300), "b": rng.integers(0, 6, 300)})
    signal = X["b"] % 2
    model = subject.fit(X, signal, categorical_features=declared)
    assert list(model.feature_types_) == ["categorical"] * 2
    expected = subject.answers(X.astype("category"), signal, categorical_features=None)
    assert_array_equal(subject.output(model, X.astype({"b": float})), expected)


@pytest.mark.parametrize("declared", [[2], [-1], ["z"], [True], [0.5]])
def test_a_bad_categorical_features_is_named(subject, declared):
    with pytest.raises(ValueError, match="categorical_features"):
        subject.fit(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), [0, 1], categorical_features=declared)


def test_sparse_columns_can_be_declared(subject, rng):
    X = rng.integers(0, 6, (400, 3)) * (rng.random((400, 3)) < 0.6)
    answers = [
        subject.answers(table, X[:, 1] % 2 + X[:, 0], categorical_features=[1])
        for table in (X, scipy.sparse.csr_array(X))
    ]
    assert_array_equal(*answers)


@pytest.mark.parametrize("dtype", ["int64", "Int64"])
def test_huge_integer_codes_stay_distinct(subject, dtype):
    codes = [2**60, 2**60 + 1, 2**60 + 2, None if dtype == "Int64" else 0]
    assert subject.learns(column(codes * 30, dtype), [0, 1, 0, 0] * 30, categorical_features=["c"])


def test_unseen_levels_count_as_missing_with_one_warning(subject, rng):
    X = rng.integers(0, 4, (300, 1)).astype(float)
    X[:60] = np.nan
    model = subject.fit(X, np.nan_to_num(X[:, 0], nan=9), categorical_features=[0])
    with pytest.warns(UserWarning, match="Column 0 has levels unseen.*-1, 70000") as caught:
        unseen = subject.output(model, [[-1], [70000], [-1]])
    assert len(caught) == 1
    assert_array_equal(unseen, subject.output(model, [[np.nan]] * 3))


def test_thousands_of_levels_work(subject, rng):
    codes, effects = rng.integers(0, 3000, 40_000), rng.random(3000) < 0.5
    X, y = column([f"L{code}" for code in codes]), effects[codes].astype(int)
    model = subject.make().fit(X[:36_000], y[:36_000])
    assert np.mean((subject.output(model, X[36_000:]) > 0.5) == y[36_000:]) > 0.98


@pytest.mark.filterwarnings("ignore:.*unseen in training")
@pytest.mark.parametrize("levels", [5, 40, 1000, 10**12])
def test_random_levels_and_ids_cost_under_three_percent(subject, rng, levels):
    X = pd.DataFrame(rng.normal(size=(12_000, 5)), columns=list("abcde"))
    y = subject.target(X["a"] + X["b"] * X["c"] + 0.5 * rng.normal(size=12_000))
    noisy = X.assign(noise=[f"L{level}" for level in rng.integers(0, levels, 12_000)])

    # The more a model varies with its seed, the more seeds it takes to see 3%.
    varied = {"ExtraTreeClassifier": 200, "ExtraTreeRegressor": 60, "AdaBoostRegressor": 30}
    varied["RandomForestClassifier"] = 16
    seeds = range(varied.get(subject.name, 10 if "Extra" in subject.name else 4))

    params = {}
    if "BART" in subject.name:
        seeds, params = [0], {"n_estimators": 200, "n_burn": 300, "n_draws": 300}

    def loss(X):
        models = [
            subject.make(random_state=seed, **params).fit(X[:3000], y[:3000]) for seed in seeds
        ]
        return np.mean([(subject.output(model, X[3000:]) - y[3000:]) ** 2 for model in models])

    assert loss(noisy) < 1.03 * loss(X)


@pytest.mark.parametrize("levels", [2, 5, 12])
def test_a_few_random_levels_cost_little_where_all_columns_are_discrete(subject, rng, levels):
    losses = np.zeros(2)
    for seed in range(12):
        X = pd.DataFrame(rng.integers(0, 4, (2000, 3)), columns=list("abc"))
        y = subject.target(X["a"] + X["b"] * (X["c"] > 1) + 1.5 * rng.normal(size=2000))
        noisy = X.assign(noise=pd.Categorical(rng.integers(0, levels, 2000)))
        for side, table in enumerate([X, noisy]):
            model = subject.make(random_state=seed).fit(table[:1000], y[:1000])
            losses[side] += np.mean((subject.output(model, table[1000:]) - y[1000:]) ** 2)
    assert losses[1] < 1.03 * losses[0]


@pytest.mark.parametrize(("columns", "levels"), [(2, 2), (2, 4), (3, 2)])
def test_levels_that_matter_only_together_are_learned(subject, rng, columns, levels):
    if subject.name.startswith(("AdaBoost", "BART")):
        pytest.skip("its trees are too shallow")
    codes = rng.integers(0, levels, (1000, columns))
    assert subject.learns(pd.DataFrame(codes).astype("category"), codes.sum(axis=1) % 2)


@pytest.mark.parametrize("columns", [6, 18, 70])
def test_a_pair_of_flags_is_found_among_others(subject, rng, columns):
    if "AdaBoost" in subject.name:
        pytest.skip("its trees are too shallow")
    codes = rng.integers(0, 2, (1500, columns))
    y, X = codes[:, 1] ^ codes[:, 5], pd.DataFrame(codes)
    as_levels, as_numbers = (
        np.mean((subject.output(subject.make().fit(table, y), table) - y) ** 2)
        for table in (X.astype("category"), X)
    )
    assert as_levels < as_numbers + 0.05


def test_a_few_levels_seen_once_are_kept_apart(subject):
    assert subject.learns(column(list("abcde")), [0, 1, 0, 1, 1])


def test_text_that_is_all_numbers_is_read_as_numbers(subject, table):
    X, signal = table
    X[::9, 0] = np.nan
    text = pd.DataFrame(X).map(lambda value: "" if np.isnan(value) else f" {value!r}")
    model = subject.fit(text, signal)
    assert set(model.feature_types_) == {"numeric"}
    assert_array_equal(subject.output(model, text), subject.answers(X, signal))


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        ([f"{i},5" for i in range(60)], "'0,5'"),
        ([f"{i}%" for i in range(60)], "'0%'"),
        ([f"${i},200.50" for i in range(1, 61)], r"'\$1,200.50'"),
        ([*map(str, range(59)), "n/a"], "'n/a'"),
        ([*range(59), "?"], r"'\?'"),
        ([*(f"{i}.5" for i in range(59)), "007"], "'007'"),
        ([f"{1 + i % 28}/{1 + i // 28}/2020" for i in range(60)], "'1/1/2020'"),
    ],
)
def test_ambiguous_text_is_an_error_with_both_remedies(subject, values, odd):
    X, signal = column(values, object), np.arange(60) % 3 == 0
    with pytest.raises(ValueError, match=f"Column 'c'.*{odd}.*convert.*categorical_features"):
        subject.fit(X, signal)
    for model in (
        subject.fit(X, signal, categorical_features=["c"]),
        subject.fit(X.astype("category"), signal),
    ):
        assert list(model.feature_types_) == ["categorical"]


def test_category_dtypes_are_never_parsed(subject):
    model = subject.fit(column(["1", "2", "10"] * 9, "category"), range(27))
    assert list(model.feature_types_) == ["categorical"]
