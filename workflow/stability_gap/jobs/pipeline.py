"""What the rules ask about a study: its files, their inputs, and the commands that make them."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from stability_gap.config.load import load_study, refuse_what_the_demo_ignores
from stability_gap.jobs import requirements
from stability_gap.jobs.adapter import Snakemake, Untracked
from stability_gap.jobs.commands import Commands, Spec
from stability_gap.jobs.exits import one_line_errors
from stability_gap.jobs.resources import Resources
from stability_gap.jobs.shipped import source_checksum
from stability_gap.planning.content import save_digests
from stability_gap.planning.locate import anchored
from stability_gap.planning.plan import Plan
from stability_gap.planning.series import selections, table_files
from stability_gap.planning.specs import Observation, Stage, Stored
from stability_gap.plots.catalogue import catalogue
from stability_gap.store import files, in_use, lineage
from stability_gap.store.migration import Migration


class Pipeline:
    @one_line_errors()
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.snakemake = snakemake = Snakemake(workflow)
        self._source = source_checksum()
        study = load_study(config, snakemake.config_files, snakemake.config_arguments)
        self.study = study = anchored(study, snakemake.config_files)
        series = [one for one, _, _ in selections(study) if one.has_switch]
        if snakemake.runs_demo:
            refuse_what_the_demo_ignores(study)
        self.config = study.model_dump(mode="json", exclude_defaults=True)
        self.style = self.config.get("plots", {})
        self.store, self.results = Path(study.store), f"results/{study.study}"
        self.provenance = f"{self.results}/provenance.json"
        self.report, self.check = f"{self.results}/report.html", f"logs/check/{study.study}.ok"
        self.tables = [f"{self.results}/tables/{file}" for file in table_files(series)]
        self.figures, self.migration = catalogue(series), Migration(study)
        self.commands = Commands(snakemake, requirements.parsed(study.packages))
        self.resources = Resources(
            study,
            lambda: self.plan,
            on_cluster=snakemake.on_cluster,
            with_conda=snakemake.with_conda,
        )
        snakemake.set_totals(self.resources.totals())

    @cached_property
    @one_line_errors()
    def plan(self) -> Plan:
        return Plan(self.study)  # only on first use, so that `redraw` needs no data

    def work(self, wildcards: Any) -> Stored:
        if wildcards.work not in self.plan.work:
            advice = "If its code, data or config changed during this run, run the command again"
            sys.exit(f"error: {wildcards.work} is no part of this study. {advice}")
        return self.plan.work[wildcards.work]

    def marker(self, folder: str) -> str:
        return str(self.store / folder / files.MARKER)

    def output(self, kind: str) -> str:
        return self.marker(f"{{work,{kind}/[^/]+}}")

    def images(self, *names: str) -> list[str]:
        return [f"{self.results}/figures/{n}.{kind}" for n in names for kind in ("png", "pdf")]

    def last_redraw(self, _wildcards: Any) -> str:
        file = Path(self.results, files.REDRAWN)
        return file.read_text() if file.exists() else "never"

    def stored(self, *kinds: str) -> Callable[[Any], list[str]]:
        """Input: all of the study's folders of these `kinds`, or of any kind."""
        return lambda _: [self.marker(f) for f in self.plan.work if f.startswith(kinds or "")]

    def need(self, name: str) -> Callable[[Any], list[Any]]:
        """Input: the folder with this `name` among the work's `inputs`, if it has one."""

        def marker(wildcards: Any) -> list[Any]:
            folder = self.work(wildcards).inputs.get(name)
            return self._input(wildcards, self.marker(folder)) if folder else []

        return marker

    def checked(self, wildcards: Any) -> list[Any]:
        """Input: the rule `check`, which runs afresh before any job that uses a network."""
        if wildcards.work in self.unfinished:
            self.snakemake.force(self.check)
        return self._input(wildcards, self.check) + self.discarded(wildcards)

    def discarded(self, wildcards: Any) -> list[str]:
        """Input: the rule `discard`, without which a forced job would find its work done."""
        if wildcards.work not in self.forced:
            return []
        self.snakemake.force(file := f"logs/{wildcards.work}.discarded")
        return [file]

    def _input(self, wildcards: Any, file: str) -> list[Any]:
        """Ignore the modification times of a finished stage's inputs: its key covers them."""
        if wildcards.work in self.unfinished:
            return [file]
        return [ancient(file)] if Path(file).exists() else []

    @cached_property
    def forced(self) -> set[str]:
        return {name for name in self.plan.work if self.snakemake.is_forced(self.marker(name))}

    @cached_property
    @one_line_errors()
    def unfinished(self) -> set[str]:
        """The folders that need a job. Also forces the files that only look up to date."""
        found = lineage.unfinished(self.plan.work, self.store, self.forced)
        self.snakemake.force(*filter(os.path.exists, map(self.marker, found)))
        results = [self.provenance, self.report, *self.images(*self.figures)]
        self.snakemake.force(*filter(self.snakemake.has_forgotten, results))
        if Path(self.provenance).exists() and (found or self._tables_were_altered()):
            self.snakemake.force(self.provenance)
        if self.snakemake.runs_jobs and not self.snakemake.in_cluster_job:
            if found and not self.snakemake.with_conda:
                requirements.refuse_missing(self.commands.requirements)
            save_digests()
            with suppress(OSError):  # a finished store may be read-only
                in_use.claim(self.store, Path(self.results), self.plan.work)
        return found

    def _tables_were_altered(self) -> bool:
        """Whether one is cut short, or those of another config were copied over them."""
        made = files.read_json(Path(self.provenance))
        damaged = files.damaged(Path(self.results, "tables"), made)
        return bool(damaged) or made["key"] != self.plan.key

    def job(self, module: str, **given: Any) -> Callable[[Any], Untracked]:
        """The command for `main` of `jobs/<module>.py`. A value may be a function of wildcards."""
        return lambda wildcards: _deferred(self.commands.plain, module, given, wildcards)

    def job_with_packages(self, module: str, **given: Any) -> Callable[[Any], Untracked]:
        """Like `job`, for one on the login node that may run the user's code."""
        return lambda wildcards: _deferred(self.commands.installing, module, given, wildcards)

    def run_stage(self, wildcards: Any, threads: int) -> Untracked:
        work = self.work(wildcards)
        runtime = self.resources.runtime(work, threads)
        given = {
            "work": work.model_dump(mode="json"),
            "runtime": runtime.model_dump(mode="json"),
            "seats": lambda _: self.resources.seats(work),
            "old": self.migration.candidates[work.folder],
            "source": self._source,
        }
        training = partial(self.commands.training, on_cpu=runtime.device == "cpu")
        command = training if isinstance(work, Stage | Observation) else self.commands.installing
        return _deferred(command, "run_stage", given, wildcards)


def _deferred(
    command: Callable[[str, Spec], str], module: str, given: Spec, wildcards: Any
) -> Untracked:
    @one_line_errors()
    def text() -> str:
        return command(module, {k: v(wildcards) if callable(v) else v for k, v in given.items()})

    return Untracked(text)
