"""What every plot shares. matplotlib is an extra, so it is imported only when one is drawn."""

from typing import Any


def pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError('Plots need matplotlib: pip install "weald[plot]"') from None
    return pyplot


def axes(ax: Any, **figure_options: Any) -> Any:
    """`ax` if there is one, or else what `pyplot.subplots(**figure_options)` makes."""
    if ax is not None:
        return ax
    return pyplot().subplots(**{"layout": "constrained"} | figure_options)[1]


def plain(text: object) -> str:
    """`text` as matplotlib must be given it, not to read mathematics between dollar signs."""
    return str(text).replace("$", r"\$")
