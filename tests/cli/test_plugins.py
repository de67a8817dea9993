"""Loading plugins, and each kind of type in tests/plugins. The example's type goes through the registry-wide tests."""

import os
import shutil

import numpy as np
import pytest
from conftest import DEPRESSING, EVERY_KIND, FAULTY, PLUGINS, ROOT, call, missing_gpu, registered
from connection_models import model_of
from oracle_plugins import is_plugin
from outputs import assert_close, assert_equal, outputs_of
from test_checkpoints import AT_THE_END, run_in_legs, unbroken
from test_networks import assert_like_numpy

CONNECTIONS = [kind for kind in registered("connections", EVERY_KIND) if is_plugin(kind)]
STEADY = "simulation: {steps: 2}\nlayers: {a: {type: steady, shape: [3]}}\nprobes: {a: {type: record, layer: a}}\n"
SAMPLES, BATCH, HOLD = 5, 3, 4


@pytest.mark.parametrize("kind", CONNECTIONS)
def test_each_pattern_matches_numpy_on_tiles_and_across_a_checkpoint(on_each_device, kind):
    model, arrays, oracle = model_of(kind, 0)
    assert_like_numpy(on_each_device, model, arrays, oracle)
    expected = unbroken(on_each_device.write(model | AT_THE_END, **arrays))
    legs = ["--steps", 3, "--split", "y=2,x=2"], ["--steps", 8, "--split", "batch=2"], ["--split", "x=3"]
    assert_close(run_in_legs(on_each_device, *legs), expected)


def learning_model():
    """Its numbers are exact in float32, so no rounding can move a spike. The weights that learn drive no spikes."""
    random = np.random.default_rng(1)
    arrays = {"x": random.integers(0, 3, (SAMPLES, 4, 6, 2)), "w": random.integers(-4, 5, (2, 2, 1, 1)) / 8}
    shape, restarts = [4, 6, 2], {"restart_on": "x"}
    learn = {"type": "covariance", "rate": 2**-10, "anti": True, "every": 2}
    model = {
        "plugins": [EVERY_KIND],
        "simulation": {"batch": BATCH},
        "layers": {
            "x": {"type": "input", "shape": shape, "source": "x.npy", "hold": HOLD},
            "cells": {"type": "counter", "shape": shape, "limit": 5, "reset": "subtract", **restarts},
            "out": {"type": "linear", "shape": shape},
        },
        "connections": {
            "drive": {"type": "identity", "pre": "x", "post": "cells", "channel": "doubled"},
            "read": {"type": "conv", "pre": "cells", "post": "out", "kernel": 1, "weights": "w.npy", "learn": learn},
        },
        "probes": {
            "count": {"type": "record", "layer": "cells", "variable": "count"},
            "peak": {"type": "peak", "layer": "cells", "variable": "count", "every": "sample", "region": {"x": [1, 6]}},
        },
    }
    return model | AT_THE_END, arrays


def test_a_layer_a_rule_and_a_probe_match_numpy(on_each_device):
    model, arrays = learning_model()
    on_each_device.write(model, **arrays).run()
    weights, velocity, product = arrays["w"][:, :, 0, 0], 0, 0
    counts, peaks, spike_count = [], [], 0
    for step in range(2 * HOLD):
        shown = arrays["x"][step // HOLD * BATCH :][:BATCH]
        if step % HOLD == 0:
            count, pre, post = np.ones((BATCH, 4, 6, 2)), 0, 0
        count[: len(shown)] += 2 * shown
        spikes = count >= 5
        count -= 5 * spikes
        counts.append(count.copy())
        spike_count += spikes[: len(shown)].sum()
        pre, post = 0.5 * pre + spikes - 0.25, 0.5 * post + spikes @ weights.T - 0.125
        product += np.einsum("byxo,byxi->oi", post[: len(shown)], pre[: len(shown)])
        if step % 2 == 1:
            velocity, product = 0.5 * velocity - 2**-10 * product, 0
            weights = weights + velocity
        if step % HOLD == HOLD - 1:
            peaks += [[region.max(), region.argmax() % 2] for region in count[: len(shown), :, 1:]]
    found = outputs_of(on_each_device)
    np.testing.assert_array_equal(found["count.npy"], counts)
    np.testing.assert_array_equal(found["peak.csv: step,time,batch,sample,peak,feature"][:, 4:], peaks)
    np.testing.assert_allclose(found["read.weights.npy"][:, :, 0, 0], weights, rtol=1e-5, atol=1e-6)
    assert found["cells.spikes"] == spike_count > 0
    assert np.abs(weights - arrays["w"][:, :, 0, 0]).min() > 1e-3


def test_they_resume_bit_for_bit_and_move_between_splits(on_each_device):
    model, arrays = learning_model()
    expected = unbroken(on_each_device.write(model, **arrays))
    assert_equal(run_in_legs(on_each_device, ["--steps", 3], []), expected)
    shutil.rmtree(on_each_device.output)
    legs = ["--steps", 1, "--split", "y=2,x=2"], ["--steps", 5, "--split", "batch=2"], ["--split", "x=2"]
    assert_close(run_in_legs(on_each_device, *legs), expected)


def test_the_example_runs_as_shipped_and_resumes_with_a_moved_library(on_each_device):
    project = on_each_device.write((ROOT / "examples" / "plugin" / "model.yaml").read_text() + "checkpoint: {}\n")
    shutil.copy(DEPRESSING, project.folder)
    project.run("--steps", 200)
    assert str(project.folder / "libdepressing.so") in (project.output / "resolved.yaml").read_text()
    project.run("--resume", "--set", "plugins=null", "--plugin", DEPRESSING)
    assert project.report()["resumed_after_step"] == 200
    rates = np.loadtxt(project.output / "rate.csv", delimiter=",", skiprows=1)[:, -1]
    assert rates[0] > 3 * rates[-1] > 0


def test_check_runs_no_code_unless_asked(project):
    mark = project.folder / "mark"
    environment = os.environ | {"MARK": str(mark)}
    project.write(f"plugins: [{FAULTY}]\n" + STEADY)
    result = call("check", project.model, env=environment)
    assert (result.returncode, mark.exists()) == (2, False)
    assert "only with --load-plugins" in result.stderr
    assert call("check", project.model, "--set", "layers.a.type=linear", env=environment).returncode == 0
    assert not mark.exists()
    for asked in [["--load-plugins"], ["--plugin", FAULTY]]:
        assert "steady" in call("check", project.model, *asked, env=environment).stdout
        mark.unlink()


def test_keys_are_listed_and_checked(project):
    listed = call("list", "counter", "--plugin", EVERY_KIND).stdout
    assert "limit: a whole number from 1 to 100 (required)" in listed
    assert "reset: zero or subtract (default: zero)" in listed
    model, arrays = model_of("depressing", 0)[:2]
    name = next(name for name, c in model["connections"].items() if c["type"] == "depressing")
    project.write(model, **arrays)
    assert "expected a number above 0 and at most 1" in project.refusal("--set", f"connections.{name}.use=0")
    assert "did you mean 'tau'" in project.refusal("--set", f"connections.{name}.taus=1")
    assert "it is for a conv" in project.refusal("--set", f"connections.{name}.learn={{type: hebbian, rate: 1}}")
    back = f"connections.back={{type: transpose, of: {name}, pre: l1, post: l1}}"
    assert project.refusal("--set", back).endswith("which cannot be transposed\n")


def test_a_library_counts_once_and_a_copy_of_it_clashes(project):
    project.write(f"plugins: [{FAULTY}, {FAULTY}]\n" + STEADY).run("--plugin", FAULTY)
    np.testing.assert_array_equal(project.array("a"), np.full((2, 1, 3), 2))
    copy = shutil.copy(FAULTY, project.folder / "libcopy.so")
    assert f"adds the layer type 'steady': '{FAULTY}' already has that name" in project.refusal("--plugin", copy)


def test_a_sweep_may_use_and_vary_plugins(project):
    copy = shutil.copy(FAULTY, project.folder / "libcopy.so")
    project.write(STEADY + f"sweep: {{in_step: {{plugins: [[{FAULTY}], [{copy}]], layers.a.level: [1, 3]}}}}").run()
    assert sorted(np.load(path).max() for path in project.output.glob("*/a.npy")) == [1, 3]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("[libabsent.so]", "model.yaml:1:11: plugins: cannot read '{folder}/libabsent.so': No such file"),
        ("[model.yaml]", "cannot load '{folder}/model.yaml'"),
        ("[.]", "not a regular file"),
        ("[[a]]", "expected a list of shared libraries"),
        ("{{a: b}}", "expected a list of shared libraries"),
        ("[{plugins}/libno_plugin.so]", "is a library, but no gsyn plugin"),
        ("[{plugins}/libother_interface.so]", "was built for gsyn '9.9.9' with plugin interface"),
        ("[{plugins}/libother_library.so]", "another C++ standard library"),
    ],
)
def test_a_library_that_cannot_be_used_is_named(project, listed, message):
    project.write(f"plugins: {listed.format(plugins=PLUGINS)}\n" + STEADY)
    assert message.format(folder=project.folder) in project.refusal()


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("name=lif", 2, "adds the layer type 'lif': gsyn itself already has that name"),
        ("name=conv", 2, "gsyn itself already has that name"),
        ("name=a b", 2, "expected a name of letters, digits and _"),
        ("key=shape", 2, "found the key 'shape', expected a new name"),
        ("fallback", 2, "falls back on '-1', expected a number of at least 0"),
        ("build", 2, "it has no build function"),
        ("reads", 2, "the plugin's 'steady' reads 'absent'"),
        ("kind", 2, "the plugin's 'steady' reads 'level'"),
        ("refuses", 2, "layer 'a': level: it does not suit"),
        ("state", 2, "has the array 'excitatory', expected a new name"),
        ("many", 2, "expected at most 8"),
        ("kernel", 2, "has no update for the CPU"),
        ("nan", 1, "layer 'a' holds NaN or infinity at step 1"),
        ("throws", 1, "it broke"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(project, fault, status, message):
    result = project.write(STEADY).attempt("--plugin", FAULTY, env=os.environ | {"FAULT": fault})
    assert result.returncode == status
    assert message in result.stderr


def test_a_type_without_cuda_kernels_runs_on_the_cpu_and_says_so(project):
    reason = "the plugin type 'steady' has no CUDA kernels"
    assert reason in project.write(STEADY).run("--plugin", FAULTY, "--device", "auto").stdout
    assert (missing_gpu() or reason) in project.refusal("--plugin", FAULTY, "--device", "cuda")
