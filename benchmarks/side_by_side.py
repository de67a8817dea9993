"""Runs gsyn and its baselines in turn on one machine, prints how they meet the targets, and writes JSON.

python3 benchmarks/side_by_side.py --output results.json
"""

import argparse
import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch_baseline

ROOT = Path(__file__).resolve().parents[1]
FASHION = ROOT / "params" / "fashion"
LEAST_RATE = 0.02
Figures = dict[str, Any]


class Comparison:
    def __init__(self, build: Path, threads: int) -> None:
        self.build, self.threads = build.resolve(), threads
        self.results: Figures = {"pytorch": torch_baseline.version(), "targets": []}

    def bench(self, model: Path, *options: str, folder: str | None = None) -> Figures:
        command = [str(self.build / "gsyn"), "bench", str(model), "--json", *options]
        figures: Figures = json.loads(subprocess.check_output(command, cwd=folder))
        layers = [layer for layer in figures["layers"] if layer["type"] == "lif"]
        figures["firing_rates"] = [layer["active_share"] for layer in layers]
        return figures

    def workload(self, name: str, *options: str) -> Figures:
        return self.bench(ROOT / "benchmarks" / "workloads" / f"{name}.yaml", "--device", "cuda", *options)

    def judge(self, name: str, found: float, target: float, at_least: bool, **details: object) -> None:
        met = found >= target if at_least else found <= target
        self.results["targets"].append({"name": name, "found": found, "target": target, "met": met, **details})
        bound = "at least" if at_least else "at most"
        print(f"{name:58} {found:7.2f}  {bound} {target:g}{'' if met else '  MISSED'}", flush=True)

    def race(self, name: str, ours: Figures, theirs: torch_baseline.Timing, target: float) -> None:
        if min(ours["firing_rates"]) < LEAST_RATE:
            raise SystemExit(f"{name}: a layer is nearly silent, so its time says nothing: {ours['firing_rates']}")
        ratio = theirs.microseconds_per_step / ours["microseconds_per_step"]
        self.judge(f"{name}: times as fast as PyTorch", ratio, target, True, gsyn=ours, baseline=asdict(theirs))
        self.show({"gsyn": ours, "PyTorch": asdict(theirs)})

    @staticmethod
    def show(sides: dict[str, Figures]) -> None:
        for side, figures in sides.items():
            rates = " ".join(f"{rate:.1%}" for rate in figures["firing_rates"])
            print(f"  {side:8} {figures['microseconds_per_step']:9.1f} µs a step, firing {rates}", flush=True)

    def spiking(self) -> None:
        baseline, ours = torch_baseline.fastest(torch_baseline.compiled, "spiking", "float32"), self.workload("spiking")
        self.race("spiking, float32", ours, baseline, 6)
        self.race("spiking, no time blocking", self.workload("spiking", "--no-time-blocking"), baseline, 3)
        halves = self.workload("spiking", "--precision", "float16")
        self.race("spiking, float16", halves, torch_baseline.fastest(torch_baseline.compiled, "spiking", "float16"), 2)
        self.judge("spiking: GB on the device", ours["peak_device_bytes"] / 1e9, 1, False)
        larger = self.workload("spiking", "--set", f"simulation.batch={10 * ours['batch']}", "--steps", "256")
        for what, key in [("time", "microseconds_per_step"), ("memory", "peak_device_bytes")]:
            self.judge(
                f"spiking: growth in {what} at 10 times the batch", larger[key] / ours[key], 11, False, gsyn=larger
            )

    def adex(self) -> None:
        baseline = torch_baseline.fastest(torch_baseline.compiled, "adex", "float32")
        self.race("spiking with a user's AdEx, float32", self.workload("adex"), baseline, 6)

    def odd(self) -> None:
        self.race(
            "odd, float32", self.workload("odd"), torch_baseline.fastest(torch_baseline.compiled, "odd", "float32"), 3
        )

    def conv(self) -> None:
        program = self.build / "benchmarks" / "deliveries"
        report = json.loads(
            subprocess.check_output([program, "--benchmark_filter=^conv/cuda/", "--benchmark_format=json"])
        )
        times: dict[str, dict[float, float]] = {}
        for entry in report["benchmarks"]:
            if entry["aggregate_name"] == "median":
                coding, route, percent = entry["name"].split("/")[2:5]
                times.setdefault(f"{coding}/{route}", {})[float(percent)] = entry["real_time"]
        self.results["conv"] = {"card": report["context"]["cuda"], "microseconds": times}
        for route in ["events", "auto"]:
            ratio = times["reals/cudnn"][0.5] / times[f"bits/{route}"][0.5]
            self.judge(f"conv at 0.5% on {route}: times as fast as cuDNN", ratio, 15, True)
        for coding in ["bits", "spikes", "reals"]:
            fixed = [times[route] for route in [f"{coding}/events", f"{coding}/native", "reals/cudnn"]]
            worst = max(time / min(route[at] for route in fixed) for at, time in times[f"{coding}/auto"].items())
            self.judge(f"conv of {coding}: auto's worst time over the best route's", worst, 1.15, False)

    def fashion(self) -> None:
        ours = self.bench(FASHION / "model.yaml", "--device", "cpu", "--threads", str(self.threads))
        self.race(
            f"Fashion-MNIST on {self.threads} threads", ours, torch_baseline.eager_fashion(FASHION, self.threads), 3
        )


PARTS: dict[str, Callable[[Comparison], None]] = {
    "spiking": Comparison.spiking,
    "adex": Comparison.adex,
    "odd": Comparison.odd,
    "conv": Comparison.conv,
    "fashion": Comparison.fashion,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="all but fashion need a GPU")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for fashion")
    options = parser.parse_args()
    comparison = Comparison(options.build, options.threads)
    for part in options.only:
        PARTS[part](comparison)
        options.output.write_text(json.dumps(comparison.results, indent=1) + "\n")
    if not all(target["met"] for target in comparison.results["targets"]):
        raise SystemExit("a target was missed")


if __name__ == "__main__":
    main()
