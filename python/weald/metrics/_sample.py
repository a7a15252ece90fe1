"""Labels, scores and weights as people have them, as the buffers that the engine borrows."""

import sys
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .. import _params
from .._input import Array
from .._input.column import TEMPORAL, encode, is_missing
from .._input.frames import as_frame
from .._input.table import as_array
from .._input.targets import read_weights
from .._threads import thread_count

RULES: _params.Rules = {"n_jobs": _params.COMMON["n_jobs"]}
NUMBER = _params.real("[-inf, inf]")

_EXACT_INTEGERS = 2**53
#: The engine keeps fewer rows than this on one thread, so the cores need no counting.
_FEWEST_SHARED = 2**14


class Sample(NamedTuple):
    """The rows that have weight."""

    #: 1 where the label is `pos_label`.
    positive: Array
    scores: Array
    weights: Array | None
    pos_label: Any
    #: None if it is not known.
    neg_label: Any
    #: The scores' type as they were given, which decides how NumPy compares them with a threshold.
    dtype: np.dtype[Any]
    threads: int
    #: The number of rows that were given, and the places of those with weight unless all have it.
    given: int
    kept: Array | None

    @property
    def buffers(self) -> tuple[Array, Array, Array | None]:
        return self.positive, self.scores, self.weights

    def other_scores(self, score: Any, name: str) -> Array:
        return _read_scores(score, name, self.given, self.kept)[0]

    def cut(self, threshold: Any) -> float:
        """What `score >= threshold` compares with. NumPy rounds a Python float to their type."""
        if self.dtype.kind != "f" or self.dtype.itemsize >= 8:
            return float(threshold)
        threshold = threshold if isinstance(threshold, np.generic) else float(threshold)
        with np.errstate(over="ignore"):
            return float(np.result_type(self.dtype, threshold).type(threshold))


def read_sample(
    y: Any, score: Any, sample_weight: Any, pos_label: Any, n_jobs: int | None, name: str = "score"
) -> Sample:
    labels = _open(y, "y")
    rows, weights, kept = len(labels.data), None, None
    if rows == 0:
        raise ValueError("y is empty. At least one row is needed.")
    if sample_weight is not None:
        if not isinstance(sample_weight, Real):
            sample_weight = _numbers(sample_weight, "sample_weight", rows, None)
        weights = np.ascontiguousarray(read_weights(sample_weight, rows))
        if weights.min() == 0:
            kept = np.flatnonzero(weights != 0)
            weights = weights[kept]
    scores, dtype = _read_scores(score, name, rows, kept)
    positive, pos_label, neg_label = _read_labels(labels, pos_label, kept)
    threads = 1 if rows < _FEWEST_SHARED else thread_count(n_jobs)
    return Sample(positive, scores, weights, pos_label, neg_label, dtype, threads, rows, kept)


class _Cells(NamedTuple):
    #: The cells, or indices into `values`, whose last entry is None for the index -1.
    data: Array
    values: list[Any] | None = None


def _open(data: Any, name: str) -> _Cells:
    if type(data) is not np.ndarray and (column := _from_library(data)) is not None:
        return column
    if scipy.sparse.issparse(data):
        raise ValueError(f"A sparse {name} is not supported. Pass {name}.toarray().")
    array = as_array(data, name)
    if array.ndim == 2 and array.shape[1] == 2 and name.startswith("score"):
        raise ValueError(
            f"{name} has two columns, as predict_proba gives. Pass that of the positive class: "
            "proba[:, 1] if pos_label is classes_[1], and proba[:, 0] if it is classes_[0]."
        )
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        got = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{name} must have one value for each row, but {got}. Pass one column.")
    array = array.reshape(-1)
    if array.dtype.kind not in "OT":
        return _Cells(array)
    cells = array.tolist()
    if set(map(type, cells)) <= {float, np.float64}:
        return _Cells(array.astype(np.float64))
    try:
        codes, values = encode(cells)
    except TypeError as error:
        raise ValueError(f"{name} must have one plain value for each row: {error}.") from None
    return _Cells(codes, [*values, None])


def _from_library(data: Any) -> _Cells | None:
    """Reads a pandas, Polars or Arrow column without making an object of each cell."""
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return None
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, arrow.Array | arrow.ChunkedArray):
        data = arrow.table({"": data})
    frame = as_frame(data.to_frame() if hasattr(type(data), "to_frame") else data)
    if frame is None or len(frame.series) != 1 or frame.rows == 0:
        return None
    try:
        column = frame.read(frame.series[0])
    except TypeError:
        return None
    if column.meaning in TEMPORAL:
        return None
    if column.values is None:
        return _Cells(column.data)
    values = list(map(bool, column.values)) if column.meaning == "boolean" else column.values
    return _Cells(column.data, [*values, None])


def _refuse_gaps(gaps: Array, name: str, kept: Array | None) -> None:
    if gaps.any():
        row = gaps.argmax() if kept is None else kept[gaps.argmax()]
        raise ValueError(
            f"{name} has a missing value or NaN (first at row {row}). Fill or drop those rows."
        )


def _numbers(data: Any, name: str, rows: int, kept: Array | None) -> Array:
    array, values = _open(data, name)
    if len(array) != rows:
        raise ValueError(f"y has {rows} rows, but {name} has {len(array)}. Give one for each row.")
    array = array if kept is None else array[kept]
    remedy = " Take them from predict_proba or decision_function." * name.startswith("score")
    if values is not None:
        values = [np.nan if is_missing(value) else value for value in values]
        for value in values:
            if not isinstance(value, Real | Decimal | np.bool_):
                raise ValueError(f"{name} must hold numbers, but has {value!r}.{remedy}")
        floats = np.array(values, np.float64)
        if np.nanmax(np.abs(floats), initial=0) >= _EXACT_INTEGERS:
            _refuse_merging(len(set(values) - {np.nan}), floats[floats == floats], name)
        array = floats[array]
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, but has the type {array.dtype}.{remedy}")
    if array.dtype.kind == "f" and np.isnan(array.min()):
        _refuse_gaps(np.isnan(array), name, kept)
    return array


def _refuse_merging(distinct: int, floats: Array, name: str) -> None:
    if len(np.unique(floats)) < distinct:
        raise ValueError(
            f"{name} has distinct values that are equal as float64. Subtract their least value, "
            "or pass their ranks."
        )


def _read_scores(data: Any, name: str, rows: int, kept: Array | None) -> tuple[Array, Any]:
    array = _numbers(data, name, rows, kept)
    kind, size = array.dtype.kind, array.dtype.itemsize
    scores = np.require(array, np.float32 if kind == "f" and size <= 4 else np.float64, ["C", "A"])
    is_huge = kind in "iu" and size == 8 and max(scores.max(), -scores.min()) >= _EXACT_INTEGERS
    if is_huge or size > 8:
        _refuse_merging(len(np.unique(array)), scores, name)
    return scores, array.dtype


def _read_labels(cells: _Cells, pos_label: Any, kept: Array | None) -> tuple[Array, Any, Any]:
    """Whether each row is positive, and the positive and the negative label."""
    data, values = cells.data if kept is None else cells.data[kept], cells.values
    if values is not None:
        # Equal values may have several codes, as in the chunks of an Arrow column.
        codes, values = encode([None if is_missing(value) else value for value in values])
        if len(values) < len(codes):
            data = codes[data]
        if data.min() < 0 or len(values) < len(codes):
            _refuse_gaps((data < 0) | (data == values.index(None)), "y", kept)

    is_first = data == data[0]
    other = int(is_first.argmin())
    places = [0] if is_first[other] else [0, other]
    is_last = data == data[other]
    if len(places) == 2 and np.count_nonzero(is_first) + np.count_nonzero(is_last) < len(data):
        _refuse_gaps(data != data, "y", kept)
        distinct = np.unique(data).tolist()
        listed = ", ".join(repr(each if values is None else values[each]) for each in distinct[:5])
        raise ValueError(
            f"y must have two labels, but has {len(distinct)}: {listed}"
            f"{', ...' * (len(distinct) > 5)}. For one against the rest, pass y == label. "
            "Labels come first, and scores second."
        )
    found = [_plain(data[place] if values is None else values[data[place]]) for place in places]

    pos_label, neg_label = _orient(found, _plain(pos_label), cells)
    is_positive = is_first if found[0] == pos_label else is_last if len(found) == 2 else ~is_first
    return is_positive.view(np.uint8), pos_label, neg_label


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label


def _are_usual(labels: list[Any]) -> bool:
    return any(all(label in pair for label in labels) for pair in ((0, 1), (-1, 1)))


def _orient(found: list[Any], pos_label: Any, cells: _Cells) -> tuple[Any, Any]:
    """The positive and the negative label."""
    if np.ndim(pos_label) > 0 or (pos_label is not None and is_missing(pos_label)):
        raise ValueError(f"pos_label must be one of the labels in y. Got {pos_label!r} instead.")
    listed = " and ".join(map(repr, found))
    if pos_label is None:
        if not _are_usual(found):
            raise ValueError(
                f"y holds {listed}, so the positive class is not evident. Pass pos_label: the "
                "label that high scores stand for."
            )
        pos_label = True if isinstance(found[0], bool) else 1
    others = [label for label in found if label != pos_label]
    if len(others) < len(found):
        # With one class, 1 may be paired with 0 or with -1, so the other label stays unknown.
        return next(label for label in found if label == pos_label), next(iter(others), None)
    # A class may be absent, but its label must be known from somewhere, or else it is a slip.
    known = np.unique(cells.data).tolist() if cells.values is None else cells.values
    is_usual = _are_usual([*found, pos_label])
    if len(found) == 2 or not (is_usual or pos_label in [k for k in known if not is_missing(k)]):
        remedy = (
            "Pass one of these." if len(found) == 2 else "If no row is positive, pass y == label."
        )
        raise ValueError(f"pos_label={pos_label!r} is not in y, which holds {listed}. {remedy}")
    return pos_label, found[0]
