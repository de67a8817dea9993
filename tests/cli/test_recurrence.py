"""Layers whose loop is one dense connection, which a GPU takes through whole blocks in a resident kernel."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import GSYN, PLAIN_PLAN, Project, call, require

PLANNER = Path(GSYN).with_name("plan_for_card")
STEPS = 70
# It keeps what the loop delivers as a state, so that a probe can see that without naming the channel.
CELL = {
    "parameters": {"threshold": 4, "leak": 0.25},
    "channels": ["excitatory", "loop"],
    "states": {"v": 1, "received": 0},
    "update": "received = loop; v = max(v + excitatory + loop - leak, 0)",
    "spike": "v > threshold",
    "reset": "v = 0",
}


def network(shape, batch, sample_steps=STEPS, **loop):
    return {
        "simulation": {"batch": batch, "steps": STEPS},
        "neurons": {"cell": CELL},
        "layers": {
            "frames": {"type": "input", "shape": [1], "source": "frames.npy", "hold": sample_steps},
            "noise": {"type": "poisson", "shape": shape, "rate": 0.5},
            "cells": {"type": "cell", "shape": shape, "restart_on": "frames"},
        },
        "connections": {
            "drive": {"type": "identity", "pre": "noise", "post": "cells", "scale": 2},
            "back": {"type": "dense", "pre": "cells", "post": "cells", "weights": "back.npy", "channel": "loop"} | loop,
        },
        "probes": {
            "noise": {"type": "record", "layer": "noise", "features": "first"},
            "spikes": {"type": "record", "layer": "cells", "features": "first"},
            "received": {"type": "record", "layer": "cells", "variable": "received", "features": "first"},
        },
    }


def write(project, model, **arrays):
    return project.write(model, frames=np.zeros((model["simulation"]["batch"] * STEPS, 1), np.float32), **arrays)


def recorded(project, name):
    array = project.array(name)
    return array.reshape(*array.shape[:2], -1)


def assert_takes_blocks(project, *options):
    if project.device == "cuda":
        text = call("check", project.model, "--device", "cuda", *options).stdout
        assert "back + cells" in text
        assert "closes a loop" not in text


def sixteenths(neurons):
    random = np.random.default_rng(neurons)
    return random.integers(-8, 9, (neurons, neurons)) * (random.random((neurons, neurons)) < 200 / neurons) / 16


def simulate(noise, weights, sample_steps=STEPS, lag=1, bias=0, threshold=4):
    spikes, received = np.zeros(noise.shape), np.zeros(noise.shape)
    for step, drive in enumerate(noise):
        if step % sample_steps == 0:
            v = np.ones(drive.shape)
        received[step] = bias + (spikes[step - lag] @ weights.T if step % sample_steps >= lag else 0)
        v = np.maximum(v + 2 * drive + received[step] - 0.25, 0)
        spikes[step] = v > threshold
        v[v > threshold] = 0
    assert 0.02 < spikes.mean() < 0.6
    return spikes, received


def assert_simulated(project, weights, **keys):
    spikes, received = simulate(recorded(project, "noise"), weights, **keys)
    np.testing.assert_array_equal(recorded(project, "received"), received)
    np.testing.assert_array_equal(recorded(project, "spikes"), spikes)
    shares = {layer["name"]: layer["active_share"] for layer in project.report()["layers"]}
    assert shares["cells"] == pytest.approx(spikes.mean())


@pytest.mark.parametrize(
    ("shape", "batch"),
    [
        ([1], 3),
        ([17], 1),
        ([130], 9),
        ([100], 700),
        ([701], 37),
        ([1024], 128),
        ([2001], 2),
        ([3, 5, 11], 6),
        ([9, 7, 1], 5),
    ],
)
def test_a_loop_of_any_size_gives_the_spikes_of_numpy(on_each_device, shape, batch):
    weights = sixteenths(int(np.prod(shape)))
    project = write(on_each_device, network(shape, batch), back=weights)
    assert_takes_blocks(project)
    project.run()
    assert_simulated(project, weights)


@pytest.mark.parametrize(("delay", "sample_steps"), [(0, 1), (0, 5), (0, 45), (1, 7), (2, 33), (2, STEPS)])
def test_a_loop_has_its_delay_bias_and_restarts(on_each_device, delay, sample_steps):
    random = np.random.default_rng(delay)
    weights, bias, threshold = sixteenths(150), random.integers(-4, 5, 150) / 8, random.integers(2, 12, 150) / 2
    model = network([150], 11, sample_steps, delay=delay, bias="bias.npy")
    model["layers"]["cells"]["threshold"] = "threshold.npy"
    project = write(on_each_device, model, back=weights, bias=bias, threshold=threshold)
    assert_takes_blocks(project)
    project.run()
    assert_simulated(project, weights, sample_steps=sample_steps, lag=delay + 1, bias=bias, threshold=threshold)


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        (["--no-pruning"], {}),
        (["--precision", "float16"], {}),
        ([], {"GSYN_SHARED_KB": "99"}),
        ([], {"GSYN_OLDEST_KERNELS": "1"}),
    ],
)
def test_each_form_of_the_kernel_on_cuda_gives_the_spikes_of_numpy(tmp_path, monkeypatch, options, variables):
    require("cuda")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    weights = sixteenths(900)
    project = write(Project(tmp_path, "cuda"), network([900], 70), back=weights)
    assert_takes_blocks(project, *options)
    project.run(*options)
    assert_simulated(project, weights)


@pytest.mark.parametrize(("neurons", "batch"), [(333, 3), (1100, 50)])
@pytest.mark.parametrize("is_wide", [False, True])
def test_the_sums_of_a_loop_have_the_accuracy_of_float32(on_each_device, neurons, batch, is_wide):
    weights = np.random.default_rng(0).normal(0, neurons**-0.5, (neurons, neurons)).astype(np.float32)
    weights[::2] *= 1e-20
    if is_wide:
        # The first neuron never fires, so the second gets only weights that are far smaller than its largest.
        weights[1, 1:] *= 1e-12
    model = network([neurons], batch)
    model["layers"]["cells"]["threshold"] = [1e9] + [4] * (neurons - 1)
    project = write(on_each_device, model, back=weights)
    assert_takes_blocks(project)
    warnings = project.run().stderr
    assert ("differ too much in size" in warnings) == (is_wide and project.device == "cuda")
    spikes = recorded(project, "spikes")[:-1].astype(np.float64)
    assert spikes.mean() > 0.1
    errors = np.abs(recorded(project, "received")[1:] - spikes @ weights.T)
    assert (errors <= 2**-21 * (spikes @ np.abs(weights.T))).all()


@pytest.mark.parametrize("delay", [0, 2])
def test_a_loop_on_cuda_gives_the_same_bits_however_it_is_launched(tmp_path, monkeypatch, delay):
    require("cuda")
    model = network([600], 40, 50, delay=delay) | {"checkpoint": {}}
    project = write(Project(tmp_path, "cuda"), model, back=np.random.default_rng(1).normal(0, 0.05, (600, 600)))
    assert_takes_blocks(project)
    project.run()
    expected = project.array("received")
    project.run("--steps", 13)
    project.run("--resume")
    np.testing.assert_array_equal(project.array("received"), expected)
    monkeypatch.setenv("GSYN_SHARED_CARD", "1")
    project.run()
    np.testing.assert_array_equal(project.array("received"), expected)


@pytest.mark.parametrize(
    "neuron",
    [
        {"type": "lif", "tau": [2, 3, 4, 5, 6], "refractory": 2, "start": {"type": "uniform", "low": 0, "high": 1}},
        {"type": "adaptive_lif", "tau": 3},
        {"type": "alpha_lif", "tau": 3},
        {"type": "noisy"},
    ],
    ids=lambda neuron: neuron["type"],
)
def test_any_neuron_in_a_loop_gives_the_result_of_the_plain_plan(on_each_device, neuron):
    model = network([4, 7, 5], 13, 20, channel="excitatory")
    model["neurons"] = {"noisy": {"states": {"v": 0}, "update": "v = v / 2 + G + t / 16", "spike": "v > 8 * rand()"}}
    model["layers"]["cells"] = neuron | {"shape": [4, 7, 5], "restart_on": "frames", "border": "wrap"}
    model["layers"]["reader"] = {"type": "linear", "shape": [4, 7, 2]}
    model["connections"]["read"] = {"type": "conv", "pre": "cells", "post": "reader", "kernel": 3, "weights": 0.5}
    model["probes"] = {
        "v": {"type": "record", "layer": "cells", "variable": "v", "every": 10},
        "reader": {"type": "record", "layer": "reader"},
    }
    project = write(on_each_device, model, back=sixteenths(140))
    assert_takes_blocks(project)
    project.run(*PLAIN_PLAN)
    expected = {name: project.array(name) for name in model["probes"]}
    assert expected["reader"].std() > 0
    project.run()
    for name, array in expected.items():
        np.testing.assert_array_equal(project.array(name), array)


@pytest.mark.parametrize("keys", [{"require": "t < 41"}, {"update": "received = 1 / (41 - t); v += excitatory + loop"}])
def test_a_loop_reports_the_step_of_a_failure(on_each_device, keys):
    model = network([50], 3)
    model["neurons"] = {"cell": CELL | keys}
    project = write(on_each_device, model, back=sixteenths(50))
    assert_takes_blocks(project)
    found, expected = project.attempt(), project.attempt(*PLAIN_PLAN)
    assert found.returncode == expected.returncode == 1
    assert found.stderr.splitlines()[-1] == expected.stderr.splitlines()[-1]


def plan(project, model, *card):
    write(project, model)
    return subprocess.run([PLANNER, project.model, *map(str, card)], capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to plan for")
@pytest.mark.parametrize("card", [(132, 227, 90), (108, 163, 80), (128, 99, 89)])
@pytest.mark.parametrize(("neurons", "batch"), [(1024, 128), (250, 1)])
def test_a_loop_stays_on_each_card_without_spilling(project, card, neurons, batch):
    text = plan(project, network([neurons], batch, weights=0.01), *card)
    assert "back + cells" in text
    assert "closes a loop" not in text
    assert " 0 bytes stack frame" in text.partition("recurrent_kernel")[2].split("compiled ")[0]


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to plan for")
@pytest.mark.parametrize(
    ("neurons", "probes", "reason"),
    [
        (4000, {}, "the weights and states do not fit"),
        (100, {"loop": {"type": "record", "layer": "cells", "variable": "loop"}}, "a probe records its channel"),
    ],
)
def test_check_says_why_a_loop_goes_step_by_step(project, neurons, probes, reason):
    text = plan(project, network([neurons], 4, weights=0.01) | {"probes": probes}, 132, 227)
    assert f"No resident kernel takes 'back': {reason}" in text
    assert "'back' closes a loop with a lag of 1" in text
