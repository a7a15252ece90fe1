"""Judging scores. Names that are not in `__all__` are passed on to `sklearn.metrics`."""

from .._mirror import mirror
from ._best import BestThreshold, best_threshold
from ._binary import BinaryReport, binary_report
from ._compare import AucComparison, compare_auc
from ._table import ThresholdTable, threshold_table

__all__ = [
    "AucComparison",
    "BestThreshold",
    "BinaryReport",
    "ThresholdTable",
    "best_threshold",
    "binary_report",
    "compare_auc",
    "threshold_table",
]

__getattr__ = mirror(__name__, "sklearn.metrics")
