"""Standard errors and intervals, from a root R of the covariance RᵀR that the fit keeps.

Every class is measured against the first that had weight.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import scipy.sparse

from .. import _core, _params
from .._input import Array, Table, Training
from .._input.table import as_array
from .._input.targets import read_labels
from .._saving import record
from ._fit import Fit, by_function, separation

#: About this many products of rows with the root are held at a time.
_BLOCK_VALUES = 1 << 23


@record
@dataclass(frozen=True)
class Evidence:
    """What inference needs of a fit. It holds no rows."""

    #: Without its coefficients, which the estimator has.
    fit: Fit
    fingerprint: int
    #: How many coefficients were estimated freely.
    rank: int
    #: "none", "firth" or "shrinking".
    penalty: str
    has_intercept: bool
    #: The sum of the sample weights.
    observations: float
    has_sample_weights: bool
    class_weights: Array | None

    def obstacle(self, names: Array, classical: bool) -> str | None:
        """Why there are no standard errors, and what to do."""
        if self.penalty == "shrinking":
            return (
                "The fit is penalised, which shrinks the coefficients, so classical errors would "
                'mislead. For inference, fit with penalty=None or penalty="firth".'
            )
        if self.fit.separating is not None:
            return separation(self.fit, names)
        if not self.fit.converged:
            return "The fit did not converge, so it has no standard errors. Increase max_iter."
        if self.fit.root is None:
            return (
                f"Standard errors are kept for up to {_core.MOST_COEFFICIENTS} coefficients, and "
                "this fit has more. Use fewer columns or levels."
            )
        if classical and self.class_weights is not None:
            return (
                "The fit is class-weighted, so classical errors would mislead. Fit without "
                'class_weight, or take robust errors from summary(X, y, cov="robust").'
            )
        return None

    def root(self) -> tuple[Array, Array]:
        assert self.fit.root is not None
        return by_function(self.fit.root)

    def root_matrix(self) -> Array:
        """A column for each class but the first, and within it for the intercept and each term."""
        slopes, intercepts = self.root()
        whole = np.column_stack([intercepts, slopes]) if self.has_intercept else slopes
        return whole.reshape(self.rank, whole.shape[1] * (len(self.fit.present) - 1))

    def rooted(self, table: Table, threads: int) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, as products with the root: by row, row of the root, and class."""
        root, others = self.root(), len(self.fit.present) - 1
        step = max(1, _BLOCK_VALUES // max(1, len(root[1])))
        for start in range(0, table.shape[0] if self.rank else 0, step):
            stop = min(start + step, table.shape[0])
            products, _ = self.fit.terms.apply(table, root, threads, rows=(start, stop))
            yield slice(start, stop), products.reshape(stop - start, -1, others)


def fingerprint(slopes: Array, intercepts: Array) -> int:
    """Tells whether coefficients are still those of a fit. Adding 0 evens out the sign of 0."""
    return zlib.crc32((slopes.ravel() + 0.0).data, zlib.crc32(intercepts.data))


def normal_quantile(coverage: Any, owner: str) -> float:
    _params.check(owner, {"coverage": coverage}, {"coverage": [_params.real("(0, 1)")]})
    return -NormalDist().inv_cdf((1 - float(coverage)) / 2)


def by_class(scores: Array, present: list[int]) -> Array:
    """Scores, or anything else with a column for each function, with one for each class present."""
    return (
        np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores[:, present]
    )


def probability_bounds(
    evidence: Evidence, table: Table, scores: Array, z: float, threads: int
) -> Array:
    """Wald bounds on each class's log-odds against all others, as probabilities."""
    present = evidence.fit.present
    is_binary, bounds = scores.shape[1] == 1, np.zeros((*scores.shape, 2))
    scores = by_class(scores, present)
    judged = [(1, 0)] if is_binary else list(enumerate(present))
    errors = np.zeros((len(scores), len(judged)))
    for rows, products in evidence.rooted(table, threads):
        for place, (own, _) in enumerate(judged):
            slopes = -scipy.special.softmax(
                np.where(np.arange(len(present)) == own, -np.inf, scores[rows]), 1
            )
            slopes[:, own] = 1
            changes = np.einsum("irk,ik->ir", products, slopes[:, 1:])
            errors[rows, place] = np.sqrt(np.einsum("ir,ir->i", changes, changes))
    for place, (own, column) in enumerate(judged):
        log_odds = scores[:, own] - scipy.special.logsumexp(np.delete(scores, own, axis=1), axis=1)
        bounds[:, column] = scipy.special.expit(log_odds[:, None] + errors[:, [place]] * [-z, z])
    return bounds[:, 0] if is_binary else bounds


def _residuals(evidence: Evidence, scores: Array, labels: Array, weights: Array) -> Array:
    """Each row's weighted residual for each class but the first, if these are the rows fitted."""
    is_own = labels[:, None] == evidence.fit.present
    logs = scipy.special.log_softmax(by_class(scores, evidence.fit.present), axis=1)
    found, expected = np.sum(weights[:, None] * is_own * logs), evidence.fit.log_likelihood
    if not np.isclose(found, expected, rtol=1e-7, atol=0):
        raise ValueError(
            f"Robust errors need the training rows, but these have log-likelihood {found:.8g} "
            f"where the fit had {expected:.8g}. Pass the X, y, sample_weight and offset of fit."
        )
    weighted: Array = weights[:, None] * (is_own - np.exp(logs))[:, 1:]
    return weighted


def _read_groups(groups: Any, counts: Array) -> Array:
    """Each row's group, numbered from 0. Only rows for which `counts` holds make a group."""
    array = as_array(groups, "groups")
    if array.shape != counts.shape:
        raise ValueError(
            f"groups has shape {array.shape}, but X has {len(counts)} rows. Give one for each row."
        )
    # Any number can name a group, though not a class.
    kept = array[counts]
    if kept.dtype.kind == "f" and not np.isnan(kept).any():
        kept = np.unique(kept, return_inverse=True)[1]
    try:
        labels, (found,) = read_labels(kept[:, None], None)
    except ValueError:
        raise ValueError("groups has missing values. Give every row a group.") from None
    if len(found) < 2:
        raise ValueError("groups has only one value, but clustered errors need at least 2.")
    numbers = np.zeros(len(counts), np.intp)
    numbers[counts] = labels[:, 0]
    return numbers


def _filling(
    evidence: Evidence, table: Table, residuals: Array, groups: Array | None, threads: int
) -> Array:
    """The sum of the squares of each row's or group's gradient."""
    filling = np.zeros((evidence.rank, evidence.rank))
    sums = np.zeros((0 if groups is None else groups.max() + 1, evidence.rank))
    for rows, products in evidence.rooted(table, threads):
        gradients = np.einsum("irk,ik->ir", products, residuals[rows])
        if groups is None:
            filling += gradients.T @ gradients
        else:
            seen, places = np.unique(groups[rows], return_inverse=True)
            members = scipy.sparse.csr_array(
                (np.ones(len(places)), (places, np.arange(len(places))))
            )
            sums[seen] += members @ gradients
    return filling if groups is None else sums.T @ sums


def sandwich(
    evidence: Evidence, training: Training, scores: Array, cov: str, groups: Any, threads: int
) -> Array:
    """M of the robust covariance RᵀMR, with statsmodels' corrections for small samples."""
    labels = training.y[:, 0]
    weights = np.ones(len(labels)) if training.weights is None else training.weights
    if evidence.class_weights is not None:
        weights = weights * evidence.class_weights[labels]
    rows, correction = int(np.count_nonzero(weights)), 1.0
    if cov in ("HC1", "cluster"):
        correction = rows / max(1, rows - evidence.rank)
    if groups is not None:
        groups = _read_groups(groups, weights > 0)
        correction *= (rows - 1) / rows * (groups.max() + 1) / groups.max()
    residuals = _residuals(evidence, scores, labels, weights)
    return correction * _filling(evidence, training.table, residuals, groups, threads)
