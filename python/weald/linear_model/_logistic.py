"""Logistic regression at one penalty."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .. import _core, _params
from .._base import Data
from .._input import Array, Layout, targets
from .._params import BOOL, DICT, NONE, integer, one_of, real
from .._progress import progress_bar
from . import _inference, _penalty
from ._fit import Fit, by_function, warn_of_faults
from ._model import Model
from ._penalty import UNSET, Strengths, given

_SOLVERS = "auto lbfgs liblinear newton-cd newton-cd-gram newton-cg newton-cholesky sag saga"

RULES: _params.Rules = {
    **_params.COMMON,
    "class_weight": [DICT, one_of("balanced"), NONE],
    "dual": [BOOL, UNSET],
    "fit_intercept": [BOOL],
    "intercept_scaling": [real("(0, inf)"), UNSET],
    "max_iter": [integer(0)],
    "missing": [one_of("error", "indicator")],
    "multi_class": [one_of("auto", "multinomial", "ovr"), UNSET],
    "solver": [one_of(*_SOLVERS.split())],
    "tol": [real("[0, inf)")],
    "verbose": _params.VERBOSE,
}


class Facts(NamedTuple):
    """What a fitted model keeps of its training data."""

    layout: Layout
    classes: list[Array]
    rows: int
    #: The sum of the sample weights, if there are any.
    weight: float | None
    class_weights: Array | None
    has_offset: bool


class Problem(NamedTuple):
    #: Its weights are the sample weights times the class weights.
    data: Data
    sample_weights: Array | None
    #: None where all are 1.
    class_weights: Array | None

    def facts(self) -> Facts:
        (layout, training, classes), weights = self.data, self.sample_weights
        weight = None if weights is None else float(weights.sum())
        has_offset = training.offset is not None
        return Facts(layout, classes, len(training.y), weight, self.class_weights, has_offset)


def check_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"y contains only one class: {classes.tolist()[0]!r}. Logistic regression needs "
            "samples of at least 2 classes."
        )


def unless_even(class_weights: Array) -> Array | None:
    return None if (class_weights == 1).all() else class_weights


class Learner(Model):
    """What the two estimators' fits share."""

    _balances_weights: ClassVar = True

    def _continues(self) -> bool:
        """A warm start takes only the coefficients from the fit before."""
        return False

    def _problem(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        """Inference must tell class weights from sample weights, so they are kept apart."""
        data = self._read_without_class_weights(X, y, sample_weight)
        training, (classes,) = data.training, data.classes
        check_classes(classes)
        labels, weights, by_class = training.y[:, 0], training.weights, None
        if self.class_weight is not None:
            by_class = targets.weigh_classes(self.class_weight, labels, classes, weights)
            by_class = unless_even(by_class)
        if by_class is not None:
            weights = by_class[labels] * (1 if weights is None else weights)
        offset = targets.read_offset(offset, len(labels), len(classes) if len(classes) > 2 else 1)
        data = data._replace(training=training._replace(weights=weights, offset=offset))
        return Problem(data, training.weights, by_class)

    def _settings(self) -> dict[str, Any]:
        scaling = given(self.intercept_scaling, 1) if self.solver == "liblinear" else None
        return {
            "fit_intercept": bool(self.fit_intercept),
            "intercept_scaling": scaling,
            "fill_missing": self.missing == "indicator",
            "tol": self.tol,
            "max_iter": self.max_iter,
        }

    def _solve(self, problem: Problem, penalty: Strengths, start: Any) -> Fit:
        engine = partial(_core.fit_logistic, problem.data.training)
        return self._run(engine, problem.data.layout, penalty, start)

    def _run(
        self, engine: Callable[..., dict[str, Any]], layout: Layout, penalty: Strengths, start: Any
    ) -> Fit:
        with progress_bar(self, self.max_iter) as progress:
            fit = Fit(**engine(self._settings(), penalty, start, self._threads(), progress))
            if progress:
                progress(self.max_iter, math.nan)
        warn_of_faults([fit], layout, self.max_iter, stacklevel=5)
        return fit

    def _keep(self, facts: Facts, fit: Fit, penalty: Strengths, **fitted: Any) -> None:
        slopes, intercepts = by_function(fit.coefficients)
        estimated = slopes.shape[1] - len(fit.collinear) + bool(self.fit_intercept)
        evidence = _inference.Evidence(
            fit._replace(coefficients=(np.empty(0), np.empty(0))),
            _inference.fingerprint(slopes, intercepts),
            rank=estimated * (len(fit.present) - 1),
            penalty="firth" if penalty is None else "shrinking" if any(penalty) else "none",
            has_intercept=bool(self.fit_intercept),
            observations=facts.rows if facts.weight is None else facts.weight,
            has_sample_weights=facts.weight is not None,
            class_weights=facts.class_weights,
        )
        fitted = {
            "coef_": slopes,
            "intercept_": intercepts,
            "n_iter_": np.array([fit.iterations], np.int32),
            "solver_": self.solver,
            "_absent": sorted(set(range(len(facts.classes[0]))).difference(fit.present)),
            "_evidence": evidence,
            "_had_offset": facts.has_offset,
        } | fitted
        self._adopt(fit.terms, facts.layout, facts.classes, **fitted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "indicator"
        tags.classifier_tags.multi_class = not (
            self.solver == "liblinear" or self.penalty == "firth" or self.multi_class == "ovr"
        )
        return tags


class LogisticRegression(Learner):
    """Binary and multinomial logistic regression by Newton's method, with standard errors.

    As in scikit-learn, the default has an L2 penalty. For R's answers, use `penalty=None`.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet", "firth", None}, default="auto"
        "auto" goes by `l1_ratio`. "firth" is the bias-reduced fit, for two classes.
    C : float, default=1.0
        The inverse of the penalty's strength. Infinity means no penalty.
    alpha : float, default=None
        The penalty's strength, `1 / C`.
    l1_ratio : float, default=None
        The share of the penalty that is L1, by default none.
    tol : float, default=1e-4
        The fit ends when no entry of the mean gradient is above this, and another step would
        lower the objective by under its square. Unpenalised and Firth fits go a million times
        further.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
    solver : str, default="auto"
        Any of scikit-learn's names. All reach the same optimum by the same method, except that
        "liblinear" penalises the intercept as the coefficient of a column of `intercept_scaling`.
    intercept_scaling : float, default=1
    max_iter : int, default=100
    warm_start : bool, default=False
        Whether to start from `coef_` and `intercept_`.
    missing : {"error", "indicator"}, default="error"
        "indicator" replaces a missing number with its column's mean, and adds a flag as a term.
    categorical_features : array-like, default=None
        Columns to read as levels, besides the text and category ones.
    n_jobs : int, default=None
        Threads. None means all usable cores.
    verbose : int, default=0
        Whether to show a progress bar.
    dual, multi_class, random_state
        For scikit-learn's scripts. The fit draws no random numbers, and values of the other two
        that would ask for a different model are an error.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    terms_ : ndarray of shape (n_terms,)
        Their names: one for each numeric column, level and flag.
    classes_, n_iter_, n_features_in_, feature_names_in_, feature_types_
    """

    _rules: ClassVar = {
        **RULES,
        "penalty": [one_of(*_penalty.NAMES, "firth"), NONE, UNSET],
        "C": [real("(0, inf]"), UNSET],
        "alpha": [real("[0, inf)"), NONE],
        "l1_ratio": [real("[0, 1]"), NONE],
        "warm_start": [BOOL],
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = None,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        multi_class: str = "auto",
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        missing: str = "error",
        categorical_features: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model. A weight counts as that many copies of its row.

        `offset` is added to the scores and is not part of the model, so pass it to `predict` too.
        """
        problem = self._problem(X, y, sample_weight, offset)
        penalty = self._strengths()
        _penalty.check_solver(self, [penalty], len(problem.data.classes[0]))
        self._keep(problem.facts(), self._solve(problem, penalty, self._start()), penalty)
        return self

    def _strengths(self) -> Strengths:
        name = given(self.penalty, "auto")
        alpha = _penalty.alpha(name, given(self.C, 1), self.alpha)
        ratio = _penalty.l1_ratio(name, self.l1_ratio)
        return None if name == "firth" else _penalty.strengths(alpha, ratio)

    def _start(self) -> tuple[Array, Array] | None:
        return self._coefficients() if self.warm_start and self.__sklearn_is_fitted__() else None
