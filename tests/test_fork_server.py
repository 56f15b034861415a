"""A job that is forked from the server behaves as one that is started afresh."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from snakemake.benchmark import benchmarked

from stability_gap.jobs import adapter  # noqa: F401 (the adapter extends `benchmarked`)
from stability_gap.jobs.fork_server import RUN_VARIABLE
from studies import ROOT, wait_for

pytestmark = pytest.mark.xdist_group("fork_server")
# A stand-in for torch is quick to import, and tells which process imported it.
TORCH = "import os\nIMPORTED_IN = os.getpid()\n"
SLEEPING = """
print(os.getpid(), flush=True)
for _ in range(600):  # Python handles a signal that comes just before a sleep only after it
    time.sleep(0.1)
"""


class Run:
    """Stands in for Snakemake, with a copy of the package in which a job is any piece of code."""

    def __init__(self):
        shutil.copytree(ROOT / "workflow/stability_gap", "stability_gap")
        self.define_job("exec(code, globals())")
        Path("torch").mkdir()
        Path("torch/__init__.py").write_text(TORCH)
        Path("torch/_dynamo.py").touch()
        self.process, self.jobs = subprocess.Popen(["sleep", "600"]), 0

    def define_job(self, body):
        job = f"import os, signal, sys, time, torch\ndef main(code):\n    {body}\n"
        Path("stability_gap/jobs/code.py").write_text(job)

    def start(self, code, **variables):
        self.jobs += 1
        Path(spec := f"{self.jobs}.json").write_text(json.dumps({"code": code}))
        variables |= {"PYTHONPATH": str(Path.cwd()), RUN_VARIABLE: str(self.process.pid)}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "stability_gap", "code", spec],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def job(self, code, **variables):
        caller = self.start(code, **variables)
        return *caller.communicate(timeout=60), caller.returncode

    def end(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def run():
    run = Run()
    yield run
    run.end()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_jobs_that_start_together_share_one_import_of_torch_and_nothing_else(run):
    code = "print(torch.IMPORTED_IN, hasattr(torch, 'mark')); torch.mark = 1"
    outputs = [caller.communicate()[0] for caller in [run.start(code) for _ in range(3)]]
    (output,) = {*outputs, run.job(code)[0]}
    server, marked = output.split()
    assert marked == "False"
    assert not is_gone(int(server))
    run.end()
    wait_for(lambda: is_gone(int(server)), seconds=20)


def test_a_job_has_its_own_variables_and_the_code_that_is_on_disk(run):
    for value in "ab":
        assert run.job("print(os.environ['MINE'])", MINE=value)[0] == f"{value}\n"
    run.define_job("print('edited', torch.IMPORTED_IN != os.getpid())")
    assert run.job("", MINE="a")[0] == "edited True\n"


def test_a_forked_job_sees_an_edit_of_this_package_in_its_checksum(run):
    code = "from stability_gap.jobs.shipped import source_checksum; print(source_checksum())"
    assert run.job(code) == (before := run.job(code))
    with Path("stability_gap/engine/fast/folding.py").open("a") as file:
        file.write("EDIT = 1\n")
    after = run.job(code)
    assert after[0] != before[0]
    assert after[1:] == before[1:] == ("", 0)


def test_a_job_ends_with_its_own_output_and_status(run):
    assert run.job("print('out'); print('err', file=sys.stderr); sys.exit(3)") == (
        "out\n",
        "err\n",
        3,
    )
    refuse = "from stability_gap.errors import UserError; raise UserError('too few images')"
    assert run.job(refuse) == ("", "error: too few images\n", 1)
    _, traceback, status = run.job("{}[3]")
    assert (traceback.splitlines()[-1], status) == ("KeyError: 3", 1)
    killed = run.job("os.kill(os.getpid(), signal.SIGKILL)")
    assert killed == ("", "The job was ended by a signal: Killed\n", 137)


def test_a_job_s_exit_handlers_run_and_a_file_that_it_left_open_is_written(run):
    code = "import atexit; atexit.register(print, 'last', end='')"
    assert run.job(code, PYTHONUNBUFFERED="") == ("last", "", 0)
    assert run.job("log = open('mine.log', 'w'); log.write('kept')") == ("", "", 0)
    assert Path("mine.log").read_text() == "kept"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_stop_reaches_the_job_which_has_time_to_save(run, number):
    save = "lambda *_: (time.sleep(0.3), sys.exit('saved'))"
    caller = run.start(f"signal.signal({number.value}, {save}){SLEEPING}")
    caller.stdout.readline()
    caller.send_signal(number)
    assert (caller.wait(20), caller.stderr.read()) == (1, "saved\n")


def test_a_job_dies_with_its_caller_and_the_server_outlasts_ctrl_c(run):
    server = int(run.job("print(torch.IMPORTED_IN)")[0])
    caller = run.start(SLEEPING)
    job = int(caller.stdout.readline())
    os.kill(server, signal.SIGINT)
    caller.kill()
    caller.wait()
    wait_for(lambda: is_gone(job), seconds=20)
    assert int(run.job("print(torch.IMPORTED_IN)")[0]) == server


def test_a_job_goes_on_if_the_server_is_killed_and_the_next_starts_another(run):
    caller = run.start(
        "print(torch.IMPORTED_IN, flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)"
    )
    os.kill(server := int(caller.stdout.readline()), signal.SIGKILL)
    wait_for(lambda: is_gone(server))
    assert run.job("print(torch.IMPORTED_IN != os.getpid())")[0] == "True\n"
    Path("go").touch()
    assert caller.wait(20) == 0


def test_a_torch_that_cannot_be_imported_is_reported_by_the_job(run):
    Path("torch/__init__.py").write_text("raise OSError('libcudnn is missing')")
    _, traceback, status = run.job("")
    assert (traceback.splitlines()[-1], status) == ("OSError: libcudnn is missing", 1)


def test_a_benchmark_measures_the_forked_job(run):
    caller = run.start(f"held = b'x' * 300 * 2**20{SLEEPING}")
    caller.stdout.readline()
    shell = os.getpid()  # the caller's parent
    own_mb = psutil.Process().memory_info().rss / 2**20
    with benchmarked(shell) as record:
        caller.kill()
    assert record.max_rss > own_mb + 300
    caller.wait()


def test_a_file_that_is_only_read_does_not_cost_a_job_the_teardown(run):
    code = "class Late:\n  def __del__(self, end=os._exit): end(3)\n"
    code += "held = open('1.json'), Late()"
    assert run.job(code) == ("", "", 0)
    assert run.job(code.replace("'1.json'", "'mine.log', 'w'"))[2] == 3
