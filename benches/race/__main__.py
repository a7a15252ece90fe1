"""Runs each contender in a process of its own and prints weald's ratios."""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .contenders import CORES, RACES
from .lap import accuracy_bar
from .workloads import WORKLOADS

Result = dict[str, Any]
PACKAGES = (
    "scikit-learn scikit-learn-intelex lightgbm xgboost-cpu hessboost catboost stochtree bartz glum"
)
MEMORY_COUNTS_FROM_MB = 50
EXTRAS = {"ess": "  ESS {:.1f}", "objective": "  objective {:.14g}"}
#: Objectives that differ by less than this share are the same to a tolerance of 1e-6.
SAME_OBJECTIVE = 1e-12


def lap(race: str, contender: str, path: Path) -> Result:
    command = [sys.executable, "-m", f"{__package__}.lap", race, contender, str(path)]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, check=False, timeout=RACES[race].patience
        )
    except subprocess.TimeoutExpired as late:
        return {"skipped": f"not done in {late.timeout:.0f} s"}
    if done.returncode:
        return {"skipped": (done.stderr.strip() or f"exit {done.returncode}").splitlines()[-1]}
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def describe(result: Result) -> str:
    if "skipped" in result:
        return f"did not run: {result['skipped']}"
    return (
        f"fit {result['fit']:9.4f} s  predict {result['predict'] * 1e3:8.2f} ms  "
        f"one row {result['one_row'] * 1e6:7.0f} us  {result['memory']:6.0f} MB  "
        f"error {result['error']:.5g}"
    ) + "".join(shown.format(result[key]) for key, shown in EXTRAS.items() if key in result)


def ratios(results: dict[str, Result], targets: dict[str, float], test_rows: int) -> list[str]:
    """One cell for each target, then weald's error as a share of the bar-setting peer's."""
    peers = {name: result for name, result in results.items() if "skipped" not in result}
    ours = peers.pop("weald", None)
    if ours is None or not peers:
        return ["-"] * (len(targets) + 1)
    reference = next(iter(peers.values()))["error"]
    bar = accuracy_bar(reference, test_rows)
    accurate = {name: result for name, result in peers.items() if result["error"] <= bar}
    cells = []
    for measure, target in targets.items():
        best, name = min((result[measure], name) for name, result in accurate.items())
        ratio = best / max(ours[measure], 1e-9)
        if measure == "memory" and best < MEMORY_COUNTS_FROM_MB:
            cells.append("-")
        else:
            cells.append(f"{ratio:.1f}x {name}" + ("" if ratio >= target else " (short)"))
    verdict = f"{ours['error'] / reference:.3f}" + ("" if ours["error"] <= bar else " (FAILS)")
    if "objective" in ours:
        fastest = min(accurate.values(), key=lambda result: result["fit"])
        excess = ours["objective"] / fastest["objective"] - 1
        verdict += f", objective {excess:+.0e}" + ("" if excess <= SAME_OBJECTIVE else " (FAILS)")
    return [*cells, verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=RACES, help="default: all")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    options = parser.parse_args()
    print(f"{CORES} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES.split()))
    table = []
    for model in options.model or RACES:
        race = RACES[model]
        goals = [f"{measure} ({target}x)" for measure, target in race.targets.items()]
        table += ["", " | ".join([model, *goals, "error"]), " | ".join(["---"] * (len(goals) + 2))]
        for name in (name for name in race.workloads if name in (options.workload or WORKLOADS)):
            workload = race.prepare(WORKLOADS[name]())
            print(f"\n{model} on {name} {workload.X.shape}", flush=True)
            results = {}
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "workload.pickle")
                path.write_bytes(pickle.dumps(workload))
                for contender in race.field(name):
                    results[contender] = lap(model, contender, path)
                    print(f"  {contender:19}{describe(results[contender])}", flush=True)
            table.append(" | ".join([name, *ratios(results, race.targets, len(workload.y_test))]))
    print("\n".join(f"| {line} |" if line else "" for line in table))


main()
