"""A few steps of a user's code on the CPU, to find its faults before any real training."""

import difflib
import inspect
import io
import re
from copy import deepcopy
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stability_gap.config.plugins import failure
from stability_gap.config.recipe import NetworkPlugin, Plugin, Recipe
from stability_gap.data.checks import needs_trial
from stability_gap.data.tasks import TaskData
from stability_gap.engine.contents import contents
from stability_gap.engine.evaluator import Evaluator
from stability_gap.engine.hardware import Hardware
from stability_gap.engine.method import BUFFER_ADVICE, HOOKS, RunningMethod
from stability_gap.engine.modes import evaluating, updating_batch_norms
from stability_gap.engine.optimizers import OFFERED, Optimizer
from stability_gap.engine.trainer import Trainer
from stability_gap.engine.weights import flattened
from stability_gap.errors import UserError
from stability_gap.methods.base import Method
from stability_gap.models.build import build_model
from stability_gap.models.given_weights import load_given_weights
from stability_gap.planning.specs import Stage

STEPS = 2
REPEATS = 12  # batches, of which a transform that flips half of them leaves few alike
MOMENTUM_STEPS = 12  # within which kept momentum must change the weights
OTHER_HOOKS = re.compile(r"(before|after|on|begin|end)_|(observe|penalty)$")  # other libraries'


def try_plugins(stages: dict[str, Stage], store: Path) -> dict[str, dict[str, str]]:
    """Try each way in which `stages` use plugins. Gives, by folder, what `try_stage` found."""
    tried: dict[str, dict[str, str]] = {}
    idle = {}
    for folder, stage in stages.items():
        donor = stages[stage.parent] if stage.parent and stage.switch.keep_momentum else None
        if needs_trial(stage, store) or (donor and donor.plugins):
            kind = repr([_code_path(stage), donor and _code_path(donor)])
            if kind not in tried:
                earlier = stages[stage.parent] if stage.parent and stage.task > 2 else None
                tried[kind] = try_stage(stage, store, donor, earlier)
            idle[folder] = tried[kind]
    given = [s for s in stages.values() if s.task == 1 and getattr(s.network, "weights", None)]
    for stage in {repr((s.network, s.data, not s.length.count)): s for s in given}.values():
        _check_head(stage, store)
    _refuse_unused_settings([stage for stage in stages.values() if stage.recipe.optimizer], store)
    return idle


def _code_path(stage: Stage) -> object:
    """What decides which code runs. Stages that differ only in seed or rate share a trial."""
    recipe = stage.recipe
    options = [*dict(stage.switch).values(), recipe.momentum, recipe.warmup, recipe.clip]
    options += [recipe.anneal, stage.length.count]
    schedule = recipe.schedule and (stage.length, stage.tasks, stage.old_data, recipe.lr)
    sizes = (stage.data, stage.network, stage.precision, recipe.batch_size, recipe.parts)
    method = stage.switch.method and (stage.switch.method, stage.old_data, min(stage.task, 3))
    return stage.plugins, sizes, list(map(bool, options)), schedule, method


def try_stage(
    stage: Stage, store: Path, donor: Stage | None = None, earlier: Stage | None = None
) -> dict[str, str]:
    """Train, save and score from fresh weights. Gives the settings that had no effect, and why.

    `donor` is the stage whose momentum this one keeps, and `earlier` that whose method it follows.
    """
    try:
        follows = stage.switch.method and earlier
        parent = _after_a_few_steps(follows, store).state_dict() if follows else None
        trainer = _after_a_few_steps(stage, store, parent)
        _require_plain_state(trainer)
        _require_sound_method(trainer, store, parent)
        if stage.network in stage.plugins:
            _require_whole_network_in_state(trainer)
        if isinstance(stage.augmentation, Plugin):
            _require_repeatable_transform(trainer, stage.augmentation)
        with trainer.optimizer.evaluating():
            batch = trainer.stream[0]
            Evaluator(trainer.eval_model, *batch, trainer.hardware, fast=trainer.is_fast)()
        if donor and (stage.recipe.optimizer or donor.recipe.optimizer):
            _require_momentum(stage, donor, store)
        idle = {}
        if stage.recipe.schedule and not _schedule_changes_anything(stage, store):
            idle["schedule"] = "it does not change the rate before the task ends"
        if stage.switch.freeze_batch_norm and not updating_batch_norms(trainer.model.train()):
            idle["freeze_batch_norm"] = "the network has no batch norm that updates its statistics"
    except UserError:
        raise
    except Exception as error:
        raise UserError(_explained(error, stage, donor, TaskData(stage, store))) from error
    return idle


def _fresh(stage: Stage, store: Path, parent: dict[str, Any] | None = None) -> Trainer:
    hardware = Hardware.choose(torch.device("cpu"), stage.precision)
    return Trainer(stage.replace(parent=None), store, hardware, deepcopy(parent))


def _after_a_few_steps(stage: Stage, store: Path, parent: dict[str, Any] | None = None) -> Trainer:
    trainer = _fresh(stage, store, parent)
    list(trainer.run(min(STEPS, len(trainer.losses))))
    return trainer


def _require_plain_state(trainer: Trainer) -> None:
    content = io.BytesIO()
    torch.save(trainer.state_dict(), content)
    content.seek(0)
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(content):
        raise TypeError(f"`state_dict()` must be tensors and plain data, but holds {unsafe[0]}")


def _require_sound_method(trainer: Trainer, store: Path, parent: dict[str, Any] | None) -> None:
    """Its loss is a number, and all of a user's takes part in training."""
    running, stage = trainer.method, trainer.stage
    if not running or running.first_loss is None:
        return
    if running.first_loss.isnan() and trainer.losses[0].isfinite():
        advice = f", with no old samples; {BUFFER_ADVICE}" if stage.old_data == "none" else ""
        raise running.error(running.method.loss, f"gives NaN{advice}")
    if stage.switch.method in stage.plugins:
        _refuse_false_hooks(running)
        fresh = _fresh(stage, store, parent)
        assert fresh.method
        known = dict(fresh.method.method.named_parameters())
        for name, parameter in running.method.named_parameters():
            if name not in known and parameter.grad is not None:
                fault = f"makes `{name}` too late for the optimiser; make it in `start`"
                raise running.error(type(running.method), fault)


def _refuse_false_hooks(running: RunningMethod) -> None:
    """A misspelt hook, or another library's, would leave the baseline's curve under a new name."""
    kinds = [kind for kind in type(running.method).__mro__ if kind not in Method.__mro__]
    source = "".join(Path(file).read_text("utf-8") for file in set(map(inspect.getfile, kinds)))
    for name, code in (item for kind in kinds for item in vars(kind).items()):
        if not inspect.isfunction(code) or name in HOOKS or name.startswith("_"):
            continue
        seems_a_hook = OTHER_HOOKS.match(name) or difflib.get_close_matches(name, HOOKS)
        if seems_a_hook and not re.search(rf"\.{name}\b", source):
            raise running.error(code, f"is never called; the hooks are {', '.join(HOOKS)}")


def _require_whole_network_in_state(trainer: Trainer) -> None:
    """The next task gets only the `state_dict()`. If that scores otherwise, a gap is made up."""

    def output(model: nn.Module) -> Tensor:
        trainer.seed_randomness(0)
        with evaluating(model):
            logits: Tensor = model(trainer.stream[0][0])
        return logits

    same = partial(torch.allclose, rtol=1e-4, atol=1e-5, equal_nan=True)
    loaded = output(trainer.twin())
    with trainer.optimizer.evaluating():
        trained, again = output(trainer.model), output(trainer.model)
    if same(trained, again) and not same(trained, loaded):  # unless it is random as it is scored
        raise UserError(
            f"{trainer.stage.plugins[0].use} gives other outputs once it is built anew and given "
            "its `state_dict()`, as for each task; keep what it learns, counts or draws at random "
            "in parameters or with `register_buffer`"
        )


def _require_repeatable_transform(trainer: Trainer, plugin: Plugin) -> None:
    """A resumed run has not made the batches before its first, so none may depend on those."""
    if not all(torch.equal(trainer.stream[n][0], trainer.stream[n][0]) for n in range(REPEATS)):
        raise UserError(
            f"{plugin.use} gives another batch each time for the same step, so a run could not be "
            "resumed; draw from the global generator of torch, NumPy or Python, and keep no state"
        )


def _check_head(stage: Stage, store: Path) -> None:
    """Say if `weights` leaves the head as it was built. Untrained, that could be no task A."""
    network, data = stage.network, TaskData(stage, store)
    assert isinstance(network, NetworkPlugin)
    model = build_model(network, data.shape, data.classes, data.dtype)
    if head := load_given_weights(model, network):
        found = f"{network.weights} has no head for {data.classes} classes"
        if not stage.length.count:
            raise UserError(f"{found}, so with `task_a.epochs: 0` it would only guess")
        print(f"note: {found}, so these start afresh: {', '.join(head)}")


def _require_momentum(stage: Stage, donor: Stage, store: Path) -> None:
    """Refuse `keep_momentum` if training with it and without it gives the same weights."""
    parent = _after_a_few_steps(donor, store).state_dict()
    without = stage.replace(switch=stage.switch.replace(keep_momentum=False))
    kept, reset = _fresh(stage, store, parent), _fresh(without, store, parent)
    for _ in range(min(MOMENTUM_STEPS, len(kept.losses))):
        kept.step()
        reset.step()
        if not torch.equal(flattened(kept.model), flattened(reset.model)):
            return
    plugin = stage.recipe.optimizer or donor.recipe.optimizer
    assert plugin
    raise UserError(
        f"`keep_momentum` has no effect with {plugin.use}: the earlier task's optimiser has no "
        'momentum in its `state_dict()["state"]` that the next one uses'
    )


def _schedule_changes_anything(stage: Stage, store: Path) -> bool:
    """Step the schedule to the stage's end, where some schedules fail."""
    trainer = _fresh(stage, store)
    trainer.step()  # torch warns of a schedule that steps before its optimiser
    optimizer, settings = trainer.optimizer.torch_optimizer, set()
    groups, at_first = optimizer.param_groups, _numbers(optimizer)
    for step in range(len(trainer.losses)):
        trainer.optimizer.set_rate(step)
        settings.add(repr([v for group in groups for k, v in group.items() if k != "params"]))
    if _numbers(optimizer) != at_first:  # it may set an attribute, such as SAM's radius
        return True
    plain = {stage.recipe.lr, *(group.lr for group in stage.recipe.groups.values())}
    return len(settings) > 1 or any(group["lr"] not in plain for group in groups)


def _numbers(optimizer: torch.optim.Optimizer) -> list[str]:
    """Every single number that the optimiser holds."""
    return [
        repr(value)
        for _, value in contents(optimizer)
        if isinstance(value, Real) or getattr(value, "ndim", 1) == 0
    ]


def _refuse_unused_settings(stages: list[Stage], store: Path) -> None:
    """Refuse to vary what an optimiser does not take, such as Adam's `momentum`."""
    first: dict[str, Recipe] = {}
    for stage in {repr((s.task == 1, s.recipe)): s for s in stages}.values():
        recipe, data = stage.recipe, TaskData(stage, store)
        model = build_model(stage.network, data.shape, data.classes, data.dtype)
        optimizer = Optimizer(recipe.replace(schedule=None), model, 1).torch_optimizer
        rest = recipe.model_dump(exclude=set(OFFERED))
        other = first.setdefault(repr((stage.task == 1, rest, _numbers(optimizer))), recipe)
        if unused := [name for name in OFFERED if getattr(other, name) != getattr(recipe, name)]:
            raise UserError(
                f"changing `{unused[0]}` has no effect on {rest['optimizer']['use']}, which does "
                "not take it or has it in `args`; vary one of `optimizer.args` instead"
            )


def _explained(error: Exception, stage: Stage, donor: Stage | None, data: TaskData) -> str:
    plugins = [*stage.plugins, stage.switch.method, *(donor.plugins if donor else [])]
    if data.dtype:
        inputs = f"inputs are {data.dtype} of shape {data.shape}"
    else:
        inputs = f"images are {' x '.join(map(str, data.shape))}"
        if data.shape[2] == 1 and "channels" in str(error):
            inputs += "; for colour, give the data set `channels: 3`"
    return f"{failure(error, [*filter(None, plugins)])} ({inputs})"
