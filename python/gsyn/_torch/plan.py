"""Shares a tape out between gsyn and PyTorch, and runs it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from gsyn._torch.analysis import Again, Analysis, Fallbacks
from gsyn._torch.axes import Run, as_sequence, from_sequence, joined, runs_in
from gsyn._torch.function import NORM_KEYS, Engines, Variant
from gsyn._torch.graph import Array, Node, View
from gsyn._torch.neurons import Descriptions, make_fresh
from gsyn._torch.shape_rules import REARRANGING
from gsyn._torch.state import restoring
from gsyn._torch.tape import Call, Tape, Value, leaves, mapped
from gsyn._torch.writer import ModelWriter


class Part:
    """Nodes that gsyn computes in one call."""

    def __init__(self, nodes: list[Node], outputs: list[Node]) -> None:
        self.nodes, self.outputs = nodes, outputs
        self._writers: dict[bool, tuple[ModelWriter, list[Array | None]]] = {}
        self._variants: dict[object, Variant] = {}

    def _writer(self, is_inference: bool) -> tuple[ModelWriter, list[Array | None]]:
        if is_inference not in self._writers:
            writer = ModelWriter(self.nodes, self.outputs, is_inference=is_inference, folds=is_inference)
            folded = [entry.folded.arrays.get(key) for entry in writer.entries if entry.folded for key in NORM_KEYS]
            self._writers[is_inference] = writer, [entry.array for entry in writer.entries] + folded
        return self._writers[is_inference]

    def run(self, run: "Replay", engines: Engines) -> Sequence[torch.Tensor]:
        has_gradient = torch.is_grad_enabled()
        writer, listed = self._writer(not has_gradient)
        inputs = [run.layer(node) for node in writer.inputs.values()]
        masks = [node.inputs[1] for node in writer.masks.values()]
        arrays = [array and run.array(array) for array in listed]
        gradients = tuple(has_gradient and x is not None and x.requires_grad for x in inputs + arrays)
        # Under autocast, the user has asked for products of 16 bits.
        is_low = run.device.type == "cuda" and torch.is_autocast_enabled()
        key = (has_gradient, gradients, is_low)
        if key not in self._variants:
            by_step = [
                len(set(mask.inputs[0].values.values())) > 1 or bool(runs_in(mask.inputs[0].keys["axes"], "t"))
                for mask in masks
            ]
            self._variants[key] = Variant(writer, gradients, by_step, "float16" if is_low else "float32")
        return engines.run(self._variants[key], inputs + [run.layer(mask) for mask in masks], arrays)


class Replay:
    """The tensors of one call of a plan."""

    def __init__(self, plan: "Plan", x: torch.Tensor) -> None:
        self.device = x.device
        self.tensors = {plan.tape.input: x}
        self.sequences: dict[Node, torch.Tensor] = {}
        self._plan = plan
        self._size = (plan.analysis.steps, plan.analysis.batch)
        self._frames: dict[Node, Sequence[torch.Tensor]] = {}

    def tensor(self, value: Value) -> torch.Tensor:
        if value.fetch is not None:
            return value.fetch()
        if value not in self.tensors:
            self.tensors[value] = self.viewed(self._plan.analysis.views[value]).to(value.dtype).contiguous()
        return self.tensors[value]

    def make(self, call: Call) -> None:
        """Makes the call again in PyTorch, and keeps its results."""
        self.tensors.update(zip(call.results, call.replay(self.tensor), strict=True))

    def viewed(self, view: View) -> torch.Tensor:
        sequence = self._sequence(view.node)
        if not runs_in(view.axes, "t"):
            # One unbind has one gradient, where each index would have a whole sequence of its own.
            if view.node not in self._frames:
                self._frames[view.node] = sequence.unbind()
            sequence = self._frames[view.node][view.step or 0]
        return from_sequence(sequence, view.axes, view.offset)

    def array(self, array: Array) -> torch.Tensor:
        tensor = self.tensor(array.value)
        if array.axes is not None:
            tensor = as_sequence(tensor, array.axes)
        if tensor.dtype is torch.float32 and tensor.is_contiguous() and tensor.device == self.device:
            return tensor
        return tensor.to(self.device, torch.float32).contiguous()

    def _sequence(self, node: Node) -> torch.Tensor:
        if node not in self.sequences:
            values = [node.values[step] for step in sorted(node.values, key=lambda step: step or 0)]
            frames = [
                as_sequence(self.tensor(x), node.keys["axes"]) for x in (values if len(set(values)) > 1 else values[:1])
            ]
            sequence = (torch.cat(frames) if len(frames) > 1 else frames[0]).to(self.device, torch.float32)
            self.sequences[node] = sequence.expand(*self._size, -1)
        return self.sequences[node]

    def layer(self, node: Node) -> torch.Tensor:
        """[steps, batch, …shape]"""
        if node.kind != "input":
            return self.sequences[node].view(*self._size, *node.shape)
        leading = [joined([Run("t", self._size[0])]), joined([Run("b", self._size[1])])]
        # Each of the layer's axes is asked for by itself, so that PyTorch need not copy.
        runs = [(run,) for run in node.keys["order"]]
        return from_sequence(self._sequence(node.inputs[0]), (*leading, *runs), node.keys["offset"]).reshape(
            *self._size, *node.shape
        )


def _upstream(nodes: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    left = list(nodes)
    while left:
        node = left.pop()
        if node not in found and node.kind not in ("input", "source"):
            found.add(node)
            left += node.inputs
    return found


class Plan:
    """For one form of input. With `watches`, the activity of all neurons reaches PyTorch."""

    def __init__(self, tape: Tape, roles: str, steps: int, own: Descriptions, *, watches: bool = False) -> None:
        self.tape, self.roles, self._own = tape, roles, own
        self._fallbacks = Fallbacks()
        while True:
            try:
                self.analysis = Analysis(tape, roles, steps, own, self._fallbacks)
                self._find_needs(watches)
                self._order(self._levels())
            except Again:
                continue
            break

    def _node_of(self, value: Value) -> Node | None:
        """The node from which gsyn gives the value, if PyTorch is not to make it."""
        view = self.analysis.views.get(value)
        if view is None or view.node.looks_back or view.node.kind == "zero":
            return None
        node = view.node
        return node if node in self._driving or (node.follows_neurons and self.analysis.is_complete(node)) else None

    def _parents(self, item: Call | Node) -> list[tuple[Call | Node, int]]:
        """What it needs, with 1 where that has to leave gsyn first."""
        parents: list[tuple[Call | Node, int]] = []
        if isinstance(item, Call):
            values = item.values
            parents += [(item.before, 0)] if item.before else []
        else:
            values = [*item.values.values(), *(array.value for array in item.arrays.values())]
            parents += [(node, int(item.kind == "input" and node.kind != "source")) for node in item.inputs]
        return parents + self._makers(values)

    def _makers(self, values: Iterable[Value]) -> list[tuple[Call | Node, int]]:
        makers = ((self._node_of(value), value.call) for value in values)
        return [(node, 1) if node else (call, 0) for node, call in makers if node or call]  # type: ignore[misc]

    def _find_needs(self, watches: bool) -> None:
        neurons = [population.view.node for population in self.analysis.populations.values()]
        self._driving = _upstream(neurons)
        self._results = self._makers(leaves((self.tape.output, self.tape.attributes), Value)) + [
            (node, 1) for node in neurons if watches
        ]
        left = [item for item, _ in self._results]
        # Random numbers are drawn as the net draws them, used or not.
        left += [x for x in self.tape.calls if x.changes_net or (x.is_random and not x.results[0].varies)]
        self._needs: dict[Call | Node, list[tuple[Call | Node, int]]] = {}
        while left:
            if (item := left.pop()) in self._needs:
                continue
            if isinstance(item, Call) and item.function in self.analysis.populations:
                self._fallbacks.left[item.function] = "the net reads a part of its state that gsyn does not have"
                raise Again
            self._needs[item] = self._parents(item)
            left += [parent for parent, _ in self._needs[item]]

    def _levels(self) -> dict[Call | Node, int]:
        """How often the values have to leave gsyn before each item. In a loop through PyTorch, that grows for ever."""
        items = [item for item in (*self.tape.calls, *self.analysis.graph.nodes) if item in self._needs]
        levels = dict.fromkeys(items, 0)
        most = len({parent for parents in self._needs.values() for parent, leaves_gsyn in parents if leaves_gsyn})
        has_grown = True
        while has_grown:
            has_grown = False
            for item in items:
                level = max((levels[parent] + more for parent, more in self._needs[item]), default=0)
                has_grown |= level > levels[item]
                levels[item] = level
            for module, population in self.analysis.populations.items():
                if levels.get(population.view.node, 0) > most and self._is_in_loop(population.view.node):
                    self._fallbacks.left[module] = "it lies in a loop with something that gsyn does not know"
                    raise Again
            if max(levels.values(), default=0) > 4 * most + 4:
                self._fallbacks.left |= dict.fromkeys(
                    self.analysis.populations, "its state lies in a loop through PyTorch"
                )
                raise Again
        return levels

    def _is_in_loop(self, node: Node) -> bool:
        seen: set[tuple[Call | Node, int]] = set()
        left = list(self._needs[node])
        while left:
            item, has_left = entry = left.pop()
            if entry not in seen:
                seen.add(entry)
                left += [(parent, more | has_left) for parent, more in self._needs[item]]
        return (node, 1) in seen

    def _order(self, levels: dict[Call | Node, int]) -> None:
        leaving = {item for item, more in self._results if more}
        for item, parents in self._needs.items():
            # A lag is part of the connections that read it.
            leaving |= {x for x, more in parents if more or (isinstance(item, Node) and levels[x] < levels[item])}
        self.stages: list[Call | Part] = []
        nodes = [x for x in levels if isinstance(x, Node) and x.kind not in ("source", "input")]
        leaving |= {node.inputs[0] for node in leaving if isinstance(node, Node) and node.kind == "lag"}
        for level in range(max(levels.values(), default=0) + 1):
            self.stages += [x for x in levels if isinstance(x, Call) and levels[x] == level]
            own = [x for x in nodes if levels[x] == level or (x.kind in ("zero", "lag") and levels[x] < level)]
            if outputs := [x for x in own if x in leaving and x.kind not in ("zero", "lag")]:
                self.stages.append(Part(own, outputs))
        calls = [stage for stage in self.stages if isinstance(stage, Call)]
        self._modules = {
            each for x in calls if isinstance(x.function, torch.nn.Module) for each in x.function.modules()
        }
        # Batch normalisations count their batches, which is one launch for all.
        counts = [x for x in calls if x.changes_net and x.name == "add" and x.args[1:] == (1,) and x.args[0].fetch]
        self._counters: list[Callable[[], torch.Tensor]] = []
        if len({x.args[0] for x in counts}) == len(counts):
            self._counters = [x.args[0].fetch for x in counts]
            self.stages = [stage for stage in self.stages if stage not in counts]

    @property
    def parts(self) -> list[Part]:
        return [stage for stage in self.stages if isinstance(stage, Part)]

    def in_pytorch(self, stages: Iterable[Call | Part]) -> dict[str, str]:
        """The calls among them that compute on the input, each with the reason where there is one."""
        calls = [x for x in stages if isinstance(x, Call) and any(value.varies for value in x.results)]
        reasons = self.analysis.reasons
        computing = (x for x in calls if x in reasons or x.name not in REARRANGING)
        return {f"{x.path or 'net'}: {x.name}": reasons.get(x, "") for x in computing}

    def is_current(self) -> bool:
        return all(value.fetch and float(value.fetch()) == number for value, number in self.analysis.numbers)

    def replay(self, x: torch.Tensor, engines: Engines) -> Replay:
        run = Replay(self, x)
        with restoring(self._modules):
            for module in self._modules:
                make_fresh(module, self._own)
            for stage in self.stages:
                if isinstance(stage, Call):
                    run.make(stage)
                else:
                    outputs = stage.run(run, engines)
                    run.sequences.update((node, y.flatten(2)) for node, y in zip(stage.outputs, outputs, strict=True))
        if self._counters:
            torch._foreach_add_([fetch() for fetch in self._counters], 1)
        for module, name, value in self.tape.attributes:
            vars(module)[name] = run.tensor(value)
        return run

    def output(self, run: Replay) -> Any:
        return mapped(lambda leaf: run.tensor(leaf) if isinstance(leaf, Value) else leaf, self.tape.output)
