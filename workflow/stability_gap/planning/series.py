"""The curves that a study asks for. They follow from its config alone, with no data at hand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stability_gap.config.base import respelt
from stability_gap.config.study import Experiment, Study, Training
from stability_gap.config.variants import Variant, variants
from stability_gap.errors import UserError
from stability_gap.planning.specs import key_of, slug

PANEL = ["scenario", "dataset", "model", "setting"]
LABELS = [*PANEL, "variant"]
ROW = [*LABELS, "seed", "task"]  # what tells the runs in a table apart


@dataclass(frozen=True)
class Series:
    """One curve of a figure, over its seeds."""

    scenario: str
    dataset: str
    model: str
    setting: str
    variant: str
    family: str
    seeds: tuple[int, ...]
    analyses: tuple[str, ...]
    reference: str | None = None

    @property
    def has_switch(self) -> bool:
        """Training from scratch has none, and so no gap."""
        return self.reference != "scratch"

    @property
    def labels(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in LABELS}


def selections(study: Study) -> Iterator[tuple[Series, Experiment, Training]]:
    """Each series of each experiment. A seed that two experiments ask for goes to the first."""
    families = ["baseline", *study.variants, *study.sweeps]
    taken: dict[tuple[str, ...], tuple[Experiment, dict[int, tuple[str, ...]]]] = {}
    for experiment in study.experiments:
        dataset, model = study.dataset(experiment.dataset)[0], study.network(experiment.model)
        wanted = families if experiment.variants is None else ["baseline", *experiment.variants]
        wanted = [respelt(name, families) for name in wanted]
        chosen = [v for v in variants(study.of(experiment)) if v.family in wanted]
        if experiment.scratch:
            plain = chosen[0].training
            plain = plain.replace(task_b=plain.task_b.replace(ema=None))
            chosen.insert(1, Variant("scratch", "scratch", plain, "scratch"))
        for setting in experiment.settings:
            panel = (experiment.scenario, dataset, model, setting)
            in_paper = (experiment.scenario, model, setting) == (
                "homogeneous",
                "resnet18",
                "50-50*",
            )
            usual = ("interpolation", "probe") if in_paper else ()
            analyses = usual if experiment.analyses is None else experiment.analyses
            for variant in chosen:
                series = Series(
                    *panel,
                    variant.name,
                    variant.family,
                    experiment.seeds or study.seeds,
                    analyses if variant.name == "baseline" else (),
                    variant.reference,
                )
                first, seeds = taken.setdefault((*panel, variant.name), (experiment, {}))
                alike = {(one.rotations, one.iterations) for one in (first, experiment)}
                if len(alike) > 1 or any(
                    seeds.get(seed, series.analyses) != series.analyses for seed in series.seeds
                ):
                    raise UserError(
                        f"experiments: {' '.join(panel)} is listed twice, with different "
                        "`rotations`, `iterations` or `analyses`; merge the two, or name the "
                        "data set twice"
                    )
                if new := tuple(seed for seed in series.seeds if seed not in seeds):
                    seeds.update(dict.fromkeys(new, series.analyses))
                    yield replace(series, seeds=new), experiment, variant.training


def control_names(runs: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """The `variant` under which each run's control is listed: after the first run to use it.

    A run has its labels and, under `control`, that stage's folder.
    """
    names: dict[tuple[object, ...], str] = {}
    for run in runs:
        own = "control" if run["variant"] == "baseline" else f"control ({run['variant']})"
        yield names.setdefault(tuple(run[key] for key in (*PANEL, "seed", "control")), own)


def file_names(prefix: str, texts: Iterable[str]) -> dict[str, str]:
    """A file name for each of `texts`, with a key added where two would look alike."""
    slugs = {text: slug(text) for text in texts}
    taken = list(slugs.values())
    return {
        text: f"{prefix}-{name}" + f"-{key_of(text)[:6]}" * (taken.count(name) > 1)
        for text, name in slugs.items()
    }


def comparisons(series: Sequence[Series]) -> dict[str, str]:
    """The name of each variant's or sweep's own figure and table."""
    return file_names("compare", (one.family for one in series if one.family != "baseline"))


def table_files(series: Sequence[Series]) -> list[str]:
    names = ["curves", "gap", "interpolation", "path", "probe", "task_a"]
    names += ["claims", "summary", "continual"]
    if any(one.scenario != "homogeneous" for one in series):
        names += ["tasks"]
    if any("diagnostics" in one.analyses for one in series):
        names += ["diagnostics", "plane"]
    compared = ["variants", *families.values()] if (families := comparisons(series)) else []
    return [f"{name}.csv" for name in names + compared] + [f"{name}.tex" for name in compared]
