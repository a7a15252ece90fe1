"""Logistic regression. Names that are not in `__all__` are passed on to `sklearn.linear_model`."""

from .._mirror import mirror
from ._cross_validation import LogisticRegressionCV
from ._fit import CollinearityWarning, SeparationWarning
from ._logistic import LogisticRegression
from ._summary import Summary

__all__ = [
    "CollinearityWarning",
    "LogisticRegression",
    "LogisticRegressionCV",
    "SeparationWarning",
    "Summary",
]

__getattr__ = mirror(__name__, "sklearn.linear_model")
