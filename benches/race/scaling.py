"""How weald's time and memory follow the cores, a busy neighbour and the size of the job.

Every measurement is made in a fresh process, which keeps to the first two cores. Linux only.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import weald

from .lap import peak_megabytes_added
from .workloads import normal_rows

LEAST_SHARE, MOST_SLOWDOWN = 0.9, 1.5
SECONDS, TURNS = 1.0, 3
CORES = sorted(os.sched_getaffinity(0))[:2]
FORK = multiprocessing.get_context("fork")


@lru_cache(1)
def table(rows: int, columns: int, classes: int) -> tuple[Any, Any]:
    """For more classes, each of the two is cut at the quantiles of a column."""
    X, y = normal_rows(rows, columns, 0)
    cuts = np.quantile(X[:, 0], np.arange(2, classes, 2) / classes)
    return X, (y + 2 * np.searchsorted(cuts, X[:, 0])) % classes


class Job(NamedTuple):
    """An estimator on the race's dense table."""

    estimator: Any
    rows: int
    #: None where their number is fixed.
    trees: int | None
    columns: int = 28
    classes: int = 2
    predicts: bool = False

    def table(self) -> tuple[Any, Any]:
        return table(self.rows, self.columns, self.classes)

    def call(self, threads: int) -> Callable[[], object]:
        X, y = self.table()
        model = self.estimator(n_jobs=threads, random_state=0)
        if self.trees:
            count = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
            model.set_params(**{count: self.trees})
        if not self.predicts:
            return partial(model.fit, X, y)
        return partial(model.fit(X[:10_000], y[:10_000]).predict_proba, X)


boosting = partial(weald.HistGradientBoostingClassifier, early_stopping=False)
JOBS = {
    "boosting": Job(boosting, 600_000, 30),
    "binning": Job(partial(boosting, max_iter=1), 2_000_000, None),
    "forest": Job(weald.RandomForestClassifier, 100_000, 20),
    "tree": Job(weald.DecisionTreeClassifier, 150_000, None),
    "adaboost": Job(weald.AdaBoostClassifier, 200_000, 50),
    "classic-boosting": Job(weald.GradientBoostingClassifier, 200_000, 20),
    "predict-boosting": Job(boosting, 1_000_000, 100, predicts=True),
    "predict-forest": Job(weald.RandomForestClassifier, 200_000, 100, predicts=True),
}


def measure(job: Job, cores: list[int], together: Any) -> tuple[float, float]:
    """The seconds and megabytes of a call, with a thread for each of `cores`."""
    os.sched_setaffinity(0, cores)
    call, times = job.call(len(cores)), []

    def timed() -> None:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)

    together.wait()
    memory = peak_megabytes_added(timed, "self")
    while sum(times) < SECONDS:
        timed()
    # The first call waits longest for its memory, so it counts only if it is long.
    return float(np.median(times[1:] or times)), memory


def side_by_side(job: Job, *cores: list[int]) -> Any:
    """The mean of the measures of a process on each list of cores."""
    job.table()  # They inherit it.
    with FORK.Manager() as manager, ProcessPoolExecutor(len(cores), FORK) as pool:
        together = manager.Barrier(len(cores))
        futures = [pool.submit(measure, job, own, together) for own in cores]
        return np.mean([future.result() for future in futures], axis=0)


def spin() -> None:
    os.sched_setaffinity(0, CORES[:1])
    while True:
        pass


@contextmanager
def one_core_busy() -> Iterator[None]:
    neighbour = FORK.Process(target=spin, daemon=True)
    neighbour.start()
    try:
        yield
    finally:
        neighbour.kill()
        neighbour.join()


def sharing(job: Job) -> list[str]:
    def turn() -> list[float]:
        shapes = ([CORES[:1]], [CORES[:1], CORES[1:]], [CORES])
        times = [side_by_side(job, *shape)[0] for shape in shapes]
        with one_core_busy():
            return [*times, side_by_side(job, CORES)[0]]

    # The host's speed drifts, so the four take turns.
    alone, paired, threaded, crowded = np.median([turn() for _ in range(TURNS)], axis=0)
    share, slowdown = paired / 2 / threaded, crowded / alone
    return [
        f"{alone:.2f} s",
        f"{share:.0%}" + ("" if share >= LEAST_SHARE else " (short)"),
        f"{max(0, 1 / share - 1):.0%}",  # By Amdahl's law.
        f"{slowdown:.2f}x" + ("" if slowdown <= MOST_SLOWDOWN else " (over)"),
    ]


def growth(job: Job) -> list[str]:
    """On two threads, from a fifth of the rows, and from 3 classes, as 2 are a case apart."""
    job = job._replace(rows=job.rows // 5)
    several = job._replace(classes=3)
    steps = {"rows": job, "columns": job, "trees": job, "classes": several}
    bases = {base: side_by_side(base, CORES) for base in (job, several)}

    def cell(name: str, base: Job) -> str:
        if getattr(base, name) is None:
            return "-"
        larger = side_by_side(base._replace(**{name: 10 * getattr(base, name)}), CORES)
        return f"{larger[0] / bases[base][0]:.1f}x, {bases[base][1]:.0f} to {larger[1]:.0f} MB"

    return [cell(*step) for step in steps.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=JOBS, help="default: all")
    names = parser.parse_args().model or JOBS
    if len(CORES) < 2:
        parser.error("This process may use one core, but needs two.")
    titles = [
        "model",
        "one thread",
        f"two threads / two processes ({LEAST_SHARE:.0%})",
        "serial",
        f"one core busy / one thread ({MOST_SLOWDOWN}x)",
        *(f"10x {name}" for name in ("rows", "columns", "trees", "classes")),
    ]
    for line in (titles, ["---"] * len(titles)):
        print("|", " | ".join(line), "|")
    for name in names:
        print("|", " | ".join([name, *sharing(JOBS[name]), *growth(JOBS[name])]), "|", flush=True)


if __name__ == "__main__":
    main()
