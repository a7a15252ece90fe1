"""What a fitted logistic regression can do, however its penalty was chosen."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin

from .. import _core, _params
from .._base import Base, warn_of_unseen
from .._input import Array, Layout, Table
from .._input.targets import read_offset
from . import _inference
from ._fit import term_names
from ._inference import Evidence
from ._summary import Summary

_COVARIANCES = _params.one_of("classical", "robust", "HC0", "HC1", "cluster")


class Model(ClassifierMixin, Base):
    """Predictions follow `coef_` and `intercept_`, even if they are changed or set by hand.

    `offset` is added to the scores, and has the shape of `decision_function`.
    """

    _model: _core.Terms
    _evidence: Evidence
    coef_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__

    def _coefficients(self) -> tuple[Array, Array]:
        slopes, intercepts = self.coef_, self.intercept_
        if type(slopes) is not np.ndarray or slopes.ndim != 2:
            slopes = np.atleast_2d(slopes.toarray() if scipy.sparse.issparse(slopes) else slopes)
        if type(intercepts) is not np.ndarray or intercepts.ndim != 1:
            intercepts = np.broadcast_to(intercepts, len(slopes))
        return np.ascontiguousarray(slopes, float), np.ascontiguousarray(intercepts, float)

    def _table(self, X: Any) -> Table:
        if "_model" in self.__dict__:
            return self._layout.read(X, type(self).__name__)
        self._check_fitted()
        labels = getattr(self, "feature_names_in_", None)
        layout = Layout(
            self._coefficients()[0].shape[1],
            None if labels is None else list(labels),
            {},
            frozenset(),
            is_member=True,
        )
        return layout.read(X, type(self).__name__)

    def _apply(self, table: Table, offset: Any, probabilities: bool = False) -> Array:
        rows, coefficients = table.shape[0], self._coefficients()
        terms = self.__dict__.get("_model") or _core.Terms.plain(table.shape[1])
        if offset is not None:
            offset = read_offset(offset, rows, len(coefficients[1]))
        threads = 1 if rows == 1 else self._threads()
        values, unseen = terms.apply(table, coefficients, threads, probabilities, offset)
        warn_of_unseen(unseen)
        if values.shape[1] > 2 and (absent := self.__dict__.get("_absent")):
            values[:, absent] = 0 if probabilities else -np.inf
        return values

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log-odds of the second of two classes, or a score for each of more."""
        scores = self._apply(self._table(X), offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each of `classes_`."""
        return self._apply(self._table(X), offset, True)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of each probability, exact however small that is."""
        scores = self._apply(self._table(X), offset)
        logs: Array = (
            scipy.special.log_expit(scores * [-1, 1])
            if scores.shape[1] == 1
            else scipy.special.log_softmax(scores, 1)
        )
        return logs

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class."""
        scores = self._apply(self._table(X), offset)
        best = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_).take(best)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which suits a model with an L1 penalty."""
        self._check_fitted()
        self.coef_ = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._check_fitted()
        self.coef_ = self._coefficients()[0]
        return self

    @property
    def terms_(self) -> Array:
        """The name of each column of `coef_`."""
        return self._on_demand("terms", lambda: term_names(self._model, self._layout))

    def _current_evidence(self) -> Evidence:
        self._check_fitted()
        slopes, intercepts = self._coefficients()
        evidence: Evidence | None = self.__dict__.get("_evidence")
        if evidence is None or evidence.fingerprint != _inference.fingerprint(slopes, intercepts):
            raise ValueError(
                "These coefficients are not those of one fit, so there is nothing to infer. "
                "Fit again, with refit=True if cross-validating, and leave coef_ as it is."
            )
        return evidence

    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """A confidence interval for the probability, from an unpenalised or a Firth fit.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_classes, 2)
            The low and the high bound: for the second of two classes, or for each of more.
        """
        z = _inference.normal_quantile(coverage, "predict_interval")
        evidence, table = self._current_evidence(), self._table(X)
        if obstacle := evidence.obstacle(self.terms_, classical=True):
            raise ValueError(f"This model gives no intervals. {obstacle}")
        scores = self._apply(table, offset)
        return _inference.probability_bounds(evidence, table, scores, z, self._threads())

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        coverage: float = 0.95,
        cov: str | None = None,
        groups: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Summary:
        """The coefficients with their standard errors, tests and intervals.

        Parameters
        ----------
        X, y, sample_weight, offset
            As given to `fit`. Only robust and clustered errors need them.
        coverage : float, default=0.95
            Of the confidence intervals.
        cov : {"classical", "robust", "HC0", "HC1", "cluster"}, default=None
            "robust" is "HC0". The default is "cluster" given `groups`, "robust" given `X`, and
            otherwise "classical".
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster.
        """
        evidence = self._current_evidence()
        _params.check("summary", {"cov": cov}, {"cov": [_COVARIANCES, _params.NONE]})
        has_rows = any(given is not None for given in (X, y, sample_weight, offset))
        cov = cov or ("cluster" if groups is not None else "robust" if has_rows else "classical")
        if (cov == "cluster") != (groups is not None):
            raise ValueError(f'groups goes with cov="cluster" and no other. Got cov={cov!r}.')
        if cov != "classical" and (X is None or y is None):
            raise ValueError(f"cov={cov!r} needs the training rows: call summary(X, y, ...).")
        filling = None
        if cov != "classical" and evidence.obstacle(self.terms_, classical=False) is None:
            training = self._read_like(self._layout, self._classes, X, y, sample_weight).training
            scores = self._apply(training.table, offset)
            filling = _inference.sandwich(evidence, training, scores, cov, groups, self._threads())
        return Summary(
            evidence, self._coefficients(), self.terms_, self.classes_, coverage, cov, filling
        )
