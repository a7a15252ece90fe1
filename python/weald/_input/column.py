"""One column of a table: numbers, or codes into a list of distinct values."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import fewer_objects

Array = NDArray[Any]

TEMPORAL = ("datetime", "timedelta", "time")
_MICROSECOND = np.timedelta64(1, "us")
_MEANINGS: list[tuple[Any, str]] = [
    (str | bytes, "text"),
    (bool | np.bool_, "boolean"),
    (dt.date | np.datetime64, "datetime"),
    (dt.timedelta | np.timedelta64, "timedelta"),
    (dt.time, "time"),
    (Real | Decimal, "numeric"),
]


class Column(NamedTuple):
    #: Numbers with NaN for missing, or indices into `values` with -1 for missing.
    data: Array
    values: list[Any] | None = None
    #: With values: "text", "category" or "ordered".
    coding: str = ""
    #: "numeric", "boolean" or one of `TEMPORAL`, which are counted in microseconds.
    meaning: str = "numeric"
    #: Whether its dates have a time zone.
    zoned: bool = False

    def is_empty(self) -> bool:
        return bool((np.isnan(self.data) if self.values is None else self.data < 0).all())


def readable(array: Array) -> Array:
    """The array itself, unless its numbers are in a form that the engine does not read."""
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Use the real and imaginary parts as columns.")
    if array.dtype.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def from_array(array: Array) -> Column:
    kind = array.dtype.kind
    if kind in "biufc":
        return Column(readable(array), meaning="boolean" if kind == "b" else "numeric")
    if kind in "mM":
        return Column(_microseconds(array), meaning="datetime" if kind == "M" else "timedelta")
    places, cells = fewer_objects(array.tolist())
    kinds = set(map(type, cells))
    if kinds <= {float, np.float64, np.float32, type(None)}:
        return Column(array.astype(np.float64))
    for cell_type in kinds:
        if _meaning(cell_type) is None:
            raise _unreadable(cell_type)
    codes, values = encode(cells)
    return from_codes(codes[places], values, "text")


def encode(cells: list[Any]) -> tuple[Array, list[Any]]:
    """Each cell's index among the distinct ones, and those in order of appearance."""
    index = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)), list(index)


def is_missing(value: Any) -> bool:
    return _meaning(type(value)) == "missing" or bool(value != value)


def from_codes(codes: Array, values: list[Any], coding: str) -> Column:
    """`values` are Python objects of any kind, and may include markers of a missing value."""
    kinds = set(map(type, values))
    if not kinds <= {str}:
        markers = {kind for kind in kinds if _meaning(kind) == "missing"}
        present = [type(value) not in markers and bool(value == value) for value in values]
        if not all(present):
            kept = np.array(present)
            codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]
            values = list(compress(values, present))
            kinds = set(map(type, values))
    if kinds <= {str}:
        return Column(codes, values, coding)
    meanings = {kind: _meaning(kind) for kind in kinds}
    distinct = set(meanings.values())
    meaning = distinct.pop() if len(distinct) == 1 else None
    if meaning in TEMPORAL:
        if coding == "text":
            return from_times(codes, values, meaning)
        each = from_times(np.arange(len(values)), values, meaning)
        return each._replace(data=codes, values=each.data.tolist(), coding=coding)
    for kind, kind_meaning in meanings.items():
        if coding == "text" and kind_meaning is None:
            raise _unreadable(kind)
    levels = [_level(value) for value in values]
    return Column(codes, levels, coding, "boolean" if meaning == "boolean" else "numeric")


def from_times(codes: Array, values: Sequence[Any], meaning: str) -> Column:
    """Dates count from 1970 in UTC, and times from midnight. Text must be in ISO 8601."""
    kind: Any = dt.time if meaning == "time" else dt.datetime
    if meaning != "timedelta":
        values = [
            kind.fromisoformat(value) if isinstance(value, str) else value for value in values
        ]
    if meaning == "time":
        numbers = [((t.hour * 60 + t.minute) * 60 + t.second) * 1e6 + t.microsecond for t in values]
    else:
        convert = _moment if meaning == "datetime" else _span
        numbers = _microseconds(np.array([convert(value) for value in values])).tolist()
    zoned = meaning == "datetime" and any(getattr(value, "tzinfo", None) for value in values)
    return Column(np.append(numbers, np.nan)[codes], meaning=meaning, zoned=zoned)


def decoded(column: Column) -> Array:
    """A column's values as a user would write them. NaN or NaT is missing."""
    data = column.data
    if column.values is not None:
        has_gaps = bool((data < 0).any())
        is_plain = not has_gaps and len(set(map(type, column.values))) == 1
        is_plain = is_plain and not isinstance(column.values[0], str)
        kind = float if column.meaning in TEMPORAL else None if is_plain else object
        data = np.array(column.values + [np.nan] * has_gaps, kind)[data]
    if column.meaning == "boolean" and not (data != data).any():
        return data.astype(bool)
    if column.meaning not in TEMPORAL:
        return data
    times = np.round(data).astype("m8[us]" if column.meaning == "timedelta" else "M8[us]")
    if column.meaning != "time":
        return times
    distinct, places = np.unique(times, return_inverse=True)
    return np.array([each.time() if each else np.nan for each in distinct.tolist()], object)[places]


def _moment(value: Any) -> Any:
    value = getattr(value, "start_time", value)  # A pandas period
    if hasattr(value, "to_datetime64"):  # pandas keeps nanoseconds
        return value.to_datetime64()
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def _span(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError(f"{value!r} is not a duration")
    return value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)


def _microseconds(array: Array) -> Array:
    """The same instant gives the same float in every unit."""
    whole = array.astype(f"{array.dtype.kind}8[us]")
    result: Array = whole.astype(np.int64) + (array - whole) / _MICROSECOND
    return result


def _meaning(kind: type) -> str | None:
    if kind.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return "missing"
    if kind.__name__ == "Period":
        return "datetime"
    return next((meaning for bases, meaning in _MEANINGS if issubclass(kind, bases)), None)


def _level(value: Any) -> int | float | str:
    if isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str) else str(value)


def _unreadable(kind: type) -> TypeError:
    return TypeError(
        f"each argument must be a string, a date or a real number, not {kind.__name__!r}. "
        "Convert those cells or drop the column."
    )
