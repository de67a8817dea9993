"""What a run prints, writes, leaves alone and does when things go wrong."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import FASHION, GSYN, PLAIN_PLAN, ROOT, SANITIZED, call

NOISE = """
simulation: {steps: 50, batch: 2}
layers:
  noise: {type: poisson, shape: [10, 10, 4], rate: 0.1}
  cells: {type: lif, shape: [10, 10, 4], tau: 2, border: wrap}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 3, weights: 0.3, delay: 2}
probes:
  spikes: {type: record, layer: cells, region: {y: [0, 2], x: [0, 2]}}
"""


def test_summary_and_report(project):
    result = project.write(NOISE).run("--route", "reference", "--set", "probes.spikes.region=null")
    spikes, report = project.array("spikes"), project.report()
    assert re.search(rf"cells +lif +\[10, 10, 4\] +{100 * spikes.mean():.4g}% +{int(spikes.sum())} ", result.stdout)
    assert re.search(r"drive +conv +reference", result.stdout)
    assert re.search(r"50 steps in [\d.]+ s: [\d.]+ steps/s", result.stdout)
    assert result.stderr == ""
    assert (report["format"], report["status"], report["steps"], report["device"]) == (1, "done", 50, "cpu")
    assert report["layers"][1]["spikes"] == spikes.sum()
    assert sorted(path.name for path in project.output.iterdir()) == ["resolved.yaml", "run.json", "spikes.npy"]


def test_silent_and_saturated_layers_get_a_warning(on_each_device):
    result = on_each_device.write(NOISE).run("--set", "layers.noise.rate=1", "--set", "layers.cells.threshold=99")
    assert "layer 'noise' always fired" in result.stderr
    assert "layer 'cells' never fired" in result.stderr


def test_check_prints_the_plan_and_writes_nothing(tmp_path):
    result = call("check", FASHION / "model.yaml", "--route", "reference", *PLAIN_PLAN, cwd=tmp_path)
    assert re.search(r"pool1 +linear +\[14, 14, 32\] +2 +y 1\+1, x 1\+1", result.stdout)
    assert re.search(r"pool1_conv2 .* reference", result.stdout)
    # Each potential, and the largest channel with its activity, whose memory the later layers share. All are float32,
    # as is the store with a halo. The rest is a few megabytes.
    floats = 250 * (3 * 28 * 28 * 32 + 14 * 14 * 64 + 16 * 16 * 32)
    assert 4 * floats < int(re.search(r"memory: (\d+) bytes", result.stdout)[1]) < 4 * floats + 12e6
    assert not list(tmp_path.iterdir())
    assert "scores.npy, 40.0 kB" in call("check", FASHION / "model.yaml", "--set", "simulation.batch=300").stdout


def test_list_help_and_version():
    assert {"input", "poisson", "transpose", "record", "gaussian", "cudnn_nchw"} <= set(call("list").stdout.split())
    assert "tau: a number above 0, or a list, distribution or .npy file (required)" in call("list", "lif").stdout
    assert "did you mean 'lif'" in call("list", "lfi").stderr
    assert "--route" in call("run", "--help").stdout
    assert re.match(r"gsyn \d+\.\d+\.\d+ ", call("--version").stdout)
    assert call().returncode == 2
    assert "did you mean 'run'" in call("rnu").stderr


@pytest.mark.parametrize(("page", "options"), [("params", []), ("petavision-keys", ["--petavision"])])
def test_the_reference_of_keys_is_current(page, options):
    assert call("list", "--markdown", *options).stdout == (ROOT / f"docs/reference/{page}.md").read_text("utf-8")


def test_keys_for_petavision_are_listed_apart():
    own, others = call("list", "--markdown").stdout, call("list", "--markdown", "--petavision").stdout
    for text in ["### `retina`", "### `patch`", "### `pvp`", "| `step_zero` |", "| `teaches` |", "| `pre_age` |"]:
        assert text in others
        assert text not in own
    assert "| `adaptive_step` |" in own
    assert "| `adaptive_step` |" not in others
    assert "\nlayers for PetaVision's models\n  frames " in call("list").stdout
    first, second = call("list", "lca").stdout.split("Keys for PetaVision's models:")
    assert re.findall(r"\n  (tau|shape|self_drive|mask):", first) == ["tau", "shape"]
    assert re.findall(r"\n  (tau|shape|self_drive|mask):", second) == ["self_drive", "mask"]
    assert "--petavision requires --markdown" in call("list", "--petavision").stderr


@pytest.mark.parametrize("model", sorted((ROOT / "params").rglob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_params_pass_the_check_without_warnings(model):
    trains = ["--train", "--set", "training.validation=null"] if model.stem.startswith("train") else []
    for key, name in [("layers.image.source", "images"), ("training.loss.labels", "labels")] if trains else []:
        trains += ["--set", f"{key}={model.parent / name}.npy"]
    result = call("check", model, "--device", "cpu", *trains)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_shipped_stdp_gets_through_all_its_images(project):
    """The brightest pixels of some drive their neurons beyond one spike a step."""
    changes = ["--set", "layers.image.hold=1", "--set", "layers.image.epochs=1"]
    result = call("run", ROOT / "params" / "stdp.yaml", "--device", "cpu", "--output", project.output, *changes)
    assert result.returncode == 0, result.stderr
    assert project.report()["steps"] == 120


@pytest.mark.parametrize("name", ["complex_cells", "volume"])
def test_shipped_models_fire(on_each_device, name):
    on_each_device.write((ROOT / "params" / f"{name}.yaml").read_text(encoding="utf-8")).run("--steps", 100)
    assert 0.005 < on_each_device.array("spikes").mean() < 0.3


def test_the_numpy_example_runs(tmp_path):
    command = [sys.executable, ROOT / "examples" / "numpy_round_trip.py", "--gsyn", GSYN]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    rows = [list(map(float, line.split())) for line in result.stdout.splitlines()[1:]]
    assert len(rows) > 3
    assert [row[1] for row in rows] == pytest.approx([row[2] for row in rows], rel=0.03)


def test_nan_stops_the_run_and_names_its_first_layer(on_each_device):
    x = np.ones((3000, 2))
    x[1200, 1] = 3e38
    model = """
    layers:
      late: {type: linear, shape: [2], phase: 5}
      x: {type: input, shape: [2], source: x.npy}
      cells: {type: lif, shape: [2], tau: 2, reset: subtract}
    connections:
      a: {type: identity, pre: x, post: cells, scale: 10}
      b: {type: identity, pre: x, post: late, scale: 10}
    probes:
      v: {type: record, layer: cells, variable: v}
    """
    result = on_each_device.write(model, x=x).attempt()
    assert result.returncode == 1
    assert "layer 'cells' holds NaN or infinity at step 1201" in result.stderr
    assert np.flatnonzero(~np.isfinite(on_each_device.array("v")).all((1, 2))).tolist() == [1200]
    assert on_each_device.report()["status"] == "failed"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["spikes.npy", "run.json", "resolved.yaml"])
def test_a_foreign_file_is_never_replaced(project, name):
    project.output.mkdir()
    (project.output / name).write_text('{"mine": 1}')
    assert "gsyn did not write it" in project.write(NOISE).refusal()
    assert contents(project.output) == {name: b'{"mine": 1}'}


def test_a_link_is_not_written_through(project):
    project.output.mkdir()
    (project.output / "spikes.npy").symlink_to(project.folder / "elsewhere")
    assert "gsyn did not write it" in project.write(NOISE).refusal()
    assert not (project.folder / "elsewhere").exists()


def test_a_rerun_replaces_only_unchanged_results(project):
    project.write(NOISE).run()
    (project.output / "notes.txt").write_text("mine")
    project.run("--set", "probes.spikes=null")
    project.run("--steps", 7)
    assert len(project.array("spikes")) == 7
    with open(project.output / "resolved.yaml", "a", encoding="utf-8") as file:
        file.write("# my note\n")
    before = contents(project.output)
    assert "has changed since gsyn wrote it" in project.refusal()
    assert "unknown key" in project.refusal("--set", "typo=1")
    assert contents(project.output) == before
    assert before["notes.txt"] == b"mine"


def test_a_run_does_not_replace_its_own_input(project):
    model = (
        "layers: {x: {type: input, shape: [2], source: x.npy}}\nprobes: {y: {type: record, layer: x, every: sample}}"
    )
    project.write(model, x=np.ones((3, 2))).run()
    assert "the run reads it" in project.refusal("--set", "layers.x.source=out/y.npy")


@pytest.mark.parametrize("limit", [100, 20_000])
def test_a_failed_write_is_an_error_and_can_be_retried(project, limit):
    result = project.write(NOISE).attempt(
        "--steps", 1000, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert result.returncode == 1
    assert "cannot write" in result.stderr
    if limit > 100:
        assert 0 < len(project.array("spikes")) < 1000
    project.run()


def test_output_larger_than_the_disk_is_refused_at_once(project):
    result = project.write(NOISE).attempt("--steps", 10**14, timeout=60)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def start_long_run(project, **streams):
    arguments = project.write(NOISE).arguments("--steps", 10**8, "--set", "probes.spikes.every=100")
    return subprocess.Popen([GSYN, *arguments], stdout=subprocess.PIPE, **streams)


def wait_for_frames(project):
    path, deadline = project.output / "spikes.npy", time.monotonic() + 60
    while not path.exists() or path.stat().st_size < 1000:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_closes_its_files(on_each_device, stop):
    with start_long_run(on_each_device, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert re.fullmatch(
                r"step \d+ of 100000000 \(\d+%\), [\d.]+ steps/s, [\d:]+ left\n", process.stderr.readline()
            )
            assert "another run is writing" in on_each_device.refusal()
        finally:
            process.send_signal(stop)
        assert "interrupted after step" in process.communicate()[1]
    report = on_each_device.report()
    assert (process.returncode, report["status"]) == (1, "interrupted")
    assert len(on_each_device.array("spikes")) == report["steps"] // 100


def test_a_killed_run_leaves_valid_files_and_a_usable_folder(project):
    with start_long_run(project) as process:
        try:
            wait_for_frames(project)
        finally:
            process.kill()
    assert len(project.array("spikes")) > 0
    (project.output / "spikes.npy").write_text("mine")
    assert "unfinished-spikes.npy" in project.run().stderr
    assert (project.output / "unfinished-spikes.npy").read_text() == "mine"
    assert len(project.array("spikes")) == 50


def test_closed_standard_streams_do_not_reach_the_results(project):
    project.write(NOISE).run("--set", "layers.cells.threshold=99")
    clean = (project.output / "spikes.npy").read_bytes()
    result = project.attempt("--set", "layers.cells.threshold=99", preexec_fn=lambda: os.closerange(0, 3))
    assert result.returncode == 0
    assert (project.output / "spikes.npy").read_bytes() == clean


def test_model_of_the_same_name_get_their_own_default_folders(tmp_path):
    for name, steps in [("a", 3), ("b", 4), ("a", 5)]:
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "model.yaml").write_text(NOISE)
        call("run", f"{name}/model.yaml", "--steps", steps, "--device", "cpu", cwd=tmp_path)
    lengths = {path.parent.name: len(np.load(path)) for path in tmp_path.glob("output/*/spikes.npy")}
    assert lengths == {"model": 5, "model-2": 4}


def test_a_shorter_second_input_hides_no_sample(on_each_device):
    model = """
    simulation: {batch: 2}
    layers:
      a: {type: input, shape: [1], source: a.npy}
      b: {type: input, shape: [1], source: b.npy}
    """
    on_each_device.write(model, a=np.array([0, 0, 0, 1.0]), b=np.ones(3)).run()
    assert on_each_device.report()["layers"][0]["active_share"] == 0.25
    assert (
        "layer 'a' holds NaN or infinity at step 2"
        in on_each_device.write(model, a=np.array([0, 0, 0, np.nan])).attempt().stderr
    )


def test_a_terminal_gets_a_bar(project):
    reader, terminal = pty.openpty()
    with start_long_run(project, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            assert re.match(rb"\r\x1b\[K\[[#-]+\] step \d+ of 100000000 .* steps/s, [\d:]+ left", os.read(reader, 200))
        finally:
            process.kill()
    os.close(reader)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers map terabytes")
@pytest.mark.parametrize("fortran_order", [False, True])
def test_an_input_larger_than_the_memory_streams(project, fortran_order):
    """The file has 1 GiB, and the process may take a quarter of that."""
    limit, shape = 1 << 28, (2048, 256, 256, 1)
    source = np.lib.format.open_memmap(project.folder / "x.npy", "w+", np.float64, shape, fortran_order)
    source[-1, -1, -1] = 7
    del source
    model = """
    layers: {x: {type: input, shape: [256, 256, 1], source: x.npy}}
    probes: {corner: {type: record, layer: x, every: sample, region: {y: [255, 256], x: [255, 256]}}}
    """
    result = project.write(model).attempt(
        "--threads", 2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    )
    assert result.returncode == 0, result.stderr
    assert project.array("corner").ravel().tolist() == [0] * 2047 + [7]


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
def test_the_shipped_dictionary_learns(tmp_path):
    options = ["--device", "cpu", "--output", tmp_path, "--steps", 2500]
    assert call("run", ROOT / "params" / "dictionary.yaml", *options).returncode == 0
    errors = np.genfromtxt(tmp_path / "energy.csv", delimiter=",", names=True)["of_error"]
    assert errors[-80:].mean() < 0.4 * errors[:16].mean()


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
def test_the_shipped_sheet_fires_steadily_and_irregularly(on_each_device):
    project, settled = on_each_device, 2000
    options = ["--device", project.device, "--output", project.output, "--steps", 10_000]
    assert call("run", ROOT / "params" / "balanced_sheet.yaml", *options).returncode == 0
    for layer, size in [("excitatory", 4096), ("inhibitory", 1024)]:
        steps, _, neurons = project.array(f"{layer}_spikes").T
        hertz = np.histogram(steps, 4, (settled, 10_000))[0] / size / 0.5
        assert 5 < hertz.min() <= hertz.max() < 10
        intervals = [np.diff(steps[(neurons == neuron) & (steps > settled)]) for neuron in range(size)]
        assert 0.7 < np.mean([each.std() / each.mean() for each in intervals if len(each) >= 10]) < 1.5
