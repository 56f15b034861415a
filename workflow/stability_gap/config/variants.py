"""Variants and sweeps: named changes to a study's training, with lists expanded to grids."""

import math
import re
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pydantic import ValidationError

from stability_gap.config.base import suggestion
from stability_gap.config.study import Study, TaskA, TaskB, Training
from stability_gap.errors import UserError, user_error

REFERENCES = ["control", "scratch"]
RESERVED = ("baseline", *REFERENCES)
MAX_GRID = 1000
_SECTIONS = ("task_a", "task_b", "replay")
_BARE_KEYS = [*TaskB.model_fields, *Training.model_fields, "reference", "best_of"]
_NEEDS_NEW_TASK = {  # the keys that a reference does not use
    "scratch": r"replay|task_b(?!\.ema$)",
    "control": r"replay|task_b\.(method|mix_in)",
}


@dataclass(frozen=True)
class Variant:
    name: str
    family: str  # the entry of `variants` or `sweeps` that it comes from
    training: Training
    reference: str | None = None  # one of `REFERENCES`, if it is there to hold remedies against
    changes: dict[str, Any] = field(default_factory=dict)  # by full key, with no list left


def variants(study: Study) -> list[Variant]:
    """The baseline, then every variant."""
    baseline = study.model_dump(include=set(Training.model_fields))
    found = [Variant("baseline", "baseline", Training(**baseline))]
    for family, changes in study.variants.items():
        found += _grid(baseline, family, changes, f"variants.{family}")
    for key, values in study.sweeps.items():
        found += _grid(baseline, key, {key: values}, f"sweeps.{key}")
    names = [variant.name for variant in found[1:]]
    for name in names:
        if name.split(" (")[0] in RESERVED or names.count(name) > 1:
            raise UserError(f"variants: the name {name!r} is taken")
    return found


def _grid(base: dict[str, Any], family: str, changes: dict[str, Any], where: str) -> list[Variant]:
    reference = changes.get("reference")
    if "reference" in changes and reference not in REFERENCES:
        raise UserError(f"{where}.reference: {suggestion(str(reference), REFERENCES)}")
    pairs = _flatten({key: value for key, value in changes.items() if key != "reference"})
    flat, keys = dict(pairs), _full_keys(pairs, reference, where)
    if any(key.startswith("replay.") for key in flat):  # it asks for a buffer, in any scenario
        base = _replace(base, ["replay", "homogeneous"], True)
    swept = {key: values for key, values in flat.items() if isinstance(values, list)}
    if not 0 < math.prod(map(len, swept.values())) <= MAX_GRID:
        raise UserError(f"{where}: the lists must give between 1 and {MAX_GRID} combinations")
    found = []
    for values in product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        changed = base
        own = {keys[key]: value for key, value in (flat | chosen).items()}
        # `method` comes before `method.args.weight`, which it would otherwise overwrite.
        for key in sorted(own, key=lambda key: key.count(".")):
            changed = _replace(changed, key.split("."), own[key])
        try:
            training = Training(**changed)
        except ValidationError as error:
            raise user_error(error, where) from None
        label = ", ".join(f"{key}={_format(value)}" for key, value in chosen.items())
        name = label if [family] == list(swept) else f"{family} ({label})" if label else family
        found.append(Variant(name, family, training, reference, own))
    return found


def by_full_key(changes: dict[str, Any], reference: str | None, where: str) -> dict[str, Any]:
    """`lr: ...` and `task_b: {lr: ...}` as `task_b.lr: ...`."""
    pairs = _flatten(changes)
    keys = _full_keys(pairs, reference, where)
    return {keys[key]: value for key, value in pairs}


def _flatten(changes: dict[str, Any]) -> list[tuple[str, Any]]:
    """`task_a: {lr: ...}` as `task_a.lr: ...`."""
    flat: list[tuple[str, Any]] = []
    for key, value in changes.items():
        if key in _SECTIONS and isinstance(value, dict):
            flat += [(f"{key}.{inner}", setting) for inner, setting in value.items()]
        else:
            flat.append((key, value))
    return flat


def _full_keys(pairs: list[tuple[str, Any]], reference: str | None, where: str) -> dict[str, str]:
    full = [_full_key(key, reference, where) for key, _ in pairs]
    if repeated := [key for key in full if full.count(key) > 1]:
        raise UserError(f"{where}: {repeated[0]!r} is set twice")
    return {key: name for (key, _), name in zip(pairs, full, strict=True)}


def _full_key(key: str, reference: str | None, where: str) -> str:
    """A bare key is task B's, unless the study has one of that name. From scratch, task A's."""
    first = key.partition(".")[0]
    if first in Training.model_fields:
        full = key
    elif reference == "scratch" and first in TaskA.model_fields:
        full = f"task_a.{key}"
    elif first in TaskB.model_fields:
        full = f"task_b.{key}"
    else:
        raise UserError(f"{where}: a variant cannot change {key!r}; {suggestion(key, _BARE_KEYS)}")
    if reference and re.match(_NEEDS_NEW_TASK[reference], full):
        raise UserError(f"{where}: {key!r} has no effect with `reference: {reference}`")
    return full


def _replace(tree: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    tree = {"use": tree} if isinstance(tree, str) else tree if isinstance(tree, dict) else {}
    return tree | {path[0]: _replace(tree.get(path[0]), path[1:], value)}


def _format(value: Any) -> str:
    """One spelling for one value, whether it was typed 1e-3 or 0.001."""
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    if isinstance(value, dict):
        return " ".join(f"{key}:{_format(inner)}" for key, inner in value.items())
    try:
        return f"{float(value):.12g}"
    except (TypeError, ValueError):
        return str(value)
