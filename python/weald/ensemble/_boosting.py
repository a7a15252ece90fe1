"""What the two kinds of gradient boosting share."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .. import _core, _outputs, _params
from .._base import Data, Estimator, warn_of_unseen
from .._input import Array, Layout, Training
from .._input.targets import read_offset
from .._params import BOOL, CALLABLE, one_of, real
from .._progress import progress_bar
from ._hooks import CallableLoss, Hooks

RULES: _params.Rules = {
    **_params.COMMON,
    "subsample": [real("(0, 1]")],
    "tol": [real("[0, inf)")],
    "verbose": _params.VERBOSE,
    "warm_start": [BOOL],
}
CLASSIFIER_RULES: _params.Rules = {"loss": [one_of("log_loss", "exponential"), CALLABLE]}
_REGRESSION_LOSSES = "squared_error absolute_error huber quantile poisson gamma tweedie"
POSITIVE_LOSSES = ("poisson", "gamma", "tweedie")
REGRESSOR_RULES: _params.Rules = {
    "loss": [one_of(*_REGRESSION_LOSSES.split()), CALLABLE],
    "tweedie_power": [real("[1, 2]")],
}


def raw_width(n_classes: list[int]) -> int:
    """How many raw scores a row has."""
    return n_classes[0] if n_classes and n_classes != [2] else 1


def read_offsets(
    offset: Any, rows: int, classes: list[Array], present: Any, name: str
) -> Array | None:
    """An offset is given like `decision_function`, and is needed for just the classes present."""
    count = len(classes[0]) if classes else 1
    given = read_offset(offset, rows, count if count > 2 else 1, name)
    if given is None or count <= 2 or len(present) == count:
        return given
    return np.ascontiguousarray(
        np.diff(given[:, present]) if len(present) == 2 else given[:, present]
    )


class Boosting(Estimator):
    #: The classes that had weight, which are the ones that the model has.
    _present: Any
    _history: tuple[Any, Any, Any]
    _seed: int
    _fitted_quantiles: list[float]
    #: Whether the loss allows no negative target.
    _is_positive: bool
    #: While a scorer runs: its X, and the raw scores that the fit already has for it.
    _known: tuple[Any, Array] | None = None

    def _loss_parameter(self) -> float:
        return 0.0

    def _quantiles(self) -> list[float]:
        """Those to fit side by side, if there is a list of them."""
        return []

    def _calibrated(
        self, model: _core.Model, parts: list[Training], held_out: Array, settings: dict[str, Any]
    ) -> dict[str, Any]:
        """What a fit leaves for intervals."""
        return {}

    def _attributes(self, rounds: int, width: int, history: tuple[Any, Any, Any]) -> dict[str, Any]:
        """The fitted attributes that depend on how far the fit has come."""
        raise NotImplementedError

    def _draw_seed(self) -> int:
        """A warm start keeps its seed, and so its bins and held-out rows."""
        return self._seed if self._continues() else _params.draw_seed(self.random_state)

    def _without_absent(self, data: Data) -> tuple[Training, Any]:
        if not data.classes:
            return data.training, None
        present = self._present if self._continues() else data.training.present_classes()
        return data.training.among(present), present

    def _boost(
        self,
        data: Data,
        parts: list[Training],
        settings: dict[str, Any],
        fitted: dict[str, Any],
        judges: list[Any],
        monitor: Any = None,
    ) -> None:
        """Fit to the first of `parts`, and stop early on any second one."""
        training, rounds = parts[0], settings["rounds"]
        width = len(self._quantiles()) or raw_width(training.n_classes)
        done = self._model.n_trees // self.n_trees_per_iteration_ if self._continues() else 0
        if rounds < done:
            name, count = (
                ("max_iter", "n_iter_")
                if hasattr(self, "max_iter")
                else ("n_estimators", "n_estimators_")
            )
            raise ValueError(
                f"{name}={rounds} must be larger than or equal to {count}={done} "
                "when warm_start==True."
            )
        fitted |= self._described(settings["seed"], width, training.offset is not None)
        loss = CallableLoss(self.loss, training) if callable(self.loss) else None
        if loss is not None:
            if width == 1 and not done and settings.get("baseline") is None:
                settings["baseline"] = [loss.best_constant()]
            judges = judges or [
                self._judge_by_gradient(part, side, done)
                for side, part in enumerate([training, parts[-1]])
            ]
        # A scorer is shown only the classes that have weight, like the rows that it is given.
        shown = [classes[fitted["_present"]] for classes in data.classes]
        hooks = Hooks(
            lambda model, history: copy.copy(self)._adopt_boosted(
                model, history, data.layout, shown, fitted
            ),
            loss,
            judges,
            monitor,
        )
        settings = self._engine_settings(settings) | {
            "earlier": (self._model, self._history) if done else None,
            "hooks": hooks if judges or monitor else None,
        }
        with progress_bar(self, rounds - done) as progress:
            validation = parts[1] if len(parts) > 1 else None
            model, history, held_out, unseen = _core.fit_boosting(
                training, validation, settings, self._threads(), progress
            )
        warn_of_unseen(unseen)
        fitted |= self._calibrated(model, parts, held_out, settings)
        self._adopt_boosted(model, history, data.layout, data.classes, fitted)

    def _engine_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        return {
            "loss": ("callable" if callable(self.loss) else self.loss, self._loss_parameter()),
            "quantiles": self._quantiles(),
            "learning_rate": self.learning_rate,
            "subsample": self.subsample,
            **dict.fromkeys(("baseline", "earlier", "hooks")),
        } | own

    def _described(self, seed: int, width: int, had_offset: bool) -> dict[str, Any]:
        """The fitted attributes that are known from the start."""
        return {
            "_seed": seed,
            "n_trees_per_iteration_": width,
            "_fitted_quantiles": self._quantiles(),
            "_is_positive": self.loss in POSITIVE_LOSSES,
            "_had_offset": had_offset,
        }

    def _adopt_boosted(
        self,
        model: _core.Model,
        history: Any,
        layout: Layout,
        classes: list[Array],
        fitted: dict[str, Any],
    ) -> Self:
        width = fitted["n_trees_per_iteration_"]
        attributes = self._attributes(model.n_trees // width, width, history)
        self._adopt(model, layout, classes, _history=history, **fitted | attributes)
        return self

    def _judge_by_gradient(self, part: Training, side: int, done: int) -> Any:
        loss = CallableLoss(self.loss, part)
        so_far = sum(self._history[side][-1:]) if done else 0.0
        return lambda _, rows, raw: so_far + loss.fall(rows, raw)

    def _start(self, X: Any) -> Array | None:
        """Raw scores that the trees add to, besides the model's own baseline."""
        return None

    def _raw(self, X: Any, offset: Any) -> Array:
        if self._known is not None and self._known[0] is X:
            return self._known[1]
        return self._add_start(self._predict(X, "predict_raw"), X, offset)

    def _add_start(self, raw: Array, X: Any, offset: Any) -> Array:
        for start in (
            self._start(X),
            read_offsets(offset, len(raw), self._classes, self._present, "offset"),
        ):
            raw = raw if start is None else raw + start
        return raw

    def _response(self, X: Any, offset: Any) -> Array:
        if offset is None and self._known is None and self.__dict__.get("_init") is None:
            return self._predict(X)
        raw = np.ascontiguousarray(self._raw(X, offset))
        return self._model.respond(raw)

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        self._check_fitted()
        width, raw = self.n_trees_per_iteration_, None
        for added in self._stages(X, width, width):
            if raw is None:
                raw = self._add_start(np.tile(self._model.baseline, (len(added), 1)), X, offset)
            raw = raw + added
            yield raw.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gain of all splits."""
        return self._importances()


class BoostingClassifier(ClassifierMixin, Boosting):
    """`offset` is added to the raw scores: log-odds, with a column for each of many classes."""

    def _whole(self, probabilities: Array) -> Array:
        return _outputs.with_absent(probabilities, self._present, self.n_classes_, 0.0)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The raw scores: one column for two classes, and otherwise one for each."""
        return _outputs.decisions(self._raw(X, offset), self._present, self.n_classes_)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability, in the order of `classes_`."""
        return self._whole(self._response(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class."""
        return _outputs.labels(self.predict_proba(X, offset), self._classes)

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """`decision_function` after each round."""
        for raw in self._staged_raw(X, offset):
            yield _outputs.decisions(raw, self._present, self.n_classes_)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """`predict_proba` after each round."""
        for raw in self._staged_raw(X, offset):
            yield self._whole(self._model.respond(raw))

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        for probabilities in self.staged_predict_proba(X, offset):
            yield _outputs.labels(probabilities, self._classes)
