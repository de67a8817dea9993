"""Keys that PetaVision's models brought, where only YAML reaches: under the planner, across checkpoints, at random."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN
from oracle import Oracle
from outputs import assert_equal, outputs_of
from test_checkpoints import AT_THE_END, FIXED_ROUTE, run_in_legs, unbroken
from test_neurons import drive
from test_planner import schedule
from test_sparse_coding import unit_kernels
from test_synapses import assert_binomial, two_layers


@pytest.mark.parametrize(("weighting", "mode"), [(0.5, "max"), (-1.5, "max"), (2, "sum")])
def test_weighting_holds_under_every_rule(on_each_device, weighting, mode):
    """All values are short binary fractions, so every sum is exact."""
    random = np.random.default_rng(0)
    shapes = {"x": (6, 6, 8, 2), "held": (8, 2, 3, 3), "conv": (8, 8, 3, 3), "bias": (8,)}
    shapes |= {"pooled": (8, 96), "direct": (8, 384)}
    arrays = {name: random.integers(-4, 5, shape) / 8 for name, shape in shapes.items()}
    cells = {"type": "lif", "shape": [6, 8, 8], "tau": 1, "threshold": 0.5, "reset": "zero"}

    def connect(kind, pre, post, **keys):
        return {"type": kind, "pre": pre, "post": post, "weighting": weighting, **keys}

    model = {
        "simulation": {"batch": 2, "dt": 0.5},
        "layers": {
            "x": {"type": "input", "shape": [6, 8, 2], "source": "x.npy", "hold": 4},
            "first": cells,
            "second": cells,
            "pooled": {"type": "linear", "shape": [3, 4, 8]},
            "out": {"type": "integrator", "shape": [8]},
        },
        "connections": {
            "held": connect("conv", "x", "first", kernel=[3, 3], weights="held.npy", bias="bias.npy"),
            "conv": connect("conv", "first", "second", kernel=[3, 3], weights="conv.npy", bias="bias.npy"),
            "pool": connect("pool", "second", "pooled", kernel=[2, 2], mode=mode),
            "pooled": connect("dense", "pooled", "out", weights="pooled.npy", bias="bias.npy"),
            "direct": connect("dense", "first", "out", weights="direct.npy", channel="inhibitory", delay=1),
        },
        "probes": {"out": {"type": "record", "layer": "out"}},
    }
    history = Oracle(model, {f"{name}.npy": array for name, array in arrays.items()}).run(12).history
    assert all(0.01 < np.mean(history[name]["activity"]) < 0.6 for name in ("first", "second"))
    for options in (PLAIN_PLAN, [], FIXED_ROUTE):
        on_each_device.write(model, **arrays).run(*options)
        np.testing.assert_array_equal(on_each_device.array("out"), history["out"]["activity"], err_msg=str(options))


@pytest.mark.parametrize(
    ("keys", "steps"),
    [({"every": 3}, range(3, 21, 3)), ({"every": 4, "at": 1}, range(1, 21, 4)), ({"every": "once", "at": 7}, [7])],
)
def test_a_spiking_layer_keeps_its_rhythm_across_checkpoints(on_each_device, keys, steps):
    x = np.random.default_rng(0).integers(-2, 12, (20, 2, 5, 8)) / 4
    shape = {"shape": [5, 8]}
    model = {
        "simulation": {"batch": 2},
        "layers": {
            "x": {"type": "input", "source": "x.npy"} | shape,
            "cells": {"type": "lif", "tau": 2} | shape | keys,
            "sum": {"type": "integrator"} | shape,
        },
        "connections": {
            "drive": {"type": "identity", "pre": "x", "post": "cells"},
            "count": {"type": "conv", "pre": "cells", "post": "sum", "kernel": 1, "weights": "w.npy", "delay": 2},
        },
        "probes": {name: {"type": "record", "layer": name} for name in ("cells", "sum")}
        | {"v": {"type": "record", "layer": "cells", "variable": "v"}},
    }
    v, spikes = np.zeros((2, 21, *x.shape[1:]))
    for step in range(1, 21):
        v[step], spikes[step] = v[step - 1], spikes[step - 1]
        if step in steps:
            reached = (v[step] + x[step - 1]) / 2
            v[step], spikes[step] = reached * (reached < 1), reached >= 1
    expected = {"v": v[1:], "cells": spikes[1:], "sum": np.concatenate([spikes[:1], spikes[:-2]]).cumsum(0)}
    project = on_each_device.write(model | AT_THE_END, x=x.reshape(40, 5, 8), w=np.eye(8)[:, :, None])
    whole = unbroken(project, *PLAIN_PLAN)
    for name, values in expected.items():
        np.testing.assert_array_equal(whole[f"{name}.npy"], values, err_msg=name)
    assert_equal(run_in_legs(project, ["--steps", 5], ["--steps", 10], []), whole)


def trailing_loop(learns, probed):
    """The error takes the reconstruction that the step before made of the code."""
    image = {"shape": [8, 6, 2]}
    learning = {"learn": {"type": "hebbian", "rate": 0.01, "every": 6}} if learns else {}
    return AT_THE_END | {
        "simulation": {"batch": 2},
        "layers": {
            "image": {"type": "input", "source": "images.npy", "hold": 10} | image,
            "error": {"type": "linear"} | image,
            "code": {"type": "lca", "shape": [4, 3, 12], "tau": 10, "threshold": 0.2},
            "guess": {"type": "linear"} | image,
        },
        "connections": {
            "show": {"type": "identity", "pre": "image", "post": "error"},
            "compare": {"type": "identity", "pre": "guess", "post": "error", "channel": "inhibitory"},
            "up": {"type": "conv", "pre": "error", "post": "code", "kernel": 4, "weights": "w.npy"} | learning,
            "down": {"type": "transpose", "of": "up", "pre": "code", "post": "guess"},
        },
        "probes": {name: {"type": "record", "layer": name, "every": 10} for name in ("error", "code")}
        | ({"guess": {"type": "record", "layer": "guess", "every": 4}} if probed else {}),
    }


def trailing_loop_in_numpy(w, images, learns):
    """What the probes and the learning of `trailing_loop` write."""
    v = code = np.zeros((2, 4, 3, 12))
    guess, history = 0, {"error": [], "code": [], "guess": []}
    for step in range(20):
        error = images.reshape(2, 2, 8, 6, 2)[step // 10] - guess
        padded = np.pad(error, [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (1, 2))[:, ::2, ::2]
        v = v + (np.einsum("nyxiab,oiab->nyxo", windows, w) + code - v) / 10
        code, padded = np.maximum(v - 0.2, 0), np.zeros_like(padded)
        for a, b in np.ndindex(4, 4):
            padded[:, a : a + 8 : 2, b : b + 6 : 2] += code @ w[:, :, a, b]
        guess = padded[:, 1:-1, 1:-1]
        if learns and step % 6 == 5:
            w = w + 0.01 * np.einsum("nyxiab,nyxo->oiab", windows, code)
        for name, values in {"error": error, "code": code, "guess": guess}.items():
            history[name].append(values)
    frames = {"error": history["error"][9::10], "code": history["code"][9::10], "guess": history["guess"][3::4]}
    return {f"{name}.npy": np.array(values) for name, values in (frames | {"up.weights": w}).items()}


@pytest.mark.parametrize("probed", [False, True], ids=["unseen", "probed"])
@pytest.mark.parametrize("learns", [False, True], ids=["fixed", "learning"])
def test_a_loop_whose_reconstruction_trails_is_fused(on_each_device, learns, probed):
    random = np.random.default_rng(3)
    w, images = unit_kernels(random, (12, 2, 4, 4)), random.normal(size=(4, 8, 6, 2)).astype(np.float32)
    project = on_each_device.write(trailing_loop(learns, probed), w=w, images=images)
    work = schedule(project.model, "--device", project.device)
    assert "compare + error + up + code" in work
    assert work["guess"] == [["when needed", "once in 4"], ["once in 6", "once in 4, once in 6"]][learns][probed]
    plain, fused = unbroken(project, "--device", "cpu", *PLAIN_PLAN), unbroken(project)
    expected = trailing_loop_in_numpy(w.astype(float), images.astype(float), learns)
    assert 0.05 < (expected["code.npy"] > 0).mean() < 0.7
    for name in ["error.npy", "code.npy"] + ["guess.npy"] * probed + ["up.weights.npy"] * learns:
        rounding = 5e-6 * np.abs(expected[name]).max()
        np.testing.assert_allclose(plain[name], expected[name], atol=rounding, err_msg=name)
        np.testing.assert_allclose(fused[name], plain[name], atol=rounding, err_msg=name)
    for done, steps in [(0, 7), (7, 12), (12, 20)]:
        project.run("--resume", "--steps", steps)
        assert project.report()["resumed_after_step"] == done
    assert_equal(outputs_of(project), fused)


@pytest.mark.parametrize(("release", "size"), [(0.3, 0.6), ("rate", 1)])
def test_each_synapse_of_a_patch_releases_on_its_own(on_each_device, release, size):
    """It strides along y and upsamples along x. Each post neuron has 2 · 3 cells of 10 synapses."""
    keys = {"type": "patch", "size": [1, 6], "weights": 1, "release": release}
    model = two_layers([4, 3, 10], [2, 6, 2], keys, "wrap", hold=400, dt=0.5, batch=2)
    on_each_device.write(model, x=np.full((2, 4, 3, 10), 0.6)).run()
    counts = on_each_device.array("y").reshape(400, -1) / size
    np.testing.assert_allclose(counts, counts.round(), atol=1e-4)
    assert_binomial(counts.mean() / 60, 0.3, counts.size * 60)
    assert counts.var(0).mean() == pytest.approx(60 * 0.3 * 0.7, rel=0.08)
    assert np.abs(np.corrcoef(counts.T) - np.eye(48)).max() < 0.25


def test_a_retina_fires_at_its_rates(on_each_device):
    retina, levels = {"type": "retina", "foreground": 0.8, "background": 0.1}, np.array([0, 0.5, 2])
    layers = {
        "steady": retina,
        "graded": retina | {"spiking": False},
        "brief": retina | {"begin": 49.75, "end": 99.75},
        "tired": retina | {"dead_time": 1, "recovery": 1.5},
    }
    found = drive(on_each_device, layers, np.tile(levels.repeat(200), (400, 1)), 0.5)
    steady, graded, brief, tired = (found[f"{name} activity"].reshape(400, 3, 200) for name in layers)
    chances = 0.05 + 0.4 * levels
    np.testing.assert_allclose(graded, np.broadcast_to(chances[:, None], graded.shape), rtol=1e-6)
    for i, chance in enumerate(chances):
        # The first step ends at the time dt.
        for spikes, expected in [(steady, chance), (brief[99:199], chance), (brief[:99], 0.05), (brief[199:], 0.05)]:
            assert_binomial(spikes[:, i].mean(), expected, spikes[:, i].size)
        # The chance of a spike at each step after the last one gives the mean interval.
        hazard = chance * -np.expm1(-np.maximum(np.arange(1, 1000) * 0.5 - 1, 0) / 1.5)
        assert_binomial(tired[100:, i].mean(), 1 / (1 + np.cumprod(1 - hazard).sum()), tired[100:, i].size)
    assert (tired[2:] + tired[1:-1] + tired[:-2]).max() == 1


def test_noise_shares_thin_the_events_of_each_channel_and_keep_their_sizes(on_each_device):
    taus = {"excitatory": 5, "inhibitory": 10, "slow_inhibitory": 100}
    cells = {"type": "conductance_lif", "noise_rate": 1.2} | {f"noise_{channel}": 2 for channel in taus}
    shares = {"some": [1, 0.5, 0.25], "none": [0.5, 0, 1]}
    layers = {name: cells | {"noise_shares": own} for name, own in shares.items()}
    found = drive(on_each_device, layers, np.zeros((1, 40000)), 0.5, [f"g_{channel}" for channel in taus])
    for name, own in shares.items():
        for (channel, tau), share in zip(taus.items(), own, strict=True):
            sizes = found[f"{name} g_{channel}"][0] / np.exp(-0.5 / tau) / 2
            if share == 0:
                assert not sizes.any()
                continue
            assert_binomial((sizes > 0).mean(), 0.6 * share, sizes.size)
            np.testing.assert_allclose(np.quantile(sizes[sizes > 0], [0.1, 0.5, 1]), [0.1, 0.5, 1], atol=0.02)
