"""Counts and rates at many thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core, _params
from .._input import Array
from .._input.table import as_array
from .._report import Report
from . import _plots, _words
from ._rates import CELLS, METRICS, Counts, Rates
from ._sample import RULES, Sample, read_sample


def threshold_table(
    y: Any,
    score: Any,
    thresholds: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    *,
    n_jobs: int | None = None,
) -> "ThresholdTable":
    """The counts and rates of `binary_report` as arrays, from one sort.

    Parameters
    ----------
    thresholds : array-like, default=None
        They are kept in their order. None gives those of scikit-learn's `roc_curve` with nothing
        dropped: infinity, which predicts no row positive, then each distinct score, descending.

    The other parameters are those of `binary_report`.
    """
    _params.check("threshold_table", locals(), RULES)
    return ThresholdTable(read_sample(y, score, sample_weight, pos_label, n_jobs), thresholds)


class ThresholdTable(Report, Rates[Array]):
    """What `threshold_table` finds. A rate is worked out when it is first read.

    Attributes
    ----------
    thresholds : ndarray
    tp, fp, fn, tn, accuracy, balanced_accuracy, tpr, fpr, tnr, fnr, ppv, npv, fdr, f1 : ndarray
    positive_rate, prevalence, no_information_rate : ndarray
    precision, recall, sensitivity, specificity : ndarray
        As in `BinaryReport`, with an entry for each threshold. An undefined rate is NaN.
    pos_label
    """

    _precise = ("threshold", *CELLS)

    def __init__(self, sample: Sample, thresholds: Any) -> None:
        if thresholds is None:
            scores, sums, squares, scale = _core.score_curve(sample.buffers, None, sample.threads)
            # No threshold is above a score of infinity.
            rows: slice | Array = slice(int(scores[1] == np.inf), None)
            self.thresholds: Array = scores[rows]
        else:
            self.thresholds, cuts = _read_thresholds(thresholds, sample)
            descending = np.unique(cuts)[::-1].copy()
            found = _core.score_curve(sample.buffers, descending, sample.threads)
            scores, sums, squares, scale = found
            rows = np.searchsorted(-scores[1:], -cuts, side="right")

        def cells(over: list[Array]) -> tuple[Array, ...]:
            fp, tp = (column[rows] for column in over)
            return over[0][-1] - fp, over[1][-1] - tp, fp, tp

        self._counts = Counts(cells(sums), None if squares is None else cells(squares), scale)
        self.pos_label, self._is_complete = sample.pos_label, thresholds is None
        self.title = f"Thresholds for {_words.classes(sample)}, predicted where score >= threshold"
        self.facts = {
            "rows": len(sample.positive),
            "prevalence": self._counts.at(0).rate("prevalence"),
        }
        self.notes = ["A blank or absent rate is undefined (NaN): it would be 0 / 0."]
        self.notes += ["Counts are sums of weights."] * (sample.weights is not None)

    def __len__(self) -> int:
        return len(self.thresholds)

    @property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        return self._rows(slice(None))

    def _rows(self, rows: slice | Array) -> dict[str, Array]:
        counts = self._counts.at(rows)
        rates = {name: counts.column(name) for name in (*CELLS, *METRICS)}
        return {"threshold": self.thresholds[rows], **rates}

    def plot(
        self,
        metrics: str | Sequence[str] = ("precision", "recall", "specificity", "accuracy"),
        *,
        ax: Any = None,
    ) -> Any:
        """Draw rates against the threshold, and return the axes. Needs the `plot` extra."""
        return _plots.draw_table(self, [metrics] if isinstance(metrics, str) else metrics, ax)


def _read_thresholds(thresholds: Any, sample: Sample) -> tuple[Array, Array]:
    """As they were given, and as the scores are compared with them."""
    given = np.atleast_1d(as_array(thresholds, "thresholds"))
    if given.ndim > 1 or not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ValueError(
            f"thresholds must be a flat list of one or more numbers, none NaN. Got {given!r}."
        )
    values = given.astype(np.float64)
    if sample.dtype == np.float64 or hasattr(thresholds, "__array__"):
        return values, values
    each = thresholds if np.ndim(thresholds) else [thresholds]
    return values, np.array([sample.cut(threshold) for threshold in each])
