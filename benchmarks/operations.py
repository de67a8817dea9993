"""Sets each operation beside PyTorch's on the GPU, and prints a Markdown table.

python3 benchmarks/operations.py
"""

import argparse
import json
import subprocess
from pathlib import Path

import torch_operations

ROOT = Path(__file__).resolve().parents[1]
SLOWEST_RATIO = 1.1
LEAST_SHARE = 0.8


def is_bound_by_memory(name: str) -> bool:
    return "conv" not in name and not name.startswith("batch_norm_")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "benchmarks" / "operations")
    parser.add_argument("--type", choices=["float32", "float16"], default="float32")
    parser.add_argument("--only", default=".*", help="a regular expression for the operations' names")
    parser.add_argument("--eager", action="store_true", help="leave out PyTorch's compiler, which takes a minute")
    options = parser.parse_args()
    command = [options.program, f"--benchmark_filter=^{options.type}/({options.only})/", "--benchmark_format=json"]
    report = json.loads(subprocess.check_output(command))
    print(f"{report['context']['card']}, copy rate {float(report['context']['copy rate in TB/s']):.2f} TB/s\n")
    torch_operations.configure()

    rows: dict[str, dict[str, str]] = {}
    misses = []
    for ours in (entry for entry in report["benchmarks"] if entry["aggregate_name"] == "median"):
        name, shape = ours["name"].split("/")[1:3]
        theirs = torch_operations.microseconds(name, list(map(int, shape.split("x"))), options.type, not options.eager)
        share = f"{ours['of_copy']:.0%} ({ours['of_equal_copy']:.0%})" if is_bound_by_memory(name) else ""
        rows.setdefault(name, {})[shape] = f"{ours['real_time']:.1f} | {theirs:.1f} | {share}"
        if ours["real_time"] > SLOWEST_RATIO * theirs:
            misses.append(f"{name} on {shape} takes {ours['real_time'] / theirs:.2f} times PyTorch's time")
        if is_bound_by_memory(name) and ours["of_copy"] < LEAST_SHARE:
            misses.append(f"{name} on {shape} has {share} of the copy rate")
    shapes = next(iter(rows.values()))
    print("| µs |", " | ".join(f"{shape.replace('x', '×')} | PyTorch | Of copy" for shape in shapes), "|")
    print("|---" * (1 + 3 * len(shapes)) + "|")
    for name, cells in rows.items():
        print(f"| `{name}` |", " | ".join(cells.values()), "|")
    print("", *(f"MISSED: {miss}" for miss in misses), sep="\n")


if __name__ == "__main__":
    main()
