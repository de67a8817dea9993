"""A path means the file that the user meant, and a report does not tell where it lay."""

import os
import shutil

import numpy as np
import pytest
from conftest import DEPRESSING, call
from PIL import Image

MODEL = "layers: {x: {type: input, shape: [1], source: x.npy}}\nprobes: {x: {type: record, layer: x}}\n"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "m.yaml").write_text(MODEL)
    np.save(tmp_path / "models" / "x.npy", [[1.0]])
    return tmp_path / "home"


def gsyn(home, *arguments):
    return call(*arguments, cwd=home.parent, env=os.environ | {"HOME": str(home)})


def value_read(home, *options):
    result = gsyn(home, "run", "models/m.yaml", "--device", "cpu", "--output", "out", *options)
    return np.load(home.parent / "out" / "x.npy").item() if result.returncode == 0 else result.stderr


def test_a_tilde_is_the_home_folder_in_yaml_and_on_the_command_line(home):
    np.save(home / "x.npy", [[5.0]])
    shutil.copy(DEPRESSING, home / "plugin.so")
    (home / "m.yaml").write_text(
        MODEL.replace("x.npy", "~/x.npy") + "simulation: {output: ~/a}\nplugins: [~/plugin.so]"
    )
    assert gsyn(home, "run", "~/m.yaml", "--device", "cpu").returncode == 0
    assert gsyn(home, "run", "~/m.yaml", "--device", "cpu", "--output=~/b", "--plugin=~/plugin.so").returncode == 0
    assert gsyn(home, "report", "~/b").returncode == 0
    assert [np.load(home / folder / "x.npy").item() for folder in "ab"] == [5, 5]
    assert value_read(home, "--set", "layers.x.source=~/x.npy") == 5
    Image.new("L", (1, 1), 255).save(home / "a.png")
    (home.parent / "list.txt").write_text("~/a.png\n")
    assert value_read(home, "--set", "layers.x={type: images, shape: [1, 1, 1], source: list.txt}") == 1
    assert not list(home.parent.rglob("~"))


def test_a_tilde_is_the_home_folder_in_params(home):
    Image.new("L", (2, 2), 255).save(home / "a.png")
    (home.parent / "m.params").write_text("""
HyPerCol "c" = { nx = 2; ny = 2; stopTime = 1; outputPath = "~/results"; };
ImageLayer "A" = { nf = 1; inputPath = "~/a.png"; };""")
    assert gsyn(home, "run", "m.params", "--device", "cpu").returncode == 0
    assert (home / "results" / "A.pvp").exists()
    assert gsyn(home, "convert", "m.params", "~/m.yaml").returncode == 0
    assert (home / "m.yaml").exists()


def test_an_override_finds_the_one_file_that_it_can_mean(home):
    np.save(home.parent / "here.npy", [[2.0]])
    np.save(home.parent / "models" / "there.npy", [[3.0]])
    found = [value_read(home, "--set", f"layers.x.source={path}") for path in ["here.npy", "there.npy", "models/x.npy"]]
    assert found == [2, 3, 1]
    assert "did you mean 'there.npy'" in value_read(home, "--set", "layers.x.source=models/thera.npy")


@pytest.mark.parametrize(
    "override",
    [
        "layers.x.source=./x.npy",
        "layers.x={type: input, shape: [1], source: x.npy}",
        "sweep.product.layers.x.source=[x.npy]",
    ],
)
def test_an_override_that_could_mean_two_files_is_refused(home, override):
    np.save(home.parent / "x.npy", [[2.0]])
    assert value_read(home) == 1
    message = value_read(home, "--set", override)
    assert f"'{home.parent}/x.npy', or '{home.parent}/models/x.npy'" in message


def test_a_path_is_not_cut_at_a_comment_sign(home):
    np.save(home.parent / "models" / "x.npy #2.npy", [[2.0]])
    assert "double quotes" in value_read(home, "--set", "layers.x.source=x.npy #2.npy")
    assert value_read(home, "--set", 'layers.x.source="x.npy #2.npy"') == 2


def test_an_output_folder_follows_the_folder_that_exists(home):
    assert gsyn(home, "run", "models/m.yaml", "--device", "cpu", "--set", "simulation.output=home/new").returncode == 0
    assert (home / "new" / "x.npy").exists()


@pytest.mark.parametrize("ending", ["done", "bad sample", "damaged", "sweep"])
def test_a_report_holds_no_absolute_path(project, ending):
    project.folder = project.folder / "private, name: and; more"
    project.folder.mkdir()
    project.write(MODEL, x=[[1.0], [1.0]], bad=[[1.0], [1e60]])
    paths = [str(project.folder / name) for name in ["x.npy", "bad.npy"]]
    options = {"bad sample": f"layers.x.source={paths[1]!r}", "sweep": f"sweep.product.layers.x.source={paths}"}
    project.attempt("--set", options.get(ending, "simulation.seed=1"))
    if ending == "damaged":
        (project.output / "x.npy").write_text("no array")
        (project.output / "resolved.yaml").write_text("[")
    assert call("report", project.output).returncode == 0
    page = (project.output / "report.html").read_text(encoding="utf-8")
    assert "model.yaml" in page
    assert project.folder.parent.name not in page
    assert page.count("name: and") == 2  # the title and the heading name the folder of a model.yaml
    assert ("bad.npy" in page) == (ending in options)
