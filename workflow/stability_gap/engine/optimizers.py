"""The optimiser and its learning rate."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stability_gap.config.plugins import construct
from stability_gap.config.recipe import Recipe
from stability_gap.engine.modes import undoing_rounding
from stability_gap.engine.parts import parameter_groups
from stability_gap.errors import UserError
from stability_gap.models.classifier import Classifier

OFFERED = ("lr", "momentum", "weight_decay")  # to a user's optimiser, if it takes them


class Optimizer:
    """A recipe's torch optimiser, with its warm-up, annealing or schedule.

    `inherited` is the `state_dict()` of the previous task's optimiser, to keep its momentum.
    `more` are parameters to train beside the model's.
    """

    def __init__(
        self,
        recipe: Recipe,
        model: Classifier,
        iterations_per_epoch: int,
        inherited: dict[str, Any] | None = None,
        more: Sequence[nn.Parameter] = (),
    ) -> None:
        self.recipe = recipe
        self.parameters = [p for p in (*model.parameters(), *more) if p.requires_grad]
        groups = parameter_groups(model.network, recipe, more)
        optimizer = (_from_plugin if recipe.optimizer else _sgd)(recipe, groups)
        self.torch_optimizer = optimizer
        self.schedule = recipe.schedule and construct(recipe.schedule, optimizer)
        if isinstance(self.schedule, torch.optim.lr_scheduler.ReduceLROnPlateau):
            raise UserError("ReduceLROnPlateau needs a score, and scores never steer training here")
        by_epoch = recipe.schedule and recipe.schedule.every == "epoch"
        self._schedule_period = iterations_per_epoch if by_epoch else 1
        changing = optimizer.param_groups if recipe.warmup or recipe.anneal else []
        self._full_rates = [float(group["lr"]) for group in changing]
        self._closure = _closure_parameter(optimizer)
        if inherited:
            self._inherit_momentum(inherited, len(more))
        # A schedule-free optimiser trains one set of weights, and swaps in another to be scored.
        self.has_modes = all(callable(getattr(optimizer, name, None)) for name in ("train", "eval"))
        if self.has_modes:
            self.torch_optimizer.train()  # type: ignore[attr-defined]

    def set_rate(self, step: int) -> None:
        """Called before update number `step + 1`."""
        if self.schedule and step and step % self._schedule_period == 0:
            self.schedule.step()
        for group, full in zip(self.torch_optimizer.param_groups, self._full_rates, strict=False):
            rate = full * _share_of_rate(self.recipe, step)
            group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate

    def step(self, loss: Tensor, closure: Callable[[], Any]) -> None:
        """Update from the gradients of `loss`, which are at hand. `closure` computes them again."""
        if self._closure is None:
            self.torch_optimizer.step()
        elif self._closure.default is inspect.Parameter.empty:
            self.torch_optimizer.step(closure)
        else:
            self.torch_optimizer.step(_keeping_gradients(closure, loss, self.parameters))

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the model holds the weights that are to be scored."""
        if not self.has_modes:
            yield
            return
        with undoing_rounding(self.parameters):
            self.torch_optimizer.eval()  # type: ignore[attr-defined]
            try:
                yield
            finally:
                self.torch_optimizer.train()  # type: ignore[attr-defined]

    def tensors(self) -> list[Tensor]:
        """The built-in optimiser's momentum."""
        states = self.torch_optimizer.state.values()
        return [tensor for state in states for tensor in state.values()]

    def state_dict(self) -> dict[str, Any]:
        """The checkpoint format keeps the torch optimiser's state under `rule`."""
        schedule = self.schedule and self.schedule.state_dict()
        return {"rule": _plain(self.torch_optimizer.state_dict()), "schedule": _plain(schedule)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.torch_optimizer.load_state_dict(state["rule"])
        for group in self.torch_optimizer.param_groups:
            if isinstance(group.get("lr"), Tensor):
                group["lr"] = group["lr"].to(group["params"][0].device)
        if self.schedule:
            self.schedule.load_state_dict(state["schedule"])
        self._match_layout()

    def _inherit_momentum(self, previous: dict[str, Any], but_last: int) -> None:
        """Take over each parameter's state, but no settings. A method's parameters are new."""
        new = range(len(self.parameters) - but_last, len(self.parameters))
        if state := {k: v for k, v in previous["rule"].get("state", {}).items() if k not in new}:
            fresh = self.torch_optimizer.state_dict()
            self.torch_optimizer.load_state_dict(fresh | {"state": fresh.get("state", {}) | state})
            self._match_layout()

    def _match_layout(self) -> None:
        """A fused kernel walks a weight and its state in memory order, so the two must agree."""
        states = getattr(self.torch_optimizer, "state", {})  # some wrappers have none
        for parameter in self.parameters:
            state = states.get(parameter, {})
            for name, value in state.items():
                alike = isinstance(value, Tensor) and value.shape == parameter.shape
                if alike and value.stride() != parameter.stride():
                    state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)


def _share_of_rate(recipe: Recipe, step: int) -> float:
    """It rises linearly to 1 over the warm-up, and from there falls linearly to 0 if annealed."""
    if step < recipe.warmup:
        return (step + 1) / recipe.warmup
    return max(recipe.anneal - step, 0) / (recipe.anneal - recipe.warmup) if recipe.anneal else 1


def _closure_parameter(optimizer: torch.optim.Optimizer) -> inspect.Parameter | None:
    """The parameter `closure` of its `step`, if it may need one."""
    is_stock = type(optimizer).__module__.startswith("torch.optim")
    if is_stock and not isinstance(optimizer, torch.optim.LBFGS):
        return None
    return inspect.signature(optimizer.step).parameters.get("closure")


def _keeping_gradients(
    closure: Callable[[], Any], loss: Tensor, parameters: list[nn.Parameter]
) -> Callable[[], Any]:
    """`closure`, but its first call only gives `loss`, unless weights moved or gradients are gone.

    Most optimisers with `closure=None` get none in a plain loop. Many edit the gradients and then
    call `super().step(closure)`, and computing the gradients again would undo the edit.
    """
    weights, calls = [parameter.detach().clone() for parameter in parameters], count()

    def keeping() -> Any:
        at_hand = (
            next(calls) == 0
            and all(map(torch.equal, parameters, weights))
            and any(p.grad is not None and p.grad.any() for p in parameters)
        )
        return loss if at_hand else closure()

    return keeping


def _plain(state: Any) -> Any:
    """`state` with NumPy's numbers as Python's, since `weights_only` loads no others."""
    if type(state) is dict:
        return {key: _plain(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(_plain, state))
    return state.item() if isinstance(state, np.generic) else state


def _sgd(recipe: Recipe, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    # A CUDA graph would freeze a Python rate, and needs the momentum to exist from the start.
    def rate(lr: float) -> float | Tensor:
        return lr if recipe.schedule else torch.tensor(lr, device=groups[0]["params"][0].device)

    groups = [group | {"lr": rate(group["lr"])} if "lr" in group else group for group in groups]
    optimizer = torch.optim.SGD(
        groups, rate(recipe.lr), recipe.momentum, weight_decay=recipe.weight_decay, fused=True
    )
    for group in groups if recipe.momentum else ():
        for parameter in group["params"]:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def _from_plugin(recipe: Recipe, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    assert recipe.optimizer
    offered, named = recipe.model_dump(include=set(OFFERED)), set().union(*groups) - {"params"}
    optimizer = construct(
        recipe.optimizer, groups if named else groups[0]["params"], offered=offered
    )
    if not isinstance(optimizer, torch.optim.Optimizer):
        found = type(optimizer).__name__
        raise UserError(f"{recipe.optimizer.use} gives {found}, not an Optimizer")
    if ignored := named - getattr(optimizer, "defaults", {}).keys():
        raise UserError(f"groups: {recipe.optimizer.use} has no `{min(ignored)}`")
    return optimizer
