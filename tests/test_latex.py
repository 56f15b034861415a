"""The comparison of variants, as LaTeX."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from drawings import methods
from stability_gap.analysis.latex import latex
from stability_gap.analysis.tables import read_table
from studies import ROOT

PANEL = {"scenario": "homogeneous", "dataset": "cifar10", "model": "mine", "setting": "50-50*"}
PANEL |= {"task": 2, "n": 3, "horizon": 1000.0}
needs_latex = pytest.mark.skipif(
    not (os.environ.get("CI") or shutil.which("pdflatex")), reason="pdflatex is not installed"
)


def table(variants, **columns):
    return pd.DataFrame(PANEL | {"variant": variants, "family": variants} | columns)


def columns(text):
    """Each column's cells, by its head."""
    upper, lower, *rows = [
        [cell.strip() for cell in line.removesuffix(r"\\").split("&")]
        for line in text.splitlines()
        if " & " in line
    ]
    heads = [f"{a} {b}".strip() for a, b in zip(upper, lower, strict=True)]
    return dict(zip(heads, map(list, zip(*rows, strict=True)), strict=True))


def compiled_width(text):
    """In inches, at the size that the manual gives."""
    Path("table.tex").write_text(text, "utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\footnotesize"
        r"\setbox0\hbox{\input{table}}\typeout{WIDTH \the\wd0}\box0\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in Path("paper.log").read_text(errors="replace")
    return float(re.search(r"WIDTH ([\d.]+)pt", done.stdout)[1]) / 72.27


def test_minus_signs_are_real_the_best_is_bold_and_a_column_holds_one_kind_of_quantity():
    text = latex(
        table(
            ["baseline", "a", "b", "scratch"],
            reference=[None, None, None, "scratch"],
            depth=[0.2, 0.0101, 0.0099, None],
            acc_settled=[0.5, 0.4, 0.45, 0.9],
            gain=[-0.0001, -0.1, -0.05, 0.4],
            gain_high=[None, -0.08, None, None],
            area=[2, 2, 2, None],
            caught_up=["3 of 3", "1 of 3", "3 of 3", None],
            catch_up_iteration=[900, None, 80, None],
        )
    )
    assert "homogeneous, CIFAR-10, mine, 50-50{*}, task 2, 3 seeds, 1,000 iterations" in text
    assert columns(text) == {
        "Variant": ["baseline", "a", "b", "scratch"],
        "Final test accuracy": [r"\textbf{0.500}", "0.400", "0.450", "0.900"],
        "Depth": ["0.200", r"\textbf{0.010}", r"\textbf{0.010}", "--"],
        "Gain": [r"\textbf{0.000}", r"$-$0.100{\scriptsize\,$\pm$0.020}", "$-$0.050", "0.400"],
        "Area": ["2.0", "2.0", "2.0", "--"],
        "Caught up": ["3 of 3", "1 of 3", "3 of 3", "--"],
        "At step": ["900", "--", r"\textbf{80}", "--"],
    }


def test_seeds_and_iterations_get_columns_where_rows_differ_in_them():
    found = columns(latex(table(["a", "b"], n=[3, 2], horizon=[100.0, 50.0])))
    assert (found["Seeds"], found["Iterations"]) == (["3", "2"], ["100", "50"])


@needs_latex
def test_any_name_compiles():
    names = [
        "[a] *",
        r"\input{x} ~^_#$%&|<>",
        'é "q" a--b',
        "αβγδεζηθικλμνξπρστυφχψω",
        "ΓΔΘΛΞΠΣΦΨΩ −1",
    ]
    assert compiled_width(latex(table(names, depth=0.1, dataset="my_data & more"))) > 1


@needs_latex
def test_the_published_remedies_compile_to_a_pages_width():
    remedies = read_table(ROOT / "results/published/remedies/tables/variants.csv")
    assert 4 < compiled_width(latex(remedies)) < 6.75


@needs_latex
def test_methods_on_five_tasks_have_a_best_at_each_switch_and_compile_to_a_pages_width():
    results = methods()
    text = (results.folder / "tables/variants.tex").read_text()
    assert 4 < compiled_width(text) < 6.75
    found, rows = columns(text), results["variants"]
    assert list(found)[1:4] == ["Final test accuracy", "min-ACC", "Depth"]
    assert "EWC (eps=10000)" in found["Variant"]
    for head, column, best in (
        ("Final test accuracy", "acc_settled", "max"),
        ("min-ACC", "min_acc", "max"),
        ("Depth", "depth", "min"),
    ):
        printed = rows[column].round(3)
        is_best = printed == printed.groupby(rows["task"]).transform(best)
        assert ["textbf" in cell for cell in found[head]] == is_best.tolist()
