"""One piece of work that every contender does: the same network, data, batches and evaluations."""

from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import Tensor

from stability_gap.config.base import Value
from stability_gap.config.study import Study
from stability_gap.data.stream import on_device
from stability_gap.engine.trainer import Trainer
from stability_gap.jobs.run_stage import run_stage
from stability_gap.planning.plan import Plan
from stability_gap.planning.runtime import Runtime
from stability_gap.planning.specs import Data, Length, Split, Stage


class Case(Value):
    model: str = "resnet18"
    width: int = 16  # of a built-in network
    stem_stride: int = 1
    iterations: int  # that are timed
    test_images: int = 0  # scored after every iteration; none is task-A training
    precision: Literal["auto", "fp32"] = "auto"

    @property
    def warm_up(self) -> int:
        """Untimed iterations. A curve's warm-up is its evaluation at iteration 0."""
        return 0 if self.test_images else 10

    def __str__(self) -> str:
        work = (
            f"a step and {self.test_images:,} test images" if self.test_images else "a task-A step"
        )
        return f"{self.model}, width {self.width}, {work}"

    def stage(self, data: Path, store: Path) -> Stage:
        """A first stage, with its data prepared. Speed does not depend on the weights."""
        classes = len(np.unique(np.load(data)["y_test"]))
        dataset = {"path": str(data), "test_per_class": max(self.test_images // classes, 1)}
        config: dict[str, Any] = {
            "seeds": 0,
            "datasets": {"images": dataset},
            "width": self.width,
            "stem_stride": self.stem_stride,
            "precision": self.precision,
        }
        plan = Plan(Study(**config, **experiment_with(self.model)))
        for work in plan.work.values():
            if isinstance(work, Data | Split):
                with redirect_stdout(None):  # or its log would land in the table
                    run_stage(work, Runtime(store=store))
        count = self.warm_up + self.iterations
        length = Length(unit="iterations", count=count, every=1 if self.test_images else count)
        return plan.runs[0].parent.replace(length=length)


def experiment_with(model: str) -> dict[str, Any]:
    """A study's keys for a built-in network, or for the import path of one that takes colour."""
    own = {"own": {"use": model, "normalise": "imagenet"}} if "." in model else {}
    return {"models": own, "experiments": {"dataset": "images", "model": "own" if own else model}}


def test_set(trainer: Trainer) -> tuple[Tensor, Tensor]:
    return on_device(trainer.data.images(trainer.stage.tasks[0], "test"), trainer.hardware.device)


def synthetic_images(path: Path, train: int = 50_000, test: int = 10_000) -> Path:
    """CIFAR's shape: ten patterns under heavy noise, so that there is something to learn."""
    random = np.random.default_rng(0)
    patterns = random.integers(12, size=(10, 8, 8, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    arrays: dict[str, Any] = {}
    for split, count in (("train", train), ("test", test)):
        labels = arrays[f"y_{split}"] = np.arange(count) % 10
        tint = (8 * labels).astype(np.uint8)[:, None, None, None]
        noise = random.integers(160, size=(count, 32, 32, 3), dtype=np.uint8)
        arrays[f"x_{split}"] = noise + patterns[labels] + tint
    np.savez(path, **arrays)
    return path
