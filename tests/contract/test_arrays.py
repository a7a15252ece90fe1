"""Arrays, lists and sparse matrices."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

DTYPES = [
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "f2",
    "f4",
    "f8",
    "g",
    ">f8",
    ">i4",
    "O",
    "U3",
]


def test_every_numeric_dtype_gives_the_same_model(subject, rng):
    X = rng.integers(0, 100, size=(200, 3))
    signal = X[:, 0] + rng.normal(size=200)
    expected = subject.answers(X.astype(float), signal)
    for dtype in DTYPES:
        assert_array_equal(subject.answers(X.astype(dtype), signal), expected, err_msg=dtype)
    assert_array_equal(subject.answers(X.tolist(), signal), expected)


def test_any_view_gives_the_same_model_as_its_copy(subject, table, tmp_path):
    X, signal = table
    expected = subject.answers(X, signal)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    views = [
        np.asfortranarray(X),
        np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        unaligned,
    ]
    for view in views:
        assert_array_equal(subject.answers(view, signal), expected)


def test_strided_y_and_weights_are_read_correctly(subject, table, rng):
    X, signal = table
    both = np.column_stack([subject.target(signal), rng.integers(1, 4, 300)]).astype(np.float32)
    views, copies = (both[:, 0], both[:, 1]), (both[:, 0].copy(), both[:, 1].copy())
    outputs = [subject.output(subject.make().fit(X, *pair), X) for pair in (views, copies)]
    assert_array_equal(*outputs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_arrays_are_not_copied(subject, rng, dtype):
    X = np.asfortranarray(rng.normal(size=(600, 600)).astype(dtype))[::2]
    subject.fit(X[:50], X[:50, 0])
    tracemalloc.start()
    subject.answers(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("layout", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_sparse_gives_the_same_model_as_dense(subject, rng, layout):
    X = rng.normal(size=(600, 30)) * (rng.random((600, 30)) < np.linspace(0.01, 0.6, 30))
    X[rng.random(X.shape) < 0.005] = np.nan
    signal = np.nan_to_num(X) @ np.linspace(3, 0, 30)
    weights = rng.integers(0, 3, 600)
    sparse = getattr(scipy.sparse, layout)(X)
    expected = subject.answers(X, signal, weights)
    assert_array_equal(subject.answers(sparse, signal, weights), expected)
    assert_array_equal(subject.answers(sparse, signal, weights, on=X), expected)


def test_sparse_entries_may_be_repeated_unsorted_or_zero(subject, rng):
    indices = rng.integers(0, 40, 3000)
    data = rng.integers(-2, 3, 3000).astype(float)
    X = scipy.sparse.csr_matrix((data, indices, np.arange(0, 3001, 6)), shape=(500, 40))
    dense = X.toarray()
    signal = dense[:, :9].sum(axis=1)
    assert_array_equal(subject.answers(X, signal), subject.answers(dense, signal))
    assert_array_equal(X.indices, indices)


def test_sparse_is_never_densified(subject):
    rows = np.arange(40_000)
    X = scipy.sparse.csr_array((np.ones(40_000), (rows, rows % 2)), shape=(40_000, 400_000))
    assert subject.learns(X, rows % 2)


def test_a_corrupt_sparse_matrix_is_an_error(subject):
    X = scipy.sparse.csr_matrix(np.eye(4))
    X.indices[2] = 77
    with pytest.raises(ValueError, match="4 columns but an entry in column 77"):
        subject.fit(X, [0, 1, 0, 1])


def test_masked_cells_are_missing(subject, table):
    X, signal = table
    masked = np.ma.masked_greater(X, 1)
    assert_array_equal(
        subject.answers(masked, signal), subject.answers(masked.filled(np.nan), signal)
    )


def test_a_row_scores_the_same_alone_and_in_any_batch(subject, table):
    X, signal = table
    X[::7, 0] = np.nan
    model = subject.fit(X, signal)
    whole = subject.output(model, X)
    for size in (1, 5, 40):
        assert_array_equal(subject.output(model, X[:size]), whole[:size])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.empty((0, 3)), [], r"0 sample\(s\)"),
        (np.empty((2, 0)), [0, 1], r"0 feature\(s\)"),
        (np.ones(2), [0, 1], "Reshape your data"),
        (np.ones((2, 2, 2)), [0, 1], "Expected a 2D array"),
        (np.ones((3, 2)), [0, 1], "X has 3 rows but y has 2"),
        ([[1, 2], [3]], [0, 1], "same length"),
        (np.ones((2, 2), complex), [0, 1], "Complex data"),
    ],
)
def test_bad_shapes_are_errors(subject, X, y, message):
    with pytest.raises(ValueError, match=message):
        subject.make().fit(X, y)


def test_another_object_in_a_cell_is_a_type_error(subject):
    with pytest.raises(TypeError, match=r"Column 1 .*argument must be .* string.* number.*'dict'"):
        subject.fit(np.array([[1, 2], [3, {}]], dtype=object), [0, 1])


def test_a_failed_fit_leaves_the_model_as_it_was(subject, table):
    X, signal = table
    model = subject.fit(X, signal)
    before = subject.output(model, X)
    with pytest.raises(ValueError, match="look like numbers"):
        model.fit([[f"{i}%"] for i in range(300)], subject.target(signal))
    assert_array_equal(subject.output(model, X), before)
