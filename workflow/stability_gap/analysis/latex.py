"""A comparison of variants, ready for a paper."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pandas as pd

from stability_gap.analysis.paper import TITLES
from stability_gap.analysis.sweeps import shortened
from stability_gap.planning.series import PANEL

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {"−": "$-$", "\n": " "}
for _letter in _GREEK:  # which pdfLaTeX does not know as text
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _LATEX[_letter] = rf"$\{_name.lower() if _letter.islower() else _name.title()}$"
MISSING = "--"


class Column(NamedTuple):
    name: str
    head: tuple[str, str]  # its two lines
    best: Callable[[Iterable[float]], float] | None = None
    digits: int = 3


SEEDS = Column("n", ("", "Seeds"), digits=0)
ITERATIONS = Column("horizon", ("", "Iterations"), digits=0)
COLUMNS = [
    Column("acc_settled", ("Final test", "accuracy"), max),
    Column("min_acc", ("", "min-ACC"), max),
    Column("depth", ("", "Depth"), min),
    Column("gain", ("", "Gain"), max),
    Column("wc_acc", ("WC-", "ACC"), max),
    Column("new_acc_settled", ("New", "task"), max),
    Column("val_acc_settled", ("Val.", "acc."), max),
    Column("val_depth", ("Val.", "depth"), min),
    Column("area", ("", "Area"), min, 1),
    Column("caught_up", ("Caught", "up")),
    Column("catch_up_iteration", ("At", "step"), min, 0),
    Column("steps_to_match_scratch", ("Matches", "scratch"), min, 0),
]
WHERE_TASKS_DIFFER = {"min_acc", "wc_acc", "new_acc_settled"}
WITH_INTERVAL = {"acc_settled", "min_acc", "depth", "gain"}  # any more would not fit a page


def latex(table: pd.DataFrame) -> str:
    """A `tabular` for the booktabs package, with a block of rows for each switch."""
    blocks = list(table.groupby([*PANEL, "task"], sort=False))
    unwanted = WHERE_TASKS_DIFFER if (table["scenario"] == "homogeneous").all() else ()
    # What is the same all through each block stands in its title.
    columns = [c for c in (SEEDS, ITERATIONS) if any(b[c.name].nunique() > 1 for _, b in blocks)]
    columns += [
        column
        for column in COLUMNS
        if column.name not in unwanted and column.name in table and table[column.name].count()
    ]
    heads = zip(("", "Variant"), *(column.head for column in columns), strict=True)
    layout = "@{}l" + r"@{\hspace{0.7em}}r" * len(columns) + "@{}"
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", *map(_row, heads)]
    for _, block in blocks:
        title = _escaped(_title(block, columns))
        lines += [r"\midrule", _row([rf"\multicolumn{{{len(columns) + 1}}}{{@{{}}l}}{{{title}}}"])]
        cells = [_cells(block, column) for column in columns]
        names = [_escaped(shortened(name)) for name in block["variant"]]
        lines += map(_row, zip(names, *cells, strict=True))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _title(block: pd.DataFrame, columns: list[Column]) -> str:
    first = block.iloc[0]
    parts = [TITLES.get(first[name], first[name]) for name in PANEL] + [f"task {first['task']}"]
    for column, unit in ((SEEDS, "seed"), (ITERATIONS, "iteration")):
        if column not in columns and pd.notna(count := block[column.name].max()):
            parts.append(f"{count:,.0f} {unit}" + "s" * int(count != 1))
    return ", ".join(parts)


def _cells(block: pd.DataFrame, column: Column) -> list[str]:
    """Means, with half their intervals. The best as printed is bold, unless all are alike."""

    def number(value: Any) -> str:
        return value if isinstance(value, str) else f"{value:z.{column.digits}f}"

    means, best = block[column.name], None
    rivals = means[block.reindex(columns=["reference"])["reference"].isna()].dropna()
    if column.best and rivals.map(number).nunique() > 1:
        best = number(column.best(rivals))
    cells = []
    for at, row in block.iterrows():
        if pd.isna(mean := row[column.name]):
            cells.append(MISSING)
            continue
        text = number(mean).replace("-", "$-$")
        if at in rivals.index and number(mean) == best:
            text = rf"\textbf{{{text}}}"
        if column.name in WITH_INTERVAL and pd.notna(high := row.get(f"{column.name}_high")):
            text += rf"{{\scriptsize\,$\pm${number(high - mean)}}}"
        cells.append(text)
    return cells


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(sign, sign) for sign in text))
