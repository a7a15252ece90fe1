"""What training saw of X's columns, and how a later X is matched to them."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._saving import record
from .column import TEMPORAL, Array, Column, from_times
from .frames import Frame, as_grid
from .table import Table, by_columns, open_table, read_frame


@record
@dataclass(frozen=True)
class Layout:
    """Levels belong to the engine's schema. This holds the rest, which only Python can tell."""

    n_features: int
    #: A frame's column labels.
    labels: list[Any] | None
    #: The meaning of each column that is not plain numbers.
    meanings: dict[int, str]
    #: The columns of dates that had a time zone.
    zoned: frozenset[int]
    #: A member of an ensemble takes arrays and frames alike without a warning.
    is_member: bool = False

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", _comparable(self.labels))

    @classmethod
    def learn(cls, X: Any) -> tuple[Self, Table]:
        table, labels = open_table(X), None
        if isinstance(table, Frame):
            labels = table.labels
            _refuse_duplicates(labels)
            table = read_frame(table, [str(label) for label in labels])
        meanings = {
            i: c.meaning for i, c in enumerate(table.columns or ()) if c.meaning != "numeric"
        }
        if table.grid is not None and table.grid.dtype == bool:
            meanings = dict.fromkeys(range(table.shape[1]), "boolean")
        zoned = frozenset(i for i, column in enumerate(table.columns or ()) if column.zoned)
        return cls(table.shape[1], labels, meanings, zoned), table

    @property
    def names(self) -> list[str] | None:
        """The labels if all are text, which is when scikit-learn calls them feature names."""
        return self.labels if _are_names(self.labels) else None

    def positions(self, features: Any, parameter: str) -> list[int]:
        """Columns given as a mask, as indices or by name."""
        features = list(features)
        if features and all(isinstance(feature, bool | np.bool_) for feature in features):
            if len(features) != self.n_features:
                raise ValueError(
                    f"{parameter} as a mask needs one entry for each of the {self.n_features} "
                    f"features, but has {len(features)}."
                )
            return [position for position, chosen in enumerate(features) if chosen]
        return [self.position(feature, parameter) for feature in features]

    def position(self, feature: Any, parameter: str) -> int:
        if isinstance(feature, Integral) and 0 <= int(feature) < self.n_features:
            return int(feature)
        if isinstance(feature, str) and feature in (self.labels or ()):
            return (self.labels or []).index(feature)
        known = f" or a name among {_some(self.names)}" if self.names else ", as X has no names"
        raise ValueError(
            f"{parameter} has {feature!r}, which is not a column of X. "
            f"Use an index from 0 to {self.n_features - 1}{known}."
        )

    def signs(self, monotonic_cst: Any) -> list[int]:
        """Monotonic constraints given for every column, or for some by name."""
        if monotonic_cst is None:
            return []
        if hasattr(monotonic_cst, "keys"):
            named = {self.position(key, "monotonic_cst"): v for key, v in monotonic_cst.items()}
            monotonic_cst = [named.get(feature, 0) for feature in range(self.n_features)]
        signs = np.asarray(monotonic_cst)
        if signs.shape != (self.n_features,):
            raise ValueError(
                f"monotonic_cst has shape {signs.shape} but the input data X has "
                f"{self.n_features} features. Give one entry for each."
            )
        if not np.isin(signs, (-1, 0, 1)).all():
            raise ValueError(
                "monotonic_cst must be None or an array-like of -1, 0 or 1, "
                f"but got {np.unique(signs)}."
            )
        return [int(sign) for sign in signs]

    def of_member(self, features: list[int] | None) -> "Layout":
        """For a tree that takes just these columns, or all."""
        if features is None:
            return replace(self, is_member=True)
        meanings = {i: self.meanings[old] for i, old in enumerate(features) if old in self.meanings}
        zoned = frozenset(i for i, old in enumerate(features) if old in self.zoned)
        return Layout(len(features), None, meanings, zoned, is_member=True)

    def feature_types(self, categorical: list[tuple[int, bool]]) -> Array:
        types = np.empty(self.n_features, dtype=object)
        types.fill("numeric")
        for feature, meaning in self.meanings.items():
            types[feature] = meaning
        for feature, ordered in categorical:
            types[feature] = "ordered" if ordered else "categorical"
        return types

    def read(self, X: Any, owner: str) -> Table:
        """X with the training columns, in their order."""
        if isinstance(X, Table):  # It has been read already.
            return X
        table = open_table(X)
        labels = table.labels if isinstance(table, Frame) else None
        if isinstance(table, Frame):
            table = self._read_frame(table)
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_features} "
                "features as input."
            )
        if labels != self.labels and not self.is_member:
            self._warn_of_names(labels, owner)
        if not self.meanings and table.columns is None:
            return table
        return self._match_meanings(table if table.names else table._replace(names=self._titles()))

    def as_floats(self, X: Any) -> Any:
        """X, or a table that is quicker to read but may round large integers."""
        if self.labels is None or (grid := as_grid(X, self.labels)) is None:
            return X
        return self._match_meanings(Table((len(grid), self.n_features), grid, names=self._titles()))

    def _titles(self) -> list[str]:
        return [str(label) for label in self.labels or ()]

    def _read_frame(self, frame: Frame) -> Table:
        if self.labels is not None and frame.labels != self.labels:
            frame = frame._replace(labels=_comparable(frame.labels))
            _refuse_duplicates(frame.labels)
            found, known = dict(zip(frame.labels, frame.series, strict=True)), set(self.labels)
            if found.keys() == known:
                frame = frame._replace(labels=self.labels, series=[found[k] for k in self.labels])
            elif known & found.keys() or not any(map(_are_positions, (self.labels, frame.labels))):
                missing = [label for label in self.labels if label not in found]
                extra = [label for label in frame.labels if label not in known]
                raise ValueError(
                    "The feature names should match those that were passed during fit."
                    + (f" Add these missing columns: {_some(missing)}." if missing else "")
                    + (f" Drop these columns, unseen in fit: {_some(extra)}." if extra else "")
                )
        return read_frame(frame, [str(label) for label in frame.labels])

    def _warn_of_names(self, labels: list[Any] | None, owner: str) -> None:
        if _are_names(labels) and not self.names:
            message = f"X has feature names, but {owner} was fitted without feature names"
        elif self.names and not _are_names(labels):
            message = (
                f"X does not have valid feature names, but {owner} was fitted with feature names"
            )
        else:
            return
        warnings.warn(f"{message}. Columns are matched by position.", UserWarning, stacklevel=5)

    def _match_meanings(self, table: Table) -> Table:
        if table.columns is None:
            if not any(meaning in TEMPORAL for meaning in self.meanings.values()):
                return table
            if table.grid is None:
                raise ValueError("X is sparse, but training had dates or times. Pass a frame.")
            table = by_columns(table.grid)._replace(names=table.names)
        columns = list(table.columns or ())
        for index, column in enumerate(columns):
            expected = self.meanings.get(index, "numeric")
            if column.meaning != expected and (expected in TEMPORAL or column.meaning in TEMPORAL):
                columns[index] = column = convert(column, expected, table.title(index))
            if column.zoned != (index in self.zoned) and not column.is_empty():
                warnings.warn(
                    f"{table.title(index)} has a time zone in only one of training and prediction. "
                    "Times without one are read as UTC.",
                    UserWarning,
                    stacklevel=6,
                )
        return table._replace(columns=columns)


def convert(column: Column, expected: str, title: str) -> Column:
    """Only gaps, or dates and times written in ISO 8601, can stand in for another kind."""
    if column.is_empty():
        return Column(np.full(len(column.data), np.nan))
    held = expected if expected in TEMPORAL else "numeric or text"
    problem = f"{column.meaning} values"
    if column.values is not None and all(isinstance(value, str) for value in column.values):
        try:
            return from_times(column.data, column.values, expected)
        except ValueError as error:
            problem = f"other text ({error})"
    raise ValueError(
        f"{title} held {held} values in training, but now has {problem}. "
        "Convert it to its training type."
    )


def _comparable(labels: list[Any]) -> list[Any]:
    """NaN equals no other NaN, but lists and dicts do match the very same one."""
    return [np.nan if isinstance(label, float) and label != label else label for label in labels]


def _are_names(labels: list[Any] | None) -> bool:
    return labels is not None and all(isinstance(label, str) for label in labels)


def _are_positions(labels: list[Any]) -> bool:
    return labels == list(range(len(labels)))


def _refuse_duplicates(labels: list[Any]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"X has duplicate columns: {_some(repeated)}. Rename or drop the repeats.")


def _some(labels: Sequence[Any], shown: int = 10) -> str:
    more = f" and {len(labels) - shown} more" if len(labels) > shown else ""
    return ", ".join(map(repr, labels[:shown])) + more
