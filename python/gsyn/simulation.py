"""A model that Python steps, feeds and reads."""

import atexit
import contextlib
import html
import json
import math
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
from gsyn._output import Output, remove_temporary_folders
from gsyn._params import Path, names, on_host, params_of, without_autograd
from gsyn._process import LOST_GPU, gate, gpu_is_lost
from gsyn._progress import Progress
from gsyn.recordings import Spikes, Trace, check_batch, probe_named, read_spikes, read_trace
from gsyn.report import Report

_DLPACK_CUDA = 2
_LAYERS_WITH_THREADS = ("events", "frames", "images")
_FORMATS = {None: None, "last": _core.Format.nhwc, "first": _core.Format.nchw}
_OUTPUT_ADVICE = 'give Simulation output="FOLDER", or output=True for a temporary one'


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
    folder `output`, and True is a temporary one, which lasts as long as the simulation or one of its reports.
    Only the activity of `readable` layers can be read; by default that is all, and fewer is faster.
    `progress` turns the progress bar on or off; by default only long steps in a notebook have one.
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
        output: Path | bool | None = None,
        plugins: Path | Iterable[Path] = (),
        readable: str | Iterable[str] | None = None,
        stream: int = 0,
        train: bool = False,
        resume: bool = False,
        nir: Mapping[str, str | float] | None = None,
        progress: bool | None = None,
    ) -> None:
        params = params_of(model, set, plugins, precision)
        params.nir = {flag: str(value) for flag, value in (nir or {}).items()}
        own_output = None if output is None or output is False else Output(output)
        folder = None if own_output is None else own_output.name
        layers = None if readable is None else names(readable)
        if device == "cuda" and gpu_is_lost():
            raise RuntimeError(LOST_GPU)
        if device == "auto" and gpu_is_lost():
            warnings.warn(f"this simulation runs on the CPU, since {LOST_GPU}", stacklevel=2)
            device = "cpu"
        self._lock = threading.Lock()
        self._stream = stream
        self._has_output = folder is not None
        self._progress = progress
        self._resolved_params: bytes | None = None
        self._why_not_stepped: str | None = None
        self._why_not_used: str | None = None
        with gate:
            self._core = _core.Simulation(
                params, _core.SimulationOptions(device, route, threads or 0, folder, layers, stream, train, resume)
            )
            # Attributes are dropped in this order, so the core ends before a temporary folder goes.
            self._output = own_output
            _simulations.add(self)
        for warning in self._core.warnings():
            advice = f"; {_OUTPUT_ADVICE}" if warning.endswith("has no output folder") else ""
            warnings.warn(warning + advice, stacklevel=2)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[_core.Simulation]:
        if self._why_not_used:
            raise RuntimeError(self._why_not_used)
        with gate:
            # To wait would hang a signal handler that runs within a step.
            if not self._lock.acquire(blocking=False):
                raise RuntimeError("this simulation is busy with another call")
            try:
                if self._output and self._core.steps_done() > 0:
                    self._output.note_steps()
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
    def output(self) -> pathlib.Path | None:
        """The folder that has the probes' files."""
        return None if self._output is None else self._output.path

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
            progress = Progress(core, count, self._progress)

            def poll() -> None:
                gate.check()
                progress.show()

            try:
                core.step(count, poll)
            finally:
                progress.close()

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

    def run(self) -> Report:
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

    def spikes(self, probe: str | None = None, *, batch: int = 0) -> Spikes:
        """What a `spikes` probe has recorded so far: a NumPy record array with the fields `time` and `neuron`.

        A model's only such probe needs no name. A spike's time is the end of its step, in the unit of dt.
        """
        with self._alone() as core:
            folder, name, dt = self._recording(core, "spikes", probe, batch)
            return read_spikes(folder, name, batch, dt)

    def trace(self, probe: str | None = None, *, batch: int = 0) -> Trace:
        """What a `record` probe has recorded so far. A model's only such probe needs no name."""
        with self._alone() as core:
            folder, name, dt = self._recording(core, "record", probe, batch)
            period, neurons = core.record_axes(name)
            if period is None:
                raise ValueError(
                    f"probe {name!r} records by sample and not by time; "
                    f"read it with numpy.load(simulation.output / {name + '.npy'!r})"
                )
            return read_trace(folder, name, batch, dt, period, neurons)

    def _recording(
        self, core: _core.Simulation, kind: str, probe: str | None, batch: int
    ) -> tuple[pathlib.Path | None, str, float]:
        """The folder, unless no step has written to it, the probe's name, and dt."""
        if self._output is None:
            raise ValueError(f"probes need an output folder; {_OUTPUT_ADVICE}")
        run = json.loads(core.report())
        check_batch(run, batch)
        return self._output.own_path() if run["steps"] > 0 else None, probe_named(run, kind, probe), run["dt"]

    def report(self) -> Report:
        """What run.json holds: routes, firing rates, speed and, once it is closed, the probes' results."""
        with self._alone() as core:
            self._resolved_params = self._resolved_params or core.resolved_params()
            return Report(core.report(), self._resolved_params, self._output)

    def _summary(self) -> str:
        run = self.report()
        counts = {
            "layer": len(run["layers"]),
            "connection": len(run["connections"]),
            "neuron": sum(math.prod(layer["shape"]) for layer in run["layers"]),
        }
        parts = ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
        planned = "" if run["steps_planned"] is None else f" of {run['steps_planned']:,}"
        status = "" if run["status"] == "running" else f", {run['status']}"
        return (
            f"{pathlib.Path(run['model']).name} on {run['device']}: {parts}; "
            f"batch {run['batch']}, dt {run['dt']:g}, step {run['steps']:,}{planned}{status}"
        )

    def __repr__(self) -> str:
        try:
            return f"<gsyn.Simulation {self._summary()}>"
        except (AttributeError, RuntimeError):  # A debugger asks in the middle of the constructor, or of a call.
            return "<gsyn.Simulation, busy>"

    def _repr_html_(self) -> str | None:
        if self._lock.locked() or self._why_not_used:
            return None
        return f"<p><code>{html.escape(self._summary())}</code></p>{self.report()._network_html()}"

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
        endings.callback(remove_temporary_folders)
        for simulation in list(_simulations):
            if simulation._has_output:
                endings.callback(simulation._close, finished=simulation.steps_planned is not None)


os.register_at_fork(after_in_child=_in_child)
atexit.register(_at_exit)
