"""Ensembles of trees. Names that are not in `__all__` are passed on to `sklearn.ensemble`."""

from .._mirror import mirror
from ._adaboost import AdaBoostClassifier, AdaBoostRegressor
from ._bagging import BaggingClassifier, BaggingRegressor
from ._bart import BARTClassifier, BARTRegressor
from ._classic_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from ._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._hist_boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BARTClassifier",
    "BARTRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]

__getattr__ = mirror(__name__, "sklearn.ensemble")
