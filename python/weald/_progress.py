"""The progress bar that `verbose` shows, in a terminal or a notebook."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(estimator: Any, steps: int) -> Iterator[Callable[[int, float], None] | None]:
    """Yield what the engine calls with the steps done and the latest loss, if it should."""
    if not getattr(estimator, "verbose", 0):
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=steps, desc=type(estimator).__name__, file=sys.stdout) as bar:

        def show(done: int, loss: float) -> None:
            if not math.isnan(loss):
                bar.set_postfix(loss=f"{loss:.5g}", refresh=False)
            bar.update(done - bar.n)

        yield show
