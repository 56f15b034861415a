"""A study's `packages`, with the real pip and wheels that are made here."""

import json
import os
import shlex
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stability_gap.errors import UserError
from stability_gap.jobs import check, packages, requirements
from stability_gap.jobs.commands import Commands
from stability_gap.jobs.exits import one_line_errors
from studies import ROOT, TINY, Folder, complete, experiment, merged, planned

SHOW = "import json, stability_gap.store.provenance as p; print(json.dumps(p.provenance()))"


def wheel(name, version, *needs):
    Path("wheels").mkdir(exist_ok=True)
    facts = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    path, info = Path(f"wheels/{name}-{version}-py3-none-any.whl"), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(f"{name}.py", "")
        file.writestr(f"{info}/METADATA", "\n".join(facts + [f"Requires-Dist: {n}" for n in needs]))
        file.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        file.writestr(f"{info}/RECORD", "")
    return path.absolute()


@pytest.fixture
def offline(monkeypatch):
    """pip sees only our wheels. This environment stands in for conda's, with one pin."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("wheels").absolute()))
    create = venv.create

    def create_on_these_libraries(place, **options):
        create(place, **options | {"system_site_packages": False})
        (own,) = place.glob("lib/*/site-packages")
        (own / "libraries.pth").write_text("\n".join(site.getsitepackages()))

    monkeypatch.setattr(venv, "create", create_on_these_libraries)
    Path("training.yaml").write_text("- python=3.14\n- pip:\n  - numpy==2.6.0\n")
    monkeypatch.setattr(packages, "TRAINING_ENVIRONMENT", Path("training.yaml"))


def install(*wanted):
    folder = packages.environment(list(wanted))
    packages.main(list(wanted), str(folder))
    return folder


@pytest.mark.usefixtures("offline")
def test_packages_are_installed_once_beside_the_pins_and_their_versions_recorded(capsys):
    wheel("zoo", "2.0", "numpy<1")
    wheel("zoo", "1.0", "numpy", "keeper")
    wheel("keeper", "0.3")
    wheel("numpy", "0.9")
    folder = install("zoo")
    variables = os.environ | {"PYTHONPATH": str(ROOT / "workflow")}
    record = subprocess.check_output([folder / "bin/python", "-c", SHOW], env=variables)
    versions = json.loads(record)["versions"]
    assert (versions["zoo"], versions["keeper"]) == ("1.0", "0.3")
    assert not list(folder.glob("lib/*/site-packages/numpy*"))
    assert install("zoo") == folder
    assert capsys.readouterr().out == "note: installing `packages`, once: zoo\n"


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(("wanted", "cause"), [("zoo", "conflict"), ("absent", "absent")])
def test_what_is_unknown_or_needs_other_pins_is_refused_and_leaves_nothing(wanted, cause):
    wheel("zoo", "2.0", "numpy<1")
    wheel("numpy", "0.9")
    with pytest.raises(UserError, match=rf"^`packages` cannot be installed: .*{cause}.*\.log$"):
        install(wanted)
    assert not packages.environment([wanted]).exists()


@pytest.mark.usefixtures("offline")
def test_another_build_of_a_pinned_version_is_refused():
    build = wheel("numpy", f"{packages.metadata.version('numpy')}+mine")
    with pytest.raises(UserError, match="`packages` would replace numpy"):
        install(f"numpy @ {build.as_uri()}")


@pytest.mark.parametrize(
    "text",
    ["--index-url=x", "-r more.txt", "timm --pre", "timm; touch x", "$(touch x)", "a @ b\n-c", ""],
)
def test_anything_but_a_requirement_is_refused(text):
    with pytest.raises(UserError, match=r"^config: packages: .* is not a requirement.*$"):
        requirements.parsed(["timm>=1", text])


@given(st.text("$(){}`'\"\\;&|<>*~#ab", min_size=1))
def test_a_requirement_reaches_the_installer_as_text_and_never_the_shell(address):
    snakemake = SimpleNamespace(with_conda=True, runs_jobs=True, on_cluster=False)
    command = Commands(snakemake, requirements.parsed([text := f"zoo @ file:///{address}"]))
    words = shlex.split(command.installing("check", {}))
    assert not any("file:" in word for word in words)
    spec = json.loads(Path(words[words.index("packages") + 1]).read_text())
    assert [one.replace(" ", "") for one in spec["requirements"]] == [text.replace(" ", "")]


def test_cluster_jobs_use_the_packages_and_neither_install_nor_fork():
    snakemake = SimpleNamespace(with_conda=True, runs_jobs=False, on_cluster=True)
    command = Commands(snakemake, requirements.parsed(["timm"])).training(
        "run_stage", {}, on_cpu=True
    )
    _, names, python, *arguments = shlex.split(command)
    assert names == "STABILITY_GAP_PACKAGES=timm"
    assert python == f"{packages.environment(['timm'])}/bin/python"
    assert arguments[:-1] == ["-P", "-m", "stability_gap", "run_stage"]
    assert not list(Path().iterdir())


def test_without_conda_a_missing_package_stops_the_run_before_any_job(tmp_path):
    wanted = ["numpy", "pytest<1", "absent-zoo", "colorama-zoo; os_name == 'nt'"]
    folder = Folder(tmp_path / "study", merged(TINY, {"packages": wanted}))
    (line,) = (line for line in folder.run(fails=True).splitlines() if "`packages`" in line)
    assert line.endswith(f"run `{sys.executable} -m pip install 'pytest<1' absent-zoo`")
    assert not (folder.path / "store").exists()


@pytest.mark.xdist_group("finished")
def test_adding_a_package_trains_nothing(finished):
    finished.change(packages=["pytest"])
    assert finished.pending().keys() <= {"tables", "figure", "report"}


@pytest.mark.parametrize(
    "code", ["import absent_zoo\ndef make(): pass", "def make():\n    import absent_zoo.models"]
)
def test_code_that_imports_a_missing_library_is_refused_with_a_line_on_packages(code):
    Path("net.py").write_text(code)
    plan = planned(models={"mine": {"use": "net.py:make"}}, experiments=experiment(model="mine"))
    complete(plan, "data", "splits")
    with pytest.raises(SystemExit, match=r"^error: .*absent_zoo.*`packages`$"), one_line_errors():
        check.main(plan.study.model_dump(mode="json"))
