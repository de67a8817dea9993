"""Each operation's derivative, in terms of the `_gradient` operations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gsyn import ops

Gradients = dict[str, Any]


@dataclass
class Backward:
    """What is known of a call when its gradient arrives. Arrays go by the names of its arguments."""

    dy: Any
    saved: Mapping[str, Any]
    shapes: Mapping[str, Sequence[int]]
    wanted: set[str]
    options: Mapping[str, Any]

    def keywords(self, *names: str) -> dict[str, Any]:
        """The common ones and those named. A gradient is scaled as the result was, and adds to nothing."""
        found = {name: self.options[name] for name in ("format", "batched", "context", *names) if name in self.options}
        return found | {"scaling": (self.scaling[0], 0)}

    @property
    def scaling(self) -> Sequence[float]:
        # Only add_bias has a second factor, which is 1 by default.
        factors: Sequence[float] = self.options.get("scaling", (1, 1))
        return factors


@dataclass
class Derivative:
    gradients: Callable[[Backward], Gradients]
    saves: tuple[str, ...] = ()


def _bias(call: Backward) -> Gradients:
    return {"bias": ops.bias_gradient(call.dy, **call.keywords())} if "bias" in call.wanted else {}


def _add_bias(call: Backward) -> Gradients:
    return _bias(call) | {"y": call.dy if call.scaling[1] == 1 else call.dy * call.scaling[1]}


def _convolution(of_input: Callable[..., Any], of_weights: Callable[..., Any], grouping: str) -> Derivative:
    def gradients(call: Backward) -> Gradients:
        found, keywords = _bias(call), call.keywords("stride", "dilation", "padding", grouping)
        if "x" in call.wanted:
            found["x"] = of_input(call.dy, call.saved["weights"], call.shapes["x"], **keywords)
        if "weights" in call.wanted:
            found["weights"] = of_weights(call.saved["x"], call.dy, call.shapes["weights"], **keywords)
        return found

    return Derivative(gradients, ("x", "weights"))


def _pool(call: Backward) -> Gradients:
    keywords = call.keywords("kernel", "mode", "stride", "dilation", "padding", "ceil_mode", "count_padding")
    return {"x": ops.pool_gradient(call.dy, call.shapes["x"], winners=call.saved.get("winners"), **keywords)}


def _across_features(gradient: Callable[..., Any], *options: str) -> Derivative:
    return Derivative(lambda call: {"x": gradient(call.saved["x"], call.dy, **call.keywords(*options))}, ("x",))


def _normalisation(call: Backward, gradient: Callable[..., Any]) -> Gradients:
    dx, dscale, dshift = gradient(dy=call.dy, **call.saved, **call.keywords("epsilon"))
    if call.scaling[0] != 1:
        dscale, dshift = dscale * call.scaling[0], dshift * call.scaling[0]
    return {"x": dx, "scale": dscale, "shift": dshift}


def _batch_norm(call: Backward) -> Gradients:
    found = _normalisation(call, ops.batch_norm_gradient)
    if call.wanted & {"mean", "variance"}:
        scale, variance = call.saved["scale"], call.saved["variance"] + call.options["epsilon"]
        found["mean"] = -found["shift"] * scale / variance**0.5
        found["variance"] = -found["scale"] * scale / (2 * variance)
    return found


def _change_layout(call: Backward) -> Gradients:
    other = "nhwc" if call.options.get("format") == "nchw" else "nchw"
    return {"x": ops.change_layout(call.dy, **call.keywords() | {"format": other})}


DERIVATIVES = {
    "add_bias": Derivative(_add_bias),
    "batch_norm": Derivative(_batch_norm, ("x", "scale", "mean", "variance")),
    "batch_norm_training": Derivative(
        lambda call: _normalisation(call, ops.batch_norm_training_gradient), ("x", "scale")
    ),
    "change_layout": Derivative(_change_layout),
    "conv": _convolution(ops.conv_input_gradient, ops.conv_weight_gradient, "groups"),
    "depthwise_conv": _convolution(ops.depthwise_conv_input_gradient, ops.depthwise_conv_weight_gradient, "multiplier"),
    "lp_pool": _across_features(ops.lp_pool_gradient, "power", "width", "stride"),
    "lrn": _across_features(ops.lrn_gradient, "size", "alpha", "beta", "k"),
    "pool": Derivative(_pool),
}
