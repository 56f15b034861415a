"""Figures can go into a paper as they are. Their geometry is measured as the PDF is drawn."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from pydantic import ValidationError

from drawings import COLUMN, drawn, entries, faults, legends, made_up, methods
from stability_gap.analysis.paper import Drop
from stability_gap.analysis.tables import select, write_table
from stability_gap.config.style import Style
from stability_gap.plots import legends as placing
from stability_gap.plots.catalogue import catalogue
from stability_gap.plots.draw import KINDS, draw
from stability_gap.plots.results import Results
from stability_gap.plots.wrapping import wrapped
from studies import ROOT

REAL = {
    "gap": "laptop/fig5",
    "beside_joint": "laptop/fig6",
    "line": "laptop/fig2",
    "probe": "laptop/fig3",
    "compare": "tuning/compare-warm-average",
    "variants": "remedies/variants",
    "task_a": "causes/task-a",
    "causes": "causes/causes",
    "scope": "scope/scope",
}


def published(study, style=COLUMN):
    without = shutil.ignore_patterns("figures")
    shutil.copytree(ROOT / "results/published" / study, study, ignore=without)
    return Results(Path(study), style)


def tick_labels(figure, axis):
    return [text.get_text() for text in axis.get_ticklabels() if text in figure.words]


@pytest.mark.parametrize("style", [COLUMN, Style()], ids=["column", "default"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_label_is_cut_and_nothing_hides_a_curve(kind, style):
    study, name = REAL[kind].split("/")
    results = published(study, style)
    assert catalogue(results.series)[name].kind == kind
    assert faults(drawn(name, results)) == []


def test_the_check_notices_a_legend_on_a_curve(monkeypatch):
    monkeypatch.setattr(placing, "_has_data", lambda *_: False)
    assert "a legend hides data" in faults(drawn("fig3", published("laptop")))


@pytest.mark.parametrize("seed", range(3))
def test_any_curves_and_long_names_fit_at_any_size(seed):
    random, long = np.random.default_rng(seed), "one_long_word_" * 3 + ", and more words"
    folder = made_up(seed=seed, variants={long: {}, "_b": {}}, diverged=["_b"]).folder
    style = Style(
        panel_size=(random.uniform(2.6, 5), random.uniform(1, 3)),
        font=["serif", "DejaVu Sans"][seed % 2],
        font_size=random.uniform(6, 11),
        labels={"digits": long, "Test accuracy": "The share of test images classed rightly"},
    )
    results = Results(folder, style)
    for name in catalogue(results.series):
        assert faults(drawn(name, results)) == [], name


@pytest.mark.parametrize(
    ("study", "name", "columns", "inches"),
    [
        ("remedies", "compare-clipping", 2, 3.25),
        ("tuning", "variants", 1, 3.25),
        ("causes", "task-a", 2, 6.5),
    ],
)
def test_a_pdf_is_as_wide_as_its_panels_were_asked_to_be(study, name, columns, inches):
    results = published(study, COLUMN.replace(columns=columns, dpi=33))
    draw(catalogue(results.series)[name], results)
    pdf = Path(f"{study}/figures/{name}.pdf").read_bytes()
    width, height = map(float, re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", pdf).groups())
    assert width == inches * 72
    assert height == 144 or name == "variants"  # which grows to hold its rows


def test_figures_say_so_when_every_seed_diverged():
    results = made_up(variants={"a": {}}, diverged=["baseline", "control", "a"])
    for name in ("fig1", "compare-a", "variants"):
        figure = drawn(name, results)
        assert "every seed\ndiverged" in [text.get_text() for text in figure.words]
        assert faults(figure) == []


def test_the_papers_levels_and_the_users_limits_leave_a_figure_tidy(monkeypatch):
    monkeypatch.setattr(Results, "papers_drop", lambda *_: Drop(0.65, 0.38))
    figure = drawn("fig1", published("laptop", COLUMN.replace(xlim=(0, 60), ylim=(0, 0.7))))
    assert "paper, 0.65 to 0.38" in entries(figure)
    assert (figure.axes[0].axis(), faults(figure)) == ((0, 60, 0, 0.7), [])


def test_a_panel_too_narrow_for_its_font_is_refused():
    with pytest.raises(ValidationError, match="too narrow for a font_size of 18, which needs 4"):
        Style(panel_size=(3.25, 2), font_size=18)


def test_each_of_forty_variants_is_named_beside_its_own_dots():
    results = published("tuning")
    figure = drawn("variants", results)
    assert set(entries(figure)) == {"baseline's control", "from scratch", "from scratch, tuned"}
    names, depth = figure.axes[:2]
    rows = dict(zip(names.get_yticks(), tick_labels(figure, names.yaxis), strict=True))
    table = results["variants"].query("reference != 'scratch'")
    assert depth.lines[0].get_xdata() == pytest.approx(table["val_depth"])
    for variant, place in zip(table["variant"], depth.lines[0].get_ydata(), strict=True):
        assert variant == "baseline" or variant.endswith(f"{rows[place]})")


def test_final_accuracy_stands_beside_min_acc_and_depth_for_every_switch():
    results = methods(diverged=["LwF"])
    for split, share in (("validation", 0.5), ("test", 1)):  # of the test set's scores
        figure = drawn("variants", Results(results.folder, COLUMN.replace(split=split)))
        assert (faults(figure), figure.get_figwidth()) == ([], 3.25)
        assert entries(figure) == ["task 2", "task 3", "task 4", "task 5"]
        assert figure.axes[0].get_xlabel().split() == ["Final", split, "accuracy"]
        assert {"LwF, 3 diverged", "EWC", "eps=100"} < {*tick_labels(figure, figure.axes[0].yaxis)}
        for ax, column in zip(figure.axes, ["acc_settled", "min_acc", "depth"], strict=True):
            for task, dots in zip(range(2, 6), ax.lines, strict=True):
                means = select(results["variants"], task=task)[column].dropna()
                assert dots.get_xdata() == pytest.approx(share * means, abs=1e-6)
    for name in ("compare-lwf", "compare-ewc"):
        assert faults(drawn(name, results)) == [], name


def test_a_dozen_tasks_get_a_colour_scale():
    shape = {"scenario": "class-incremental", "setting": "-".join("8" * 12), "seeds": [0]}
    results = made_up(**shape, variants={"mine": {}})
    for name in ("scope", "variants"):
        figure = drawn(name, results)
        assert (faults(figure), figure.axes[-1].get_ylabel()) == ([], "Task")


def test_a_numeric_sweep_gets_a_colour_scale_in_the_order_of_its_numbers():
    results = made_up(sweeps={"lr": [0.1, 1e-5, 3, 0.02]}, diverged=["lr=3"])
    figure = drawn("compare-lr", results)
    ax, bar = figure.axes
    assert entries(figure) == ["baseline", "baseline's start", "lr=3 (3 diverged)"]
    ticks = tick_labels(figure, bar.yaxis)
    assert (bar.get_ylabel(), ticks, faults(figure)) == ("lr", ["1e-05", "0.02", "0.1", "3"], [])
    steps = bar.collections[-1]
    shown = {to_hex(line.get_color()): line.get_ydata() for line in ax.lines}
    for tick, value in zip(bar.get_yticks(), ticks, strict=True):
        mean = select(results["curves"], variant=f"lr={value}").groupby("iteration")["test_acc"]
        assert shown[to_hex(steps.to_rgba(tick))] == pytest.approx(mean.mean())


def test_a_large_grid_is_shared_out_over_small_multiples():
    rates = [n / 100 for n in range(1, 16)]
    switches = {key: [True, False] for key in ("keep_momentum", "freeze_batch_norm", "augment")}
    results = made_up(seeds=[0], variants={"a": {"lr": rates, "warmup": [0, 5]}, "b": switches})
    figure = drawn("compare-a", results)
    assert [text.get_text().split("\n")[1] for text in figure.texts[::2]] == [
        "a, warmup=0",
        "a, warmup=5",
    ]
    assert ([len(ax.lines) for ax in figure.axes[:2]], faults(figure)) == ([17, 17], [])
    figure = drawn("compare-b", results)
    assert ([len(legend.get_texts()) for legend in legends(figure)], faults(figure)) == ([6, 6], [])


def test_partial_scores_are_faint_and_stay_out_of_the_mean_the_band_the_trough_and_the_limits():
    results = made_up(seeds=[0, 1])
    labels = results["curves"].iloc[0].drop(["seed", "iteration", "test_acc"])
    scores = {0: [0.8, 0.4, 0.1, 0.1, 0.7], 1: [0.6, 0.1, 0.2, 0.1, 0.6]}
    rows = pd.concat(
        pd.DataFrame({**labels, "seed": seed, "iteration": range(5), "test_acc": acc})
        for seed, acc in scores.items()
    )
    rows["partial"] = [True if acc == 0.1 else None for acc in rows["test_acc"]]
    write_table(results.folder / "tables/curves.csv", rows)
    figure = drawn("fig1", Results(results.folder, COLUMN))
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    assert entries(figure) == [
        "with new data",
        "start, 0.70",
        "seeds' troughs, mean 0.30",
        "part of the test set",
    ]
    assert lines["with new data"].get_xydata() == pytest.approx(
        np.array([[0, 0.7], [1, 0.4], [2, 0.35], [4, 0.65]])
    )
    assert figure.axes[0].collections[0].get_paths()[0].vertices[:, 1].min() == 0.2
    assert lines["seeds' troughs, mean 0.30"].get_xydata().tolist() == [[1, 0.4], [2, 0.2]]
    faint = lines["part of the test set"]
    assert (faint.get_xdata().tolist(), faint.get_alpha() < 0.3) == ([2, 3, 1, 3], True)
    assert figure.axes[0].get_ylim() == pytest.approx((0.17, 0.83))  # the band, and 5% of it
    assert faults(figure) == []


def test_a_loss_has_its_peak_marked():
    results = made_up()
    results.higher_is_better = False
    mean = select(results["curves"], variant="baseline").groupby("iteration")["test_acc"].mean()
    assert f"peak of the mean, {mean.max():.2f}" in entries(drawn("fig1", results))


@given(st.text("ab, ·\n", max_size=40), st.integers(2, 12))
def test_wrapping_fits_every_line_and_loses_no_letter(text, width):
    lines = wrapped(text, lambda line: len(line) <= width).split("\n")
    assert max(map(len, lines)) <= width
    assert re.sub(r"[\s·]", "", "".join(lines)) == re.sub(r"[\s·]", "", text)
