"""Draws the ratios in the tables of docs/performance.md, so that the two cannot disagree."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
MEASURES = ["Fit", "Batch predict", "One row"]


class Figure(NamedTuple):
    model: str
    measure: str
    ratio: float
    goal: float


def figures(page: str) -> Iterator[Figure]:
    for section in page.split("\n### ")[1:]:
        model, *lines = section.split("\n## ")[0].splitlines()
        head, _, *rows = (line.split(" | ") for line in lines if line.startswith("|"))
        # Logistic regression's goals are those of its L2 fits.
        for row in (row for row in rows if row[0] not in ("| L1", "| Multinomial")):
            for title, cell in zip(head, row, strict=False):
                goal = re.match(rf"({'|'.join(MEASURES)}) \(goal (\d+)x", title)
                if goal and (ratio := re.search(r"\*([\d,.]+)x\*", cell)):
                    yield Figure(model, goal[1], float(ratio[1].replace(",", "")), float(goal[2]))


def main() -> None:
    found = list(figures((DOCS / "performance.md").read_text()))
    models = list(dict.fromkeys(figure.model for figure in found))
    chart, panels = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
    for panel, measure in zip(panels, MEASURES, strict=True):
        for model, _, ratio, goal in (figure for figure in found if figure.measure == measure):
            place, style = models.index(model), "oC0" if ratio >= goal else "XC1"
            panel.plot(ratio, place, style, alpha=0.7)
            panel.plot(goal, place, "|k", markersize=18)
        panel.set(title=measure, xscale="log", xlim=(1, None), ylim=(len(models) - 0.5, -0.5))
        panel.xaxis.set_major_formatter("{x:,.0f}x")
        panel.xaxis.set_minor_formatter("")
        panel.set_yticks(range(len(models)), models)
        panel.grid(axis="x", alpha=0.3)
    chart.supxlabel(
        "Times faster than the best peer, by workload. A bar is the goal; a cross falls short.",
        fontsize="medium",
    )
    chart.savefig(DOCS / "images" / "performance.png", dpi=90)


main()
