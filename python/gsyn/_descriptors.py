"""The file descriptors of an output folder, which a forked child must give up."""

import contextlib
import os
from pathlib import Path

Descriptors = set[tuple[int, int, int]]
"""The number of each, and the device and inode of its file."""


def _identified(number: int) -> tuple[int, int, int]:
    status = os.fstat(number)
    return number, status.st_dev, status.st_ino


def open_within(folder: str | None) -> Descriptors:
    if folder is None:
        return set()
    found = set()
    resolved = os.path.realpath(folder)
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # It was closed meanwhile.
            if Path(os.readlink(f"/proc/self/fd/{name}")).is_relative_to(resolved):
                found.add(_identified(int(name)))
    return found


def disconnect(descriptors: Descriptors) -> None:
    """Points them at /dev/null. The C library would flush the parent's buffers at exit, and keep the folder locked."""
    with open(os.devnull, "wb") as null:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):  # It is closed already.
                if _identified(descriptor[0]) == descriptor:
                    os.dup2(null.fileno(), descriptor[0], inheritable=False)
