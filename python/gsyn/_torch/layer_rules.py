"""The functions that become connections and stateless layers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from gsyn._torch.axes import Axis, Run, in_rows, joined, reshaped, runs_in, size_of
from gsyn._torch.graph import Array, Node, View
from gsyn._torch.neurons import Unsupported
from gsyn._torch.rules import RULES, Context, result_shape, rule
from gsyn._torch.tape import DROPOUTS, Value


def _per_axis(given: Any, rank: int) -> list[int]:
    numbers = [given] if isinstance(given, int) else list(given)
    return numbers * rank if len(numbers) == 1 else numbers


def _connect(c: Context, pre: Node, shape: Sequence[int], arrays: dict[str, Array] | None = None, **keys: Any) -> Node:
    return c.graph.make("connection", c.call.path, shape, [pre], arrays, **keys)


def mix_features(c: Context, view: View, dim: int, arrays: dict[str, Array]) -> View:
    """A matrix product along one axis."""
    node, features = view.node, arrays["weights"].value.shape[0]
    if not (view.is_whole_layer and view.axes[dim] == joined([*node.feature_axis, *node.cell_axis])):
        view = c.graph.as_layer(view, dim)
    if view.cells_beside(dim):
        return view.onto(_connect(c, view.node, (*view.node.space, features), arrays, type="conv", kernel=1), dim)
    return view.onto(_connect(c, view.node, [features], arrays, type="dense"), dim)


def slide(c: Context, view: View, shape: Sequence[int], arrays: dict[str, Array] | None = None, **keys: Any) -> View:
    """A connection by windows over the last axes, to a layer of this shape."""
    rank = len(shape) - 1
    view = c.graph.as_layer(view, -rank - 1, [size_of(axis) for axis in view.axes[-rank:]])
    if runs_in(view.axes[-rank:], "tb"):
        raise Unsupported("it works along the steps or the batch")
    node = _connect(c, view.node, shape, arrays, **keys)
    return View(node, (*view.axes[: -rank - 1], node.feature_axis, *in_rows(node.space, node.features)), view.step)


def _layer_shape(c: Context, rank: int) -> tuple[int, ...]:
    shape = result_shape(c)
    return (*shape[-rank:], shape[-rank - 1])


@rule("linear")
def _linear(c: Context, x: Value, weight: Value, bias: Value | None = None) -> View:
    if len(weight.shape) != 2 or (bias and bias.shape != weight.shape[:1]):
        raise Unsupported("its weights are no matrix")
    return mix_features(c, c.view(x), -1, c.arrays(weights=weight, bias=bias))


@rule("conv1d", "conv2d", "conv3d")
def _conv(
    c: Context,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> View:
    kernel, arrays = list(weight.shape[2:]), c.arrays(weights=weight, bias=bias)
    rank = len(kernel)
    stride, dilation = _per_axis(stride, rank), _per_axis(dilation, rank)
    if padding == "same":
        totals = [(taps - 1) * gap for taps, gap in zip(kernel, dilation, strict=True)]
        padding = [[total // 2, total - total // 2] for total in totals]
    else:
        padding = _per_axis(0 if padding == "valid" else padding, rank)
    if math.prod(kernel + stride) == groups == 1 and result_shape(c)[-rank:] == x.shape[-rank:]:
        view = c.view(x)
        if view.is_whole_layer and view.axes[-rank - 1] == view.node.feature_axis and view.node.cells > 1:
            return mix_features(c, view, -rank - 1, arrays)
    window = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return slide(c, c.view(x), _layer_shape(c, rank), arrays, type="conv", **window)


@rule("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def _conv_transpose(
    c: Context,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> View:
    rank = len(weight.shape) - 2
    if any(more >= gap for more, gap in zip(_per_axis(output_padding, rank), _per_axis(stride, rank), strict=True)):
        raise Unsupported("its output_padding is as large as its stride")
    sizes = {"stride": stride, "padding": padding, "dilation": dilation, "kernel": weight.shape[2:]}
    window = {key: _per_axis(given, rank) for key, given in sizes.items()}
    arrays = c.arrays(weights=weight, bias=bias)
    return slide(c, c.view(x), _layer_shape(c, rank), arrays, type="conv_transpose", groups=groups, **window)


@rule("batch_norm")
def _batch_norm(
    c: Context,
    x: Value,
    mean: Value | None,
    variance: Value | None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> View:
    view = c.view(x)
    if training and size_of(runs_in(view.axes, "t")) != c.steps:
        raise Unsupported("in training, gsyn takes the statistics of all steps together")
    view = c.graph.as_layer(view, 1)
    arrays = c.arrays(scale=weight, shift=bias, mean=mean, variance=variance)
    keys = {"type": "batch_norm", "epsilon": eps, "momentum": momentum, "takes_statistics": training}
    return replace(view, node=_connect(c, view.node, view.node.shape, arrays, **keys))


def _pool(c: Context, x: Value, rank: int, given: Sequence[Any], **keys: Any) -> View:
    kernel = _per_axis(given[0], rank)
    stride, before, dilation = (_per_axis(numbers, rank) for numbers in (given[1] or kernel, *given[2:]))
    axes = zip(result_shape(c)[-rank:], x.shape[-rank:], kernel, stride, before, dilation, strict=True)
    # With ceil_mode, the last window may reach further than the padding.
    padding = [[p, max(p, (out - 1) * s + (k - 1) * d + 1 - size - p)] for out, size, k, s, p, d in axes]
    if keys.get("include_border") and any(first != last for first, last in padding):
        raise Unsupported("its last windows count only a part of their padding")
    window: dict[str, Any] = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return slide(c, c.view(x), _layer_shape(c, rank), type="pool", **window, **keys)


def _max_pool(
    rank: int,
    c: Context,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
    **__: Any,
) -> View:
    return _pool(c, x, rank, (kernel_size, stride, padding, dilation), mode="max")


def _average_pool(
    rank: int,
    c: Context,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> View:
    view = c.view(x)
    if rank == 1 and x.shape[-2] == 1 and view.is_whole_layer and view.axes[-1] == view.node.feature_axis:
        # Neighbouring features vote.
        settings = (kernel_size, stride or kernel_size, padding, ceil_mode, count_include_pad)
        votes = c.constant(
            (x.shape[-1], repr(settings)), lambda: torch.avg_pool1d(torch.eye(x.shape[-1]), *settings).T.contiguous()
        )
        return mix_features(c, view, -1, {"weights": Array(votes)})
    window = (kernel_size, stride, padding, 1)
    if divisor_override:
        return _pool(c, x, rank, window, mode="sum", weighting=1 / divisor_override)
    return _pool(c, x, rank, window, mode="average", include_border=count_include_pad and any(_per_axis(padding, rank)))


def _adaptive_pool(mode: str, rank: int, c: Context, x: Value, *_: Any, **__: Any) -> View:
    sizes = list(zip(x.shape[-rank:], result_shape(c)[-rank:], strict=True))
    if all(before == after for before, after in sizes):
        return c.view(x)
    if any(before % after for before, after in sizes):
        raise Unsupported("its windows differ in size")
    return _pool(c, x, rank, ([before // after for before, after in sizes], None, 0, 1), mode=mode)


for _rank in (1, 2, 3):
    RULES[f"max_pool{_rank}d"] = functools.partial(_max_pool, _rank)
    RULES[f"avg_pool{_rank}d"] = functools.partial(_average_pool, _rank)
    RULES[f"adaptive_avg_pool{_rank}d"] = functools.partial(_adaptive_pool, "average", _rank)
    RULES[f"adaptive_max_pool{_rank}d"] = functools.partial(_adaptive_pool, "max", _rank)


@rule("lp_pool2d")
def _sum_pool(c: Context, x: Value, norm_type: float, kernel_size: Any, stride: Any = None, **_: Any) -> View:
    if norm_type != 1 or (
        x.shape[-2:] != tuple(n * k for n, k in zip(result_shape(c)[-2:], _per_axis(kernel_size, 2), strict=True))
    ):
        raise Unsupported("it is no sum of whole windows")
    view = _pool(c, x, 2, (kernel_size, stride, 0, 1), mode="sum")
    # PyTorch passes no gradient through a sum of 0.
    return _function(c, "surrogate(a, a, a != 0)", [view], only_gradient=True)


@rule("mean", "sum")
def _reduce(c: Context, x: Value, dim: Any = None, keepdim: bool = False) -> View:
    view = c.view(x)
    dims = {each % len(x.shape) for each in _per_axis(() if dim is None else dim, 1)}
    node = view.node
    if (
        not view.is_whole_layer
        or not node.space
        or joined(runs_in(view.axes[i] for i in sorted(dims))) != node.cell_axis
        or not dims
    ):
        raise Unsupported("it reduces other axes than the cells")
    mode = "average" if c.call.name == "mean" else "sum"
    pooled = _connect(c, node, (*[1] * len(node.space), node.features), type="pool", mode=mode, kernel=list(node.space))
    kept = tuple(axis for i, axis in enumerate(view.axes) if i not in dims)
    return View(pooled, reshaped(kept, result_shape(c)), view.step)


def _function(c: Context, output: str, views: list[View], **keys: Any) -> View:
    node = c.graph.make(
        "function", c.call.path, views[0].node.shape, [view.node for view in views], output=output, **keys
    )
    return replace(views[0], node=node)


@rule("relu", "sigmoid", "tanh")
def _activation(c: Context, x: Value, inplace: bool = False) -> View:
    output = "where(detach(a > 0), a, 0)" if c.call.name == "relu" else f"{c.call.name}(a)"
    return _function(c, output, [c.graph.as_any_layer(c.view(x))])


def _scaled(c: Context, view: View, factor: float) -> View:
    if factor == 1:
        return view
    view = c.graph.as_any_layer(view)
    return replace(view, node=_connect(c, view.node, view.node.shape, type="identity", weighting=factor))


def _alike(c: Context, *values: Value) -> list[View]:
    """As views of layers of one shape, with the same axes."""
    full = [value for value in values if value.shape == result_shape(c) and value.varies]
    if not full:
        raise Unsupported("it broadcasts both its tensors")
    leader = c.graph.as_any_layer(max(map(c.view, full), key=lambda view: view.is_whole_layer))
    views = []
    for value in values:
        view = c.view(value) if value in full else None
        view = view and c.graph.as_any_layer(view)
        if view is None or (view.axes, view.node.shape) != (leader.axes, leader.node.shape):
            step = c.view(value).step if value.varies else None
            node = c.source_like(replace(leader, step=step), value)
            view = replace(leader, node=node, step=step)
        views.append(view)
    return c.graph.at_one_step(views)


@rule("add", "radd", "iadd", "sub", "isub", "rsub")
def _add(c: Context, x: Any, other: Any, *, alpha: float = 1) -> View:
    factors = {"rsub": (-alpha, 1), "sub": (1, -alpha), "isub": (1, -alpha)}.get(c.call.name, (1, alpha))
    if not isinstance(x, Value):
        x, other, factors = other, x, factors[::-1]
    if not isinstance(other, Value):
        view = _scaled(c, c.view(x), factors[0])
        return _function(c, f"a + {float(other * factors[1])!r}", [c.graph.as_any_layer(view)]) if other else view
    views = [_scaled(c, view, factor) for view, factor in zip(_alike(c, x, other), factors, strict=True)]
    return replace(views[0], node=c.graph.make("sum", c.call.path, views[0].node.shape, [view.node for view in views]))


@rule("mul", "rmul", "imul")
def _multiply(c: Context, x: Any, other: Any) -> View:
    if not isinstance(x, Value) or not x.varies:
        x, other = other, x
    if not isinstance(other, Value):
        return _scaled(c, c.view(x), float(other))
    if other.call is None or other.call.name not in DROPOUTS or other.varies or x.shape != result_shape(c):
        return _function(c, "a * b", _alike(c, x, other))
    if not other.call.kwargs.get("p", 1) < 1:
        raise Unsupported("it drops all")
    view = c.graph.as_any_layer(c.view(x))
    inputs = [view.node, c.source_like(view, other)]
    return replace(
        view, node=c.graph.make("dropout", c.call.path, view.node.shape, inputs, share=other.call.kwargs["p"])
    )


@rule("div", "truediv", "itruediv")
def _divide(c: Context, x: Value, other: Any) -> View:
    if isinstance(other, Value) or other == 0:
        raise Unsupported("it divides by a tensor")
    return _scaled(c, c.view(x), 1 / other)


def _as_factor(view: View) -> tuple[bool, int, list[int], tuple[Axis, ...]]:
    """Whether its last axis is the cells, its heads, its features, and its leading axes in units of a head."""
    node = view.node
    transposed = view.axes[-1] == node.cell_axis
    width = size_of(view.axes[-2 if transposed else -1])
    heads = joined(runs_in(view.axes[:-2], "n"))
    end = view.offset + size_of(heads) * width
    matrix = (node.cell_axis, joined([Run("n", width)]))
    is_matrix = view.axes[-2:] == (matrix[::-1] if transposed else matrix)
    if (
        node.kind == "source"
        or not is_matrix
        or heads != joined([Run("n", size_of(heads), width)])
        or end > node.features
    ):
        raise Unsupported("its matrices are not the cells and the features of layers")
    leading = tuple(
        tuple(run._replace(stride=run.stride // width) if run.role == "n" else run for run in axis)
        for axis in view.axes[:-2]
    )
    return transposed, size_of(heads), [view.offset, end], leading


def _has_features_as_cells(node: Node) -> bool:
    while node.keys.get("type") == "identity":
        node = node.inputs[0]
    return node.keys.get("transpose") == "pre"


@rule("matmul", "bmm")
def _product(c: Context, x: Value, other: Value) -> View:
    first, second = c.view(x), c.view(other)
    if len(x.shape) < 3 or x.shape[:-2] != other.shape[:-2] or first.step != second.step or not other.varies:
        raise Unsupported("it is no product of two layers in one step")
    (turns_first, heads, features, leading), (turns_second, _, others, others_leading) = map(
        _as_factor, (first, second)
    )
    if leading != others_leading or first.node.looks_back or second.node.looks_back:
        raise Unsupported("its factors have different steps or heads")
    rows, columns = result_shape(c)[-2:]
    # The result keeps the cells of a factor that has them, so it may have to be made as its own transpose.
    swaps = turns_second and (turns_first or _has_features_as_cells(first.node))
    if swaps:
        first, second, features, others, rows, columns = second, first, others, features, columns, rows
        turns_first, turns_second = False, not turns_first
    keys: dict[str, Any] = {"transpose": "pre" if turns_first else ("by" if turns_second else "none"), "heads": heads}
    shape = (*([rows] if turns_first else first.node.space), heads * columns)
    node = c.graph.make(
        "connection",
        c.call.path,
        shape,
        [first.node, second.node],
        type="product",
        pre_features=features,
        by_features=others,
        **keys,
    )
    axes = [
        joined(run._replace(stride=run.stride * columns) if run.role == "n" else run for run in axis)
        for axis in leading
    ]
    matrix = [node.cell_axis, joined([Run("n", columns)])]
    return View(node, (*axes, *(matrix[::-1] if swaps else matrix)), first.step)
