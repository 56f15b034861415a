"""The tables, figures and page of a folder of monitored runs."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from stability_gap.analysis.statistics import summary
from stability_gap.analysis.tables import select, stacked, write_table
from stability_gap.config.style import Style
from stability_gap.errors import user_error
from stability_gap.jobs.report import write_page
from stability_gap.monitor.runs import RUN, Run
from stability_gap.planning.series import file_names
from stability_gap.plots.catalogue import BAND, Figure, Panel
from stability_gap.plots.draw import draw
from stability_gap.plots.results import Results
from stability_gap.store.files import read_json, write_json
from stability_gap.store.provenance import provenance

CONTROL = "control"


def write_report(folder: Path, plots: dict[str, Any]) -> Path:
    try:
        style = Style(**plots)
    except ValidationError as error:
        raise ValueError(str(user_error(error, "report"))) from None
    runs = _runs(folder)
    if (earlier := folder / "provenance.json").exists() and "stages" in read_json(earlier):
        raise FileExistsError(f"{folder} has a study's results; move runs/ to a folder of its own")
    gap = pd.DataFrame([_measured(run, runs) for run in runs])
    curves = stacked("curves", [pd.DataFrame(run.rows).assign(**_labels(run)) for run in runs])
    curves = curves.drop(columns="worst_example", errors="ignore")
    means = summary(gap[gap["status"] != "unfinished"], max(run.metrics.hold for run in runs))
    for name, table in {"curves": curves, "gap": gap, "summary": means}.items():
        write_table(folder / "tables" / f"{name}.csv", table)
    config = {"study": folder.resolve().name, "plots": style.model_dump(mode="json")}
    sources = provenance() | {"config": config, "series": [], "runs": [run.about for run in runs]}
    write_json(folder / "provenance.json", sources)

    figures = list(_figures(gap))
    for figure in figures:
        draw(figure, MonitoredResults(folder))
    return write_page(
        folder,
        Path(__file__).with_suffix(".html"),
        figures,
        provenance=sources,
        config=config,
        runs=gap.to_dict("records"),
        summary=means.to_dict("records"),
        notes=list(dict.fromkeys(note for run in runs for note in _notes(run, runs))),
    )


def _runs(folder: Path) -> list[Run]:
    """The baseline comes first, and the control last."""
    runs = [Run.read(file.parent) for file in folder.glob(f"runs/*/{RUN}")]
    if not runs:
        raise FileNotFoundError(f"no Monitor has recorded a run in {folder}")
    scores = {(run.about["score"], run.about["higher_is_better"]): run.folder for run in runs}
    if len(scores) > 1:
        found = " and ".join(
            f"{name} ({'higher' if higher else 'lower'} is better) in {run.name}"
            for (name, higher), run in scores.items()
        )
        raise ValueError(f"{folder} holds different scores: {found}; give each its own folder")

    def place(run: Run) -> tuple[object, ...]:
        variant = run.about["variant"]
        return (
            run.about["task"],
            variant != "baseline",
            variant == CONTROL,
            variant,
            run.about["seed"],
        )

    return sorted(runs, key=place)


def _labels(run: Run) -> dict[str, Any]:
    """Those of the pipeline's tables. A folder is one comparison, whatever its networks."""
    panel = {"scenario": "monitored", "dataset": run.folder.resolve().parents[1].name}
    own = {name: run.about[name] for name in ("variant", "seed", "task")}
    return panel | {"model": "own", "setting": "own"} | own


def _control(run: Run, runs: list[Run]) -> Run | None:
    wanted = {"variant": CONTROL, "status": "ok"} | {k: run.about[k] for k in ("seed", "task")}
    return next((other for other in runs if wanted.items() <= other.about.items()), None)


def _measured(run: Run, runs: list[Run]) -> dict[str, Any]:
    """Its row of the gap table. A run that did not finish is measured as far as it got."""
    gap, control = run.gap(), _control(run, runs)
    row = _labels(run) | asdict(gap)
    row["control_depth"] = control.gap(run.window).depth if control else math.nan
    row["excess_depth"] = gap.depth - row["control_depth"]
    row |= {"horizon": run.horizon, "window": run.window, "family": run.about["variant"]}
    described = ("status", "score", "higher_is_better", "precision", "test_images")
    return row | {name: run.about[name] for name in described} | {"task_a_loss": math.nan}


def _notes(run: Run, runs: list[Run]) -> Iterator[str]:
    """What weakens the comparison with the control."""
    if run.about["variant"] == CONTROL:
        return
    if not (control := _control(run, runs)):
        yield "Some runs have no finished control of their seed, so noise may pass for a gap."
        return
    seen = [sum(row["iteration"] <= run.window for row in one.rows) for one in (control, run)]
    if seen[0] < seen[1]:
        yield (
            "Some controls were scored at fewer steps than their runs, so their depth can be too "
            "small, and the depth beyond the control too large."
        )


def _figures(gap: pd.DataFrame) -> Iterator[Figure]:
    """One for each variant, with a panel for each task. A panel's `model` is the variant."""
    compared = gap[gap["variant"] != CONTROL]
    shown = compared if len(compared) else gap
    # Figures read only the number of tasks from a setting.
    setting = "1-1" if gap["task"].max() == 2 else "1-1-1"
    for variant, name in file_names("gap", shown["variant"].unique()).items():
        tasks = select(shown, variant=variant)["task"].unique()
        panels = [Panel("homogeneous", "", variant, setting, task) for task in tasks]
        caption = f"{variant}: the score after the switch, its start and its worst point. {BAND}"
        yield Figure(name, "gap", caption, panels)


class MonitoredResults(Results):
    """Shows each variant to the pipeline's figure as the baseline of a panel of its own."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        first = self.provenance["runs"][0]
        self.higher_is_better = first["higher_is_better"]
        self._axis = f"Test {first['score'].replace('_', ' ').strip()}"

    def rows(self, table: str, panel: Panel, **labels: object) -> pd.DataFrame:
        rows = select(self[table], task=panel.task)
        if table == "curves":  # those of unfinished runs only for want of any other
            gap = select(self["gap"], task=panel.task)
            sound = gap["status"] == "ok"
            drawn = sound | ~sound.groupby(gap["variant"]).transform("any")
            rows = rows.merge(gap.loc[drawn, ["variant", "seed"]])
        own = select(rows, variant=panel.model).assign(variant="baseline")
        control = select(rows, variant=CONTROL) if panel.model != CONTROL else None
        return select(pd.concat([own, control]), **labels)

    def label(self, text: str) -> str:
        return super().label(self._axis if text == "Test accuracy" else text)

    def title(self, panel: Panel, **_: bool) -> str:
        return ", ".join(map(self.label, (self.provenance["config"]["study"], panel.model)))

    def papers_drop(self, panel: Panel) -> None:  # noqa: ARG002
        return None

    def stamp(self, panel: Panel, split: str = "test") -> str:
        if self.style.stamp is not True:
            return super().stamp(panel, split)
        runs = self.rows("gap", panel, variant="baseline")
        counts = runs["status"].value_counts().to_dict()
        seeds = counts.pop("ok", 0)
        parts = [
            f"{runs['test_images'].iloc[0]:,} test examples",
            f"{seeds} seed" + "s" * (seeds != 1),
        ]
        return " · ".join(parts + [f"{count} {status}" for status, count in counts.items()])
