"""Infinite values stop a run, in every kernel that updates a layer."""

import re

import numpy as np
import pytest
from conftest import EVERY_KIND, PLAIN_PLAN
from test_planner import schedule

HUGE = 3e38
LAYERS = {
    "linear": {},
    "rate": {"max": 1},
    "poisson": {"excess": "clip"},
    "lif": {"tau": 2, "reset": "zero"},
    "general_lif": {"tau": 2, "threshold": 1},
    "current_lif": {"tau": 2, "tau_synapse": 2},
    "izhikevich": {},
    "conductance_lif": {},
    "counter": {"limit": 1},
}


def stop_of(project, *options):
    result = project.attempt(*options)
    assert result.returncode == 1, result.stderr
    layer, step = re.search(r"layer '(\w+)' holds NaN.* at step (\d+),", result.stderr).groups()
    return layer, int(step)


def driven(kind, connections, shape=(3,), **simulation):
    layers = {"x": {"type": "input", "source": "x.npy", "shape": shape}}
    layers["y"] = {"type": kind, "shape": shape} | LAYERS.get(kind, {})
    wired = {f"c{i}": {"type": "identity", "pre": "x", "post": "y"} | keys for i, keys in enumerate(connections)}
    plugins = {"plugins": [EVERY_KIND]} if kind == "counter" else {}
    return {"simulation": simulation, "layers": layers, "connections": wired} | plugins


@pytest.mark.parametrize("kind", LAYERS)
def test_an_infinite_drive_stops_the_run_though_a_reset_or_a_bound_hides_it(on_each_device, kind):
    x = np.zeros((9, 3))
    x[6, 2] = HUGE
    project = on_each_device.write(driven(kind, [{"scale": 2}]), x=x)
    assert stop_of(project) == stop_of(project, *PLAIN_PLAN) == ("y", 7)
    project.run("--set", "simulation.nan=continue")
    assert project.report()["steps"] == 9


@pytest.mark.parametrize("options", [[], PLAIN_PLAN], ids=["planned", "plain"])
@pytest.mark.parametrize(
    ("kind", "connections", "step"),
    [
        ("integrator", [{}], 2),
        ("counter", [{"scale": -1}], 2),
        ("lif", [{}, {"scale": -1, "channel": "inhibitory"}], 1),
    ],
)
def test_finite_channels_can_add_up_to_infinity(on_each_device, kind, connections, step, options):
    project = on_each_device.write(driven(kind, connections), x=np.full((4, 3), HUGE))
    assert stop_of(project, *options) == ("y", step)


def test_the_largest_finite_values_go_on(on_each_device):
    model = driven("lif", [{}], shape=[64])
    model["layers"]["y"] |= {"tau": 1, "reset": "subtract"}
    on_each_device.write(model, x=np.full((4, 64), HUGE)).run()
    assert on_each_device.report()["steps"] == 4


def test_an_input_file_with_infinity_stops_the_run(on_each_device):
    assert stop_of(on_each_device.write(driven("linear", []), x=[[0, 0, 0], [0, -np.inf, 0]])) == ("x", 2)


def test_a_fused_delivery_that_overflows_stops_the_run(on_each_device):
    batch = 10_000 if on_each_device.device == "cuda" else 2
    model = driven("lif", [{"type": "dense", "weights": HUGE}], [32], batch=batch, steps=8)
    model["layers"]["x"] = {"type": "poisson", "shape": [32], "rate": 1}
    assert "c0 + y" in schedule(on_each_device.write(model).model, "--device", on_each_device.device)
    assert stop_of(on_each_device) == ("y", 1)


@pytest.mark.parametrize("target", ["error", "code"])
def test_a_fused_loop_names_its_infinite_layer(on_each_device, target):
    model = f"""
    layers:
      x: {{type: input, shape: [8, 8, 4], source: x.npy}}
      error: {{type: linear, shape: [8, 8, 4]}}
      code: {{type: lca, shape: [8, 8, 4], tau: 10, threshold: 0.5}}
    connections:
      show: {{type: identity, pre: x, post: {target}, scale: 2}}
      up: {{type: conv, pre: error, post: code, kernel: 3, weights: 0.1}}
      down: {{type: transpose, of: up, pre: code, post: error, channel: inhibitory}}
    """
    x = np.zeros((5, 8, 8, 4))
    x[2, 3, 3, 1] = HUGE
    project = on_each_device.write(model, x=x)
    assert "down + error + up + code" in schedule(project.model, "--device", project.device)
    assert stop_of(project) == (target, 3)
