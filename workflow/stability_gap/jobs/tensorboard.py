"""Write a study's curves so far for TensorBoard. Takes no lock, and trains nothing."""

from pathlib import Path
from typing import Any

from stability_gap.config.study import Study
from stability_gap.monitor.boards import EVENTS, Board
from stability_gap.monitor.rows import read_rows
from stability_gap.planning.plan import Plan
from stability_gap.planning.series import control_names, file_names
from stability_gap.store.files import CURVE


def main(study: dict[str, Any], folder: str) -> None:
    plan, boards = Plan(Study(**study)), Path(folder, "tensorboard")
    for earlier in boards.glob(f"*/{EVENTS}"):  # also of runs that the study no longer has
        earlier.unlink()
    for name, stage in _stages(plan).items():
        if (curve := Path(plan.study.store, stage, CURVE)).exists():
            Board(boards / name, read_rows(curve)).close()
    print(f"The curves so far: tensorboard --logdir {boards}")


def _stages(plan: Plan) -> dict[str, str]:
    """The folder of each stage, by a name that has its labels."""
    controls = control_names(run.labels | {"control": run.control.folder} for run in plan.runs)
    stages = [(series, series.variant, stage) for series, stage in plan.scratch]
    for run, control in zip(plan.runs, controls, strict=True):
        stages += [(run.series, run.series.variant, stage) for stage in (run.parent, run.stage)]
        stages += [(run.series, control, run.control)]
    folders = {}
    for series, variant, stage in stages:
        labels = (series.labels | {"variant": variant}).values()
        folders[" ".join([*labels, f"task{stage.task} seed{stage.seed}"])] = stage.folder
    return {name: folders[text] for text, name in file_names("run", folders).items()}
