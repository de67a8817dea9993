"""A network of the suite in PyTorch, as a multi-step library runs it: each layer takes a whole sample at once."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.nn.functional as F
from networks import Keys, Network
from torch import Tensor
from torch_baseline import Timing, lif, replayed_microseconds


def integrate_and_fire(v: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
    v = v + drive
    fired = v >= 1
    return torch.where(fired, 0, v), fired.to(drive.dtype)


def integrate(v: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
    v = v + drive
    return v, v


NEURONS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "lif": lif,
    "general_lif": integrate_and_fire,
    "integrator": integrate,
}


class TorchNetwork:
    """The steps are folded into the batch, and channels are last. The drive of a still image is computed once."""

    def __init__(self, net: Network, device: str, dtype: torch.dtype) -> None:
        torch.manual_seed(0)
        self.net = net
        frames = torch.from_numpy(net.arrays["frames"]()[: net.batch]).to(device, dtype)
        self.steps = int(net.layers["frames"].get("hold", frames.shape[1]))
        self.frames = (frames.transpose(0, 1).flatten(0, 1) if frames.dim() == 5 else frames).permute(0, 3, 1, 2)
        self.weights: dict[str, Tensor] = {}
        for name, c in net.connections.items():
            pre, post = net.shape(c["pre"]), net.shape(c["post"])
            if c["type"].startswith("conv"):
                first, last = (post[-1], pre[-1]) if c["type"] == "conv" else (pre[-1], post[-1])
                weights = torch.randn(first, c["kernel"], c["kernel"], last // c.get("groups", 1)).permute(0, 3, 1, 2)
                self.weights[name] = (weights * c["weights"]["std"]).to(device, dtype)
            elif c["type"] == "dense":
                weights = torch.randn(post[-1], *pre).flatten(1)
                self.weights[name] = (weights * c["weights"]["std"]).to(device, dtype)

    def deliver(self, name: str, c: Keys, x: Tensor) -> Tensor:
        if c["type"] == "conv":
            return F.conv2d(x, self.weights[name], None, c["stride"], c["padding"], 1, c.get("groups", 1))
        if c["type"] == "conv_transpose":
            return F.conv_transpose2d(x, self.weights[name], None, c["stride"], c["padding"])
        if c["type"] == "dense":
            return F.linear(x.movedim(1, -1).flatten(1), self.weights[name])
        if c["type"] == "pool":
            return (F.max_pool2d if c["mode"] == "max" else F.avg_pool2d)(x, c["kernel"], c["stride"], c["padding"])
        return x

    def forward(self, frames: Tensor, rates: list[float] | None = None) -> Tensor:
        activity = {"frames": frames}
        for name, layer in list(self.net.layers.items())[1:]:
            incoming = [(key, c) for key, c in self.net.connections.items() if c["post"] == name]
            drive, *more = (self.deliver(key, c, activity[c["pre"]]) for key, c in incoming)
            joins = incoming[0][1]["type"] == "slice"
            activity[name] = drive = torch.cat([drive, *more], 1) if joins else sum(more, drive)
            if layer["type"] == "linear":
                continue
            drives = list(drive.split(self.net.batch))
            v, outputs = torch.zeros_like(drives[0]), []
            for step in range(self.steps):
                v, output = NEURONS[layer["type"]](v, drives[step % len(drives)])
                outputs.append(output)
            activity[name] = torch.cat(outputs)
            if rates is not None and layer["type"] != "integrator":
                rates.append(activity[name].float().mean().item())
        return activity[name]

    def rates(self) -> list[float]:
        rates: list[float] = []
        self.forward(self.frames, rates)
        return rates


def compiled(net: Network, precision: str, tunes: bool, alone: AbstractContextManager[Any], ready: Any) -> Timing:
    """Compiled whole, and replayed as a CUDA graph. Several processes compile at once, and take turns on the card."""
    torch.backends.cudnn.benchmark = tunes
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    with torch.no_grad():
        with alone:
            peer = TorchNetwork(net, "cuda", torch.float16 if precision == "float16" else torch.float32)
            rates = peer.rates()
            torch.cuda.empty_cache()
        ready.wait()
        fast = torch.compile(peer.forward, dynamic=False)
        fast(peer.frames)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        ready.wait()
        with alone:
            return Timing(replayed_microseconds(lambda: fast(peer.frames), peer.steps), rates)


def eager(net: Network, threads: int) -> Timing:
    torch.set_num_threads(threads)
    with torch.inference_mode():
        peer = TorchNetwork(net, "cpu", torch.float32)
        rates, times = peer.rates(), []
        for _ in range(3):
            start = time.perf_counter()
            peer.forward(peer.frames)
            times.append((time.perf_counter() - start) * 1e6 / peer.steps)
    return Timing(statistics.median(times), rates)
