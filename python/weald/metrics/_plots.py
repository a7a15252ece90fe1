"""The pictures of a report and of a table of thresholds."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _params, _plot
from .._input import Array
from ._rates import FAMILIAR, METRICS, Counts, ratio

if TYPE_CHECKING:
    from ._binary import BinaryReport
    from ._table import ThresholdTable

_GUIDE = {"color": "0.6", "linestyle": "--", "linewidth": 1, "zorder": 1}
_UNIT = (-0.02, 1.02)
_CALIBRATION_BINS = 10
_MOST_DRAWN = 4000


def draw_report(report: "BinaryReport", kind: str | None, ax: Any, style: dict[str, Any]) -> Any:
    _params.check("plot", {"kind": kind}, {"kind": [_params.one_of(*_PANELS), _params.NONE]})
    if ax is not None and np.size(ax) != (1 if kind else 4):
        raise ValueError(
            f'ax has {np.size(ax)} axes. Pass four, or one together with a kind such as "roc".'
        )
    size = {"figsize": (4.6, 4.2)} if kind else {"nrows": 2, "ncols": 2, "figsize": (8.6, 7.6)}
    ax = _plot.axes(ax, **size)
    for name, own in zip([kind] if kind else _PANELS, np.ravel(ax), strict=True):
        _PANELS[name](report, own, style)
    return ax


def _matrix(report: "BinaryReport", ax: Any, _: dict[str, Any]) -> None:
    counts = report.confusion_matrix
    # Shading by the share of each true class keeps a rare class visible.
    shares = ratio(counts, counts.sum(axis=1, keepdims=True))
    ax.imshow(np.nan_to_num(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        count = format(counts[row, column], "," if counts.dtype.kind == "i" else ",.6g")
        text = f"{(('TN', 'FP'), ('FN', 'TP'))[row][column]}\n{count}"
        text += "" if math.isnan(share) else f"\n{share:.1%} of row"
        colour = "white" if share > 0.55 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    names = [_plot.plain(name) for name in report._names]
    ax.set_xticks([0, 1], names)
    ax.set_yticks([0, 1], names, rotation=90, va="center")
    ax.grid(visible=False)
    ax.set(xlabel="Predicted", ylabel="Truth")
    ax.set_title(f"Predicted {names[1]} where score ≥ {report.threshold:.4g}")


def _frame(report: "BinaryReport", ax: Any, title: str, x: str, y: str) -> None:
    ax.set(title=f"{title} (positive: {_plot.plain(report.pos_label)})", xlabel=x, ylabel=y)
    ax.set(xlim=_UNIT, ylim=_UNIT)


def _undefined(ax: Any, reason: str) -> None:
    ax.text(0.5, 0.5, f"Undefined:\n{reason}", ha="center", va="center", transform=ax.transAxes)


def _curve(ax: Any, x: Array, y: Array, measure: str, style: dict[str, Any], corner: str) -> Any:
    """Draws a line with its measure in the legend, and returns its colour."""
    label = f"{_plot.plain(style['label'])}: {measure}" if "label" in style else measure
    (line,) = ax.plot(x, y, **style | {"label": label})
    # matplotlib would leave a label that starts with an underscore out of the legend.
    line.set_label("\u200b" * label.startswith("_") + label)
    ax.legend(loc=corner, frameon=False)
    return line.get_color()


def _passed(report: "BinaryReport") -> tuple[Array, Array]:
    """The negative and the positive weight down to the end of each block, after a 0."""
    negative, positive = np.vstack([[0, 0], report._outline[:, :2].cumsum(axis=0)]).T
    return negative, positive


def _roc(report: "BinaryReport", ax: Any, style: dict[str, Any]) -> None:
    _frame(report, ax, "ROC", "False positive rate", "True positive rate")
    if math.isnan(report.roc_auc):
        return _undefined(ax, "there is only one class")
    (fp, tp), (low, high) = _passed(report), report.intervals["roc_auc"]
    measure = f"AUC {report.roc_auc:.3f}" + f" ({low:.3f} to {high:.3f})" * (not math.isnan(low))
    ax.plot([0, 1], [0, 1], **_GUIDE)
    colour = _curve(ax, fp / fp[-1], tp / tp[-1], measure, style, "lower right")
    ax.plot(report.fpr, report.tpr, "o", color=colour)


def _precision_recall(report: "BinaryReport", ax: Any, style: dict[str, Any]) -> None:
    _frame(report, ax, "Precision and recall", "Recall", "Precision")
    if math.isnan(report.average_precision):
        return _undefined(ax, "no row is positive")
    fp, tp = _passed(report)
    precision = tp[1:] / (tp + fp)[1:]
    measure = f"average precision {report.average_precision:.3f}"
    ax.axhline(report.prevalence, **_GUIDE)
    # Straight lines between the points would overstate precision.
    style = {"drawstyle": "steps-pre"} | style
    colour = _curve(ax, tp / tp[-1], np.r_[precision[0], precision], measure, style, "best")
    ax.plot(report.recall, report.precision, "o", color=colour)


def _calibration(report: "BinaryReport", ax: Any, style: dict[str, Any]) -> None:
    _frame(report, ax, "Calibration", "Mean score", "Share that is positive")
    if math.isnan(report.brier):
        return _undefined(ax, "the scores are not probabilities")
    # Bins are equally long along the ROC curve. With equal numbers of rows, most of a rare class
    # would fall in one bin, and with equal widths most rows would.
    along = np.mean([passed / passed[-1] for passed in _passed(report) if passed[-1]], axis=0)
    count = min(_CALIBRATION_BINS, math.isqrt(report.facts["rows"]))
    bins = ((along[:-1] + along[1:]) / 2 * count).astype(int)
    sums = np.add.reduceat(report._outline, np.unique(bins, return_index=True)[1])
    negative, positive, negative_2, positive_2, mass = sums.T
    totals = report._outline.sum(axis=0)
    counts = Counts(
        (totals[0] - negative, totals[1] - positive, negative, positive),
        (totals[2] - negative_2, totals[3] - positive_2, negative_2, positive_2),
    )
    means, measure = mass / (negative + positive), f"Brier score {report.brier:.3g}"
    ax.axline((0, 0), slope=1, **_GUIDE)
    style = {"marker": "."} | style
    colour = _curve(ax, means, counts.rate("ppv"), measure, style, "upper left")
    low, high = counts.intervals(["ppv"], report._z)["ppv"]
    ax.vlines(means, low, high, color=colour, linewidth=1, alpha=0.6)
    # A rare class's scores would all be in one corner. Earlier curves on these axes count too.
    if 0 < (top := 1.2 * ax.dataLim.max.max()) < 0.5:
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))


_PANELS = {
    "matrix": _matrix,
    "roc": _roc,
    "precision_recall": _precision_recall,
    "calibration": _calibration,
}


def draw_table(table: "ThresholdTable", metrics: Sequence[str], ax: Any) -> Any:
    if len(metrics) == 0:
        raise ValueError('metrics is empty. Name at least one rate, such as "recall".')
    for name in metrics:
        _params.check("plot", {"metrics": name}, {"metrics": [_params.one_of(*METRICS, *FAMILIAR)]})
    ax = _plot.axes(ax, figsize=(6.4, 4))
    rows = np.flatnonzero(np.isfinite(table.thresholds))
    rows = rows[np.argsort(table.thresholds[rows], kind="stable")]
    if len(rows) > _MOST_DRAWN:
        # Rates change fastest where few rows remain, and ranks alone would skip sparse stretches.
        ends = np.geomspace(1, len(rows), _MOST_DRAWN // 4).astype(int) - 1
        ascending = table.thresholds[rows]
        even = np.searchsorted(
            ascending, np.linspace(ascending[0], ascending[-1], _MOST_DRAWN // 4)
        )
        ranks = np.linspace(0, len(rows) - 1, _MOST_DRAWN // 4).astype(int)
        rows = rows[np.unique(np.r_[ends, len(rows) - 1 - ends, even, ranks])]
    counts = table._counts.at(rows)
    # Only a table of all thresholds knows the rates between its own.
    style = {"drawstyle": "steps-pre"} if table._is_complete else {"marker": "." * (len(rows) < 50)}
    for name in metrics:
        ax.plot(table.thresholds[rows], counts.column(name), label=name, **style)
    ax.set(xlabel="Threshold", ylabel="Rate", ylim=_UNIT)
    ax.set_title(f"Predicted {_plot.plain(table.pos_label)} where score ≥ threshold")
    ax.legend(frameon=False)
    return ax
