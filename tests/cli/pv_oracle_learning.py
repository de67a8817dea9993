"""PetaVision's Hebbian rule, with its schedule, momentum and decays."""

import math

import numpy as np
from pv_oracle_weights import weights_from_file


class Learning:
    def __init__(self, connection):
        self.connection, self.keys, self.column = connection, connection.keys, connection.column
        self.rate, self.updates = self.keys["dWMax"], 0
        self.kept = self.previous = np.zeros_like(connection.weights)
        if name := self.keys.get("initPrev_dWFile"):
            self.previous = weights_from_file(connection, name, self.keys.whole("prev_dWFrameNumber", 0))

    def due(self, t):
        if self.keys.get("triggerLayerName"):
            return self.column.fires(self.keys, t)
        since = t - self.keys.get("initialWeightUpdateTime", 0)
        return abs(math.remainder(since, self.keys["weightUpdatePeriod"])) < self.column.dt / 2

    def hebbian(self, delay):
        connection, geometry = self.connection, self.connection.geometry
        clones = [c for c in self.column.connections if c.keys.kind == "PlasticCloneConn" and c.original is connection]
        pre = np.concatenate([c.pre.seen(delay, geometry.margins) for c in [connection, *clones]])
        post = np.concatenate([c.post.a for c in [connection, *clones]])
        sums = self.rate * np.einsum("bjif,bjiyxg->jifyxg", pre, geometry.under_patches(post))
        if not connection.shared:
            return sums
        sums = geometry.folded(sums)
        if not self.keys.get("normalizeDw", True):
            return sums
        active = np.count_nonzero(pre, axis=0)
        counts = geometry.folded(active[..., None, None, None] * geometry.live[:, :, None, :, :, None])
        return sums / np.maximum(counts, 1)

    def with_momentum(self, change):
        keys, weights = self.keys, self.connection.weights
        if keys["momentumMethod"] == "viscosity":
            tau = keys.get("timeConstantTau", 100)
            k = math.exp(-1 / tau) if tau else 0
        else:
            k = keys.get("timeConstantTau", 0.25)
        l2, l1 = keys.get("weightL2Decay", keys.get("momentumDecay", 0)), keys.get("weightL1Decay", 0)
        self.previous = (1 - k) * change + k * self.previous - l2 * weights - np.clip(weights, -l1, l1)
        return self.previous

    def change(self):
        change = np.array([self.hebbian(delay) for delay in self.connection.delays])
        if not self.keys.get("immediateWeightUpdate", True):
            change, self.kept = self.kept, change
        interval = self.keys.whole("dWMaxDecayInterval", 0)
        if interval > 0 and self.updates % (interval + 1) == 0:
            self.rate *= 1 - self.keys.get("dWMaxDecayFactor", 0)
        self.updates += 1
        return self.with_momentum(change) if self.keys.kind == "MomentumConn" else change
