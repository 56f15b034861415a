"""The monitor as a plugin of Avalanche."""

import os
from typing import Any

from avalanche.benchmarks.utils import concat_datasets
from avalanche.core import SupervisedPlugin
from avalanche.models import MultiTaskModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from stability_gap.analysis.metrics import Gap
from stability_gap.monitor.monitor import Monitor
from stability_gap.monitor.scores import right_answers


class GapPlugin(SupervisedPlugin):  # type: ignore[misc]
    """Records each experience after the first, on the test data of those before it.

    The other arguments are those of `Monitor`. `gaps` has a `Gap` for each task, from 2 on.
    Avalanche saves between experiences, so one that was cut off starts again from its switch.
    """

    def __init__(self, test_stream: Any, folder: str | os.PathLike[str], **options: Any) -> None:
        super().__init__()
        self._stream, self._folder, self._options = test_stream, folder, options
        self._monitor: Monitor | None = None
        self.gaps: dict[int, Gap] = {}

    def before_training_exp(self, strategy: Any, *_: Any, **__: Any) -> None:
        self._task = strategy.clock.train_exp_counter + 1
        if self._task > 1:
            earlier = list(self._stream)[: self._task - 1]  # or the one that all tasks share
            test = concat_datasets([experience.dataset.eval() for experience in earlier])
            loader = DataLoader(test, strategy.eval_mb_size, collate_fn=test.collate_fn)
            heads = {"score": accuracy} if isinstance(strategy.model, MultiTaskModule) else {}
            options: dict[str, Any] = heads | self._options | {"task": self._task, "resume_at": 0}
            self._monitor = Monitor(strategy.model, loader, self._folder, **options)
            self._monitor.switch()

    def after_training_iteration(self, *_: Any, **__: Any) -> None:
        if self._monitor:
            self._monitor.step()

    def after_training_exp(self, *_: Any, **__: Any) -> None:
        if self._monitor:
            self.gaps[self._task], self._monitor = self._monitor.close(), None


def accuracy(model: nn.Module, batch: list[Tensor]) -> Tensor:
    return right_answers(model(batch[0], batch[-1]), batch[1])
