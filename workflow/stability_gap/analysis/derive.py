"""The tables that follow from what the runs recorded. They need no store."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from stability_gap.analysis.claims import claims
from stability_gap.analysis.comparison import compare, of_family
from stability_gap.analysis.continual import continual
from stability_gap.analysis.gaps import Curves, measured
from stability_gap.analysis.scale import scales
from stability_gap.analysis.statistics import summary
from stability_gap.analysis.tables import whole
from stability_gap.config.study import Metrics
from stability_gap.planning.series import ROW, Series, comparisons


def derived(
    recorded: Mapping[str, pd.DataFrame], provenance: Mapping[str, Any]
) -> dict[str, pd.DataFrame]:
    """All of a study's tables, from those of `tables.RECORDED`."""
    options = Metrics(**provenance["config"]["metrics"])
    tables = dict(recorded) | {"tasks": _every_task(recorded)}
    curves = Curves(tables, options)
    tables["gap"] = gap = measured(recorded["gap"], curves)
    tables["summary"] = summary(gap, options.hold)
    tables["claims"] = claims(tables, scales(provenance, gap), options.hold)
    tables["continual"] = continual(tables["tasks"], options.worst_window)
    series = [Series(**one) for one in provenance["series"]]
    if families := comparisons(series):
        tables["variants"] = compare(tables, curves, series)
        for family, name in families.items():
            tables[name] = of_family(tables["variants"], family)
    return tables


def _every_task(recorded: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each task's own accuracy. Homogeneous tasks share one test set, and so one curve."""
    gap, tasks = recorded["gap"], recorded["tasks"]
    runs = gap.loc[(gap["scenario"] == "homogeneous") & (gap["family"] != "control"), ROW]
    shared = whole(recorded["curves"]).merge(runs)
    shared = shared.filter([*ROW, "iteration", "test_acc", "val_acc", "scheduled"])
    shared["evaluated_task"] = [range(1, task + 1) for task in shared["task"]]
    parts = [tasks[tasks["scenario"] != "homogeneous"], shared.explode("evaluated_task")]
    every = pd.concat([part for part in parts if len(part)] or [tasks], ignore_index=True)
    return every.astype({"evaluated_task": int})
