"""Calls on whole sequences, resets, folded normalisations, NIR files and arrays in memory."""

import json
import signal
import tempfile
from pathlib import Path

import gsyn
import numpy as np
import pytest
from conftest import PARAMS, PROGRAM, ROOT, output_of

FASHION = PARAMS / "fashion" / "model.yaml"
STORED = ROOT / "tests" / "stored"


def normalised(**input_keys):
    """A convolution with a batch normalisation, spiking cells with a loop, and a read-out."""
    random = np.random.default_rng(1)
    norm = {key: random.uniform(0.5, 1.5, 8) for key in ("scale", "shift", "mean", "variance")}
    conv = {"kernel": 3, "weights": random.normal(size=(8, 2, 3, 3)), "bias": random.normal(size=8)}
    return {
        "simulation": {"batch": 4},
        "layers": {
            "x": {"type": "input", "shape": [5, 6, 2], "border": "wrap", **input_keys},
            "sums": {"type": "linear", "shape": [5, 6, 8]},
            "cells": {"type": "lif", "shape": [5, 6, 8], "tau": 2},
            "score": {"type": "integrator", "shape": [3]},
        },
        "connections": {
            "conv": {"type": "conv", "pre": "x", "post": "sums", **conv},
            "norm": {"type": "batch_norm", "pre": "sums", "post": "cells", "epsilon": 0.25, **norm},
            "loop": {"type": "identity", "pre": "cells", "post": "cells", "delay": 2, "channel": "inhibitory"},
            "out": {"type": "dense", "pre": "cells", "post": "score", "weights": random.normal(size=(3, 240))},
        },
    }


def spikes(*shape):
    return np.random.default_rng(2).random(shape) < 0.3


def by_the_command(params, x, layer, device):
    """Each sample of [frames, samples, …] starts afresh. Gives the layer's sequences and the output folder."""

    def saved(array):
        name = f"{len(list(Path().glob('*.npy')))}.npy"
        np.save(name, array)
        return name

    layers = {name: keys | {"restart_on": "x"} for name, keys in params["layers"].items()}
    layers["x"] = params["layers"]["x"] | {"source": x.swapaxes(0, 1).copy(), "sequence": True}
    probes = {"y": {"type": "record", "layer": layer, "sequence": True}}
    # With a checkpoint, the command too plans for a run that may go on.
    sections = {"layers": layers, "probes": probes, "checkpoint": {"keep": 1}}
    Path("model.yaml").write_text(json.dumps(params | sections, default=saved))
    output_of(PROGRAM, "run", "model.yaml", "--output", "program", "--device", device)
    return np.load("program/y.npy").swapaxes(0, 1)


def convolved(x, weights, bias):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "wrap"), (3, 3), (1, 2)
    )
    return np.einsum("byxivu,oivu->byxo", windows, weights) + bias


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32, np.int64, "real", "bytes"])
def test_a_call_gives_what_the_command_does(device, kind):
    x = spikes(7, 10, 5, 6, 2)
    x = {"real": x * np.float32(0.7) - np.float32(0.1), "bytes": x * np.arange(2, dtype=np.uint8) * 3}.get(kind, x)
    x = x if isinstance(kind, str) else x.astype(kind)
    params = normalised(hold=2, scale=1.5)
    expected = by_the_command(params, x, "score", device)
    sim = gsyn.Simulation(params, device=device)
    assert expected.shape == (14, 10, 3)
    np.testing.assert_array_equal(sim(x), expected, strict=True)
    np.testing.assert_array_equal(sim(x), expected)
    np.testing.assert_allclose(sim(x[:, 3:6]), expected[:, 3:6], atol=1e-4)
    np.testing.assert_allclose(sim(x[:3]), expected[:6], atol=1e-4)
    assert sim.steps_done == 0


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("features", ["last", "first"])
def test_either_order_of_axes(device, batch_first, features):
    def arranged(array):
        array = np.moveaxis(array, -1, 2) if features == "first" else array
        return array.swapaxes(0, 1) if batch_first else array

    x = spikes(6, 5, 5, 6, 2)
    expected = by_the_command(normalised(), x, "cells", device)
    assert 0.05 < expected.mean() < 0.95
    sim = gsyn.Simulation(normalised(), device=device)
    found = sim(arranged(x), "cells", batch_first=batch_first, features=features)
    np.testing.assert_array_equal(found, arranged(expected), strict=True)


def test_several_inputs_and_outputs_with_states(device):
    layers = {name: {"type": "input", "shape": [3]} for name in "ab"} | {"sum": {"type": "integrator", "shape": [3]}}
    connections = {
        "plus": {"type": "identity", "pre": "a", "post": "sum"},
        "minus": {"type": "identity", "pre": "b", "post": "sum", "channel": "inhibitory"},
    }
    params = {"simulation": {"batch": 2}, "layers": layers, "connections": connections}
    sim = gsyn.Simulation(params, set={"layers.b.hold": 2}, device=device)
    a, b = np.arange(600.0 * 5 * 3).reshape(600, 5, 3), spikes(300, 5, 3)
    shown, v = sim({"b": b, "a": a}, ["b", ("sum", "v")])
    np.testing.assert_array_equal(shown, b.repeat(2, 0))
    np.testing.assert_array_equal(v, (a - shown).cumsum(0))
    with pytest.raises(ValueError, match="several inputs"):
        sim(a)
    with pytest.raises(ValueError, match="layer 'b': found 0 arrays"):
        sim({"a": a})
    with pytest.raises(ValueError, match="found 5 samples of 8 steps, expected 5 of 600"):
        sim({"a": a, "b": b[:4]})


def test_a_current_that_is_held_for_long_is_not_taken_for_spikes():
    sim = gsyn.Simulation({"layers": {"x": {"type": "input", "shape": [1], "hold": 200_000}}}, device="cpu")
    np.testing.assert_array_equal(sim([[[0.5]]], "x"), np.full((200_000, 1, 1), 0.5))


def test_a_call_stands_in_for_a_source(device):
    sim = gsyn.Simulation(FASHION, set={"probes": None, "simulation.batch": 300}, readable=[], device=device)
    scores = sim(np.load(FASHION.with_name("images.npy"))[None])
    assert scores.shape == (16, 1000, 10)
    assert (scores[-1].argmax(1) == np.load(FASHION.with_name("labels.npy"))).sum() == 918


def test_noise_and_learning_in_a_short_last_batch_are_the_commands(device):
    learn = {"type": "hebbian", "rate": 0.01, "every": 5}
    params = {
        "simulation": {"batch": 4},
        "layers": {
            "x": {"type": "input", "shape": [6]},
            "noise": {"type": "poisson", "shape": [6], "rate": 0.5},
            "y": {"type": "lif", "shape": [6], "tau": 2},
        },
        "connections": {
            "drive": {"type": "sparse", "pre": "x", "post": "y", "indegree": 3, "weights": {"type": "uniform"}},
            "w": {"type": "dense", "pre": "noise", "post": "y", "weights": 0.25, "learn": learn},
        },
    }
    x = spikes(10, 9, 6)
    sim = gsyn.Simulation(params, device=device)
    np.testing.assert_array_equal(sim(x), by_the_command(params, x, "y", device))
    np.testing.assert_array_equal(sim.read("w", "weights"), np.load("program/w.weights.npy"))
    assert sim.read("w", "weights").mean() > 0.26
    sim.write("drive", "weights", np.zeros(18))
    sim.write("w", "weights", np.zeros((6, 6)))
    assert not sim(x).any()


@pytest.mark.parametrize("keys", [{}, {"binary": True}, {"hold": 2, "fed_steps": 6}])
def test_without_a_reset_it_is_feeding_and_stepping(device, keys):
    changes = {"layers.score.restart_on": "x"} if "hold" in keys else {}
    called, stepped = (gsyn.Simulation(normalised(**keys), set=changes, device=device) for _ in range(2))
    x = spikes(50, 4, 5, 6, 2)

    def step_through(sim, frames):
        for frame in frames:
            sim.feed("x", frame)
            for _ in range(keys.get("hold", 1)):
                sim.step()
                yield sim.read("score")

    expected = list(step_through(stepped, x))
    found = [*called(x[:4], reset=False), *step_through(called, x[4:5]), *called(x[5:], reset=False)]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert called.steps_done == stepped.steps_done
    assert called.report()["layers"] == stepped.report()["layers"]
    for array in [("cells", "v"), ("cells",), ("sums",)]:
        np.testing.assert_allclose(called.read(*array), stepped.read(*array), atol=1e-4)
    called.reset()
    assert (called.steps_done, called.read("sums").any(), called.read("score", "v").any()) == (0, False, False)
    np.testing.assert_allclose(called(x, reset=False), expected, atol=1e-3)


@pytest.mark.parametrize("circuit", [False, True])
def test_every_kind_of_state_passes_to_a_call_and_back(device, circuit):
    """The stored model has every kind of array that a checkpoint can hold."""
    changes = {"probes": None, "checkpoint": None, "layers.image.source": None, "layers.image.hold": 1}
    changes |= {"layers.image.fed_steps": 5, "layers.gap": {"type": "conductance_lif", "shape": [4, 4, 1]}}
    changes["connections.excite"] = {"type": "identity", "pre": "image", "post": "gap"}
    changes["connections.gaps"] = {"type": "dense", "pre": "gap", "post": "gap", "channel": "gap", "weights": 0.01}
    if circuit:
        keys = {"pre": "echo", "post": "echo", "indegree": 4, "weights": 0.125, "delay_range": [1, 5]}
        changes["connections.again"] = {"type": "sparse", **keys}
    model = STORED / "format-1" / "model.yaml"
    called, stepped = (gsyn.Simulation(model, set=changes, device=device) for _ in range(2))
    x = np.random.default_rng(4).random((23, 2, 4, 4, 1))
    layers = ["echo", "sums", "unpooled", "normed", "code", "gap"]
    for piece in np.split(x, [7, 13]):
        found = called(piece, layers, reset=False)
        for step, frame in enumerate(piece):
            stepped.feed("image", frame)
            stepped.step()
            for name, values in zip(layers, found, strict=True):
                np.testing.assert_allclose(values[step], stepped.read(name), atol=1e-4, err_msg=name)
    for array in [
        ("gap", "v"),
        ("timed", "weights"),
        ("rewarded", "weights"),
        ("dictionary", "weights"),
        ("norm", "mean"),
    ]:
        np.testing.assert_allclose(called.read(*array), stepped.read(*array), atol=1e-4)


def test_a_reset_keeps_learned_and_written_weights_whose_file_is_gone(device):
    np.save("w.npy", np.ones((2, 3)))
    keys = {"weights": "w.npy", "learn": {"type": "hebbian", "rate": 0.125}}
    layers = {"x": {"type": "input", "shape": [3]}, "y": {"type": "integrator", "shape": [2]}}
    connections = {"c": {"type": "dense", "pre": "x", "post": "y", **keys}}
    sim = gsyn.Simulation({"layers": layers, "connections": connections}, device=device)
    Path("w.npy").unlink()
    sim.feed("x", [[1, 0, 2]])
    sim.step(3)
    learned = sim.read("c", "weights")
    assert learned.max() > 1
    sim.reset()
    np.testing.assert_array_equal(sim.read("c", "weights"), learned)
    sim.feed("x", [[1, 1, 0]])
    sim.step()
    np.testing.assert_allclose(sim.read("y"), [learned[:, :2].sum(1)])


def test_a_folded_normalisation_and_its_layer_are_read_written_and_viewed(device):
    params = normalised()
    params["layers"]["cells"] = {"type": "linear", "shape": [5, 6, 8]}
    del params["connections"]["loop"]
    arrays = {key: value for name in ("conv", "norm") for key, value in params["connections"][name].items()}
    sim = gsyn.Simulation(params, device=device)
    assert [c["name"] for c in sim.report()["connections"]] == ["conv+norm", "out"]
    x = np.random.default_rng(3).normal(size=(4, 5, 6, 2))
    assert not sim.read("sums").any()
    sim.feed("x", x)

    def step_and_check():
        sums = convolved(x, arrays["weights"], arrays["bias"])
        cells = (sums - arrays["mean"]) / np.sqrt(arrays["variance"] + 0.25) * arrays["scale"] + arrays["shift"]
        np.testing.assert_allclose(sim(x[None], "cells")[0], cells, atol=1e-4)
        sim.step()
        np.testing.assert_allclose(sim.read("cells"), cells, atol=1e-4)
        return sums

    sums = step_and_check()
    for part, key in [("conv", "weights"), ("conv", "bias"), *(("norm", key) for key in ("scale", "mean", "variance"))]:
        np.testing.assert_array_equal(sim.read(part, key), arrays[key].astype(np.float32))
        arrays[key] = arrays[key][::-1] * 1.5
        sim.write(part, key, arrays[key])
        np.testing.assert_allclose(sim.read("sums"), sums, atol=1e-4)
        sums = step_and_check()
    np.testing.assert_allclose(sim(x[None], "sums")[0], sums, atol=1e-4)
    if device == "cpu":
        view = np.from_dlpack(sim.view("conv", "bias"))
        for _ in range(2):
            view += 1
            arrays["bias"] += 1
            np.testing.assert_allclose(np.from_dlpack(sim.view("sums")), sums, atol=1e-4)
            sums = step_and_check()


@pytest.mark.parametrize(
    ("readable", "delay", "folds"), [(None, 1, False), (["sums"], 0, False), (["score"], 1, True), ([], 0, True)]
)
def test_a_layer_that_cannot_be_computed_afterwards_is_not_folded(readable, delay, folds):
    sim = gsyn.Simulation(normalised(), set={"connections.conv.delay": delay}, readable=readable)
    assert (sim.report()["connections"][0]["name"] == "conv+norm") == folds
    x = spikes(4, 5, 6, 2)
    sim.feed("x", x)
    sim.step(2)
    if folds:
        with pytest.raises(ValueError, match="not among the readable"):
            sim.read("sums")
    else:
        expected = convolved(x, sim.read("conv", "weights"), sim.read("conv", "bias"))
        np.testing.assert_allclose(sim.read("sums"), expected, atol=1e-4)


def with_value(value):
    x = np.zeros((2, 4, 5, 6, 2))
    x[1, 2, 3, 4, 1] = value
    return x


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda sim: sim(np.ones((4, 5, 6, 2))), r"expected \[frames, samples, 5, 6, 2\]"),
        (lambda sim: sim(np.ones(3)), r"found shape \[3\]"),
        (lambda sim: sim(np.ones((3, 4, 2, 5, 6))), "if its features come first"),
        (lambda sim: sim(np.ones((3, 0, 5, 6, 2))), "at least one of each"),
        (lambda sim: sim(with_value(np.nan)), r"found nan at \[1, 2, 3, 4, 1\]"),
        (lambda sim: sim(with_value(1e300)), "expected finite float32"),
        (lambda sim: sim(with_value(0.5)), "expected 0 or 1"),
        (lambda sim: sim(with_value(1), "cell"), "there is no layer 'cell'"),
        (lambda sim: sim(with_value(1), "cells", "u"), "has no 'u'"),
        (lambda sim: sim(with_value(1), []), "no layers to return"),
        (lambda sim: sim({"cells": with_value(1)}), "there is no input layer 'cells'"),
        (lambda sim: sim(with_value(1), features="nchw"), "expected 'last' or 'first'"),
        (lambda sim: sim(with_value(1)[:, :3], reset=False), "found 3 samples, expected the batch of 4"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(action, message):
    sim = gsyn.Simulation(normalised(binary=True))
    sim.step(3)
    before = sim.read("cells", "v")
    with pytest.raises(ValueError, match=message):
        action(sim)
    assert sim.steps_done == 3
    np.testing.assert_array_equal(sim.read("cells", "v"), before)


def test_a_call_that_overflows_or_is_interrupted_changes_nothing(device):
    sim = gsyn.Simulation(normalised(hold=100), device=device)
    x = spikes(2, 4, 5, 6, 2)
    expected = sim(x, reset=False)
    sim.reset()
    with pytest.raises(RuntimeError, match="NaN or infinity"):
        sim(x * 3e38, reset=False)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            sim(x.repeat(5000, 0), reset=False)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert sim.steps_done == 0
    np.testing.assert_array_equal(sim(x, reset=False), expected)


def test_an_output_folder_follows_only_its_own_run():
    with gsyn.Simulation(normalised(), set={"probes.y": {"type": "record", "layer": "score"}}, output="out") as sim:
        sim.step(2)
        sim(spikes(5, 3, 5, 6, 2))
        for action in (sim.reset, lambda: sim(spikes(5, 4, 5, 6, 2), reset=False)):
            with pytest.raises(ValueError, match="without an output folder"):
                action()
        sim.step()
    assert np.load("out/y.npy").shape == (3, 4, 3)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("snntorch/convolutional", {}),
        ("snntorch/recurrent_to_zero", {"reset": "zero", "dt": 1e-4}),
        ("spikingjelly/lif", {}),
        ("norse/later", {}),
        ("sinabs/defaults", {}),
        ("rockpool/lif", {}),
    ],
)
def test_a_nir_file_gives_its_librarys_output(device, name, flags):
    case = np.load(STORED / f"{name}.npz")
    flags = {"from": name.split("/")[0]} | flags
    sim = gsyn.Simulation(STORED / f"{name}.nir", nir=flags, set={"simulation.batch": 3}, device=device)
    np.testing.assert_allclose(sim(case["input"], batch_first=True), case["spikes"], rtol=1e-5, atol=1e-5)
    pieces = [sim(piece, batch_first=True, reset=False) for piece in np.split(case["input"][:3], [11], 1)]
    np.testing.assert_allclose(np.concatenate(pieces, 1), case["spikes"][:3], rtol=1e-5, atol=1e-5)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (STORED / "snntorch/recurrent.nir", {}, "--from snntorch"),
        (STORED / "snntorch/recurrent.nir", {"from": "snntorh"}, "did you mean 'snntorch'"),
        (STORED / "snntorch/recurrent.nir", {"rest": "zero"}, "did you mean 'reset'"),
        (STORED / "snntorch/recurrent.nir", {"dt": -1}, "expected a positive number"),
        ("absent.nir", {}, "absent.nir"),
        (FASHION, {"from": "snntorch"}, "for a .nir file"),
    ],
)
def test_bad_flags_for_a_nir_file_are_refused(model, flags, message):
    with pytest.raises(ValueError, match=message):
        gsyn.Simulation(model, nir=flags)


def test_arrays_are_copied_and_reach_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    source = np.arange(12, dtype=">i2").reshape(4, 3)
    events = np.array([(1, 0, 1, 5)], [("x", "i2"), ("y", "i2"), ("p", "u1"), ("t", "i8")])
    layers = {
        "x": {"type": "input", "shape": [3], "source": source},
        "e": {"type": "events", "shape": [1, 2, 2], "source": events, "bin_width": 10, "frames": 4},
    }
    sim = gsyn.Simulation({"layers": layers}, device="cpu")
    source[...] = 0
    sim.step()
    np.testing.assert_array_equal(sim.read("e"), [[[[0, 0], [0, 1]]]])
    sim.step(2)
    np.testing.assert_array_equal(sim.read("x"), [[6, 7, 8]])
    assert not list(tmp_path.iterdir())
