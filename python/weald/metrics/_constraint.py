"""A limit on a rate: where it is met, and where it is met beyond chance."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from .._input import Array
from ._rates import FAMILIAR, SHARES, Counts, from_share, to_share

#: These move one way with the threshold, in the population as in the sample. So the thresholds that
#: fail a limit are those past one point, and a search among them is a single test.
_MONOTONE = ("tpr", "fpr", "tnr", "fnr", "positive_rate")
_PREDICTIVE = ("ppv", "npv", "fdr")


def slack(counts: Counts) -> float:
    """How far rounding can move a rate. Long sums of weights round more than one division does."""
    return 1e-15 if counts.squares is None else 1e-11


class Constraint(NamedTuple):
    #: As the user wrote it.
    name: str
    limit: float
    is_floor: bool

    def __str__(self) -> str:
        return f"{self.name} {self.goal}"

    @property
    def goal(self) -> str:
        return f"{'>=' if self.is_floor else '<='} {self.limit}"

    @property
    def _rate(self) -> str:
        return FAMILIAR.get(self.name, self.name)

    @property
    def _floor(self) -> float:
        """The limit as a least share, which for a ceiling is that of the other rows."""
        share = to_share(self._rate, self.limit)
        return share if self.is_floor else 1 - share

    def _evidence(self, counts: Counts) -> tuple[Any, Any]:
        """The effective numbers of rows for and against `_floor`."""
        share, rows = counts.evidence(self._rate)
        hits, misses = share * rows, (1 - share) * rows
        return (hits, misses) if self.is_floor else (misses, hits)

    def is_met(self, counts: Counts) -> Array:
        """Never where the rate is undefined."""
        rate: Array = counts.rate(self._rate)
        allowed = slack(counts) if 0 < self.limit < 1 else 0
        return rate >= self.limit - allowed if self.is_floor else rate <= self.limit + allowed

    def level(self, counts: Counts, rows: int, risk: float) -> float:
        """The level to test each threshold at, for a chance of `risk` that any passes wrongly."""
        floor, thresholds = self._floor, len(counts.cells[0])
        if self._rate in _MONOTONE or not 0 < floor < 1:
            return risk
        # The worst case is a true rate just short of the limit at every threshold. Its z-score then
        # wanders, and forgets its past at a known pace. `span` is how long it wanders.
        if self._rate not in _PREDICTIVE:
            span = 2 / (floor * (1 - floor)) + 2 * math.log(rows)
        elif counts.squares is not None:
            span = math.log(rows)
        else:
            # From the fewest hits that could pass, to all the rows of the hits' class.
            cell = SHARES[self._rate][0 if self.is_floor else 1][0]
            most = counts.cells[cell][0] + counts.cells[cell ^ 2][0]
            span = math.log(max(1, most / max(1, math.log(risk) / math.log(floor))))
        return max(_pointwise(risk, span), risk / thresholds)

    def passes(self, counts: Counts, level: float) -> Array:
        """The exact binomial test, for thresholds where the limit is met."""
        floor, (hits, misses) = self._floor, self._evidence(counts)
        if not 0 < floor < 1:
            return np.full(len(hits), floor <= 0)
        # Bernstein's inequality settles most thresholds at a small part of the cost.
        excess, variance = hits - floor * (hits + misses), floor * (1 - floor) * (hits + misses)
        passed: Array = excess**2 >= -2 * math.log(level) * (variance + excess / 3)
        close = np.flatnonzero(~passed & (hits > 0))
        passed[close] = betainc(hits[close], misses[close] + 1, floor) <= level
        return passed

    def bound(self, counts: Counts, level: float) -> float:
        """Clopper and Pearson's, at one threshold. It is within the limit where that `passes`."""
        hits, misses = self._evidence(counts)
        least = float(betaincinv(hits, misses + 1, level)) if hits > 0 else 0.0
        return float(from_share(self._rate, least if self.is_floor else 1 - least))


def _pointwise(risk: float, span: float) -> float:
    """The tail area of the z that an Ornstein-Uhlenbeck process crosses with a chance of `risk`.

    Its correlation over a time t is exp(-t / 2), so it crosses at the rate z * density(z) / 2.
    """

    def tail(z: float) -> float:
        return math.erfc(z / math.sqrt(2)) / 2

    low, high = 0.0, 40.0
    for _ in range(50):
        z = (low + high) / 2
        crossings = span * z * math.exp(-z * z / 2) / math.sqrt(8 * math.pi)
        low, high = (z, high) if tail(z) + crossings > risk else (low, z)
    return tail(high)
