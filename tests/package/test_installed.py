import json
import re
import sys
from pathlib import Path

import gsyn
import numpy as np
import pytest
from conftest import PARAMS, PREFIX, PROGRAM, ROOT, build, output_of

SHARED = PREFIX / "share" / "gsyn"


def code_in(page, language):
    text = (ROOT / "docs/guides" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize(
    ("program", "params"),
    [(PROGRAM, SHARED / "params"), (Path(sys.executable).with_name("gsyn"), PARAMS)],
    ids=["cmake", "pip"],
)
def test_the_program_runs_the_fashion_model(program, params):
    output_of(program, "run", params / "fashion" / "model.yaml")
    assert json.loads(Path("output/model/run.json").read_text())["probes"][1]["correct"] == 918


def test_nothing_installed_points_to_the_checkout_and_the_library_has_no_mpi():
    for path in [*PREFIX.glob("lib*/cmake/gsyn/*"), *gsyn.prefix.glob("lib/cmake/gsyn/*")]:
        assert str(ROOT) not in path.read_text()
    for binary in [PROGRAM, *PREFIX.glob("lib*/libgsyn.so"), *gsyn.prefix.glob("**/*.so")]:
        needs = output_of("readelf", "--dynamic", binary)
        assert str(ROOT) not in needs
        assert binary == PROGRAM or "libmpi" not in needs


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
