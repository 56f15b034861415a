"""The published results: they redraw anywhere, and the docs quote them rightly."""

import re
import shutil
from pathlib import Path

import yaml

from stability_gap.analysis.statistics import format_interval
from stability_gap.analysis.tables import select
from stability_gap.config.load import load_study
from stability_gap.config.study import Study
from stability_gap.config.variants import variants
from stability_gap.plots.results import Results
from studies import ROOT, TINY, Folder

PUBLISHED = ROOT / "results/published"


def table_rows(page, heading):
    """The cells of the first Markdown table whose header has `heading`."""
    lines = re.search(rf"^\|.*{heading}.*\n\|.*\n((?:\|.*\n)+)", (ROOT / page).read_text(), re.M)[1]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines.splitlines()]


def test_the_readmes_numbers_are_the_published_tables():
    results, rows = Results(PUBLISHED / "laptop"), table_rows("README.md", "the paper")
    claims, config = results["claims"].set_index("claim"), results.provenance["config"]
    assert len(rows) == 5
    for case, paper, ours, control in rows:
        dataset, setting = case.split(", `")
        labels = {
            "dataset": dataset.lower().replace("-", ""),
            "model": "resnet18",
            "setting": setting,
        }
        (row,) = select(results["summary"], **labels, variant="baseline").itertuples()
        assert ours == f"{row.acc_before:.2f} → {row.acc_min:.2f}"
        assert (control, row.established, row.n) == (f"{row.control_depth:.3f}", True, 3)
        (stated,) = claims["paper"].filter(like=f"drops ({dataset}, ResNet-18, {setting})")
        assert paper == stated.replace("to", "→")
    sizes = [results.provenance["data"][name]["train_images"] for name in ("cifar10", "cifar100")]
    scale = f"width {config['width']} on {sizes[0]:,} images of CIFAR-10 and {sizes[1]:,} of "
    assert (
        f"{scale}CIFAR-100, with {config['task_a']['epochs']} epochs"
        in (ROOT / "README.md").read_text()
    )
    papers = claims[~claims.index.str.contains("recomputed")]  # those two are ours
    counts = papers["verdict"].value_counts()
    stated = re.search(
        r"paper's (\d+) claims.*?(\d+) go its way.*?(\d+) are inconclusive, (\d+) need the full "
        r"scale, and (\d+) is reversed",
        " ".join((ROOT / "README.md").read_text().split()),
    )
    verdicts = ["same direction", "inconclusive", "not tested", "not reproduced"]
    assert list(map(int, stated.groups())) == [len(papers), *counts[verdicts]]
    assert set(papers.query("verdict == 'not reproduced'")["verdict_as_share"]) == {
        "same direction"
    }


def test_every_published_figure_is_redrawn_from_its_tables_with_no_data_or_torch(tmp_path):
    shutil.copytree(PUBLISHED, "results/published", ignore=shutil.ignore_patterns("figures"))
    folder = Folder(tmp_path, TINY, root=tmp_path / "clone")
    shutil.copytree(ROOT / "workflow", folder.root / "workflow")
    shutil.copytree(ROOT / "envs", folder.root / "envs")
    shutil.copy(ROOT / "Snakefile", folder.root)
    (folder.root / "workflow/torch.py").write_text("raise ImportError")  # first on a job's path
    folder.run("redraw")

    def figures(root):
        return {file.relative_to(root) for file in root.glob("*/figures/*")}

    assert figures(Path("results/published")) == figures(PUBLISHED) != set()


def test_the_findings_table_is_the_published_one():
    table = Results(PUBLISHED / "remedies")["variants"].set_index("variant")
    rows = table_rows("docs/findings.md", "steps to match")
    unaveraged = {"averaging": "baseline"}
    assert len(rows) == 8
    for variant, _, depth, trained, final, over, steps in rows:
        row = table.loc[variant].to_dict()
        assert [depth, final] == [format_interval(row, name) for name in ("depth", "acc_settled")]
        assert over == format_interval(row, "over_scratch") * (variant != "scratch")
        assert steps in (row["matched_scratch"], f"{row['steps_to_match_scratch']:,.0f}")
        weights = unaveraged.get(variant, variant.replace("average", "weights"))
        assert trained in ("", f"{table['depth'][weights]:.3f}")


def test_the_published_remedies_ran_what_the_tuning_chose_and_the_readme_offers_the_best():
    results, file = Results(PUBLISHED / "remedies"), ROOT / "config/remedies.yaml"
    ran, planned = (
        {variant.name: variant.training for variant in variants(study)}
        for study in (
            Study(**results.provenance["config"]),
            load_study(yaml.safe_load(file.read_text()), [file]),
        )
    )
    assert ran == planned
    remedies = results["variants"].query("reference.isna()").set_index("variant")
    best = ran[remedies["acc_settled"].idxmax()].task_b
    line = re.search(r"`(task_b: .*?)`", (ROOT / "README.md").read_text())[1]
    assert ran["baseline"].task_b.replace(**yaml.safe_load(line)["task_b"]) == best


def test_the_methods_table_is_the_published_one():
    table, rows = (
        Results(PUBLISHED / "methods")["variants"],
        table_rows("docs/methods.md", "min-ACC"),
    )
    first = select(table, task=2).set_index("variant")
    chosen = select(table, task=5, chosen=True).to_dict("records")
    assert len(rows) == 7
    for (name, *cells), row in zip(rows, chosen, strict=True):
        assert (name.split()[0].replace("replay", "baseline"), 3) == (row["family"], row["n"])
        means = (row["min_acc"], first.loc[row["variant"], "depth"], row["depth"])
        intervals = [format_interval(row, column) for column in ("acc_settled", "gain")]
        assert cells == intervals + [f"{mean:.3f}" for mean in means]


def test_the_scenarios_table_is_the_published_one():
    results, rows = Results(PUBLISHED / "scope"), table_rows("docs/scenarios.md", "gap at task 2")
    assert len(rows) == 4
    for scenario, *cells in rows:
        gaps = select(results["summary"], scenario=scenario, variant="baseline").to_dict("records")
        end = select(results["continual"], scenario=scenario, task=3)
        means = [f"{end[name].mean():.3f}" for name in ("acc", "min_acc", "wc_acc", "wf10", "wp10")]
        assert cells == [format_interval(gap, "excess_depth") for gap in gaps] + means
        rebounds = [
            scenario,
            *(format_interval(gap, "rebound") for gap in gaps),
            gaps[0]["recovered"],
        ]
        assert rebounds in table_rows("docs/scenarios.md", "rebound at task 2")


def test_no_published_file_is_too_large_to_read_in_a_browser():
    assert max(file.stat().st_size for file in PUBLISHED.rglob("*")) < 2_000_000
