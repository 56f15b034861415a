"""Whether the torch that jobs import can use a card. Importing it to ask would take seconds."""

import re
import runpy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from stability_gap.jobs.gpus import Card, newest_cuda
from stability_gap.jobs.shipped import TRAINING_ENVIRONMENT

PYPI_WHEEL = "cu132"  # what a pin with no `+cu...` installs
WHEEL_INDEX = "https://download.pytorch.org/whl"
# The releases of torch and torchvision to advise. PyTorch built none for CUDA 12.6 after these.
RELEASES = {PYPI_WHEEL: ("2.16.0", "0.29.2"), "cu126": ("2.14.1", "0.29.1")}
LEAST_DRIVER = {12: 525, 13: 580}  # by major version of CUDA


class Obstacle(NamedTuple):
    reason: str
    fix: str


@dataclass(frozen=True)
class TorchBuild:
    release: str  # such as 2.16.0
    wheel: str  # such as cu132 or cpu; empty for a build of someone's own
    cuda: int | None  # the major version
    pinned: bool  # in TRAINING_ENVIRONMENT, and not installed beside Snakemake

    @classmethod
    def of_jobs(cls, *, with_conda: bool) -> "TorchBuild":
        """The pinned build if jobs run in conda's environments, and otherwise the installed one."""
        installed = None if with_conda else find_spec("torch")
        if installed and installed.origin:
            facts = runpy.run_path(str(Path(installed.origin).with_name("version.py")))
            release, _, wheel = facts["__version__"].partition("+")
            cuda = int(facts["cuda"].partition(".")[0]) if facts["cuda"] else None
            return cls(release, wheel if wheel.startswith("cu") else "", cuda, pinned=False)
        pins = re.sub(r"#.*", "", TRAINING_ENVIRONMENT.read_text("utf-8"))
        version = re.search(r"\btorch==([\d.]+)", pins)
        named = re.search(r"(?:\+|/whl/)(cu\d{3}|cpu|rocm)", pins)
        wheel = named[1] if named else PYPI_WHEEL
        cuda = int(wheel[2:4]) if wheel.startswith("cu") else None
        return cls(version[1] if version else "", wheel, cuda, pinned=True)

    def obstacle(self, card: Card) -> Obstacle | None:
        """What keeps this build from running on `card`, if anything does."""
        if card.compute_mode == "Prohibited":
            reason = f"the {card.model} is in the compute mode Prohibited"
            return Obstacle(reason, "have its owner run `nvidia-smi --compute-mode=DEFAULT`")
        torch = f"torch {self.release}"
        if self.cuda is None:
            reason = f"{torch} was built without CUDA, so it cannot use the {card.model}"
        elif not _has_kernels(self.wheel, self.cuda, card.capability):
            reason = (
                f"{torch} for CUDA {self.cuda} has no kernels for the {card.model} "
                f"(compute capability {card.capability})"
            )
        elif newest_cuda(card) < min(self.cuda, max(LEAST_DRIVER)):
            reason = (
                f"{torch} for CUDA {self.cuda} needs NVIDIA driver "
                f"{LEAST_DRIVER.get(self.cuda, max(LEAST_DRIVER.values()))} or later, "
                f"and the {card.model} has {card.driver}"
            )
        else:
            return None
        return Obstacle(reason, self._fix(card))

    def _fix(self, card: Card) -> str:
        wheels = {PYPI_WHEEL: 13, "cu126": 12}
        fitting = [w for w, cuda in wheels.items() if _has_kernels(w, cuda, card.capability)]
        if not fitting:
            return "use a card of compute capability 5.0 or later"
        if usable := [wheel for wheel in fitting if wheels[wheel] <= newest_cuda(card)]:
            return self._install(usable[0])
        update = f"update the NVIDIA driver to {LEAST_DRIVER[wheels[fitting[0]]]} or later"
        if self.cuda == wheels[fitting[0]] and _has_kernels(self.wheel, self.cuda, card.capability):
            return update
        return f"{update}, and {self._install(fitting[0])}"

    def _install(self, wheel: str) -> str:
        torch, torchvision = (f"{release}+{wheel}" for release in RELEASES[wheel])
        index = f"--extra-index-url {WHEEL_INDEX}/{wheel}"
        if self.pinned:
            return (
                f"in {TRAINING_ENVIRONMENT}, write `torch=={torch}` and "
                f"`torchvision=={torchvision}`, and add the line `- {index}` above them"
            )
        python = "" if wheel == PYPI_WHEEL else ", which needs Python 3.14"
        return f"run `pip install torch=={torch} torchvision=={torchvision} {index}`{python}"


def _has_kernels(wheel: str, cuda: int, capability: float) -> bool:
    """PyTorch's wheels for CUDA 12.6 cover capabilities 5.0 to 9.0, and later ones 7.5 and up."""
    if wheel == "cu126":
        return 5.0 <= capability < 10.0
    return capability >= 7.5 or (not wheel and cuda < 13)  # a build of one's own may cover more
