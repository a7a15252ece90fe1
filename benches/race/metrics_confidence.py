"""How often a limit of `best_threshold` fails in a known population, and intervals cover.

Run as `python -m benches.race.metrics_confidence`. It takes about half a minute.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr
from weald.metrics import best_threshold, binary_report

RUNS = 2000
random = np.random.default_rng(0)


class Population(NamedTuple):
    name: str
    #: Gives labels, scores and weights.
    draw: Callable[[], tuple[Any, Any, Any]]
    #: The shares of all rows that are true and false positives at a threshold.
    called: Callable[[float], tuple[float, float]]

    def rates(self, threshold: float) -> dict[str, float]:
        (tp, fp), (positive, negative) = self.called(threshold), self.called(-np.inf)
        rates = {"recall": tp / positive, "specificity": 1 - fp / negative}
        rates |= {"precision": tp / (tp + fp), "f1": 2 * tp / (tp + fp + positive)}
        rates["balanced_accuracy"] = (rates["recall"] + rates["specificity"]) / 2
        return rates | {"accuracy": tp + negative - fp}


def normal(name: str, rows: int, prevalence: float, gap: float, thinning: int = 1) -> Population:
    def draw() -> tuple[Any, Any, Any]:
        y = random.random(rows) < prevalence
        y = y[y | (random.random(rows) < 1 / thinning)]
        return y, random.normal(gap * y), np.where(y, 1, thinning) if thinning > 1 else None

    return Population(
        name, draw, lambda at: (prevalence * ndtr(gap - at), (1 - prevalence) * ndtr(-at))
    )


def flat() -> Population:
    def called(threshold: float) -> tuple[float, float]:
        share = min(1, 1 - threshold)
        return 0.899 * share, 0.101 * share

    def draw() -> tuple[Any, Any, Any]:
        return random.random(2000) < 0.899, random.random(2000), None

    return Population("precision 0.899 everywhere", draw, called)


def search(population: Population, goal: str, name: str, limit: float) -> None:
    samples, cells = [population.draw() for _ in range(RUNS)], []
    for confidence in (None, 0.8, 0.95):
        found = []
        for y, score, weights in samples:
            limits: dict[str, Any] = {"at_least": {name: limit}, "confidence": confidence}
            with suppress(ValueError):
                best = best_threshold(y, score, goal, sample_weight=weights, **limits)
                found.append(population.rates(best.threshold))
        failed = sum(rates[name] < limit for rates in found) / RUNS
        reached = np.mean([rates[goal] for rates in found])
        cells.append(f"{failed:.1%} fail, {1 - len(found) / RUNS:.1%} refused, {reached:.2f}")
    print("|", " | ".join([population.name, f"most {goal}, {name} ≥ {limit}", *cells]), "|")


def cover(population: Population, gap: float) -> None:
    truth = population.rates(2) | {"roc_auc": ndtr(gap / 2**0.5)}
    covered = dict.fromkeys(truth, 0)
    for _ in range(RUNS):
        y, score, weights = population.draw()
        intervals = binary_report(y, score, 2, weights).intervals
        for name, value in truth.items():
            covered[name] += intervals[name][0] <= value <= intervals[name][1]
    print(population.name, *(f"{name} {n / RUNS:.1%}" for name, n in covered.items()), sep=", ")


if __name__ == "__main__":
    plain, thinned = normal("normal", 2000, 0.2, 2.5), normal("thinned", 20_000, 0.05, 3, 10)
    search(plain, "precision", "recall", 0.9)
    search(plain, "recall", "precision", 0.9)
    search(flat(), "recall", "precision", 0.9)
    search(thinned, "recall", "precision", 0.8)
    cover(plain, 2.5)
    cover(thinned, 3)
    cover(normal("20 positives", 400, 0.05, 2.5), 2.5)
