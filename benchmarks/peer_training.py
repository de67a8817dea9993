"""Trains the networks of params/fashion with SpikingJelly or snnTorch, for comparison with `gsyn train`.

python3 benchmarks/peer_training.py train --epochs 8 --device cuda      prints each epoch's accuracy and time
python3 benchmarks/peer_training.py train --batches 8 --threads 1       times one iteration
"""

import argparse
import gzip
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BATCH = 100
Neurons = Callable[[Tensor], Tensor]  # from drive to spikes, both [steps, neurons]


def spikingjelly() -> Neurons:
    from spikingjelly.activation_based import functional, surrogate  # noqa: PLC0415

    fire = partial(functional.lif_multi_step, surrogate_function=surrogate.ATan(2.0), detach_reset=True)
    return lambda drive: fire(drive, torch.zeros_like(drive[0]))[0]


def snntorch() -> Neurons:
    from snntorch import Leaky  # noqa: PLC0415

    # Its input does not decay, so the threshold is twice as high.
    cell = Leaky(beta=0.5, threshold=2, reset_mechanism="zero")

    def fire(drive: Tensor) -> Tensor:
        spikes, potential = [], torch.zeros_like(drive[0])
        for step in drive:
            fired, potential = cell(step, potential)
            spikes.append(fired)
        return torch.stack(spikes)

    return fire


class Classifier(nn.Module):  # type: ignore[misc]
    """The first convolution runs once for each image, and all else once on all steps, with the features last."""

    def __init__(self, neurons: Neurons, is_large: bool) -> None:
        super().__init__()
        self.neurons, self.is_large, self.steps = neurons, is_large, 4 if is_large else 16
        widths = [1, 64, 64, 128, 128] if is_large else [1, 32, 64]
        self.convs = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1, bias=not is_large)
            for before, after in zip(widths, widths[1:], strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) if is_large else nn.Identity() for width in widths[1:])
        self.hidden = nn.Linear(49 * 128, 512) if is_large else None
        self.score = nn.Linear(512 if is_large else 49 * 64, 10)
        for name, value in self.named_parameters():
            gain = {"convs.0.weight": 6, "convs.1.weight": 4}.get(name, 1) if not is_large else 1
            value.data *= 0 if "bias" in name else {"norms": 2, "hidden": 3}.get(name.split(".")[0], gain)
        if not is_large:
            self.convs[0].bias.data += 0.5

    def fire(self, drive: Tensor) -> Tensor:
        return self.neurons(drive.reshape(self.steps, -1)).view(drive.shape)

    def drop(self, spikes: Tensor, share: float) -> Tensor:
        if share == 0 or not self.training:
            return spikes
        steps = spikes.unflatten(0, (self.steps, -1))
        return (steps * F.dropout(torch.ones_like(steps[0]), share)).flatten(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        for i, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            drive = norm(conv(x)).permute(0, 2, 3, 1)
            x = self.fire(drive.repeat(self.steps, 1, 1, 1) if i == 0 else drive).permute(0, 3, 1, 2)
            if i % 2 == 1 or not self.is_large:
                x = self.drop(F.max_pool2d(x, 2), (0.1 if i == 1 else 0.3) if self.is_large else 0.3 * i)
        x = x.permute(0, 2, 3, 1).flatten(1)
        if self.hidden is not None:
            x = self.drop(self.fire(self.hidden(x)), 0.3)
        return self.score(x).unflatten(0, (self.steps, -1)).mean(0)


def load(folder: Path, part: str, device: str) -> tuple[Tensor, Tensor]:
    def read(name: str, header: int) -> Tensor:
        data = bytearray(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header).to(device)

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def iterations(network: Classifier, images: Tensor, labels: Tensor, epochs: int) -> Iterator[None]:
    weights = [value for value in network.parameters() if value.dim() > 1]
    others = [value for value in network.parameters() if value.dim() == 1]
    groups = [
        {"params": weights, "weight_decay": 0.1 if network.is_large else 0},
        {"params": others, "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, 0.002 if network.is_large else 0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * len(images) // BATCH)
    for _ in range(epochs):
        for batch in torch.randperm(len(images), device=images.device).split(BATCH):
            optimiser.zero_grad()
            F.cross_entropy(network.train()(images[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
            yield


def main() -> None:
    libraries = {"spikingjelly": spikingjelly, "snntorch": snntorch}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=["train", "train_large"])
    parser.add_argument("--library", choices=libraries, default="spikingjelly")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batches", type=int, help="times so many, and stops")
    options = parser.parse_args()
    start = time.perf_counter()
    torch.manual_seed(1)
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    network = Classifier(libraries[options.library](), options.network == "train_large")
    network.to(options.device, memory_format=torch.channels_last)
    images, labels = load(options.data, "train", options.device)
    tests, answers = load(options.data, "t10k", options.device)
    times = [time.perf_counter()]
    for done, _ in enumerate(iterations(network, images, labels, options.epochs), 1):
        times.append(time.perf_counter())
        if done == options.batches:
            print(f"{1000 * statistics.median(b - a for a, b in zip(times[1:], times[2:], strict=False)):.1f} ms")
            return
        if done * BATCH % len(images) == 0:
            with torch.no_grad():
                guesses = torch.cat([network.eval()(part).argmax(1) for part in tests.split(BATCH)])
            accuracy = (guesses == answers).float().mean().item()
            print(f"epoch {done * BATCH // len(images)}: {accuracy:.2%} after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
