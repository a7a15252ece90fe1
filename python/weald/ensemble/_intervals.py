"""Conformal prediction intervals, for every regressor that has them."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _core, _params
from .._base import Estimator
from .._input import Array, Table, Training, targets
from .._input.rows import present_rows
from .._input.rows import take as _take
from ._resampling import read_groups

#: A model keeps hashes of this many training rows, to notice them among calibration rows.
FINGERPRINTS = 64
#: The most rows that calibrate in a fit, and when asked for. More would add only time and size.
ROWS_IN_A_FIT, _ROWS_WHEN_ASKED = 2048, 65_536
#: Training rows narrow the intervals noticeably from about this share of the calibration rows.
_HARMFUL_SHARE = 0.05


#: How many rows a regressor was fitted to, and the hashes of evenly spaced ones.
Marks = tuple[int, Array]


class Centres(NamedTuple):
    #: Each output's prediction and then, if it `has_spreads`, each one's hint of the noise.
    values: Array
    has_spreads: bool = False


def check_coverage(coverage: Any) -> float:
    _params.check(
        "predict_interval", {"coverage": coverage}, {"coverage": [_params.real("(0, 1)")]}
    )
    return float(coverage)


def list_of(each: _params.Allowed) -> _params.Allowed:
    def admits(values: Any) -> bool:
        is_list = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
        return is_list and len(values) > 0 and all(map(each.admits, values))

    return _params.Allowed("a list of such", admits)


def _blank(rows: int) -> Table:
    return Table((rows, 1), np.zeros((rows, 1), np.uint8))


def take(training: Training, rows: Array, categorical: list[int]) -> Training:
    """Some rows, to be read with the `categorical` features of a model."""
    return _take(training, rows)._replace(n_classes=[], categorical=categorical, agreement=None)


def places_of_at_most(count: int, rows: int) -> Array:
    if rows <= count:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def at_most(count: int, rows: Array) -> Array:
    return rows[places_of_at_most(count, len(rows))]


def marked_places(rows: int) -> Array:
    """Those of the training rows that a model keeps the hashes of."""
    return np.arange(min(rows, FINGERPRINTS)) * rows // min(rows, FINGERPRINTS)


def categorical_of(model: Any) -> list[int]:
    return [feature for feature, _ in model.categorical()]


def fingerprint(training: Training, categorical: list[int]) -> Marks | None:
    """None for a classifier."""
    if training.n_classes:
        return None
    count = training.n_present
    places = marked_places(count)
    rows = places if training.weights is None else present_rows(training)[places]
    return count, _core.fingerprints(take(training, rows, categorical), 1)


def remembered(estimator: Any, marks: Marks | None) -> list[Marks]:
    """The marks of every table that the trees will have been fitted to, each once."""
    is_warm = getattr(estimator, "warm_start", False)
    known: list[Marks] = estimator.__dict__.get("_trained_on", []) if is_warm else []
    if marks is None or any(
        marks[0] == old[0] and np.array_equal(marks[1], old[1]) for old in known
    ):
        return known
    return [*known, marks]


def has_training_rows(rows: Training, trained_on: Sequence[Marks], threads: int) -> bool:
    hashes = np.sort(_core.fingerprints(rows, threads))
    return any(_overlap(hashes, *marks) for marks in trained_on)


def _overlap(hashes: Array, trained: int, marks: Array) -> bool:
    """Whether more training rows turn up among these than their own repeats would explain."""
    found = np.mean(hashes[np.searchsorted(hashes, marks).clip(max=len(hashes) - 1)] == marks)
    twins = np.r_[False, hashes[1:] == hashes[:-1], False]
    # As often as one of these rows has a twin among them, any other row has one too.
    chance = (np.count_nonzero(twins[1:] | twins[:-1]) + 1) / (len(hashes) + 2)
    error = np.sqrt(chance * (1 - chance) * (1 / len(marks) + 2 / len(hashes)))
    stands_out = found > chance + 3 * error + 1 / len(marks)
    return bool(stands_out and (found - chance) * trained > _HARMFUL_SHARE * len(hashes))


class Intervals(Estimator):
    """A fit sets `_calibration`, or `_uncalibrated` to say why it could not."""

    _calibration: _core.Calibration | None = None
    _uncalibrated = "it has seen no held-out rows"
    _trained_on: Sequence[Marks] = ()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """The bounds, (rows, 2), that hold a new observation with probability `coverage`.

        With several outputs the shape is (rows, outputs, 2), and each has that coverage.
        """
        return self._interval(X, coverage, None)

    def calibrate_intervals(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Base `predict_interval` on the errors in these rows, which `fit` must not have seen.

        It replaces any earlier calibration, and changes no prediction. Coverage is by weight.
        Give `groups` if some rows are related, such as those of one patient.
        """
        return self._calibrate(X, y, sample_weight, groups, None)

    def _centres(self, X: Any, table: Table, offset: Any) -> Centres:
        """The predictions for X, which has been read as `table`."""
        if "_delegate" in self.__dict__:
            return Centres(np.array(self.predict(X), float, order="C").reshape(table.shape[0], -1))
        return Centres(self._predict_table(table))

    def _least_target(self) -> float:
        """What the loss says that y cannot be under."""
        return -np.inf

    def _interval_table(self, X: Any) -> Table:
        """X means nothing to weald if another library's estimator reads it."""
        if "_delegate" not in self.__dict__:
            return self._table(X)
        return _blank(X.shape[0] if hasattr(X, "shape") else len(X))

    def _marks_of_delegate(self, y: Any) -> list[Marks]:
        values = np.asarray(y, np.float64).reshape(len(y), -1)
        return remembered(self, fingerprint(Training(_blank(len(y)), values, [], None, []), []))

    def _calibrate(self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> Self:
        table, threads = self._interval_table(X), self._threads()
        y = targets.read_columns(y, table.shape[0], self._multi_output, False)
        y, weights = targets.finite_numbers(y, "y"), targets.read_weights(sample_weight, len(y))
        centres = self._centres(X, table, offset)
        if y.shape[1] != (outputs := centres.values.shape[1] // (1 + centres.has_spreads)):
            raise ValueError(f"y has {y.shape[1]} columns, but had {outputs} in training.")
        categorical = categorical_of(self._model) if "_model" in self.__dict__ else []
        given = Training(table, y, [], weights, categorical)
        if has_training_rows(given, self._trained_on, threads):
            warnings.warn(
                "calibrate_intervals was given rows that the model was trained on. Their errors "
                "are too small, so the intervals will be too narrow. Pass held-out or newer rows.",
                UserWarning,
                stacklevel=3,
            )
        rows = at_most(_ROWS_WHEN_ASKED, present_rows(given))
        if groups is not None:
            _, groups = np.unique(read_groups(groups, len(y))[rows], return_inverse=True)
            groups = groups.astype(np.uint32)
        chosen = take(given, rows, categorical)
        self._calibration = _core.Calibration.on(
            chosen, centres.values[rows], centres.has_spreads, groups, threads
        )
        return self

    def _interval(self, X: Any, coverage: Any, offset: Any) -> Array:
        self._check_fitted()
        limits, calibration = (check_coverage(coverage), self._least_target()), self._calibration
        if calibration is None:
            raise ValueError(
                f"This {type(self).__name__} has no intervals yet, because {self._uncalibrated}. "
                "Call calibrate_intervals(X, y) with rows that it was not trained on."
            )
        table = self._interval_table(X)
        rows, threads = table.shape[0], self._threads_for(table)
        bounds = calibration.intervals(table, *self._centres(X, table, offset), limits, threads)
        return bounds if len(bounds) == rows else bounds.reshape(rows, -1, 2)
