"""From Python's values to params."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np


class ParamsWriter:
    """Writes JSON, which is YAML too. An array goes to a .npy file that lasts as long as this object."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._count = 0

    def text(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=False, default=self._plain)

    def remove_files(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def _plain(self, value: object) -> object:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Mapping):
            return dict(value)
        if not hasattr(value, "__array__"):
            raise TypeError(f"params cannot hold a {type(value).__name__}")
        array = np.asarray(value)
        if array.ndim == 0:
            return array.item()
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="gsyn-")
        self._count += 1
        path = Path(self._folder.name, f"array-{self._count}.npy")
        np.save(path, np.ascontiguousarray(array), allow_pickle=False)
        return str(path)
