"""Fast trees and logistic regression for tables as they are, as scikit-learn estimators."""

from . import ensemble, inspection, linear_model, metrics, tree
from ._core import VERSION as __version__
from ._onnx import to_onnx
from ._saving import load, save
from .ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    BARTClassifier,
    BARTRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .linear_model import LogisticRegression, LogisticRegressionCV
from .tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BARTClassifier",
    "BARTRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "LogisticRegression",
    "LogisticRegressionCV",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "__version__",
    "ensemble",
    "inspection",
    "linear_model",
    "load",
    "metrics",
    "save",
    "to_onnx",
    "tree",
]
