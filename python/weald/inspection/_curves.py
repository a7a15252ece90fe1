"""The result of partial dependence, with its table and plots."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Bunch

from .._input import Array
from .._plot import axes, plain
from .._report import Report
from ._averages import Curves
from ._grid import Axis, gaps
from ._results import Printed, choose_output, label, listing

_MOST_ROWS_DRAWN = 100
_MOST_LINES = 10
_MOST_LEVELS = 40


class _Line(NamedTuple):
    name: str
    average: Array
    interval: Array | None
    individual: Array | None


class PartialDependence(Printed, Bunch):
    """A model's mean response on a grid. Two classes have one output, for the second.

    Attributes
    ----------
    grid_values : list of ndarray
        For each feature. Where X has gaps and every value is listed, the last one is NaN.
    average : ndarray of shape (n_outputs, len(grid_values[0]), ...)
        Unless `kind` was "individual".
    individual : ndarray of shape (n_outputs, n_rows, len(grid_values[0]), ...)
        Unless `kind` was "average".
    interval : ndarray of shape (n_outputs, len(grid_values[0]), ..., 2)
        For BART, the ends of a credible interval of `coverage` around `average`.
    feature_names, output_names : list of str
    is_categorical : list of bool
    units : str
    """

    @classmethod
    def of(
        cls,
        curves: Curves,
        grid: list[Axis],
        kind: str,
        outputs: list[str],
        units: str,
        coverage: float,
    ) -> Self:
        shape, found = [len(axis.values) for axis in grid], dict[str, Any]()
        if kind != "individual":
            found["average"] = curves.average.reshape(-1, *shape)
        if curves.individual is not None:
            found["individual"] = curves.individual.reshape(len(outputs), -1, *shape)
        if curves.interval is not None:
            found |= {"interval": curves.interval.reshape(-1, *shape, 2), "coverage": coverage}
        return cls(
            grid_values=[axis.values for axis in grid],
            **found,
            feature_names=[axis.name for axis in grid],
            is_categorical=[axis.is_categorical for axis in grid],
            output_names=outputs,
            units=units,
        )

    def _average(self) -> Array:
        return np.asarray(self.average if "average" in self else self.individual.mean(axis=1))

    def _columns(self, grids: list[Array]) -> dict[str, Array]:
        places, found = np.indices(list(map(len, grids))).reshape(len(grids), -1), {}
        for i, output in enumerate(self.output_names):
            of = f" ({output})" if len(self.output_names) > 1 else ""
            found[f"average{of}"] = self._average()[i].ravel()
            if "interval" in self:
                found[f"low{of}"], found[f"high{of}"] = self.interval[i].reshape(-1, 2).T
        named = zip(self.feature_names, grids, places, strict=True)
        return {name + "_" * (name in found): grid[at] for name, grid, at in named} | found

    def _response(self, outputs: list[str]) -> str:
        if self.units == "units of y":
            return "prediction" if len(self.output_names) == 1 else f"prediction, {self.units}"
        return f"{self.units} of class {outputs[0]}" if len(outputs) == 1 else str(self.units)

    def summary(self) -> Report:
        """A row for each grid point."""
        grids = [_with_gaps(values, "missing") for values in self.grid_values]
        title = f"Partial dependence on {' and '.join(self.feature_names)}"
        notes = []
        if "interval" in self:
            notes = [f"low and high bound a {100 * self.coverage:g}% credible interval."]
        return Report(
            f"{title}: {self._response(self.output_names)}", self._columns(grids), {}, notes
        )

    def to_frame(self, library: str = "pandas") -> Any:
        """A row for each grid point, as a "pandas" or a "polars" DataFrame."""
        columns = self._columns([_with_gaps(values, None) for values in self.grid_values])
        return Report("", columns).to_frame(library)

    def plot(self, ax: Any = None, *, output: Any = None) -> Any:
        """Draw a curve, a dot for each level, or a map of two features. Returns the axes.

        Bands and up to 100 rows' own curves are drawn where the result has them. Several outputs
        of one feature are drawn together, unless `output` names one.
        """
        names, grids = self.output_names, self.grid_values
        if len(grids) > 2:
            raise ValueError(f"A plot shows one feature or two, not {len(grids)}. Use to_frame().")
        every = output is None and len(grids) == 1 and len(names) <= _MOST_LINES
        chosen = list(range(len(names))) if every else [choose_output(output, names)]
        response, average = plain(self._response([names[i] for i in chosen])), self._average()
        interval, individual = self.get("interval"), self.get("individual")
        if len(grids) == 1:
            lines = [
                _Line(names[i], average[i], _pick(interval, i), _pick(individual, i))
                for i in chosen
            ]
            return self._draw(ax, 0, lines, response, None)
        average, interval = average[chosen[0]], _pick(interval, chosen[0])
        for by in (1, 0):
            if len(grids[by]) <= _MOST_LINES and not self._is_listed(1 - by):
                lines = [
                    _Line(name, average.take(i, by), _pick(interval, i, by), None)
                    for i, name in enumerate(_names(grids[by]))
                ]
                return self._draw(ax, 1 - by, lines, response, self.feature_names[by])
        return self._draw_map(axes(ax), average, response)

    def _axis(self, feature: int) -> tuple[Array, str]:
        """A feature's values and label. matplotlib has no axis for durations."""
        values, name = self.grid_values[feature], label(self.feature_names[feature])
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s"), f"{name} (seconds)"
        return values, name

    def _is_listed(self, feature: int) -> bool:
        values = self._axis(feature)[0]
        return bool(
            self.is_categorical[feature] or values.dtype.kind not in "iufM" or len(values) < 2
        )

    def _draw(
        self, ax: Any, feature: int, lines: list[_Line], response: str, by: str | None
    ) -> Any:
        values, name = self._axis(feature)
        if self._is_listed(feature):
            ax, handles = _dots(ax, values, lines)
            some = f", {_MOST_LEVELS} of {len(values)}" if len(values) > _MOST_LEVELS else ""
            ax.set(xlabel=response, ylabel=name + some)
        else:
            ax = axes(ax)
            handles = [_curve(ax, values, line) for line in lines]
            ax.set(xlabel=name, ylabel=response)
            if values.dtype.kind == "M":
                ax.tick_params("x", labelrotation=30)
        if len(lines) > 1:
            ax.legend(handles, [label(line.name) for line in lines], title=by and label(by))
        return ax

    def _draw_map(self, ax: Any, average: Array, response: str) -> Any:
        places = []
        for feature, axis in enumerate((ax.xaxis, ax.yaxis)):
            values, name = self._axis(feature)
            if self._is_listed(feature) or gaps(values).any():
                places.append(np.arange(len(values)))
                step = -(-len(values) // (_MOST_LEVELS // 2))
                turn = {"rotation": 45, "ha": "right"} if feature == 0 else {}
                axis.set_ticks(
                    places[-1][::-step], list(map(label, _names(values)[::-step])), **turn
                )
            else:
                order = np.argsort(values)
                places.append(values[order])
                average = average.take(order, feature)
            axis.set_label_text(name)
        ax.figure.colorbar(
            ax.pcolormesh(*places, average.T, shading="nearest"), ax=ax, label=response
        )
        return ax


def _pick(array: Array | None, place: int, axis: int = 0) -> Array | None:
    return None if array is None else np.moveaxis(array, axis, 0)[place]


def _with_gaps(values: Array, gap: Any) -> Array:
    missing = gaps(values)
    return np.where(missing, gap, values.astype(object)) if missing.any() else values


def _names(values: Array) -> list[str]:
    cells = _with_gaps(values, "missing").tolist()
    return [f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells]


def _some_rows(individual: Array) -> Array:
    return individual[:: -(-len(individual) // _MOST_ROWS_DRAWN)]


def _curve(ax: Any, values: Array, line: _Line) -> Any:
    missing = gaps(values)
    at = np.flatnonzero(~missing)[np.argsort(values[~missing])]
    (drawn,) = ax.plot(
        values[at], line.average[at], marker="o" if len(at) < 25 else "", ms=3, zorder=3
    )
    colour = drawn.get_color()
    if line.individual is not None:
        ax.plot(values[at], _some_rows(line.individual)[:, at].T, color=colour, alpha=0.15, lw=0.6)
    if line.interval is not None:
        ax.fill_between(values[at], *line.interval[at].T, color=colour, alpha=0.25, lw=0)
    for level in line.average[missing][:1]:
        ax.axhline(level, color=colour, linestyle=":")
        ax.autoscale_view()
        across = ax.get_yaxis_transform()
        ax.text(0.99, level, "missing", color=colour, ha="right", va="bottom", transform=across)
    return drawn


def _dots(ax: Any, values: Array, lines: list[_Line]) -> tuple[Any, list[Any]]:
    """Of too many levels, those with the lowest and the highest averages are shown."""
    shown = np.arange(len(values))
    if len(values) > _MOST_LEVELS:
        order = np.argsort(lines[0].average, kind="stable")
        shown = np.concatenate([order[: _MOST_LEVELS // 2], order[-_MOST_LEVELS // 2 :]])
    ax, handles = listing(ax, _names(values[shown])), []
    for i, line in enumerate(lines):
        heights = np.arange(len(shown)) + 0.6 * (i + 0.5) / len(lines) - 0.3
        handles += ax.plot(line.average[shown], heights, "o", zorder=3)
        colour = handles[-1].get_color()
        if line.individual is not None:
            ax.plot(_some_rows(line.individual)[:, shown].T, heights, "|", color=colour, alpha=0.2)
        if line.interval is not None:
            ax.hlines(heights, *line.interval[shown].T, color=colour)
    ax.grid(axis="y", alpha=0.3)
    return ax, handles
