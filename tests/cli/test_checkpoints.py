"""A run that is resumed against one that never stopped."""

import copy
import os
import re
import resource
import shutil
import signal
import time
import zlib

import numpy as np
import pytest
from conftest import FAULTY, PLAIN_PLAN, ROOT, SANITIZED, Project, call, children_of, registered
from connection_models import model_of
from outputs import assert_close, assert_equal, outputs_of
from spiking_models import spiking_model
from stateful_models import stateful_model

STATEFUL = [*registered("learning rules"), "coding", "noisy"]
AT_THE_END = {"checkpoint": {}}
FIXED_ROUTE = ["--route", "events"]

LOOP = """
simulation: {batch: 2, steps: 40}
checkpoint: {every: 10}
layers:
  noise: {type: poisson, shape: [12, 12, 2], rate: 0.2}
  cells: {type: lif, shape: [12, 12, 8], tau: 3}
connections:
  drive: {type: conv, pre: noise, post: cells, kernel: 3, delay: 2, weights: {type: uniform, high: 0.7},
          learn: {type: stdp, potentiation: 0.0001, depression: 0.0001, every: 7}}
  back: {type: conv, pre: cells, post: cells, kernel: 3, channel: inhibitory, weights: {type: uniform, high: 0.1}}
probes:
  v: {type: record, layer: cells, variable: v, region: {y: [5, 7], x: [5, 7]}}
  rate: {type: rates, layer: cells, every: 3}
"""


def checkpoints(project):
    return sorted((project.output / "checkpoints").glob("step-*.h5"))


def steps_saved(project):
    return [int(path.stem[5:]) for path in checkpoints(project)]


def unbroken(project, *options):
    project.run(*options)
    expected = outputs_of(project)
    shutil.rmtree(project.output)
    return expected


def run_in_legs(project, *legs):
    """Each leg is the options of one run. On a fixed route, it goes on exactly where the last one ended."""
    done = 0
    for options in legs:
        project.run("--resume", *FIXED_ROUTE, *options)
        assert project.report()["resumed_after_step"] == done
        done = project.report()["steps"]
    return outputs_of(project)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()
        if time.monotonic() > deadline:
            process.terminate()
            pytest.fail("the run goes on without doing what the test waits for")
        time.sleep(0.0002)


@pytest.mark.parametrize("split", [[], ["--split", "batch=2,x=2"]], ids=["alone", "split"])
@pytest.mark.parametrize("name", STATEFUL)
def test_resuming_changes_no_bit(on_each_device, name, split):
    model, arrays = stateful_model(name)
    expected = unbroken(on_each_device.write(model | AT_THE_END, **arrays), *FIXED_ROUTE, *split)
    assert_equal(run_in_legs(on_each_device, ["--steps", 5, *split], ["--steps", 12, *split], split), expected)


@pytest.mark.parametrize("kind", registered("connections"))
def test_every_connection_type_resumes(on_each_device, kind):
    model, arrays, _ = model_of(kind, 1)
    expected = unbroken(on_each_device.write(model | AT_THE_END, **arrays), *FIXED_ROUTE)
    assert_equal(run_in_legs(on_each_device, ["--steps", 3], ["--steps", 10], []), expected)


@pytest.mark.parametrize("kind", ["conv_transpose", "dense"])
def test_a_run_that_ends_within_a_time_block_is_extended_bit_for_bit(on_each_device, kind):
    """`auto` may choose otherwise from a part of a block than from all of it."""
    model, arrays, _ = model_of(kind, 1)
    project = on_each_device.write(model | {"checkpoint": {"keep": 1}}, **arrays)
    expected = unbroken(project, "--steps", 45)
    for steps in [3, 33, 38, 45]:
        project.run("--resume", "--steps", steps)
        assert steps_saved(project)[-1] == steps
    assert project.report()["resumed_after_step"] in (30, 38)
    assert_equal(outputs_of(project), expected)


@pytest.mark.parametrize("name", [*STATEFUL, "pool", "batch_norm"])
def test_a_run_moves_between_splits_and_devices(on_each_device, name):
    model, arrays = stateful_model(name) if name in STATEFUL else model_of(name, 1)[:2]
    expected = unbroken(on_each_device.write(model | AT_THE_END, **arrays), *FIXED_ROUTE)
    legs = [["--steps", 3, "--split", "batch=2,y=2"], ["--steps", 9, "--split", "x=3", "--device", "cpu"], PLAIN_PLAN]
    assert_close(run_in_legs(on_each_device, *legs), expected)


@pytest.mark.parametrize("seed", range(2 if SANITIZED else 8))
def test_a_run_moves_between_plans(on_each_device, seed):
    model, arrays = spiking_model(seed)
    expected = unbroken(on_each_device.write(model | AT_THE_END, **arrays), *FIXED_ROUTE)
    legs = [["--steps", 13], ["--steps", 41, *PLAIN_PLAN], ["--steps", 52, *["--split", "y=2"] * (seed % 2)], []]
    assert_equal(run_in_legs(on_each_device, *legs), expected)


def test_fifty_kills_change_no_bit(on_each_device):
    """Every other kill waits for a checkpoint to be half written."""
    project, random = on_each_device.write(LOOP), np.random.default_rng(0)
    project.run("--steps", 10)
    draft, torn = project.output / "checkpoints" / ".draft.h5", 0
    for kill in range(10 if SANITIZED else 50):
        before = draft.stat().st_mtime_ns if draft.exists() else None
        with project.start("--resume", "--steps", 10**6) as process:
            process.stdout.readline()
            time.sleep(random.uniform(0, 0.03))
            if kill % 2:
                wait_until(lambda before=before: written_since(draft, before), process)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        torn += draft.exists()
    assert torn > 1
    steps = ["--steps", max(steps_saved(project)) + 25]
    project.run("--resume", *steps)
    found = outputs_of(project)
    shutil.rmtree(project.output)
    assert_equal(found, unbroken(project, *steps))


def test_ranks_that_are_killed_resume_bit_for_bit(on_each_device):
    project, random, split = on_each_device.write(LOOP), np.random.default_rng(1), ["--split", "batch=2,y=2"]
    project.run("--steps", 10, *split)
    for kill in range(4):
        reached = max(steps_saved(project))
        with project.start("--resume", "--steps", 10**6, *split) as process:
            try:
                wait_until(lambda reached=reached: max(steps_saved(project), default=0) > reached, process)
                time.sleep(random.uniform(0, 0.03))
                os.kill(children_of(process)[kill], signal.SIGKILL)
                process.communicate(timeout=60)
            finally:
                process.terminate()
        assert process.returncode != 0
    options = ["--steps", max(steps_saved(project)) + 25, *split]
    project.run("--resume", *options)
    found = outputs_of(project)
    shutil.rmtree(project.output)
    assert_equal(found, unbroken(project, *options))


def written_since(path, before):
    try:
        return path.stat().st_mtime_ns != before
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("split", [[], ["--split", "y=2"]], ids=["alone", "split"])
def test_signals_save(on_each_device, split):
    project = on_each_device.write(LOOP.replace("checkpoint: {every: 10}", ""))
    with project.start("--steps", 10**6, *split) as process:
        try:
            wait_until((project.output / "v.npy").exists, process)
            process.send_signal(signal.SIGUSR1)
            wait_until(lambda: checkpoints(project), process)
            size = (project.output / "v.npy").stat().st_size
            wait_until(lambda: (project.output / "v.npy").stat().st_size > size, process)
        finally:
            process.terminate()
        process.communicate()
    if not split:
        assert (project.report()["status"], len(checkpoints(project))) == ("interrupted", 2)
        assert steps_saved(project)[-1] == project.report()["steps"]
    options = ["--steps", steps_saved(project)[-1] + 9, *split]
    project.run("--resume", *options)
    found = outputs_of(project)
    shutil.rmtree(project.output)
    assert_equal(found, unbroken(project, *options))


def test_a_library_cannot_take_the_save_signal_away(project):
    project.write("layers: {a: {type: steady, shape: [1]}}")
    with project.start("--steps", 10**12, "--plugin", FAULTY, env=os.environ | {"FAULT": "signal"}) as process:
        try:
            wait_until((project.output / "resolved.yaml").exists, process)
            process.send_signal(signal.SIGUSR1)
            wait_until(lambda: checkpoints(project), process)
        finally:
            process.terminate()
        assert "saved a checkpoint after step" in "".join(process.communicate())


def test_intervals_and_the_number_to_keep(project):
    project.write(LOOP).run("--steps", 45, "--set", "checkpoint.keep=3")
    assert steps_saved(project) == [30, 40, 45]
    project.run("--steps", 400, "--set", "checkpoint={seconds: 1e-9, keep: 100}")
    assert len(steps_saved(project)) > 2
    project.run("--set", "checkpoint={seconds: 1e9}")
    assert steps_saved(project) == [40]
    project.run("--set", "checkpoint=null")
    assert steps_saved(project) == []


@pytest.mark.parametrize("place", [0, 24, 600, 20_000, -1, "cut", "empty"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(project, place):
    expected = unbroken(project.write(LOOP))
    project.run("--steps", 30)
    newest = checkpoints(project)[-1]
    data = bytearray(newest.read_bytes())
    if isinstance(place, int):
        data[place] ^= 2
    newest.write_bytes({"cut": data[:-100], "empty": b""}.get(place, data))
    assert "damaged-step-000000030.h5" in project.run("--resume").stderr
    assert project.report()["resumed_after_step"] == 20
    assert_equal(outputs_of(project), expected)


def test_a_write_that_fails_loses_nothing(project):
    expected = unbroken(project.write(LOOP))
    project.run("--steps", 20)
    before = [path.read_bytes() for path in checkpoints(project)]
    for limit in [len(before[0]) // 2, len(before[0]) - 1]:
        result = project.attempt(
            "--resume", preexec_fn=lambda most=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        )
        assert result.returncode == 1
        assert re.fullmatch(r"gsyn: cannot write '.*draft.h5': File too large\n", result.stderr)
        assert [path.read_bytes() for path in sorted((project.output / "checkpoints").iterdir())] == before
    assert "go on with --resume" in project.refusal()
    project.run("--resume")
    assert_equal(outputs_of(project), expected)


def test_what_cannot_be_resumed_is_refused_and_left_alone(project):
    project.write(LOOP, w=np.ones((8, 8, 3, 3)) / 16)
    own = ["--set", "connections.back.weights=w.npy"]
    project.run("--steps", 20, *own)

    def refusal(*options):
        before = {path: path.read_bytes() for path in project.output.rglob("*.*")}
        message = project.refusal("--resume", *own, *options)
        assert {path: path.read_bytes() for path in project.output.rglob("*.*")} == before
        return message

    assert "'layers.cells.tau' was '3' and is now '4'" in refusal("--set", "layers.cells.tau=4")
    assert "'probes.rate.every' was '3' and is now absent" in refusal("--set", "probes.rate=null")
    assert "follows step 20, and the run has only 15" in refusal("--steps", 15)
    project.write(LOOP, w=np.ones((8, 8, 3, 3)))
    assert "'connections.back.weights' was 'a file of" in refusal()
    project.write(LOOP, w=np.ones((8, 8, 3, 3)) / 16)
    (project.output / "rate.csv").unlink()
    assert "rate.csv' had" in refusal()

    body = checkpoints(project)[-1].read_bytes()[512:]
    seal = f"gsyn checkpoint, format 2, bytes {512 + len(body)}, crc32 {zlib.crc32(body, 2):08x}\n"
    checkpoints(project)[-1].write_bytes(seal.encode().ljust(512, b"\0") + body)
    assert "has format 2, and this gsyn reads up to 1" in refusal()
    for path in checkpoints(project):
        path.write_bytes(b"")
    assert "every checkpoint" in refusal()


def test_a_copy_of_a_project_resumes_with_other_settings(project, tmp_path_factory):
    model, arrays = stateful_model("noisy")
    expected = unbroken(project.write(model | AT_THE_END, **arrays))
    project.run("--steps", 7)
    moved = Project(
        shutil.copytree(project.folder, tmp_path_factory.mktemp("elsewhere") / "copy", copy_function=shutil.copy)
    )
    moved.run(
        "--resume",
        "--set",
        "checkpoint.every=4",
        "--set",
        "simulation.dt=1.0",
        "--set",
        "connections.listed.route=reference",
    )
    assert moved.report()["resumed_after_step"] == 7
    assert_equal(outputs_of(moved), expected)
    moved.run("--resume")
    assert_equal(outputs_of(moved), expected)


def test_a_new_run_starts_from_the_weights_of_another(project):
    snapshots = [
        "--set",
        "probes={fixed: {type: weights, connection: back}, learned: {type: weights, connection: drive}}",
    ]
    project.write(LOOP).run(*snapshots)
    fixed, learned = project.array("fixed")[0], project.array("drive.weights")
    assert "reads it" in project.refusal("--set", "simulation.weights_from=out")
    project.output.rename(project.folder / "first")
    options = [*snapshots, "--set", "simulation.seed=9", "--set", "connections.drive.learn=null"]
    for source in ["first", "first/checkpoints", "first/checkpoints/step-000000040.h5"]:
        project.run(*options, "--set", f"simulation.weights_from={source}")
        np.testing.assert_array_equal(project.array("fixed")[0], fixed)
        np.testing.assert_array_equal(project.array("learned")[0], learned)
    message = project.refusal("--set", "simulation.weights_from=first", "--set", "connections.back.kernel=5")
    assert "[8, 8, 3, 3] there, and [8, 8, 5, 5] here" in message
    assert "no checkpoint" in project.refusal("--set", "simulation.weights_from=model.yaml")


@pytest.mark.parametrize("kind", registered("connections"))
def test_every_connection_type_passes_its_weights_on(on_each_device, kind):
    """The second run's own weights are other ones, and its ranks hold other parts of them."""
    model, arrays = copy.deepcopy(model_of(kind, 2)[:2])
    for connection in model["connections"].values():
        if connection.get("statistics") == "running":
            connection["statistics"] = "stored"
            del connection["momentum"]
    project = on_each_device.write(model | AT_THE_END, **arrays)
    project.run("--steps", 1, "--split", "y=2")
    project.output.rename(project.folder / "first")
    expected = unbroken(project, "--split", "x=3")
    named = str([c | {"synapses": None} for c in model["connections"].values()])
    project.write(model, **{name: array / 2 for name, array in arrays.items() if f"'{name}.npy'" in named})
    project.run("--split", "x=3", "--set", "simulation.weights_from=first")
    assert_equal(outputs_of(project), expected)


@pytest.mark.parametrize("options", [[], ["--no-fusion"]], ids=["folded", "plain"])
def test_a_checkpoint_has_the_weights_in_use_whatever_became_of_their_files(on_each_device, options):
    project = on_each_device.write(
        """
layers: {a: {type: poisson, shape: [5, 5, 2], rate: 0.3}, b: {type: linear, shape: [5, 5, 2]},
         c: {type: linear, shape: [5, 5, 2]}}
connections:
  conv: {type: conv, pre: a, post: b, kernel: 3, weights: w.npy, bias: b.npy}
  norm: {type: batch_norm, pre: b, post: c, scale: 2, mean: 0.5}
probes: {c: {type: record, layer: c, every: 1000}}
""",
        w=np.random.default_rng(0).normal(size=(2, 2, 3, 3)),
        b=[1.0, 2.0],
    )
    expected = unbroken(project, "--steps", 1000, *options)
    with project.start("--steps", 10**8, *options) as process:
        try:
            wait_until((project.output / "c.npy").exists, process)
            wait_until(lambda: (project.output / "c.npy").stat().st_size > 200, process)
            np.save(project.folder / "w.npy", np.ones((2, 2, 3, 3)))
            (project.folder / "b.npy").unlink()
        finally:
            process.terminate()
        assert "--resume goes on" in process.communicate()[1]
    project.output.rename(project.folder / "first")
    project.run("--steps", 1000, *options, "--set", "connections.conv.bias=0", "--set", "simulation.weights_from=first")
    assert_equal(outputs_of(project), expected)


def test_a_run_resumes_without_the_source_of_its_weights(project):
    project.write(LOOP).run("--set", "simulation.seed=9")
    project.output.rename(project.folder / "first")
    options = ["--set", "simulation.weights_from=first"]
    expected = unbroken(project, *options)
    project.run("--steps", 20, *options)
    assert project.report()["weights_from"].endswith("first/checkpoints/step-000000040.h5")
    shutil.rmtree(project.folder / "first")
    message = project.refusal("--resume", "--set", "simulation.weights_from=second")
    assert "'simulation.weights_from' was 'first' and is now 'second'" in message
    project.run("--resume", "--set", "simulation.weights_from=./first/")
    assert_equal(outputs_of(project), expected)
    assert project.report()["weights_from"].endswith("first/checkpoints/step-000000040.h5")


def test_a_short_run_keeps_its_weights_when_their_source_is_gone(on_each_device):
    project = on_each_device.write("""
checkpoint: {}
layers: {a: {type: poisson, shape: [8], rate: 1}, b: {type: linear, shape: [1]}}
connections: {w: {type: dense, pre: a, post: b, weights: 1}}
probes: {b: {type: record, layer: b}}
""")
    source = project.folder / "source"
    first = ["--device", "cpu", "--steps", 1, "--set", "connections.w.weights=0.25"]
    assert call("run", project.model, "--output", source, *first).returncode == 0
    for steps in [10, 50]:
        project.run("--resume", "--steps", steps, "--set", f"simulation.weights_from={source}")
        shutil.rmtree(source, ignore_errors=True)
    np.testing.assert_array_equal(project.array("b").ravel(), np.full(50, 2))


def test_checkpoints_without_their_run_are_not_replaced(project):
    project.write(LOOP).run()
    for path in project.output.glob("*.*"):
        path.unlink()
    assert "remove them to start again" in project.refusal()
    assert steps_saved(project) == [30, 40]


def test_a_count_that_the_earlier_plan_lacks_gets_a_warning(project):
    project.write("""
checkpoint: {}
layers: {a: {type: poisson, shape: [4], rate: 0.3}, b: {type: linear, shape: [4]}, c: {type: linear, shape: [4]}}
connections: {dense: {type: dense, pre: a, post: b, weights: 1}, norm: {type: batch_norm, pre: b, post: c}}
""").run("--steps", 32)
    assert "did not count 'layers/b/active'" in project.run("--resume", "--steps", 64, "--no-fusion").stderr


def test_a_run_of_format_1_resumes(on_each_device):
    shutil.copytree(
        ROOT / "tests" / "stored" / "format-1", on_each_device.folder, dirs_exist_ok=True, copy_function=shutil.copy
    )
    warnings = on_each_device.run("--resume").stderr
    assert "did not write 'accuracy.csv', so it starts after step 7" in warnings
    assert "updated in the order of the file" in warnings
    assert on_each_device.report()["resumed_after_step"] == 7
    on_each_device.run("--resume")
    found = outputs_of(on_each_device)
    shutil.rmtree(on_each_device.output)
    expected = unbroken(on_each_device, "--set", "layers.unpooled.phase=5", "--set", "layers.pooled.phase=6")
    answers = "accuracy.csv: step,time,batch,sample,label,answer"
    expected[answers] = expected[answers][expected[answers][:, 0] > 7]
    assert len(expected[answers]) > 0
    assert_close(found, expected)
