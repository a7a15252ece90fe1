"""Races weald in many short cells, and ranks them by its ratio to the best peer."""

import argparse
import json
import multiprocessing
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..lap import accuracy_bar
from ..workloads import Workload
from .cells import CELLS, MODELS
from .measures import lap
from .tables import TABLES

Result = dict[str, Any]
#: Each lap is a fork of a process that has imported these, which saves a second or two.
LIBRARIES = {
    "scikit-learn": "sklearn.ensemble",
    "lightgbm": "lightgbm",
    "lightgbm-quantized": "lightgbm",
    "xgboost": "xgboost",
    "hessboost": "hessboost.sklearn",
    "catboost": "catboost",
    "intelex": "sklearnex.ensemble",
    "weald": "weald",
}


@lru_cache(maxsize=1)
def table(name: str) -> Workload:
    return TABLES[name]()


def field(name: str, wanted: list[str]) -> list[str]:
    everyone = MODELS[name.split("/")[0]]
    entered = [*(CELLS[name].peers.split() or everyone), "weald"]
    return [contender for contender in everyone if contender in entered and contender in wanted]


def in_own_process(name: str, contender: str) -> Result:
    workload = replace(table(CELLS[name].table), rounds=CELLS[name].rounds)
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(lap, name, contender, workload).result()


def ranked(results: dict[str, dict[str, Result]]) -> list[str]:
    """A line for each cell and measure that weald and an accurate peer both have."""
    rows = []
    for name, laps in results.items():
        ran = {who: laps[who] for who in field(name, list(laps)) if "skipped" not in laps[who]}
        ours = ran.pop("weald", None)
        if ours is None or not ran:
            continue
        reference = next(iter(ran.values()))["error"]
        bar = accuracy_bar(reference, ours["test_rows"])
        error = f"{ours['error'] / reference:.3f}" + ("" if ours["error"] <= bar else " (FAILS)")
        for measure in CELLS[name].measures.split():
            times = [
                (r[measure], who) for who, r in ran.items() if measure in r and r["error"] <= bar
            ]
            if times:
                best, peer = min(times)
                ratio = best / ours[measure]
                shown = f"{name} | {CELLS[name].table} | {measure} | {ours[measure] * 1e3:.3f}"
                rows.append((ratio, f"| {ratio:.2f}x | {shown} | {peer} | {error} |"))
    head = "| Ratio | Cell | Table | Measure | weald, ms | Best peer | Error |"
    return [head, "|---" * 7 + "|", *(line for _, line in sorted(rows))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", action="append", help="such as 'forest/*'; default: all")
    parser.add_argument("--peer", action="append", choices=LIBRARIES, help="default: all")
    parser.add_argument("--results", type=Path, help="a file that keeps laps, to resume from")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no lap after")
    options = parser.parse_args()
    names = [name for name in CELLS if any(fnmatch(name, shape) for shape in options.cell or ["*"])]
    if not names:
        parser.error(f"no such cell; choose from {', '.join(CELLS)}")
    wanted = [*(options.peer or LIBRARIES), "weald"]
    multiprocessing.set_forkserver_preload([lap.__module__, *(LIBRARIES[who] for who in wanted)])
    results: dict[str, dict[str, Result]] = defaultdict(dict)
    if options.results and options.results.exists():
        for name, contender, result in map(json.loads, options.results.read_text().splitlines()):
            results[name][contender] = result
    end = time.monotonic() + options.seconds
    for name in names:
        for contender in field(name, wanted):
            if contender in results[name] or time.monotonic() >= end:
                continue
            results[name][contender] = in_own_process(name, contender)
            line = json.dumps([name, contender, results[name][contender]])
            print(line, file=sys.stderr, flush=True)
            if options.results:
                with options.results.open("a") as file:
                    print(line, file=file)
    print("\n".join(ranked({name: results[name] for name in names})))


if __name__ == "__main__":
    main()
