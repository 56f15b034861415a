"""Find a study's data and code on disk, and pin down their content."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stability_gap.config.base import is_in_arguments
from stability_gap.config.dataset import Dataset, Preparation
from stability_gap.config.paths import at_home, find_path
from stability_gap.config.recipe import Augment, NetworkPlugin, Plugin
from stability_gap.config.study import Study
from stability_gap.errors import UserError
from stability_gap.planning.content import source_digest, whole_digest
from stability_gap.planning.keys import code_digest
from stability_gap.planning.reads import reading_name
from stability_gap.planning.specs import Augmentation, Data, slug

UPRIGHT = ("digits", "mnist", "svhn")  # a mirrored digit is no digit


def anchored(study: Study, files: Sequence[Path]) -> Study:
    """`study`, which was read from `files`, with each of its paths as seen from here."""
    find = partial(find_path, files=files)

    def anchor_use(use: str) -> str:
        module, colon, name = use.partition(":") if ":" in use else use.rpartition(".")
        if not module or not name:
            raise UserError(f"{use!r} is not of the form package.Name or file.py:Name")
        stem = module.replace(".", "/")
        names = [module] if module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
        file = next(filter(None, map(find, names)), None)
        if file is None and module.endswith(".py"):
            raise UserError(f"{use}: there is no file {module}, here or beside the study file")
        if file and "." in file.stem:
            raise UserError(f"{use}: Python cannot import a file with a dot in its name; rename it")
        return f"{file}:{name}" if file else f"{module}{colon}{name}"

    def anchor(node: Any, key: str = "") -> Any:
        if is_in_arguments(key):
            return node
        if isinstance(node, dict):
            return {name: anchor(value, f"{key}.{name}") for name, value in node.items()}
        if isinstance(node, list):
            return [anchor(value, key) for value in node]
        if not isinstance(node, str):
            return node
        last = key.rpartition(".")[2]
        if last == "weights":
            return str(find(node) or node)
        if last not in ("use", "optimizer", "schedule", "method", "augment"):
            return node
        is_word = key.endswith(("method", "method.use", "augment")) and not {".", ":"} & set(node)
        return node if is_word else anchor_use(node)

    config = study.model_dump(mode="json")
    config |= {key: anchor(value) for key, value in config.items() if key != "plots"}
    for dataset in config["datasets"].values():
        if dataset["path"]:
            dataset["path"] = str(find(dataset["path"]) or dataset["path"])
    return Study.model_validate(config | {"store": str(at_home(study.store))})


def located[SomePlugin: Plugin](plugin: SomePlugin | None) -> SomePlugin | None:
    """`plugin` with its folder and the digest of its code, if that is in a file of the user's."""
    if plugin is None or ".py:" not in plugin.use:
        return plugin
    file, _, name = plugin.use.rpartition(":")
    folder = Path(file).parent
    while (folder / "__init__.py").exists() and folder.name not in ("", ".."):  # within a package
        folder = folder.parent
    module = ".".join(Path(file).relative_to(folder).with_suffix("").parts).removesuffix(
        ".__init__"
    )
    return plugin.replace(
        use=f"{module}:{name}", folder=str(folder), code=code_digest(folder, module)
    )


def located_network(name: str, network: NetworkPlugin) -> NetworkPlugin | None:
    """`network` with the digests of its code and of its `weights`."""
    if network.weights and not Path(network.weights).is_file():
        raise UserError(f"models.{name}.weights: there is no file {network.weights}")
    digest = whole_digest(Path(network.weights)) if network.weights else None
    return located(network.replace(weights_digest=digest))


def located_data(name: str, dataset: Dataset, store: Path) -> Data:
    path = dataset.path
    if path is None and dataset.source and Path(copy := f"data/{dataset.source}.npz").exists():
        path = copy
    if path is not None and not Path(path).exists():
        raise UserError(f"datasets.{name}.path: {path} does not exist")
    loader = located(Plugin(use=dataset.use, args=dataset.args or {})) if dataset.use else None
    if loader and path and Path.cwd().is_relative_to(Path(path).resolve()):
        raise UserError(f"datasets.{name}.path holds the working folder, which each run changes")
    if loader:
        source = reading_name(loader, path, store)
    else:
        source = source_digest(Path(path)) if path else str(dataset.source)
    return Data(
        name=f"data/{slug(name)}",
        source=source,
        loader=loader,
        path=path,
        mirror=dataset.mirror,
        preparation=Preparation(**dataset.model_dump(include=set(Preparation.model_fields))),
    )


def augmentation(augment: Augment, name: str, dataset: Dataset) -> Augmentation | Plugin | None:
    if augment is not True:
        return located(augment or None)
    pad = 1 if dataset.source == "digits" else 4  # an eighth of the side, for both
    flip = (dataset.source or name.lower()) not in UPRIGHT
    return Augmentation(
        pad=pad if dataset.pad is None else dataset.pad,
        flip=flip if dataset.flip is None else dataset.flip,
    )
