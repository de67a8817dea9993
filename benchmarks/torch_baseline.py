"""The workloads in PyTorch, as fast as PyTorch runs them."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F
from torch import Tensor

STEPS = 16  # of one timed call


@dataclass
class Network:
    batch: int
    size: tuple[int, int]
    weights: list[tuple[int, ...]]
    deviations: list[float]
    adaptive: bool = False  # AdEx in place of LIF


@dataclass
class Timing:
    microseconds_per_step: float
    firing_rates: list[float]  # of each LIF or LCA layer


NETWORKS = {
    "spiking": Network(
        16,
        (128, 128),
        [(128, 2, 3, 3), *[(128, 128, 3, 3)] * 4, (512, 2048), (110, 512)],
        [1.2, 0.074, 0.079, 0.072, 0.082, 0.054, 0.22],
    ),
    "odd": Network(
        5, (100, 76), [(48, 2, 5, 5), (96, 48, 5, 5), (200, 25 * 19 * 96), (30, 200)], [0.68, 0.074, 0.011, 0.38]
    ),
}
NETWORKS["adex"] = replace(NETWORKS["spiking"], deviations=[3000, 185, 198, 180, 205, 135, 550], adaptive=True)


def version() -> str:
    return str(torch.__version__)


def lif(v: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
    v = v + (drive - v) * 0.5
    fired = v >= 1
    return torch.where(fired, 0, v), fired.to(drive.dtype)


def adex(v: Tensor, w: Tensor, drive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """That of workloads/adex.yaml, with V counted from its rest and the constants multiplied out."""
    rise = (500 + drive - w - 30 * v + 60 * torch.exp((v - 20.2) * 0.5)) * (1 / 281)
    v, w = v + rise, w + (4 * v - w) * (1 / 144)
    fired = v > 30.2
    return torch.where(fired, 0, v), torch.where(fired, w + 80.5, w), fired.to(drive.dtype)


def replayed_microseconds(run: Callable[[], object], steps: int = STEPS) -> float:
    for _ in range(3):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    times: list[float] = []
    for _ in range(31):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / steps)
    return statistics.median(times)


def with_tuning(tunes: bool, measure: Callable[..., Timing], *arguments: object) -> Timing:
    torch.backends.cudnn.benchmark = tunes
    return measure(*arguments)


def fastest(measure: Callable[..., Timing], *arguments: object) -> Timing:
    """cuDNN's own timing can pick a slower algorithm than its heuristics do, and a process keeps its first choice."""
    timings: list[Timing] = []
    for tunes in [True, False]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            timings.append(pool.submit(with_tuning, tunes, measure, *arguments).result())
    return min(timings, key=lambda timing: timing.microseconds_per_step)


def compiled(name: str, precision: str) -> Timing:
    """Compiled and replayed as a CUDA graph. Each layer takes all the steps at once, as in a multi-step library."""
    net, last = NETWORKS[name], torch.channels_last
    dtype = torch.float16 if precision == "float16" else torch.float32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    torch.compiler.reset()
    torch.manual_seed(0)
    height, width = net.size
    frames = (torch.rand(STEPS * net.batch, height, width, 2, device="cuda") < 0.05).to(dtype).permute(0, 3, 1, 2)
    weights = [torch.randn(shape, device="cuda") * std for shape, std in zip(net.weights, net.deviations, strict=True)]
    convs = [w.to(dtype, memory_format=last) for w in weights if w.dim() == 4]
    denses = [w.to(dtype) for w in weights if w.dim() == 2]
    shapes = [(net.batch, len(w), height >> i, width >> i) for i, w in enumerate(convs)]
    each = range(2 if net.adaptive else 1)
    conv_states = [[torch.zeros(shape, device="cuda").to(dtype, memory_format=last) for _ in each] for shape in shapes]
    dense_states = [[torch.zeros(net.batch, len(w), device="cuda", dtype=dtype) for _ in each] for w in denses]
    neuron: Callable[..., tuple[Tensor, ...]] = adex if net.adaptive else lif

    def neurons(states: list[Tensor], drive: Tensor, pool: bool, rates: list[float] | None) -> Tensor:
        values, fired = states, []
        for step in drive.split(net.batch):
            *values, spikes = neuron(*values, step)
            fired.append(spikes)
        for state, value in zip(states, values, strict=True):
            state.copy_(value)
        if rates is not None:
            rates.append(statistics.mean(spikes.float().mean().item() for spikes in fired))
        return torch.cat([F.max_pool2d(spikes, 2) if pool else spikes for spikes in fired])

    def forward(x: Tensor, rates: list[float] | None = None) -> Tensor:
        for w, v in zip(convs, conv_states, strict=True):
            x = neurons(v, F.conv2d(x, w, padding=w.shape[-1] // 2), True, rates)
        x = x.permute(0, 2, 3, 1).flatten(1)
        for w, v in zip(denses, dense_states, strict=True):
            x = neurons(v, F.linear(x, w), False, rates)
        return x

    with torch.no_grad():
        fast = torch.compile(forward, dynamic=False)
        timing = Timing(replayed_microseconds(lambda: fast(frames)), [])
        forward(frames, timing.firing_rates)
    return timing


def compiled_codes(images: npt.NDArray[np.float32], levels: list[tuple[int, int, int, float]], steps: int) -> Timing:
    """The codes of sparse_coding.py in float32, compiled and replayed as a CUDA graph. The rates are their activity."""
    last = torch.channels_last
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.compiler.reset()
    torch.manual_seed(0)
    below = image = torch.from_numpy(images).to("cuda").permute(0, 3, 1, 2)
    weights, potentials, windows = [], [], []
    for features, kernel, stride, _ in levels:
        w = F.normalize(torch.randn(features, below.shape[1] * kernel**2, device="cuda"))
        weights.append(w.view(features, -1, kernel, kernel).contiguous(memory_format=last))
        windows.append({"stride": stride, "padding": (kernel - stride) // 2})
        below = torch.zeros_like(F.conv2d(below, weights[-1], **windows[-1]), memory_format=last)
        potentials.append(below)

    def forward() -> None:
        codes = [F.relu(v - level[3]) for v, level in zip(potentials, levels, strict=True)]
        shown = [image, *codes]
        errors = [shown[i] - F.conv_transpose2d(a, weights[i], **windows[i]) for i, a in enumerate(codes)]
        for i, v in enumerate(potentials):
            drive = F.conv2d(errors[i], weights[i], **windows[i]) + codes[i] - v
            v.add_((drive - errors[i + 1] if i + 1 < len(errors) else drive) * 0.01)

    with torch.no_grad():
        fast = torch.compile(forward, dynamic=False)
        microseconds = replayed_microseconds(lambda: [fast() for _ in range(STEPS)])
        for v in potentials:
            v.zero_()
        shares = []
        for _ in range(steps):
            fast()
            shares.append([(v > level[3]).float().mean().item() for v, level in zip(potentials, levels, strict=True)])
    return Timing(microseconds, [statistics.mean(own) for own in zip(*shares, strict=True)])


def compiled_recurrent() -> Timing:
    """The `recurrent` workload in float32, as one CUDA graph. Products between layers take all the steps at once."""
    steps, batch = 250, 128
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.manual_seed(0)
    ear = (torch.rand(steps, batch, 700, device="cuda") < 0.05).float()
    shapes = {(1024, 700): 0.14, (1024, 1024): 0.075, (20, 1024): 0.03}
    feeds = [torch.randn(shape, device="cuda") * std for shape, std in shapes.items()]
    loops = [torch.randn(1024, 1024, device="cuda") * 0.015 for _ in range(2)]
    # The read-out is linear, so its last step is one sum over the steps.
    ages = torch.arange(steps, 0, -1, device="cuda")
    response = 2 * (0.9**ages - 0.8**ages)

    @torch.compile(dynamic=False)  # type: ignore[untyped-decorator]
    def step(drive: Tensor, loop: Tensor, spikes: Tensor, current: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        current = current + (drive + F.linear(spikes, loop) - current) * 0.2
        v = v - spikes + (10 * current - v) * 0.1
        return (v > 1).float(), current, v

    def forward(rates: list[float] | None = None) -> Tensor:
        x = ear
        for feed, loop in zip(feeds, loops, strict=False):
            states, fired = [torch.zeros(batch, 1024, device="cuda") for _ in range(3)], []
            for drive in F.linear(x, feed):
                states = step(drive, loop, *states)
                fired.append(states[0])
            x = torch.stack(fired)
            if rates is not None:
                rates.append(x.mean().item())
        return torch.tensordot(response, F.linear(x, feeds[2]), 1)

    with torch.no_grad():
        timing = Timing(replayed_microseconds(forward, steps), [])
        forward(timing.firing_rates)
    return timing


def eager_fashion(folder: Path, threads: int) -> Timing:
    """The shipped classifier on the CPU at batch 250, in the faster of PyTorch's two memory formats."""
    torch.set_num_threads(threads)
    arrays = {path.stem: torch.from_numpy(np.load(path)) for path in folder.glob("*.npy")}
    batches = (arrays["images"].unsqueeze(1) / 255).split(250)

    def forward(image: Tensor, memory_format: object, rates: list[list[float]] | None) -> Tensor:
        conv2 = arrays["conv2"].contiguous(memory_format=memory_format)
        drive = F.conv2d(image, arrays["conv1"], arrays["conv1_bias"], padding=1).contiguous(
            memory_format=memory_format
        )
        v1 = v2 = score = torch.zeros(())
        for _ in range(STEPS):
            v1, spikes1 = lif(v1, drive)
            v2, spikes2 = lif(v2, F.conv2d(F.max_pool2d(spikes1, 2), conv2, arrays["conv2_bias"], padding=1))
            score = score + F.linear(F.max_pool2d(spikes2, 2).flatten(1), arrays["score"], arrays["score_bias"])
            if rates is not None:
                rates.append([spikes1.mean().item(), spikes2.mean().item()])
        return score

    def microseconds(memory_format: object) -> float:
        times = []
        for image in [batches[0], *batches]:
            start = time.perf_counter()
            forward(image, memory_format, None)
            times.append((time.perf_counter() - start) * 1e6 / STEPS)
        return statistics.median(times[1:])

    with torch.inference_mode():
        rates: list[list[float]] = []
        for image in batches:
            forward(image, torch.channels_last, rates)
        fastest = min(map(microseconds, [torch.contiguous_format, torch.channels_last]))
    return Timing(fastest, np.mean(rates, axis=0).tolist())
