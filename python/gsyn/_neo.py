"""The spikes of an output folder as Neo's objects."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from gsyn.recordings import check_batch, read_spikes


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
    check_batch(run, batch)
    spikes = read_spikes(folder, probe, batch, run["dt"])
    layer = next(each for each in run["layers"] if each["name"] == layers[probe])
    ends = np.cumsum(np.bincount(spikes.neuron, minlength=math.prod(layer["shape"])))
    times = spikes.time[np.argsort(spikes.neuron, kind="stable")]
    return [
        neo.SpikeTrain(own, units=units, t_stop=run["steps"] * run["dt"], layer=layer["name"], neuron=neuron)
        for neuron, own in enumerate(np.split(times, ends[:-1]))
    ]
