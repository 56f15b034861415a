"""A stage's evaluator: every task so far, on the test and validation splits, in one pass."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch import nn

from stability_gap.data.stream import on_device
from stability_gap.data.tasks import TaskData, joined
from stability_gap.engine.evaluator import Evaluator
from stability_gap.engine.hardware import Hardware
from stability_gap.engine.watch import Floats, Indices, Watch, first_part
from stability_gap.planning.specs import Task


class Scorer:
    """Scores `model` on the given `splits`, or else on all that the stage has."""

    def __init__(
        self,
        model: nn.Module,
        data: TaskData,
        hardware: Hardware,
        splits: Sequence[str] = (),
        *,
        fast: bool = True,
    ) -> None:
        stage = data.stage
        self._splits = splits or data.splits
        # Tasks that differ only in their training samples share their test images.
        self._tasks = [Task(classes=task.classes, rotation=task.rotation) for task in stage.tasks]
        self._earlier = stage.task - 1 or len(stage.tasks)  # task A has none, so all count
        self._groups = list(
            dict.fromkeys((t, split) for split in self._splits for t in self._tasks)
        )
        parts = [data.images(*group) for group in self._groups]
        self._sizes = [len(part.labels) for part in parts]
        self.evaluate = Evaluator(
            model,
            *on_device(joined(parts), hardware.device),
            hardware,
            group_sizes=self._sizes,
            fast=fast and stage.network.fast,
        )

    def named(self, scores: list[list[float]]) -> dict[str, float]:
        """An evaluation as columns. `test_acc` is the mean over the earlier tasks."""
        score_of = dict(zip(self._groups, scores, strict=True))
        row = {}
        for split in self._splits:
            earlier = [score_of[task, split] for task in self._tasks[: self._earlier]]
            row[f"{split}_acc"], row[f"{split}_loss"] = map(fmean, zip(*earlier, strict=True))
        for split in self._splits:
            for number, task in enumerate(self._tasks, 1):
                row[_column(split, number)] = score_of[task, split][0]
        return row

    def blank(self) -> dict[str, float]:
        """Every column, with no value."""
        return self.named([[math.nan, math.nan]] * len(self._groups))

    def __call__(self) -> dict[str, float]:
        """Evaluate, and wait for the result."""
        return self.named(self.evaluate.read())

    @property
    def images(self) -> int:
        """How many a whole evaluation scores."""
        return sum(self._sizes)

    def watch(self, seed: int) -> Watch:
        """For each accuracy whose lowest point is reported: the earlier tasks', and their mean."""
        weights: dict[str, Floats] = {}
        for split in self._splits:
            earlier = [self._groups.index((task, split)) for task in self._tasks[: self._earlier]]
            shares = np.eye(len(self._groups))[earlier] / self._sizes
            weights[f"{split}_acc"] = shares.mean(axis=0).repeat(self._sizes)
            if len(set(earlier)) > 1:
                for number, own in enumerate(shares, 1):
                    weights[_column(split, number)] = own.repeat(self._sizes)
        order = np.random.default_rng(seed).permutation(self.images)
        return Watch(weights, order, first_part(self.evaluate.hardware.device.type))

    def watched(self, watch: Watch) -> tuple[dict[str, float], int]:
        """The columns, over as many images as `watch` needs, and that number of images."""
        evaluate, scores = self.evaluate, np.zeros((self.images, 2))
        scored = np.zeros(self.images, bool)
        with evaluate.each() as each:

            def score(indices: Indices) -> Floats:
                chosen = torch.from_numpy(indices).to(evaluate.labels.device)
                scores[indices] = each(evaluate.images[chosen], evaluate.labels[chosen]).numpy()
                scored[indices] = True
                return np.asarray(scores[indices, 0])

            watch.look(score)
        edges = np.cumsum(self._sizes)[:-1]
        means = [
            group[taken].mean(axis=0).tolist() if taken.any() else [math.nan, math.nan]
            for group, taken in zip(np.split(scores, edges), np.split(scored, edges), strict=True)
        ]
        return self.named(means), int(scored.sum())


def _column(split: str, task: int) -> str:
    """Of one task's own accuracy."""
    return f"acc_{task}" if split == "test" else f"{split}_acc_{task}"
