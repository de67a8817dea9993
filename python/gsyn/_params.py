"""From Python's values to params."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

import gsyn._core as _core

Path = str | os.PathLike[str]


def names(given: Path | Iterable[Path]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(name) for name in given]


def without_autograd(values: Any) -> Any:
    """A PyTorch tensor of any floating type becomes plain float32. Anything else stays as it is."""
    if not hasattr(values, "detach"):
        return values
    return values.detach().float() if values.is_floating_point() else values.detach()


def on_host(values: Any) -> npt.NDArray[Any]:
    return np.asarray(without_autograd(values).cpu() if hasattr(values, "detach") else values)


def _with_listed_neurons(path: list[object], value: Any) -> Any:
    """A probe's `neurons` takes a list, and no file."""
    match path:
        case ["probes", _, "neurons"] if hasattr(value, "__array__"):
            return on_host(value).tolist()
        case [] | ["probes"] | ["probes", _] if isinstance(value, Mapping):
            return {key: _with_listed_neurons([*path, key], item) for key, item in value.items()}
    return value


def params_of(
    model: Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    plugins: Path | Iterable[Path] = (),
    precision: str = "float32",
) -> _core.Params:
    """A dict becomes JSON, which is YAML too. Each array is copied, and stands for a .npy file."""
    files: dict[str, io.BytesIO] = {}

    def plain(value: Any) -> object:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        if not hasattr(value, "__array__"):
            raise TypeError(f"params cannot hold a {type(value).__name__}")
        array = on_host(value)
        if array.ndim == 0:
            return array.item()
        name = f"<array {len(files) + 1}>.npy"
        np.save(files.setdefault(name, io.BytesIO()), np.ascontiguousarray(array), allow_pickle=False)
        return name

    def text(value: object, *path: str) -> str:
        try:
            return json.dumps(_with_listed_neurons([*path], value), ensure_ascii=False, default=plain)
        except RecursionError:
            raise ValueError("the nesting of the params is too deep") from None

    file, contents = ("model", text(model)) if isinstance(model, Mapping) else (os.fspath(model), None)
    assignments = [f"{key}={text(value, *key.split('.'))}" for key, value in (overrides or {}).items()]
    params = _core.Params(file, contents, assignments, names(plugins), precision)
    for name, saved in files.items():
        params.add_array(name, np.frombuffer(saved.getvalue(), np.uint8))
    return params
