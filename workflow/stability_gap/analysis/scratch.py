"""Training from scratch on all the data, as the reference that going on has to match."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from stability_gap.analysis.metrics import Floats, catch_up, moving_mean
from stability_gap.config.study import Metrics


@dataclass(frozen=True)
class Scratch:
    """One recipe's runs. `curves` has the `task_a` rows of each seed that did not diverge."""

    variant: str
    family: str
    curves: dict[Any, pd.DataFrame]
    diverged: int
    options: Metrics

    def final(self, column: str = "test_acc") -> "pd.Series[float]":
        """By seed."""
        return pd.Series(
            {
                seed: moving_mean(*_points(curve, column), self.options.smoothing)[-1]
                for seed, curve in self.curves.items()
            },
            dtype=float,
        )

    def matched_by(self, curve: pd.DataFrame, column: str, seed: int) -> dict[str, Any]:
        """How far `curve` ends above this seed's run, and from when it holds that run's end."""
        if seed not in self.curves:
            return {}
        (at, acc), level = _points(curve, column), self.final()[seed]
        ends = moving_mean(at, acc, self.options.smoothing)[-1]
        return {"gain": ends - level, "steps": catch_up(at, acc, level, self.options)}


def from_scratch(task_a: pd.DataFrame, options: Metrics) -> list[Scratch]:
    """Those among one panel's rows of the `task_a` table. Only they have a `family` there."""
    family = task_a.reindex(columns=["family"])["family"].astype(object)
    rows = task_a.assign(family=family.mask(task_a["variant"] == "scratch", "scratch"))
    found = []
    for (variant, name), own in rows.groupby(["variant", "family"], sort=False):
        curves = dict(iter(own.dropna(subset="test_acc").groupby("seed")))
        diverged = own["seed"].nunique() - len(curves)
        found.append(Scratch(str(variant), str(name), curves, diverged, options))
    return found


def rivals(runs: list[Scratch], *, validated: bool) -> dict[str, Scratch]:
    """The plain one as `scratch`, and if there are others, the strongest as `best_scratch`."""
    runs = [run for run in runs if run.curves]
    found = {run.variant: run for run in runs if run.variant == "scratch"}
    if len(runs) > len(found):
        column = "val_acc" if validated else "test_acc"
        found["best_scratch"] = max(runs, key=lambda run: (-run.diverged, run.final(column).mean()))
    return found


def _points(curve: pd.DataFrame, column: str) -> tuple[Floats, Floats]:
    return curve["iteration"].to_numpy(float), curve[column].to_numpy(float)
