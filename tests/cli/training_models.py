"""Seeded random models for training, each with what PyTorch makes of it."""

import functools
import math

import numpy as np
from oracle_training import ADAPTING, SLOPES, SMOOTH, Trainer


class RandomTraining:
    """A chain of layers with skips, delays and loops. `groups` has its loops, and each layer outside one."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.steps, batch = self.pick(1, 3, 6, 6, 21, 37), self.pick(2, 4, 5)
        self.samples = batch * self.pick(1, 2) + self.pick(0, 0, 2)
        self.arrays, self.layers, self.connections, self.groups, self.parameters = {}, {}, {}, [], {}
        last = self.add_input()
        for _ in range(random.integers(1, 4)):
            last = self.add_stage(last)
        self.connect(last, self.add_layer([5], self.pick("integrator", "integrator", "lif", "smooth"), "out"), "dense")
        self.model = {
            "simulation": {"batch": batch},
            "neurons": {"adapting": ADAPTING, "smooth": SMOOTH},
            "layers": self.layers,
            "connections": self.connections,
            "training": self.training(),
        }

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, chance, **keys):
        return keys if self.random.random() < chance else {}

    def file(self, name, array):
        self.arrays[name] = np.asarray(array, "f4")
        return f"{name}.npy"

    def shape(self, name):
        return self.layers[name]["shape"]

    def add_input(self):
        shape = self.pick([7, 6, 2], [8, 8, 1], [6, 8, 3], [19], [40], [12, 2], [4, 4, 6, 2])
        hold = self.pick(1, 1, self.steps, 3 if self.steps % 3 == 0 else 1)
        size = (self.samples, self.steps // hold, *shape)
        values = self.random.random(size) < 0.3 if self.random.random() < 0.6 else self.random.normal(0.3, 0.6, size)
        self.layers["x"] = {
            "type": "input",
            "shape": shape,
            "phase": 0,
            "sequence": True,
            "hold": hold,
            "source": self.file("x", values),
        }
        self.layers["x"] |= self.border(shape)
        return "x"

    def border(self, shape):
        return self.maybe(0.2 * (len(shape) > 1), border=self.pick("mirror", "wrap", 0.5))

    def add_layer(self, shape, kind=None, name=None):
        kind, name = kind or self.pick("lif", "lif", "lif", "adapting", "smooth"), name or f"l{len(self.layers)}"
        layer = {"type": kind, "shape": list(shape), "phase": len(self.layers), "restart_on": "x", **self.border(shape)}
        own = {
            "lif": {"tau": 2.5, "threshold": 0.5},
            "adapting": {"tau": 3, "tau_current": 2, "threshold": 0.5},
            "smooth": {"gain": 0.75},
        }.get(kind, {})
        layer |= own | ({"reset": self.pick("zero", "subtract")} if kind == "lif" else {})
        for key in own:
            if self.random.random() < 0.2:
                self.parameters[f"{name}.{key}"] = self.pick("layer", "feature", "neuron")
            elif self.random.random() < 0.15:
                layer[key] = self.file(
                    f"{name}_{key}", own[key] * self.random.uniform(1, 1.2, self.pick(shape, shape[-1:]))
                )
        self.layers[name] = layer
        self.groups.append([name])
        return name

    def connect(self, pre, post, kind, gain=2.5, **keys):
        name, before, after = f"c{len(self.connections)}", self.shape(pre), self.shape(post)
        taps = [keys.get("kernel", 3)] * (len(after) - 1)
        shape, bias = {
            "conv": ([after[-1], before[-1] // keys.get("groups", 1), *taps], after[-1:]),
            "conv_transpose": ([before[-1], after[-1], *taps], after[-1:]),
            "local": ([after[-1], *after[:-1], before[-1], *taps], [after[-1], *after[:-1]]),
            "dense": ([math.prod(after), math.prod(before)], [math.prod(after)]),
        }.get(kind, (None, None))
        if shape:
            fan_in = math.prod(shape[len(bias) :])
            keys["weights"] = self.file(
                f"{name}_w", self.random.normal(0.2 / math.sqrt(fan_in), 1, shape) * gain / math.sqrt(fan_in)
            )
            keys |= self.maybe(0.4, bias=self.file(f"{name}_b", self.random.normal(0.1, 0.2, bias)))
            keys |= self.maybe(0.15, weighting=0.75)
        if kind == "sparse":
            count = 3 * math.prod(after)
            weights = self.random.normal(0.1, 0.25 * gain, count).astype("f4")
            rows = [self.random.integers(math.prod(side), size=count) for side in (before, after)]
            delays = self.random.choice(self.pick([0], [0, 1, 4], [2, 3]), count)
            keys["synapses"] = self.file(f"{name}_rows", np.stack([*rows, weights, delays], 1))
            self.arrays[f"{name}_w"] = weights
        if kind == "batch_norm":
            for key, mean in {"scale": 1, "shift": 0.3, "mean": 0, "variance": 1.5}.items():
                keys[key] = self.file(f"{name}_{key}", self.random.normal(mean, 0.1, after[-1]))
        self.connections[name] = {"type": kind, "pre": pre, "post": post, **keys}
        return name

    def add_product(self, pre, kind=None):
        before, features = self.shape(pre), self.pick(3, 16, 12, 32)
        keys = self.maybe(0.2, delay=self.pick(1, 2, 18))
        ways = ["dense", "dense", "sparse"] if len(before) == 1 else ["conv"] * 5 + ["dense", "sparse"]
        way = self.pick(*ways, *["local", "conv_transpose"] * (len(before) == 3 and math.prod(before[:-1]) < 50))
        if way == "conv_transpose" and "border" not in self.layers[pre]:
            post = self.add_layer([2 * before[0], 2 * before[1], 3], kind)
            self.connect(pre, post, way, kernel=4, stride=2, padding=1, **keys)
        elif way in ("dense", "sparse"):
            self.connect(pre, post := self.add_layer([self.pick(9, 37, 64)], kind), way, **keys)
        else:
            way = "local" if way == "local" else "conv"
            stride = self.pick(1, 1, 1, 2) if way == "conv" and min(before[:-1]) > 3 else 1
            post = self.add_layer([*((side - 1) // stride + 1 for side in before[:-1]), features], kind)
            keys |= self.maybe(0.2 * (way == "conv" and before[-1] % 2 == features % 2 == 0), groups=2)
            self.connect(pre, post, way, kernel=3, padding=1, stride=stride, **keys)
        return post

    def connect_alike(self, pre, post, **keys):
        ways = ["dense", "sparse"] if len(self.shape(post)) == 1 else ["conv", "conv", "sparse"]
        way = self.pick(*ways)
        keys |= {"kernel": 3, "padding": 1} if way == "conv" else {}
        # The gain of a smooth layer has no gradient without excitation.
        may_inhibit = self.layers[post]["type"] != "smooth" or any(c["post"] == post for c in self.connections.values())
        return self.connect(pre, post, way, gain=0.7, **keys, **self.maybe(0.3 * may_inhibit, channel="inhibitory"))

    def add_stage(self, pre):
        if self.random.random() < 0.25:
            plain = self.add_product(pre, "linear")
            self.connect(plain, post := self.add_layer(self.shape(plain)), "batch_norm")
        else:
            post = self.add_product(pre)
        shape, extra = self.shape(post), self.pick("none", "none", "loop", "long loop", "skip")
        if extra == "loop":
            self.connect_alike(post, post, delay=self.pick(0, 0, 2))
        if extra == "long loop":
            first = self.connect_alike(post, other := self.add_layer(shape))
            self.groups[-2:] = [[post, other]]
            if self.connections[first]["type"] == "dense" and "bias" not in self.connections[first]:
                self.connections["shared"] = {"type": "clone", "of": first, "pre": other, "post": post}
            else:
                self.connect_alike(other, post, delay=self.pick(0, 1))
        if extra == "skip":
            self.connect_alike(post, other := self.add_layer(shape))
            total = self.add_layer(shape, "linear")
            self.connect(other, total, "identity")
            self.connect(
                post,
                total,
                self.pick("identity", "identity", "lrn" if len(shape) > 1 else "identity"),
                **self.maybe(0.2, delay=1),
            )
            if self.connections[last := f"c{len(self.connections) - 1}"]["type"] == "lrn":
                self.connections[last] |= {"size": 3, "alpha": 0.5}
            post = total
        if len(shape) > 1 and min(shape[:-1]) > 2 and self.random.random() < 0.7:
            kernel = self.pick(2, 2, 2, 3)
            pooled = self.add_layer([*((side - kernel) // 2 + 1 for side in shape[:-1]), shape[-1]], "linear")
            self.layers[post].pop("border", None)
            # Real values that are equal in float64 need not be in float32.
            mode = self.pick("max", "max", "average") if self.layers[post]["type"] in ("lif", "adapting") else "average"
            self.connect(post, pooled, "pool", mode=mode, kernel=kernel, stride=2, padding=0)
            post = pooled
        return post

    def training(self):
        spiking = [name for name, layer in self.layers.items() if layer["type"] in ("lif", "adapting")]
        loss = {
            "type": self.pick("cross_entropy", "squared_error"),
            "layer": "out",
            "over": self.pick("last", "mean", "every"),
        }
        if self.layers["out"]["type"] in ("lif", "smooth"):
            loss["over"] = self.pick(loss["over"], "max")
        if loss["type"] == "squared_error" and self.random.random() < 0.5:
            targets = self.file("targets", self.random.random((self.samples, self.steps, 5)))
            self.layers["wanted"] = {"type": "input", "shape": [5], "phase": 0, "sequence": True, "source": targets}
            loss["target"] = "wanted"
        else:
            loss["labels"] = self.file("labels", self.random.integers(5, size=self.samples))
        optimiser = self.pick(
            {"type": "sgd", "rate": 0.05},
            {"type": "sgd", "rate": 0.05, "momentum": 0.8, "weight_decay": 0.02},
            {"type": self.pick("adam", "adamw"), "rate": 0.02, "epsilon": 0.01, **self.maybe(0.5, weight_decay=0.1)},
        )
        first = self.connections["c0"]
        norms = [name for name, c in self.connections.items() if c["type"] == "batch_norm"]
        frozen = self.pick(
            [],
            [],
            [],
            ["c0"],
            ["c0.bias"] if "bias" in first else [],
            norms,
            [f"{name}.{key}" for name in norms for key in ("mean", "variance")],
        )
        for group in self.groups:
            # The statistics of all steps must be there before a loop starts.
            assert all(
                self.connections[name]["pre"] not in group or self.connections[name]["post"] not in group
                for name in norms
            )
        return (
            {
                "loss": loss,
                "optimiser": optimiser,
                "clip": self.pick(1.5, 20),
                "frozen": frozen,
                "parameters": self.parameters,
            }
            | self.maybe(
                0.5, surrogate={"type": self.pick(*SLOPES), "alpha": 1.5, "through_reset": self.pick(False, True)}
            )
            | self.maybe(0.3, schedule="cosine")
            | self.maybe(0.3, truncate=self.pick(2, 5, 20))
            | self.maybe(0.3 * bool(spiking), rate_penalty={"weight": 2, "target": 0.1, "layers": spiking[:2]})
        )


class BranchingTraining(RandomTraining):
    """Spikes that go through narrow groups, concatenations and strided transposes."""

    def add_input(self):
        shape = [3, 4, self.pick(8, 12, 32)]
        spikes = self.random.random((self.samples, self.steps, *shape)) < 0.3
        self.layers["x"] = {"type": "input", "shape": shape, "phase": 0, "sequence": True}
        self.layers["x"]["source"] = self.file("x", spikes)
        return "x"

    def add_stage(self, pre):
        *cells, features = self.shape(pre)
        if cells[0] == 3 and "border" not in self.layers[pre] and self.pick(True, False):
            post = self.add_layer([2 * cells[0], 2 * cells[1], 8])
            self.connect(pre, post, "conv_transpose", kernel=4, stride=2, padding=1)
            return post
        branch = self.add_layer([*cells, features])
        self.connect(pre, branch, "conv", kernel=3, padding=1, groups=features // self.pick(1, 4))
        both = self.add_layer([*cells, features + 4], "linear")
        self.connect(pre, both, "slice", pre_features=[3, 7], post_features=[0, 4])
        self.connect(branch, both, "slice", pre_features=[0, features], post_features=[4, features + 4])
        return both


def trainer_of(model, arrays, masks=None):
    """For the oracle, a sparse connection names its column of weights."""
    connections = {
        name: c | ({"weights": f"{name}_w.npy"} if c["type"] == "sparse" else {})
        for name, c in model["connections"].items()
    }
    return Trainer(model | {"connections": connections}, arrays, masks)


def with_answers(case):
    trainer = trainer_of(case.model, case.arrays)
    case.before = {name: value.detach().numpy().copy() for name, value in trainer.values.items()}
    case.losses = trainer.train(case.groups)
    case.after = {name: trainer.values[name].detach().numpy() for name in trainer.changed}
    case.margin = trainer.margin
    return case


@functools.cache
def random_case(seed, kind=RandomTraining):
    """The first model of this seed in which rounding to float32 can change no spike."""
    for attempt in range(100):
        case = with_answers(kind([seed, attempt]))
        if case.margin > 2e-5 and max(case.losses) < 100:
            return case
    raise AssertionError("no model keeps clear of its thresholds")


@functools.cache
def wide_case(shape, stages, steps=5, batch=6, is_real=False):
    """Spikes go through linear layers, so that any size keeps clear of thresholds. A stage is a kind, its features
    and its stride. A dense stage with a stride of 0 has smooth neurons in a loop, and `smooth` is a conv to such."""
    case = RandomTraining(0)
    case.arrays, case.layers, case.connections, case.groups = {}, {}, {}, []
    spikes = case.random.random((batch, steps, *shape))
    spikes = spikes if is_real else spikes < 0.2
    case.layers["x"] = {
        "type": "input",
        "shape": list(shape),
        "phase": 0,
        "sequence": True,
        "source": case.file("x", spikes),
    }
    last = "x"
    for kind, features, stride in stages:
        cells = [
            side * stride if kind == "conv_transpose" else (side - 1) // stride + 1 for side in case.shape(last)[:-1]
        ]
        post = case.add_layer([features] if kind == "dense" else [*cells, features], "linear")
        case.layers[post].pop("border", None)
        window = {"kernel": 4 if kind == "conv_transpose" else 3, "padding": 1, "stride": stride}
        if stride == 0 or kind == "smooth":
            case.layers[post] |= {"type": "smooth", "gain": 0.75}
        if stride == 0:
            case.connect(post, post, kind, gain=0.4, delay=features % 3)
        case.connect(last, last := post, kind.replace("smooth", "conv"), gain=1, **({} if kind == "dense" else window))
    case.connect(last, case.add_layer([8], "integrator", "out"), "dense", gain=0.2)
    loss = {"type": "cross_entropy", "layer": "out", "labels": case.file("labels", np.arange(batch) % 8)}
    training = {"loss": loss, "optimiser": {"type": "sgd", "rate": 1}}
    case.model = {
        "simulation": {"batch": batch},
        "neurons": {"smooth": SMOOTH},
        "layers": case.layers,
        "connections": case.connections,
        "training": training,
    }
    return with_answers(case)
