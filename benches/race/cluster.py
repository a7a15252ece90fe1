"""Boosting from Parquet on a local Dask cluster, beside xgboost.dask and lightgbm.dask.

Each library gets a fresh cluster of the same workers. weald's have a memory limit under the
table's size. The peers need more than that, so theirs have none.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from .contenders import CORES
from .workloads import WORKLOADS, Workload, normal_rows

FILE_ROWS, TEST_ROWS = 500_000, 250_000
WORKERS = 2


@cache
def all_flights() -> Workload:
    return WORKLOADS["flights"]()


def flight_rows(rows: int, seed: int) -> tuple[Any, Any]:
    """Drawn with replacement. Seed 0 gives the held-out flights instead."""
    flights = all_flights()
    if seed == 0:
        return flights.X_test.astype(float), flights.y_test
    drawn = np.random.default_rng(seed).integers(len(flights.y), size=rows)
    return flights.X[drawn].astype(float), flights.y[drawn]


class Table(NamedTuple):
    draw: Callable[..., tuple[Any, Any]]
    #: Each worker's bytes, which are under those of 20 million rows.
    limit: float
    repeats_values: bool

    def frame(self, rows: int, seed: int) -> pd.DataFrame:
        X, y = self.draw(rows, seed=seed)
        return pd.DataFrame(X).add_prefix("x").assign(y=y.astype(np.int8))


TABLES = {
    "dense": Table(partial(normal_rows, columns=28), 2.2e9, repeats_values=False),
    "flights": Table(flight_rows, 1.7e9, repeats_values=True),
}


def weald(client: Client, X: Any, y: Any, rounds: int) -> Any:
    import weald.dask
    from weald.dask._pieces import Pieces

    ask, traffic = Pieces.ask, []

    def counted(pieces: Pieces, request: bytes, *flags: bool) -> list[bytes]:
        start, answers = time.perf_counter(), ask(pieces, request, *flags)
        traffic.append([len(request), max(map(len, answers)), time.perf_counter() - start])
        return answers

    setattr(Pieces, "ask", counted)  # noqa: B010
    model = weald.HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False)
    weald.dask.fit(model, X, y, client=client)
    sent, received, seconds = np.sum(traffic[1:], axis=0) / rounds
    print(
        f"  each tree: {(len(traffic) - 1) / rounds:.1f} round trips in {seconds * 1e3:.0f} ms; "
        f"{sent / 1e3:.1f} kB to each worker and {received / 1e3:.0f} kB back"
    )
    return model


def round_trips(client: Client) -> None:
    """What Dask's client and scheduler take to ask so many workers, who have nothing to do."""
    from weald.dask._job import FAN_IN, Job

    for workers in (WORKERS, 16, 256):
        times = []
        with Job(client, None) as job:
            for _ in range(9):
                start, answers = time.perf_counter(), job.map(abs, range(workers))
                job.round_trip(job.reduce(max, answers, 0, most=FAN_IN))
                times.append(time.perf_counter() - start)
                time.sleep(0.02)  # As after work, no batch of messages is then pending.
        print(f"  an empty round trip of {workers} tasks: {np.median(times) * 1e3:.0f} ms")


def xgboost(client: Client, X: Any, y: Any, rounds: int) -> Any:
    from xgboost.dask import DaskXGBClassifier

    shape: dict[str, Any] = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    model = DaskXGBClassifier(n_estimators=rounds, learning_rate=0.1, **shape)
    model.client = client
    return model.fit(X, y).get_booster()


def lightgbm(client: Client, X: Any, y: Any, rounds: int, **settings: Any) -> Any:
    from lightgbm.dask import DaskLGBMClassifier

    model = DaskLGBMClassifier(n_estimators=rounds, client=client, verbose=-1, **settings)
    return model.fit(X, y).to_local()


CONTENDERS: dict[str, Callable[..., Any]] = {
    "weald": weald,
    "xgboost": xgboost,
    "lightgbm": lightgbm,
    "lightgbm-quantized": partial(lightgbm, use_quantized_grad=True),
}


def lap(name: str, folder: str, rounds: int, limit: int, test: pd.DataFrame) -> None:
    threads, X = max(1, CORES // WORKERS), test.drop(columns="y")
    options = {"memory_limit": limit if name == "weald" else 0, "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=WORKERS, threads_per_worker=threads, **options) as client:
        library = name.partition("-")[0]
        client.run(lambda: __import__(f"{library}.dask") and None)
        __import__(f"{library}.dask")
        start, table = time.perf_counter(), dd.read_parquet(folder)
        if name != "weald":  # They refuse the partitions that Dask makes of y alone.
            table = table.persist()
        model = CONTENDERS[name](client, table[list(X)], table["y"], rounds)
        seconds = time.perf_counter() - start
        if name == "weald":
            round_trips(client)
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values())
    chance = model.inplace_predict(X) if name == "xgboost" else model.predict_proba(X)[:, 1]
    error = 2 * np.mean((chance - test["y"]) ** 2)
    print(f"{name:19}fit {seconds:6.1f} s  worker {peak / 1e6:.2f} GB  Brier score {error:.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=TABLES, default="dense")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--limit", type=float, help="each worker's bytes; default: the table's own")
    parser.add_argument("--only", choices=CONTENDERS)
    parser.add_argument("--folder", help="keeps the table there")
    options = parser.parse_args()
    table = TABLES[options.table]
    limit, test = int(options.limit or table.limit), table.frame(TEST_ROWS, 0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.folder or temporary)
        for part in range(options.rows // FILE_ROWS):
            if not (path := folder / f"{part:05}.parquet").exists():
                rows = table.frame(FILE_ROWS, 1 + part)
                rows.to_parquet(path, use_dictionary=table.repeats_values)
        if options.only:
            return lap(options.only, str(folder), options.rounds, limit, test)
        size = options.rows * sum(dtype.itemsize for dtype in test.dtypes)
        print(f"{size / 1e9:.2f} GB in memory; {WORKERS} workers of {limit / 1e9:.2f} GB")
        for name in CONTENDERS:
            own = [*sys.argv[1:], "--only", name, "--folder", str(folder)]
            if subprocess.run([sys.executable, "-m", __spec__.name, *own], check=False).returncode:
                print(f"{name:19}did not finish")


if __name__ == "__main__":
    main()
