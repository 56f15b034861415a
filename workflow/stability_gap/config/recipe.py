"""How a network is trained. Every default is the paper's recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    TypeAdapter,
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
    Share,
    ShareOrZero,
    Unkeyed,
    Value,
    read_exponent,
    read_none,
    respelt,
)
from stability_gap.config.dataset import OneSideOrTwo

Precision = Literal["auto", "fp32", "bf16"]
METHODS = {
    "lwf": "methods.lwf.LwF",
    "ewc": "methods.ewc.EWC",
    "a-gem": "methods.a_gem.AGEM",
    "der++": "methods.der.DERPlusPlus",
    "er-ace": "methods.er_ace.ERACE",
    "shrink-and-perturb": "methods.shrink_and_perturb.ShrinkAndPerturb",
}


def _as_python(given: Any) -> Any:
    """Read `1e-3` and `None`, which YAML takes for text. `none` stays text: torch uses it."""
    if isinstance(given, dict):
        return {key: _as_python(value) for key, value in given.items()}
    if isinstance(given, list):
        return [_as_python(value) for value in given]
    return None if given == "None" else read_exponent(given)


class Plugin(Value):
    """A user's class or function: `package.module.Name` or `file.py:Name`."""

    use: str
    args: dict[str, JsonValue] = Field(default_factory=dict)
    folder: Annotated[str | None, Unkeyed] = None  # of the user's file; filled in on loading
    code: str | None = None  # digest of that file; filled in on planning

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"use": given} if isinstance(given, str) else given

    @field_validator("args", mode="before")
    @classmethod
    def _read_arguments(cls, given: Any) -> Any:
        return {} if given is None else _as_python(given)  # None: a heading with nothing under it


def _switch_or_plugin(given: Any) -> Any:
    is_path = isinstance(given, str) and bool({".", ":"} & set(given))
    if is_path or isinstance(given, dict | Plugin):
        return Plugin.model_validate(given)
    return TypeAdapter(bool).validate_python(given)


Augment = Annotated[bool | Plugin, BeforeValidator(_switch_or_plugin)]


class Statistics(Value):
    """One value for each channel. For images they are on 0..1, as torchvision has them."""

    mean: Annotated[tuple[Annotated[float, Numeric], ...], OneOrMany, Field(min_length=1)]
    std: Annotated[tuple[Positive, ...], OneOrMany]

    @model_validator(mode="after")
    def _as_many_of_each(self) -> Self:
        if len(self.mean) != len(self.std):
            raise ValueError(f"`mean` has {len(self.mean)} values, but `std` has {len(self.std)}")
        return self


def _named_or_statistics(given: Any) -> Any:
    if isinstance(given, dict | Statistics):
        return Statistics.model_validate(given)
    if given is None:  # an empty value must not pass for `none`
        raise ValueError("write fit, imagenet, none, or {mean: [...], std: [...]}")
    return respelt(str(given), ["fit", "imagenet", "none"])


Normalise = Literal["fit", "imagenet", "none"] | Statistics
InputSide = Annotated[Count, Field(le=1024)]


class NetworkPlugin(Plugin):
    fast: bool = False
    normalise: Annotated[Normalise, BeforeValidator(_named_or_statistics)] = "fit"
    input_size: Annotated[Annotated[tuple[InputSide, InputSide], OneSideOrTwo] | None, OrNone] = (
        None
    )
    weights: Annotated[str | None, OrNone, Unkeyed] = None
    weights_digest: str | None = None  # of that file; filled in on planning


class SchedulePlugin(Plugin):
    every: Literal["iteration", "epoch"] = "iteration"


class MethodPlugin(Plugin):
    """A user's `Method`, or one of `METHODS` by its name."""

    @field_validator("use")
    @classmethod
    def _built_in_name(cls, use: str) -> str:
        if use.lower() == "der":  # which differs from `der++` only in its punctuation
            raise ValueError("for DER, write {use: der++, args: {beta: 0}}")
        if "." in use or ":" in use:
            return use
        return "der++" if use.lower() == "derpp" else respelt(use, list(METHODS))

    @property
    def imported(self) -> Plugin:
        """Itself, or for a built-in method the plugin with its import path."""
        if self.use not in METHODS:
            return self
        return Plugin(use=f"stability_gap.{METHODS[self.use]}", args=self.args)


class Group(Value):
    """The optimiser's settings for one part of the network, where they are not the recipe's."""

    lr: Positive | None = None
    weight_decay: Annotated[float, Numeric, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if self.lr is None and self.weight_decay is None:
            raise ValueError("give it an `lr` or a `weight_decay`")
        return self


Parts = Annotated[
    tuple[str, ...],
    OneOrMany,
    BeforeValidator(lambda given: () if read_none(given) is None else given),
    AfterValidator(lambda parts: tuple(sorted(set(parts)))),
]


class Recipe(Value):
    lr: Positive = 0.01
    momentum: ShareOrZero = 0.9
    weight_decay: Annotated[float, Numeric, Field(ge=0)] = 0.0
    batch_size: Annotated[Count, Field(ge=2)] = 64
    optimizer: Annotated[Plugin | None, OrNone] = None
    schedule: Annotated[SchedulePlugin | None, OrNone] = None
    warmup: CountOrZero = 0
    anneal: CountOrZero = 0  # the iteration at which a linear fall of the rate reaches 0
    clip: Annotated[Positive | None, OrNone] = None
    freeze: Parts = ()
    train_only: Parts = ()
    groups: Annotated[dict[str, Group], BeforeValidator(lambda given: read_none(given) or {})] = (
        Field(default_factory=dict)
    )

    @property
    def parts(self) -> tuple[object, ...] | None:
        """How it divides the network, if it does."""
        parts = (self.freeze, self.train_only, self.groups)
        return parts if any(parts) else None

    @model_validator(mode="after")
    def _one_way_to_set_the_rate(self) -> Self:
        if self.warmup and self.schedule:
            raise ValueError("`warmup` and `schedule` both set the rate; warm up in the schedule")
        if self.anneal and self.schedule:
            raise ValueError("`anneal` and `schedule` both set the rate; anneal in the schedule")
        if 0 < self.anneal <= self.warmup:
            raise ValueError(f"`anneal` must end after `warmup`, which is {self.warmup}")
        return self


class Switch(Value):
    """Options that apply only to a task that follows another."""

    keep_momentum: bool = False
    freeze_batch_norm: bool = False
    ema: Annotated[Share | None, OrNone] = None
    mix_in: CountOrZero = 0
    method: Annotated[MethodPlugin | None, OrNone] = None


class Replay(Value):
    size: Count = 1000
    share: Share = 0.5
