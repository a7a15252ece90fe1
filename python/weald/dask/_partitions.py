"""X, y and the weights, partition by partition."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd

_NAMES = ("X", "y", "sample_weight")
_ALIGN = (
    "Take them from one Dask collection, or partition them alike. Pass a frame's columns as they "
    "are, because Dask may partition each one's .values or to_dask_array() in its own way."
)


class Partition(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any = None

    def check(self) -> None:
        for name, other in zip(_NAMES[1:], self[1:], strict=True):
            if other is None:
                continue
            if other.shape[0] != self.X.shape[0]:
                raise ValueError(
                    f"X and {name} are misaligned: X has {self.X.shape[0]} rows here, but {name} "
                    f"has {other.shape[0]}. {_ALIGN}"
                )
            indexes = [getattr(each, "index", None) for each in (self.X, other)]
            if all(hasattr(index, "equals") for index in indexes) and not (
                other.shape[0] == 0 or self.X.index.equals(other.index)
            ):
                raise ValueError(f"X and {name} are misaligned: their indexes differ. {_ALIGN}")


def by_rows(collection: Any, name: str) -> Any:
    """A Dask collection whose partitions hold whole rows."""
    if not isinstance(collection, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"{name} is a {type(collection).__name__}, but must be a Dask array, frame or series. "
            "For data in memory, call the estimator's own method."
        )
    if name == "X" and isinstance(collection, dd.Series):
        raise ValueError("X is a series, but needs a column for each feature. Use X.to_frame().")
    if isinstance(collection, da.Array):
        if collection.ndim not in ((2,) if name == "X" else (1, 2)):
            raise ValueError(f"{name} has shape {collection.shape}, but needs one row a sample.")
        if collection.npartitions > collection.numblocks[0]:
            return collection.rechunk({1: -1})
    return collection


def partitions_of(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """A delayed `Partition` for each partition."""
    given = (X, y) if sample_weight is None else (X, y, sample_weight)
    collections = [by_rows(each, name) for each, name in zip(given, _NAMES, strict=False)]
    _check_counts([each.npartitions for each in collections])
    # Tuning joins Parquet files by the share of their columns that is read, so not alike for all.
    with dask.config.set({"optimization.tune.active": False}):
        if not any(isinstance(each, da.Array) for each in collections):
            return _together(collections)
        blocks = [each.to_delayed() for each in collections]
    blocks = [each if isinstance(each, list) else each.ravel() for each in blocks]
    _check_counts(list(map(len, blocks)))
    return [dask.delayed(Partition, pure=False)(*each) for each in zip(*blocks, strict=True)]


def _check_counts(counts: list[int]) -> None:
    for name, count in zip(_NAMES, counts, strict=False):
        if count != counts[0]:
            raise ValueError(
                f"X and {name} are misaligned: X has {counts[0]} partitions, but {name} has "
                f"{count}. {_ALIGN}"
            )


def _together(frames: list[Any]) -> list[Any]:
    """As one expression, they share any shuffle, which could order their rows differently."""
    together = dd.map_partitions(
        Partition,
        *frames,
        meta=frames[0]._meta,
        enforce_metadata=False,
        transform_divisions=False,
        align_dataframes=False,
    )
    return list(together.to_delayed())


@contextmanager
def naming(partition: int) -> Iterator[None]:
    """Rows in messages count from the start of their partition, so name that."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {partition}: {error}") from None
