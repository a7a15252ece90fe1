"""What forests and bagging share: independent trees on samples of the rows."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from .. import _core, _outputs, _params
from .._base import Data, Estimator, warn_of_unseen
from .._input import Array, Training, fingerprint
from .._params import BOOL, CALLABLE, integer
from .._progress import progress_bar
from ..tree._growth import forest_settings
from ._members import templates

RULES: _params.Rules = {
    **_params.COMMON,
    "n_estimators": [integer(1)],
    "bootstrap": [BOOL],
    "oob_score": [BOOL, CALLABLE],
    "verbose": _params.VERBOSE,
    "warm_start": [BOOL],
}


class Averaging(Estimator):
    _settings: dict[str, Any]
    #: How many rows X had, and their weights.
    _rows: tuple[int, Array | None]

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
        sampling |= {"bootstrap": self.bootstrap, "max_samples": self._draws(training)}
        settings = forest_settings(
            growth, seed, n_estimators=self.n_estimators, earlier_seeds=seeds, **sampling
        )
        with progress_bar(self, self.n_estimators - len(seeds)) as progress:
            model, out_of_bag, unseen = _core.fit_forest(
                training, settings, earlier, bool(self.oob_score), self._threads(), progress
            )
        warn_of_unseen(unseen)
        if out_of_bag is not None:
            fitted |= self._score_out_of_bag(out_of_bag, data)
        weights = None if training.weights is None else training.weights.copy()
        fitted |= {
            "_settings": settings,
            "_templates": templates(self, template, self.n_estimators),
            "_seed": [*seeds, seed][0],
            "_rows": (len(training.y), weights),
            "_fingerprint": fingerprint.of_fit(self, model, training),
        }
        self._adopt(model, data.layout, data.classes, **fitted)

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
        rows, weights = self._rows
        if weights is None:
            return _core.forest_samples(self._settings, rows, None)
        present = np.flatnonzero(weights).astype(np.int32)
        return [
            present[s] for s in _core.forest_samples(self._settings, len(present), weights[present])
        ]
