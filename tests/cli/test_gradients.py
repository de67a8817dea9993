"""Training against PyTorch's autograd."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN, ROOT, call, require
from outputs import table
from training_models import BranchingTraining, random_case, trainer_of, wide_case

CASES = ROOT / "tests" / "training"


def assert_same_change(before, found, wanted, name):
    """Within 1e-4 of the largest change, and what rounding to float32 adds to each stored value."""
    allowed = 1e-4 * np.abs(wanted - before).max() + 4e-7 * np.abs(wanted) + 2e-7
    error = np.abs(found.reshape(wanted.shape) - wanted)
    assert (error <= allowed).all(), f"{name}: {error.max()} against a change of {np.abs(wanted - before).max()}"


def assert_trained_alike(project, case):
    for name, wanted in case.after.items():
        assert_same_change(case.before[name], project.array(name), wanted, name)
    saved = {path.name.removesuffix(".npy") for path in project.output.glob("*.*.npy")}
    assert {name for name in saved if not name.endswith(".synapses")} == set(case.after)
    np.testing.assert_allclose(table(project, "training")["loss"], case.losses, rtol=2e-5, atol=1e-6)


def train_case(project, seed, *options):
    case = random_case(seed)
    project.write(case.model, **case.arrays).train(*options)
    assert_trained_alike(project, case)


@pytest.mark.parametrize("name", ["conv", "recurrent"])
def test_one_batch_changes_the_weights_as_pytorch_does(project, route, name):
    result = call("train", CASES / name / "model.yaml", "--output", project.output, *route)
    if "no connection of this model can take it" in result.stderr:
        pytest.skip("the model has no op of this route")
    assert result.returncode == 0, result.stderr
    for file in (CASES / name / "expected").glob("*.*.npy"):
        before, wanted = np.load(CASES / name / file.name), np.load(file)
        assert np.abs(project.array(file.stem) - wanted).max() <= 1e-4 * np.abs(wanted - before).max()
    np.testing.assert_allclose(project.array("scores"), np.load(CASES / name / "expected" / "scores.npy"), atol=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_random_models(on_each_device, seed):
    train_case(on_each_device, seed)


@pytest.mark.parametrize("seed", range(8))
def test_random_models_with_branches(on_each_device, seed):
    case = random_case(seed, BranchingTraining)
    on_each_device.write(case.model, **case.arrays).train()
    assert_trained_alike(on_each_device, case)


@pytest.mark.parametrize("seed", range(60, 68))
def test_random_models_on_each_route(project, route, seed):
    case = random_case(seed)
    result = project.write(case.model, **case.arrays).attempt(*route, command="train")
    if "no connection of this model can take it" in result.stderr:
        pytest.skip("the model has no op of this route")
    assert result.returncode == 0, result.stderr
    assert_trained_alike(project, case)


WIDE = {
    "many tiles": ((30, 33, 64), (("conv", 136, 1), ("conv", 40, 1), ("conv", 20, 2))),
    "strides": ((21, 18, 20), (("conv", 72, 2), ("conv", 48, 2), ("conv_transpose", 24, 2))),
    "volumes": ((6, 7, 9, 2), (("conv", 32, 1), ("conv", 64, 2))),
    "matrices": ((700,), (("dense", 520, 1), ("dense", 132, 1)), 37, 40),
    "loops": ((50,), (("dense", 1020, 0), ("dense", 76, 0)), 19, 150),
    "first layer": ((9, 11, 2), (("smooth", 48, 1),), 21),
    "short first layer": ((9, 11, 3), (("smooth", 128, 2),), 4),
    "first layer on real values": ((9, 11, 3), (("smooth", 16, 1),), 13, 3, True),
}


@pytest.mark.parametrize("name", WIDE)
def test_wide_products_on_each_route(project, route, name):
    if "reference" in route or ("cpu" in route and name in ("many tiles", "loops")):
        pytest.skip("its size is for the tiles of a GPU, and would take long")
    case = wide_case(*WIDE[name])
    project.write(case.model, **case.arrays).train(*route)
    assert_trained_alike(project, case)


def test_a_loop_on_a_shared_card_takes_a_launch_for_each_step(project, monkeypatch):
    require("cuda")
    monkeypatch.setenv("GSYN_SHARED_CARD", "1")
    case = wide_case(*WIDE["loops"])
    project.write(case.model, **case.arrays).train("--device", "cuda")
    assert_trained_alike(project, case)


@pytest.mark.parametrize("name", WIDE)
def test_float16_gradients_hold_three_digits(project, name):
    require("cuda")
    case = wide_case(*WIDE[name])
    project.write(case.model, **case.arrays).train("--device", "cuda", "--route", "native", "--precision", "float16")
    for array, wanted in case.after.items():
        change = np.abs(wanted - case.before[array]).max()
        assert np.abs(project.array(array).reshape(wanted.shape) - wanted).max() <= 5e-3 * change, array


@pytest.mark.parametrize("seed", range(68, 76))
def test_random_models_without_fusion_or_bits(on_each_device, seed):
    train_case(on_each_device, seed, *PLAIN_PLAN)


@pytest.mark.parametrize("seed", range(76, 88))
def test_ranks_share_out_the_batch(on_each_device, seed):
    train_case(on_each_device, seed, "--split", "batch=2")


@pytest.mark.parametrize("kind", ["lif", "smooth"])
def test_dropout_holds_its_mask_for_a_sample_and_the_gradient_follows_it(on_each_device, kind):
    random = np.random.default_rng(3)
    hidden = {"lif": {"tau": 2.5, "threshold": 0.5, "reset": "zero"}, "smooth": {"gain": 0.75}}[kind]
    case = random_case(0)
    model = {
        "simulation": {"batch": 6},
        "neurons": case.model["neurons"],
        "layers": {
            "x": {"type": "input", "shape": [9], "phase": 0, "sequence": True, "source": "x.npy"},
            "h": {"type": kind, "shape": [200], "phase": 1, "restart_on": "x", **hidden},
            "out": {"type": "integrator", "shape": [4], "phase": 2, "restart_on": "x"},
        },
        "connections": {
            "xh": {"type": "dense", "pre": "x", "post": "h", "weights": "xh.npy"},
            "out": {"type": "dense", "pre": "h", "post": "out", "weights": "out.npy"},
        },
        "probes": {"h": {"type": "record", "layer": "h"}},
        "training": {
            "loss": {"type": "cross_entropy", "layer": "out", "labels": "labels.npy"},
            "optimiser": {"type": "sgd", "rate": 0.1},
            "dropout": {"h": 0.25},
        },
    }
    # Every neuron is active on the first step, which shows the mask.
    x = random.normal(0, 1, (6, 5, 9))
    x[:, 0] = 1
    arrays = {
        "x": x,
        "xh": random.uniform(0.2, 0.6, (200, 9)),
        "out": random.normal(0, 0.05, (4, 200)),
        "labels": np.arange(6) % 4,
    }
    arrays = {name: array.astype("f4") for name, array in arrays.items()}
    on_each_device.write(model, **arrays).train()
    kept = on_each_device.array("h")[0] != 0
    assert kept.mean() == pytest.approx(0.75, abs=0.04)
    assert len(np.unique(kept, axis=0)) == 6
    import torch  # noqa: PLC0415

    trainer = trainer_of(model, arrays, {"h": torch.tensor(kept / 0.75)})
    trainer.train([["h"], ["out"]])
    assert trainer.margin > 1e-5
    for name in ("xh", "out"):
        wanted = trainer.values[f"{name}.weights"].detach().numpy()
        assert_same_change(arrays[name], on_each_device.array(f"{name}.weights"), wanted, name)


def test_a_slope_of_ones_own_takes_the_place_of_the_sections(on_each_device):
    """One step from rest, so the change of a weight is the rate times the input, the slope and the error."""
    update = "v = 0.9 * v + G; s = surrogate(v >= 1, v, exp(-abs(v - 1))); v = where(detach(s), 0, v)"
    weights = np.array([[0.5], [1.25], [3]])
    model = {
        "neurons": {"mine": {"states": {"v": 0}, "update": update, "spike": "s"}},
        "layers": {
            "x": {"type": "input", "shape": [1], "source": "x.npy"},
            "cells": {"type": "mine", "shape": [3], "restart_on": "x"},
        },
        "connections": {"c": {"type": "dense", "pre": "x", "post": "cells", "weights": "w.npy"}},
        "training": {
            "loss": {"type": "squared_error", "layer": "cells", "labels": "labels.npy"},
            "optimiser": {"type": "sgd", "rate": 1},
        },
    }
    on_each_device.write(model, x=np.ones((1, 1)), w=weights, labels=np.zeros(1, int)).train()
    errors = np.array([[-1], [1], [1]]) * 2 / 3
    np.testing.assert_allclose(on_each_device.array("c.weights"), weights - errors * np.exp(-abs(weights - 1)), 1e-6)
