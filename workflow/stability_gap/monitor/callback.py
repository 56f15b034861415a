"""What the callbacks of Lightning and of Hugging Face share."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from torch import nn

from stability_gap.analysis.metrics import Gap
from stability_gap.monitor.monitor import Monitor


class MonitorCallback:
    """The arguments are those of `Monitor`, without the model.

    A checkpoint holds the run's iteration under its labels. So a training that resumes goes on
    with its run, and one that starts from an earlier task's checkpoint is a switch.
    """

    def __init__(self, test: Any, folder: str | os.PathLike[str], **options: Any) -> None:
        self._test, self._folder, self._options = test, folder, options
        given = inspect.signature(Monitor).bind(None, test, folder, **options)
        given.apply_defaults()
        self._key = "GapCallback {variant} seed{seed} task{task}".format_map(given.arguments)
        self._monitor: Monitor | None = None
        self.gap: Gap | None = None

    def _begin(self, model: nn.Module, saved: Mapping[str, Any]) -> None:
        resume_at = saved.get(self._key, {}).get("iteration", 0)
        options = {"resume_at": resume_at} | self._options
        self._monitor = Monitor(model, self._test, self._folder, **options)
        self._monitor.switch()

    def _to_save(self) -> dict[str, Any]:
        return {self._key: {"iteration": self._monitor.iteration}} if self._monitor else {}

    def _step(self) -> None:
        assert self._monitor
        self._monitor.step()

    def _close(self) -> None:
        assert self._monitor
        self.gap = self._monitor.close()
