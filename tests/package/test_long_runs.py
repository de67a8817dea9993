"""Checkpoints and training, against the command."""

import json
import shutil
import warnings
from pathlib import Path

import gsyn
import numpy as np
import pytest
from conftest import PARAMS, PROGRAM, ROOT, output_of
from test_calls import normalised, spikes

IMAGES = PARAMS / "fashion" / "images.npy"
LABELS = IMAGES.with_name("labels.npy")


def results_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.suffix in (".npy", ".csv")}


def checkpoints_in(folder):
    return sorted(int(path.stem.split("-")[1]) for path in Path(folder, "checkpoints").iterdir())


@pytest.mark.filterwarnings("ignore:.*its first frame is due")
@pytest.mark.parametrize("first", ["module", "program"])
def test_the_module_and_the_command_resume_each_others_checkpoints(device, first):
    stdp = PARAMS / "stdp.yaml"

    def run(by, steps, output, resume=False):
        if by == "module":
            changes = {"simulation.steps": steps, "checkpoint.every": 64}
            gsyn.Simulation(stdp, set=changes, route="events", output=output, resume=resume, device=device).run()
        else:
            flags = ["--set", "checkpoint.every=64", "--route", "events", "--device", device, *["--resume"] * resume]
            output_of(PROGRAM, "run", stdp, "--steps", steps, "--output", output, *flags)

    run("program", 300, "whole")
    run(first, 150, "out")
    assert checkpoints_in("out")[-2:] == [128, 150]
    run("program" if first == "module" else "module", 300, "out", resume=True)
    assert json.loads(Path("out/run.json").read_text())["resumed_after_step"] == 150
    assert results_in("out") == results_in("whole") != {}


def test_a_stored_checkpoint_resumes_as_with_the_command(device):
    for name in ("module", "program"):
        shutil.copytree(ROOT / "tests" / "stored" / "format-1", name, copy_function=shutil.copy)
    output_of(PROGRAM, "run", "program/model.yaml", "--output", "program/out", "--resume", "--device", device)
    with warnings.catch_warnings(record=True):
        sim = gsyn.Simulation("module/model.yaml", output="module/out", resume=True, readable=[], device=device)
    assert sim.steps_done == 7
    sim.run()
    assert results_in("module/out") == results_in("program/out")


def test_a_checkpoint_has_what_was_fed_and_written(device):
    def opened(**options):
        return gsyn.Simulation(normalised(), output="out", device=device, **options)

    with opened() as sim:
        with pytest.raises(ValueError, match="none has been taken"):
            sim.save_checkpoint()
        sim.feed("x", spikes(4, 5, 6, 2))
        sim.write("norm", "shift", np.full(8, 2))
        sim.write("out", "weights", np.ones((3, 240)))
        sim.step(5)
        assert sim.save_checkpoint().is_file()
        sim.step(6)
    assert checkpoints_in("out") == [5, 11]
    max(Path("out/checkpoints").iterdir()).unlink()
    with opened(resume=True) as resumed:
        assert resumed.steps_done == 5
        resumed.step(6)
        resumed.write("conv", "bias", np.zeros(8))
    for array in [("score",), ("cells", "v"), ("sums",), ("norm", "shift")]:
        np.testing.assert_array_equal(resumed.read(*array), sim.read(*array))
    with opened(resume=True) as last:
        assert (last.steps_done, last.read("conv", "bias").any()) == (11, False)
    with pytest.raises(ValueError, match="is from a different model"):
        opened(resume=True, set={"layers.cells.tau": 3})


def test_checkpoints_need_an_output_folder():
    with pytest.raises(ValueError, match="needs the output folder"):
        gsyn.Simulation(normalised(), resume=True)
    with pytest.raises(ValueError, match="needs an output folder"):
        gsyn.Simulation(normalised()).save_checkpoint()


def classifier(source=str(IMAGES), labels=str(LABELS)):
    shown = {"source": source, "scale": 0.004, "hold": 4, "shuffle": True, "epochs": 3, "samples": [0, 250]}
    weights = {"weights": {"type": "fan_in"}, "bias": 0}
    return {
        "simulation": {"batch": 100},
        "layers": {
            "image": {"type": "input", "shape": [28, 28, 1], **shown},
            "sums": {"type": "linear", "shape": [32]},
            "hidden": {"type": "lif", "shape": [32], "tau": 2, "restart_on": "image"},
            "score": {"type": "integrator", "shape": [10], "restart_on": "image"},
        },
        "connections": {
            "to_sums": {"type": "dense", "pre": "image", "post": "sums", **weights},
            "norm": {"type": "batch_norm", "pre": "sums", "post": "hidden"},
            "to_score": {"type": "dense", "pre": "hidden", "post": "score", **weights},
        },
        "training": {
            "loss": {"type": "cross_entropy", "layer": "score", "labels": labels},
            "optimiser": {"type": "adam", "rate": 0.02},
            "parameters": {"hidden.tau": "neuron", "hidden.threshold": "layer"},
            "validation": {"samples": [900, 1000]},
        },
    }


@pytest.fixture
def trained(device):
    Path("model.yaml").write_text(json.dumps(classifier()))
    output_of(PROGRAM, "train", "model.yaml", "--output", "program", "--device", device)
    return results_in("program")


def test_a_training_is_the_commands_also_when_it_is_resumed(device, trained):
    changes = {"checkpoint.keep": 1}
    with gsyn.Simulation("model.yaml", set=changes, train=True, output="module", device=device) as sim:
        with pytest.raises(ValueError, match="a multiple of the 4 of a batch"):
            sim.step(3)
        sim.step(sim.report()["epoch_steps"] + 4)
        assert [epoch["epoch"] for epoch in sim.report()["epochs"]] == [1]
    report = gsyn.Simulation("model.yaml", set=changes, train=True, output="module", resume=True, device=device).run()
    assert results_in("module") == trained
    assert Path("module/model.yaml").read_text() == Path("program/model.yaml").read_text()
    assert report["probes"] == json.loads(Path("program/run.json").read_text())["probes"]


def test_a_training_on_arrays_needs_no_folder_and_is_then_called(device, trained):
    images, labels = np.load(IMAGES), np.load(LABELS)
    sim = gsyn.Simulation(classifier(images, labels), train=True, device=device)
    untrained = sim(images[None, 900:])
    report = sim.run()
    for name in ("to_sums.weights", "norm.mean", "to_score.bias", "hidden.tau"):
        np.testing.assert_array_equal(sim.read(*name.split(".")), np.load(f"program/{name}.npy"))
    validated = np.loadtxt("program/validation.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose([epoch["validation_loss"] for epoch in report["epochs"]], validated[:, 2], rtol=1e-6)
    scores = sim(images[None, 900:])
    assert not np.allclose(scores, untrained)
    np.testing.assert_array_equal(scores, gsyn.Simulation("program/model.yaml", device=device)(images[None, 900:]))
    assert (scores[-1].argmax(1) == labels[900:]).mean() == pytest.approx(validated[:, 3].max())
    with pytest.raises(ValueError, match="a training keeps no activity"):
        sim.read("hidden", "v")


def test_what_a_training_cannot_do_is_refused():
    with pytest.raises(ValueError, match="expected a section training"):
        gsyn.Simulation(PARAMS / "stdp.yaml", train=True)
    sim = gsyn.Simulation(classifier(), train=True)
    with pytest.raises(ValueError, match="not for a training"):
        sim.reset()
    with pytest.raises(ValueError, match="expected 0 to 36"):
        sim.step(40)
