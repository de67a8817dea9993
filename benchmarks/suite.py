"""Times the networks of networks.py: the everyday changes against the plain network, and the others against PyTorch.

python3 benchmarks/suite.py                                   needs a GPU and PyTorch
python3 benchmarks/suite.py --device cpu --only sew_resnet18
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from networks import CHANGES, NETWORKS, Network, suite

ROOT = Path(__file__).resolve().parents[1]
Figures = dict[str, Any]


def bench(net: Network, options: argparse.Namespace) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        command = [options.gsyn, "bench", net.write(Path(folder)), "--json", "--device", options.device]
        command += ["--precision", options.precision] + ["--threads", str(options.threads)] * (options.device == "cpu")
        figures: Figures = json.loads(subprocess.check_output(command))
    figures["firing_rates"] = [layer["active_share"] for layer in figures["layers"] if layer["type"].endswith("lif")]
    return figures


def compiled_peer(name: str, shrink: int, *arguments: Any) -> Any:
    from torch_networks import compiled

    return compiled(suite(shrink)[name], *arguments)


def time_peers(nets: dict[str, Network], options: argparse.Namespace) -> dict[str, Any]:
    """cuDNN's own timing can pick a slower algorithm than its heuristics do, so the faster of the two counts."""
    if options.device == "cpu":
        from torch_networks import eager

        return {name: eager(net, options.threads) for name, net in nets.items()}
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2 * len(nets), context) as pool:
        turns = manager.Lock(), manager.Barrier(2 * len(nets))
        started = {
            name: [
                pool.submit(compiled_peer, name, options.shrink, options.precision, tunes, *turns)
                for tunes in (True, False)
            ]
            for name in nets
        }
        return {
            name: min((each.result() for each in both), key=lambda timing: timing.microseconds_per_step)
            for name, both in started.items()
        }


def rates_text(rates: list[float]) -> str:
    return f"firing at {min(rates):.1%} to {max(rates):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", type=Path, default=ROOT / "build" / "gsyn")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--precision", choices=["float32", "float16"], default="float32")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="of both sides on the CPU")
    parser.add_argument("--only", nargs="+", choices=[*CHANGES, *NETWORKS], default=[*CHANGES, *NETWORKS])
    parser.add_argument("--shrink", type=int, default=1, help="divides each batch")
    parser.add_argument("--steps", type=int, help="for shorter runs")
    parser.add_argument("--alone", action="store_true", help="without PyTorch")
    parser.add_argument("--output", type=Path, help="a JSON file for all the figures")
    options = parser.parse_args()
    nets = {name: net for name, net in suite(options.shrink).items() if name in options.only}
    compared = {name: net for name, net in nets.items() if name in NETWORKS and not options.alone}
    peers = time_peers(compared, options) if compared else {}
    results: dict[str, Figures] = {}
    for name, net in nets.items():
        net.steps = options.steps or net.steps
        figures = results[name] = bench(net, options)
        time = figures["microseconds_per_step"]
        line = f"{name:26} {time:9.1f} µs a step, {rates_text(figures['firing_rates'])}"
        if name in CHANGES and "plain" in results:
            line += f"; {time / results['plain']['microseconds_per_step']:.2f} times as long as plain"
        if peer := peers.get(name):
            figures["pytorch"] = vars(peer)
            line += f"; {peer.microseconds_per_step / time:.2f} times as fast as PyTorch's"
            line += f" {peer.microseconds_per_step:.1f} µs, {rates_text(peer.firing_rates)}"
        print(line, flush=True)
    if options.output:
        options.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
