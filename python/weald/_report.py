"""A table of results that prints in a terminal and a notebook, and converts to a frame."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from importlib import import_module
from textwrap import fill
from typing import Any

import numpy as np

#: A longer table is shown with its middle left out.
_MOST_SHOWN = 200


class Report:
    """`columns` are equally long. `facts` go above them, and `notes` below."""

    def __init__(
        self,
        title: str,
        columns: Mapping[str, Any],
        facts: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.columns = {name: np.asarray(values) for name, values in columns.items()}
        self.facts = dict(facts or {})
        self.notes = list(notes)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_frame(self, library: str = "pandas") -> Any:
        """Every row and column, as a "pandas" or a "polars" DataFrame."""
        if library not in ("pandas", "polars"):
            raise ValueError(f'library must be "pandas" or "polars". Got {library!r} instead.')
        columns = {name: values.tolist() for name, values in self.columns.items()}
        return import_module(library).DataFrame(columns)

    def _shown(self) -> list[tuple[list[str], bool]]:
        """Each column that holds anything: its heading and cells, and whether they are numbers."""
        shown, half = [], _MOST_SHOWN // 2
        for name, values in self.columns.items():
            if values.dtype.kind == "f" and np.isnan(values).all():
                continue
            whole = len(values) <= _MOST_SHOWN
            cells = values.tolist() if whole else [*values[:half], "...", *values[-half:]]
            shown.append(([_text(name), *map(_text, cells)], values.dtype.kind in "iuf"))
        return shown

    def _facts(self) -> str:
        return ", ".join(f"{name} {_text(value, 7)}" for name, value in self.facts.items())

    def _notes(self) -> list[str]:
        if len(self) <= _MOST_SHOWN:
            return self.notes
        return [f"{_MOST_SHOWN} of {len(self)} rows are shown. to_frame() has all.", *self.notes]

    def __repr__(self) -> str:
        columns = []
        for cells, are_numbers in self._shown():
            width, align = max(map(len, cells)), str.rjust if are_numbers else str.ljust
            heading, *body = (align(cell, width) for cell in cells)
            columns.append([heading, "-" * width, *body])
        table = "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        head = "\n".join(fill(line, 88) for line in (self.title, self._facts()) if line)
        return "\n\n".join([head, table, *(fill(note, 88) for note in self._notes())])

    def _repr_html_(self) -> str:
        def styled(cells: list[str], are_numbers: bool) -> list[str]:
            tags, side = ["th"] + ["td"] * (len(cells) - 1), "right" if are_numbers else "left"
            pairs = zip(tags, map(escape, cells), strict=True)
            return [f'<{tag} style="text-align:{side}">{cell}</{tag}>' for tag, cell in pairs]

        columns = [styled(*column) for column in self._shown()]
        heading, *body = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        # These classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b><br>'
            f"{escape(self._facts())}</p><table><thead>{heading}</thead>"
            f"<tbody>{''.join(body)}</tbody></table>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in self._notes())}</div>"
        )


def _text(value: Any, digits: int = 4) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]
