"""Exact SHAP values for sums of trees."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse

from .. import _core, _outputs
from .._base import warn_of_unseen
from .._input import Array, Table
from .._input.column import Column, decoded
from .._report import Report
from ._models import column_names, output_names, quantile_names, raw_units, require_trees
from ._results import Printed, bars, choose_output, largest

_OWN_STARTS = "base_values differ by row: they include the offset or init's prediction."
_CROSSING = "Where a row's sums cross, predict gives the same numbers in the quantiles' order."
_STAGES = "Each output is the probit of its class against the rarer classes."


@dataclass(repr=False, eq=False)
class ShapValues(Printed):
    """Each row's raw prediction, as a base value plus a part for each column.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
        Columns are in their training order. Two classes have one output, for the second. For a
        sparse X it is a sparse array, or a list with one for each output.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
    feature_names, output_names : list of str
    units : str
    """

    values: Any
    base_values: Array
    feature_names: list[str]
    output_names: list[str]
    units: str
    _notes: list[str]
    _table: Table
    #: The index of a pandas X.
    _index: Any

    def _of(self, output: int) -> Any:
        if len(self.output_names) == 1:
            return self.values
        return self.values[output] if isinstance(self.values, list) else self.values[:, :, output]

    def _sizes(self) -> Array:
        """The mean absolute value, by output and column."""
        return np.array([abs(self._of(i)).mean(axis=0) for i in range(len(self.output_names))])

    def _cells(self, row: int, features: Array) -> list[str]:
        columns = (self._table.column(feature) for feature in features)
        return [_cell(decoded(each._replace(data=each.data[[row]]))[0]) for each in columns]

    def summary(self) -> Report:
        """Each column's mean absolute value, largest first; for one row, the values themselves."""
        sizes, rows = self._sizes(), len(self.base_values)
        order = np.argsort(-sizes.sum(axis=0), kind="stable")
        columns: dict[str, Any] = {"column": np.array(self.feature_names, object)[order]}
        facts: dict[str, Any] = {"rows": rows}
        for i, name in enumerate(self.output_names):
            of = f" ({name})" if name != "y" else ""
            if rows == 1:
                columns[f"SHAP{of}"] = _dense(self._of(i))[0, order]
            else:
                columns[f"mean |SHAP|{of}"] = sizes[i, order]
            facts[f"base value{of}"] = self.base_values.reshape(rows, -1)[:, i].mean()
        return Report(f"SHAP values, in {self.units}", columns, facts, self._notes)

    def to_frame(self, library: str = "pandas", *, output: Any = None) -> Any:
        """`values` of one output, as a "pandas" or a "polars" DataFrame.

        For a sparse X, only the columns that have some value are there.
        """
        if library not in ("pandas", "polars"):
            raise ValueError(f'library must be "pandas" or "polars". Got {library!r} instead.')
        values, names = self._of(choose_output(output, self.output_names)), self.feature_names
        if scipy.sparse.issparse(values):
            used = np.unique(values.indices)
            values, names = values[:, used].toarray(), [names[i] for i in used]
        if library == "pandas":
            return import_module(library).DataFrame(values, self._index, names)
        return import_module(library).DataFrame(values, names, orient="row")

    def plot(
        self, ax: Any = None, *, row: int | None = None, output: Any = None, max_features: int = 15
    ) -> Any:
        """Bars of each column's mean absolute value, or of the values of one `row`.

        With several outputs and no `output`, the means are summed over them. Returns the axes.
        """
        rows = len(self.base_values)
        row = 0 if rows == 1 and row is None else row
        if row is None:
            sizes = self._sizes()
            chosen = slice(None) if output is None else [choose_output(output, self.output_names)]
            lengths = sizes[chosen].sum(axis=0)
            shown = largest(lengths, max_features)
            names = [self.feature_names[i] for i in shown]
            return bars(ax, names, lengths[shown], f"mean |SHAP value|, in {self.units}")
        if not -rows <= row < rows:
            raise ValueError(f"row is {row}, but X had {rows} rows. Give a position among them.")
        place = choose_output(output, self.output_names)
        lengths = _dense(self._of(place)[[row]])[0]
        shown, base = largest(abs(lengths), max_features), self.base_values.reshape(rows, -1)[row]
        cells = zip(shown, self._cells(row, shown), strict=True)
        names = [f"{self.feature_names[i]} = {cell}" for i, cell in cells]
        title = f"in {self.units}\nfrom {base[place]:.4g} to {base[place] + lengths.sum():.4g}"
        of = "" if self.output_names == ["y"] else f" for {self.output_names[place]}"
        return bars(ax, names, lengths[shown], f"SHAP value{of}, {title}")

    def to_shap(self) -> Any:
        """A `shap.Explanation` for that package's plots.

        For a sparse X, only the columns that have some value are there.
        """
        try:
            import shap
        except ImportError:
            raise ImportError("to_shap needs the shap package: pip install shap") from None
        values, table, used = self.values, self._table, np.arange(len(self.feature_names))
        data, shown = table.grid, None
        if table.sparse is not None:
            parts = [self._of(i) for i in range(len(self.output_names))]
            used = np.unique(np.concatenate([part.indices for part in parts]))
            values = np.stack([part[:, used].toarray() for part in parts], axis=-1)
            values = values.reshape(*values.shape[:2], *self.base_values.shape[1:])
            data = table.matrix()[:, used].toarray()
        elif table.columns is not None:
            data, shown = map(np.column_stack, zip(*map(_for_shap, table.columns), strict=True))
        return shap.Explanation(
            values,
            base_values=self.base_values,
            data=data,
            display_data=shown,
            feature_names=[self.feature_names[i] for i in used],
            output_names=self.output_names if len(self.output_names) > 1 else None,
        )


def _dense(values: Any) -> Array:
    return np.asarray(values.toarray() if scipy.sparse.issparse(values) else values)


def _cell(value: Any) -> str:
    if value != value:
        return "missing"
    value = value.item() if isinstance(value, np.generic) else value
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _for_shap(column: Column) -> tuple[Array, Array]:
    """The numbers that shap's plots place and colour a column by, and what they print for it."""
    shown = decoded(column).astype(object)
    if column.values is None:
        return column.data.astype(float), shown
    is_gap = column.data < 0
    return np.where(is_gap, len(column.values), column.data), np.where(is_gap, "missing", shown)


def shap_values(model: Any, X: Any, *, offset: Any = None) -> ShapValues:
    """Share out each row's raw prediction among the columns, by exact path-dependent TreeSHAP.

    A column that is left out sends the row both ways at its splits, in the shares of the
    training weight.

    Parameters
    ----------
    model : one of weald's fitted tree models, other than `AdaBoostRegressor`
    X : the rows to explain, as for `predict`
    offset : array-like, optional
        For boosting, as for `predict`. It becomes part of `base_values`.
    """
    require_trees(model, "shap_values")
    name, engine, classes = type(model).__name__, model._model, model._classes
    is_bart = isinstance(engine, _core.Posterior)
    if not is_bart and engine.link[0] == "median":
        raise TypeError(
            f"{name} predicts a weighted median of its trees, not a sum, so it has no exact SHAP "
            "values. Use permutation_importance or partial_dependence, or a boosting regressor."
        )
    if offset is not None and not hasattr(model, "_add_start"):
        raise ValueError(f"offset is for gradient boosting, and {name} takes none. Leave it out.")
    table = model._table(X)
    rows, outputs = table.shape[0], _outputs_of(model)
    threads = model._threads()
    explainer = model._on_demand("shap", lambda: _core.Explainer(engine, outputs, threads))
    used, values, base, unseen = explainer.shap_values(table, threads)
    warn_of_unseen(unseen)
    values, bases = values.reshape(rows, len(used), len(outputs)), np.tile(base, (rows, 1))
    notes = []
    if offset is not None or getattr(model, "_init", None) is not None:
        bases, notes = model._add_start(bases, X, offset), [_OWN_STARTS]
    present = getattr(model, "_present", None)
    if present is not None and len(present) < len(classes[0]):
        bases = _outputs.decisions(bases, present, len(classes[0])).reshape(rows, -1)
        values = _outputs.decisions(values.reshape(-1, len(outputs)), present, len(classes[0]))
        values = np.where(np.isinf(values), 0.0, values).reshape(rows, len(used), bases.shape[1])
    names = output_names(classes, bases.shape[1])
    if not is_bart and engine.link[0] == "quantiles":
        names = quantile_names(model)
        notes.append(_CROSSING)
    elif is_bart and classes and len(classes[0]) > 2:
        names = [str(classes[0][stage]) for stage in engine.class_order[:-1]]
        notes.append(_STAGES)
    elif is_bart and classes and engine.class_order[0] == 0:
        values, bases = np.negative(values, out=values), -bases
    return ShapValues(
        _shaped(values, used, table),
        _outputs.values(bases),
        column_names(model._layout.labels, table.shape[1]),
        names,
        raw_units(model),
        notes,
        table,
        X.index if hasattr(X, "iloc") else None,
    )


def _outputs_of(model: Any) -> list[int]:
    """The raw outputs worth explaining: one of two probabilities says all."""
    engine, classes = model._model, model._classes
    if not isinstance(engine, _core.Posterior):
        count = len(engine.baseline)
        return [1] if count == 2 and [len(each) for each in classes] == [2] else list(range(count))
    if len(engine.class_order) == 1:
        raise ValueError(
            f"This {type(model).__name__} saw one class, so it has no trees to explain."
        )
    return list(range(max(1, len(engine.class_order) - 1)))


def _shaped(values: Array, used: Array, table: Table) -> Any:
    if table.sparse is None:
        return values if values.shape[2] > 1 else values[:, :, 0]
    parts = [_spread(values[:, :, i], used, table.shape) for i in range(values.shape[2])]
    return parts if len(parts) > 1 else parts[0]


def _spread(values: Array, used: Array, shape: tuple[int, int]) -> Any:
    """The columns that a model tests, as a sparse array of all columns."""
    starts = np.arange(len(values) + 1, dtype=np.int32) * np.int32(len(used))
    indices = np.tile(used.astype(np.int32), len(values))
    spread = scipy.sparse.csr_array((values.ravel(), indices, starts), shape)
    spread.eliminate_zeros()
    return spread
