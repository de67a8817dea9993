"""A model that Python steps, feeds and reads."""

import contextlib
import json
import os
import pathlib
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

import gsyn._core as _core
from gsyn._params import ParamsWriter, without_autograd

Path = str | os.PathLike[str]
_DLPACK_CUDA = 2


def _names(given: Path | Iterable[Path]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(name) for name in given]


def _floats(values: Any) -> Any:
    """What is on the GPU stays there. Anything else becomes packed float32."""
    if hasattr(values, "__dlpack_device__") and values.__dlpack_device__()[0] == _DLPACK_CUDA:
        return values.detach().float().contiguous() if hasattr(values, "detach") else values
    return np.asarray(without_autograd(values)).astype(np.float32, order="C", casting="same_kind", copy=False)


class Simulation:
    """A model from a YAML file or a dict, in which arrays may stand for .npy files.

    `set` maps keys such as "layers.cells.tau" to values, and None removes one. Probes and learned weights go to the
    folder `output`. Only the activity of `readable` layers can be read; by default that is all, and fewer is faster.
    Bad params and arguments raise ValueError.
    """

    def __init__(
        self,
        model: Path | Mapping[str, Any],
        *,
        set: Mapping[str, Any] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        route: str = "auto",
        precision: Literal["float32", "tf32", "float16"] = "float32",
        threads: int | None = None,
        output: Path | None = None,
        plugins: Path | Iterable[Path] = (),
        readable: str | Iterable[str] | None = None,
        stream: int = 0,
    ) -> None:
        writer = ParamsWriter(None if output is None else pathlib.Path(output, "arrays"))
        weakref.finalize(self, writer.remove_temporary_files)
        file, text = ("model", writer.text(model)) if isinstance(model, Mapping) else (os.fspath(model), None)
        overrides = [f"{key}={writer.text(value)}" for key, value in (set or {}).items()]
        folder = None if output is None else os.fspath(output)
        layers = None if readable is None else _names(readable)
        self._core = _core.Simulation(
            _core.Params(file, text, overrides, _names(plugins), precision),
            _core.SimulationOptions(device, route, threads or 0, folder, layers, stream),
        )
        self._lock = threading.Lock()
        for warning in self._core.warnings():
            warnings.warn(warning, stacklevel=2)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[_core.Simulation]:
        # To wait would hang a signal handler that runs within a step.
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("this simulation is busy with another call")
        try:
            yield self._core
        finally:
            self._lock.release()

    @property
    def device(self) -> str:
        return str(self._core.device().name)

    @property
    def steps_done(self) -> int:
        with self._alone() as core:
            return int(core.steps_done())

    @property
    def steps_planned(self) -> int | None:
        """simulation.steps, or else what uses an input's source up. A model with neither has None."""
        planned: int | None = self._core.steps_planned()
        return planned

    def step(self, count: int = 1) -> None:
        """Other threads run meanwhile. Ctrl-C stops it between two steps, and it can go on from there."""
        with self._alone() as core:
            core.step(count)

    def run(self) -> dict[str, Any]:
        """Takes the planned steps that are left, closes the simulation and returns its report."""
        if self.steps_planned is None:
            raise ValueError("this model has no end; give it simulation.steps, or call step")
        self.step(max(self.steps_planned - self.steps_done, 0))
        self.close()
        return self.report()

    def feed(self, layer: str, values: Any) -> None:
        """An input layer without a source shows these, [batch, …shape], from the next step on."""
        self.write(layer, "input", values)

    def read(self, part: str, variable: str = "activity") -> npt.NDArray[np.float32]:
        """A copy of a layer's "activity" or of a state such as "v", or of a connection's "weights" or "bias"."""
        with self._alone() as core:
            values: npt.NDArray[np.float32] = core.read(part, variable)
        return values

    def write(self, part: str, variable: str, values: Any) -> None:
        """Sets a state, weights or a bias, from the host or from the simulation's GPU."""
        tensor = _core.Input(_floats(values), _core.Format.nhwc, True)
        with self._alone() as core:
            core.write(part, variable, tensor)

    def view(self, part: str, variable: str = "activity") -> Any:
        """The memory itself, for numpy.from_dlpack or torch.from_dlpack. It outlasts the simulation.

        What is written to it counts from the next step on. Activity must not be written, and is that of the latest
        step only until the next.
        """
        with self._alone() as core:
            return core.view(part, variable)

    def report(self) -> dict[str, Any]:
        """What run.json holds: routes, firing rates, speed and, once it is closed, the probes' results."""
        with self._alone() as core:
            report: dict[str, Any] = json.loads(core.report())
        return report

    def close(self) -> None:
        """Completes the output folder. The simulation can then be read, but not stepped."""
        with self._alone() as core:
            core.close()

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
