"""Times `weald.metrics` against scikit-learn: `python -m benches.race.metrics [rows ...]`.

Each figure is the least of the runs that fit its budget. The results are compared first.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics import precision_recall_curve, roc_auc_score
from weald.metrics import best_threshold, binary_report, compare_auc, threshold_table

SHAPES: dict[str, Callable[[Any], Any]] = {
    "continuous": lambda score: score,
    "101 values": lambda score: score.round(2),
    "half at 0": lambda score: np.where(score < np.median(score), 0, score),
}


def timed(call: Callable[[], Any], budget: float) -> tuple[float, Any]:
    """The least time of as many runs as fit into `budget` seconds, and the result."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def show(*cells: str, theirs: float, ours: float) -> None:
    figures = [f"{1000 * each:,.{2 if each < 0.01 else 0}f} ms" for each in (theirs, ours)]
    figures.append(f"{theirs / ours:.1f}x")
    print("|", " | ".join([*cells, *figures]), "|", flush=True)


def race(rows: int, budget: float, threads: int | None) -> None:
    random = np.random.default_rng(0)
    log_odds = random.normal(-3, 2, rows)
    scores, weights = expit(log_odds), random.exponential(size=rows)
    y = (random.random(rows) < scores).astype(int)

    for shape, dtype, weight in product(SHAPES, ("float64", "float32"), (None, weights)):
        score = SHAPES[shape](scores).astype(dtype)
        theirs, auc = timed(partial(roc_auc_score, y, score, sample_weight=weight), budget)
        ours, report = timed(partial(binary_report, y, score, 0.5, weight, n_jobs=threads), budget)
        np.testing.assert_allclose(report.roc_auc, auc, rtol=1e-9)
        case = f"{shape}, {dtype}{'' if weight is None else ', weights'}"
        show(f"{rows:,}", f"binary_report: {case}", theirs=theirs, ours=ours)

    def curve() -> Any:
        table = threshold_table(y, scores, n_jobs=threads)
        return table.precision, table.recall

    theirs, (precision, recall, _) = timed(partial(precision_recall_curve, y, scores), budget)
    ours, (_, own_recall) = timed(curve, budget)
    np.testing.assert_allclose(own_recall, recall[::-1])
    show(f"{rows:,}", "threshold_table against precision_recall_curve", theirs=theirs, ours=ours)

    search = partial(best_threshold, y, scores, "recall", at_least={"precision": 0.5})
    ours, best = timed(partial(search, n_jobs=threads), budget)
    np.testing.assert_allclose(best.recall, recall[precision >= 0.5].max())
    show(f"{rows:,}", "best_threshold against precision_recall_curve", theirs=theirs, ours=ours)

    other = log_odds + random.normal(size=rows)
    theirs, gap = timed(lambda: roc_auc_score(y, scores) - roc_auc_score(y, other), budget)
    ours, comparison = timed(partial(compare_auc, y, scores, other, n_jobs=threads), budget)
    np.testing.assert_allclose(comparison.difference, gap, rtol=1e-8)
    show(f"{rows:,}", "compare_auc against roc_auc_score twice", theirs=theirs, ours=ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 10_000_000])
    parser.add_argument("--budget", type=float, default=0.7, help="seconds for each figure")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    print("| Rows | Case | scikit-learn | weald | Ratio |\n|---|---|---|---|---|")
    for size in arguments.rows:
        race(size, arguments.budget, arguments.threads)
