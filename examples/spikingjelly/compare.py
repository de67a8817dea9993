"""Trains a SpikingJelly network on Fashion-MNIST twice: as it is, and with the one line that hands it to gsyn.

python3 examples/spikingjelly/compare.py      needs spikingjelly, and Debian's dataset-fashion-mnist or --data
"""

import argparse
import gzip
import time
from pathlib import Path

import gsyn
import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import Tensor, nn

STEPS = 8


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()

        def cells() -> nn.Module:
            return neuron.LIFNode(surrogate_function=surrogate.ATan(), detach_reset=True)

        def stage(before: int) -> list[nn.Module]:
            convolution = layer.Conv2d(before, channels, 3, padding=1, bias=False)
            return [convolution, layer.BatchNorm2d(channels), cells(), layer.MaxPool2d(2)]

        self.layers = nn.Sequential(
            *stage(1), *stage(channels), layer.Flatten(), layer.Dropout(0.3), layer.Linear(49 * channels, 10)
        )
        functional.set_step_mode(self, "m")

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.repeat(STEPS, 1, 1, 1, 1)).mean(0)


def train(data: list[Tensor], options: argparse.Namespace, with_gsyn: bool) -> float:
    """Returns the accuracy on the test images."""
    images, labels, test_images, test_labels = data
    torch.manual_seed(1)
    net = Classifier(options.channels).to(options.device)
    if with_gsyn:
        net = gsyn.from_torch(net, images[: options.batch])
    optimiser = torch.optim.Adam(net.parameters(), 0.002)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.epochs)
    for _ in range(options.epochs):
        for batch in torch.randperm(len(images), device=images.device).split(options.batch):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(images[batch]), labels[batch]).backward()
            optimiser.step()
            functional.reset_net(net)
        schedule.step()
    net.eval()
    guesses = []
    with torch.no_grad():
        for batch in test_images.split(options.batch):
            guesses.append(net(batch).argmax(1))
            functional.reset_net(net)
    return float((torch.cat(guesses) == test_labels).float().mean())


def load(options: argparse.Namespace) -> list[Tensor]:
    def read(name: str, header: int) -> Tensor:
        contents = bytearray(gzip.decompress((options.data / f"{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(contents, dtype=torch.uint8, offset=header).to(options.device)

    data = []
    for part in ("train", "t10k"):
        data += [read(f"{part}-images-idx3", 16).view(-1, 1, 28, 28) / 255, read(f"{part}-labels-idx1", 8).long()]
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--channels", type=int, default=128)
    parser.add_argument("--batch", type=int, default=200)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    data = load(options)
    for name, with_gsyn in (("SpikingJelly", False), ("with gsyn", True)):
        start = time.perf_counter()
        accuracy = train(data, options, with_gsyn)
        print(f"{name}: {accuracy:.2%} after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
