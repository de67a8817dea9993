"""A float64 model of PetaVision, with its quirks and without its faults. This file has the order of a run.

python3 pv_oracle.py FOLDER    writes FOLDER/expected/ for FOLDER/model.params
"""

import sys
from pathlib import Path

import numpy as np
from pv_files import DENSE, SPARSE_VALUES, encode_activity, read_params
from pv_oracle_connections import CONNECTIONS, Copy, Owner, Transpose
from pv_oracle_inputs import INPUTS
from pv_oracle_layers import LAYERS
from pv_oracle_probes import PROBES, Controller, Energy, Quotient
from pv_oracle_weights import normalised

TYPES = LAYERS | INPUTS | CONNECTIONS | PROBES


class Writer:
    def __init__(self, keys, dt, early):
        self.step, self.next, self.early = keys.get("writeStep", dt), keys.get("initialWriteTime", 0), early
        if self.next < 0 < self.step:
            self.next %= self.step

    def due(self, t):
        if self.step < 0 or t < self.next - self.early:
            return False
        self.next += self.step
        return True


class Column:
    """A run in `folder`. A relative `noise` stands in for rounding, and shows how much the results depend on it."""

    def __init__(self, folder, noise=0):
        self.folder, self.noise, self.random = Path(folder), noise, np.random.default_rng(0)
        self.keys, *groups = read_params(self.folder / "model.params")
        self.dt, self.batch = self.keys.get("dt", 1), self.keys.whole("nbatch", 1)
        self.groups, self.parts = {group.name: group for group in groups}, {}
        # Reasons why another correct program could give other results.
        self.doubts = set()
        parts = [self.find(name) for name in self.groups]
        self.layers = [part for part in parts if part.keys.kind in LAYERS | INPUTS]
        self.connections = [part for part in parts if part.keys.kind in CONNECTIONS]
        self.probes = [part for part in parts if part.keys.kind in PROBES]
        self.writers = {layer: Writer(layer.keys, self.dt, self.dt / 2) for layer in self.layers}
        self.writers |= {c: Writer(c.keys, self.dt, 0) for c in parts if isinstance(c, Owner | Copy | Transpose)}
        self.activity_files, self.weight_files = {}, {}
        self.size_halos()

    def find(self, name):
        if name not in self.parts:
            self.parts[name] = TYPES[self.groups[name].kind](self, self.groups[name])
        return self.parts[name]

    def fires(self, keys, t):
        return self.find(keys["triggerLayerName"]).due(t + keys.get("triggerOffset", 0))

    def certain(self, probabilities):
        if ((probabilities > 0) & (probabilities < 1)).any():
            self.doubts.add("a result depends on a random stream")
        return np.clip(probabilities, 0, 1)

    def shaken(self, values):
        return values * (1 + self.noise * self.random.uniform(-1, 1, values.shape)) if self.noise else values

    def shaken_alike(self, values):
        """Equal values stay equal, since ties in an input are ties in any precision."""
        return values * (1 + self.noise * np.sin(1e5 * values))

    def size_halos(self):
        for connection in self.connections:
            connection.pre.halo = tuple(map(max, connection.pre.halo, connection.margins))
        pairs = [pair for connection in self.connections for pair in connection.equal_halos()]
        while any(a.halo != b.halo for a, b in pairs):
            for a, b in pairs:
                a.halo = b.halo = tuple(map(max, a.halo, b.halo))

    def normalise(self, changed, flag):
        for head in self.connections:
            if head.keys.get("normalizeMethod") in (None, "", "none", "normalizeGroup") or not head.keys.get(flag, 1):
                continue
            members = [head, *(c for c in self.connections if c.keys.get("normalizeGroupName") == head.keys.name)]
            if any(member in changed for member in members):
                for member, weights in zip(members, normalised(head, [m.weights for m in members]), strict=True):
                    member.weights = self.shaken(weights)

    def learn(self, t):
        changed = [c for c in self.connections if c.learning and c.learning.due(t)]
        for connection in changed:
            connection.weights = self.shaken(connection.weights + connection.learning.change())
        copies = [c for c in self.connections if isinstance(c, Copy) and c.original in changed]
        for copy in copies:
            copy.weights = copy.original.weights
        self.normalise(changed + copies, "normalizeOnWeightUpdate")

    def publish(self, layers, t):
        for layer in layers:
            layer.publish()
            if self.writers[layer].due(t):
                self.activity_files.setdefault(layer, []).extend((t, frame) for frame in layer.a)
        for probe in self.probes:
            if probe.layer in layers:
                probe.evaluate_if_due(t)

    def write_weights(self, t):
        for connection in self.connections:
            if connection in self.writers and self.writers[connection].due(t):
                arrays = {connection.keys.name: connection.weights}
                if connection.learning and connection.keys.kind == "MomentumConn":
                    arrays[f"{connection.keys.name}.prevDelta"] = connection.learning.previous
                for name, weights in arrays.items():
                    self.weight_files.setdefault(name, []).append(connection.frame(t, weights))

    def start(self):
        for layer in self.layers:
            layer.start()
        self.normalise(self.connections, "normalizeOnInitialize")
        self.publish(self.layers, 0)
        self.write_weights(0)

    def step(self, t):
        for probe in self.probes:
            if isinstance(probe, Controller):
                probe.evaluate(t)
        for phase in sorted({layer.phase for layer in self.layers}):
            layers = [layer for layer in self.layers if layer.phase == phase]
            for layer in layers:
                if layer.due(t):
                    layer.step(t)
            self.publish(layers, t)
        self.learn(t)
        self.write_weights(t)
        for probe in self.probes:
            if isinstance(probe, Energy | Quotient):
                probe.evaluate_if_due(t)

    def run(self):
        """The bytes of each output file, by name."""
        # np.where works out the branches that it then discards.
        with np.errstate(all="ignore"):
            self.start()
            for n in range(1, round(self.keys["stopTime"] / self.dt) + 1):
                self.step(n * self.dt)
            files = {f"{name}.pvp": b"".join(frames) for name, frames in self.weight_files.items()}
            for layer, frames in self.activity_files.items():
                kind = SPARSE_VALUES if layer.keys.get("sparseLayer") else DENSE
                files[f"{layer.keys.name}.pvp"] = encode_activity(*zip(*frames, strict=True), kind)
        for probe in self.probes:
            files |= probe.files()
        return files


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


if __name__ == "__main__":
    write_files(Path(sys.argv[1]) / "expected", Column(sys.argv[1]).run())
