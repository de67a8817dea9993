"""What the functions of gsyn.ops share: contexts, outputs and the common keywords."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, ParamSpec, TypeVar, cast

import numpy as np

import gsyn._core as _core
from gsyn._dlpack import as_input, as_output, is_tensor
from gsyn._process import LOST_GPU, gate, gpu_is_lost

Format = Literal["nhwc", "nchw"]
PerAxis = int | Sequence[int]
Padding = int | Literal["same", "valid"] | Sequence[int | Sequence[int]]
_Choice = TypeVar("_Choice", bound=Enum)
_Tensor = TypeVar("_Tensor")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def choice(kind: type[_Choice], argument: str, name: str) -> _Choice:
    if name not in kind.__members__:
        raise ValueError(f"{argument}: found {name!r}, expected {' or '.join(kind.__members__)}")
    return kind[name]


def per_axis(given: PerAxis) -> list[int]:
    return [int(number) for number in np.atleast_1d(given).astype(np.int64, casting="safe")]


def padding_of(given: Padding) -> _core.Padding:
    if isinstance(given, str):
        if given not in ("same", "valid"):
            raise ValueError(f"padding: found {given!r}, expected same, valid or numbers")
        return _core.Padding([0], [], given == "same")
    sides = [per_axis(given)] if isinstance(given, int | np.integer) else list(map(per_axis, given))
    if any(len(axis) not in (1, 2) for axis in sides):
        raise ValueError(f"padding: found {given!r}, expected a number or (before, after) for each spatial axis")
    return _core.Padding([axis[0] for axis in sides], [axis[-1] for axis in sides], False)


def _readable(array: Any) -> Any:
    """An array that is broadcast or runs backwards is copied."""
    if isinstance(array, np.ndarray):
        return array.copy() if min(array.strides, default=1) <= 0 else array
    return array.contiguous() if hasattr(array, "contiguous") and 0 in array.stride() else array


class Context:
    """One device's cached plans and workspace. On the GPU it belongs to the current device, and to `stream`."""

    def __init__(
        self,
        device: Literal["cpu", "cuda"] = "cpu",
        *,
        stream: int = 0,
        route: str = "auto",
        workspace_limit: int | None = None,
    ) -> None:
        self._device = device
        self._stream = stream
        self._require_device()
        self._core = _core.Context(choice(_core.Device, "device", device), stream)
        self._core.set_route(route)
        if workspace_limit is not None:
            self._core.set_workspace_limit(workspace_limit)
        self._lock = threading.Lock()

    def _require_device(self) -> None:
        if self._device == "cuda" and gpu_is_lost():
            raise RuntimeError(LOST_GPU)

    @property
    def last_route(self) -> str:
        with gate, self._lock:
            return str(self._core.last_route())

    def synchronize(self) -> None:
        self._require_device()
        with gate, self._lock:
            self._core.synchronize()


class _DefaultContexts(threading.local):
    def __init__(self) -> None:
        self.by_place: dict[object, Context] = {}


_defaults = _DefaultContexts()


def stream_context(array: Any, stream: int) -> Context:
    """The thread's own for a stream of the array's GPU, which must be the current one."""
    where = (*array.__dlpack_device__(), stream)
    if where not in _defaults.by_place:
        _defaults.by_place[where] = Context("cuda", stream=stream)
    return _defaults.by_place[where]


def operation(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a call with PyTorch's tensors follow its autograd and its streams."""

    @functools.wraps(function)
    def dispatch(*given: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        if not tensors_among(*given, *named.values()):
            return function(*given, **named)
        from gsyn._autograd import call  # It imports PyTorch.

        return cast(_Result, call(function, given, named))

    return dispatch


def tensors_among(*arguments: Any) -> list[Any]:
    """The running statistics come as a pair."""
    groups = (argument if isinstance(argument, tuple | list) else [argument] for argument in arguments)
    return [item for group in groups for item in group if is_tensor(item)]


@dataclass
class Call:
    """One call of an operation. Its outputs are of the kind of its `first` input, and on the same device."""

    first: Any
    format: Format = "nhwc"
    batched: bool = True
    out: Any = None
    scaling: tuple[float, float] = (1, 0)
    context: Context | None = None

    def __post_init__(self) -> None:
        self._format = choice(_core.Format, "format", self.format)
        if self.out is None and self.scaling[1] != 0:
            raise ValueError("scaling: its second factor is for what `out` holds, and there is no `out`")

    def data(self, array: Any) -> _core.Input:
        return self._tensor(as_input, _readable(array), self._format, self.batched)

    def parameter(self, array: Any) -> _core.Input:
        """Weights, or a value for each feature. Whether the data have a batch makes no difference to these."""
        return self._tensor(as_input, _readable(array), self._format, True)

    def target(self, array: Any, *, is_parameter: bool = False) -> _core.Output:
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise ValueError("found a read-only array, expected one that can be written")
        return self._tensor(as_output, array, self._format, is_parameter or self.batched)

    def new(self, shape: Sequence[int], like: Any = None, integers: bool = False) -> Any:
        like = self.first if like is None else like
        if hasattr(like, "new_empty"):
            return (like.new_empty(0).int() if integers else like).new_empty(tuple(shape))
        if isinstance(like, np.ndarray):
            return np.empty(shape, np.int32 if integers else like.dtype)
        raise TypeError(f"new outputs are NumPy arrays or PyTorch tensors, so give a {type(like).__name__} its `out`")

    def result(self, shape: Sequence[int], *, is_parameter: bool = False, integers: bool = False) -> _core.Output:
        if self.out is None:
            self.out = self.new(shape, integers=integers)
        return self.target(self.out, is_parameter=is_parameter)

    def run(self, native: Callable[..., None], *arguments: object) -> Any:
        where = (*self.first.__dlpack_device__(), 0)
        context = self.context or _defaults.by_place.get(where) or Context(self._device())
        context._require_device()
        with gate, context._lock:
            native(context._core, *arguments, _core.Scaling(*self.scaling))
        # Only now is it known to belong to the array's card.
        if self.context is None:
            _defaults.by_place[where] = context
        return self.out

    def _device(self) -> Literal["cpu", "cuda"]:
        return "cuda" if self.data(self.first).device.name == "cuda" else "cpu"

    def _tensor(self, view: Callable[..., _Tensor], array: Any, *layout: object) -> _Tensor:
        with gate:
            return view(array, self.context._stream if self.context else 0, *layout)
