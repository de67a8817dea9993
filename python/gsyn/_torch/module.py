"""What from_torch returns."""

import collections
import os
from collections.abc import Hashable
from typing import Any

import torch

from gsyn._torch.conventions import Convention, Tracer
from gsyn._torch.function import Engines
from gsyn._torch.neurons import Descriptions
from gsyn._torch.plan import Part, Plan
from gsyn._torch.save import save
from gsyn._torch.settings import Settings
from gsyn._torch.verify import Verification

_MOST_PLANS = 256


class FastModule(torch.nn.Module):  # type: ignore[misc]
    """It has the net's own submodules, parameters and buffers, under the same names."""

    def __init__(self, net: torch.nn.Module, example: torch.Tensor, own: Descriptions, batch_first: bool) -> None:
        super().__init__()
        if not isinstance(net, torch.nn.Module) or isinstance(net, FastModule | torch.jit.ScriptModule):
            raise TypeError(f"net: found a {type(net).__name__}, expected a torch.nn.Module of plain Python")
        self._check(example)
        if any(tensor.dtype == torch.float64 for tensor in net.parameters()):
            raise ValueError("net has parameters of float64, and gsyn computes in float32; call net.float() first")
        self.__dict__.update(
            {key: vars(net)[key] for key in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")}
        )
        self.__dict__["_net"] = net
        self.training = net.training
        self._tracer = Tracer(net, own)
        self._batch_first = batch_first
        self._chosen = self._tracer.kinds(), self._tracer.choose(example, batch_first)
        self._example = example.detach().to("cpu", copy=True)
        self._device = example.device
        self._forget()

    def _forget(self) -> None:
        self._settings = Settings(self._net)
        self._plans: collections.OrderedDict[Hashable, Plan] = collections.OrderedDict()
        self._engines = Engines()

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key not in ("_settings", "_plans", "_engines")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._net, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in vars(vars(self).get("_net", self)) and "_net" in vars(self):
            setattr(self._net, name, value)
            if name != "training":
                return
        super().__setattr__(name, value)

    def train(self, mode: bool = True) -> "FastModule":
        self._net.train(mode)
        self.__dict__["training"] = mode
        return self

    @staticmethod
    def _check(x: Any) -> None:
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"found a {type(x).__name__}, expected a tensor of [steps, batch, …]")
        if x.dim() < 2 or x.numel() == 0 or x.device.type not in ("cpu", "cuda") or x.dtype == torch.float64:
            raise ValueError(
                f"found {list(x.shape)} of {x.dtype} on {x.device}, expected [steps, batch, …] with some values, "
                "on the CPU or a CUDA device, and of no wider type than float32"
            )

    @property
    def _convention(self) -> Convention:
        """It changes with the neurons' step mode."""
        if self._tracer.kinds() != self._chosen[0]:
            self._chosen = self._tracer.kinds(), self._tracer.choose(self._own_example(), self._batch_first)
        return self._chosen[1]

    def _plan(self, x: torch.Tensor) -> Plan:
        self._check(x)
        form = (x.shape, x.dtype, x.device)
        has_same_parts = self._settings.has_same_parts()
        plan = self._plans.get((form, self._settings.numbers())) if has_same_parts else None
        if plan is not None and plan.is_current():
            return plan
        if (settings := Settings(self._net)).names != self._settings.names or not has_same_parts:
            self._settings = settings
            self._plans.clear()
        # A tape is recorded without autocast, so an input of 16 bits needs the type of the weights.
        is_wide = x.is_floating_point() and all(tensor.dtype == torch.float32 for tensor in self.parameters())
        plan = self._tracer.plan(self._convention, x.float() if is_wide else x)
        if len(self._plans) == _MOST_PLANS:
            self._plans.popitem(last=False)
        self._plans[form, self._settings.numbers()] = plan
        self._engines.parts = max(self._engines.parts, len(plan.parts))
        return plan

    @torch.compiler.disable  # type: ignore[misc, untyped-decorator, unused-ignore]
    def forward(self, x: torch.Tensor) -> Any:
        plan = self._plan(x)
        return plan.output(plan.replay(x, self._engines))

    def verify(self, x: torch.Tensor) -> None:
        """Raises ValueError with the first layer that differs from the net by more than rounding explains.

        In training mode, it checks the gradients too. The net and the random generators stay as they are.
        """
        self._check(x)
        # Later calls must follow the net as it is now, whatever has changed.
        self._plans.clear()
        with torch.inference_mode(False):
            Verification(self._tracer, self._convention, x.detach().clone()).check()

    def _own_example(self) -> torch.Tensor:
        return self._example.to(next((tensor.device for tensor in self.parameters()), self._device))

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the net in evaluation mode as a model for `gsyn run`, with its arrays and the example beside it."""
        modes = {module: module.training for module in self._net.modules()}
        self._net.eval()
        try:
            with torch.no_grad():
                example = self._own_example()
                save(self._plan(example), example, file)
        finally:
            for module, mode in modes.items():
                module.training = mode

    def __repr__(self) -> str:
        plan = self._plan(self._own_example())
        mode = "training" if self._net.training else "evaluation"
        lines: dict[str, None] = {}
        for stage in plan.stages:
            if isinstance(stage, Part):
                names = dict.fromkeys(node.name or "net" for node in stage.nodes if node.kind not in ("zero", "state"))
                lines[f"gsyn: {', '.join(names)}"] = None
            for name, reason in plan.in_pytorch([stage]).items():
                lines[f"PyTorch: {name}" + (f", since {reason}" if reason else "")] = None
        return "\n  ".join([f"{type(self._net).__name__} in {mode}, which takes {self._convention.text}:", *lines])
