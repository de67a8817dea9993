import importlib.metadata
import json
import os
import re
import sys
from pathlib import Path

import gsyn
import numpy as np
import pytest
from conftest import PREFIX, PROGRAM, ROOT, build, output_of

SHARED = PREFIX / "share" / "gsyn"


def code_in(page, language):
    text = (ROOT / "docs/guides" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize("program", [PROGRAM, Path(sys.executable).with_name("gsyn")], ids=["cmake", "pip"])
def test_the_demo_runs_without_a_compiler(program, device):
    output_of(program, "demo", "--device", device, env=os.environ | {"PATH": "", "GSYN_CACHE": "none"})
    record = json.loads(Path("output/fashion/run.json").read_text())
    assert [probe["correct"] for probe in record["probes"] if "correct" in probe] == [918]
    assert "91.8" in Path("output/fashion/report.html").read_text()


def test_the_binary_wheel_is_for_the_stable_abi_and_holds_its_libraries():
    if "manylinux" not in importlib.metadata.distribution("gsyn").read_text("WHEEL"):
        pytest.skip("this is not the wheel of scripts/wheel")
    everywhere = re.compile(r"lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+)\.so")
    for binary in ["_core.abi3.so", "lib/libgsyn.so", "bin/gsyn"]:
        for name, file in re.findall(r"(\S+) => (.*)", output_of("ldd", gsyn.prefix / binary)):
            assert everywhere.match(name) or file.startswith(str(gsyn.prefix.parent)), (binary, file)


def test_nothing_installed_points_to_the_checkout_and_the_library_has_no_mpi():
    for path in [*PREFIX.glob("lib*/cmake/gsyn/*"), *gsyn.prefix.glob("lib/cmake/gsyn/*")]:
        assert str(ROOT) not in path.read_text()
    for binary in [PROGRAM, *PREFIX.glob("lib*/libgsyn.so"), gsyn.prefix / "bin/gsyn", *gsyn.prefix.glob("**/*.so")]:
        needs = output_of("readelf", "--dynamic", binary)
        assert str(ROOT) not in needs
        assert binary.name == "gsyn" or "libmpi" not in needs


def test_the_host_examples(tmp_path, device):
    folder = build(SHARED / "examples" / "host", tmp_path)
    on_bar, beside = counts = [int(count) for count in re.findall(r"\d+", output_of(folder / "host"))]
    assert on_bar / 8 > 5 * beside / 24 > 0
    if device == "cuda":
        assert [int(count) for count in re.findall(r"\d+", output_of(folder / "gpu_host"))] == counts
    # v = I · (1 − 0.9^n) reaches 1 after 7 steps for a current of 2, and after 3 for 4.
    assert output_of(folder / "whole_model") == "0 30 70 spikes\n"


def test_the_plugin_example_from_the_program_and_from_python(tmp_path, device):
    folder = build(SHARED / "examples" / "plugin", tmp_path / "build")
    output_of(PROGRAM, "run", folder / "model.yaml", "--output", "program", "--device", device)
    gsyn.Simulation(folder / "model.yaml", output="module", device=device).run()
    assert Path("module/rate.csv").read_text() == Path("program/rate.csv").read_text()
    rates = np.loadtxt("module/rate.csv", delimiter=",", skiprows=1)[:, -1]
    assert rates[0] > 3 * rates[-1] > 0


def test_the_embedding_page_compiles_and_runs_against_the_wheel(tmp_path):
    lines = code_in("embedding.md", "cpp").splitlines()
    includes = [line for line in lines if line.startswith("#include")]
    body = [line for line in lines if line not in includes]
    Path("simulator.cpp").write_text("\n".join([*includes, "int main() {", *body, "return v.data[0] > 0.49 ? 0 : 1;}"]))
    Path("CMakeLists.txt").write_text(code_in("embedding.md", "cmake"))
    output_of(build(tmp_path, tmp_path / "build", gsyn.prefix) / "simulator")


def test_the_plugins_page_compiles_and_runs(tmp_path):
    Path("mine.cpp").write_text(code_in("plugins.md", "cpp"))
    Path("CMakeLists.txt").write_text(code_in("plugins.md", "cmake"))
    model = build(tmp_path, tmp_path / "build") / "model.yaml"
    model.write_text(code_in("plugins.md", "yaml"))
    output_of(PROGRAM, "run", model, "--output", "out")
    assert np.load("out/drive.weights.npy").min() > 0.1
    assert np.loadtxt("out/top.csv", delimiter=",", skiprows=1)[:, -1].min() > 0


@pytest.mark.parametrize(("page", "printed"), [("python.md", "918\n"), ("../reference/python.md", "")])
def test_the_python_pages_run_and_have_the_right_types(page, printed):
    Path("page.py").write_text(code_in(page, "python"))
    assert output_of(sys.executable, "-W", "error", "page.py") == printed
    Path("mypy.ini").write_text("[mypy]\n[mypy-pandas.*]\nignore_missing_imports = True\n")
    output_of(sys.executable, "-m", "mypy", "--strict", "page.py")


def test_the_package_agrees_with_its_stub():
    assert "def conv_shape(" in (gsyn.prefix / "_core.pyi").read_text()
    output_of(sys.executable, "-m", "mypy", "--strict", "-m", "gsyn.ops", "-m", "gsyn.simulation", "-m", "gsyn._calls")
