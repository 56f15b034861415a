"""Add a study's finished runs to `results/published/`, which git keeps."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from stability_gap.analysis.derive import derived
from stability_gap.analysis.published import Recording, merged
from stability_gap.analysis.tables import flag, write_tables
from stability_gap.config.study import Study
from stability_gap.errors import UserError
from stability_gap.planning.plan import Plan
from stability_gap.planning.series import Series, table_files
from stability_gap.plots.catalogue import catalogue
from stability_gap.plots.draw import draw
from stability_gap.plots.results import Results
from stability_gap.store.collect import Collector, finished_runs
from stability_gap.store.files import sizes, write_json
from stability_gap.store.provenance import provenance

LIMIT = 10_000_000  # bytes
PARTS_EVERY = 10  # iterations between the scores of a part of the test set that are published


def main(study: dict[str, Any], folder: str) -> None:
    plan = Plan(Study(**study))
    target = Path(folder).parent / "published" / Path(folder).name
    collector = Collector(plan, finished_runs(plan))
    recording = Recording(_thinned(collector.tables()), provenance() | collector.sources())
    earlier: list[str] = []
    if (target / "provenance.json").exists():
        published = Recording.read(target)
        recording, earlier = merged(published, recording), _files(published)
    runs, missing = recording.provenance["runs"], recording.provenance["missing"]
    if not runs:
        raise UserError(f"no run of {plan.study.study} has finished yet")

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        _write(recording, Path(scratch))
        files = _files(recording)
        size = sum(Path(scratch, file).stat().st_size for file in files)
        if size > LIMIT:
            raise UserError(
                f"{target} would hold {size / 1e6:.1f} MB; the limit is {LIMIT / 1e6:g} MB"
            )
        for file in files:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, file).replace(target / file)
    for file in set(earlier) - set(files):
        (target / file).unlink(missing_ok=True)
    print(f"published {len(runs)} runs in {target} ({size / 1e6:.1f} MB)")
    if missing:
        print(f"note: {len(missing)} runs are missing, which its provenance.json lists")


def _thinned(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Scores of a part enter no metric, and would be most of a watched study's bytes."""
    curves = tables["curves"]
    spare = flag(curves, "partial", absent=False) & (curves["iteration"] % PARTS_EVERY > 0)
    return tables | {"curves": curves[~spare]}


def _write(recording: Recording, folder: Path) -> None:
    series = [Series(**one) for one in recording.provenance["series"]]
    write_tables(folder, derived(recording.tables, recording.provenance), series)
    written = sizes(folder / "tables", table_files(series))
    write_json(folder / "provenance.json", recording.provenance | {"sizes": written})
    results = Results(folder)
    for figure in catalogue(results.series).values():
        draw(figure, results)


def _files(recording: Recording) -> list[str]:
    """What publishing makes. Any other file in that folder is the user's."""
    series = [Series(**one) for one in recording.provenance["series"]]
    figures = [f"figures/{name}.{kind}" for name in catalogue(series) for kind in ("png", "pdf")]
    return [*(f"tables/{file}" for file in table_files(series)), *figures, "provenance.json"]
