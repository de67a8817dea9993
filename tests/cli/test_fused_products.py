"""Each form of the fused product, in layers large enough to fuse. All sums are exact, so other plans must agree."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN, Project, call, require

STEPS, SAMPLE_STEPS, BATCH, SIDE = 16, 4, 8, 64
# The input's features and the kernel give segments of each length, aligned or not, resident or streamed.
PRODUCTS = {
    "spikes": [(2, 3), (5, 3), (3, 7), (32, 3), (40, 3), (64, 3), (128, 3), (200, 3), (256, 3), (512, 1)],
    "counts": [(16, 1), (64, 3), (256, 3)],
    "reals": [(2, 3), (1, 7), (3, 3), (4, 3), (3, 7), (16, 3)],
}


def model(features, kernel, values):
    cells = [SIDE, SIDE]
    layers = {
        "samples": {"type": "input", "shape": [1], "source": "samples.npy", "hold": SAMPLE_STEPS},
        "first": {"type": "poisson", "shape": [*cells, features], "rate": 0.3},
        "sum": {"type": "linear", "shape": [*cells, features]},
        "cells": {"type": "lif", "shape": [*cells, 56], "tau": 2, "restart_on": "samples"},
        "total": {"type": "integrator", "shape": [*cells, 56]},
    }
    connections = {
        "first": {"type": "identity", "pre": "first", "post": "sum"},
        "product": {"type": "conv", "pre": "sum", "post": "cells", "kernel": kernel, "weights": "weights.npy"},
        "count": {"type": "identity", "pre": "cells", "post": "total"},
    }
    if values == "reals":
        connections["first"]["scale"] = -1
    if values == "counts":
        layers["second"] = layers["first"]
        connections["second"] = connections["first"] | {"pre": "second"}
    probes = {"total": {"type": "record", "layer": "total", "every": STEPS}}
    return {
        "simulation": {"batch": BATCH, "steps": STEPS},
        "layers": layers,
        "connections": connections,
        "probes": probes,
    }


@pytest.mark.parametrize(("precision", "shared_kb"), [("float32", None), ("float16", None), ("float32", "99")])
@pytest.mark.parametrize(
    ("features", "kernel", "values"),
    [(*product, values) for values, products in PRODUCTS.items() for product in products],
)
def test_a_fused_product_on_cuda_gives_the_spikes_of_cudnn(
    tmp_path, monkeypatch, features, kernel, values, precision, shared_kb
):
    require("cuda")
    if shared_kb:
        monkeypatch.setenv("GSYN_SHARED_KB", shared_kb)
    weights = np.random.default_rng(features).integers(-8, 9, (56, features, kernel, kernel)) / 8
    samples = np.zeros((BATCH * STEPS // SAMPLE_STEPS, 1), np.float32)
    project = Project(tmp_path, "cuda").write(model(features, kernel, values), weights=weights, samples=samples)
    fused = ["--route", "native", "--precision", precision]
    assert "product + cells" in call("check", project.model, "--device", "cuda", *fused).stdout
    project.run(*fused)
    found = project.array("total")
    project.run("--route", "cudnn", *PLAIN_PLAN)
    assert 0.02 < found.mean() / STEPS < 0.6
    np.testing.assert_array_equal(found, project.array("total"))


@pytest.mark.parametrize("border", ["zero", "wrap"])
def test_a_large_layer_fuses_the_product_of_its_own_spikes(on_each_device, border):
    network = model(2, 3, "spikes")
    network["simulation"]["batch"] = 3
    network["layers"]["cells"]["border"] = border
    network["connections"]["again"] = network["connections"]["product"] | {"pre": "cells", "weights": "again.npy"}
    network["checkpoint"] = {}
    random = np.random.default_rng(0)
    weights, again = random.integers(-8, 9, (56, 2, 3, 3)) / 8, random.integers(-2, 3, (56, 56, 3, 3)) / 8
    project = on_each_device.write(network, weights=weights, again=again, samples=np.zeros((12, 1), np.float32))
    assert "again + cells" in call("check", project.model, "--device", project.device).stdout
    project.run(*PLAIN_PLAN)
    expected = project.array("total")
    assert 0.02 < expected.mean() / STEPS < 0.6
    project.run("--steps", SAMPLE_STEPS + 2)
    project.run("--resume")
    np.testing.assert_array_equal(project.array("total"), expected)


@pytest.mark.parametrize(("inputs", "outputs", "kernel"), [(32, 1, 1), (45, 3, 1), (24, 2, 3), (500, 1, 1), (8, 4, 3)])
def test_spikes_through_few_weights_give_the_sums_of_numpy(on_each_device, inputs, outputs, kernel):
    """The probe of the channel keeps the product out of the update."""
    weights = np.random.default_rng(0).integers(-8, 9, (outputs, inputs, kernel)) / 8
    conv = {"type": "conv", "pre": "x", "post": "y", "kernel": kernel, "weights": "w.npy"}
    model = {
        "simulation": {"batch": 3, "steps": 40},
        "layers": {
            "x": {"type": "poisson", "shape": [301, inputs], "rate": 0.6},
            "y": {"type": "lif", "shape": [301, outputs], "tau": 2},
        },
        "connections": {"first": conv, "second": conv},
        "probes": {
            "x": {"type": "record", "layer": "x"},
            "sums": {"type": "record", "layer": "y", "variable": "excitatory"},
        },
    }
    on_each_device.write(model, w=weights).run()
    padded = np.pad(on_each_device.array("x"), [(0, 0), (0, 0), (kernel // 2,) * 2, (0, 0)])
    expected = 2 * sum(padded[:, :, k : k + 301] @ weights[:, :, k].T for k in range(kernel))
    np.testing.assert_array_equal(on_each_device.array("sums"), expected)
