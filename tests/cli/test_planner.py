"""Fusion, pruning, held drive, time blocking and the choice between events and dense work."""

import json
import re

import numpy as np
import pytest
from conftest import FASHION, PLAIN_PLAN, ROOT, SANITIZED, call, require
from spiking_models import SpikingGenerator, spiking_model

PLAIN = ["--device", "cpu", "--route", "reference", *PLAIN_PLAN]


def results(project, *options):
    project.run(*options)
    arrays = {path.stem: np.load(path) for path in project.output.glob("*.npy")}
    return arrays | {layer["name"] + " active": layer["active_share"] for layer in project.report()["layers"]}


def assert_same(found, expected, options):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=f"{name} with {options}")


@pytest.mark.parametrize("seed", range(8 if SANITIZED else 50))
def test_every_rule_gives_the_plain_result(on_each_device, seed):
    model, arrays = spiking_model(seed)
    expected = results(on_each_device.write(model, **arrays), *PLAIN)
    fixed = ["native", "events"] if on_each_device.device == "cuda" else ["events", "reference"]
    variants = [[], [PLAIN_PLAN[seed % 4]], ["--route", fixed[seed % 2], *["--no-time-blocking"] * (seed % 3 == 0)]]
    if on_each_device.device == "cuda":
        # cuDNN has only means, from which a sum of three cells is not exact.
        sums = [name for name, c in model["connections"].items() if c.get("mode") == "sum"]
        cudnn = ["--route", "cudnn", *(f"--set=connections.{name}.route=native" for name in sums)]
        variants.append(["--precision", "float16"] if model["layers"]["l0"]["type"] == "poisson" else cudnn)
    for options in variants:
        assert_same(results(on_each_device, *options), expected, options)


@pytest.mark.parametrize("options", [[], ["--no-time-blocking"]], ids=["blocks", "steps"])
def test_rare_readers_in_a_loop_get_the_present_spikes(on_each_device, options):
    model = """
simulation: {steps: 64}
layers:
  noise: {type: poisson, shape: [4, 4, 8], rate: 0.5}
  cells: {type: lif, shape: [4, 4, 8], tau: 2}
  slow: {type: linear, shape: [4, 4, 1], every: 8}
  taught: {type: lif, shape: [1], tau: 2}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 1, weights: 0.375}
  back: {type: identity, pre: cells, post: cells, scale: -0.25}
  look: {type: local, pre: cells, post: slow, kernel: 1, weights: 1}
  teach: {type: dense, pre: cells, post: taught, weights: 0.03125, learn: {type: hebbian, rate: 0.0009765625, every: 8}}
probes:
  c: {type: record, layer: cells, every: 8}
  s: {type: record, layer: slow, every: 8}
  t: {type: record, layer: taught, every: 8}
"""
    found = results(on_each_device.write(model), *options)
    cells, taught = found["c"][:, 0], found["t"].ravel()
    assert 0 < cells.mean() < 1
    assert taught.any()
    np.testing.assert_array_equal(found["s"][:, 0, ..., 0], cells.sum(-1))
    changes = np.tensordot(taught, cells, 1).transpose(2, 0, 1).ravel()
    np.testing.assert_array_equal(found["teach.weights"].ravel(), 0.03125 + changes / 1024)


def schedule(model, *options):
    """The work of `gsyn check`, with its steps at a time."""
    result = call("check", model, *options)
    assert result.returncode == 0, result.stderr
    table = result.stdout[result.stdout.index("\nstage") :].split("\n\n")[0]
    return {row[2]: row[1] for row in (re.split(r"  +", line) for line in table.splitlines()[2:])}


@pytest.mark.parametrize(
    ("source", "inputs", "features", "pool", "share", "options"),
    [
        ("poisson", 2, 40, [2, 2], 0.2, []),
        ("poisson", 64, 32, [4, 4], 0.002, []),
        ("poisson", 24, 72, [1, 2], 0.3, ["--precision", "float16"]),
        ("poisson", 64, 24, [2, 4], 0.02, ["--route", "events"]),
        ("input", 3, 21, [2, 2], 0.5, []),
        ("input", 32, 64, [2, 2], 0.004, []),
        ("input", 8, 80, [2, 1], 0.5, ["--precision", "tf32"]),
    ],
)
def test_fused_blocks_give_the_plain_result(on_each_device, source, inputs, features, pool, share, options):
    """On a GPU a delivery joins a time block only if the layer fills the card, which the seeded networks do not."""
    batch = 160 if on_each_device.device == "cuda" else 2
    g = SpikingGenerator(inputs)
    x = (g.random.random((11 * batch - 1, 9, 14, inputs)) < share) * np.float32(0.75)
    first = {"source": "x.npy"} if source == "input" else {"rate": share}
    cells = {"type": "lif", "shape": [9, 14, features], "tau": 2, "threshold": 0.25}

    def conv(pre, post, channel="excitatory"):
        weights = g.weights([features, inputs if pre == "x" else features, 3, 3])
        return {"type": "conv", "pre": pre, "post": post, "kernel": 3, "channel": channel, **weights}

    model = {
        "simulation": {"batch": batch, "steps": 11},
        "layers": {
            "x": {"type": source, "shape": [9, 14, inputs], **first},
            "lean": cells,
            "pooled": {"type": "linear", "shape": [9 // pool[0], 14 // pool[1], features]},
            "probed": cells | {"reset": "subtract"},
            "sum": {"type": "integrator", "shape": [9, 14, features]},
            "out": {"type": "integrator", "shape": [5]},
        },
        "connections": {
            "a": conv("x", "lean"),
            "b": {"type": "pool", "pre": "lean", "post": "pooled", "kernel": pool, "stride": pool, "padding": 0},
            "c": conv("x", "probed", "inhibitory"),
            "d": conv("lean", "probed"),
            "e": conv("probed", "sum"),
            "f": {"type": "dense", "pre": "pooled", "post": "out"},
        },
        "probes": {
            "v": {"type": "record", "layer": "probed", "variable": "v", "every": 3},
            "sum": {"type": "record", "layer": "sum", "every": 11},
            "out": {"type": "record", "layer": "out"},
        },
    }
    model["connections"]["f"] |= g.weights([5, np.prod(model["layers"]["pooled"]["shape"])])
    if "--precision" not in options:
        # Finer than one float16 part, and still coarse enough for exact sums.
        for array in g.arrays.values():
            array += g.random.integers(8, size=array.shape) / 2**15
    on_each_device.write(model, x=x, **{name.removesuffix(".npy"): array for name, array in g.arrays.items()})
    work = schedule(on_each_device.model, "--device", on_each_device.device, *options)
    assert min(int(work[name]) for name in ["a + lean + b + pooled", "c + probed", "e + sum"]) > 1
    expected = results(on_each_device, *PLAIN)
    assert 0 < expected["pooled active"] < 0.999
    assert_same(results(on_each_device, *options), expected, options)
    if share < 0.005:
        assert on_each_device.report()["connections"][0]["event_share"] == 1


@pytest.mark.parametrize(
    ("features", "frames", "options", "shared_kb"),
    [
        (64, 4, [], None),
        (200, 4, [], None),
        (100, 3, [], 99),
        (256, 11, ["--precision", "float16"], None),
        (224, 2, ["--no-time-blocking"], 99),
    ],
)
@pytest.mark.parametrize("share", [0.2, 0.002])
def test_fused_residual_blocks_give_the_plain_result(
    on_each_device, monkeypatch, features, frames, options, shared_kb, share
):
    """Counts, skip connections, restarts within a block, and more weights than shared memory holds."""
    batch = 130 if on_each_device.device == "cuda" else 1
    g = SpikingGenerator(features)
    x = (g.random.random((12 * batch - 1, frames, 7, 9, features)) < share).astype(np.uint8)
    cells = {"type": "lif", "shape": [7, 9, features], "tau": 2, "threshold": 0.25, "restart_on": "x"}

    def conv(pre, post):
        keys = g.weights([features, features, 3, 3])
        g.arrays[keys["weights"]] *= g.random.choice([-1, 1], [features, features, 3, 3])
        return {"type": "conv", "pre": pre, "post": post, "kernel": 3, **keys}

    model = {
        "simulation": {"batch": batch, "steps": 22},
        "layers": {
            "x": {"type": "input", "shape": [7, 9, features], "source": "x.npy", "sequence": True},
            "a": cells,
            "sum": {"type": "linear", "shape": [7, 9, features]},
            "b": cells | {"type": "general_lif"},
            "c": cells | {"start": 0.125},
            "mean": {"type": "linear", "shape": [3, 4, features]},
            "out": {"type": "integrator", "shape": [3, 4, features]},
        },
        "connections": {
            "xa": conv("x", "a"),
            "main": {"type": "identity", "pre": "a", "post": "sum"},
            "skip": {"type": "identity", "pre": "x", "post": "sum"},
            "sb": conv("sum", "b"),
            "bc": conv("b", "c"),
            "sc": {"type": "identity", "pre": "sum", "post": "c", "scale": 0.125, "channel": "inhibitory"},
            "pool": {
                "type": "pool",
                "pre": "c",
                "post": "mean",
                "mode": "average",
                "kernel": 2,
                "stride": 2,
                "padding": 0,
            },
            "last": conv("mean", "out"),
        },
        "probes": {"out": {"type": "record", "layer": "out", "every": 11}},
    }
    on_each_device.write(model, x=x, **{name.removesuffix(".npy"): array for name, array in g.arrays.items()})
    if shared_kb:
        monkeypatch.setenv("GSYN_SHARED_KB", str(shared_kb))
    work = schedule(on_each_device.model, "--device", on_each_device.device, *options)
    assert {"xa + a", "main + skip + sum", "sb + b", "bc + sc + c", "pool + mean"} <= work.keys()
    library = ["--route", "cudnn"] if on_each_device.device == "cuda" else PLAIN
    expected = results(on_each_device, *library, *PLAIN_PLAN * (on_each_device.device == "cuda"))
    assert 0 < expected["c active"] < 0.999
    assert_same(results(on_each_device, *options), expected, options)


@pytest.mark.parametrize(
    ("features", "group", "window", "options"),
    [
        (32, 1, (4, 2, 1), []),
        (64, 4, (3, 2, 1), []),
        (24, 1, (5, 3, 1), []),
        (48, 8, (2, 2, 0), ["--precision", "float16"]),
        (64, 2, (1, 2, 0), ["--precision", "float16"]),
    ],
)
@pytest.mark.parametrize("share", [0.2, 0.002])
def test_fused_branches_give_the_plain_result(on_each_device, features, group, window, options, share):
    """Narrow groups, a concatenation, a strided transpose, a skip connection of currents, and a global pooling."""
    on_gpu = on_each_device.device == "cuda"
    batch, g = 130 if on_gpu else 2, SpikingGenerator(features)
    x = (g.random.random((3 * batch - 1, 4, 7, 9, features)) < share).astype(np.uint8)
    kernel, stride, padding = window
    wide = [(length - 1) * stride + kernel - 2 * padding for length in (7, 9)]
    cells = {"type": "lif", "tau": 2, "threshold": 0.25, "restart_on": "x"}

    def link(kind, pre, post, **keys):
        return {"type": kind, "pre": pre, "post": post, **keys}

    g.arrays["tau.npy"] = g.random.choice([2.0, 4.0], [*wide, features])
    narrow = {"kernel": 3, "groups": features // group, **g.weights([features, group, 3, 3])}
    transposed = {"kernel": kernel, "stride": stride, "padding": padding, "bias": g.array([features], 0.2)}
    transposed["weights"] = g.array([2 * features - 3, features, kernel, kernel], 0.2)
    model = {
        "simulation": {"batch": batch, "steps": 12},
        "layers": {
            "x": {"type": "input", "shape": [7, 9, features], "source": "x.npy", "sequence": True},
            "a": cells | {"shape": [7, 9, features]},
            "both": {"type": "linear", "shape": [7, 9, 2 * features - 3]},
            "up": cells | {"shape": [*wide, features], "threshold": [0.25, 0.5] * (features // 2), "tau": "tau.npy"},
            "current": {"type": "linear", "shape": [*wide, features]},
            "b": cells | {"shape": [*wide, features]},
            "more": {"type": "linear", "shape": [*wide, features]},
            "out": {"type": "linear", "shape": [1, 1, features]},
        },
        "connections": {
            "xa": link("conv", "x", "a", **narrow),
            "old": link("slice", "x", "both", pre_features=[3, features], post_features=[0, features - 3]),
            "new": link("slice", "a", "both", post_features=[features - 3, 2 * features - 3]),
            "grow": link("conv_transpose", "both", "up", **transposed),
            "drive": link("conv", "up", "current", kernel=3, **g.weights([features, features, 3, 3])),
            "fire": link("identity", "current", "b"),
            "main": link("conv", "b", "more", kernel=1, **g.weights([features, features, 1, 1])),
            "skip": link("identity", "current", "more"),
            "all": link("pool", "more", "out", mode="sum", kernel=wide, stride=wide, padding=0),
        },
        "probes": {"out": {"type": "record", "layer": "out"}},
    }
    on_each_device.write(model, x=x, **{name.removesuffix(".npy"): array for name, array in g.arrays.items()})
    work = schedule(on_each_device.model, "--device", on_each_device.device, *options)
    fused = [set(name.split(" + ")) for name in work]
    for parts in [{"xa", "a"}, {"old", "new", "both"}, {"fire", "b"}, {"main", "skip", "more"}, {"grow", "up"}]:
        assert (parts in fused) == (on_gpu or "grow" not in parts), parts
    expected = results(on_each_device, *(["--device", "cpu", "--route", "events", *PLAIN_PLAN] if on_gpu else PLAIN))
    assert 0 < expected["b active"] < 0.999
    assert_same(results(on_each_device, *options), expected, options)


def pooled_currents(batch, features, mode, kernel):
    g = SpikingGenerator(features)
    window = {"type": "pool", "mode": mode, "kernel": kernel, "stride": kernel, "padding": 0}
    shape = [9 // kernel[0], 14 // kernel[1], features]
    cells = {"type": "lif", "shape": shape, "threshold": 0.25, "restart_on": "x"}
    currents = {"type": "linear", "shape": [9, 14, features]}
    conv = {"type": "conv", "pre": "x", "kernel": 3}
    model = {
        "simulation": {"batch": batch, "steps": 12},
        "layers": {
            "x": {"type": "input", "shape": [9, 14, 8], "source": "x.npy", "sequence": True},
            "lean": currents,
            "a": cells | {"tau": [2, 4, 4] * (features // 3) + [2] * (features % 3)},
            "probed": currents,
            "b": cells | {"tau": "tau.npy", "start": {"type": "uniform", "high": 0.25}},
        },
        "connections": {
            "to_lean": conv | {"post": "lean", **g.weights([features, 8, 3, 3])},
            "to_a": window | {"pre": "lean", "post": "a"},
            "to_probed": conv | {"post": "probed", **g.weights([features, 8, 3, 3])},
            "to_b": window | {"pre": "probed", "post": "b", "weighting": 0.5},
        },
        "probes": {
            "a": {"type": "rates", "layer": "a", "per": "neuron", "every": 12},
            "probed": {"type": "record", "layer": "probed", "every": 6},
            "v": {"type": "record", "layer": "b", "variable": "v", "every": 3},
        },
    }
    arrays = {name.removesuffix(".npy"): array for name, array in g.arrays.items()}
    x = (g.random.random((3 * batch - 1, 4, 9, 14, 8)) < 0.2).astype(np.uint8)
    return model, arrays | {"x": x, "tau": g.random.choice([2.0, 4.0], shape)}


@pytest.mark.parametrize(
    ("features", "mode", "kernel", "options"),
    [
        (40, "max", [2, 2], []),
        (21, "average", [2, 4], []),
        (64, "sum", [1, 2], ["--precision", "float16"]),
        (72, "max", [4, 4], ["--no-time-blocking"]),
    ],
)
def test_pooled_currents_give_the_plain_result(on_each_device, features, mode, kernel, options):
    model, arrays = pooled_currents(160 if on_each_device.device == "cuda" else 2, features, mode, kernel)
    on_each_device.write(model, **arrays)
    work = schedule(on_each_device.model, "--device", on_each_device.device, *options)
    assert {"to_lean + lean + to_a + a", "to_probed + probed + to_b + b"} <= work.keys()
    expected = results(on_each_device, *PLAIN)
    assert 0 < expected["a active"] < 0.999
    assert_same(results(on_each_device, *options), expected, options)


@pytest.mark.parametrize("mode", ["max", "sum"])
def test_currents_that_overflow_are_named_though_they_are_pooled(on_each_device, mode):
    model, arrays = pooled_currents(160 if on_each_device.device == "cuda" else 2, 40, mode, [2, 2])
    # No window holds the last row.
    arrays["x"][:] = 0
    arrays["x"][1, 2, 8, 5] = 1
    model["connections"]["to_lean"] |= {"kernel": 1, "weights": -3e38}
    result = on_each_device.write(model, **arrays).attempt()
    expected = on_each_device.attempt(*PLAIN)
    assert result.returncode == expected.returncode != 0
    assert result.stderr.splitlines()[-1] == expected.stderr.splitlines()[-1]
    assert "'lean'" in result.stderr


def test_check_shows_what_was_fused(on_each_device):
    model, device = FASHION / "model.yaml", ["--device", on_each_device.device]
    work = schedule(model, *device)
    assert work["image_conv1"] == "once in 16"
    assert work["conv1 + conv1_pool1 + pool1"] == "16"
    assert work["pool1_conv2 + conv2 + conv2_pool2 + pool2"] == "32"
    assert not any("+" in name for name in schedule(model, *device, "--no-fusion"))
    assert not any("once" in pace for pace in schedule(model, *device, "--no-held-drive").values())
    assert set(schedule(model, *device, "--no-time-blocking").values()) == {"1", "once in 16"}
    stores = call("check", model, *device).stdout
    assert re.search(r"\nconv1 .* nothing ", stores)
    assert re.search(r"\npool1 .* bits ", stores)
    assert not re.search("nothing|bits", call("check", model, *device, "--no-pruning").stdout)


def chain(**extra_connections):
    def dense(pre, post):
        return {"type": "dense", "pre": pre, "post": post, "weights": {"type": "normal", "std": 0.5}}

    layers = {"x": {"type": "poisson", "shape": [32], "rate": 0.3}}
    layers |= {name: {"type": "lif", "shape": [32], "tau": 2} for name in "abc"}
    connections = {"xa": dense("x", "a"), "ab": dense("a", "b"), "bc": dense("b", "c")}
    connections |= {name: dense(*ends) for name, ends in extra_connections.items()}
    return {"simulation": {"steps": 100, "batch": 2}, "layers": layers, "connections": connections}


def test_only_a_loop_goes_step_by_step(project):
    work = schedule(project.write(chain(back="ba")).model, "--device", "cpu")
    assert {name.split()[-1]: pace for name, pace in work.items() if name.split()[-1] in list("xabc")} == {
        "x": "32",
        "a": "1",
        "b": "1",
        "c": "32",
    }


def test_nan_within_a_block_names_its_step(on_each_device):
    x = np.ones((60, 64), np.float32)
    x[41, 63], x[50, 0] = np.nan, np.nan
    model = {
        "layers": {
            "x": {"type": "input", "shape": [64], "source": "x.npy"},
            "y": {"type": "lif", "shape": [64], "tau": 2},
        },
        "connections": {"xy": {"type": "dense", "pre": "x", "post": "y", "weights": 1}},
    }
    result = on_each_device.write(model, x=x).attempt()
    assert result.returncode == 1
    assert re.search("'x' holds NaN.* at step 42,", result.stderr)


def test_nan_made_within_a_fused_layer_is_found(on_each_device):
    model = chain()
    model["simulation"]["batch"] = 10_000 if on_each_device.device == "cuda" else 2
    model["connections"]["ab"]["weights"] = 3e38
    model["layers"]["b"] |= {"type": "lif", "reset": "subtract"}
    assert schedule(on_each_device.write(model).model, "--device", on_each_device.device)["ab + b"] != "1"
    messages = [on_each_device.write(model).attempt(*options).stderr for options in ([], PLAIN)]
    assert "'b' holds NaN" in messages[0]
    assert messages[0] == messages[1]


def test_auto_follows_the_activity_and_repeats(on_each_device):
    require(on_each_device.device, "onednn" if on_each_device.device == "cpu" else "auto")
    shares = np.repeat([0.002, 0.97, 0.002, 0.97], 32)[:, None, None, None]
    x = (np.random.default_rng(0).random((128, 12, 12, 32)) < shares).astype(np.float32)
    model = {
        "layers": {
            "x": {"type": "input", "shape": [12, 12, 32], "source": "x.npy"},
            "y": {"type": "integrator", "shape": [12, 12, 32]},
        },
        "connections": {"xy": {"type": "conv", "pre": "x", "post": "y", "kernel": 3, "weights": {"type": "normal"}}},
        "probes": {"y": {"type": "record", "layer": "y", "every": 8}},
    }
    expected = results(on_each_device.write(model, x=x), *PLAIN)["y"]
    for options in ([], ["--no-time-blocking"], ["--no-fusion"]):
        first = results(on_each_device, *options, "--threads", 1)
        assert on_each_device.report()["connections"][0]["event_share"] == 0.5
        np.testing.assert_allclose(first["y"], expected, atol=2e-6 * np.abs(expected).max())
        assert_same(results(on_each_device, *options, "--threads", 2), first, options)


def test_weights_that_rule_out_the_tensor_cores_are_named(on_each_device):
    weights = np.logspace(-20, 0, 32 * 32, dtype=np.float32).reshape(32, 32).T
    model = chain()
    model["connections"]["ab"]["weights"] = "w.npy"
    warnings = on_each_device.write(model, w=weights).run().stderr
    assert re.findall(r"connection '(\w+)' went by events", warnings) == ["ab"] * (on_each_device.device == "cuda")


def test_a_connections_memory_counts_every_copy_of_its_weights(project):
    model = chain()
    model["layers"]["b"]["shape"] = [64_000]
    rows = call("check", project.write(model).model, "--device", "cpu", "--route", "events").stdout
    assert re.search(r"\nab .* 16.4 MB", rows)


def test_precision_is_shown_and_never_ignored_silently(on_each_device):
    result = on_each_device.write(chain()).run("--precision", "float16")
    used = "float16" if on_each_device.device == "cuda" else "float32"
    assert f"{used} on {on_each_device.device}" in result.stdout
    assert f"steps/s in {used}" in result.stdout
    assert on_each_device.report()["precision"] == used
    assert ("the CPU computes in float32" in result.stderr) == (used == "float32")


def test_bench_counts_what_a_run_counts(on_each_device):
    on_each_device.write(chain(back="ba")).run()
    spikes = {layer["name"]: layer["spikes"] for layer in on_each_device.report()["layers"]}
    arguments = ["bench", on_each_device.model, "--device", on_each_device.device]
    before = set(on_each_device.folder.rglob("*"))
    ballast = np.ones(100_000_000)
    figures = json.loads(call(*arguments, "--json", cwd=on_each_device.folder).stdout)
    assert set(on_each_device.folder.rglob("*")) == before
    assert {layer["name"]: layer["spikes"] for layer in figures["layers"]} == spikes
    for c in figures["connections"]:
        assert c["synaptic_operations_per_step"] == pytest.approx(spikes[c["pre"]] * 32 / 100)
        assert c["microseconds_per_step"] > 0
    total = sum(c["synaptic_operations_per_step"] for c in figures["connections"])
    assert figures["synaptic_operations_per_second"] == pytest.approx(total * 1e6 / figures["microseconds_per_step"])
    assert figures["peak_device_bytes"] > 0
    assert 0 < figures["peak_host_bytes"] < ballast.nbytes
    text = call(*arguments).stdout
    assert all(word in text for word in ["µs a step", "synaptic operations a second", "peak memory", "back"])


@pytest.mark.parametrize("workload", sorted((ROOT / "benchmarks" / "workloads").glob("*.yaml")), ids=lambda p: p.stem)
def test_workloads_are_valid(project, workload):
    project.write(workload.read_text(encoding="utf-8"), images=np.zeros((1, 32, 32, 3)))
    assert schedule(project.model, "--device", "cpu")
