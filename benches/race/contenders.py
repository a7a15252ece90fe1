"""Each library's estimator for each model, at matching settings.

Libraries are imported on use, so that a process loads only its own contender.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse

from . import logistic
from .bart_peers import PEERS
from .workloads import UnsupportedError, Workload

CORES = joblib.cpu_count()
BART_SWEEPS = (200, 800)
#: A chain's ESS moves by a fifth with the seed, so it is averaged over this many, or over as many
#: as can be fitted in so many seconds.
MIXING_SEEDS, MIXING_SECONDS = 10, 120


def build(module: str, stem: str, workload: Workload, **settings: Any) -> Any:
    name = stem + ("Regressor" if workload.regression else "Classifier")
    return getattr(import_module(module), name)(random_state=0, **settings)


def hist_boosting(module: str, workload: Workload) -> Any:
    if module != "weald" and scipy.sparse.issparse(workload.X):
        raise UnsupportedError("no sparse input")
    return build(
        module, "HistGradientBoosting", workload, max_iter=workload.rounds, early_stopping=False
    )


def lightgbm(workload: Workload, **settings: Any) -> Any:
    settings |= {"n_estimators": workload.rounds, "n_jobs": CORES, "verbose": -1}
    return build("lightgbm", "LGBM", workload, **settings)


def xgboost_like(module: str, stem: str, workload: Workload) -> Any:
    return build(
        module,
        stem,
        workload,
        n_estimators=workload.rounds,
        learning_rate=0.1,
        max_leaves=31,
        max_depth=0,
        grow_policy="lossguide",
        tree_method="hist",
        n_jobs=CORES,
    )


def catboost(workload: Workload) -> Any:
    return build(
        "catboost",
        "CatBoost",
        workload,
        iterations=workload.rounds,
        depth=6,
        learning_rate=0.2,
        thread_count=CORES,
        verbose=False,
        allow_writing_files=False,
    )


def forest(module: str, workload: Workload) -> Any:
    return build(module, "RandomForest", workload, n_jobs=-1)


def bart(contender: str, workload: Workload) -> Any:
    if contender in PEERS:
        return PEERS[contender](BART_SWEEPS)
    return build(
        "weald", "BART", workload, n_chains=1, n_burn=BART_SWEEPS[0], n_draws=BART_SWEEPS[1]
    )


def mixing(model: Any, workload: Workload, fit_seconds: float) -> dict[str, float]:
    """The median bulk ESS of 250 held-out predictions, and the time that one such draw takes."""
    from arviz_stats.base import array_stats

    def median_ess() -> float:
        draws = np.asarray(model.predict_draws(workload.X_test[:250]), float)
        return float(np.median(array_stats.ess(draws[:, None, :], method="bulk")))

    each = [median_ess()]
    for seed in range(1, min(MIXING_SEEDS, int(MIXING_SECONDS / fit_seconds))):
        model.set_params(random_state=seed).fit(workload.X, workload.y)
        each.append(median_ess())
    ess = float(np.mean(each))
    return {"ess": ess, "effective_draw": fit_seconds / ess}


def by_default(stem: str, theirs: str, workloads: str, *targets: float, **options: Any) -> "Race":
    """A race of default settings against scikit-learn alone."""
    contenders = {
        "scikit-learn": partial(build, theirs, stem),
        "weald": partial(build, "weald", stem),
    }
    measures = ("fit", "predict", "one_row", "memory")
    return Race(
        dict(contenders), workloads.split(), dict(zip(measures, targets, strict=True)), **options
    )


def prepared(contender: str, X: Any) -> Any:
    """Peers need text cast to category. That is done outside their timings."""
    if contender == "weald" or not isinstance(X, pd.DataFrame):
        return X
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


@dataclass
class Race:
    """The first peer that runs sets the accuracy bar."""

    contenders: dict[str, Callable[[Workload], Any]]
    workloads: list[str]
    targets: dict[str, float]
    frame_peers: tuple[str, ...] = ()
    #: Errors are averaged over this many. Random ties move a lone tree's by about 1%, and
    #: resampling moves AdaBoostRegressor's by 2%.
    seeds: Callable[[Workload], int] = lambda _: 1
    #: Further measures, from the fitted model, the workload and the fit's seconds.
    extras: Callable[[Any, Workload, float], dict[str, float]] = lambda *_: {}
    prepare: Callable[[Workload], Workload] = lambda workload: workload
    #: The seconds that a contender may take in all.
    patience: float | None = None

    def field(self, workload: str) -> list[str]:
        on_frames = [*self.frame_peers, "weald"]
        return on_frames if workload.endswith("-frame") else list(self.contenders)


def logistic_race(solvers: str, l1_ratio: float, workloads: str, fit: float) -> Race:
    return Race(
        logistic.contenders(solvers, l1_ratio),
        workloads.split(),
        {"fit": fit, "predict": 1, "one_row": 10, "memory": 1},
        extras=partial(logistic.objective, l1_ratio),
        prepare=logistic.standardised,
        patience=20,
    )


RACES = {
    "boosting": Race(
        {
            "scikit-learn": partial(hist_boosting, "sklearn.ensemble"),
            "lightgbm": lightgbm,
            "lightgbm-quantized": partial(lightgbm, use_quantized_grad=True),
            "xgboost": partial(xgboost_like, "xgboost", "XGB"),
            "hessboost": partial(xgboost_like, "hessboost.sklearn", "Hessboost"),
            "catboost": catboost,
            "weald": partial(hist_boosting, "weald"),
        },
        ["dense", "wide", "flights", "flights-frame", "diamonds", "fashion", "cancer", "reviews"],
        {"fit": 3, "predict": 3, "one_row": 3, "memory": 1},
        frame_peers=("lightgbm", "lightgbm-quantized"),
    ),
    "forest": Race(
        {
            "scikit-learn": partial(forest, "sklearn.ensemble"),
            "intelex": partial(forest, "sklearnex.ensemble"),
            "weald": partial(forest, "weald"),
        },
        ["dense-100k", "flights", "diamonds", "fashion", "cancer", "reviews"],
        {"fit": 4, "predict": 3, "one_row": 10, "memory": 3},
    ),
    "tree": by_default(
        "DecisionTree",
        "sklearn.tree",
        "dense-100k flights diamonds",
        8,
        2,
        10,
        1,
        seeds=lambda _: 10,
    ),
    "adaboost": by_default(
        "AdaBoost",
        "sklearn.ensemble",
        "dense-100k flights diamonds cancer",
        30,
        10,
        100,
        1,
        seeds=lambda workload: 10 if workload.regression else 1,
    ),
    "classic-boosting": by_default(
        "GradientBoosting", "sklearn.ensemble", "flights diamonds cancer", 30, 3, 10, 1
    ),
    "bart": Race(
        {name: partial(bart, name) for name in [*PEERS, "weald"]},
        ["friedman-1k", "friedman-20k", "diamonds"],
        {"fit": 10, "predict": 30, "one_row": 10, "memory": 3, "effective_draw": 10},
        extras=mixing,
    ),
    "logistic": logistic_race(
        "lbfgs newton-cholesky newton-cg glum", 0, "dense wide flights cancer reviews", 3
    ),
    "multinomial": logistic_race("lbfgs newton-cholesky newton-cg", 0, "digits cut", 1),
    "lasso": logistic_race(
        "newton-cd-gram newton-cd liblinear saga glum",
        1,
        "dense-100k wide flights cancer reviews",
        1,
    ),
}
