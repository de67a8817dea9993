import base64
import json
import multiprocessing
import os
import pickle
import re
import signal
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import gsyn
import numpy as np
import pandas as pd
import pytest
from conftest import PARAMS, PROGRAM, output_of
from matplotlib.figure import Figure

SVG = "{http://www.w3.org/2000/svg}"
DT = 0.5
DRIVE = np.random.default_rng(0).integers(1, 9, (2, 3, 4, 2)) / 16


def counters(spikes=None, record=None, steps=40, name="cells"):
    """Each neuron adds up its drive, which is exact in float32, and fires at 1."""
    return {
        "simulation": {"dt": DT, "steps": steps, "batch": 2},
        "neurons": {"counter": {"states": {"v": 0}, "update": "v += G", "spike": "v >= 1", "reset": "v = 0"}},
        "layers": {"drive": {"type": "input", "shape": [3, 4, 2]}, name: {"type": "counter", "shape": [3, 4, 2]}},
        "connections": {"feed": {"type": "identity", "pre": "drive", "post": name}},
        "probes": {
            "firing": {"type": "spikes", "layer": name} | (spikes or {}),
            "v": {"type": "record", "layer": name, "variable": "v"} | (record or {}),
        },
    }


def fed(model, output=True, **options):
    sim = gsyn.Simulation(model, output=output, **options)
    sim.feed("drive", DRIVE)
    return sim


def potentials(steps, batch=0):
    drive = DRIVE[int(batch)].ravel()
    return np.arange(1, steps + 1)[:, None] % np.ceil(1 / drive) * drive


def spike_list(steps, batch=0):
    return [((step + 1) * DT, neuron) for step, neuron in np.argwhere(potentials(steps, batch) == 0)]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.found if tag == name]


def diagram_in(html):
    """The classes of each layer and connection, by its title."""
    (image,) = Tags(html).all("img")
    picture = ElementTree.fromstring(base64.b64decode(image["src"].removeprefix("data:image/svg+xml;base64,")))
    return {group.findtext(SVG + "title"): group.get("class") for group in picture.iter(SVG + "g")}


def figures_in(page):
    return re.findall(r"<figure.*?</figure>", page, re.DOTALL)


@pytest.mark.parametrize("form", ["csv", "npy"])
def test_spikes_and_traces_grow_with_the_steps(device, form):
    sim = fed(counters({"format": form}), device=device)
    for steps in (0, 1, 17, 40):
        sim.run() if steps == 40 else sim.step(steps - sim.steps_done)
        for batch in (0, 1, True):
            assert sim.spikes(batch=batch).tolist() == spike_list(steps, batch)
            trace = sim.trace("v", batch=batch)
            np.testing.assert_array_equal(trace.value, potentials(steps, batch))
            np.testing.assert_array_equal(trace.time, DT * np.arange(1, steps + 1))


@pytest.mark.parametrize(
    ("keys", "neurons"),
    [
        ({"neurons": [17, 2, 9]}, [17, 2, 9]),
        ({"region": {"y": [1, 3], "x": [2, 3]}}, [12, 13, 20, 21]),
        ({"region": {"y": [1, 3], "x": [2, 3]}, "features": "first"}, [12, 20, 13, 21]),
        ({"region": {"features": [1, 2]}, "shape": [6, 2]}, list(range(1, 24, 2))),
        ({"neurons": range(3, 6)}, [3, 4, 5]),
        ({"neurons": np.arange(3, 6)}, [3, 4, 5]),
        ({"neurons": [17, 2, 9], "features": "first"}, [17, 2, 9]),
    ],
)
def test_a_trace_knows_the_neurons_and_times_of_its_probe(keys, neurons):
    sim = fed(counters(record=keys | {"every": 3}))
    sim.run()
    trace = pickle.loads(pickle.dumps(sim.trace()))
    assert trace.neuron.tolist() == neurons
    np.testing.assert_array_equal(trace.value, potentials(40)[2::3, neurons])
    np.testing.assert_array_equal(trace.time, DT * np.arange(3, 41, 3))


def test_pandas_and_matplotlib_take_them():
    sim = fed(counters(record={"neurons": [5, 3]}))
    sim.run()
    spikes, trace = sim.spikes(), sim.trace()
    expected = potentials(40)
    pd.testing.assert_frame_equal(pd.DataFrame(spikes), pd.DataFrame(spike_list(40), columns=["time", "neuron"]))
    table = {"time": DT * np.arange(1, 41), 5: expected[:, 5], 3: expected[:, 3]}
    pd.testing.assert_frame_equal(pd.DataFrame(trace), pd.DataFrame(table), check_dtype=False)
    axes = Figure().subplots()
    np.testing.assert_array_equal(axes.scatter(spikes.time, spikes.neuron).get_offsets(), spike_list(40))
    lines = axes.plot(trace.time, trace.value)
    np.testing.assert_array_equal([line.get_ydata() for line in lines], expected[:, [5, 3]].T)


def test_a_script_loads_neither_and_prints_nothing():
    script = f"""
import sys, gsyn
gsyn._progress._QUIET_SECONDS = 0
sys.stderr = sys.stdout
sim = gsyn.Simulation({str(PARAMS / "adex_patterns.yaml")!r}, output=True)
sim.run().html(), sim.spikes(), sim.trace()
assert not {{"pandas", "matplotlib", "IPython", "tqdm"}} & set(sys.modules)
"""
    Path("temporary").mkdir()
    assert output_of(sys.executable, "-c", script, env=os.environ | {"TMPDIR": "temporary"}) == ""
    assert os.listdir("temporary") == []


def test_a_file_gives_the_commands_spikes_and_figures(device):
    model = PARAMS / "adex_patterns.yaml"
    output_of(PROGRAM, "run", model, "--output", "command", "--device", device)
    output_of(PROGRAM, "report", "command")
    sim = gsyn.Simulation(model, output=True, device=device)
    sim.run().save("saved.html")
    steps, _, neurons = np.load("command/spikes.npy").T
    assert sim.spikes().tolist() == list(zip(0.1 * steps, neurons, strict=True)) != []
    # The first is the network, which the command has timed.
    expected = figures_in(Path("command/report.html").read_text())[1:]
    assert figures_in(Path("saved.html").read_text())[1:] == expected != []


def test_a_resumed_run_has_its_earlier_spikes():
    with fed(counters(), "out") as first:
        first.step(15)
        first.save_checkpoint()
    second = gsyn.Simulation(counters(), output="out", resume=True)
    assert second.spikes().tolist() == spike_list(15)
    second.run()
    assert second.spikes().tolist() == spike_list(40)


@pytest.mark.parametrize("form", ["csv", "npy"])
def test_a_resumed_run_has_nothing_from_after_its_checkpoint(form):
    model = counters({"format": form}, {"every": 2})
    with fed(model, "out") as first:
        first.step(15)
        kept = first.save_checkpoint()
        first.step(10)
    for later in set(kept.parent.iterdir()) - {kept}:
        later.unlink()
    second = gsyn.Simulation(model, output="out", resume=True)
    for steps in (15, 18):
        second.step(steps - second.steps_done)
        assert second.spikes().tolist() == spike_list(steps)
        np.testing.assert_array_equal(second.trace().value, potentials(steps)[1::2])


def test_one_run_never_shows_the_results_of_another():
    first = fed(counters({"format": "npy"}), "out")
    report = first.run()
    second = fed(counters(steps=20), "out")
    assert (len(second.spikes()), len(figures_in(second.report().html()))) == (0, 1)
    assert first.spikes().tolist() == spike_list(40)
    second.run()
    os.chdir("out")
    assert second.spikes().tolist() == spike_list(20)
    for stale in (first.spikes, first.trace, report.html):
        with pytest.raises(RuntimeError, match="replaced by a later run"):
            stale()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_temporary_folder_lasts_as_long_as_the_simulation_or_its_report():
    held = [fed(counters(), device="cpu")]
    held[0].step(20)
    folder = held[0].output
    held.append(held[0].report())
    child = multiprocessing.get_context("fork").Process(target=held.clear)
    child.start()
    child.join()
    del held[0]
    assert "Spikes of cells" in Tags(held[0].html()).text
    held.clear()
    assert not folder.exists()


def test_mistakes_name_their_remedy():
    with pytest.warns(UserWarning, match="left out.*output=True"):
        sim = fed(counters(), None)
    with pytest.raises(ValueError, match="output=True"):
        sim.spikes()
    model = counters(record={"every": "sample"})
    model["probes"]["more"] = model["probes"]["firing"]
    sim = fed(model)
    for call, message in [
        (sim.spikes, r"one of the spikes probes \['firing', 'more'\]"),
        (lambda: sim.spikes("v"), "found 'v'"),
        (lambda: sim.spikes("more", batch=2), "expected 0 to 1"),
        (sim.trace, r"numpy.load\(simulation.output / 'v.npy'\)"),
        (fed(counters() | {"probes": {}}).trace, "no record probe"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_network_is_shown_without_a_folder(device):
    model = counters() | {"probes": {}}
    model["layers"]["quiet"] = {"type": "lif", "shape": [3, 4, 2], "tau": 5}
    model["connections"]["damp"] = {"type": "identity", "pre": "cells", "post": "quiet", "channel": "inhibitory"}
    sim = fed(model, None, device=device)
    parts = {
        "drive": "layer",
        "cells": "layer spiking",
        "quiet": "layer spiking",
        "feed: drive → cells": "connection",
        "damp: cells → quiet": "connection inhibitory",
    }
    assert diagram_in(sim._repr_html_()) == parts
    summary = f"<gsyn.Simulation model on {device}: 3 layers, 2 connections, 72 neurons; batch 2, dt 0.5, step "
    assert repr(sim) == summary + "0 of 40>"
    assert "Layer “quiet” never fired" in Tags(sim.run().html()).text
    assert diagram_in(sim._repr_html_()) == parts | {"quiet": "layer spiking silent"}
    assert repr(sim) == summary + "40 of 40, done>"
    assert os.listdir() == []


def test_names_stay_text():
    name = "<img src=x onerror='a'>&\""
    file = Path("<script>.yaml")
    file.write_text(json.dumps(counters(name=name)))
    sim = fed(file)
    (frame,) = Tags(sim.run()._repr_html_()).all("iframe")
    assert "sandbox" in frame
    assert not frame["sandbox"]
    page = Tags(frame["srcdoc"])
    assert name in page.text
    assert not [tag for tag, attributes in page.found if tag == "script" or "onerror" in attributes]
    shown = sim._repr_html_()
    assert name in diagram_in(shown)
    assert file.name in Tags(shown).text
    assert [tag for tag, _ in Tags(shown).found] == ["p", "code", "img", "p", "small"]


def test_a_report_is_still_a_dict():
    report = fed(counters(), "out").run()
    written = json.loads(Path("out/run.json").read_text())
    assert json.loads(json.dumps(report)) == {key: written[key] for key in report}
    assert pickle.loads(pickle.dumps(report)) == report
    assert report["layers"][1]["spikes"] == len(spike_list(40, 0) + spike_list(40, 1))


def test_the_report_of_a_failed_run_has_the_error():
    model = counters()
    model["neurons"]["counter"]["require"] = "t < 5"
    sim = fed(model)
    with pytest.raises(RuntimeError, match="at step 11"):
        sim.run()
    assert "stopped the run at step 11" in Tags(sim.report().html()).text
    assert sim.spikes().tolist() == spike_list(11)


def test_a_training_shows_its_progress_and_its_curves(capsys, device):
    model = {
        "simulation": {"batch": 4},
        "layers": {
            "x": {"type": "input", "shape": [4], "source": np.eye(4), "epochs": 30},
            "y": {"type": "linear", "shape": [4]},
        },
        "connections": {"w": {"type": "dense", "pre": "x", "post": "y", "weights": 0}},
        "training": {
            "loss": {"type": "cross_entropy", "layer": "y", "labels": np.arange(4)},
            "optimiser": {"type": "sgd", "rate": 1},
        },
    }
    sim = gsyn.Simulation(model, train=True, output=True, progress=True, device=device)
    report = sim.run()
    last = capsys.readouterr().err.split("\r")[-1]
    assert "30/30" in last
    assert f"epoch 30, loss {report['epochs'][-1]['loss']:.4g}, accuracy 100.00%]" in last
    assert '<figure class="training"' in report.html()
    assert "w: x → y" in diagram_in(sim._repr_html_())


def test_in_a_kernel():
    """The long call is interrupted once its bar has moved, so nothing depends on the machine's speed."""
    cells = [
        f"import gsyn\nmodel = {counters()!r}\nsim = gsyn.Simulation(model, output=True)\nsim",
        f"sim.feed('drive', {DRIVE.tolist()})\ngsyn._progress._QUIET_SECONDS = 600\nsim.step(40)\nsim.report()",
        "sim.trace()",
        "gsyn._progress._QUIET_SECONDS = 0\ngsyn.Simulation(model, set={'probes': None}, progress=False).step(40)",
        "long = gsyn.Simulation(model, set={'probes': None, 'simulation.steps': 10**12})\nlong.run()",
        "done = long.steps_done\nlong.step(5)\ndone, long.steps_done - done",
    ]
    counts = []
    nbclient, nbformat, settings = map(pytest.importorskip, ["nbclient", "nbformat", "traitlets.config"])

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            moved = len(set(counts)) > 1
            if index == 4:
                counts.extend(map(int, re.findall(r"(\d+)/1000000000000", message["content"].get("text", ""))))
            if not moved and len(set(counts)) > 1:
                os.kill(self.km.provisioner.pid, signal.SIGINT)
            return super().process_message(message, cell, index)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    local = settings.Config({"KernelManager": {"transport": "ipc"}})
    Client(notebook, timeout=300, allow_errors=True, kernel_name="python3", config=local).execute()
    assert [out.evalue for cell in notebook.cells[:4] for out in cell.outputs if out.output_type == "error"] == []
    (network,), (report,), (trace,), quiet, interrupted, after = (cell.outputs for cell in notebook.cells)
    assert diagram_in(network.data["text/html"])["cells"] == "layer spiking"
    assert network.data["text/plain"].startswith("<gsyn.Simulation model on ")
    assert '<figure class="spikes"' in Tags(report.data["text/html"]).all("iframe")[0]["srcdoc"]
    assert trace.data["text/plain"] == "<gsyn.Trace: value[40 times, 24 neurons]>"
    assert quiet == []
    assert interrupted[-1].ename == "KeyboardInterrupt"
    assert counts == sorted(counts)
    assert after[-1].data["text/plain"] == f"({counts[-1]}, 5)"
