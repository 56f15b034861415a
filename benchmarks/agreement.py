"""Compare the engine on a device with plain eager fp32, and exit with 1 if they disagree."""

import sys
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from case import Case, synthetic_images, test_set
from stability_gap.engine import checkpoint
from stability_gap.engine.evaluator import Evaluator
from stability_gap.engine.hardware import Hardware, set_up
from stability_gap.engine.trainer import Trainer
from stability_gap.engine.weights import flattened
from stability_gap.errors import UserError
from stability_gap.experiments.rewind import recompute_batch_norm
from stability_gap.planning.runtime import Runtime
from stability_gap.planning.specs import Stage

WARMUP = 4  # iterations, so that a rate frozen in a graph shows
Finding = tuple[str, float, float]  # what, the error, and the most that is allowed


def started(
    stage: Stage, store: Path, hardware: Hardware, state: Path | None = None
) -> tuple[Trainer, Evaluator]:
    """As a job starts, with graphs on CUDA, but scoring each test image on its own."""
    trainer = Trainer(stage, store, hardware)
    if state:
        trainer.load_state_dict(checkpoint.load(state))
    images, labels = test_set(trainer)
    evaluate = Evaluator(trainer.model, images, labels, hardware, group_sizes=[1] * len(labels))
    trainer.accelerate(evaluate)
    return trainer, evaluate


def eager_losses(trainer: Trainer, hardware: Hardware) -> Tensor:
    images, labels = test_set(trainer)
    with torch.no_grad(), hardware.autocast():
        logits = deepcopy(trainer.model).eval()(images)
    return F.cross_entropy(logits.float(), labels, reduction="none")


def steps(stage: Stage, store: Path, device: torch.device) -> Iterator[Finding]:
    trainer, _ = started(stage, store, Hardware(device, "fp32"))
    model, start = deepcopy(trainer.model), flattened(trainer.model)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, foreach=False)
    for step in range(3):
        optimizer.param_groups[0]["lr"] = 0.01 * (step + 1) / WARMUP
        optimizer.zero_grad()
        images, labels = trainer.stream[step]
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()
        trainer.step()
    error = (flattened(trainer.model) - flattened(model)).norm() / (flattened(model) - start).norm()
    # Noise in the last bit grows to 4% in three steps. A frozen rate would halve the steps.
    yield "fp32 steps against textbook SGD, relative", float(error), 0.15
    yield "fast paths given up in fp32", len(trainer.hardware.fell_back), 0


def scores(stage: Stage, store: Path, device: torch.device) -> Iterator[Finding]:
    hardware = Hardware.choose(device, "auto")
    trainer, evaluate = started(stage, store, hardware)
    list(trainer.run(stage.length.count - 5))
    checkpoint.save(store / "halfway.pt", trainer.state_dict())
    list(trainer.run())
    recompute_batch_norm(trainer.model, trainer, 10)  # or all images would get one class
    exact = eager_losses(trainer, Hardware(device, "fp32"))
    ours, plain = (
        float((losses - exact).norm() / exact.norm())
        for losses in (evaluate()[:, 1], eager_losses(trainer, hardware))
    )
    # What rounding costs depends on the data. Folding about doubles it; stale weights are far off.
    yield f"{hardware.precision} losses against eager fp32, relative", ours, 4 * plain + 1e-4

    resumed, _ = started(stage, store, hardware, store / "halfway.pt")
    list(resumed.run())
    yield "resumed weights", float((flattened(resumed.model) - flattened(trainer.model)).norm()), 0
    yield f"fast paths given up in {hardware.precision}", len(hardware.fell_back), 0


def main(device_name: str) -> bool:
    agreed = True
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch)
        runtime = Runtime(store=store, threads=torch.get_num_threads()).replace(device=device_name)
        device = set_up(runtime)
        data = synthetic_images(store / "synthetic.npz", train=4000)
        width = 64 if device.type == "cuda" else 8
        for model in ("resnet18", "vgg16"):
            stage = Case(model=model, width=width, iterations=30, test_images=1000).stage(
                data, store
            )
            stage = stage.replace(recipe=stage.recipe.replace(warmup=WARMUP))
            for what, error, allowed in (
                *steps(stage, store, device),
                *scores(stage, store, device),
            ):
                agreed &= error <= allowed
                word = "ok" if error <= allowed else "FAILED"
                print(f"{word}: {model}, {what}: off by {error:.2g}, and {allowed:.2g} is allowed")
    return agreed


if __name__ == "__main__":
    try:
        sys.exit(not main(sys.argv[1]))
    except UserError as error:
        sys.exit(f"error: {error}")
