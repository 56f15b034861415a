"""A study, spelled out as the pieces of work that it needs and the runs that its tables report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from stability_gap.config.recipe import Recipe, Replay, Switch
from stability_gap.config.setting import Setting, count_tasks
from stability_gap.config.study import Experiment, Study, TaskA, TaskB, Training
from stability_gap.errors import UserError
from stability_gap.planning.imports import edited_imports
from stability_gap.planning.keys import edits, package_digest
from stability_gap.planning.locate import augmentation, located, located_data, located_network
from stability_gap.planning.series import PANEL, Series, comparisons, selections
from stability_gap.planning.specs import (
    Diagnosis,
    Length,
    Line,
    Network,
    Observation,
    Probe,
    SgdPath,
    Split,
    Stage,
    Stored,
    Task,
    key_of,
    slug,
)
from stability_gap.store.files import folders_by_key

MAX_RUNS = 20_000
DEFAULT_ROTATION = 80.0  # degrees a task, as in De Lange et al.
UNTRAINED = TaskA(epochs=0, batch_size=2)  # with no step to take, no setting of task A counts
# Keys that decide where and how fast a study runs, or how it is drawn, but not its tables.
NOT_IN_TABLES = {"device", "threads", "jobs_per_gpu", "store", "snapshot_seconds", "plots"}


@dataclass(frozen=True)
class Run:
    """One switch from a task to the next."""

    series: Series
    stage: Stage
    parent: Stage
    control: Stage
    window: int  # iterations in which the trough is looked for
    observations: tuple[Observation, ...]

    @property
    def labels(self) -> dict[str, Any]:
        return self.series.labels | {"seed": self.stage.seed, "task": self.stage.task}


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.work: dict[str, Stored] = {}  # by folder; each comes after its inputs
        self._folders = folders_by_key(Path(study.store))
        chosen = list(selections(study))
        size = sum(len(s.seeds) * (count_tasks(s.setting) - 1) for s, _, _ in chosen)
        if size > MAX_RUNS:
            raise UserError(f"this study has {size:,} runs, and the limit is {MAX_RUNS:,}")
        self.series = [series for series, _, _ in chosen if series.has_switch]
        tuned = [one.variant for one, _, _ in chosen if one.family not in ("baseline", "scratch")]
        if tuned and not comparisons(self.series):
            raise UserError(f"{tuned[0]}: a reference needs another variant to be compared with")
        self.data = {
            name: self._add(located_data(*study.dataset(name), Path(study.store)))
            for name in dict.fromkeys(series.dataset for series in self.series)
        }
        self.runs = [
            run
            for series, experiment, training in chosen
            if series.has_switch
            for seed in series.seeds
            for run in self._sequence(series, experiment, training, seed)
        ]
        self.scratch = [
            (series, self._from_scratch(series, experiment, training, seed))
            for series, experiment, training in chosen
            if not series.has_switch
            for seed in series.seeds
        ]
        self._refuse_idle_changes({series: training for series, _, training in chosen})
        self._give_head_starts()
        needs = TopologicalSorter({folder: work.needs for folder, work in self.work.items()})
        self.work = {folder: self.work[folder] for folder in needs.static_order()}

    @cached_property
    def key(self) -> str:
        """Changes whenever the tables would."""
        config = self.study.model_dump(mode="json", exclude=NOT_IN_TABLES | {"datasets"})
        return key_of([config, sorted(self.work), package_digest("jobs.tables")])

    def _add[Work: Stored](self, work: Work) -> Work:
        """Complete its key. Work that is already known under another name keeps that name."""
        code: dict[str, Any] = {"code": edits(work)}
        if isinstance(work, Stage) and work.plugins:
            code["edited_imports"] = edited_imports(work.plugins, Path(self.study.store))
        work = work.model_copy(update=code)
        known = self._folders.setdefault(work.key, [work.folder])
        if work.folder not in known:
            work = work.replace(name=known[0].removesuffix(f"-{work.key}"))
        self.work.setdefault(work.folder, work)
        return work

    def _new[Work: Stored](self, kind: type[Work], **fields: Any) -> Work:
        return self._add(kind(**fields))

    def _extended(self, stage: Stage, length: Length) -> Stage:
        if length == stage.length:
            return stage
        return self._add(stage.replace(length=length, head_start=stage.folder))

    def _window(self, task: TaskB) -> int:
        """The trough window, made longer by as much as the recipe could delay the dip."""
        delay = task.warmup + task.mix_in + (round(3 / (1 - task.ema)) if task.ema else 0)
        unknown = task.optimizer or task.schedule
        window = self.study.metrics.trough_window + delay
        return task.iterations if unknown else min(window, task.iterations)

    def _sequence(
        self, series: Series, experiment: Experiment, training: Training, seed: int
    ) -> Iterator[Run]:
        setting = Setting.parse(series.setting)
        tasks = _tasks(setting, experiment)
        old_data = "all" if setting.joint else _buffer(training, series.scenario)
        if training.task_b.mix_in and old_data == "none":
            raise UserError(f"{series.variant}: `mix_in` needs old samples, and {setting} has none")
        if series.reference and (len(tasks) > 2 or series.scenario != "homogeneous"):
            raise UserError(f"{series.variant}: `reference: control` needs two homogeneous tasks")
        stage = self._stage_maker(series, training, seed)

        def so_far(count: int) -> str:
            return str(Setting(setting.shares[:count], setting.joint and count > 1))

        a, b = training.task_a if training.task_a.epochs else UNTRAINED, training.task_b
        parent = stage("task_a", so_far(1), a, tasks=tasks[:1], **_fresh(a))
        for task in range(2, len(tasks) + 1):
            later = {"parent": parent.folder, "task": task}
            old = {"tasks": parent.tasks, "old_data": parent.old_data}
            length = _iterations(b, b.iterations, b.watch)
            if series.reference == "control":
                recipe = _with_nothing_new(b, parent)
                continued = stage("task_b", so_far(1), recipe, length=length, **old, **later)
            else:
                new = {"tasks": tasks[:task], "old_data": old_data}
                continued = stage("task_b", so_far(task), b, length=length, **new, **later)
            # A variant may need a longer control. That goes on from the baseline's, which stays.
            plain = _with_nothing_new(self.study.of(experiment).task_b, parent)
            length = _iterations(plain, self._window(plain))
            control = stage("control", so_far(task - 1), plain, length=length, **old, **later)
            window = self._window(b)
            control = self._extended(control, _iterations(plain, max(window, length.count)))
            observations = tuple(self._observations(series, continued, window))
            yield Run(series, continued, parent, control, window, observations)
            parent = continued

    def _from_scratch(
        self, series: Series, experiment: Experiment, training: Training, seed: int
    ) -> Stage:
        """Fresh weights on all tasks at once, with task A's recipe and task B's averaging."""
        a, tasks = training.task_a, _tasks(Setting.parse(series.setting), experiment)
        if not a.epochs:
            raise UserError(f"{series.variant}: training from scratch needs `epochs` above 0")
        stage = self._stage_maker(series, training, seed)
        fields = _fresh(a) | {"tasks": tasks, "switch": Switch(ema=training.task_b.ema)}
        return stage("task_a", f"{series.setting}-scratch", a, **fields)

    def _stage_maker(self, series: Series, training: Training, seed: int) -> Callable[..., Stage]:
        shared = self._shared(series, training, seed)

        def stage(rule: str, shares: str, recipe: Recipe, **fields: Any) -> Stage:
            name = f"{rule}/{slug(f'{series.dataset}-{series.model}-{shares}')}-seed{seed}"
            precision = getattr(recipe, "precision", None) or training.precision
            fields = shared | _recipe(recipe) | fields
            return self._new(Stage, name=name, precision=precision, **fields)

        return stage

    def _shared(self, series: Series, training: Training, seed: int) -> dict[str, Any]:
        """The fields that all stages of a sequence have in common."""
        study, data = self.study, self.data[series.dataset].folder
        name = f"splits/{slug(series.dataset)}-seed{seed}"
        dataset = study.dataset(series.dataset)[1]
        validation = study.validation if dataset.validation is None else dataset.validation
        split = self._new(Split, name=name, data=data, seed=seed, validation=validation)
        shape = training.model_dump(include={"width", "stem_stride", "batch_norm"})
        own = training.models.get(series.model)
        network = located_network(series.model, own) if own else None
        return {
            "data": data,
            "split": split.folder,
            "seed": seed,
            "network": network or Network.model_validate({"name": series.model} | shape),
            "augmentation": augmentation(training.augment, series.dataset, dataset),
        }

    def _observations(self, series: Series, stage: Stage, window: int) -> Iterator[Observation]:
        study, name = self.study, stage.name.partition("/")[2]
        if "interpolation" in series.analyses:
            line, end = study.interpolation, stage
            if epochs := line.final_epochs:
                end = self._extended(stage, Length(unit="epochs", count=epochs, every=epochs))
            yield self._new(
                Line,
                name=f"interpolation/{name}",
                stage=end,
                points=line.points,
                batch_norm_batches=line.batch_norm_batches,
            )
            yield self._new(
                SgdPath,
                name=f"path/{name}",
                stage=stage,
                points=line.path_points,
                batch_norm_batches=line.batch_norm_batches,
                trough_window=window,
            )
        if "probe" in series.analyses:
            iterations = min(study.probe.iterations, stage.length.count)
            yield self._new(Probe, name=f"probe/{name}", stage=stage, iterations=iterations)
        if "diagnostics" in series.analyses:
            options = study.diagnostics.model_dump() | {"trough_window": window}
            yield self._new(Diagnosis, name=f"diagnostics/{name}", stage=stage, **options)

    def _refuse_idle_changes(self, trainings: dict[Series, Training]) -> None:
        """Such as `width` for a user's network, whose equal curves would pass for a finding."""
        first: dict[tuple[str, ...], Series] = {}
        for one, stage in [(run.series, run.stage) for run in self.runs] + self.scratch:
            panel = [one.labels[name] for name in PANEL]
            other = first.setdefault((*panel, stage.folder), one)
            if trainings[other] != trainings[one]:
                raise UserError(
                    f"{one.variant!r} is the same run as {other.variant!r} for {', '.join(panel)}: "
                    "its change is not used there. Leave it out of that experiment's `variants`"
                )

    def _give_head_starts(self) -> None:
        """Task As or controls that differ only in length each go on from the next shorter one."""
        alike: dict[str, list[Stage]] = {}
        for work in self.work.values():
            if isinstance(work, Stage) and work.folder.startswith(("task_a/", "control/")):
                rest = work.model_dump_json(exclude={"name", "length", "head_start"})
                alike.setdefault(rest, []).append(work)
        for stages in alike.values():
            for shorter, longer in pairwise(sorted(stages, key=lambda stage: stage.length.count)):
                if longer.length.goes_on_from(shorter.length):
                    self.work[longer.folder] = longer.replace(head_start=shorter.folder)


def _tasks(setting: Setting, experiment: Experiment) -> tuple[Task, ...]:
    """A scenario is a way to read a setting: as shares of the classes, or of the samples."""
    if "class" in experiment.scenario:
        return tuple(Task(classes=span) for span in setting.spans)
    turn = DEFAULT_ROTATION if experiment.scenario == "domain-incremental" else 0.0
    rotations = experiment.rotations or [turn * task for task in range(len(setting.spans))]
    return tuple(
        Task(samples=span, rotation=rotation)
        for span, rotation in zip(setting.spans, rotations, strict=True)
    )


def _fresh(task: TaskA) -> dict[str, Any]:
    """The fields of a stage that starts from no other."""
    length = Length(unit="epochs", count=task.epochs, every=task.evaluate_every)
    return {"parent": None, "task": 1, "old_data": "all", "length": length}


def _with_nothing_new(task: TaskB, parent: Stage) -> TaskB:
    """A control meets no new task, and cannot keep the momentum of other parameters."""
    keeps = task.keep_momentum and parent.recipe.parts == task.parts
    return task.model_copy(update={"method": None, "keep_momentum": keeps})


def _buffer(training: Training, scenario: str) -> Replay | Literal["none"]:
    replay = training.replay
    if replay.size and (replay.homogeneous or scenario != "homogeneous"):
        return Replay(size=replay.size, share=replay.share)
    return "none"


def _recipe(task: Recipe) -> dict[str, Any]:
    own = {"optimizer": located(task.optimizer), "schedule": located(task.schedule)}
    switch = Switch(**task.model_dump(include=set(Switch.model_fields)))
    return {
        "recipe": Recipe(**task.model_dump(include=set(Recipe.model_fields))).replace(**own),
        "switch": switch.replace(method=located(switch.method)),
    }


def _iterations(task: TaskB, count: int, watch: int = 0) -> Length:
    first = min(task.evaluate_first, count)
    every = task.evaluate_every if first < count else 1
    watch = min(watch, count) if watch > first and every > 1 else 0  # or all of it is scored anyway
    return Length(unit="iterations", count=count, every=every, first=first, watch=watch)
