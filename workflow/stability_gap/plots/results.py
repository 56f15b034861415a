"""A study's tables, as figures see them."""

from functools import cache
from pathlib import Path

import pandas as pd

from stability_gap.analysis.paper import DROPS, TITLES, Case, Drop
from stability_gap.analysis.scale import scales
from stability_gap.analysis.scratch import from_scratch, rivals
from stability_gap.analysis.sweeps import shortened
from stability_gap.analysis.tables import read_table, select, stacked
from stability_gap.config.setting import count_tasks
from stability_gap.config.study import Metrics
from stability_gap.config.style import Style
from stability_gap.planning.series import Series
from stability_gap.plots.catalogue import Panel
from stability_gap.store.files import read_json, require_format

NAMES = TITLES | {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "svhn": "SVHN"}


class Results:
    higher_is_better = True  # but a monitor may record a loss

    def __init__(self, folder: Path, style: Style | None = None) -> None:
        self.folder = folder
        self.provenance = read_json(folder / "provenance.json")
        require_format(self.provenance["format"], folder / "provenance.json")
        self.series = [Series(**one) for one in self.provenance["series"]]
        self.style = style or Style(**self.provenance["config"]["plots"])
        self.metrics = Metrics(**self.provenance["config"].get("metrics", {}))
        self._table = cache(lambda name: read_table(folder / "tables" / f"{name}.csv"))

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table == "path" and "path_points" not in self.provenance["config"]["interpolation"]:
            return stacked(table)  # release 0.1 had no such table
        return self._table(table)

    def rows(self, table: str, panel: Panel, **labels: object) -> pd.DataFrame:
        return select(self[table], **panel._asdict() | labels)

    def label(self, text: str) -> str:
        """`text`, or what the user's `labels` say in its place."""
        return self.style.labels.get(text, NAMES.get(text) or shortened(text))

    def color(self, number: int) -> str:
        return self.style.colors[number % len(self.style.colors)]

    def title(self, panel: Panel, *, all_tasks: bool = False, scenario: bool = False) -> str:
        """`scenario` names it even if it is homogeneous, for a panel that stands beside others."""
        title = ", ".join(map(self.label, (panel.dataset, panel.model, panel.setting)))
        if not all_tasks and count_tasks(panel.setting) > 2:
            title += f", task {panel.task}"
        if scenario or panel.scenario != "homogeneous":
            title = f"{self.label(panel.scenario)}\n{title}"
        return title

    def papers_drop(self, panel: Panel) -> Drop | None:
        """The paper's start and trough, if it gives them and the panel has its full recipe."""
        scale = scales(self.provenance, self["gap"]).get(panel.dataset)
        if panel.scenario != "homogeneous" or not (scale and scale.full):
            return None
        return DROPS.get(Case(str(scale.source), panel.setting, panel.model))

    def scratch_levels(self, panel: Panel, split: str) -> dict[str, float]:
        """The final accuracy of plain training from scratch and of the best other recipe."""
        runs = from_scratch(self["task_a"], self.rows("gap", panel), self.metrics)
        column, levels = "test_acc" if split == "test" else "val_acc", {}
        for run in rivals(runs).values():
            name = "from scratch" if run.variant == "scratch" else "from scratch, tuned"
            levels[name] = run.final(column).mean()
        return levels

    def choosing_split(self, panel: Panel) -> str:
        """By default any validation split, so that choosing never looks at the test set."""
        return self.style.split if self.rows("gap", panel)["validation_images"].any() else "test"

    def stamp(self, panel: Panel, split: str = "test") -> str:
        """The scale of a panel's runs, as scored on `split`."""
        if self.style.stamp is not True:
            return self.style.stamp or ""
        runs = self.rows("gap", panel, variant="baseline")
        seeds, first = int((runs["status"] == "ok").sum()), runs.iloc[0]
        parts = [f"width {first['width']:.0f}"] if pd.notna(first["width"]) else []
        if first["stem_stride"] > 1:
            parts.append(f"stem stride {first['stem_stride']:.0f}")
        scored = first[f"{split}_images"]
        parts.append(f"{first['train_images']:,} train, {scored:,} {split} images")
        parts.append(f"{seeds} seed" + "s" * (seeds != 1))
        if seeds < len(runs):
            parts.append(f"{len(runs) - seeds} diverged")
        return " · ".join(parts)
