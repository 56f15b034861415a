"""Import torch once for a run, and fork each job from the process that did.

A rule's command stays a process of its own, the *caller*. It hands the job its streams, passes on
signals, and ends as the job ends. For each job the server forks a *keeper*, which forks the job,
tells the caller how it ended, and kills it if the caller is killed.

Callers share a server only if they have the same Python, folder and environment. The server holds
libraries alone, so each job still imports this package and the user's code as they are on disk.
"""

import atexit
import fcntl
import gc
import hashlib
import json
import os
import runpy
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

RUN_VARIABLE = "STABILITY_GAP_RUN"  # the process id of Snakemake, with which its servers end
LIBRARIES = ("numpy", "pydantic.main", "torch", "torch._dynamo")  # any optimiser imports the last
STOPS = (signal.SIGINT, signal.SIGTERM)
STREAMS = (0, 1, 2)
LONGEST_MESSAGE = 1 << 16  # bytes
SECONDS_BETWEEN_LOOKS = 0.5  # at whether the run is over


def hand_over(run: int) -> None:
    """Have a fork do this process's job, and exit as it does. Returns if no fork has started."""
    identity = repr([run, sys.executable, Path.cwd(), sorted(os.environ.items())])
    # An abstract address of Linux is no file: one process binds it, and frees it by ending.
    address = f"\0stability-gap-{hashlib.sha256(identity.encode()).hexdigest()}"
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)  # until there is a job to pass them on to
    with _socket() as server:
        try:
            _start_server(address, run)
            server.connect(address)
            if not _is_same_user(server):
                raise PermissionError(address)
            socket.send_fds(server, [json.dumps(sys.argv).encode()], STREAMS)
            job = int(server.recv(LONGEST_MESSAGE))
        except (OSError, ValueError):  # if torch cannot be imported, the job itself will say so
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
            return
        _wait_for(job, server)


def _start_server(address: str, run: int) -> None:
    """Unless there is one. Callers queue on its socket while it imports."""
    with _socket() as listener:
        try:
            listener.bind(address)
        except OSError:
            return
        listener.listen()
        command = [sys.executable, "-P", "-m", __name__, str(run)]
        subprocess.run(
            command, stdin=listener.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )


def _wait_for(job: int, keeper: socket.socket) -> NoReturn:
    def pass_on(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(job, number)

    for number in STOPS:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    with suppress(OSError):
        os.open(f"/proc/{job}/stat", os.O_RDONLY)  # by which adapter.py finds the job to measure it
    status = keeper.recv(LONGEST_MESSAGE)
    if not status:  # the keeper was killed
        pass_on(signal.SIGKILL, None)
    code = int(status or -signal.SIGKILL)
    if code < 0 and -code not in STOPS:
        print(f"The job was ended by a signal: {signal.strsignal(-code)}", file=sys.stderr)
    sys.exit(code if code >= 0 else 128 - code)  # as a shell reports a signal


def _serve(listener: socket.socket, run: int) -> socket.socket:
    """Fork a keeper for each caller until the run is over. Returns in each keeper."""
    listener.settimeout(SECONDS_BETWEEN_LOOKS)
    while True:
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # for a keeper that has ended
        try:
            caller, _ = listener.accept()
        except TimeoutError:
            if not Path(f"/proc/{run}").exists():
                os._exit(0)
            continue
        if _is_same_user(caller) and os.fork() == 0:
            return caller
        caller.close()


def _fork_job(caller: socket.socket) -> None:
    """Returns in the job, which has the caller's arguments and streams."""
    arguments, streams, _, _ = socket.recv_fds(caller, LONGEST_MESSAGE, len(STREAMS))
    sys.argv = json.loads(arguments)
    for theirs, ours in zip(streams, STREAMS, strict=True):
        os.dup2(theirs, ours)
        os.close(theirs)
    if job := os.fork():
        _keep(job, caller)
    caller.close()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)


def _keep(job: int, caller: socket.socket) -> NoReturn:
    def kill_with_caller() -> None:
        with suppress(OSError):
            caller.recv(1)  # the caller sends nothing more, so this returns when it is gone
        with suppress(ProcessLookupError):
            os.kill(job, signal.SIGKILL)

    with suppress(OSError):
        caller.send(b"%d" % job)
    threading.Thread(target=kill_with_caller).start()
    with suppress(OSError):
        caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
    os._exit(0)


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _is_same_user(peer: socket.socket) -> bool:
    """An abstract address has no permissions, so both ends ask."""
    _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.getuid())


def files_being_written() -> set[Path]:
    """This process's descriptors of ordinary files, without those that it only reads or maps."""
    files = filter(Path.is_file, Path("/dev/fd").glob("*"))
    return {file for file in files if fcntl.fcntl(int(file.name), fcntl.F_GETFL) & os.O_ACCMODE}


def main(run: int) -> None:
    """The server. Its stdin is the socket on which callers wait."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)  # Ctrl-C is for the jobs
    if os.fork():  # leave the first caller's family, with which Snakemake would measure us
        os._exit(0)
    succeeded = False

    @atexit.register  # before all others, so that it runs after them
    def skip_teardown() -> None:
        """Taking torch apart costs 0.3 s. Only a file that the job has left open needs it."""
        if succeeded and files_being_written() == files_before:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()  # or else each job's sweeps would copy the memory that it shares
    gc.enable()
    with socket.socket(fileno=os.dup(0)) as listener:
        caller = _serve(listener, run)
    _fork_job(caller)
    files_before = files_being_written()
    runpy.run_module("stability_gap", run_name="__main__", alter_sys=True)
    succeeded = True


if __name__ == "__main__":
    main(int(sys.argv[1]))
