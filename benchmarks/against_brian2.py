"""Runs three networks in gsyn and in Brian2's compiled standalone mode, on one core, and compares times and spikes.

python3 benchmarks/against_brian2.py    needs brian2 and a C++ compiler; about three minutes

Each side draws its own wiring and drive. The times leave out set-up and compiling.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np
import numpy.typing as npt
from brian2 import Hz, ms
from circuits import MODELS, ROOT

Array = npt.NDArray[Any]
SETTLING_MS = 200


def brunel() -> list[Any]:
    cells = b2.NeuronGroup(
        12500,
        "dv/dt = -v / (20 * ms) : 1 (unless refractory)",
        threshold="v >= 20",
        reset="v = 10",
        refractory=2 * ms,
        method="exact",
    )
    parts = [cells, b2.PoissonInput(cells, "v", 1000, 20 * Hz, 0.1)]
    for pre, weight, indegree in [(cells[:10000], 0.1, 1000), (cells[10000:], -0.5, 250)]:
        parts.append(b2.Synapses(pre, cells, on_pre=f"v += {weight}", delay=1.5 * ms))
        parts[-1].connect(i=f"k for k in sample(N_pre, size={indegree})")
    return parts


def coba() -> list[Any]:
    equations = """
    dv/dt = (-40 - v - ge * v + gi * (-80 - v)) / (20 * ms) : 1 (unless refractory)
    dge/dt = -ge / (5 * ms) : 1
    dgi/dt = -gi / (10 * ms) : 1
    """
    cells = b2.NeuronGroup(
        4000, equations, threshold="v >= -50", reset="v = -60", refractory=5 * ms, method="exponential_euler"
    )
    cells.v = "-60 + 10 * rand()"
    parts = [cells]
    for pre, statement in [(cells[:3200], "ge += 0.4"), (cells[3200:], "gi += 5.1")]:
        parts.append(b2.Synapses(pre, cells, on_pre=statement, delay=0.7 * ms))
        parts[-1].connect(p=0.02)
    return parts


def song_stdp() -> list[Any]:
    equations = "dv/dt = (-74 - v - ge * v) / (10 * ms) : 1\ndge/dt = -ge / (5 * ms) : 1"
    cell = b2.NeuronGroup(1, equations, threshold="v >= -54", reset="v = -60", method="exponential_euler")
    cell.v = -60
    inputs = b2.PoissonGroup(1000, 15 * Hz)
    synapses = b2.Synapses(
        inputs,
        cell,
        "w : 1\ndbefore/dt = -before / (20 * ms) : 1 (event-driven)\ndafter/dt = -after / (20 * ms) : 1 (event-driven)",
        on_pre="ge += w; before += 0.0001; w = clip(w + after, 0, 0.01)",
        on_post="after -= 0.000105; w = clip(w + before, 0, 0.01)",
    )
    synapses.connect()
    synapses.w = "0.01 * rand()"
    return [cell, inputs, synapses]


# With the layer that is compared, its neurons, and the ms of a run.
NETWORKS: dict[str, tuple[Callable[[], list[Any]], str, int, int]] = {
    "brunel": (brunel, "E", 10000, 2000),
    "coba": (coba, "E", 3200, 10000),
    "song_stdp": (song_stdp, "cell", 1, 100000),
}


def in_brian2(name: str, folder: Path, seed: int) -> tuple[float, Array, Array]:
    """The seconds of the steps, and the time in ms and the neuron of each spike."""
    build, _, neurons, duration = NETWORKS[name]
    b2.device.reinit()
    b2.set_device("cpp_standalone", directory=str(folder))
    b2.prefs.core.default_float_dtype = np.float32
    b2.seed(seed)
    parts = build()
    spikes = b2.SpikeMonitor(parts[0][:neurons])
    b2.Network(*parts, spikes).run(duration * ms)
    return b2.device._last_run_time, spikes.t / ms, spikes.i[:]


def in_gsyn(gsyn: Path, name: str, folder: Path, seed: int) -> tuple[float, Array, Array]:
    _, layer, _, duration = NETWORKS[name]
    command = [str(gsyn), "run", str(MODELS[name]), "--output", str(folder), "--device", "cpu", "--threads", "1"]
    command += ["--steps", str(10 * duration), "--set", f"simulation.seed={seed}"]
    command += ["--set", f"probes={{spikes: {{type: spikes, layer: {layer}, format: npy}}}}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    steps, _, neurons = np.load(folder / "spikes.npy").T
    return json.loads((folder / "run.json").read_text(encoding="utf-8"))["seconds"], steps / 10, neurons


def figures_of(name: str, seconds: float, times: Array, neurons: Array) -> list[float]:
    """The µs of a step, the rate in Hz, and the mean coefficient of variation of each neuron's intervals."""
    _, _, count, duration = NETWORKS[name]
    times, neurons = times[times > SETTLING_MS], neurons[times > SETTLING_MS]
    trains = np.split(times[np.argsort(neurons, kind="stable")], np.cumsum(np.bincount(neurons))[:-1])
    intervals = [np.diff(train) for train in trains if len(train) > 3]
    variation = float(np.mean([each.std() / each.mean() for each in intervals]))
    return [1e5 * seconds / duration, 1000 * len(times) / count / (duration - SETTLING_MS), variation]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", type=Path, default=ROOT / "build" / "gsyn")
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(f"{'The least and the most of the seeds':36} {'µs a step':>16} {'Hz':>16} {'CV':>16}")
    for name in options.only:
        sides: dict[str, list[list[float]]] = {"gsyn": [], f"Brian2 {b2.__version__}": []}
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(1, options.seeds + 1):
                runs = in_gsyn(options.gsyn, name, Path(folder, "gsyn"), seed), in_brian2(name, Path(folder, "b"), seed)
                for figures, run in zip(sides.values(), runs, strict=True):
                    figures.append(figures_of(name, *run))
        for side, figures in sides.items():
            spans = [f"{min(column):.3g} to {max(column):.3g}" for column in zip(*figures, strict=True)]
            print(f"{name:12} {side:23}", *(f"{span:>16}" for span in spans), flush=True)


if __name__ == "__main__":
    main()
