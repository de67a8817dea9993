"""Poisson layers and weight initialisers."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN

POISSON = """
simulation: {dt: 0.5, batch: 4, seed: 3}
layers:
  rates: {type: input, shape: [4], source: rates.npy, hold: 2000}
  driven: {type: poisson, shape: [4], rate: 0.1, excess: clip}
  a: {type: poisson, shape: [3, 5, 2], rate: 0.4}
  b: {type: poisson, shape: [3, 5, 2], rate: 0.4}
connections:
  drive: {type: identity, pre: rates, post: driven}
probes:
  driven: {type: record, layer: driven}
  a: {type: record, layer: a}
  b: {type: record, layer: b}
"""
DRAWN = {"driven": "activity", "released": "activity", "background": "activity", "noisy": "g_excitatory"}
RATES = np.tile([-1, 0, 0.9, 5], (4, 1))


def test_poisson_rates_and_independence(on_each_device):
    on_each_device.write(POISSON, rates=RATES).run()
    np.testing.assert_allclose(on_each_device.array("driven").mean((0, 1)), [0, 0.05, 0.5, 1], rtol=0.15)
    a, b = on_each_device.array("a"), on_each_device.array("b")
    assert set(np.unique(a)) == {0, 1}
    assert a.mean() == pytest.approx(0.2, abs=0.004)
    assert on_each_device.report()["layers"][2]["rate"] == pytest.approx(a.mean() / 0.5)
    for other in [b] + [np.roll(a, 1, axis) for axis in range(a.ndim)]:
        assert abs(np.corrcoef(a.ravel(), other.ravel())[0, 1]) < 0.015


def test_poisson_spikes_depend_on_the_seed_but_not_on_the_batch_or_the_device(on_each_device):
    on_each_device.write(POISSON, rates=RATES).run("--device", "cpu", "--threads", 1)
    by_sample = on_each_device.array("a").swapaxes(0, 1)
    on_each_device.run("--set", "simulation.batch=1")
    np.testing.assert_array_equal(on_each_device.array("a").reshape(by_sample.shape), by_sample)
    on_each_device.run("--set", "simulation.seed=4")
    assert (on_each_device.array("a").swapaxes(0, 1) != by_sample).mean() > 0.3


def test_poisson_spikes_are_new_on_each_pass_at_any_batch(project):
    arguments = ["--set", "layers.rates.hold=1", "--set", "probes.a.every=sample"]
    project.write(POISSON, rates=RATES[:3]).run(*arguments, "--set", "simulation.batch=1", "--steps", 6)
    one_by_one = project.array("a")
    assert (one_by_one[:3] != one_by_one[3:]).any()
    project.run(*arguments, "--set", "simulation.batch=2", "--steps", 4)
    np.testing.assert_array_equal(project.array("a"), one_by_one)


def drawing(cue, **image):
    """Each source of random numbers, behind `image` or beside it, with a second input first in the file."""
    wide = {"shape": [40]}
    return {
        "layers": {
            "cue": {"type": "input", "shape": [1], "source": "cue.npy"} | cue,
            "image": {"type": "input", "source": "image.npy", "hold": 6} | wide | image,
            "driven": {"type": "poisson"} | wide,
            "noisy": {"type": "conductance_lif", "noise_excitatory": 2, "restart_on": "image"} | wide,
            "released": {"type": "linear"} | wide,
            "background": {"type": "poisson", "rate": 0.5} | wide,
            "sum": {"type": "integrator", "restart_on": "image"} | wide,
        },
        "connections": {
            "drive": {"type": "identity", "pre": "image", "post": "driven"},
            "unreliable": {"type": "dense", "pre": "image", "post": "released", "weights": 1, "release": 0.5},
            "join": {"type": "identity", "pre": "background", "post": "sum"},
        },
        "probes": {
            name: {"type": "record", "layer": name, "variable": variable, "input": "image", "sequence": True}
            for name, variable in DRAWN.items()
        },
    }


@pytest.mark.parametrize(
    ("cues", "keys"), [(3, {"hold": 6}), (1, {"hold": 1}), (50, {"hold": 4}), (11, {"hold": 6}), (2, {"hold": 100})]
)
def test_a_second_input_changes_no_draw(on_each_device, cues, keys):
    """Two passes over 10 samples, against the same model with that input alone."""
    model, arrays = drawing(keys), {"cue": np.ones(cues), "image": np.full((10, 40), 0.5)}
    alone = model | {"layers": {name: layer for name, layer in model["layers"].items() if name != "cue"}}
    on_each_device.write(alone, **arrays).run("--steps", 120)
    expected = {name: on_each_device.array(name) for name in model["probes"]}
    for batch, options in [(4, []), (3, PLAIN_PLAN)]:
        steps = 2 * 6 * -(-10 // batch)
        on_each_device.write(model).run("--set", f"simulation.batch={batch}", "--steps", steps, *options)
        for name, values in expected.items():
            assert len({sample.tobytes() for sample in values}) == 20
            np.testing.assert_array_equal(on_each_device.array(name), values, err_msg=name)


@pytest.mark.parametrize("split", [[], ["--split", "batch=2"]], ids=["alone", "ranks"])
def test_samples_beside_a_short_batch_have_draws_of_their_own(on_each_device, split):
    """The spikes follow the one cue, and the other three elements have only an image."""
    model = drawing({"hold": 6})
    model["layers"]["driven"]["rate"] = 0.5
    model["connections"]["drive"] = {"type": "dense", "pre": "cue", "post": "driven", "weights": 0}
    arrays = {"cue": np.ones(1), "image": np.ones((12, 40))}
    on_each_device.write(model | {"simulation": {"batch": 4, "steps": 18}}, **arrays).run(*split)
    found = on_each_device.array("driven")
    assert len({sample.tobytes() for sample in found}) == 12
    on_each_device.run("--set", "simulation.batch=1")
    np.testing.assert_array_equal(found[::4], on_each_device.array("driven"))


def drawn_matrix(project, weights, *extra):
    """Shows each unit vector to a dense connection."""
    model = {
        "simulation": {"batch": 200},
        "layers": {"x": {"type": "input", "shape": [200], "source": "x.npy"}, "y": {"type": "linear", "shape": [250]}},
        "connections": {"w": {"type": "dense", "pre": "x", "post": "y", "weights": weights}},
        "probes": {"w": {"type": "record", "layer": "y", "every": "sample"}},
    }
    project.write(model, x=np.eye(200)).run(*extra)
    return project.array("w")


def test_constant(project):
    assert (drawn_matrix(project, -0.5) == -0.5).all()
    assert (drawn_matrix(project, {"type": "constant", "value": 3}) == 3).all()


def test_uniform(project):
    values = drawn_matrix(project, {"type": "uniform", "low": -1, "high": 3})
    np.testing.assert_allclose(np.quantile(values, np.linspace(0, 1, 9)), np.linspace(-1, 3, 9), atol=0.04)


def test_normal_is_seeded(project):
    normal = {"type": "normal", "mean": 1, "std": 2}
    values = drawn_matrix(project, normal)
    np.testing.assert_allclose(
        np.quantile(values, [0.02275, 0.15866, 0.5, 0.84134, 0.97725]), [-3, -1, 1, 3, 5], atol=0.1
    )
    np.testing.assert_array_equal(drawn_matrix(project, normal, "--threads", 1), values)
    other = drawn_matrix(project, normal, "--set", "simulation.seed=1")
    assert abs(np.corrcoef(values.ravel(), other.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("same_feature", [False, True])
def test_gaussian_profile(project, normalise, same_feature):
    impulse = np.zeros((1, 5, 7, 2))
    impulse[0, 2, 3, 1] = 1
    weights = {"type": "gaussian", "sigma": 1.5, "amplitude": 2, "normalise": normalise, "same_feature": same_feature}
    model = {
        "layers": {
            "x": {"type": "input", "shape": [5, 7, 2], "source": "x.npy"},
            "y": {"type": "linear", "shape": [5, 7, 2]},
        },
        "connections": {"w": {"type": "conv", "pre": "x", "post": "y", "kernel": [5, 7], "weights": weights}},
        "probes": {"y": {"type": "record", "layer": "y", "every": "sample"}},
    }
    project.write(model, x=impulse).run()
    y, x = np.mgrid[-2:3, -3:4]
    profile = np.exp(-(x**2 + y**2) / (2 * 1.5**2))
    profile *= 2 / (profile.sum() if normalise else 1)
    np.testing.assert_allclose(project.array("y")[0], np.stack([profile * (not same_feature), profile], -1), rtol=1e-6)


@pytest.mark.parametrize("shape", [[1000], [640, 3], [2, 96, 5], [1001]])
def test_a_layer_of_few_long_lines_has_the_spikes_of_the_plain_plan(on_each_device, shape):
    """A GPU cuts such lines into rows."""
    cells = {"type": "lif", "shape": shape, "tau": {"type": "uniform", "low": 2, "high": 3}, "threshold": 0.5}
    model = {
        "simulation": {"batch": 2, "steps": 40},
        "layers": {"noise": {"type": "poisson", "shape": shape, "rate": 0.4}, "cells": cells},
        "connections": {"drive": {"type": "identity", "pre": "noise", "post": "cells"}},
        "probes": {"cells": {"type": "record", "layer": "cells"}},
    }
    on_each_device.write(model).run("--device", "cpu", *PLAIN_PLAN)
    expected = on_each_device.array("cells")
    assert 0.05 < expected.mean() < 0.5
    on_each_device.run()
    np.testing.assert_array_equal(on_each_device.array("cells"), expected)
