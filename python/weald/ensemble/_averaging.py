"""What forests and bagging share: independent trees on samples of the rows."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .. import _core, _outputs, _params
from .._base import Data, Estimator, warn_of_unseen
from .._input import Array, Table, Training, fingerprint
from .._params import BOOL, CALLABLE
from .._progress import progress_bar
from ..tree._growth import forest_settings
from ._intervals import FINGERPRINTS, Centres, Intervals, same_rows
from ._members import templates
from ._resampling import same_draws

RULES: _params.Rules = {
    **_params.COMMON,
    "n_estimators": [_params.TREES],
    "bootstrap": [BOOL],
    "oob_score": [BOOL, CALLABLE],
    "verbose": _params.VERBOSE,
    "warm_start": [BOOL],
}
_REDRAWN = (
    "a warm start changed groups, max_samples or the classes of bootstrap='balanced'. "
    "Keep them the same, or fit afresh."
)


class Averaging(Estimator):
    _settings: dict[str, Any]
    #: How many rows X had, and their weights.
    _rows: tuple[int, Array | None]
    #: Whether a warm start changed the groups or classes that trees draw by.
    _redrawn: bool

    def _grow(
        self,
        data: Data,
        growth: dict[str, Any],
        sampling: dict[str, Any],
        template: Any,
        **fitted: Any,
    ) -> None:
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        earlier, seeds = self._earlier() if self._continues() else (None, [])
        seed, training = _params.draw_seed(self.random_state), data.training
        resampling = sampling.setdefault("resampling", None)
        by_share = resampling is not None and resampling["share"] is not None
        draws = None if by_share else self._draws(training)
        sampling |= {"bootstrap": bool(self.bootstrap), "max_samples": draws}
        settings = forest_settings(
            growth, seed, n_estimators=self.n_estimators, earlier_seeds=seeds, **sampling
        )
        redrawn = earlier is not None and self._changes_resampling(settings)
        if redrawn and self.oob_score:
            raise ValueError(f"oob_score=True cannot be honest, because {_REDRAWN}")
        with progress_bar(self, self.n_estimators - len(seeds)) as progress:
            model, (out_of_bag, *extras), unseen = _core.fit_forest(
                training,
                settings | self._extras(settings),
                earlier,
                bool(self.oob_score),
                self._threads(),
                progress,
            )
        warn_of_unseen(unseen)
        fitted |= self._from_extras(training, settings, *extras)
        if out_of_bag is not None:
            fitted |= self._score_out_of_bag(out_of_bag, data)
        weights = None if training.weights is None else training.weights.copy()
        fitted |= {
            "_settings": settings,
            "_templates": templates(self, template, self.n_estimators),
            "_seed": [*seeds, seed][0],
            "_rows": (len(training.y), weights),
            "_redrawn": redrawn,
            "_fingerprint": fingerprint.of_fit(self, model, training),
        }
        self._adopt(model, data.layout, data.classes, **fitted)

    def _extras(self, settings: dict[str, Any]) -> dict[str, Any]:
        """What to ask of the engine besides the trees."""
        return {}

    def _from_extras(
        self, training: Training, settings: dict[str, Any], *extras: Any
    ) -> dict[str, Any]:
        return {}

    def _changes_resampling(self, settings: dict[str, Any]) -> bool:
        resamples = settings["resampling"] or self._settings["resampling"]
        return self._redrawn or bool(resamples and not same_draws(settings, self._settings))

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

    def _draws(self, training: Training) -> int | None:
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            return None if self.max_samples is None else int(self.max_samples)
        if training.weights is None or not self.bootstrap:
            return max(1, int(self.max_samples * training.n_present))
        draws = max(1, int(min(self.max_samples * training.weights.sum(), 2**62)))
        if draws < min(10, self.max_samples * training.n_present / 2):
            warnings.warn(
                f"max_samples={self.max_samples} is a share of the total sample weight, which "
                f"gives only {draws} draws. Pass max_samples as an integer, or scale the weights "
                "up.",
                UserWarning,
                stacklevel=4,
            )
        return draws

    def _score_out_of_bag(self, predicted: Array, data: Data) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score, r2_score

        scored, training = ~np.isnan(predicted[:, 0]), data.training
        if not scored.all():
            warnings.warn(
                "Some inputs do not have OOB scores, because every tree drew them. They are NaN, "
                "and oob_score_ leaves them out. Use more trees.",
                UserWarning,
                stacklevel=4,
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

    def _samples(self) -> list[Array]:
        self._check_fitted()
        if self._redrawn:
            raise AttributeError(f"The rows that the trees drew are unknown, because {_REDRAWN}")
        rows, weights = self._rows
        if weights is None:
            return _core.forest_samples(self._settings, rows, None)
        present = np.flatnonzero(weights).astype(np.int32)
        return [
            present[s] for s in _core.forest_samples(self._settings, len(present), weights[present])
        ]


class AveragingRegressor(Intervals, Averaging):
    """Its out-of-bag errors calibrate intervals, and its trees' spread hints at the noise."""

    #: Whether every tree so far drew from the last fit's rows, in the same way.
    _one_source: bool

    def _extras(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "calibrate": settings["bootstrap"] or settings["max_samples"] is not None,
            "quantiles": bool(getattr(self, "quantiles", False)),
            "fingerprints": FINGERPRINTS,
        }

    def _from_extras(
        self, training: Training, settings: dict[str, Any], *extras: Any
    ) -> dict[str, Any]:
        calibration, leaf_rows, hashes = extras
        trained_on = (training.n_present, hashes)
        one_source = not self._continues() or (
            self._one_source
            and same_rows(trained_on, self._trained_on)
            and same_draws(settings, self._settings)
            and np.array_equal(np.asarray(training.weights), np.asarray(self._rows[1]))
        )
        fitted = {"_trained_on": trained_on, "_one_source": one_source, "_leaf_rows": leaf_rows}
        if calibration is None:
            return fitted | {"_uncalibrated": "with bootstrap=False no row is out of bag"}
        if not one_source:
            return fitted | {"_uncalibrated": "a warm start changed the rows or how they are drawn"}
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
