"""Records the calls that a net makes on one input, so that they can be understood, or made again."""

import collections
import contextlib
import functools
import pickle
import random
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from gsyn._torch.state import tables_of

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d"}
_READING = {"item", "tolist", "numpy", "bool", "int", "float", "index", "array", "dlpack", "equal", "allclose"}
_SHAPING = {"nonzero", "argwhere", "masked_select", "unique", "is_nonzero"}
_OF_SHAPE = {f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn")} | {
    f"new_{kind}" for kind in ("zeros", "ones", "full", "empty")
}
_patching = threading.RLock()


class Untraceable(Exception):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def mapped(change: Callable[[Any], Any], thing: Any) -> Any:
    """Changes each leaf of nested lists, tuples and dicts."""
    if isinstance(thing, dict):
        return {key: mapped(change, item) for key, item in thing.items()}
    if isinstance(thing, list | tuple) and not isinstance(thing, torch.Size):
        items = [mapped(change, item) for item in thing]
        return (
            type(thing)(*items) if hasattr(thing, "_fields") else (items if isinstance(thing, list) else tuple(items))
        )
    return change(thing)


def leaves(thing: Any, kind: type) -> list[Any]:
    if isinstance(thing, dict | list | tuple):
        return [leaf for item in (thing.values() if isinstance(thing, dict) else thing) for leaf in leaves(item, kind)]
    return [thing] if isinstance(thing, kind) else []


@dataclass(eq=False)
class Value:
    """A tensor at one moment. It comes from a call, from the net by `fetch`, or else it is the input."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    call: "Call | None" = None
    fetch: Callable[[], torch.Tensor] | None = None
    varies: bool = False
    """Whether it follows from the input."""
    in_net: bool = False
    """Whether it shares its memory with the net."""
    name: str = ""
    """As an attribute of the module that made it, or as a returned field."""

    @property
    def is_zero(self) -> bool:
        return self.call is not None and self.call.name in ("zeros", "zeros_like", "new_zeros")


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    path: str
    has_gradient: bool
    results: list[Value] = field(default_factory=list)
    """The returned tensors, then the arguments that it changed, then the attributes that it set."""
    changed: list[Value] = field(default_factory=list)
    attributes: list[str] = field(default_factory=list)
    changes_net: bool = False
    before: "Call | None" = None
    """The last call of the same module."""

    @functools.cached_property
    def values(self) -> list[Value]:
        return leaves((self.args, self.kwargs), Value)

    @property
    def is_random(self) -> bool:
        return self.name in DROPOUTS or self.name.startswith(("rand", "bernoulli", "normal", "uniform", "poisson"))

    def replay(self, tensor_of: Callable[[Value], torch.Tensor]) -> list[torch.Tensor]:
        copies = {value: tensor_of(value).clone() for value in self.changed}
        args, kwargs = mapped(
            lambda leaf: (copies[leaf] if leaf in copies else tensor_of(leaf)) if isinstance(leaf, Value) else leaf,
            (self.args, self.kwargs),
        )
        with contextlib.nullcontext() if self.has_gradient else torch.no_grad():
            returned = self.function(*args, **kwargs)
        return [
            *leaves(returned, torch.Tensor),
            *copies.values(),
            *(getattr(self.function, x) for x in self.attributes),
        ]


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    if name in ("__get__", "__set__"):
        return f"{name[2:5]}_{function.__self__.__name__}"
    return name.strip("_")


def _other_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


def _is_fixed(value: Value) -> bool:
    return value.call is not None and not value.call.is_random and all(map(_is_fixed, value.call.values))


def _state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {key: item for table in tables_of(module) for key, item in table.items() if isinstance(item, torch.Tensor)}


def _fields_in(thing: Any) -> dict[int, str]:
    named = {id(item): name for name, item in zip(getattr(thing, "_fields", ()), thing or (), strict=False)}
    return functools.reduce(dict.__or__, (_fields_in(item) for item in thing if isinstance(item, tuple)), named)


class Tape(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Each of the `whole` modules is one call. All else is recorded function by function."""

    def __init__(self, net: torch.nn.Module, whole: Collection[torch.nn.Module]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._net = net
        self._whole = whole
        self._owners = {
            id(tensor): (table, key)
            for module in net.modules()
            for table in (vars(module), module._buffers, module._parameters)
            for key, tensor in table.items()
            if torch.is_tensor(tensor)
        }
        self._known = WeakIdKeyDictionary()
        self._last: dict[torch.nn.Module, tuple[Call, dict[str, torch.Tensor]]] = {}
        self._counts: collections.Counter[torch.nn.Module] = collections.Counter()
        self._undoings: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._path = ""
        self._is_paused = False

    def record(self, run: Callable[[torch.Tensor], Any], x: torch.Tensor) -> None:
        """It gives each module a `forward` of its own, which the caller must remove."""
        x = x.detach().clone()
        self.device = x.device
        self.input = self._bind(x, Value(tuple(x.shape), x.dtype, varies=True))
        for path, module in self._net.named_modules():
            if module in self._whole:
                # Its hooks run with each replay instead.
                vars(module).update(_forward_hooks={}, _forward_pre_hooks={})
            elif module._forward_hooks:
                raise Untraceable(path, "it has a forward hook")
            vars(module)["forward"] = functools.partial(self._forward, path, module, module.forward)
        generators = _other_generators()
        try:
            with torch.enable_grad(), self._recording_functions(), self:
                returned = run(x)
            if _other_generators() != generators:
                raise Untraceable("", "it draws random numbers of Python's or NumPy's, which cannot be drawn again")
            self.output = self._with_values(returned)
            if unknown := [
                y for y in leaves(self.output, object) if not isinstance(y, Value | float | int | str | None)
            ]:
                raise Untraceable(
                    "", f"it returns a {type(unknown[0]).__name__}, and gsyn knows tuples, lists and dicts"
                )
            self.attributes = self._set_attributes()
        finally:
            for tensor, values in reversed(self._undoings):
                tensor.data.copy_(values)
            self._last.clear()

    def _set_attributes(self) -> list[tuple[torch.nn.Module, str, Value]]:
        """What modules keep for their caller, such as a firing rate. One that is called again keeps a state."""
        once = [
            x for x, count in self._counts.items() if count == 1 and x not in self._whole and not hasattr(x, "reset")
        ]
        kept = [
            (x, key, item)
            for x in once
            for key, item in vars(x).items()
            if torch.is_tensor(item) and item in self._known
        ]
        return [(x, key, self._known[item][0]) for x, key, item in kept if self._known[item][0].varies]

    def value_of(self, tensor: torch.Tensor, *, may_be_stale: bool = False) -> Value:
        if tensor not in self._known:
            table, key = self._owners.get(id(tensor), ({"": tensor}, ""))
            fetch = functools.partial(table.__getitem__, key)
            return self._bind(tensor, Value(tuple(tensor.shape), tensor.dtype, fetch=fetch, in_net=True))
        value: Value
        value, version = self._known[tensor]
        if version != tensor._version and not value.in_net and not may_be_stale:
            raise Untraceable(self._path, "it reads a tensor that was changed in place through another view")
        return value

    def _bind(self, tensor: torch.Tensor, value: Value) -> Value:
        self._known[tensor] = value, tensor._version
        return value

    def _with_values(self, thing: Any, *, may_be_stale: bool = False) -> Any:
        return mapped(lambda x: self.value_of(x, may_be_stale=may_be_stale) if torch.is_tensor(x) else x, thing)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    # A function mode would see only the inside of a torch.autograd.Function, and so lose its gradient.
    @contextlib.contextmanager
    def _recording_functions(self) -> Iterator[None]:
        base = torch.autograd.function._SingleLevelFunction
        thread = threading.get_ident()

        def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
            inner = super(base, kind).apply
            if self._is_paused or threading.get_ident() != thread:
                return inner(*args, **kwargs)
            with self._paused():
                return self._call(kind.apply, kind.__name__, args, kwargs)[0]

        with _patching:
            base.apply = classmethod(apply)
            try:
                yield
            finally:
                del base.apply

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_paused:
            return function(*args, **kwargs)
        name = _name_of(function)
        is_cast = getattr(function, "__name__", "") in ("bool", "int", "float")
        picks = name == "getitem" and any(x.dtype == torch.bool for x in leaves(args[1], torch.Tensor))
        with self._paused():
            reads = (name in _READING and not is_cast) or name in _SHAPING or picks
            if reads and not all(not x.varies and _is_fixed(x) for x in leaves(self._with_values(args), Value)):
                raise Untraceable(self._path, f"what it does depends on the values of a tensor, through {name}")
            if name in ("set_data", "register_hook"):
                raise Untraceable(self._path, f"it changes a tensor through {name.removeprefix('set_')}")
            if name in _OF_SHAPE:
                return self._call(function, name, (self._template(args[0]), *args[1:]), kwargs)[0]
            if name in DROPOUTS and "training" in kwargs:
                if not kwargs["training"] or kwargs["p"] == 0:
                    return args[0]
                ones = self._call(torch.ones_like, "ones_like", (self._template(args[0]),), {})[0]
                mask = self._call(function, name, (ones,), kwargs | {"inplace": False})[0]
                made_by = self.value_of(args[0]).call
                is_ones = made_by is not None and made_by.name == "ones_like"
                return mask if is_ones else self._call(torch.mul, "mul", (args[0], mask), {})[0]
            return self._call(function, name, args, kwargs)[0]

    def _template(self, like: torch.Tensor) -> Any:
        """It has the form of a tensor, and does not depend on it."""
        form = (tuple(like.shape), torch.empty_like(like, device="meta").stride())
        return self._call(torch.empty_strided, "empty", form, {"dtype": like.dtype, "device": like.device})[0]

    def _call(self, function: Any, name: str, args: Any, kwargs: Any, run: Any = None) -> tuple[Any, Call]:
        given, named = self._with_values((tuple(args), kwargs), may_be_stale=name == "setitem")
        call = Call(function, name, given, named, self._path, torch.is_grad_enabled())
        tensors = dict(zip(call.values, leaves((args, kwargs), torch.Tensor), strict=True))
        versions = {value: tensor._version for value, tensor in tensors.items()}
        own_name = getattr(function, "__name__", "")
        writes = own_name.startswith(("__i", "__setitem")) or (own_name.endswith("_") and not own_name.endswith("__"))
        if writes and call.values and call.values[0].in_net:
            self._undoings.append((tensors[call.values[0]], tensors[call.values[0]].detach().clone()))
            call.changes_net = True
        # Nothing is kept for a gradient, but the net's own switches stay as it set them.
        with contextlib.nullcontext() if name == "set_grad_enabled" else torch.no_grad():
            returned = (run or function)(*args, **kwargs)
        call.changed = [x for x, tensor in tensors.items() if tensor._version != versions[x] and not x.in_net]
        shared = {tensor.untyped_storage().data_ptr() for x, tensor in tensors.items() if x.in_net and tensor.numel()}
        for tensor in [*leaves(returned, torch.Tensor), *(tensors[value] for value in call.changed)]:
            self._add_result(call, tensor, tensor.untyped_storage().data_ptr() in shared)
        if call.results or call.changes_net or run:
            self.calls.append(call)
        return returned, call

    def _add_result(self, call: Call, tensor: torch.Tensor, in_net: bool) -> None:
        varies = isinstance(call.function, torch.nn.Module) or any(value.varies for value in call.values)
        call.results.append(Value(tuple(tensor.shape), tensor.dtype, call, varies=varies, in_net=in_net))
        earlier = self._known.get(tensor, (None,))[0]
        if earlier is None or (earlier.fetch is None and earlier.call is not call):
            self._bind(tensor, call.results[-1])

    def _forward(self, path: str, module: torch.nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_paused:
            return forward(*args, **kwargs)
        outer, self._path = self._path, path
        self._counts[module] += 1
        try:
            if module not in self._whole:
                return forward(*args, **kwargs)
            with self._paused():
                return self._call_whole(module, forward, args, kwargs)
        finally:
            self._path = outer

    def _call_whole(self, module: torch.nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        before, left = self._last.get(module, (None, {}))
        state = _state_of(module)
        if any(state.get(key) is not tensor for key, tensor in left.items()):
            raise Untraceable(self._path, "its state is set from outside between two of its calls")
        returned, call = self._call(module, type(module).__name__, args, kwargs, forward)
        call.before = before
        made = {key: tensor for key, tensor in _state_of(module).items() if state.get(key) is not tensor}
        self._last[module] = call, made
        tensors = leaves(returned, torch.Tensor)
        names = _fields_in(returned) if isinstance(returned, tuple) else {}
        names |= {id(tensor): key for key, tensor in made.items()}
        for value, tensor in zip(call.results, tensors, strict=False):
            value.name = names.get(id(tensor), "")
        for key, tensor in made.items():
            if not any(tensor is other for other in tensors):
                self._add_result(call, tensor, False)
                call.results[-1].name = key
                call.attributes.append(key)
        return returned
