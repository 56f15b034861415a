"""Training from scratch on all the data, as the reference that going on has to match."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from stability_gap.analysis.metrics import Floats, catch_up, moving_mean
from stability_gap.analysis.tables import select
from stability_gap.config.setting import count_tasks
from stability_gap.config.study import Metrics
from stability_gap.planning.series import PANEL


@dataclass(frozen=True)
class Scratch:
    """One recipe's runs. `curves` has the `task_a` rows of each seed that did not diverge."""

    variant: str
    family: str
    curves: dict[Any, pd.DataFrame]
    diverged: int
    validated: bool
    options: Metrics

    def final(self, column: str = "test_acc") -> "pd.Series[float]":
        """By seed."""
        ends = {seed: self._end(curve, column) for seed, curve in self.curves.items()}
        return pd.Series(ends, dtype=float)

    def strength(self) -> tuple[int, float]:
        """Fewer diverged seeds come first, then the final accuracy, on validation if possible."""
        return -self.diverged, self.final("val_acc" if self.validated else "test_acc").mean()

    def matched_by(self, curve: pd.DataFrame, column: str, seed: int) -> dict[str, Any]:
        """How far `curve` ends above this seed's run, and from when it holds that run's end."""
        if seed not in self.curves:
            return {}
        level = self._end(self.curves[seed], "test_acc")
        steps = catch_up(*_points(curve, column), level, self.options)
        return {"gain": self._end(curve, column) - level, "steps": steps}

    def _end(self, curve: pd.DataFrame, column: str) -> float:
        return float(moving_mean(*_points(curve, column), self.options.smoothing)[-1])


def from_scratch(task_a: pd.DataFrame, runs: pd.DataFrame, options: Metrics) -> list[Scratch]:
    """Those that `runs`, the `gap` table's rows of one panel and task, are compared with.

    They train on all of the data, so only the last task has any.
    """
    first = runs.iloc[0]
    if first["task"] < count_tasks(first["setting"]):
        return []
    rows = select(task_a, **{name: first[name] for name in PANEL})
    # In the `task_a` table, only runs from scratch have a family.
    family = rows.reindex(columns=["family"])["family"].astype(object)
    rows = rows.assign(family=family.mask(rows["variant"] == "scratch", "scratch"))
    validated, found = bool(runs["validation_images"].any()), []
    for (variant, name), own in rows.groupby(["variant", "family"], sort=False):
        curves = dict(iter(own.dropna(subset="test_acc").groupby("seed")))
        diverged = own["seed"].nunique() - len(curves)
        found.append(Scratch(str(variant), str(name), curves, diverged, validated, options))
    return found


def rivals(runs: list[Scratch]) -> dict[str, Scratch]:
    """The plain one as `scratch`, and if there are others, the strongest as `best_scratch`."""
    runs = [run for run in runs if run.curves]
    found = {run.variant: run for run in runs if run.variant == "scratch"}
    if len(runs) > len(found):
        found["best_scratch"] = max(runs, key=Scratch.strength)
    return found


def _points(curve: pd.DataFrame, column: str) -> tuple[Floats, Floats]:
    return curve["iteration"].to_numpy(float), curve[column].to_numpy(float)
