"""What the command shows, and what it does when it is stopped."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stability_gap.console.launch import run_snakemake
from stability_gap.console.screen import ERASE_LINE, Screen
from stability_gap.console.time_left import NETWORK_RULES, START_UP_SECONDS, TimeLeft
from stability_gap.engine import checkpoint
from studies import ROOT, TINY, experiment, jobs_in, merged, wait_for

V100 = "0, GPU-aaa, 32000, Default, 7.0, 535.104.05, Tesla V100"


def start(*arguments):
    variables = {
        "PYTHONPATH": f"{ROOT / 'workflow'}:{Path.cwd() / 'modules'}",
        "PATH": f"{Path.cwd()}:{os.environ['PATH']}",
    }
    return subprocess.Popen(
        [sys.executable, "-m", "stability_gap.cli", *arguments],
        env={k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def command(*arguments, status=0):
    process = start(*arguments)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def study(**changes):
    config = merged(TINY, {"experiments": experiment()} | changes)
    Path("study.yaml").write_text(yaml.safe_dump(config))
    return "--configfile", "study.yaml"


def with_a_v100():
    Path("nvidia-smi").write_text(f"#!/bin/sh\necho '{V100}'\n")
    Path("nvidia-smi").chmod(0o755)


def test_help_and_version_are_ours_and_need_no_set_up():
    def run(option):
        return subprocess.check_output([ROOT / "run", option], text=True, stderr=subprocess.STDOUT)

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version") == f"stability-gap {version}\n"
    assert run("--help").startswith("usage: stability-gap")
    assert len(run("--help").splitlines()) <= 60


def test_a_small_study_is_drawn_in_a_few_lines_beside_a_gpu_that_torch_cannot_use():
    with_a_v100()
    lines = command("fig1", *study(device="auto"), "--directory", "work").splitlines()
    assert len(lines) <= 12
    assert re.match("Device: CPU, because .* Tesla V100", lines[0])
    assert Path(lines[-1].split()[1]).is_file(), "the last line says what to open"
    (log,) = re.findall(r"Log: (\S+)", lines[-2])
    assert "rule train_task_a:" in Path(log).read_text()


def test_jobs_find_what_is_on_the_users_python_path():
    Path("modules").mkdir()
    Path("modules/of_the_site.py").write_text("from torch.optim import SGD\n")
    command("checkpoints", *study(task_a={"optimizer": "of_the_site.SGD"}))
    assert list(Path().glob("store/task_a/*/checkpoint.pt"))


def test_a_study_that_needs_that_gpu_stops_before_any_job():
    with_a_v100()
    output = command("--configfile", "config/paper.yaml", status=1)
    assert re.match(r"error: this study would take days .*/cu126.*=cpu`\n", output)
    assert not list(Path().glob("store/*/*/lock"))


def test_targets_and_options_whose_purpose_is_their_output_show_it():
    assert re.search(r"^task_a/\S+ .* waiting$", command("status", *study()), re.MULTILINE)
    logs = list(Path("logs/runs").iterdir())
    assert "digraph snakemake_dag" in command("--dag", *study())
    assert NETWORK_RULES.keys() - jobs_in(command("-n", *study(**TINY))).keys() == {"diagnose"}
    assert list(Path("logs/runs").iterdir()) == logs


def test_a_failed_job_gives_its_cause_once_and_the_others_go_on():
    Path("Snakefile").write_text(
        """
rule all:
    input: expand("refused{n}", n=range(3)), "crashed", "fine"
rule refuse:
    output: "refused{n}"
    log: "refused{n}.log"
    shell: "(echo 'error: too few images'; false) | tee {log}"
rule crash:
    output: "crashed"
    log: "crashed.log"
    shell: "(echo Traceback; echo 'KeyError: 3'; false) > {log}"
rule fine:
    output: touch("fine")
    shell: "echo chatter; for n in $(seq 100); do echo note: $n; done"
"""
    )
    lines = command("--snakefile", "Snakefile", "--keep-going", status=1).splitlines()
    assert sorted(line for line in lines if line.startswith("error: ")) == [
        "error: crash failed; see crashed.log. It ended with: KeyError: 3",
        "error: too few images",
    ]
    assert "note: 1" in lines
    assert "chatter" not in lines
    assert len(lines) <= 15
    log = Path(lines[-1].rpartition("Log: ")[2]).read_text().splitlines()
    assert log.index("chatter") < log.index("note: 100")  # other jobs' lines may come between


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--no-such-option"], "unrecognized arguments: --no-such-option"),
        (["--configfile", "absent.yaml"], "absent.yaml"),
        (["--configfile", "tab.yaml"], "line 2"),
        (["--profile", "site.yaml"], "export SBATCH_GRES=gpu:a100-80gb:1"),
    ],
)
def test_a_mistake_in_the_call_is_one_line(arguments, cause, capfd):
    Path("tab.yaml").write_text("task_a:\n\tepochs: [2\n")
    Path("site.yaml").write_text("default-resources: {gpu_model: a100-80gb}")
    message = run_snakemake(["--snakefile", str(ROOT / "Snakefile"), *arguments])
    assert re.fullmatch(f"error: .*{cause}.*", message)
    assert capfd.readouterr() == ("", "")


def test_sigterm_to_the_command_alone_has_its_job_save_a_snapshot():
    process = start("checkpoints", *study(task_a={"epochs": 100_000}, snapshot_seconds=0.2))
    try:
        (snapshot,) = wait_for(lambda: list(Path().glob("store/task_a/*/snapshot.pt")))
        process.terminate()
        output = process.communicate(timeout=60)[0]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 128 + signal.SIGTERM
    assert output.endswith("Stopped. The same command goes on from here.\n")
    assert "error" not in output
    (log,) = Path("logs/runs").iterdir()
    assert f"stopped at step {checkpoint.load(snapshot)['iteration']:,}," in log.read_text()


def test_a_terminal_has_one_line_of_progress_below_the_messages(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w") as terminal, os.fdopen(reader, "rb", buffering=0) as shown:
        screen = Screen(terminal, terminal, show_progress=True)
        screen.progress("1 of 3", 0)
        screen.print("note: this stays")
        screen.progress("2 of 3", 0)
        screen.progress("3 of 3 " + 500 * "x", 0)
        screen.print("end")
        written = ""
        while not written.endswith("end\r\n"):
            written += shown.read(4096).decode()
    assert [row.rpartition(ERASE_LINE)[2] for row in written.split("\r\n")] == [
        "note: this stays",
        "end",
        "",
    ]
    assert "2 of 3" in written
    assert 80 * "x" not in written, "a line that wraps cannot be erased"


@given(st.lists(st.floats(1, 1000), min_size=2, max_size=6), st.floats(0.01, 100))
def test_the_time_left_is_exact_on_a_machine_of_any_steady_speed(seconds, slowness):
    folders = {f"task_b/run{job}": value for job, value in enumerate(seconds)}
    durations = [(START_UP_SECONDS + value) * slowness for value in seconds]
    jobs, now = TimeLeft({"train_task_b": len(seconds)}, folders.copy), 1000.0
    for job, folder in enumerate(folders):
        jobs.start(job, "train_task_b", [f"store/{folder}/done"], now)
        jobs.fail(job)  # at once, so the second attempt has all of it to do
        jobs.start(job, "train_task_b", [f"store/{folder}/done"], now)
        now += durations[job]
        jobs.finish(job)
        assert jobs.estimate(now)[1] == pytest.approx(sum(durations[job + 1 :]), abs=1e-6)


def test_the_first_step_of_a_long_job_sets_no_pace():
    Path("task_a/run").mkdir(parents=True)
    jobs = TimeLeft({"train_task_a": 1}, lambda: {"task_a/run": 39_000})
    jobs.start(1, "train_task_a", ["task_a/run/done"], now=0)
    Path("task_a/run/progress.json").write_text(json.dumps({"step": 1, "total": 39_000}))
    assert jobs.estimate(now=60) == (0, None)


def test_the_time_left_follows_a_running_job_from_where_it_resumed():
    def report(step):
        Path("task_a/run/progress.json").write_text(json.dumps({"step": step, "total": 100}))

    Path("task_a/run").mkdir(parents=True)
    report(60)
    jobs = TimeLeft({"train_task_a": 1}, lambda: {"task_a/run": 1234})
    jobs.start(1, "train_task_a", ["task_a/run/done"], now=0)
    assert jobs.estimate(now=5) == (0, None)
    report(70)
    assert jobs.estimate(now=20) == pytest.approx((0.25, 60))
    assert jobs.estimate(now=25) == pytest.approx((0.25, 55))
