"""What PyTorch's functions make of views. A rule raises Unsupported to leave its call in PyTorch."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import torch

from gsyn._torch.graph import Array, Graph, Node, View
from gsyn._torch.tape import Call, Value


class Context(Protocol):
    graph: Graph
    steps: int
    call: Call

    def view(self, value: Any) -> View: ...
    def arrays(self, **values: Value | None) -> dict[str, Array]: ...
    def source_like(self, view: View, value: Value) -> Node: ...
    def constant(self, key: object, make: Callable[[], torch.Tensor]) -> Value: ...


Rule = Callable[..., View | list[View]]
_Rule = TypeVar("_Rule", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def result_shape(c: Context) -> tuple[int, ...]:
    return c.call.results[0].shape
