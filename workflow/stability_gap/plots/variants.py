"""Every variant in a row of its own, with a column for each measure and a dot for each switch."""

from collections.abc import Iterator
from itertools import pairwise

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stability_gap.analysis.continual import worst_case
from stability_gap.analysis.sweeps import member, shortened
from stability_gap.analysis.tables import select
from stability_gap.planning.series import PANEL
from stability_gap.plots.canvas import Canvas
from stability_gap.plots.catalogue import Figure, Panel
from stability_gap.plots.cell import GREY, Cell, fitted
from stability_gap.plots.marks import all_diverged, color_scale, list_lines, shades
from stability_gap.plots.results import Results

MOST_NAMED = 4  # switches in the legend; more get a colour scale


def variants(sheet: Canvas, results: Results, panel: Panel, _: Figure) -> None:
    sequence, split = dict(zip(PANEL, panel, strict=False)), results.choosing_split(panel)
    prefix, every = "" if split == "test" else "val_", select(results["gap"], **sequence)
    compared = every[every["family"] != "control"]
    runs = select(compared, status="ok")
    measures = {f"{prefix}acc_settled": f"Final {split} accuracy"}
    if panel.scenario != "homogeneous":
        measures["min_acc"] = "min-ACC"
        runs = runs.assign(min_acc=_min_acc(runs, select(results["tasks"], **sequence), split))
    measures[f"{prefix}depth"] = "Depth of the gap"

    cell = sheet.add(across=len(measures))
    cell.head(results.title(panel, all_tasks=True), results.stamp(panel, split))
    if all_diverged(cell, runs):
        return
    tasks = sorted(compared["task"].unique())
    places = _name_rows(cell, results, compared, lines=min(max(1, len(tasks) / 2.6), 3))
    colors = shades(len(tasks)) if len(tasks) > 1 else [results.color(0)]
    if len(tasks) > MOST_NAMED:
        color_scale(cell, results.label("Task"), [str(task) for task in tasks])
    for ax, (column, name) in zip(cell.axes, measures.items(), strict=True):
        for number, (task, color) in enumerate(zip(tasks, colors, strict=True)):
            shift = (number - (len(tasks) - 1) / 2) * min(0.3, 2.4 / len(tasks))
            label = f"task {task}" if 1 < len(tasks) <= MOST_NAMED else None
            _dots(ax, select(runs, task=task), column, places + shift, color, label)
        ax.set_xlabel(results.label(name), size="small")
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=2))
    if len(tasks) == 1:
        _references(cell, results, panel, prefix)
    cell.legend_inside = False
    list_lines(cell, results)


def _min_acc(runs: pd.DataFrame, scores: pd.DataFrame, split: str) -> list[float]:
    if split != "test":
        scores = scores.assign(test_acc=scores["val_acc"])
    of_run = dict(iter(scores.groupby(["variant", "seed"])))
    return [
        worst_case(of_run[variant, seed], task)["min_acc"]
        for variant, seed, task in runs[["variant", "seed", "task"]].to_numpy()
    ]


def _name_rows(
    cell: Cell, results: Results, runs: pd.DataFrame, lines: float
) -> "pd.Series[float]":
    """Give each variant's place, in lines of text from the top. A row is at least `lines` high."""
    rows = pd.DataFrame(_rows(results, runs), columns=["family", "variant", "text"])
    font = cell.ax.get_yticklabels()[0]
    texts = rows["text"].map(lambda text: fitted(text, font, 0.39 * cell.width))
    heights = (texts.str.count("\n") + 1).clip(lower=lines) + 0.15
    ends = heights.cumsum()
    places, families = ends - heights / 2, ends.groupby(rows["family"], sort=False).max()
    cell.least_height = ends.max() * cell.em
    for ax in cell.axes:
        ax.set(ylim=(ends.max(), 0), yticks=[])
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        for top, bottom in list(pairwise([0, *families]))[::2]:
            ax.axhspan(top, bottom, color="#f1f1f1", lw=0, zorder=0)
    named, is_heading = dict(zip(places, texts, strict=True)), rows["variant"].isna()
    cell.ax.set_yticks(places)
    cell.ax.yaxis.set_major_formatter(lambda place, _: named[place])
    for label, heading in zip(cell.ax.get_yticklabels(), is_heading, strict=True):
        label.set(va="center", style="italic" if heading else "normal")
    return places[~is_heading].set_axis(rows["variant"].dropna())


def _rows(results: Results, runs: pd.DataFrame) -> Iterator[tuple[object, str | None, str]]:
    """Each row's family, variant and text. A named sweep has a heading, which has no variant."""
    longest = runs.groupby("variant")["horizon"].max()
    for family, own in runs.groupby("family", sort=False):
        names = own["variant"].unique()
        if headed := len(names) > 1 and names[0].startswith(f"{family} ("):
            yield family, None, results.label(str(family))
        for name in names:
            text = results.label(name)
            if headed and name not in results.style.labels:
                text = shortened(member(name, str(family)))
            if longest.nunique() > 1 and pd.notna(longest[name]):
                text += f", after {longest[name]:,.0f}"
            if lost := select(own, variant=name, status="diverged")["seed"].nunique():
                text += f", {lost} diverged"
            yield family, name, text


def _dots(
    ax: Axes,
    runs: pd.DataFrame,
    column: str,
    places: "pd.Series[float]",
    color: str,
    label: str | None,
) -> None:
    seeds = runs.groupby("variant", sort=False)[column]
    mean = seeds.mean()
    y = places[mean.index]
    ax.hlines(y, seeds.min(), seeds.max(), color, lw=0.8)
    ax.plot(mean, y, "o", ms=3.2, mew=0, color=color, label=label, clip_on=False)


def _references(cell: Cell, results: Results, panel: Panel, prefix: str) -> None:
    if len(control := results.rows("gap", panel, variant="control", status="ok")):
        depth = control[f"{prefix}depth"].mean()
        cell.axes[-1].axvline(depth, color=GREY, ls=":", lw=0.8, label="baseline's control")
    levels = results.scratch_levels(panel, results.choosing_split(panel))
    for (name, final), dashes in zip(levels.items(), ("--", "-."), strict=False):
        cell.ax.axvline(final, color=GREY, ls=dashes, lw=0.8, label=name)
