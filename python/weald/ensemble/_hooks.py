"""The parts of a boosted fit that run in Python: a callable loss, a scorer and a monitor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from .. import _core
from .._input import Array, Training

#: A scorer sees at most this many of the training rows.
_SCORED_ROWS = 10_000


class CallableLoss:
    """`loss(y, raw)` gives gradients and hessians. A classifier's y holds class indices."""

    def __init__(self, loss: Callable[..., Any], training: Training) -> None:
        self.loss, self.training = loss, training
        self._last: tuple[Array, Array, float] | None = None

    def derivatives(self, rows: Array, raw: Array) -> tuple[Array, Array]:
        raw = raw if len(raw) == len(rows) else raw.reshape(len(rows), -1)
        given = self.loss(self.training.y[rows, 0].astype(np.float64), raw)
        try:
            gradient, hessian = (np.broadcast_to(np.asarray(a, float), raw.shape) for a in given)
        except (TypeError, ValueError):
            raise ValueError(
                f"loss must return (gradient, hessian), each of the raw scores' shape {raw.shape}."
            ) from None
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all() and hessian.min() >= 0):
            raise ValueError(
                "loss must return finite gradients and hessians, and no negative hessian."
            )
        if not hessian.any():
            raise ValueError("loss returned only zero hessians. Return 1 for plain gradient steps.")
        return gradient.ravel(), hessian.ravel()

    def _mean(self, rows: Array, values: Array) -> float:
        weights = None if self.training.weights is None else self.training.weights[rows]
        return float(np.average(values.reshape(len(rows), -1).sum(axis=1), weights=weights))

    def best_constant(self) -> float:
        """Where the mean gradient of a single output turns positive, or 0 if it never does."""
        from scipy.optimize import brentq

        weights, offset = self.training.weights, self.training.offset
        rows = np.arange(len(self.training.y)) if weights is None else np.flatnonzero(weights)
        start = np.zeros(len(rows)) if offset is None else offset[rows, 0]

        def slope(constant: float) -> float:
            return self._mean(rows, self.derivatives(rows, start + constant)[0])

        downhill = -np.sign(slope(0.0))
        for end in downhill * 2.0 ** np.arange(64 if downhill else 0):
            if slope(end) * downhill >= 0:
                return float(brentq(slope, 0.0, end))
        return 0.0

    def fall(self, rows: Array, raw: Array) -> float:
        """How far the mean loss has fallen since the first call, by integrating the gradient."""
        gradient = self.derivatives(rows, raw)[0]
        last_raw, last_gradient, fall = self._last or (raw, gradient, 0.0)
        fall -= self._mean(rows, (gradient + last_gradient) / 2 * (raw - last_raw))
        self._last = raw, gradient, fall
        return fall


class Scored:
    """Scores one set of rows after each round, by a scorer that is given the model so far."""

    def __init__(
        self, scorer: Any, X: Any, training: Training, labels: Array | None, thinned: bool
    ) -> None:
        self.scorer, self.X, self.training = scorer, X, training
        self.labels, self.thinned = labels, thinned
        self._chosen: tuple[Array, Any] | None = None

    def __call__(self, estimator: Any, rows: Array, raw: Array) -> float:
        if self._chosen is None:
            count = min(len(rows), _SCORED_ROWS) if self.thinned else len(rows)
            places = np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))
            self._chosen = places, take_rows(self.X, rows[places].astype(np.intp))
        (places, X), weights = self._chosen, self.training.weights
        y = self.training.y[rows[places], 0]
        estimator._known = X, raw.reshape(len(rows), -1)[places]
        weighted = {} if weights is None else {"sample_weight": weights[rows[places]]}
        return float(
            self.scorer(estimator, X, y if self.labels is None else self.labels[y], **weighted)
        )


def take_rows(X: Any, rows: Array) -> Any:
    if hasattr(X, "column_names"):
        return X.take(rows)
    return _safe_indexing(X.tocsr() if scipy.sparse.issparse(X) else X, rows)


class Hooks:
    """What the engine calls. `snapshot` makes an estimator of a model and its history."""

    def __init__(
        self,
        snapshot: Callable[[_core.Model, Any], Any],
        loss: CallableLoss | None,
        judges: list[Callable[[Any, Array, Array], float]],
        monitor: Any,
    ) -> None:
        self.snapshot, self.loss, self.judges, self.monitor = snapshot, loss, judges, monitor
        self.scores_rounds = bool(judges)

    def derivatives(self, rows: Array, raw: Array) -> tuple[Array, Array]:
        assert self.loss is not None
        return self.loss.derivatives(rows, raw)

    def review(
        self, model: _core.Model, history: Any, parts: list[Any]
    ) -> tuple[list[float], bool]:
        estimator = self.snapshot(model, history)
        scores = [judge(estimator, *part) for judge, part in zip(self.judges, parts, strict=False)]
        done = len(history[0]) - 1
        return scores, bool(
            self.monitor and done and self.monitor(done - 1, estimator, {"self": estimator})
        )
