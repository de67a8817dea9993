"""What splitting a run over ranks costs: measured on CPU cores, and projected for many GPUs.

python3 benchmarks/scaling.py measure --ranks 8
python3 benchmarks/scaling.py memory --ranks 8
python3 benchmarks/scaling.py project --microseconds 95
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SPIKING = ROOT / "benchmarks" / "workloads" / "spiking.yaml"
SIDES = {"frames": 128} | {
    f"{kind}{stage}": 256 >> stage + (kind == "pool") for stage in range(1, 6) for kind in ["conv", "pool"]
}
AFTER_THREE_STAGES = ["conv4", "pool4", "conv5", "pool5", "dense1", "dense2"]


def grid(tiles: int) -> tuple[int, int]:
    x = max(parts for parts in range(1, math.isqrt(tiles) + 1) if tiles % parts == 0)
    return tiles // x, x


def enlarged(y: int, x: int, dropped: list[str]) -> list[str]:
    """The workload with y by x frames side by side."""
    settings = [f"{section}{name}=null" for name in dropped for section in ["layers.", "connections.to_"]]
    for name, side in SIDES.items():
        if name not in dropped:
            settings.append(f"layers.{name}.shape=[{y * side}, {x * side}, {2 if name == 'frames' else 128}]")
    return [str(SPIKING), *[f"--set={setting}" for setting in settings]]


def first_stages(y: int, x: int, batch: int, steps: int) -> list[str]:
    options = ["--device=cpu", "--route=events", "--threads=1", f"--steps={steps}"]
    return [*enlarged(y, x, AFTER_THREE_STAGES), f"--set=simulation.batch={batch}", *options]


def launch(ranks: int) -> list[str]:
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)]


def measure(gsyn: str, ranks: int, steps: int, repeats: int) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < ranks:
        raise SystemExit(f"{ranks} ranks need as many cores, and there are {len(cpus)}")

    def command(y: int, x: int, batch: int) -> list[str]:
        return [gsyn, "run", *first_stages(y, x, batch, steps)]

    def slowest(commands: list[list[str]]) -> float:
        """Milliseconds a step."""
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder) / str(number) for number in range(len(commands))]
            jobs = [
                subprocess.Popen([*line, f"--output={output}"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                for line, output in zip(commands, outputs, strict=True)
            ]
            for job in jobs:
                printed = job.communicate()[0]
                if job.returncode != 0:
                    raise SystemExit(printed.decode())
            return max(1000 * float(json.loads((path / "run.json").read_text())["seconds"]) / steps for path in outputs)

    y, x = grid(ranks)
    cases = {
        "independent": [command(1, 1, 1)] * ranks,
        "batch": [launch(ranks) + command(1, 1, ranks)],
        "tiles": [[*launch(ranks), *command(y, x, 1), f"--split=y={y},x={x}"]],
    }
    rounds = [{name: slowest(commands) for name, commands in cases.items()} for _ in range(repeats)]
    times = {name: statistics.median(found[name] for found in rounds) for name in cases}
    print(f"{ranks} ranks    ms a step  lost")
    for name, time in times.items():
        print(f"{name:12} {time:8.2f} {1 - times['independent'] / time:6.1%}")


def memory(gsyn: str, ranks: int) -> None:
    y, x = grid(ranks)
    print(f"frames of {128 * y} by {128 * x}\ntiles  peak MB of the largest rank")
    for count in (count for count in range(1, ranks + 1) if ranks % count == 0):
        split = "--split=y={},x={}".format(*grid(count))
        command = [*launch(count), gsyn, "bench", *first_stages(y, x, 1, 32), split, "--json"]
        print(f"{count:5} {json.loads(subprocess.check_output(command))['peak_host_bytes'] / 1e6:8.1f}")


def project(gsyn: str, device: str, compute: float, latency: float, gigabytes: float) -> None:
    print("| GPUs | Frame | Bytes sent a step | Exchanges a step | µs a step | Efficiency |\n|---|---|---|---|---|---|")
    for gpus in [8, 64, 256, 1024]:
        y, x = grid(gpus)
        plan = subprocess.check_output(
            [gsyn, "check", *enlarged(y, x, []), f"--device={device}", f"--split=y={y},x={x}"], text=True
        )
        sent, exchanges = map(float, re.findall(r"sends: (\S+) bytes in (\S+) exchanges", plan)[0])
        total = compute + exchanges * latency * math.log2(gpus) + sent / (1000 * gigabytes)
        print(
            f"| {gpus:,} | {128 * y}×{128 * x} | {sent:,.0f} | {exchanges:.2f} | {total:.0f} | {compute / total:.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", default=os.fspath(ROOT / "build" / "gsyn"), help="the gsyn program")
    verbs = parser.add_subparsers(dest="verb", required=True)
    measuring = verbs.add_parser("measure", help="time single-thread ranks against independent runs side by side")
    measuring.add_argument("--ranks", type=int, default=8)
    measuring.add_argument("--steps", type=int, default=128)
    measuring.add_argument("--repeats", type=int, default=5)
    sizing = verbs.add_parser("memory", help="cut one large frame into ever more tiles; any number of cores will do")
    sizing.add_argument("--ranks", type=int, default=8)
    projecting = verbs.add_parser("project", help="add a model of the exchanges to the time of one GPU")
    projecting.add_argument("--microseconds", type=float, required=True, help="of a step of `spiking` on one GPU")
    projecting.add_argument("--device", default="auto", help="whose plan gives the bytes")
    projecting.add_argument(
        "--latency", type=float, default=20, help="µs of an exchange, for each doubling of the GPUs"
    )
    projecting.add_argument("--gigabytes", type=float, default=5, help="a second, from one GPU to another")
    options = parser.parse_args()
    if options.verb == "measure":
        measure(options.gsyn, options.ranks, options.steps, options.repeats)
    elif options.verb == "memory":
        memory(options.gsyn, options.ranks)
    else:
        project(options.gsyn, options.device, options.microseconds, options.latency, options.gigabytes)


if __name__ == "__main__":
    main()
