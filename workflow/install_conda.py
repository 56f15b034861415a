"""Install conda-forge's conda, which `--use-conda` needs and pip does not have, in a folder."""

import asyncio
import os
import sys
from pathlib import Path

import rattler

PYTHON = (Path(__file__).parents[1] / ".python-version").read_text().strip()
# Snakemake needs `immutables`, which pip could install on this Python only with a C compiler.
PACKAGES = ["conda", f"python={PYTHON}", "immutables"]


async def install(prefix: str) -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(packages, prefix, show_progress=False)


asyncio.run(install(sys.argv[1]))
# rattler's threads cannot be joined, and now and then crash an interpreter that is shutting down
# (PyO3/pyo3-async-runtimes#40). The work is done, so leave without that step.
os._exit(0)
