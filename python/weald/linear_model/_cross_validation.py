"""Logistic regression with its penalty chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.utils import metadata_routing

from .. import _core
from .._input import Array
from .._params import (
    ARRAY,
    BOOL,
    CALLABLE,
    NONE,
    Allowed,
    ParameterError,
    instance,
    integer,
    one_of,
    real,
)
from .._progress import progress_bar
from . import _penalty
from ._fit import Fit, by_function, warn_of_faults
from ._logistic import RULES, Learner, Problem
from ._penalty import UNSET, given
from ._scoring import score_fold

_SPLITS = Allowed(
    "a splitter or an iterable of splits", lambda v: hasattr(v, "split") or hasattr(v, "__iter__")
)
#: From scikit-learn 1.10 on, the fitted attributes have their simpler shapes by default.
_HAS_LEGACY_ATTRIBUTES = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)


class LogisticRegressionCV(Learner):
    """`LogisticRegression` with the best of some penalties, by cross-validation.

    Each fold walks a path of penalties, starting each fit from the one before. Folds run in
    parallel. Parameters that are not listed here are those of `LogisticRegression`.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of `C` to try, or how many to spread from 1e-4 to 1e4.
    alphas : int or array-like, default=None
        The same as values of `1 / C`.
    l1_ratios : array-like, default=None
        The L1 shares to try, by default just 0.
    cv : int, splitter or iterable, default=None
        Five stratified folds by default.
    scoring : str or callable, default=None
        Accuracy by default. "neg_log_loss" usually chooses better.
    refit : bool, default=True
        Whether to fit all rows at the best penalty, or to average each fold's best fit.
    use_legacy_attributes : bool, default=None
        Whether the attributes have their shapes of before scikit-learn 1.10. By default they
        have those of the installed release.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        What was chosen.
    Cs_, alphas_, l1_ratios_ : ndarray
        What was tried.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_functions, n_terms + 1)
        The intercept comes last, if there is one.
    """

    __metadata_request__score: ClassVar = {"sample_weight": metadata_routing.UNUSED}
    _rules: ClassVar = {
        **RULES,
        "penalty": [one_of(*_penalty.NAMES), UNSET],
        "Cs": [integer(1), ARRAY, UNSET],
        "alphas": [integer(1), ARRAY, NONE],
        "l1_ratios": [ARRAY, NONE, UNSET],
        "cv": [integer(2), _SPLITS, NONE],
        "scoring": [instance(str, "a str"), CALLABLE, NONE],
        "refit": [BOOL],
        "use_legacy_attributes": [BOOL, NONE, UNSET],
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        multi_class: str = "auto",
        random_state: Any = None,
        use_legacy_attributes: bool | None = None,
        missing: str = "error",
        categorical_features: Any = None,
    ) -> None:
        self._store(locals())

    def _grid(self) -> tuple[Array, Array, Array]:
        """The values of C, the same as alphas, and the L1 shares."""
        Cs, alphas, ratios = given(self.Cs, 10), self.alphas, given(self.l1_ratios)
        has_Cs, has_alphas = (
            not (isinstance(each, Integral) and each == 10) for each in (Cs, alphas)
        )
        if has_Cs and has_alphas and alphas is not None:
            remedy = "Set either 'alphas' or 'Cs', but not both"
            raise _penalty.contradiction(f"alphas={alphas!r}", f"Cs={Cs!r}", remedy)
        with np.errstate(divide="ignore"):
            if alphas is None or has_Cs:
                Cs = (
                    np.logspace(-4, 4, Cs)
                    if isinstance(Cs, Integral)
                    else _numbers(Cs, "Cs", "(0, inf]")
                )
                alphas = 1 / Cs
            else:
                is_count = isinstance(alphas, Integral)
                alphas = (
                    np.logspace(4, -4, alphas)
                    if is_count
                    else _numbers(alphas, "alphas", "[0, inf)")
                )
                Cs = 1 / alphas
        listed = [None] if ratios is None else _numbers(ratios, "l1_ratios", "[0, 1]").tolist()
        name = given(self.penalty, "auto")
        return Cs, alphas, np.array([_penalty.l1_ratio(name, each, "l1_ratios") for each in listed])

    def _route(self, method: str, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the splitter and the scorer get."""
        params = {name: value for name, value in params.items() if value is not None}
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = metadata_routing.process_routing(self, method, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if extra := sorted(params.keys() - {"sample_weight"}):
            raise ValueError(
                f"Passing {extra} to {method} is only supported if enable_metadata_routing=True, "
                "which sklearn.set_config sets."
            )
        return {}, params

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **params: Any
    ) -> Self:
        """Choose the penalty and fit. `params` are routed to the splitter and the scorer."""
        problem = self._problem(X, y, sample_weight, offset)
        (Cs, alphas, ratios), training = self._grid(), problem.data.training
        paths = [[_penalty.strengths(alpha, ratio) for alpha in alphas] for ratio in ratios]
        _penalty.check_solver(
            self, [each for path in paths for each in path], training.n_classes[0]
        )
        self._scorer()
        to_split, to_score = self._route("fit", params | {"sample_weight": problem.sample_weights})
        labels = training.y[:, 0]
        from sklearn.model_selection import check_cv

        splits = check_cv(self.cv, labels, classifier=True).split(X, labels, **to_split)
        folds = [
            [np.arange(len(labels), dtype=np.uint32)[part] for part in each] for each in splits
        ]
        if not folds:
            raise ValueError("cv gave no splits. If it is a generator, pass a list of them.")

        fits = self._walk(problem, [train for train, _ in folds], paths)
        shape, size = (len(folds), len(ratios), len(alphas)), len(ratios) * len(alphas)
        scores = np.reshape(
            [
                score_fold(
                    given(self.scoring), fits[at * size :][:size], problem, X, test, to_score
                )
                for at, (_, test) in enumerate(folds)
            ],
            shape,
        )
        coefficients = np.array([np.column_stack(by_function(fit.coefficients)) for fit in fits])
        coefficients = coefficients.reshape(*shape, *coefficients.shape[1:])

        best_ratios, best_alphas = _best(scores, self.refit)
        C, ratio = _mean(Cs[best_alphas]), _mean(ratios[best_ratios])
        alpha = _penalty.inverse(C) if self.alphas is None else _mean(alphas[best_alphas])
        penalty = _penalty.strengths(alpha, ratio)
        fitted = {
            "C_": C if self.alphas is None else _penalty.inverse(alpha),
            "alpha_": alpha,
            "l1_ratio_": ratio,
            "scores_": scores,
            "coefs_paths_": coefficients if self.fit_intercept else coefficients[..., :-1],
            "n_iter_": np.array([fit.iterations for fit in fits], np.int32).reshape(shape),
        }
        legacy = given(self.use_legacy_attributes)
        if _HAS_LEGACY_ATTRIBUTES if legacy is None else legacy:
            by_ratio = given(self.l1_ratios) is not None or not _HAS_LEGACY_ATTRIBUTES
            fitted = _legacy(fitted, problem.data.classes[0], by_ratio)
        fitted |= {"Cs_": Cs, "alphas_": alphas, "l1_ratios_": ratios}
        if self.refit:
            fit = self._solve(problem, penalty, None)
        else:
            if any(len(fit.present) < len(training.present_classes()) for fit in fits):
                raise ValueError(
                    "A training fold lacks a class, so its fit cannot be averaged with the "
                    "others. Use refit=True, or stratified folds."
                )
            mean = coefficients[np.arange(len(folds)), best_ratios, best_alphas].mean(axis=0)
            fit = fits[0]._replace(coefficients=(mean[:, :-1].flatten(), mean[:, -1].copy()))
            fitted["_evidence"] = None
        self._keep(problem.facts(), fit, penalty, **fitted)
        return self

    def _walk(self, problem: Problem, folds: list[Array], paths: list[list[Any]]) -> list[Fit]:
        """A fit for each fold, path and penalty."""
        (layout, training, _), settings = problem.data, self._settings()
        with progress_bar(self, len(folds) * len(paths) * len(paths[0])) as progress:
            found = _core.fit_logistic_paths(
                training, settings, folds, paths, self._threads(), progress
            )
        fits = [Fit(**fields) for fields in found]
        # A fold's separation or collinearity leaves its probabilities, and so its score, sound.
        warn_of_faults(
            [fit._replace(collinear=[]) for fit in fits if not fit.separating],
            layout,
            self.max_iter,
        )
        return fits

    def _scorer(self) -> Any:
        from sklearn.metrics import get_scorer

        return get_scorer(given(self.scoring) or "accuracy")

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """The score by `scoring`."""
        _, to_score = self._route("score", params | {"sample_weight": sample_weight})
        return self._scorer()(self, X, y, **to_score)

    def get_metadata_routing(self) -> Any:
        """How metadata reaches the splitter and the scorer."""
        mapping = metadata_routing.MethodMapping
        scores = mapping().add(caller="score", callee="score").add(caller="fit", callee="score")
        return (
            metadata_routing.MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=mapping().add(caller="fit", callee="split"))
            .add(scorer=self._scorer(), method_mapping=scores)
        )


def _numbers(values: Any, name: str, span: str) -> Array:
    if len(values) == 0 or not all(map(real(span).admits, values)):
        raise ParameterError(
            f"{name} must be an array-like of numbers in the range {span}. Got {values!r} instead."
        )
    return np.array(values, dtype=float)


def _mean(values: Array) -> float:
    """Exact where all are the same."""
    return float(values[0] if (values == values[0]).all() else values.mean())


def _best(scores: Array, overall: bool) -> tuple[Array, Array]:
    """The places of each fold's best L1 share and alpha. The earliest alpha wins a tie."""
    usable = ~np.isnan(scores).all(axis=(1, 2))
    if not usable.any():
        raise ValueError("Every fold's score is NaN. Use another scoring or cv.")
    if overall:
        scores = np.broadcast_to(scores[usable].sum(axis=0), scores.shape)
    ranked = np.where(np.isnan(scores), -np.inf, scores).swapaxes(1, 2).reshape(len(scores), -1)
    alphas, ratios = np.divmod(ranked.argmax(axis=1), scores.shape[1])
    return ratios, alphas


def _legacy(fitted: dict[str, Any], classes: Array, by_ratio: bool) -> dict[str, Any]:
    """The attributes as before scikit-learn 1.10: repeated for each class, and C before L1."""

    def turned(values: Array) -> Array:
        return values.swapaxes(1, 2) if by_ratio else values[:, 0]

    labels = classes[1:] if len(classes) == 2 else classes
    return {name: np.full(len(labels), fitted[name]) for name in ("C_", "alpha_", "l1_ratio_")} | {
        "scores_": {label: turned(fitted["scores_"]) for label in labels},
        "coefs_paths_": {
            label: turned(fitted["coefs_paths_"][..., at, :]) for at, label in enumerate(labels)
        },
        "n_iter_": turned(fitted["n_iter_"])[None],
    }
