"""Times sparse-coding models as they are used: other shapes, videos, hierarchies, probes and learning.

python3 benchmarks/sparse_coding.py [--only NAME...] [--alone]

A step's useful work is two dense products for each error. The peer is compiled PyTorch, and needs a GPU.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parents[1]
HOLD = 400
Keys = dict[str, Any]


@dataclass
class Codes:
    """Each code explains the one below it, and is pulled towards its reconstruction from above."""

    batch: int
    image: tuple[int, int, int]
    levels: list[tuple[int, int, int]]  # features, kernel and stride
    frames: int = 1  # each has an error of its own
    steps: int = HOLD
    tau: float = 100
    thresholds: list[float] = field(default_factory=lambda: [0.55, 0.1, 0.05])

    def shapes(self) -> list[tuple[int, int, int]]:
        shapes = [self.image]
        for features, _, stride in self.levels:
            shapes.append((shapes[-1][0] // stride, shapes[-1][1] // stride, features))
        return shapes

    def flop(self) -> int:
        shapes = self.shapes()
        each = [np.prod(shapes[i + 1]) * kernel**2 * shapes[i][2] for i, (_, kernel, _) in enumerate(self.levels)]
        return int(4 * self.batch * (sum(each) + (self.frames - 1) * each[0]))

    def images(self, seed: int = 0) -> npt.NDArray[np.float32]:
        return np.random.default_rng(seed).standard_normal((self.batch, *self.image), np.float32)

    def write(self, folder: Path) -> Path:
        shapes = self.shapes()
        layers: Keys = {}
        connections: Keys = {}
        for frame in range(self.frames):
            np.save(folder / f"image{frame}.npy", self.images(frame))
            source = {"source": f"image{frame}.npy", "hold": HOLD}
            layers[f"image{frame}"] = {"type": "input", "shape": self.image, "phase": 0, **source}
        for level, (_, kernel, _) in enumerate(self.levels):
            code = f"code{level}"
            neurons = {"tau": self.tau, "threshold": self.thresholds[level], "restart_on": "image0"}
            layers[code] = {"type": "lca", "shape": shapes[level + 1], "phase": 2, **neurons}
            below = [f"code{level - 1}"] if level > 0 else [f"image{frame}" for frame in range(self.frames)]
            for pre in below:
                error, dictionary = f"{pre}_error", f"{pre}_dictionary"
                norm = {"type": "l2", "to": len(below) ** -0.5}
                weights = {"kernel": kernel, "weights": {"type": "normal"}, "normalise": norm}
                back = {"of": dictionary, "channel": "inhibitory"}
                layers[error] = {"type": "linear", "shape": shapes[level], "phase": 1}
                connections[f"{pre}_shown"] = {"type": "identity", "pre": pre, "post": error}
                connections[dictionary] = {"type": "conv", "pre": error, "post": code, **weights}
                connections[f"{pre}_explained"] = {"type": "transpose", "pre": code, "post": error, **back}
                if level > 0:
                    connections[f"{pre}_feedback"] = {"type": "identity", "pre": error, "post": pre, "scale": -1}
        model = {"simulation": {"batch": self.batch, "steps": self.steps}, "layers": layers, "connections": connections}
        (folder / "model.yaml").write_text(json.dumps(model))
        return folder / "model.yaml"


SHAPES = {
    "lca16": Codes(16, (32, 32, 3), [(128, 8, 2)]),
    "lca256": Codes(256, (32, 32, 3), [(128, 8, 2)]),
    "many_features": Codes(64, (32, 32, 3), [(512, 8, 2)]),
    "large_patches": Codes(32, (128, 128, 3), [(256, 16, 4)]),
    "stride_1": Codes(32, (32, 32, 3), [(100, 11, 1)]),
    "second_layer": Codes(64, (16, 16, 128), [(256, 4, 2)]),
    "odd_features": Codes(64, (48, 48, 1), [(75, 9, 1)]),
    "patches": Codes(256, (16, 16, 3), [(512, 16, 16)]),
    "stereo": Codes(8, (64, 256, 3), [(256, 16, 4)], frames=2),
    "video": Codes(256, (64, 32, 1), [(256, 17, 1)], frames=9, steps=24, tau=1000, thresholds=[0.02]),
    "hierarchy": Codes(8, (128, 128, 3), [(128, 16, 4), (256, 4, 2), (512, 4, 2)]),
}
WITH_PEER = ["lca16", "lca256", "hierarchy"]

# What is added to lca.params, and what changes in it. The controller has the settings of PetaVision's CIFAR tutorial.
PROBES = """
ColumnEnergyProbe "Energy" = { probeOutputFile = "Energy.txt"; };
L2NormProbe "Fit" = { targetLayer = "Error"; exponent = 2; coefficient = 0.5; energyProbe = "Energy"; };
L1NormLCAProbe "Cost" = { targetLayer = "Code"; energyProbe = "Energy"; };
KneeTimeScaleProbe "Scale" = {
    targetName = "Energy"; triggerLayerName = "Image"; baseMax = 0.06; baseMin = 0.05; tauFactor = 0.03;
    growthFactor = 0.025; kneeThresh = 3.4; kneeSlope = 0.01; writeTimeScaleFieldnames = false;
};
"""
LEARNING = 'plasticityFlag = true; dWMax = 0.01; triggerLayerName = "Image"; triggerOffset = {};'
VARIANTS = {
    "probes": (PROBES, "timeConstantTau = 100;", 'timeConstantTau = 100; adaptiveTimeScaleProbe = "Scale";'),
    "learning": ("", "plasticityFlag = false;", LEARNING.format(1)),
    "learning_at_offset_0": ("", "plasticityFlag = false;", LEARNING.format(0)),
}


def time_shape(command: list[str], name: str, alone: bool) -> None:
    codes = SHAPES[name]
    with tempfile.TemporaryDirectory() as folder:
        text = subprocess.check_output([command[0], "bench", codes.write(Path(folder)), "--json", *command[1:]])
    figures = json.loads(text)
    time = figures["microseconds_per_step"]
    shares = [f"{layer['active_share']:.1%}" for layer in figures["layers"] if layer["type"] == "lca"]
    print(f"{name:21} {time:9.1f} µs a step, {codes.flop() / time / 1e6:6.1f} TFLOP/s, active", *shares, flush=True)
    if alone or name not in WITH_PEER:
        return
    import torch_baseline  # noqa: PLC0415 (only the peer needs PyTorch)

    levels = [(*level, threshold) for level, threshold in zip(codes.levels, codes.thresholds, strict=False)]
    peer = torch_baseline.fastest(torch_baseline.compiled_codes, codes.images(), levels, HOLD)
    shares = [f"{share:.1%}" for share in peer.firing_rates]
    ratio = peer.microseconds_per_step / time
    print(f"  PyTorch {peer.microseconds_per_step:21.1f} µs a step, {ratio:6.2f} times as long, active", *shares)


def time_run(command: list[str], params: str, steps: int) -> float:
    """The microseconds a step of a whole run, which writes its files."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "images.npy", np.concatenate([SHAPES["lca16"].images(seed) for seed in range(4)]))
        (Path(folder) / "model.params").write_text(params)
        subprocess.check_output([command[0], "convert", "images.npy", "images.pvp"], cwd=folder)
        options = ["--output", "out", "--steps", str(steps), *command[1:]]
        subprocess.run([command[0], "run", "model.params", *options], cwd=folder, check=True, capture_output=True)
        report = json.loads((Path(folder) / "out" / "run.json").read_text())
    return float(1e6 * report["seconds"] / steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", type=Path, default=ROOT / "build" / "gsyn")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=[*SHAPES, *VARIANTS], default=[*SHAPES, *VARIANTS])
    parser.add_argument("--alone", action="store_true", help="without PyTorch")
    parser.add_argument("--steps", type=int, default=80_000, help="of the runs of lca.params")
    options = parser.parse_args()
    command = [str(options.gsyn.resolve()), "--device", options.device]
    for name in filter(SHAPES.__contains__, options.only):
        time_shape(command, name, options.alone)
    params = (ROOT / "benchmarks" / "workloads" / "lca.params").read_text()
    variants = list(filter(VARIANTS.__contains__, options.only))
    bare = time_run(command, params, options.steps) if variants else 0
    for name in variants:
        more, old, new = VARIANTS[name]
        time = time_run(command, params.replace(old, new) + more, options.steps)
        print(f"{name:21} {time:9.1f} µs a step, {time / bare:6.2f} times the {bare:.1f} of lca.params", flush=True)


if __name__ == "__main__":
    main()
