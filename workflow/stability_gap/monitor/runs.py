"""One monitored run on disk: `runs/<name>/run.json`, and a `curve.csv` with a line a score."""

import csv
import fcntl
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stability_gap.analysis.metrics import Gap, gap_of
from stability_gap.config.study import Metrics
from stability_gap.monitor.rows import Row, read_rows
from stability_gap.store.files import CURVE, atomic, require_format, write_json

RUN = "run.json"
REPLACED = "replaced.csv"  # the rows beyond a checkpoint from which the run was resumed
COLUMNS = ["iteration", "test_acc", "test_loss", "scored_images", "partial", "scheduled"]
COLUMNS += ["worst_example"]  # which a resumed watch needs


class Recorder:
    """Writes a run. It holds none of the curve, so its memory is flat in the number of steps."""

    def __init__(
        self, folder: Path, about: dict[str, Any], rows: Sequence[Row], replaced: Sequence[Row]
    ) -> None:
        """`rows` become the curve so far."""
        self.folder, self.about = folder, about
        self._lock = (folder / "lock").open("a")
        try:
            # Unlike flock, it ends with this process even if a loader's workers live on.
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise FileExistsError(f"another process is still recording {folder}") from None
        if replaced:
            _append(folder / REPLACED, replaced)
        with atomic(folder / CURVE) as scratch:
            scratch.unlink(missing_ok=True)  # left by a killed process of the same number
            _append(scratch, rows)
        self.update(status="unfinished")

    def update(self, **changes: object) -> None:
        self.about.update(changes)
        write_json(self.folder / RUN, self.about)

    def add(self, row: Row) -> None:
        _append(self.folder / CURVE, [row])

    def close(self) -> None:
        self._lock.close()


def _append(path: Path, rows: Sequence[Row]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, restval="nan", lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(rows)


@dataclass(frozen=True)
class Run:
    folder: Path
    about: dict[str, Any]  # its labels, options, status and provenance
    rows: list[Row]

    @classmethod
    def read(cls, folder: Path) -> "Run":
        about = json.loads((folder / RUN).read_bytes())
        require_format(about["format"], folder / RUN)
        return cls(folder, about, read_rows(folder / CURVE))

    @property
    def metrics(self) -> Metrics:
        return Metrics(**self.about["metrics"])

    @property
    def horizon(self) -> int:
        return int(self.rows[-1]["iteration"])

    @property
    def window(self) -> int:
        """By default all of the run, since nothing is known of what may delay its dip."""
        return int(min(self.about["metrics"].get("trough_window", self.horizon), self.horizon))

    def gap(self, window: int | None = None) -> Gap:
        """With no `window`, the trough is looked for in the run's own."""
        whole = [row for row in self.rows if not row["partial"]]
        at, score, scheduled = (
            np.array([row[name] for row in whole])
            for name in ("iteration", "test_acc", "scheduled")
        )
        options = self.metrics.model_copy(
            update={"trough_window": self.window if window is None else window}
        )
        return gap_of(
            at, score, options, scheduled, higher_is_better=self.about["higher_is_better"]
        )
