"""Inputs and recordings in PyTorch's order, and recordings of whole samples."""

import numpy as np
import pytest

FILMS = np.random.default_rng(0).normal(size=(5, 6, 3, 4, 2)).astype(np.float32)


def model(extents=(4, 2, 3), **record):
    source = {"type": "input", "shape": extents, "source": "x.npy", "sequence": True, "features": "first"}
    return {
        "simulation": {"batch": 2},
        "layers": {"x": source},
        "probes": {"y": {"type": "record", "layer": "x", **record}},
    }


@pytest.mark.parametrize(
    ("record", "wanted"),
    [
        ({"sequence": True}, FILMS.transpose(0, 1, 3, 4, 2)),
        ({"sequence": True, "features": "first", "every": 3}, FILMS[:, 2::3]),
        ({"sequence": True, "features": "first", "shape": [24], "every": "sample"}, FILMS[:, 5:].reshape(5, 1, 24)),
        ({"features": "first", "every": "sample", "region": {"y": [1, 3]}}, FILMS[:, -1, :, 1:3]),
    ],
)
def test_the_order_of_the_axes(on_each_device, record, wanted):
    on_each_device.write(model(**record), x=FILMS).run()
    np.testing.assert_array_equal(on_each_device.array("y"), wanted)


@pytest.mark.parametrize("height", [300, 1000])
def test_samples_larger_than_what_is_read_or_gathered_at_once(project, height):
    films = np.random.default_rng(1).integers(0, 99, (3, 5, 3, height, 250), np.uint8)
    project.write(model([height, 250, 3], sequence=True, features="first"), x=films).run("--threads", 2)
    np.testing.assert_array_equal(project.array("y"), films)


@pytest.mark.parametrize("split", [[], ["--split", "batch=2,y=2"]])
def test_a_run_that_stops_within_a_sample_and_resumes(project, split):
    project.write(model(sequence=True, features="first") | {"checkpoint": {}}, x=FILMS).run("--steps", 8, *split)
    wanted = FILMS[:4].copy()
    wanted[2:, 2:] = np.nan
    np.testing.assert_array_equal(project.array("y"), wanted)
    project.run("--resume", *split)
    np.testing.assert_array_equal(project.array("y"), FILMS)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (model(sequence=True, every=4), "expected a divisor of a sample's 6 steps"),
        (model([4, 3, 2]), "expected [samples, frames, 2, 4, 3]"),
        (model(shape=[5, 5]), "hold the 24 values"),
    ],
)
def test_refusals(project, params, message):
    assert message in project.write(params, x=FILMS).refusal()
