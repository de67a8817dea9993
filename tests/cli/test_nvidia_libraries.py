"""NVIDIA's libraries are loaded on first use, from wheels before the system, and a GPU is tried before it is chosen."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import GSYN, require

PLANNER = Path(GSYN).with_name("plan_for_card")
MODEL = """
simulation: {steps: 4}
layers:
  noise: {type: poisson, shape: [8, 8, 32], rate: 0.5}
  cells: {type: lif, shape: [8, 8, 32], tau: 2, threshold: 1}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 3, weights: 0.01}
"""


def empty_wheel(site, folder, soname):
    file = site / folder / "lib" / soname
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,{soname}", "-o", file], check=True)
    return file


def empty_nvrtc(site):
    return [empty_wheel(site, "nvidia/cuda_nvrtc", f"libnvrtc.so.{major}") for major in (12, 13)]


def traced(*sites):
    return os.environ | {"GSYN_PYTHON_PATH": ":".join(map(str, sites)), "GSYN_CACHE": "none", "LD_DEBUG": "files"}


def nvidia_libraries(trace):
    return [Path(file) for file in re.findall(r"calling init: (.*/lib(?:cudnn|cublas|nvrtc).*)", trace)]


def compiling(project, *sites, **options):
    if not PLANNER.exists():
        pytest.skip("this build has no GPU kernels to compile")
    command = [PLANNER, project.write(MODEL).model, "132", "227", "90"]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=traced(*sites), **options)


def test_a_run_on_the_cpu_loads_none_of_them(project):
    result = project.write(MODEL).attempt("--device", "cpu", env=traced())
    assert result.returncode == 0
    assert "calling init" in result.stderr
    assert nvidia_libraries(result.stderr) == []


def test_the_wheels_beside_pytorch_come_first(project, tmp_path):
    empty_nvrtc(tmp_path / "first")
    beside_pytorch = empty_nvrtc(tmp_path / "second")
    (tmp_path / "second" / "torch").mkdir()
    result = compiling(project, tmp_path / "absent", tmp_path / "first", tmp_path / "second")
    (loaded,) = nvidia_libraries(result.stderr)
    assert loaded in beside_pytorch
    assert f"{loaded.name} is too old" in result.stderr


def test_the_system_serves_where_no_wheel_fits(project, tmp_path):
    empty_wheel(tmp_path / "site", "nvidia/cuda_nvrtc", "libnvrtc.so.11")
    empty_nvrtc(tmp_path)  # An empty entry does not mean the working folder.
    result = compiling(project, "", tmp_path / "site", cwd=tmp_path)
    assert "compiled gsyn::cuda::" in result.stdout
    assert not any(tmp_path in file.parents for file in nvidia_libraries(result.stderr))


@pytest.mark.parametrize(("route", "needed"), [("native", {"nvrtc"}), ("cudnn", {"nvrtc", "cudnn"})])
def test_a_gpu_loads_what_its_routes_need(project, route, needed):
    require("cuda")
    result = project.write(MODEL).attempt("--device", "cuda", "--route", route, env=traced())
    assert result.returncode == 0
    loaded = {re.match(r"lib([a-z]+)", file.name)[1] for file in nvidia_libraries(result.stderr)}
    assert loaded - ({"cublas"} if "cudnn" in needed else set()) == needed  # cuDNN itself may load cuBLAS


@pytest.mark.parametrize(("fault", "reason"), [("driver", "cannot run this gsyn's kernels"), ("nvrtc", "is too old")])
def test_a_gpu_that_cannot_run_the_kernels_is_not_chosen(project, tmp_path, fault, reason):
    require("cuda")
    empty_nvrtc(tmp_path / "site")
    # The first two make the driver pass over the machine code, and refuse the PTX.
    faults = {
        "driver": {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"},
        "nvrtc": {"GSYN_PYTHON_PATH": str(tmp_path / "site")},
    }
    environment = os.environ | faults[fault]
    result = project.write(MODEL).attempt("--device", "auto", env=environment)
    assert result.returncode == 0, result.stderr
    assert re.search(f"cpu .*{reason}", result.stdout)
    assert reason in project.refusal("--device", "cuda", env=environment)


def test_a_library_that_lacks_a_function_is_named(project, tmp_path):
    require("cuda")
    empty_wheel(tmp_path, "nvidia/cudnn", "libcudnn.so.9")
    environment = os.environ | {"GSYN_PYTHON_PATH": str(tmp_path)}
    result = project.write(MODEL).attempt("--device", "cuda", "--route", "cudnn", env=environment)
    assert (result.returncode, "libcudnn.so.9 is too old" in result.stderr) == (1, True)
