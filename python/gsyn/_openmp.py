"""Loads PyTorch's OpenMP, so that the process has one team of threads.

The first copy of a soname serves the whole process. So this must be imported before _core, which would bring another.
"""

import contextlib
import ctypes
import importlib.util
import mmap
import os
import re
import sys
from pathlib import Path

_SONAME = "libgomp.so.1"


def _versions_in(file: Path) -> set[bytes]:
    """What a library needs and offers stands in it as plain strings. GOMP_ shares its string with OMP_."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return set(re.findall(rb"(OMP_[\d.]+)\0", contents))


def _load_pytorchs() -> None:
    with contextlib.suppress(OSError):
        ctypes.CDLL(_SONAME, os.RTLD_NOLOAD)
        return
    spec = importlib.util.find_spec("gsyn._core")
    library = next(filter(os.path.exists, (Path(site, "torch", "lib", _SONAME) for site in sys.path if site)), None)
    if library is None or spec is None or spec.origin is None:
        return
    core = Path(spec.origin)
    needed = _versions_in(core) | _versions_in(next(core.parent.glob("lib/libgsyn.so*"), core))
    # PyTorch's may be older than gsyn's compiler. The other copy then serves both.
    if needed <= _versions_in(library):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(library))


_load_pytorchs()
