"""Goes through a tape, and finds each tensor as a view of the graph."""

import collections
import contextlib
import inspect
import math
import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

import gsyn._torch.shape_rules  # noqa: F401
from gsyn._torch.axes import Axes, Axis, Run, joined, labelled, runs_in, size_of
from gsyn._torch.graph import Array, Graph, Node, View
from gsyn._torch.layer_rules import mix_features, slide
from gsyn._torch.neurons import Descriptions, Unsupported, describe, is_neuron
from gsyn._torch.rules import RULES
from gsyn._torch.tape import Call, Tape, Value, leaves, mapped
from gsyn.pytorch import Neuron

OTHER_TIME = "its time is not where the input has its steps"
_ACTIVITY_NAMES = ("spk", "z")


@dataclass
class Fallbacks:
    """What earlier attempts have found about the modules of neurons."""

    cut: set[torch.nn.Module] = field(default_factory=set)
    """Their input comes from PyTorch."""
    left: dict[torch.nn.Module, str] = field(default_factory=dict)
    """They stay in PyTorch, for this reason."""


class Again(Exception):
    """The fallbacks have grown."""


@dataclass
class Population:
    """The calls of one module of neurons."""

    description: Neuron
    view: View
    calls: list[Call] = field(default_factory=list)
    drives: list[Node] = field(default_factory=list)
    loop: Node | None = None


class Analysis:
    def __init__(self, tape: Tape, roles: str, steps: int, own: Descriptions, fallbacks: Fallbacks) -> None:
        """`roles` names the leading axes of the input: t for the steps, and b for the batch."""
        self.graph = Graph()
        self.steps = steps
        self.batch = tape.input.shape[roles.index("b")]
        self.views: dict[Value, View] = {}
        self.reasons: dict[Call, str] = {}
        self.populations: dict[torch.nn.Module, Population] = {}
        self.numbers: list[tuple[Value, float]] = []
        """Parameters that are built into the equations, since to bring them to the GPU would make each call wait."""
        self._tape = tape
        self._own = own
        self._fallbacks = fallbacks
        self._runs = {"t": joined([Run("t", steps)]), "b": joined([Run("b", self.batch)])}
        self._same: dict[Value, Value] = {}
        self._firsts: dict[Hashable, Any] = {}
        self._counts: collections.Counter[Hashable] = collections.Counter()
        axes = labelled(tape.input.shape, {i: self._runs[role] for i, role in enumerate(roles)})
        self.views[tape.input] = View(self._source("input", "input", axes, None, tape.input), axes)
        for self.call in tape.calls:
            self._take(self.call)
        for module, population in self.populations.items():
            self._close(module, population)

    def view(self, value: Any) -> View:
        if (
            isinstance(value, Value)
            and value not in self.views
            and not value.varies
            and value.shape[:1] == (self.batch,)
        ):
            axes = labelled(value.shape, {0: self._runs["b"]})
            self.views[value] = View(self._source(value, self.call.path, axes, None, value), axes)
        if value not in self.views:
            raise Unsupported("gsyn cannot tell the steps and the batch among its axes")
        return self.views[value]

    def arrays(self, **values: Value | None) -> dict[str, Array]:
        if any(value.varies or not value.dtype.is_floating_point for value in values.values() if value):
            raise Unsupported("its weights follow from the input")
        return {key: Array(self._same.get(value, value)) for key, value in values.items() if value}

    def constant(self, key: object, make: Callable[[], torch.Tensor]) -> Value:
        if key not in self._firsts:
            self._firsts[key] = self._tape.value_of(make().to(self._tape.device))
        value: Value = self._firsts[key]
        return value

    def source_like(self, view: View, value: Value) -> Node:
        """A layer of the view's shape, with a tensor that PyTorch has made."""
        source = self._source(self._place(view.step), self.call.path, view.axes, view.step, value)
        return self.graph.make("input", source.name, view.node.shape, [source], order=source.feature_axis, offset=0)

    def _place(self, step: int | None) -> Hashable:
        """It is the same for the corresponding call of each step."""
        key = (self.call.path, self.call.name, step)
        self._counts[key] += 1
        return (*key[:2], step is None, self._counts[key])

    def _source(self, key: Hashable, name: str, axes: Axes, step: int | None, value: Value) -> Node:
        is_zero = value.is_zero
        # A tensor that is broadcast over the steps stays the same.
        spread = zip(axes, (1,) * (len(axes) - len(value.shape)) + value.shape, strict=True)
        moves = step is not None or any(runs_in([axis], "t") for axis, size in spread if size > 1)
        if not moves:
            axes = tuple(() if axis == self._runs["t"] else axis for axis in axes)
        node = Node(
            "source", name, (), size_of(runs_in(axes, "n")), keys={"axes": axes, "is_zero": is_zero}, moves=moves
        )
        node = self.graph.keep((key, axes, is_zero), node)
        node.values[step] = self._same.get(value, value)
        return node

    def _take(self, call: Call) -> None:
        if not call.results:
            return
        # What a loop makes of its first zeros must be known as such, to be compared with its later steps.
        if not call.results[0].varies and any(value.is_zero or value.varies for value in call.values[:1]):
            with contextlib.suppress(Unsupported):
                self._take_function(call)
                for value in call.results:
                    value.varies = True
        if not any(value.varies for value in call.results):
            if not call.is_random and not call.changed and call.name != "empty":
                args = mapped(
                    lambda x: id(self._same.get(x, x)) if isinstance(x, Value) else x, (call.args, call.kwargs)
                )
                first = self._firsts.setdefault((call.function, call.has_gradient, repr(args)), call)
                self._same.update(zip(call.results, first.results, strict=True))
            return
        try:
            if isinstance(call.function, torch.nn.Module):
                self._take_module(call, call.function)
            else:
                self._take_function(call)
        except Unsupported as reason:
            self.reasons[call] = str(reason)
            self._label_results(call)

    def _take_function(self, call: Call) -> None:
        if call.name not in RULES:
            raise Unsupported("")
        if not call.has_gradient or not all(x.dtype.is_floating_point and all(x.shape) for x in call.results):
            raise Unsupported("it has no gradient")
        rule = RULES[call.name]
        try:
            inspect.signature(rule).bind(self, *call.args, **call.kwargs)
        except TypeError:
            raise Unsupported("gsyn does not know its arguments") from None
        made = rule(self, *call.args, **call.kwargs)
        views = made if isinstance(made, list) else [made] * (1 + len(call.changed))
        if len(views) != len(call.results):
            raise Unsupported("gsyn does not know all its results")
        self.views.update(zip(call.results, views, strict=True))

    def _label_results(self, call: Call) -> None:
        """A result has its steps and its batch where an argument does, if the sizes agree. No guess changes a value."""
        views = [self.views[value] for value in call.values if value in self.views and value.varies]
        step = max((view.step for view in views if view.step is not None), default=None)
        for value in call.results:
            for view in views:
                given = {i: axis for i, axis in enumerate(view.axes) if runs_in([axis], "tb")}
                fits = all(value.shape[i : i + 1] == (size_of(axis),) for i, axis in given.items())
                if fits and not runs_in(given.values(), "n") and (step is None or not runs_in(view.axes, "t")):
                    axes = labelled(value.shape, given)
                    self.views[value] = View(self._source(self._place(step), call.path, axes, step, value), axes, step)
                    break

    def _fall_back(self, module: torch.nn.Module, reason: str, *, may_cut: bool = False) -> Again:
        if may_cut and module not in self._fallbacks.cut:
            self._fallbacks.cut.add(module)
        else:
            self._fallbacks.left[module] = reason
        return Again()

    def _take_module(self, call: Call, module: torch.nn.Module) -> None:
        if module in self._fallbacks.left or not is_neuron(module, self._own):
            raise Unsupported(self._fallbacks.left.get(module, "it has a forward hook, or cannot be traced"))
        try:
            self._take_neurons(call, module)
        except Unsupported as reason:
            raise self._fall_back(module, str(reason)) from None

    def _leading_axes(self, description: Neuron) -> dict[int, Axis]:
        t, b = self._runs["t"], self._runs["b"]
        return {"one": {0: b}, "first": {0: t, 1: b}, "second": {0: b, 1: t}, "folded": {0: b + t}}[description.steps]

    def _input_of(self, call: Call, module: torch.nn.Module, description: Neuron, step: int | None) -> View:
        x, leading = call.args[0], self._leading_axes(description)
        view = self.views.get(x) if x.varies else None
        if view is not None:
            timed = {i: axis for i, axis in enumerate(view.axes) if runs_in([axis], "t")}
            if timed != {i: axis for i, axis in leading.items() if runs_in([axis], "t")}:
                raise Unsupported(OTHER_TIME)
        if view is not None and module not in self._fallbacks.cut:
            is_early = step is None or view.step is None or view.step <= step
            if is_early and (step is not None or view.step is None or self.steps == 1):
                return view
        if any(x.shape[i : i + 1] != (size_of(axis),) for i, axis in leading.items()):
            raise Unsupported("its steps or its batch are not those of the input")
        axes = labelled(x.shape, leading)
        return View(self._source(module, call.path, axes, step, x), axes, step)

    def _take_neurons(self, call: Call, module: torch.nn.Module) -> None:
        population = self.populations.get(module)
        description = population.description if population else describe(module, self._own)
        step = (len(population.calls) if population else 0) if description.steps == "one" else None
        if not call.has_gradient or not call.args or not isinstance(call.args[0], Value):
            raise Unsupported("it has no gradient, or no plain first argument")
        if population and step in (None, self.steps):
            raise Unsupported("it goes through more steps than the input has")
        if module._forward_hooks or module._forward_pre_hooks:
            raise Unsupported("it has a forward hook")
        if description.steps == "folded" and getattr(module, "batch_size", -1) not in (-1, self.batch):
            raise Unsupported("its batch_size is not that of the input")
        self._check_state(call, description)
        view = self._input_of(call, module, description, step)
        if description.weights is not None:
            view = mix_features(self, view, -1, self.arrays(weights=self._tape.value_of(description.weights)))
        loop = description.recurrent_weights
        if loop is None:
            view = self.graph.as_any_layer(view)
        else:
            view = self.graph.as_layer(
                view, 1 - loop.dim(), call.args[0].shape[2 - loop.dim() :] if loop.dim() > 2 else None
            )
        if population is None:
            population = self.populations[module] = self._new_population(description, view)
        if (view.axes, view.node.shape) != (population.view.axes, population.view.node.shape):
            raise self._fall_back(module, "its input changes its form", may_cut=True)
        lag = 0 if step is None or view.step is None else step - view.step
        population.calls.append(call)
        population.drives.append(self.graph.delayed(view.node, lag))
        self._view_results(call, population, step)

    def _check_state(self, call: Call, description: Neuron) -> None:
        given = leaves((call.args[1:], call.kwargs), Value)
        if call.before is not None:
            if any(value.call is not call.before for value in given) or not (given or description.keeps_state):
                raise Unsupported("it is not given its own state of the step before")
            return
        starts_at_zero = not any(description.definition.get("states", {}).values())
        for value in given:
            if not starts_at_zero or not (value.is_zero or 0 in value.shape):
                raise Unsupported("it is given a state to start from")

    def _new_population(self, description: Neuron, view: View) -> Population:
        definition = dict(description.definition)
        parameters, arrays = dict(definition.get("parameters", {})), {}
        own_axes = tuple(tuple(runs_in([axis], "n")) for axis in view.axes)
        for name, given in parameters.items():
            if not torch.is_tensor(given):
                parameters[name] = float(given) if isinstance(given, numbers.Real) else given
                continue
            parameters[name] = float(given.detach().double().mean())
            if (
                given.numel() == 1
                and given.device.type == "cpu"
                and self._tape.device.type != "cpu"
                and not given.requires_grad
            ):
                self.numbers.append((self._tape.value_of(given), parameters[name]))
                continue
            fits = all(
                size in (1, size_of(axis)) for size, axis in zip(given.shape[::-1], own_axes[::-1], strict=False)
            )
            if not fits or given.dim() > len(own_axes):
                raise Unsupported(f"its {name} differs between the steps or within the batch")
            arrays[name] = Array(self._tape.value_of(given), own_axes if given.numel() > 1 else None)
        parameters = {name: repr(x) if isinstance(x, float) and math.isinf(x) else x for name, x in parameters.items()}
        keys = {"definition": definition | {"parameters": parameters}, "class": self.call.name}
        node = Node(
            "neuron", self.call.path, view.node.space, view.node.features, (), keys, arrays, follows_neurons=True
        )
        population = Population(description, replace(view, node=self.graph.keep(self.call, node), step=None))
        if (weights := description.recurrent_weights) is not None:
            bias = description.recurrent_bias
            loop = self.arrays(
                weights=self._tape.value_of(weights), bias=None if bias is None else self._tape.value_of(bias)
            )
            earlier = replace(view, node=self.graph.delayed(node, 1))
            kernel = list(weights.shape[2:])
            if kernel:
                padding = [taps // 2 for taps in kernel]
                population.loop = slide(
                    self, earlier, node.shape, loop, type="conv", kernel=kernel, padding=padding
                ).node
            else:
                population.loop = mix_features(self, earlier, -1, loop).node
        return population

    def _view_results(self, call: Call, population: Population, step: int | None) -> None:
        view, definition = replace(population.view, step=step), population.description.definition
        self.views[call.results[0]] = view
        for value in call.results[1:]:
            state = value.name.removesuffix("_seq")
            node = view.node
            if state in definition.get("states", {}) and not {"reset", "refractory"} & set(definition):
                read_out = replace(
                    node,
                    kind="state",
                    name=f"{node.name}.{state}",
                    keys={**node.keys, "state": state, "of": node},
                    values={},
                )
                node = self.graph.keep((node, state), read_out)
            elif state not in _ACTIVITY_NAMES:
                continue
            last = [joined(runs_in([axis], "bn")) for axis in view.axes if axis != self._runs["t"] or self.steps == 1]
            if value.shape == call.results[0].shape:
                self.views[value] = replace(view, node=node)
            elif value.shape == tuple(map(size_of, last)):
                self.views[value] = View(node, tuple(last), self.steps - 1)

    def is_complete(self, node: Node) -> bool:
        """Whether PyTorch makes all the steps of the sources that it follows from directly."""
        if node.kind == "source":
            return None in node.values or len(node.values) == self.steps
        return node.kind in ("neuron", "state") or all(map(self.is_complete, node.inputs))

    def _close(self, module: torch.nn.Module, population: Population) -> None:
        node, drive = population.view.node, population.drives[-1]
        if population.description.steps == "one" and len(population.calls) != self.steps:
            raise self._fall_back(module, "it goes through fewer steps than the input has")
        is_steady = all(self.graph.at_start(drive, step) is each for step, each in enumerate(population.drives))
        if not is_steady or not self.is_complete(drive):
            raise self._fall_back(module, "its input is made in different ways on different steps", may_cut=True)
        if population.loop is not None:
            drive = self.graph.make("sum", node.name, node.shape, [drive, population.loop])
        for each in self.graph.nodes:
            if each is node or each.keys.get("of") is node:
                each.inputs = (drive,)
