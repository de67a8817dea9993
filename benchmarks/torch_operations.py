"""The operations of operations.cpp in PyTorch: channels last, deterministic, and without TF32."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

ROTATED_BYTES = 2**29
Call = Callable[[], object]
# PyTorch builds these from several kernels, so its compiler is given a try too.
COMPOSITE = ("lrn", "lp_pool")


def configure() -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    # It has no deterministic backward pass of 3-D pooling, so it warns and takes its usual one.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch._functorch.config.donated_buffer = False
    torch._dynamo.config.recompile_limit = 64


def channels_last(nhwc: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.rand(*nhwc, device="cuda", dtype=dtype).movedim(-1, 1)


def pooled(x: Tensor, name: str) -> Tensor:
    stride = 1 if "stride_1" in name else 2
    if name.startswith("max"):
        return (F.max_pool2d if x.dim() == 4 else F.max_pool3d)(x, 3, stride, 1)
    divisor = 1 if name.startswith("sum") else None
    return (F.avg_pool2d if x.dim() == 4 else F.avg_pool3d)(x, 3, stride, 1, False, False, divisor)


def lrn(x: Tensor) -> Tensor:
    return F.local_response_norm(x.contiguous(), 3)


def lrn_by_formula(x: Tensor) -> Tensor:
    squares = F.pad(x.movedim(1, -1), (1, 1)).square()
    return x * ((squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:]) * (1e-4 / 3) + 1).movedim(-1, 1) ** -0.75


def lp_pool(x: Tensor) -> Tensor:
    return F.lp_pool1d(x.movedim(1, -1).flatten(0, -2), 2, 3, 1)


def lp_pool_by_formula(x: Tensor) -> Tensor:
    squares = x.movedim(1, -1).square()
    return (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:]).sqrt()


def prepare(name: str, nhwc: Sequence[int], dtype: torch.dtype, compiled: bool) -> Call:
    """Makes one set of tensors, and returns the call on them."""
    x, features, axes = channels_last(nhwc, dtype), nhwc[-1], len(nhwc) - 2
    if name == "add_bias":
        bias = torch.rand(features, *[1] * axes, device="cuda", dtype=dtype)
        return lambda: x.add_(bias)
    if name == "bias_gradient":
        return lambda: x.sum([0, *range(2, x.dim())])
    if name == "to_nhwc":
        planar = x.contiguous()
        return lambda: planar.movedim(1, -1).contiguous()
    if name == "to_nchw_from_halo":
        store = channels_last([nhwc[0], *(n + 2 for n in nhwc[1:-1]), features], dtype)
        return lambda: store[(..., *[slice(1, -1)] * axes)].contiguous()
    if name.startswith("to_nchw"):
        return lambda: x.contiguous()

    forward: Callable[[], Tensor]
    wanted = [x]
    if "conv" in name:
        groups = features if name.startswith("depthwise") else 1
        weights = channels_last([features, *[3] * axes, features // groups], dtype)
        wanted = [weights] if "weight" in name else [x]
        forward = lambda: (F.conv2d if axes == 2 else F.conv3d)(x, weights, None, 1, 1, 1, groups)  # noqa: E731
    elif name.startswith("batch_norm"):
        mean, variance, scale, shift = (torch.rand(features, device="cuda") for _ in range(4))
        wanted += [scale, shift]
        forward = lambda: F.batch_norm(x, mean, variance, scale, shift, "training" in name)  # noqa: E731
    elif name.startswith(COMPOSITE):
        eager, formula = (lrn, lrn_by_formula) if name.startswith("lrn") else (lp_pool, lp_pool_by_formula)
        function = torch.compile(formula, dynamic=False) if compiled else eager
        forward = lambda: function(x)  # noqa: E731
    else:
        forward = lambda: pooled(x, name)  # noqa: E731
    if not name.endswith("gradient"):
        return forward
    for tensor in wanted:
        tensor.requires_grad_()
    y = forward()
    dy = torch.rand_like(y)
    return lambda: torch.autograd.grad(y, wanted, dy, retain_graph=True)


def replayed_microseconds(calls: list[Call], stream: torch.cuda.Stream) -> float:
    """The results are kept while a round is recorded, so that the outputs take turns too."""

    def seconds(graph: torch.cuda.CUDAGraph) -> float:
        stream.synchronize()
        start = time.perf_counter()
        graph.replay()
        stream.synchronize()
        return time.perf_counter() - start

    def recorded(rounds: int) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        for _ in range(rounds):
            results = [call() for call in calls]
            results.clear()
        graph.capture_end()
        seconds(graph)
        return graph

    calls[0]()
    rounds = 1 + int(4e-3 / seconds(recorded(1)))
    graph = recorded(rounds)
    return statistics.median(seconds(graph) for _ in range(5)) / (rounds * len(calls)) * 1e6


def microseconds(name: str, nhwc: Sequence[int], type_name: str, with_compiler: bool) -> float:
    dtype, stream = getattr(torch, type_name), torch.cuda.Stream()
    sets = max(4, ROTATED_BYTES // (2 * math.prod(nhwc) * dtype.itemsize))
    with torch.cuda.stream(stream):
        best = min(
            replayed_microseconds([prepare(name, nhwc, dtype, compiled) for _ in range(sets)], stream)
            for compiled in ([False, True] if with_compiler and name.startswith(COMPOSITE) else [False])
        )
    torch.cuda.empty_cache()
    return best
