"""Real MPI jobs against NumPy, and against one process."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from conftest import GSYN, PLAIN_PLAN, SANITIZED, call, children_of, launcher, registered
from connection_models import model_of
from outputs import assert_close, assert_equal, outputs_of
from PIL import Image
from pv_files import read_pvp
from random_models import random_model
from spiking_models import spiking_model
from stateful_models import stateful_model
from test_networks import assert_like_numpy

SPLITS = ["batch=2", "y=3", "y=2,x=2", "batch=2,x=3"]
SOME_SPLITS = SPLITS[3:] if SANITIZED else SPLITS
# The property tests draw this many times their seeds.
FACTOR = int(os.environ.get("GSYN_CASE_FACTOR", "1"))

SHEET = """
simulation: {batch: 2, steps: 12}
layers:
  noise: {type: poisson, shape: [12, 16, 8], rate: 0.2}
  cells: {type: lif, shape: [12, 16, 8], tau: 2}
  pooled: {type: linear, shape: [6, 8, 8]}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 3, weights: 0.0625}
  pool: {type: pool, pre: cells, post: pooled}
probes:
  pooled: {type: record, layer: pooled}
"""


@pytest.mark.parametrize("split", SOME_SPLITS)
@pytest.mark.parametrize("kind", registered("connections"))
@pytest.mark.parametrize("draw", range(FACTOR))
def test_every_connection_type_matches_numpy(on_each_device, kind, split, draw):
    assert_like_numpy(on_each_device, *model_of(kind, 4 * draw + SPLITS.index(split)), "--split", split)


@pytest.mark.parametrize("seed", range((2 if SANITIZED else 8) * FACTOR))
def test_random_networks_match_numpy(on_each_device, seed):
    model, arrays, oracle = random_model(seed)
    has_depth = len(model["layers"]["l0"]["shape"]) == 4
    split = "z=2,x=2" if has_depth else ["y=2,x=3", "x=5", "batch=3,y=2", "y=4"][seed % 4]
    assert_like_numpy(on_each_device, model, arrays, oracle, "--split", split)


@pytest.mark.parametrize("seed", range((2 if SANITIZED else 8) * FACTOR))
def test_spiking_networks_give_the_same_bits_under_every_rule(on_each_device, seed):
    model, arrays = spiking_model(seed)
    on_each_device.write(model, **arrays).run("--route", "events", *PLAIN_PLAN)
    expected = outputs_of(on_each_device)
    rule = PLAIN_PLAN[seed // 2 % 4 :][: seed % 2]
    on_each_device.run("--split", ["y=2,x=2", "x=2", "y=3"][seed % 3], *rule)
    assert_equal(outputs_of(on_each_device), expected)


@pytest.mark.parametrize("name", [*registered("learning rules"), "coding", "noisy"])
def test_learning_noise_and_probes_match_one_process(on_each_device, name):
    model, arrays = stateful_model(name)
    on_each_device.write(model, **arrays).run()
    expected = outputs_of(on_each_device)
    for split in SOME_SPLITS + ["z=2,y=2"] * (name == "noisy"):
        on_each_device.run("--split", split)
        found = outputs_of(on_each_device)
        assert_close(found, expected)
        if name == "noisy":
            assert 0.01 < found["cells.active_share"] < 0.5
            exact = ["noise.npy", "plain.npy", "v.npy", "cells.spikes", "rates.active_share", "accuracy.correct"]
            assert_equal(*[{key: run[key] for key in exact} for run in (found, expected)])


def test_the_interior_and_the_rim_of_a_tile_fit_together(on_each_device):
    """Tiles must be large for a delivery to be computed in pieces."""
    weights = {"type": "normal", "std": 0.1}
    model = {
        "simulation": {"batch": 2, "steps": 6},
        "layers": {
            "noise": {"type": "poisson", "shape": [41, 38, 8], "rate": 0.2},
            "sheet": {"type": "leaky_integrator", "shape": [41, 38, 2], "tau": 2, "border": "mirror"},
            "pooled": {"type": "linear", "shape": [20, 19, 2], "border": "wrap"},
            "wide": {"type": "linear", "shape": [40, 38, 1]},
        },
        "connections": {
            "a": {"type": "conv", "pre": "noise", "post": "sheet", "kernel": 3, "weights": weights, "bias": 0.5},
            "b": {
                "type": "conv",
                "pre": "sheet",
                "post": "sheet",
                "kernel": 3,
                "dilation": 2,
                "weights": weights,
                "delay": 1,
            },
            "c": {"type": "pool", "pre": "sheet", "post": "pooled", "kernel": 3, "mode": "average"},
            "d": {"type": "conv_transpose", "pre": "pooled", "post": "wide", "kernel": 4, "weights": weights},
        },
        "probes": {name: {"type": "record", "layer": name} for name in ["sheet", "wide"]},
    }
    on_each_device.write(model).run()
    expected = outputs_of(on_each_device)
    on_each_device.run("--split", "y=2,x=2")
    assert_close(outputs_of(on_each_device), expected)


@pytest.mark.parametrize(("side", "padding", "split"), [(29, 2, "y=2"), (33, 0, "y=2,x=2"), (31, 1, "y=3")])
def test_spikes_reach_the_rim_of_a_transposed_convolution(on_each_device, side, padding, split):
    on_each_device.write(f"""
simulation: {{steps: 4}}
layers: {{noise: {{type: poisson, shape: [16, 16, 8], rate: 0.1}}, wide: {{type: linear, shape: [{side}, {side}, 2]}}}}
connections:
  up: {{type: conv_transpose, pre: noise, post: wide, kernel: 3, stride: 2, padding: {padding}, weights: 0.5}}
probes: {{wide: {{type: record, layer: wide}}}}
""").run()
    expected = outputs_of(on_each_device)
    on_each_device.run("--split", split)
    assert_close(outputs_of(on_each_device), expected)


def test_step_zero_sees_no_border_between_tiles(on_each_device):
    model = {
        "simulation": {"steps": 1, "step_zero": True},
        "layers": {
            "silent": {"type": "linear", "shape": [1, 4, 1], "border": 1},
            "total": {"type": "integrator", "shape": [1, 4, 1], "step_zero": "update"},
        },
        "connections": {"near": {"type": "conv", "pre": "silent", "post": "total", "kernel": [1, 3], "weights": 1}},
        "probes": {"total": {"type": "record", "layer": "total"}},
    }
    on_each_device.write(model).run("--split", "x=2")
    assert on_each_device.array("total").ravel().tolist() == [2, 0, 0, 2]


def test_gap_junctions_and_images_cross_tiles(project):
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(5, 9, 11), dtype=np.uint8)):
        Image.fromarray(pixels).save(project.folder / f"{number}.png")
    project.write("""
simulation: {batch: 2}
layers:
  image: {type: images, shape: [6, 7, 1], source: ., crop: random, resize: none, hold: 3, shuffle: true}
  cells: {type: conductance_lif, shape: [6, 7, 1], threshold: 50}
connections:
  drive: {type: identity, pre: image, post: cells}
  gaps: {type: conv, pre: cells, post: cells, channel: gap, kernel: 3, weights: 0.25}
probes:
  v: {type: record, layer: cells, variable: v}
""").run()
    expected = outputs_of(project)
    project.run("--split", "batch=2,y=2")
    assert_close(outputs_of(project), expected)


def test_an_array_of_many_slabs_keeps_its_order(project):
    values = np.arange(2 * 700 * 801 * 2, dtype=np.float32).reshape(2, 700, 801, 2)
    layers = {"x": {"type": "input", "shape": [700, 801, 2], "source": "x.npy"}}
    model = {"simulation": {"batch": 2}, "layers": layers, "probes": {"x": {"type": "record", "layer": "x"}}}
    project.write(model, x=values).run("--split", "y=2,x=2")
    np.testing.assert_array_equal(project.array("x")[0], values)


@pytest.mark.parametrize("sparse", [False, True])
def test_pvp_frames_of_many_slabs_keep_their_order(project, sparse):
    random = np.random.default_rng(0)
    values = random.random((2, 700, 801, 2), np.float32) * (random.random((2, 700, 801, 2)) < 0.1)
    layers = {"x": {"type": "input", "shape": [700, 801, 2], "source": "x.npy"}}
    probes = {"x": {"type": "pvp", "layer": "x", "sparse": sparse}}
    project.write({"simulation": {"batch": 2}, "layers": layers, "probes": probes}, x=values).run("--split", "y=2,x=2")
    np.testing.assert_array_equal([frame.values for frame in read_pvp(project.output / "x.pvp")], values)


def test_the_spikes_of_a_large_layer_keep_their_order(project):
    values = np.random.default_rng(0).random((2, 500, 601, 2)) < 0.01
    values[0, 200:] = False
    layers = {"x": {"type": "input", "shape": [500, 601, 2], "source": "x.npy"}}
    probes = {"spikes": {"type": "spikes", "layer": "x", "format": "npy"}}
    project.write({"simulation": {"batch": 2}, "layers": layers, "probes": probes}, x=values).run("--split", "y=2,x=2")
    np.testing.assert_array_equal(project.array("spikes")[:, 1:], np.argwhere(values.reshape(2, -1)))


def test_tiles_keep_the_fast_plan_and_send_bits(on_each_device):
    project = on_each_device.write(SHEET)
    plans = [
        call("check", project.model, "--device", project.device, *split, ranks=ranks).stdout
        for split, ranks in [([], None), (["--split", "y=3,x=2"], 6), (["--split", "y=3,x=4"], None)]
    ]
    whole, tiled, _ = (plan[plan.index("\nstage") : plan.index("\nmemory")] for plan in plans)
    assert "cells + pool + pooled" in tiled
    assert tiled == whole
    # The 4 × 4 tile in the middle sends four edges and four corners: 20 cells, with a byte for each of 2 elements.
    assert "sends: 40 bytes" in plans[2]


def test_bench_counts_the_whole_model(project):
    project.write(SHEET).run()
    result = call("bench", project.model, "--device", "cpu", "--json", "--split", "y=2", ranks=2)
    spikes = [
        [layer.get("spikes") for layer in report["layers"]] for report in (json.loads(result.stdout), project.report())
    ]
    assert spikes[0] == spikes[1]


@pytest.mark.parametrize(
    ("ranks", "options", "message"),
    [
        (3, [], "has more parts than the batch of 2; --split batch=1,x=3 works on 3 ranks"),
        (4, ["--split", "y=3"], "needs 3 ranks, and there are 4; --split batch=2,x=2 works on 4 ranks"),
        (2, ["--split", "z=2"], "along z than any layer has cells, which is 1; --split batch=2 works"),
        (2, ["--set", "layers.cells.tau=-1"], "tau: found '-1'"),
        (None, ["--split", "y=2"], "start gsyn with mpirun -np 2"),
        (None, ["--split", "bacth=2"], "did you mean 'batch'?"),
        (None, ["--split", "y=0"], "expected 1 part or more"),
        (None, ["--split", "y=2,y=2"], "y is given twice"),
        (None, ["--split", "2"], "expected AXIS=PARTS"),
    ],
)
def test_a_split_that_cannot_work_is_refused_once(project, ranks, options, message):
    assert project.write(SHEET).refusal(*options, ranks=ranks).count(message) == 1


@pytest.mark.parametrize(
    ("value", "status", "message"), [(np.nan, 1, "holds NaN or infinity at step 2"), (1e60, 2, "too large")]
)
def test_a_fault_in_the_last_ranks_sample_stops_all_in_order(project, value, status, message):
    values = np.ones((9, 2))
    values[5, 1] = value
    layers = {"x": {"type": "input", "shape": [2], "source": "x.npy"}}
    model = {"simulation": {"batch": 3}, "layers": layers, "probes": {"x": {"type": "record", "layer": "x"}}}
    result = project.write(model, x=values).attempt(ranks=3)
    assert (result.returncode, result.stderr.count(message)) == (status, 1)
    assert project.report()["status"] == "failed"
    np.testing.assert_array_equal(project.array("x")[0], values[:3])


@pytest.mark.parametrize("failing", [0, 1])
def test_a_rank_that_fails_alone_ends_the_job(project, failing):
    arguments = [project.write(SHEET).arguments("--split", "y=2") for _ in range(2)]
    arguments[failing][1] += ".missing"
    command = [
        *launcher(1),
        GSYN,
        *arguments[0],
        ":",
        "-x",
        "ASAN_OPTIONS=detect_leaks=0",
        "-np",
        "1",
        GSYN,
        *arguments[1],
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, len(re.findall("^gsyn: ", result.stderr, re.MULTILINE))) == (2, 1)
    assert "model.yaml.missing" in result.stderr


@pytest.mark.parametrize(("threads", "warnings"), [(1, 0), (64, 1)])
def test_threads_on_one_core_get_one_warning(project, threads, warnings):
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    command = [*launcher(2), *pinned, GSYN, *project.write(SHEET).arguments("--threads", threads)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert result.stderr.count("threads to one core") == warnings


def test_without_a_launcher_no_other_process_starts(project):
    with project.write(SHEET).start("--steps", 10**8, "--set", "probes=null") as process:
        try:
            assert "100000000 steps" in process.stdout.readline()
            children = children_of(process)
        finally:
            process.kill()
    assert children == []
