"""Writes tests/ops/pytorch_cases.json: small cases of every operation, with PyTorch's float64 results.

python3 scripts/make_op_cases.py
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Tensors = dict[str, Tensor]
Shape = list[int]
GENERATOR = torch.Generator().manual_seed(4)
CASES: list[dict[str, Any]] = []


def draw(shape: Shape, least: int = -32, most: int = 32) -> Tensor:
    """Multiples of 1/16, so that the 16-bit types hold them too."""
    return torch.randint(least, most + 1, shape, generator=GENERATOR).double() / 16


def spikes(shape: Shape) -> Tensor:
    return (draw(shape) > 1).double()


def listed(tensors: Tensors) -> dict[str, object]:
    return {name: {"shape": list(t.shape), "values": t.flatten().tolist()} for name, t in tensors.items()}


def store(
    family: str, options: dict[str, Any], inputs: Tensors, compute: Callable[..., Tensors], batched: bool = True
) -> None:
    """Shapes here always have a batch. An unbatched case has a batch of 1, which is dropped as it is stored."""
    leaves = {name: t.clone().requires_grad_(name not in ("mean", "variance")) for name, t in inputs.items()}
    outputs = compute(**leaves)
    dy = draw(list(outputs["y"].shape))
    torch.autograd.backward(outputs["y"], dy)
    outputs |= {f"d{name}": t.grad for name, t in leaves.items() if t.grad is not None}

    def stored(tensors: Tensors) -> dict[str, object]:
        keeps = {name for name, t in tensors.items() if batched or t.dim() == 1 or name.endswith("weights")}
        return listed({name: t if name in keeps else t[0] for name, t in tensors.items()})

    lists = {name: value if isinstance(value, list) else [float(value)] for name, value in options.items()}
    sides = {"inputs": stored(inputs | {"dy": dy}), "outputs": stored(outputs)}
    CASES.append({"family": family, "options": lists, "batched": batched, **sides})


def along_features(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.dim() - 2))


def padded(x: Tensor, before: Shape, after: Shape) -> Tensor:
    return functional.pad(x, [cells for pair in zip(before[::-1], after[::-1], strict=True) for cells in pair])


def bias(shape: Shape, batched: bool = True) -> None:
    def compute(x: Tensor, bias: Tensor) -> Tensors:
        return {"y": along_features(bias, x).expand(x.shape)}

    store("bias", {}, {"x": draw(shape), "bias": draw([shape[1]])}, compute, batched)


def conv(family: str, shape: Shape, filters: Shape, batched: bool = True, **given: Shape) -> None:
    rank, groups = len(shape) - 2, shape[1] // filters[1]
    window = {"stride": [1] * rank, "dilation": [1] * rank, "before": [0] * rank, "after": [0] * rank} | given
    function = [functional.conv1d, functional.conv2d, functional.conv3d][rank - 1]

    def compute(x: Tensor, weights: Tensor, bias: Tensor) -> Tensors:
        x = padded(x, window["before"], window["after"])
        rest = (window["stride"], "same" if "same" in window else "valid", window["dilation"], groups)
        return {"y": function(x, weights, None, *rest), "y_biased": function(x, weights, bias, *rest)}

    inputs = {"x": draw(shape), "weights": draw(filters), "bias": draw([filters[0]])}
    store(family, window | {"groups": groups, "multiplier": filters[0] // groups}, inputs, compute, batched)


def pool(mode: str, x: Tensor, kernel: Shape, stride: Shape, padding: Shape, dilation: int = 1, **flags: bool) -> None:
    ceil_mode = flags.get("ceil_mode", False)

    def compute(x: Tensor) -> Tensors:
        if mode == "max":
            maximum = functional.max_pool2d if len(kernel) == 2 else functional.max_pool3d
            y, winners = maximum(x, kernel, stride, padding, dilation, ceil_mode=ceil_mode, return_indices=True)
            return {"y": y, "winners": winners}
        average = functional.avg_pool2d if len(kernel) == 2 else functional.avg_pool3d
        divisor = 1 if mode == "sum" else None
        return {"y": average(x, kernel, stride, padding, ceil_mode, flags.get("count_padding", False), divisor)}

    window = {"kernel": kernel, "stride": stride, "dilation": dilation, "before": padding, "after": padding}
    store(f"{mode}_pool", window | flags, {"x": x}, compute)


def lrn(shape: Shape, size: int, alpha: float, beta: float, k: float, batched: bool = True) -> None:
    def compute(x: Tensor) -> Tensors:
        if size % 2 == 1:
            return {"y": functional.local_response_norm(x, size, alpha, beta, k)}
        # PyTorch's even window reaches further down. cuDNN's, and so gsyn's, reaches further up.
        windows = [x[:, max(f - (size - 1) // 2, 0) : f + size // 2 + 1] for f in range(shape[1])]
        squares = torch.stack([window.square().sum(1) for window in windows], 1)
        return {"y": x * (k + alpha / size * squares) ** -beta}

    store("lrn", {"size": size, "alpha": alpha, "beta": beta, "k": k}, {"x": draw(shape)}, compute, batched)


def lp_pool(x: Tensor, power: float, width: int, stride: int, batched: bool = True) -> None:
    def compute(x: Tensor) -> Tensors:
        if bool((x > 0).all()):
            rows = functional.lp_pool1d(x.movedim(1, -1).reshape(-1, 1, x.shape[1]), power, width, stride)
            return {"y": rows.reshape(x.shape[0], *x.shape[2:], -1).movedim(-1, 1)}
        # lp_pool1d takes no absolute values. A window of zeros has the gradient 0.
        sums = x.unfold(1, width, stride).abs().pow(power).sum(-1)
        return {"y": torch.where(sums > 0, torch.where(sums > 0, sums, 1) ** (1 / power), 0)}

    store("lp_pool", {"power": power, "width": width, "stride": stride}, {"x": x}, compute, batched)


def batch_norm(shape: Shape, training: bool, epsilon: float, momentum: float) -> None:
    def compute(x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensors:
        y = functional.batch_norm(x, mean, variance, scale, shift, training, momentum, epsilon)
        return {"y": y, "mean": mean, "variance": variance}

    inputs = {"x": draw(shape)} | {name: draw([shape[1]]) for name in ("scale", "shift", "mean")}
    inputs["variance"] = draw([shape[1]], least=4)
    family = "batch_norm_training" if training else "batch_norm"
    store(family, {"epsilon": epsilon, "momentum": momentum}, inputs, compute)


def make_cases() -> None:
    bias([2, 3, 2, 4])
    bias([1, 4, 2, 2, 3], batched=False)

    conv("conv", [2, 3, 9], [4, 3, 3], stride=[2], before=[2], after=[1])
    conv("conv", [2, 4, 5, 6], [6, 2, 3, 2], stride=[1, 2], dilation=[2, 1], before=[1, 0], after=[2, 1])
    conv("conv", [1, 2, 4, 5], [3, 2, 2, 4], batched=False, same=[1])
    conv("conv", [1, 2, 3, 4, 5], [2, 2, 2, 3, 2], stride=[1, 2, 2], before=[1, 0, 1], after=[0, 1, 1])
    conv("depthwise_conv", [1, 8, 3, 4], [8, 1, 3, 3], same=[1])
    conv("depthwise_conv", [2, 2, 5, 4], [6, 1, 3, 2], stride=[2, 1], before=[1, 1], after=[0, 1])
    conv("depthwise_conv", [1, 2, 3, 3, 4], [4, 1, 2, 2, 2], dilation=[1, 1, 2])

    pool("max", spikes([1, 8, 5, 4]), [3, 3], [2, 2], [1, 1])
    pool("max", draw([2, 2, 6, 5]), [3, 2], [2, 2], [0, 1], ceil_mode=True)
    pool("max", draw([1, 2, 6, 5]), [2, 2], [1, 2], [1, 0], dilation=2)
    pool("max", spikes([1, 2, 4, 3, 5]), [2, 2, 3], [1, 2, 2], [1, 0, 1], ceil_mode=True)
    for count_padding in (False, True):
        pool("average", draw([1, 4, 6, 5]), [3, 3], [2, 2], [1, 1], ceil_mode=True, count_padding=count_padding)
        pool("average", draw([1, 2, 3, 4, 4]), [2, 3, 2], [1, 2, 2], [1, 1, 0], count_padding=count_padding)
    pool("sum", draw([2, 2, 5, 4]), [3, 2], [1, 2], [1, 0])
    pool("sum", draw([1, 2, 3, 4, 5]), [2, 2, 2], [2, 2, 2], [0, 0, 0], ceil_mode=True)

    lrn([2, 8, 2, 2], 5, 0.8, 0.75, 2)
    lrn([1, 7, 2, 2], 4, 1.5, 0.6, 1, batched=False)
    lrn([1, 24, 2], 19, 2, 1.2, 0.5)

    lp_pool(draw([2, 8, 2, 2], least=1), 2, 3, 1)
    lp_pool(draw([1, 7, 2, 1, 2], least=1), 3.5, 2, 2, batched=False)
    lp_pool(draw([3, 9]), 1, 4, 3)
    lp_pool(draw([1, 30]), 2.5, 18, 5, batched=False)
    for power in (1, 2, 3):
        lp_pool(spikes([2, 8, 3]) * draw([2, 8, 3]), power, 2, 1)

    for training in (False, True):
        batch_norm([3, 4, 2, 3], training, 1e-5, 0.1)
        batch_norm([2, 3, 2, 2, 2], training, 1e-2, 0.4)

    store("change_layout", {}, {"x": draw([2, 3, 2, 4])}, lambda x: {"y": x.clone()})


if __name__ == "__main__":
    make_cases()
    lines = ",\n".join(json.dumps(case, separators=(",", ":"), allow_nan=False) for case in CASES)
    (Path(__file__).resolve().parents[1] / "tests" / "ops" / "pytorch_cases.json").write_text(f"[\n{lines}\n]\n")
