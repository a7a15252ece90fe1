"""The threshold that is best for a metric or for costs, within limits."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _params
from .._input import Array
from .._params import CALLABLE, NONE, instance, one_of, real
from .._report import Report, Table
from . import _words
from ._constraint import Constraint, slack
from ._rates import CELLS, ERROR_RATES, FAMILIAR, METRICS, Counts, Rates
from ._sample import RULES, Sample, read_sample
from ._table import ThresholdTable

_NAMES = (*METRICS, *FAMILIAR)
_MAPPING = [instance(Mapping, "a dict"), NONE]
_RULES = {
    "metric": [one_of(*_NAMES), CALLABLE, NONE],
    "costs": _MAPPING,
    "at_least": _MAPPING,
    "at_most": _MAPPING,
    "confidence": [real("[0.5, 1)"), NONE],
    **RULES,
}
#: Of the bounds and intervals, when no confidence is asked for.
_USUAL_CONFIDENCE = 0.95


def best_threshold(
    y: Any,
    score: Any,
    metric: str | Callable[[ThresholdTable], Any] | None = None,
    *,
    costs: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    confidence: float | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_jobs: int | None = None,
) -> "BestThreshold":
    """The best of all thresholds. Give it scores of rows that the model was not trained on.

    Among equally good thresholds, the one of highest balanced accuracy wins, then the highest.

    Parameters
    ----------
    metric : str or callable, default=None
        A rate of `threshold_table`. "fpr", "fnr" and "fdr" are minimised, and the others maximised.
        A callable takes the table and returns an array to maximise. With neither this nor `costs`,
        it is "balanced_accuracy".
    costs : dict, default=None
        What one "fp", "fn", "tp" or "tn" costs, as in `{"fp": 1, "fn": 20}`. The mean is minimised.
    at_least, at_most : dict, default=None
        Limits on rates, as in `at_least={"precision": 0.9}`. If no threshold meets them all, that
        is a ValueError.
    confidence : float, default=None
        The least chance that the limits all hold in the population that the rows came from.
        None asks only that they hold on these rows.

    The other parameters are those of `binary_report`.
    """
    _params.check("best_threshold", locals(), _RULES)
    if metric is not None and costs is not None:
        raise ValueError("Pass metric or costs, not both. at_least and at_most can limit a metric.")
    if costs is not None and not any(_read("costs", costs, CELLS, "(-inf, inf)").values()):
        raise ValueError(
            f'costs is {costs!r}, so nothing costs anything. Try {{"fp": 1, "fn": 5}}.'
        )
    constraints = [
        Constraint(name, limit, parameter == "at_least")
        for parameter, limits in (("at_least", at_least), ("at_most", at_most))
        for name, limit in _read(parameter, limits or {}, _NAMES, "[0, 1]").items()
    ]
    if confidence is not None and not constraints:
        raise ValueError("confidence is the chance that limits hold. Pass at_least or at_most too.")
    sample = read_sample(y, score, sample_weight, pos_label, n_jobs)
    table = ThresholdTable(sample, None)
    if not 0 < np.count_nonzero(sample.positive) < len(sample.positive):
        kind = "negative" if sample.positive[0] else "positive"
        raise ValueError(
            f"y has no {kind} row with weight. Choosing a threshold needs both classes."
        )

    # Each limit gets an equal part of the risk.
    risk = (1 - (confidence or _USUAL_CONFIDENCE)) / max(1, len(constraints))
    levels = {each: each.level(table._counts, len(sample.positive), risk) for each in constraints}
    allowed = _allowed(table._counts, levels, confidence)
    objective = _objective(table, metric or "balanced_accuracy", costs)
    row = _best_row(table._counts, objective, allowed)
    return BestThreshold(sample, table, row, objective, levels, confidence)


def _read(parameter: str, given: Mapping[str, Any], names: Any, span: str) -> dict[str, float]:
    for name, value in given.items():
        if name not in names:
            listed = ", ".join(map(repr, names))
            raise ValueError(f"{parameter} has the key {name!r}. Its keys must be among {listed}.")
        entry = f"{parameter}[{name!r}]"
        _params.check("best_threshold", {entry: value}, {entry: [real(span)]})
    return {name: float(value) for name, value in given.items()}


class _Objective(NamedTuple):
    name: str
    values: Array
    is_loss: bool


def _objective(table: ThresholdTable, metric: Any, costs: Mapping[str, float] | None) -> _Objective:
    if costs is not None:
        total = sum(table._counts.at(0).cells)
        parts = [getattr(table, cell) * (float(cost) / total) for cell, cost in costs.items()]
        return _Objective("cost", sum(parts[1:], parts[0]), is_loss=True)
    if isinstance(metric, str):
        return _Objective(metric, getattr(table, metric), metric in ERROR_RATES)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.asarray(metric(table), dtype=np.float64)
    if values.shape != (len(table),):
        raise ValueError(
            f"metric must return a value for each of the table's {len(table)} thresholds, "
            f"but returned the shape {values.shape}."
        )
    return _Objective("metric", values, is_loss=False)


def _allowed(counts: Counts, levels: dict[Constraint, float], confidence: float | None) -> Array:
    allowed = np.ones(len(counts.cells[0]), bool)
    for constraint in levels:
        allowed &= constraint.is_met(counts)
    wanted = " and ".join(map(str, levels))
    if not allowed.any():
        reach = []
        for each in levels:
            best = (np.fmax if each.is_floor else np.fmin).reduce(counts.column(each.name))
            reach.append(
                f"the {'highest' if each.is_floor else 'lowest'} {each.name} is {best:.6g}"
            )
        raise ValueError(
            f"No threshold has {wanted}. {'Taken one at a time' if len(reach) > 1 else 'Of all'}, "
            f"{' and '.join(reach)}. Loosen a limit or improve the scores."
        )
    if confidence is not None:
        for constraint, level in levels.items():
            if len(rows := np.flatnonzero(allowed)):
                allowed[rows] = constraint.passes(counts.at(rows), level)
        if not allowed.any():
            raise ValueError(
                f"No threshold has {wanted} with {_words.percent(confidence)} confidence, though "
                "some have it on these rows. Loosen a limit, lower confidence or get more rows."
            )
    return allowed


def _best_row(counts: Counts, objective: _Objective, allowed: Array) -> int:
    gains = -objective.values if objective.is_loss else objective.values
    best = np.fmax.reduce(gains if allowed.all() else gains[allowed])
    if np.isnan(best):
        raise ValueError(f"{objective.name} is undefined at every threshold within the limits.")
    tied = np.flatnonzero(allowed & (gains >= best * (1 - math.copysign(slack(counts), best))))
    # Otherwise the most recall could come with needless false positives.
    balance = counts.at(tied).rate("balanced_accuracy")
    return int(tied[(balance >= balance.max() - slack(counts)).argmax()])


class BestThreshold(Report, Rates[float]):
    """What `best_threshold` finds.

    Attributes
    ----------
    threshold : float
        One of the scores, or infinity if it is best to predict no row positive.
    pos_label
        Pass both to scikit-learn's `FixedThresholdClassifier`.
    value : float
        The metric, or the mean cost of a row.
    bounds : dict
        For each limit, the one-sided confidence bound of its rate, allowing for the search, at
        `confidence`, or else 95%. A rate with two limits has the pair.
    intervals : dict
        Wilson's 95% interval for each rate, which does not allow for the search.
    tp, fp, fn, tn, precision, recall, ...
        The counts and rates of `BinaryReport`, on these rows.
    """

    def __init__(
        self,
        sample: Sample,
        table: ThresholdTable,
        row: int,
        objective: _Objective,
        levels: dict[Constraint, float],
        confidence: float | None,
    ) -> None:
        self._counts = counts = table._counts.at(row)
        self._names = _words.class_names(sample.pos_label, sample.neg_label)
        self.threshold, self.pos_label = float(table.thresholds[row]), sample.pos_label
        self.value = float(objective.values[row])
        z = _words.normal_quantile(_USUAL_CONFIDENCE)
        self.intervals = counts.intervals(METRICS, z)
        bounds = {each: each.bound(counts, level) for each, level in levels.items()}
        self.bounds: dict[str, Any] = {}
        for each, bound in bounds.items():
            self.bounds[each.name] = (
                (self.bounds[each.name], bound) if each.name in self.bounds else bound
            )

        rows = [(objective.name, "least" if objective.is_loss else "most", self.value, math.nan)]
        rows += [(each.name, each.goal, counts.column(each.name), b) for each, b in bounds.items()]
        shown = {FAMILIAR.get(name, name) for name, *_ in rows}
        rest = [n for n in ("precision", "recall", "specificity") if FAMILIAR[n] not in shown]
        rows += [(name, "", counts.column(name), math.nan) for name in rest]
        names, goals, values, limits = zip(*rows, strict=True)
        low, high = zip(*(self.intervals.get(n, (math.nan,) * 2) for n in names), strict=True)
        super().__init__(
            f"Best threshold for {_words.classes(sample)}: score >= {self.threshold}",
            {"metric": names, "goal": goals, "value": values, "bound": limits}
            | {"ci_low": low, "ci_high": high},
            {"rows": len(sample.positive), "thresholds": len(table)},
            [
                *_about_bounds(bounds, confidence),
                "Intervals are Wilson's at 95%. They take the threshold as given, so they flatter "
                "what it was chosen for.",
                *[_words.WEIGHTS_NOTE] * (sample.weights is not None),
            ],
        )
        if self.positive_rate in (0, 1):
            which = "every" if self.positive_rate else "no"
            self.notes.insert(0, f"This threshold predicts {which} row positive.")

    def _tables(self) -> list[Table]:
        return [_words.matrix(self._counts, self._names), *super()._tables()]


def _about_bounds(bounds: dict[Constraint, float], confidence: float | None) -> list[str]:
    if not bounds:
        return []
    note = (
        f"Bounds are one-sided at {_words.percent(confidence or _USUAL_CONFIDENCE)} confidence"
        f"{' together' * (len(bounds) > 1)}, and allow for the search."
    )
    doubtful = [
        str(each)
        for each, bound in bounds.items()
        if (bound < each.limit if each.is_floor else bound > each.limit)
    ]
    if doubtful and confidence is None:
        note += (
            f" These rows have {' and '.join(doubtful)}, but fresh ones may well not. "
            "Pass confidence=0.95 to keep the bounds within the limits."
        )
    return [note]
