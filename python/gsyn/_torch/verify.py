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


def _gradients(outputs: Any, parameters: Sequence[torch.Tensor]) -> Sequence[torch.Tensor | None]:
    """Of a sum of the outputs with weights that are the same in each call."""
    generator = torch.Generator().manual_seed(0)
    tensors = [y for y in leaves(outputs, torch.Tensor) if y.is_floating_point()]
    loss = sum((y * torch.randn(y.shape, generator=generator).to(y)).sum() for y in tensors)
    if not parameters or not getattr(loss, "requires_grad", False):
        return [None] * len(parameters)
    return list(torch.autograd.grad(loss, parameters, allow_unused=True))


def _size(tensor: torch.Tensor) -> float:
    return float(tensor.double().square().mean().sqrt()) if tensor.numel() else 0.0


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
        self._compare_outputs(leaves(outputs, torch.Tensor), leaves(expected, torch.Tensor))
        self._compare_gradients(gradients, expected_gradients)

    @contextlib.contextmanager
    def _following(self, nudge: float) -> Iterator[tuple[Any, Activities]]:
        own: Activities = collections.defaultdict(list)

        def before(_module: torch.nn.Module, args: Any) -> Any:
            return (args[0] + nudge * max(float(args[0].abs().max()), 1), *args[1:]) if nudge else None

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
                    f"{self._names[module]} ({type(module).__name__}) is the first layer that differs from PyTorch by more "
                    f"than rounding explains: in {int(wrong.sum())} of {wrong.numel()} values, from step {step} of "
                    f"batch element {element} on"
                )

    def _compare_outputs(self, outputs: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
        for number, (output, right) in enumerate(zip(outputs, expected, strict=True)):
            error, size = _size(output.detach().double() - right.detach().double()), _size(right.detach())
            close = max(
                _CLOSE_AFTER_FLIPS if self._flips else _CLOSE,
                4 * torch.finfo(right.dtype).eps if right.is_floating_point() else 0,
            )
            if not error <= close * size + 1e-7:
                raise ValueError(f"output {number} differs from PyTorch's by {error:.3g}, where its size is {size:.3g}")

    def _compare_gradients(self, gradients: Sequence[Any], expected: Sequence[Any]) -> None:
        largest = max((_size(right) for right in expected if right is not None), default=0)
        # The way back starts at the last parameter.
        for name, gradient, right in reversed(list(zip(self._parameters, gradients, expected, strict=True))):
            zero = torch.zeros_like(self._parameters[name])
            gradient, right = (zero if x is None else x for x in (gradient, right))
            error, size = _size(gradient - right), _size(right)
            # A gradient that cancels, as that of a bias before a batch normalisation does, is all rounding.
            if not error <= (_CLOSE_AFTER_FLIPS if self._flips else _CLOSE_GRADIENTS) * size + _CLOSE * largest:
                raise ValueError(
                    f"the gradient of {name} differs from PyTorch's by {error:.3g}, where its size is {size:.3g}"
                )
