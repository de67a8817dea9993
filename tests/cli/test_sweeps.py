"""Sweeps against the same runs made one by one."""

import csv
import signal

import numpy as np
import pytest
from conftest import call
from test_checkpoints import wait_until

MODEL = """
simulation: {batch: 2, steps: 20}
layers:
  noise: {type: poisson, shape: [6, 6, 2], rate: 0.2}
  cells: {type: lif, shape: [6, 6, 2], tau: 3}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 3, weights: 0.5}
probes:
  spikes: {type: record, layer: cells}
"""
SWEEP = """
sweep:
  in_step: {simulation.seed: [1, 2], layers.noise.rate: [0.1, 0.3]}
  product: {layers.cells.tau: [2, 4, 8]}
"""


def rows_of(project):
    with (project.output / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("ranks", "options"), [(None, []), (4, []), (4, ["--split", "y=2"])])
def test_each_run_is_the_run_of_its_values(project, ranks, options):
    project.write(MODEL + SWEEP).run(*options, ranks=ranks)
    rows, keys = rows_of(project), ["simulation.seed", "layers.noise.rate", "layers.cells.tau"]
    assert [[row[key] for key in keys] for row in rows] == [
        [*pair, tau] for pair in [("1", "0.1"), ("2", "0.3")] for tau in "248"
    ]
    assert rows[0]["folder"] == "seed=1,noise.rate=0.1,cells.tau=2"
    swept = project.output.rename(project.folder / "swept")
    for row in rows:
        project.run("--set", "sweep=null", *[f"--set={key}={row[key]}" for key in keys])
        np.testing.assert_array_equal(np.load(swept / row["folder"] / "spikes.npy"), project.array("spikes"))
        assert (row["status"], int(row["cells.spikes"])) == ("done", project.array("spikes").sum())


def test_a_rerun_does_only_what_is_missing(project):
    def times():
        return {path.parent.name: path.stat().st_mtime_ns for path in project.output.glob("*/spikes.npy")}

    project.write(MODEL + SWEEP).run()
    before = times()
    assert (
        "of which 6 are already finished" in project.run("--set", "sweep.product.layers.cells.tau=[1, 2, 4, 8]").stdout
    )
    assert (len(times()), len(rows_of(project))) == (8, 8)
    assert before.items() < times().items()
    assert "of which 6 are" in project.run("--set", "checkpoint.seconds=1800").stdout
    assert "of which 6 are" in project.run("--set", "connections.drive.route=reference").stdout
    assert "of which 0 are" in project.run("--set", "layers.cells.threshold=0.5").stdout


def test_a_rerun_knows_a_file_by_any_spelling_of_its_path(project):
    weights = np.full((2, 2, 3, 3), 0.5)
    project.write(MODEL.replace("weights: 0.5", "weights: w.npy") + SWEEP, w=weights, other=weights / 2).run()
    (project.folder / "link").symlink_to(project.folder)
    for model, folder in [("./model.yaml", project.folder), ("../link/model.yaml", project.output)]:
        assert "of which 6 are" in call("run", model, "--output", project.output, "--device", "cpu", cwd=folder).stdout
    assert "of which 0 are" in project.run("--set", "connections.drive.weights=other.npy").stdout


def test_resume_refuses_to_replace_longer_runs(project):
    project.write(MODEL + "checkpoint: {}\nsweep: {product: {simulation.seed: [1, 2]}}").run("--steps", 40)
    assert project.attempt("--resume").returncode == 1
    assert all("follows step 40" in row["error"] for row in rows_of(project))
    assert "of which 2 are" in project.run("--resume", "--steps", 40).stdout


def test_a_key_within_a_swept_section_is_set_after_it(project):
    section = "layers.cells: [{type: lif, tau: 9, shape: [6, 6, 2]}]"
    project.write(MODEL + f"sweep: {{product: {{layers.cells.tau: [2, 3], {section}}}}}").run()
    for row in rows_of(project):
        assert f"tau: {row['layers.cells.tau']}\n" in (project.output / row["folder"] / "resolved.yaml").read_text()
    assert "the sweep sets this key" in project.refusal("--set", "layers.cells.threshold=2")


@pytest.mark.parametrize(("ranks", "options"), [(None, []), (2, []), (4, ["--split", "batch=2"])])
def test_a_run_with_a_bad_sample_spares_the_others(project, ranks, options):
    model = """
simulation: {batch: 2}
layers: {x: {type: input, shape: [1], source: good.npy}}
sweep: {product: {layers.x.source: [good.npy, bad.npy, fine.npy]}}
"""
    project.write(model, good=np.ones((4, 1)), fine=np.ones((4, 1)), bad=np.array([[1], [1], [1], [1e60]]))
    assert project.attempt(*options, ranks=ranks).returncode == 1
    found = [(row["status"], "too large" in row["error"]) for row in rows_of(project)]
    assert found == [("done", False), ("failed", True), ("done", False)]


def test_a_split_must_suit_every_run(project):
    project.write(MODEL + "sweep: {product: {simulation.batch: [2, 1]}}")
    assert "run 'batch=1': the split" in project.refusal("--split", "batch=2")
    assert not project.output.exists()


def test_an_interrupted_sweep_goes_on_within_its_run(project):
    project.write(MODEL + "sweep: {product: {simulation.seed: [1, 2]}}")
    with project.start("--steps", 10**8, "--set", "probes.spikes.every=100000") as process:
        try:
            wait_until((project.output / "seed=1" / "spikes.npy").exists, process)
            assert [row["status"] for row in rows_of(project)] == ["waiting", "waiting"]
        finally:
            process.send_signal(signal.SIGTERM)
        assert "2 of the 2 runs did not finish" in process.communicate()[1]
    assert [row["status"] for row in rows_of(project)] == ["interrupted", "waiting"]
    reached = int(rows_of(project)[0]["steps"])
    project.run("--steps", reached + 5, "--set", "probes.spikes.every=100000")
    assert f'"resumed_after_step": {reached},' in (project.output / "seed=1" / "run.json").read_text()


def test_a_run_that_diverges_spares_the_others(project):
    project.write("""
simulation: {steps: 50}
checkpoint: {every: 1}
layers: {a: {type: poisson, shape: [2], rate: 1}, b: {type: linear, shape: [2]}}
connections:
  in: {type: identity, pre: a, post: b}
  up: {type: identity, pre: b, post: b}
  down: {type: identity, pre: b, post: b, channel: inhibitory}
sweep: {product: {connections.up.scale: [1e30, 0.5]}}
""")
    assert project.attempt().returncode == 1
    assert [(row["status"], "NaN" in row["error"]) for row in rows_of(project)] == [("failed", True), ("done", False)]
    project.run("--set", "layers.a.rate=0")


def test_values_stay_text(project):
    names = ["=cmd,1.npy", "../up.npy"]
    model = MODEL.replace("probes:\n  spikes", "probes:\n  '@spikes'").replace("cells", "+cells")
    project.folder = project.folder / "inner"
    project.folder.mkdir()
    for name in names:
        np.save(project.folder / name, np.ones((2, 2, 3, 3)))
    project.write(
        model + f"sweep: {{product: {{connections.drive.weights: {names}, connections.drive.bias: [-1]}}}}"
    ).run()
    rows = rows_of(project)
    assert [row["connections.drive.weights"] for row in rows] == ["'=cmd,1.npy", "../up.npy"]
    assert (rows[0]["connections.drive.bias"], "'+cells.spikes" in rows[0]) == ("-1", True)
    assert {path.name for path in project.output.iterdir() if path.is_dir()} == {row["folder"] for row in rows}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{}", "expected the key product or in_step"),
        ("{prodcut: {}}", "did you mean 'product'?"),
        ("{product: {layers.cells.tau: 2}}", "expected a list of one or more values"),
        ("{product: {layers.cells.tau: []}}", "expected a list of one or more values"),
        ("{product: {layers.cells.tau: [2, 2]}}", "twice"),
        ("{product: {layers.cells.tau: [2, -1]}}", "tau: found '-1'"),
        ("{product: {layers.cels.tau: [2]}}", "did you mean 'cells'?"),
        ("{in_step: {layers.cells.tau: [2, 3], simulation.seed: [1]}}", "has 1 values, and 'layers.cells.tau' has 2"),
        (
            f"{{product: {{simulation.seed: {list(range(101))}, simulation.dt: {list(range(100))}}}}}",
            "limit of 10000 runs",
        ),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(project, sweep, message):
    assert message in project.write(f"{MODEL}sweep: {sweep}").refusal()
    assert not project.output.exists()
    assert message in call("check", project.model).stderr


def test_the_source_of_every_runs_weights_is_checked_first(project):
    project.write(MODEL).run("--set", "checkpoint={}")
    project.output.rename(project.folder / "first")
    assert "nowhere" in project.write(MODEL + "sweep: {product: {simulation.weights_from: [first, nowhere]}}").refusal()
    assert not project.output.exists()
    assert "nowhere" in call("check", project.model).stderr


def test_a_sweep_may_be_an_alias(project):
    project.write(MODEL + "sweeps: &seeds {product: {simulation.seed: [1, 2]}}\nsweep: *seeds").run()
    assert len(rows_of(project)) == 2


def test_an_override_of_a_swept_key_is_refused(project):
    assert "the sweep sets this key" in project.write(MODEL + SWEEP).refusal("--set", "layers.cells.tau=5")
