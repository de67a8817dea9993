"""The attributes of a net that a tape has built in, such as `training`, a time constant or a surrogate."""

import numbers
import operator
import types
from collections.abc import Callable, Hashable
from typing import Any

import torch

_PRIVATE_SETTINGS = ("_step_mode", "_reset_mechanism")


class Settings:
    """It is asked on every call, so it finds the attributes beforehand. A tape fetches tensors by itself."""

    def __init__(self, net: torch.nn.Module) -> None:
        self.names: list[list[str]] = []
        self._numbers: list[tuple[Callable[[Any], Hashable], dict[str, Any]]] = []
        self._objects: list[tuple[dict[str, Any], str, object]] = []
        self._tables: list[dict[str, Any]] = []
        for module in net.modules():
            for item in self._watch(vars(module)):
                if isinstance(item, dict) or (
                    hasattr(item, "__dict__") and not isinstance(item, type | types.ModuleType)
                ):
                    self._watch(item if isinstance(item, dict) else vars(item))
            self._objects += [(module._modules, key, child) for key, child in module._modules.items()]
            self._tables += [module._modules, module._parameters, module._forward_hooks, module._forward_pre_hooks]
        self._lengths = list(map(len, self._tables))

    def _watch(self, table: dict[str, Any]) -> list[object]:
        """Returns the objects among its values, such as a configuration."""
        public = {key: x for key, x in table.items() if not str(key).startswith("_") or key in _PRIVATE_SETTINGS}
        plain = [key for key, x in public.items() if isinstance(x, numbers.Number | str | None)]
        if plain:
            self.names.append(plain)
            self._numbers.append((operator.itemgetter(*plain), table))
        objects = {key: x for key, x in public.items() if key not in plain and not isinstance(x, torch.Tensor | list)}
        # PyTorch's own tuples of sizes are too many to look at.
        self._objects += [(table, key, x) for key, x in objects.items() if type(x) is not tuple]
        return list(objects.values())

    def has_same_parts(self) -> bool:
        same = [table.get(key) is known for table, key, known in self._objects]
        return all(same) and list(map(len, self._tables)) == self._lengths

    def numbers(self) -> Hashable:
        return tuple([get(table) for get, table in self._numbers])
