"""Records a call of gsyn.ops for PyTorch's autograd, or refuses it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gsyn._calls import tensors_among
from gsyn._derivatives import DERIVATIVES, Backward
from gsyn._streams import run_in_order

# `y` is add_bias's, which it writes. Autograd wants such an input first.
_ARRAYS = ("y", "x", "dy", "weights", "bias", "scale", "shift", "mean", "variance")
_ADVICE = "call it under torch.no_grad() if no gradient is wanted"
_signature = functools.cache(inspect.signature)


def call(function: Callable[..., Any], given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    bound = _signature(function).bind(*given, **named)
    bound.apply_defaults()
    arguments = bound.arguments.pop("common") | bound.arguments
    tensors = tensors_among(*arguments.values())
    if any(dual.tangent is not None for dual in map(torch.autograd.forward_ad.unpack_dual, tensors)):
        raise RuntimeError(f"{function.__name__} has no forward-mode derivative; use backward")
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return _run(function, arguments)

    names = [name for name in _ARRAYS if arguments.get(name) is not None]
    _check_recordable(function.__name__, arguments, first=arguments[names[0]])
    arrays = [_as_tensor(arguments.pop(name)) for name in names]
    # A maximum's gradient needs the winners, whether the caller does or not.
    hides_winners = function.__name__ == "pool" and arguments["mode"] == "max" and not arguments["return_winners"]
    if hides_winners:
        arguments["return_winners"] = True
    result = _Operation.apply(*arrays, (function, names, arguments))  # type: ignore[no-untyped-call, unused-ignore]
    return result[0] if hides_winners else result


def _run(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    result = run_in_order(function, arguments)
    # So autograd notices if a backward pass still needs the old values.
    for tensor in tensors_among(*map(arguments.get, ("out", "running", "y"))):
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
    return result


def _check_recordable(name: str, arguments: dict[str, Any], first: Any) -> None:
    if arguments.get("out") is not None:
        raise RuntimeError(f"{name}: `out` has no derivative, and an argument requires gradients; {_ADVICE}")
    if any(tensor.requires_grad for tensor in tensors_among(arguments.get("running"))):
        raise RuntimeError(f"{name}: `running` has no derivative, and requires gradients; {_ADVICE}")
    if not isinstance(first, torch.Tensor):
        raise RuntimeError(
            f"{name}: an argument requires gradients, which a result of type {type(first).__name__} cannot carry; "
            f"make the first input a tensor, or {_ADVICE}"
        )
    # PyTorch would refuse this too, but only once it has been overwritten.
    if "y" in arguments and any(y is not None and y.is_leaf and y.requires_grad for y in (first, first._base)):
        raise RuntimeError(f"{name}: `y` is written in place, and is a leaf that requires gradients; {_ADVICE}")


def _as_tensor(array: Any) -> Any:
    if isinstance(array, torch.Tensor) or not hasattr(array, "__dlpack__"):
        return array
    # PyTorch takes no array that is read-only or runs backwards.
    return torch.utils.dlpack.from_dlpack(array.copy() if isinstance(array, np.ndarray) else array)


class _Operation(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        *tensors, (function, names, options) = inputs
        arrays = dict(zip(names, tensors, strict=True))
        result = _run(function, options | arrays)
        if "y" in arrays:
            ctx.mark_dirty(result)
        derivative = DERIVATIVES.get(function.__name__)
        saved = {name: arrays[name] for name in derivative.saves} if derivative else {}
        if options.get("return_winners"):
            saved["winners"] = result[1]
        ctx.save_for_backward(*saved.values())
        ctx.operation, ctx.saved_names, ctx.options = function.__name__, list(saved), options
        ctx.shapes = {name: tensor.shape for name, tensor in arrays.items()}
        return result

    @staticmethod
    def backward(ctx: Any, *arriving: Any) -> Any:
        # With create_graph the `_gradient` operations are recorded in turn, so a second derivative ends up here.
        if ctx.operation not in DERIVATIVES:
            raise RuntimeError(f"{ctx.operation} has no derivative, since gsyn.ops computes no second derivatives")
        saved = dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        wanted = {name for name, needed in zip(ctx.shapes, ctx.needs_input_grad, strict=False) if needed}
        found = DERIVATIVES[ctx.operation].gradients(Backward(arriving[0], saved, ctx.shapes, wanted, ctx.options))
        return *(found[name] if name in wanted else None for name in ctx.shapes), None
