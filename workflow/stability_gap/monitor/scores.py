"""A value for each example of a batch: a classifier's accuracy, or a score of the user's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stability_gap.config.recipe import Precision
from stability_gap.engine.modes import evaluating
from stability_gap.engine.standalone import Evaluator, class_numbers
from stability_gap.engine.watch import Floats
from stability_gap.models.classifier import logits_of

ScoreFunction = Callable[[Any, Any], Any]  # of the model and a batch
Each = Callable[[Any, int], Floats]  # of a batch and its length: (examples, columns)
IGNORED = -100  # the label of a token that is not scored


class Accuracy:
    """For batches that begin with inputs and labels, through the fast evaluator."""

    columns = ("test_acc", "test_loss")

    def __init__(self, model: nn.Module, batch: Any, precision: Precision) -> None:
        if not isinstance(batch, tuple | list) or len(batch) < 2 or not torch.is_tensor(batch[0]):
            raise ValueError(
                "without `score=`, a batch must be (inputs, labels), or a dict that has `labels`"
            )
        self._evaluator = Evaluator(model, batch[0], batch[1], precision=precision)
        self.precision = self._evaluator.hardware.precision

    @contextmanager
    def each(self) -> Iterator[Each]:
        with self._evaluator.each() as score:
            yield lambda batch, size: score(batch[0], class_numbers(batch[1], size)).numpy()


class OwnScore:
    """The model runs as it is written."""

    columns = ("test_acc",)
    precision = "as written"

    def __init__(self, model: nn.Module, score: ScoreFunction) -> None:
        self._model, self._score = model, score

    @contextmanager
    def each(self) -> Iterator[Each]:
        with evaluating(self._model):
            yield self._values

    def _values(self, batch: Any, size: int) -> Floats:
        found = self._score(self._model, batch)
        wanted = f"`score` must give one value for each example, but for a batch of {size} it gives"
        try:
            values = torch.as_tensor(found).detach().cpu().double().numpy()
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(
                f"{wanted} a {type(found).__name__} that holds no such numbers"
            ) from None
        if values.shape not in ((size,), (size, 1)):
            hint = "" if values.ndim else '; a loss needs reduction="none"'
            raise ValueError(f"{wanted} the shape {values.shape}{hint}")
        return np.reshape(values, (size, 1))


def accuracy(model: nn.Module, batch: Mapping[str, Any]) -> Tensor:
    """For a model that takes a dict's entries as keywords, as Hugging Face's do."""
    logits = _logits(model, batch)
    if logits.ndim != 2:
        raise ValueError(
            f"the logits have the shape {(*logits.shape,)}, which is no classifier's; for a "
            "language model, pass score=next_token_loss and higher_is_better=False"
        )
    return right_answers(logits, batch["labels"])


def right_answers(logits: Tensor, labels: Tensor) -> Tensor:
    """1 or 0 for each example, and NaN where a logit is, which `argmax` would hide."""
    right = logits.argmax(1) == class_numbers(labels, len(logits))
    return right.float().masked_fill(logits.isnan().any(1), torch.nan)


def next_token_loss(model: nn.Module, batch: Mapping[str, Any]) -> Tensor:
    """Each text's mean cross-entropy under a causal language model, in nats a token.

    The targets are `labels`, or else `input_ids`, wherever `attention_mask` is not 0.
    """
    targets = batch.get("labels", batch["input_ids"])
    if not isinstance(targets, Tensor) or targets.ndim != 2:
        raise ValueError(
            "next_token_loss needs tokens as a tensor of (texts, tokens); put single texts "
            "into a DataLoader whose collate_fn pads them"
        )
    targets = targets[:, 1:]
    if "attention_mask" in batch:
        unmasked = batch["attention_mask"].bool()
        targets = targets.where(unmasked[:, 1:] & unmasked[:, :-1], IGNORED)
    if (targets == IGNORED).all(1).any():
        raise ValueError("a text has no token to predict; leave out empty and one-token texts")
    texts = zip(_logits(model, batch), targets, strict=True)
    return torch.stack([F.cross_entropy(logits[:-1].float(), own) for logits, own in texts])


def _logits(model: nn.Module, batch: Mapping[str, Any]) -> Tensor:
    logits: Tensor = logits_of(model(**{k: v for k, v in batch.items() if k != "labels"}))
    return logits
