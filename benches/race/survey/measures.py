"""Times one contender in one cell."""

import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

from ..contenders import prepared
from ..lap import held_out_error, median_seconds
from ..workloads import Workload
from .cells import CELLS, MODELS, Cell
from .dialects import translated, validation

SECONDS = 0.05
#: A model is judged by the loss that it was fitted to.
ERRORS = {
    "absolute_error": metrics.mean_absolute_error,
    "quantile": partial(metrics.mean_pinball_loss, alpha=0.9),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": partial(metrics.mean_tweedie_deviance, power=1.5),
}


@dataclass
class Entry:
    """A contender in a cell, with the table as it takes it."""

    model: str
    contender: str
    cell: Cell
    workload: Workload

    def __post_init__(self) -> None:
        self.X = prepared(self.contender, self.workload.X)
        self.X_test = prepared(self.contender, self.workload.X_test)
        self.settings = translated(self.contender, self.cell.settings, self.workload)
        self.extras: dict[str, Any] = {}
        if self.cell.weighted:
            weights = np.random.default_rng(0).lognormal(size=len(self.workload.y))
            self.extras["sample_weight"] = weights
        if self.cell.settings.get("early_stopping"):
            self.extras |= validation(self.contender, self.X_test, self.workload.y_test)
        self.method = "predict" if self.workload.regression else "predict_proba"

    def new(self) -> Any:
        return MODELS[self.model][self.contender](self.workload).set_params(**self.settings)

    def fit(self) -> Any:
        return self.new().fit(self.X, self.workload.y, **self.extras)

    def search(self) -> Any:
        depth = "depth" if self.contender == "catboost" else "max_depth"
        search = GridSearchCV(self.new(), {depth: [2, 3, 5]}, error_score="raise")
        return search.fit(self.X, self.workload.y)

    def error(self, fitted: Any) -> float:
        if error := ERRORS.get(self.cell.settings.get("loss", "")):
            return float(error(self.workload.y_test, fitted.predict(self.X_test)))
        return held_out_error(fitted, self.X_test, self.workload)


Call = Callable[[], object]


def batch(rows: int | None, entry: Entry, fitted: Any) -> Call:
    X = entry.X_test
    if rows is not None:
        X = X[[row % X.shape[0] for row in range(rows)]] if X.shape[0] < rows else X[:rows]
    return partial(getattr(fitted, entry.method), X)


def staged(entry: Entry, fitted: Any) -> Call:
    stages = getattr(fitted, f"staged_{entry.method}")
    return lambda: deque(stages(entry.X_test), maxlen=0)


#: Each makes the call to time, or raises AttributeError if the contender has no such method.
MEASURES: dict[str, Callable[[Entry, Any], Call]] = {
    "fit": lambda entry, _: entry.fit,
    "search": lambda entry, _: entry.search,
    "predict": partial(batch, None),
    "1-row": partial(batch, 1),
    "10-rows": partial(batch, 10),
    "1000-rows": partial(batch, 1000),
    "staged": staged,
    "apply": lambda entry, fitted: partial(fitted.apply, entry.X_test),
    "save": lambda _, fitted: partial(pickle.dumps, fitted),
    "load": lambda _, fitted: partial(pickle.loads, pickle.dumps(fitted)),
}


def run(entry: Entry) -> dict[str, float]:
    """The error, and the seconds of each measure."""
    start = time.perf_counter()
    fitted = entry.fit()
    first = time.perf_counter() - start
    result = {"error": entry.error(fitted), "test_rows": len(entry.workload.y_test)}
    for name in entry.cell.measures.split():
        try:
            call = MEASURES[name](entry, fitted)
        except AttributeError:
            continue
        # A short first fit is mostly the cost of a new process.
        known = [first] if name == "fit" and first > 5 * SECONDS else []
        result[name] = median_seconds(call, known, SECONDS)
    return result


def lap(name: str, contender: str, workload: Workload) -> dict[str, Any]:
    """A peer that refuses the cell is out of it. weald may refuse none."""
    warnings.filterwarnings("ignore", ".*levels unseen in training")
    try:
        return run(Entry(name.split("/")[0], contender, CELLS[name], workload))
    except Exception as refusal:
        if contender == "weald":
            raise
        return {"skipped": f"{type(refusal).__name__}: {refusal}"[:200]}
