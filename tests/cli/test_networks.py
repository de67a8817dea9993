"""Whole runs against independent answers."""

import json

import numpy as np
import pytest
from conftest import FASHION, PLAIN_PLAN, SANITIZED, call, registered
from connection_models import model_of
from random_models import random_model


@pytest.mark.parametrize("seed", range(16))
def test_random_network_matches_numpy(project, route, seed):
    assert_like_numpy(project, *random_model(seed), *route)


@pytest.mark.parametrize("kind", registered("connections"))
def test_every_registered_connection_type_matches_numpy(project, route, kind):
    assert_like_numpy(project, *model_of(kind, 0), *route)


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.parametrize("kind", registered("connections"))
def test_more_draws_of_each_connection_type(project, kind, seed):
    assert_like_numpy(project, *model_of(kind, seed), *(PLAIN_PLAN if seed == 1 else []))


@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        ({"type": "patch", "size": 3, "mode": "max"}, [4, 4, 2]),
        ({"type": "patch", "size": 3, "mode": "winner"}, [4, 4, 2]),
        ({"type": "rescale", "method": "l2"}, [4, 4, 2]),
        ({"type": "total", "of_each": "size"}, [1]),
    ],
)
def test_a_connection_without_a_transpose_says_so(project, keys, shape):
    model = {
        "simulation": {"steps": 1},
        "layers": {"a": {"type": "linear", "shape": [4, 4, 2]}, "b": {"type": "linear", "shape": shape}},
        "connections": {
            "up": {"pre": "a", "post": "b", **keys},
            "down": {"type": "transpose", "of": "up", "pre": "b", "post": "a"},
        },
    }
    assert f"'up' is of type {keys['type']}, which cannot be transposed" in project.write(model).refusal()


def assert_like_numpy(project, model, arrays, oracle, *options):
    project.write(model, **arrays).run(*options)
    for name, probe in model["probes"].items():
        expected = np.array(oracle.history[probe["layer"]][probe["variable"]])
        found = project.array(name)
        assert list(found.shape[2:]) == model["layers"][probe["layer"]]["shape"]
        np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
def test_the_demo_takes_the_options_of_run(tmp_path):
    result = call("demo", "--steps", 16, "--set", "probes.spikes=null", "--output=-first", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(
        np.median(np.abs(np.load(tmp_path / "-first/scores.npy") - np.load(FASHION / "expected/scores.npy")[:250])),
        0,
        atol=1e-4,
    )
    assert {"report.html", "potentials.npy"} <= (names := {file.name for file in (tmp_path / "-first").iterdir()})
    assert "spikes.npy" not in names


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
@pytest.mark.parametrize("batch", [250, 96])
def test_fashion_mnist(project, route, batch):
    result = call(
        "run", FASHION / "model.yaml", "--output", project.output, "--set", f"simulation.batch={batch}", *route
    )
    assert result.returncode == 0, result.stderr
    scores, expected = project.array("scores"), np.load(FASHION / "expected" / "scores.npy")
    correct = (scores.argmax(1) == np.load(FASHION / "labels.npy")).sum()
    assert abs(correct - 918) <= 2
    assert (np.abs(scores - expected).max(1) <= 0.01).sum() >= 980
    assert f"({correct} of 1000 correct)" in result.stdout
    report = project.report()
    spikes = {layer["name"]: layer["spikes"] for layer in report["layers"] if "spikes" in layer}
    assert spikes == pytest.approx({"conv1": 29_542_366, "conv2": 10_787_158}, rel=1e-5)
    if route[-1] != "auto":
        lacks = "pool" if route[-1] == "events" else None
        assert {c["route"] for c in report["connections"] if c["type"] != lacks} == {route[-1]}


def outputs(project):
    return {path.name: path.read_bytes() for path in project.output.glob("*.npy")}


def test_order_of_connections_and_threads_change_no_bit(on_each_device):
    model, arrays, _ = random_model(0)
    on_each_device.write(model, **arrays).run("--threads", 1)
    first = outputs(on_each_device)
    on_each_device.write(model | {"connections": dict(reversed(model["connections"].items()))}).run("--threads", 2)
    assert outputs(on_each_device) == first


@pytest.mark.parametrize("seed", [*range(4), *registered("connections")])
def test_resolved_params_give_the_same_run(project, seed):
    model, arrays, _ = model_of(seed, 0) if isinstance(seed, str) else random_model(seed)
    project.write(model, **arrays).run("--set", "simulation.dt=1e-1")
    first, resolved = outputs(project), (project.output / "resolved.yaml").read_text()
    project.write(resolved).run()
    assert outputs(project) == first
    assert (project.output / "resolved.yaml").read_text() == resolved


def delay_line(delay, hold=1):
    return {
        "simulation": {"batch": 2},
        "layers": {
            "x": {"type": "input", "shape": [3], "source": "x.npy", "hold": hold},
            "y": {"type": "linear", "shape": [3]},
        },
        "connections": {"xy": {"type": "identity", "pre": "x", "post": "y", "delay": delay}},
        "probes": {f"every{n}": {"type": "record", "layer": "y", "every": n} for n in (1, 7, 300)},
    }


@pytest.mark.parametrize(("delay", "hold"), [(0, 1), (700, 1), (5, 20)])
def test_long_runs_keep_every_frame_in_order(on_each_device, delay, hold):
    x = np.arange(4000 // hold * 2 * 3, dtype=np.float32).reshape(-1, 3)
    on_each_device.write(delay_line(delay, hold), x=x).run()
    expected = np.concatenate([np.zeros((delay, 2, 3)), x.reshape(-1, 2, 3).repeat(hold, 0)])[:4000]
    for every in (1, 7, 300):
        np.testing.assert_array_equal(on_each_device.array(f"every{every}"), expected[every - 1 :: every])


def test_large_frames_pass_through_short_queues(on_each_device):
    x = np.random.default_rng(0).integers(256, size=(23, 600, 500, 2), dtype=np.uint8)
    layers = {"x": {"type": "input", "shape": [600, 500, 2], "source": "x.npy"}}
    probes = {"seen": {"type": "record", "layer": "x", "every": "sample"}}
    on_each_device.write({"simulation": {"batch": 2}, "layers": layers, "probes": probes}, x=x).run()
    np.testing.assert_array_equal(on_each_device.array("seen"), x)


def test_input_starts_again_and_says_so(project):
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    model = delay_line(0) | {"probes": {"seen": {"type": "record", "layer": "y", "every": "sample"}}}
    assert "starts again" in project.write(model, x=x).run("--steps", 5).stderr
    np.testing.assert_array_equal(project.array("seen"), x[[0, 1, 2, 0, 1, 2, 0, 1]])


def test_record_takes_a_region(on_each_device):
    x = np.random.default_rng(0).normal(size=(3, 4, 5, 6, 7)).astype(np.float32)
    region = {"z": [1, 2], "x": [2, 6], "features": [3, 7]}
    model = {
        "layers": {"x": {"type": "input", "shape": [4, 5, 6, 7], "source": "x.npy"}},
        "probes": {"part": {"type": "record", "layer": "x", "region": region, "every": "sample"}},
    }
    on_each_device.write(model, x=x).run()
    np.testing.assert_array_equal(on_each_device.array("part"), x[:, 1:2, :, 2:6, 3:7])


def test_lif_fires_at_the_closed_form_interval(on_each_device):
    drive, tau, dt = np.array([[0.9, 1.05, 1.5, 4.0]]), 10, 0.1
    model = {
        "simulation": {"dt": dt},
        "layers": {
            "x": {"type": "input", "shape": [4], "source": "x.npy", "hold": 1000},
            "cells": {"type": "lif", "shape": [4], "tau": tau},
        },
        "connections": {"drive": {"type": "identity", "pre": "x", "post": "cells"}},
        "probes": {"spikes": {"type": "record", "layer": "cells"}},
    }
    on_each_device.write(model, x=drive).run()
    spikes = on_each_device.array("spikes")[:, 0]
    assert not spikes[:, 0].any()
    for neuron in (1, 2, 3):
        interval = int(np.ceil(np.log(1 - 1 / drive[0, neuron]) / np.log(1 - dt / tau)))
        np.testing.assert_array_equal(np.flatnonzero(spikes[:, neuron]) + 1, np.arange(interval, 1001, interval))


def test_accuracy_takes_the_first_of_equal_scores(project):
    scores = np.array([[0, 0, 0], [1, 5, 5], [1, 5, 5], [-3, -2, -1], [9, 1, 1]])
    model = delay_line(0, hold=2) | {"probes": {"right": {"type": "accuracy", "layer": "y", "labels": "labels.npy"}}}
    project.write(model, x=scores, labels=np.array([0, 1, 2, 2, 1])).run()
    assert project.report()["probes"][0] == json.loads(
        '{"name": "right", "type": "accuracy", "layer": "y", "correct": 3, "samples": 5, "accuracy": 0.6}'
    )


def test_auto_counts_spikes_exactly(on_each_device):
    x = np.random.default_rng(0).random((40, 14, 21, 5)) < np.linspace(0, 1, 40)[:, None, None, None]
    model = {
        "layers": {
            "x": {"type": "input", "shape": [14, 21, 5], "source": "x.npy"},
            "y": {"type": "linear", "shape": [2, 3, 5]},
        },
        "connections": {"count": {"type": "pool", "pre": "x", "post": "y", "mode": "sum"}},
        "probes": {"y": {"type": "record", "layer": "y", "every": "sample"}},
    }
    on_each_device.write(model, x=x).run()
    np.testing.assert_array_equal(on_each_device.array("y"), x.reshape(40, 2, 7, 3, 7, 5).sum((2, 4)))


def test_auto_averages_a_whole_layer_without_drift(on_each_device):
    model = {
        "layers": {
            "x": {"type": "input", "shape": [512, 600, 1], "source": "x.npy"},
            "y": {"type": "linear", "shape": [1, 1, 1]},
        },
        "connections": {"mean": {"type": "pool", "pre": "x", "post": "y", "mode": "average"}},
        "probes": {"y": {"type": "record", "layer": "y"}},
    }
    on_each_device.write(model, x=np.full((1, 512, 600), 0.1, np.float32)).run()
    np.testing.assert_allclose(on_each_device.array("y"), 0.1, rtol=2e-7)
