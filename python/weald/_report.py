"""A table of results that prints in a terminal and a notebook, and converts to a frame."""

import math
from collections.abc import Collection, Mapping, Sequence
from html import escape
from importlib import import_module
from textwrap import fill
from typing import Any

import numpy as np

from ._input import Array

#: For each column, its heading and cells, and whether they are numbers.
Table = list[tuple[list[str], bool]]

#: A longer table is shown with its middle left out.
_MOST_SHOWN = 200


class Report:
    """`columns` are equally long. `facts` go above them, and `notes` below."""

    #: The columns that are shown with seven digits instead of four.
    _precise: Collection[str] = ()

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
        columns = {
            name: values.copy() if values.dtype.kind in "biuf" else values.tolist()
            for name, values in self._rows(slice(None)).items()
        }
        return import_module(library).DataFrame(columns)

    def _rows(self, rows: slice | Array) -> dict[str, Array]:
        """Some rows of each column. A long report may work them out only now."""
        return {name: values[rows] for name, values in self.columns.items()}

    def _tables(self) -> list[Table]:
        """What is shown. A report may add tables to its own."""
        half = _MOST_SHOWN // 2
        if len(self) <= _MOST_SHOWN:
            return [table_of(self._rows(slice(None)), self._precise)]
        table = table_of(self._rows(np.r_[:half, -half:0]), self._precise)
        for cells, _ in table:
            cells.insert(1 + half, "...")
        return [table]

    def _facts(self) -> str:
        return ", ".join(f"{name} {_text(value, 7)}" for name, value in self.facts.items())

    def _notes(self) -> list[str]:
        if len(self) <= _MOST_SHOWN:
            return self.notes
        return [f"{_MOST_SHOWN} of {len(self)} rows are shown. to_frame() has all.", *self.notes]

    def __repr__(self) -> str:
        head = "\n".join(fill(line, 88) for line in (self.title, self._facts()) if line)
        notes = (fill(note, 88) for note in self._notes())
        return "\n\n".join([head, *map(_as_text, self._tables()), *notes])

    def _repr_html_(self) -> str:
        # These classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b><br>'
            f"{escape(self._facts())}</p>{''.join(map(_as_html, self._tables()))}"
            f"{''.join(f'<p>{escape(note)}</p>' for note in self._notes())}</div>"
        )


def table_of(columns: Mapping[str, Array], precise: Collection[str] = ()) -> Table:
    """Leaves out the columns that hold nothing."""
    return [
        (
            [_text(cell, 7 if name in precise else 4) for cell in [name, *values.tolist()]],
            values.dtype.kind in "iuf",
        )
        for name, values in columns.items()
        if not (values.dtype.kind == "f" and np.isnan(values).all())
    ]


def _as_text(table: Table) -> str:
    columns = []
    for cells, are_numbers in table:
        width, align = max(map(len, cells)), str.rjust if are_numbers else str.ljust
        heading, *body = (align(cell, width) for cell in cells)
        columns.append([heading, "-" * width, *body])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _as_html(table: Table) -> str:
    def styled(cells: list[str], are_numbers: bool) -> list[str]:
        tags, side = ["th"] + ["td"] * (len(cells) - 1), "right" if are_numbers else "left"
        pairs = zip(tags, map(escape, cells), strict=True)
        return [f'<{tag} style="text-align:{side}">{cell}</{tag}>' for tag, cell in pairs]

    columns = [styled(*column) for column in table]
    heading, *body = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    return f"<table><thead>{heading}</thead><tbody>{''.join(body)}</tbody></table>"


def _text(value: Any, digits: int = 4) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]
