"""Fast tree models for tables as they are, as scikit-learn estimators."""

from . import ensemble
from ._core import VERSION as __version__
from .ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "__version__",
    "ensemble",
]
