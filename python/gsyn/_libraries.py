"""Loads the libraries that gsyn shares with PyTorch from the wheels that PyTorch takes them from.

The first copy of a soname serves the whole process, and PyTorch refuses a cuDNN older than its own. So this must be
imported before _core, which would bring the system's.
"""

import ctypes
import importlib.util
import mmap
import os
import re
import sys
from pathlib import Path

_SONAMES = rb"(lib(?:cublas|cudnn|gomp)\.so\.\d+)\0"
_OPENMP_VERSIONS = rb"(OMP_[\d.]+)\0"  # GOMP_ too, whose string the linker shares


def _names_in(file: Path, pattern: bytes) -> set[str]:
    """What a library needs and offers stands in it as plain strings."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return {name.decode() for name in re.findall(pattern, contents)}


def _load(library: Path | str, mode: int = os.RTLD_LOCAL) -> bool:
    try:
        ctypes.CDLL(str(library), mode)
    except OSError:
        return False
    return True


def _has_rival(library: Path) -> bool:
    """Whether the process has another copy already, whose parts must not be mixed with this one's."""
    return _load(library.name, os.RTLD_NOLOAD) and not _load(library, os.RTLD_NOLOAD)


def _in_a_wheel(soname: str) -> Path | None:
    # PyTorch looks beside itself first.
    sites = sorted(map(Path, sys.path), key=lambda site: not os.path.isdir(site / "torch"))
    places = f"nvidia/*/lib/{soname}", f"torch/lib/{soname}"
    found = next((file for site in sites if os.path.isdir(site) for place in places for file in site.glob(place)), None)
    return None if found is None or _has_rival(found) else found


def _load_with_parts(soname: str, parts: str) -> None:
    """The parts come first, or LD_LIBRARY_PATH could supply those of another version."""
    if library := _in_a_wheel(soname):
        for file in [*library.parent.glob(parts), library]:
            _load(file)


def _load_cudnn(library: Path) -> None:
    """It would load its parts on first use, and look in LD_LIBRARY_PATH before its own folder."""
    if any(map(_has_rival, library.parent.glob("libcudnn_*.so.*"))):
        return
    header = library.parent.parent / "include" / "cudnn_version.h"
    release = re.findall(r"#define CUDNN_(?:MINOR|PATCHLEVEL) (\d+)", header.read_text()) if header.exists() else []
    _load(library)
    # The other parts need the first two.
    for pattern in ("libcudnn_graph.so.*", "libcudnn_ops.so.*", "libcudnn_*.so.*"):
        for part in library.parent.glob(pattern):
            # cuDNN asks for a part by its full version first. Where the system has that, ours would be a second copy.
            if not (release and _load(".".join([part.name, *release]))):
                _load(part)


def _load_shared() -> None:
    spec = importlib.util.find_spec("gsyn._core")
    if spec is None or spec.origin is None:
        return  # Its import will say so.
    core = Path(spec.origin)
    gsyn = next(core.parent.glob("lib/libgsyn.so*"), core)
    for soname in sorted(_names_in(gsyn, _SONAMES)):
        name, major = soname.split(".so.")
        if name == "libcublas":
            _load_with_parts(soname, f"libcublasLt.so.{major}")
            _load_with_parts(f"libnvrtc.so.{major}", f"libnvrtc-builtins.so.{major}.*")
        elif name == "libcudnn" and (library := _in_a_wheel(soname)):
            _load_cudnn(library)
        elif name == "libgomp" and (library := _in_a_wheel(soname)):
            # PyTorch's may be older than gsyn's compiler. The system's then serves both.
            needed = _names_in(core, _OPENMP_VERSIONS) | _names_in(gsyn, _OPENMP_VERSIONS)
            if needed <= _names_in(library, _OPENMP_VERSIONS):
                _load(library)


_load_shared()
