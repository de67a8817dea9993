"""Runs an operation on PyTorch's device, in the order of its current stream."""

from collections.abc import Callable
from typing import Any

import torch

from gsyn._calls import stream_context, tensors_among
from gsyn._dlpack import PER_THREAD_STREAM


def _stream_of(handle: int) -> Any:
    if handle <= PER_THREAD_STREAM:  # The legacy stream waits for the per-thread one.
        return torch.cuda.default_stream()
    return torch.cuda.ExternalStream(handle)  # type: ignore[no-untyped-call, unused-ignore]


def run_in_order(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    tensor = next((tensor for tensor in tensors_among(*arguments.values()) if tensor.is_cuda), None)
    if tensor is None:
        return function(**arguments)
    with torch.cuda.device(tensor.device):
        current = torch.cuda.current_stream()
        context = arguments.get("context") or stream_context(tensor, current.cuda_stream)
        result = function(**arguments | {"context": context})
        if context._stream != current.cuda_stream:
            # Autograd reads the result on the current stream, and the allocator hands freed inputs out again there.
            current.wait_stream(_stream_of(context._stream))
    return result
