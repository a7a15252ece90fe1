"""What a fit reports, and the warnings that follow from it."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._input import Array, Layout
from .._saving import record

_MOST_NAMED = 10


class SeparationWarning(UserWarning):
    """Some columns predict a class perfectly, so the unpenalised fit has no finite optimum."""


class CollinearityWarning(UserWarning):
    """Some columns are combinations of others, and were left out of an unpenalised fit."""


@record
class Fit(NamedTuple):
    """As `LogisticFit` in the engine, with slopes and intercepts as pairs of flat arrays."""

    terms: _core.Terms
    coefficients: tuple[Array, Array]
    iterations: int
    converged: bool
    present: list[int]
    log_likelihood: float
    null_log_likelihood: float
    collinear: list[tuple[int, list[int] | None]]
    separating: list[int] | None
    root: tuple[Array, Array] | None


def by_function(flat: tuple[Array, Array]) -> tuple[Array, Array]:
    slopes, intercepts = flat
    return slopes.reshape(len(intercepts), len(slopes) // max(1, len(intercepts))), intercepts


def term_names(terms: _core.Terms, layout: Layout) -> Array:
    def name(feature: int, kind: str, level: Any) -> str:
        column = f"x{feature}" if layout.labels is None else str(layout.labels[feature])
        if kind == "level":
            return f"{column}={bool(level) if layout.meanings.get(feature) == 'boolean' else level}"
        return column if kind == "number" else f"{column} is {kind}"

    return np.array([name(*meaning) for meaning in terms.meanings()], dtype=object)


def _listed(items: Sequence[str], count: int) -> str:
    more = f" and {count - _MOST_NAMED} more" if count > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def _named(terms: Sequence[int], names: Array) -> str:
    return _listed([repr(names[term]) for term in terms[:_MOST_NAMED]], len(terms))


def separation(fit: Fit, names: Array) -> str:
    firth = 'penalty="firth" or ' if len(fit.present) == 2 else ""
    return (
        f"There is complete or quasi-complete separation by {_named(fit.separating or [], names)}: "
        "some rows' classes are predicted perfectly, so the likelihood has no maximum. The "
        f"probabilities are usable, but the coefficients are arbitrarily large. Use {firth}a "
        "finite C, or drop or merge those columns."
    )


def collinearity(fit: Fit, names: Array) -> str:
    def explain(term: int, sources: list[int] | None) -> str:
        if sources is None:
            return repr(names[term])
        why = f"a combination of {_named(sources, names)}" if sources else "constant"
        return f"{names[term]!r} ({why})"

    explained = [explain(*each) for each in fit.collinear[:_MOST_NAMED]]
    return (
        f"X is rank deficient. These collinear terms were left out, with coefficient 0: "
        f"{_listed(explained, len(fit.collinear))}. The probabilities are the same without them, "
        "so drop them."
    )


def warn_of_faults(fits: list[Fit], layout: Layout, max_iter: int, stacklevel: int = 4) -> None:
    """Each kind of warning once, for the first fit that earns it."""
    for fit in [fit for fit in fits if fit.collinear][:1]:
        message = collinearity(fit, term_names(fit.terms, layout))
        warnings.warn(message, CollinearityWarning, stacklevel=stacklevel)
    for fit in [fit for fit in fits if fit.separating is not None][:1]:
        message = separation(fit, term_names(fit.terms, layout))
        warnings.warn(message, SeparationWarning, stacklevel=stacklevel)
    for fit in [fit for fit in fits if not fit.converged and fit.separating is None][:1]:
        remedy = (
            "Increase max_iter"
            if fit.iterations >= max_iter
            else "No step lowers the loss: drop nearly collinear columns, or use a smaller C"
        )
        message = f"The fit failed to converge in {fit.iterations} iterations. {remedy}."
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
