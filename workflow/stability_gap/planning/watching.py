"""See which files a user's code reads. `reads.py` makes them part of a key."""

import ast
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from stability_gap.config.recipe import Plugin
from stability_gap.planning.imports import is_installed

PREFIXES = ("", "/usr", sys.prefix, sys.base_prefix)
SYSTEM = (
    "/proc/",
    "/sys/",
    *(f"{p}/{d}/" for p in PREFIXES for d in ("etc", "lib", "share", "ssl")),
)
OUTPUTS = ("results", "logs", ".snakemake")
WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class Watch:
    """Paths within the working folder are given from there, so that a clone can be moved."""

    def __init__(self, store: Path) -> None:
        self._here = f"{Path.cwd()}/"
        self._outputs = [Path(name).absolute() for name in (store, *OUTPUTS)]
        self._held_before = _held_files()
        self._opened: list[str] = []
        self._listed: list[str] = []

    @property
    def files(self) -> set[str]:
        """Those that Python has opened, and those that compiled code still has open or mapped."""
        return self._of_the_user([*self._opened, *_held_files() - self._held_before])

    @property
    def listed(self) -> set[str]:
        """A walk through the whole working folder also meets those that each run changes."""
        folders = self._of_the_user(self._listed, os.path.isdir)
        changing = self._outputs if "." in folders else []
        return {f for f in folders if not any(map(Path(f).absolute().is_relative_to, changing))}

    def add_named(self, plugin: Plugin) -> None:
        """Add the files that its code or its `args` name in full, whatever opens them."""
        texts = list(plugin.args.values())
        if plugin.folder:
            code = Path(sys.modules[plugin.use.partition(":")[0]].__file__ or "")
            nodes = ast.walk(ast.parse(code.read_bytes()))
            texts += [node.value for node in nodes if isinstance(node, ast.Constant)]  # type: ignore[misc]
        self._opened += [text for text in texts if isinstance(text, str)]

    def misses(self, read: Callable[[], object]) -> bool:
        """Whether `read` gets at a file unseen, as `cv2.imread` and `decode_image` do.

        It then reads bytes with no file in sight, or passes on a path that Python never opens.
        """
        passed: list[str] = []

        def note_paths(frame: FrameType, _event: str, _argument: object) -> None:
            for value in frame.f_locals.values():  # of a call that begins: its arguments
                if isinstance(value, str | Path):
                    with suppress(AttributeError):  # a Path that is still being made
                        passed.append(str(value))

        opened, (before, own), debugger = len(self._opened), _bytes_read(), sys.gettrace()
        sys.settrace(note_paths)
        try:
            read()
        finally:
            sys.settrace(debugger)
        has_read = _bytes_read()[0] > before + own
        has_opened = any(not path.startswith(SYSTEM) for path in self._opened[opened:])
        holds = self._of_the_user(_held_files() - self._held_before)
        passed_on = self._of_the_user(passed) - self.files
        return bool(passed_on) or (has_read and not has_opened and not holds)

    def see(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            name = getattr(arguments[0], "co_filename", "")
            self._opened += [name] if name.endswith(".py") else []
        elif event in ("open", "sqlite3.connect", "os.listdir", "os.scandir"):
            if isinstance(arguments[0], int) or (event == "open" and arguments[2] & WRITING):
                return
            path = os.fsdecode(arguments[0] or ".")
            if not event.startswith("os."):
                self._opened.append(path)
            elif not _is_importing(sys._getframe(2)):
                self._listed.append(path)

    def _of_the_user(
        self, paths: Iterable[str], exists: Callable[[str], bool] = os.path.isfile
    ) -> set[str]:
        return {
            f"{path}/".removeprefix(self._here).removesuffix("/") or "."
            for path in map(os.path.abspath, filter(exists, set(paths)))
            if not f"{path}/".startswith(SYSTEM)
            and not (is_installed(path) or path.endswith((".pyc", ".so")) or ".so." in path)
        }


_watches: list[Watch] = []


@contextmanager
def watching_reads(store: Path) -> Iterator[Watch]:
    _listen()
    _watches.append(Watch(store))
    try:
        yield _watches[-1]
    finally:
        _watches.pop()


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watches:
            _watches[-1].see(event, arguments)

    sys.addaudithook(hook)


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a library, and not the user's code, lists a folder in search of a package."""
    while frame and (file := frame.f_code.co_filename):
        if "importlib" in file:
            return True
        if not (is_installed(file) or file.startswith("<")):
            break
        frame = frame.f_back
    return False


def _held_files() -> set[str]:
    """The files that this process has open or mapped into memory."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    mapped = {line[line.index("/") :] for line in lines if "/" in line}
    return mapped | {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}


def _bytes_read() -> tuple[int, int]:
    """By this thread so far, and by this very question, which the next answer will include."""
    answer = Path("/proc/thread-self/io").read_bytes()
    return int(answer.split()[1]), len(answer)
