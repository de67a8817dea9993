import functools
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
GSYN = os.environ.get("GSYN", str(ROOT / "build" / "gsyn"))
FASHION = ROOT / "params" / "fashion"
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


def call(*arguments, **options):
    command = [GSYN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)


def registered(family):
    """The types that `gsyn list` shows under that heading."""
    lines = call("list").stdout.split(f"\n{family}\n")[1].split("\n\n")[0].splitlines()
    return [line.split()[0] for line in lines]


@functools.cache
def missing_gpu():
    result = call("check", FASHION / "model.yaml", "--device", "cuda")
    return result.stderr.strip() if "there is no usable GPU" in result.stderr else None


def require(device, route="auto"):
    if device == "cuda" and missing_gpu():
        if os.environ.get("GSYN_REQUIRE_GPU") == "1":
            pytest.fail(f"GSYN_REQUIRE_GPU=1, but {missing_gpu()}")
        pytest.skip(missing_gpu())
    if route == "onednn" and "without oneDNN" in call("--version").stdout:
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

    def arguments(self, *extra):
        device = [] if "--device" in extra else ["--device", self.device]
        return ["run", str(self.model), "--output", str(self.output), *device, *map(str, extra)]

    def attempt(self, *extra, **options):
        return call(*self.arguments(*extra), **options)

    def run(self, *extra):
        result = self.attempt(*extra)
        assert result.returncode == 0, result.stderr
        return result

    def refusal(self, *extra):
        result = self.attempt(*extra)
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
