"""Whether a monitor may go on with what its folder already holds."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stability_gap.monitor.options import Options
from stability_gap.monitor.rows import Row
from stability_gap.monitor.runs import RUN, Run

# What makes two parts of a curve one measurement.
FIXED = ("score", "higher_is_better", "test_images", "evaluate_first", "evaluate_every", "watch")


def run_to_resume(folder: Path, options: Options) -> Run | None:
    """None if the labels are free. Only a run that was cut off may start again from the switch."""
    at = options.resume_at
    if not (folder / RUN).exists():
        if at:
            raise FileNotFoundError(
                f"cannot resume at iteration {at}: {options.labels} is not recorded in "
                f"{folder.parent}; a later switch needs labels of its own, such as "
                f"task={options.task + 1}"
            )
        return None
    run = Run.read(folder)
    if at is None or (at == 0 and run.about["status"] != "unfinished"):
        raise already_recorded(folder, options)
    if missed := next(filter(options.is_due, range(run.horizon + 1, at)), None):
        raise ValueError(
            f"cannot resume at iteration {at}: iteration {missed} was never scored in {folder}; "
            "resume_at counts the updates since the switch"
        )
    return run


def already_recorded(folder: Path, options: Options) -> FileExistsError:
    return FileExistsError(
        f"{options.labels} is already recorded; give this run other labels, or resume it from a "
        f"checkpoint with resume_at, or delete {folder}"
    )


def require_same_run(run: Run, about: Mapping[str, Any], now: Row) -> None:
    """`about` describes the monitor that resumes, and `now` is its model's whole score."""
    problem = f"cannot resume {run.folder} at iteration {now['iteration']}"
    for name in FIXED:
        if about[name] != run.about[name]:
            raise ValueError(f"{problem}: its {name} is {run.about[name]!r}, not {about[name]!r}")
    then = _row_at(run, now["iteration"])
    if then and not then["partial"] and not _scores_alike(then, now):
        raise ValueError(
            f"{problem}: the model is not the one that scored {then['test_acc']:.4g} there, and "
            f"scores {now['test_acc']:.4g}; load that checkpoint first, or give other labels"
        )


def _scores_alike(then: Row, now: Row) -> bool:
    """On other hardware, rounding may turn an answer or two.

    The switch gets no such slack: a model that has recovered scores nearly as it did there.
    """
    if now["iteration"]:
        slack = 1.5 / now["scored_images"]
        return math.isclose(now["test_acc"], then["test_acc"], rel_tol=0.01, abs_tol=slack)
    names = {"test_acc", "test_loss"} & now.keys()
    return all(math.isclose(now[name], then[name], rel_tol=1e-5) for name in names)


def divided(run: Run, options: Options, now: Row) -> tuple[list[Row], list[Row]]:
    """The rows that stay in the curve, and those of the updates that will be made again."""
    at = int(now["iteration"])
    kept = [row for row in run.rows if row["iteration"] <= at]
    if options.is_due(at) and not _row_at(run, at):  # killed between the checkpoint and its score
        kept.append(now | {"scheduled": options.is_scheduled(at)})
    return kept, [row for row in run.rows if row["iteration"] > at]


def _row_at(run: Run, iteration: float) -> Row | None:
    return next((row for row in run.rows if row["iteration"] == iteration), None)
