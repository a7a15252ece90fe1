"""What forests and bagging share: independent trees on samples of the rows."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .. import _core, _outputs, _params
from .._base import Data, Estimator, warn, warn_of_unseen
from .._input import Array, Table, Training
from .._input.fingerprint import Fingerprint
from .._params import BOOL, CALLABLE
from .._progress import progress_bar
from ..tree._growth import forest_settings
from ._intervals import FINGERPRINTS, Centres, Intervals, remembered
from ._members import templates
from ._resampling import same_draws, seldom_out_of_bag

RULES: _params.Rules = {
    **_params.COMMON,
    "n_estimators": [_params.TREES],
    "bootstrap": [BOOL],
    "oob_score": [BOOL, CALLABLE],
    "verbose": _params.VERBOSE,
    "warm_start": [BOOL],
}
REDRAWN = "a warm start changed the rows, their weights or groups, or how they are drawn"
SAMPLED = "weald.dask.fit drew each tree's rows from a table too large for one worker"
#: A bootstrap draws by weight, so a heavy row is in nearly every tree's bag.
HEAVY_ROWS = (
    'For class weights, use class_weight="balanced_subsample" or bootstrap="balanced" instead; '
    "for sample weights, lower max_samples."
)


def weight_of(training: Training) -> float | None:
    return None if training.weights is None else float(training.weights.sum())


class Averaging(Estimator):
    _settings: dict[str, Any]
    #: How many rows X had, and their weights.
    _rows: tuple[int, Array | None]
    #: Of the rows that every tree drew from in the same way. Otherwise None: see `_why_unknown`.
    _fingerprint: Fingerprint | None

    def _grow(
        self,
        data: Data,
        growth: dict[str, Any],
        sampling: dict[str, Any],
        template: Any,
        **fitted: Any,
    ) -> None:
        self._check_sampling()
        earlier, seeds = self._earlier() if self._continues() else (None, [])
        seed, training = _params.draw_seed(self.random_state), data.training
        settings = self._plan(
            growth, sampling, training.n_present, weight_of(training), seed, seeds
        )
        one_source = earlier is None or self._draws_as_before(training, settings)
        if self.oob_score and not one_source:
            raise ValueError(
                f"oob_score=True cannot be honest, because {REDRAWN}. "
                "Keep them the same, or fit afresh."
            )
        with progress_bar(self, self.n_estimators - len(seeds)) as progress:
            model, learnt = self._complete(data, settings, earlier, one_source, progress)
        if earlier is None:
            fitted["_fingerprint"] = Fingerprint.of(model, training, self._threads())
        else:
            fitted["_fingerprint"] = self._fingerprint if one_source else None
        self._keep(model, data, settings, template, **fitted, **learnt)

    def _check_sampling(self) -> None:
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _plan(
        self,
        growth: dict[str, Any],
        sampling: dict[str, Any],
        rows: int,
        weight: float | None,
        seed: int,
        earlier_seeds: Sequence[int] = (),
    ) -> dict[str, Any]:
        """The engine's settings, for so many present `rows` and their total `weight`."""
        resampling = sampling.get("resampling")
        by_share = resampling is not None and resampling["share"] is not None
        return forest_settings(growth, seed, **sampling) | {
            "n_estimators": self.n_estimators,
            "earlier_seeds": list(earlier_seeds),
            "resampling": resampling,
            "bootstrap": bool(self.bootstrap),
            "max_samples": None if by_share else self._draws(rows, weight),
        }

    def _complete(
        self,
        data: Data,
        settings: dict[str, Any],
        earlier: _core.Model | None,
        one_source: bool,
        progress: Callable[[int, float], None] | None,
    ) -> tuple[_core.Model, dict[str, Any]]:
        """Grow the trees that `earlier` lacks. Also gives the attributes that take the rows."""
        training = data.training
        model, (out_of_bag, *extras), unseen = _core.fit_forest(
            training,
            settings | self._extras(settings),
            earlier,
            bool(self.oob_score),
            self._threads(),
            progress,
        )
        warn_of_unseen(unseen, stacklevel=5)
        fitted = self._from_extras(training, settings, one_source, *extras)
        if out_of_bag is not None:
            fitted |= self._score_out_of_bag(out_of_bag, data)
        weights = None if training.weights is None else training.weights.copy()
        return model, fitted | {"_rows": (len(training.y), weights)}

    def _keep(
        self, model: _core.Model, data: Data, settings: dict[str, Any], template: Any, **fitted: Any
    ) -> None:
        fitted |= {
            "_settings": settings,
            "_templates": templates(self, template, self.n_estimators),
            "_seed": [*settings["earlier_seeds"], settings["seed"]][0],
        }
        self._adopt(model, data.layout, data.classes, **fitted)

    def _extras(self, settings: dict[str, Any]) -> dict[str, Any]:
        """What to ask of the engine besides the trees."""
        return {}

    def _from_extras(
        self, training: Training, settings: dict[str, Any], one_source: bool, *extras: Any
    ) -> dict[str, Any]:
        return {}

    def _draws_as_before(self, training: Training, settings: dict[str, Any]) -> bool:
        known, (rows, weights) = self._fingerprint, self._rows
        return (
            known is not None
            and rows == len(training.y)
            and np.array_equal(np.asarray(weights), np.asarray(training.weights))
            and same_draws(settings, self._settings)
            and not known.difference(
                Fingerprint.of(self._model, training, self._threads()), training.table
            )
        )

    def _earlier(self) -> tuple[_core.Model, list[int]]:
        """The model that a warm start adds to, and each of its trees' seeds."""
        trees, seeds = self._model.n_trees, self._settings["earlier_seeds"]
        if self.n_estimators < trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={trees} when warm_start==True."
            )
        if self.n_estimators == trees:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, UserWarning, stacklevel=4)
        return self._model, seeds + [self._settings["seed"]] * (trees - len(seeds))

    def _draws(self, rows: int, weight: float | None) -> int | None:
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            return None if self.max_samples is None else int(self.max_samples)
        if weight is None or not self.bootstrap:
            return max(1, int(self.max_samples * rows))
        draws = max(1, int(min(self.max_samples * weight, 2**62)))
        if draws < min(10, self.max_samples * rows / 2):
            warn(
                f"max_samples={self.max_samples} is a share of the total sample weight, which "
                f"gives only {draws} draws. Pass max_samples as an integer, or scale the weights "
                "up.",
                stacklevel=5,
            )
        return draws

    def _score_out_of_bag(self, predicted: Array, data: Data) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score, r2_score

        scored, training = ~np.isnan(predicted[:, 0]), data.training
        if not scored.all():
            weights, remedy = training.weights, "Use more trees."
            if weights is not None and weights[~scored].mean() > 2 * weights.mean():
                share = weights[~scored].sum() / weights.sum()
                remedy = (
                    f"They hold {share:.0%} of the weight, so the score is biased. {HEAVY_ROWS}"
                )
            warn(
                "Some inputs do not have OOB scores, because every tree drew them. They are NaN, "
                f"and oob_score_ leaves them out. {remedy}",
                stacklevel=5,
            )
        if training.weights is not None:
            scored &= training.weights > 0
        metric: Callable[..., float]
        if data.classes:
            if len(data.classes) > 1 and set(training.n_classes) != {2}:
                raise ValueError(
                    "The type of target cannot be used to compute OOB estimates: with several "
                    "outputs, each must have two classes."
                )
            guess = _outputs.labels(predicted, [np.arange(n) for n in training.n_classes])
            shaped = _outputs.probabilities(predicted, data.classes)
            shaped = np.stack(shaped, axis=-1) if isinstance(shaped, list) else shaped
            name, metric = "oob_decision_function_", accuracy_score
        else:
            guess = shaped = _outputs.values(predicted)
            name, metric = "oob_prediction_", r2_score
        metric = self.oob_score if callable(self.oob_score) else metric
        truth = _outputs.values(training.y)[scored]
        return {
            name: shaped,
            "oob_score_": metric(truth, guess[scored]) if scored.any() else np.nan,
        }

    def _why_unknown(self) -> str:
        """Why there is no `_fingerprint`."""
        return SAMPLED if self._settings.get("across_partitions") else REDRAWN

    def _samples(self) -> list[Array]:
        self._check_fitted()
        if self._fingerprint is None:
            reason = self._why_unknown()
            raise AttributeError(f"The rows that the trees drew are unknown, because {reason}.")
        rows, weights = self._rows
        if weights is None:
            return _core.forest_samples(self._settings, rows, None)
        present = np.flatnonzero(weights).astype(np.int32)
        return [
            present[s] for s in _core.forest_samples(self._settings, len(present), weights[present])
        ]


class AveragingRegressor(Intervals, Averaging):
    """Its out-of-bag errors calibrate intervals, and its trees' spread hints at the noise."""

    def _extras(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "calibrate": settings["bootstrap"] or settings["max_samples"] is not None,
            "quantiles": bool(getattr(self, "quantiles", False)),
            "fingerprints": FINGERPRINTS,
        }

    def _from_extras(
        self, training: Training, settings: dict[str, Any], one_source: bool, *extras: Any
    ) -> dict[str, Any]:
        calibration, leaf_rows, hashes = extras
        trained_on = remembered(self, (training.n_present, hashes))
        fitted = {"_trained_on": trained_on, "_leaf_rows": leaf_rows}
        if calibration is None:
            return fitted | {"_uncalibrated": "with bootstrap=False no row is out of bag"}
        if not one_source:
            return fitted | {"_uncalibrated": REDRAWN}
        # Calibration skips a row that under two trees left out.
        unseen = seldom_out_of_bag(settings, training.weights, min(0.2, 2 / self.n_estimators))
        if unseen is not None and (share := np.average(unseen, weights=training.weights)) > 0.05:
            reason = f"rows with {share:.0%} of the weight are in nearly every tree's bag"
            return fitted | {"_uncalibrated": reason}
        return fitted | {"_calibration": calibration}

    def _centres(self, X: Any, table: Table, offset: Any) -> Centres:
        if "_delegate" in self.__dict__:
            return super()._centres(X, table, offset)
        values, unseen = _core.forest_spread(self._model, table, self._threads_for(table))
        warn_of_unseen(unseen, stacklevel=5)
        return Centres(values, has_spreads=True)

    def _least_target(self) -> float:
        poisson = "_model" in self.__dict__ and self._settings["growth"]["criterion"] == "poisson"
        return 0.0 if poisson else -np.inf
