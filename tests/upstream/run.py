"""Runs the installed scikit-learn's own tests with weald's classes swapped in.

It fails if a test fails that `excused.toml` does not list. Further arguments go to pytest.
"""

import fnmatch
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.linear_model
import sklearn.tree
import weald
from sklearn.utils import all_estimators

MODULES = [
    *(f"tree/tests/test_{name}.py" for name in ("tree", "export", "monotonic_tree")),
    *(
        f"ensemble/tests/test_{name}.py"
        for name in ("forest", "bagging", "weight_boosting", "gradient_boosting")
    ),
    *(
        f"ensemble/_hist_gradient_boosting/tests/test_{name}.py"
        for name in ("gradient_boosting", "monotonic_constraints", "warm_start")
    ),
    "linear_model/tests/test_logistic.py",
]
SWAPPED = [
    (weald.tree, sklearn.tree),
    (weald.ensemble, sklearn.ensemble),
    (weald.linear_model, sklearn.linear_model),
    # The logistic tests import the estimators from where they are defined.
    (weald.linear_model, sklearn.linear_model._logistic),
]
REASONS = ("private", "random", "wording", "difference")


class Swap:
    def __init__(self):
        listed = tomllib.loads(Path(__file__).with_name("excused.toml").read_text())
        self.excuses = [
            (pattern, f"{reason}: {why}")
            for reason in REASONS
            for why, patterns in listed[reason].items()
            for pattern in patterns
        ]
        self.excused = Counter()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        """Test modules import weald's classes. scikit-learn itself, loaded first, keeps its own."""
        all_estimators()
        with pytest.MonkeyPatch.context() as patch:
            for ours, theirs in SWAPPED:
                for name in set(ours.__all__) & set(dir(theirs)):
                    patch.setattr(theirs, name, getattr(ours, name))
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        module = "hist_" * ("_hist" in str(item.path)) + item.path.stem.removeprefix("test_")
        name = f"{module}::{item.name.removeprefix('test_')}"
        for pattern, excuse in self.excuses if report.failed else ():
            if pattern == name.partition("[")[0] or fnmatch.fnmatchcase(
                name, pattern.replace("[", "[[]")
            ):
                report.outcome, report.wasxfail = "skipped", excuse
                self.excused[excuse.partition(":")[0]] += 1
                break
        return report

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line(
            f"scikit-learn {sklearn.__version__}, excused: {dict(self.excused)}"
        )


if __name__ == "__main__":
    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9):
        sys.exit("weald follows scikit-learn 1.9 and later, so older tests do not apply. Upgrade.")
    root = Path(sklearn.__file__).parent
    options = [
        "-q",
        "-c",
        "/dev/null",
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore",
        f"--rootdir={root}",
    ]
    sys.exit(pytest.main([*options, *sys.argv[1:], *(str(root / m) for m in MODULES)], [Swap()]))
