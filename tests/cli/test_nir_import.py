import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import ROOT, call
from nir_graphs import chain, graph, node, save, simulate

DT = 0.001
PLAIN = ["--from", "nir", "--dt", DT]
PUBLISHED = ROOT.parent / "shared" / "nir"
published = pytest.mark.skipif(not PUBLISHED.exists(), reason="NIR's own sample files are not beside the checkout")
draw = np.random.default_rng(5)


def normal(*shape):
    return draw.normal(size=shape).astype(np.float32)


def between(low, high, *shape):
    return draw.uniform(low, high, shape).astype(np.float32)


def flags(rules):
    return [part for name, answer in rules.items() for part in (f"--{name}", answer)]


def attempt(project, source, *extra):
    return call("convert", source, project.model, *extra)


def convert(project, source, *extra):
    result = attempt(project, source, *extra)
    assert result.returncode == 0, result.stderr
    return result


def imported(project, top, x, *extra, run=()):
    np.save(project.folder / "x.npy", x)
    convert(project, save(project.folder / "net.nir", top), *PLAIN, "--input", project.folder / "x.npy", *extra)
    project.run(*run)
    return project.array("output")


def expect_as_simulated(project, top, order=None, run=(), **rules):
    """On the first input that keeps every potential clear of its threshold."""
    for seed in range(50):
        x = np.random.default_rng(seed).normal(0.3, size=(3, 12, *top["nodes"]["input"]["shape"])).astype(np.float32)
        wanted, margin = simulate(top, order or list(top["nodes"]), {"input": x}, DT, **rules)
        if margin > 1e-4:
            break
    found = imported(project, top, x, *flags(rules), run=run)
    assert found.shape == wanted["output"].shape
    assert wanted["output"].std() > 0.01
    np.testing.assert_allclose(found, wanted["output"], atol=2e-6 * np.abs(wanted["output"]).max())


def neuron(kind, *shape, **changes):
    fields = {"r": between(2, 4, *shape) / (DT if kind in ("I", "IF") else 1)}
    if "L" in kind:
        fields |= {
            "tau_mem" if "Cuba" in kind else "tau": between(2 * DT, 5 * DT, *shape),
            "v_leak": normal(*shape) / 4,
        }
    if "Cuba" in kind:
        fields |= {"tau_syn": between(2 * DT, 4 * DT, *shape), "w_in": between(1, 2, *shape)}
    if kind.endswith("F"):
        fields |= {"v_threshold": between(0.5, 1, *shape), "v_reset": between(-0.2, 0.2, *shape)}
    return node(kind, **(fields | changes))


def conv(*shape, **settings):
    usual = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": normal(shape[0])}
    return node(f"Conv{len(shape) - 2}d", weight=normal(*shape), **(usual | settings))


def affine(rows, columns):
    return node("Affine", weight=normal(rows, columns) / 2, bias=normal(rows) / 2)


def flatten(first=0, last=-1):
    return node("Flatten", start_dim=first, end_dim=last)


CHAINS = {
    "linear": ([5], [node("Linear", weight=normal(3, 5).astype(np.float64))], [3]),
    "affine_twice": ([5], [affine(4, 5), affine(3, 4)], [3]),
    "matrix_on_rows": ([2, 5], [affine(3, 5)], [2, 3]),
    "stacked_matrices": ([2, 5], [node("Affine", weight=normal(2, 3, 5), bias=normal(2, 3))], [2, 3]),
    "scale": ([2, 3, 4], [node("Scale", scale=normal(2, 3, 4)), node("Scale", scale=-1.5)], [2, 3, 4]),
    "conv1d": ([2, 9], [conv(3, 2, 3, stride=2, padding=1, dilation=2)], [3, 4]),
    "conv2d": ([4, 7, 9], [conv(6, 2, 3, 2, stride=[1, 2], padding=[1, 0], dilation=[2, 1], groups=2)], [6, 5, 4]),
    "same_and_valid": ([1, 5, 6], [conv(2, 1, 2, 4, padding="same"), conv(3, 2, 3, 3, padding="valid")], [3, 3, 4]),
    "conv_that_grows": ([2, 3, 4], [conv(3, 2, 2, 2, padding=[2, 1])], [3, 6, 5]),
    "sum_pool": ([2, 7, 6], [node("SumPool2d", kernel_size=[3, 2], stride=[2, 2], padding=[1, 0])], [2, 4, 3]),
    "average_pool": ([2, 5, 7], [node("AvgPool2d", kernel_size=3, stride=2, padding=1)], [2, 3, 4]),
    "flatten_to_matrix": ([2, 3, 4], [flatten(), affine(3, 24)], [3]),
    "flatten_to_output": ([2, 3, 4], [conv(3, 2, 1, 1), flatten()], [36]),
    "flatten_to_neurons": ([2, 3, 4], [conv(3, 2, 1, 1), flatten(), neuron("LI", 36)], [36]),
    "flatten_to_conv1d": ([2, 3, 4], [conv(3, 2, 1, 1), flatten(1), conv(2, 3, 5)], [2, 8]),
    "flatten_the_front": ([2, 3, 4], [flatten(0, 1), conv(2, 6, 3)], [2, 2]),
    "five_axes": ([2, 3, 2, 2, 3], [neuron("LI", 2, 3, 2, 2, 3)], [2, 3, 2, 2, 3]),
    "delay_after_a_bias": ([4], [affine(3, 4), node("Delay", delay=np.full(3, 2 * DT, np.float32))], [3]),
    "delay_before_a_bias": ([4], [node("Delay", delay=np.full(4, 3 * DT)), affine(3, 4)], [3]),
    "delays": ([2, 3], [node("Delay", delay=np.arange(6).reshape(2, 3) * DT)], [2, 3]),
    "threshold": ([2, 3], [node("Threshold", threshold=normal(2, 3))], [2, 3]),
    "parameters_by_channel": ([2, 3, 4], [neuron("LIF", 2, 1, 1)], [2, 3, 4]),
    "scalar_parameters": ([2, 6, 8], [conv(8, 2, 3, 3), neuron("LIF")], [8, 4, 6]),
    **{kind: ([2, 3, 2], [neuron(kind, 2, 3, 2)], [2, 3, 2]) for kind in ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF")},
}


@pytest.mark.parametrize("name", CHAINS)
def test_each_primitive(on_each_device, name):
    shape, nodes, out = CHAINS[name]
    # Two rounds, the second short: nothing may carry over.
    expect_as_simulated(on_each_device, chain(shape, *nodes, out=out), run=["--set", "simulation.batch=2"])


RULES = [
    ("LIF", {"reset": "subtract", "method": "exact"}),
    ("LIF", {"reset": "subtract_next", "start": "rest"}),
    ("IF", {"reset": "subtract", "spikes": "many", "floor": "minus_threshold"}),
    ("IF", {"reset": "subtract_next", "spikes": "many"}),
    ("CubaLIF", {"reset": "subtract_next", "method": "euler_lagging"}),
    ("CubaLIF", {"floor": "minus_threshold", "method": "exact"}),
    ("CubaLI", {"method": "exact"}),
    ("IF", {"reset": "set_next", "start": "reset"}),
    ("LIF", {"reset": "set_next"}),
    ("CubaLIF", {"reset": "set_next", "current-step": "one"}),
]


@pytest.mark.parametrize("shape", [(), (8,)], ids=["alike", "by_neuron"])
@pytest.mark.parametrize(("kind", "rules"), RULES, ids=str)
def test_each_assumption_has_a_flag(on_each_device, kind, rules, shape):
    expect_as_simulated(on_each_device, chain([5], affine(8, 5), neuron(kind, *shape), out=[8]), **rules)


@pytest.mark.parametrize(
    ("rules", "spikes"),
    [
        ({}, [0, 1, 1, 0]),
        ({"fires": "at"}, [1, 1, 1, 1]),
        ({"reset": "subtract", "spikes": "many"}, [0, 1, 5, 1]),
        ({"reset": "subtract", "spikes": "many", "fires": "at"}, [1, 1, 5, 1]),
        ({"if-step": "dt"}, [0, 0, 0, 0]),
    ],
    ids=str,
)
def test_a_potential_right_at_the_threshold(on_each_device, rules, spikes):
    top = chain([1], node("IF", r=[1.0], v_threshold=[1.0]), out=[1])
    assert imported(on_each_device, top, [[[1], [1], [5], [1]]], *flags(rules)).ravel().tolist() == spikes


def test_the_assumptions_are_printed_and_an_idle_flag_is_named(project):
    source = save(project.folder / "net.nir", chain([2], neuron("LIF", 2), out=[2]))
    result = convert(project, source, *PLAIN, "--fires", "at", "--if-step", "one")
    for line in ("--dt 0.001", "--method euler (assumed)", "--fires at (given)", "--reset set (assumed)"):
        assert f"\n{line}" in "\n" + result.stdout
    assert "--if-step applies to no node" in result.stderr
    project.run()
    assert project.array("output").shape == (1, 1000, 2)


def looped():
    nodes = {"input": node("Input", shape=[4]), "fc": affine(6, 4), "lif": neuron("LIF", 6), "rec": affine(6, 6)}
    edges = [("input", "fc"), ("fc", "lif"), ("rec", "lif"), ("lif", "rec"), ("lif", "output")]
    return graph(nodes | {"output": node("Output", shape=[6])}, edges)


def test_a_loop_delivers_the_step_before_and_no_bias_at_first(on_each_device):
    expect_as_simulated(on_each_device, looped(), run=["--set", "simulation.batch=2"])


def test_branches_and_loops_through_delays_and_nodes_without_a_state(on_each_device):
    nodes = {
        "input": node("Input", shape=[2, 4, 5]),
        "conv": conv(2, 2, 3, 3, padding=1),
        "sum": node("Scale", scale=0.5),
        "cells": neuron("LI", 2, 4, 5),
        "wait": node("Delay", delay=2 * DT),
        "back": node("Scale", scale=-0.3),
        "flat": flatten(),
        "mix": affine(40, 40),
        "output": node("Output", shape=[40]),
    }
    edges = "input conv, conv sum, input sum, sum cells, conv cells, cells wait, wait back, back sum, cells cells"
    edges += ", cells flat, flat mix, mix output, flat output"
    expect_as_simulated(on_each_device, graph(nodes, map(str.split, edges.split(","))))


def test_nested_graphs_ports_and_names_with_dots(project):
    flat = looped()
    own = flat["nodes"]
    ends = {"in": node("Input", shape=[6]), "out": node("Output", shape=[6])}
    loop = graph(
        ends | {"a.b": own["lif"], "w\\x": own["rec"]},
        [("in", "a.b"), ("a.b", "w\\x"), ("w\\x", "a.b"), ("a.b", "out")],
    )
    two_ports = graph(
        ends | {"spare": node("Output", shape=[6]), "loop": loop}, [("in", "loop"), ("loop", "out"), ("in", "spare")]
    )
    nested = graph(
        {"input": own["input"], "g.fc": own["fc"], "g": two_ports, "output": own["output"]},
        [("g.out", "output"), ("input", "g.fc"), ("g.fc", "g")],
    )
    x = normal(2, 20, 4)
    wanted, margin = simulate(flat, list(own), {"input": x}, DT)
    assert margin > 1e-5
    np.testing.assert_array_equal(imported(project, nested, x), wanted["output"])


def test_several_inputs_and_outputs(project):
    nodes = {name: node("Input", shape=[3]) for name in "ab"} | {
        name: node("Output", shape=[3]) for name in ("both", "one")
    }
    source = save(project.folder / "net.nir", graph(nodes, [("a", "both"), ("b", "both"), ("b", "one")]))
    a, b = normal(2, 4, 3), normal(2, 4, 3)
    project.write("", a=a, b=b).model.unlink()
    assert "NAME=FILE for 'a' or 'b'" in attempt(project, source, "--dt", 1, "--input", project.folder / "a.npy").stderr
    convert(project, source, "--dt", 1, *(f"--input={name}={project.folder / name}.npy" for name in "ba"))
    project.run()
    np.testing.assert_array_equal(project.array("both"), a + b)
    np.testing.assert_array_equal(project.array("one"), b)


def test_an_early_export_with_leading_ones_and_free_metadata(project):
    kernel, matrix = conv(2, 1, 3, 3), affine(3, 12)
    cells = node("LIF", tau=2 * DT, r=2.0, v_leak=0.0, v_threshold=np.full((1, 3), 0.7))
    x = normal(2, 9, 1, 4, 5)
    plain = chain([1, 4, 5], kernel, flatten(), matrix, cells, out=[3])
    wanted = simulate(plain, list(plain["nodes"]), {"input": x}, DT)[0]["output"]
    early = flatten(1) | {"input_type": [1, 2, 2, 3], "metadata": {"who": "me", "flag": True}}
    top = chain([1, 1, 4, 5], kernel, early, matrix | {"weight": matrix["weight"][None]}, cells, out=[1, 3])
    np.testing.assert_array_equal(imported(project, top, x), wanted[:, :, None])


def test_shapes_that_the_nir_package_gets_wrong_are_computed(project):
    kernel = conv(4, 1, 3, 2, groups=2)
    x = normal(1, 2, 2, 5, 6)
    plain = chain([2, 5, 6], kernel, out=[4, 3, 5])
    wanted = simulate(plain, list(plain["nodes"]), {"input": x}, DT)[0]["output"]
    np.testing.assert_allclose(imported(project, chain([1, 5, 6], kernel, out=[4, 3, 4]), x), wanted, atol=1e-5)


def with_edges(*edges):
    top = chain([4], affine(3, 4), out=[3])
    return top | {"edges": [*top["edges"], *edges]}


@pytest.mark.parametrize(
    ("top", "message"),
    [
        (with_edges(("n1", "output")), "the edge 'n1' → 'output': there is no node 'n1'"),
        (with_edges(("n0", "input")), "the edge 'n0' → 'input': an Input takes no edge"),
        (with_edges(("input", "output")), "the edge 'input' → 'output' carries the shape [4], which cannot be added"),
        (with_edges(("n0", "n0")), "the edge 'n0' → 'n0': it carries the shape [3], expected [4]"),
        (chain([4], affine(3, 5), out=[3]), "the edge 'input' → 'n0' carries the shape [4] to a node of type Affine"),
        (chain([4], neuron("LIF", 5), out=[4]), "the edge 'input' → 'n0' carries the shape [4]"),
        (chain([4], affine(3, 4), out=[2]), "the edge 'n0' → 'output' carries the shape [3]"),
        (chain([2, 4, 4], conv(1, 3, 3, 3), out=[1, 2, 2]), "it takes 3 channels"),
        (chain([1, 2, 2], conv(1, 1, 3, 3), out=[1, 1, 1]), "its window is 3 cells wide"),
        (chain([1, 4, 4], conv(1, 1, 3, 3, stride=0), out=[1, 2, 2]), "Conv2d 'n0': stride: found 0"),
        (chain([4], node("MaxPool2d"), out=[4]), "MaxPool2d 'n0': gsyn does not know this type"),
        (chain([4], node("LI", r=1.0, v_leak=0.0), out=[4]), "LI 'n0': tau: this field is missing"),
        (chain([4], neuron("LIF", tau=np.inf), out=[4]), "tau: found inf"),
        (chain([4], neuron("LIF", tau=0.0), out=[4]), "tau: found 0, expected a finite time above 0"),
        (chain([4], neuron("LIF", refractory=2), out=[4]), "does not know the field 'refractory'"),
        (chain([4], affine(3, 4), out=[3]) | {"edges": [("input", "n0")]}, "Output 'output': no edge leads to it"),
        (chain([3], chain([4], out=[4]), out=[3]), "the edge 'input' → 'n0.input' carries the shape [3]"),
        (chain([2, 3], flatten() | {"input_type": [5, 7]}, out=[6]), "its input_type states the shape [5, 7]"),
        (chain([1, 6, 6], conv(1, 1, 3, 3, input_shape=[9, 9]), out=[1, 4, 4]), "input_shape states the shape [9, 9]"),
        (chain([4], node("Delay", delay=-1.0), out=[4]), "delay: found -1"),
        (graph({"input": node("Input", shape=[1])}, []), "found 1 Input and 0 Output"),
        (affine(2, 2), "found a lone 'Affine'"),
    ],
    ids=lambda value: "" if isinstance(value, dict) else value,
)
def test_a_faulty_graph_is_refused_and_nothing_is_written(project, top, message):
    result = attempt(project, save(project.folder / "net.nir", top), "--dt", DT)
    assert result.returncode == 2
    assert result.stderr.startswith(f"{project.folder / 'net.nir'}: ")
    assert message in result.stderr
    assert [path.name for path in project.folder.iterdir()] == ["net.nir"]


def test_faulty_files_and_arguments(project):
    source = save(project.folder / "net.nir", chain([4], affine(3, 4), out=[3]))

    def refusal(*extra, path=source):
        result = attempt(project, path, *extra)
        assert result.returncode == 2
        return result.stderr

    def changed(change):
        path = Path(shutil.copy(source, project.folder / "changed.nir"))
        with h5py.File(path, "r+") as file:
            change(file["node/nodes/n0"])
        return refusal("--dt", 1, path=path)

    assert "gsyn convert" in call("run", source).stderr
    np.save(project.folder / "x.npy", np.zeros((2, 3, 5)))
    assert "expected [samples, steps, 4]" in refusal("--dt", 1, "--input", project.folder / "x.npy")
    (project.folder / "cut.nir").write_bytes(source.read_bytes()[:3000])
    assert "cut off" in refusal("--dt", 1, path=project.folder / "cut.nir")
    assert "2^28 numbers" in changed(lambda own: own.create_dataset("vast", (2**20, 2**20), "f4", chunks=True))
    assert "within the file" in changed(lambda own: own.update({"far": h5py.ExternalLink("cut.nir", "/")}))
    assert "nest more than 64" in changed(lambda own: own.parent.update({"again": own.file["node"]}))
    project.model.write_text("mine")
    assert "exists already" in refusal("--dt", 1)
    assert project.model.read_text() == "mine"


def test_the_report_of_an_imported_model(project):
    def page(*extra):
        result = project.run(*extra)
        assert call("report", project.output).returncode == 0
        return result.stderr + (project.output / "report.html").read_text()

    top = chain([3], node("IF", r=np.ones(3), v_threshold=np.ones(3)), out=[3])
    imported(project, top, np.tile([3.5, 0, 0], (2, 20, 1)), "--spikes", "many")
    assert "Never active: 2 of 3" in (halted := page("--steps", 10))
    assert "recorded NaN" not in halted
    np.save(project.folder / "x.npy", np.full((2, 20, 3), 3.5))
    assert "always fired" in (busy := page())
    assert "fires on 100%" in busy
    np.save(project.folder / "x.npy", np.full((2, 20, 3), np.nan))
    assert "recorded NaN" in page("--set", "simulation.nan=continue", "--set", "probes.output.variable=v")
    np.save(project.folder / "x.npy", np.full((3, 20, 3), 0.3))
    np.save(project.folder / "labels.npy", [0, 1, 2])
    short = page(
        "--set=probes.a={type: accuracy, layer: n0, labels: labels.npy}", "--set=probes.r={type: rates, layer: n0}"
    )
    assert "watch an integrator" in short
    assert "spare elements" in short


@published
def test_the_published_lif_neuron(on_each_device):
    x, v, _ = np.loadtxt(PUBLISHED / "lif" / "lif_norse.csv", delimiter=",").T
    np.save(on_each_device.folder / "x.npy", x.reshape(1, -1, 1))
    source = PUBLISHED / "lif" / "lif_norse.nir"
    convert(on_each_device, source, "--from", "norse", "--dt", 1e-4, "--input", on_each_device.folder / "x.npy")
    layer = re.search(r"(\w+)\"?:\n +type: general_lif", on_each_device.model.read_text())[1]
    on_each_device.run("--set", f"probes.v={{type: record, layer: '{layer}', variable: v}}")
    assert np.flatnonzero(on_each_device.array("output")).tolist() == [460, 510, 710, 760]
    np.testing.assert_allclose(on_each_device.array("v").ravel(), v, atol=1e-6, rtol=0)


@published
def test_the_published_neuron_that_fires_unaided(project):
    convert(project, PUBLISHED / "lif" / "two_lif_neurons.nir", "--from", "nir", "--dt", 1e-4)
    project.run("--set", "probes.first={type: record, layer: lif1}")
    assert np.flatnonzero(project.array("first")).tolist() == [178, 357, 536, 715, 894]
    assert not project.array("output").any()


@published
@pytest.mark.parametrize(
    ("name", "library", "shape", "outputs"),
    [
        ("cnn/cnn_sinabs", "sinabs", (2, 34, 34), 10),
        ("rnn/braille_noDelay_bias_zero", "snntorch", (12,), 7),
        ("rnn/braille_noDelay_noBias_subtract", "snntorch", (12,), 7),
    ],
)
def test_the_published_networks_run_and_fire(project, name, library, shape, outputs):
    np.save(project.folder / "x.npy", np.random.default_rng(0).random((2, 40, *shape)) < 0.1)
    convert(project, PUBLISHED / f"{name}.nir", "--from", library, "--input", project.folder / "x.npy")
    project.run()
    assert project.array("output").shape == (2, 40, outputs)
    assert project.array("output").any()


@published
@pytest.mark.parametrize("name", ["bias_zero", "noBias_subtract"])
def test_the_published_malformed_files_are_refused(project, name):
    result = attempt(project, PUBLISHED / "malformed" / f"braille_noDelay_{name}_subgraph.nir", "--dt", 1e-4)
    assert result.returncode == 2
    assert re.search(r"the edge '\w+' → '\w+' of the graph 'lif1': there is no node 'lif'", result.stderr)
