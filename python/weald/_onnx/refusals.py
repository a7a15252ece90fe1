"""The estimators that have no graph, each with what to do instead."""

from typing import Any

from .. import _core, _params
from .._base import Base
from ..ensemble._boosting import Boosting
from ..linear_model._model import Model as Logistic


def check(model: Any, offset: Any) -> None:
    _params.check("to_onnx", {"offset": offset}, {"offset": [_params.BOOL, _params.NONE]})
    if not isinstance(model, Base):
        raise TypeError(_foreign(model))
    model._check_fitted()
    name, state = type(model).__name__, vars(model)
    for method in ("predict", "predict_proba"):
        own = getattr(type(model), method, None)
        if own is not None and not own.__module__.startswith("weald."):
            raise TypeError(
                f"{name} has a {method} of its own, which to_onnx cannot translate. Fit and "
                "export the weald class that it derives from."
            )
    if isinstance(state.get("_model"), _core.Posterior):
        raise TypeError(
            f"to_onnx does not export {name}, whose prediction averages over all its draws of "
            "trees. Keep it with weald.save, or export a boosted model fitted to its predictions."
        )
    if "_delegate" in state:
        raise ValueError(
            f"This {name} has a {type(model.estimator_).__name__} as its estimator, and to_onnx "
            "exports only ensembles of trees. Fit it with a decision tree as estimator."
        )
    if state.get("_init") is not None:
        raise ValueError(
            f"This {name} starts from the predictions of init={type(state['_init']).__name__}, "
            'which to_onnx cannot translate. Fit it with init=None or init="zero".'
        )
    if offset and not isinstance(model, Boosting | Logistic):
        raise ValueError(
            f"{name} takes no offset. Leave out offset=True, which is for boosting and logistic "
            "regression."
        )
    if offset is None and state.get("_had_offset"):
        raise ValueError(
            f"This {name} was fitted with an offset, which is not part of the model. Call "
            "to_onnx(model, offset=True) for a graph that takes it as an input, or pass "
            "offset=False for one that predicts at an offset of 0."
        )


def _foreign(model: Any) -> str:
    if isinstance(model, type):
        return f"to_onnx takes a fitted estimator, but got the class {model.__name__}. Fit one."
    if hasattr(model, "steps"):
        remedy = (
            "weald reads text and gaps itself, so fit it on the table as it is; or export the "
            "last step, pipeline[-1], and feed it what the earlier steps give."
        )
    elif hasattr(model, "best_estimator_"):
        remedy = "Export its best_estimator_."
    else:
        remedy = "Fit one of weald's, or use the converter for that library."
    kind = type(model)
    return (
        f"to_onnx exports weald's own estimators, but got a {kind.__name__} from "
        f"{kind.__module__.partition('.')[0]}. {remedy}"
    )
