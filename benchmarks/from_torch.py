"""Times SpikingJelly's own networks as they are, through gsyn.from_torch, and as the saved model under the command.

python3 benchmarks/from_torch.py gesture sew_resnet18 spikformer --sides gsyn command spikingjelly

Each time is of one batch in float32, with the input on the card. Training includes Adam's step.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gsyn
import numpy as np
import torch
from spikingjelly.activation_based import functional, neuron, surrogate
from spikingjelly.activation_based.model import parametric_lif_net, sew_resnet, spikformer
from torch import Tensor, nn

SIDES = ("gsyn", "command", "spikingjelly", "channels_last", "compiled")


def network(name: str, device: str) -> tuple[nn.Module, Tensor]:
    torch.manual_seed(1)
    cells = {"surrogate_function": surrogate.ATan(), "detach_reset": True}
    if name == "gesture":
        net = parametric_lif_net.DVSGestureNet(128, neuron.LIFNode, **cells)
        x = torch.poisson(torch.full((16, 16, 2, 128, 128), 0.1))
    elif name == "sew_resnet18":
        net = sew_resnet.sew_resnet18(spiking_neuron=neuron.IFNode, cnf="ADD", **cells)
        x = torch.randn(4, 32, 3, 224, 224)
    else:
        net, x = spikformer.spikformer_cifar10(), torch.randn(4, 128, 3, 32, 32)
    functional.set_step_mode(net, "m")
    # With the statistics of this input, the layers fire in evaluation as they do in training.
    norms = [module for module in net.to(device).modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    for module in norms:
        module.momentum = 1.0
    with torch.no_grad():
        net(x[:, :8].to(device))
    for module in norms:
        module.momentum = 0.1
    functional.reset_net(net)
    return net, x.to(device)


def milliseconds(call: Callable[[], object], device: str) -> float:
    times = []
    for count in (3, 8, 8, 8):
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.get_device_module(device).synchronize()
        times.append(1000 * (time.perf_counter() - start) / count)
    return statistics.median(times[1:])


def in_pytorch(net: nn.Module, x: Tensor, side: str) -> tuple[float, float]:
    if side in ("channels_last", "compiled"):
        net.to(memory_format=torch.channels_last)
        x = x.movedim(2, -1).contiguous().movedim(-1, 2)
    model = gsyn.from_torch(net, x, verify=False) if side == "gsyn" else net
    model = torch.compile(model) if side == "compiled" else model
    optimiser = torch.optim.Adam(net.parameters(), 1e-5, fused=True)
    labels = torch.zeros(x.shape[1], dtype=torch.long, device=x.device)

    def run() -> Tensor:
        if side != "gsyn":
            functional.reset_net(net)
        return model(x)

    def train() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(run().mean(0), labels).backward()
        optimiser.step()

    model.eval()
    with torch.no_grad():
        inference = milliseconds(run, x.device.type)
    model.train()
    return inference, milliseconds(train, x.device.type)


def by_command(net: nn.Module, x: Tensor, program: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.yaml")
        gsyn.from_torch(net, x, verify=False).save(model)
        np.save(Path(folder, "labels.npy"), np.zeros(x.shape[1], np.int64))
        text = model.read_text()
        output = re.findall(r'"layer": ("\w+")', text)[0]
        loss = f"{{type: cross_entropy, layer: {output}, labels: labels.npy, over: mean}}"
        model.write_text(
            f"{text.partition('probes:')[0]}training: {{loss: {loss}, optimiser: {{type: adam, rate: 1e-5}}}}"
        )

        def bench(*options: str) -> float:
            command = [program, "bench", str(model), "--device", x.device.type, "--steps", str(16 * len(x)), "--json"]
            printed = subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True).stdout
            return float(json.loads(printed)["microseconds_per_step"]) * len(x) / 1000

        return bench(), bench("--train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="+", choices=["gesture", "sew_resnet18", "spikformer"])
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--gsyn", default="gsyn", help="the command")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    for name in options.networks:
        for side in options.sides:
            net, x = network(name, options.device)
            times = by_command(net, x, options.gsyn) if side == "command" else in_pytorch(net, x, side)
            print(f"{name:14}{side:15}inference {times[0]:8.2f} ms   training {times[1]:8.2f} ms", flush=True)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
