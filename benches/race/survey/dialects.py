"""A cell's settings, which are in scikit-learn's words, in those of each other library."""

from typing import Any

from ..workloads import UnsupportedError, Workload

Settings = dict[str, Any]

#: LightGBM's, XGBoost's and CatBoost's names.
LOSSES = {
    "absolute_error": ("l1", "reg:absoluteerror", "MAE"),
    "quantile": ("quantile", "reg:quantileerror", "Quantile:alpha={quantile}"),
    "poisson": ("poisson", "count:poisson", "Poisson"),
    "gamma": ("gamma", "reg:gamma", None),
    "tweedie": ("tweedie", "reg:tweedie", "Tweedie:variance_power=1.5"),
}
PATIENCE = 10


def lightgbm(name: str, value: Any, settings: Settings) -> Settings:
    match name:
        case "loss":
            return {"objective": LOSSES[value][0]}
        case "quantile":
            return {"alpha": value}
        case "max_leaf_nodes":
            return {"num_leaves": value}
        case "min_samples_leaf":
            return {"min_child_samples": value}
        case "monotonic_cst":
            return {"monotone_constraints": value}
        case "interaction_cst":
            return {"interaction_constraints": value}
        case "early_stopping":
            return {"early_stopping_round": PATIENCE}
        case "subsample":
            return {"subsample": value, "subsample_freq": 1}
        case "max_features":
            return {"feature_fraction_bynode": value}
    raise UnsupportedError(f"no {name}")


def xgboost(name: str, value: Any, settings: Settings) -> Settings:
    match name:
        case "loss":
            return {"objective": LOSSES[value][1]}
        case "quantile":
            return {"quantile_alpha": value}
        case "max_leaf_nodes":
            return {"max_leaves": value}
        case "min_samples_leaf":
            return {"min_child_weight": value}
        case "monotonic_cst":
            return {"monotone_constraints": tuple(value)}
        case "interaction_cst":
            return {"interaction_constraints": str(value)}
        case "early_stopping":
            return {"early_stopping_rounds": PATIENCE}
        case "subsample":
            return {"subsample": value}
        case "max_features":
            return {"colsample_bynode": value}
    raise UnsupportedError(f"no {name}")


def hessboost(name: str, value: Any, settings: Settings) -> Settings:
    match name:
        case "quantile":
            return {"params": xgboost(name, value, settings)}
        case "interaction_cst":
            return {"interaction_constraints": value}
    return xgboost(name, value, settings)


def catboost(name: str, value: Any, settings: Settings) -> Settings:
    match name:
        case "loss" if loss := LOSSES[value][2]:
            return {"loss_function": loss.format(**settings)}
        case "quantile" | "min_samples_leaf":
            # The quantile is part of the loss, and symmetric trees have no smallest leaf.
            return {}
        case "max_leaf_nodes":
            return {"depth": (value - 1).bit_length()}
        case "monotonic_cst":
            return {"monotone_constraints": value}
        case "early_stopping":
            return {"early_stopping_rounds": PATIENCE}
        case "subsample":
            return {"subsample": value}
        case "max_features":
            return {"rsm": value}
    raise UnsupportedError(f"no {name}={value}")


DIALECTS = {
    "lightgbm": lightgbm,
    "lightgbm-quantized": lightgbm,
    "xgboost": xgboost,
    "hessboost": hessboost,
    "catboost": catboost,
}


def translated(contender: str, settings: Settings, workload: Workload) -> Settings:
    if contender not in DIALECTS:
        return settings
    theirs: Settings = {}
    for name, value in settings.items():
        theirs |= DIALECTS[contender](name, value, settings)
    if contender == "catboost" and hasattr(workload.X, "select_dtypes"):
        theirs["cat_features"] = list(workload.X.select_dtypes(exclude="number"))
    return theirs


def validation(contender: str, X: Any, y: Any) -> Settings:
    """What `fit` takes to stop early on these rows."""
    if contender not in DIALECTS:
        return {"X_val": X, "y_val": y}
    return {"eval_set": [(X, y)]} | ({} if "lightgbm" in contender else {"verbose": False})
