"""DeLong's paired test of two areas under the ROC curve."""

import math
from typing import Any

from .. import _core, _params
from .._input import Array
from .._report import Report
from . import _words
from ._binary import NEGLIGIBLE_ERROR, normal_interval
from ._sample import RULES, Sample, read_sample


def compare_auc(
    y: Any,
    score_a: Any,
    score_b: Any,
    sample_weight: Any = None,
    pos_label: Any = None,
    *,
    coverage: float = 0.95,
    n_jobs: int | None = None,
) -> "AucComparison":
    """Test whether two scores for the same rows have the same area under the ROC curve.

    The test is about these two fitted models on new rows, not about how they vary when they are
    trained again. The parameters are those of `binary_report`.
    """
    _params.check("compare_auc", locals(), {"coverage": _words.COVERAGE, **RULES})
    sample = read_sample(y, score_a, sample_weight, pos_label, n_jobs, "score_a")
    return AucComparison(sample, sample.other_scores(score_b, "score_b"), coverage)


class AucComparison(Report):
    """What `compare_auc` finds. What is undefined is NaN, and `notes` says why.

    Attributes
    ----------
    auc_a, auc_b : float
    difference, std_error, ci_low, ci_high : float
        Of `auc_a - auc_b`.
    z, p_value : float
        The test is two-sided.
    pos_label
    """

    def __init__(self, sample: Sample, second: Array, coverage: float) -> None:
        estimates, variances = _core.compare_scores(sample.buffers, second, sample.threads)
        errors, quantile = list(map(math.sqrt, variances)), _words.normal_quantile(coverage)
        rows = zip(estimates, errors, (0.0, 0.0, -1.0), strict=True)
        low, high = zip(
            *(normal_interval(e, se, quantile, end) for e, se, end in rows), strict=True
        )
        self.auc_a, self.auc_b, self.difference = estimates
        self.std_error, self.ci_low, self.ci_high = errors[2], low[2], high[2]
        self.pos_label, self.z = sample.pos_label, math.nan

        notes = [f"Intervals cover {_words.percent(coverage)}, and the test is two-sided."]
        notes += [_words.WEIGHTS_NOTE] * (sample.weights is not None)
        if math.isnan(self.std_error):
            notes.append("The test is undefined (NaN): it needs two rows of each class.")
        elif self.std_error > NEGLIGIBLE_ERROR:
            self.z = self.difference / self.std_error
        elif abs(self.difference) <= NEGLIGIBLE_ERROR:
            self.z = 0.0
            notes.append("Both scores rank every row alike among the other class.")
        else:
            notes.append("The test is undefined (NaN): the difference is the same for every row.")
        self.p_value = math.erfc(abs(self.z) / math.sqrt(2))
        facts = {"rows": len(sample.positive), "z": self.z, "p_value": self.p_value}
        super().__init__(
            f"DeLong's paired test of ROC AUC for {_words.classes(sample)}",
            {"score": ["a", "b", "a - b"], "roc_auc": estimates, "std_error": errors}
            | {"ci_low": low, "ci_high": high},
            {name: value for name, value in facts.items() if not math.isnan(value)},
            notes,
        )
