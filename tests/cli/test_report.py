"""`gsyn report`: what the page draws is read back through its own axes, and compared with the recorded files."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from conftest import GSYN, ROOT, Project, call
from PIL import Image

STEPS, BATCH, DT = 1200, 2, 0.5
MARKUP = "<img src=x onerror=alert(1)>&amp;\"'<script>"


class Node:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def __getitem__(self, name):
        return self.attributes[name]

    def all(self, tag=None, kind=None):
        found = []
        for child in self.children:
            if isinstance(child, Node):
                if tag in (None, child.tag) and (kind is None or kind in child.attributes.get("class", "").split()):
                    found.append(child)
                found += child.all(tag, kind)
        return found

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.root = Node("", [])
        self.open = [self.root]
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(Node(tag, attributes))
        if tag not in ("meta", "img"):
            self.open.append(self.open[-1].children[-1])

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)

    def figure(self, title):
        (found,) = (figure for figure in self.root.all("figure") if figure.all("h2")[0].text == title)
        return found

    @property
    def findings(self):
        return [item.text for item in self.root.all("li")]

    @property
    def left_out(self):
        rows = [row.all("td") for section in self.root.all("section") for row in section.all("tr")]
        return {row[0].text: row[-1].text for row in rows}


def report(folder, warnings=0):
    result = call("report", folder)
    assert (result.returncode, len(result.stderr.splitlines())) == (0, warnings), result.stderr
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def scale(plot, axis):
    """From places to values, by the labels of the ticks."""
    ticks = plot.all("text", axis)
    places, values = [float(tick[axis]) for tick in ticks], [float(tick.text.replace(",", "")) for tick in ticks]
    return np.poly1d(np.polyfit(places, values, 1))


def assert_curve(plot, number, x, y):
    points = np.array([pair.split(",") for pair in plot.all("polyline")[number]["points"].split()], dtype=float)
    for places, axis, expected in [(points[:, 0], "x", x), (points[:, 1], "y", y)]:
        to_value = scale(plot, axis)
        np.testing.assert_allclose(to_value(places), expected, rtol=0, atol=0.3 * abs(to_value[1]))


def pixels(figure):
    image = (figure.all("image") + figure.all("img", "tiles"))[0]
    url = image.attributes.get("href") or image["src"]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")).astype(int)


def marks(figure):
    return (pixels(figure) != 255).any(2)


def tiles(figure, height, width):
    """[rows, columns, height, width, colour]"""
    picture = pixels(figure)
    is_line = (picture == picture[0, 0]).all((1, 2))
    gap = is_line.argmin()
    zoom = is_line[gap:].argmax() // height
    down, across = height * zoom + gap, width * zoom + gap
    cells = picture[gap:, gap:].reshape(-1, down, (picture.shape[1] - gap) // across, across, 3).swapaxes(1, 2)
    return cells[:, :, : height * zoom : zoom, : width * zoom : zoom]


def assert_kernels(drawn, kernels):
    """Red is positive, and each kernel's largest weight is darkest."""
    sizes = np.abs(kernels) / np.abs(kernels).max((1, 2), keepdims=True)
    clear = sizes > 0.05
    np.testing.assert_array_equal((drawn[..., 0] > drawn[..., 2])[clear], kernels[clear] > 0)
    assert np.corrcoef(drawn.sum(3).ravel(), sizes.ravel())[0, 1] < -0.98


def binned(values, width=3):
    return values.reshape(-1, width, *values.shape[1:]).mean(1)


TIMES = DT * np.arange(1, STEPS + 1)
LIF = {"type": "lif", "tau": 2}
EVERYTHING = {
    "simulation": {"batch": BATCH, "dt": DT, "seed": 3},
    "layers": {
        "image": {"type": "input", "shape": [6, 8, 1], "source": "images.npy", "hold": 40},
        "error": {"type": "linear", "shape": [6, 8, 1]},
        "code": {"type": "lca", "shape": [3, 4, 5], "tau": 10, "threshold": 0.3, "restart_on": "image"},
        "guess": {"type": "linear", "shape": [6, 8, 1]},
        "noise": {"type": "poisson", "shape": [4, 5, 3], "rate": 0.2},
        "cells": {**LIF, "shape": [4, 5, 3]},
        "score": {"type": "integrator", "shape": [3], "restart_on": "image"},
        MARKUP: {**LIF, "shape": [4, 5, 3], "threshold": 50},
    },
    "connections": {
        "show": {"type": "identity", "pre": "image", "post": "error"},
        "atoms": {
            "type": "conv",
            "pre": "error",
            "post": "code",
            "kernel": [2, 4],
            "weights": {"type": "normal"},
            "learn": {"type": "hebbian", "every": "sample", "rate": 0.01},
            "normalise": {"type": "l2"},
        },
        "back": {"type": "transpose", "of": "atoms", "pre": "code", "post": "error", "channel": "inhibitory"},
        "again": {"type": "transpose", "of": "atoms", "pre": "code", "post": "guess"},
        "drive": {"type": "identity", "pre": "noise", "post": "cells", "scale": 3},
        "vote": {"type": "dense", "pre": "image", "post": "score", "weights": {"type": "normal"}},
        MARKUP: {"type": "identity", "pre": "noise", "post": MARKUP},
    },
    "probes": {
        "image": {"type": "record", "layer": "image", "every": "sample"},
        "error": {"type": "record", "layer": "error", "every": "sample"},
        "guess": {"type": "record", "layer": "guess", "every": "sample"},
        "scores": {"type": "record", "layer": "score", "every": "sample"},
        "noise": {"type": "record", "layer": "noise"},
        "v": {"type": "record", "layer": "cells", "variable": "v"},
        "spikes": {"type": "spikes", "layer": "cells", "format": "npy"},
        "some": {"type": "spikes", "layer": "noise", "region": {"y": [1, 3], "features": [1, 3]}},
        "rate": {"type": "rates", "layer": "cells", "every": 10},
        "each": {"type": "rates", "layer": "code", "per": "neuron", "every": 40},
        "energy": {"type": "energy", "layers": ["error", "code"]},
        "norms": {"type": "norms", "layer": "code", "every": "sample", "format": "npy"},
        "history": {"type": "weights", "connection": "back", "every": 200},
        "accuracy": {"type": "accuracy", "layer": "score", "labels": "labels.npy"},
        MARKUP: {"type": "stats", "layer": MARKUP, "variable": "v", "format": "npy"},
    },
}
SMALL = """
simulation: {steps: 40}
layers:
  noise: {type: poisson, shape: [4, 5, 3], rate: 0.3}
  cells: {type: lif, shape: [4, 5, 3], tau: 2}
connections:
  drive: {type: identity, pre: noise, post: cells, scale: 3}
probes:
  spikes: {type: record, layer: cells}
  rate: {type: rates, layer: noise}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    random = np.random.default_rng(1)
    project = Project(tmp_path_factory.mktemp("everything"))
    project.write(EVERYTHING, images=random.random((60, 6, 8)), labels=random.integers(3, size=60))
    project.run("--threads", 1)
    project.labels = np.load(project.folder / "labels.npy")
    # The report needs nothing outside the folder.
    for path in [project.model, *project.folder.glob("*.npy")]:
        path.unlink()
    return project


@pytest.fixture(scope="module")
def page(run):
    return report(run.output)


def table(run, name):
    return np.genfromtxt(run.output / f"{name}.csv", delimiter=",", names=True)


def test_every_probe_is_drawn(page):
    files = {name for topic in page.root.all("p", "topic") for name in topic.all("span")[0].text.split(", ")}
    assert {name.rsplit(".", 1)[0] for name in files} == {*EVERYTHING["probes"], "run", "atoms.weights"}
    assert page.left_out == {}


def test_the_diagram_has_shapes_routes_and_times(run, page):
    record = run.report()
    for section, kind in [("layers", "layer"), ("connections", "connection")]:
        drawn = {group.all("title")[0].text.split(": ")[0]: group for group in page.root.all("g", kind)}
        assert len(drawn) == len(record[section])
        for part, timing in zip(record[section], record["timing"][section], strict=True):
            group = drawn[part["name"]]
            detail = group.all("text", "shape" if kind == "layer" else "route")[0].text
            assert detail == str(part.get("shape") or part["route"])
            cost = group.all("text", "cost")[0].text
            if timing["microseconds_per_step"] > 0:
                assert float(cost.split()[0].replace(",", "")) == pytest.approx(timing["microseconds_per_step"], 0.01)
            else:
                assert cost.startswith("within “" + timing["within"][:10])


def test_the_label_of_the_longest_time_fits_the_diagram(project):
    project.write(SMALL).run("--steps", 10)
    record = project.report()
    record["timing"]["connections"][0] |= {"microseconds_per_step": 12345, "within": "other"}
    (project.output / "run.json").write_text(json.dumps(record))
    diagram = report(project.output).root.all("svg", "diagram")[0]
    label = diagram.all("g", "connection")[0].all("text", "cost")[0]
    assert label.text == "12,345 µs + fused work"
    letter_width = 7  # of common fonts at 13 px, on average
    assert float(label["x"]) + letter_width * len(label.text) <= float(diagram["viewbox"].split()[2])


def test_a_run_times_a_sample_of_its_steps(on_each_device):
    rare = "probes.rare={type: stats, layer: cells, every: 1999}"
    on_each_device.write(SMALL).run("--steps", 4000, "--set", rare, "--set", "probes.spikes=null", "--no-fusion")
    timing = on_each_device.report()["timing"]
    assert 0 < timing["timed_steps"] < timing["steps"] == 4000
    for part in timing["layers"] + timing["connections"] + timing["probes"]:
        assert part["microseconds_per_step"] > 0, part["name"]


def test_rates(run, page):
    assert_curve(page.figure("Rate of noise"), 0, binned(TIMES), binned(run.array("noise").mean((1, 2, 3, 4))) / DT)
    rows = table(run, "rate").reshape(-1, BATCH)
    assert_curve(page.figure("Rate of cells"), 0, rows["time"][:, 0], rows["rate"].mean(1))
    part = run.array("noise")[:, :, 1:3, :, 1:3]
    assert_curve(page.figure("Rate of part of noise"), 0, binned(TIMES), binned(part.mean((1, 2, 3, 4))) / DT)
    each = run.array("each")[:, 0].reshape(30, -1).T
    shades = pixels(page.figure("Rate of each neuron in code")).sum(2).ravel()
    assert np.all(np.diff(shades[np.argsort(each.ravel())]) <= 0)
    assert len(set(shades)) > 20


def test_rasters(run, page):
    steps, elements, neurons = run.array("spikes").T
    cells = np.zeros((STEPS, BATCH, 60))
    cells[steps - 1, elements, neurons] = 1
    noise = run.array("noise")
    for name, spikes in {"cells": cells, "noise": noise, "part of noise": noise[:, :, 1:3, :, 1:3]}.items():
        first = spikes[:, 0].reshape(STEPS, -1)
        assert first.any()
        np.testing.assert_array_equal(marks(page.figure(f"Spikes of {name}")), binned(first).T > 0)
        close = page.figure(f"Spikes of {name}: the last 480 steps")
        np.testing.assert_array_equal(marks(close), first[-480:].T > 0)
        left = float(close.all("image")[0]["x"])
        assert scale(close, "x")(left + 0.5) == pytest.approx(TIMES[-480], abs=0.1)


def test_potentials(run, page):
    v = run.array("v").reshape(STEPS, BATCH, -1)
    assert_curve(page.figure("Potential of cells"), 0, binned(TIMES), binned(v.mean((1, 2))))
    traces = page.figure("Potential of cells: the last 480 steps")
    neurons = re.findall(r"neuron (\d+)", traces.all("p", "legend")[0].text)
    assert len(neurons) == 4
    for number, neuron in enumerate(neurons):
        assert_curve(traces, number, TIMES[-480:], v[-480:, 0, int(neuron)])


def test_energy_norms_and_statistics(run, page):
    rows = table(run, "energy").reshape(-1, BATCH)
    for number, column in enumerate(["total", "of_error", "of_code"]):
        assert_curve(page.figure("Energy and its terms"), number, binned(TIMES), binned(rows[column].mean(1)))
    assert_curve(page.figure("Norms of activity in code").all("svg")[1], 0, np.arange(60), run.array("norms")[:, 1])
    highest = binned(run.array(MARKUP)[..., 3].mean(1))
    assert_curve(page.figure(f"Statistics of v in {MARKUP}").all("svg")[0], 2, binned(TIMES), highest)


def test_kernels_and_their_history(run, page):
    drawn = tiles(page.figure("Learned weights of atoms"), 2, 4).reshape(-1, 2, 4, 3)
    assert_kernels(drawn[:5], run.array("atoms.weights")[:, 0])
    history = run.array("history")
    assert_kernels(tiles(page.figure("Weights of back over time"), 2, 4)[0], history[0, :, 0])
    changes = np.sqrt((np.diff(history, axis=0) ** 2).mean((1, 2, 3, 4)))
    assert_curve(page.figure("Weights of back: size and change"), 1, TIMES[399::200], changes)


def test_dense_weights_are_pictures_of_their_input(project):
    learning = {"type": "dense", "weights": {"type": "normal"}, "learn": {"type": "hebbian", "rate": 0.001}}
    layers = {"noise": {"type": "poisson", "shape": [4, 5, 2], "rate": 0.3}}
    layers |= {name: {"type": "linear", "shape": [size]} for name, size in [("a", 3), ("b", 7)]}
    connections = {"in": {**learning, "pre": "noise", "post": "a"}, "on": {**learning, "pre": "a", "post": "b"}}
    project.write({"simulation": {"steps": 3}, "layers": layers, "connections": connections}).run()
    page = report(project.output)
    drawn = tiles(page.figure("Learned weights of in"), 4, 5).reshape(-1, 4, 5, 3)[:6]
    assert_kernels(drawn.reshape(3, 8, 5, 3), project.array("in.weights").reshape(3, 8, 5))
    assert_kernels(pixels(page.figure("Learned weights of on"))[None], project.array("on.weights")[None])


def test_reconstructions_stand_below_their_inputs(run, page):
    images = run.array("image")[-6:, :, :, 0]
    low, high = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    guesses = [images - run.array("error")[-6:, :, :, 0], run.array("guess")[-6:, :, :, 0]]
    for figure, guess in zip(page.root.all("figure", "reconstructions"), guesses, strict=True):
        expected = 255 * ((np.array([images, guess]) - low) / (high - low)).clip(0, 1)
        np.testing.assert_allclose(tiles(figure, 6, 8)[:2, ..., 0], expected, atol=2)
        stated = float(re.search(r"pixels is (\d+\.\d+)", figure.text)[1])
        assert stated == pytest.approx(np.linalg.norm(images - guess) / np.linalg.norm(images), 0.01)


def confusion(page):
    head, *rows = page.root.all("table", "confusion")[0].all("tr")
    return [cell.text for cell in head.all("th")[1:-1]], [[int(cell.text) for cell in row.all("td")] for row in rows]


def test_the_confusion_matrix(run, page):
    expected = np.zeros((3, 3), int)
    np.add.at(expected, (run.labels, run.array("scores").argmax(1)), 1)
    assert confusion(page) == (["0", "1", "2"], expected.tolist())


def test_classes_keep_their_names(run, tmp_path):
    folder = shutil.copytree(run.output, tmp_path / "copy")
    (folder / "accuracy.csv").write_text(
        'step,time,batch,sample,label,answer,label_name,answer_name\n40,20,0,0,0,1,\'=1+1,"a,""b"""\n'
        "40,20,1,1,2,2,<b>,<b>\n"
    )
    assert confusion(report(folder)) == (["=1+1", 'a,"b"', "<b>"], [[0, 1, 0], [0, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("extents", [(3, 4, 5), (60,)])
def test_a_sequence_with_its_features_first(project, extents):
    project.write(SMALL).run()
    spikes = project.array("spikes")[:, 0]
    np.save(project.output / "spikes.npy", spikes.transpose(0, 3, 1, 2).reshape(4, 10, *extents))
    params = project.output / "resolved.yaml"
    keys = "type: record\n    sequence: true\n    features: first" + ("\n    shape: [60]" if extents == (60,) else "")
    params.write_text(params.read_text().replace("type: record", keys))
    np.testing.assert_array_equal(marks(report(project.output).figure("Spikes of cells")), spikes.reshape(40, -1).T > 0)


def test_petavision_files(project):
    probes = ["probes.p={type: pvp, layer: cells, sparse: true}", "probes.spikes.layer=noise"]
    probes += ["probes.l={type: log, layer: noise, style: stats}", "probes.s={type: spikes, layer: cells}"]
    project.write(SMALL).run(*(word for probe in probes for word in ("--set", probe)))
    page = report(project.output)
    from_pvp, from_list = (f for f in page.root.all("figure", "spikes") if f.all("h2")[0].text == "Spikes of cells")
    np.testing.assert_array_equal(marks(from_pvp), marks(from_list))
    means = project.array("spikes").mean((1, 2, 3, 4))
    assert_curve(page.figure("Logged mean activity of noise"), 0, np.arange(1, 41), means)


@pytest.mark.parametrize("name", ["model_lca_fashion", "probe_norms", "probe_time_scales"])
def test_petavision_models_have_each_file_drawn(tmp_path, name):
    model = ROOT / "tests" / "conformance" / name / "model.params"
    assert call("run", model, "--device", "cpu", "--threads", 1, "--output", tmp_path, cwd=model.parent).returncode == 0
    page = report(tmp_path)
    assert all("_batchElement_1" in file for file in page.left_out), page.left_out
    for path in [*tmp_path.glob("*.pvp"), *tmp_path.glob("*_0.txt")]:
        assert any(path.name in topic.text for topic in page.root.all("p", "topic")), path.name


def test_a_silent_layer_is_explained(run, page):
    (finding,) = page.findings
    assert finding.startswith(f"Silent Layer “{MARKUP}” never fired. Its input “noise” is active.")
    highest = float(re.search(r"potential is ([\d.]+), and the threshold is 50", finding)[1])
    assert highest == pytest.approx(run.array(MARKUP)[..., 3].max(), 0.01)


LEARNS = "connections.drive={type: dense, pre: noise, post: cells, weights: 0.2, learn: {type: hebbian, rate: 0}}"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([], ["Active No layer is silent or saturated"]),
        (["layers.noise.rate=0"], ["“noise” never fired. No connection", "“cells” never .* look at “noise” first"]),
        (["layers.noise.rate=1", "layers.cells.refractory=3"], ["Saturated .*“noise” fires on 100%", "allows 25%"]),
        ([LEARNS, "layers.cells.threshold=99"], ["Silent", "Not learning .*“drive” .* “cells” is silent"]),
        ([LEARNS, "layers.cells.threshold=3", "probes.w={type: weights, connection: drive}"], ["same in every snap"]),
        (["layers.noise={type: input, shape: [4, 5, 3], source: fading.npy}"], ["“cells” fell silent by step 21"]),
        (["layers.cells.threshold=uneven.npy", "simulation.steps=200"], ["45 of the 60 watched neurons never fired"]),
    ],
)
def test_findings(project, changes, expected):
    fading = np.ones((40, 4, 5, 3)) * (np.arange(40) < 20)[:, None, None, None]
    project.write(SMALL, fading=fading, uneven=np.repeat([1, 99, 99, 99], 15).reshape(4, 5, 3))
    project.run("--set", "probes.rate=null", *(word for change in changes for word in ("--set", change)))
    for finding, pattern in zip(report(project.output).findings, expected, strict=True):
        assert re.search(pattern, finding)


def test_a_failed_run_shows_its_error_and_what_came_before(project):
    frames = np.ones((40, 4, 5, 3))
    frames[30] = np.nan
    source = "layers.noise={type: input, shape: [4, 5, 3], source: frames.npy}"
    result = project.write(SMALL, frames=frames).attempt("--set", source)
    assert (result.returncode, "gsyn report" in result.stdout) == (1, True)
    page = report(project.output)
    assert page.findings[0].startswith("Failed layer 'noise' holds NaN or infinity at step 31")
    assert marks(page.figure("Spikes of cells")).shape == (60, 31)


def test_a_run_under_way_is_told_from_a_killed_one(project):
    project.write(SMALL).run()
    record = {key: value for key, value in project.report().items() if key not in ("steps", "seconds", "timing")}
    (project.output / "run.json").write_text(json.dumps(record | {"status": "running"}))
    rates = table(project, "rate")["rate"]
    with (project.output / "rate.csv").open("a") as file:
        file.write("41,41,")
    page = report(project.output)
    assert "probably killed" in page.findings[0]
    assert_curve(page.figure("Rate of noise"), 0, np.arange(1, 41), rates)
    (project.output / "run.lock").write_text("gsyn another-machine 1\n")
    findings = report(project.output).findings
    assert "still going" in findings[0]


def test_a_resumed_run_is_drawn_whole(project):
    project.write(SMALL + "checkpoint: {}\n").run("--steps", 24)
    report(project.output)
    project.run("--resume")
    assert not (project.output / "report.html").exists()
    page = report(project.output)
    assert "Resumed after step24" in page.root.text
    np.testing.assert_array_equal(marks(page.figure("Spikes of cells")), project.array("spikes").reshape(40, -1).T > 0)


def test_a_sweep_gets_its_table(project):
    project.write(SMALL + "sweep: {product: {layers.cells.tau: [2, 3]}}\n").run()
    rows = [[cell.text for cell in row.all("td") or row.all("th")] for row in report(project.output).root.all("tr")]
    assert rows == [line.split(",") for line in (project.output / "sweep.csv").read_text().splitlines()]
    assert report(project.output / rows[1][0]).figure("Spikes of cells")


def test_a_later_run_removes_the_page_and_its_own_leaves_out_older_files(project):
    project.write(SMALL).run()
    report(project.output)
    project.run("--set", "probes.spikes=null")
    assert not (project.output / "report.html").exists()
    page = report(project.output)
    assert (list(page.left_out), page.root.all("figure", "spikes")) == (["spikes.npy"], [])


@pytest.mark.parametrize("edited", [False, True])
def test_a_page_of_the_users_is_never_touched(project, edited):
    project.write(SMALL).run()
    report(project.output)
    path = project.output / "report.html"
    own = path.read_bytes().replace(b"Spikes of", b"Spokes of") if edited else b"<p>mine"
    path.write_bytes(own)
    result = call("report", project.output)
    assert (result.returncode, "gsyn did not write it" in result.stderr) == (2, True)
    project.run()
    assert path.read_bytes() == own


@pytest.mark.parametrize("name", ["plain", "a b'c$(touch x)`;\\", "-dash", "two\nlines'\\"])
def test_the_printed_command_works_in_a_shell(project, name):
    project.write(SMALL)
    last = call("run", project.model, "--device", "cpu", f"--output={name}", cwd=project.folder).stdout.splitlines()[-1]
    command = 'gsyn() { "$0" "$@"; }; ' + last.split(": ", 1)[1]
    subprocess.run(["bash", "-c", command, os.path.abspath(GSYN)], cwd=project.folder, check=True)
    assert {path.name for path in project.folder.iterdir()} == {"model.yaml", name}
    assert (project.folder / name / "report.html").exists()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("v.npy", lambda data: data[:-8], "is cut off"),
        ("image.npy", lambda data: data.replace(b"6, 8, 1", b"8, 6, 1", 1), "expected [samples, 6, 8, 1]"),
        ("energy.csv", lambda data: data + b"5,1,0,x,1,1\n", "line 2402: found 'x', expected a number"),
        ("rate.csv", lambda data: data + b"9999,1,0,1\n", "expected a whole number from 0 to 1200"),
        ("some.csv", lambda data: data + b"1,1,0,0\n", "neuron 0, which the probe did not watch"),
        ("accuracy.csv", lambda data: data + b"40,1,0,0,3,0\n", "label: found '3'"),
        ("resolved.yaml", lambda data: data + b"[", "resolved.yaml:"),
    ],
)
def test_a_damaged_file_is_named_and_kept(run, tmp_path, file, damage, message):
    folder = shutil.copytree(run.output, tmp_path / "copy")
    damaged = damage((folder / file).read_bytes())
    (folder / file).write_bytes(damaged)
    page = report(folder, warnings=1)
    assert message in page.left_out[file]
    assert page.root.all("figure", "network")
    assert (folder / file).read_bytes() == damaged


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no run.json"),
        ("{", "not valid JSON"),
        ("[" * 65, "limit of 64 levels"),
        ("[]", "gsyn did not write it"),
        ('{"generator": "gsyn", "format": 2}', "it has format 2"),
        ('{"generator": "gsyn", "format": 1, "batch": 0}', "batch: found '0', expected a whole number from 1"),
        ('{"generator": "gsyn", "format": 1, "connections": [{"pre": "x"}]}', "expected a layer's name"),
    ],
)
def test_a_folder_without_a_sound_record_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "run.json").write_text(text)
    result = call("report", tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "report.html").exists()


def test_a_large_model_stays_under_the_limit(project):
    names = [f"{i}" + "<" * 190 for i in range(400)]
    layers = {name: {"type": "poisson", "shape": [1]} for name in names}
    layers["noise"] = {"type": "poisson", "shape": [192], "rate": 0.5}
    connections = {name: {"type": "identity", "pre": name, "post": names[0]} for name in names}
    project.write({"simulation": {"steps": 1}, "layers": layers, "connections": connections}).run("--threads", 1)
    # Copies of a probe whose picture does not compress
    record, params = project.report(), (project.output / "resolved.yaml").read_text().split("probes:")[0] + "probes:\n"
    np.save(project.output / "noise.npy", np.random.default_rng(0).random((480, 1, 192), np.float32))
    for name in map("p{}".format, range(300)):
        os.link(project.output / "noise.npy", project.output / f"{name}.npy")
        record["probes"].append({"name": name, "type": "rates"})
        record["files"].append({"name": f"{name}.npy"})
        params += f"  {name}: {{layer: noise, per: neuron, every: 1}}\n"
    (project.output / "run.json").write_text(json.dumps(record))
    (project.output / "resolved.yaml").write_text(params)
    page = report(project.output)
    assert 7e6 < (project.output / "report.html").stat().st_size < 10e6
    assert "Only the first 300 layers" in page.root.all("figure", "network")[0].text
    assert "the page has no room for more figures" in page.left_out.values()


# The page has no script, so this one looks at it from outside.
INSPECTOR = """<!DOCTYPE html><meta charset="utf-8"><body style="margin:0">
<iframe src="out/report.html" width="1264" height="9000" style="border:0;display:block" onload="
  const page = this.contentDocument, all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const close = all('figure').find(figure => figure.textContent.includes('Spikes of noise: the last'));
  document.querySelector('pre').textContent = JSON.stringify({
    foreign: all('script, [onerror], [src]:not([src^=data]), [href]:not([href^=data], [href^=\\'#\\'])').length,
    broken: all('img').filter(image => !image.naturalWidth).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    collisions: all('svg').flatMap(svg => all('text', svg).flatMap((a, i, texts) =>
      texts.slice(0, i).filter(b => meet(box(a), box(b))).map(b => [a.textContent, b.textContent]))),
    silent: all('.layer.silent title').map(title => title.textContent),
    raster: box(close.querySelector('image')),
  })"></iframe><pre></pre>"""


def test_in_a_browser(run, page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("chromium is not installed")
    (run.folder / "inspector.html").write_text(INSPECTOR)
    command = [browser, "--headless", "--disable-gpu", f"--user-data-dir={tmp_path}", "--allow-file-access-from-files"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--hide-scrollbars"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += ["--window-size=1264,4000", f"--screenshot={tmp_path / 'page.png'}", "--dump-dom"]
    command += [(run.folder / "inspector.html").as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    seen = json.loads(Page(result.stdout).root.all("pre")[0].text)
    box = seen.pop("raster")
    assert seen == {"foreign": 0, "broken": 0, "overflow": 0, "collisions": [], "silent": [MARKUP]}

    # Each spike is on the screen in its place, to a pixel.
    spikes = run.array("noise")[-480:, 0].reshape(480, -1).T > 0
    screen = np.asarray(Image.open(tmp_path / "page.png").convert("L"))
    rows = (box["top"] + (np.arange(60) + 0.5) * box["height"] / 60).astype(int)
    columns = (box["left"] + (np.arange(480) + 0.5) * box["width"] / 480).astype(int)
    dark = np.array([screen[np.ix_(rows, columns + shift)] < 100 for shift in (-1, 0, 1)])
    assert dark.any(0)[spikes].all()
    assert dark[1].mean() == pytest.approx(spikes.mean(), 0.1)
