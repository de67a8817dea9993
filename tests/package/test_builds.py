"""The kernels get the right architectures, within another project and from an old CMake."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, output_of

OLD_CMAKE = Path(sys.executable).with_name("cmake")  # 3.24, from scripts/test-requirements.txt
PARENT = f"""
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX CUDA)
include(FetchContent)
FetchContent_Declare(gsyn SOURCE_DIR "{ROOT}")
FetchContent_MakeAvailable(gsyn)
"""

pytestmark = pytest.mark.skipif(
    not shutil.which("nvcc") or "with CUDA" not in output_of(PROGRAM, "--version"), reason="needs CUDA"
)


def compiled_for(source, *options, cmake="cmake", path=os.environ["PATH"]):
    """Configures, compiles the smallest kernel, and gives nvcc's targets."""
    environment = {name: value for name, value in os.environ.items() if name != "CUDAARCHS"} | {"PATH": path}
    output_of(
        cmake, "-G", "Ninja", "-S", source, "-B", "b", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options, env=environment
    )
    commands = json.loads(Path("b/compile_commands.json").read_text())
    command = next((entry["command"] for entry in commands if entry["file"].endswith("/trial.cu")), None)
    if command is None:
        return set()
    output_of("sh", "-c", command, cwd="b")
    return set(re.findall(r"code=\[?(\w+)", command.replace("generate-code", "")))


def usual():
    blackwell = {"sm_100", "sm_120"} & set(output_of("nvcc", "--list-gpu-code").split())
    return {"compute_80", "sm_80", "sm_90a", *blackwell}


def test_cmake_3_24_builds_for_hopper():
    assert "version 3.24" in output_of(OLD_CMAKE, "--version")
    assert compiled_for(ROOT, cmake=OLD_CMAKE) == usual()


def test_a_parents_default_architecture_is_not_taken(tmp_path):
    Path("CMakeLists.txt").write_text(PARENT)
    assert compiled_for(tmp_path) == usual()
    asked = "-DCMAKE_CUDA_ARCHITECTURES=75;86-real;90"
    assert compiled_for(tmp_path, asked) == {"sm_86", "sm_90a", "compute_90"}


def test_the_demos_build_is_for_the_cards_that_are_here(tmp_path):
    query = tmp_path / "nvidia-smi"
    for listed, expected in [("7.5", set()), ("8.9\n7.5\n8.9\n9.0", {"sm_89", "sm_90a"}), ("99.0", {"compute_80"})]:
        query.write_text(f"#!/bin/sh\necho '{listed}'\n")
        query.chmod(0o755)
        assert compiled_for(ROOT, "-DGSYN_THIS_MACHINE=ON", path=f"{tmp_path}:{os.environ['PATH']}") == expected
