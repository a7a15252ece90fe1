"""What both kinds of boosting do for numbers: predictions and their intervals."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .. import _core
from .._input import Array, Table, Training
from .._input.rows import present_rows
from . import _intervals
from ._boosting import Boosting


class BoostingRegressor(RegressorMixin, Boosting, _intervals.Intervals):
    """`offset` is added to the raw scores, which are logarithms for Poisson, gamma and Tweedie."""

    #: How many rows were held out, if every fit so far held out the same ones.
    _holding: int | None
    _had_offset: bool

    def _shaped(self, predicted: Array) -> Array:
        return predicted if self._fitted_quantiles else predicted[:, 0]

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The predicted value, or a column for each of a list of quantiles."""
        return self._shaped(self._response(X, offset))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        for raw in self._staged_raw(X, offset):
            yield self._shaped(self._model.respond(raw))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """The bounds, (rows, 2), that hold a new observation with probability `coverage`.

        It needs early stopping's held-out rows, `X_val`, or a call to `calibrate_intervals`.
        """
        return self._interval(X, coverage, offset)

    def calibrate_intervals(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Base `predict_interval` on the errors in these rows, which `fit` must not have seen.

        It replaces any earlier calibration, and changes no prediction. Coverage is by weight.
        Give `groups` if some rows are related, such as those of one patient.
        """
        return self._calibrate(X, y, sample_weight, groups, offset)

    def _centres(self, X: Any, table: Table, offset: Any) -> _intervals.Centres:
        if offset is None and self.__dict__.get("_init") is None:
            if self._had_offset:
                raise ValueError(
                    "This model was fitted with an offset, and its intervals are for y at each "
                    "row's own. Pass offset."
                )
            return _centres(self._predict_table(table), self._fitted_quantiles)
        raw = self._add_start(self._predict_table(table, "predict_raw"), X, offset)
        return _centres(self._model.respond(np.ascontiguousarray(raw)), self._fitted_quantiles)

    def _least_target(self) -> float:
        return 0.0 if self._is_positive else -np.inf

    def _calibrated(
        self, model: _core.Model, parts: list[Training], held_out: Array, settings: dict[str, Any]
    ) -> dict[str, Any]:
        categorical, threads = _intervals.categorical_of(model), self._threads()
        trained_on = _intervals.remembered(self, _intervals.fingerprint(parts[0], categorical))
        holding = len(held_out) or None
        if self._continues() and (holding != self._holding or len(trained_on) > 1):
            holding = None
        fitted = {"_trained_on": trained_on, "_holding": holding}
        if len(parts) == 1 and holding is None:
            reason = "a warm start held out rows that earlier trees may have seen"
            return fitted | ({"_uncalibrated": reason} if len(held_out) else {})
        unseen = present_rows(parts[1]) if len(parts) > 1 else held_out
        chosen = _intervals.at_most(_intervals.ROWS_IN_A_FIT, unseen)
        if len(parts) > 1 and _intervals.has_training_rows(
            parts[1]._replace(categorical=categorical), trained_on, threads
        ):
            return fitted | {"_uncalibrated": "X_val has rows that it was trained on"}
        rows = _intervals.take(parts[-1], chosen, categorical)
        return fitted | calibrate(model, rows, settings["quantiles"], threads)


def calibrate(
    model: _core.Model, rows: Training, quantiles: list[float], threads: int
) -> dict[str, Any]:
    """What these held-out rows leave for intervals."""
    raw, _ = model.predict_raw(rows.table, threads)
    predicted = model.respond(raw if rows.offset is None else raw + rows.offset)
    centres = _centres(predicted, quantiles)
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(centres.values - rows.y).all():
            return {"_uncalibrated": "its held-out errors are not all finite"}
    return {"_calibration": _core.Calibration.on(rows, *centres, None, threads)}


def _centres(predicted: Array, quantiles: list[float]) -> _intervals.Centres:
    """Of several quantiles, the one nearest the median is the centre, and their range a spread."""
    if len(quantiles) < 2:
        return _intervals.Centres(predicted)
    middle = predicted[:, np.abs(np.subtract(quantiles, 0.5)).argmin()]
    spread = predicted[:, np.argmax(quantiles)] - predicted[:, np.argmin(quantiles)]
    return _intervals.Centres(np.column_stack([middle, spread]), has_spreads=True)
