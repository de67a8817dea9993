"""The suite of spiking networks: everyday changes to one network, and networks of other kinds.

python3 benchmarks/networks.py FOLDER      writes each as FOLDER/NAME/model.yaml, with its input
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Keys = dict[str, Any]
LIF: Keys = {"type": "lif", "tau": 2}
IF: Keys = {"type": "general_lif", "threshold": 1, "fires": "at"}


class Network:
    """Scales each connection's normal weights to its input, so that every layer fires at some 5 to 20%."""

    def __init__(self, batch: int, steps: int, neuron: Keys, drive: float, rate: float) -> None:
        self.layers: dict[str, Keys] = {}
        self.connections: dict[str, Keys] = {}
        self.definitions: dict[str, Keys] = {}
        self.arrays: dict[str, Callable[[], Any]] = {}
        self.batch, self.steps, self.neuron, self.drive, self.rate = batch, steps, dict(neuron), drive, rate
        self.moments: dict[str, tuple[float, float]] = {}  # the mean of each layer's activity, and of its square

    def add(self, name: str, keys: Keys, shape: list[int], moments: tuple[float, float]) -> str:
        self.layers[name] = {**keys, "shape": shape}
        self.moments[name] = moments
        return name

    def link(self, kind: str, pre: str, post: str, name: str = "", **keys: object) -> None:
        self.connections[name or f"to_{post}"] = {"type": kind, "pre": pre, "post": post, **keys}

    def shape(self, layer: str) -> list[int]:
        return list(self.layers[layer]["shape"])

    def poisson(self, shape: list[int], rate: float) -> str:
        return self.add("frames", {"type": "poisson", "rate": rate}, shape, (rate, rate))

    def samples(self, shape: list[int], steps: int, rate: float | None) -> str:
        """Sequences of spikes at this rate or, without one, still images. Each sample starts the neurons again."""
        random = np.random.default_rng(0)

        def count() -> int:
            return -(-self.steps // steps) * self.batch

        self.neuron["restart_on"] = "frames"
        keys: Keys = {"type": "input", "source": "frames.npy"}
        if rate is None:
            self.arrays["frames"] = lambda: random.standard_normal((count(), *shape), np.float32)
            return self.add("frames", keys | {"hold": steps}, shape, (0, 1))
        self.arrays["frames"] = lambda: (random.random((count(), steps, *shape), np.float32) < rate).astype(np.uint8)
        return self.add("frames", keys | {"sequence": True}, shape, (rate, rate))

    def weights(self, pre: str, taps: int, share: float = 1) -> Keys:
        deviation = self.drive * (share / (taps * self.shape(pre)[-1] * self.moments[pre][1])) ** 0.5
        return {"type": "normal", "std": round(deviation, 5)}

    def conv(self, name: str, pre: str, features: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> str:
        cells = [-(-length // stride) for length in self.shape(pre)[:-1]]
        self.add(name, self.neuron, [*cells, features], (self.rate, self.rate))
        window = {"kernel": kernel, "stride": stride, "padding": kernel // 2, "groups": groups}
        self.link("conv", pre, name, "", **window, weights=self.weights(pre, kernel**2, groups))
        return name

    def upsample(self, name: str, pre: str, features: int) -> str:
        cells = [2 * length for length in self.shape(pre)[:-1]]
        self.add(name, self.neuron, [*cells, features], (self.rate, self.rate))
        self.link("conv_transpose", pre, name, kernel=4, stride=2, padding=1, weights=self.weights(pre, 4))
        return name

    def join(self, name: str, *parts: str) -> str:
        widths = [self.shape(part)[-1] for part in parts]
        mean, square = np.average([self.moments[part] for part in parts], axis=0, weights=widths).tolist()
        self.add(name, {"type": "linear"}, [*self.shape(parts[0])[:-1], sum(widths)], (mean, square))
        for i, part in enumerate(parts):
            self.link("slice", part, name, f"{name}_{i}", post_features=[sum(widths[:i]), sum(widths[: i + 1])])
        return name

    def pool(self, name: str, pre: str, mode: str = "max", kernel: int = 2, stride: int = 2) -> str:
        *cells, features = self.shape(pre)
        padding = (kernel - 1) // 2 if kernel > stride else 0
        mean, square = self.moments[pre]
        winning = 1 - (1 - mean) ** kernel**2
        moments = (winning, winning) if mode == "max" else (mean, mean**2 + (square - mean**2) / kernel**2)
        outputs = [(length + 2 * padding - kernel) // stride + 1 for length in cells]
        self.add(name, {"type": "linear"}, [*outputs, features], moments)
        self.link("pool", pre, name, mode=mode, kernel=kernel, stride=stride, padding=padding)
        return name

    def total(self, name: str, main: str, skip: str) -> str:
        (a, aa), (b, bb) = self.moments[main], self.moments[skip]
        self.add(name, {"type": "linear"}, self.shape(main), (a + b, aa + bb + 2 * a * b))
        self.link("identity", main, name, f"{name}_main")
        self.link("identity", skip, name, f"{name}_skip")
        return name

    def dense(self, name: str, pre: str, count: int, keys: Keys | None = None) -> str:
        restart = {key: value for key, value in self.neuron.items() if key == "restart_on"}
        self.add(name, (keys or self.neuron) | restart, [count], (self.rate, self.rate))
        self.link("dense", pre, name, weights=self.weights(pre, int(np.prod(self.shape(pre)[:-1]))))
        return name

    def model(self) -> Keys:
        simulation = {"batch": self.batch, "steps": self.steps, "seed": 5}
        neurons = {"neurons": self.definitions} if self.definitions else {}
        return {"simulation": simulation, **neurons, "layers": self.layers, "connections": self.connections}

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name, make in self.arrays.items():
            np.save(folder / f"{name}.npy", make())
        (folder / "model.yaml").write_text(json.dumps(self.model(), indent=1))
        return folder / "model.yaml"


def gesture(batch: int, features: int = 128, sample_steps: int = 0, mode: str = "max", window: int = 2) -> Network:
    """The `spiking` workload, without its hidden dense layer. With a window of 0, strides take the place of pooling."""
    net = Network(batch, 256, LIF, 1.1, 0.05)
    top = net.samples([128, 128, 2], sample_steps, 0.05) if sample_steps else net.poisson([128, 128, 2], 0.05)
    for i in range(1, 6):
        top = net.conv(f"conv{i}", top, features, stride=2 if window == 0 and i > 1 else 1)
        top = net.pool(f"pool{i}", top, mode, window) if window else top
    net.dense("out", top, 110)
    return net


def with_counts(net: Network) -> Network:
    """As frames that count the events of each pixel."""
    net.layers["frames"]["spikes"] = "many"
    return net


def with_pooling_first(net: Network) -> Network:
    """Each pooling takes the currents, and the neurons follow it."""
    for i in range(1, 6):
        net.layers[f"pool{i}"] |= net.neuron
        net.layers[f"conv{i}"] = {"type": "linear", "shape": net.shape(f"conv{i}")}
    return net


def with_delays(net: Network) -> Network:
    for name, connection in net.connections.items():
        if name.startswith("to_conv"):
            connection["delay"] = 2
    return net


def with_mirrors(net: Network) -> Network:
    for name, layer in net.layers.items():
        if name.startswith("pool"):
            layer["border"] = "mirror"
    return net


def with_skips(net: Network) -> Network:
    for i in range(2, 6):
        net.link("identity", f"pool{i - 1}", f"conv{i}", f"skip{i}", scale=0.2)
    return net


def with_feedback(net: Network, delay: int = 0) -> Network:
    net.link("conv", "conv3", "conv3", "back", kernel=3, delay=delay, weights={"type": "normal", "std": 0.02})
    return net


def with_learning(net: Network) -> Network:
    net.connections["to_conv3"]["learn"] = {"type": "stdp", "potentiation": 1e-9, "depression": 1e-9, "min": -10}
    return net


def with_neurons(net: Network, gain: float = 1, **keys: object) -> Network:
    for i in range(1, 6):
        net.layers[f"conv{i}"].update(keys)
        net.connections[f"to_conv{i}"]["weights"]["std"] *= gain
    return net


def with_own_lif(net: Network) -> Network:
    equations = {"equations": "dv/dt = (G - v) / tau", "method": "euler", "spike": "v >= 1", "reset": "v = 0"}
    net.definitions["own_lif"] = {"parameters": {"tau": 20}, "states": {"v": 0}, **equations}
    return with_neurons(net, type="own_lif")


def with_conductances(net: Network) -> Network:
    with_neurons(net, type="conductance_lif")
    for i in range(1, 6):
        net.connections[f"to_conv{i}"]["weights"] = {"type": "uniform", "high": 0.13 if i == 1 else 0.0005}
    return net


def sew_resnet18(batch: int, images: bool = False) -> Network:
    """Fang and others (2021), with ADD and IF neurons, on 224×224 frames at 4 steps a sample."""
    net = Network(batch, 64, IF, 0.72, 0.1)
    top = net.samples([224, 224, 3], 4, None if images else 0.1)
    top = net.pool("pool", net.conv("stem", top, 64, 7, 2), kernel=3)
    for level, features in enumerate([64, 128, 256, 512], 1):
        for block in (f"l{level}a", f"l{level}b"):
            stride = 1 if net.shape(top)[-1] == features else 2
            main = net.conv(f"{block}2", net.conv(f"{block}1", top, features, 3, stride), features)
            top = net.total(block, main, top if stride == 1 else net.conv(f"{block}d", top, features, 1, 2))
    net.dense("logits", net.pool("mean", top, "average", 7, 7), 1000, {"type": "integrator"})
    return net


def vgg(batch: int, levels: list[list[int]], size: int, mode: str, images: bool, steps: int) -> Network:
    net = Network(batch, 32 * steps, LIF, 1.4, 0.08)
    top = net.samples([size, size, 3], steps, None) if images else net.samples([size, size, 2], steps, 0.1)
    for level, widths in enumerate(levels, 1):
        for i, features in enumerate(widths, 1):
            top = net.conv(f"conv{level}_{i}", top, features)
        top = net.pool(f"pool{level}", top, mode)
    net.dense("logits", top, 10, {"type": "integrator"})
    return net


def resnet19(batch: int) -> Network:
    """Its skip connections end in the neurons, on 32×32 images at 6 steps a sample."""
    net = Network(batch, 120, LIF, 1.3, 0.08)
    top = net.conv("stem", net.samples([32, 32, 3], 6, None), 128)
    for block, features in enumerate([128, 128, 128, 256, 256, 256, 512, 512], 1):
        stride = 1 if net.shape(top)[-1] == features else 2
        end = net.conv(f"b{block}_2", net.conv(f"b{block}_1", top, features, 3, stride), features)
        if stride == 1:
            net.link("identity", top, end, f"skip{block}")
        else:
            net.link("conv", top, end, f"skip{block}", kernel=1, stride=2, padding=0, weights=net.weights(top, 1, 0.25))
        top = end
    net.dense("logits", net.dense("hidden", net.pool("mean", top, "average", 8, 8), 256), 10, {"type": "integrator"})
    return net


def wide_kernels(batch: int) -> Network:
    """Kernels of 7, 5 and 1 cells, and features that fill no tile."""
    net = Network(batch, 200, LIF, 1.2, 0.06)
    top = net.pool("pool1", net.conv("conv1", net.samples([120, 90, 2], 25, 0.03), 36, 7), "average", 3, 3)
    top = net.pool("pool2", net.conv("conv2", top, 90, 5), kernel=3)
    top = net.pool("pool3", net.conv("conv4", net.conv("conv3", top, 300, 1), 150, 5), "average")
    net.dense("logits", net.dense("hidden", top, 500), 11, {"type": "integrator"})
    return net


def ms_resnet18(batch: int) -> Network:
    """Hu and others (2021): the skip connections add up currents, not spikes. On 128×128 frames at 4 steps a sample."""
    net = Network(batch, 64, LIF, 1.4, 0.08)

    def currents(name: str, pre: str, features: int, kernel: int, stride: int, share: float) -> str:
        net.conv(name, pre, features, kernel, stride)
        net.connections[f"to_{name}"]["weights"] = net.weights(pre, kernel**2, share)
        return net.add(name, {"type": "linear"}, net.shape(name), (0, net.drive**2))

    def fire(name: str, pre: str) -> str:
        net.link("identity", pre, net.add(name, net.neuron, net.shape(pre), (net.rate, net.rate)))
        return name

    top = currents("stem", net.samples([128, 128, 2], 4, 0.1), 64, 7, 2, 1)
    for level, features in enumerate([64, 128, 256, 512], 1):
        for block, stride in ((f"l{level}a", 2), (f"l{level}b", 1)):
            main = net.conv(f"{block}2", fire(f"{block}1", top), features, 3, stride)
            currents(block, main, features, 3, 1, 0.05)
            if stride == 1:
                net.link("identity", top, block, f"{block}_skip")
            else:
                window = {"kernel": 1, "stride": 2, "padding": 0}
                net.link("conv", top, block, f"{block}_skip", **window, weights=net.weights(top, 1))
            top = block
    net.dense("logits", net.pool("mean", fire("last", top), "average", 4, 4), 100, {"type": "integrator"})
    return net


def mobilenet(batch: int) -> Network:
    """Howard and others (2017), with neurons after each depthwise and each 1×1 convolution."""
    net = Network(batch, 80, LIF, 1.55, 0.08)
    top = net.conv("stem", net.samples([128, 128, 2], 5, 0.1), 32, 3, 2)
    for i, features in enumerate([64, 128, 128, 256, 256, *[512] * 6], 1):
        inputs = net.shape(top)[-1]
        top = net.conv(f"depthwise{i}", top, inputs, 3, 2 if i > 1 and features > inputs else 1, inputs)
        top = net.conv(f"pointwise{i}", top, features, 1)
    net.dense("logits", net.pool("mean", top, "average", 8, 8), 100, {"type": "integrator"})
    return net


def densenet(batch: int) -> Network:
    """Huang and others (2017): three blocks of six layers, each of which adds 24 features to all before it."""
    net = Network(batch, 80, LIF, 1.4, 0.08)
    top = net.conv("stem", net.samples([64, 64, 2], 5, 0.1), 48)
    for level in (1, 2, 3):
        if level > 1:
            top = net.pool(f"pool{level}", net.conv(f"narrow{level}", top, net.shape(top)[-1] // 2, 1))
        for block in (f"l{level}_{i}" for i in range(1, 7)):
            top = net.join(block, top, net.conv(f"{block}b", net.conv(f"{block}a", top, 96, 1), 24))
    net.dense("logits", net.pool("mean", top, "average", 16, 16), 10, {"type": "integrator"})
    return net


def unet(batch: int) -> Network:
    """Ronneberger and others (2015), with strided convolutions down, transposed ones up, and two outputs a pixel."""
    net = Network(batch, 160, LIF, 1.55, 0.08)
    levels = [net.conv("down0", net.samples([128, 128, 2], 10, 0.05), 32)]
    for i, features in enumerate([64, 128, 256], 1):
        levels.append(net.conv(f"down{i}b", net.conv(f"down{i}a", levels[-1], features, 3, 2), features))
    top = levels.pop()
    for i, skip in enumerate(reversed(levels), 1):
        features = net.shape(skip)[-1]
        top = net.conv(f"up{i}b", net.join(f"both{i}", net.upsample(f"up{i}a", top, features), skip), features)
    net.conv("flow", top, 2, 1)
    net.layers["flow"] = {"type": "integrator", "restart_on": "frames", "shape": net.shape("flow")}
    return net


# Each takes the batch, which is 16 on a GPU. Their times are given over that of the first.
CHANGES: dict[str, Callable[[int], Network]] = {
    "plain": gesture,
    "spikes from a file": partial(gesture, sample_steps=16),
    "real-valued frames": lambda batch: with_counts(gesture(batch)),
    "4 steps a sample": partial(gesture, sample_steps=4),
    "average pooling": partial(gesture, mode="average"),
    "3x3 pooling": partial(gesture, window=3),
    "pooling before the neurons": lambda batch: with_pooling_first(gesture(batch)),
    "strides for pooling": partial(gesture, window=0),
    "delays": lambda batch: with_delays(gesture(batch)),
    "mirror borders": lambda batch: with_mirrors(gesture(batch)),
    "skip connections": lambda batch: with_skips(gesture(batch)),
    "100 features": partial(gesture, features=100),
    "256 features": partial(gesture, features=256),
    "feedback in one layer": lambda batch: with_feedback(gesture(batch)),
    "delayed feedback": lambda batch: with_feedback(gesture(batch), 7),
    "STDP in one layer": lambda batch: with_learning(gesture(batch)),
    "LIF as equations": lambda batch: with_own_lif(gesture(batch)),
    "a tau for each feature": lambda batch: with_neurons(gesture(batch), tau=np.linspace(1.9, 2.1, 128).tolist()),
    "a tau for each neuron": lambda batch: with_neurons(
        gesture(batch), tau={"type": "uniform", "low": 1.9, "high": 2.1}
    ),
    "synaptic current": lambda batch: with_neurons(gesture(batch), 1.7, type="current_lif", tau_synapse=1),
    "refractory period": lambda batch: with_neurons(gesture(batch), refractory=2),
    "conductances": lambda batch: with_conductances(gesture(batch)),
    "six changes": lambda batch: with_skips(with_mirrors(with_delays(gesture(batch, 100, 32, "average")))),
}

VGG11 = [[64], [128], [256, 256], [512, 512], [512, 512]]
VGG_EVENTS = [[64, 128], [256, 256], [512, 512], [512, 512]]
# Each with its batch on a GPU. They are compared with PyTorch.
NETWORKS: dict[str, tuple[Callable[[int], Network], int]] = {
    "sew_resnet18": (sew_resnet18, 32),
    "sew_resnet18_images": (partial(sew_resnet18, images=True), 32),
    "resnet19": (resnet19, 64),
    "vgg11": (partial(vgg, levels=VGG11, size=32, mode="max", images=True, steps=4), 128),
    "vgg_events": (partial(vgg, levels=VGG_EVENTS, size=48, mode="average", images=False, steps=10), 32),
    "wide_kernels": (wide_kernels, 24),
    "ms_resnet18": (ms_resnet18, 32),
    "mobilenet": (mobilenet, 32),
    "densenet": (densenet, 32),
    "unet": (unet, 8),
}


# On the weights of each spiking layer in turn, where the rates would otherwise drift with depth.
GAINS = {
    "4 steps a sample": [1.03, 1.01, 1.09, 1.16, 1.03, 1.0],
    "average pooling": [1.02, 0.88, 0.84, 0.84, 0.66, 0.56],
    "3x3 pooling": [1.02, 0.94, 1.23, 1.32, 1.11, 1.2],
    "pooling before the neurons": [0.56, 1.0, 1.0, 1.0, 1.0, 2.0],
    "strides for pooling": [1.02, 1.03, 1.04, 1.06, 1.03, 0.95],
    "256 features": [1.04, 1.01, 1.0, 1.06, 1.13, 1.02],
    "six changes": [1.04, 0.93, 0.78, 0.64, 0.65, 0.6],
    "vgg11": [0.78, 0.94, 1.12, 1.03, 1.19, 1.09, 1.52, 1.42],
}


def suite(shrink: int = 1) -> dict[str, Network]:
    """With the batches divided by `shrink`."""
    nets = {name: make(max(16 // shrink, 1)) for name, make in CHANGES.items()}
    nets |= {name: make(max(batch // shrink, 1)) for name, (make, batch) in NETWORKS.items()}
    for name, gains in GAINS.items():
        weights = [connection["weights"] for connection in nets[name].connections.values() if "weights" in connection]
        for keys, gain in zip(weights, gains, strict=False):
            keys["std"] = round(keys["std"] * gain, 5)
    return nets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, help="for shorter runs and smaller files")
    options = parser.parse_args()
    for name, net in suite().items():
        net.steps = options.steps or net.steps
        net.write(options.folder / name.replace(" ", "_"))


if __name__ == "__main__":
    main()
