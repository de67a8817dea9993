"""How long the samples of a converted model last."""

import numpy as np
import pytest
from conftest import call
from nir_graphs import chain, node, save

IMAGES = np.arange(18.0).reshape(3, 1, 2, 3)


def convert(project, x, *extra, shape=(1, 2, 3)):
    """Its output counts up its input."""
    source = save(project.folder / "net.nir", chain(shape, node("I", r=1.0), out=shape))
    if x is not None:
        np.save(project.folder / "x.npy", x)
        extra = ("--input", project.folder / "x.npy", *extra)
    return call("convert", source, project.model, "--dt", 1, *extra)


@pytest.mark.parametrize("x", [IMAGES, IMAGES[:, 0]], ids=["with_a_channel", "without"])
def test_still_images_need_a_number_of_steps(project, x):
    refusal = convert(project, x)
    assert refusal.returncode == 2
    assert "Give --steps N" in refusal.stderr
    assert convert(project, x, "--steps", 4).returncode == 0
    project.run("--set", "simulation.batch=2")
    np.testing.assert_array_equal(project.array("output"), np.stack([IMAGES * step for step in (1, 2, 3, 4)], 1))


def test_a_sequence_has_its_own_steps(project):
    assert "expected [samples, 5, 1, 2, 3]" in convert(project, np.stack([IMAGES] * 2, 1), "--steps", 5).stderr
    assert "Give --steps N" in convert(project, IMAGES[:, None]).stderr
    assert convert(project, IMAGES[:, None], "--steps", 1).returncode == 0
    project.run()
    np.testing.assert_array_equal(project.array("output"), IMAGES[:, None])


def test_still_images_are_no_sequence_for_a_run(project):
    assert convert(project, None, "--steps", 7).returncode == 0
    project.run()
    assert project.array("output").shape == (1, 7, 1, 2, 3)
    np.save(project.folder / "x.npy", IMAGES)
    source = f"--set=layers.input.source={project.folder / 'x.npy'}"
    assert "set sequence: false and their steps as hold" in project.refusal(source)
    project.run(source, "--set=layers.input.sequence=false", "--set=layers.input.hold=2")
    np.testing.assert_array_equal(project.array("output")[:, 1], 2 * IMAGES)


def fed_sums(project, **keys):
    gsyn = pytest.importorskip("gsyn")
    changes = {f"layers.input.{key}": value for key, value in ({"source": None} | keys).items()}
    with gsyn.Simulation(project.model, set=changes, device="cpu", output=project.output) as simulation:
        for step in range(8):
            simulation.feed("input", [[step]])
            simulation.step()
    return project.array("output").reshape(2, 4).tolist()


SUMS = [[0, 1, 3, 6], [4, 9, 15, 22]]


@pytest.mark.parametrize("keys", [{}, {"sequence": None, "features": None}, {"hold": 4}], ids=str)
@pytest.mark.parametrize(("x", "extra"), [(np.ones((1, 4, 1)), []), (None, ["--steps", 4])], ids=["file", "zeros"])
def test_a_fed_model_restarts_once_a_sample(project, x, extra, keys):
    assert convert(project, x, *extra, shape=[1]).returncode == 0
    assert fed_sums(project, **keys) == SUMS


def test_a_fed_model_needs_a_length_that_convert_was_not_told(project):
    assert convert(project, None, shape=[1]).returncode == 0
    for keys in ({}, {"sequence": None}, {"fed_steps": None}, {"fed_steps": 4, "hold": 3}):
        with pytest.raises(ValueError, match="fed_steps"):
            fed_sums(project, **keys)
    assert fed_sums(project, fed_steps=4) == SUMS
