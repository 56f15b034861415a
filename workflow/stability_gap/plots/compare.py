"""One variant's or one sweep's curves, beside the baseline's."""

import math
from collections import defaultdict
from typing import Any

from stability_gap.analysis.sweeps import numeric_key, swept_values
from stability_gap.analysis.tables import select
from stability_gap.plots.canvas import Canvas
from stability_gap.plots.catalogue import Figure, Panel
from stability_gap.plots.cell import GREY, Cell
from stability_gap.plots.gap import accuracy, iteration_axis
from stability_gap.plots.marks import all_diverged, band, color_scale, dress, limit
from stability_gap.plots.results import Results

DASHES = ("-", "--", "-.", ":")
MOST_NAMED = 6  # variants in one legend, and the most whose bands can be told apart


def compare(sheet: Canvas, results: Results, panel: Panel, figure: Figure) -> None:
    """A swept number gets a colour scale, and each choice of the other swept keys gets a cell."""
    family, split = str(figure.family), results.choosing_split(panel)
    names = results.rows("gap", panel, family=family)["variant"].unique()
    values = {name: swept_values(name, family) for name in names}
    key = numeric_key(list(values.values()))
    groups: dict[str, list[str]] = defaultdict(list)
    for number, name in enumerate(names):
        others = ", ".join(f"{k}={value}" for k, value in values[name].items() if k != key)
        share = number * math.ceil(len(names) / MOST_NAMED) // len(names)
        groups[others if key else str(share)].append(name)

    cells = [sheet.add() for _ in groups]
    for cell, (others, group) in zip(cells, groups.items(), strict=True):
        title, looks = results.title(panel), {}
        if key:
            group.sort(key=lambda name: float(values[name][key]))
            ticks = [results.style.labels.get(name, values[name][key]) for name in group]
            colors = color_scale(cell, results.label(key), ticks)
            looks = {name: {"color": color} for name, color in zip(group, colors, strict=True)}
            if about := [results.label(t) for t in (family, others) if t not in (key, "")]:
                title += "\n" + ", ".join(about)
        else:
            for number, name in enumerate(group):
                dashes = DASHES[number // len(results.style.colors) % len(DASHES)]
                looks[name] = {"color": results.color(number), "ls": dashes}
        cell.head(title, results.stamp(panel, split))
        if cell is not cells[0]:
            cell.ax.sharey(cells[0].ax)
        _curves(cell, results, panel, family, looks)


def _curves(
    cell: Cell, results: Results, panel: Panel, family: str, looks: dict[str, dict[str, Any]]
) -> None:
    ax, curves, split = cell.ax, results.rows("curves", panel), results.choosing_split(panel)
    runs = results.rows("gap", panel, family=family)
    curves = curves[curves["seed"].isin(runs["seed"])]
    if all_diverged(cell, curves):
        return
    column = "test_acc" if split == "test" else "val_acc"
    if runs["horizon"].notna().any():
        curves = curves[curves["iteration"] <= runs["horizon"].max()]
    if len(rows := select(curves, variant="baseline")):
        baseline = band(ax, rows, "iteration", column, "baseline", color="black", lw=0.9)
        ax.axhline(baseline.iloc[0], color=GREY, ls="--", lw=0.8, label="baseline's start")
    if panel.scenario == "homogeneous":  # elsewhere the curves are of the earlier tasks alone
        levels = results.scratch_levels(panel, split)
        for (name, final), dashes in zip(levels.items(), (":", "-."), strict=False):
            ax.axhline(final, color=GREY, ls=dashes, lw=0.8, label=name)
    for name, look in looks.items():
        lost = len(select(runs, variant=name, status="diverged"))
        label = results.label(name) + f" ({lost} diverged)" * bool(lost)
        named = label if lost or not cell.bar else None
        rows, few = select(curves, variant=name), len(looks) <= MOST_NAMED
        band(ax, rows, "iteration", column, named, spread=few, lw=0.9, **look)
    x_label = iteration_axis(ax, panel, curves["iteration"].max())
    limit(ax, results)
    dress(cell, results, x_label, accuracy(panel, split.title()))
