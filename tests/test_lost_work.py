"""The pipeline deletes only what it made, and notices what is damaged."""

import shutil
from pathlib import Path

import pytest

from stability_gap.engine.trainer import Trainer
from stability_gap.errors import UserError
from stability_gap.jobs import clean, redraw, tables
from stability_gap.store.in_use import claim
from stability_gap.store.lineage import is_finished
from studies import STORE, complete, experiment, jobs_in, planned, tabulated

pytestmark = pytest.mark.xdist_group("finished")
RESULTS = Path("results/tiny")


@pytest.fixture
def here(finished, monkeypatch):
    """The finished study, as the present folder."""
    monkeypatch.chdir(finished.path)
    return finished


def cut_at_a_line_end(file):
    whole = file.read_bytes()
    file.write_bytes(b"".join(whole.splitlines(keepends=True)[:2]))
    return whole


def clean_twice(store="store"):
    for _ in range(2):  # the first only lists
        clean.main(store, remove=True)


@pytest.mark.usefixtures("here")
def test_new_tables_leave_the_users_own_files_and_folders_alone():
    own = [RESULTS / name for name in ("figures/mine.svg", "figures/v1.0/a.png", "tables/my.csv")]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("scenario\n")
    tabulated(experiments=experiment())
    assert [file.read_text() for file in own] == ["scenario\n"] * 3
    assert not (RESULTS / "figures/fig3.png").exists()
    assert len(list(RESULTS.glob("history/*/figures/fig3.png"))) == 1


@pytest.mark.usefixtures("here")
def test_history_gains_only_other_results_and_never_pairs_a_figure_with_later_tables():
    tabulated()
    assert not (RESULTS / "history").exists()
    tabulated(metrics={"hold": 3})
    tabulated(metrics={"hold": 4})
    assert len(list(RESULTS.glob("history/*/tables/gap.csv"))) == 2
    assert len(list(RESULTS.glob("history/*/figures/fig1.png"))) == 1


def test_a_dry_run_writes_nothing(here):
    def files():
        snakemakes_own = (".snakemake/log/", ".snakemake/iocache/")
        found = (file for file in Path().rglob("*") if not str(file).startswith(snakemakes_own))
        return {file: file.stat().st_mtime_ns for file in found if file.is_file()}

    extra = complete(planned(seeds=[0, 1]), "splits")
    claim(STORE, RESULTS, extra.work)
    here.change(plots={"dpi": 50})
    before = files()
    assert here.pending("all", "--forcerun", "train_control")["discard"] == 1
    assert files() == before
    clean_twice()
    assert len(list(STORE.glob("splits/*/record.json"))) == 2


@pytest.mark.usefixtures("here")
def test_an_extra_seed_is_kept_through_runs_of_the_earlier_config_until_tables_are_made():
    claim(STORE, RESULTS, complete(planned(seeds=[0, 1]), "splits").work)
    claim(STORE, RESULTS, planned().work)
    clean_twice()
    (extra,) = STORE.glob("splits/*seed1*")
    (extra / "notes.txt").write_text("mine")
    tabulated()
    clean_twice()
    assert [file.name for file in extra.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("runs_the_same_study", [False, True])
def test_a_clone_that_was_moved_aside_keeps_its_stages(runs_the_same_study, tmp_path, monkeypatch):
    store = tmp_path / "store"
    stages = complete(planned(), "data", "splits").work
    claim(store, tmp_path / "clone" / RESULTS, stages)
    Path("clone").rename("aside")
    Path("clone/results/published").mkdir(parents=True)
    monkeypatch.chdir("clone")
    if runs_the_same_study:
        claim(store, RESULTS, [], only=True)
    clean_twice(str(store))
    assert len(list(store.glob("*/*/record.json"))) == 2


def test_a_deleted_stage_is_trained_again_for_the_tables(here):
    shutil.rmtree(next(STORE.glob("control/*")))
    assert here.pending("tables") == {"check": 1, "train_control": 1, "tables": 1}


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("file", ["task_a/*/curve.csv", "task_b/*/curve.csv", "probe/*/probe.csv"])
def test_a_file_of_the_store_that_was_cut_is_made_again_and_a_curve_with_no_training(
    file, monkeypatch
):
    plan, (path,) = planned(), STORE.glob(file)
    whole = cut_at_a_line_end(path)
    assert not is_finished(plan.work[path.parent.relative_to(STORE).as_posix()], STORE)
    if path.name == "curve.csv":
        monkeypatch.delattr(Trainer, "step")
    complete(plan)
    assert path.read_bytes() == whole
    assert all(is_finished(work, STORE) for work in plan.work.values())


def test_the_workflow_notices_a_cut_curve_and_a_cut_table(here):
    whole = cut_at_a_line_end(RESULTS / "tables/curves.csv")
    with pytest.raises(UserError, match=r"curves\.csv is damaged"):
        redraw.main(str(RESULTS), {})
    assert jobs_in(here.run("tables")) == {"tables": 1}
    assert (RESULTS / "tables/curves.csv").read_bytes() == whole
    cut_at_a_line_end(next(STORE.glob("control/*/curve.csv")))
    assert here.pending("tables") == {"check": 1, "train_control": 1, "tables": 1}


def test_an_unknown_colour_stops_training_and_leaves_the_earlier_results(here):
    before = {file: file.read_bytes() for file in RESULTS.glob("*s/*")}
    here.change(plots={"colors": ["blu"]}, task_b={"lr": 0.02})
    assert "error: plots.colors: 'blu' is not a colour" in here.run(fails=True)
    assert len(list(STORE.glob("task_b/*"))) == 1
    here.change(task_b={"lr": 0.01})
    assert "error: plots.colors: 'blu' is not a colour" in here.run("fig1", fails=True)
    plan = planned(plots={"colors": ["blu"]}, metrics={"hold": 3})
    with pytest.raises(UserError, match="not a colour"):
        tables.main(plan.study.model_dump(mode="json"), plan.key, str(RESULTS))
    assert {file: file.read_bytes() for file in RESULTS.glob("*s/*")} == before


@pytest.mark.parametrize("content", ['{"tool": "other"}', "[1]"])
def test_another_tools_provenance_under_results_does_not_stop_cleaning(content):
    stale = complete(planned(), "data", "splits").runs[0].stage.split
    Path("results/other").mkdir(parents=True)
    Path("results/other/provenance.json").write_text(content)
    clean_twice()
    assert not (STORE / stale).exists()
