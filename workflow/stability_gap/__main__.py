"""How a rule starts a job: `python -m stability_gap <module of jobs/> <JSON file of its spec>`."""

import atexit
import gc
import json
import os
import sys
from importlib import import_module
from pathlib import Path

from stability_gap.jobs import fork_server, threads

if sys.argv[1] == "run_stage":
    threads.arrange()
if run := os.environ.pop(fork_server.RUN_VARIABLE, None):
    fork_server.hand_over(int(run))

from stability_gap.jobs.exits import one_line_errors  # only now, since it imports pydantic

# Importing torch makes a million objects that live until exit. Sweeping them costs a job a second.
gc.set_threshold(100_000)
files_before = fork_server.files_being_written()


@atexit.register
def skip_last_sweep() -> None:
    """Unless it has to close a file that the user's code has left open."""
    if fork_server.files_being_written() == files_before:
        gc.freeze()


with one_line_errors():
    spec = json.loads(Path(sys.argv[2]).read_bytes())
    import_module(f"stability_gap.jobs.{sys.argv[1]}").main(**spec)
