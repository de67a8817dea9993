"""Runs the cortical microcircuit, prints each population's rate beside the published one, and draws a raster.

python3 examples/microcircuit.py --picture docs/pictures/microcircuit.png    needs Matplotlib
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
# In Hz, with Poisson drive.
PUBLISHED = {"L23E": 0.90, "L23I": 2.97, "L4E": 4.41, "L4I": 5.88, "L5E": 7.57, "L5I": 8.63, "L6E": 1.11, "L6I": 7.83}
SETTLING_MS, SHOWN_MS, SHOWN_SHARE = 500, 400, 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", type=Path, default=ROOT / "build" / "gsyn")
    parser.add_argument("--picture", type=Path, default=Path("microcircuit.png"))
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        probe = f"probes.spikes={{type: spikes, layer: {list(PUBLISHED)}, format: npy}}"
        model = ROOT / "params" / "microcircuit.yaml"
        command = [options.gsyn, "run", model, "--output", folder, "--set", probe, *others]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        run = json.loads(Path(folder, "run.json").read_text(encoding="utf-8"))
        spikes = {name: np.load(Path(folder, f"spikes_{name}.npy")) for name in PUBLISHED}

    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    top, middles = 0, []
    print("population  Hz     published")
    for layer in run["layers"]:
        name, count = layer["name"], layer["shape"][0]
        times, neurons = spikes[name][:, 0] * run["dt"], spikes[name][:, 2]
        rate = 1000 * (times > SETTLING_MS).sum() / count / (run["steps"] * run["dt"] - SETTLING_MS)
        print(f"{name:11} {rate:<6.2f} {PUBLISHED[name]:<5.2f} {rate / PUBLISHED[name] - 1:+.1%}")
        rows = round(count * SHOWN_SHARE)
        shown = (neurons < rows) & (times > SETTLING_MS) & (times <= SETTLING_MS + SHOWN_MS)
        axes.plot(times[shown], top + neurons[shown], ".", markersize=2, color="C0" if name.endswith("E") else "C3")
        middles.append(top + rows / 2)
        top += rows
    axes.set(xlabel="time (ms)", xlim=(SETTLING_MS, SETTLING_MS + SHOWN_MS), ylim=(top, 0))
    axes.set_yticks(middles, list(PUBLISHED))
    figure.savefig(options.picture, dpi=100)


if __name__ == "__main__":
    main()
