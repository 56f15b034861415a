"""From the store's files to what a study's runs recorded. A diverged run gives only its status."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from stability_gap.analysis.derive import derived
from stability_gap.analysis.tables import RECORDED, stacked, whole
from stability_gap.config.recipe import NetworkPlugin
from stability_gap.data.checks import absent_classes
from stability_gap.planning.plan import Plan, Run
from stability_gap.planning.series import PANEL, Series, control_names
from stability_gap.planning.specs import Diagnosis, Line, Probe, SgdPath, Stage, Stored
from stability_gap.store.files import CURVE, RECORD, read_record
from stability_gap.store.lineage import is_finished

FILES = {
    Line: ["interpolation"],
    SgdPath: ["path"],
    Probe: ["probe"],
    Diagnosis: ["diagnostics", "plane"],
}


def collect(plan: Plan) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """All of a finished study's tables, and what they were made from."""
    collector = Collector(plan, plan.runs)
    sources = collector.sources()
    return derived(collector.tables(), sources), sources


def finished_runs(plan: Plan) -> list[Run]:
    """The runs whose whole sequence of tasks is finished, and their baseline and references too."""
    store = Path(plan.study.store)

    def place(run: Run) -> tuple[object, ...]:
        return _place(run.series, run.stage)

    unfinished = {
        (place(run), run.series.variant)
        for run in plan.runs
        for work in (run.parent, run.stage, run.control, *run.observations)
        if not is_finished(work, store)
    }
    unfinished |= {
        (_place(series, stage), "baseline")
        for series, stage in plan.scratch
        if not is_finished(stage, store)
    }
    return [
        run
        for run in plan.runs
        if not {(place(run), run.series.variant), (place(run), "baseline")} & unfinished
    ]


def _place(series: Series, stage: Stage) -> tuple[object, ...]:
    """What is alike in the stages that are compared with one another."""
    return *(series.labels[name] for name in PANEL), stage.seed


class Collector:
    """Reads `runs`, which are all or some of the plan's, and are finished."""

    def __init__(self, plan: Plan, runs: list[Run]) -> None:
        self.plan, self.runs, self.store = plan, runs, Path(plan.study.store)
        self.record = cache(lambda folder: read_record(self.store / folder))
        self._read = cache(lambda folder, file: pd.read_csv(self.store / folder / file))
        self._parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._seeds: dict[Series, dict[int, None]] = defaultdict(dict)
        for run in runs:
            self._seeds[run.series][run.stage.seed] = None
        begun = {_place(run.series, run.stage) for run in runs}
        self._scratch = [
            (series, stage) for series, stage in plan.scratch if _place(series, stage) in begun
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        gap, listed = [], set()
        for run, control in zip(self.runs, control_names(self._folders()), strict=True):
            place = tuple((run.labels | {"variant": ""}).values())
            shared = {"control": control, "window": run.window}
            own = {"family": run.series.family} | shared
            gap.append(self._add_stage(run, run.stage, run.labels) | own)
            if (place, run.control.folder) not in listed:  # once under each setting
                listed.add((place, run.control.folder))
                row = self._add_stage(run, run.control, run.labels | {"variant": control})
                gap.append(row | {"family": "control"} | shared)
            if run.parent.task == 1 and (place, run.parent.folder) not in listed:
                listed.add((place, run.parent.folder))
                self._add("task_a", run.labels | {"task": 1}, run.parent, CURVE)
            for observation in run.observations:
                for name in FILES[type(observation)]:
                    self._add(name, run.labels, observation, f"{name}.csv")
        for series, stage in self._scratch:
            labels = series.labels | {"seed": stage.seed, "task": 1, "family": series.family}
            self._add("task_a", labels, stage, CURVE)
            if not self._sound(stage):  # one row with no score, so that it is counted
                self._parts["task_a"].append(pd.DataFrame([labels | {"iteration": 0}]))
        self._parts["gap"] = [pd.DataFrame(gap)]
        return {name: stacked(name, self._parts[name]) for name in RECORDED}

    def sources(self) -> dict[str, Any]:
        """The part of `provenance.json` that says what the tables were made from."""

        def entry(folder: str) -> dict[str, Any]:
            return {key: value for key, value in self.record(folder).items() if key != "spec"}

        used = {w.folder for r in self.runs for w in (r.stage, r.control, *r.observations)}
        used |= {stage.folder for _, stage in self._scratch}
        for folder, work in reversed(self.plan.work.items()):
            if folder in used:
                used.update(work.needs)
        datasets = {series.dataset for series in self._seeds}
        present = {tuple(run.labels.values()) for run in self.runs}
        return {
            "config": self.plan.study.model_dump(mode="json"),
            "data": {n: entry(data.folder) for n, data in self.plan.data.items() if n in datasets},
            "digests": self._digests(),
            "series": [asdict(replace(one, seeds=tuple(s))) for one, s in self._seeds.items()],
            "runs": self._folders(),
            "scratch": [
                series.labels | {"seed": stage.seed, "task": 1, "stage": stage.folder}
                for series, stage in self._scratch
            ],
            "missing": [
                r.labels for r in self.plan.runs if tuple(r.labels.values()) not in present
            ],
            "notes": self._absent_classes(),
            "stages": {
                folder: entry(folder)
                for folder in self.plan.work
                if folder in used and (self.store / folder / RECORD).exists()
            },
        }

    def _digests(self) -> dict[str, str]:
        """Those of the user's code and `weights` files, of which the config has only the names."""
        found: dict[str, str] = {}
        stages = [stage for run in self.runs for stage in (run.parent, run.stage)]
        for stage in stages + [stage for _, stage in self._scratch]:
            found |= {plugin.use: plugin.code for plugin in stage.plugins if plugin.code}
            network = stage.network
            if isinstance(network, NetworkPlugin) and network.weights and network.weights_digest:
                found[network.weights] = network.weights_digest
        return found

    def _absent_classes(self) -> list[str]:
        """A sentence for each task that is tested on a class of which it has no image."""
        tasks = {
            (run.series.dataset, run.series.setting, len(stage.tasks)): stage
            for run in self.runs
            for stage in (run.parent, run.stage)
        }
        return [
            f"Task {task} of {dataset}, {setting} has no training image of: {', '.join(absent)}."
            for (dataset, setting, task), stage in tasks.items()
            if (absent := absent_classes(stage, self.store))
        ]

    def _folders(self) -> list[dict[str, Any]]:
        parts = ("stage", "parent", "control")
        return [run.labels | {p: getattr(run, p).folder for p in parts} for run in self.runs]

    def _sound(self, work: Stored) -> bool:
        return "diverged_at" not in self.record(work.folder)

    def _add(self, table: str, labels: dict[str, Any], work: Stored, file: str) -> None:
        if self._sound(work):
            rows = self._read(work.folder, file).filter(regex=r"^(?!(val_)?acc_\d)")
            if table == "curves" and "partial" not in rows:  # it was not watched
                images = self.record(work.folder).get("scored_images", math.nan)
                rows = rows.assign(scored_images=images, partial=False, scheduled=True)
            self._parts[table].append(rows.assign(**labels))

    def _add_stage(self, run: Run, stage: Stage, labels: dict[str, Any]) -> dict[str, Any]:
        """Add the stage's curves, and describe it for the gap table."""
        self._add("curves", labels, stage, CURVE)
        if self._sound(stage) and stage is run.stage and run.series.scenario != "homogeneous":
            curve = whole(self._read(stage.folder, CURVE))
            for task in range(1, len(stage.tasks) + 1):
                names = {f"acc_{task}": "test_acc", f"val_acc_{task}": "val_acc"}
                scores = curve.filter(["iteration", *names, "scheduled"]).rename(columns=names)
                self._parts["tasks"].append(scores.assign(evaluated_task=task, **labels))
        record, parent = self.record(stage.folder), self.record(run.parent.folder)
        return labels | {
            "status": "ok" if self._sound(stage) else "diverged",
            "precision": "+".join(
                sorted({r["precision"] for r in (record, parent) if "precision" in r})
            ),
            "width": getattr(stage.network, "width", None),
            "stem_stride": getattr(stage.network, "stem_stride", None),
            "train_images": self.record(stage.split)["train_images"],
            "validation_images": self.record(stage.split)["validation_images"],
            "test_images": self.record(stage.data)["test_images"],
            "task_a_iterations": parent.get("iterations"),
            "task_a_loss": parent.get("final_loss"),
        }
