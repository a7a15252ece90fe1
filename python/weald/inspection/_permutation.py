"""Breiman's permutation importance, on each tree's out-of-bag rows."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import Bunch

from .. import _core, _params
from .._input import Array, Training
from .._input.fingerprint import Fingerprint
from .._report import Report
from ..ensemble._averaging import HEAVY_ROWS, Averaging
from ..ensemble._resampling import seldom_out_of_bag
from ._models import column_names, require_trees
from ._results import Printed, bars, largest


class PermutationImportance(Printed, Bunch):
    """How far each tree's out-of-bag score drops when a column is shuffled.

    Attributes
    ----------
    importances : ndarray of shape (n_features, n_trees)
        Sparse if X is. Trees with fewer than two out-of-bag rows are left out.
    importances_mean, importances_std : ndarray of shape (n_features,)
        Over the trees.
    scores : ndarray of shape (n_trees,)
        Each tree's score before any shuffle.
    scoring : {"accuracy", "R²"}
    feature_names : list of str
    """

    def _errors(self) -> Array:
        trees = len(self.scores)
        return np.asarray(self.importances_std / np.sqrt(trees - 1 if trees > 1 else np.nan))

    def summary(self) -> Report:
        """The columns, most important first."""
        order = np.argsort(-self.importances_mean, kind="stable")
        columns = {
            "column": np.array(self.feature_names, object)[order],
            "importance": self.importances_mean[order],
            "std": self.importances_std[order],
            "std error": self._errors()[order],
        }
        facts = {"trees": len(self.scores), f"mean {self.scoring} of a tree": self.scores.mean()}
        title = f"Drop in a tree's out-of-bag {self.scoring} when a column is shuffled"
        return Report(title, columns, facts)

    def to_frame(self, library: str = "pandas") -> Any:
        """`summary()` as a "pandas" or a "polars" DataFrame."""
        return self.summary().to_frame(library)

    def plot(self, ax: Any = None, *, max_features: int = 15) -> Any:
        """Bars of the most important columns, with two standard errors. Returns the axes."""
        shown = largest(self.importances_mean, max_features)
        names, title = [self.feature_names[i] for i in shown], f"drop in out-of-bag {self.scoring}"
        errors = 2 * self._errors()[shown] if len(self.scores) > 1 else None
        return bars(ax, names, self.importances_mean[shown], title, errors)


def oob_permutation_importance(
    forest: Any, X: Any, y: Any, *, sample_weight: Any = None, random_state: Any = None
) -> PermutationImportance:
    """Shuffle each column among the rows that a tree did not draw, and score that tree again.

    The score is accuracy, or R² against the variance of all of y.

    Parameters
    ----------
    forest : a fitted random forest, extra trees or bagging of trees, whose trees left rows out
    X, y : exactly what `fit` was given. Anything else is refused.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the scores. Rows that had no weight in the fit never count.
    random_state : int or RandomState, optional
        For the shuffles. By default they follow from the forest's own seed, and so repeat.
    """
    function, name = "oob_permutation_importance", type(forest).__name__
    require_trees(forest, function)
    _params.check(function, locals(), {"random_state": _params.COMMON["random_state"]})
    if not isinstance(forest, Averaging):
        raise TypeError(
            f"{name} has no out-of-bag rows: {function} is for forests and bagging. Use "
            "permutation_importance on rows that were held out."
        )
    scored = _read_training(forest, X, y, sample_weight)
    _refuse_hidden_rows(forest, scored)
    seed = _params.draw_seed(forest._seed if random_state is None else random_state)
    scales = [] if forest._classes else _scales(scored, forest._rows[1])
    losses, (rises, features, starts) = _core.permutation_rises(
        forest._model, forest._settings, forest._rows[1], scored, scales, seed, forest._threads()
    )
    trees, count = len(losses), scored.table.shape[1]
    if not trees:
        raise ValueError(
            f"No tree of this {name} has two out-of-bag rows with weight. Fit it with "
            "bootstrap=True, or use permutation_importance on rows that were held out."
        )
    importances = scipy.sparse.csc_array((rises, features, starts), (count, trees))
    means = np.bincount(features, rises, count) / trees
    untested = trees - np.bincount(features, minlength=count)
    squares = np.bincount(features, (rises - means[features]) ** 2, count) + untested * means**2
    return PermutationImportance(
        importances_mean=means,
        importances_std=np.sqrt(squares / trees),
        importances=importances.toarray() if scored.table.sparse is None else importances.tocsr(),
        scores=1 - losses,
        scoring="accuracy" if forest._classes else "R²",
        feature_names=column_names(forest._layout.labels, count),
    )


def _refuse_hidden_rows(forest: Averaging, scored: Training) -> None:
    """Scores that miss a class, or much of their weight, would rank the columns for other rows."""
    hidden = seldom_out_of_bag(forest._settings, forest._rows[1], 0.01)
    if hidden is None:
        return
    labels = scored.y[:, 0] if scored.n_classes else np.zeros(len(hidden), int)
    if np.average(hidden, weights=scored.weights) > 0.1 or np.any(
        2 * np.bincount(labels, hidden) > np.bincount(labels)
    ):
        raise ValueError(
            f"{hidden.sum()} rows weigh so much that nearly every tree drew them, so out-of-bag "
            f"scores would ignore them. {HEAVY_ROWS} Or use permutation_importance."
        )


def _read_training(forest: Any, X: Any, y: Any, sample_weight: Any) -> Training:
    """Which rows a tree left out is known only by their positions in the training table."""
    known: Fingerprint | None = forest._fingerprint
    if known is None:
        raise ValueError(
            f"The trees' out-of-bag rows are unknown, because {forest._why_unknown()}. Use "
            "permutation_importance on rows held out."
        )
    table, training = forest._table(X), None
    if table.shape[0] != forest._rows[0]:
        problem = f"X has {table.shape[0]} rows, but had {forest._rows[0]} in training"
    else:
        data = forest._read_targets(
            forest._layout, table, forest._classes or None, y, sample_weight, []
        )
        training = data.training
        problem = known.difference(
            Fingerprint.of(forest._model, training, forest._threads()), table
        )
    if problem or training is None:
        raise ValueError(
            f"{problem}. Out-of-bag importance needs the X and y that fit was given, with the "
            "rows in the same order. For other rows, use permutation_importance."
        )
    scored: Training = training
    return scored


def _scales(scored: Training, fit_weights: Array | None) -> list[float]:
    """What turns the errors of each output into shares of R²."""
    y, weights = scored.y, scored.weights
    if fit_weights is not None:
        y, weights = y[fit_weights > 0], None if weights is None else weights[fit_weights > 0]
    if weights is not None and not weights.any():
        return [0.0] * y.shape[1]
    sizes = np.maximum(abs(y).max(axis=0), np.finfo(float).tiny)
    y = y / sizes
    variances = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
    spreads = sizes * np.sqrt(variances * y.shape[1])
    return [1 / spread if spread > 0 else 0.0 for spread in spreads.tolist()]
