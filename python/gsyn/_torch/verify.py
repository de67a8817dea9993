"""Compares a plan with the net itself.

One spike that rounding has moved changes all later layers. So each of the net's modules of neurons passes on gsyn's
activity in place of its own, and a difference counts only where slightly more and slightly less input give the same.
"""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from gsyn._torch.axes import as_sequence
from gsyn._torch.conventions import Convention, Tracer
from gsyn._torch.function import Engines
from gsyn._torch.state import freshly
from gsyn._torch.tape import leaves, mapped

_NUDGE = 2e-5
_CLOSE = 1e-4
_CLOSE_GRADIENTS = 1e-2
_CLOSE_AFTER_FLIPS = 5e-2
Activities = dict[torch.nn.Module, list[torch.Tensor]]


@contextlib.contextmanager
def _in_float32() -> Iterator[None]:
    switches = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


def _gradients(outputs: Any, parameters: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Of a sum of the outputs with weights that are the same in each call."""
    generator = torch.Generator().manual_seed(0)
    tensors = [y for y in leaves(outputs, torch.Tensor) if y.is_floating_point()]
    loss = sum((y * torch.randn(y.shape, generator=generator).to(y)).sum() for y in tensors)
    if not parameters or not getattr(loss, "requires_grad", False):
        return [torch.zeros_like(parameter) for parameter in parameters]
    return list(torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True))


def _size(tensor: torch.Tensor) -> float:
    return float(tensor.detach().double().square().mean().sqrt()) if tensor.numel() else 0.0


class Verification:
    def __init__(self, tracer: Tracer, convention: Convention, x: torch.Tensor) -> None:
        self._tracer, self._convention, self._x = tracer, convention, x
        net = tracer.net
        self._names = {module: name or "net" for name, module in net.named_modules()}
        self._parameters = {name: p for name, p in net.named_parameters() if p.requires_grad and net.training}
        self._plan = tracer.plan(convention, x, watches=True)
        self._populations = self._plan.analysis.populations
        self._flips = 0

    def check(self) -> None:
        parameters = list(self._parameters.values())
        with _in_float32(), torch.set_grad_enabled(bool(parameters)):
            with freshly(self._tracer.net, self._tracer.own, self._x.device):
                run = self._plan.replay(self._x.clone(), Engines())
                outputs = self._plan.output(run)
                gradients = _gradients(outputs, parameters)
            with torch.no_grad():
                self._given: Activities = {
                    module: [run.tensor(call.results[0]).detach() for call in population.calls]
                    for module, population in self._populations.items()
                }
            del run
            with self._following(0) as (expected, own):
                expected_gradients = _gradients(expected, parameters)
        differing = [
            module for module in self._populations if self._differences(module, own[module], self._given[module]).any()
        ]
        if differing:
            self._explain(differing, own)
        found = [*leaves(outputs, torch.Tensor), *gradients]
        right = [*leaves(expected, torch.Tensor), *expected_gradients]
        if self._first_difference(found, right, [right]):
            # What a nudge changes as much is rounding too: a gradient that cancels, or the state after a moved spike.
            nudged = [self._results(nudge) for nudge in (_NUDGE, -_NUDGE)]
            if difference := self._first_difference(found, right, nudged):
                raise ValueError(difference)

    def _results(self, nudge: float) -> list[torch.Tensor]:
        parameters = list(self._parameters.values())
        with _in_float32(), torch.set_grad_enabled(bool(parameters)), self._following(nudge) as (outputs, _):
            return [*leaves(outputs, torch.Tensor), *_gradients(outputs, parameters)]

    @contextlib.contextmanager
    def _following(self, nudge: float) -> Iterator[tuple[Any, Activities]]:
        own: Activities = collections.defaultdict(list)

        def before(_module: torch.nn.Module, args: Any) -> Any:
            return (args[0] + nudge * max(float(args[0].detach().abs().max()), 1), *args[1:]) if nudge else None

        def after(module: torch.nn.Module, _args: Any, returned: Any) -> Any:
            activity = leaves(returned, torch.Tensor)[0]
            given = self._given[module][len(own[module])]
            own[module].append(activity.detach().clone())
            return mapped(lambda leaf: given + (leaf - leaf.detach()) if leaf is activity else leaf, returned)

        with contextlib.ExitStack() as stack:
            stack.enter_context(freshly(self._tracer.net, self._tracer.own, self._x.device))
            for module in self._populations:
                stack.enter_context(module.register_forward_pre_hook(before))
                stack.enter_context(module.register_forward_hook(after))
            yield self._convention.call(self._tracer.net, self._x.clone()), own

    def _differences(
        self, module: torch.nn.Module, first: list[torch.Tensor], second: list[torch.Tensor]
    ) -> torch.Tensor:
        """[steps, batch, neurons]"""
        axes = self._populations[module].view.axes
        scale = max(float(each.abs().max()) for each in first)
        pairs = zip(first, second, strict=True)
        return torch.cat([as_sequence(~((a - b).abs() <= _CLOSE * scale), axes) for a, b in pairs])

    def _explain(self, differing: list[torch.nn.Module], own: Activities) -> None:
        with _in_float32(), torch.no_grad(), self._following(_NUDGE) as (_, more):
            pass
        with _in_float32(), torch.no_grad(), self._following(-_NUDGE) as (_, less):
            pass
        for module in differing:
            description = self._populations[module].description
            wrong = self._differences(module, own[module], self._given[module])
            self._flips += int(wrong.sum())
            doubtful = self._differences(module, more[module], less[module])
            doubtful |= self._differences(module, own[module], more[module])
            # Only a spike can be in doubt, since a real value moves as little as its input.
            doubtful &= bool((own[module][-1] == own[module][-1].round()).all())
            # Behind a module's own weights a nudge may cancel, so there a rare single spike is in doubt too.
            is_rare = int(wrong.any(2).any(0).sum()) <= 1 + _NUDGE * wrong.numel()
            if description.weights is not None and is_rare:
                doubtful |= wrong & (wrong.sum(2, keepdim=True) == 1)
            if description.recurrent_weights is not None:
                doubtful = doubtful.any(2, keepdim=True)
            wrong &= doubtful.cumsum(0, dtype=torch.int32) == 0
            if wrong.any():
                step, element, _ = wrong.nonzero()[0].tolist()
                raise ValueError(
                    f"{self._names[module]} ({type(module).__name__}) is the first layer that differs from PyTorch "
                    f"by more than rounding explains: in {int(wrong.sum())} of {wrong.numel()} values, from step "
                    f"{step} of batch element {element} on"
                )

    def _first_difference(
        self, found: list[torch.Tensor], right: list[torch.Tensor], nudged: list[list[torch.Tensor]]
    ) -> str:
        count = len(right) - len(self._parameters)
        names = [f"output {number}" for number in range(count)] + [
            f"the gradient of {name}" for name in self._parameters
        ]
        largest_gradient = max(map(_size, right[count:]), default=0)
        # The way back starts at the last parameter.
        for i in [*range(count), *reversed(range(count, len(right)))]:
            error, size = _size(found[i].double() - right[i].double()), _size(right[i])
            share = _CLOSE_AFTER_FLIPS if self._flips else (_CLOSE if i < count else _CLOSE_GRADIENTS)
            share = max(share, 8 * torch.finfo(right[i].dtype).eps if right[i].is_floating_point() else 0)
            noise = max(_size(other[i].double() - right[i].double()) for other in nudged)
            if not error <= share * size + 4 * noise + _CLOSE * (1e-3 if i < count else largest_gradient):
                return f"{names[i]} differs from PyTorch's by {error:.3g}, where its size is {size:.3g}"
        return ""
