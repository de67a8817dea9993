"""Times whole runs, and measures whether their memory grows with the steps.

python3 benchmarks/runs.py --device cuda
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
FASHION = ROOT / "params" / "fashion"
ROUTES = {"cpu": ["auto", "events", "onednn", "reference"], "cuda": ["auto", "native", "events", "cudnn", "cudnn_nchw"]}

# It has every part that handles more data as a run goes on: an input, a delay history and a recording.
STREAMING = """
layers:
  frames: {type: input, shape: [16, 16, 2], source: frames.npy}
  cells: {type: lif, shape: [16, 16, 4], tau: 2}
connections:
  drive: {type: conv, pre: frames, post: cells, kernel: 3, delay: 20, weights: {type: uniform, high: 0.3}}
probes:
  spikes: {type: record, layer: cells, region: {y: [0, 1]}}
"""


LEARNING = """
simulation: {batch: 4}
layers:
  noise: {type: poisson, shape: [16, 16, 2], rate: 0.05}
  cells: {type: lif, shape: [8, 8, 8], tau: 10}
connections:
  drive:
    {type: conv, pre: noise, post: cells, kernel: 4, weights: {type: uniform}, normalise: {type: sum, to: 18},
     learn: {type: stdp, potentiation: 0.001, depression: 0.001}}
probes:
  rate: {type: rates, layer: cells, every: 100}
  weights: {type: weights, connection: drive, every: 1000}
"""


def gpu_megabytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, text=True).split())) * 2**20 / 1e6


def host_megabytes(pid: int) -> float:
    """Resident memory without the mapped libraries, whose share varies from run to run."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon:", "RssShmem:"))) * 1024 / 1e6


def peak_megabytes(command: list[str], on_gpu: bool) -> tuple[float, float]:
    host = gpu = 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            host = max(host, host_megabytes(process.pid))
            gpu = max(gpu, gpu_megabytes() if on_gpu else 0)
            time.sleep(0.005)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return host, gpu


def time_fashion(run: list[str], routes: list[str], output: Path) -> None:
    expected = np.load(FASHION / "expected" / "scores.npy")
    print("route       ms a step  correct  within 0.01")
    for route in routes:
        seconds = []
        for _ in range(5):
            subprocess.run([*run, str(FASHION / "model.yaml"), "--route", route], check=True, stdout=subprocess.DEVNULL)
            report = json.loads((output / "run.json").read_text())
            seconds.append(report["seconds"] / report["steps"])
        close = (np.abs(np.load(output / "scores.npy") - expected).max(axis=1) <= 0.01).sum()
        print(f"{route:10} {1000 * statistics.median(seconds):10.3f} {report['probes'][1]['correct']:8} {close:12}")
    print(f"on {report['device_description']}")


def measure_memory(run: list[str], on_gpu: bool, model: Path, lengths: list[int]) -> None:
    print(f"\n{model.stem}\n    steps  host MB  GPU MB")
    for steps in lengths:
        host, gpu = peak_megabytes([*run, str(model), "--steps", str(steps)], on_gpu)
        print(f"{steps:9} {host:8.1f} {gpu:7.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", default=os.fspath(ROOT / "build" / "gsyn"), help="the gsyn program")
    parser.add_argument("--device", choices=ROUTES, required=True)
    parts = ["fashion", "streaming", "stdp"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, on_gpu = Path(name), options.device == "cuda"
        run = [options.gsyn, "run", "--device", options.device, "--output", str(folder / "results")]
        if "fashion" in options.only:
            time_fashion(run, ROUTES[options.device], folder / "results")
        if "streaming" in options.only:
            lengths = [20_000, 200_000, 1_000_000]
            frames = np.random.default_rng(0).integers(2, size=(max(lengths), 16, 16, 2), dtype=np.uint8)
            np.save(folder / "frames.npy", frames)
            (folder / "streaming.yaml").write_text(STREAMING)
            measure_memory(run, on_gpu, folder / "streaming.yaml", lengths)
        if "stdp" in options.only:
            (folder / "stdp.yaml").write_text(LEARNING)
            measure_memory(run, on_gpu, folder / "stdp.yaml", [10_000, 100_000, 1_000_000])


if __name__ == "__main__":
    main()
