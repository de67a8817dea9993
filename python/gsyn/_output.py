"""The output folder of a simulation, which its reports may outlast."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Literal

_temporary: dict[Path, int] = {}


def _remove(path: Path) -> None:
    if _temporary.pop(path, None) == os.getpid():  # A forked child leaves its parent's folder alone.
        shutil.rmtree(path, ignore_errors=True)


def remove_temporary_folders() -> None:
    for path in list(_temporary):
        _remove(path)


class Output:
    def __init__(self, given: str | os.PathLike[str] | Literal[True]) -> None:
        self.name = tempfile.mkdtemp(prefix="gsyn-") if given is True else os.fspath(given)
        self.path = Path(os.path.expanduser(self.name)).absolute()
        self._stamp: tuple[int, int] | None = None
        if given is True:
            _temporary[self.path] = os.getpid()
            # At the exit, the simulation has to end first.
            weakref.finalize(self, _remove, self.path).atexit = False

    def _present_stamp(self) -> tuple[int, int]:
        """Every run writes this file anew, and only once."""
        try:
            status = (self.path / "resolved.yaml").stat()
        except FileNotFoundError:
            return 0, 0
        return status.st_ino, status.st_mtime_ns

    def note_steps(self) -> None:
        """From its first step until it is closed, the folder's files are the simulation's own."""
        self._stamp = self._stamp or self._present_stamp()

    def own_path(self) -> Path:
        if self._stamp != self._present_stamp():
            raise RuntimeError(
                f"the results in {self.path} have been removed, or replaced by a later run; "
                "give each run a folder of its own, or output=True"
            )
        return self.path
