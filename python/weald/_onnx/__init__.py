"""Fitted models as ONNX graphs. Only `to_onnx` imports onnx, when it is called."""

from typing import TYPE_CHECKING, Any

from ..linear_model._model import Model as Logistic
from . import refusals

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, *, offset: bool | None = None) -> "ModelProto":
    """A fitted model as an ONNX graph that does what `predict` and `predict_proba` do.

    A model fitted on an array takes one matrix, `X`, and one fitted on a frame takes a vector for
    each column. Numbers are float64 with NaN for missing, and text is missing unless it is a
    level. A regressor gives `prediction`, and a classifier `label` and `probabilities`.

    Parameters
    ----------
    model : estimator
        One of weald's trees, forests, bagging, AdaBoost, boosting or logistic regressions.
    offset : bool, default=None
        Whether the graph has an input `offset`, like that of `predict`.

    Returns
    -------
    onnx.ModelProto
    """
    refusals.check(model, offset)
    try:
        import onnx
    except ImportError as error:
        raise ImportError('to_onnx needs onnx: pip install "weald[onnx]"') from error
    if not onnx.defs.has("TreeEnsemble", "ai.onnx.ml"):
        raise ImportError('to_onnx needs onnx 1.16 or later: pip install "weald[onnx]"')
    from . import linear, trees

    if isinstance(model, Logistic):
        return linear.export(model, bool(offset))
    return trees.export(model, bool(offset))
