"""Bayesian additive regression trees."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _core, _outputs, _params
from .._base import Data, Estimator, normalized
from .._input import Array, targets
from .._params import BOOL, DICT, NONE, VERBOSE, integer, one_of, real
from .._progress import progress_bar
from . import _chains
from ._intervals import Intervals, categorical_of, check_coverage, fingerprint, remembered

_RULES: _params.Rules = {
    **_params.COMMON,
    "n_estimators": [integer(1, 100_000)],
    "n_burn": [integer(0, 10**9)],
    "n_draws": [integer(1, 10**7)],
    "thin": [integer(1, 10**6)],
    "n_chains": [integer(1, 1024)],
    "alpha": [real("(0, 1)")],
    "beta": [real("[0, inf)")],
    "max_depth": [integer(1, 64), NONE],
    "k": [real("[1e-3, 1e6]")],
    "sparsity_prior": [BOOL, real("[1e-6, 1e12]")],
    "max_bins": [integer(2, 255)],
    "warm_start": [BOOL],
    "verbose": VERBOSE,
}
#: The parameters that shape a chain, so that a warm start must keep them.
_FIXED = (
    *("n_estimators", "n_burn", "thin", "n_chains", "alpha", "beta", "max_depth", "k", "nu", "q"),
    *("prior_mean", "prior_range", "sigma_estimate", "sparsity_prior", "max_bins"),
)


class _BART(Estimator):
    _model: Any
    _fixed: dict[str, Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior. Only the ratios of weights count, and 0 leaves a row out."""
        data = self._read(X, y, sample_weight)
        fixed = {name: getattr(self, name) for name in _FIXED if name in self._rules}
        earlier = self._model if self._continues() else None
        sweeps = self.n_burn + self.n_draws * self.thin
        if earlier is not None:
            self._check_continues(fixed)
            sweeps -= self.n_burn + earlier.shape[1] * self.thin
        settings = fixed | {
            "n_draws": self.n_draws,
            "noise": (self.nu, self.q, self.sigma_estimate) if "nu" in fixed else None,
            "seed": _params.draw_seed(self.random_state),
        }
        with progress_bar(self, _stages(data) * self.n_chains * sweeps) as progress:
            model = _core.fit_bart(data.training, settings, earlier, self._threads(), progress)
        _chains.warn_if_they_disagree(model, type(self).__name__)
        fitted = {
            "_fixed": fixed,
            "_trained_on": remembered(self, fingerprint(data.training, categorical_of(model))),
        }
        self._adopt(model, data.layout, data.classes, **fitted, **self._attributes(model))
        return self

    def _attributes(self, model: _core.Posterior) -> dict[str, Any]:
        return {}

    def _check_continues(self, fixed: dict[str, Any]) -> None:
        for name, value in fixed.items():
            if value != self._fixed[name]:
                raise ValueError(
                    f"warm_start continues chains that ran with {name}={self._fixed[name]!r}, but "
                    f"it is now {value!r}. Only n_draws may change; or set warm_start=False."
                )
        if self.n_draws < self._model.shape[1]:
            raise ValueError(
                f"n_draws={self.n_draws} counts all of a chain's draws, and with warm_start it "
                f"must be at least the {self._model.shape[1]} that the chains have."
            )

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the splits in all draws."""
        return normalized(self._on_demand("splits", lambda: self._model.split_counts()).copy())

    def summary(self) -> _chains.Summary:
        """Split R-hat, effective sample sizes, and how often each move was accepted."""
        self._check_fitted()
        return _chains.summarize(self._model)

    def to_arviz(self, X: Any = None) -> Any:
        """The draws as an `xarray.DataTree`, with those for the rows of X if it is given."""
        self._check_fitted()
        predictions = None if X is None else self._predict(X, "draws")
        return _chains.data_tree(self._model, predictions, self._classes)


def _stages(data: Data) -> int:
    """How many sums of trees a fit has."""
    y, weights = data.training.y, data.training.weights
    return len(np.unique(y if weights is None else y[weights > 0])) - 1 if data.classes else 1


def _check_interval(coverage: Any, kind: Any, kinds: tuple[str, ...]) -> None:
    check_coverage(coverage)
    _params.check("predict_interval", {"kind": kind}, {"kind": [one_of(*kinds)]})


class BARTRegressor(RegressorMixin, _BART, Intervals):
    """A sum of trees plus normal noise, with a posterior for both.

    Parameters
    ----------
    n_estimators : int, default=200
        The trees in the sum.
    n_burn, n_draws, thin : int, default=1000, 1000, 1
        Each chain discards `n_burn` sweeps, then keeps every `thin`th until it has `n_draws`.
    n_chains : int, default=4
        Independent chains, which run in parallel.
    alpha, beta : float, default=0.95, 2.0
        A node of depth d splits with prior probability alpha * (1 + d) ** -beta.
    max_depth : int, optional
        Nodes of this depth never split.
    k : float, default=2.0
        The sum has a normal prior whose k standard deviations either way span `prior_range`.
        A higher k smooths more.
    prior_mean, prior_range : float, optional
        By default the mean and the range of y.
    nu, q : float, default=3.0, 0.9
        The noise's prior has `nu` degrees of freedom and is under `sigma_estimate` with chance q.
    sigma_estimate : float, optional
        By default the residual standard deviation of a linear fit.
    sparsity_prior : bool or float, default=False
        Whether to put a Dirichlet prior on the choice of features, which favours using few.
        True learns its concentration, and a float fixes it.
    max_bins : int, default=255
        Splits are at the edges of up to this many quantile bins.
    warm_start : bool, default=False
        Whether `fit` continues the chains, on the same data, up to a higher `n_draws`.
    categorical_features, n_jobs, random_state, verbose
        As for weald's other estimators.

    Attributes
    ----------
    sigma_ : float
        The posterior mean of the noise's standard deviation, for a row of mean weight.
    sigma_draws_ : ndarray of shape (n_chains, n_draws)
    """

    _rules: ClassVar = {
        **_RULES,
        "prior_mean": [real("(-inf, inf)"), NONE],
        "prior_range": [real("(0, inf)"), NONE],
        "nu": [real("[1e-3, 1e9]")],
        "q": [real("[1e-6, 1)")],
        "sigma_estimate": [real("(0, inf)"), NONE],
    }

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        n_burn: int = 1000,
        n_draws: int = 1000,
        thin: int = 1,
        n_chains: int = 4,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int | None = None,
        k: float = 2.0,
        prior_mean: float | None = None,
        prior_range: float | None = None,
        nu: float = 3.0,
        q: float = 0.9,
        sigma_estimate: float | None = None,
        sparsity_prior: bool | float = False,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _attributes(self, model: _core.Posterior) -> dict[str, Any]:
        noise = model.noise().reshape(model.shape[:2])
        return {"sigma_": float(np.sum(noise / noise.size)), "sigma_draws_": noise}

    def predict(self, X: Any) -> Array:
        """The posterior mean."""
        return _outputs.values(self._predict(X))

    def predict_draws(self, X: Any) -> Array:
        """Draws of the mean, without noise, chain after chain: (rows, n_chains * n_draws)."""
        return self._predict(X, "draws")

    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        kind: Literal["observation", "mean"] = "observation",
        sample_weight: Any = None,
    ) -> Array:
        """Central intervals, (rows, 2), for a new observation or for the mean.

        `sample_weight` gives the new observations' precisions, in the units of the training
        weights. By default each has the mean training weight. After `calibrate_intervals`, an
        observation's interval is conformal instead of the posterior's, and takes no weights.
        """
        _check_interval(coverage, kind, ("observation", "mean"))
        if kind == "mean":
            if sample_weight is not None:
                raise ValueError("sample_weight sets the noise, and kind='mean' has none: omit it.")
            return self._predict(X, "mean_interval", coverage)
        if self._calibration is not None:
            if sample_weight is not None:
                raise ValueError(
                    "sample_weight sets the noise, but calibrate_intervals has learned that from "
                    "X: omit it."
                )
            return self._interval(X, coverage, None)
        rows = 0 if sample_weight is None else self._table(X).shape[0]
        weights = targets.read_weights(sample_weight, rows)
        return self._predict(X, "observation_interval", coverage, weights)


class BARTClassifier(ClassifierMixin, _BART):
    """A probit model whose latent mean is a sum of trees, with a posterior for it.

    With more than two classes, one such model parts the commonest class from the rest, the next
    one parts the second commonest from what remains, and so on.

    The parameters are those of `BARTRegressor`, less the noise's. `prior_mean` and `prior_range`
    are in probits, by default that of the class's share and 6. Sample weights and `class_weight`
    act as relative frequencies.
    """

    _rules: ClassVar = {
        **_RULES,
        "prior_mean": [real("[-10, 10]"), NONE],
        "prior_range": [real("[1e-3, 1e3]"), NONE],
        "class_weight": [DICT, one_of("balanced"), NONE],
    }

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        n_burn: int = 1000,
        n_draws: int = 1000,
        thin: int = 1,
        n_chains: int = 4,
        alpha: float = 0.95,
        beta: float = 2.0,
        max_depth: int | None = None,
        k: float = 2.0,
        prior_mean: float | None = None,
        prior_range: float | None = None,
        sparsity_prior: bool | float = False,
        max_bins: int = 255,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def predict(self, X: Any) -> Array:
        """The class of highest posterior probability."""
        return _outputs.labels(self._predict(X), self._classes)

    def predict_proba(self, X: Any) -> Array:
        """The posterior mean probability of each class, in the order of `classes_`."""
        return self._predict(X)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return _outputs.logarithm(self.predict_proba(X))

    def predict_draws(self, X: Any) -> Array:
        """Draws of the probability of `classes_[1]`, chain after chain: (rows, draws).

        With more than two classes there are draws for each: (rows, classes, draws).
        """
        return self._by_class(self._predict(X, "draws"))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, kind: Literal["mean"] = "mean"
    ) -> Array:
        """Central intervals for the probability of `classes_[1]`: (rows, 2).

        With more than two classes there are intervals for each: (rows, classes, 2).
        """
        _check_interval(coverage, kind, ("mean",))
        return self._by_class(self._predict(X, "mean_interval", coverage))

    def _by_class(self, values: Array) -> Array:
        return values.reshape(len(values), self.n_classes_, -1) if self.n_classes_ > 2 else values
