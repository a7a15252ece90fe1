"""What each parameter of the tree models means, written once for all their docstrings."""

import inspect
from functools import cache
from textwrap import fill

from ._params import Rules, describe

#: BART and logistic regression describe their own.
COVERED = tuple(
    family + task
    for family in (
        "DecisionTree",
        "ExtraTree",
        "RandomForest",
        "ExtraTrees",
        "Bagging",
        "AdaBoost",
        "GradientBoosting",
        "HistGradientBoosting",
    )
    for task in ("Classifier", "Regressor")
)
#: "Family.name" holds for the estimators whose names begin so, and a bare name for the others.
_MEANINGS = {
    "alpha": 'The quantile that `loss="quantile"` predicts, or at which Huber\'s loss turns.',
    "bootstrap": "Whether each tree draws its rows with replacement. A forest classifier's "
    '"balanced" draws equally from each class.',
    "bootstrap_features": "Whether each tree draws its columns with replacement.",
    "categorical_features": "Columns to read as levels, by name, position or mask. Text and "
    "category columns are, whatever this says.",
    "ccp_alpha": "The price of a leaf in cost-complexity pruning.",
    "class_weight": 'A weight for each class. "balanced" makes all classes weigh the same.',
    "criterion": "The impurity that splits reduce.",
    "GradientBoosting.criterion": "Deprecated, as in scikit-learn: splits reduce squared error.",
    "early_stopping": 'Whether to stop when the score stalls. "auto" does from 10,001 rows on.',
    "estimator": "What to fit many of, by default a tree. Anything but a decision tree is handed "
    "to scikit-learn's own ensemble.",
    "init": "An estimator whose predictions to start from, instead of the best constant.",
    "interaction_cst": "The groups of columns that may share a path from the root to a leaf.",
    "l1_regularization": "The L1 penalty on leaf values: XGBoost's `alpha`.",
    "l2_regularization": "The L2 penalty on leaf values.",
    "learning_rate": "The factor on each tree's contribution.",
    "loss": "What boosting minimises. A callable is `loss(y, raw) -> (gradient, hessian)`.",
    "AdaBoost.loss": "How a row's error, as a share of the largest, becomes its loss.",
    "max_bins": "The most bins of a numeric column, besides the one for missing values.",
    "max_depth": "The most splits from the root to a leaf.",
    "max_features": "The columns drawn at each node: an int is a count, and a float a share.",
    "Bagging.max_features": "The columns drawn for each tree: a count or a share.",
    "HistGradientBoosting.max_features": "The share of the columns drawn at each node.",
    "max_iter": "The most rounds. Each adds a tree, or one for each of three or more classes.",
    "max_leaf_nodes": "The most leaves of a tree. With a bound, the best split is made first.",
    "max_samples": "The rows drawn for each tree: a count or a share. None draws as many as X has.",
    "min_child_weight": "The least sum of hessians in a leaf.",
    "min_impurity_decrease": "The least that a split must lower the tree's weighted impurity.",
    "min_samples_leaf": "The fewest distinct rows in a leaf.",
    "min_samples_split": "The fewest distinct rows in a node that is split.",
    "min_split_gain": "The least gain of a split: XGBoost's `gamma`.",
    "min_weight_fraction_leaf": "The least share of the total weight in a leaf.",
    "monotonic_cst": "For each column, or for some by name, whether predictions must rise with "
    "it (1), fall (-1) or neither (0).",
    "n_estimators": "The number of trees, or in boosting the most rounds.",
    "n_iter_no_change": "Early stopping waits this many rounds for a better score.",
    "GradientBoosting.n_iter_no_change": "If set, stops after this many rounds without a better "
    "score on held-out rows.",
    "n_jobs": "Threads: None and -1 use all that the process may. No result depends on it.",
    "oob_score": "Whether to score each row by the trees that did not draw it. A callable is the "
    "metric.",
    "quantile": 'What `loss="quantile"` predicts, one or a list, or where Huber\'s loss turns.',
    "quantiles": "Whether to keep the targets in each leaf, for `predict_quantiles`.",
    "random_state": "The seed of every random draw.",
    "scoring": 'The score that early stopping watches: "loss", or any of scikit-learn\'s.',
    "splitter": '"best" tries every threshold of a column, and "random" draws one.',
    "subsample": "The share of the rows that each round draws.",
    "tol": "The least improvement that early stopping counts.",
    "tweedie_power": 'The power of `loss="tweedie"`: 1 is Poisson and 2 is gamma.',
    "validation_fraction": "The rows held out for early stopping.",
    "verbose": "Whether to show a progress bar.",
    "warm_start": "Whether `fit` adds to the trees that are already there.",
}
_FAMILIES = {key.split(".")[0] for key in _MEANINGS if "." in key}


@cache
def _indented(text: str) -> str:
    return fill(text, 88, initial_indent="    ", subsequent_indent="    ")


def documented(kind: type, rules: Rules) -> str:
    """The class's docstring, and after it a section on its parameters."""
    family = next((family for family in _FAMILIES if kind.__name__.startswith(family)), "")
    lines = [inspect.cleandoc(kind.__doc__ or ""), "", "Parameters", "----------"]
    for name, parameter in inspect.signature(kind).parameters.items():
        meaning = _MEANINGS.get(f"{family}.{name}") or _MEANINGS[name]
        allowed = f"{describe(rules[name])}, " if name in rules else ""
        lines.append(f"{name} : {allowed}default={parameter.default!r}")
        lines.append(_indented(meaning))
    return "\n".join(lines)
