"""Runs a net without leaving a mark on it."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from gsyn._torch.neurons import Descriptions, make_fresh


def tables_of(module: torch.nn.Module) -> list[dict[str, Any]]:
    """Where it may keep a state."""
    own = vars(module)
    return [own, own["_buffers"], *([own["_memories"]] if "_memories" in own else [])]


@contextlib.contextmanager
def restoring(modules: Iterable[torch.nn.Module]) -> Iterator[None]:
    """Their attributes return after it."""
    tables = [(table, dict(table)) for module in modules for table in tables_of(module)]
    try:
        yield
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)


@contextlib.contextmanager
def freshly(net: torch.nn.Module, own: Descriptions, device: torch.device) -> Iterator[None]:
    """Within it the net starts from a fresh state. Its attributes, its buffers and the random generators return."""
    lists = [(x, list(x)) for module in net.modules() for x in vars(module).values() if isinstance(x, list)]
    buffers = [(buffer, buffer.detach().clone()) for buffer in net.buffers()]
    generators = torch.random.fork_rng([device] if device.type == "cuda" else [])
    try:
        with restoring(net.modules()), generators, torch.autocast(device.type, enabled=False):
            for module in net.modules():
                make_fresh(module, own)
            yield
    finally:
        for items, before in lists:
            items[:] = before
        for buffer, values in buffers:
            buffer.data.copy_(values)
