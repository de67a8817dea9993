"""No run loses learned weights or checkpoints: its own, or those of the run before."""

import os
import resource
import shutil
import signal
import subprocess
import threading
import time

import numpy as np
import pytest
from conftest import Project, call
from outputs import assert_equal, outputs_of
from test_checkpoints import checkpoints, steps_saved, unbroken, wait_until

LEARNER = """
simulation: {steps: 60}
layers:
  noise: {type: poisson, shape: [30], rate: 0.2}
  cells: {type: lif, shape: [20], tau: 5, threshold: 0.3}
connections:
  w: {type: dense, pre: noise, post: cells, weights: {type: uniform},
      learn: {type: stdp, potentiation: 0.001, depression: 0.001, max: 1}}
probes:
  rates: {type: rates, layer: cells}
"""
SAVING = ["--set", "checkpoint={}"]
FROZEN = ["--set", "connections.w.learn=none"]
ENDLESS = ["--steps", 10**8]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def size_of(path):
    """A run may move the file at any moment."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def stop_while_running(project, stop, *options):
    with project.start(*ENDLESS, *options) as process:
        try:
            process.stdout.readline()
            wait_until(lambda: project.report()["steps_planned"] == 10**8, process)
            table = project.output / "rates.csv"
            wait_until(lambda: size_of(table) > 5000, process)
        finally:
            process.send_signal(stop)
        process.communicate()


def started(project):
    project.write(LEARNER).run("--steps", 1)
    return project


def size_limit(most):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))}


def test_a_finished_rerun_replaces_the_work_and_leaves_nothing_else(project):
    project.write(LEARNER).run(*SAVING)
    first = project.array("w.weights")
    assert project.run(*SAVING, "--steps", 30).stderr == ""
    assert names_in(project.output) == ["checkpoints", "rates.csv", "resolved.yaml", "run.json", "w.weights.npy"]
    assert steps_saved(project) == [30]
    assert not np.array_equal(project.array("w.weights"), first)


def test_an_interrupted_run_that_was_set_aside_resumes_there(project):
    stop_while_running(started(project), signal.SIGTERM)
    steps = ["--steps", project.report()["steps"] + 9]
    assert "earlier-2" in project.run().stderr
    assert steps_saved(project) == []
    earlier = Project(project.folder / "continued")
    earlier.folder.mkdir()
    earlier.write(LEARNER).output.symlink_to(project.output / "earlier-2")
    earlier.run("--resume", *steps)
    assert earlier.report()["resumed_after_step"] == steps[1] - 9
    found = outputs_of(earlier)
    project.run(*SAVING, *steps)
    assert_equal(found, outputs_of(project))
    assert (project.output / "earlier-2" / "w.weights.npy").exists()


@pytest.mark.parametrize("resume", [[], ["--resume"]], ids=["rerun", "resumed"])
def test_a_killed_run_keeps_the_weights_before_it(project, resume):
    project.write(LEARNER).run(*SAVING)
    trained, saved = project.array("w.weights"), checkpoints(project)[-1].read_bytes()
    stop_while_running(project, signal.SIGKILL, *resume, *([] if resume else ["--set", "checkpoint.every=5"]))
    np.testing.assert_array_equal(np.load(project.output / "earlier-1" / "w.weights.npy"), trained)
    assert saved in [path.read_bytes() for path in project.output.rglob("step-*.h5")]


def test_only_a_finished_run_removes_what_unfinished_ones_set_aside(project):
    project.write(LEARNER).run()
    trained = project.array("w.weights")
    stop_while_running(project, signal.SIGTERM)
    np.testing.assert_array_equal(np.load(project.output / "earlier-1" / "w.weights.npy"), trained)
    further = ["--resume", "--steps", project.report()["steps"] + 1]
    project.run(*further)
    assert not list(project.output.glob("earlier-*"))


def test_a_rerun_that_fails_at_once_writes_no_weights(project):
    model = LEARNER.replace("{type: poisson, shape: [30], rate: 0.2}", "{type: input, shape: [30], source: x.npy}")
    project.write(model, x=np.ones((60, 30))).run()
    trained = project.array("w.weights")
    assert "earlier-1" in project.write(model, x=np.full((60, 30), 1e60)).refusal()
    assert not (project.output / "w.weights.npy").exists()
    np.testing.assert_array_equal(np.load(project.output / "earlier-1" / "w.weights.npy"), trained)


def test_a_run_that_does_not_learn_replaces_no_trained_checkpoint(project):
    project.write(LEARNER).run(*SAVING)
    trained, saved = project.array("w.weights"), checkpoints(project)[-1].read_bytes()
    for _ in range(3):
        project.run(*SAVING, *FROZEN, "--set", "connections.w.weights=out/w.weights.npy")
    np.testing.assert_array_equal(project.array("w.weights"), trained)
    assert [path.read_bytes() for path in project.output.glob("earlier-*/checkpoints/*")] == [saved]


def test_a_run_too_short_to_learn_replaces_no_trained_weights(project):
    project.write(LEARNER).run()
    trained = project.array("w.weights")
    project.run("--set", "connections.w.learn.every=1000")
    np.testing.assert_array_equal(np.load(project.output / "earlier-1" / "w.weights.npy"), trained)


def test_a_copy_of_a_folder_resumes_and_leaves_nothing_aside(project):
    project.write(LEARNER).run(*SAVING)
    first = project.output.rename(project.folder / "first")
    shutil.copytree(first, project.output, copy_function=shutil.copy)
    assert project.run(*SAVING, "--resume", "--steps", 70).stderr == ""
    assert not list(project.output.glob("earlier-*"))


def test_a_run_whose_lock_was_removed_spares_the_run_that_came_after(project):
    with started(project).start(*ENDLESS) as process:
        try:
            wait_until(lambda: project.report()["status"] == "running", process)
            table = project.output / "rates.csv"
            wait_until(lambda: size_of(table) > 5000, process)
            (project.output / "run.lock").unlink()
            project.run()
            trained = project.array("w.weights")
        finally:
            process.terminate()
        assert "another run has taken over" in process.communicate()[1]
    assert project.report()["steps"] == 60
    np.testing.assert_array_equal(project.array("w.weights"), trained)


def test_a_folder_that_is_set_aside_stays_while_it_is_read_or_changed(project):
    project.write(LEARNER).run(*SAVING)
    project.run()
    project.run(*SAVING, "--set", "simulation.weights_from=out/earlier-1")
    assert (project.output / "earlier-1" / "w.weights.npy").exists()
    (project.output / "earlier-1" / "rates.csv").write_text("mine")
    project.run(*SAVING)
    assert names_in(project.output / "earlier-1") == ["rates.csv"]


def test_checkpoints_behind_a_link_stay_behind_it(project):
    (project.folder / "scratch").mkdir()
    project.output.mkdir()
    (project.output / "checkpoints").symlink_to(project.folder / "scratch")
    project.write(LEARNER).run(*SAVING)
    project.run()
    assert names_in(project.folder / "scratch" / "earlier-1") == ["step-000000060.h5"]
    project.run(*SAVING, "--steps", 7)
    assert names_in(project.folder / "scratch") == ["step-000000007.h5"]
    assert not list(project.output.glob("earlier-*"))


@pytest.mark.parametrize("split", [[], ["--split", "batch=2"]], ids=["alone", "split"])
def test_a_probe_that_cannot_be_written_loses_nothing(project, split):
    options = ["--steps", 3000, "--set", "simulation.batch=2", "--set", "probes.a={type: record, layer: wide}", *split]
    options += ["--set", "layers.wide={type: poisson, shape: [400], rate: 0.1}"]
    expected = unbroken(project.write(LEARNER), *options)
    # Open MPI's own files have 4 MiB.
    result = project.attempt(*options, wrapper=["prlimit", "--fsize=4500000"])
    assert result.returncode == 1
    assert "a.npy': File too large" in result.stderr
    [step] = steps_saved(project)
    assert 0 < len(project.array("a")) < step < 3000
    weights = project.array("w.weights")
    project.run("--resume", *options)
    assert project.report()["resumed_after_step"] == step
    assert_equal(outputs_of(project), expected)
    project.run(*options[2:], "--steps", step)
    np.testing.assert_array_equal(weights, project.array("w.weights"))


def test_a_checkpoint_without_room_for_the_backlog_still_gives_weights(project):
    project.write(LEARNER.replace("[20], tau: 5, threshold: 0.3", "[200], tau: 50, threshold: 2"))
    options = [
        "--steps",
        400,
        "--set",
        "probes.v={type: record, layer: cells, variable: v}",
        "--set",
        "checkpoint.keep=1",
    ]
    options += ["--set", "simulation.batch=4"]
    expected = unbroken(project, *options)
    project.run(*options[2:], "--steps", 10)
    assert project.attempt("--resume", *options, **size_limit(100_000)).returncode == 1
    assert len(steps_saved(project)) == 2
    assert "was not whole" in project.run("--resume", *options).stderr
    assert project.report()["resumed_after_step"] == 10
    assert_equal(outputs_of(project), expected)


def test_weights_are_saved_where_a_checkpoint_or_other_weights_do_not_fit(project):
    project.write(LEARNER).run()
    expected = project.array("w.weights")
    shutil.rmtree(project.output)
    large = "{type: dense, pre: noise, post: wide, weights: 0, learn: {type: hebbian, rate: 1}}"
    options = ["--set", "layers.wide={type: linear, shape: [500]}", "--set", f"connections.a={large}"]
    project.write(LEARNER.replace("connections:\n", "connections:\n  a: {}\n"))
    result = project.attempt(*SAVING, *options, **size_limit(10_000))
    assert result.returncode == 1
    np.testing.assert_array_equal(project.array("w.weights"), expected)
    assert names_in(project.output) == ["checkpoints", "rates.csv", "resolved.yaml", "run.json", "w.weights.npy"]


def test_a_disk_that_fills_up_has_room_for_the_weights(project):
    project.output.mkdir()
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*mount, "mount -t tmpfs none out"], cwd=project.folder, check=False).returncode != 0:
        pytest.skip("this user cannot mount a small disk")
    script = 'mount -t tmpfs -o size=1m none out && { "$@"; cp -r out copy; }'
    project.write(LEARNER.replace("type: rates", "type: spikes"))
    result = project.attempt(*ENDLESS, wrapper=[*mount, script, "sh"], cwd=project.folder)
    assert "No space left" in result.stderr
    saved = np.load(project.folder / "copy" / "w.weights.npy")
    [checkpoint] = (project.folder / "copy" / "checkpoints").iterdir()
    project.run("--steps", int(checkpoint.stem[5:]))
    np.testing.assert_array_equal(saved, project.array("w.weights"))


def test_a_run_on_another_machine_holds_the_folder_while_it_lives(project):
    """That machine's lock on the file is not seen here, as on a file system whose locks are local."""
    lock, ended = started(project).output / "run.lock", threading.Event()
    lock.write_text("gsyn another-machine 1\n")

    def beat():
        while not ended.wait(0.2):
            lock.touch()

    other = threading.Thread(target=beat)
    other.start()
    try:
        assert "another run is writing" in project.refusal()
    finally:
        ended.set()
        other.join()
    assert project.report()["steps"] == 1
    os.utime(lock, (time.time() - 3600,) * 2)
    project.run()
    assert not lock.exists()


def test_a_run_keeps_its_lock_fresh_and_stops_writing_once_it_has_lost_it(project):
    lock = started(project).output / "run.lock"
    with project.start(*ENDLESS) as process:
        try:
            wait_until(lambda: project.report()["status"] == "running", process)
            made = lock.stat().st_mtime_ns
            wait_until(lambda: lock.stat().st_mtime_ns > made, process)
            lock.rename(project.folder / "old")
            lock.write_text("gsyn another-machine 1\n")
        finally:
            process.terminate()
        assert "another run has taken over" in process.communicate()[1]
    assert (lock.exists(), steps_saved(project), project.report()["status"]) == (True, [], "running")


def test_what_a_kill_leaves_hidden_goes_with_the_next_run(project):
    stop_while_running(started(project), signal.SIGKILL)
    (project.output / "checkpoints").mkdir()
    stamp = time.time_ns()
    for name in [
        f".run.json.{stamp}",
        f".report.html.{stamp}",
        f".w.weights.npy.{stamp}",
        "checkpoints/.draft.h5",
        ".mine",
    ]:
        (project.output / name).write_text("half")
    assert call("report", project.output).returncode == 0
    assert "killed" in (project.output / "report.html").read_text(encoding="utf-8")
    project.run()
    assert [path.name for path in project.output.rglob(".*")] == [".mine"]
    assert not (project.output / "run.lock").exists()
