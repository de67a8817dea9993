"""Convolution, pooling, normalisation and their gradients, on NumPy arrays, PyTorch tensors or anything with DLPack.

Every function also takes these keywords:

- `format`: "nhwc" or "nchw", for all its arrays. Weights are [out, kernel…, in] or [out, in, kernel…].
- `batched`: whether the data have a batch axis.
- `out`: the array to write, in place of a new one.
- `scaling`: (a, b) writes out = a · result + b · out.
- `context`: a Context, in place of the thread's own for that device and PyTorch's current stream, or the default one.

PyTorch's autograd records them. `out` and the `_gradient` functions have no derivative, and raise where one is needed.
"""

from collections.abc import Sequence
from typing import Any, Literal

import gsyn._core as _core
from gsyn._calls import Call, Context, Padding, PerAxis, choice, operation, padding_of, per_axis

__all__ = [
    "Context", "add_bias", "batch_norm", "batch_norm_gradient", "batch_norm_training", "batch_norm_training_gradient",
    "bias_gradient", "change_layout", "conv", "conv_input_gradient", "conv_weight_gradient", "depthwise_conv",
    "depthwise_conv_input_gradient", "depthwise_conv_weight_gradient", "lp_pool", "lp_pool_gradient", "lrn",
    "lrn_gradient", "pool", "pool_gradient",
]  # fmt: skip

Shape = Sequence[int]
Mode = Literal["max", "average", "sum"]
Ties = Literal["first", "last"]


def _window(stride: PerAxis, dilation: PerAxis, padding: Padding) -> tuple[list[int], list[int], _core.Padding]:
    return per_axis(stride), per_axis(dilation), padding_of(padding)


def _convolve(call: Call, native: Any, shape_of: Any, weights: Any, bias: Any, options: object) -> Any:
    x, taps = call.data(call.first), call.parameter(weights)
    y = call.result(shape_of(x.shape, taps.shape, options).extents, integers=str(weights.dtype).endswith("int8"))
    return call.run(native, x, taps, None if bias is None else call.parameter(bias), y, options)


@operation
def add_bias(y: Any, bias: Any, **common: Any) -> Any:
    """Adds to `y` in place, and returns it."""
    call = Call(y, out=y, **{"scaling": (1, 1), **common})
    return call.run(_core.add_bias, call.parameter(bias), call.target(y))


@operation
def bias_gradient(dy: Any, **common: Any) -> Any:
    call = Call(dy, **common)
    given = call.data(dy)
    return call.run(
        _core.bias_gradient, given, call.result(_core.feature_shape(given.shape).extents, is_parameter=True)
    )


@operation
def conv(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
    **common: Any,
) -> Any:
    """With int8 input and weights, the bias and the result are int32."""
    options = _core.ConvOptions(*_window(stride, dilation, padding), groups)
    return _convolve(Call(x, **common), _core.conv, _core.conv_shape, weights, bias, options)


@operation
def conv_input_gradient(
    dy: Any,
    weights: Any,
    x_shape: Shape,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
    **common: Any,
) -> Any:
    call, options = Call(dy, **common), _core.ConvOptions(*_window(stride, dilation, padding), groups)
    return call.run(_core.conv_input_gradient, call.data(dy), call.parameter(weights), call.result(x_shape), options)


@operation
def conv_weight_gradient(
    x: Any,
    dy: Any,
    weights_shape: Shape,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
    **common: Any,
) -> Any:
    call, options = Call(x, **common), _core.ConvOptions(*_window(stride, dilation, padding), groups)
    result = call.result(weights_shape, is_parameter=True)
    return call.run(_core.conv_weight_gradient, call.data(x), call.data(dy), result, options)


@operation
def depthwise_conv(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    multiplier: int = 1,
    **common: Any,
) -> Any:
    options = _core.DepthwiseOptions(*_window(stride, dilation, padding), multiplier)
    return _convolve(Call(x, **common), _core.depthwise_conv, _core.depthwise_conv_shape, weights, bias, options)


@operation
def depthwise_conv_input_gradient(
    dy: Any,
    weights: Any,
    x_shape: Shape,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    multiplier: int = 1,
    **common: Any,
) -> Any:
    call, options = Call(dy, **common), _core.DepthwiseOptions(*_window(stride, dilation, padding), multiplier)
    result = call.result(x_shape)
    return call.run(_core.depthwise_conv_input_gradient, call.data(dy), call.parameter(weights), result, options)


@operation
def depthwise_conv_weight_gradient(
    x: Any,
    dy: Any,
    weights_shape: Shape,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    multiplier: int = 1,
    **common: Any,
) -> Any:
    call, options = Call(x, **common), _core.DepthwiseOptions(*_window(stride, dilation, padding), multiplier)
    result = call.result(weights_shape, is_parameter=True)
    return call.run(_core.depthwise_conv_weight_gradient, call.data(x), call.data(dy), result, options)


def _pool_options(
    mode: Mode,
    kernel: PerAxis,
    stride: PerAxis | None,
    dilation: PerAxis,
    padding: Padding,
    ceil_mode: bool,
    count_padding: bool,
    ties: Ties = "first",
    propagate_nan: bool = False,
) -> _core.PoolOptions:
    window = _window(kernel if stride is None else stride, dilation, padding)
    kind, tie_rule = choice(_core.PoolMode, "mode", mode), choice(_core.Ties, "ties", ties)
    return _core.PoolOptions(kind, per_axis(kernel), *window, ceil_mode, count_padding, tie_rule, propagate_nan)


@operation
def pool(
    x: Any,
    kernel: PerAxis = 2,
    *,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
    ties: Ties = "first",
    propagate_nan: bool = False,
    return_winners: bool = False,
    **common: Any,
) -> Any:
    """With `return_winners`, a max pooling returns the result and each maximum's cell."""
    call = Call(x, **common)
    options = _pool_options(mode, kernel, stride, dilation, padding, ceil_mode, count_padding, ties, propagate_nan)
    shape = _core.pool_shape(call.data(x).shape, options).extents
    winners = call.new(shape, integers=True) if return_winners else None
    y = call.run(
        _core.pool, call.data(x), call.result(shape), None if winners is None else call.target(winners), options
    )
    return (y, winners) if return_winners else y


@operation
def pool_gradient(
    dy: Any,
    x_shape: Shape,
    kernel: PerAxis = 2,
    *,
    winners: Any = None,
    mode: Mode = "max",
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_padding: bool = False,
    **common: Any,
) -> Any:
    """Max pooling needs its `winners`."""
    call, options = Call(dy, **common), _pool_options(mode, kernel, stride, dilation, padding, ceil_mode, count_padding)
    cells = None if winners is None else call.data(winners)
    return call.run(_core.pool_gradient, call.data(dy), cells, call.result(x_shape), options)


@operation
def lrn(x: Any, *, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 1, **common: Any) -> Any:
    call = Call(x, **common)
    return call.run(_core.lrn, call.data(x), call.result(x.shape), _core.LrnOptions(size, alpha, beta, k))


@operation
def lrn_gradient(
    x: Any, dy: Any, *, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 1, **common: Any
) -> Any:
    call, options = Call(x, **common), _core.LrnOptions(size, alpha, beta, k)
    return call.run(_core.lrn_gradient, call.data(x), call.data(dy), call.result(x.shape), options)


@operation
def lp_pool(x: Any, *, power: float = 2, width: int = 2, stride: int = 1, **common: Any) -> Any:
    call, options = Call(x, **common), _core.LpPoolOptions(power, width, stride)
    given = call.data(x)
    return call.run(_core.lp_pool, given, call.result(_core.lp_pool_shape(given.shape, options).extents), options)


@operation
def lp_pool_gradient(x: Any, dy: Any, *, power: float = 2, width: int = 2, stride: int = 1, **common: Any) -> Any:
    call, options = Call(x, **common), _core.LpPoolOptions(power, width, stride)
    return call.run(_core.lp_pool_gradient, call.data(x), call.data(dy), call.result(x.shape), options)


@operation
def batch_norm(
    x: Any, scale: Any, shift: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, **common: Any
) -> Any:
    """Inference, with the given statistics."""
    call = Call(x, **common)
    inputs = call.data(x), *map(call.parameter, (scale, shift, mean, variance))
    return call.run(_core.batch_norm, *inputs, call.result(x.shape), _core.BatchNormOptions(epsilon, 0))


@operation
def batch_norm_training(
    x: Any,
    scale: Any,
    shift: Any,
    running: tuple[Any, Any] | None = None,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    **common: Any,
) -> Any:
    """Uses the batch's own statistics, and moves the `running` mean and variance towards them in place."""
    call, options = Call(x, **common), _core.BatchNormOptions(epsilon, momentum)
    moved = None if running is None else _core.RunningStatistics(call.target(running[0]), call.target(running[1]))
    inputs = call.data(x), call.parameter(scale), call.parameter(shift)
    return call.run(_core.batch_norm_training, *inputs, moved, call.result(x.shape), options)


def _norm_gradients(call: Call, native: Any, dy: Any, parameters: list[Any], epsilon: float) -> tuple[Any, Any, Any]:
    inputs = call.data(call.first), call.data(dy), *map(call.parameter, parameters)
    dscale, dshift = (call.new(parameters[0].shape, like=parameters[0]) for _ in range(2))
    more = _core.BatchNormGradients(call.target(dscale), call.target(dshift), _core.Scaling(1, 0))
    dx = call.run(native, *inputs, call.result(call.first.shape), more, _core.BatchNormOptions(epsilon, 0))
    return dx, dscale, dshift


@operation
def batch_norm_gradient(
    x: Any, dy: Any, scale: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, **common: Any
) -> tuple[Any, Any, Any]:
    """The gradients of x, the scale and the shift. `out` and `scaling` are for the first."""
    return _norm_gradients(Call(x, **common), _core.batch_norm_gradient, dy, [scale, mean, variance], epsilon)


@operation
def batch_norm_training_gradient(
    x: Any, dy: Any, scale: Any, *, epsilon: float = 1e-5, **common: Any
) -> tuple[Any, Any, Any]:
    """The gradients of x, the scale and the shift. `out` and `scaling` are for the first."""
    return _norm_gradients(Call(x, **common), _core.batch_norm_training_gradient, dy, [scale], epsilon)


@operation
def change_layout(x: Any, **common: Any) -> Any:
    """From `format` to the other one. To leave a halo out, pass a slice."""
    given = Call(x, **common)
    call = Call(x, **{**common, "format": "nchw" if given.format == "nhwc" else "nhwc"})
    source = given.data(x)
    return call.run(_core.change_layout, source, call.result(_core.change_layout_shape(source.shape).extents))
