"""From Python's values to params."""

import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def without_autograd(values: Any) -> Any:
    """A PyTorch tensor of any floating type becomes plain float32. Anything else stays as it is."""
    if not hasattr(values, "detach"):
        return values
    return values.detach().float() if values.is_floating_point() else values.detach()


class ParamsWriter:
    """Writes JSON, which is YAML too. An array goes to a .npy file in `folder`, or else in a temporary one."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._temporary: str | None = None
        self._process = os.getpid()

    def text(self, value: object) -> str:
        try:
            return json.dumps(value, ensure_ascii=False, default=self._plain)
        except RecursionError:
            raise ValueError("the nesting of the params is too deep") from None

    def remove_temporary_files(self) -> None:
        """A forked child leaves them to its parent."""
        if self._temporary is not None and os.getpid() == self._process:
            shutil.rmtree(self._temporary, ignore_errors=True)

    def _plain(self, value: Any) -> object:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Mapping):
            return dict(value)
        if not hasattr(value, "__array__"):
            raise TypeError(f"params cannot hold a {type(value).__name__}")
        array = np.asarray(without_autograd(value).cpu() if hasattr(value, "detach") else value)
        return array.item() if array.ndim == 0 else str(self._save(np.ascontiguousarray(array)))

    def _save(self, array: Any) -> Path:
        if self._folder is None:
            self._temporary = tempfile.mkdtemp(prefix="gsyn-")
            self._folder = Path(self._temporary)
        contents = io.BytesIO()
        np.save(contents, array, allow_pickle=False)
        # Named by its contents, it replaces nothing else.
        path = self._folder.absolute() / f"{hashlib.sha256(contents.getbuffer()).hexdigest()[:16]}.npy"
        if not path.exists() or path.stat().st_size != contents.tell():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents.getbuffer())
        return path
