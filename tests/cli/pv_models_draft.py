"""A random .params model under construction: its groups, its input files, and the choices that all parts share."""

import io
import math
import random

import numpy as np
from PIL import Image
from pv_files import DENSE, SPARSE_BINARY, SPARSE_VALUES, Group, encode_activity, encode_weights, format_params
from pv_oracle_geometry import Axis, Geometry


class Draft:
    """A shape is (ny, nx, nf). With an even seed, the batch and every layer's nx and ny are even."""

    def __init__(self, family, seed, attempt):
        self.random = random.Random(f"{family} {seed} {attempt}")
        self.numpy = np.random.default_rng(self.random.getrandbits(64))
        self.seed, self.turns = seed, {}
        self.layers, self.others, self.files, self.shapes = [], [], {}, {}
        # Layers of moderate values that any part may read, and those that any part may add to.
        self.sources, self.targets = [], []
        even = seed % 2 == 0
        self.base = self.pick([(2, 2), (2, 4), (4, 2)] if even else [(1, 1), (1, 3), (3, 2), (2, 3), (5, 1), (1, 2)])
        self.batch = self.pick([2, 2, 4] if even else [1, 2, 3])
        # These are exact in binary, so no write or trigger hangs on rounding.
        self.dt, self.steps = self.pick([1, 1, 0.5, 0.25, 2, 1.5]), self.whole(7, 12)
        self.column = Group("HyPerCol", "column", {"ny": self.base[0] * self.pick([2, 4])})
        self.column.update(nx=self.base[1] * self.pick([2, 4]), nbatch=self.batch, dt=self.dt)
        self.column.update(randomSeed=20000000, outputPath="output", lastCheckpointDir=self.pick(["", "output/last"]))

    def pick(self, options):
        return self.random.choice(list(options))

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def whole(self, low, high):
        return self.random.randint(low, high)

    def real(self, low, high):
        return round(self.random.uniform(low, high), 3)

    def some(self, probability=0.5, **keys):
        """Each key by chance, so that defaults are tried too."""
        return {key: value for key, value in keys.items() if self.chance(probability)}

    def in_turn(self, options, per_model=1):
        """Goes through the options from a place set by the seed, so that a few seeds meet them all."""
        options = tuple(options)
        self.turns[options] = self.turns.get(options, self.seed * per_model - 1) + 1
        return options[self.turns[options] % len(options)]

    def period(self, least=1):
        """Whole milliseconds, and a whole number of at least `least` steps."""
        return self.pick(n * self.dt for n in range(least, least + 4) if n * self.dt % 1 == 0)

    def shape(self, nf=None):
        return (*(size * self.pick([1, 2, 2, 4]) for size in self.base), nf or self.pick([1, 2, 2, 3, 3, 4, 5]))

    def shape_of(self, layer):
        return self.shapes[layer.name]

    def file(self, suffix, data):
        name = f"data/file{len(self.files)}{suffix}"
        self.files[name] = data
        return name

    def values(self, shape, style):
        uniform, kept = self.numpy.uniform(-1, 1, shape), self.numpy.random(shape) < 0.4
        return {
            "signed": uniform,
            "positive": 0.6 + 0.4 * uniform,
            "sparse": uniform * kept,
            "binary": kept * 1.0,
            "saturating": kept * np.sign(uniform + 0.6) * 256,
            "ties": np.round(2 * uniform) / 2,
        }[style]

    def activity_file(self, frames, kind=DENSE):
        return self.file(".pvp", encode_activity(np.arange(len(frames)) * 3.0, frames, kind))

    def image_file(self, ny, nx):
        pixels = self.numpy.integers(0, 256, (ny, nx, self.whole(1, 4)), np.uint8)
        stream = io.BytesIO()
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stream, "PNG")
        return self.file(".png", stream.getvalue())

    def write_times(self):
        if self.chance(0.6):
            return {}
        step = self.dt * self.pick([0, 0.5, 1, 1.25, 1.5, 2, 2.75, 3])
        starts = [0.25, 0.5, 1, 2.5] + ([-1, -3.5] if step else [])
        return {"writeStep": step} | self.some(initialWriteTime=self.dt * self.pick(starts))

    def halo(self, key="valueBC"):
        return self.pick([{}, {}, {"mirrorBCflag": True}, {"mirrorBCflag": True}, {key: self.real(-0.5, 0.8)}])

    def layer(self, kind, shape, phase, **keys):
        size = {"nxScale": shape[1] / self.column["nx"], "nyScale": shape[0] / self.column["ny"]}
        if shape[:2] == (1, 1) and self.chance(0.3):
            size = {"broadcastFlag": True}
        settings = size | {"nf": shape[2], "phase": phase} | self.write_times() | self.some(0.2, sparseLayer=True)
        layer = Group(kind, f"{kind.removesuffix('Layer')}{len(self.layers)}", settings | keys)
        self.layers.append(layer)
        self.shapes[layer.name] = shape
        return layer

    def other(self, kind, **keys):
        self.others.append(Group(kind, f"{kind}{len(self.others)}", keys))
        return self.others[-1]

    def input_file(self, shape, style, gain=1):
        kind = {"sparse": SPARSE_VALUES, "binary": SPARSE_BINARY}.get(style, DENSE)
        return self.activity_file(gain * self.values(shape, style), kind)

    def input(self, shape, style=None, gain=1, **keys):
        style = style or self.pick(["signed", "signed", "sparse", "binary"])
        path = self.input_file((self.whole(3, 7), *shape), style, gain)
        keys = {"inputPath": path, "displayPeriod": self.period(), "writeStep": -1} | keys
        return self.layer("PvpLayer", shape, keys.pop("phase", 0), **keys)

    def source(self, shape=None, style=None):
        """A layer to read: one that is there already if it fits, or a new input."""
        fitting = [layer for layer in self.sources if shape in (None, self.shape_of(layer))]
        if fitting and style is None and self.chance(0.65):
            return self.pick(fitting)
        layer = self.input(shape or self.shape(), style, phase=self.pick([0, 0, 0, 1]), **self.halo("padValue"))
        self.sources.append(layer)
        return layer

    def initial_v(self, shape, centre=0, spread=1):
        if self.chance(0.35):
            path = self.activity_file(centre + spread * self.values((self.whole(1, 5), *shape), "signed"))
            return {"InitVType": "InitVFromFile", "Vfilename": path} | self.some(frameNumber=self.whole(0, 2))
        if centre == 0 and self.chance():
            return {"InitVType": "ZeroV"}
        return self.some(InitVType="ConstantV") | {"valueV": self.real(centre - spread, centre + spread)}

    def phase_after(self, *layers):
        return max(layer["phase"] for layer in layers) + 1

    def target(self, shape=None, after=None, kind=None, **keys):
        """A new layer to deliver to: usually in a phase after `after`, but also in the same or an earlier one."""
        shape, kind = shape or self.shape(), kind or self.pick(["HyPerLayer", "HyPerLayer", "ANNLayer"])
        phase = max(0, (after["phase"] if after else 0) + self.pick([1, 1, 1, 2, 0, -1]))
        if kind == "ANNLayer" and not keys:
            keys = {"VThresh": self.real(0.01, 0.1), "AMin": 0} | self.some(AShift=0.01)
        layer = self.layer(kind, shape, phase, **(self.initial_v(shape) | self.halo() | keys))
        self.sources.append(layer)
        self.targets.append(layer)
        return layer

    def delay(self, arbors=1):
        # Halves of a step round to even.
        delays = [self.dt * self.pick([0, 1, 1, 2, 3, 0.5, 1.25, 1.5, 2.5]) for _ in range(arbors)]
        if arbors > 1 and self.chance(0.7):
            return {"delay": delays}
        return self.some(0.35, delay=delays[0])

    def connect(self, kind, pre, post, channel=None, **keys):
        channel = self.pick([0, 0, 1]) if channel is None else channel
        return self.other(kind, preLayerName=pre.name, postLayerName=post.name, channelCode=channel, **keys)

    def patch(self, pre, post):
        """Any size that the rules allow, so long as the margin is no wider than the pre layer."""
        keys = {}
        for key, ours, theirs in zip(("nyp", "nxp"), self.shape_of(pre), self.shape_of(post), strict=False):
            sizes = [1, 3, 3, 5] if ours == theirs else [n * max(1, theirs // ours) for n in (1, 2, 2, 3, 4)]
            keys[key] = self.pick(p for p in sizes if p <= 8 and Axis(ours, theirs, p).margin <= ours)
        return keys

    def ends(self, connection):
        layers = {layer.name: layer for layer in self.layers}
        return layers[connection["preLayerName"]], layers[connection["postLayerName"]]

    def geometry(self, connection):
        pre, post = map(self.shape_of, self.ends(connection))
        return Geometry(Axis(pre[0], post[0], connection["nyp"]), Axis(pre[1], post[1], connection["nxp"]))

    def fan_in(self, connection):
        geometry, features = self.geometry(connection).reversed(), self.ends(connection)[0]["nf"]
        return geometry.y.patch * geometry.x.patch * features * connection.get("numAxonalArbors", 1)

    def weights(self, connection, shared, arbors, low, high):
        pre, post = self.ends(connection)
        shape = self.geometry(connection).weight_shape(shared, pre["nf"], post["nf"])
        return self.numpy.uniform(low, high, (arbors, *shape))

    def weight_file(self, connection, frames, shared, compressed=False):
        """Dead entries hold values too, since normalisers count them."""
        layer = None if shared else self.shape_of(self.ends(connection)[0])[:2]
        return self.file(".pvp", b"".join(encode_weights(t, w, layer, True, compressed) for t, w in enumerate(frames)))

    def weighted(self, pre, post, channel=None, kind="HyPerConn", span=None, **keys):
        """A connection with weights from a file. With `span`, a post neuron's weights add up to about that range."""
        settings = self.patch(pre, post) | self.some(0.3, sharedWeights=False, numAxonalArbors=self.whole(2, 3))
        settings |= self.some(0.2, updateGSynFromPostPerspective=True, nfp=post["nf"])
        settings |= {"plasticityFlag": False, "normalizeMethod": self.pick(["none", "none", ""]), "writeStep": -1}
        connection = self.connect(kind, pre, post, channel, **(settings | keys))
        arbors, fan_in = connection.get("numAxonalArbors", 1), self.fan_in(connection)
        connection.update(self.delay(arbors) | keys)
        if "weightInitType" in keys:
            return connection
        low, high = np.divide(span, fan_in) if span else np.divide([-1, 1], math.sqrt(fan_in))
        shared, count = connection.get("sharedWeights", True) or self.chance(0.25), self.pick([1, 1, 1, 3])
        frames = [self.weights(connection, shared, arbors + (count > 1), low, high) for _ in range(count)]
        connection["initWeightsFile"] = self.weight_file(connection, frames, shared, self.chance(0.25))
        connection["weightInitType"] = self.pick(["FileWeight"] * 5 + ["UniformWeight"])
        if count > 1:
            connection["frameNumber"] = self.whole(-3, 2)
        return connection

    def feed(self, post, channel=0, style=None):
        """Gives a layer varied input of moderate size."""
        if style or self.chance():
            return self.connect("IdentConn", self.source(self.shape_of(post), style), post, channel, **self.delay())
        return self.weighted(self.source(), post, channel)

    def trigger(self):
        """On a slow input, or on a layer that is itself triggered."""
        slow = [layer for layer in self.layers if layer.get("displayPeriod", 0) > self.dt]
        chained = [layer for layer in self.layers if "triggerLayerName" in layer and "triggerBehavior" not in layer]
        if not slow or self.chance(0.2):
            slow = [self.input(self.shape(1), displayPeriod=self.period(2))]
        layer = self.pick(chained if chained and self.chance(0.3) else slow)
        return {"triggerLayerName": layer.name} | self.some(triggerOffset=self.dt * self.whole(0, 2))

    def finish(self):
        """Every file by name. Layers keep their order, which matters, and the other groups go anywhere."""
        self.column["stopTime"] = self.steps * self.dt
        groups = list(self.layers)
        for group in self.others:
            groups.insert(self.whole(0, len(groups)) if self.chance(0.3) else len(groups), group)
        return self.files | {"model.params": format_params([self.column, *groups]).encode()}
