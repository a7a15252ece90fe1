"""Single trees. Names that are not in `__all__` are passed on to `sklearn.tree`."""

from .._mirror import mirror
from ._estimators import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from ._export import export_graphviz, export_text, plot_tree

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "export_graphviz",
    "export_text",
    "plot_tree",
]

__getattr__ = mirror(__name__, "sklearn.tree")
