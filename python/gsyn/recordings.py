"""What probes have recorded, in forms that Matplotlib and pandas take."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Spikes = np.recarray[tuple[int], np.dtype[np.record]]


class Trace(dict[str | int, npt.NDArray[Any]]):
    """`value` is [frames, neurons], with a row for each `time` and a column for each `neuron`.

    As a dict, it has the columns of a table: "time", and then each neuron by its number.
    """

    def __init__(
        self, time: npt.NDArray[np.float64], neuron: npt.NDArray[np.int64], value: npt.NDArray[np.float32]
    ) -> None:
        super().__init__({"time": time})
        self.update(zip(neuron.tolist(), value.T, strict=True))
        self.time, self.neuron, self.value = time, neuron, value

    def __reduce__(self) -> tuple[Any, ...]:
        return Trace, (self.time, self.neuron, self.value)

    def __repr__(self) -> str:
        return f"<gsyn.Trace: value[{len(self.time)} times, {len(self.neuron)} neurons]>"


def probe_named(run: dict[str, Any], kind: str, name: str | None) -> str:
    """The only probe of its kind needs no name."""
    probes: list[str] = [each["name"] for each in run["probes"] if each["type"] == kind]
    if name is None and len(probes) == 1:
        return probes[0]
    if not probes:
        raise ValueError(f"the model has no {kind} probe; add {{type: {kind}, layer: NAME}} to its probes")
    if name is None or name not in probes:
        raise ValueError(f"probe: found {name!r}, expected one of the {kind} probes {probes}")
    return name


def check_batch(run: dict[str, Any], batch: int) -> None:
    if batch not in range(run["batch"]):
        raise ValueError(f"batch: found {batch}, expected 0 to {run['batch'] - 1}")


def read_spikes(folder: Path | None, probe: str, batch: int, dt: float) -> Spikes:
    """Without a folder, nothing has been recorded."""
    rows = np.empty((0, 3), np.int64) if folder is None else _spike_rows(folder, probe)
    steps, _, neurons = rows[rows[:, 1] == batch].T
    return np.rec.fromarrays([steps * dt, neurons], formats="f8,i8", names="time,neuron")


def read_trace(folder: Path | None, probe: str, batch: int, dt: float, period: int, neurons: list[int]) -> Trace:
    value = np.empty((0, len(neurons)), np.float32)
    if folder is not None:
        value = np.array(np.load(folder / f"{probe}.npy", mmap_mode="r")[:, int(batch)]).reshape(-1, len(neurons))
    return Trace(np.arange(1, len(value) + 1, dtype=np.float64) * period * dt, np.array(neurons, np.int64), value)


def _spike_rows(folder: Path, probe: str) -> npt.NDArray[np.int64]:
    """Of step, batch element and neuron."""
    # An earlier run may have left a file of the other format.
    listed = [file for file in (folder / f"{probe}.npy", folder / f"{probe}.csv") if file.exists()]
    file = max(listed, key=lambda each: each.stat().st_mtime_ns, default=folder / f"{probe}.csv")
    if file.suffix == ".npy":
        return np.asarray(np.load(file, mmap_mode="r"), dtype=np.int64)
    with file.open(encoding="utf-8") as table:
        if not (table.readline() and table.readline()):
            return np.empty((0, 3), np.int64)
    return np.loadtxt(file, np.int64, delimiter=",", skiprows=1, usecols=(0, 2, 3), ndmin=2)
