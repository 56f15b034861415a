"""Curves for TensorBoard."""

import math
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

EVENTS = "events.out.tfevents.*"
NOT_CURVES = ("iteration", "partial", "scheduled", "worst_example")


class Board:
    """One run's event file. The scores of a part are biased, so they go under `partial/`."""

    def __init__(self, folder: Path, rows: Iterable[Mapping[str, float]]) -> None:
        """`rows`, the curve so far, replace what the folder had."""
        for earlier in folder.glob(EVENTS):
            earlier.unlink()
        self._writer = EventFileWriter(str(folder), flush_secs=2)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        values = [
            Summary.Value(tag=_tag(name, row), simple_value=value)
            for name, value in row.items()
            if name not in NOT_CURVES and math.isfinite(value)
        ]
        step = int(row["iteration"])
        self._writer.add_event(
            Event(wall_time=time.time(), step=step, summary=Summary(value=values))
        )

    def close(self) -> None:
        self._writer.close()


def _tag(name: str, row: Mapping[str, float]) -> str:
    biased = row.get("partial") and name not in ("scored_images", "train_loss")
    return f"partial/{name}" if biased else name
