"""A stage's method at work: its hooks are called here, and held to their contract."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stability_gap.config.plugins import construct
from stability_gap.data.randomness import keeping_random_state, seeded
from stability_gap.engine.hardware import summary
from stability_gap.engine.modes import GuestHooks, evaluating, restoring_buffers
from stability_gap.engine.weights import make_room, not_copied
from stability_gap.errors import UserError
from stability_gap.methods.base import Method
from stability_gap.methods.given import Batch, Model, OldData, Samples
from stability_gap.models.classifier import Classifier

if TYPE_CHECKING:
    from stability_gap.engine.trainer import Trainer

BUFFER_ADVICE = "give its variant a `replay.size` above 0, or use a setting with a star"
HOOKS = {  # each with the names of its arguments
    name: list(inspect.signature(hook).parameters)[1:]
    for name, hook in vars(Method).items()
    if inspect.isfunction(hook)
}


class LayerChanged(Exception):
    """A layer of the method appeared, went or changed its shape after `start`. Holds its name."""


class RunningMethod:
    """Making it starts the method. `earlier` is the method's state at the parent's end."""

    def __init__(self, trainer: "Trainer", earlier: dict[str, Any] | None) -> None:
        stage, device = trainer.stage, trainer.hardware.device
        assert stage.switch.method
        self._plugin, self._stream = stage.switch.method, trainer.stream
        self._first_new = int(trainer.stream.order.new[0])
        self.first_loss: Tensor | None = None

        def twin() -> Classifier:
            with seeded([stage.seed]):  # or building it would leave task A's seed behind
                return trainer.twin(trainer.model.state_dict())

        self.model = Model(trainer.model, trainer.hardware, twin)
        trainer.seed_randomness(0)
        self.method = construct(self._plugin.imported)
        self._require_a_method()
        if self.method.needs_buffer and not len(trainer.stream.order.old):
            raise self.error(type(self.method), f"needs old samples; {BUFFER_ADVICE}")

        self._before, layers = deepcopy(self.model.state_dict()), self._layout()
        self._hooks, trained_before = GuestHooks(self.model), self.trained_names()
        with self._at_work():
            self.method.to(device).start(self.model, self._old_data(trainer))
            self.method.to(device)
            if earlier is not None:
                self.method.inherit({name: _to(value, device) for name, value in earlier.items()})
                self.method.to(device)
        if self._layout() != layers:
            fault = "changes the model's layers; keep any new layer in the method"
            raise self.error(self.method.start, fault)
        if any(map(nn.parameter.is_lazy, self.method.parameters())):
            raise self.error(type(self.method), "has a lazy layer; give it its size in `start`")
        self._started, self._trained_first = deepcopy(self.model.state_dict()), self.trained_names()
        if stage.switch.keep_momentum and set(self._trained_first) - set(trained_before):
            raise self.error(self.method.start, "unfreezes weights that have no momentum to keep")
        # The optimiser also gets what `start` has frozen, which the method may unfreeze later.
        self._train_only([*trained_before, *self._trained_first])
        self._left_out = [p for p in self.model.parameters() if not p.requires_grad]

    def parameters(self) -> list[nn.Parameter]:
        """Its own parameters to train. A copy of the model, such as a teacher, is left alone."""
        own = not_copied(self.method, [*self._before.values(), *self._started.values()])
        return [parameter for parameter in own if parameter.requires_grad]

    def trained_names(self) -> list[str]:
        """Those of the model's parameters that are not frozen just now."""
        return [name for name, p in self.model.named_parameters() if p.requires_grad]

    def use_earlier_weights(self) -> None:
        """Iteration 0 is the model before the switch, so what `start` did counts in the gap."""
        self.model.load_state_dict(self._before)

    def use_starting_weights(self) -> None:
        self.model.load_state_dict(self._started)
        self._train_only(self._trained_first)

    def load(self, state: dict[str, Any], trained_names: list[str] | None) -> None:
        """Go on from the method's `state_dict()`, with the weights that it was training then."""
        if changed := make_room(state, self.method, self._stream.labels.device):
            raise LayerChanged(f"method.{min(changed)}")
        self.method.load_state_dict(state)
        self._train_only(self._trained_first if trained_names is None else trained_names)

    def backward(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Leave the gradients to step along. Gives the method's loss, and the cross-entropy."""
        batch = self._batch(self._stream.samples, inputs, targets)
        calls = self.model.calls = []
        with self._at_work():
            loss = self.method.loss(self.model, batch)
            self.model.calls = None
            self._backpropagate(loss)
        cross_entropy = self._cross_entropy(batch, calls)
        with self._at_work():
            self.method.before_step(self.model, batch)
        if any(parameter.requires_grad for parameter in self._left_out):
            fault = "unfreezes weights that the optimiser lacks; freeze them in `start` instead"
            raise self.error(type(self.method), fault)
        batch.parts.clear()  # they refer to each other, and would wait for the garbage collector
        if self.first_loss is None:
            self.first_loss = loss.detach()
        return loss, cross_entropy

    def _require_a_method(self) -> None:
        kind = type(self.method)
        if not isinstance(self.method, Method):
            found = f"{kind.__name__}, not a stability_gap.api.Method"
            raise UserError(f"{self._plugin.use} gives {found}")
        if not hasattr(self.method, "training"):
            raise self.error(kind, "must call `super().__init__()` in its `__init__`")
        for name, arguments in HOOKS.items():
            hook = getattr(self.method, name)
            try:
                inspect.signature(hook).bind(*arguments)
            except TypeError:
                raise self.error(hook, f"must take (self, {', '.join(arguments)})") from None

    def _backpropagate(self, loss: object) -> None:
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"the shape {(*loss.shape,)}" if isinstance(loss, Tensor) else repr(loss)
            raise self.error(self.method.loss, f"must give a tensor of one number, not {found}")
        if not loss.requires_grad:
            raise self.error(self.method.loss, "gives a loss that has no gradient")
        try:
            loss.backward()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            fault = f"gives a loss whose `backward()` fails: {summary(error)}"
            raise self.error(self.method.loss, fault) from error

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        """Its forward hooks fire only within this, and an `eval()` of the model ends with it."""
        with self._hooks.attached():
            yield
        if not self.model.network.training:
            self.model.train()
        self.model.keep_statistics_frozen()

    def _train_only(self, names: Iterable[str]) -> None:
        chosen = set(names)
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad = name in chosen

    def error(self, code: Callable[..., Any], fault: str) -> UserError:
        """`code` is the method's class or one of its hooks."""
        code = inspect.unwrap(code)
        file, line = Path(inspect.getfile(code)).name, inspect.getsourcelines(code)[1]
        return UserError(f"{self._plugin.use}: `{code.__name__}` at line {line} of {file} {fault}")

    def _cross_entropy(self, batch: Batch, calls: list[tuple[Tensor, Tensor]]) -> Tensor:
        """From the logits that `loss` took of the batch or its parts, or else from a new pass."""
        first = {id(inputs): logits for inputs, logits in reversed(calls)}
        for parts in ([batch], batch.parts):
            if scored := [part for part in parts if id(part.inputs) in first and len(part.ids)]:
                logits = torch.cat([first[id(part.inputs)] for part in scored])
                return F.cross_entropy(logits, torch.cat([part.targets for part in scored]))
        unchanged = keeping_random_state(batch.targets.device)
        with unchanged, torch.no_grad(), restoring_buffers(self.model):
            return F.cross_entropy(self.model(batch.inputs), batch.targets)

    def _batch(self, ids: Tensor, inputs: Tensor, targets: Tensor) -> Batch:
        return Batch(inputs, targets, ids.clone(), ids < self._first_new)

    def _old_data(self, trainer: "Trainer") -> OldData:
        stage, stream = trainer.stage, self._stream

        def samples[Kind: Samples](kind: type[Kind], ids: Iterable[int]) -> Kind:
            shuffled = np.random.default_rng([stage.seed, stage.task]).permutation(list(ids))
            on_device = torch.as_tensor(shuffled, dtype=torch.long, device=stream.labels.device)
            return kind(on_device, lambda ids: self._batch(ids, *stream.take(ids)), size)

        size, end = stage.recipe.batch_size, self._first_new
        last = len(trainer.data.members(stage.tasks[-2], "train"))
        old = samples(OldData, range(end))
        old.last_task = samples(Samples, range(end - last, end))
        old.new_samples = len(stream.order.new)
        old.buffer = samples(Samples, stream.order.old)
        with evaluating(self.model):
            outputs = self.model(next(old.batches(2)).inputs).shape[1]
        old.classes = stream.labels[:end].bincount(minlength=outputs) > 0
        return old

    def _layout(self) -> object:
        shapes = {name: getattr(v, "shape", None) for name, v in self.model.state_dict().items()}
        return shapes, {name: type(layer) for name, layer in self.model.named_modules()}


def _to(value: Any, device: torch.device) -> Any:
    return value.to(device) if isinstance(value, Tensor) else value
