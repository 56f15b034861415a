"""What the kinds of figure share: curves over seeds, colour scales, labels and limits."""

from collections.abc import Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from stability_gap.analysis.tables import flag, whole
from stability_gap.plots.cell import Cell, fitted
from stability_gap.plots.results import Results

PARTIAL = "part of the test set"


def whole_scores(rows: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """A column for each seed, which is empty at those `x` where only other seeds have a score."""
    return whole(rows).groupby([x, "seed"])[y].mean().unstack().astype(float)


def band(
    ax: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str,
    label: str | None,
    *,
    spread: bool = True,
    **line: Any,
) -> "pd.Series[float]":
    """Draw the mean over seeds and their range, and give the mean.

    Each seed runs straight between its own whole scores, so the mean is always over all of them.
    """
    seeds = whole_scores(rows, x, y)
    if not seeds.empty:
        seeds = seeds.interpolate("index", limit_area="inside").dropna()
    mean, color = seeds.mean(axis=1), line["color"]
    ax.plot(mean.index, mean, label=label, **line)
    if spread and seeds.shape[1] > 1:
        ax.fill_between(
            mean.index, seeds.min(axis=1), seeds.max(axis=1), color=color, alpha=0.16, lw=0
        )
    if len(parts := rows[flag(rows, "partial", absent=False)]):
        alpha = 0.25 / parts["seed"].nunique() ** 0.5
        dots = Line2D(parts[x], parts[y], ls="", marker=".", color=color, ms=2.5, mew=0)
        dots.set(alpha=alpha, label=PARTIAL)
        ax.add_artist(dots)  # and not `plot`, since their noise would stretch the axis
    return mean


def shades(count: int) -> list[str]:
    """From light to dark, for things that have an order."""
    return [to_hex(mpl.colormaps["viridis"](at)) for at in np.linspace(0.85, 0.2, count)]


def color_scale(cell: Cell, title: str, names: Sequence[str]) -> list[str]:
    """Add a bar with one step for each of `names`, and give the steps' colours."""
    colors, bar = shades(len(names)), cell.add_bar()
    steps = ScalarMappable(Normalize(-0.5, len(names) - 0.5), ListedColormap(colors))
    cell.figure.colorbar(steps, bar, ticks=range(len(names)), label=title)
    short = [fitted(name, bar.get_yticklabels()[0], cell.width / 4) for name in names]
    bar.yaxis.set_major_formatter(lambda at, _: short[round(at)])
    return colors


def dress(cell: Cell, results: Results, x: str, y: str) -> None:
    """Label the axes, and list the lines that have a label."""
    cell.ax.set(xlabel=results.label(x), ylabel=results.label(y))
    two_lines = min(0.28 * len(results.label(y)), 10) * cell.em  # about what its label needs
    cell.least_height = max(cell.least_height, two_lines)
    list_lines(cell, results)


def list_lines(cell: Cell, results: Results) -> None:
    lines = [line for ax in cell.axes for line in ax.lines]
    labelled = [(str(line.get_label()), line) for line in lines]
    for label, line in labelled:
        if label != PARTIAL and not label.startswith("_child"):
            cell.entries.setdefault(results.label(label), line)
    if PARTIAL in dict(labelled):
        cell.entries[results.label(PARTIAL)] = Line2D([], [], ls="", marker=".", color="silver")


def limit(ax: Axes, results: Results) -> None:
    """The user's limits, for a panel of accuracy against iterations."""
    if results.style.xlim:
        ax.set_xlim(results.style.xlim)
    if results.style.ylim:
        ax.set_ylim(results.style.ylim)


def log_scale(ax: Axes, name: Literal["x", "y"]) -> None:
    """With plain numbers, at 1, 2 and 5 too if the data span few powers of ten."""
    ax.set(**{f"{name}scale": "log"})
    axis = ax.xaxis if name == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def all_diverged(cell: Cell, rows: pd.DataFrame) -> bool:
    if rows.empty:
        for ax in cell.axes:
            ax.set_axis_off()
        cell.ax.text(0.5, 0.5, "every seed\ndiverged", ha="center", transform=cell.ax.transAxes)
    return rows.empty
