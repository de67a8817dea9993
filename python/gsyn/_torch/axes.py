"""Where a tensor's axes lie within a sequence of [steps, batch, neurons], through any reshaping and permuting."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import torch

from gsyn._torch.neurons import Unsupported

Role = Literal["t", "b", "n"]


class Run(NamedTuple):
    """Evenly spaced steps, batch elements or neurons. Neurons are counted with their features last."""

    role: Role
    size: int
    stride: int = 1


Axis = tuple[Run, ...]
Axes = tuple[Axis, ...]


def joined(runs: Iterable[Run]) -> Axis:
    """The shortest form of an axis, in which equal axes are equal."""
    axis: list[Run] = []
    for run in runs:
        if axis and (axis[-1].role, axis[-1].stride) == (run.role, run.size * run.stride):
            axis[-1] = run._replace(size=axis[-1].size * run.size)
        elif run.size > 1:
            axis.append(run)
    return tuple(axis)


def size_of(runs: Iterable[Run]) -> int:
    return math.prod(run.size for run in runs)


def runs_in(axes: Iterable[Axis], roles: str = "tbn") -> list[Run]:
    return [run for axis in axes for run in axis if run.role in roles]


def in_rows(sizes: Sequence[int], unit: int = 1) -> Axes:
    """Axes of neurons in row-major order."""
    return tuple(joined([Run("n", size, unit * math.prod(sizes[i + 1 :]))]) for i, size in enumerate(sizes))


def labelled(shape: Sequence[int], given: dict[int, Axis]) -> Axes:
    """Some axes are given, and the others are the neurons."""
    others = iter(in_rows([size for i, size in enumerate(shape) if i not in given]))
    return tuple(given[i] if i in given else next(others) for i in range(len(shape)))


def reshaped(axes: Axes, shape: Sequence[int]) -> Axes:
    left = list(joined(runs_in(axes)))
    result = []
    for size in shape:
        axis: list[Run] = []
        while size_of(axis) < size:
            run = left.pop(0)
            taken = min(run.size, size // size_of(axis))
            if run.size % taken or size % (taken * size_of(axis)):
                raise Unsupported("its shape cuts across the axes of its layer")
            axis.append(Run(run.role, taken, run.stride * run.size // taken))
            if taken < run.size:
                left.insert(0, run._replace(size=run.size // taken))
        result.append(joined(axis))
    return tuple(result)


def _sequence_order(runs: Sequence[Run]) -> list[int]:
    return sorted(range(len(runs)), key=lambda i: ("tbn".index(runs[i].role), -runs[i].stride))


def as_sequence(tensor: torch.Tensor, axes: Axes) -> torch.Tensor:
    """[steps, batch, neurons] of a tensor that has each once. Where it has no steps or no batch, that size is 1."""
    runs = runs_in(axes)
    order = _sequence_order(runs)
    spread = tensor.expand([size_of(axis) for axis in axes]).reshape([run.size for run in runs])
    return spread.permute(order).reshape([size_of(runs_in(axes, role)) for role in "tbn"])


def from_sequence(sequence: torch.Tensor, axes: Axes, offset: int = 0) -> torch.Tensor:
    """The reverse, from [steps, batch, neurons], or from [batch, neurons]."""
    runs = runs_in(axes)
    shape = [size_of(axis) for axis in axes]
    order = _sequence_order(runs)
    if size_of(runs) == sequence.numel():
        spread = sequence.reshape([runs[i].size for i in order])
        return spread.permute([order.index(i) for i in range(len(runs))]).reshape(shape)
    sequence = sequence.contiguous()
    units = {"t": math.prod(sequence.shape[-2:]), "b": sequence.shape[-1], "n": 1}
    strides = [run.stride * units[run.role] for run in runs]
    return sequence.as_strided([run.size for run in runs], strides, sequence.storage_offset() + offset).reshape(shape)
