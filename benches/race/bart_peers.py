"""Other BART libraries behind the methods that weald's regressor has.

With `sweeps`, each runs one chain of 200 trees for that many burn-in sweeps and draws. Without,
it keeps its own defaults.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np

Sweeps = tuple[int, int] | None


class Peer:
    #: The process that does the work.
    pid: int | str = "self"
    #: Whether the first fit spends time on compiling, which the race does not count.
    compiles = False

    def __init__(self, sweeps: Sweeps = None) -> None:
        self.sweeps = sweeps
        self.seed = 0

    def set_params(self, random_state: int) -> Self:
        self.seed = random_state
        return self

    def predict_draws(self, X: Any) -> Any:
        raise NotImplementedError

    def noise_draws(self) -> Any:
        raise NotImplementedError

    def predict_interval(self, X: Any) -> Any:
        draws = self.predict_draws(X)
        noise = np.random.default_rng(0).standard_normal(draws.shape) * self.noise_draws()
        return np.quantile(draws + noise, [0.05, 0.95], axis=1).T


class R:
    """An R process, and a folder through which arrays reach it."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("dbarts.R")
        self.process = subprocess.Popen(
            [os.environ.get("RSCRIPT", "Rscript"), script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "array")
        self.sent: list[Any] = []

    def run(self, line: str) -> None:
        assert self.process.stdin
        assert self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise RuntimeError(f"R failed on {line}")

    def name(self, array: Any) -> str:
        """Each array is sent once, so repeated timings leave the sending out."""
        if not any(array is sent for sent in self.sent):
            np.asarray(array, float).tofile(self.path)
            values = f"readBin('{self.path}', 'double', {array.size})"
            self.run(f"a{len(self.sent)} <- matrix({values}, {len(array)}, byrow = TRUE)")
            self.sent.append(array)
        return f"a{[array is sent for sent in self.sent].index(True)}"

    def value(self, expression: str) -> Any:
        self.run(f"writeBin(as.double({expression}), '{self.path}')")
        return np.fromfile(self.path)


class Dbarts(Peer):
    """On one thread: more only slow a single chain down."""

    r: R

    def __init__(self, sweeps: Sweeps = None) -> None:
        super().__init__(sweeps)
        if not hasattr(Dbarts, "r"):
            Dbarts.r = R()
        self.r.run("invisible(gc())")
        self.pid = self.r.process.pid

    def fit(self, X: Any, y: Any) -> None:
        lengths = "nskip = {}, ndpost = {},".format(*self.sweeps) if self.sweeps else ""
        self.r.run(
            f"model <- bart({self.r.name(X)}, c({self.r.name(y)}), {lengths} keeptrees = TRUE, "
            f"keeptrainfits = FALSE, verbose = FALSE, seed = {1 + self.seed})"
        )

    def predict(self, X: Any) -> Any:
        return self.r.value(f"colMeans(predict(model, {self.r.name(X)}))")

    def predict_draws(self, X: Any) -> Any:
        return self.r.value(f"predict(model, {self.r.name(X)})").reshape(len(X), -1)

    def noise_draws(self) -> Any:
        return self.r.value("model$sigma")


class Stochtree(Peer):
    def fit(self, X: Any, y: Any) -> None:
        from stochtree import BARTModel

        lengths = dict(zip(("num_burnin", "num_mcmc"), self.sweeps or (), strict=False))
        general = {"random_seed": self.seed, "num_threads": joblib.cpu_count()}
        self.model = BARTModel()
        self.model.sample(np.asarray(X, float), y, general_params=general, **lengths)

    def predict(self, X: Any) -> Any:
        return self.model.predict(np.asarray(X, float), type="mean", terms="y_hat")

    def predict_draws(self, X: Any) -> Any:
        return self.model.predict(np.asarray(X, float), terms="y_hat")

    def noise_draws(self) -> Any:
        return np.sqrt(self.model.global_var_samples)


class Bartz(Peer):
    compiles = True

    def fit(self, X: Any, y: Any) -> None:
        from bartz import Bart

        lengths: dict[str, Any] = {}
        if self.sweeps:
            lengths = {"n_burn": self.sweeps[0], "n_save": self.sweeps[1], "num_chains": None}
        self.model = Bart(
            X.T, y.astype(np.float32), seed=self.seed, printevery=None, pbar=False, **lengths
        )
        self.noise_draws()  # Waits for the work to end.

    def predict(self, X: Any) -> Any:
        return np.asarray(self.model.predict(X.T, kind="mean"))

    def predict_draws(self, X: Any) -> Any:
        return np.asarray(self.model.predict(X.T, kind="mean_samples")).T

    def noise_draws(self) -> Any:
        return np.asarray(self.model.get_error_sdev()).ravel()


PEERS = {"dbarts": Dbarts, "stochtree": Stochtree, "bartz": Bartz}
