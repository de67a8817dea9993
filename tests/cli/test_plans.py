"""Every network of the benchmarks' suite stays on the fast way, and `gsyn check` explains the layers that do not."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import GSYN, ROOT, call
from pv_files import encode_activity

sys.path.insert(0, str(ROOT / "benchmarks"))
import networks
import sparse_coding

PLANNER = Path(GSYN).with_name("plan_for_card")
CARDS = {"H100": (132, 227), "A100": (108, 163), "RTX 4090": (128, 99)}
# The layers that cannot take a whole window, with the most steps that they can.
SHORTER = {
    "feedback in one layer": {"conv3": 1, "pool3": 1},
    "delayed feedback": {"conv3": 8, "pool3": 8},
    "STDP in one layer": {"conv3": 1, "pool3": 1},
    "sew_resnet18_images": {"frames": 4, "stem": 4},
    "vgg11": {"frames": 4, "conv1_1": 4, "pool1": 4},
    "resnet19": {"frames": 6, "stem": 6},
}
# The layers that hold currents, which are floats.
CURRENTS = {"ms_resnet18": {"stem", *(f"l{level}{block}" for level in range(1, 5) for block in "ab")}}
# The convolutions that no update can take: one that enters a loop, a still image's, and a layer's second.
APART = {
    "feedback in one layer": {"to_conv3"},
    "delayed feedback": {"to_conv3"},
    "sew_resnet18_images": {"to_stem"},
    "vgg11": {"to_conv1_1"},
    "resnet19": {"to_stem", "to_b4_2", "to_b7_2"},
    "ms_resnet18": {f"to_l{level}a" for level in range(1, 5)},
}


def planned(model, *card):
    return subprocess.run([PLANNER, model, *map(str, card)], capture_output=True, text=True, check=True).stdout


def table(text, heading):
    lines = text[text.index(f"\n{heading}") :].split("\n\n")[0].splitlines()[1:]
    names = re.split(r"  +", lines[0])
    return [dict(zip(names, re.split(r"  +", line), strict=False)) for line in lines[1:]]


def remarks(text):
    found = {}
    for line in text.partition("fastest way:\n")[2].split("\n\n")[0].splitlines():
        layer, _, remark = line.partition(": ")
        found[layer] = f"{found.get(layer, '')} {remark}".strip()
    return found


@pytest.fixture(scope="module", params=networks.suite())
def network(request, tmp_path_factory):
    net = networks.suite()[request.param]
    # One batch of samples, shown again and again, keeps the files small.
    steps, net.steps = net.steps, 1
    folder = tmp_path_factory.mktemp("network")
    net.write(folder)
    net.steps, net.arrays = steps, {}
    return request.param, net, net.write(folder)


def assert_fast(name, net, text, fusing, fewest_neurons=0, fewest_features=0):
    """Smaller layers than that do not gain from fusion with the `fusing` types of connection."""
    rows = table(text, "stage")
    kernels = {part: row for row in rows for part in row["work (+ joins what is fused)"].split(" + ")}
    paces = {layer: int(kernels[layer]["steps at a time"]) for layer in net.layers}
    window = max(paces.values())
    assert window >= 25
    # A convolution that no update takes keeps its result as floats, of which a whole window may not fit.
    transposes = [c for c, keys in net.connections.items() if keys["type"] in {"conv_transpose"} - fusing]
    unfused = [net.connections[c] for c in [*APART.get(name, []), *transposes]]
    second = {keys["post"] for keys in unfused if keys["pre"] != "frames"}
    # Currents do so too, and the layers between them share their stage.
    stages = {kernels[layer]["stage"] for layer in CURRENTS.get(name, [])}
    between = {layer for layer in net.layers if kernels[layer]["stage"] in stages}
    assert all(paces[layer] >= min(SHORTER.get(name, {}).get(layer, 8), 8) for layer in second - between)
    assert all(paces[layer] >= 4 for layer in between)
    shorter = {layer: pace for layer, pace in paces.items() if pace < window and layer not in second | between}
    assert shorter == {layer: pace for layer, pace in SHORTER.get(name, {}).items() if layer not in second}

    def is_large(layer):
        return net.batch * math.prod(net.shape(layer)) >= fewest_neurons and net.shape(layer)[-1] >= fewest_features

    convolutions = {c: keys["post"] for c, keys in net.connections.items() if keys["type"] in fusing}
    apart = {c for c, post in convolutions.items() if kernels[c] is not kernels[post] and is_large(post)}
    assert apart <= APART.get(name, set())
    stored = {row["layer"]: row["stored as"] for row in table(text, "layer")}
    real = {"frames"} if {"hold", "spikes"} & set(net.layers["frames"]) else set()
    as_floats = {layer for layer, form in stored.items() if "floats" in form and len(net.shape(layer)) > 1}
    assert as_floats <= real | {"mean"} | CURRENTS.get(name, set())


def test_the_suite_is_fast_on_the_cpu(network):
    name, net, model = network
    result = call("check", model, "--device", "cpu", "--route", "events")
    assert result.returncode == 0, result.stderr
    assert_fast(name, net, result.stdout, {"conv", "slice"}, fewest_features=8)


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to plan for")
@pytest.mark.parametrize("card", CARDS)
def test_the_suite_is_fast_on_each_card(network, card):
    name, net, model = network
    assert_fast(name, net, planned(model, *CARDS[card]), {"conv", "conv_transpose", "slice"}, fewest_neurons=1_000_000)


# Each takes its convolution into its kernel. The bytes are those that it may keep on the stack in place of registers.
FUSED_NEURONS = {
    "lif": ({"tau": 2}, 48),
    "general_lif": ({"tau": 2, "threshold": 1}, 48),
    "current_lif": ({"tau": 5, "tau_synapse": 2, "refractory": 2}, 96),
    "adaptive_lif": ({"tau": 5}, 48),
    "receptor_lif": ({"tau": 5}, 48),
    "alpha_lif": ({"tau": 5}, 96),
    "nmda_lif": ({}, 96),
    "conductance_lif": ({}, 96),
    "izhikevich": ({}, 48),
    "adex": ({}, 48),
    "hodgkin_huxley": ({}, 96),
    "poisson": ({}, 96),
    "linear": ({}, 16),
    "rate": ({"transfer": "sigmoid", "width": 1}, 16),
    "integrator": ({}, 48),
    "leaky_integrator": ({"tau": 2}, 16),
    "lca": ({"tau": 9, "threshold": 1}, 16),
}


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to compile")
@pytest.mark.parametrize(
    ("kind", "architecture"),
    [*((kind, 90) for kind in FUSED_NEURONS), ("lif", 80), ("adex", 80)],
)
def test_each_built_in_neuron_compiles_with_few_spills(project, kind, architecture):
    keys, most_bytes = FUSED_NEURONS[kind]
    net = networks.Network(16, 64, {"type": kind, **keys}, 1, 0.1)
    net.dense("reader", net.conv("cells", net.poisson([64, 64, 32], 0.1), 128), 8, {"type": "linear"})
    net.link("conv", "frames", "cells", "to_cells", kernel=3, weights=0.01)
    model = project.write(net.model()).model
    text = planned(model, 132, 227, architecture)
    assert "to_cells + cells" in text
    assert "compiled gsyn::cuda::tile_kernel" in text
    assert "serialized" not in text
    assert max(int(size) for size in re.findall(r"(\d+) bytes stack frame", text)) <= most_bytes


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to compile")
@pytest.mark.parametrize("card", [(148, 227, 100), (170, 99, 120)], ids=["B200", "RTX 5090"])
@pytest.mark.parametrize(("model", "kernel"), [("odd", "tile_kernel"), ("recurrent", "recurrent::recurrent_kernel")])
def test_the_kernels_compile_for_blackwell(model, kernel, card):
    assert f"compiled gsyn::cuda::{kernel}" in planned(ROOT / "benchmarks" / "workloads" / f"{model}.yaml", *card)


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to plan")
@pytest.mark.parametrize("name", [name for name in sparse_coding.SHAPES if name != "patches"])
def test_every_sparse_code_takes_its_errors_within_its_update(tmp_path, name):
    model = sparse_coding.SHAPES[name].write(tmp_path)
    projections = {
        c: keys["post"] for c, keys in json.loads(model.read_text())["connections"].items() if "kernel" in keys
    }
    for card in CARDS.values():
        kernels = [row["work (+ joins what is fused)"].split(" + ") for row in table(planned(model, *card), "stage")]
        assert all(any({c, code} <= set(parts) for parts in kernels) for c, code in projections.items())


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to compile")
@pytest.mark.parametrize(
    ("name", "architecture", "kernels"),
    [
        ("lca16", 90, ["loop_kernel"]),
        ("lca256", 90, ["loop_kernel"]),
        ("lca256", 80, ["loop_kernel"]),
        ("second_layer", 90, ["project_kernel", "reconstruct_kernel"]),
    ],
)
def test_a_coding_step_compiles_with_few_spills(tmp_path, name, architecture, kernels):
    text = planned(sparse_coding.SHAPES[name].write(tmp_path), 132, 227, architecture)
    assert all(f"compiled gsyn::cuda::{kernel}" in text for kernel in kernels)
    assert max(int(size) for size in re.findall(r"(\d+) bytes stack frame", text)) <= 64
    assert "serialized" not in text


@pytest.mark.skipif(not PLANNER.exists(), reason="this build has no GPU kernels to compile")
def test_norms_and_a_controller_take_one_kernel_at_each_end_of_a_step(tmp_path):
    more, old, new = sparse_coding.VARIANTS["probes"]
    params = (ROOT / "benchmarks" / "workloads" / "lca.params").read_text(encoding="utf-8")
    (tmp_path / "images.pvp").write_bytes(encode_activity([0], np.zeros((1, 32, 32, 3))))
    params = params.replace(old, new).replace("images.pvp", str(tmp_path / "images.pvp")) + more
    (tmp_path / "model.params").write_text(params, encoding="utf-8")
    text = planned(tmp_path / "model.params", 132, 227, 90)
    head, tail = (set(parts.split(" + ")) for parts in re.findall(r"one kernel for (.*)", text))
    assert head >= {"Scale.energy", "Scale"}
    assert tail >= {"Fit.total", "Fit", "Cost.total", "Cost", "Energy.Fit", "Energy.Cost", "Energy"}
    # The third does both between two steps.
    assert text.count("compiled gsyn::cuda::chain_kernel") == 3


def explained(project, change, *options):
    net = networks.Network(2, 64, networks.LIF, 1, 0.1)
    net.conv("last", net.pool("pool", net.conv("cells", net.conv("first", net.poisson([8, 8, 2], 0.1), 8), 8)), 8)
    change(net)
    result = call("check", project.write(net.model()).model, "--device", "cpu", *options)
    assert result.returncode == 0, result.stderr
    return remarks(result.stdout)


def with_awkward_groups(net):
    net.conv("depthwise", net.conv("wide", "first", 131), 131, groups=131)


def with_unlike_parts(net):
    net.conv("reader", net.join("both", "pool", net.pool("mean", "first", "average")), 8)


def with_five_terms(net):
    net.conv("reader", net.total("sum", "first", "first"), 8)
    for i in range(3):
        net.link("identity", "first", "sum", f"more{i}")


@pytest.mark.parametrize(
    ("change", "layer", "words"),
    [
        (
            lambda net: net.link("conv", "cells", "cells", "back", kernel=3, weights=0.1),
            "cells",
            "'back' closes a loop with a lag of 1",
        ),
        (
            lambda net: net.link("identity", "cells", "cells", "back", delay=4),
            "cells",
            "5 steps at a time, as 'back' closes",
        ),
        (
            lambda net: net.connections["to_cells"].update(learn={"type": "hebbian", "rate": 1}),
            "cells",
            "'to_cells' learns",
        ),
        (lambda net: net.layers["cells"].update(every=2), "cells", "does not update on every step"),
        (
            lambda net: net.connections["to_cells"].update(route="reference"),
            "cells",
            "the route reference was asked for",
        ),
        (
            lambda net: net.connections["to_pool"].update(mode="average", kernel=3, padding=1),
            "last",
            "include_border: true",
        ),
        (lambda net: net.layers["first"].update(border=0.5), "cells", "border is a number"),
        (with_awkward_groups, "depthwise", "its groups suit no kernel on bits"),
        (lambda net: net.connections["to_cells"].update(groups=8, kernel=5, padding=2), "cells", "its groups suit no"),
        (with_unlike_parts, "reader", "a spike counts the same in each"),
        (lambda net: net.connections["to_cells"].update(type="local"), "cells", "this local connection"),
        (with_five_terms, "sum", "more than 4 connections"),
    ],
)
def test_check_names_what_slows_a_layer_and_no_other(project, change, layer, words):
    found = explained(project, change)
    assert found.keys() == {layer}
    assert words in found[layer]


def test_narrow_groups_that_learn_read_floats(project):
    found = explained(
        project, lambda net: net.connections["to_cells"].update(groups=8, learn={"type": "hebbian", "rate": 1})
    )
    assert "its groups suit no kernel on bits" in found["cells"]


def test_check_has_no_remarks_on_a_fast_model(project):
    assert explained(project, lambda net: None) == {}
    average = {"mode": "average", "kernel": 3, "padding": 1, "include_border": True}
    assert explained(project, lambda net: net.connections["to_pool"].update(average)) == {}


def test_check_names_the_floats_and_the_probes_that_shorten_a_block(project):
    net = networks.gesture(16)
    net.layers["pool1"]["border"] = 0.5
    model = net.model() | {"probes": {"v": {"type": "record", "layer": "conv4", "variable": "v", "every": 5}}}
    found = remarks(call("check", project.write(model).model, "--device", "cpu").stdout)
    assert "floats for each step: the activity of 'pool1'" in found["conv2"]
    assert "'v' ends its blocks every 5 steps" in found["conv4"]


def test_what_enters_a_loop_is_delivered_for_a_whole_window(project):
    net = networks.Network(2, 64, networks.LIF, 1, 0.1)
    net.dense("second", net.dense("first", net.poisson([40], 0.1), 30), 30)
    for layer in ("first", "second"):
        net.link("dense", layer, layer, f"back_{layer}", weights=0.01)
    text = call("check", project.write(net.model()).model, "--device", "cpu").stdout
    paces = {row["work (+ joins what is fused)"]: row["steps at a time"] for row in table(text, "stage")}
    assert [paces[name] for name in ("to_first", "back_first", "to_second", "back_second")] == ["32", "1", "32", "1"]


def test_rare_probes_and_unconnected_inputs_shorten_no_block(project):
    net = networks.gesture(1)
    net.add("clock", {"type": "input", "source": "clock.npy", "hold": 2}, [1], (0, 1))
    model = net.model() | {"probes": {"rates": {"type": "rates", "layer": "conv1", "every": 2}}}
    text = call("check", project.write(model, clock=[[0.5], [2.0]]).model, "--device", "cpu").stdout
    paces = {row["work (+ joins what is fused)"]: row["steps at a time"] for row in table(text, "stage")}
    assert paces.pop("clock") == "2"
    assert set(paces.values()) == {"32"}


def test_layers_share_the_memory_of_their_blocks(project):
    def bytes_of(depth):
        layers = {f"l{i}": {"type": "linear", "shape": [32, 32, 16]} for i in range(depth)}
        layers["l0"] = {"type": "integrator", "shape": [32, 32, 16]}
        connections = {f"c{i}": {"type": "identity", "pre": f"l{i - 1}", "post": f"l{i}"} for i in range(1, depth)}
        model = {"simulation": {"steps": 64}, "layers": layers, "connections": connections}
        return int(
            re.search(r"memory: (\d+) bytes", call("check", project.write(model).model, "--device", "cpu").stdout)[1]
        )

    assert bytes_of(40) < 1.01 * bytes_of(4)
