"""Races SHAP values: `python -m benches.race.shap boosting|forest [workload ...]`.

Boosting is against LightGBM and XGBoost, and forests are against the shap package on
scikit-learn's. Each library explains its own model, at the settings of the main race.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from weald.inspection import shap_values

from .contenders import CORES, RACES, prepared
from .workloads import WORKLOADS, Workload

Explainer = Callable[[Any], Any]
#: Laps are repeated for about this many seconds, and the quickest counts.
PATIENCE = 1.0


def with_xgboost(model: Any) -> Explainer:
    from xgboost import DMatrix

    return lambda X: model.get_booster().predict(DMatrix(X, nthread=CORES), pred_contribs=True)


def with_shap(model: Any) -> Explainer:
    from shap import TreeExplainer

    return partial(TreeExplainer(model).shap_values, check_additivity=False)


EXPLAINERS: dict[str, Callable[[Any], Explainer]] = {
    "lightgbm": lambda model: partial(model.predict, pred_contrib=True),
    "xgboost": with_xgboost,
    "scikit-learn": with_shap,
    "weald": lambda model: partial(shap_values, model),
}
#: The peers, the rows to explain, the usual workloads and the ratio to reach.
FIELDS = {
    "boosting": (["lightgbm", "xgboost"], 2000, ["flights", "diamonds"], 3),
    "forest": (["scikit-learn"], 32, ["diamonds", "digits", "cancer"], 10),
}
PACKAGES = {"lightgbm": "lightgbm", "xgboost": "xgboost-cpu", "scikit-learn": "shap"}


def quickest(explain: Explainer, X: Any) -> float:
    laps: list[float] = []
    while sum(laps) < PATIENCE:
        start = time.perf_counter()
        explain(X)
        laps.append(time.perf_counter() - start)
    return min(laps)


def lap(race: str, contender: str, workload: Workload, rows: int) -> tuple[float, float]:
    """The seconds for `rows` rows, and for one."""
    X, X_test = prepared(contender, workload.X), prepared(contender, workload.X_test)
    explain = EXPLAINERS[contender](RACES[race].contenders[contender](workload).fit(X, workload.y))
    return quickest(explain, X_test[:rows]), quickest(explain, X_test[:1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=FIELDS)
    parser.add_argument("workloads", nargs="*", help=f"among {', '.join(WORKLOADS)}")
    parser.add_argument("--rows", type=int, help="how many held-out rows to explain")
    arguments = parser.parse_args()
    peers, rows, usual, target = FIELDS[arguments.race]
    print(f"{CORES} cores;", ", ".join(f"{PACKAGES[p]} {version(PACKAGES[p])}" for p in peers))
    for name in arguments.workloads or usual:
        workload = WORKLOADS[name]()
        count, laps = min(arguments.rows or rows, workload.X_test.shape[0]), {}
        for contender in [*(peers[:1] if name.endswith("-frame") else peers), "weald"]:
            many, one = laps[contender] = lap(arguments.race, contender, workload, count)
            print(
                f"{name:14}{contender:13}{count} rows{many * 1e3:9.2f} ms, one{one * 1e3:9.3f} ms"
            )
        ours = laps.pop("weald")
        many, one = (min(theirs[i] for theirs in laps.values()) / ours[i] for i in (0, 1))
        print(
            f"{name:14}{many:.1f}x the fastest peer (target {target}x), and {one:.1f}x on one row"
        )


if __name__ == "__main__":
    main()
