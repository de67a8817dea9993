"""What each of PetaVision's connections delivers."""

import numpy as np
from pv_files import encode_weights
from pv_oracle_geometry import Axis, Geometry
from pv_oracle_learning import Learning
from pv_oracle_weights import initial_weights


class Connection:
    original = learning = None
    arbors, margins = 1, (0, 0)

    def __init__(self, column, keys):
        self.column, self.keys, self.channel = column, keys, keys.whole("channelCode")
        if "originalConnName" in keys:
            self.original = column.find(keys["originalConnName"])
        if keys.kind == "FeedbackConn":
            self.pre, self.post = self.original.post, self.original.pre
        else:
            names = (keys["preLayerName"], keys["postLayerName"]) if "preLayerName" in keys else keys.name.split("To")
            self.pre, self.post = map(column.find, names)
        self.set_up()
        self.delays = [round(delay / column.dt) for delay in np.broadcast_to(keys.array("delay", 0), self.arbors)]

    def set_up(self):
        pass

    def use(self, geometry):
        self.geometry, self.margins = geometry, geometry.margins

    def own_geometry(self):
        y = Axis(self.pre.ny, self.post.ny, self.keys.whole("nyp"))
        return Geometry(y, Axis(self.pre.nx, self.post.nx, self.keys.whole("nxp")))

    def equal_halos(self):
        """Pairs of layers."""
        return []

    def sources(self):
        return [self.pre.seen(delay, self.margins) for delay in self.delays]


class Pointwise(Connection):
    def deliver(self, sources):
        if self.keys.kind == "WTAConn":
            return sources[0].max(axis=-1, keepdims=True)
        return sources[0] * (self.keys.get("scale", 1) if self.keys.kind == "RescaleConn" else 1)


class Pooling(Connection):
    def set_up(self):
        self.use(self.own_geometry())
        self.method = self.keys["pvpatchAccumulateType"][:3].lower()
        self.rows, self.columns = self.geometry.y.windows(), self.geometry.x.windows()
        self.divisor = self.rows.shape[1] * self.columns.shape[1] if self.method == "avg" else 1
        if self.keys.get("needPostIndexLayer"):
            self.index_layer = self.column.find(self.keys["postIndexLayerName"])

    def windows(self, values, margins):
        """[batch, post y, post x, member in raster order, f]"""
        picked = values[:, self.rows[:, None, :, None] + margins[0], self.columns[None, :, None, :] + margins[1]]
        return picked.reshape(*picked.shape[:3], -1, picked.shape[-1])

    def deliver(self, sources):
        windows = self.windows(sources[0], self.margins)
        if self.method != "max":
            return windows.sum(axis=3) / self.divisor
        best = windows.max(axis=3, keepdims=True)
        if self.keys.get("needPostIndexLayer"):
            extended = self.pre.seen(0, self.pre.halo)[:1]
            numbers = self.windows(np.arange(extended.size).reshape(extended.shape), self.pre.halo)
            self.index_layer.winners = np.where(windows == best, numbers, -1).max(axis=3).astype(float)
        return best[:, :, :, 0]


class Unpooling(Connection):
    def set_up(self):
        self.use(self.original.geometry.reversed())

    def deliver(self, sources):
        original, values = self.original, self.pre.seen(0, (0, 0))
        if original.method == "max":
            (my, mx), (_, ny, nx, nf) = original.pre.halo, self.post.shape
            extended = np.zeros((len(values), ny + 2 * my, nx + 2 * mx, nf))
            # gsyn drops what comes before the first winners, where PetaVision would take the index 0.
            index_layer = original.index_layer
            for b, indices in enumerate(index_layer.seen(0, (0, 0)).astype(int) if index_layer.has_winners else []):
                np.add.at(extended[b].reshape(-1), indices[indices >= 0], values[b][indices >= 0])
        else:
            my, mx = original.margins
            extended = original.geometry.under_patches(values).sum(axis=(3, 4)) / original.divisor
        return extended[:, my : my + self.post.ny, mx : mx + self.post.nx]


class Weighted(Connection):
    def deliver(self, sources):
        if self.keys.get("pvpatchAccumulateType", "").lower() == "stochastic":
            sources = [self.column.certain(source * self.column.dt) for source in sources]
        weights = self.geometry.tiled(self.weights) if self.shared else self.weights
        return sum(self.geometry.scatter(source, patches) for source, patches in zip(sources, weights, strict=True))

    def frame(self, t, weights):
        compressed = bool(self.keys.get("writeCompressedWeights"))
        if self.shared:
            return encode_weights(t, weights, compressed=compressed)
        live = self.geometry.live[:, :, None, :, :, None]
        return encode_weights(t, weights, (self.pre.ny, self.pre.nx), live, compressed)


class Owner(Weighted):
    def set_up(self):
        self.use(self.own_geometry())
        self.arbors, self.shared = self.keys.whole("numAxonalArbors", 1), bool(self.keys.get("sharedWeights", True))
        self.weights = self.column.shaken(initial_weights(self))
        if self.keys.get("plasticityFlag", True):
            self.learning = Learning(self)


class Borrower(Weighted):
    def set_up(self):
        self.use(self.original.geometry)
        self.arbors, self.shared = self.original.arbors, self.original.shared

    def equal_halos(self):
        return [(self.pre, self.original.pre), (self.post, self.original.post)]


class Clone(Borrower):
    @property
    def weights(self):
        return self.original.weights


class Copy(Borrower):
    def set_up(self):
        super().set_up()
        self.weights = self.original.weights


class Transpose(Borrower):
    def set_up(self):
        super().set_up()
        self.use(self.original.geometry.reversed())

    def equal_halos(self):
        return [(self.pre, self.original.post), (self.post, self.original.pre)]

    @property
    def weights(self):
        return self.original.geometry.transposed(self.original.weights, self.shared)


CONNECTIONS = {
    "IdentConn": Pointwise,
    "RescaleConn": Pointwise,
    "WTAConn": Pointwise,
    "PoolingConn": Pooling,
    "TransposePoolingConn": Unpooling,
    "HyPerConn": Owner,
    "MomentumConn": Owner,
    "CloneConn": Clone,
    "PlasticCloneConn": Clone,
    "CopyConn": Copy,
    "TransposeConn": Transpose,
    "FeedbackConn": Transpose,
}
