"""Write `report.html`: one file, which works offline."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from stability_gap.analysis import statistics
from stability_gap.analysis.assumptions import assumptions
from stability_gap.analysis.verdicts import RULE
from stability_gap.config.setting import count_tasks
from stability_gap.config.study import Study
from stability_gap.planning.series import comparisons
from stability_gap.plots.catalogue import Figure, catalogue
from stability_gap.plots.results import Results
from stability_gap.store.files import atomic

PAGE = Path(__file__).with_suffix(".html")
CONVERGED = 0.1  # task A's final training loss, above which the gap is known to be small


def main(folder: str) -> None:
    results = Results(Path(folder))
    gap, study = results["gap"], Study(**results.provenance["config"])
    summary = statistics.summary(gap, study.metrics.hold)
    write_page(
        results.folder,
        PAGE,
        catalogue(results.series).values(),
        provenance=results.provenance,
        config=results.provenance["config"],
        study=study,
        claims=results["claims"].to_dict("records"),
        rule=RULE,
        count_tasks=count_tasks,
        assumptions=list(assumptions(study, results.series)),
        notes=_notes(results.provenance),
        summary=summary[summary["family"] != "control"].to_dict("records"),
        unconverged=summary[(summary["task_a_loss"] > CONVERGED) & (summary["family"] != "control")]
        .drop_duplicates(["dataset", "model", "task_a_loss"])
        .to_dict("records"),
        diverged=gap[gap["status"] == "diverged"].to_dict("records"),
        chosen=_chosen(results),
        hardware=sorted(
            {
                (stage["device"], stage["precision"], stage["versions"]["torch"], stage["commit"])
                for stage in results.provenance["stages"].values()
                if "device" in stage
            }
        ),
    )


def write_page(folder: Path, template: Path, figures: Iterable[Figure], **values: object) -> Path:
    """Fill in `template`, which may extend `study_page`, and embed the `figures` as drawn."""
    jinja = Environment(autoescape=True, undefined=StrictUndefined)
    page = jinja.from_string(template.read_text("utf-8")).render(
        study_page=jinja.from_string(PAGE.read_text("utf-8")),
        figures=[
            (figure, b64encode((folder / f"figures/{figure.name}.png").read_bytes()).decode())
            for figure in figures
        ],
        format_interval=statistics.format_interval,
        **values,
    )
    with atomic(folder / "report.html") as scratch:
        scratch.write_text(page, "utf-8")
    return folder / "report.html"


def _chosen(results: Results) -> list[dict[Any, Any]]:
    """The best on the validation split, of each family that has more than one member."""
    if not comparisons(results.series) or "chosen" not in (table := results["variants"]):
        return []
    best = table[table["chosen"] & (table["variant"] != table["family"])]
    return [{"reference": None} | row for row in best.to_dict("records")]


def _notes(provenance: dict[str, Any]) -> list[str]:
    """What preparing the data found, and the fast paths that a stage had to do without."""
    notes = [note for data in provenance["data"].values() for note in data.get("notes", ())]
    for stage in provenance["stages"].values():
        notes += [f"Some stages ran eagerly: {reason}" for reason in stage.get("fell_back", ())]
        if "left_path_at" in stage:
            notes.append(
                "A replay of task B strayed from its curve: see left_path_at in provenance.json."
            )
    return list(dict.fromkeys(notes + provenance.get("notes", [])))
