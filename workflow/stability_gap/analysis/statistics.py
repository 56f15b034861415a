"""Means over seeds, with 95% Student-t intervals."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from stability_gap.planning.series import LABELS

GROUP = [*LABELS, "task"]
SUMMARISED = ["acc_before", "acc_min", "depth", "control_depth", "excess_depth", "rebound"]
SUMMARISED += ["area", "acc_final", "acc_settled"]


class Interval(NamedTuple):
    mean: float
    low: float  # not a number for a single seed
    high: float
    n: int

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


def interval(values: ArrayLike, comparisons: int = 1) -> Interval:
    """Missing values, such as those of diverged runs, are left out.

    As many intervals as there are `comparisons` hold together, by Bonferroni's inequality.
    """
    sample = np.asarray(values, float)
    sample = sample[~np.isnan(sample)]
    n = len(sample)
    mean = float(sample.mean()) if n else math.nan
    level = 1 - 0.025 / comparisons
    half = float(stdtrit(n - 1, level) * sample.std(ddof=1) / math.sqrt(n)) if n > 1 else math.nan
    return Interval(mean, mean - half, mean + half, n)


def format_interval(row: Mapping[Any, Any], name: str) -> str:
    """A column and its interval, as `0.120 [0.080, 0.160]`."""
    mean, low, high = row[name], row[f"{name}_low"], row[f"{name}_high"]
    if pd.isna(mean):
        return ""
    return f"{mean:z.3f}" if pd.isna(low) else f"{mean:z.3f} [{low:z.3f}, {high:z.3f}]"


def how_many(iterations: "pd.Series[Any]") -> str:
    """How many seeds got there at all. "Never" has no place in a mean."""
    return f"{iterations.count()} of {len(iterations)}"


def summary(gap: pd.DataFrame, hold: int) -> pd.DataFrame:
    """A run no longer than `hold` cannot show a recovery, so it is not counted as a failure."""
    rows = []
    for labels, runs in gap.groupby([*GROUP, "family"], sort=False):
        sound = runs[runs["status"] == "ok"]
        row: dict[str, Any] = dict(zip([*GROUP, "family"], labels, strict=True))
        row |= {"n": len(sound), "diverged": len(runs) - len(sound)}
        for name in SUMMARISED:
            row |= interval(sound[name]).columns(name)
        row["established"] = row["excess_depth_low"] > 0
        watched = sound.loc[sound["horizon"] > hold, "recovery_iteration"]
        row["recovered"] = how_many(watched) if len(watched) else None
        row["horizon"] = sound["horizon"].min()
        row["task_a_loss"] = sound["task_a_loss"].mean()
        row["precision"] = "+".join(sorted(set("+".join(sound["precision"]).split("+"))))
        rows.append(row)
    return pd.DataFrame(rows)
