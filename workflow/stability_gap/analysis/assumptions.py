"""What a study chose where the paper is silent, in sentences. Only what it used is named."""

from collections.abc import Iterator, Sequence

from stability_gap.config.recipe import NetworkPlugin, Plugin, Recipe
from stability_gap.config.study import Study
from stability_gap.planning.series import Series

BUILT_IN = {
    "resnet18": "ResNet-18 has a 3 by 3 stem and no max-pool",
    "vgg16": "VGG-16 ends in one linear layer",
}


def assumptions(study: Study, series: Sequence[Series]) -> Iterator[str]:
    """Those of the baseline."""
    for name in dict.fromkeys(one.model for one in series):
        if name in study.models:
            yield f"The network {name} is {_network(study.models[name])}."
        else:
            yield (
                f"{BUILT_IN[name]}. It has width {study.width} (the paper's is 64), a stem of "
                f"stride {study.stem_stride}, and {'' if study.batch_norm else 'no '}batch norm."
            )
    augmentation = "pad and crop, with a flip where the data set allows it"
    if isinstance(study.augment, Plugin):
        augmentation = _plugin(study.augment)
    yield f"Augmentation is {augmentation if study.augment else 'off'}. Batches are always full."
    a, b = study.task_a, study.task_b
    yield f"Task A: {a.epochs:,} epochs of {_recipe(a)}." if a.epochs else "Task A is not trained."
    yield f"Each later task: {b.iterations:,} iterations of {_recipe(b)}."
    for one in (one for one in study.experiments if one.iterations):
        yield f"For {one.dataset}, {', '.join(one.settings)} it has {one.iterations:,} iterations."
    yield f"Momentum is {'carried over' if b.keep_momentum else 'reset'} at the switch."
    if b.freeze_batch_norm:
        yield "Batch norm's statistics are frozen after task A."
    if b.ema:
        yield f"Scores are of a moving average of the weights, with decay {b.ema:g}."
    if b.mix_in:
        yield f"New samples rise to their share of a batch over {b.mix_in:,} iterations."
    if any(one.scenario != "homogeneous" and "*" not in one.setting for one in series):
        yield (
            f"Class- and domain-incremental tasks without a star replay a buffer of "
            f"{study.replay.size:,} earlier images, as {study.replay.share:.0%} of each batch."
        )
    yield "Splits are stratified by class and drawn from the seed."
    then = f", then after every {b.evaluate_every:,}" if b.evaluate_first < b.iterations else ""
    first = min(b.evaluate_first, b.iterations)
    when = f"each of the first {first:,}" if first else f"every {b.evaluate_every:,}"
    yield f"The whole test set is scored after {when} iterations{then if first else ''}."
    if (watch := min(b.watch, b.iterations)) > first and b.evaluate_every > 1:
        yield (
            f"The other iterations up to {watch:,} are scored in full only while they may be a new "
            "lowest point. The control is not watched, so its depth can be too small."
        )


def _recipe(recipe: Recipe) -> str:
    settings = f"rate {recipe.lr:g}, momentum {recipe.momentum:g} and weight decay "
    settings += f"{recipe.weight_decay:g}"
    parts = [
        f"{_plugin(recipe.optimizer)}, which is offered {settings}"
        if recipe.optimizer
        else f"SGD with {settings}",
        f"batches of {recipe.batch_size}",
    ]
    if recipe.schedule:
        parts.append(f"the schedule {_plugin(recipe.schedule)}")
    if recipe.warmup:
        parts.append(f"a warm-up of {recipe.warmup:,} iterations")
    if recipe.anneal:
        parts.append(f"a rate that falls linearly to 0 at iteration {recipe.anneal:,}")
    if recipe.clip:
        parts.append(f"gradients clipped to norm {recipe.clip:g}")
    if recipe.freeze:
        parts.append(f"{', '.join(recipe.freeze)} frozen")
    if recipe.train_only:
        parts.append(f"only {', '.join(recipe.train_only)} trained")
    for part, group in recipe.groups.items():
        own = " and ".join(f"{name} {value:g}" for name, value in group if value is not None)
        parts.append(f"{own} for {part}")
    return "; ".join(parts)


def _network(network: NetworkPlugin) -> str:
    parts = [_plugin(network)]
    if network.weights:
        parts.append(f"from the weights in {network.weights}")
    if network.normalise != "fit":
        parts.append(f"with `normalise` {network.normalise}")
    if network.input_size:
        parts.append("on inputs resized to {} by {}".format(*network.input_size))
    return ", ".join(parts)


def _plugin(plugin: Plugin) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in plugin.args.items())
    return f"{plugin.use}({arguments})" if arguments else plugin.use
