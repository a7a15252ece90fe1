"""Targets, labels and weights."""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight

from .._core import Agreement
from .column import Array, encode, is_missing
from .table import Table, as_array

NO_WEIGHT = "Every sample_weight is zero. At least one weight must be non-zero."


class Training(NamedTuple):
    table: Table
    #: One column for each output: float64 values, or uint32 indices of classes.
    y: Array
    #: For each output; empty in regression.
    n_classes: list[int]
    weights: Array | None
    categorical: list[int]
    #: For boosting: each row's starting raw scores.
    offset: Array | None = None
    #: For one partition of a table: the schema and the units of the whole.
    agreement: Agreement | None = None

    @property
    def n_present(self) -> int:
        """The rows of positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    def present_classes(self) -> Array:
        """The classes of a single output that have weight."""
        if self.weights is None:
            return np.arange(self.n_classes[0])
        return np.flatnonzero(np.bincount(self.y[:, 0], self.weights, self.n_classes[0]))

    def among(self, classes: Array) -> "Training":
        """With just these classes, renumbered. Rows of any other must have no weight."""
        if len(classes) == self.n_classes[0]:
            return self
        others = ~np.isin(self.y[:, 0], classes)
        if (others if self.weights is None else self.weights[others]).any():
            raise ValueError("y has a class that had no weight in training. Drop its rows.")
        numbers = np.searchsorted(classes, self.y).clip(0, len(classes) - 1)
        return self._replace(y=numbers.astype(np.uint32), n_classes=[len(classes)])


def read_columns(y: Any, rows: int, multi_output: bool, warn_of_column: bool) -> Array:
    """y with one column for each output."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if scipy.sparse.issparse(y):
        raise ValueError("A sparse y is not supported. Pass y.toarray().")
    array = as_array(y, "y")
    if isinstance(y, list) and array.dtype == object and not any(map(is_missing, array.flat)):
        array = np.asarray(y)  # As in scikit-learn, numbers listed beside text are text.
    is_column = array.ndim == 2 and array.shape[1] == 1
    if is_column and warn_of_column:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
            stacklevel=6,
        )
    if not (array.ndim == 1 or is_column or (multi_output and array.ndim == 2 and array.shape[1])):
        raise ValueError(f"y should be a 1d array, got an array of shape {array.shape} instead.")
    if len(array) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {rows} rows but "
            f"y has {len(array)}. Give one target for each row."
        )
    return array.reshape(rows, -1)


def finite_numbers(array: Array, name: str) -> Array:
    if array.dtype.kind in "cmM":
        what = "Complex data" if array.dtype.kind == "c" else "Dates and durations are"
        raise ValueError(f"{what} not supported in {name}. Convert it to real numbers.")
    if array.dtype == object:
        array = np.where(np.vectorize(is_missing, otypes=[bool])(array), np.nan, array)
    try:
        numbers = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        place = tuple(np.argwhere(~np.isfinite(numbers))[0])
        raise _not_finite(name, "NaN" if np.isnan(numbers[place]) else "infinity", place[0])
    return np.require(numbers, requirements="A")


def _not_finite(name: str, value: str, row: int) -> ValueError:
    return ValueError(
        f"Input {name} contains {value} (first at row {row}). Replace or drop those rows."
    )


def read_labels(y: Array, known: list[Array] | None) -> tuple[Array, list[Array]]:
    """Each row's class in each output, and each output's classes in order, unless `known`."""
    outputs = [_encode_labels(column) for column in y.T]
    if known is not None:
        if len(known) != len(outputs):
            raise ValueError(f"y has {len(outputs)} columns, but had {len(known)} in training.")
        outputs = [_among(*output, classes) for output, classes in zip(outputs, known, strict=True)]
    labels = np.stack([labels for labels, _ in outputs], axis=1, dtype=np.uint32, casting="unsafe")
    return labels, [classes for _, classes in outputs]


def _among(labels: Array, found: Array, known: Array) -> tuple[Array, Array]:
    number = {label: index for index, label in enumerate(known.tolist())}
    if new := [label for label in found.tolist() if label not in number]:
        raise ValueError(f"y contains previously unseen labels: {new[:5]}. Drop those rows.")
    return np.array([number[label] for label in found.tolist()])[labels], known


def read_offset(offset: Any, rows: int, outputs: int, name: str = "offset") -> Array | None:
    if offset is None:
        return None
    array = as_array(offset, name)
    if array.shape not in [(), (rows, outputs), *([(rows,)] if outputs == 1 else [])]:
        expected = (rows,) if outputs == 1 else (rows, outputs)
        raise ValueError(f"{name} has shape {array.shape}, but must have shape {expected}.")
    filled = np.broadcast_to(array.reshape(-1, 1) if array.ndim == 1 else array, (rows, outputs))
    return np.ascontiguousarray(finite_numbers(filled, name))


def _encode_labels(y: Array) -> tuple[Array, Array]:
    if y.dtype == object:
        codes, values = encode(y.tolist())
        gaps = np.array([is_missing(value) for value in values])[codes]
    else:
        gaps = y != y
    if gaps.any():
        raise _not_finite("y", "NaN", int(gaps.argmax()))
    if y.dtype == object:
        if all(isinstance(value, Real) for value in values) and np.array(values).dtype != object:
            return _encode_labels(np.array(values)[codes])
        order = sorted(range(len(values)), key=lambda i: (isinstance(values[i], str), values[i]))
        return np.argsort(order)[codes], np.fromiter((values[i] for i in order), object, len(order))
    if y.dtype.kind in "fc" and (fractional := finite_numbers(y, "y") % 1 != 0).any():
        raise ValueError(
            f"Unknown label type: continuous. y has {y[fractional][0]}, but a classifier needs "
            "classes. Use a regressor, or turn the labels into whole numbers or text."
        )
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < 2**16:
        seen = np.bincount(y) > 0
        return y if seen.all() else (np.cumsum(seen) - 1)[y], np.flatnonzero(seen).astype(y.dtype)
    classes = np.unique(y)
    return np.searchsorted(classes, y), classes


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    weights = read_some_weights(sample_weight, rows)
    if weights is not None and not weights.any():
        raise ValueError(NO_WEIGHT)
    return weights


def read_some_weights(sample_weight: Any, rows: int) -> Array | None:
    """Those of a part of a table, which may all be 0."""
    if sample_weight is None:
        return None
    array = as_array(sample_weight, "sample_weight")
    if array.shape not in ((), (rows,)):
        raise ValueError(
            f"sample_weight has shape {array.shape}, but X has {rows} rows. "
            "Give one weight for each row."
        )
    weights = finite_numbers(np.broadcast_to(array, rows), "sample_weight")
    if (weights < 0).any():
        row = (weights < 0).argmax()
        raise ValueError(
            f"sample_weight has the negative value {weights[row]} (first at row {row}). "
            "Use 0 to leave a row out."
        )
    return weights


def for_each_output(class_weight: Any, outputs: int) -> Any:
    if isinstance(class_weight, str) or (outputs == 1 and isinstance(class_weight, dict)):
        return [class_weight] * outputs
    if isinstance(class_weight, dict) or len(class_weight) != outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs: "
            f"give a list of {outputs} dicts."
        )
    return class_weight


def weigh_rows(by_class: list[Array], y: Array, weights: Array | None) -> Array:
    """Each row's weight times those of its classes in all outputs."""
    product: Array = np.prod([each[labels] for each, labels in zip(by_class, y.T, strict=True)], 0)
    return product if weights is None else weights * product


def weigh_classes(class_weight: Any, labels: Array, classes: Array, sizes: Array | None) -> Array:
    """Each class's weight. "balanced" evens out the classes' totals of `sizes`."""
    if isinstance(class_weight, str):
        totals = np.bincount(labels, sizes, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        by_class = np.divide(even, totals, out=np.zeros(len(classes)), where=totals > 0)
    else:
        by_class = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(by_class).all() and by_class.min() >= 0 and by_class.any()):
        raise ValueError(
            f"class_weight is {class_weight!r}, but weights must be finite, not negative and "
            "not all zero."
        )
    return np.asarray(by_class, dtype=np.float64)
