"""Times the recurrent networks, the microcircuit's start and its recording, and how set-up grows with the synapses.

python3 benchmarks/circuits.py                                   needs a GPU and PyTorch
python3 benchmarks/circuits.py --device cpu --threads 1 --only coba brunel song_stdp
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MODELS = {
    "microcircuit": ROOT / "params" / "microcircuit.yaml",
    "brunel": ROOT / "params" / "brunel.yaml",
    "song_stdp": ROOT / "params" / "song_stdp.yaml",
    "coba": ROOT / "benchmarks" / "workloads" / "coba.yaml",
    "plastic": ROOT / "benchmarks" / "workloads" / "plastic.yaml",
    "recurrent": ROOT / "benchmarks" / "workloads" / "recurrent.yaml",
}
POPULATIONS = "[L23E, L23I, L4E, L4I, L5E, L5I, L6E, L6I]"


class Timer:
    def __init__(self, options: argparse.Namespace, output: Path) -> None:
        self.gsyn, self.output = options.gsyn, output
        self.options = ["--device", options.device] + ["--threads", str(options.threads)] * bool(options.threads)

    def bench(self, name: str, *options: str) -> Any:
        command = [self.gsyn, "bench", MODELS[name], "--json", *self.options, *options]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    def run(self, name: str, *options: str) -> tuple[float, float]:
        """The seconds of the whole command, and the µs of a step."""
        start = time.perf_counter()
        command = [self.gsyn, "run", MODELS[name], "--output", self.output / name, *self.options, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        report = json.loads((self.output / name / "run.json").read_text(encoding="utf-8"))
        return seconds, 1e6 * report["seconds"] / report["steps"]

    def start_seconds(self, name: str, *options: str) -> list[float]:
        return [self.run(name, "--steps", "1", *options)[0] for _ in range(3)]


def time_microcircuit(timer: Timer, steps: list[str]) -> None:
    starts = ", ".join(f"{seconds:.2f}" for seconds in timer.start_seconds("microcircuit"))
    print(f"microcircuit: three runs of one step take {starts} s")
    plain = timer.run("microcircuit", *steps)[1]
    print(f"microcircuit: a run takes {plain:.2f} µs a step")
    for form in ("npy", "csv"):
        probe = f"probes.spikes={{type: spikes, layer: {POPULATIONS}, format: {form}}}"
        recording = timer.run("microcircuit", *steps, "--set", probe)[1]
        print(f"microcircuit: with every spike in .{form} files, {recording:.2f} µs, or {recording / plain - 1:+.1%}")


def time_growth(timer: Timer) -> None:
    """The neurons stay the same, and each gets more synapses."""
    for indegree in (1, 1_000, 10_000, 100_000):
        options = ["--set", f"connections.from.indegree={indegree}", "--set", "connections.from.repeats=true"]
        seconds = statistics.median(timer.start_seconds("brunel", *options))
        figures = timer.bench("brunel", "--steps", "1", *options)
        megabytes = [round(figures[f"peak_{side}_bytes"] / 1e6) for side in ("device", "host")]
        print(f"{25_000 * indegree:>13,} synapses: {seconds:.2f} s to the first step;", end=" ")
        print("{} MB on the device, {} MB on the host".format(*megabytes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", type=Path, default=ROOT / "build" / "gsyn")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--only", nargs="+", choices=[*MODELS, "growth"], default=[*MODELS, "growth"])
    parser.add_argument("--steps", help="for shorter runs")
    parser.add_argument("--alone", action="store_true", help="without PyTorch")
    options = parser.parse_args()
    steps = ["--steps", options.steps] if options.steps else []
    with tempfile.TemporaryDirectory() as folder:
        timer = Timer(options, Path(folder))
        if "microcircuit" in options.only:
            time_microcircuit(timer, steps)
        for name in (name for name in MODELS if name in options.only):
            figures = timer.bench(name, *steps, "--set", "probes=null")
            microseconds = figures["microseconds_per_step"]
            shares = ", ".join(f"{layer['active_share']:.3%}" for layer in figures["layers"])
            print(
                f"{name}: {microseconds:.2f} µs a step in {figures['peak_device_bytes'] / 1e6:.0f} MB; active: {shares}"
            )
            if name == "recurrent" and options.device == "cuda" and not options.alone:
                from torch_baseline import compiled_recurrent

                peer = compiled_recurrent()
                print(f"{name}: {peer.microseconds_per_step / microseconds:.2f} times as fast as PyTorch: {peer}")
        if "growth" in options.only:
            time_growth(timer)


if __name__ == "__main__":
    main()
