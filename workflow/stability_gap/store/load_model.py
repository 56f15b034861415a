"""A run's trained model, found by its labels in the tables."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stability_gap.config.base import suggestion
from stability_gap.config.recipe import NetworkPlugin
from stability_gap.data.randomness import seeded
from stability_gap.engine import checkpoint
from stability_gap.errors import UserError
from stability_gap.models.build import build_model
from stability_gap.models.classifier import Classifier
from stability_gap.planning.keys import code_digest
from stability_gap.planning.series import ROW, control_names
from stability_gap.planning.specs import Stage
from stability_gap.store.files import CHECKPOINT, RECORD, read_json, read_record


def load_model(results: str | os.PathLike[str], **labels: object) -> Classifier:
    """The model that a run of the study in `results` ended with, on the CPU and in `eval()` mode.

    `labels` are columns of the tables, as many as it takes to choose one run. By default `variant`
    is the baseline and `task` is the last; task 1 is task A. The model takes uint8 images
    (n, channels, height, width), or a Dataset's other inputs, and gives logits in the order of its
    `class_names`.
    """
    results = Path(results).expanduser()
    if not (results / "provenance.json").is_file():
        raise UserError(f"{results} has no provenance.json; give a folder such as results/<study>")
    provenance = read_json(results / "provenance.json")
    run = _chosen(provenance, labels)
    folder, store = run["folder"], provenance["config"]["store"]
    if "diverged_at" in provenance["stages"][folder]:
        raise UserError(f"{folder} diverged, so it has no model")
    # The study's paths start at its working folder, which is one of those above `results`.
    homes = (*Path(os.path.normpath(results.absolute())).parents, Path.cwd())
    home = next((home for home in homes if (home / store / folder / RECORD).exists()), None)
    if home is None:
        raise UserError(f"{Path(store, folder)} is not there; run the study to train it again")

    stage = Stage(**read_record(home / store / folder)["spec"])
    network, data = stage.network, provenance["data"][run["dataset"]]
    if isinstance(network, NetworkPlugin) and network.folder:
        network = network.replace(folder=str(home / network.folder))
        code_digest.cache_clear()  # a notebook outlives an edit
        if code_digest(Path(str(network.folder)), network.use.partition(":")[0]) != network.code:
            raise UserError(
                f"{network.use} in {network.folder} is not the code that {folder} was trained "
                "with; restore it, or run the study again"
            )
    with seeded([stage.seed, 1, 0]):  # as task A built it, with anything that it drew at random
        model = build_model(network, tuple(data["shape"]), len(data["classes"]), data.get("dtype"))
    state = checkpoint.load(home / store / folder / CHECKPOINT)
    model.load_state_dict(state["average"] or state["model"])
    model.class_names = data["classes"]
    model.register_forward_pre_hook(_require_stored_form)
    return model.eval()


def _chosen(provenance: dict[str, Any], labels: dict[str, object]) -> dict[str, Any]:
    """The labels and the `folder` of the one stage that `labels` choose."""
    runs = provenance["runs"]
    scratch: list[dict[str, Any]] = provenance.get("scratch", [])
    stages = [run | {"folder": run["stage"]} for run in scratch]
    for run, control in zip(runs, control_names(runs), strict=True):
        stages += [run | {"folder": run["stage"]}]
        stages += [run | {"folder": run["control"], "variant": control}]
        stages += [run | {"folder": run["parent"], "task": 1}] if run["task"] == 2 else []
    for name, value in (labels | {"variant": labels.get("variant", "baseline")}).items():
        if name not in ROW:
            raise UserError(f"{name!r} is no label of a run; {suggestion(name, ROW)}")
        known = _values(stages, name)
        if not (stages := [stage for stage in stages if str(stage[name]) == str(value)]):
            raise UserError(f"no such run has {name}={value!r}; {suggestion(str(value), known)}")
    if len({stage["folder"] for stage in stages}) > 1:
        for name in ROW:
            if name != "task" and len(known := _values(stages, name)) > 1:
                raise UserError(f"several runs match; give `{name}` too: {', '.join(known[:20])}")
    return max(stages, key=lambda stage: stage["task"])


def _values(stages: list[dict[str, Any]], name: str) -> list[str]:
    return list(dict.fromkeys(str(stage[name]) for stage in stages))


def _require_stored_form(model: Classifier, inputs: tuple[Tensor, ...]) -> None:
    """Pixels on 0..1 would pass for nearly black images, and give wrong logits with no error."""
    shape, dtype = model.standardise.input_shape, model.standardise.input_dtype
    for x in inputs:
        if not torch.is_tensor(x) or (x.shape[1:], x.dtype) != (shape, dtype):
            found = f"{x.dtype} of shape {(*x.shape,)}" if torch.is_tensor(x) else type(x).__name__
            raise UserError(
                f"the model takes {dtype} of shape (n, {', '.join(map(str, shape))}), not {found}; "
                "`model.network` takes what is standardised already"
            )
