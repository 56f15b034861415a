import os
import shutil
import sys

import pytest
import torch
from hypothesis import settings

from stability_gap.planning.keys import code_digest
from studies import TINY, Folder

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
# Some mirrors of the hub advise a timeout of decades, on which its HTTP client overflows.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    own = {file.stem for file in [*tmp_path.glob("*.py"), *tmp_path.glob("own_*")]}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]  # a user's code, which a real job would forget on exit
    code_digest.cache_clear()
    sys.path_importer_cache.pop(".", None)


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    """The tiny study, taken through the real workflow."""
    folder = Folder(tmp_path_factory.mktemp("finished"), TINY)
    folder.output = folder.run()
    return folder


@pytest.fixture
def finished(finished_once, tmp_path):
    """A copy of it, with new file times, for a test to change."""
    shutil.copytree(finished_once.path, tmp_path / "copy", copy_function=shutil.copy)
    return Folder(tmp_path / "copy", TINY)
