"""What models learn. Names that are not in `__all__` are passed on to `sklearn.inspection`."""

from .._mirror import mirror
from ._curves import PartialDependence
from ._dependence import partial_dependence
from ._permutation import PermutationImportance, oob_permutation_importance
from ._shap import ShapValues, shap_values

__all__ = [
    "PartialDependence",
    "PermutationImportance",
    "ShapValues",
    "oob_permutation_importance",
    "partial_dependence",
    "shap_values",
]

__getattr__ = mirror(__name__, "sklearn.inspection")
