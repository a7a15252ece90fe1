"""What several results say in the same way."""

from statistics import NormalDist
from typing import Any

import numpy as np

from .. import _params
from .._report import Table, table_of
from ._rates import Counts
from ._sample import Sample

COVERAGE = [_params.real("(0, 1)")]
WEIGHTS_NOTE = (
    "Counts are sums of weights. For uncertainty each row is one observation, so the weights' "
    "scale does not matter."
)


def normal_quantile(coverage: float) -> float:
    return -NormalDist().inv_cdf((1 - float(coverage)) / 2)


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def classes(sample: Sample) -> str:
    against = "" if sample.neg_label is None else f" against {sample.neg_label!r}"
    return f"pos_label={sample.pos_label!r}{against}"


def class_names(pos_label: Any, neg_label: Any) -> list[str]:
    """The negative, then the positive."""
    return [f"not {pos_label}" if neg_label is None else str(neg_label), str(pos_label)]


def matrix(counts: Counts, names: list[str]) -> Table:
    """Laid out as by scikit-learn's `confusion_matrix`."""
    tn, fn, fp, tp = counts.cells
    table = table_of({"": np.array([f"truly {name}" for name in names])})
    # One at a time, because two labels can print alike, as 1 and "1" do.
    for name, cells in zip(names, ([tn, fn], [fp, tp]), strict=True):
        column = {f"predicted {name}": np.array(cells)}
        table += table_of(column, precise=column)
    return table
