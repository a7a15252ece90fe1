"""Fast trees and logistic regression for tables as they are, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import ensemble, linear_model, tree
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

if TYPE_CHECKING:
    from . import inspection, metrics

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


def __getattr__(name: str) -> Any:
    """These are imported when first used, to keep `import weald` quick."""
    if name in ("dask", "inspection", "metrics"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
