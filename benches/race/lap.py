"""Times one contender on one workload, in this process, and prints the result as JSON."""

import ctypes
import json
import math
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .contenders import RACES, prepared
from .workloads import UnsupportedError, Workload


def median_seconds(call: Callable[[], object], times: list[float], seconds: float = 1) -> float:
    """Repeats for `seconds` and at least three times, unless that takes 15 times as long."""
    spent = sum(times)
    while spent < seconds or (len(times) < 3 and spent < 15 * seconds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return statistics.median(times)


def peak_megabytes_added(call: Callable[[], object], pid: int | str) -> float:
    def read(field: str) -> float:
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1e3

    ctypes.CDLL(None).malloc_trim(0)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before = read("VmRSS")
    call()
    return read("VmHWM") - before


def held_out_error(model: Any, X_test: Any, workload: Workload) -> float:
    """The RMSE, or the Brier score."""
    if workload.regression:
        return float(np.sqrt(np.mean((model.predict(X_test) - workload.y_test) ** 2)))
    predicted = model.predict_proba(X_test)
    return float(
        ((predicted - np.eye(predicted.shape[1])[workload.y_test]) ** 2).sum(axis=1).mean()
    )


def accuracy_bar(reference: float, test_rows: int) -> float:
    """The largest error that counts as being as accurate as `reference`."""
    return reference * (1.01 + 2 / math.sqrt(test_rows))


def run(race: str, contender: str, path: str) -> dict[str, Any]:
    workload = pickle.loads(Path(path).read_bytes())
    try:
        model = RACES[race].contenders[contender](workload)
    except UnsupportedError as reason:
        return {"skipped": str(reason)}
    X, X_test = prepared(contender, workload.X), prepared(contender, workload.X_test)
    start = time.perf_counter()
    memory = peak_megabytes_added(lambda: model.fit(X, workload.y), getattr(model, "pid", "self"))
    first = [] if getattr(model, "compiles", False) else [time.perf_counter() - start]
    fit = median_seconds(
        lambda: RACES[race].contenders[contender](workload).fit(X, workload.y), first
    )
    predict = model.predict if workload.regression else model.predict_proba
    errors = [held_out_error(model, X_test, workload)]
    for seed in range(1, RACES[race].seeds(workload)):
        other = RACES[race].contenders[contender](workload).set_params(random_state=seed)
        errors.append(held_out_error(other.fit(X, workload.y), X_test, workload))
    row = X_test[:1]
    return {
        "fit": fit,
        "predict": median_seconds(lambda: predict(X_test), []),
        "one_row": median_seconds(lambda: predict(row), []),
        "memory": memory,
        "error": statistics.mean(errors),
        **RACES[race].extras(model, workload, fit),
    }


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
