"""Drives gsyn from Python: writes an input and a model, runs them, and reads the spikes back.

It measures a LIF neuron's firing rate against its drive, beside the rate that theory gives.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TAU_MS = 20.0
DT_MS = 0.05
STEPS = 100_000
DRIVES = np.array([0.8, 1.1, 1.5, 2.0, 3.0, 5.0])

MODEL = f"""
simulation: {{dt: {DT_MS}}}
layers:
  drive: {{type: input, shape: [{len(DRIVES)}], source: drive.npy, hold: {STEPS}}}
  cells: {{type: lif, shape: [{len(DRIVES)}], tau: {TAU_MS}, threshold: 1}}
connections:
  inject: {{type: identity, pre: drive, post: cells}}
probes:
  spikes: {{type: record, layer: cells}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gsyn", default="gsyn", help="the gsyn program")
    gsyn = parser.parse_args().gsyn

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "drive.npy", DRIVES[np.newaxis])
        (folder / "model.yaml").write_text(MODEL)
        command = [gsyn, "run", str(folder / "model.yaml"), "--output", str(folder / "results")]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        spikes = np.load(folder / "results" / "spikes.npy")  # [steps, batch, neurons]

    print("drive  measured Hz  theory Hz")
    for drive, share in zip(DRIVES, spikes.mean(axis=(0, 1)), strict=True):
        theory = 1000 / (TAU_MS * np.log(drive / (drive - 1))) if drive > 1 else 0
        print(f"{drive:5.1f}  {1000 * share / DT_MS:11.1f}  {theory:9.1f}")


if __name__ == "__main__":
    main()
