"""How far a run has come, and how long the rest will take.

Jobs differ in length by a factor of thousands, so each is weighed by its expected seconds. The
time left is the weight that remains, at the pace that this run has kept so far.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from stability_gap.errors import UserError
from stability_gap.store.files import PROGRESS, read_json

# The rules that run a network, and the folder of the store that each one fills.
NETWORK_RULES = {
    "train_task_a": "task_a",
    "train_task_b": "task_b",
    "train_control": "control",
    "interpolate": "interpolation",
    "retrace_path": "path",
    "probe": "probe",
    "diagnose": "diagnostics",
}
START_UP_SECONDS = 5.0  # of any job; for one that runs no network, that is all
LEAST_SHARE = 0.001  # of the work. The pace of less is mostly that of a start-up.


@dataclass
class RunningJob:
    rule: str
    weight: float
    folder: Path | None = None
    resumed_at: float = 0.0  # the fraction that an earlier run did

    def weight_done(self) -> float:
        return self.weight * max(_fraction_done(self.folder) - self.resumed_at, 0)


class TimeLeft:
    """`expected_seconds` is by folder of the store. It is called once the data is prepared."""

    def __init__(
        self, jobs_by_rule: Mapping[str, int], expected_seconds: Callable[[], dict[str, float]]
    ) -> None:
        self.total, self.finished = sum(jobs_by_rule.values()), 0
        self.running: dict[int, RunningJob] = {}
        self._waiting = Counter(jobs_by_rule)
        self._expected_seconds = expected_seconds
        self._not_started: dict[str, float] = {}
        self._training_since: float | None = None  # a download says nothing about the pace
        self._weight_done = 0.0
        self._last_report = (0.0, 0.0)  # the weight done, and when that became known

    def start(self, job: int, rule: str, outputs: Sequence[str], now: float) -> None:
        self._waiting[rule] -= 1
        if rule not in NETWORK_RULES:
            self.running[job] = RunningJob(rule, START_UP_SECONDS)
            return
        if self._training_since is None:
            self._training_since, self._not_started = now, self._expected_seconds()
        folder = Path(outputs[0]).parent
        seconds = self._not_started.pop(_name_in_store(folder), 0)
        self.running[job] = RunningJob(
            rule, START_UP_SECONDS + seconds, folder, _fraction_done(folder)
        )

    def finish(self, job: int) -> None:
        self.finished += 1
        ended = self.running.pop(job, None)
        if ended and self._training_since is not None:
            self._weight_done += ended.weight * (1 - ended.resumed_at)

    def fail(self, job: int) -> None:
        """The job's work is still to be done, by another attempt if there is one."""
        if failed := self.running.pop(job, None):
            self._waiting[failed.rule] += 1
            if failed.folder:
                self._not_started[_name_in_store(failed.folder)] = failed.weight - START_UP_SECONDS

    def estimate(self, now: float) -> tuple[float, float | None]:
        """The fraction of the work that is done, and the seconds left once there is a pace."""
        under_way = sum(job.weight_done() for job in self.running.values())
        done = self._weight_done + under_way
        left = sum(job.weight * (1 - job.resumed_at) for job in self.running.values()) - under_way
        left += sum(count * self._mean_weight(rule) for rule, count in self._waiting.items())
        if self._training_since is None:
            trains = NETWORK_RULES.keys() & self._waiting.keys()
            return (0.0 if trains else self.finished / self.total), None
        if done <= LEAST_SHARE * (done + left):
            return 0.0, None
        if done != self._last_report[0]:
            self._last_report = (done, now)
        reported_at = self._last_report[1]
        seconds = (reported_at - self._training_since) * left / done
        # Between reports it counts down, but not to nothing: the jobs may be in a queue.
        return done / (done + left), max(seconds - (now - reported_at), seconds / 2)

    def _mean_weight(self, rule: str) -> float:
        """Snakemake tells how many jobs a rule has, but not which, until it starts them."""
        kind = f"{NETWORK_RULES.get(rule)}/"
        seconds = [value for folder, value in self._not_started.items() if folder.startswith(kind)]
        return START_UP_SECONDS + fmean(seconds or [0])


def _name_in_store(folder: Path) -> str:
    return f"{folder.parent.name}/{folder.name}"


def _fraction_done(folder: Path | None) -> float:
    if folder is None:
        return 0.0
    try:
        progress = read_json(folder / PROGRESS)
    except (OSError, UserError):  # not written yet, or being replaced on a network file system
        return 0.0
    return float(progress["step"] / progress["total"])
