"""scripts/test-packages runs these outside the checkout, on a moved installation and in a new virtual environment."""

import functools
import os
import subprocess
from pathlib import Path

import gsyn
import pytest

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["GSYN_PREFIX"])
PROGRAM = PREFIX / "bin" / "gsyn"
PARAMS = gsyn.prefix / "share" / "gsyn" / "params"


def output_of(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, timeout=600, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(source, folder, prefix=PREFIX):
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", folder)
    return folder


@functools.cache
def missing_gpu():
    try:
        gsyn.ops.Context("cuda")
    except RuntimeError as error:
        return str(error)
    return None


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and missing_gpu():
        if os.environ.get("GSYN_REQUIRE_GPU") == "1":
            pytest.fail(f"GSYN_REQUIRE_GPU=1, but {missing_gpu()}")
        pytest.skip(missing_gpu())
    return request.param


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
