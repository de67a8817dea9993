"""Runs a net without leaving a mark on it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from gsyn._torch.neurons import Descriptions, make_fresh


def tables_of(module: torch.nn.Module) -> list[dict[str, Any]]:
    """Where it may keep a state."""
    own = vars(module)
    return [own, own["_buffers"], *([own["_memories"]] if "_memories" in own else [])]


@contextlib.contextmanager
def freshly(net: torch.nn.Module, own: Descriptions, device: torch.device) -> Iterator[None]:
    """Within it the net starts from a fresh state. Its attributes, its buffers and the random generators return."""
    tables = [(table, dict(table)) for module in net.modules() for table in tables_of(module)]
    buffers = [(buffer, buffer.detach().clone()) for buffer in net.buffers()]
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, enabled=False),
        ):
            for module in net.modules():
                make_fresh(module, own)
            yield
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)
        for buffer, values in buffers:
            buffer.data.copy_(values)
