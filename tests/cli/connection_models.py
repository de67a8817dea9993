"""Seeded networks for one connection type at a time, on 1-D, 2-D and 3-D layers, with its transposes.

The tests take the types from the registry, so a new one fails until it has an `add_` method here, or a generator.
"""

import functools

import numpy as np
from conftest import DEPRESSING, EVERY_KIND
from oracle_patches import patch_starts
from oracle_plugins import is_plugin
from random_models import HOLD, SAMPLES, Generator, random_model


class TypeGenerator(Generator):
    def __init__(self, kind, seed):
        super().__init__(seed)
        self.kind = kind
        self.add = getattr(
            self, f"add_{kind.partition('_')[2] if kind.startswith(('lingering', 'blinking')) else kind}"
        )

    def model(self):
        plugins = {"plugins": [DEPRESSING if self.kind == "depressing" else EVERY_KIND]} if is_plugin(self.kind) else {}
        return super().model() | plugins

    def build(self):
        for shape in [[11, 4], [5, 6, 8], [3, 4, 3, 2]]:
            pre = self.layer(shape, type="input", source=self.array([SAMPLES, *shape], 1), hold=HOLD, scale=0.5)
            first = self.connections[self.add(pre, self.layers[pre]["shape"])]
            second = self.add(first["post"], self.layers[first["post"]]["shape"])
            if self.connections[second]["type"] != "transpose" and not is_plugin(self.kind):
                self.add_transpose_of(second)
        # A run refuses a route that nothing can take.
        self.add_dense(pre, shape)

    def add_transpose_of(self, name):
        original = self.connections[name]
        return self.connect("transpose", original["post"], self.layer(self.layers[original["pre"]]["shape"]), of=name)

    def with_weights(self, kind, pre, post, shape, bias, **keys):
        """Now and then it has several weight sets."""
        sets = [self.array(shape, 0.6 / np.sqrt(np.prod(shape) / np.prod(bias))) for _ in range(self.pick(1, 1, 3))]
        keys |= {"weights": sets, "delay": [2, 0, 1]} if len(sets) > 1 else {"weights": sets[0]}
        return self.connect(kind, pre, self.layer(post), **keys, **self.pick({}, {"bias": self.array(bias, 0.2)}))

    def groups(self, features):
        groups = self.pick(1, 2, features) if features % 2 == 0 else 1
        return groups, groups * self.pick(1, 1, 2)

    def add_conv(self, pre, shape, kind="conv"):
        (keys, cells), (groups, count) = self.window(shape[:-1], True), self.groups(shape[-1])
        rows = [count, *cells] if kind == "local" else [count]
        weights = [*rows, shape[-1] // groups, *keys["kernel"]]
        return self.with_weights(kind, pre, [*cells, count], weights, rows, groups=groups, **keys)

    def add_local(self, pre, shape):
        return self.add_conv(pre, shape, "local")

    def add_conv_transpose(self, pre, shape):
        keys, cells = {"kernel": [], "stride": [], "dilation": [], "padding": []}, []
        for n in shape[:-1]:
            kernel, stride, dilation = self.pick(1, 2, 3, 4), self.pick(1, 2) if n < 7 else 1, self.pick(1, 1, 2)
            span = (n - 1) * stride + (kernel - 1) * dilation + 1
            total = self.pick(*range(max(kernel - 2, 0), (kernel - 1) * dilation + 1))
            for key, value in zip(keys, [kernel, stride, dilation, [total // 3, total - total // 3]], strict=True):
                keys[key].append(value)
            cells.append(span - total + self.pick(*range(stride)))
        groups = self.pick(1, 2) if shape[-1] % 2 == 0 else 1
        weights = [shape[-1], 2 // groups, *keys["kernel"]]
        return self.with_weights("conv_transpose", pre, [*cells, 2], weights, [2], groups=groups, **keys)

    def add_slice(self, pre, shape):
        count, more = max(shape[-1] - 1, 1), self.pick(0, 3)
        first = self.pick(0, shape[-1] - count)
        ranges = {"pre_features": [first, first + count], "post_features": [more // 2, more // 2 + count]}
        return self.connect("slice", pre, self.layer([*shape[:-1], count + more]), **ranges)

    def add_pool(self, pre, shape):
        keys, cells = self.window(shape[:-1], False)
        if "stride" not in keys and min(shape[:-1]) > 2:
            keys["dilation"] = [self.pick(1, 2) for _ in cells]
        keys.update(mode=self.pick("max", "average", "sum"), ties=self.pick("first", "last"))
        return self.connect("pool", pre, self.layer([*cells, shape[-1]]), include_border=self.pick(True, False), **keys)

    def add_dense(self, pre, shape):
        post = self.pick([5], [3, 2], [2, 3, 2])
        return self.with_weights("dense", pre, post, [np.prod(post), np.prod(shape)], [np.prod(post)])

    def add_identity(self, pre, shape):
        return self.connect("identity", pre, self.layer(shape), scale=self.pick(0.5, -0.75))

    def add_sparse(self, pre, shape):
        post, count = self.pick(shape, [7], [3, 5, 2]), 300
        ends = [self.random.integers(np.prod(end), size=count) for end in (shape, post)]
        name = self.array([count, 4], 0.2)
        self.arrays[name][:, [0, 1, 3]] = np.transpose([*ends, self.random.integers(self.pick(1, 4), size=count)])
        return self.connect("sparse", pre, self.layer(post), synapses=name)

    def add_lrn(self, pre, shape):
        keys = {"size": self.pick(2, 3, 5, 20), "alpha": 1.5, "beta": self.pick(0.75, 0.5), "k": self.pick(1, 2)}
        return self.connect("lrn", pre, self.layer(shape), **keys)

    def add_lp_pool(self, pre, shape):
        width, stride = min(self.pick(2, 3), shape[-1]), self.pick(1, 1, 2)
        post = self.layer([*shape[:-1], (shape[-1] - width) // stride + 1])
        return self.connect("lp_pool", pre, post, power=self.pick(2, 2.5, 3), width=width, stride=stride)

    def add_batch_norm(self, pre, shape):
        keys = {"statistics": self.pick("stored", "running", "batch"), "epsilon": 0.25}
        for key in ["scale", "shift"] + ["mean", "variance"] * (keys["statistics"] != "batch"):
            keys[key] = self.array(shape[-1:], 0.4)
        if "variance" in keys:
            self.arrays[keys["variance"]] = abs(self.arrays[keys["variance"]])
        if keys["statistics"] == "running":
            keys["momentum"] = 0.25
        return self.connect("batch_norm", pre, self.layer(shape), **keys)

    def add_clone(self, pre, shape):
        add = self.pick(self.add_conv, self.add_local, self.add_dense, self.add_sparse, self.add_batch_norm)
        name = (add if len(shape) > 1 else self.add_dense)(pre, shape)
        original, source = self.connections[name], self.connections[self.add_identity(pre, shape)]["post"]
        keys = {"bias": self.array(self.arrays[original["bias"]].shape, 0.2)} if "bias" in original else {}
        if isinstance(original["delay"], list):
            keys["delay"] = self.pick([0, 3, 1], 1)
        return self.connect("clone", source, self.layer(self.layers[original["post"]]["shape"]), of=name, **keys)

    def add_transpose(self, pre, shape):
        return self.add_transpose_of(self.pick(self.add_conv, self.add_pool, self.add_lrn)(pre, shape))

    def add_window(self, pre, shape, **own):
        keys, cells = self.window(shape[:-1], True)
        weights = self.weights([3, shape[-1], *keys["kernel"]])
        return self.connect(self.kind, pre, self.layer([*cells, 3]), **keys, **weights, **own)

    def add_depressing(self, pre, shape):
        return self.add_window(pre, shape, use=self.pick(0.5, 1), tau=self.pick(1, 4))

    def add_one_to_one(self, pre, shape):
        return self.connect(self.kind, pre, self.layer(shape))

    def add_all_to_all(self, pre, shape):
        post = self.pick([5], [3, 2], [2, 3, 2])
        return self.connect(self.kind, pre, self.layer(post), **self.weights([np.prod(post), np.prod(shape)]))


class ModesGenerator(Generator):
    """For a type with many modes, all of which each draw has."""

    def sources(self, shape):
        """An input and spikes. Both are exact in float32, so no rounding can break a tie or hide a divisor of 0."""
        values = self.layer(shape, type="input", source=self.array([SAMPLES, *shape], 1), hold=HOLD, scale=0.5)
        spikes = self.layer(shape, type="lif")
        self.connect("identity", values, spikes)
        # A run refuses a route that nothing can take.
        self.connect("dense", values, self.layer([2]), **self.weights([2, np.prod(shape)]))
        return values, spikes

    def shown(self, shape):
        """A layer that shows all that it is given."""
        return self.layer(shape, type="linear")


class PatchGenerator(ModesGenerator):
    def build(self):
        sources = self.sources([6, 6, 2])
        for shared in (True, False):
            for mixed, edges in [(True, "fold"), (self.pick(True, False), self.pick("drop", "own", "own"))]:
                self.add_weighted(self.pick(*sources), shared, edges, mixed)
        self.add_transpose(self.add_patch(self.pick(*sources), 2, mode="sum"), self.pick("fold", "drop"))
        self.add_patch(self.pick(*sources), 2, mode="max")
        for pre in sources:
            halo = self.pick({}, {"numbered_halo": 1}, {"numbered_halo": [2, 3]})
            self.add_patch(pre, 2, mode="winner", weighting=1 / 64, **halo)

    def axis(self, cells):
        """A size of patch that can be centred, from 6 cells to so many."""
        if cells > 6:
            return cells // 6 * self.pick(1, 2, 3)
        return self.pick(1, 2, 3) if cells == 3 else self.pick(1, 3, 5 if cells == 6 else 3)

    def geometry(self, mixed):
        cells = [self.pick(2, 3), 12][:: self.pick(1, -1)] if mixed else [self.pick(2, 3, 6, 12) for _ in range(2)]
        return cells, [self.axis(n) for n in cells]

    def add_patch(self, pre, features, geometry=None, **keys):
        cells, size = geometry or self.geometry(self.pick(True, False))
        return self.connect("patch", pre, self.shown([*cells, features]), size=size, **keys)

    def add_weighted(self, pre, shared, edges, mixed):
        (cells, size), features = self.geometry(mixed), self.pick(1, 3)
        owners = [max(6 // n, 1) if shared else len(patch_starts(s, 6, n)) for s, n in zip(size, cells, strict=True)]
        sets = [self.array([*owners, 2, *size, features], 0.1) for _ in range(self.pick(1, 1, 3))]
        keys = {"weights": sets, "delay": [2, 0, 1]} if len(sets) > 1 else {"weights": sets[0]}
        self.add_transpose(self.add_patch(pre, features, (cells, size), shared=shared, **keys), edges)

    def add_transpose(self, name, edges):
        pre = self.connections[name]["post"]
        if edges == "own":
            self.layers[pre]["border"] = self.pick("mirror", "wrap", -0.25)
        self.connect("transpose", pre, self.shown([6, 6, 2]), of=name, edges=edges)


class SummaryGenerator(ModesGenerator):
    def build(self):
        sources = [pre for shape in [[11, 4], [5, 6, 3], [3, 4, 3, 2]] for pre in self.sources(shape)]
        for keys in self.modes():
            pre = self.pick(*sources)
            self.connect(self.kind, pre, self.shown(self.post_shape(self.layers[pre]["shape"], keys)), **keys)


class RescaleGenerator(SummaryGenerator):
    kind = "rescale"

    def modes(self):
        for method in ["range", "standard", "rms", "l2"]:
            for per in [self.pick({}, {"per": "sample"}), {"per": "cell"}]:
                offset = self.pick({}, {"offset": -0.5}) if method in ("range", "standard") else {}
                yield {"method": method} | per | offset | self.pick({}, {"spread": 1.5})
        yield from ({"method": method} for method in ["softmax", "max", "falling_sigmoid", "zero_to_negative"])

    def post_shape(self, shape, keys):
        return [*shape[:-1], 1] if keys["method"] == "max" else shape


class TotalGenerator(SummaryGenerator):
    kind = "total"

    def modes(self):
        plain = [{"of_each": of_each} for of_each in ["square", "size", "count", "firm_cost"]]
        levelled = [keys | {"level": level} for keys in plain[2:] for level in (0.25, 1)]
        return [keys | {"weighting": 1 / 8} for keys in plain + levelled]

    def post_shape(self, *_):
        return self.pick([1], [1, 1, 1])


class ProductGenerator(ModesGenerator):
    def sources(self, shape):
        """Among so many neurons some would always lie near a threshold, so the spikes come from a file."""
        files = [self.array([SAMPLES, *shape], 1) for _ in range(2)]
        self.arrays[files[1]] = (self.arrays[files[1]] > 0.5).astype(float)
        layers = [self.layer(shape, type="input", source=file, hold=HOLD, scale=0.5) for file in files]
        # A run refuses a route that nothing can take.
        self.connect("dense", layers[0], self.shown([2]), **self.weights([2, np.prod(shape)]))
        return layers

    def build(self):
        # Each has two heads of 36 features, in more cells than a tile of the GPU's kernel.
        tall, square = self.sources([7, 5, 76]), self.sources([6, 6, 72])
        ranges = {"pre_features": [3, 75]}
        for pre, by, shape, keys in [
            (tall, square, [7, 5, 72], ranges),
            (tall, tall, [7, 5, 70], ranges | {"transpose": "by", "by_features": [0, 72]}),
            (tall, tall, [6, 6, 6], ranges | {"transpose": "pre", "by_features": [70, 76]}),
            (square, tall, [6, 6, 70], {"transpose": "both", "by_features": [4, 76]}),
        ]:
            ends = self.pick(*pre), self.shown(shape)
            self.connect("product", *ends, by=self.pick(*by), heads=2, weighting=1 / 16, delay=0, **keys)
        for layer in self.layers.values():
            layer.pop("phase", None)


GENERATORS = {
    "patch": PatchGenerator,
    "product": ProductGenerator,
    "rescale": RescaleGenerator,
    "total": TotalGenerator,
}


@functools.cache
def model_of(kind, seed):
    return random_model(seed, GENERATORS.get(kind) or functools.partial(TypeGenerator, kind))
