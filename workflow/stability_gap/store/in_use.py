"""Which stages are in use. Clones may share a store, so each study leaves a claim there."""

import uuid
from collections.abc import Iterable
from pathlib import Path

from stability_gap.planning.specs import key_of
from stability_gap.store.files import read_json, write_json

CLONE = ".clone.json"  # in results/. It tells a clone from a later one at the same path.


def claim(store: Path, results: Path, folders: Iterable[str], *, only: bool = False) -> None:
    """Add `folders` to a study's claim. With `only`, they replace those that it had before."""
    results.mkdir(parents=True, exist_ok=True)
    if not (results.parent / CLONE).exists():
        write_json(results.parent / CLONE, uuid.uuid4().hex)
    owner = {"results": str(results.resolve()), "clone": read_json(results.parent / CLONE)}
    file = store / "claims" / f"{key_of(owner)}.json"
    before = read_json(file) if file.exists() else {}
    stages = sorted({*folders, *(() if only else before.get("stages", ()))})
    if (note := owner | {"stages": stages, "earlier": sorted(_named_under(results))}) != before:
        write_json(file, note)


def claimed(store: Path) -> tuple[set[str], list[Path]]:
    """The stages in use, and the claim files of clones that are not where they were."""
    folders, unseen = _named_under(Path("results")), []
    for file in sorted(store.glob("claims/[!.]*.json")):
        note = read_json(file)
        results = Path(note["results"])
        clone = results.parent / CLONE
        folders |= _named_under(results.parent)
        if not clone.exists() or read_json(clone) != note.get("clone"):  # it may only have moved
            unseen.append(file)
            folders.update(note["stages"], note["earlier"])
        elif results.exists():
            folders.update(note["stages"])
    return folders, unseen


def _named_under(root: Path) -> set[str]:
    """Another tool may write a file of that name too, which then lists no stages."""
    found = map(read_json, root.glob("**/provenance.json"))
    return {name for one in found if isinstance(one, dict) for name in one.get("stages", ())}
