"""Writes nodes as the layers and connections of a model."""

import collections
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from gsyn._torch.graph import Array, Node

_CHANNELS = ("a", "b")


@dataclass
class Entry:
    """An array of the model. A batch normalisation that is folded into it has its arrays too."""

    part: str
    key: str
    array: Array | None
    node: Node
    folded: Node | None = None


class ModelWriter:
    """`nodes` are computed here, and any others that they read are inputs."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], *, is_inference: bool, folds: bool) -> None:
        self.neurons: dict[str, Any] = {}
        self.layers: dict[str, dict[str, Any]] = {}
        self.connections: dict[str, dict[str, Any]] = {}
        self.inputs: dict[str, Node] = {}
        self.masks: dict[str, Node] = {}
        self.entries: list[Entry] = []
        self.batch_statistics: list[str] = []
        self._own = set(nodes)
        self._is_inference = is_inference
        self._folds = folds
        self._uses = collections.Counter([*outputs, *(each for node in nodes for each in node.inputs)])
        self._names: dict[Node, str] = {}
        self._taken: set[str] = set()
        self._lags: list[tuple[dict[str, Any], Node]] = []
        # In this order, no layer lies far behind those that are written already.
        for node in nodes:
            if node.kind == "neuron":
                self._layer(node)
        self.outputs = [self._layer(node) for node in outputs]
        while self._lags:
            connection, lag = self._lags.pop()
            connection["pre"] = self._layer(lag.inputs[0])
            is_late = self.layers[connection["pre"]]["phase"] >= self.layers[connection["post"]]["phase"]
            connection["delay"] = lag.keys["steps"] - is_late
        for name, layer in self.layers.items():
            if name not in self.inputs:
                layer["restart_on"] = next(iter(self.inputs))

    def _new_name(self, wanted: str, taken: Collection[str] = ()) -> str:
        stem = name = re.sub(r"\W", "_", wanted)[-150:]
        number = 1
        while name in (taken or self._taken):
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def _type(self, wanted: str, definition: dict[str, Any]) -> str:
        same = (name for name, known in self.neurons.items() if json.dumps(known) == json.dumps(definition))
        name = next(same, None) or self._new_name(wanted, {*self.neurons, ""})
        self.neurons[name] = definition
        return name

    def _layer(self, node: Node) -> str:
        if node in self._names:
            return self._names[node]
        if node.keys.get("only_gradient") and self._is_inference and node in self._own:
            return self._layer(node.inputs[0])
        is_input = node not in self._own
        suffix = "" if is_input or node.kind in ("neuron", "state") else "_out"
        name = self._names[node] = self._new_name((node.name or "net") + suffix)
        keys: dict[str, Any] = {"type": "linear", "shape": list(node.shape)}
        if is_input:
            self.inputs[name] = node
            keys["type"] = "input"
            if node.kind == "neuron" and "output" not in node.keys["definition"]:
                keys["binary"] = True
        elif node.kind in ("neuron", "state"):
            definition = node.keys["definition"] | ({"output": node.keys["state"]} if node.kind == "state" else {})
            keys["type"] = self._type(node.keys["class"], definition)
            self.entries += [Entry(name, key, array, node) for key, array in node.arrays.items()]
            self._deliver(node.inputs[0], name)
        elif node.kind == "function":
            channels = _CHANNELS[: len(node.inputs)]
            keys["type"] = self._type("function", {"channels": channels, "output": node.keys["output"]})
            for channel, each in zip(channels, node.inputs, strict=True):
                self._deliver(each, name, channel)
        elif node.kind == "dropout":
            self.masks[name] = node
            self._deliver(node.inputs[0], name)
        else:
            self._deliver(node, name, is_own_layer=True)
        self.layers[name] = keys | {"phase": len(self.layers)}
        return name

    def _is_private(self, node: Node) -> bool:
        return node in self._own and self._uses[node] == 1

    def _deliver(self, node: Node, post: str, channel: str | None = None, *, is_own_layer: bool = False) -> None:
        is_inline = is_own_layer or self._is_private(node)
        if node.kind == "sum" and is_inline:
            for term in node.inputs:
                self._deliver(term, post, channel)
        elif node.kind == "connection" and is_inline:
            self._write_connection(node, post, channel)
        elif node.kind != "zero":
            self._connect(f"to_{post}", node, post, channel, {"type": "identity"})

    def _write_connection(self, node: Node, post: str, channel: str | None) -> None:
        keys, folded, inner = dict(node.keys), None, node.inputs[0]
        kind = inner.keys.get("type") if self._is_private(inner) else None
        if keys.pop("takes_statistics", None) is False and self._folds and kind in ("conv", "dense"):
            node, folded, keys = inner, node, dict(inner.keys)
        elif keys["type"] == "identity" and kind in ("product", "pool", "identity"):
            node, keys = inner, {**inner.keys, "weighting": keys["weighting"] * inner.keys.get("weighting", 1)}
        if keys["type"] == "product":
            keys["by"] = self._layer(node.inputs[1])
        arrays: dict[str, Array | None] = {**({"bias": None} if folded else {}), **node.arrays}
        name = self._connect(node.name or keys["type"], node.inputs[0], post, channel, keys | dict.fromkeys(arrays, 0))
        self.entries += [Entry(name, key, array, node, folded) for key, array in arrays.items()]
        if node.keys.get("takes_statistics"):
            self.batch_statistics.append(name)

    def _connect(self, wanted: str, pre: Node, post: str, channel: str | None, keys: dict[str, Any]) -> str:
        ends = {"pre": None if pre.kind == "lag" else self._layer(pre), "post": post}
        name = self._new_name(wanted)
        self.connections[name] = {"type": keys["type"]} | ends | ({"channel": channel} if channel else {}) | keys
        if pre.kind == "lag":
            self._lags.append((self.connections[name], pre))
        return name

    def model(self, steps: int, batch: int) -> dict[str, Any]:
        """Its inputs are fed, and its arrays are zero."""
        timing = {name: {"fed_steps": steps, "hold": 1 if node.moves else steps} for name, node in self.inputs.items()}
        return {
            "simulation": {"batch": batch},
            "neurons": self.neurons,
            "layers": {name: keys | timing.get(name, {}) for name, keys in self.layers.items()},
            "connections": self.connections,
        }
