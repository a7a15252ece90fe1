"""The graph's inputs, and from them each feature's numbers or codes."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._input import Array, Layout
from .graph import Graph

_UNITS = {
    "numeric": "Numbers",
    "boolean": "1 for true and 0 for false",
    "datetime": "Microseconds since 1970, in UTC",
    "timedelta": "Microseconds",
    "time": "Microseconds since midnight",
}
_INT64 = np.iinfo(np.int64)


class Levels(NamedTuple):
    #: Text, float64 or int64, which is the type of the input too.
    values: Array
    codes: Array
    ordered: bool

    @property
    def missing(self) -> int:
        """The code of anything else, which is one past the levels' own."""
        return int(self.codes.max(initial=-1)) + 1


class Inputs:
    def __init__(self, graph: Graph, layout: Layout, levels: dict[int, Any]) -> None:
        self._graph, self._layout = graph, layout
        self.levels = {
            feature: Levels(_typed(values, self._title(feature)), codes, ordered)
            for feature, (values, codes, ordered) in levels.items()
        }
        #: The features that have no levels.
        self.numeric = np.delete(np.arange(layout.n_features), list(levels))
        self._matrix = self._declare_matrix() if layout.labels is None else ""
        self._columns = self._declare_columns(layout.labels or [])
        blank = [
            self._title(feature)
            for feature, own in self.levels.items()
            if own.values.dtype == object and "" in own.values
        ]
        if blank:
            warnings.warn(
                f"{', '.join(blank)}: the empty text is a level, so it does not mean missing "
                "there. Feed the graph gaps as some other text that is not a level.",
                UserWarning,
                stacklevel=4,
            )

    def numbers(self) -> str:
        """A matrix of the `numeric` features, of which there must be some."""
        graph = self._graph
        if not self._matrix:
            return graph.join([graph.column(self._columns[feature]) for feature in self.numeric])
        return graph.take(self._matrix, self.numeric) if self.levels else self._matrix

    def look_up(self, feature: int, table: Array) -> str:
        """For each row, the row of `table` for its level's code, or the last if it has none."""
        graph, levels = self._graph, self.levels[feature]
        values, codes = levels.values, levels.codes
        if not len(values):
            # The operator wants a key.
            values, codes = np.zeros(1), np.zeros(1, np.int64)
        keys = {"O": "keys_strings", "i": "keys_int64s", "f": "keys_tensor"}[values.dtype.kind]
        given = graph.take(self._matrix, feature) if self._matrix else self._columns[feature]
        attributes: dict[str, Any] = {keys: values, "values_int64s": codes}
        found = graph.op("LabelEncoder", given, default_int64=levels.missing, **attributes)
        return graph.op("Gather", table, found)

    def _title(self, feature: int) -> str:
        labels = self._layout.labels
        return f"Column {feature if labels is None else labels[feature]!r}"

    def _dtype(self, feature: int) -> Any:
        return self.levels[feature].values.dtype if feature in self.levels else np.dtype(float)

    def _about(self, feature: int) -> str:
        unit = _UNITS[self._layout.meanings.get(feature, "numeric")]
        if feature not in self.levels:
            return f"{unit}. NaN is missing."
        unit = "Text" if self._dtype(feature).kind == "O" else unit
        return f"{unit}. Whatever is not a level of training is missing."

    def _declare_matrix(self) -> str:
        dtype = self._dtype(0)
        for feature in [*self.levels, *self.numeric[:1].tolist()]:
            if self._dtype(feature) != dtype:
                held = {"O": "text", "i": "integers too large for float64", "f": "numbers"}
                raise ValueError(
                    f"{self._title(0)} of X holds {held[dtype.kind]} and column {feature} holds "
                    f"{held[self._dtype(feature).kind]}, but an ONNX matrix has one type. Fit on "
                    "a data frame, whose columns each become an input."
                )
        return self._graph.input(self._graph.claim("X"), dtype, [self._layout.n_features])

    def _declare_columns(self, labels: list[Any]) -> list[str]:
        names = [str(label).encode(errors="backslashreplace").decode() for label in labels]
        # Those that can be used as they are come first.
        for feature in sorted(range(len(labels)), key=lambda i: _needs_name(labels[i], names[i])):
            names[feature] = self._graph.claim(names[feature])
        return [
            self._graph.input(name, self._dtype(feature), [], self._about(feature))
            for feature, name in enumerate(names)
        ]


def _needs_name(label: Any, name: str) -> bool:
    return not (isinstance(label, str) and label == name and name)


def _typed(values: list[Any], title: str) -> Array:
    kinds = set(map(type, values))
    if kinds == {str}:
        return np.array(values, object)
    if str in kinds:
        number = next(value for value in values if not isinstance(value, str))
        raise ValueError(
            f"{title} has both text and numbers as levels, such as {values[-1]!r} and {number!r}, "
            "but an ONNX input has one type. Convert the column to text and fit again."
        )
    inexact = [value for value in values if float(value) != value]
    if not inexact:
        return np.array(values, float)
    if kinds == {int} and _INT64.min <= min(values) and max(values) <= _INT64.max:
        return np.array(values, np.int64)
    raise ValueError(
        f"{title} has levels, such as {inexact[-1]}, that neither float64 nor int64 can all hold. "
        "Convert the column to a category of text and fit again."
    )
