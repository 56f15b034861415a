"""A study file, as a typed value. `config/README.md` explains each key."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stability_gap.config.base import (
    Count,
    CountOrZero,
    Numeric,
    OneOrMany,
    OrNone,
    Positive,
    ShareOrZero,
    Value,
    is_in_arguments,
    read_none,
    respelt,
)
from stability_gap.config.dataset import BUILT_IN, Dataset
from stability_gap.config.recipe import Augment, NetworkPlugin, Precision, Recipe, Replay, Switch
from stability_gap.config.setting import Setting
from stability_gap.config.style import Style

NETWORKS = ["resnet18", "vgg16"]
SCENARIOS = ["class-incremental", "domain-incremental", "joint class-incremental", "homogeneous"]


def _name(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    if not text or len(text) > 60 or not text.isprintable():
        raise ValueError(f"{text!r} is not one line of 1 to 60 characters")
    if text[0] in "=+-@":
        raise ValueError(f"{text!r} starts with {text[0]!r}, which spreadsheets take for a formula")
    return text


def _folder(text: str) -> str:
    if not text.strip() or re.search(r"[{}]", text):
        raise ValueError(f"{text!r} is empty or has braces, which Snakemake takes for a wildcard")
    return text


def _study_name(text: str) -> str:
    if re.search(r"[/\\]|^\.|^published$", text):
        raise ValueError(f"{text!r} cannot name a folder of its own under results/")
    return _folder(text)


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"{value!r} is listed twice")
    return values


def _dotted(given: Any) -> Any:
    """`task_a: {lr: ...}` as `task_a.lr: ...`."""
    if not isinstance(given, dict):
        return given
    flat: dict[str, Any] = {}
    for key, value in given.items():
        nested = isinstance(value, dict)
        more = {f"{key}.{k}": v for k, v in _dotted(value).items()} if nested else {key: value}
        if repeated := flat.keys() & more.keys():
            raise ValueError(f"{min(repeated)!r} is set twice")
        flat |= more
    return flat


def _list_of_seeds(given: Any) -> Any:
    """A lone number could be a seed or a count of seeds, unless it is 0."""
    if isinstance(given, list | tuple):
        return given
    if not str(given).isdecimal():
        raise ValueError(f"expected a list such as [0, 1, 2], not {given!r}")
    if count := int(given):
        first = ", ".join(map(str, range(count))) if count < 11 else f"0, 1, ..., {count - 1}"
        raise ValueError(
            f"{count} is ambiguous; write [{first}] for that many seeds, "
            f"or [{count}] for the one seed numbered {count}"
        )
    return [0]


def _no_plugin(given: Any, keys: tuple[str, ...] = ()) -> Any:
    """Read `optimizer: none` in variants and sweeps, before it is taken for an import path."""
    if isinstance(given, dict):
        return {key: _no_plugin(value, (*keys, str(key))) for key, value in given.items()}
    if isinstance(given, list):
        return [_no_plugin(value, keys) for value in given]
    is_plugin = keys and keys[-1].endswith(("optimizer", "schedule", "method"))
    return read_none(given) if is_plugin and not is_in_arguments(*keys) else given


Name = Annotated[str, AfterValidator(_name)]
Distinct = AfterValidator(_distinct)
Mapping = BeforeValidator(lambda given: {} if given is None else given)
Dotted = BeforeValidator(_dotted)
Changes = BeforeValidator(_no_plugin)
Seed = Annotated[int, Numeric, Field(ge=0, lt=2**32)]
Seeds = Annotated[
    tuple[Seed, ...],
    BeforeValidator(_list_of_seeds),
    Field(min_length=1, max_length=1000),
    Distinct,
]
Notation = Annotated[str, AfterValidator(lambda text: str(Setting.parse(text)))]
Analysis = Literal["interpolation", "probe", "diagnostics"]


class TaskA(Recipe):
    epochs: Annotated[CountOrZero, Field(le=100_000)] = 100
    evaluate_every: Count = 10  # epochs


class TaskB(Switch, Recipe):
    iterations: Count = 5000
    evaluate_first: CountOrZero = 2000
    evaluate_every: Count = 25
    watch: CountOrZero = 0
    precision: Precision | None = None  # by default, the study's


class Buffer(Replay):
    """What a study says of replay. Where tasks differ, a setting without a star has a buffer."""

    size: CountOrZero = 1000
    homogeneous: bool = False  # whether it has one where they do not


class Interpolation(Value):
    points: Annotated[Count, Field(ge=2, le=1001)] = 21
    batch_norm_batches: Count = 50
    final_epochs: Annotated[Count | None, OrNone] = None
    path_points: Annotated[Count, Field(ge=2, le=1001)] = 30


class Probe(Value):
    iterations: Count = 200


class Diagnostics(Value):
    points: Annotated[Count, Field(ge=2, le=1001)] = 30
    samples: Count = 1024
    grid: Annotated[Count, Field(ge=3, le=101)] = 13


class Metrics(Value):
    """Windows are in iterations."""

    trough_window: Count = 500
    smoothing: Count = 50
    tolerance: ShareOrZero = 0.005
    hold: CountOrZero = 200
    worst_window: Annotated[Count, Field(ge=2)] = 10  # the w of WF and WP
    goal: Annotated[Positive, Field(le=1)] = 0.9  # the share of the depth that a remedy removes
    comparisons: Count = 1  # how many intervals of `variants.csv` are to hold together


class Experiment(Value):
    dataset: Name
    model: Name = "resnet18"
    settings: Annotated[tuple[Notation, ...], OneOrMany, Field(min_length=1), Distinct] = (
        "50-50*",
    )
    scenario: Annotated[str, AfterValidator(lambda name: respelt(name, SCENARIOS))] = "homogeneous"
    rotations: tuple[float, ...] | None = None
    seeds: Seeds | None = None
    variants: Annotated[tuple[Name, ...], OneOrMany] | None = None
    analyses: Annotated[tuple[Analysis, ...], OneOrMany] | None = None
    scratch: bool = False
    iterations: Count | None = None  # of each later task; by default, the study's

    @model_validator(mode="after")
    def _settings_fit_the_scenario(self) -> Self:
        if self.rotations and self.scenario != "domain-incremental":
            raise ValueError("`rotations` needs `scenario: domain-incremental`")
        for setting in map(Setting.parse, self.settings):
            if "class" in self.scenario and setting.joint != ("joint" in self.scenario):
                raise ValueError(
                    f"setting {setting} does not fit the scenario {self.scenario}: a star goes "
                    "with `joint class-incremental`, and none with `class-incremental`"
                )
            if self.rotations is not None and len(self.rotations) != setting.tasks:
                raise ValueError(f"setting {setting} needs {setting.tasks} `rotations`")
        return self


class Training(Value):
    """The part of a study that a variant can change."""

    width: Annotated[Count, Field(le=1024)] = 64
    stem_stride: Annotated[Count, Field(le=4)] = 1
    batch_norm: bool = True
    models: Annotated[dict[Name, NetworkPlugin], Mapping] = Field(default_factory=dict)
    augment: Augment = True
    precision: Precision = "auto"
    task_a: TaskA = TaskA()
    task_b: TaskB = TaskB()
    replay: Buffer = Buffer()

    @model_validator(mode="after")
    def _kept_momentum_fits_the_optimizer(self) -> Self:
        a, b = (task.optimizer and task.optimizer.use for task in (self.task_a, self.task_b))
        if self.task_b.keep_momentum and a != b:
            raise ValueError("`keep_momentum` needs the same optimizer in task_a and task_b")
        if self.task_b.keep_momentum and not self.task_a.epochs:
            raise ValueError("`keep_momentum` has no momentum to keep after `task_a.epochs: 0`")
        if self.task_b.keep_momentum and self.task_a.parts != self.task_b.parts:
            raise ValueError(
                "`keep_momentum` needs the same `freeze`, `train_only` and `groups` in task_a and "
                "task_b"
            )
        return self


class Study(Training):
    study: Annotated[Name, AfterValidator(_study_name)] = "study"
    seeds: Seeds = (0, 1, 2)
    datasets: Annotated[dict[Name, Dataset], Mapping] = Field(default_factory=dict)
    variants: Annotated[dict[Name, dict[str, JsonValue]], Changes, Mapping] = Field(
        default_factory=dict
    )
    sweeps: Annotated[dict[str, list[JsonValue]], Changes, Dotted, Mapping] = Field(
        default_factory=dict
    )
    tuning: Annotated[str | None, OrNone] = None  # the results in which `best_of` looks
    experiments: Annotated[tuple[Experiment, ...], OneOrMany, Field(min_length=1)]
    validation: ShareOrZero = 0.0
    interpolation: Interpolation = Interpolation()
    probe: Probe = Probe()
    diagnostics: Diagnostics = Diagnostics()
    metrics: Metrics = Metrics()
    plots: Style = Style()

    packages: Annotated[tuple[str, ...], OneOrMany] = ()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count | None = None
    jobs_per_gpu: Annotated[Count, Field(le=64)] | None = None
    store: Annotated[str, AfterValidator(_folder)] = "store"
    snapshot_seconds: Positive = 60

    def dataset(self, name: str) -> tuple[str, Dataset]:
        """The name in the tables and the description of an experiment's `dataset`."""
        name = respelt(name, [*self.datasets, *BUILT_IN])
        dataset = self.datasets.get(name, Dataset())
        if dataset.use or (dataset.path and not dataset.source):
            return name, dataset
        try:
            source = respelt(dataset.source or name, BUILT_IN)
        except ValueError as error:
            raise ValueError(f"datasets.{name} has no `path`, and {error}") from None
        return name, dataset.replace(source=source)

    def of(self, experiment: Experiment) -> Self:
        """The study as it applies to one of its experiments."""
        task_b = self.task_b.replace(iterations=experiment.iterations or self.task_b.iterations)
        return self.model_copy(update={"task_b": task_b})

    def network(self, name: str) -> str:
        return respelt(name, [*self.models, *NETWORKS])

    @field_validator("experiments")
    @classmethod
    def _all_variants(
        cls, experiments: tuple[Experiment, ...], info: ValidationInfo
    ) -> tuple[Experiment, ...]:
        """`variants: all` is the default, unless a variant has that name."""
        if "all" in (name.lower() for name in info.data.get("variants", ())):
            return experiments
        return tuple(e.replace(variants=None) if e.variants == ("all",) else e for e in experiments)

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if clash := set(self.models) & set(NETWORKS):
            raise ValueError(f"models: {clash.pop()!r} is built in; give yours another name")
        for name in self.datasets:
            self.dataset(name)
        for number, experiment in enumerate(self.experiments):
            try:
                self.dataset(experiment.dataset)
                self.network(experiment.model)
                if experiment.scratch and not self.task_a.epochs:
                    raise ValueError("`scratch` trains for `task_a.epochs`, which is 0")
                for name in experiment.variants or ():
                    respelt(name, [*self.variants, *self.sweeps, "baseline"])
            except ValueError as error:
                raise ValueError(f"experiments.{number}: {error}") from None
        return self

    @model_validator(mode="after")
    def _replay_is_not_ignored(self) -> Self:
        starless = {e.scenario for e in self.experiments for s in e.settings if "*" not in s}
        is_set = self.replay.size and self.replay.size != Buffer().size
        if is_set and starless == {"homogeneous"} and not self.replay.homogeneous:
            raise ValueError(
                "replay: the paper's homogeneous settings have no buffer; "
                "add `homogeneous: true` to give them one, or leave `replay` out"
            )
        return self
