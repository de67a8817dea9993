"""The lca layer in its loop: the optimum that it finds, and the kernel that runs the whole loop."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN, ROOT, SANITIZED, call
from oracle_connections import operator


def loop(name, image, code, conv, form="plain"):
    """The layers and connections of one loop on the input `image`."""
    error, guess = f"{name} error", f"{name} guess"
    layers = {error: {"type": "linear", "shape": image}, name: {"type": "lca", "restart_on": "image", **code}}
    connections = {f"{name} show": {"type": "identity", "pre": "image", "post": error}}
    forward, backward = {"pre": error, "post": name}, {"pre": name, "post": error, "channel": "inhibitory"}
    if form == "with guess":
        layers = {guess: {"type": "linear", "shape": image}} | layers
        connections[guess] = {"type": "identity", "pre": guess, "post": error, "scale": -1}
        backward = {"pre": name, "post": guess}
    kind, owner, other = ("conv_transpose", backward, forward) if form == "generative" else ("conv", forward, backward)
    connections[name] = {"type": kind, "weights": "w.npy", **conv, **owner}
    connections[f"{name} back"] = {"type": "transpose", "of": name, **other}
    return layers, connections


def model_of(image, hold, batch, loops, probes):
    model = {
        "simulation": {"batch": batch},
        "layers": {"image": {"type": "input", "shape": image, "source": "images.npy", "hold": hold}},
        "connections": {},
        "probes": probes,
    }
    for layers, connections in loops:
        model["layers"] |= layers
        model["connections"] |= connections
    return model


def unit_kernels(random, shape):
    w = random.normal(size=shape)
    return (w / np.sqrt((w**2).sum(tuple(range(1, w.ndim)), keepdims=True))).astype(np.float32)


IMAGE, CODE, CONV = [8, 6, 2], [4, 3, 12], {"kernel": [4, 4]}


def small_problem(project, variants, hold, probes):
    random = np.random.default_rng(5)
    w, images = unit_kernels(random, (12, 2, 4, 4)), random.normal(size=(3, *IMAGE)).astype(np.float32)
    base = {"shape": CODE, "tau": 8, "threshold": 0.6}
    loops = [loop(name, IMAGE, base | keys, CONV) for name, keys in variants.items()]
    project.write(model_of(IMAGE, hold, 3, loops, probes), w=w, images=images).run()
    matrix = operator(CONV | {"type": "conv", "weights": "w"}, {"shape": IMAGE}, {"shape": CODE}, {"w": w}).matrix
    return matrix, images.reshape(3, -1)


def test_the_fixed_point_is_optimal(on_each_device):
    variants = {
        "soft": {},
        "signed": {"signed": True},
        "momentum": {"momentum": 0.7},
        "ista": {"method": "ista", "signed": True},
        "inertial": {"method": "ista", "momentum": 0.5},
        "hard": {"transfer": "hard"},
        "firm": {"transfer": "firm", "width": 1.5, "signed": True},
    }
    probes = {name: {"type": "record", "layer": name, "every": "sample"} for name in variants}
    probes |= {
        f"{n} energy": {"type": "energy", "layers": [f"{n} error", n], "every": "sample", "format": "npy"}
        for n in variants
    }
    matrix, images = small_problem(on_each_device, variants, 4000, probes)
    for name, keys in variants.items():
        code = on_each_device.array(name).reshape(3, -1).astype(float)
        error = images - code @ matrix
        pull, active, size = error @ matrix.T, code != 0, np.abs(code)
        # The cost and its slope. For a soft threshold these are the conditions of the lasso.
        cost, slope = {
            "hard": (0.18 * active, 0),
            "firm": (0.6 * np.where(size < 2.1, size - size**2 / 4.2, 1.05), 0.6 * np.maximum(1 - size / 2.1, 0)),
        }.get(name, (0.6 * size, 0.6))
        assert 0.05 < active.mean() < 0.5
        np.testing.assert_allclose(pull[active], (slope * np.sign(code))[active], atol=2e-5, err_msg=name)
        assert (np.abs(pull) if keys.get("signed") else pull)[~active].max() <= 0.6 + 2e-5
        assert keys.get("signed") or code.min() == 0
        terms = [(error**2).sum(1) / 2, cost.sum(1)]
        np.testing.assert_allclose(on_each_device.array(f"{name} energy").T, [sum(terms), *terms], rtol=1e-5)


def test_steps_follow_the_equations(on_each_device):
    variants = {"plain": {}, "momentum": {"momentum": 0.5}, "ista": {"method": "ista", "momentum": 0.3}}
    matrix, images = small_problem(on_each_device, variants, 30, {n: {"type": "record", "layer": n} for n in variants})
    for name, keys in variants.items():
        v = code = change = np.zeros((3, len(matrix)))
        for found in on_each_device.array(name):
            drive = (images - code @ matrix) @ matrix.T
            if name == "ista":
                v = np.maximum(code + drive / 8 + keys["momentum"] * change - 0.6 / 8, 0)
                code, change = v, v - code
            else:
                change = (drive + code - v) / 8 + keys.get("momentum", 0) * change
                v = v + change
                code = np.maximum(v - 0.6, 0)
            np.testing.assert_allclose(found.reshape(3, -1), code, atol=3e-6, err_msg=name)


def test_an_adaptive_step_follows_each_energy_and_converges_sooner(on_each_device):
    variants = {"fixed": {"tau": 200}, "adaptive": {"tau": 200, "adaptive_step": "adaptive error"}, "quick": {"tau": 4}}
    probes = {n: {"type": "energy", "layers": [f"{n} error", n], "format": "npy"} for n in variants}
    probes |= {
        v: {"type": "record", "layer": "adaptive", "variable": v} for v in ("time_scale", "v", "activity", "excitatory")
    }
    small_problem(on_each_device, variants, 150, probes)
    energies = {name: on_each_device.array(name) for name in variants}
    best = energies["quick"][-1, :, 0]
    assert (energies["fixed"][-1, :, 0] > 1.05 * best).all()
    np.testing.assert_allclose(energies["adaptive"][-1, :, 0], best, rtol=2e-3)

    scales = on_each_device.array("time_scale")[:, :, 0, 0, 0]
    # A step's error is that of the previous step's code.
    energy = energies["adaptive"][1:, :, 1] + energies["adaptive"][:-1, :, 2]
    rose, before = energy[1:] > energy[:-1], scales[1:-1]
    assert rose.any()
    assert (scales[:, 0] != scales[:, 1]).any()
    np.testing.assert_allclose(scales[2:], np.where(rose, 1, np.minimum(before * 1.1, 200)), rtol=1e-6)
    v, code, drive = (on_each_device.array(name).reshape(150, 3, -1) for name in ("v", "activity", "excitatory"))
    np.testing.assert_allclose(v[1:], v[:-1] + scales[:-1, :, None] / 200 * (drive[1:] + code[:-1] - v[:-1]), atol=2e-6)


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
@pytest.mark.parametrize("keys", ["method=ista", "transfer=hard"])
def test_an_adaptive_step_recovers_from_overshoots_among_features_that_look_alike(on_each_device, keys):
    project, settings = on_each_device, [keys, "tau=100", "momentum=0", "adaptive_step=error"]
    options = ["--device", project.device, "--output", project.output, "--steps", 2000]
    options += [f"--set=layers.code.{setting}" for setting in settings]
    assert call("run", ROOT / "params" / "dictionary.yaml", *options).returncode == 0
    energy_of_silence = 28 * 28 / 2
    assert np.genfromtxt(project.output / "energy.csv", delimiter=",", names=True)["total"].max() < energy_of_silence


LEARNS = {"learn": {"type": "hebbian", "rate": 0.001, "every": 5}, "normalise": {"type": "l2"}}
# The batches are large enough for each size of the GPU's tiles.
LOOPS = {
    "large tiles": (18, [32, 32, 3], [16, 16, 128], {"kernel": [8, 8], "padding": 3}, "plain", {}),
    "middling tiles": (9, [22, 30, 1], [11, 15, 36], {"kernel": [6, 5], **LEARNS}, "with guess", {"momentum": 0.5}),
    "small tiles": (2, [19, 13, 2], [19, 13, 20], {"kernel": [3, 5], **LEARNS}, "generative", {"method": "ista"}),
    "ragged": (
        35,
        [27, 20, 3],
        [9, 10, 12],
        {"kernel": [7, 2]},
        "generative",
        {"threshold": "levels.npy", "signed": True},
    ),
    "tall": (
        1,
        [150, 5, 1],
        [75, 5, 4],
        {"kernel": [4, 3]},
        "plain",
        {"adaptive_step": "code error", "step_growth": 0.03},
    ),
    "one axis": (3, [300, 2], [75, 168], {"kernel": [48], **LEARNS}, "plain", {"transfer": "firm", "width": 1}),
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_fused_loop_gives_the_plain_result(on_each_device, name):
    batch, image, code, conv, form, keys = LOOPS[name]
    batch = min(batch, 2) if SANITIZED else batch
    random = np.random.default_rng(2)
    arrays = {
        "w": unit_kernels(random, (code[-1], image[-1], *conv["kernel"])),
        "images": random.normal(size=(max(2 * batch - 1, 2), *image)),
        "levels": random.uniform(0.05, 0.3, code),
    }
    layers, connections = loop("code", image, {"shape": code, "tau": 60, "threshold": 0.1} | keys, conv, form)
    probes = {layer: {"type": "record", "layer": layer, "every": 10} for layer in layers}
    probes["v"] = {"type": "record", "layer": "code", "variable": "v", "every": "sample"}
    if name == "ragged":
        connections["damp"] = {
            "type": "identity",
            "pre": "image",
            "post": "code error",
            "channel": "inhibitory",
            "scale": 0.2,
        }
        for channel, weight in [("excitatory", 0.02), ("inhibitory", 0.01)]:
            connections[channel] = {
                "type": "conv",
                "pre": "image",
                "post": "code",
                "kernel": 3,
                "weights": weight,
                "channel": channel,
            }
    on_each_device.write(model_of(image, 10, batch, [(layers, connections)], probes), **arrays)
    assert "code error + code" in call("check", on_each_device.model, "--device", on_each_device.device).stdout
    runs = []
    for options in (["--device", "cpu", *PLAIN_PLAN], []):
        on_each_device.run(*options)
        shares = {layer["name"]: layer["active_share"] for layer in on_each_device.report()["layers"]}
        runs.append(({path.stem: np.load(path) for path in on_each_device.output.glob("*.npy")}, shares))
    (expected, expected_shares), (found, shares) = runs
    assert 0.005 < shares["code"] < 0.7
    assert shares == pytest.approx(expected_shares, abs=1e-4)
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=5e-6 * np.abs(values).max(), err_msg=key)


def test_the_loop_keeps_its_accuracy_at_any_size_of_the_images(on_each_device):
    random = np.random.default_rng(0)
    sizes = np.array([1, 2.0**-60, 2.0**60])[:, None, None, None]
    loops = [loop("code", IMAGE, {"shape": CODE, "tau": 8, "threshold": 0}, CONV)]
    model = model_of(IMAGE, 20, 3, loops, {"code": {"type": "record", "layer": "code", "every": "sample"}})
    on_each_device.write(model, w=unit_kernels(random, (12, 2, 4, 4)), images=random.normal(size=IMAGE) * sizes).run()
    codes = on_each_device.array("code") / sizes
    assert codes[0].max() > 0.5
    np.testing.assert_allclose(codes[1:], codes[[0, 0]], atol=1e-6)


def test_a_loop_that_diverges_stops_the_run(on_each_device):
    loops = [loop("code", IMAGE, {"shape": CODE, "tau": 0.1, "threshold": 0, "signed": True}, CONV)]
    on_each_device.write(model_of(IMAGE, 200, 1, loops, {}), w=np.ones((12, 2, 4, 4)), images=np.ones((1, *IMAGE)))
    result = on_each_device.attempt()
    assert result.returncode == 1
    assert "holds NaN" in result.stderr
