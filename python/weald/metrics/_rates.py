"""The rates of a confusion matrix, at one threshold or at many, and the evidence for them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from .._input import Array

Value = TypeVar("Value", float, Array)

TN, FN, FP, TP = range(4)
CELLS = {"tp": TP, "fp": FP, "fn": FN, "tn": TN}

#: The cells that count for a rate, and those that count against it.
SHARES = {
    "accuracy": ((TP, TN), (FP, FN)),
    "tpr": ((TP,), (FN,)),
    "fpr": ((FP,), (TN,)),
    "tnr": ((TN,), (FP,)),
    "fnr": ((FN,), (TP,)),
    "ppv": ((TP,), (FP,)),
    "npv": ((TN,), (FN,)),
    "fdr": ((FP,), (TP,)),
    "f1": ((TP,), (FP, FN)),  # F1 is 2s / (1 + s) of this share.
    "positive_rate": ((TP, FP), (TN, FN)),
    "prevalence": ((TP, FN), (TN, FP)),
}
FAMILIAR = {"precision": "ppv", "recall": "tpr", "sensitivity": "tpr", "specificity": "tnr"}
#: Those that depend on the threshold.
METRICS = (
    *("accuracy", "balanced_accuracy", "tpr", "fpr", "tnr", "fnr", "ppv", "npv", "fdr", "f1"),
    "positive_rate",
)
ERROR_RATES = ("fpr", "fnr", "fdr")


def ratio(above: Any, below: Any) -> Any:
    """NaN for 0 / 0."""
    if type(below) is not np.ndarray:
        return above / below if below else math.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        return above / below


class Counts:
    """`cells` are numbers or arrays, in the order tn, fn, fp, tp.

    With weights, `squares` has each cell's sum of squared weights, each weight times `scale`.
    """

    def __init__(
        self, cells: Sequence[Any], squares: Sequence[Any] | None = None, scale: float = 1.0
    ) -> None:
        self.cells, self.squares, self.scale = cells, squares, scale

    def at(self, rows: Any) -> "Counts":
        def pick(columns: Sequence[Any]) -> list[Any]:
            picked = (column[rows] for column in columns)
            return [each if each.ndim else each.item() for each in picked]

        return Counts(pick(self.cells), self.squares and pick(self.squares), self.scale)

    def column(self, name: str) -> Any:
        """A count, or a rate by any of its names."""
        return self.cells[CELLS[name]] if name in CELLS else self.rate(FAMILIAR.get(name, name))

    def rate(self, name: str) -> Any:
        if name == "balanced_accuracy":
            return (self.rate("tpr") + self.rate("tnr")) / 2
        if name == "no_information_rate":
            positive, negative = _sides(self.cells, "prevalence")
            larger = np.maximum if type(positive) is np.ndarray else max
            return larger(positive, negative) / (positive + negative)
        hits, misses = _sides(self.cells, name)
        hits = 2 * hits if name == "f1" else hits
        return ratio(hits, hits + misses)

    def evidence(self, name: str) -> tuple[Any, Any]:
        """A rate's share, and the number of unweighted rows that would tell it as precisely."""
        if name == "balanced_accuracy":
            mean = variance = 0.0
            for share, rows in map(self.evidence, ("tpr", "tnr")):
                # Half a hit and half a miss keep a rate of 0 or 1 from seeming certain.
                smooth = (share * rows + 0.5) / (rows + 1)
                mean += smooth / 2
                variance += ratio(smooth * (1 - smooth), 4 * rows)
            return self.rate(name), ratio(mean * (1 - mean), variance)
        hits, misses = _sides(self.cells, name)
        share = ratio(hits, whole := hits + misses)
        if self.squares is None:
            return share, whole
        # Kish's effective size, from all the weights together, is far too large when they go with
        # the outcome. This one gives the share's linearised variance. In case a side has few rows
        # or none, its typical weight is taken with one more row that is typical of its class.
        (hits_2, misses_2), (for_cells, against) = _sides(self.squares, name), SHARES[name]
        hit = self._typical[for_cells[0] % 2 if len(for_cells) == 1 else 2]
        miss = self._typical[against[0] % 2 if len(against) == 1 else 2]
        hit = ratio(hits_2 + hit * hit, hits * self.scale + hit)
        miss = ratio(misses_2 + miss * miss, misses * self.scale + miss)
        return share, ratio(whole * self.scale, (1 - share) * hit + share * miss)

    @cached_property
    def _typical(self) -> tuple[float, ...]:
        """The weighted mean of the scaled weights: of negatives, of positives, and of all rows."""
        one = self.at(0) if type(self.cells[0]) is np.ndarray else self
        assert one.squares is not None
        weights, squares = _sides(one.cells, "prevalence"), _sides(one.squares, "prevalence")
        of_all = sum(squares) / (sum(weights) * self.scale)
        own = (squares[k] / (weights[k] * self.scale) if squares[k] else of_all for k in (1, 0))
        return *own, of_all

    def intervals(self, names: Iterable[str], z: float) -> dict[str, tuple[Any, Any]]:
        """Wilson's, under every name of each rate."""
        found: dict[str, tuple[Any, Any]] = {}
        for name in names:
            share, rows = self.evidence(name)
            low, high = _wilson_low(share, rows, z), 1 - _wilson_low(1 - share, rows, z)
            found[name] = from_share(name, low), from_share(name, high)
        return found | {name: found[rate] for name, rate in FAMILIAR.items() if rate in found}


def _sides(values: Sequence[Any], name: str) -> tuple[Any, Any]:
    """The totals for a share and against it."""
    hits, misses = SHARES[name]
    return (
        values[hits[0]] + values[hits[1]] if len(hits) == 2 else values[hits[0]],
        values[misses[0]] + values[misses[1]] if len(misses) == 2 else values[misses[0]],
    )


def _wilson_low(share: Any, rows: Any, z: float) -> Any:
    """In a form that is exactly 0 for a share of 0."""
    hits = share * rows
    return ratio(hits * share, hits + z * z / 2 + z * (hits * (1 - share) + z * z / 4) ** 0.5)


def from_share(name: str, share: Any) -> Any:
    return 2 * share / (1 + share) if name == "f1" else share


def to_share(name: str, rate: float) -> float:
    return rate / (2 - rate) if name == "f1" else rate


class _Derived:
    """A count or a rate, worked out when it is first read: a long table needs few of them."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, rates: "Rates[Value]", owner: type) -> Value:
        if rates is None:
            return self
        value: Value = rates._counts.column(self.name)
        setattr(rates, self.name, value)
        return value


class Rates(Generic[Value]):
    """Gives a result its counts and rates."""

    _counts: Counts

    tp = _Derived()
    fp = _Derived()
    fn = _Derived()
    tn = _Derived()
    accuracy = _Derived()
    balanced_accuracy = _Derived()
    tpr = _Derived()
    fpr = _Derived()
    tnr = _Derived()
    fnr = _Derived()
    ppv = _Derived()
    npv = _Derived()
    fdr = _Derived()
    f1 = _Derived()
    positive_rate = _Derived()
    prevalence = _Derived()
    no_information_rate = _Derived()
    precision = _Derived()
    recall = _Derived()
    sensitivity = _Derived()
    specificity = _Derived()
