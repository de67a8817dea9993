"""The order in which layers update, whatever the order of their keys."""

import itertools
import re

import numpy as np
import pytest
from conftest import call
from event_files import as_npy, random_events
from oracle import Oracle
from random_models import STEPS, random_model
from test_networks import assert_like_numpy

X = np.array([[1.0, 0], [0, 2], [3, 4], [0, 0], [5, 0]])


def table(project, heading):
    """The rows of one of the tables of `gsyn check`, by their names."""
    result = call("check", project.model, "--device", "cpu")
    assert result.returncode == 0, result.stderr
    text = result.stdout[result.stdout.index(f"\n{heading} ") + 1 :].split("\n\n")[0]
    header, *rows = (re.split(r"  +", line) for line in text.splitlines())
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def graph(names, edges, **phases):
    """Each letter is a layer, and each pair of letters a connection."""
    layers = {name: {"type": "linear", "shape": [1]} for name in names}
    for name, phase in phases.items():
        layers[name]["phase"] = phase
    connections = {edge: {"type": "identity", "pre": edge[0], "post": edge[1]} for edge in edges.split()}
    return {"simulation": {"steps": 1}, "layers": layers, "connections": connections}


def lagging(project, model):
    return {name for name, row in table(project.write(model), "connection").items() if row["lag in steps"] != "0"}


def test_only_the_order_within_a_loop_matters(project):
    for names in itertools.permutations("xaby"):
        closing = "ba" if names.index("a") < names.index("b") else "ab"
        assert lagging(project, graph(names, "xa xb ab ba ay yy")) == {closing, "yy"}, names


@pytest.mark.parametrize(
    ("names", "edges", "given", "expected"),
    [
        ("xaybz", "xa ab ba ay", {}, [0, 1, 2, 3, 4]),
        ("xab", "xa ab", {"b": 1}, [0, 1, 1]),
        ("xab", "xa ab ba", {"a": 7}, [0, 7, 2]),
        ("xab", "xa ab", {"x": 5}, [5, 6, 7]),
        ("xab", "xa ab ba", {"x": 5}, [5, 6, 7]),
        ("bax", "xa ab", {"b": 0}, [0, 1, 0]),
        ("cbax", "xc xa ab", {"b": 2}, [1, 2, 1, 0]),
    ],
)
def test_phases_are_positions_unless_a_feeder_is_later(project, names, edges, given, expected):
    rows = table(project.write(graph(names, edges, **given)), "layer")
    assert [int(rows[name]["phase"]) for name in names] == expected


def test_phases_can_run_out(project):
    assert "no phase is left" in project.write(graph("xa", "xa", x=10**9)).refusal()


def test_check_shows_the_whole_lag(project):
    model = graph("xa", "xa aa") | {"simulation": {"steps": 1, "dt": 0.1}}
    model["connections"]["aa"]["delay"] = 2
    model["connections"]["own"] = {"type": "sparse", "pre": "a", "post": "a", "synapses": "rows.npy", "delay": 1}
    rows = table(project.write(model, rows=[[0, 0, 1, 1], [0, 0, 1, 5]]), "connection")
    lags = {name: (row["lag in steps"], row["lag in time"]) for name, row in rows.items()}
    assert lags == {"xa": ("0", "0"), "aa": ("3", "0.3"), "own": ("3 to 7", "0.3 to 0.7")}


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_network_matches_numpy(on_each_device, seed):
    model, arrays, _ = random_model(seed)
    names = np.random.default_rng(seed).permutation(list(model["layers"]))
    # Without spikes, no rounding can flip one.
    kept = ("shape", "border", "restart_on")
    layers = {
        name: {key: value for key, value in layer.items() if key != "phase"}
        if layer["type"] != "lif"
        else {"type": "integrator"} | {key: layer[key] for key in kept if key in layer}
        for name, layer in ((str(name), model["layers"][name]) for name in names)
    }
    probes = {name: probe for name, probe in model["probes"].items() if probe["variable"] == "activity"}
    model = model | {"simulation": model["simulation"] | {"dt": 0.125}, "layers": layers, "probes": probes}
    oracle = Oracle(model, {f"{name}.npy": array for name, array in arrays.items()}).run(STEPS)
    assert_like_numpy(on_each_device, model, arrays, oracle)


def test_a_layer_that_is_read_without_a_connection_comes_first(on_each_device):
    pair = {"shape": [2]}
    model = {
        "layers": {
            "masked": {"type": "rate", "transfer": "linear", "min": 1, "mask": "x"} | pair,
            "reset": {"type": "integrator", "reset_to": {"layer": "sum"}} | pair,
            "shown": {"type": "potential", "of": "sum"} | pair,
            "sum": {"type": "integrator"} | pair,
            "x": {"type": "input", "source": "x.npy"} | pair,
            "y": {"type": "input", "source": "x.npy", "shape": [2], "phase": 0},
        },
        "connections": {"add": {"type": "identity", "pre": "y", "post": "sum"}},
        "probes": {name: {"type": "record", "layer": name, "every": "sample"} for name in ("masked", "reset", "shown")},
    }
    on_each_device.write(model, x=X).run()
    for name, expected in {"masked": X != 0, "reset": X.cumsum(0), "shown": X.cumsum(0)}.items():
        np.testing.assert_array_equal(on_each_device.array(name), expected, err_msg=name)


def test_unpooling_comes_after_its_pooling(project):
    model = """
    layers:
      back: {type: linear, shape: [2, 1]}
      one: {type: rate, shape: [1, 1], min: 1}
      pooled: {type: linear, shape: [1, 1]}
      x: {type: input, shape: [2, 1], source: x.npy}
    connections:
      a: {type: transpose, of: b, pre: one, post: back}
      b: {type: pool, pre: x, post: pooled}
    probes: {back: {type: record, layer: back, every: sample}}
    """
    project.write(model, x=X).run()
    np.testing.assert_array_equal(project.array("back")[..., 0], np.eye(2)[X.argmax(1)])


def test_a_rule_without_a_delivery_sees_the_present_step(project):
    model = """
    layers:
      a: {type: input, shape: [2], source: x.npy}
      b: {type: input, shape: [2], source: x.npy}
    connections:
      w: {type: dense, pre: b, post: a, channel: none, weights: 0, learn: {type: hebbian, rate: 1}}
    """
    project.write(model, x=X).run()
    np.testing.assert_array_equal(project.array("w.weights"), X.T @ X)


def test_a_gap_junction_takes_the_present_potential(project):
    cells = {"type": "conductance_lif", "shape": [2]}
    layers = {"x": {"type": "input", "shape": [2], "source": "x.npy"}, "b": cells, "a": cells}
    connections = {
        "drive": {"type": "identity", "pre": "x", "post": "b", "scale": 0.1},
        "gap": {"type": "identity", "pre": "b", "post": "a", "channel": "gap"},
    }
    found = []
    for order in (layers, dict(sorted(layers.items()))):
        probes = {"v": {"type": "record", "layer": "a", "variable": "v"}}
        project.write({"layers": order, "connections": connections, "probes": probes}, x=X).run()
        found.append(project.array("v"))
    assert found[0][0, 0, 0] > found[0][0, 0, 1]
    np.testing.assert_array_equal(*found)


def test_accuracy_takes_the_labels_of_whichever_input_has_them(project):
    for path in ("one/0/a.npy", "one/1/a.npy", "other/0/a.npy", "other/0/b.npy"):
        (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / path).write_bytes(as_npy(random_events(0, 5, 100)))
    eye = {"type": "events", "shape": [6, 8, 2], "source": "one", "bin_width": 1000}
    model = {
        "layers": {
            "cue": {"type": "input", "shape": [2], "source": "cue.npy"},
            "eye": eye,
            "score": {"type": "linear", "shape": [2]},
        },
        "connections": {"tell": {"type": "identity", "pre": "cue", "post": "score"}},
        "probes": {"right": {"type": "accuracy", "layer": "score"}},
    }
    assert "2 of 2 correct" in project.write(model, cue=np.eye(2)).run().stdout
    model["layers"]["second"] = eye | {"source": "other"}
    assert "differ in their labels" in project.write(model).refusal()
