"""Sparse networks of spiking layers, against NumPy. Their weights are eighths, so sums are exact."""

import re
import sys

import numpy as np
import pytest
from conftest import PLAIN_PLAN, ROOT, SANITIZED, Project, call, require
from outputs import assert_equal, outputs_of

SHAPES = [[70], [300], [33], [5, 9, 4], [13, 3], [600]]


class RandomCircuit:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.batch, self.steps = int(random.choice([1, 1, 3])), 150
        self.period = int(random.choice([0, 0, 25]))
        self.least_delay = int(random.choice([0, 0, 1, 6]))
        samples = self.batch * self.steps // (self.period or self.steps)
        self.arrays = {"x": (random.random((samples, self.period or self.steps, 40)) < 0.2).astype(np.uint8)}
        self.layers = {"x": {"type": "input", "shape": [40], "source": "x.npy", "sequence": True, "phase": 0}}
        self.connections = {}
        self.cells = [f"p{i}" for i in range(random.integers(1, 5))]
        for name in self.cells:
            shape = SHAPES[random.integers(len(SHAPES))]
            self.arrays[name] = random.integers(6, 12, shape) / 8
            self.layers[name] = {"type": "lif", "shape": shape, "tau": 2, "phase": int(random.integers(3))}
            self.layers[name] |= {"threshold": f"{name}.npy"} | ({"restart_on": "x"} if self.period else {})
        for post in self.cells:
            self.connect("x", post, 4)
            for pre in self.cells:
                if random.random() < 0.7:
                    self.connect(pre, post, int(random.choice([3, 20, 320])))
        if random.random() < 0.3:
            pre, post = random.choice(self.cells, 2)
            self.arrays["dense"] = random.integers(-1, 2, (self.size(post), self.size(pre))) / 8
            if len(self.layers[pre]["shape"]) == len(self.layers[post]["shape"]) == 1:
                keys = {"weights": "dense.npy", "delay": int(random.choice([0, 5]))}
                self.connections["dense"] = {"type": "dense", "pre": pre, "post": post, **keys}

    def size(self, layer):
        return int(np.prod(self.layers[layer]["shape"]))

    def connect(self, pre, post, degree):
        random, name, count = self.random, f"{pre}_{post}", degree * self.size(post)
        rule = [{"indegree": degree}, {"total": count}, {"outdegree": count // self.size(pre) + 1}][random.integers(3)]
        count = rule.get("outdegree", 0) * self.size(pre) or count
        self.arrays[name] = random.integers(*((4, 12) if pre == "x" else (-3, 3)), count) / 8
        self.connections[name] = {"type": "sparse", "pre": pre, "post": post, "weights": f"{name}.npy", **rule} | {
            "repeats": True,
            "delay": int(random.choice([0, 0, 2])),
            "delay_range": [self.least_delay, self.least_delay + int(random.choice([0, 3, 40]))],
            "channel": "inhibitory" if pre != "x" and degree < 10 else "excitatory",
        }

    def model(self, with_wiring=False):
        probes = {
            "spikes": {"type": "record", "layer": self.cells},
            "list": {"type": "spikes", "layer": self.cells[0], "format": "npy"},
            "rate": {"type": "rates", "layer": self.cells[0], "every": 50, "per": "neuron"},
            "v": {"type": "record", "layer": self.cells[-1], "variable": "v"},
        }
        for name in self.connections.keys() - {"dense"} if with_wiring else ():
            probes[f"rows_{name}"] = {"type": "synapses", "connection": name}
        simulation = {"batch": self.batch, "steps": self.steps}
        return {"simulation": simulation, "layers": self.layers, "connections": self.connections, "probes": probes}

    def synapses(self, project, name):
        if name != "dense":
            return project.array(f"rows_{name}")
        post, pre = np.indices(self.arrays[name].shape).reshape(2, -1)
        return np.stack([pre, post, self.arrays[name].ravel(), 0 * pre], 1)

    def answer(self, project):
        """Each synapse looks back for its spike."""
        project.write(self.model(with_wiring=True), **self.arrays).run("--device", "cpu")
        rows = {name: self.synapses(project, name) for name in self.connections}
        length = self.period or self.steps
        spikes = {name: np.zeros((self.steps, self.batch, self.size(name))) for name in self.cells}
        spikes["x"] = self.arrays["x"].reshape(-1, self.batch, length, 40).swapaxes(1, 2).reshape(self.steps, -1, 40)
        v = {name: np.zeros(spikes[name].shape, np.float32) for name in self.cells}
        for step in range(self.steps):
            for name in sorted(self.cells, key=lambda each: self.layers[each]["phase"]):
                drive = np.zeros((self.size(name), self.batch))
                for key, c in self.connections.items():
                    if c["post"] != name:
                        continue
                    pre, post, eighths, delay = (rows[key] * [1, 1, 8, 1]).astype(int).T
                    lag = c["delay"] + delay + (self.layers[c["pre"]]["phase"] >= self.layers[name]["phase"])
                    sent = (
                        spikes[c["pre"]][np.maximum(step - lag, 0), :, pre]
                        * (eighths * (lag <= step % length))[:, None]
                    )
                    sign = -1 if c.get("channel") == "inhibitory" else 1
                    drive += sign / 8 * np.stack([np.bincount(post, each, len(drive)) for each in sent.T], 1)
                before = v[name][step - 1] * (step % length > 0)
                after = before + (drive.T.astype(np.float32) - before) / np.float32(2)
                spikes[name][step] = after >= self.arrays[name].ravel()
                v[name][step] = np.where(spikes[name][step], 0, after)
        return spikes, v

    def check(self, project, answer):
        spikes, v = answer
        for name in self.cells:
            np.testing.assert_array_equal(project.array(f"spikes_{name}").reshape(spikes[name].shape), spikes[name])
        last, first = v[self.cells[-1]], spikes[self.cells[0]]
        assert first.mean() > 0.002
        np.testing.assert_array_equal(project.array("v").reshape(last.shape), last)
        np.testing.assert_array_equal(project.array("list"), np.argwhere(first) + np.array([1, 0, 0]))
        rates = first.reshape(3, 50, -1).mean(1)
        np.testing.assert_allclose(project.array("rate").reshape(rates.shape), rates, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_circuit_gives_the_spikes_of_numpy_in_any_plan(on_each_device, seed, monkeypatch):
    circuit = RandomCircuit(seed)
    answer = circuit.answer(on_each_device)
    on_each_device.write(circuit.model())
    for options in ([], ["--no-time-blocking"], PLAIN_PLAN):
        on_each_device.run(*options)
        circuit.check(on_each_device, answer)
    if on_each_device.device == "cuda":
        monkeypatch.setenv("GSYN_SHARED_CARD", "1")
        on_each_device.run()
        circuit.check(on_each_device, answer)


@pytest.mark.parametrize("seed", range(12, 18))
def test_spikes_under_way_outlast_a_checkpoint_in_any_plan(on_each_device, seed):
    circuit = RandomCircuit(seed)
    answer = circuit.answer(on_each_device)
    on_each_device.write(circuit.model() | {"checkpoint": {}}).run("--steps", 31)
    for steps, options in [(50, []), (53, ["--no-fusion"]), (90, ["--no-time-blocking"]), (150, [])]:
        on_each_device.run("--resume", "--steps", steps, *options)
    circuit.check(on_each_device, answer)


@pytest.mark.parametrize("seed", [18, 19, 20, 21, 22, 23])
def test_any_split_gives_the_same_spikes(on_each_device, seed):
    circuit = RandomCircuit(seed)
    answer = circuit.answer(on_each_device)
    circuit.layers["wide"] = {"type": "poisson", "shape": [4, 4, 1]}
    on_each_device.write(circuit.model() | {"checkpoint": {}}).run("--steps", 60, "--split", "x=3")
    on_each_device.run("--resume", "--steps", 100, "--split", "y=2,x=2" if circuit.batch == 1 else "batch=2,x=2")
    on_each_device.run("--resume")
    circuit.check(on_each_device, answer)


def balanced(neurons):
    """A chaotic network with drawn weights, in which one wrong bit soon changes every spike."""
    cell = {"type": "current_lif", "phase": 0, "tau": 10, "tau_synapse": 2, "bias": 1.3, "refractory": 2}
    cell["start"] = {"type": "uniform"}
    wiring = {"type": "sparse", "pre": ["E", "I"], "post": ["E", "I"], "probability": 0.1}
    wiring["weights"] = {"by_pre": [{"type": "lognormal", "mu": -3}, {"type": "normal", "mean": -0.5, "std": 0.2}]}
    wiring["delay_times"] = {"type": "normal", "mean": 1.5, "std": 0.7, "min": 0.35}
    return {
        "simulation": {"dt": 0.1, "steps": 1500},
        "layers": {"E": cell | {"shape": [neurons * 4 // 5]}, "I": cell | {"shape": [neurons // 5]}},
        "connections": {"from": wiring},
        "probes": {
            "spikes": {"type": "spikes", "layer": ["E", "I"], "format": "npy"},
            "v": {"type": "record", "layer": "E", "variable": "v", "every": 500},
        },
    }


@pytest.mark.parametrize(
    "options", [["--threads", 3], ["--split", "x=3"], ["--device", "cuda"], ["--device", "cuda", "--split", "x=2"]]
)
def test_drawn_weights_give_equal_bits_on_any_device_threads_and_split(project, options):
    require("cuda" if "cuda" in options else "cpu")
    project.write(balanced(4000)).run("--threads", 1)
    expected = outputs_of(project)
    assert len(expected["spikes_E.npy"]) > 2000
    project.run(*options)
    assert_equal(outputs_of(project), expected)


def test_a_probe_of_the_weights_changes_no_spike(on_each_device):
    model = balanced(1000)
    on_each_device.write(model).run()
    expected = on_each_device.array("v")
    model["probes"]["w"] = {"type": "weights", "connection": "from_E_to_E", "every": 1500}
    on_each_device.write(model).run()
    np.testing.assert_array_equal(on_each_device.array("v"), expected)


def test_a_sum_keeps_small_weights_beside_large_ones(on_each_device):
    rows = np.array([[0, 0, 1e6], [1, 0, -1e6], [2, 0, 1e-3], [2, 1, 1e-3]])
    model = {
        "simulation": {"steps": 1},
        "layers": {"a": {"type": "poisson", "shape": [3], "rate": 1}, "b": {"type": "lif", "shape": [2], "tau": 1}},
        "connections": {"ab": {"type": "sparse", "pre": "a", "post": "b", "synapses": "rows.npy"}},
        "probes": {"v": {"type": "record", "layer": "b", "variable": "v"}},
    }
    on_each_device.write(model, rows=rows).run()
    np.testing.assert_allclose(on_each_device.array("v").ravel(), 1e-3, rtol=2e-7)


def device_bytes(*arguments):
    text = call("check", *arguments, "--device", "cpu").stdout
    return int(re.search(r"memory: ([\d,]+) bytes", text)[1].replace(",", "")), text


def test_a_synapse_takes_eight_bytes_on_its_own_rank(project):
    brunel = ROOT / "params" / "brunel.yaml"
    whole, text = device_bytes(brunel)
    assert "4 sparse connections + E + I, as a circuit in rounds of 15" in text
    assert 8 < whole / 15_625_000 < 8.7
    quarter, text = device_bytes(brunel, "--split", "x=4")
    assert 2 < quarter / 15_625_000 < 2.4
    assert "0 bytes in 0.0667 exchanges a step, and 8 bytes for each spike" in text


def test_check_says_what_keeps_a_connection_out_of_its_circuit(project):
    model = balanced(100)
    model["connections"]["odd"] = {"type": "sparse", "pre": "E", "post": "I", "total": 9, "weights": 1, "release": 0.5}
    text = call("check", project.write(model).model, "--device", "cpu").stdout
    assert "'odd' is in no circuit, and takes launches of its own: it has a release." in text
    assert "4 sparse connections + E + I, as a circuit" in text


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps freed memory")
@pytest.mark.parametrize(
    "keys",
    [
        {"indegree": 1000, "weights": {"type": "normal"}},
        {"synapses": "rows.npy"},
        {"indegree": 1000, "weights": 0.1, "release": 0.5},
        {"indegree": 1000, "weights": 0.1, "learn": {"type": "stdp", "potentiation": 0.1, "depression": 0.1}},
        {"indegree": 10, "weights": 0.1, "delay_range": [0, 2000]},
    ],
)
def test_check_tells_the_main_memory_of_a_run(project, keys):
    layers = {"a": {"type": "poisson", "shape": [8000], "rate": 0.01}, "b": {"type": "lif", "shape": [8000], "tau": 9}}
    model = {"layers": layers, "connections": {"ab": {"type": "sparse", "pre": "a", "post": "b", **keys}}}
    project.write(
        model | {"simulation": {"steps": 2}, "checkpoint": {}},
        rows=np.ones((8_000_000 * ("synapses" in keys), 3), np.uint8),
    )
    told = re.search(r"in all: about ([\d.]+) MB", call("check", project.model, "--device", "cpu").stdout)
    # A forked child would start with the peak of pytest.
    measure = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN)[2])"
    )
    kilobytes = int(project.run(wrapper=[sys.executable, "-c", measure]).stdout.split()[-1])
    assert float(told[1]) == pytest.approx(kilobytes * 1024 / 1e6, rel=0.15)


def test_a_table_on_cuda_holds_more_than_two_billion_synapses(tmp_path):
    """All fire, so each sum counts its synapses. The rows of the second source lie beyond 2^31."""
    require("cuda")
    source = {"type": "poisson", "shape": [50_000], "rate": 1}
    wiring = {"type": "sparse", "pre": ["a", "b"], "post": "c", "repeats": True}
    model = {
        "simulation": {"steps": 2},
        "layers": {"a": source, "b": source, "c": {"type": "lif", "shape": [22_000], "tau": 1, "threshold": 1e9}},
        "connections": {"from": wiring | {"indegree": {"by_pre": [100_000, 7]}, "weights": {"by_pre": [1, 0.25]}}},
        "probes": {"v": {"type": "record", "layer": "c", "variable": "v"}},
    }
    project = Project(tmp_path, "cuda").write(model)
    result = project.attempt()
    if "of GPU memory, and" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(project.array("v"), 100_001.75)


def test_a_reader_with_a_shorter_lag_than_the_circuit_resumes(on_each_device):
    model = balanced(300) | {"checkpoint": {}}
    weights = {"type": "normal", "std": 0.1}
    model["connections"]["from"]["delay"] = 10
    model["connections"]["near"] = {"type": "dense", "pre": "E", "post": "E", "weights": weights, "delay": 2}
    on_each_device.write(model).run("--route", "events")
    expected = outputs_of(on_each_device)
    for steps in (150, 400, 777, 1500):
        on_each_device.run("--route", "events", "--steps", steps, *["--resume"] * (steps > 150))
    assert_equal(outputs_of(on_each_device), expected)


@pytest.mark.parametrize(("order", "lag"), [(["x", "masked", "cells"], 1), (["x", "cells", "masked"], 0)])
def test_a_mask_sees_a_circuit_in_the_order_of_the_file(on_each_device, order, lag):
    layers = {
        "x": {"type": "poisson", "shape": [20], "rate": 0.3, "phase": 0},
        "masked": {"type": "poisson", "shape": [40], "rate": 1, "phase": 1, "mask": "cells"},
        "cells": {"type": "lif", "shape": [40], "tau": 2, "phase": 1},
    }
    model = {
        "simulation": {"steps": 60},
        "layers": {name: layers[name] for name in order},
        "connections": {"c": {"type": "sparse", "pre": "x", "post": "cells", "probability": 0.3, "weights": 1}},
        "probes": {"all": {"type": "record", "layer": ["masked", "cells"]}},
    }
    on_each_device.write(model).run()
    cells = on_each_device.array("all_cells")
    assert 0.1 < cells.mean() < 0.9
    np.testing.assert_array_equal(on_each_device.array("all_masked")[lag:], cells[: 60 - lag])


@pytest.mark.parametrize(
    "keys",
    [
        {"outdegree": 250},
        {"indegree": 250, "learn": {"type": "stdp", "potentiation": 0.1, "depression": 0.1}},
        {"outdegree": 1000, "release": 0.5, "normalise": {"type": "sum", "per": "pre"}},
    ],
)
def test_a_rank_holds_its_share_of_the_synapses(project, keys):
    cells = {"type": "lif", "shape": [4000], "tau": 2}
    connection = {"type": "sparse", "pre": "a", "post": "a", "weights": 1, **keys}
    project.write({"simulation": {"steps": 1}, "layers": {"a": cells}, "connections": {"c": connection}})
    assert 3.5 < device_bytes(project.model)[0] / device_bytes(project.model, "--split", "x=4")[0] < 4.1


def reservoir(size):
    layers = {
        "x": {"type": "input", "shape": [size], "source": "x.npy", "sequence": True},
        "few": {"type": "poisson", "shape": [7], "rate": 0.3},
        "cells": {"type": "lif", "shape": [size], "tau": 3},
        "out": {"type": "integrator", "shape": [5]},
    }
    eighths = {"type": "sparse", "weights": 0.125, "outdegree": 6}
    connections = {
        "drive": {"type": "identity", "pre": "x", "post": "cells"},
        "spread": {"pre": "x", "post": "cells", **eighths},
        "into": {"type": "dense", "pre": "few", "post": "cells", "weights": "into.npy", "bias": "bias.npy"},
        "loop": {"pre": "cells", "post": "cells", **eighths},
        "read": {"type": "dense", "pre": "cells", "post": "out", "weights": "read.npy"},
    }
    connections["read"]["learn"] = {"type": "hebbian", "rate": 2**-6, "every": 8}
    probes = {"all": {"type": "record", "layer": ["cells", "out"]}}
    random = np.random.default_rng(5)
    shapes = {"into": (size, 7), "bias": (size,), "read": (5, size)}
    arrays = {name: random.integers(-2, 6, shape).astype("f4") / 8 for name, shape in shapes.items()}
    arrays["x"] = (random.random((1, 16, size)) < 0.3).astype("f4")
    return {"layers": layers, "connections": connections, "probes": probes, "checkpoint": {}}, arrays


def test_tiles_cut_a_flat_population_with_an_input_and_dense_connections(on_each_device):
    model, arrays = reservoir(101)
    on_each_device.write(model, **arrays).run()
    expected = outputs_of(on_each_device)
    assert 0.05 < on_each_device.array("all_cells").mean() < 0.9
    on_each_device.run("--steps", 5, "--split", "x=3")
    on_each_device.run("--resume", "--split", "x=2")
    assert_equal(outputs_of(on_each_device), expected)


def test_a_rank_holds_its_share_of_a_reservoir(project):
    model, arrays = reservoir(40_000)
    model["connections"]["loop"]["outdegree"] = 500
    project.write(model, **arrays)
    assert 3.3 < device_bytes(project.model)[0] / device_bytes(project.model, "--split", "x=4")[0] < 4.1


def test_tiles_cut_clones_and_transposes_as_they_cut_their_originals(on_each_device):
    model, arrays = reservoir(101)
    model["layers"] |= {
        name: {"type": "linear", "shape": [size]} for name, size in [("back", 7), ("again", 101), ("twin", 5)]
    }
    model["connections"] |= {
        "back": {"type": "transpose", "of": "into", "pre": "cells", "post": "back"},
        "again": {"type": "clone", "of": "into", "pre": "few", "post": "again"},
        "twin": {"type": "clone", "of": "read", "pre": "again", "post": "twin"},
    }
    model["probes"]["all"]["layer"] += ["back", "again", "twin"]
    on_each_device.write(model, **arrays).run()
    expected = outputs_of(on_each_device)
    assert "cannot be cut" not in on_each_device.run("--split", "x=3").stderr
    assert_equal(outputs_of(on_each_device), expected)
