"""Where a path in a study file leads."""

import os
from collections.abc import Sequence
from pathlib import Path

from stability_gap.errors import UserError


def find_path(name: str, files: Sequence[Path]) -> Path | None:
    """Look for `name` here and beside the study's `files`, and give it as seen from here."""
    path, folders = at_home(name), [Path.cwd(), *(file.absolute().parent for file in files)]
    found = {place.resolve(): place for place in (f / path for f in folders) if place.exists()}
    if len(found) > 1:
        raise UserError(f"{name} could be {' or '.join(map(str, found))}; give its full path")
    return next(
        (p if path.is_absolute() else Path(os.path.relpath(p)) for p in found.values()), None
    )


def at_home(name: str) -> Path:
    try:
        return Path(name).expanduser()
    except RuntimeError:
        raise UserError(f"{name}: there is no such user; your own home folder is ~/") from None
