"""Seeded networks that mix every layer type but poisson, the common connection types and every border."""

import functools

import numpy as np
from oracle import Oracle
from oracle_plugins import is_plugin

STEPS, HOLD, BATCH, SAMPLES = 15, 5, 3, 8


def has_transpose(connection):
    if connection["type"] == "patch":
        return connection.get("mode") not in ("max", "winner")
    return connection["type"] not in ("transpose", "rescale", "total", "product") and not is_plugin(connection["type"])


class Generator:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.layers, self.connections, self.arrays = {}, {}, {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def array(self, shape, deviation):
        name = f"a{len(self.arrays)}.npy"
        self.arrays[name] = self.random.normal(0, deviation, shape).astype(np.float32).astype(np.float64)
        return name

    def layer(self, shape, **keys):
        layer = keys or {"type": self.pick("linear", "integrator", "lif", "lif")}
        layer.update(shape=shape, border=self.pick("zero", "zero", "mirror", "wrap", -0.25))
        if layer["type"] == "lif":
            layer.update(tau=self.pick(0.75, 2), threshold=self.pick(0.1, 0.3), reset=self.pick("zero", "subtract"))
        if self.pick(True, False):
            layer["restart_on"] = "l0"
        if self.pick(True, False, False):
            layer["phase"] = self.pick(1, 2)
        name = f"l{len(self.layers)}"
        self.layers[name] = layer
        return name

    def connect(self, kind, pre, post, **keys):
        name = f"c{self.random.integers(1000)}_{len(self.connections)}"
        channel, delay = self.pick("excitatory", "excitatory", "inhibitory"), self.pick(0, 0, 0, 1, 3)
        self.connections[name] = {"type": kind, "pre": pre, "post": post, "channel": channel, "delay": delay, **keys}
        if has_transpose(self.connections[name]) and self.pick(True, False):
            target = self.pick(pre, None) if self.layers[pre]["type"] != "input" else None
            self.connect("transpose", post, target or self.layer(self.layers[pre]["shape"]), of=name)
        return name

    def weights(self, shape):
        keys = {"weights": self.array(shape, 0.8 / np.sqrt(np.prod(shape[1:])))}
        return keys | self.pick({}, {"bias": self.array(shape[:1], 0.2)})

    def window(self, cells, dilated):
        """The keys of a window, and the cells that it leads to."""
        keys = {"kernel": [self.pick(1, 2, 3, 4) for _ in cells]}
        if dilated:
            keys["dilation"] = [self.pick(1, 1, 2) for _ in cells]
        if self.pick(True, False):
            return keys, [self.pick(n, max(n // 2, 1), (n + 1) // 2, max(n // 3, 1)) for n in cells]
        keys["stride"], keys["padding"], outputs = [self.pick(1, 2, 3) for _ in cells], [], []
        for n, k, s, d in zip(
            cells, keys["kernel"], keys["stride"], keys.get("dilation", [1] * len(cells)), strict=True
        ):
            width = (k - 1) * d + 1
            total = self.pick(*range(max(width - n, 0), width))
            before = self.pick(*range(total + 1))
            keys["padding"].append([before, total - before])
            outputs.append((n + total - width) // s + 1)
        return keys, outputs

    def grow(self, pre, kind):
        *cells, features = shape = self.layers[pre]["shape"]
        if kind == "conv":
            groups = self.pick(1, 2) if features % 2 == 0 else 1
            (keys, outputs), count = self.window(cells, True), groups * self.pick(1, 2, 3)
            weights = self.weights([count, features // groups, *keys["kernel"]])
            self.connect("conv", pre, self.layer([*outputs, count]), groups=groups, **keys, **weights)
        elif kind == "pool":
            keys, outputs = self.window(cells, False)
            keys.update(mode=self.pick("max", "max", "average", "sum"), ties=self.pick("first", "last"))
            self.connect("pool", pre, self.layer([*outputs, features]), include_border=self.pick(True, False), **keys)
        elif kind == "dense":
            post = self.pick([5], [2, 3, 2])
            self.connect("dense", pre, self.layer(post), **self.weights([np.prod(post), np.prod(shape)]))
        elif kind == "lateral":
            post = self.layer(shape)
            self.connect("identity", pre, post, scale=self.pick(0.5, -0.75))
            self.connect("conv", post, post, kernel=[3] * len(cells), **self.weights([features] * 2 + [3] * len(cells)))

    def build(self):
        shape = self.pick([6, 7, 2], [9, 5, 4], [5, 8, 1], [3, 4, 5, 2])
        self.layer(shape, type="input", source=self.array([SAMPLES, *shape], 1), hold=HOLD, scale=0.5)
        for kind in ["conv", "pool", "lateral", "conv", "pool", "dense"]:
            self.grow(self.pick(*[name for name, layer in self.layers.items() if len(layer["shape"]) > 1]), kind)

    def model(self):
        self.build()
        probes = {
            f"{name}-{variable}": {"type": "record", "layer": name, "variable": variable}
            for name, layer in self.layers.items()
            for variable in ["activity"]
            + ["inhibitory"] * (layer["type"] != "input")
            + ["v"] * (layer["type"] == "lif")
        }
        simulation = {"batch": BATCH, "dt": 0.5}
        return {"simulation": simulation, "layers": self.layers, "connections": self.connections, "probes": probes}


def is_steady(model, arrays, oracle):
    """A loop through a gradient can magnify one rounding hundreds of times."""
    shaken = Oracle(model, arrays, jitter=2e-7).run(STEPS)
    return all(
        np.allclose(values, oracle.history[layer][variable], rtol=4e-6, atol=4e-6)
        for layer, history in shaken.history.items()
        for variable, values in history.items()
    )


@functools.cache
def random_model(seed, kind=Generator):
    """A model, its arrays and its results. It is redrawn until float32 rounding cannot flip a spike or a winner,
    or grow."""
    for attempt in range(1000):
        generator = kind([seed, attempt])
        model = generator.model()
        oracle = Oracle(model, generator.arrays).run(STEPS)
        largest = max(np.abs(history["activity"]).max() for history in oracle.history.values())
        if oracle.margin() > 2e-5 and largest < 30 and is_steady(model, generator.arrays, oracle):
            return model, {name.removesuffix(".npy"): array for name, array in generator.arrays.items()}, oracle
    raise AssertionError(f"no usable model for seed {seed}")
