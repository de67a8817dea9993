"""gsyn and PyTorch share their libraries in either order of import. Each case has an interpreter of its own."""

import json
import os
import sys
from pathlib import Path

import gsyn
import pytest
from conftest import output_of

REPORT = """
import json, re
files = {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps")}
print(json.dumps(sorted(file for file in files if re.search(r"/lib(cudnn|cublas|nvrtc|gomp)[^/]*$", file))))
"""


def loaded_by(script, **environment):
    printed = output_of(sys.executable, "-c", script + REPORT, env=os.environ | environment)
    return {Path(file) for file in json.loads(printed)}


def wheel(folder, soname):
    """A library that offers nothing."""
    file = Path("site", folder, "lib", soname).resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    output_of("cc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,{soname}", "-o", file)
    return file


# Hides the environment's wheels, and shows those that a test has made.
ONLY_OUR_WHEELS = f"""
import contextlib, os, sys, numpy, importlib.util
with contextlib.suppress(ImportError):
    import nanobind_backend
spec = importlib.util.spec_from_file_location("gsyn", {gsyn.__file__!r})
sys.path = ["site"] + [site for site in sys.path if "site-packages" not in site]
spec.loader.exec_module(sys.modules.setdefault("gsyn", importlib.util.module_from_spec(spec)))
"""


def test_gsyn_does_not_import_pytorch():
    script = "import sys, gsyn, numpy; gsyn.ops.lrn(numpy.ones((1, 2))); assert 'torch' not in sys.modules"
    output_of(sys.executable, "-c", script)


@pytest.mark.parametrize("order", ["gsyn, torch", "torch, gsyn"])
def test_pytorch_keeps_its_libraries(order):
    pytest.importorskip("torch")
    use = """
torch.backends.cudnn.version()
assert gsyn.ops.pool(torch.ones(1, 2, 1), mode="sum").item() == 2
"""
    alone = loaded_by("import torch; torch.backends.cudnn.version()")
    both = loaded_by(f"import {order}{use}")
    assert alone <= both
    assert len({file.name for file in both}) == len(both)


def test_importing_gsyn_loads_none_of_nvidias_libraries():
    assert {file.name.split(".")[0] for file in loaded_by("import gsyn")} == {"libgomp"}


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("before", ["", "import torch"])
def test_both_get_the_wheels_cudnn_despite_the_library_path(device, before):
    torch = pytest.importorskip("torch")
    parts = list(Path(torch.__file__).parents[1].glob("nvidia/cudnn/lib/libcudnn_*"))
    if not parts:
        pytest.skip("needs cuDNN in a wheel")
    others = [wheel("elsewhere", part.name) for part in parts]
    script = f"""
{before}
import gsyn
gsyn.Simulation(gsyn.prefix / "share/gsyn/params/fashion/model.yaml", device="cuda", route="cudnn").step()
import torch
ones = torch.ones(1, 1, 3, 3, device="cuda")
assert torch.nn.functional.conv2d(ones, ones).item() == 9
"""
    found = loaded_by(script, LD_LIBRARY_PATH=f"{others[0].parent}:{os.environ.get('LD_LIBRARY_PATH', '')}")
    assert {file.parent for file in found if "cudnn" in file.name} == {parts[0].parent.resolve()}


def test_an_openmp_that_is_too_old_is_passed_over():
    system = loaded_by(ONLY_OUR_WHEELS)
    assert not any("torch" in file.parts for file in system)
    wheel("torch", "libgomp.so.1")  # It lacks the versions that gsyn needs.
    assert loaded_by(ONLY_OUR_WHEELS) == system
