"""No result comes from data or weights that have changed since."""

import json
import os
import shutil
import signal

import h5py
import numpy as np
import pytest
from conftest import DEPRESSING, Project, call
from PIL import Image
from test_checkpoints import checkpoints, wait_until
from test_kept_work import FROZEN, LEARNER, SAVING, started, stop_while_running

SWEEP = ["--set", "sweep.product.simulation.seed=[1]"]
EVENT = np.dtype([("x", "i4"), ("y", "i4"), ("t", "i8"), ("p", "i1")])


def write_array(folder, value, rows=40_000):
    """Only its middle differs, and its size and modification time stay."""
    values = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (rows, 8, 8, 1))
    values[rows // 2] = value
    del values
    os.utime(folder / "x.npy", (1e9, 1e9))


def write_images(folder, value):
    (folder / "x").mkdir(exist_ok=True)
    for name in "abcdef":
        Image.new("L", (8, 8), value if name == "c" else 1).save(folder / "x" / f"{name}.png", compress_level=0)
    (folder / "x.txt").write_text("".join(f"x/{name}.png\n" for name in "abcdef"))


def write_events(folder, value):
    (folder / "x").mkdir(exist_ok=True)
    for name in "abcdef":
        np.save(folder / "x" / name, np.array([(value if name == "c" else 1, 0, 0, 1)], EVENT))


SOURCES = {
    "array": ("type: input, source: x.npy", write_array),
    "frames of an array": ("type: frames, source: x.npy", write_array),
    "folder of images": ("type: images, source: x", write_images),
    "list of images": ("type: images, source: x.txt", write_images),
    "frames of a list": ("type: frames, source: x.txt", write_images),
    "recordings": ("type: events, source: x, bin_width: 1, frames: 1", write_events),
}


def with_source(project, kind):
    keys, write = SOURCES[kind]
    write(project.folder, 2)
    project.write(f"""
simulation: {{steps: 3}}
layers: {{x: {{{keys}, shape: [8, 8, 1]}}}}
probes: {{s: {{type: stats, layer: x}}}}""")
    return write


@pytest.mark.parametrize("kind", SOURCES)
def test_resume_knows_data_by_its_contents(project, kind):
    write = with_source(project, kind)
    project.run(*SAVING)
    write(project.folder, 3)
    assert "'layers.x.source'" in project.refusal("--resume", "--steps", 5)
    write(project.folder, 2)
    project.run("--resume", "--steps", 5)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_sweep_knows_data_by_its_contents(project, tmp_path_factory, kind):
    write = with_source(project, kind)
    project.run(*SWEEP)
    moved = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("elsewhere") / "copy"))
    assert "of which 1 are" in moved.run(*SWEEP).stdout
    write(project.folder, 3)
    assert "of which 0 are" in project.run(*SWEEP).stdout
    assert "of which 1 are" in project.run(*SWEEP).stdout


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_a_stale_run_of_a_sweep_does_not_go_on_from_its_checkpoint(project, resume):
    """The first change is to a plugin. The second finds a run.json without inputs, so only its time can tell."""
    write, run = with_source(project, "folder of images"), project.output / "seed=1"
    plugin = shutil.copy(DEPRESSING, project.folder)
    options = [*SWEEP, *SAVING, "--plugin", plugin, *resume]
    project.run(*options)
    with open(plugin, "ab") as file:
        file.write(b"rebuilt")
    project.run(*options)
    record = json.loads((run / "run.json").read_text())
    assert (record["resumed_after_step"], record["steps"]) == (0, 3)
    del record["inputs"]
    (run / "run.json").write_text(json.dumps(record))
    assert "of which 1 are" in project.run(*options).stdout
    write(project.folder, 255)
    project.run(*options)
    assert np.genfromtxt(run / "s.csv", delimiter=",", names=True)["max"].max() == 1


def test_a_sweep_does_not_mix_old_and_new_weights(project):
    model = LEARNER.replace("{type: uniform}", "w.npy") + "sweep: {product: {simulation.seed: [1, 2]}}"
    with project.write(model, w=np.ones((20, 30))).start("--steps", 200_000) as process:
        wait_until((project.output / "seed=1" / "rates.csv").exists, process)
        process.send_signal(signal.SIGSTOP)
        project.write(model, w=np.zeros((20, 30)))
        process.send_signal(signal.SIGCONT)
        assert "w.npy' has changed since the sweep began" in process.communicate()[0]
    assert process.returncode == 1


@pytest.mark.parametrize("every", [2, 3])
def test_a_damaged_image_may_be_mended_before_a_resume(project, every):
    write = with_source(project, "folder of images")
    options = ["--steps", 6, "--set", f"checkpoint.every={every}", "--resume"]
    (project.folder / "x" / "e.png").write_text("damaged")
    assert "e.png" in project.refusal(*options)
    write(project.folder, 3)
    assert "has changed" in project.refusal(*options)
    write(project.folder, 2)
    project.run(*options)
    assert np.genfromtxt(project.output / "s.csv", delimiter=",", names=True)["step"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_renamed_class_is_other_data(project):
    for name in ["ant", "bee"]:
        (project.folder / name).mkdir()
        write_events(project.folder / name, 1)
    with_source(project, "recordings")
    shutil.rmtree(project.folder / "x")
    (project.folder / "x").mkdir()
    for name in ["ant", "bee"]:
        (project.folder / name).rename(project.folder / "x" / name)
    project.run(*SAVING)
    (project.folder / "x" / "ant").rename(project.folder / "x" / "wasp")
    assert "has changed" in project.refusal("--resume")


def test_a_short_run_does_not_read_all_of_a_huge_file_and_still_sees_it_change(project):
    with_source(project, "array")
    write_array(project.folder, 2, rows=2**31)
    project.run(*SAVING, timeout=60)
    project.run("--resume", "--steps", 5, timeout=60)
    write_array(project.folder, 3, rows=2**31)
    assert "has been changed or moved" in project.refusal("--resume", "--steps", 7, timeout=60)
    (project.folder / "x.npy").unlink()


@pytest.mark.parametrize("kind", SOURCES)
def test_an_input_that_changes_stops_the_run(project, kind):
    write = with_source(project, kind)
    with project.start("--steps", 10**7) as process:
        try:
            table = project.output / "s.csv"
            wait_until(lambda: table.exists() and table.stat().st_size > 500, process)
            process.send_signal(signal.SIGSTOP)
            write(project.folder, 7)
            for array in project.folder.glob("x.npy"):
                array.touch()
            process.send_signal(signal.SIGCONT)
            assert "has changed during the run" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 2
    assert np.genfromtxt(table, delimiter=",", names=True)["max"].max() <= (2 / 255 if "images" in kind else 2) * 1.001


def weights_taken(project, source, *options):
    probe = ["--set", "probes={w: {type: weights, connection: w}}", "--steps", 1, "--device", "cpu"]
    taken = ["--set", f"simulation.weights_from={source}", "--output", project.folder / "taken"]
    result = call("run", project.model, *FROZEN, *probe, *taken, *options)
    return np.load(project.folder / "taken" / "w.npy")[0] if result.returncode == 0 else result.stderr


@pytest.mark.parametrize("delay", ["0", "[0, 2]"])
def test_weights_from_a_run_without_checkpoints(project, delay):
    project.write(LEARNER.replace("type: dense,", f"type: dense, delay: {delay},")).run()
    np.testing.assert_array_equal(weights_taken(project, "out"), project.array("w.weights"))
    assert "[20, 30] there, and [20, 9] here" in weights_taken(
        project, "out", "--set", "layers.noise.shape=[9]"
    ).replace("[2, ", "[")


def test_weights_from_a_run_that_ended_after_its_checkpoint(project):
    stop_while_running(started(project), signal.SIGTERM)
    project.run("--resume", "--steps", project.report()["steps"] + 50)
    np.testing.assert_array_equal(weights_taken(project, "out"), project.array("w.weights"))
    last = checkpoints(project)[-1]
    with h5py.File(last) as file:
        assert file["step"][()] == project.report()["steps"]
    last.unlink()
    np.testing.assert_array_equal(weights_taken(project, "out"), project.array("w.weights"))


def test_weights_from_takes_no_file_that_the_last_run_did_not_use(project):
    project.write(LEARNER).run()
    trained = project.array("w.weights")
    for _ in range(2):
        project.run(*FROZEN, "--set", "simulation.weights_from=out")
    np.testing.assert_array_equal(weights_taken(project, "out"), trained)
    project.run(*FROZEN)
    assert "left no checkpoint, and no learned weights" in weights_taken(project, "out")
    project.run(*FROZEN, *SAVING, "--set", "connections.w.weights=0.25")
    assert "did not learn or use 'w.weights.npy'" in weights_taken(project, "out")
    assert np.all(weights_taken(project, "out/checkpoints") == 0.25)


def test_running_statistics_are_not_taken_from_nowhere(project):
    norm = ["--set", "layers.n={type: linear, shape: [20]}"]
    norm += ["--set", "connections.norm={type: batch_norm, pre: cells, post: n, statistics: running}"]
    project.write(LEARNER).run(*norm, "--set", "simulation.batch=2")
    assert "final statistics of connection 'norm'" in weights_taken(
        project, "out", *norm, "--set", "simulation.batch=2"
    )


@pytest.mark.parametrize("saving", [[], SAVING], ids=["files", "checkpoint"])
def test_a_retrained_source_of_weights_is_noticed(project, saving):
    def train(steps):
        options = ["--device", "cpu", "--steps", steps, "--output", project.folder / "source", *saving]
        assert call("run", project.model, *options).returncode == 0

    project.write(LEARNER)
    source = ["--set", "simulation.weights_from=source"]
    sweep = Project(project.folder / "sweep")
    sweep.folder.mkdir()
    swept = [*SWEEP, "--set", "simulation.weights_from=../source"]
    train(20)
    project.run(*source, *SAVING)
    sweep.write(LEARNER).run(*swept)
    train(20)
    project.run(*source, "--resume", "--steps", 70)
    assert "of which 1 are" in sweep.run(*swept).stdout
    train(30)
    assert "other weights than 'simulation.weights_from'" in project.refusal(*source, "--resume", "--steps", 80)
    assert "of which 0 are" in sweep.run(*swept).stdout


def test_a_source_of_weights_that_has_become_ambiguous_counts_as_changed(project):
    source = ["--set", "simulation.weights_from=source"]
    training = ["run", project.write(LEARNER).model, "--device", "cpu", "--output", project.folder / "source", *SAVING]
    assert call(*training).returncode == 0
    project.run(*source, *SAVING)
    assert call(*training, "--steps", 30).returncode == 0
    assert call(*training, *FROZEN).returncode == 0
    assert "other weights" in project.refusal(*source, "--resume", "--steps", 80)
