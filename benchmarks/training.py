"""Times one iteration of `gsyn train` with Adam, and gives its memory.

python3 benchmarks/training.py --device cuda gesture gesture_bn shd
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networks
import numpy as np
from networks import LIF, Keys, Network

ROOT = Path(__file__).resolve().parents[1]
BATCHES = 8


def normal(deviation: float) -> Keys:
    return {"type": "normal", "std": deviation}


def gesture(stretch: int, normalises: bool = False) -> Network:
    """The `spiking` workload on samples of 16 steps."""
    net = Network(16, BATCHES * 16 * stretch, LIF, 1, 0.05)
    top = net.samples([128, 128, 2], 16 * stretch, 0.05)
    for i, deviation in enumerate([1.2, 0.074, 0.079, 0.072, 0.082], 1):
        cells = net.conv(f"conv{i}", top, 128)
        net.connections[f"to_{cells}"]["weights"] = normal(deviation)
        if normalises:
            net.layers[f"sum{i}"] = {"type": "linear", "shape": net.shape(cells)}
            net.connections[f"to_{cells}"]["post"] = f"sum{i}"
            net.link("batch_norm", f"sum{i}", cells, f"norm{i}")
        top = net.pool(f"pool{i}", cells)
    for name, count, deviation in [("hidden", 512, 0.054), ("out", 110, 0.22)]:
        top = net.dense(name, top, count)
        net.connections[f"to_{name}"]["weights"] = normal(deviation)
    return net


def shd(stretch: int) -> Network:
    """Two recurrent layers with synaptic currents and a leaky read-out, on samples of 250 steps."""
    neuron = {"type": "general_lif", "tau": 10, "tau_synapse": 5, "gain": 5, "threshold": 1, "fires": "at"}
    net = Network(128, BATCHES * 250 * stretch, neuron, 1, 0.05)
    top = net.samples([700], 250 * stretch, 0.05)
    for name in ("first", "second"):
        top = net.dense(name, top, 1024)
        net.connections[f"to_{name}"]["weights"] = normal(0.16)
        net.link("dense", name, name, f"{name}_loop", weights=normal(0.02))
    net.dense("out", top, 20, {"type": "general_lif", "tau": 10})
    net.connections["to_out"]["weights"] = normal(0.05)
    return net


WORKLOADS: dict[str, Callable[[int], Network]] = {
    "gesture": gesture,
    "gesture_bn": partial(gesture, normalises=True),
    "shd": shd,
    "sew_resnet18": lambda _: networks.sew_resnet18(32),
    "resnet19": lambda _: networks.resnet19(64),
    "wide_kernels": lambda _: networks.wide_kernels(16),
}


def write(net: Network, folder: Path) -> Path:
    """The last layer is judged, by its mean over the steps."""
    file = net.write(folder)
    samples, last = len(np.load(folder / "frames.npy", mmap_mode="r")), list(net.layers)[-1]
    np.save(folder / "labels.npy", np.arange(samples) % net.shape(last)[0])
    loss = {"type": "cross_entropy", "layer": last, "labels": "labels.npy", "over": "mean"}
    file.write_text(json.dumps(net.model() | {"training": {"loss": loss, "optimiser": {"type": "adam", "rate": 1e-4}}}))
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--gsyn", default=os.fspath(ROOT / "build" / "gsyn"), help="the gsyn program")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", nargs="+", default=["float32"])
    parser.add_argument("--stretch", type=int, default=1, help="multiplies the steps of gesture, gesture_bn and shd")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.workloads:
            net = WORKLOADS[name](options.stretch)
            file = write(net, (options.keep or Path(temporary)) / name)
            batches = len(np.load(file.parent / "labels.npy")) / net.batch
            for precision in options.precision:
                command = [options.gsyn, "bench", file, "--train", "--json", "--device", options.device]
                figures = json.loads(subprocess.check_output([*command, "--precision", precision]))
                memory = figures["peak_device_bytes" if options.device == "cuda" else "peak_host_bytes"]
                print(f"{name:14} {precision:8} {1000 * figures['seconds'] / batches:9.2f} ms {memory / 1e9:6.2f} GB")


if __name__ == "__main__":
    main()
