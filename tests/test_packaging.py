import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from studies import ROOT, jobs_in

SHIPPED = [
    "Snakefile",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "config",
    "envs",
    "profiles",
    "workflow",
]
SHORT = ["seeds=0", "width=4", "task_a={epochs: 1}", "task_b={iterations: 3}"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(origin, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "environment"
    source.mkdir()
    call("cp", "-r", *SHIPPED, source, cwd=ROOT)
    venv.create(prefix)
    # It borrows this environment's libraries, where pip would download 6 GB of them.
    (next(prefix.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        "\n".join(site.getsitepackages())
    )
    if origin == "wheel":
        call(
            sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path, cwd=source
        )
        (package,) = tmp_path.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
            call("git", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    call(
        prefix / "bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", package
    )
    shutil.rmtree(source)

    command = prefix / "bin/stability-gap"
    assert re.fullmatch(r"stability-gap \d\S+\n", call(command, "--version"))
    assert call(command, "--help").startswith("usage: stability-gap")
    assert (
        jobs_in(call(command, "--dry-run", "--configfile", "config/paper.yaml"))["train_task_a"]
        == 18
    )
    call(command, "fig1", "--config", *SHORT, "experiments=[{dataset: digits, analyses: []}]")
    assert Path("results/study/figures/fig1.pdf").exists()
    assert jobs_in(call(command, "--dry-run"))["figure"] == 8
    commit = r'"commit": "release \d' if origin == "wheel" else r'"commit": "[0-9a-f]{40}"'
    assert re.search(commit, Path("results/study/provenance.json").read_text())


def test_the_suite_runs_on_the_versions_that_jobs_run_on():
    def pins(*files):
        return {pin for file in files for pin in re.findall(r"\S+==\S+", file.read_text())}

    assert pins(*ROOT.glob("envs/*")) <= pins(ROOT / "tests/requirements.txt")
    python = (ROOT / ".python-version").read_text()
    assert all(f"- python={python}" in file.read_text() for file in ROOT.glob("envs/*.yaml"))
