"""What users' equations get by default, where float32 or a plain method would go wrong."""

import math
import re

import numpy as np
import pytest
from conftest import PLAIN_PLAN, call
from test_equations import cell, recorded
from test_infinity import HUGE, stop_of


def driven_cell(definition, drive, steps, dt):
    model = cell(definition, steps, dt)
    model["layers"] = {"drive": {"type": "stimulus", "shape": [1], "output": str(drive)}} | model["layers"]
    model["connections"] = {"in": {"type": "identity", "pre": "drive", "post": "cell"}}
    return model


def method_of(project):
    return re.search(r"\ncell +(\w*(?:euler|exact)) ", call("check", project.model).stdout)[1]


@pytest.mark.parametrize(
    ("start", "keys", "dt", "expected"),
    [
        (-55, {"update": "v = -65 + (v + 65) * exp(-dt / 1e7)"}, 1, -65 + 10 * math.exp(-0.002)),
        (-64.9, {"update": "v = -65 + (v + 65) * exp(-dt / 20)"}, 0.001, -65 + 0.1 / math.e),
        (1, {"update": "v = G + (v - G) * exp(-1e-7)"}, 1, 3e-4 + (1 - 3e-4) * math.exp(-0.002)),
        (-65, {"equations": "dv/dt = G", "spike": "v > -50", "reset": "v = -65"}, 0.01, -64.94),
        (100, {"update": "v += G * dt"}, 0.01, 100.06),
        (0, {"update": "v += dt"}, 0.1, 2000),
        (0, {"equations": "dv/dt = 1", "spike": "G > 1", "reset": "v = 0"}, 0.1, 2000),
    ],
)
def test_a_slow_state_keeps_its_digits_however_it_is_written(on_each_device, start, keys, dt, expected):
    model = driven_cell({"states": {"v": start}, "output": "v"} | keys, 3e-4, 20000, dt)
    model["probes"]["activity"]["every"] = 20000
    assert recorded(on_each_device, model).item() == pytest.approx(expected, rel=3e-7)


def linear_solution(matrix, drive, times):
    rates, vectors = np.linalg.eig(matrix)
    weights = np.linalg.solve(vectors, drive)
    return (np.expm1(np.outer(times, rates)) / rates * weights) @ vectors.T


@pytest.mark.parametrize("coupling", [5, 500, 5000])
@pytest.mark.parametrize("shunt", [0, 20])
def test_compartments_keep_their_speed_beside_a_conductance(project, coupling, shunt):
    equations = ["100 * dv/dt = -10 * v + gc * (d - v)", "100 * dd/dt = -10 * d + gc * (v - d) + G - g * d"]
    definition = {"parameters": {"gc": coupling}, "states": {"v": 0, "d": 0, "g": shunt}, "update": "g += inhibitory"}
    found = recorded(project, driven_cell(definition | {"equations": equations, "output": "v"}, 400, 200, 0.1))[:, 0]
    matrix = np.array([[-10 - coupling, coupling], [coupling, -10 - coupling - shunt]]) / 100
    expected = linear_solution(matrix, [0, 4], 0.1 * np.arange(1, 201))[:, 0]
    # With a shunt the method is of first order, and dt is 1/50 of the shunt's time constant.
    np.testing.assert_allclose(found, expected, atol=expected[-1] * (0.01 if shunt else 1e-6))
    assert method_of(project) == "semi_exact"


def test_a_held_state_is_an_input_to_the_others(project):
    equations = ["dv/dt = 5 * (d - v) (unless t >= 1)", "dd/dt = 3 * (v - d) - d + 2"]
    model = cell({"states": {"v": 0, "d": 0}, "equations": equations, "output": "d"}, 8, 0.25)
    found = recorded(project, model)[:, 0]
    free = linear_solution(np.array([[-5, 5], [3, -4]]), [0, 2], 0.25 * np.arange(1, 5))
    (v, d), decay = free[-1], np.exp(-np.arange(1, 5))
    np.testing.assert_allclose(found, [*free[:, 1], *(d * decay + (3 * v + 2) / 4 * (1 - decay))], rtol=1e-6)


@pytest.mark.parametrize(
    ("noise", "method"), [("0.1 * xi", "exact"), ("0.1 * g * xi", "exponential_euler"), ("0.1 * v * xi", "euler")]
)
def test_only_noise_in_a_factor_needs_euler(project, noise, method):
    equations = [f"dv/dt = (g - v) / 20 + {noise}", "dg/dt = -g / 4"]
    project.write(cell({"states": {"v": 0, "g": 1}, "equations": equations, "output": "v"}))
    assert method_of(project) == method


def test_normal_draws_have_their_tails(on_each_device):
    sizes = np.abs(recorded(on_each_device, cell({"output": "randn()"}, 100, shape=[100_000])))
    for bound in (0.001, 1, 2, 3, 4, 4.5):
        share = math.erfc(bound / math.sqrt(2))
        assert abs(np.sum(sizes > bound) - share * sizes.size) < 5 * math.sqrt(share * (1 - share) * sizes.size)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("int(t / dt)", lambda step: step),
        ("t // 0.3", lambda step: step // 3),
        ("floor(10 * t)", lambda step: step),
        ("ceil((t - 0.7) / 0.9)", lambda step: -((7 - step) // 9)),
        ("(t / dt) % 7", lambda step: step % 7),
        ("(t - 10.1) % 5.3 < 0.2", lambda step: (step - 101) % 53 < 2),
        ("0.3 + t - 10.1 >= 200.7", lambda step: step >= 2105),
        ("t % inf >= 250", lambda step: step >= 2500),
    ],
)
def test_each_form_of_time_stays_on_the_grid(on_each_device, output, expected):
    found = recorded(on_each_device, cell({"output": output}, 3000, 0.1))[:, 0]
    np.testing.assert_array_equal(found, expected(np.arange(3000)))


def test_powers_of_two_are_exact(on_each_device):
    k = np.arange(-126, 127)
    definition = {"states": {"k": k.tolist(), "back": 0}, "update": "back = log2(2**k)", "output": "2**k"}
    found = recorded(on_each_device, cell(definition, 1, shape=k.shape, records=["activity", "back"]))
    np.testing.assert_array_equal(found[0], 2.0**k)
    np.testing.assert_array_equal(on_each_device.array("back").ravel(), k)


@pytest.mark.parametrize(
    ("keys", "step"),
    [
        ({"update": "v += G", "reset": "v = 0"}, 7),
        ({"update": "v += min(G, 1)", "reset": "v = 0"}, 7),
        ({"update": "v += 1 / (1 + G)", "reset": "v -= 1"}, 7),
        ({"update": "v = v if t > 2 else v + G", "reset": "v = 0"}, 7),
        ({"update": "v += 0.3", "reset": "v = 0; w = inf"}, 4),
        ({"update": "v += 0.3; w += G", "reset": "v = high"}, 4),
        ({"update": "v += 0.3 + G; w = w * 1e10 + 1"}, 5),
    ],
)
def test_a_fused_neuron_hides_no_infinity(on_each_device, keys, step):
    x = np.zeros((9, 16, 16, 4))
    x[6, 3, 3] = HUGE
    definition = {"parameters": {"high": "1e30 * 1e30"}, "states": {"v": 0, "w": 0}, "spike": "v > 1 + min(0, G)"}
    model = {
        "simulation": {"batch": 1},
        "neurons": {"mine": definition | keys},
        "layers": {"x": {"type": "input", "source": "x.npy", "shape": [16, 16, 4]}},
        "connections": {"c": {"type": "conv", "pre": "x", "post": "y", "kernel": 3, "weights": 1}},
        "probes": {"y": {"type": "record", "layer": "y"}},
    }
    model["layers"]["y"] = {"type": "mine", "shape": [16, 16, 32]}
    project = on_each_device.write(model, x=x)
    native = ["--route", "native"] if project.device == "cuda" else []
    assert stop_of(project) == stop_of(project, *native) == stop_of(project, *PLAIN_PLAN) == ("y", step)
