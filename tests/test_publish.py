"""A study is published in parts, from machines that share no store."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from stability_gap.analysis.tables import read_table, select
from stability_gap.config.load import load_study
from stability_gap.errors import UserError
from stability_gap.jobs import publish, report
from stability_gap.planning.keys import code_digest
from stability_gap.planning.plan import Plan
from stability_gap.plots.results import Results
from studies import ROOT, STORE, complete, experiment, planned, tabulated

TARGET = Path("results/published/tiny")
QUICK = {"experiments": experiment(), "plots": {"dpi": 20}}
SLOW = {"variants": {"slow": {"lr": 0.001}}}


@pytest.fixture(autouse=True)
def _figures_as_empty_files(monkeypatch):
    def draw(figure, results):
        (results.folder / "figures").mkdir(exist_ok=True)
        for kind in ("png", "pdf"):
            (results.folder / f"figures/{figure.name}.{kind}").touch()

    monkeypatch.setattr(publish, "draw", draw)


def published(train=None, **changes):
    """Train the study that `train` describes, or else this one, and publish what is finished."""
    complete(planned(**QUICK | (changes if train is None else train)))
    publish.main(planned(**QUICK | changes).study.model_dump(mode="json"), "results/tiny")
    return Results(TARGET)


def runs(results):
    return set(results["gap"].query("family != 'control'").set_index(["variant", "seed"]).index)


def test_a_part_says_what_is_missing_and_another_machine_completes_it():
    first = published(train={"seeds": [0]}, seeds=[0, 1])
    assert (runs(first), first.series[0].seeds) == ({("baseline", 0)}, [0])
    assert [run["seed"] for run in first.provenance["missing"]] == [1]
    report.main(str(TARGET))
    assert "This study is incomplete" in (TARGET / "report.html").read_text()

    shutil.rmtree(STORE)
    both = published(seeds=[1])
    assert both.provenance["missing"] == []
    assert {run["stage"] for run in both.provenance["runs"]} <= set(both.provenance["stages"])
    in_parts = {file.name: read_table(file) for file in TARGET.glob("tables/*.csv")}
    shutil.rmtree(TARGET)
    published(seeds=[0, 1])
    assert in_parts["summary.csv"]["n"].tolist() == [2, 2]
    for name, table in in_parts.items():
        pd.testing.assert_frame_equal(table, read_table(TARGET / "tables" / name), atol=1e-5)


def test_a_variant_joins_only_the_baseline_that_it_is_paired_with(capsys):
    published(**SLOW)
    fast = {"variants": {"fast": {"lr": 0.1}}}
    assert published(**fast)["variants"]["variant"].tolist() == ["baseline", "slow", "fast"]

    file = TARGET / "tables/curves.csv"  # as if trained on other hardware: one digit differs
    loss = f"{select(read_table(file), variant='baseline')['test_loss'].iloc[1]:.7g}"
    file.write_text(file.read_text().replace(loss, f"9{loss[1:]}", 1))
    results = published(variants={"clipped": {"clip": 1}})
    assert runs(results) == {("baseline", 0), ("slow", 0), ("fast", 0)}
    assert [run["variant"] for run in results.provenance["missing"]] == ["clipped"]
    assert "another training of task A" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width": 6}, "width = 4, and this study has 6"),
        ({"variants": {"slow": {"lr": 0.002}}}, "variants.slow.lr = 0.001"),
        ({"datasets": {"digits": {"test_per_class": 5}}}, "data.digits = "),
        ({"datasets": {"digits": {"flip": True}}}, "datasets.digits.flip = None"),
    ],
)
def test_runs_under_other_settings_are_never_mixed_in(changes, cause):
    published(**SLOW)
    before = {file: file.read_bytes() for file in TARGET.glob("**/*.*")}
    with pytest.raises(UserError, match=cause):
        published(seeds=[1], **changes)
    assert {file: file.read_bytes() for file in TARGET.glob("**/*.*")} == before


@pytest.mark.parametrize("edited", ["start.pt", "own_net:net"])
def test_runs_from_other_weights_or_code_under_the_same_name_are_never_mixed_in(edited):
    code = "from torch import nn\nnet = lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10))\n"
    Path("own_net.py").write_text(code)
    torch.save({"1.weight": torch.zeros(10, 64), "1.bias": torch.zeros(10)}, "start.pt")
    own = {"net": {"use": "own_net.py:net", "weights": "start.pt"}}
    study = {"models": own, "experiments": experiment(model="net")}
    published(**study)
    if edited == "start.pt":
        torch.save(
            torch.load(edited) | {"1.bias": torch.ones(10), "1.weight": torch.eye(10, 64)}, edited
        )
    else:
        Path("own_net.py").write_text(code + "scale = 2\n")
        code_digest.cache_clear()
    with pytest.raises(UserError, match=f"digests.{edited} = "):
        published(seeds=[1], **study)


def test_the_same_runs_replace_the_published_ones_and_users_files_stay():
    published()
    own = [TARGET / "README.md", TARGET / "figures/mine.svg", TARGET / "tables/mine.csv"]
    for file in own:
        file.write_text("mine")
    assert set(published(width=6)["gap"]["width"]) == {6}
    assert [file.read_text() for file in own] == ["mine"] * 3


def test_a_published_table_that_was_cut_is_not_built_on():
    published()
    file = TARGET / "tables/curves.csv"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:4]))
    with pytest.raises(UserError, match=r"curves\.csv is damaged"):
        published(seeds=[1])


def test_with_nothing_finished_there_is_nothing_to_publish():
    with pytest.raises(UserError, match="no run of tiny has finished"):
        publish.main(planned().study.model_dump(mode="json"), "results/tiny")


def test_a_study_published_by_the_first_release_opens_and_keeps_its_numbers():
    folder = Path("results/published/laptop")
    archive = subprocess.check_output(["git", "archive", "ea09db4", folder], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, check=True)
    before = Results(folder)
    report.main(str(folder))
    assert before["path"].empty
    gap = before["gap"]
    publish.main(before.provenance["config"], "results/laptop")
    pd.testing.assert_frame_equal(Results(folder)["gap"][gap.columns], gap, atol=1e-5)


def test_the_reproduction_shares_every_task_a_with_the_papers_study():
    ours, papers = (
        Plan(load_study(yaml.safe_load((ROOT / f"config/{name}.yaml").read_text())))
        for name in ("reproduction", "paper")
    )
    shared = {folder for folder in ours.work if folder.startswith("task_a")}
    assert len(shared) == 6
    assert shared < set(papers.work)


def test_seeds_of_another_length_do_not_join_a_mean():
    published()
    with pytest.raises(UserError, match="have 12 iterations, and this study's have 9"):
        published(seeds=[1], experiments=experiment(iterations=9))


def test_publishing_keeps_every_whole_score_and_a_tenth_of_the_partial_ones():
    task_b = {"iterations": 45, "evaluate_first": 0, "evaluate_every": 45, "watch": 45}
    mine = tabulated(**QUICK, task_b=task_b)
    theirs = published(task_b=task_b)
    curves = mine["curves"]
    kept = curves[~curves["partial"] | curves["iteration"].isin([10, 20, 30, 40])]
    assert 0 < kept["partial"].sum() < curves["partial"].sum()
    pd.testing.assert_frame_equal(theirs["curves"], kept.reset_index(drop=True))
    pd.testing.assert_frame_equal(theirs["gap"], mine["gap"])


def test_runs_from_scratch_of_both_machines_keep_their_folders():
    for seed in (0, 1):
        shutil.rmtree(STORE, ignore_errors=True)
        provenance = published(seeds=[seed], experiments=experiment(scratch=True)).provenance
    assert [run["seed"] for run in provenance["scratch"]] == [0, 1]
    assert {run["stage"] for run in provenance["scratch"]} <= set(provenance["stages"])
