"""Variants against the baseline, paired by seed: depth, area, final accuracy and cost together."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from stability_gap.analysis.continual import worst_case
from stability_gap.analysis.gaps import Curves, Run
from stability_gap.analysis.metrics import catch_up
from stability_gap.analysis.scratch import Scratch, from_scratch, rivals
from stability_gap.analysis.statistics import how_many, interval
from stability_gap.analysis.tables import select
from stability_gap.config.study import Metrics
from stability_gap.planning.series import LABELS, PANEL, Series

LEARNS = 0.1  # of its family's best improvement, below which a variant has only stood still
MEASURES = ["acc_settled", "min_acc", "depth", "excess_depth", "area", "gain"]
MEASURES += ["new_acc_settled", "wc_acc"]
VALIDATION_MEASURES = ["val_depth", "val_acc_settled", "val_improvement"]


def compare(
    tables: Mapping[str, pd.DataFrame], curves: Curves, series: Sequence[Series]
) -> pd.DataFrame:
    """A row for each variant, measured over its `horizon`: its length or the baseline's if less."""
    gap, options = tables["gap"], curves.options
    sequences = dict(iter(tables["tasks"].groupby([*LABELS, "seed"])))
    references = {one.family: one.reference for one in series}
    rows = []
    for _, panel in gap[gap["family"] != "control"].groupby([*PANEL, "task"], sort=False):
        labels: dict[str, Any] = {name: panel[name].iloc[0] for name in PANEL}
        scratch = from_scratch(tables["task_a"], panel, options)
        to_match = rivals(scratch)
        baselines = select(panel, variant="baseline", status="ok")
        by_seed = {run["seed"]: run for run in baselines.to_dict("records")}
        labels["task"] = task = panel["task"].iloc[0]
        for (variant, family), runs in panel.groupby(["variant", "family"], sort=False):
            sound = select(runs, status="ok")
            horizon = pd.concat([sound["horizon"], baselines["horizon"]]).min()
            seeds = [
                _paired(run, by_seed.get(run["seed"]), curves, horizon)
                | worst_case(sequences[*(run[n] for n in LABELS), run["seed"]], task, horizon)
                for run in sound.to_dict("records")
            ]
            own = {run["seed"]: curves.of(run, horizon) for run in sound.to_dict("records")}
            row = labels | {"variant": variant, "family": family}
            row |= {"reference": references.get(str(family)), "horizon": horizon}
            row |= {"n": len(sound), "diverged": len(runs) - len(sound)}
            row |= _over_seeds(pd.DataFrame(seeds), options, validated="val_depth" in gap)
            rows.append(row | _against(to_match, own, "all_test_acc", options))
        for run in scratch:
            row = labels | _from_scratch(run, baselines)
            rows.append(row | _against(to_match, run.curves, "test_acc", options))
    return _with_choice(pd.DataFrame(rows), options.goal)


def of_family(table: pd.DataFrame, family: str) -> pd.DataFrame:
    """One family's rows with their references, in the panels where it ran."""
    ran = (table["family"] == family).groupby([table[name] for name in PANEL]).transform("any")
    return table[ran & (table["family"].isin([family, "baseline"]) | table["reference"].notna())]


def _from_scratch(run: Scratch, baselines: pd.DataFrame) -> dict[str, Any]:
    final, ends = run.final(), [curve["iteration"].max() for curve in run.curves.values()]
    row: dict[str, Any] = {"variant": run.variant, "family": run.family, "reference": "scratch"}
    measures = {"acc_settled": final, "gain": final - baselines.set_index("seed")["acc_settled"]}
    if run.validated:
        measures["val_acc_settled"] = run.final("val_acc")
    for name, values in measures.items():
        row |= interval(values, run.options.comparisons).columns(name)
    return row | {"horizon": min(ends, default=None), "n": len(final), "diverged": run.diverged}


def _against(
    to_match: Mapping[str, Scratch], curves: Mapping[Any, Any], column: str, options: Metrics
) -> dict[str, Any]:
    """A variant's `curves`, by seed, beside training from scratch."""
    row: dict[str, Any] = {}
    for name, rival in to_match.items():
        paired = [rival.matched_by(curve, column, seed) for seed, curve in curves.items()]
        seeds = pd.DataFrame(filter(None, paired), columns=["gain", "steps"], dtype=float)
        row |= interval(seeds["gain"], options.comparisons).columns(f"over_{name}")
        row[f"matched_{name}"] = how_many(seeds["steps"])
        row[f"steps_to_match_{name}"] = seeds["steps"].mean(skipna=False)
    if "best_scratch" in to_match:
        row["best_scratch"] = to_match["best_scratch"].variant
    return row


def _paired(run: Run, baseline: Run | None, curves: Curves, horizon: float) -> dict[str, Any]:
    """One seed's metrics, beside those of its baseline if that did not diverge."""
    own, curve = curves.measure(run, horizon), curves.of(run, horizon)
    if baseline is None or curve is None:
        return own
    theirs = curves.measure(baseline, horizon)
    at, acc = curve[["iteration", "all_test_acc"]].to_numpy(float).T
    return own | {
        "paired": True,
        "gain": own["acc_settled"] - theirs["acc_settled"],
        "catch_up": catch_up(at, acc, theirs["acc_settled"], curves.options),
        "baseline_excess_depth": theirs.get("excess_depth"),
        "baseline_val_excess_depth": theirs.get("val_excess_depth"),
    }


def _over_seeds(seeds: pd.DataFrame, options: Metrics, *, validated: bool) -> dict[str, Any]:
    def column(name: str) -> "pd.Series[float]":
        return seeds.reindex(columns=[name])[name].astype(float)

    row: dict[str, Any] = {}
    for name in MEASURES + (VALIDATION_MEASURES if validated else []):
        row |= interval(column(name), options.comparisons).columns(name)
    for prefix in ("", "val_") if validated else ("",):
        excess = column(f"baseline_{prefix}excess_depth").mean()
        left = column(f"{prefix}excess_depth").mean()
        row[f"{prefix}removed"] = 1 - left / excess if excess > 0 else math.nan
    taken = column("catch_up")[column("paired").notna()]
    return row | {"caught_up": how_many(taken), "catch_up_iteration": taken.mean(skipna=False)}


def _with_choice(table: pd.DataFrame, goal: float) -> pd.DataFrame:
    """Mark each family's best on the validation split.

    That is the highest final accuracy among those that meet the `goal`, or else the nearest to it.
    Standing still removes any gap, so a variant that learns next to nothing comes last.
    A reference is there to be hard to beat, so only its final accuracy counts. Before all that
    comes how many seeds diverged, since the mean of the survivors flatters.
    """
    if "val_removed" not in table:
        return table
    family = [*PANEL, "task", "family"]
    is_reference = table["reference"].notna()
    scored = table[table["val_acc_settled"].notna()]
    most = scored.groupby(family)["val_improvement"].transform("max")
    ranked = scored.assign(
        sound=-scored["diverged"],
        learns=(scored["val_improvement"] >= LEARNS * most) | is_reference,
        near=scored["val_removed"].clip(upper=goal).mask(is_reference, goal),
    ).sort_values(["sound", "learns", "near", "val_acc_settled"], ascending=False, kind="stable")
    return table.assign(chosen=table.index.isin(ranked.drop_duplicates(family).index))
