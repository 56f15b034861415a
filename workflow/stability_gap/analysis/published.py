"""A published study, and how further runs join it, perhaps from another machine.

Runs of one panel and seed are paired through their task A, so they are taken from one side
together, unless both sides have the same baseline.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stability_gap.analysis.tables import RECORDED, read_table, select, stacked
from stability_gap.config.study import Study, Training
from stability_gap.errors import UserError
from stability_gap.planning.series import LABELS, PANEL, ROW, control_names
from stability_gap.store.files import damaged, read_json, require_format

PAIRED = [*PANEL, "seed"]
SEQUENCE = [*LABELS, "seed"]
# What decides the numbers that runs record, besides the data.
SETTINGS: dict[str, Any] = dict.fromkeys(Training.model_fields, True)
SETTINGS |= dict.fromkeys(["variants", "validation", "interpolation", "probe", "diagnostics"], True)
SETTINGS |= {"metrics": {"trough_window"}}
Labels = tuple[Any, ...]


@dataclass(frozen=True)
class Recording:
    """What some runs recorded, and where that came from."""

    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        provenance = read_json(folder / "provenance.json")
        # Release 0.1 had none of these.
        provenance = {"missing": [], "notes": [], "scratch": [], "digests": {}} | provenance
        require_format(provenance["format"], folder / "provenance.json")
        if files := damaged(folder / "tables", provenance):
            raise UserError(f"{folder / 'tables' / files[0]} is damaged; restore it from git")
        tables = {}
        for name in RECORDED:
            file = folder / "tables" / f"{name}.csv"
            needed = file.exists() or name in ("gap", "curves")
            tables[name] = stacked(
                name, [read_table(file).drop(columns="format")] if needed else []
            )
        gap, runs = tables["gap"], provenance["runs"]
        if gap["control"].isna().any():  # release 0.1 had no such column
            names = dict(zip((_key(run, ROW) for run in runs), control_names(runs), strict=True))
            gap["control"] = [names.get(_key(r, ROW), r["variant"]) for r in gap.to_dict("records")]
        return cls(tables, provenance)

    def contents(self) -> dict[Labels, set[tuple[str, str]]]:
        """For each panel and seed: the tables that have rows of it, and of which variants."""
        found = defaultdict(set)
        for name, table in self.tables.items():
            for row in table[SEQUENCE].drop_duplicates().to_dict("records"):
                if name != "tasks":  # which repeats `curves` where a study is homogeneous
                    found[_key(row, PAIRED)].add((name, row["variant"]))
        return found

    def baseline(self, paired: Labels) -> pd.DataFrame:
        labels = dict(zip(PAIRED, paired, strict=True))
        return select(self.tables["curves"], **labels, variant="baseline")[
            ["test_acc", "test_loss"]
        ]


def merged(published: Recording, new: Recording) -> Recording:
    """Every published run stays, unless `new` has the same one again."""
    old_contents, new_contents = published.contents(), new.contents()
    keep: set[tuple[str, Labels, str]] = set()
    take: set[tuple[str, Labels, str]] = set()
    for paired in dict.fromkeys([*old_contents, *new_contents]):
        old, fresh = old_contents.get(paired, set()), new_contents.get(paired, set())
        if fresh and old - fresh and not _same(published.baseline(paired), new.baseline(paired)):
            if fresh - old:
                print(
                    f"note: new runs of {', '.join(map(str, paired[:-1]))}, seed {paired[-1]} are "
                    "left out, since the published ones start from another training of task A. "
                    "Run those here too, to replace them all"
                )
            fresh = set()
        keep |= {(table, paired, variant) for table, variant in old - fresh}
        take |= {(table, paired, variant) for table, variant in fresh}
    if not keep:
        return Recording(new.tables, new.provenance | {"missing": _missing(new, published, new)})
    _require_same_settings(published.provenance, new.provenance)
    parts = [_part(published, keep), _part(new, take)]
    _require_same_lengths(*parts)
    first, second = (part.provenance for part in parts)
    # Whichever side a run comes from, it keeps its place, so a baseline stays before its variants.
    places: dict[Labels, int] = {}
    for row in (r for side in (published, new) for r in side.tables["gap"].to_dict("records")):
        places.setdefault(_key(row, ROW), len(places))

    def place(row: Mapping[Any, Any]) -> int:
        return places[_key(row, ROW)]

    series = first["series"] + second["series"]
    provenance = second | {
        "runs": sorted(first["runs"] + second["runs"], key=place),
        "scratch": first["scratch"] + second["scratch"],
        "series": sorted(series, key=lambda one: place(one | {"seed": one["seeds"][0], "task": 2})),
    }
    provenance |= {key: first[key] | second[key] for key in ("data", "digests", "stages")}
    provenance["notes"] = list(dict.fromkeys(first["notes"] + second["notes"]))
    provenance["config"] = second["config"] | {
        key: first["config"][key] | second["config"][key]
        for key in ("datasets", "models", "variants", "sweeps")
    }
    tables = {name: stacked(name, [part.tables[name] for part in parts]) for name in RECORDED}
    tables["gap"] = pd.DataFrame(sorted(tables["gap"].to_dict("records"), key=place))
    missing = _missing(Recording(tables, provenance), published, new)
    return Recording(tables, provenance | {"missing": missing})


def _key(row: Mapping[Any, Any], columns: list[str]) -> Labels:
    return tuple(row[column] for column in columns)


def _same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Up to the seven digits that a table keeps."""
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-6, atol=0)


def _part(recording: Recording, wanted: set[tuple[str, Labels, str]]) -> Recording:
    def has(table: str, row: Mapping[Any, Any]) -> bool:
        table = "curves" if table == "tasks" else table
        return (table, _key(row, PAIRED), row["variant"]) in wanted

    tables = {
        name: table.loc[[has(name, row) for row in table[SEQUENCE].to_dict("records")]]
        for name, table in recording.tables.items()
    }
    series = [
        one | {"seeds": seeds}
        for one in recording.provenance["series"]
        if (seeds := [seed for seed in one["seeds"] if has("gap", one | {"seed": seed})])
    ]
    runs = [run for run in recording.provenance["runs"] if has("gap", run)]
    # A stage may have been trained on both sides. The entry that stays is that of the kept runs.
    parts = ("stage", "parent", "control")
    dropped = {run[part] for run in recording.provenance["runs"] for part in parts}
    dropped -= {run[part] for run in runs for part in parts}
    stages = {k: v for k, v in recording.provenance["stages"].items() if k not in dropped}
    scratch = [run for run in recording.provenance["scratch"] if has("task_a", run)]
    changes = {"series": series, "runs": runs, "scratch": scratch, "stages": stages if runs else {}}
    return Recording(tables, recording.provenance | changes)


def _missing(result: Recording, *sides: Recording) -> list[dict[str, Any]]:
    """The runs that either side's study asks for, and that `result` lacks."""
    asked = {
        _key(run, ROW): None
        for side in sides
        for run in side.provenance["missing"] + side.provenance["runs"]
    }
    present = {_key(run, ROW) for run in result.provenance["runs"]}
    return [dict(zip(ROW, run, strict=True)) for run in asked if run not in present]


def _require_same_lengths(published: Recording, new: Recording) -> None:
    """An experiment may have its own `iterations`, and a mean has one horizon."""

    def lengths(side: Recording) -> dict[Any, Any]:
        return side.tables["curves"].groupby(LABELS)["iteration"].max().to_dict()

    old, fresh = lengths(published), lengths(new)
    for labels in old.keys() & fresh.keys():
        if old[labels] != fresh[labels]:
            raise UserError(
                f"the published runs of {', '.join(labels)} have {old[labels]} iterations, and "
                f"this study's have {fresh[labels]}; give this study another name"
            )


def _require_same_settings(published: dict[str, Any], new: dict[str, Any]) -> None:
    def settings(provenance: dict[str, Any]) -> dict[str, Any]:
        study = Study(**provenance["config"])
        data = {name: entry["fingerprint"] for name, entry in provenance["data"].items()}
        options = {"pad", "flip", "validation"}  # the others decide the fingerprint
        datasets = {name: study.dataset(name)[1].model_dump(include=options) for name in data}
        config = study.model_dump(mode="json", include=SETTINGS)
        return config | {"data": data, "datasets": datasets, "digests": provenance["digests"]}

    old = settings(published)
    if "path_points" not in published["config"]["interpolation"]:  # release 0.1 had no paths
        del old["interpolation"]["path_points"]
    for where, before, after in _differences(old, settings(new), ""):
        raise UserError(
            f"the published runs have {where} = {before!r}, and this study has {after!r}; "
            "give this study another name, or delete the published folder to replace it"
        )


def _differences(old: Any, new: Any, where: str) -> Iterator[tuple[str, Any, Any]]:
    """One side may name a data set, network or variant that the other does not."""
    named = where in ("", "data", "datasets", "digests", "models", "variants", "interpolation")
    if isinstance(old, dict) and isinstance(new, dict) and (named or old.keys() == new.keys()):
        for key in (key for key in old if key in new):
            yield from _differences(old[key], new[key], f"{where}.{key}".lstrip("."))
    elif old != new:
        yield where, old, new
