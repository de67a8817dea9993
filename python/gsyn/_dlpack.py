"""From an array to the view that _core takes, ordered with the CUDA stream that will use it.

Call these within the gate, since __dlpack__ may let go of the GIL.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import gsyn._core as _core

_View = TypeVar("_View")
_DEVICES_WITH_STREAMS = (2, 13)  # CUDA's device memory and its managed memory
_LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


def is_tensor(array: object) -> bool:
    """Whether it is PyTorch's, which it cannot be unless the user has imported that."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


class _OnStream:
    """nanobind passes no stream. A capsule would not do, since a view keeps only its argument alive."""

    def __init__(self, array: Any, stream: int) -> None:
        self._array = array
        self._stream = stream or _LEGACY_STREAM  # DLPack forbids 0.
        self.refusal: Exception | None = None

    def __dlpack__(self, **version: object) -> object:
        try:
            if not is_tensor(self._array):
                return self._array.__dlpack__(stream=self._stream, **version)
            # PyTorch exports only from the current device, and refuses the per-thread stream, which follows the legacy.
            stream = _LEGACY_STREAM if self._stream == PER_THREAD_STREAM else self._stream
            with sys.modules["torch"].cuda.device_of(self._array):
                return self._array.__dlpack__(stream=stream, **version)
        except Exception as error:
            self.refusal = error  # nanobind discards it.
            raise


def _view(kind: Callable[..., _View], array: Any, stream: int, *layout: object) -> _View:
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"found a {type(array).__name__}, expected a NumPy array or another that has DLPack")
    array = array.detach() if hasattr(array, "detach") else array
    # A tensor's __dlpack_device__ is slow, since it asks whether the memory is pinned.
    if not (array.is_cuda if is_tensor(array) else array.__dlpack_device__()[0] in _DEVICES_WITH_STREAMS):
        return kind(array, *layout)
    source = _OnStream(array, stream)
    try:
        return kind(source, *layout)
    except TypeError as error:
        raise error from source.refusal


def as_input(array: Any, stream: int, format: _core.Format = _core.Format.nhwc, batched: bool = True) -> _core.Input:
    """`stream`, a cudaStream_t, waits for the work that the array's library has queued. The view keeps the array."""
    return _view(_core.Input, array, stream, format, batched)


def as_output(array: Any, stream: int, format: _core.Format = _core.Format.nhwc, batched: bool = True) -> _core.Output:
    """The same, for an array that gsyn writes."""
    return _view(_core.Output, array, stream, format, batched)
