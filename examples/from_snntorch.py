"""Trains a convolutional spiking network in snnTorch, runs it in gsyn, and compares their spikes and their speed.

It needs the packages snntorch, nir and nirtorch. docs/guides/nir.md explains the steps.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import nir
import numpy as np
import snntorch as snn
import torch
from snntorch import utils
from snntorch.export_nir import export_to_nir
from torch import nn

FASHION = Path(__file__).resolve().parents[1] / "params" / "fashion"
STEPS = 32
TRAINING_IMAGES = 750


def leaky(*shape: int, output: bool = False) -> Any:
    # The export takes a layer's shape from its parameters, so each neuron has its own.
    return snn.Leaky(beta=torch.full(shape, 0.9), threshold=torch.ones(shape), init_hidden=True, output=output)


def make_network() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        leaky(16, 14, 14),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        leaky(32, 7, 7),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 10),
        leaky(10, output=True),
    )


def as_spikes(images: torch.Tensor) -> torch.Tensor:
    """[samples, steps, 1, 28, 28], where a pixel's brightness is its chance to fire."""
    return torch.bernoulli(images[:, None].expand(-1, STEPS, -1, -1, -1))


def spikes_of(network: nn.Module, samples: torch.Tensor) -> torch.Tensor:
    utils.reset(network)
    return torch.stack([network(frame)[0] for frame in samples.unbind(1)], 1)


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    optimiser = torch.optim.Adam(network.parameters(), lr=2e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(50):
            optimiser.zero_grad()
            counts = spikes_of(network, as_spikes(images[batch])).sum(1)
            torch.autograd.backward(nn.functional.cross_entropy(counts / 4, labels[batch]))
            optimiser.step()


def in_snntorch(network: nn.Module, samples: torch.Tensor) -> tuple[torch.Tensor, float]:
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        with torch.no_grad():
            spikes = spikes_of(network, samples).cpu()
        seconds.append(time.perf_counter() - start)
    return spikes, statistics.median(seconds[1:])


def in_gsyn(gsyn: str, network: nn.Module, samples: torch.Tensor, folder: Path) -> tuple[torch.Tensor, float]:
    device = samples.device.type
    nir.write(folder / "net.nir", export_to_nir(network.cpu(), samples[:1, 0].cpu(), ignore_dims=[0]))
    np.save(folder / "input.npy", samples.bool().cpu().numpy())
    model = str(folder / "model.yaml")
    subprocess.check_call(
        [gsyn, "convert", folder / "net.nir", model, "--from", "snntorch", "--input", folder / "input.npy"]
    )
    subprocess.check_call([gsyn, "run", model, "--device", device, "--output", folder / "output"])
    timed = json.loads(subprocess.check_output([gsyn, "bench", model, "--device", device, "--json"]))
    return torch.from_numpy(np.load(folder / "output" / "output.npy")), timed["microseconds_per_step"] * timed[
        "steps"
    ] / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gsyn", default="gsyn", help="the program")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False

    images = torch.from_numpy(np.load(FASHION / "images.npy")).reshape(-1, 1, 28, 28).to(options.device) / 255
    labels = torch.from_numpy(np.load(FASHION / "labels.npy")).long()
    network = make_network().to(options.device)
    train(network, images[:TRAINING_IMAGES], labels[:TRAINING_IMAGES].to(options.device), options.epochs)

    samples = as_spikes(images[TRAINING_IMAGES:])
    results = {"snnTorch": in_snntorch(network, samples)}
    with tempfile.TemporaryDirectory() as folder:
        results["gsyn"] = in_gsyn(options.gsyn, network, samples, Path(folder))

    print(f"\n{len(samples)} unseen images of {STEPS} steps on {options.device}")
    for name, (spikes, seconds) in results.items():
        right = (spikes.sum(1).argmax(1) == labels[TRAINING_IMAGES:]).sum()
        print(f"{name:9} {right} right, {spikes.sum():.0f} output spikes, {1e3 * seconds:.1f} ms")
    same = (results["snnTorch"][0] == results["gsyn"][0]).flatten(1).all(1).sum()
    print(f"{same} images have the same output spikes on every step")


if __name__ == "__main__":
    main()
