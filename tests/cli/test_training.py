"""Whole trainings: their files, validation, checkpoints and refusals."""

import copy
import gzip
import json
import re
import shutil
import struct

import numpy as np
import pytest
from conftest import ROOT, Project, call
from outputs import assert_equal, outputs_of, table

STEPS = 6
MODEL = {
    "simulation": {"batch": 16, "seed": 2},
    "layers": {
        "x": {"type": "input", "shape": [8, 8, 1], "source": "x.npy", "hold": STEPS, "shuffle": True, "epochs": 4},
        "sum": {"type": "linear", "shape": [8, 8, 8]},
        "a": {"type": "lif", "shape": [8, 8, 8], "tau": 2, "restart_on": "x"},
        "p": {"type": "linear", "shape": [4, 4, 8]},
        "h": {"type": "lif", "shape": [24], "tau": 3, "restart_on": "x"},
        "score": {"type": "integrator", "shape": [4], "restart_on": "x"},
    },
    "connections": {
        "xa": {"type": "conv", "pre": "x", "post": "sum", "kernel": 3, "weights": {"type": "fan_in"}},
        "norm": {"type": "batch_norm", "pre": "sum", "post": "a", "scale": 2, "momentum": 0.5},
        "ap": {"type": "pool", "pre": "a", "post": "p", "mode": "max", "kernel": 2},
        "ph": {"type": "dense", "pre": "p", "post": "h", "weights": {"type": "fan_in", "gain": 5}, "bias": 0.5},
        "hh": {"type": "sparse", "pre": "h", "post": "h", "indegree": 4, "weights": 0.05},
        "out": {"type": "dense", "pre": "h", "post": "score", "weights": {"type": "fan_in"}},
    },
    "probes": {"accuracy": {"type": "accuracy", "layer": "score", "labels": "labels.npy"}},
    "training": {
        "loss": {"type": "cross_entropy", "layer": "score", "labels": "labels.npy"},
        "optimiser": {"type": "adamw", "rate": 0.02},
        "schedule": "cosine",
        "dropout": {"h": 0.1},
        "parameters": {"h.tau": "neuron", "a.threshold": "layer"},
        "validation": {"source": "tests.npy", "labels": "answers.npy"},
    },
}
EPOCH = 7 * STEPS


def quadrants(count, seed):
    """Noise, in which the quadrant that the label names is brighter."""
    random = np.random.default_rng(seed)
    labels, images = random.integers(4, size=count), random.random((count, 8, 8), "f4")
    for image, label in zip(images, labels, strict=True):
        image[label // 2 * 4 :][:4, label % 2 * 4 :][:, :4] += 0.5
    return images, labels


def write(project, **changes):
    """A change is named by its path, with two underscores for each dot. None removes the key."""
    model = copy.deepcopy(MODEL)
    for path, value in changes.items():
        *parents, key = path.split("__")
        place = model
        for parent in parents:
            place = place[parent]
        place.pop(key) if value is None else place.update({key: value})
    (x, labels), (tests, answers) = quadrants(100, 0), quadrants(40, 1)
    return project.write(model, x=x, labels=labels, tests=tests, answers=answers)


def accuracy_of_run(project, model, *options):
    tested = project.folder / "tested"
    changes = [f"layers.x.source={project.folder}/tests.npy", f"probes.accuracy.labels={project.folder}/answers.npy"]
    changes = [word for change in changes for word in ("--set", change)]
    result = call(
        "run", model, "--device", project.device, "--output", tested, "--steps", 3 * STEPS, *changes, *options
    )
    assert result.returncode == 0, result.stderr
    probe = json.loads((tested / "run.json").read_text())["probes"][0]
    return probe["correct"] / 40


def test_it_learns_and_leaves_the_best_model_for_a_run(on_each_device):
    result = write(on_each_device).train()
    curve, validation = table(on_each_device, "training"), table(on_each_device, "validation")
    assert list(curve["epoch"]) == [epoch for epoch in (1, 2, 3, 4) for _ in range(7)]
    np.testing.assert_allclose(curve["rate"], 0.01 * (1 + np.cos(np.pi * np.arange(28) / 28)), rtol=1e-6)
    assert curve["loss"][-7:].mean() < curve["loss"][:7].mean() / 3
    assert len(re.findall(r"epoch \d: loss .*, accuracy .*%; validation loss", result.stdout)) == 4
    best = validation["accuracy"].max()
    assert best > 0.9
    assert accuracy_of_run(on_each_device, on_each_device.output / "model.yaml") == pytest.approx(best)
    assert on_each_device.array("h.tau").std() > 0
    assert on_each_device.report()["layers"][0]["active_share"] == 1


def test_a_validation_that_gets_worse_keeps_the_earlier_weights(project):
    write(project, training__schedule="constant", training__validation__labels="wrong.npy")
    np.save(project.folder / "wrong.npy", (np.load(project.folder / "answers.npy") + 1) % 4)
    project.train()
    best = project.report()["probes"][-1]["best_epoch"]
    assert best < 4
    kept = {path.name: np.load(path) for path in project.output.glob("*.*.npy")}
    project.train("--steps", best * EPOCH, "--set", "training.validation=null")
    assert_equal({name: np.load(project.output / name) for name in kept}, kept)


def test_a_trained_model_can_move(project):
    write(project).train()
    moved = shutil.move(project.output, project.folder / "moved")
    assert accuracy_of_run(project, f"{moved}/model.yaml") > 0.9


def test_weights_from_takes_a_training(project):
    write(project, training__parameters=None).train()
    found = accuracy_of_run(project, project.model, "--set", f"simulation.weights_from={project.output}")
    assert found == pytest.approx(table(project, "validation")["accuracy"].max())


def test_a_run_takes_the_same_file_and_does_not_train(project):
    write(project).run()
    assert not list(project.output.glob("*.weights.npy"))
    assert project.report()["probes"][0]["accuracy"] < 0.6


@pytest.mark.parametrize("stop", [3 * STEPS, EPOCH, 2 * EPOCH + STEPS])
@pytest.mark.parametrize("split", [[], ["--split", "batch=2"]])
def test_a_resumed_training_equals_an_unbroken_one(on_each_device, stop, split):
    write(on_each_device, checkpoint={}).train(*split)
    expected = outputs_of(on_each_device)
    shutil.rmtree(on_each_device.output)
    on_each_device.train("--steps", stop, *split)
    assert f"resuming after step {stop}" in on_each_device.train("--resume", *split).stdout
    assert_equal(outputs_of(on_each_device), expected)


def test_a_loss_that_is_not_finite_keeps_the_last_good_weights(on_each_device):
    model = """
    simulation: {batch: 1}
    layers:
      x: {type: input, shape: [1], source: x.npy, epochs: 100}
      y: {type: linear, shape: [1]}
    connections:
      xy: {type: dense, pre: x, post: y, weights: 2}
    training:
      loss: {type: squared_error, layer: y, labels: labels.npy}
      optimiser: {type: sgd, rate: 512.5}
    """
    result = on_each_device.write(model, x=[[1.0]], labels=[0]).attempt(command="train")
    assert result.returncode == 1
    # Each batch multiplies w − 1 by −2^10, and the loss of batch 8 is 2^140.
    assert "not finite in batch 8" in result.stderr
    assert on_each_device.array("xy.weights").item() == pytest.approx(2.0**60)


def test_a_model_that_does_not_fit_is_told_a_batch_that_does(project):
    wide = {"type": "lif", "shape": [1 << 20], "tau": 2, "restart_on": "x"}
    write(project, layers__h=wide, connections__hh=None, simulation__batch=1 << 15, layers__x__hold=16)
    np.save(project.folder / "x.npy", np.zeros((1 << 15, 8, 8), "u1"))
    np.save(project.folder / "labels.npy", np.zeros(1 << 15, "u1"))
    message = project.refusal("--set", "connections.ph.weights=0", command="train")
    batch = re.search(r"needs \d[\d,]* bytes.*a batch of (\d+) fits", message)
    assert batch, message
    fitting = call(
        "check", project.model, "--train", "--device", "cpu", "--set", f"simulation.batch={int(batch[1]) // 2}"
    )
    assert fitting.returncode == 0, fitting.stderr


REFUSALS = [
    ({"training": None}, "expected a section training"),
    ({"training__loss__layer": "scores"}, "did you mean 'score'"),
    ({"training__optimiser__momentum": 0.9}, "only for sgd"),
    ({"training__frozen": ["ph.bais"]}, "did you mean 'ph.bias'"),
    ({"training__frozen": ["xa", "norm", "ph", "hh", "out"], "training__parameters": None}, "nothing that leads"),
    ({"training__parameters": ["h.taux"]}, "did you mean 'tau'"),
    ({"training__dropout": {"h": 1}}, "dropout"),
    ({"training__validation": {"samples": [90, 100]}}, "the training takes some of them too"),
    ({"training__validation": {"source": "tests.npy"}}, "expected the labels of the validation's source"),
    ({"training__loss__labels": "answers.npy"}, "40"),
    ({"simulation__steps": 7}, "a multiple of the 6 steps"),
    ({"layers__h__restart_on": None}, "layer 'h' cannot be trained: its state would last"),
    ({"layers__score__every": 2}, "layer 'score' cannot be trained"),
    ({"connections__ph__learn": {"type": "hebbian", "rate": 0.1}}, "connection 'ph' cannot be trained"),
    ({"connections__ph__normalise": {"type": "sum", "to": 1}}, "connection 'ph' cannot be trained"),
    ({"connections__hh__release": 0.5}, "connection 'hh' cannot be trained"),
    ({"connections__norm__delay": 1}, "connection 'norm' cannot be trained"),
]


@pytest.mark.parametrize(("changes", "words"), REFUSALS)
def test_what_cannot_be_trained_is_refused_before_the_run(project, changes, words):
    assert words in write(project, **changes).refusal(command="train")
    assert not project.output.exists()


def test_tiles_are_refused(project):
    assert "batch" in write(project).refusal("--split", "x=2", command="train")


def test_the_report_has_the_learning_curves(project):
    write(project).train()
    assert call("report", project.output).returncode == 0
    page = (project.output / "report.html").read_text()
    assert all(word in page for word in (">Loss<", ">Accuracy<", "validation"))


def test_a_sweep_trains_each_model(project):
    write(project, sweep={"product": {"training.optimiser.rate": [0, 0.02]}}).train()
    curves = sorted(project.output.glob("*/validation.csv"))
    still, learned = (np.genfromtxt(path, delimiter=",", names=True)["accuracy"].max() for path in curves)
    assert still < 0.6 < 0.9 < learned


def idx_bytes(array):
    code = {"u1": 8, "i2": 11, "f4": 13}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


@pytest.mark.parametrize(
    ("name", "kind"), [("x-idx3-ubyte", "u1"), ("x-idx3-ubyte.gz", "u1"), ("x.idx.gz", "i2"), ("x", "f4")]
)
def test_idx_files_are_read_as_they_are(project, name, kind):
    images = (np.random.default_rng(0).random((5, 3, 4)) * 200).astype(kind)
    (project.folder / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(idx_bytes(images)))
    layers = {"x": {"type": "input", "shape": [3, 4, 1], "source": name}}
    project.write({"layers": layers, "probes": {"seen": {"type": "record", "layer": "x"}}}).run()
    np.testing.assert_array_equal(project.array("seen").reshape(images.shape), images)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda whole: gzip.compress(whole)[:-9], "it is cut off"),
        (lambda whole: gzip.compress(whole[:-1]), "is cut off"),
        (lambda whole: gzip.compress(whole[:6]), "is cut off within its header"),
        (lambda whole: gzip.compress(whole)[:-8] + bytes(8), "damaged"),
    ],
)
def test_damaged_idx_files_are_refused(project, damage, words):
    (project.folder / "x.gz").write_bytes(damage(idx_bytes(np.arange(60, dtype="u1").reshape(5, 3, 4))))
    assert words in project.write({"layers": {"x": {"type": "input", "shape": [3, 4, 1], "source": "x.gz"}}}).refusal()


@pytest.mark.parametrize("name", ["train", "train_large", "train_small"])
def test_the_shipped_trainings_lower_their_loss(tmp_path, name):
    project, folder = Project(tmp_path), ROOT / "params" / "fashion"
    changes = [f"layers.image.source={folder}/images.npy", f"training.loss.labels={folder}/labels.npy"]
    changes += [
        "training.validation=null",
        "layers.image.hold=4",
        "layers.image.epochs=1",
        "layers.image.samples=[0, 400]",
    ]
    shutil.copy(folder / f"{name}.yaml", project.model)
    project.train(*(word for change in [*changes, "simulation.batch=16"] for word in ("--set", change)))
    loss = table(project, "training")["loss"]
    assert loss[-8:].mean() < 0.75 * loss[:3].mean()


def test_weights_from_never_drops_trained_parameters(project):
    write(project, checkpoint={}).train()
    first = shutil.move(project.output, project.folder / "first")
    for source in (first, f"{first}/checkpoints"):
        assert "trained together with 'h.tau'" in project.refusal("--set", f"simulation.weights_from={source}")
    project.train("--set", f"simulation.weights_from={first}", "--set", "training.optimiser.rate=0")
    np.testing.assert_array_equal(project.array("h.tau"), np.load(f"{first}/h.tau.npy"))


def test_a_short_trial_keeps_a_longer_training(project):
    write(project).train()
    weights = project.array("out.weights")
    assert "earlier-1" in project.train("--steps", STEPS).stderr
    np.testing.assert_array_equal(project.array("earlier-1/out.weights"), weights)


def test_a_validation_that_is_not_finite_stops_the_training(project):
    write(project)
    np.save(project.folder / "tests.npy", np.full((40, 8, 8), np.nan, "f4"))
    result = project.attempt(command="train")
    assert result.returncode == 1
    assert "in the validation, layer 'x'" in result.stderr


def test_a_validation_needs_the_same_class_folders(project):
    events = np.zeros(1, [("x", "i4"), ("y", "i4"), ("t", "i8"), ("p", "i1")])
    for folder in ("all/a", "all/b", "all/c", "some/b", "some/c"):
        (project.folder / folder).mkdir(parents=True)
        np.save(project.folder / folder / "one.npy", events)
    model = """
    layers:
      x: {type: events, shape: [2, 2, 2], source: all, frames: 2, bin_width: 5}
      y: {type: integrator, shape: [3], restart_on: x}
    connections:
      xy: {type: dense, pre: x, post: y, weights: 0}
    training: {loss: {type: cross_entropy, layer: y}, optimiser: {type: sgd, rate: 1}, validation: {source: some}}
    """
    assert "the classes [b, c], and the training's has [a, b, c]" in project.write(model).refusal(command="train")
    checked = call("check", project.model, "--train")
    assert (checked.returncode, "the classes [b, c]" in checked.stderr) == (2, True)


def test_conductances_and_time_constants_keep_their_bounds(project):
    model = """
    neurons:
      own: {parameters: {tau: 2}, states: {v: 0}, equations: tau * dv/dt = G - v, method: euler, output: v}
    layers:
      x: {type: input, shape: [2], source: x.npy, hold: 2, epochs: 40}
      h: {type: own, shape: [1], restart_on: x}
      g: {type: conductance_lif, shape: [1], restart_on: x}
    connections:
      xh: {type: dense, pre: x, post: h, weights: 0.01}
      xg: {type: dense, pre: x, post: g, weights: 1}
    training:
      loss: {type: squared_error, layer: h, labels: labels.npy, over: every}
      optimiser: {type: adam, rate: 0.2}
      rate_penalty: {weight: 1, target: -1, layers: g}
      parameters: [h.tau]
      frozen: [xh]
    """
    project.write(model, x=[[1.0, 1.0]], labels=[0]).train()
    assert project.array("h.tau").item() == 1
    assert project.array("xg.weights").tolist() == [[0, 0]]
    assert call("check", project.output / "model.yaml").returncode == 0
