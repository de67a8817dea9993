"""A model that Python steps, feeds and reads."""

import atexit
import contextlib
import json
import os
import pathlib
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

import gsyn._core as _core
from gsyn._dlpack import as_input
from gsyn._params import Path, names, on_host, params_of, without_autograd
from gsyn._process import LOST_GPU, gate, gpu_is_lost

_DLPACK_CUDA = 2
_LAYERS_WITH_THREADS = ("events", "frames", "images")
_FORMATS = {None: None, "last": _core.Format.nhwc, "first": _core.Format.nchw}


def _floats(values: Any) -> Any:
    """What is on the GPU stays there. Anything else becomes packed float32."""
    if hasattr(values, "__dlpack_device__") and values.__dlpack_device__()[0] == _DLPACK_CUDA:
        return values.detach().float().contiguous() if hasattr(values, "detach") else values
    with np.errstate(over="ignore"):  # `write` refuses the infinity that results.
        return np.asarray(without_autograd(values)).astype(np.float32, order="C", casting="same_kind", copy=False)


def _sequences(values: Any) -> npt.NDArray[Any]:
    """Booleans and bytes stay as small as they are."""
    array = on_host(values)
    return (
        np.ascontiguousarray(array).view(np.uint8)
        if array.dtype in (np.bool_, np.uint8)
        else np.asarray(_floats(array))
    )


class Simulation:
    """A model from a YAML or NIR file or a dict, in which arrays may stand for .npy files.

    `set` maps keys such as "layers.cells.tau" to values, and None removes one. Probes and learned weights go to the
    folder `output`. Only the activity of `readable` layers can be read; by default that is all, and fewer is faster.
    With `train` its steps are those of `gsyn train`, and with `resume` it goes on from the folder's newest checkpoint.
    `nir` has the flags of `gsyn convert`, as in {"from": "snntorch"}. Bad params and arguments raise ValueError.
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
        train: bool = False,
        resume: bool = False,
        nir: Mapping[str, str | float] | None = None,
    ) -> None:
        params = params_of(model, set, plugins, precision)
        params.nir = {flag: str(value) for flag, value in (nir or {}).items()}
        folder = None if output is None else os.fspath(output)
        layers = None if readable is None else names(readable)
        if device == "cuda" and gpu_is_lost():
            raise RuntimeError(LOST_GPU)
        if device == "auto" and gpu_is_lost():
            warnings.warn(f"this simulation runs on the CPU, since {LOST_GPU}", stacklevel=2)
            device = "cpu"
        self._lock = threading.Lock()
        self._stream = stream
        self._has_output = folder is not None
        self._why_not_stepped: str | None = None
        self._why_not_used: str | None = None
        with gate:
            self._core = _core.Simulation(
                params, _core.SimulationOptions(device, route, threads or 0, folder, layers, stream, train, resume)
            )
            _simulations.add(self)
        for warning in self._core.warnings():
            warnings.warn(warning, stacklevel=2)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[_core.Simulation]:
        if self._why_not_used:
            raise RuntimeError(self._why_not_used)
        with gate:
            # To wait would hang a signal handler that runs within a step.
            if not self._lock.acquire(blocking=False):
                raise RuntimeError("this simulation is busy with another call")
            try:
                yield self._core
            finally:
                self._lock.release()

    @contextlib.contextmanager
    def _stepping(self) -> Iterator[_core.Simulation]:
        with self._alone() as core:
            if self._why_not_stepped:
                raise RuntimeError(self._why_not_stepped)
            yield core

    def _inherit(self) -> None:
        """In a forked child, where it is a copy without the parent's threads, files and GPU."""
        advice = "; make the simulation in the process that steps it"
        if self.device == "cuda":
            self._why_not_used = LOST_GPU
        elif self._lock.locked():
            self._why_not_used = f"this simulation was in the middle of a call when the process was forked{advice}"
        elif self._has_output:
            self._why_not_stepped = f"this process was forked, and the output folder belongs to its parent{advice}"
        elif any(layer["type"] in _LAYERS_WITH_THREADS for layer in json.loads(self._core.report())["layers"]):
            self._why_not_stepped = f"this process was forked, and lacks the threads that decode the input{advice}"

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
        with self._stepping() as core:
            core.step(count, gate.check)

    def reset(self) -> None:
        """Returns all states, what was fed and `steps_done` to their start. The weights stay."""
        with self._stepping() as core:
            core.reset()

    def __call__(
        self,
        sequences: Any,
        layer: str | Sequence[str | tuple[str, str]] | None = None,
        variable: str = "activity",
        *,
        batch_first: bool = False,
        features: Literal["last", "first"] | None = None,
        reset: bool = True,
    ) -> Any:
        """Takes [frames, samples, …shape] through the model, and returns a layer's [steps, samples, …shape].

        Several inputs take a dict by their names. A list of layers, or of pairs of a layer and a variable, gives a
        list of arrays. Without a layer it is the model's last.

        There may be any number of samples, and each starts from rest. Without `reset`, one batch goes on from the
        simulation's present state, as it would with `feed` and `step`.
        """
        if features not in _FORMATS:
            raise ValueError(f"features: found {features!r}, expected 'last' or 'first'")
        named = sequences if isinstance(sequences, Mapping) else {"": sequences}
        inputs = [(name, _sequences(values)) for name, values in named.items()]
        is_list = layer is not None and not isinstance(layer, str)
        wanted = [layer or ""] if layer is None or isinstance(layer, str) else layer
        if not wanted:
            raise ValueError("found no layers to return, expected at least one")
        outputs = [(each, variable) if isinstance(each, str) else each for each in wanted]
        with self._stepping() as core:
            arrays = core.call(inputs, outputs, batch_first, _FORMATS[features], reset, gate.check)
        return arrays if is_list or len(arrays) > 1 else arrays[0]

    def save_checkpoint(self) -> pathlib.Path:
        """Adds one to the output folder, for `resume` or `--resume`."""
        with self._stepping() as core:
            return pathlib.Path(core.save_checkpoint())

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

    def synapses(self, connection: str) -> npt.NDArray[np.float64]:
        """A row of pre, post, weight and delay for each synapse of a sparse connection, as its key synapses takes."""
        with self._alone() as core:
            rows: npt.NDArray[np.float64] = core.synapses(connection)
        return rows

    def write(self, part: str, variable: str, values: Any) -> None:
        """Sets a state, weights or a bias, from the host or from the simulation's GPU."""
        floats = _floats(values)
        with self._alone() as core:
            core.write(part, variable, as_input(floats, self._stream))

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
        self._close(finished=True)

    def _close(self, *, finished: bool) -> None:
        """Unless it has finished, the learned weights of an earlier run in the folder are kept too."""
        if self._why_not_stepped or self._why_not_used:
            return  # That is for the parent process to do.
        with self._alone() as core:
            core.close(finished)

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._close(finished=error is None)


_simulations: weakref.WeakSet[Simulation] = weakref.WeakSet()


def _in_child() -> None:
    for simulation in list(_simulations):
        simulation._inherit()


def _at_exit() -> None:
    """Stops daemon threads between two steps, and completes the folders, since Python may never destroy a model."""
    if threading.active_count() > 1:
        _core.allow_leaks()
    gate.close(for_good=True)
    with contextlib.ExitStack() as endings:
        for simulation in list(_simulations):
            if simulation._has_output:
                endings.callback(simulation._close, finished=simulation.steps_planned is not None)


os.register_at_fork(after_in_child=_in_child)
atexit.register(_at_exit)
