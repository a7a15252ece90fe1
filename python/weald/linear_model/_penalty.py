"""From the ways that scikit-learn's releases spell a penalty to its L1 and L2 parts."""

import math
from typing import Any

from .._params import ParameterError, one_of

#: The L1 and L2 parts, or None for Firth's penalty.
Strengths = tuple[float, float] | None

#: What `get_params` of a scikit-learn estimator gives for a parameter that was left alone.
UNSET = one_of("deprecated", "warn")._replace(description="")
NAMES = ("auto", "l1", "l2", "elasticnet")

_RATIOS = {"l1": 1.0, "l2": 0.0}


def given(value: Any, default: Any = None) -> Any:
    return default if UNSET.admits(value) else value


def inverse(value: float) -> float:
    return math.inf if value == 0 else 1 / float(value)


def contradiction(first: str, second: str, remedy: str) -> ParameterError:
    return ParameterError(f"{first} contradicts {second}. {remedy}.")


def l1_ratio(penalty: str | None, ratio: float | None, name: str = "l1_ratio") -> float:
    """The L1 share of a penalty, which its name and `ratio` must agree on."""
    if penalty == "elasticnet" and ratio is None:
        raise ParameterError(f"{name} must be specified when penalty is elasticnet.")
    if penalty in ("auto", "elasticnet"):
        return float(ratio or 0)
    implied = _RATIOS.get(penalty or "", 0.0)
    if ratio is not None and ratio != implied:
        raise contradiction(f"penalty={penalty!r}", f"{name}={ratio}", "Set only one of them")
    return implied


def alpha(penalty: str | None, C: float, alpha: float | None) -> float:
    """The strength. A `C` or `alpha` of 1 is a default, and gives way to the other."""
    if alpha not in (None, 1) and C != 1 and not math.isclose(alpha or 0, inverse(C)):
        remedy = "As alpha is 1/C, set either 'alpha' or 'C', but not both"
        raise contradiction(f"alpha={alpha}", f"C={C}", remedy)
    strength = inverse(C) if alpha is None or alpha == 1 else float(alpha)
    if penalty not in (None, "firth"):
        return strength
    if strength not in (0, 1):
        other = f"alpha={alpha}" if C == 1 else f"C={C}"
        raise contradiction(f"penalty={penalty!r}", other, "Set only one of them")
    return 0.0


def strengths(alpha: float, l1_ratio: float) -> Strengths:
    return alpha * l1_ratio, alpha * (1 - l1_ratio)


def check_solver(model: Any, penalties: list[Strengths], n_classes: int) -> None:
    """Refuse the settings under which scikit-learn would fit another model, or none."""
    solver, multi_class = model.solver, given(model.multi_class, "auto")
    has_l1 = any(penalty is not None and penalty[0] > 0 for penalty in penalties)
    if given(model.dual) and (solver != "liblinear" or has_l1):
        other = "an L1 penalty" if solver == "liblinear" else f"solver={solver!r}"
        raise contradiction("dual=True", other, "Leave it out: the dual has the same optimum")
    if n_classes > 2 and (solver == "liblinear" or multi_class == "ovr"):
        what = "The 'liblinear' solver" if solver == "liblinear" else "multi_class='ovr'"
        raise ParameterError(
            f"{what} does not support multiclass classification, and y has {n_classes} classes. "
            "Leave it out for a multinomial fit, or wrap the estimator in OneVsRestClassifier."
        )
    if n_classes == 2 and multi_class == "multinomial":
        raise ParameterError(
            "multi_class='multinomial' needs three classes or more, and y has 2. Leave it out, "
            "and double C for the same probabilities under an L2 penalty."
        )
