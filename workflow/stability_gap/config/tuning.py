"""`best_of`: a variant that takes its values from what another study chose on validation."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stability_gap.config.base import suggestion
from stability_gap.config.paths import find_path
from stability_gap.config.setting import count_tasks
from stability_gap.config.study import Study
from stability_gap.config.variants import Variant, by_full_key, variants
from stability_gap.errors import UserError
from stability_gap.store.files import damaged, read_json, require_format


def with_tuned_values(study: Study, files: Sequence[Path]) -> Study:
    """`study` with each `best_of` spelled out. A variant's own keys go before the tuned ones."""
    asking = {name: changes for name, changes in study.variants.items() if "best_of" in changes}
    if not asking:
        return study
    chosen = _chosen(_results(study, files))
    spelled_out: dict[str, Any] = dict(study.variants)
    for name, changes in asking.items():
        family, where = str(changes["best_of"]), f"variants.{name}"
        if family not in chosen:
            advice = suggestion(family, list(chosen))
            raise UserError(f"{where}: {study.tuning} chose no {family!r}; {advice}")
        if len(chosen[family]) > 1:
            raise UserError(
                f"{where}: the experiments of {study.tuning} chose both "
                f"{' and '.join(best.name for best in chosen[family][:2])}; tune on one experiment"
            )
        (best,) = chosen[family]
        own = {key: value for key, value in changes.items() if key != "best_of"}
        reference: Any = own.pop("reference", best.reference)
        own = by_full_key(own, reference, where)
        tuned = {  # a list that is a value must not become a sweep
            _key_for(reference, key): [value] if isinstance(value, list) else value
            for key, value in best.changes.items()
        }
        spelled_out[name] = {
            key: value
            for key, value in by_full_key(tuned, reference, where).items()
            if not any(key.startswith(f"{replaced}.") for replaced in own)
        } | own
        if reference:
            spelled_out[name]["reference"] = reference
    return study.model_copy(update={"variants": spelled_out})


def _key_for(reference: str | None, key: str) -> str:
    """Training from scratch takes a remedy's recipe for task B as its own."""
    return key.removeprefix("task_b.") if reference == "scratch" else key


def _results(study: Study, files: Sequence[Path]) -> Path:
    if not study.tuning:
        raise UserError("`best_of` needs `tuning`: the results of a study with a validation split")
    table = find_path(f"{study.tuning}/tables/variants.csv", files)
    if not table:
        raise UserError(f"tuning: {study.tuning} has no tables/variants.csv; run that study first")
    return table.parents[1]


def _chosen(results: Path) -> dict[str, list[Variant]]:
    """For each family, the members that some experiment chose at its last task."""
    provenance = read_json(results / "provenance.json")
    require_format(provenance["format"], results / "provenance.json")
    if damaged(results / "tables", provenance) or provenance.get("missing"):
        raise UserError(f"tuning: the tables of {results} are not whole; finish that study first")
    with (results / "tables/variants.csv").open(encoding="utf-8", newline="") as table:
        rows = [row for row in csv.DictReader(table) if row.get("chosen") == "True"]
    names = {row["variant"] for row in rows if int(row["task"]) == count_tasks(row["setting"])}
    if not names:
        raise UserError(f"tuning: {results} chose nothing, since it has no validation split")
    chosen: dict[str, list[Variant]] = {}
    for variant in variants(Study(**provenance["config"])):
        if variant.name in names:
            chosen.setdefault(variant.family, []).append(variant)
    return chosen
