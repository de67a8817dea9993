import contextlib
import functools
import json
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
GSYN = os.environ.get("GSYN", str(ROOT / "build" / "gsyn"))
os.environ.setdefault("GSYN_CACHE", str(Path(GSYN).resolve().parent / "compiled"))
FASHION = ROOT / "params" / "fashion"
PLUGINS = Path(GSYN).resolve().parent / "tests" / "plugins"
DEPRESSING, EVERY_KIND = str(PLUGINS / "libdepressing.so"), str(PLUGINS / "libevery_kind.so")
FAULTY = PLUGINS / "libfaulty.so"
SANITIZED = os.environ.get("GSYN_SANITIZED") == "1"
PLAIN_PLAN = ["--no-fusion", "--no-pruning", "--no-held-drive", "--no-time-blocking"]
ROUTES = [
    "cpu:reference",
    "cpu:onednn",
    "cpu:events",
    "cpu:auto",
    "cuda:auto",
    "cuda:events",
    "cuda:cudnn",
    "cuda:cudnn_nchw",
    "cuda:native",
]


@functools.cache
def mpi_folder():
    """One launcher that ends would otherwise remove the shared folder in which another is starting."""
    return tempfile.TemporaryDirectory()


def launcher(ranks):
    """What goes before gsyn on a command line."""
    if ranks is None:
        return []
    if built_without("MPI"):
        pytest.skip("this gsyn was built without MPI")
    # Shared memory alone starts quickly. Open MPI never frees some of its own memory.
    settings = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "odls_base_sigkill_timeout", "0"]
    settings += ["--mca", "orte_tmpdir_base", mpi_folder().name]
    environment = ["-x", "ASAN_OPTIONS=detect_leaks=0", "-x", "OMP_NUM_THREADS=1"]
    # An OpenCL driver would take SIGUSR1 from mpirun, as docs/reference/ranks.md explains.
    mpirun = ["env", "HWLOC_COMPONENTS=-opencl", "mpirun", "--allow-run-as-root", "--oversubscribe"]
    return [*mpirun, *settings, *environment, "-np", str(ranks)]


def ranks_of(arguments):
    """Those that a --split among the arguments needs."""
    if "--split" not in arguments:
        return None
    split = arguments[arguments.index("--split") + 1]
    return math.prod(int(part.split("=")[1]) for part in split.split(","))


def call(*arguments, ranks=None, timeout=600, wrapper=(), **options):
    command = [*launcher(ranks), *wrapper, GSYN, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False, timeout=timeout, **options
    )


def children_of(process):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if f"\nPPid:\t{process.pid}\n" in status.read_text(errors="replace"):
                found.append(int(status.parent.name))
    return sorted(found)


@functools.cache
def built_without(part):
    return f"without {part}" in call("--version").stdout


def registered(family, plugin=DEPRESSING):
    """The types that `gsyn list` shows of that family, with PetaVision's and those of the example plugin."""
    tables = [table.splitlines() for table in call("list", "--plugin", plugin).stdout.split("\n\n") if table]
    headings = (family, f"{family} for PetaVision's models")
    return [line.split()[0] for heading, *lines in tables if heading in headings for line in lines]


@functools.cache
def missing_gpu():
    result = call("check", FASHION / "model.yaml", "--device", "cuda")
    return result.stderr.strip() if "there is no usable GPU" in result.stderr else None


def require(device, route="auto"):
    if device == "cuda" and missing_gpu():
        if os.environ.get("GSYN_REQUIRE_GPU") == "1":
            pytest.fail(f"GSYN_REQUIRE_GPU=1, but {missing_gpu()}")
        pytest.skip(missing_gpu())
    if route == "onednn" and built_without("oneDNN"):
        pytest.skip("this gsyn was built without oneDNN")


@dataclass
class Project:
    """A folder with a model and its arrays."""

    folder: Path
    device: str = "cpu"

    @property
    def model(self):
        return self.folder / "model.yaml"

    @property
    def output(self):
        return self.folder / "out"

    def write(self, model, **arrays):
        text = model if isinstance(model, str) else json.dumps(model, indent=1)
        self.model.write_text(text, encoding="utf-8")
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
        return self

    def arguments(self, *extra, command="run"):
        device = [] if "--device" in extra else ["--device", self.device]
        return [command, str(self.model), "--output", str(self.output), *device, *map(str, extra)]

    def attempt(self, *extra, command="run", **options):
        if "ranks" not in options:
            options["ranks"] = ranks_of(extra)
        return call(*self.arguments(*extra, command=command), **options)

    def start(self, *extra, command="run", **options):
        line = [*launcher(ranks_of(extra)), GSYN, *self.arguments(*extra, command=command)]
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def run(self, *extra, **options):
        result = self.attempt(*extra, **options)
        assert result.returncode == 0, result.stderr
        return result

    def train(self, *extra, **options):
        return self.run(*extra, command="train", **options)

    def refusal(self, *extra, **options):
        result = self.attempt(*extra, **options)
        assert result.returncode == 2, result.stdout + result.stderr
        return result.stderr

    def array(self, name):
        return np.load(self.output / f"{name}.npy")

    def report(self):
        return json.loads((self.output / "run.json").read_text(encoding="utf-8"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=["cpu", "cuda"])
def on_each_device(request, tmp_path):
    require(request.param)
    return Project(tmp_path, request.param)


@pytest.fixture(params=ROUTES)
def route(request):
    device, name = request.param.split(":")
    require(device, name)
    return ["--device", device, "--route", name]
