"""Models that learn, draw random numbers and keep every kind of state, with probes of every type.

Learning never feeds back into a spike, so no rounding can flip one.
"""

import numpy as np

TIMING = {"potentiation": 0.02, "depression": 0.015, "tau_pre": 3, "tau_post": 4, "min": -1, "max": 1}
RULES = {
    "hebbian": {"rate": 0.002, "momentum": 0.5, "decay": 0.01, "accumulate": True},
    "stdp": TIMING | {"bounds": "soft"},
    "reward_stdp": TIMING | {"reward": "reward", "tau_eligibility": 3},
}
WEIGHTS = {"type": "normal", "std": 0.02}


def learning_model(rule):
    """The rule on each connection type that learns, between layers that are cut and layers that are too small."""
    random = np.random.default_rng(0)
    layers = {
        "reward": {"type": "input", "shape": [1], "source": "rewards.npy", "hold": 6},
        "wide": {"type": "poisson", "shape": [7, 9, 2], "rate": 0.3, "border": "wrap"},
        "narrow": {"type": "poisson", "shape": [4, 5, 3], "rate": 0.2, "restart_on": "reward"},
        "few": {"type": "poisson", "shape": [3], "rate": 0.4},
    }
    connections, probes = {}, {}

    def connect(kind, pre, shape, per, **keys):
        name = f"{kind}{len(connections)}"
        layers[name] = {"type": "integrator", "shape": shape, "restart_on": "reward"}
        layers[f"{name}_back"] = {"type": "linear", "shape": layers[pre]["shape"], "phase": 0}
        learning = {
            "learn": {"type": rule, "every": 4, **RULES[rule]},
            "normalise": {"type": "l2", "per": per, "to": 0.2},
        }
        connections[name] = {"type": kind, "pre": pre, "post": name, "weights": WEIGHTS, **learning, **keys}
        connections[f"{name}_back"] = {"type": "transpose", "of": name, "pre": name, "post": f"{name}_back"}
        probes[name] = {"type": "weights", "connection": name, "every": 5}
        probes[f"{name}_back"] = {"type": "record", "layer": f"{name}_back", "every": 3}

    connect("conv", "wide", [4, 5, 2], "post", kernel=3, stride=2, delay=[0, 2], bias=0.01)
    connect("conv", "narrow", [4, 5, 2], "pre", kernel=3, release=0.5)
    connect("conv_transpose", "narrow", [8, 10, 1], "pre", kernel=4, stride=2)
    for per in ["pre", "post"]:
        connect("local", "wide", [7, 9, 1], per, kernel=3)
        connect("dense", "wide", [4], per, delay=1)
        connect("dense", "few", [3, 4, 2], per, bias=WEIGHTS)
    connect("dense", "narrow", [3, 3, 1], "post")
    connect("sparse", "wide", [4, 5, 2], "post", indegree=9, delay_range=[0, 3])
    connect("sparse", "few", [30], "pre", probability=0.5, delay=1)
    for shared in [] if rule == "reward_stdp" else [True, False]:
        connect("patch", "narrow", [4, 5, 2], None, size=3, shared=shared, normalise="none")
    model = {"simulation": {"batch": 3}, "layers": layers, "connections": connections, "probes": probes}
    return model, {"rewards": random.normal(0, 0.5, (7, 1))}


def statements_model():
    """They leave the weights as they are, so ranks can share out the batch."""
    rule = {"type": "statements", "states": {"x": 1}, "equations": "dx/dt = (1 - x) / 4", "on_post": "x += 0.25"}
    rule["on_pre"] = "deliver = w * x * rand(); x /= 2"
    wiring = {
        "type": "sparse",
        "pre": "noise",
        "post": "sums",
        "indegree": 9,
        "weights": WEIGHTS,
        "delay_range": [0, 3],
    }
    layers = {
        "image": {"type": "input", "shape": [1], "source": "images.npy", "hold": 6},
        "noise": {"type": "poisson", "shape": [7, 9, 2], "rate": 0.3},
        "sums": {"type": "integrator", "shape": [4, 5, 2], "restart_on": "image"},
    }
    connections = {"own": wiring | {"learn": rule}, "short": wiring | {"short_term": {"use": 0.5, "tau_depression": 3}}}
    probes = {"sums": {"type": "record", "layer": "sums"}}
    model = {"simulation": {"batch": 3}, "layers": layers, "connections": connections, "probes": probes}
    return model, {"images": np.zeros((7, 1))}


def coding_model():
    """A sparse code that learns and adapts its time step."""
    random = np.random.default_rng(1)
    code = {"type": "lca", "shape": [6, 5, 8], "tau": 20, "threshold": 0.05, "restart_on": "image"}
    model = {
        "simulation": {"batch": 3},
        "layers": {
            "image": {
                "type": "input",
                "shape": [12, 10, 1],
                "source": "images.npy",
                "hold": 7,
                "normalise": "standard",
                "scale": 0.3,
                "shuffle": True,
            },
            "error": {"type": "linear", "shape": [12, 10, 1]},
            "code": code | {"adaptive_step": "error", "step_growth": 0.2, "longest_step": 3},
        },
        "connections": {
            "show": {"type": "identity", "pre": "image", "post": "error"},
            "dictionary": {
                "type": "conv",
                "pre": "error",
                "post": "code",
                "kernel": 4,
                "weights": {"type": "normal"},
                "normalise": {"type": "l2", "to": 0.5},
                "learn": {"type": "hebbian", "rate": 0.01, "every": "sample"},
            },
            "back": {"type": "transpose", "of": "dictionary", "pre": "code", "post": "error", "channel": "inhibitory"},
        },
        "probes": {
            "energy": {"type": "energy", "layers": ["error", "code"]},
            "scale": {"type": "stats", "layer": "code", "variable": "time_scale", "format": "npy"},
            "code": {"type": "record", "layer": "code", "every": "sample"},
        },
    }
    return model, {"images": random.normal(size=(8, 12, 10))}


def noisy_model():
    """Each source of random numbers, and each way to watch a layer."""
    random = np.random.default_rng(2)
    shape = [3, 5, 7, 3]
    region = {"y": [1, 4], "x": [0, 2], "features": [1, 3]}
    model = {
        "simulation": {"batch": 3, "seed": 4},
        "layers": {
            "rates": {"type": "input", "shape": shape, "source": "frames.npy", "sequence": True, "hold": 3},
            "noise": {"type": "poisson", "shape": shape, "rate": "rate.npy"},
            "plain": {"type": "poisson", "shape": [6, 7, 8], "rate": 0.1},
            "cells": {
                "type": "conductance_lif",
                "shape": shape,
                "noise_excitatory": 2,
                "tau": "tau.npy",
                "border": "mirror",
            },
            "sums": {"type": "integrator", "shape": [5, 4, 1], "restart_on": "rates"},
        },
        "connections": {
            "drive": {"type": "identity", "pre": "rates", "post": "noise"},
            "kick": {"type": "identity", "pre": "noise", "post": "cells", "scale": 0.25, "delay": 2},
            "listed": {
                "type": "sparse",
                "pre": "plain",
                "post": "sums",
                "probability": 0.2,
                "weights": 1,
                "delay_range": [0, 4],
                "release": 0.5,
            },
            "echo": {
                "type": "sparse",
                "pre": "plain",
                "post": "sums",
                "probability": 0.01,
                "weights": -1,
                "delay_range": [1, 9],
            },
        },
        "probes": {
            "noise": {"type": "record", "layer": "noise"},
            "plain": {"type": "spikes", "layer": "plain", "format": "npy"},
            "v": {"type": "record", "layer": "cells", "variable": "v", "region": region, "every": "sample"},
            "spikes": {"type": "spikes", "layer": "cells", "region": region},
            "stats": {"type": "stats", "layer": "cells", "variable": "v", "every": 2},
            "norms": {"type": "norms", "layer": "sums", "every": "sample"},
            "rate": {"type": "rates", "layer": "plain", "every": 5},
            "rates": {"type": "rates", "layer": "noise", "per": "neuron", "region": region, "every": 4},
            "accuracy": {"type": "accuracy", "layer": "sums", "labels": "labels.npy"},
        },
    }
    arrays = {
        "frames": random.random((10, 2, *shape)) / 2,
        "rate": random.random(shape) / 4,
        "tau": 5 + 9 * random.random(shape),
    }
    return model, arrays | {"labels": np.full(10, 7)}


def stateful_model(name):
    others = {"statements": statements_model, "coding": coding_model, "noisy": noisy_model}
    return learning_model(name) if name in RULES else others[name]()
