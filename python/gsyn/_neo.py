"""The spikes of an output folder as Neo's objects."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np


def spike_trains(output: str | os.PathLike[str], probe: str, *, batch: int = 0, units: str = "ms") -> list[Any]:
    """A neo.SpikeTrain for each neuron of the layer that a `spikes` probe watched, as Elephant takes them.

    `units` is that of the model's dt. A spike's time is the end of its step. It needs the package neo.
    """
    import neo

    folder = Path(output).expanduser()
    run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    layers = {each["name"]: each["layer"] for each in run["probes"] if each["type"] == "spikes"}
    if probe not in layers:
        raise ValueError(f"{folder} has no spikes probe {probe!r}; it has {sorted(layers)}")
    if "steps" not in run:
        raise ValueError(f"the run in {folder} has not ended")
    if not 0 <= batch < run["batch"]:
        raise ValueError(f"batch: found {batch}, expected 0 to {run['batch'] - 1}")
    rows = _rows(folder, probe)
    steps, _, neurons = rows[rows[:, 1] == batch].T
    layer = next(each for each in run["layers"] if each["name"] == layers[probe])
    ends = np.cumsum(np.bincount(neurons, minlength=math.prod(layer["shape"])))
    times = steps[np.argsort(neurons, kind="stable")] * run["dt"]
    return [
        neo.SpikeTrain(own, units=units, t_stop=run["steps"] * run["dt"], layer=layer["name"], neuron=neuron)
        for neuron, own in enumerate(np.split(times, ends[:-1]))
    ]


def _rows(folder: Path, probe: str) -> np.ndarray[Any, np.dtype[np.int64]]:
    """Of step, batch element and neuron."""
    if (array := folder / f"{probe}.npy").exists():
        return np.asarray(np.load(array), dtype=np.int64)
    lines = (folder / f"{probe}.csv").read_text(encoding="utf-8").splitlines()[1:]
    if not lines:
        return np.empty((0, 3), np.int64)
    return np.loadtxt(lines, np.int64, delimiter=",", usecols=(0, 2, 3), ndmin=2)
