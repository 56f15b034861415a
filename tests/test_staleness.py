"""Exactly what depends on a change runs again."""

import ast
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, create_model

from stability_gap.config.dataset import Dataset
from stability_gap.config.recipe import Recipe
from stability_gap.config.study import Experiment, Study
from stability_gap.errors import UserError
from stability_gap.planning import keys as digest
from stability_gap.planning.content import save_digests, source_digest
from stability_gap.planning.specs import Split, key_of, settings
from stability_gap.planning.syntax import computation, meaning
from studies import ROOT, TINY, Folder, complete, experiment, merged, planned, random_images
from trajectories import OWN_NETWORK

OBSERVERS = {"interpolation", "path", "probe", "diagnostics"}
TASK_B = {"task_b", *OBSERVERS}
SWITCH = {"control", *TASK_B}
TRAINING = {"task_a", *SWITCH}
SPLITS = {"splits", *TRAINING}
EVERYTHING = {"data", *SPLITS}
TABLES, NOTHING = set(), None  # the tables alone; not even those

BASE = {
    "experiments": experiment(analyses=sorted(OBSERVERS - {"path"})),
    "task_b": {"evaluate_first": 4},
}
RECIPE = {
    "lr": 0.02,
    "momentum": 0.5,
    "weight_decay": 0.1,
    "batch_size": 32,
    "optimizer": "torch.optim.Adam",
    "schedule": "torch.optim.lr_scheduler.LinearLR",
    "warmup": 2,
    "anneal": 9,
    "clip": 1,
    "evaluate_every": 3,
    "freeze": "0",
    "train_only": "0",
    "groups": {"0": {"lr": 0.1}},
}
ONLY_B = {
    "keep_momentum": True,
    "freeze_batch_norm": True,
    "ema": 0.5,
    "mix_in": 2,
    "evaluate_first": 2,
    "precision": "fp32",
}
PREPARATION = {
    "train_per_class": 90,
    "test_per_class": 9,
    "test_share": 0.3,
    "size": 6,
    "channels": 3,
}
CHANGES = {
    "study": ("other", TABLES),
    "seeds": ([0, 1], SPLITS),
    "validation": (0.1, SPLITS),
    "width": (6, TRAINING),
    "stem_stride": (2, TRAINING),
    "batch_norm": (False, TRAINING),
    "augment": (False, TRAINING),
    "precision": ("fp32", TRAINING),
    **{f"task_a.{key}": (value, TRAINING) for key, value in (RECIPE | {"epochs": 3}).items()},
    **{f"task_b.{key}": (value, SWITCH) for key, value in (RECIPE | ONLY_B).items()},
    "task_b.iterations": (20, TASK_B),
    "task_b.method": ("lwf", TASK_B),
    "task_b.watch": (10, TASK_B),
    "replay.size": (99, TABLES),  # for this study, which has no replay
    "replay.share": (0.3, TABLES),
    "replay.homogeneous": (True, TABLES),
    "models": ({"unused": "torchvision.models.resnet18"}, TABLES),
    "variants": ({"soft": {"clip": 1}}, {"task_b"}),
    "sweeps": ({"task_a.lr": [0.1]}, {"task_a", "task_b", "control"}),
    **{f"datasets.digits.{key}": (value, EVERYTHING) for key, value in PREPARATION.items()},
    "datasets.digits.source": ("mnist", EVERYTHING),
    "datasets.digits.path": (__file__, EVERYTHING),
    "datasets.digits.use": ("torchvision.datasets.FakeData", EVERYTHING),
    "datasets.digits.mirror": ("http://127.0.0.1/", NOTHING),
    "datasets.digits.validation": (0.1, SPLITS),
    "datasets.digits.pad": (2, TRAINING),
    "datasets.digits.flip": (True, TRAINING),
    "experiments.dataset": ("svhn", EVERYTHING),
    "experiments.model": ("vgg16", TRAINING),
    "experiments.settings": (["50-50*", "50-50"], TASK_B),
    "experiments.scenario": ("domain-incremental", TASK_B),
    "experiments.seeds": ([5], SPLITS),
    "experiments.variants": ([], TABLES),
    "experiments.analyses": (["probe"], TABLES),
    "experiments.scratch": (True, {"task_a"}),
    "experiments.iterations": (20, TASK_B),
    "tuning": ("results/other", TABLES),
    "interpolation.points": (5, {"interpolation"}),
    "interpolation.batch_norm_batches": (5, {"interpolation", "path"}),
    "interpolation.path_points": (5, {"path"}),
    "interpolation.final_epochs": (2, {"task_b", "interpolation"}),
    "probe.iterations": (5, {"probe"}),
    **{f"diagnostics.{key}": (5, {"diagnostics"}) for key in ("points", "samples", "grid")},
    "metrics.trough_window": (5, {"control", "path", "diagnostics"}),
    **{f"metrics.{key}": (5, TABLES) for key in ("smoothing", "hold", "worst_window")},
    "metrics.goal": (0.5, TABLES),
    "metrics.comparisons": (5, TABLES),
    "metrics.tolerance": (0.1, TABLES),
    "plots": ({"dpi": 50}, NOTHING),
    "packages": (["timm"], TABLES),
    "device": ("cuda", NOTHING),
    "threads": (3, NOTHING),
    "jobs_per_gpu": (2, NOTHING),
    "store": ("elsewhere", NOTHING),
    "snapshot_seconds": (5, NOTHING),
}


def kinds_to_do(before, after):
    new = {folder.partition("/")[0] for folder in set(after.work) - set(before.work)}
    return new if after.key != before.key else NOTHING


@pytest.mark.parametrize("key", CHANGES)
def test_a_config_key_reruns_exactly_what_depends_on_it(key):
    change, expected = CHANGES[key]
    for part in reversed(key.split(".")):
        change = {part: change}
    if "experiments" in change:
        change = {"experiments": [BASE["experiments"][0] | change["experiments"]]}
    assert kinds_to_do(planned(**BASE), planned(**merged(BASE, change))) == expected


def test_no_config_key_is_missing_from_that_table():
    keys = {f"datasets.digits.{key}" for key in Dataset.model_fields}
    keys |= {f"experiments.{key}" for key in Experiment.model_fields}
    for name, field in Study.model_fields.items():
        if isinstance(field.default, BaseModel) and name != "plots":
            keys |= {f"{name}.{key}" for key in type(field.default).model_fields}
        elif name not in ("datasets", "experiments"):
            keys.add(name)
    assert keys - set(CHANGES) == {"experiments.rotations", "datasets.digits.args"}  # tested below


def test_a_datasets_arguments_rerun_everything():
    entry = {"use": "torchvision.datasets.FakeData"}
    before, after = (
        planned(**BASE, datasets={"digits": entry | {"args": {"size": size}}}) for size in (1, 2)
    )
    assert kinds_to_do(before, after) == EVERYTHING


@pytest.mark.parametrize(
    ("fields", "top"), [({"rotations": [0, 9]}, {}), ({}, {"replay": {"size": 99}})]
)
def test_a_scenarios_own_keys_rerun_task_b_alone(fields, top):
    domain = {"scenario": "domain-incremental", "settings": "50-50"}
    after = planned(experiments=experiment(**domain, **fields), **top)
    assert kinds_to_do(planned(experiments=experiment(**domain)), after) == {"task_b"}


def test_two_seeds_never_share_a_key():
    work = planned(**BASE, seeds=list(range(20))).work
    assert len({folder.rpartition("-")[2] for folder in work}) == 1 + 20 * len(SPLITS)


def test_the_datas_content_is_in_the_key_and_its_path_and_age_are_not():
    def plan(path):
        return planned(**BASE, datasets={"digits": {"path": path}})

    arrays = random_images()
    np.savez("a.npz", **arrays)
    before = plan("a.npz")
    shutil.copy("a.npz", "b.npz")
    assert kinds_to_do(before, plan("b.npz")) is NOTHING
    arrays["x_test"][0, 0, 0, 0] ^= 1
    np.savez("a.npz", **arrays)
    assert kinds_to_do(before, plan("a.npz")) == EVERYTHING


def test_the_digest_is_blind_to_comments_docstrings_and_the_python_version():
    code = 'def f(x, *, y=None):\n    return f"{x:>{y}} é", {**y, 1: x}\n'
    noted = '"""A module."""\n' + code.replace(
        "    return", '    """Why."""\n    # how\n    return'
    )
    found = [key_of(meaning(ast.parse(c))) for c in (code, noted, code.replace("1", "2"))]
    assert found[0] == found[1] == "163c84d39fc9" != found[2]  # as on Python 3.11 to 3.15


def test_an_import_has_one_digest_on_every_python_unless_it_is_lazy():
    class Import(ast.AST):  # as Python 3.15 has it
        _fields = ("names", "is_lazy")

    eager, lazy = (meaning(Import([ast.alias("a")], is_lazy)) for is_lazy in (0, 1))
    before = ["Import", {"names": [["alias", {"name": "'a'"}]]}]
    assert meaning(ast.parse("import a").body[0]) == eager == before != lazy


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('x = "train val test".split()', 'x = "train test val".split()'),
        ('einsum("bat chan wid -> bat", x)', 'einsum("bat chan wid -> wid", x)'),
        ("from a import f\nf()", "from b import f\nf()"),
        ("import one_patch", "import another_patch"),
        ("size: int = 1", "size: int = 2"),
        ("if x < 1: raise E('no')", "if x < 2: raise E('no')"),
        ("class P(NamedTuple):\n a: int\n b: int", "class P(NamedTuple):\n b: int\n a: int"),
    ],
)
def test_what_only_looks_like_a_message_or_a_hint_still_counts(first, second):
    assert meaning(computation(ast.parse(first))) != meaning(computation(ast.parse(second)))


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A copy of the package, from which keys take their code. Call it to edit a file."""
    shutil.copytree(ROOT / "workflow/stability_gap", tmp_path / "clone/stability_gap")
    monkeypatch.setattr(digest, "IMPORT_ROOT", tmp_path / "clone")

    def forget():
        digest.computing_code.cache_clear()
        digest.package_digest.cache_clear()

    def edit(file, pattern=r"\Z", replacement="EDITED = 1\n"):
        path = tmp_path / "clone/stability_gap" / file
        text, count = re.subn(pattern, replacement, path.read_text(), count=1)
        assert count, f"{file} no longer has {pattern}"
        path.write_text(text)
        forget()

    forget()
    yield edit
    forget()


def test_the_digest_leaves_out_libraries_that_are_installed_beside_the_package(clone):
    before = planned()
    Path("clone/torch.py").touch()
    clone("../torch.py")
    assert kinds_to_do(before, planned()) is NOTHING


def two_networks_on_two_sources():
    np.savez("own.npz", **random_images())
    analyses = sorted(OBSERVERS - {"path"})
    experiments = experiment(analyses=analyses) + experiment(dataset="own", model="vgg16")
    return planned(experiments=experiments, datasets={"own": {"path": "own.npz"}})


MESSAGE = (r'(raise \w+\(\s*f?")', r"\1Sorry: ")
HINT = (r"(?s)(\nimport )(.*?def step\(self\)) -> None", r"\nfrom typing import Never\1\2 -> Never")
VGG = {"task_a/own", "task_b/own", "control/own"}
RESNET = {f"{kind}/digits" for kind in TRAINING}


@pytest.mark.parametrize(
    ("file", "edit", "expected"),
    [
        ("config/base.py", MESSAGE, set()),
        ("config/recipe.py", (), set()),
        ("data/folder.py", MESSAGE, set()),
        ("data/folder.py", (), set()),
        ("data/npz.py", MESSAGE, set()),
        ("engine/trainer.py", HINT, set()),
        ("engine/checkpoint.py", ("delete its folder", "remove that folder"), set()),
        ("experiments/train.py", ("resuming from", "going on from"), set()),
        ("planning/plan.py", (), set()),
        ("planning/specs.py", ("    first: int = 0\n", "\\g<0>    last: int = 0\n"), set()),
        ("store/progress.py", (), set()),
        ("models/vgg.py", (), VGG),
        ("models/resnet.py", (), RESNET),
        ("experiments/probe.py", (), {"probe/digits"}),
        ("engine/trainer.py", (r"cross_entropy\(", "nll_loss("), VGG | RESNET),
        ("planning/specs.py", (r"scale \* at", "2 * scale * at"), VGG | RESNET),
        ("data/builtin.py", (), RESNET | {"data/digits", "splits/digits"}),
        ("data/splits.py", (), VGG | RESNET | {"splits/digits", "splits/own"}),
    ],
)
def test_an_edit_of_the_code_retrains_only_what_it_computes(file, edit, expected, clone):
    before = two_networks_on_two_sources()
    clone(file, *edit)
    new = set(two_networks_on_two_sources().work) - set(before.work)
    assert {folder.partition("-")[0] for folder in new} == expected


def test_a_new_setting_keeps_every_key_and_an_edited_default_does_not():
    def with_field(**field):
        return create_model("Recipe", __base__=Recipe, **field)

    extended = with_field(nesterov=(bool, False))
    assert settings(extended(lr=0.1)) == settings(Recipe(lr=0.1)) == {"lr": 0.1}
    assert settings(extended(nesterov=True)) == {"nesterov": True}
    assert settings(extended(), edited=True) == {"nesterov": False}
    assert settings(with_field(lr=(float, 0.1))()) == {"lr": 0.1}


def test_a_new_version_of_one_kind_of_work_reruns_it_and_what_follows(monkeypatch):
    before = planned(**BASE)
    monkeypatch.setattr(Split, "version", Split.version + 1)
    assert kinds_to_do(before, planned(**BASE)) == SPLITS


def test_other_names_for_the_data_and_the_network_and_compression_retrain_nothing():
    def plan(name):
        return planned(
            datasets={name: {"path": f"{name}.npz"}},
            models={name: "net.py:net"},
            experiments=experiment(dataset=name, model=name),
        )

    Path("net.py").write_text(OWN_NETWORK)
    arrays = random_images(shape=(8, 8))
    np.savez("first.npz", **arrays)
    np.savez_compressed("second.npz", **dict(reversed(arrays.items())))
    first = complete(plan("first"), "data", "splits", "task_a")
    assert [work.key for work in plan("second").work.values()] == [
        w.key for w in first.work.values()
    ]
    assert plan("second").runs[0].parent.folder == first.runs[0].parent.folder


def test_an_images_name_is_in_no_key_and_its_class_is():
    for number, name in enumerate(["cat/a.png", "cat/b.png", "dog/a.png"]):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Path("pets", name).write_bytes(bytes([number]))
    before = source_digest(Path("pets"))
    save_digests()
    Path("pets/cat/a.png").rename("pets/cat/z.png")
    assert source_digest(Path("pets")) == before
    Path("pets/cat/z.png").rename("pets/dog/z.png")
    assert source_digest(Path("pets")) != before


@pytest.mark.parametrize(
    "loading",
    [
        "import sys\nsys.path.append('src')\nfrom own_layers import SIZE\n",
        "import runpy\nSIZE = runpy.run_path('src/own_layers.py')['SIZE']\n",
    ],
)
def test_a_file_that_the_users_code_loads_from_elsewhere_is_watched(loading, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    config = {"models": {"own": "net.py:net"}, "experiments": experiment(model="own")}
    Path("net.py").write_text(loading + OWN_NETWORK)
    Path("src").mkdir()
    layers = Path("src/own_layers.py")
    layers.write_text("SIZE = 1")
    before = complete(planned(**config), "data", "splits", "task_a")
    layers.write_text("SIZE = 1  # a comment")
    assert kinds_to_do(before, planned(**config)) is NOTHING
    layers.write_text("SIZE = 2")
    assert kinds_to_do(before, planned(**config)) == {"task_a", "task_b", "control"}

    for module in ("net", "own_layers"):  # as in a job that was queued before the edit
        sys.modules.pop(module, None)
    with pytest.raises(UserError, match=r"own_layers\.py changed after this run began"):
        complete(before, "task_b")
    layers.write_text("SIZE = 1")
    sys.modules.pop("own_layers", None)
    assert kinds_to_do(before, planned(**config)) is NOTHING


DRAWING = {"figure": 4, "report": 1}


@pytest.mark.xdist_group("finished")
def test_an_edit_of_the_code_reruns_exactly_what_depends_on_it(finished, tmp_path):
    finished.root = tmp_path / "clone"
    for part in ("workflow", "envs", "profiles"):
        shutil.copytree(ROOT / part, finished.root / part, copy_function=shutil.copy)
    shutil.copy(ROOT / "Snakefile", finished.root)
    package = finished.root / "workflow/stability_gap"
    for file, addition in [
        ("engine/trainer.py", '# a comment\n"""A docstring."""'),
        ("../../envs/training.yaml", "      - six"),
        ("store/progress.py", "EDITED = 1"),
    ]:
        (package / file).write_text(f"{(package / file).read_text()}{addition}\n")
    assert finished.pending() == {}
    for file, addition, expected in [
        ("jobs/report.html", "<p>", {"report": 1}),
        ("plots/canvas.py", "EDITED = 1", DRAWING),
        ("store/collect.py", "EDITED = 1", {"tables": 1} | DRAWING),
        ("experiments/probe.py", "EDITED = 1", {"check": 1, "probe": 1, "tables": 1} | DRAWING),
    ]:
        original = (package / file).read_text()
        (package / file).write_text(f"{original}{addition}\n")
        assert finished.pending() == expected, file
        (package / file).write_text(original)
    finished.change(plots={"colors": ["red"]}, device="auto", threads=2)
    assert finished.pending() == DRAWING


def test_an_edit_made_during_a_run_never_lands_under_the_old_key(tmp_path):
    (tmp_path / "net.py").write_text(
        "import pathlib, torch\n"
        "def net(num_classes):\n"
        "    pathlib.Path('helper.py').write_text('SIZE = 2')  # the edit, while `check` runs\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, num_classes))\n"
        "import helper\n"
    )
    (tmp_path / "helper.py").write_text("SIZE = 1")
    changes = {"models": {"own": "net.py:net"}, "experiments": experiment(model="own")}
    output = Folder(tmp_path, merged(TINY, changes)).run(fails=True)
    assert "net:net changed after this run began" in output
    assert not list(tmp_path.glob("store/task_a/*/record.json"))
