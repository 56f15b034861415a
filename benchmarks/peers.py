"""The same work as researchers do it today: a DataLoader loop, and Avalanche."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from stability_gap.data.images import Labelled
from stability_gap.data.tasks import TaskData
from stability_gap.models.build import build_model
from stability_gap.planning.runtime import Runtime
from stability_gap.planning.specs import Stage

Tick = Callable[[], None]


class Settings(NamedTuple):
    evaluate: bool
    workers: int
    evaluation_batch: int


class Images(Dataset[tuple[Tensor, int]]):
    """As torchvision's CIFAR classes do it: an array, and a transform of each picture."""

    def __init__(self, part: Labelled, channels: int, *augmentation: nn.Module) -> None:
        self.images, self.targets = part.images.squeeze(), part.labels.tolist()
        steps = [*augmentation, transforms.ToTensor(), transforms.Normalize(0.48, 0.25)]
        self.pipeline, self.channels = transforms.Compose(steps), channels

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        image = self.pipeline(Image.fromarray(self.images[index]))
        return image.expand(self.channels, -1, -1), self.targets[index]


def parts(stage: Stage, runtime: Runtime) -> tuple[nn.Module, torch.optim.SGD, Images, Images]:
    torch.backends.cudnn.benchmark = True
    data = TaskData(stage, runtime.store)
    classifier = build_model(stage.network, data.shape, data.classes)
    model, channels = classifier.network, classifier.standardise.channels
    optimizer = torch.optim.SGD(
        model.to(runtime.device).parameters(), stage.recipe.lr, stage.recipe.momentum
    )
    training = data.training()
    crop = transforms.RandomCrop(training.images.shape[1:3], 4)
    train = Images(training, channels, crop, transforms.RandomHorizontalFlip())
    return model, optimizer, train, Images(data.images(stage.tasks[0], "test"), channels)


def _loading(runtime: Runtime, settings: Settings) -> dict[str, Any]:
    workers = {"num_workers": settings.workers, "persistent_workers": settings.workers > 0}
    return workers | {"pin_memory": runtime.device == "cuda"}


def loop(
    stage: Stage, runtime: Runtime, tick: Tick, settings: Settings, tuned: bool = False
) -> None:
    """`tuned` adds the two switches that a careful user knows: bf16 and channels-last."""
    model, optimizer, train, test = parts(stage, runtime)
    layout = torch.channels_last if tuned else torch.contiguous_format
    model.to(memory_format=layout)
    options = _loading(runtime, settings)
    batches = DataLoader(train, stage.recipe.batch_size, shuffle=True, drop_last=True, **options)
    test_batches = DataLoader(test, settings.evaluation_batch, **options)

    def forward(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        labels = labels.to(runtime.device, non_blocking=True)
        with torch.autocast(runtime.device, torch.bfloat16, enabled=tuned):
            logits = model(images.to(runtime.device, non_blocking=True, memory_format=layout))
            return F.cross_entropy(logits, labels), (logits.argmax(1) == labels).sum()

    def evaluate() -> None:
        if settings.evaluate:
            model.eval()
            with torch.no_grad():
                torch.stack([torch.stack(forward(*batch)) for batch in test_batches]).sum(
                    0
                ).tolist()
            model.train()
        tick()

    evaluate()
    for batch in islice(chain.from_iterable(repeat(batches)), stage.length.count):
        optimizer.zero_grad()
        forward(*batch)[0].backward()
        optimizer.step()
        evaluate()


def avalanche(stage: Stage, runtime: Runtime, tick: Tick, settings: Settings) -> None:
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import as_classification_dataset
    from avalanche.core import SupervisedPlugin
    from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin

    class Finished(Exception):
        pass

    class Ticker(SupervisedPlugin):  # type: ignore[misc]
        """Ticks before each iteration, and so after the evaluation of the one before."""

        def before_training_iteration(self, strategy: Any, *_: Any, **__: Any) -> None:
            tick()
            if strategy.clock.train_iterations == stage.length.count:
                raise Finished

    model, optimizer, train, test = parts(stage, runtime)
    streams = benchmark_from_datasets(
        train=[as_classification_dataset(train)], test=[as_classification_dataset(test)]
    )
    strategy = Naive(
        model=model,
        optimizer=optimizer,
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=stage.recipe.batch_size,
        train_epochs=stage.length.count,
        eval_mb_size=settings.evaluation_batch,
        device=runtime.device,
        plugins=[Ticker()],
        evaluator=EvaluationPlugin(
            accuracy_metrics(stream=True), loss_metrics(stream=True), loggers=[]
        ),
        eval_every=1 if settings.evaluate else -1,
        peval_mode="iteration",
    )
    try:
        options = _loading(runtime, settings)
        strategy.train(streams.train_stream[0], [streams.test_stream], drop_last=True, **options)
    except Finished:
        return


PEERS: dict[str, Callable[[Stage, Runtime, Tick, Settings], None]] = {
    "DataLoader loop": loop,
    "Avalanche": avalanche,
    "loop with bf16, channels-last": partial(loop, tuned=True),
}
