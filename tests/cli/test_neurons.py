"""Each layer type against closed forms, and against float64 solutions of its equations."""

import re

import numpy as np
import pytest
from conftest import PLAIN_PLAN, call, registered, require


def drive(project, layers, frames, dt=1, records=("activity",), channel="excitatory", **arrays):
    """Feeds `frames` [steps, neurons] to each of the layers, and returns what they record as [steps, neurons]."""
    shape = [frames.shape[1]]
    model = {
        "simulation": {"dt": dt},
        "layers": {"in": {"type": "input", "shape": shape, "source": "in.npy"}}
        | {name: {"shape": shape} | keys for name, keys in layers.items()},
        "connections": {name: {"type": "identity", "pre": "in", "post": name, "channel": channel} for name in layers},
        "probes": {f"{n} {v}": {"type": "record", "layer": n, "variable": v} for n in layers for v in records},
    }
    project.write(model, **{"in": frames}, **arrays).run()
    return {name: project.array(name)[:, 0] for name in model["probes"]}


def test_lif_rate_follows_the_current(on_each_device):
    dt, tau, rest, reset, threshold, refractory = 0.1, 10, -65, -72, -50, 2
    currents = np.array([14.9, 15.5, 17, 21, 30, 55, 120])
    keys = {"tau": tau, "rest": rest, "reset": reset, "threshold": threshold, "refractory": refractory}
    layers = {"cells": {"type": "lif", "decay": "exact", **keys}}
    spikes = drive(on_each_device, layers, np.tile(currents, (3000, 1)), dt)["cells activity"]
    assert not spikes[:, 0].any()
    for train, target in zip(spikes.T[1:], rest + currents[1:], strict=True):
        steps = np.flatnonzero(train) + 1
        assert steps[0] == np.ceil(tau * np.log((target - rest) / (target - threshold)) / dt)
        climb = np.ceil(tau * np.log((target - reset) / (target - threshold)) / dt)
        assert set(np.diff(steps)) == {climb + round(refractory / dt)}


def test_subtracting_reset_keeps_the_overshoot(project):
    layers = {"cells": {"type": "lif", "tau": 1, "rest": -3, "threshold": -1, "reset": "subtract"}}
    assert drive(project, layers, np.array([[2.5]]), records=["v"])["cells v"] == -2.5


def test_responses_to_a_pulse_match_their_closed_forms(on_each_device):
    dt, frames = 0.5, np.zeros((120, 1))
    frames[0] = 3
    t = dt * np.arange(1, 121)
    layers = {
        "unequal": {"type": "current_lif", "tau": 10, "tau_synapse": 3, "threshold": 9, "rest": -1},
        "equal": {"type": "current_lif", "tau": 4, "tau_synapse": 4, "threshold": 9, "bias": 2},
        "leaky": {"type": "leaky_integrator", "tau": 7},
        "started": {"type": "lif", "tau": 6, "decay": "exact", "start": -4, "threshold": 9},
    }
    found = drive(on_each_device, layers, frames, dt, ["v"])
    expected = {
        "unequal": -1 + 3 * 3 / (10 - 3) * (np.exp(-t / 10) - np.exp(-t / 3)),
        "equal": 3 * t / 4 * np.exp(-t / 4) + 2 * (1 - np.exp(-t / 4)),
        "leaky": 3 * 7 * (np.exp(dt / 7) - 1) * np.exp(-t / 7),
        "started": (3 * (np.exp(dt / 6) - 1) - 4) * np.exp(-t / 6),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[f"{name} v"][:, 0], values, rtol=1e-5, atol=1e-6, err_msg=name)


def test_transfer_functions(on_each_device):
    v = np.concatenate([np.linspace(-4, 4, 65), [-200, -80, -30, 30, 200]])
    points = [[-1, 2], [0, 0], [1, 0.5], [1, 3], [2.5, -1]]
    firm = np.where(np.abs(v) <= 1, 0, np.sign(v) * np.minimum(np.abs(v), 3 * (np.abs(v) - 1)))
    cases = [
        ({}, np.maximum(v, 0)),
        ({"threshold": -1}, np.maximum(v + 1, 0)),
        ({"threshold": 1, "max": 2}, np.clip(v - 1, 0, 2)),
        ({"transfer": "linear", "min": -1, "max": 0.5}, np.clip(v, -1, 0.5)),
        ({"transfer": "hard", "threshold": 1}, v * (v > 1)),
        ({"transfer": "hard", "threshold": -1}, v * (v > -1)),
        ({"transfer": "soft", "threshold": 1, "signed": True}, v - np.clip(v, -1, 1)),
        ({"transfer": "firm", "threshold": 1, "width": 0.5, "signed": True}, firm),
        ({"transfer": "firm", "threshold": 1}, np.interp(v, [1, 2, 200], [0, 2, 200])),
        ({"transfer": "sigmoid", "threshold": 1, "width": 2}, 1 / (1 + np.exp((1 - v) / 2))),
        ({"transfer": "piecewise", "points": points}, np.interp(v, *np.transpose(points))),
    ]
    found = drive(on_each_device, {str(i): {"type": "rate", **keys} for i, (keys, _) in enumerate(cases)}, v[None])
    for i, (keys, expected) in enumerate(cases):
        np.testing.assert_allclose(found[f"{i} activity"][0], expected, rtol=5e-7, atol=1e-37, err_msg=str(keys))


def test_izhikevich_cell_classes(on_each_device):
    a, b, c, d = np.transpose([[0.02, 0.2, -65, 8], [0.1, 0.2, -65, 2], [0.02, 0.2, -50, 2], [0.02, 0.25, -65, 2]])
    dt, v, u, expected = 0.25, np.full(4, -65.0), b * -65, []
    for _ in range(300):
        v, u = v + dt * (0.04 * v**2 + 5 * v + 140 - u + 10), u + dt * a * (b * v - u)
        expected.append(v >= 30)
        v, u = np.where(expected[-1], c, v), u + d * expected[-1]
    layers = {"cells": {"type": "izhikevich", "bias": 4} | {key: f"{key}.npy" for key in "abcd"}}
    found = drive(on_each_device, layers, np.full((300, 4), 6), dt, a=a, b=b, c=c, d=d)
    assert np.sum(expected, axis=0).min() >= 2
    np.testing.assert_array_equal(found["cells activity"], expected)


@pytest.mark.parametrize(
    ("channel", "reversal", "tau"), [("excitatory", 0, 5), ("inhibitory", -80, 10), ("slow_inhibitory", -90, 100)]
)
def test_conductance_follows_its_differential_equation(on_each_device, channel, reversal, tau):
    dt, frames = 0.1, np.zeros((300, 2))
    frames[[0, 40, 41, 200]] = [0.5, 20]
    v, g, expected, fine = np.full(2, -70.0), np.zeros(2), [], dt / 100
    for frame in frames:
        g = g + frame
        for _ in range(100):
            middle = g * np.exp(-fine / 2 / tau)
            target = (-70 + middle * reversal) / (1 + middle)
            v, g = target + (v - target) * np.exp(-fine * (1 + middle) / 20), g * np.exp(-fine / tau)
        expected.append([v, g])
    layers = {"cells": {"type": "conductance_lif", "threshold": 10}}
    found = drive(on_each_device, layers, frames, dt, ["v", f"g_{channel}"], channel)
    np.testing.assert_allclose(found["cells v"], np.array(expected)[:, 0], atol=2e-3)
    np.testing.assert_allclose(found[f"cells g_{channel}"], np.array(expected)[:, 1], rtol=2e-5)


def test_a_spike_adapts_the_threshold_and_the_slow_conductance(project):
    keys = {"type": "conductance_lif", "rest": -40, "reset": -70, "start": -70}
    layers = {
        "plain": keys,
        "threshold": keys | {"threshold_jump": 4, "tau_threshold": 50},
        "slow": keys | {"slow_inhibitory_jump": 0.1},
    }
    found = drive(project, layers, np.zeros((2000, 1)), 0.1, ["activity", "adaptation", "g_slow_inhibitory"])
    steps = {name: np.flatnonzero(found[f"{name} activity"]) for name in layers}
    assert set(np.diff(steps["plain"])) == {20 + np.ceil(200 * np.log(2))}
    for name, variable, jump, tau in [("threshold", "adaptation", 4, 50), ("slow", "g_slow_inhibitory", 0.1, 100)]:
        assert steps[name][0] == steps["plain"][0]
        assert np.diff(steps[name])[3] > np.diff(steps[name])[0] > np.diff(steps["plain"])[0]
        since = np.arange(2000)[:, None] - steps[name]
        expected = (jump * np.exp(-0.1 * since / tau) * (since >= 0)).sum(1)
        np.testing.assert_allclose(found[f"{name} {variable}"][:, 0], expected, rtol=1e-4)


def test_noise_has_its_rate_and_its_sizes(on_each_device):
    keys = {"type": "conductance_lif", "noise_excitatory": 0.4, "noise_inhibitory": 2, "noise_rate": 0.6}
    variables = ["g_excitatory", "g_inhibitory", "g_slow_inhibitory"]
    found = drive(on_each_device, {"cells": keys}, np.zeros((1, 40000)), 0.5, variables)
    excitatory = found["cells g_excitatory"][0] / np.exp(-0.5 / 5) / 0.4
    inhibitory = found["cells g_inhibitory"][0] / np.exp(-0.5 / 10) / 2
    for sizes in (excitatory, inhibitory):
        assert (sizes > 0).mean() == pytest.approx(0.3, abs=0.01)
        np.testing.assert_allclose(np.quantile(sizes[sizes > 0], [0.1, 0.5, 1]), [0.1, 0.5, 1], atol=0.02)
    assert abs(np.corrcoef(excitatory, inhibitory)[0, 1]) < 0.02
    assert not found["cells g_slow_inhibitory"].any()


@pytest.mark.parametrize(("border", "delay"), [("zero", 0), ("wrap", 3)])
def test_gap_junctions_settle_where_their_currents_balance(on_each_device, border, delay):
    rests = np.array([-80.0, -60, -75, -58, -66])
    cells = {"type": "conductance_lif", "shape": [5, 1], "rest": "rest.npy", "threshold": 0, "tau": 2, "border": border}
    gaps = {"type": "conv", "pre": "cells", "post": "cells", "channel": "gap", "kernel": 3, "weights": "w.npy"}
    model = {
        "simulation": {"dt": 0.5, "steps": 400},
        "layers": {"cells": cells, "even": cells | {"rest": -70}},
        "connections": {
            "gaps": gaps | {"delay": delay},
            "same": gaps | {"pre": "even", "post": "even", "delay": delay},
        },
        "probes": {name: {"type": "record", "layer": name, "variable": "v"} for name in ("cells", "even")},
    }
    on_each_device.write(model, rest=rests, w=[[[0.7, 0, 0.7]]]).run()
    distances = np.abs(np.subtract.outer(range(5), range(5)))
    weights = 0.7 * np.isin(distances, [1, 4] if border == "wrap" else [1])
    expected = np.linalg.solve(np.eye(5) + np.diag(weights.sum(1)) - weights, rests)
    np.testing.assert_allclose(on_each_device.array("cells")[-1].ravel(), expected, atol=1e-3)
    # Neither the edge nor the time before the first step looks like a partner at 0 mV.
    np.testing.assert_allclose(on_each_device.array("even"), -70, atol=1e-4)


def test_a_potential_shows_the_v_of_another_layer(on_each_device):
    frames = np.random.default_rng(0).integers(-4, 12, (12, 5)) / 4
    shown = {"type": "potential", "shape": [5], "of": "cells", "spikelet": 8, "transfer": "soft", "threshold": 0.25}
    model = {
        "layers": {
            "in": {"type": "input", "shape": [5], "source": "in.npy"},
            "early": shown | {"phase": 0},
            "cells": {"type": "lif", "shape": [5], "tau": 2},
            "late": shown,
        },
        "connections": {"drive": {"type": "identity", "pre": "in", "post": "cells"}},
        "probes": {name: {"type": "record", "layer": name} for name in ("early", "late")},
    }
    found, v, expected = recordings(on_each_device, model, **{"in": frames}), 0, [np.zeros(5)]
    for frame in frames:
        v = (v + frame) / 2
        v, spikes = v * (v < 1), v >= 1
        expected.append(np.maximum(v + 8 * spikes - 0.25, 0))
    np.testing.assert_array_equal(found["early"][:, 0], expected[:-1])
    np.testing.assert_array_equal(found["late"][:, 0], expected[1:])


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4)], ids=["feature", "neuron", "sample"])
def test_layers_without_v_show_their_start_at_initial_step(on_each_device, shape):
    start, layer = np.random.default_rng(0).integers(-8, 8, shape) / 4, {"shape": [3, 4]}
    kinds = {"linear": {}, "rate": {"transfer": "soft", "threshold": 0.5}}
    model = {
        "simulation": {"batch": 2, "steps": 2, "step_zero": True},
        "layers": {f"{kind} seen": {"type": "linear", "phase": 0} | layer for kind in kinds}
        | {kind: {"type": kind, "start": "start.npy"} | layer | keys for kind, keys in kinds.items()},
        "connections": {kind: {"type": "identity", "pre": kind, "post": f"{kind} seen"} for kind in kinds},
        "probes": {kind: {"type": "record", "layer": f"{kind} seen"} for kind in kinds},
    }
    found, start = recordings(on_each_device, model, start=start), np.broadcast_to(start, (2, 3, 4))
    np.testing.assert_array_equal(found["linear"], [start, 0 * start])
    np.testing.assert_array_equal(found["rate"], [np.maximum(start - 0.5, 0), 0 * start])


def test_a_time_scale_follows_the_fall_of_an_energy(on_each_device):
    """It meets its ceiling twice, falls below it, stays on a level energy, and starts again on a rise."""
    energies = np.array([[64.0], [63], [62], [31], [31], [40], [39]])
    keys = {"type": "time_scale", "least": 0.5, "ceiling": 2, "tau_factor": 0.25, "growth": 0.5}
    found = drive(on_each_device, {"scale": keys}, energies)["scale activity"]
    np.testing.assert_array_equal(found[:, 0], [0.5, 2, 3, 1.5, 1.5, 0.5, 2])


def test_frames_walk_through_their_items_and_place_them(on_each_device):
    items = np.random.default_rng(0).normal(size=(5, 3, 6, 2)).astype(np.float32)
    frames = {"type": "frames", "shape": [4, 4, 2], "source": "items.npy", "hold": 2, "first": [1, 4]}
    placed = {"advance": [1, 3], "anchor": "br", "offset": [0, -1], "pad": 7}
    model = {
        "simulation": {"batch": 2, "steps": 12},
        "layers": {"frames": frames | placed},
        "probes": {"seen": {"type": "record", "layer": "frames"}},
    }
    expected = np.full((12, 2, 4, 4, 2), 7, np.float32)
    expected[:, :, 1:] = items[([1, 4] + np.arange(12)[:, None] // 2 * [1, 3]) % 5, :, 1:5]
    np.testing.assert_array_equal(recordings(on_each_device, model, items=items)["seen"], expected)


# The keys that a type needs, and a usual value for those without a default.
USUAL = {
    "rate": {"transfer": "firm", "threshold": 0.5, "width": 0.4, "min": 0.1, "max": 3},
    "leaky_integrator": {"tau": 3, "transfer": "sigmoid", "threshold": 1, "width": 2, "min": 0.45, "max": 0.8},
    "lca": {"tau": 4, "threshold": 0.5, "transfer": "firm", "width": 1, "momentum": 0.3},
    "poisson": {"rate": 0.1, "excess": "clip"},
    "adaptive_lif": {"tau": 3, "reset": -0.5, "start": 0.5},
    "receptor_lif": {"tau": 3, "reset": -0.5, "start": 0.5},
    "alpha_lif": {"tau": 3, "reset": -0.5, "start": 0.5},
    "nmda_lif": {"reset": -65, "start": -60},
    "adex": {"C": 1, "gL": 0.2, "a": 0.02, "b": 0.5, "I": 4, "Vcut": -40, "start": -60},
    "hodgkin_huxley": {"I": 8},
    "lif": {"tau": 3, "rest": 0.2, "reset": -0.5, "refractory": 2, "start": 0.5},
    "current_lif": {"tau": 3, "tau_synapse": 2, "bias": 0.3, "rest": 0.2, "reset": -0.5, "refractory": 2, "start": 0.5},
    "general_lif": {"tau": 3, "tau_synapse": 2, "gain": 2, "rest": 0.2, "threshold": 1, "reset": -0.5, "floor": -0.4}
    | {"start": 0.5},
    "izhikevich": {"bias": 10},
    "conductance_lif": {"reset": -65, "start": -60, "threshold_jump": 2, "slow_inhibitory_jump": 0.2}
    | {"noise_excitatory": 0.2, "noise_inhibitory": 0.3, "noise_slow_inhibitory": 0.1, "reversal_excitatory": 10},
    "linear": {},
    "integrator": {},
    "potential": {"of": "integrator", "transfer": "firm", "threshold": 0.5, "width": 4, "min": 0.1, "max": 30},
    "formula": {"output": "v * v + feature"},
    "retina": {"foreground": 0.5, "background": 0.2, "dead_time": 1, "recovery": 2},
    "time_scale": {"least": 0.1, "ceiling": 0.2, "tau_factor": 0.3, "growth": 0.5},
}
SOURCES = ("input", "images", "events", "frames", "spike_times", "stimulus")
DRIVEN = [kind for kind in registered("layers") if kind not in SOURCES]


def file_keys(kind):
    """The keys that take a file, each with a number for it. A layer without V has a start only for step zero."""
    found = re.findall(r"\n  (\w+): .*\.npy file \((?:default: )?(.*)\)", call("list", kind).stdout)
    return {key: float(USUAL[kind].get(key, default)) for key, default in found if key != "start" or has_v(kind)}


def every_type(keys_of, **simulation):
    layer = {"shape": [3, 4], "restart_on": "in"}
    return {
        "simulation": {"dt": 0.5, **simulation},
        "layers": {"in": {"type": "input", "shape": [3, 4], "source": "in.npy", "sequence": True}}
        | {kind: {"type": kind} | layer | USUAL[kind] | keys_of(kind) for kind in DRIVEN},
        "connections": {
            kind: {"type": "identity", "pre": "in", "post": kind} for kind in DRIVEN if kind != "potential"
        },
        "probes": {kind: {"type": "record", "layer": kind} for kind in DRIVEN}
        | {f"{kind} v": {"type": "record", "layer": kind, "variable": "v"} for kind in DRIVEN if has_v(kind)},
    }


def has_v(kind):
    return kind not in ("rate", "linear", "poisson", "potential", "retina", "time_scale")


def recordings(project, model, *options, **arrays):
    project.write(model, **arrays).run(*options)
    return {name: project.array(name) for name in model["probes"]}


FRAMES = np.random.default_rng(0).uniform(-0.5, 3, (4, 60, 3, 4)) * (np.arange(60) % 20 < 12)[:, None, None]


def test_every_parameter_can_differ_by_feature_and_by_neuron(on_each_device):
    numbers = {kind: file_keys(kind) for kind in DRIVEN}
    assert sum(map(len, numbers.values())) > 50
    sides = [
        recordings(on_each_device, every_type(keys.get, batch=2), "--device", "cpu", **{"in": FRAMES})
        for keys in (numbers, {kind: {k: 0.75 * v for k, v in own.items()} for kind, own in numbers.items()})
    ]
    for second in (np.array([0, 1, 1, 0]), np.random.default_rng(1).integers(2, size=(3, 4))):
        files = {f"{kind}-{k}": np.where(second, 0.75 * v, v) for kind in DRIVEN for k, v in numbers[kind].items()}
        model = every_type(lambda kind: {key: f"{kind}-{key}.npy" for key in numbers[kind]}, batch=2)
        for name, found in recordings(on_each_device, model, **files).items():
            np.testing.assert_array_equal(found, np.where(second, sides[1][name], sides[0][name]), err_msg=name)


def test_no_state_leaks_into_the_next_sample(on_each_device):
    model = every_type(lambda _: {})
    first = recordings(on_each_device, model, **{"in": FRAMES[[0, 1]]})
    for name, found in recordings(on_each_device, model, **{"in": FRAMES[[2, 1]]}).items():
        assert (found[:60] != first[name][:60]).any(), name
        np.testing.assert_array_equal(found[60:], first[name][60:], err_msg=name)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_neurons_give_the_same_bits_on_each_device_and_plan(project, device):
    require(device)
    model = every_type(lambda kind: {"momentum": 0} if kind == "lca" else {}, batch=3)
    expected = recordings(project, model, *PLAIN_PLAN, **{"in": FRAMES})
    for name, found in recordings(project, model, "--device", device).items():
        np.testing.assert_array_equal(found, expected[name], err_msg=name)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"type": "lif", "tau": "wide.npy"}, "has shape [5], expected [2] for the features, or [3, 2] for the neurons"),
        ({"type": "lif", "tau": "negative.npy"}, "has -1 as its value number 1, expected a number above 0"),
        ({"type": "lif", "tau": 2, "rest": "nan.npy"}, "has nan as its value number 0"),
        ({"type": "lif", "tau": "10ms"}, "expected a number above 0, or a list, distribution or .npy file"),
        ({"type": "lif", "tau": 2, "reset": "substract"}, "did you mean 'subtract'"),
        ({"type": "rate", "width": 1}, "width: this key is only for a firm or sigmoid transfer"),
        ({"type": "rate", "min": 2, "max": 1}, "max: it lies below min"),
        ({"type": "rate", "transfer": "piecewise", "points": [[1, 0], [0, 1]]}, "in order of V"),
        ({"type": "lca", "tau": 9, "threshold": 1, "momentum": 1}, "expected a number of 0 or more, below 1"),
        ({"type": "lca", "tau": 9, "threshold": 1, "method": "ista", "transfer": "hard"}, "needs a soft threshold"),
        (
            {
                "type": "lca",
                "tau": 9,
                "method": "lca_drive",
                "transfer": "piecewise",
                "points": [[0, 0]],
                "signed": True,
            },
            "signed: this key is only for a soft, hard or firm transfer",
        ),
        ({"type": "conductance_lif", "noise_excitatory": 1, "noise_rate": 250}, "expected at most 1 / dt"),
    ],
)
def test_bad_neuron_keys_are_named(project, keys, message):
    model = {"simulation": {"steps": 1}, "layers": {"cells": {"shape": [3, 2], **keys}}}
    assert message in project.write(model, wide=np.ones(5), negative=[1, -1], nan=[np.nan, 0]).refusal()


@pytest.mark.parametrize(("key", "value"), [("noise_rate", 0.1), ("noise_shares", [1, 0.5, 0])])
def test_noise_keys_without_noise_get_a_warning(project, key, value):
    model = {"simulation": {"steps": 1}, "layers": {"cells": {"type": "conductance_lif", "shape": [2], key: value}}}
    assert f"{key} has no effect" in project.write(model).run().stderr
