"""The shell commands that start jobs."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from stability_gap.jobs import packages
from stability_gap.jobs.adapter import Snakemake
from stability_gap.jobs.fork_server import RUN_VARIABLE
from stability_gap.planning.keys import IMPORT_ROOT
from stability_gap.planning.specs import key_of
from stability_gap.store import files
from stability_gap.store.provenance import PACKAGES_VARIABLE

Spec = dict[str, Any]  # the arguments of a job's `main`


class Commands:
    """Each method gives the command for `main(**spec)` of `jobs/<module>.py`."""

    def __init__(self, snakemake: Snakemake, requirements: list[Requirement]) -> None:
        self.snakemake, self.requirements = snakemake, requirements
        self._python = "python" if snakemake.with_conda else sys.executable
        # Without conda the environment is the user's, and a cluster's modules put packages there.
        inherited = "" if snakemake.with_conda else os.environ.get("PYTHONPATH", "")
        self._search_path = os.pathsep.join(filter(None, [str(IMPORT_ROOT), inherited]))
        self._installation: Spec = {}
        if self.requirements and snakemake.with_conda:
            wanted = sorted(map(str, self.requirements))
            self._installation = {
                "requirements": wanted,
                "folder": str(packages.environment(wanted)),
            }

    def plain(self, module: str, spec: Spec) -> str:
        """For a job that runs none of the user's code."""
        return self._command(self._python, module, spec, {})

    def installing(self, module: str, spec: Spec) -> str:
        """For a job on the login node that may run the user's code: `packages` come first."""
        command = self._with_packages(module, spec, {})
        if self._installation:
            return f"({self.plain('packages', self._installation)} && {command})"
        return command

    def training(self, module: str, spec: Spec, *, on_cpu: bool) -> str:
        """For a job that runs a network. The rule `check` has installed `packages` by then."""
        # CUDA does not survive a fork, and a cluster's jobs have no machine in common.
        forks = on_cpu and sys.platform == "linux" and not self.snakemake.on_cluster
        return self._with_packages(module, spec, {RUN_VARIABLE: str(os.getpid())} if forks else {})

    def _with_packages(self, module: str, spec: Spec, variables: dict[str, str]) -> str:
        if names := ",".join(requirement.name for requirement in self.requirements):
            variables = variables | {PACKAGES_VARIABLE: names}
        python = f"{self._installation['folder']}/bin/python" if self._installation else None
        return self._command(python or self._python, module, spec, variables)

    def _command(self, python: str, module: str, spec: Spec, variables: dict[str, str]) -> str:
        file = Path(f".snakemake/specs/{module}-{key_of(spec)}.json")
        if self.snakemake.runs_jobs and not file.exists():
            files.write_json(file, spec)
        variables = {"PYTHONPATH": self._search_path} | variables
        settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        return " ".join(
            [*settings, shlex.join([python, "-P", "-m", "stability_gap", module, str(file)])]
        )
