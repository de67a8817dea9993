"""The conformance cases against what PetaVision wrote."""

import re
import shutil

import pytest
from conftest import call, ranks_of, require
from pv_files import CASES, CONFORMANCE, absolute_tolerance, assert_same_results, read_params

TILES_ON_CUDA = ["conn_mixed_axes", "conn_unpool_max", "layer_lifgap", "learn_hebb_shared", "model_lca_fashion"]


def can_be_split(case):
    opening = (CONFORMANCE / case / "model.params").read_text(encoding="utf-8").split("HyPerCol")[0]
    return not re.search(r"cannot[\s/]+be[\s/]+split", opening, re.IGNORECASE)


@pytest.fixture
def folder(case, tmp_path):
    shutil.copytree(CONFORMANCE / case, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("expected"))
    return tmp_path


def gsyn(folder, *arguments):
    result = call(*arguments, ranks=ranks_of(arguments), cwd=folder)
    assert result.returncode == 0, result.stderr


def assert_conforms(case, folder, output=None):
    output = output or read_params(folder / "model.params")[0].get("outputPath", "output")
    assert_same_results(folder / output, CONFORMANCE / case / "expected", absolute_tolerance(case))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("case", CASES)
def test_in_one_process(case, device, folder):
    require(device)
    gsyn(folder, "run", "model.params", "--device", device)
    assert_conforms(case, folder)


@pytest.mark.parametrize(
    ("case", "device"),
    [(case, "cpu") for case in CASES if can_be_split(case)] + [(case, "cuda") for case in TILES_ON_CUDA],
)
def test_on_two_by_two_ranks(case, device, folder):
    require(device)
    gsyn(folder, "run", "model.params", "--device", device, "--split", "y=2,x=2")
    assert_conforms(case, folder)


@pytest.mark.parametrize("case", CASES)
def test_after_conversion_to_yaml(case, folder):
    gsyn(folder, "convert", "model.params", "converted/model.yaml")
    gsyn(folder, "run", "converted/model.yaml", "--device", "cpu", "--output", folder / "from_yaml")
    assert_conforms(case, folder, "from_yaml")
