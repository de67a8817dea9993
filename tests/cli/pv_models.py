"""Seeded random .params models, with their input files and the oracle's results.

python3 pv_models.py FAMILY SEED FOLDER    writes FOLDER/model.params, FOLDER/data/ and FOLDER/expected/
"""

import sys
from pathlib import Path

import numpy as np
import pv_models_connections as connections
import pv_models_layers as layers
import pv_models_probes as probes
from pv_files import decode_pvp, differences
from pv_models_draft import Draft
from pv_oracle import Column, write_files

# A family is a list of places, and each place is filled from its options in turn.
FAMILIES = {
    "connections": [
        [connections.borrowers],
        [connections.pooling],
        [connections.indexed_pooling, connections.pooling, connections.indexed_pooling],
        [connections.pointwise, connections.pointwise, connections.pointwise, connections.stochastic],
        [connections.converging],
        [connections.converging],
    ],
    "weights": [
        [connections.initialised],
        [connections.initialised],
        [connections.normalised],
        [connections.normalised],
        [connections.group],
    ],
    "layers": [
        [layers.rate],
        [layers.rate],
        [layers.triggered],
        [layers.triggered],
        [layers.masked, layers.pointwise_layer, layers.constant],
        [layers.onlookers],
    ],
    "spikes": [[layers.lif], [layers.retina], [layers.lif, layers.masked, layers.pointwise_layer]],
    "inputs": [[layers.placed_input]] * 4,
    "learning": [
        [connections.plastic_borrowers],
        [connections.plastic_clones, connections.plastic_group, connections.plastic_normalised],
    ],
    "probes": [[probes.stats], [probes.stats], [probes.norms], [probes.sparse_coding]],
}
PARTS = [part for places in FAMILIES.values() for options in places for part in options]
MIXED = [*dict.fromkeys(PARTS), probes.free_sparse_coding]
NAMES = [*FAMILIES, "mixed"]
# This many seeds of each family meet every type.
SEEDS = 8


def draw(family, seed, attempt):
    draft = Draft(family, seed, attempt)
    if family == "mixed":
        parts = [*draft.random.sample(MIXED, 5), connections.converging]
    else:
        parts = [options[seed % len(options)] for options in FAMILIES[family]]
    if family == "spikes":
        draft.steps += 8
    for part in parts:
        part(draft)
    return draft.finish()


def flaw(folder, column, files):
    """Why a correct float32 program might miss the oracle's files, if it might."""
    if column.doubts:
        return min(column.doubts)
    for name, data in files.items():
        if name.endswith(".pvp") and not all(np.abs(frame.values).max() < 5000 for frame in decode_pvp(data)):
            return f"{name} is not bounded"
    # With both signs of the same noise, a value that is nearly at a threshold crosses it in one of the runs.
    for noise in (1e-6, -1e-6):
        if found := differences(Column(folder, noise).run(), files, share=0.4):
            return found[0]
    return None


def write_model(family, seed, folder):
    """Draws until a model is well conditioned, and returns the flaws of those before it."""
    folder, flaws = Path(folder), []
    for attempt in range(100):
        inputs = draw(family, seed, attempt)
        write_files(folder, inputs)
        column = Column(folder)
        files = column.run()
        if not (found := flaw(folder, column, files)):
            write_files(folder / "expected", files)
            return flaws
        flaws.append(found)
        for name in inputs:
            (folder / name).unlink()
    raise AssertionError(f"no model of {family} {seed} is well conditioned: {flaws}")


if __name__ == "__main__":
    write_model(sys.argv[1], int(sys.argv[2]), sys.argv[3])
