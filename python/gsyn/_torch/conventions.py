"""The ways in which a net may take a sequence, and which of them it does."""

import collections
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from gsyn._torch.neurons import Descriptions, is_neuron, steps_of
from gsyn._torch.plan import Plan
from gsyn._torch.state import freshly
from gsyn._torch.tape import Tape, Untraceable, leaves, mapped


def _takes_state(net: torch.nn.Module) -> bool:
    """As Norse's modules do, which return the state after their output."""
    return list(inspect.signature(type(net).forward).parameters)[2:3] == ["state"]


def _whole(net: torch.nn.Module, x: torch.Tensor) -> Any:
    return net(x)[0] if _takes_state(net) else net(x)


def _stepwise(dim: int, net: torch.nn.Module, x: torch.Tensor) -> Any:
    outputs, state = [], None
    for frame in x.unbind(dim):
        output, state = net(frame, state) if _takes_state(net) else (net(frame), None)
        outputs.append(output)
    columns = zip(*(leaves(output, torch.Tensor) for output in outputs), strict=True)
    return mapped(lambda leaf: torch.stack(next(columns), dim) if torch.is_tensor(leaf) else leaf, outputs[0])


def _folded(net: torch.nn.Module, x: torch.Tensor) -> Any:
    return mapped(lambda y: y.unflatten(0, x.shape[:2]), net(x.flatten(0, 1)))


def _swapped(inner: Callable[..., Any], net: torch.nn.Module, x: torch.Tensor) -> Any:
    batch_first = (x.shape[1], x.shape[0])
    return mapped(
        lambda y: y.transpose(0, 1) if y.shape[:2] == batch_first else y, inner(net, x.transpose(0, 1).contiguous())
    )


@dataclass(frozen=True)
class Convention:
    call: Callable[[torch.nn.Module, torch.Tensor], Any]
    roles: str
    text: str


def _candidates(kinds: set[str], batch_first: bool) -> list[Convention]:
    roles = "bt" if batch_first else "tb"
    found = [Convention(_whole, roles, "a whole sequence")]
    if "folded" in kinds:
        fold = _folded if batch_first else functools.partial(_swapped, _folded)
        found.append(Convention(fold, roles, "a whole sequence, with its steps folded into the batch"))
    if "second" in kinds and not batch_first:
        found.append(Convention(functools.partial(_swapped, _whole), roles, "a whole sequence, with the batch first"))
    found.append(Convention(_whole, "b", "a batch without steps"))
    if not batch_first and kinds.isdisjoint({"second", "folded"}):
        found.append(Convention(_whole, "bt", "a whole sequence, with the batch first"))
    if kinds == {"one"}:
        found.append(Convention(functools.partial(_stepwise, int(batch_first)), roles, "one step a call"))
    return found


class Tracer:
    def __init__(self, net: torch.nn.Module, own: Descriptions) -> None:
        self.net, self.own = net, own
        self._opaque: set[torch.nn.Module] = set()

    def neurons(self) -> list[torch.nn.Module]:
        return [module for module in self.net.modules() if is_neuron(module, self.own)]

    def tape(self, convention: Convention, x: torch.Tensor) -> Tape:
        """A module that cannot be traced is taken whole, unless it has neurons."""
        while True:
            try:
                with torch.inference_mode(False), freshly(self.net, self.own, x.device):
                    tape = Tape(self.net, {*self.neurons(), *self._opaque})
                    tape.record(functools.partial(convention.call, self.net), x)
            except Untraceable as error:
                module = self.net.get_submodule(error.path)
                if module in self._opaque or any(is_neuron(each, self.own) for each in module.modules()):
                    name = f"{error.path or 'the net itself'} ({type(module).__name__})"
                    raise Untraceable(error.path, f"gsyn cannot trace {name}: {error}") from error
                self._opaque.add(module)
            else:
                return tape

    def steps(self, tape: Tape, roles: str) -> int | None:
        """Those that the first neurons go through, if that suits the input."""
        calls = [x for x in tape.calls if isinstance(x.function, torch.nn.Module) and is_neuron(x.function, self.own)]
        if not calls or not calls[0].values:
            return None
        first, shape = calls[0].function, calls[0].values[0].shape
        counts = collections.Counter(call.function for call in calls)
        batch = tape.input.shape[roles.index("b")]
        sizes = {"one": [counts[first]], "first": shape[:1], "second": shape[1:2], "folded": [shape[0] // batch]}
        steps: int = next(iter(sizes[steps_of(first, self.own)]), 0)
        if "t" in roles:
            return steps if steps == tape.input.shape[roles.index("t")] else None
        return steps or None

    def plan(self, convention: Convention, x: torch.Tensor, *, watches: bool = False) -> Plan:
        tape = self.tape(convention, x)
        steps = self.steps(tape, convention.roles)
        if steps is None and "t" in convention.roles:
            steps = x.shape[convention.roles.index("t")]
        with torch.inference_mode(False):
            return Plan(tape, convention.roles, steps or 1, self.own, watches=watches)

    def choose(self, example: torch.Tensor, batch_first: bool) -> Convention:
        """The one under which most of the net is in gsyn."""
        kinds: set[str] = {steps_of(module, self.own) for module in self.neurons()}
        if not kinds:
            raise ValueError("net has no neurons that gsyn knows; the keyword neurons can describe your own")
        tapes: dict[object, Tape | Exception] = {}
        scores: dict[Convention, tuple[int, int]] = {}
        for convention in _candidates(kinds, batch_first):
            if convention.call not in tapes:
                try:
                    tapes[convention.call] = self.tape(convention, example)
                except (RuntimeError, ValueError, AssertionError, IndexError, TypeError, Untraceable) as error:
                    tapes[convention.call] = error
            tape = tapes[convention.call]
            steps = self.steps(tape, convention.roles) if isinstance(tape, Tape) else None
            if not isinstance(tape, Tape) or steps is None or (steps == 1 and convention.roles == "b"):
                continue
            analysis = Plan(tape, convention.roles, steps, self.own).analysis
            scores[convention] = len(analysis.populations), -len({(x.path, x.name) for x in analysis.reasons})
            if scores[convention] == (len(self.neurons()), 0):
                break
        if scores:
            return max(scores, key=scores.__getitem__)
        errors = [error for error in tapes.values() if isinstance(error, Exception)]
        if refusal := next((error for error in errors if isinstance(error, Untraceable)), None):
            raise ValueError(str(refusal)) from refusal
        message = f"net takes the example of shape {list(example.shape)} neither whole nor one step at a time"
        raise ValueError(message + "; expected [steps, batch, …]") from (errors[-1] if errors else None)
