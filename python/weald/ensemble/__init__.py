"""Ensembles of trees. Names that are not in `__all__` are passed on to `sklearn.ensemble`."""

from .._mirror import mirror
from ._forest import RandomForestClassifier, RandomForestRegressor
from ._hist_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor

__all__ = [
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

__getattr__ = mirror(__name__, "sklearn.ensemble")
