"""A model's accuracy and loss on a whole test set, from its weights as they are now."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stability_gap.engine.fast.folding import refreshed
from stability_gap.engine.fast.scoring import FastScore
from stability_gap.engine.hardware import Hardware, fastest_kernels
from stability_gap.engine.modes import evaluating
from stability_gap.models.classifier import logits_of

# Elements in a batch's largest activation: what fits a CPU's cache, and what fills a GPU.
ACTIVATION_BUDGET = {"cpu": 3_300_000, "cuda": 135_000_000, "other": 30_000_000}


class Evaluator:
    """Scores `model` on `images`, in one pass, for each run of `group_sizes` consecutive samples.

    Calling it gives float64 (groups, 2) on the device: accuracy on 0..1, and mean loss.
    """

    def __init__(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        hardware: Hardware,
        *,
        group_sizes: Sequence[int] | None = None,
        fast: bool = True,
    ) -> None:
        self.model, self.images, self.labels, self.hardware = model, images, labels, hardware
        self._groups = list(group_sizes or [len(labels)])
        self._classes = max(int(labels.max()) + 1, 2)
        self._kind = hardware.device.type if hardware.device.type in ACTIVATION_BUDGET else "other"
        self.fast_score = FastScore(self._score, model, hardware)
        with evaluating(model):
            largest, budget = self._largest_activation(images), ACTIVATION_BUDGET[self._kind]
            if not fast and self._kind == "cpu":
                # Unfolded, each batch repacks all weights, so a large network needs larger batches.
                weights = sum(parameter.numel() for parameter in model.parameters())
                budget = min(max(budget, weights), 4 * budget)
            self._batch_size = max(budget // largest, 1)
            if fast and self._kind != "other":
                batch = self._batches(images)[0]
                self.fast_score.fold(lambda network: self._logits(refreshed(network), batch))

    def __call__(self) -> Tensor:
        """Start an evaluation, without waiting for the device."""
        return self.fast_score()

    def read(self) -> list[list[float]]:
        """Evaluate, and wait for the result."""
        return self.fast_score.confirmed().tolist()

    @contextmanager
    def each(self) -> Iterator[Callable[[Tensor, Tensor], Tensor]]:
        """A function of any images and labels, for as long as the weights stay as they are.

        It gives (images, 2) on the CPU: 1 for each right answer, and each loss.
        """

        def score(images: Tensor, labels: Tensor) -> Tensor:
            found = self.fast_score.confirmed(lambda network: self._each(network, images, labels))
            return found.cpu()

        # Parts come in many sizes, and cuDNN would time its kernels anew for each.
        with evaluating(self.model):
            refreshed(self.fast_score.network)
            yield score

    def _score(self, network: nn.Module) -> Tensor:
        """`network` is the model itself, or its folded form."""
        with evaluating(self.model), fastest_kernels():
            scores = self._each(refreshed(network), self.images, self.labels)
        if self._kind == "other":
            scores = scores.cpu()  # MPS, for one, has no float64
        return torch.stack([group.mean(0) for group in scores.double().split(self._groups)])

    def _each(self, network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        logits = self._logits(network, images)
        if logits.ndim != 2 or len(logits) != len(labels) or logits.shape[1] < self._classes:
            raise ValueError(
                f"the network must give a logit for each of {self._classes} or more classes, but "
                f"gives the shape {(*logits.shape,)} for {len(labels)} images"
            )
        losses = F.cross_entropy(logits, labels, reduction="none")
        return torch.stack([logits.argmax(1) == labels, losses], dim=1)

    def _logits(self, network: nn.Module, images: Tensor) -> Tensor:
        with self.hardware.autocast():
            return torch.cat([logits_of(network(batch)) for batch in self._batches(images)]).float()

    def _batches(self, images: Tensor) -> Sequence[Tensor]:
        return images.tensor_split(math.ceil(len(images) / self._batch_size))

    def _largest_activation(self, images: Tensor) -> int:
        """The most elements that any layer gives for one image."""
        sample, sizes = images[:2], [images[0].numel()]

        def measure(_layer: nn.Module, _inputs: object, output: object) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel() // len(sample))

        with nn.modules.module.register_module_forward_hook(measure), self.hardware.autocast():
            logits_of(self.model(sample))
        return max(sizes)
