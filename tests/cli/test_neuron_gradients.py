"""The gradients of single kinds of neuron, against PyTorch's autograd."""

import math

import numpy as np
import pytest
from oracle_training import torch

STEPS = 19


def spike(x):
    return (x >= 0).double() + (x - x.detach()) / (1 + (math.pi * x.detach()) ** 2)


def own(**keys):
    return {"states": {"v": 0}, "update": "v += (G - v) / 3", **keys}


def fired(v, through_reset):
    spikes = spike(v - 1)
    return spikes, spikes if through_reset else spikes.detach()


def resetting(activity):
    def step(v, drive, through_reset):
        spikes, resets = fired(v := v + (drive - v) / 3, through_reset)
        return activity(spikes, v), v * (1 - resets)

    return step


def following(activity):
    return lambda v, drive, _: (activity(v := v + (drive - v) / 3), v)


def subtracting_next(v, drive, through_reset):
    v = v + (drive - v) / 3 - fired(v, through_reset)[1] * (v != 0)
    return spike(v - 1), v


FIRES = {"spike": "v >= 1", "reset": "v = 0"}
CASES = {
    "graded": (own(**FIRES, output="spike * v"), resetting(lambda spikes, v: spikes * v)),
    "graded by if": (own(**FIRES, output="v if spike else 0"), resetting(lambda spikes, v: spikes * v)),
    "half by if": (own(**FIRES, output="0.5 if spike else 0"), resetting(lambda spikes, _: spikes / 2)),
    "two signs": (
        own(output="1 if v >= 1 else 0 if v > 0.5 else -1"),
        following(lambda v: spike(v - 1) - (1 - spike(v - 1)) * spike(0.5 - v)),
    ),
    "rectifier": (own(output="v if v > 1 else 0"), following(lambda v: v * (v > 1))),
    "guarded root": (own(output="v * sqrt(v) if v > 0 else 0"), following(lambda v: v.clamp(min=0) ** 1.5)),
    "subtract_next": (
        {"type": "general_lif", "tau": 3, "threshold": 1, "fires": "at", "after_spike": "subtract_next"},
        subtracting_next,
    ),
}


@pytest.mark.parametrize("through_reset", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_neuron_passes_the_gradient_of_its_equations(on_each_device, name, through_reset):
    keys, step = CASES[name]
    random = np.random.default_rng(1)
    x, first = random.random((3, STEPS, 6), "f4"), random.normal(0.3, 0.7, (5, 6)).astype("f4")
    model = {
        "simulation": {"batch": 4},
        "neurons": {} if "type" in keys else {"own": keys},
        "layers": {
            "x": {"type": "input", "shape": [6], "source": "x.npy", "sequence": True},
            "h": (keys if "type" in keys else {"type": "own"}) | {"shape": [5], "restart_on": "x"},
        },
        "connections": {"xh": {"type": "dense", "pre": "x", "post": "h", "weights": "first.npy"}},
        "training": {
            "loss": {"type": "cross_entropy", "layer": "h", "labels": "labels.npy", "over": "mean"},
            "optimiser": {"type": "sgd", "rate": 1},
            "surrogate": {"through_reset": through_reset},
        },
    }
    on_each_device.write(model, x=x, first=first, labels=[0, 3, 4]).train()
    weights = torch.tensor(first).double().requires_grad_()
    v, total = torch.zeros(3, 5).double(), 0
    for frame in torch.tensor(x).double().unbind(1):
        activity, v = step(v, frame @ weights.T, through_reset)
        total = total + activity
    torch.nn.functional.cross_entropy(total / STEPS, torch.tensor([0, 3, 4])).backward()
    wanted = weights.grad.numpy()
    np.testing.assert_allclose(first - on_each_device.array("xh.weights"), wanted, atol=1e-4 * np.abs(wanted).max())
