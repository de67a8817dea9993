"""The ways in which a net may take a sequence, and which of them it does."""

import collections
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from gsyn._torch.analysis import OTHER_TIME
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
        lambda y: y.transpose(0, 1) if y.dim() > 2 and y.shape[:2] == batch_first else y,
        inner(net, x.transpose(0, 1).contiguous()),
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
    if ("first" if batch_first else "second") in kinds:
        found.append(
            Convention(functools.partial(_swapped, _whole), roles, "a whole sequence, in the other order of axes")
        )
    if not batch_first and kinds.isdisjoint({"second", "folded"}):
        found.append(Convention(_whole, "bt", "a whole sequence, with the batch first"))
    if not batch_first:
        found.append(Convention(_whole, "b", "a batch without steps"))
    if kinds == {"one"}:
        found.append(Convention(functools.partial(_stepwise, int(batch_first)), roles, "one step a call"))
    return found


class Tracer:
    def __init__(self, net: torch.nn.Module, own: Descriptions) -> None:
        self.net, self.own = net, own

    def neurons(self) -> list[torch.nn.Module]:
        return [module for module in self.net.modules() if is_neuron(module, self.own)]

    def tape(self, convention: Convention, x: torch.Tensor) -> Tape:
        """A module that cannot be traced is taken whole, unless it has neurons."""
        opaque: set[torch.nn.Module] = set()
        while True:
            try:
                with torch.inference_mode(False), freshly(self.net, self.own, x.device):
                    tape = Tape(self.net, {*self.neurons(), *opaque})
                    tape.record(functools.partial(convention.call, self.net), x)
            except Untraceable as error:
                module = self.net.get_submodule(error.path)
                if module in opaque or any(is_neuron(each, self.own) for each in module.modules()):
                    name = f"{error.path or 'the net itself'} ({type(module).__name__})"
                    raise Untraceable(error.path, f"gsyn cannot trace {name}: {error}") from error
                opaque.add(module)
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

    def kinds(self) -> list[str]:
        return [steps_of(module, self.own) for module in self.neurons()]

    def plan(self, convention: Convention, x: torch.Tensor, *, watches: bool = False) -> Plan:
        try:
            tape = self.tape(convention, x)
        except Untraceable as error:
            raise ValueError(str(error)) from error
        steps = self.steps(tape, convention.roles)
        if steps is None:
            raise ValueError(f"the net took the example as {convention.text}, and does not take {list(x.shape)} so")
        with torch.inference_mode(False):
            return Plan(tape, convention.roles, steps, self.own, watches=watches)

    def choose(self, example: torch.Tensor, batch_first: bool) -> Convention:
        """The one under which most of the net is in gsyn."""
        kinds = set(self.kinds())
        if not kinds:
            raise ValueError("net has no neurons that gsyn knows; the keyword neurons can describe your own")
        tapes: dict[object, Tape | Exception] = {}
        scores: dict[Convention, tuple[bool, int, int]] = {}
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
            plan = Plan(tape, convention.roles, steps, self.own)
            if OTHER_TIME in plan.analysis.reasons.values():
                continue
            # Neurons that take one step and are called once say nothing of a whole sequence.
            is_telling = steps > 1 or convention.call is not _whole or (kinds != {"one"} and convention.roles != "bt")
            scores[convention] = is_telling, len(plan.analysis.populations), -len(plan.in_pytorch(plan.stages))
            if scores[convention] == (True, len(self.neurons()), 0):
                break
        if scores:
            return max(scores, key=scores.__getitem__)
        errors = [error for error in tapes.values() if isinstance(error, Exception)]
        if refusal := next((error for error in errors if isinstance(error, Untraceable)), None):
            raise ValueError(str(refusal)) from refusal
        message = f"net takes the example of shape {list(example.shape)} neither whole nor one step at a time"
        raise ValueError(message + "; expected [steps, batch, …]") from (errors[-1] if errors else None)
