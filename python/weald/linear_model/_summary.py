"""The table of coefficients."""

import math

import numpy as np
import scipy

from .._input import Array
from .._report import Report
from ._fit import collinearity
from ._inference import Evidence, by_class, normal_quantile

_TITLES = {
    "none": "Logistic regression",
    "firth": "Firth's bias-reduced logistic regression",
    "shrinking": "Penalised logistic regression",
}


class Summary(Report):
    """A logistic regression's coefficients and what is known of them.

    Each array has an entry for every row of the table, the intercept first. With three classes or
    more, the rows repeat for each class but the first, which the others are measured against.
    What is not known is NaN, and `notes` says why.

    Attributes
    ----------
    terms, classes : ndarray
        Each row's term, and the class whose log-odds it adds to.
    coef, std_error, z, p_value, ci_low, ci_high, odds_ratio : ndarray
        Wald's tests and intervals.
    covariance : ndarray or None
        Of the coefficients.
    log_likelihood, deviance, null_deviance, aic, bic : float
    """

    def __init__(
        self,
        evidence: Evidence,
        coefficients: tuple[Array, Array],
        names: Array,
        classes: Array,
        coverage: float,
        cov: str,
        filling: Array | None,
    ) -> None:
        fit, quantile = evidence.fit, normal_quantile(coverage, "summary")
        slopes, intercepts = coefficients
        first, *others = classes[fit.present].tolist()
        each = by_class(np.column_stack([intercepts, slopes]).T, fit.present).T
        start = 0 if evidence.has_intercept else 1
        self.coef = (each[1:] - each[0])[:, start:].ravel()
        self.terms = np.array(["intercept", *names][start:] * len(others), dtype=object)
        self.classes = classes[fit.present[1:]].repeat(len(self.coef) // len(others))

        obstacle = evidence.obstacle(names, cov == "classical")
        self.covariance, self.std_error = None, np.full(len(self.coef), np.nan)
        if obstacle is None:
            root = evidence.root_matrix()
            self.covariance = root.T @ (root if filling is None else filling @ root)
            self.std_error = np.sqrt(np.where(root.any(axis=0), self.covariance.diagonal(), np.nan))
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            self.z, self.odds_ratio = self.coef / self.std_error, np.exp(self.coef)
        self.p_value = 2 * scipy.special.ndtr(-np.abs(self.z))
        self.ci_low = self.coef - quantile * self.std_error
        self.ci_high = self.coef + quantile * self.std_error

        count = math.nan if evidence.penalty == "shrinking" else evidence.rank
        self.log_likelihood = fit.log_likelihood
        self.deviance, self.null_deviance = -2 * fit.log_likelihood, -2 * fit.null_log_likelihood
        self.aic = self.deviance + 2 * count
        self.bic = self.deviance + math.log(evidence.observations) * count
        facts = {
            "observations": evidence.observations,
            "log-likelihood": self.log_likelihood,
            "deviance": self.deviance,
            "null deviance": self.null_deviance,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        notes = [obstacle or f"Errors are {cov}, and intervals cover {100 * coverage:.10g}%."]
        if obstacle is None and cov == "classical" and evidence.has_sample_weights:
            notes.append(
                "A weight counts as that many copies of its row. For sampling weights, take robust "
                "errors from summary(X, y, sample_weight=...)."
            )
        notes += [collinearity(fit, names)] if fit.collinear else []
        numbers = ("coef", "std_error", "z", "p_value", "ci_low", "ci_high", "odds_ratio")
        super().__init__(
            f"{_TITLES[evidence.penalty]}: log-odds of "
            f"{repr(others[0]) if len(others) == 1 else 'each class'} against {first!r}",
            ({} if len(others) == 1 else {"class": self.classes})
            | {"term": self.terms}
            | {name: getattr(self, name) for name in numbers},
            {name: value for name, value in facts.items() if not math.isnan(value)},
            notes,
        )
