"""What the results share: printing as a table, choosing an output, and a plot of bars."""

from typing import Any

import numpy as np

from .. import _params
from .._input import Array
from .._plot import axes, plain
from .._report import Report

BLUE, RED = "#2f6ba8", "#c4473a"
_LONGEST_LABEL = 40


class Printed:
    def summary(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def choose_output(output: Any, names: list[str]) -> int:
    """The place of an output that is given by name, or by its class, or is the only one."""
    if output is None and len(names) == 1:
        return 0
    for name in (str(output), f"y{output}"):
        if output is not None and name in names:
            return names.index(name)
    raise ValueError(f"output must be one of {names[:20]}. Got {output!r} instead.")


def label(text: Any) -> str:
    text = str(text)
    return plain(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def largest(sizes: Array, most: int) -> Array:
    _params.check("plot", {"max_features": most}, {"max_features": [_params.integer(1)]})
    return np.argsort(-sizes, kind="stable")[:most]


def listing(ax: Any, names: list[str]) -> Any:
    """Axes with a line for each name, from the top down."""
    ax = axes(ax, figsize=(6.4, 1.2 + 0.27 * len(names)))
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def bars(ax: Any, names: list[str], lengths: Array, title: str, errors: Any = None) -> Any:
    ax = listing(ax, names)
    ax.barh(range(len(names)), lengths, xerr=errors, color=np.where(lengths < 0, RED, BLUE))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel(plain(title))
    return ax
