"""Sparse codes as they are used: with several errors, in hierarchies, with masks and norms, against NumPy in double."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN, SANITIZED, call, require
from numpy.lib.stride_tricks import sliding_window_view

STEPS, HOLD, TAU, LEVEL = 9, 6, 20, 0.05


class Dictionary:
    def __init__(self, random, image, code, kernel):
        self.image, self.code, self.kernel = image, code, kernel
        self.stride = [length // cells for length, cells in zip(image[:2], code[:2], strict=True)]
        self.padding = [(k - s) // 2 for k, s in zip(kernel, self.stride, strict=True)]
        w = random.normal(size=(code[2], image[2], *kernel))
        self.w = (w / np.sqrt((w**2).sum((1, 2, 3), keepdims=True))).astype(np.float32)

    def project(self, error):
        padded = np.pad(error, [(0, 0), *zip(self.padding, self.kernel, strict=True), (0, 0)])
        windows = sliding_window_view(padded, self.kernel, (1, 2))[:, :: self.stride[0], :: self.stride[1]]
        return np.tensordot(windows[:, : self.code[0], : self.code[1]], self.w.astype(float), [(3, 4, 5), (1, 2, 3)])

    def reconstruct(self, code):
        (sy, sx), (py, px), (height, width, depth) = self.stride, self.padding, self.image
        sums = np.zeros((len(code), height + self.kernel[0], width + self.kernel[1], depth))
        for y, x in np.ndindex(*self.kernel):
            sums[:, y : y + height : sy, x : x + width : sx] += code @ self.w[:, :, y, x].astype(float)
        return sums[:, py : py + height, px : px + width]


class Network:
    """Each error has what a code is to explain, less that code's reconstruction of the step before."""

    def __init__(self, batch):
        self.random, self.batch = np.random.default_rng(3), min(batch, 2) if SANITIZED else batch
        self.layers, self.connections, self.arrays, self.errors, self.momenta = {}, {}, {}, {}, {}

    def image(self, name, shape, masks=False):
        values = self.random.normal(size=(2 * self.batch, *shape))
        self.arrays[name] = (values > -0.5 if masks else values).astype(np.float32)
        self.layers[name] = {"type": "input", "shape": shape, "source": f"{name}.npy", "hold": HOLD, "phase": 0}
        return name

    def code(self, name, shape, momentum=0, level=LEVEL):
        restart = next(iter(self.layers))
        keys = {"tau": TAU, "threshold": level, "momentum": momentum, "restart_on": restart, "phase": 2}
        self.layers[name], self.momenta[name] = {"type": "lca", "shape": shape, **keys}, momentum
        return name

    def explain(self, below, code, kernel, shares=None, mask=None, gain=1):
        error, image = f"{below} error", self.layers[below]["shape"]
        self.layers[error] = {"type": "linear", "shape": image, "phase": 1} | ({"mask": mask} if mask else {})
        if shares:
            dictionary = self.errors[f"{shares} error"][2]
            forward = {"type": "clone", "of": f"{shares} up"}
        else:
            dictionary = Dictionary(self.random, image, self.layers[code]["shape"], kernel)
            self.arrays[f"{below}_w"] = dictionary.w
            forward = {"type": "conv", "kernel": kernel, "padding": dictionary.padding, "weights": f"{below}_w.npy"}
        back = {"type": "transpose", "of": f"{shares or below} up", "channel": "inhibitory"}
        self.connections[f"{below} up"] = {"pre": error, "post": code, "weighting": gain, **forward}
        self.connections[f"{below} down"] = {"pre": code, "post": error, **back}
        self.connections[f"{below} shown"] = {"type": "identity", "pre": below, "post": error}
        if below in self.momenta:
            self.connections[f"{below} pull"] = {"type": "identity", "pre": error, "post": below, "scale": -0.5}
        self.errors[error] = (below, code, dictionary, mask, gain)

    def steps(self):
        for step in range(STEPS):
            if step % HOLD == 0:
                first = step // HOLD * self.batch
                now = {
                    n: self.arrays[n][first : first + self.batch].astype(float) for n in self.layers if n in self.arrays
                }
                v = {n: np.zeros((self.batch, *self.layers[n]["shape"])) for n in self.momenta}
                change, now = dict(v), now | v
            drives = dict.fromkeys(v, 0)
            for name, (below, code, dictionary, mask, gain) in self.errors.items():
                now[name] = (now[below] - dictionary.reconstruct(now[code])) * (now[mask] if mask else 1)
                drives[code] = drives[code] + gain * dictionary.project(now[name])
                if below in v:
                    drives[below] = drives[below] - 0.5 * now[name]
            for name, momentum in self.momenta.items():
                change[name] = (drives[name] + now[name] - v[name]) / TAU + momentum * change[name]
                v[name] = v[name] + change[name]
                now[name] = np.maximum(v[name] - self.layers[name]["threshold"], 0)
            yield dict(now)

    def write(self, project, probes):
        model = {"layers": self.layers, "connections": self.connections, "probes": probes}
        return project.write({"simulation": {"batch": self.batch, "steps": STEPS}, **model}, **self.arrays)


def single(batch, image, code, kernel, **keys):
    net = Network(batch)
    net.explain(net.image("image", image), net.code("code", code, **keys), kernel)
    return net


def frames(batch, count, image, code, kernel, shared=False):
    net = Network(batch)
    images = [net.image(f"frame{i}", image) for i in range(count)]
    net.code("code", code)
    for i, name in enumerate(images):
        net.explain(name, "code", kernel, shares="frame0" if shared and i else None, gain=1 / (i + 1))
    return net


def hierarchy():
    net = Network(2)
    net.explain(net.image("image", [32, 64, 3]), net.code("low", [16, 32, 40], 0.5), [8, 8])
    net.explain("low", net.code("middle", [8, 16, 130], 0.5, 0.002), [4, 4])
    net.explain("middle", net.code("high", [4, 8, 64], 0.5, 0), [6, 4])
    return net


def masked():
    net = Network(3)
    image, mask = net.image("image", [24, 20, 2]), net.image("known", [24, 20, 1], masks=True)
    net.explain(image, net.code("code", [12, 10, 33]), [6, 6], mask=mask)
    return net


NETWORKS = {
    "wide kernels": lambda: single(2, [30, 26, 3], [30, 26, 25], [11, 11]),
    "tall tiles": lambda: single(36, [32, 16, 1], [32, 16, 70], [13, 9]),
    "one feature": lambda: single(2, [12, 12, 1], [12, 12, 1], [5, 5], momentum=0.8),
    "many features": lambda: single(17, [32, 32, 2], [16, 16, 520], [4, 4]),
    "large patches": lambda: single(2, [64, 96, 3], [8, 12, 48], [32, 32]),
    "deep error": lambda: single(2, [16, 16, 100], [8, 8, 200], [4, 4]),
    "full height": lambda: single(3, [12, 160, 1], [1, 80, 30], [12, 10]),
    "stereo": lambda: frames(3, 2, [20, 36, 3], [10, 18, 66], [8, 6]),
    "video": lambda: frames(2, 5, [18, 20, 1], [18, 20, 20], [17, 17]),
    "one dictionary": lambda: frames(70, 3, [16, 16, 4], [16, 16, 16], [3, 3], shared=True),
    "hierarchy": hierarchy,
    "masked": masked,
}


def assert_fused(project, net):
    text = call("check", project.model, "--device", project.device).stdout
    rows = [line for line in text.partition("work (+")[2].splitlines() if " + " in line and "kernel" not in line]
    for below, code, *_ in net.errors.values():
        if project.device == "cpu" and below in net.momenta:
            continue  # The CPU projects an error of many features by events.
        assert any(f"{below} up + " in row and row.endswith(code) for row in rows), text


def assert_follows(project, net, *options):
    names = [*net.momenta, *net.errors]
    net.write(project, {name: {"type": "record", "layer": name} for name in names}).run(*options)
    expected = list(net.steps())
    for name in names:
        values = np.array([step[name] for step in expected])
        assert values.max() > 0.001
        np.testing.assert_allclose(project.array(name), values, atol=2e-6 * np.abs(values).max(), err_msg=name)


@pytest.mark.parametrize("name", NETWORKS)
def test_fused_codes_follow_their_equations(on_each_device, name):
    net = NETWORKS[name]()
    assert_follows(on_each_device, net)
    assert_fused(on_each_device, net)


@pytest.mark.parametrize("name", ["wide kernels", "stereo", "hierarchy", "masked"])
def test_codes_on_tiles_follow_their_equations(on_each_device, name):
    assert_follows(on_each_device, NETWORKS[name](), "--split", "y=2,x=2")


@pytest.mark.parametrize("name", ["wide kernels", "deep error", "video"])
@pytest.mark.parametrize("variable", [("GSYN_OLDEST_KERNELS", "1"), ("GSYN_SHARED_KB", "99")])
def test_the_kernels_of_other_gpus_follow_the_equations(project, monkeypatch, variable, name):
    require("cuda")
    monkeypatch.setenv(*variable)
    assert_follows(project, NETWORKS[name](), "--device", "cuda")


TERMS = {
    "square": lambda a: a**2,
    "size": np.abs,
    "count": lambda a: np.abs(a) > 0.03,
    "firm_cost": lambda a: np.minimum(np.abs(a), 0.03) - np.minimum(np.abs(a), 0.03) ** 2 / 0.06,
}


@pytest.mark.parametrize("name", ["wide kernels", "many features", "stereo", "deep error"])
def test_totals_within_the_step_are_those_of_the_activity(on_each_device, name):
    net = NETWORKS[name]()
    error = next(iter(net.errors))
    totals = [("code", "size"), ("code", "count"), ("code", "firm_cost"), (error, "square"), (error, "size")]
    probes = {layer: {"type": "record", "layer": layer, "every": 3} for layer in ("code", error)}
    probes["energy"] = {"type": "energy", "layers": [error, "code"], "format": "npy"}
    probes["norms"] = {"type": "norms", "layer": "code", "format": "npy"}
    for layer, kind in totals:
        total, level = f"{kind} of {layer}", {"level": 0.03} if kind in ("count", "firm_cost") else {}
        net.layers[total] = {"type": "linear", "shape": [1], "phase": 3}
        net.connections[f"to {total}"] = {"type": "total", "pre": layer, "post": total, "of_each": kind, **level}
        probes[total] = {"type": "record", "layer": total}
    project = net.write(on_each_device, probes)
    project.run()
    text = call("check", project.model, "--device", project.device).stdout
    assert {"to size of code", "energy", "norms"} <= set(
        text.partition("also sums for ")[2].split("\n")[0].split(" + ")
    )

    def summed(layer, kind):
        return TERMS[kind](project.array(layer).astype(float)).sum((2, 3, 4))

    for layer, kind in totals:
        np.testing.assert_allclose(project.array(f"{kind} of {layer}")[2::3, :, 0], summed(layer, kind), rtol=3e-7)
    terms = np.stack([summed(error, "square") / 2, LEVEL * summed("code", "size")], -1)
    np.testing.assert_allclose(project.array("energy").reshape(STEPS, net.batch, 3)[2::3, :, 1:], terms, rtol=3e-7)
    norms = [(project.array("code") != 0).sum((2, 3, 4)), summed("code", "size"), summed("code", "square") ** 0.5]
    np.testing.assert_allclose(
        project.array("norms").reshape(STEPS, net.batch, 3)[2::3], np.stack(norms, -1), rtol=3e-7
    )


@pytest.mark.parametrize("shared", [False, True])
def test_several_dictionaries_that_learn_give_the_plain_result(on_each_device, shared):
    net = frames(2, 3, [12, 12, 2], [6, 6, 10], [4, 4], shared=shared)
    for i in range(1 if shared else 3):
        net.connections[f"frame{i} up"]["learn"] = {"type": "hebbian", "rate": 0.05, "every": 1 + i // 2}
    project, codes = net.write(on_each_device, {"code": {"type": "record", "layer": "code"}}), []
    for options in (["--device", "cpu", *PLAIN_PLAN], []):
        project.run(*options)
        codes.append(project.array("code"))
    unlearned = np.array([step["code"] for step in net.steps()])
    assert np.abs(codes[0] - unlearned).max() > 1e-3
    np.testing.assert_allclose(codes[1], codes[0], atol=2e-6 * codes[0].max())
