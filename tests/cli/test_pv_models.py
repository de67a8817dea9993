"""Random .params models against the NumPy model of PetaVision.

python3 tests/cli/pv_models.py FAMILY SEED FOLDER    writes the model of a failing test, with its expected files
"""

import functools
import os
import shutil

import pytest
from conftest import call, ranks_of, require
from pv_files import assert_same_results, format_params, read_params
from pv_models import NAMES, SEEDS, write_model

FACTOR = int(os.environ.get("GSYN_CASE_FACTOR", "1"))


def models(every=1, start=0, even=False):
    """One seed in `every` of each family. They differ between families, since a seed also picks the parts."""
    seeds = range(0, SEEDS * FACTOR, 2 if even else 1)
    chosen = [(family, seed) for n, family in enumerate(NAMES) for seed in seeds[(n + start) % every :: every]]
    return pytest.mark.parametrize(("family", "seed"), chosen)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    @functools.cache
    def draw(family, seed):
        folder = tmp_path_factory.mktemp(f"{family}_{seed}_")
        write_model(family, seed, folder)
        return folder

    return draw


@pytest.fixture
def folder(family, seed, drawn, tmp_path):
    shutil.copytree(drawn(family, seed), tmp_path, dirs_exist_ok=True)
    return tmp_path


def gsyn(folder, *arguments):
    result = call(*arguments, ranks=ranks_of(arguments), cwd=folder)
    assert result.returncode == 0, result.stderr
    return result


def assert_like_the_oracle(folder, output="output"):
    assert_same_results(folder / output, folder / "expected")


@models()
def test_on_the_cpu(folder):
    gsyn(folder, "run", "model.params", "--device", "cpu")
    assert_like_the_oracle(folder)


@pytest.fixture
def gpu():
    require("cuda")


@models(every=4)
def test_on_cuda(gpu, folder):
    gsyn(folder, "run", "model.params", "--device", "cuda")
    assert_like_the_oracle(folder)


# Even seeds have an even batch and even layers.
@models(every=4, even=True)
def test_on_ranks_by_batch(folder):
    gsyn(folder, "run", "model.params", "--device", "cpu", "--split", "batch=2")
    assert_like_the_oracle(folder)


@models(every=4, start=1, even=True)
def test_on_ranks_by_tiles(folder):
    gsyn(folder, "run", "model.params", "--device", "cpu", "--split", "y=2,x=2")
    assert_like_the_oracle(folder)


@models(every=4, start=1)
def test_after_conversion_to_yaml(folder):
    gsyn(folder, "convert", "model.params", "converted/model.yaml")
    gsyn(folder, "run", "converted/model.yaml", "--device", "cpu", "--output", folder / "from_yaml")
    assert_like_the_oracle(folder, "from_yaml")


@models(every=4, start=2)
def test_stopped_and_resumed(seed, folder):
    column, *groups = read_params(folder / "model.params")
    column["lastCheckpointDir"] = "output/last"
    (folder / "model.params").write_text(format_params([column, *groups]), encoding="utf-8")
    gsyn(folder, "run", "model.params", "--device", "cpu", "--steps", 2 + seed % 5)
    # Without a checkpoint, --resume would start again and pass without showing anything.
    assert any(path.is_file() for name in ("last", "checkpoints") for path in (folder / "output" / name).rglob("*"))
    gsyn(folder, "run", "model.params", "--device", "cpu", "--resume")
    assert_like_the_oracle(folder)
