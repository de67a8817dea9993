"""One part of a net as one function of autograd."""

import collections
import json
import threading
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

import gsyn._core as _core
from gsyn._process import gate
from gsyn._torch.writer import ModelWriter

NORM_KEYS = ("scale", "shift", "mean", "variance")
_MOST_KEPT = 8

# PyTorch's graphs may keep an engine until the process ends, and nanobind would then list it.
_core.allow_leaks()


def _tensor(kind: Any, tensor: torch.Tensor | None) -> Any:
    # The calls are ordered by their stream, so DLPack need not do that.
    return None if tensor is None else kind(to_dlpack(torch.atleast_1d(tensor.detach())), _core.Format.nhwc, True)


def _stream(device: torch.device) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream) if device.type == "cuda" else 0


class Variant:
    """A part's model, with what has a gradient. `arrays` lists the arrays' tensors, and then those that are folded."""

    def __init__(self, writer: ModelWriter, gradients: Sequence[bool], by_step: Sequence[bool], precision: str) -> None:
        self.writer = writer
        self.precision = precision
        self.by_step = by_step
        self.input_gradients = gradients[: len(writer.inputs)]
        self.array_gradients = gradients[len(writer.inputs) :][: len(writer.entries)]
        entries = [
            (x.part, x.key, x.array and x.array.value.shape, x.folded and x.folded.keys["epsilon"])
            for x in writer.entries
        ]
        masks = [(name, node.keys["share"]) for name, node in writer.masks.items()]
        named = (entries, masks, writer.outputs, writer.batch_statistics, gradients, by_step, precision)
        self.key = json.dumps((writer.model(2, 1), named))


class Engine:
    """A variant that is compiled for some steps and a batch."""

    def __init__(self, variant: Variant, steps: int, batch: int, device: torch.device) -> None:
        writer = variant.writer
        self.variant, self.steps, self.batch, self.device = variant, steps, batch, device
        arrays = []
        for entry, has_gradient in zip(writer.entries, variant.array_gradients, strict=True):
            count = (entry.node.size if entry.array and entry.array.axes else 1) if entry.part in writer.layers else 0
            arrays.append(_core.FunctionArray(entry.part, entry.key, count, has_gradient))
        masks = zip(writer.masks.items(), variant.by_step, strict=True)
        options = _core.FunctionOptions(
            _core.Device[device.type],
            torch.get_num_threads(),
            list(map(_core.FunctionInput, writer.inputs, variant.input_gradients)),
            writer.outputs,
            arrays,
            [_core.FunctionDropout(name, node.keys["share"], by_step) for (name, node), by_step in masks],
            writer.batch_statistics,
        )
        with gate, torch.cuda.device(device if device.type == "cuda" else -1):
            text = json.dumps(writer.model(steps, batch))
            self._core = _core.Function(_core.Params("net", text, [], [], variant.precision), options)
        for warning in self._core.warnings():
            # Windows that leave cells out, and arrays that only a host sets, are as in PyTorch.
            if "cover only" not in warning:
                warnings.warn(warning, stacklevel=2)
        self._shapes = [(steps, batch, *writer.layers[name]["shape"]) for name in writer.outputs]
        self._lock = threading.Lock()
        self._addresses: list[int] | None = None
        self._bound: list[Any] = []
        self._latest: object = None

    def _bind(self, arrays: Sequence[torch.Tensor | None]) -> None:
        addresses = [0 if array is None else array.data_ptr() for array in arrays]
        if addresses == self._addresses:
            return
        entries = self.variant.writer.entries
        # They keep the memory, so no other tensor can come to have one of the addresses.
        values = [_tensor(_core.Output, array) for array in arrays[: len(entries)]]
        norms = [_tensor(_core.Input, array) for array in arrays[len(entries) :]]
        left = iter(norms)
        folded = [
            x.folded and _core.Folded(*(next(left) for _ in NORM_KEYS), x.folded.keys["epsilon"]) for x in entries
        ]
        self._core.bind(list(map(_core.HostArray, values, folded)))
        self._addresses, self._bound = addresses, values + norms

    def _forward(
        self, call: object, sequences: Sequence[torch.Tensor], arrays: Any, tracks: bool
    ) -> list[torch.Tensor]:
        outputs = [torch.empty(shape, dtype=torch.float32, device=self.device) for shape in self._shapes]
        self._bind(arrays)
        self._latest = None
        given = [_tensor(_core.Input, x) for x in sequences]
        self._core.forward(given, [_tensor(_core.Output, y) for y in outputs], _stream(self.device), tracks)
        self._latest = call
        return outputs

    def forward(self, call: object, sequences: Sequence[torch.Tensor], arrays: Any) -> list[torch.Tensor]:
        with gate, self._lock, torch.cuda.device(self.device if self.device.type == "cuda" else -1):
            return self._forward(call, sequences, arrays, True)

    def backward(
        self, call: object, sequences: Sequence[torch.Tensor], arrays: Any, arriving: Any
    ) -> list[torch.Tensor]:
        """The gradients of those sequences and arrays that have one."""
        variant = self.variant
        wanted = zip(sequences, variant.input_gradients, strict=False)
        of_inputs = [torch.empty(x.shape, dtype=torch.float32, device=self.device) for x, has_one in wanted if has_one]
        trained = [array for array, has_one in zip(arrays, variant.array_gradients, strict=False) if has_one]
        sizes = [array.numel() for array in trained]
        of_arrays = torch.empty(sum(sizes), dtype=torch.float32, device=self.device)
        with gate, self._lock:
            # The engine keeps the activity of one call, so that of an earlier one is computed again.
            if self._latest is not call:
                self._forward(call, sequences, arrays, False)
            self._latest = None
            self._core.backward(
                [_tensor(_core.Input, x) for x in arriving],
                [_tensor(_core.Output, x) for x in of_inputs],
                _tensor(_core.Output, of_arrays),
                _stream(self.device),
            )
        pieces = of_arrays.split_with_sizes(sizes)
        return of_inputs + [
            x if like.dim() == 1 else x.view(like.shape) for x, like in zip(pieces, trained, strict=True)
        ]


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, given: Any, *differentiated: torch.Tensor) -> tuple[torch.Tensor, ...]:
        engine, sequences, arrays = given
        ctx.set_materialize_grads(False)
        # Saved tensors are checked for changes in place, and are freed after the way back.
        ctx.save_for_backward(*sequences, *differentiated)
        ctx.given = engine, len(sequences), arrays, object()
        return tuple(engine.forward(ctx.given[-1], sequences, arrays))

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[misc, untyped-decorator, unused-ignore]
    def backward(ctx: Any, *arriving: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        engine, count, arrays, call = ctx.given
        return None, *engine.backward(call, ctx.saved_tensors[:count], arrays, arriving)


class Engines:
    """Those of one module that were used last."""

    def __init__(self) -> None:
        self._kept: collections.OrderedDict[tuple[Hashable, int, int], Engine] = collections.OrderedDict()
        self.parts = 1

    def _find(self, variant: Variant, steps: int, batch: int, device: torch.device) -> Engine:
        kind = (variant.key, device, torch.get_num_threads())
        key: tuple[Hashable, int, int] = (kind, steps, batch)
        if key not in self._kept and not variant.writer.batch_statistics:
            # Zeros after the last step and beside the batch change nothing, and spare a compilation.
            larger = [x for x in self._kept if x[0] == kind and x[1] >= steps and x[2] >= batch]
            key = min((x for x in larger if x[1] * x[2] <= 2 * steps * batch), key=lambda x: x[1] * x[2], default=key)
        if key not in self._kept:
            while len(self._kept) >= _MOST_KEPT * self.parts:
                self._kept.popitem(last=False)
            self._kept[key] = self._compile(variant, steps, batch, device)
        self._kept.move_to_end(key)
        return self._kept[key]

    def _compile(self, variant: Variant, steps: int, batch: int, device: torch.device) -> Engine:
        try:
            return Engine(variant, steps, batch, device)
        except ValueError as error:
            if "are free" not in str(error):
                raise
        self._kept.clear()
        torch.cuda.empty_cache()
        return Engine(variant, steps, batch, device)

    def run(
        self, variant: Variant, sequences: list[torch.Tensor], arrays: list[torch.Tensor | None]
    ) -> Sequence[torch.Tensor]:
        steps, batch = sequences[0].shape[:2]
        engine = self._find(variant, steps, batch, sequences[0].device)
        is_padded = (steps, batch) != (engine.steps, engine.batch)
        if is_padded:
            ends = (0, engine.batch - batch, 0, engine.steps - steps)
            sequences = [torch.nn.functional.pad(x, (0, 0) * (x.dim() - 2) + ends) for x in sequences]
        differentiated = [x for x, has_one in zip(sequences, variant.input_gradients, strict=False) if has_one]
        differentiated += [x for x, has_one in zip(arrays, variant.array_gradients, strict=False) if has_one]
        given = (engine, sequences, arrays)
        outputs = _Call.apply(given, *differentiated) if differentiated else engine.forward(None, sequences, arrays)
        return [y[:steps, :batch] for y in outputs] if is_padded else outputs
