import itertools

import numpy as np
import pytest
from conftest import Project, call
from nir_graphs import load, simulate

NORMAL = {"type": "normal", "std": 0.6}
FLAT, IMAGE = [6], [6, 8, 2]


def model(shape, layers, connections, dt=0.5, **keys):
    """Its last layer is recorded."""
    source = {"type": "input", "shape": shape, "source": "x.npy", "sequence": True, "features": "first", **keys}
    layers = {name: own | {"restart_on": "x"} for name, own in ({"x": source} | layers).items()}
    record = {"type": "record", "layer": list(layers)[-1], "sequence": True, "features": "first"}
    return {"simulation": {"dt": dt, "batch": 2}, "layers": layers, "connections": connections, "probes": {"y": record}}


def layer(kind, shape=FLAT, **keys):
    return {"type": kind, "shape": shape, **keys}


def link(kind, pre, post, **keys):
    return {"type": kind, "pre": pre, "post": post, **keys}


def one_layer(kind, **keys):
    return model(FLAT, {"a": layer(kind, **keys)}, {"c": link("dense", "x", "a", weights=NORMAL, bias=0.8)})


def one_link(kind, shape, post, **keys):
    return model(shape, {"a": layer("linear", post)}, {"c": link(kind, "x", "a", **keys)})


MODELS = {
    "lif": one_layer("lif", tau=2, threshold="each.npy", reset="subtract"),
    "lif_at_rest": one_layer("lif", tau=2, rest=-0.5, threshold=0.1, reset=-0.7, decay="exact"),
    "current_lif": one_layer("current_lif", tau=2, tau_synapse="each.npy", bias=0.2),
    "integrator": one_layer("integrator"),
    "leaky_integrator": one_layer("leaky_integrator", tau=3),
    "jumping_integrator": one_layer("leaky_integrator", tau="each.npy", drive="jump"),
    "general_if": one_layer("general_lif", threshold=1, after_spike="subtract", spikes="many", floor=-1),
    "general_cuba": one_layer("general_lif", tau=2, tau_synapse=1, gain=3, method="euler_lagging"),
    "conv1d": one_link("conv", [9, 2], [5, 4], kernel=3, stride=2, weights=NORMAL, groups=2),
    "oblong": one_link("conv", IMAGE, [6, 4, 4], kernel=[1, 3], padding=[0, 1], weights=NORMAL, bias=NORMAL, groups=2),
    "even_kernel": one_link("conv", IMAGE, [6, 8, 3], kernel=[2, 4], weights=NORMAL, weighting=2),
    "pool": one_link("pool", IMAGE, [3, 4, 2], mode="sum", kernel=3, padding=1, channel="inhibitory"),
    "average": one_link("pool", IMAGE, [3, 4, 2], mode="average", kernel=3, padding=1, include_border=True),
    "sparse": one_link("sparse", IMAGE, [5], probability=0.3, weights=NORMAL, delay=1),
    "diagonal": one_link("sparse", [2, 2], [2, 2], synapses="diagonal.npy"),
    "weight_sets": one_link("dense", IMAGE, [5], delay=[0, 2], weights=NORMAL, bias=NORMAL, channel="inhibitory"),
    "one_step_of_leak": one_layer("lif", tau=0.5),
    "exact_at_rest": one_layer("lif", tau=2, rest=-0.5, threshold=0.1, decay="exact"),
    "gain": one_layer("general_lif", tau=2, gain=3, threshold=1),
    "no_leak": one_layer("general_lif", gain=0.7, threshold=1),
    "cuba": one_layer("general_lif", tau=2, tau_synapse=1, gain=3, threshold=1),
    "jumping_current": one_layer("current_lif", tau=2, tau_synapse=1),
    "thresholds": one_layer("lif", tau=2, threshold="each.npy"),
    "slow_and_fast": one_layer("lif", tau="each.npy"),
    "inhibits_itself": model(
        FLAT,
        {"a": layer("general_lif", tau=2, gain=3, threshold=1)},
        {"xa": link("dense", "x", "a", weights=NORMAL, bias=1), "aa": link("identity", "a", "a", scale=-2)},
    ),
    "recurrent": model(
        FLAT,
        {"a": layer("current_lif", tau=2, tau_synapse=1), "b": layer("lif", tau=1, threshold=0.5)},
        {
            "xa": link("dense", "x", "a", weights=NORMAL, bias=0.5),
            "aa": link("dense", "a", "a", weights=NORMAL),
            "ab": link("dense", "a", "b", weights=NORMAL, bias=0.5),
            "ba": link("dense", "b", "a", weights=NORMAL),
        },
    ),
    "relays": model(
        FLAT,
        {"a": layer("linear"), "b": layer("lif", tau=1), "z": layer("current_lif", tau=2, tau_synapse=1)},
        {
            "xa": link("identity", "x", "a", scale=2),
            "forward": link("dense", "a", "b", weights=NORMAL),
            "xb": link("identity", "x", "b"),
            "ab": link("identity", "a", "b", scale=0.3),
            "bz": link("identity", "b", "z", scale=3),
        },
        scale=1.5,
    ),
    "classifier": model(
        IMAGE,
        {
            "a": layer("lif", [6, 8, 3], tau=1),
            "b": layer("linear", [3, 4, 3]),
            "c": layer("general_lif", [3, 4, 3], threshold=1),
            "z": layer("lif", [5], tau=1, threshold=0.5),
        },
        {
            "xa": link("conv", "x", "a", kernel=3, weights=NORMAL, bias=0.2),
            "ab": link("pool", "a", "b", mode="sum", kernel=3, padding=1, weighting=0.31),
            "bc": link("identity", "b", "c"),
            "ac": link("pool", "a", "c", mode="average", weighting=0.43),
            "cz": link("dense", "c", "z", weights=NORMAL, bias=0.5),
        },
        scale=0.5,
    ),
    "batch_norm": model(
        FLAT,
        {"a": layer("linear"), "b": layer("linear")},
        {"c": link("dense", "x", "a", weights=NORMAL), "d": link("batch_norm", "a", "b", mean="each.npy")},
    ),
    "loops": model(
        FLAT,
        {"a": layer("lif", tau=1, phase=5), "b": layer("lif", tau=1, phase=2), "z": layer("integrator", phase=0)},
        {
            "xa": link("dense", "x", "a", weights=NORMAL, bias=1),
            "xb": link("identity", "x", "b", scale=2),
            "ab": link("dense", "a", "b", weights=NORMAL, bias=0.4),
            "ba": link("clone", "b", "a", of="ab"),
            "aa": link("identity", "a", "a", scale=0.5, delay=2, channel="inhibitory"),
            "az": link("identity", "a", "z"),
        },
    ),
}


def write(project, params):
    shape = params["layers"]["x"]["shape"]
    x = np.random.default_rng(1).normal(0.4, size=(3, 14, shape[-1], *shape[:-1]))
    diagonal = [[0, 0, 2, 1], [1, 1, -1, 0], [2, 2, 3, 2]]
    return project.write(params, x=x, each=np.linspace(0.7, 1.4, 6), diagonal=diagonal)


def export(project, *extra):
    result = call("convert", project.model, project.folder / "net.nir", *extra)
    assert result.returncode == 0, result.stderr
    return project.folder / "net.nir"


@pytest.mark.parametrize("name", MODELS)
def test_a_round_trip_keeps_the_results(project, name):
    write(project, MODELS[name]).run()
    wanted = project.array("y")
    assert wanted.std() > 0.1
    again = Project(project.folder / "again")
    result = call("convert", export(project), again.model, "--input", project.folder / "x.npy")
    assert result.returncode == 0, result.stderr
    again.run()
    np.testing.assert_allclose(again.array("output"), wanted, atol=1e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["current_lif", "integrator", "conv1d", "oblong", "even_kernel", "pool", "diagonal"])
def test_the_file_means_the_same_without_its_metadata(project, name):
    write(project, MODELS[name]).run()
    top = load(export(project))
    top["edges"] = [tuple(edge) for edge in top["edges"]]
    order = ["x"]
    while order[-1] != "output":
        order.append(dict(top["edges"])[order[-1]])
    found, _ = simulate(top, order, {"x": np.load(project.folder / "x.npy")}, 1e-4)
    np.testing.assert_allclose(project.array("y"), found["output"], atol=2e-6 * np.abs(found["output"]).max())


@pytest.mark.parametrize("name", MODELS)
def test_the_nir_package_reads_it(project, name):
    nir = pytest.importorskip("nir")
    read = nir.read(export(write(project, MODELS[name])))
    shape = list(MODELS[name]["layers"].values())[-1]["shape"]
    assert read.output_type["output"].tolist() == [shape[-1], *shape[:-1]]


# The models that both libraries can express.
PORTABLE = [
    "one_step_of_leak",
    "exact_at_rest",
    "gain",
    "thresholds",
    "no_leak",
    "cuba",
    "jumping_current",
    "inhibits_itself",
    "recurrent",
    "relays",
    "classifier",
]


@pytest.mark.parametrize("name", PORTABLE)
def test_the_file_has_only_what_snntorch_and_spikingjelly_take(project, name):
    for own in load(export(write(project, MODELS[name])))["nodes"].values():
        assert own["type"] in (
            "Input",
            "Output",
            "Linear",
            "Affine",
            "Conv2d",
            "AvgPool2d",
            "Flatten",
            "LIF",
            "CubaLIF",
        )
        if own["type"] == "Flatten":
            assert (own["start_dim"], own["end_dim"]) == (-len(own["input_type"]), -1)
        if own["type"].endswith("LIF"):
            steps = own.get("tau", own.get("tau_mem")) / 1e-4
            assert steps.min() > 1
            assert not own["v_leak"].any()
            assert np.ptp(own["v_threshold"]) == 0
            if own["type"] == "CubaLIF" or (own["r"] != 1).any():
                np.testing.assert_allclose(own["r"], steps, rtol=1e-9)
            if own["type"] == "CubaLIF":
                np.testing.assert_allclose(own["w_in"], own["tau_syn"] / 1e-4, rtol=1e-9)


@pytest.mark.parametrize(
    ("library", "name"),
    [*itertools.product(["snntorch", "spikingjelly"], PORTABLE), ("snntorch", "slow_and_fast")],
)
def test_it_gives_the_same_spikes_in_the_library(project, library, name):
    torch, nir = pytest.importorskip("torch"), pytest.importorskip("nir")
    part = {"snntorch": "import_nir", "spikingjelly": "activation_based.nir_exchange"}[library]
    importer = pytest.importorskip(f"{library}.{part}")
    write(project, MODELS[name]).run()
    network, state, frames = importer.import_from_nir(nir.read(export(project))), None, []
    for frame in torch.tensor(np.load(project.folder / "x.npy")).float().unbind(1):
        spikes, state = network(frame, state)
        frames.append(spikes.detach().numpy())
    np.testing.assert_array_equal(np.stack(frames, 1), project.array("y"))


@pytest.mark.parametrize(("fires", "spikes"), [("at", 1), ("above", 0)])
def test_a_tie_is_decided_alike_at_and_above_the_threshold(project, fires, spikes):
    cells = {"type": "general_lif", "shape": [2], "tau": 1, "threshold": 1, "fires": fires}
    model = {
        "layers": {"x": {"type": "input", "shape": [2], "source": "x.npy"}, "cells": cells},
        "connections": {"relay": {"type": "identity", "pre": "x", "post": "cells"}},
    }
    file = export(project.write(model, x=np.ones((1, 2))))
    threshold = load(file)["nodes"]["cells"]["v_threshold"].astype(np.float32)
    assert (threshold < 1).tolist() == (threshold <= 1).tolist() == [spikes] * 2
    assert call("convert", file, project.folder / "back.yaml").returncode == 0
    assert "threshold: 1\n" in (project.folder / "back.yaml").read_text()


def test_another_step_and_the_note_on_what_libraries_lack(project):
    write(project, MODELS["general_if"])
    result = call("convert", project.model, project.folder / "net.nir", "--dt", 1)
    assert "may refuse IF 'a' or give other spikes, for its floor minus_threshold and reset subtract" in result.stdout
    top = load(project.folder / "net.nir")
    assert top["metadata"]["gsyn_dt"] == "1"
    assert top["nodes"]["a"]["r"].tolist() == [1] * 6


def test_all_that_stands_in_the_way_is_listed(project):
    project.write(
        """simulation: {steps: 1}
layers:
  noise: {type: poisson, shape: [4, 4, 1]}
  a: {type: lif, shape: [2, 2, 1], tau: 2, refractory: 1}
  b: {type: lif, shape: [2, 2, 1], tau: 2, start: 0.5, border: wrap}
  c: {type: linear, shape: [2, 2, 1], every: 2}
connections:
  most: {type: pool, pre: noise, post: a}
  uneven: {type: conv, pre: noise, post: a, kernel: 3, weights: 1}
  ring: {type: conv, pre: b, post: b, kernel: 3, weights: 1}
  plastic: {type: conv, pre: a, post: b, kernel: 1, weights: 1, learn: {type: hebbian, rate: 1}}
  unreliable: {type: conv, pre: a, post: b, kernel: 1, weights: 1, release: 0.5}
  back: {type: transpose, of: uneven, pre: a, post: noise}
  shaped: {type: dense, pre: a, post: b, weights: 1}
"""
    )
    result = call("convert", project.model, project.folder / "net.nir")
    assert result.returncode == 2
    causes = ["input layer", "poisson", "refractory", "start", "every", "max pooling", "padding", "border", "learning"]
    lines = result.stderr.splitlines()
    for line, cause in zip(lines, [*causes, "release", "transpose", "flat layer"], strict=True):
        assert cause in line
    assert lines[2].startswith(f"{project.model}:4:3: layer 'a': ")
    assert not (project.folder / "net.nir").exists()


def test_an_existing_file_is_kept(project):
    (project.folder / "net.nir").write_text("mine")
    assert call("convert", write(project, MODELS["lif"]).model, project.folder / "net.nir").returncode == 2
    assert (project.folder / "net.nir").read_text() == "mine"
