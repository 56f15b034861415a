"""A store that version 0.1 made is taken over with no training."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stability_gap.engine.trainer import Trainer
from stability_gap.jobs import discard
from stability_gap.jobs.run_stage import run_stage
from stability_gap.planning.runtime import Runtime
from stability_gap.store.files import read_record
from stability_gap.store.migration import Migration
from studies import ROOT, STORE, TINY, Folder, experiment, jobs_in, merged, planned, random_images
from trajectories import OWN_NETWORK

pytestmark = pytest.mark.xdist_group("migration")
SMALL = {
    "experiments": experiment(),
    "width": 8,  # a narrower ResNet crashes version 0.1 on a CPU without AVX-512
    "task_a": {"epochs": 1},
    "task_b": {"iterations": 8},
}
OWN = {"datasets": {"own": {"path": "own.npz"}}, "experiments": experiment(dataset="own")}
STUDIES = {
    "observed": {"experiments": experiment(analyses=["interpolation", "probe"])},
    "own data": OWN,
    "stock optimizer": {"task_b": {"optimizer": "torch.optim.Adam", "ema": 0.5}},
    "replay": {"experiments": experiment(scenario="class-incremental", settings="50-50")},
    "own network": {"models": {"own": "net.py:net"}, "experiments": experiment(model="own")},
    "validation": {
        "validation": 0.1,
        "experiments": experiment(scenario="domain-incremental", settings="50-50"),
    },
    "unfinished": {"seeds": [1]},
}
# Run by the old code. The last study is stopped in task A, and then finished in a copy.
MAKE_OLD_STORE = """
import json, os, shutil, signal, sys
from stability_gap.config.load import load_study
from stability_gap.engine.trainer import Trainer
from stability_gap.jobs.fill import fill
from stability_gap.locate import anchored
from stability_gap.plan import Plan
from stability_gap.workplace import Workplace

def complete(config, store="store"):
    for work in Plan(anchored(load_study(config), [])).work.values():
        fill(work, Workplace(store=store))

*finished, unfinished = json.loads(sys.argv[1])
for config in finished:
    complete(config)
complete(unfinished, "unbroken")
step = Trainer.step
Trainer.step = lambda t: (step(t), t.iteration == 5 and os.kill(os.getpid(), signal.SIGTERM))
complete(unfinished)
"""


def config(name):
    old_keys = {"interpolation": {"points": 3, "batch_norm_batches": 2}}
    return merged(merged(TINY, SMALL), STUDIES[name]) | old_keys


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    code, folder = tmp_path_factory.mktemp("old-code"), tmp_path_factory.mktemp("old-run")
    archive = subprocess.run(["git", "archive", "ea09db4", "workflow"], cwd=ROOT, stdout=-1)
    assert archive.returncode == 0, "this test needs the git history"
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    (folder / "net.py").write_text(OWN_NETWORK)
    np.savez(folder / "own.npz", **random_images())
    command = [sys.executable, "-c", MAKE_OLD_STORE, json.dumps(list(map(config, STUDIES)))]
    environment = {"PYTHONPATH": str(code / "workflow")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "stopped at step 5" in done.stderr, done.stderr
    return folder


@pytest.fixture(autouse=True)
def old_store(made_once, tmp_path):
    shutil.copytree(made_once, tmp_path, dirs_exist_ok=True)


def upgraded(name):
    """The study's plan, completed. Also the kinds of folder that were taken over."""
    plan = planned(**config(name))
    candidates = Migration(plan.study).candidates
    for folder, work in plan.work.items():
        run_stage(work, Runtime(store=STORE), old=candidates.get(folder, []))
    taken = [folder for folder in plan.work if "taken_over_from" in read_record(STORE / folder)]
    return plan, {folder.partition("/")[0] for folder in taken}


def contents(pattern):
    return {file: file.read_bytes() for file in Path().glob(pattern)}


def test_the_same_command_takes_a_store_over_and_leaves_the_old_folders_whole(tmp_path):
    folder, before = Folder(tmp_path, config("observed")), contents("store/*/*/*")
    expected = {"prepare_data": 1, "generate_splits": 1, "check": 1, "tables": 1}
    # Task A, task B, the control, the line and the probe. Version 0.1 did not retrace the path.
    assert jobs_in(folder.run("tables")) == expected | {"take_over": 5, "retrace_path": 1}
    taken = {name: r for name, r in folder.stages().items() if "taken_over_from" in r}
    assert len(taken) == 5
    for name, record in taken.items():
        old = (STORE / name).with_name(record["taken_over_from"])
        assert record["finished"] == read_record(old)["finished"]
        (table,) = (STORE / name).glob("*.csv")
        assert table.read_bytes() == before[old / table.name]
    assert before.items() <= contents("store/*/*/*").items()
    assert folder.pending("tables") == {}


@pytest.mark.parametrize("name", ["own data", "stock optimizer", "replay"])
def test_taking_over_makes_no_step_of_training(name, monkeypatch):
    monkeypatch.delattr(Trainer, "step")
    assert upgraded(name)[1] == {"task_a", "task_b", "control"}


@pytest.mark.parametrize(
    ("name", "taken"), [("own network", set()), ("validation", {"task_a", "control"})]
)
def test_what_now_trains_differently_is_not_taken_over(name, taken):
    assert upgraded(name)[1] == taken


def test_stages_are_not_taken_over_if_their_data_now_prepares_differently(capsys):
    np.savez("own.npz", **random_images(seed=1))
    assert upgraded("own data")[1] == set()
    assert "no longer hold" in capsys.readouterr().out


def test_an_unfinished_stage_goes_on_from_its_snapshot_to_the_unbroken_curve():
    plan, taken = upgraded("unfinished")
    task_a = STORE / plan.runs[0].parent.folder
    assert (taken, read_record(task_a)["resumed_from_step"]) == (set(), 5)
    for stage in (task_a, STORE / plan.runs[0].stage.folder):
        (unbroken,) = contents(f"unbroken/{stage.parent.name}/*/curve.csv").values()
        assert (stage / "curve.csv").read_bytes() == unbroken


def test_an_old_curve_that_was_cut_is_restored(monkeypatch):
    monkeypatch.delattr(Trainer, "step")
    whole = contents("store/task_a/own-*/curve.csv")
    for file, content in whole.items():
        file.write_bytes(b"".join(content.splitlines(keepends=True)[:-1]))
    plan, taken = upgraded("own data")
    assert taken == {"task_a", "task_b", "control"}
    assert [(STORE / plan.runs[0].parent.folder / "curve.csv").read_bytes()] == [*whole.values()]


def test_a_stage_that_is_forced_or_deleted_is_trained_and_not_taken_over():
    plan = planned(**config("own data"))
    control, task_b = plan.runs[0].control.folder, plan.runs[0].stage.folder
    discard.main(plan.study.model_dump(mode="json"), control)
    assert upgraded("own data")[1] == {"task_a", "task_b"}
    shutil.rmtree(STORE / task_b)
    assert upgraded("own data")[1] == {"task_a"}
