"""Times inspection from one row to ten million: `python -m benches.inspection_scale`."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from weald import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from weald.inspection import oob_permutation_importance, partial_dependence, shap_values

ROWS, TRAINING_ROWS = 10**7, 10**5


def report(name: str, rows: int, call: Callable[[], Any]) -> None:
    seconds = min(timeit.repeat(call, number=1, repeat=1 if rows == ROWS else 20))
    print(f"{name:36}{rows:9} rows {seconds * 1e3:9.2f} ms", flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=ROWS),
            "b": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS)),
            "c": rng.integers(0, 500, ROWS),
            "d": pd.Categorical.from_codes(rng.integers(-1, 12, ROWS), list("abcdefghijkl")),
        }
    )
    y = X["a"] * X["b"].fillna(1) + X["c"] / 200 + X["d"].cat.codes % 3 + rng.normal(size=ROWS)
    settings: dict[str, Any] = {"max_iter": 20, "early_stopping": False}
    some, targets = X[:TRAINING_ROWS], y[:TRAINING_ROWS]
    regressor = HistGradientBoostingRegressor(**settings).fit(some, targets)
    classifier = HistGradientBoostingClassifier(**settings).fit(some, targets > 2)
    for rows in (1, 1000, ROWS):
        some, targets = X[:rows], y[:rows]
        grid = {"a": np.linspace(-2, 2, 100)} if rows == 1 else None
        report("shap_values", rows, partial(shap_values, regressor, some))
        for kind, model in [("values", regressor), ("probabilities", classifier)]:
            call = partial(partial_dependence, model, some, "a", custom_values=grid)
            report(f"partial_dependence of {kind}", rows, call)
        if rows > 1:
            forest = RandomForestRegressor(10, max_depth=8, random_state=0).fit(some, targets)
            importance = partial(oob_permutation_importance, forest, some, targets)
            report("oob_permutation_importance", rows, importance)


if __name__ == "__main__":
    main()
