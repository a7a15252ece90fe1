"""Everything about one model's scores at one threshold."""

import math
from typing import Any

import numpy as np
from scipy.special import betainc

from .. import _core, _params
from .._input import Array
from .._report import Report, Table
from . import _plots, _words
from ._rates import METRICS, Counts, Rates
from ._sample import NUMBER, RULES, Sample, read_sample

#: A standard error of an area that is this small comes from rounding alone.
NEGLIGIBLE_ERROR = 1e-15

#: With fewer rows in a class, DeLong's interval covers a high area well under its nominal rate.
_FEW_ROWS = 50
_RULES = {"threshold": [NUMBER], "coverage": _words.COVERAGE, **RULES}
_WITH_INTERVALS = (*METRICS, "prevalence")
_MEANINGS = {
    "accuracy": "(tp + tn) / all",
    "balanced_accuracy": "(tpr + tnr) / 2",
    "tpr": "tp / (tp + fn): recall, sensitivity",
    "fpr": "fp / (fp + tn)",
    "tnr": "tn / (fp + tn): specificity",
    "fnr": "fn / (tp + fn)",
    "ppv": "tp / (tp + fp): precision",
    "npv": "tn / (tn + fn)",
    "fdr": "fp / (tp + fp)",
    "f1": "harmonic mean of ppv and tpr",
    "positive_rate": "(tp + fp) / all",
    "prevalence": "(tp + fn) / all",
    "no_information_rate": "share of the larger class",
    "roc_auc": "area under the ROC curve",
    "average_precision": "mean ppv at the positives' scores",
    "log_loss": "mean of -ln P(true class)",
    "brier": "mean squared error of the score",
}
_NAMES, _EXPLAINED = np.array(list(_MEANINGS)), np.array(list(_MEANINGS.values()))


def binary_report(
    y: Any,
    score: Any,
    threshold: float = 0.5,
    sample_weight: Any = None,
    pos_label: Any = None,
    *,
    coverage: float = 0.95,
    n_jobs: int | None = None,
) -> "BinaryReport":
    """The confusion matrix, its rates and the scores' own measures, with confidence intervals.

    Parameters
    ----------
    y, score : array-like of shape (n_samples,)
        Matched by position. Higher scores stand for `pos_label`.
    threshold : float, default=0.5
        A row is predicted positive where `score >= threshold`, as NumPy evaluates that.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row matters, not how often it was seen: scaling all weights changes no rate
        and no interval. A row of weight 0 is absent.
    pos_label : default=None
        Needed unless the labels are 0 and 1, -1 and 1, or booleans.
    coverage : float, default=0.95
        Of the intervals.
    n_jobs : int, default=None
        The number of threads. None means all usable cores.
    """
    _params.check("binary_report", locals(), _RULES)
    return BinaryReport(
        read_sample(y, score, sample_weight, pos_label, n_jobs), threshold, coverage
    )


class BinaryReport(Report, Rates[float]):
    """What `binary_report` finds. What is undefined is NaN, and `notes` says why.

    Attributes
    ----------
    tp, fp, fn, tn : int, or float with weights
    confusion_matrix : ndarray of shape (2, 2)
        Rows are the truth and columns the prediction, with the negative class first.
    accuracy, balanced_accuracy, tpr, fpr, tnr, fnr, ppv, npv, fdr, f1, positive_rate : float
    precision, recall, sensitivity, specificity : float
        Other names for `ppv`, `tpr`, `tpr` and `tnr`.
    prevalence, no_information_rate : float
        The shares of the positive class and of the larger class.
    accuracy_p_value : float
        Of the one-sided binomial test that accuracy is above the no-information rate.
    roc_auc, roc_auc_std_error, average_precision, log_loss, brier : float
    intervals : dict
        The low and the high end for each rate (Wilson's) and for `roc_auc` (DeLong's).
    threshold, pos_label
    """

    def __init__(self, sample: Sample, threshold: float, coverage: float) -> None:
        # scikit-learn's log loss keeps probabilities this far from 0 and 1.
        floor = float(np.finfo(sample.dtype if sample.dtype.kind == "f" else np.float64).eps)
        found = _core.score_summary(sample.buffers, sample.cut(threshold), floor, sample.threads)
        if sample.weights is None:
            self._counts = Counts(tuple(map(int, found["cells"])))
        else:
            cells = tuple(cell / found["scale"] for cell in found["cells"])
            self._counts = Counts(cells, tuple(found["squares"]), found["scale"])
        self.threshold, self.pos_label = threshold, sample.pos_label
        self.confusion_matrix: Array = np.array([[self.tn, self.fp], [self.fn, self.tp]])
        self.roc_auc: float = found["auc"]
        self.roc_auc_std_error = math.sqrt(found["auc_variance"])
        self.average_precision: float = found["average_precision"]
        self.log_loss: float = found["log_loss"]
        self.brier: float = found["brier"]
        self.accuracy_p_value = self._test_accuracy()

        self._z = z = _words.normal_quantile(coverage)
        self._names = _words.class_names(sample.pos_label, sample.neg_label)
        self._outline = found["outline"].reshape(-1, 5)
        self.intervals: dict[str, tuple[float, float]] = self._counts.intervals(_WITH_INTERVALS, z)
        self.intervals["roc_auc"] = normal_interval(self.roc_auc, self.roc_auc_std_error, z)

        values = [getattr(self, name) for name in _MEANINGS]
        low, high = zip(*(self.intervals.get(n, (math.nan,) * 2) for n in _MEANINGS), strict=True)
        notes = [
            f"Intervals cover {_words.percent(coverage)}: Wilson's for rates, DeLong's for "
            "roc_auc. The test that accuracy is above no_information_rate has p = "
            f"{self.accuracy_p_value:.3g}.",
            *[_words.WEIGHTS_NOTE] * (sample.weights is not None),
            *self._undefined(values),
            *self._about_scores(found, floor),
        ]
        super().__init__(
            f"Binary report for {_words.classes(sample)}, predicted where score >= {threshold}",
            {"metric": _NAMES.copy(), "value": values, "ci_low": low, "ci_high": high}
            | {"meaning": _EXPLAINED.copy()},
            {"rows": len(sample.positive)},
            notes,
        )

    def _test_accuracy(self) -> float:
        share, rows = self._counts.evidence("accuracy")
        if share == 0 or self.no_information_rate == 1:
            return 1.0
        return float(betainc(share * rows, (1 - share) * rows + 1, self.no_information_rate))

    def _undefined(self, values: list[float]) -> list[str]:
        totals = {
            "truly positive": self.tp + self.fn,
            "truly negative": self.fp + self.tn,
            "predicted positive": self.tp + self.fp,
            "predicted negative": self.fn + self.tn,
        }
        if not (empty := [kind for kind, total in totals.items() if total == 0]):
            return []
        named = zip(_MEANINGS, values[:-2], strict=False)  # The losses have their own reason.
        undefined = ", ".join(name for name, value in named if math.isnan(value))
        return [f"No row is {' or '.join(empty)}, so these are undefined (NaN): {undefined}."]

    def _about_scores(self, found: dict[str, Any], floor: float) -> list[str]:
        notes, lowest, highest = [], found["lowest"], found["highest"]
        if math.isnan(self.brier):
            notes.append(
                f"Scores run from {lowest} to {highest}, so they are not probabilities: log_loss, "
                "brier and calibration are undefined (NaN)."
                + " A decision_function predicts at threshold=0."
                * bool(self.threshold == 0.5)
            )
        if (found["distinct_scores"], lowest, highest) == (2, 0, 1):
            notes.append(
                "Every score is 0 or 1. If these are from predict, pass predict_proba's column "
                "instead: roc_auc, average_precision, log_loss and brier need graded scores."
            )
        if found["floored"]:
            notes.append(
                f"Some rows give their true class a probability under {floor:.2g}. log_loss counts "
                "it as that much, as scikit-learn does; at 0 it would be infinite."
            )
        low, high = self.intervals["roc_auc"]
        if math.isnan(low) and not math.isnan(self.roc_auc):
            notes.append(
                "roc_auc has no interval: DeLong's needs two rows of each class, and scores that "
                "vary and overlap between the classes."
            )
        fewest = min(self._counts.evidence(rate)[1] for rate in ("tpr", "tnr"))
        if not math.isnan(low) and fewest < _FEW_ROWS:
            notes.append(
                f"A class has under {_FEW_ROWS} rows' worth of evidence, so the interval of "
                "roc_auc may be too narrow."
            )
        if high < 0.5 or self.roc_auc == 0:
            notes.append(
                f"roc_auc is under 0.5. Check that high scores stand for {self.pos_label!r}, and "
                "that the rows are in the same order as those of y."
            )
        return notes

    def _tables(self) -> list[Table]:
        return [_words.matrix(self._counts, self._names), *super()._tables()]

    def plot(self, kind: str | None = None, *, ax: Any = None, **style: Any) -> Any:
        """Draw the matrix, and the ROC, precision-recall and calibration curves.

        Needs the `plot` extra. Returns the axes.

        Parameters
        ----------
        kind : {"matrix", "roc", "precision_recall", "calibration"}, default=None
            Draw only this one. Curves of several reports can share an `ax`.
        ax : Axes, or four of them if `kind` is None, default=None
        **style
            For the curves, as in `Axes.plot`: `label`, `color` and so on.
        """
        return _plots.draw_report(self, kind, ax, style)


def normal_interval(
    estimate: float, error: float, z: float, lowest: float = 0.0
) -> tuple[float, float]:
    """Within `lowest` and 1. An error of 0 would claim certainty, so it gives no interval."""
    if not error > NEGLIGIBLE_ERROR:
        return math.nan, math.nan
    return max(lowest, estimate - z * error), min(1.0, estimate + z * error)
