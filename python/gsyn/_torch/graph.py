"""Layers and connections over all steps, and the tensors of a tape as views of them."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gsyn._torch.axes import Axes, Axis, Run, in_rows, joined, runs_in, size_of
from gsyn._torch.neurons import Unsupported
from gsyn._torch.tape import Value

Kind = Literal["source", "input", "zero", "lag", "neuron", "state", "connection", "sum", "function", "dropout"]
_LONGEST_LAG = 32


@dataclass(frozen=True)
class Array:
    """Weights or parameters. With `axes`, they are spread over those, and then put in the order of the neurons."""

    value: Value
    axes: Axes | None = None


@dataclass(eq=False)
class Node:
    """A sequence. A source is made in PyTorch, and an input takes the neurons of another node in a new order."""

    kind: Kind
    name: str
    space: tuple[int, ...]
    features: int
    inputs: tuple["Node", ...] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)
    values: dict[int | None, Value] = field(default_factory=dict)
    """Of a source: one for each step, or one for all."""
    moves: bool = True
    looks_back: bool = False
    follows_neurons: bool = False

    @property
    def cells(self) -> int:
        return math.prod(self.space)

    @property
    def size(self) -> int:
        return self.cells * self.features

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.space, self.features)

    @property
    def feature_axis(self) -> Axis:
        return joined([Run("n", self.features)])

    @property
    def cell_axis(self) -> Axis:
        return joined([Run("n", self.cells, self.features)])


@dataclass(frozen=True)
class View:
    """Without a run of steps among its axes it is one `step`, or else the same on all."""

    node: Node
    axes: Axes
    step: int | None = None
    offset: int = 0

    @property
    def is_whole_layer(self) -> bool:
        runs = runs_in(self.axes, "n")
        return self.node.kind != "source" and size_of(runs) == self.node.size and all(run.stride for run in runs)

    def cells_beside(self, dim: int) -> list[Run]:
        return runs_in((axis for i, axis in enumerate(self.axes) if i != dim % len(self.axes)), "n")

    def onto(self, node: Node, dim: int) -> "View":
        """The same cells of another layer, whose features take the place of the axis `dim`."""

        def moved(run: Run) -> Run:
            return run._replace(stride=run.stride // self.node.features * node.features) if run.role == "n" else run

        axes = [joined(map(moved, axis)) for axis in self.axes]
        axes[dim] = node.feature_axis
        return View(node, tuple(axes), self.step)


class Graph:
    """It makes no node twice, so the steps of a loop in Python fall onto the same nodes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Hashable, Node] = {}

    def keep(self, key: Hashable, node: Node) -> Node:
        if key not in self._known:
            self._known[key] = node
            self.nodes.append(node)
        return self._known[key]

    def zero(self, shape: Sequence[int]) -> Node:
        return self.keep(("zero", *shape), Node("zero", "", tuple(shape[:-1]), shape[-1], moves=False))

    def make(
        self,
        kind: Kind,
        name: str,
        shape: Sequence[int],
        inputs: Iterable[Node],
        arrays: Mapping[str, Array] | None = None,
        **keys: Any,
    ) -> Node:
        arrays = arrays or {}
        inputs = tuple(node for node in inputs if kind != "sum" or node.kind != "zero")
        if kind == "sum" and len(inputs) == 1:
            return inputs[0]
        keeps_zero = kind in ("sum", "input", "connection") and "bias" not in arrays and "epsilon" not in keys
        if keeps_zero and all(node.kind == "zero" or node.keys.get("is_zero") for node in inputs):
            return self.zero(shape)
        node = Node(kind, name, tuple(shape[:-1]), shape[-1], inputs, keys, arrays)
        node.moves = any(each.moves for each in inputs)
        node.looks_back = kind == "lag" or any(each.looks_back for each in inputs)
        node.follows_neurons = kind != "input" and any(each.follows_neurons for each in inputs)
        return self.keep((kind, node.shape, inputs, tuple(arrays.items()), repr(keys)), node)

    def _with_inputs(self, node: Node, inputs: Iterable[Node]) -> Node:
        return self.make(node.kind, node.name, node.shape, inputs, node.arrays, **node.keys)

    def delayed(self, node: Node, lag: int) -> Node:
        """The lag goes to the layers that the node is made of, so that its biases count from the first step on."""
        if lag == 0 or not node.moves:
            return node
        if node.kind in ("connection", "sum", "function"):
            return self._with_inputs(node, (self.delayed(each, lag) for each in node.inputs))
        if node.kind == "lag":
            node, lag = node.inputs[0], lag + node.keys["steps"]
        if not 0 < lag <= _LONGEST_LAG:
            raise Unsupported("it joins steps that are far apart")
        return self.make("lag", node.name, node.shape, [node], steps=lag)

    def at_start(self, node: Node, step: int) -> Node:
        """What it comes to on an early step, before which all is zero."""
        if node.kind == "lag":
            return self.zero(node.shape) if node.keys["steps"] > step else node
        if not node.looks_back:
            return node
        return self._with_inputs(node, (self.at_start(each, step) for each in node.inputs))

    def at_one_step(self, views: Sequence[View]) -> list[View]:
        latest = max((view.step for view in views if view.step is not None), default=None)
        if latest is None:
            return list(views)
        if any(runs_in(view.axes, "t") for view in views):
            raise Unsupported("it joins one step with all")
        lags = [0 if view.step is None else latest - view.step for view in views]
        return [replace(v, node=self.delayed(v.node, lag), step=latest) for v, lag in zip(views, lags, strict=True)]

    def as_layer(self, view: View, dim: int, space: Sequence[int] | None = None) -> View:
        """A view of a layer whose features are the axis `dim`. With `space`, its cells are in order."""
        node, features, cells = view.node, view.axes[dim], view.cells_beside(dim)
        if any(run.role != "n" for run in features) or (space and math.prod(space) != size_of(cells)):
            raise Unsupported("it works along the steps or the batch")
        count = size_of(features)
        has_cells = (
            node.kind != "source" and joined(cells) == node.cell_axis and tuple(space or node.space) == node.space
        )
        if view.is_whole_layer and features == node.feature_axis and (space is None or has_cells):
            return view
        if has_cells and features == joined([Run("n", count)]) and view.offset + count <= node.features:
            taken = [view.offset, view.offset + count]
            layer = self.make("connection", node.name, (*node.space, count), [node], type="slice", pre_features=taken)
        else:
            sizes = [size_of(runs) for axis in view.axes if axis is not features and (runs := runs_in([axis], "n"))]
            shape = (*(space or (sizes if len(sizes) <= 3 else [math.prod(sizes)])), count)
            order = joined([*cells, *features])
            layer = self.make("input", node.name, shape, [node], order=order, offset=view.offset)
        places = iter(in_rows([run.size for run in cells], count))
        axes = [
            layer.feature_axis
            if i == dim % len(view.axes)
            else joined(next(places)[0] if run.role == "n" else run for run in axis)
            for i, axis in enumerate(view.axes)
        ]
        return View(layer, tuple(axes), view.step)

    def as_any_layer(self, view: View) -> View:
        """For work on each neuron by itself. The features of a new layer are the first of its axes."""
        if view.is_whole_layer:
            return view
        dims = [i for i, axis in enumerate(view.axes) if all(run.role == "n" for run in axis)]
        if not dims:
            raise Unsupported("it has no axis of features")
        leading = max((i for i in range(len(view.axes)) if i not in dims), default=-1)
        return self.as_layer(view, next((i for i in dims if i > leading), dims[0]))
