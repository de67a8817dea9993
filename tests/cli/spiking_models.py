"""Seeded spiking networks that invite every rule of the planner.

Weights and inputs are small multiples of 1/16, so every sum is exact and every route must give the same bits.
"""

import numpy as np
from random_models import Generator

DRIVEN_POISSON = {"type": "poisson", "excess": "clip"}


class SpikingGenerator(Generator):
    def array(self, shape, deviation):
        name = f"a{len(self.arrays)}.npy"
        self.arrays[name] = np.round(self.random.normal(deviation / 8, deviation, shape) * 16).astype(np.float32) / 16
        return name

    def weights(self, shape):
        keys = {"weights": self.array(shape, max(2 / np.sqrt(np.prod(shape[1:])), 0.05))}
        return keys | self.pick({}, {}, {"bias": self.array(shape[:1], 0.2)})

    def sometimes(self, odds):
        return bool(self.random.integers(odds) == 0)

    def layer(self, shape, **keys):
        layer = keys or {"type": "lif", "tau": 2, "threshold": self.pick(0.25, 0.5, 1)}
        if layer["type"] == "lif":
            layer["reset"] = self.pick("zero", "subtract")
        layer.update(shape=shape, border=self.pick(*["zero"] * 9, "mirror", "wrap", 1, -0.25))
        if self.restarts and self.layers and self.sometimes(2):
            layer["restart_on"] = "l0"
        if self.sometimes(10):
            layer["phase"] = self.pick(1, 2, 3, 4)
        name = f"l{len(self.layers)}"
        self.layers[name] = layer
        return name

    def connect(self, kind, pre, post, **keys):
        name = f"c{self.random.integers(1000)}_{len(self.connections)}"
        keys.setdefault("channel", "inhibitory" if self.sometimes(8) else "excitatory")
        keys.setdefault("delay", self.pick(1, 2, 40) if self.sometimes(8) else 0)
        self.connections[name] = {"type": kind, "pre": pre, "post": post, **keys}
        return name

    def convolve(self, pre, post=None, **layer):
        *cells, features = self.layers[pre]["shape"]
        groups = 2 if features % 2 == 0 and not post and self.sometimes(5) else 1
        keys, outputs = self.window(cells, True)
        if post or not self.sometimes(4):
            keys, outputs = {"kernel": [self.pick(1, 3, 3) for _ in cells]}, cells
        count = self.layers[post]["shape"][-1] if post else groups * self.pick(5, 8, 16, 24, 40, 72)
        post = post or self.layer([*outputs, count], **layer)
        weights = self.weights([count, features // groups, *keys["kernel"]])
        return post, self.connect("conv", pre, post, groups=groups, **keys, **weights)

    def pool(self, pre):
        *cells, features = self.layers[pre]["shape"]
        kernel = [min(self.pick(2, 2, 2, 2, 1, 3, 4), n) for n in cells]
        outputs = [self.pick(n // k, -(-n // k)) for n, k in zip(cells, kernel, strict=True)]
        padding = [[0, max(o * k - n, 0)] for n, k, o in zip(cells, kernel, outputs, strict=True)]
        post = self.layer([*outputs, features], type="linear")
        keys = {"kernel": kernel, "stride": kernel, "padding": padding, "include_border": False}
        return post, self.connect("pool", pre, post, mode=self.pick(*["max"] * 6, "sum"), **keys)

    def block(self, pre):
        cells, forward = self.convolve(pre)
        if self.sometimes(4):
            self.convolve(cells, cells)
        if self.sometimes(4):
            self.connect("transpose", cells, self.layer(self.layers[pre]["shape"]), of=forward)
        if self.sometimes(4):
            self.convolve(cells, **self.pick({"type": "linear"}, {"type": "integrator"}, DRIVEN_POISSON))
        pooled, pooling = self.pool(cells)
        if self.sometimes(6):
            self.connect(
                "transpose", pooled, self.pick(cells, None) or self.layer(self.layers[cells]["shape"]), of=pooling
            )
        if self.sometimes(5):
            self.convolve(pooled, type="linear", phase=self.pick(0, len(self.layers) - 2, len(self.layers) - 1))
        return pooled

    def model(self):
        shape = self.pick([12, 10, 2], [9, 13, 8], [8, 8, 1], [4, 6, 5, 3])
        hold = self.pick(None, None, 1, 3, 20, 35)
        self.restarts = hold is not None
        if hold is None:
            first = self.layer(shape, type="poisson", rate=self.pick(0.01, 0.3))
        else:
            first = self.layer(shape, type="input", source=self.array([200 // hold + 3, *shape], 1), hold=hold)
        top = self.convolve(first, type="linear")[0] if self.sometimes(4) else first
        top = self.block(top)
        self.skip(first)
        top = self.block(top)
        count = self.pick(7, 32, 50)
        last = self.layer([count])
        self.connect("dense", top, last, **self.weights([count, np.prod(self.layers[top]["shape"])]))
        if self.sometimes(3):
            self.connect("dense", last, last, **self.weights([count, count]))
        self.connect("dense", last, self.layer([3], type="integrator"), **self.weights([3, count]))
        simulation = {"batch": self.pick(1, 3), "steps": 70}
        return {
            "simulation": simulation,
            "layers": self.layers,
            "connections": self.connections,
            "probes": self.probes(),
        }

    def skip(self, first):
        """A second way from the input, so that a channel can mix held and changing drive."""
        for name, layer in list(self.layers.items()):
            if layer["type"] == "lif" and layer["shape"][:-1] == self.layers[first]["shape"][:-1] and self.sometimes(3):
                self.convolve(first, name)

    def add_rare_reader(self, probes):
        """A constant border makes it read floats."""
        pre = self.pick(*(name for name, layer in self.layers.items() if layer["type"] == "lif"))
        self.layers[pre]["border"] = 2
        post = self.layer(self.layers[pre]["shape"], type="linear", every=self.pick(3, 8, 9))
        self.convolve(pre, post) if len(self.layers[pre]["shape"]) > 1 else self.connect("identity", pre, post)
        for variable in ("activity", "excitatory"):
            probes[f"rare-{variable}"] = {"type": "record", "layer": post, "variable": variable}

    def probes(self):
        probes = {"last": {"type": "record", "layer": list(self.layers)[-1]}}
        for name, layer in self.layers.items():
            variables = ["activity"] + ["excitatory"] * (layer["type"] != "input") + ["v"] * (layer["type"] == "lif")
            for variable in variables:
                if self.sometimes(6):
                    every = self.pick(1, 7, 20, 70)
                    probes[f"{name}-{variable}"] = {
                        "type": "record",
                        "layer": name,
                        "variable": variable,
                        "every": every,
                    }
        return probes


class ResidualGenerator(SpikingGenerator):
    """Sums and averages of spikes, skip connections, short samples and delayed loops, at any number of features."""

    def start(self):
        shape = self.pick([12, 10, 2], [9, 13, 3], [8, 8, 12], [4, 6, 5, 1])
        frames = self.pick(None, 1, 3, 4, 5, 16, 40)
        self.restarts = frames is not None
        if frames is None:
            return self.layer(shape, type="poisson", rate=0.3)
        hold = self.pick(1, 1, 1, 2)
        self.arrays["spikes.npy"] = (self.random.random([220 // frames, frames, *shape]) < 0.3).astype(np.uint8)
        return self.layer(
            shape, type="input", source="spikes.npy", sequence=True, hold=hold, scale=self.pick(1, 1, 0.5)
        )

    def encode(self, pre):
        """Neurons that only a copy feeds have their bits in lines."""
        post = self.layer(self.layers[pre]["shape"], **self.pick({}, DRIVEN_POISSON))
        self.connect("identity", pre, post, channel="excitatory", scale=2)
        return post

    def widen(self, pre):
        *cells, inputs = self.layers[pre]["shape"]
        features = self.pick(3, 12, 32, 33, 64, 100)
        neuron = self.pick(
            {}, {}, {}, {"type": "general_lif", "threshold": 0.5}, {"type": "lif", "tau": 2, "refractory": 1}
        )
        post = self.layer([*cells, features], **neuron)
        kernel = [self.pick(1, 3, 3) for _ in cells]
        self.connect("conv", pre, post, kernel=kernel, **self.weights([features, inputs, *kernel]))
        return post

    def like(self, pre):
        post = self.layer(self.layers[pre]["shape"])
        self.convolve(pre, post)
        return post

    def relay(self, kind, pres, shape, **keys):
        post = self.layer(shape, type="linear")
        for pre in pres:
            self.connect(kind, pre, post, channel="inhibitory" if self.sometimes(20) else "excitatory", **keys)
        return post

    def reduce(self, pre):
        *cells, features = self.layers[pre]["shape"]
        mode = self.pick("max", "average", "sum")
        # An average of other sizes would not be exact.
        kernel = [min(self.pick(1, 2, 2) if mode == "average" else self.pick(2, 3, 3), n) for n in cells]
        stride = [self.pick(1, 2, 2) for _ in cells]
        padding = [self.pick(0, (k - 1) // 2) for k in kernel]
        outputs = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(cells, kernel, stride, padding, strict=True)]
        keys = {"kernel": kernel, "stride": stride, "padding": padding, "include_border": self.sometimes(3)}
        return self.relay("pool", [pre], [*outputs, features], mode=mode, **keys)

    def block(self, pre):
        top = self.widen(pre)
        for _ in range(self.pick(0, 1, 2)):
            cells = self.like(top)
            if self.sometimes(4):
                delay = self.pick(1, 3, 9, 40)
                self.connections[self.convolve(cells, cells)[1]]["delay"] = delay
            if self.sometimes(2):
                self.connect("identity", top, cells, scale=self.pick(1, 0.25, -0.5))
                top = cells
            else:
                top = self.relay("identity", [top, cells], self.layers[top]["shape"], scale=self.pick(1, 1, 0.5))
        return self.reduce(top)

    def model(self):
        first = self.start()
        top = self.block(self.block(self.encode(first) if self.sometimes(3) else first))
        self.connect(
            "dense", top, self.layer([3], type="integrator"), **self.weights([3, np.prod(self.layers[top]["shape"])])
        )
        probes = self.probes()
        for name in self.layers:
            if self.sometimes(8):
                probes[f"{name}-rates"] = {
                    "type": "rates",
                    "layer": name,
                    "per": "neuron",
                    "every": self.pick(2, 10, 35),
                }
        simulation = {"batch": self.pick(1, 3), "steps": 70}
        return {"simulation": simulation, "layers": self.layers, "connections": self.connections, "probes": probes}


class BranchingGenerator(ResidualGenerator):
    """Concatenations, narrow groups, strided transposes, and currents that are added up or pooled."""

    def join(self, pres):
        """Some parts are cut, and some features get no part."""
        cuts = [self.pick(0, 0, 0, 1, self.layers[pre]["shape"][-1] // 2) for pre in pres]
        lengths = [self.layers[pre]["shape"][-1] - cut for pre, cut in zip(pres, cuts, strict=True)]
        ends = np.cumsum([length + self.pick(0, 0, 0, 3) for length in lengths]).tolist()
        post = self.layer([*self.layers[pres[0]]["shape"][:-1], ends[-1]], type="linear")
        for i in self.random.permutation(len(pres)):
            features = {"pre_features": [cuts[i], cuts[i] + lengths[i]]}
            features["post_features"] = [ends[i] - lengths[i], ends[i]]
            channel = "inhibitory" if self.sometimes(20) else "excitatory"
            self.connect("slice", pres[i], post, channel=channel, **features)
        return post

    def grouped(self, pre):
        *cells, inputs = self.layers[pre]["shape"]
        width = self.pick(*(n for n in (1, 1, 2, 4, 8) if inputs % n == 0))
        features = inputs // width * self.pick(width, width, 2, 3)
        post, kernel = self.layer([*cells, features]), [self.pick(1, 3, 3) for _ in cells]
        self.connect(
            "conv", pre, post, kernel=kernel, groups=inputs // width, **self.weights([features, width, *kernel])
        )
        return post

    def upsample(self, pre):
        *cells, inputs = self.layers[pre]["shape"]
        groups, features = self.pick(*(n for n in (1, 1, 1, 2, 4) if inputs % n == 0)), self.pick(2, 5, 8, 16, 24)
        axes = [self.pick((2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (1, 2, 0), (5, 3, 1)) for _ in cells]
        outputs = [(n - 1) * s + k - 2 * p for n, (k, s, p) in zip(cells, axes, strict=True)]
        keys = dict(zip(("kernel", "stride", "padding"), map(list, zip(*axes, strict=True)), strict=True))
        post = self.layer([*outputs, groups * features])
        keys["weights"] = self.array([inputs, features, *keys["kernel"]], 0.4)
        keys |= self.pick({}, {"bias": self.array([groups * features], 0.2)})
        self.connect("conv_transpose", pre, post, groups=groups, **keys)
        return post

    def add_currents(self, pre):
        top = self.layer(self.layers[pre]["shape"], type="linear")
        self.convolve(pre, top)
        for _ in range(2):
            cells = self.layer(self.layers[pre]["shape"])
            self.connect("identity", top, cells)
            top = self.relay("identity", [top], self.layers[pre]["shape"])
            self.convolve(cells, top)
        return self.encode(top)

    def pool_currents(self, pre):
        *cells, _ = self.layers[pre]["shape"]
        currents = self.layer([*cells, self.pick(3, 12, 32, 70)], type="linear")
        for _ in range(self.pick(1, 1, 2)):
            self.convolve(pre, currents)
        kernel = [self.pick(1, 2, 2, 2, 4) if n >= 4 else 1 for n in cells]
        shape = [*(n // k for n, k in zip(cells, kernel, strict=True)), self.layers[currents]["shape"][-1]]
        tau = f"tau{len(self.arrays)}.npy"
        self.arrays[tau] = self.random.choice([2.0, 4.0], self.pick(shape, shape[-1:]))
        neuron = self.pick({}, {}, DRIVEN_POISSON, {"type": "lif", "tau": tau, "threshold": 0.25})
        keys = {"kernel": kernel, "stride": kernel, "padding": 0, "mode": self.pick("max", "max", "average", "sum")}
        self.connect("pool", currents, post := self.layer(shape, **neuron), **keys)
        return post

    def block(self, pre):
        top = self.pool_currents(pre) if self.sometimes(2) else self.widen(pre)
        if self.sometimes(3):
            top = self.add_currents(top)
        if self.sometimes(3):
            top = self.relay("identity", [top, self.like(top)], self.layers[top]["shape"])
        top = self.join([top, self.grouped(top), *[self.widen(top) for _ in range(self.pick(0, 1))]])
        if self.sometimes(3):
            top = self.grouped(top)
        top = self.reduce(top)
        return self.upsample(top) if np.prod(self.layers[top]["shape"][:-1]) < 40 else top


def spiking_model(seed):
    generator = (SpikingGenerator, ResidualGenerator, BranchingGenerator)[2 if seed % 5 == 4 else seed % 2](seed)
    model = generator.model()
    if seed % 3 == 0:
        generator.add_rare_reader(model["probes"])
    return model, {name.removesuffix(".npy"): array for name, array in generator.arrays.items()}
