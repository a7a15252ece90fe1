"""Columns out of pandas, Polars and PyArrow tables. None of these is imported unless in use."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .column import Array, Column, from_array, from_codes

#: Past this, float64 rounds integers, and distinct codes would merge.
_EXACT_INTEGERS = 2**53
#: pandas takes longer to hand over a column than to copy this many of its values.
_FEW_ROWS = 1024


class Frame(NamedTuple):
    labels: list[Any]
    series: list[Any]
    read: Callable[[Any], Column]
    rows: int


def as_frame(X: Any) -> Frame | None:
    if _is(X, "pandas", "DataFrame"):
        return Frame(X.columns.tolist(), [series for _, series in X.items()], _from_pandas, len(X))
    if _is(X, "polars", "DataFrame"):
        return Frame(X.columns, X.get_columns(), _from_polars, len(X))
    if _is(X, "pyarrow", "Table") or _is(X, "pyarrow", "RecordBatch"):
        return Frame(X.column_names, X.columns, _from_arrow, len(X))
    if _is(X, "polars", "LazyFrame"):
        raise TypeError("X is a LazyFrame. Call its collect() first.")
    return None


def as_grid(X: Any, labels: list[Any]) -> Array | None:
    """A few rows of a pandas frame as float64, if it has these columns and all are numbers."""
    if not _is(X, "pandas", "DataFrame") or not 0 < len(X) <= _FEW_ROWS:
        return None
    dtypes = X.dtypes.tolist()
    are_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    if not are_numbers or X.columns.tolist() != labels:
        return None
    grid: Array = X.to_numpy(np.float64)
    return grid


def _is(X: Any, module: str, name: str) -> bool:
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def _from_pandas(series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return from_array(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        coding = "ordered" if dtype.ordered else "category"
        return from_codes(series.array.codes, dtype.categories.tolist(), coding)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_array(series.dt.tz_convert(None).to_numpy())._replace(zoned=True)
    if isinstance(dtype, pd.PeriodDtype):
        return from_array(series.dt.to_timestamp().to_numpy())
    if dtype.kind in "biuf" and not series.hasnans:
        return from_array(series.to_numpy(dtype.numpy_dtype))
    if dtype.kind in "biuf":
        return _with_gaps(series.to_numpy(np.float64, na_value=np.nan), dtype.kind, series.tolist)
    codes, values = series.array.factorize()
    return from_codes(codes, values.tolist(), "text" if dtype.type is str else "category")


def _from_polars(series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1)
        return from_codes(codes.to_numpy(), dtype.categories.to_list(), "ordered")
    if dtype in (pl.String, pl.Categorical):
        text = series.cast(pl.String)
        values = text.drop_nulls().unique().sort()
        codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1)
        coding = "text" if dtype == pl.String else "category"
        return from_codes(codes.to_numpy(), values.to_list(), coding)
    if (dtype.is_integer() or dtype == pl.Boolean) and series.has_nulls():
        kind = "i" if dtype.is_integer() else "b"
        return _with_gaps(series.cast(pl.Float64).to_numpy(), kind, series.to_list)
    if dtype.is_nested() or dtype == pl.Null or str(dtype).endswith("Int128"):
        return _from_list(series.to_list())
    return from_array(series.to_numpy())._replace(zoned=bool(getattr(dtype, "time_zone", None)))


def _from_arrow(array: Any) -> Column:
    import pyarrow as pa

    types, dtype = pa.types, array.type
    is_text = types.is_string(dtype) or types.is_large_string(dtype) or dtype == pa.string_view()
    if is_text or types.is_dictionary(dtype):
        coding = "text" if is_text else "ordered" if dtype.ordered else "category"
        array = array.cast(pa.large_string()).dictionary_encode() if is_text else array
        if isinstance(array, pa.ChunkedArray) and coding != "category":
            array = array.combine_chunks()
        # Each chunk has its own dictionary. The engine merges equal levels.
        codes, values = [], list[Any]()
        for chunk in getattr(array, "chunks", [array]):
            own = chunk.indices.cast(pa.int32()).fill_null(-1).to_numpy()
            codes.append(np.where(own < 0, -1, own + len(values)))
            values += chunk.dictionary.to_pylist()
        return from_codes(np.concatenate(codes), values, coding)
    if (types.is_integer(dtype) or types.is_boolean(dtype)) and array.null_count:
        numbers = np.asarray(array.cast(pa.float64(), safe=False))
        return _with_gaps(numbers, "i" if types.is_integer(dtype) else "b", array.to_pylist)
    if types.is_primitive(dtype) and not types.is_time(dtype):
        return from_array(np.asarray(array))._replace(zoned=bool(getattr(dtype, "tz", None)))
    return _from_list(array.to_pylist())


def _from_list(cells: list[Any]) -> Column:
    return from_array(np.fromiter(cells, object, len(cells)))


def _with_gaps(numbers: Any, kind: str, exact: Callable[[], list[Any]]) -> Column:
    if kind in "iu" and (np.abs(numbers) >= _EXACT_INTEGERS).any():
        return _from_list(exact())
    return Column(numbers, meaning="boolean" if kind == "b" else "numeric")
