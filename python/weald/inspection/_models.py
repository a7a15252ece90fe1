"""What inspection needs to know of an estimator: its kind, and its outputs' names and units."""

from typing import Any

from sklearn.base import is_classifier

from .. import _core
from .._base import Estimator
from .._input import Array


def require_trees(model: Any, function: str) -> None:
    """Refuse all but weald's own fitted trees, and say where a wrapper keeps them."""
    name = type(model).__name__
    if isinstance(model, Estimator):
        model._check_fitted()
        if "_delegate" in model.__dict__:
            raise TypeError(
                f"{function} needs trees, but this {name} is made of "
                f"{type(model.estimator_).__name__}. Use permutation_importance or "
                "partial_dependence, which take any estimator."
            )
        return
    if hasattr(model, "steps"):
        remedy = "Pass its last step, pipeline[-1], and X as pipeline[:-1].transform(X)."
    elif hasattr(model, "best_estimator_"):
        remedy = "Pass its best_estimator_."
    elif hasattr(model, "regressor_"):
        remedy = "Pass its regressor_, which works in the units of the transformed target."
    else:
        remedy = "permutation_importance and partial_dependence take any estimator."
    library = type(model).__module__.partition(".")[0]
    raise TypeError(
        f"{function} needs one of weald's tree models, not {library}'s {name}. {remedy}"
    )


def column_names(labels: Any, count: int) -> list[str]:
    return [f"x{i}" for i in range(count)] if labels is None else [str(each) for each in labels]


def output_names(classes: list[Array], count: int) -> list[str]:
    """Two classes have one output, which is for the second."""
    if not classes:
        return ["y"] if count == 1 else [f"y{i}" for i in range(count)]
    if len(classes) > 1:
        return [f"y{i} = {label}" for i, own in enumerate(classes) for label in own]
    return [str(label) for label in classes[0][-count:]]


def quantile_names(model: Any) -> list[str]:
    """Empty unless the model predicts a list of quantiles."""
    return [f"quantile {share:g}" for share in getattr(model, "_fitted_quantiles", ())]


def raw_units(model: Any) -> str:
    """The units of what a model's trees add up to."""
    if isinstance(model._model, _core.Posterior):
        return "probit" if is_classifier(model) else "units of y"
    link, factor = model._model.link
    if hasattr(model, "estimator_weights_"):
        return "weighted vote"
    if link == "logistic":
        return "log-odds" if factor == 1 else "half log-odds"
    if link in ("exp", "softmax"):
        return "log of the mean" if link == "exp" else "log-odds (softmax score)"
    return "probability" if is_classifier(model) else "units of y"
