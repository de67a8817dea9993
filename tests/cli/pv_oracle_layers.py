"""PetaVision's layers, apart from those that read files."""

import math
from collections import defaultdict

import numpy as np
from pv_files import INFINITY, read_pvp


def threshold_and_width(keys):
    threshold, width = keys.get("VThresh", -INFINITY), keys.get("VWidth", 0)
    return threshold + min(width, 0), abs(width)


def transfer(keys, v):
    if "verticesV" in keys:
        xs, ys = keys.array("verticesV"), keys.array("verticesA")
        a = ys[0] + keys.get("slopeNegInf", 1) * (v - xs[0])
        slopes = [*(np.diff(ys) / np.diff(xs)), keys.get("slopePosInf", 1)]
        for x, y, slope in zip(xs, ys, slopes, strict=True):
            a = np.where(v >= x, y + slope * (v - x), a)
        return a
    threshold, width = threshold_and_width(keys)
    low, shift = keys.get("AMin", keys.get("VThresh", -INFINITY)), keys.get("AShift", 0)
    ramp = low + (threshold + width - shift - low) * (v - threshold) / width
    a = np.where(v < threshold, low, np.where(v < threshold + width, ramp, v - shift))
    return np.minimum(a, keys.get("AMax", INFINITY))


class Layer:
    v = None

    def __init__(self, column, keys):
        self.column, self.keys, self.kind, self.phase = column, keys, keys.kind, keys.whole("phase", 0)
        self.ny = 1 if keys.get("broadcastFlag") else round(column.keys["ny"] * keys.get("nyScale", 1))
        self.nx = 1 if keys.get("broadcastFlag") else round(column.keys["nx"] * keys.get("nxScale", 1))
        self.nf = keys.whole("nf", 1)
        self.shape = (column.batch, self.ny, self.nx, self.nf)
        self.a = np.zeros(self.shape)
        self.halo, self.delay_line = (0, 0), []
        triggered = keys.get("triggerLayerName")
        self.behaviour = keys.get("triggerBehavior", "updateOnlyOnTrigger") if triggered else "ignore"

    def initial_v(self):
        kind = self.keys.get("InitVType", "ConstantV")
        if kind == "InitVFromFile":
            frames = read_pvp(self.column.folder / self.keys["Vfilename"])
            first = self.keys.whole("frameNumber", 0) * self.column.batch
            return np.array([frames[(first + b) % len(frames)].values for b in range(self.column.batch)])
        return np.full(self.shape, {"ConstantV": self.keys.get("valueV", -70.0), "ZeroV": 0.0}[kind])

    def start(self):
        pass

    def due(self, t):
        return self.behaviour != "updateOnlyOnTrigger" or self.column.fires(self.keys, t)

    def incoming(self):
        return [c for c in self.column.connections if c.post is self and c.channel >= 0]

    def step(self, t):
        channels = defaultdict(lambda: np.zeros(self.shape))
        for connection in self.incoming():
            channels[connection.channel] += self.column.shaken(connection.deliver(connection.sources()))
        if self.behaviour == "resetStateOnTrigger" and self.column.fires(self.keys, t):
            source = self.column.find(self.keys["triggerResetLayerName"] or self.keys["triggerLayerName"])
            self.v = source.a if source.v is None else source.v
        self.update(t, channels)

    def widths(self):
        return [(0, 0), *((width, width) for width in self.halo), (0, 0)]

    def with_halo(self):
        return np.pad(self.a, self.widths(), constant_values=self.keys.get("valueBC", 0))

    def publish(self):
        mirror = self.keys.get("mirrorBCflag")
        if mirror and (self.halo[0] > self.ny or self.halo[1] > self.nx):
            self.column.doubts.add("a mirrored halo is wider than its layer")
        self.delay_line.append(np.pad(self.a, self.widths(), "symmetric") if mirror else self.with_halo())

    def seen(self, delay, margins):
        """What was published `delay` steps before the latest, with that much of the halo."""
        known = delay < len(self.delay_line)
        extended = self.delay_line[-1 - delay] if known else np.zeros_like(self.delay_line[0])
        y, x = self.halo[0] - margins[0], self.halo[1] - margins[1]
        return extended[:, y : extended.shape[1] - y, x : extended.shape[2] - x]


class Rate(Layer):
    def start(self):
        self.v, self.last_change = self.initial_v(), 0
        self.a = self.activity()

    def due(self, t):
        return self.kind != "ConstantLayer" and super().due(t)

    def update(self, t, channels):
        self.v = self.column.shaken(self.potential(channels))
        self.a = self.activity()

    def potential(self, channels):
        keys = self.keys
        if self.kind == "PtwiseProductLayer":
            return channels[0] * channels[1]
        if self.kind == "PtwiseQuotientLayer":
            return channels[0] / channels[1]
        given = zip(keys.array("channelIndices").astype(int), keys.array("channelCoefficients"), strict=True)
        drive = sum(factor * channels[channel] for channel, factor in ({0: 1, 1: -1} | dict(given)).items())
        if self.kind == "ANNErrorLayer":
            return keys.get("errScale", 1) * drive
        if self.kind == "LeakyIntegrator":
            return self.v * math.exp(-self.column.dt / keys.get("integrationTime", INFINITY)) + drive
        if self.kind in ("HyPerLCALayer", "MomentumLCALayer", "ISTALayer"):
            return self.sparse_coding(drive)
        return drive

    def sparse_coding(self, drive):
        keys = self.keys
        rate = self.column.dt / keys.get("timeConstantTau", 1)
        if controller := keys.get("adaptiveTimeScaleProbe"):
            rate = rate * self.column.find(controller).time_scales()[:, None, None, None]
        if self.kind == "ISTALayer":
            return self.v + rate * (drive - keys["VThresh"] * np.sign(self.a))
        change = -np.expm1(-rate) * (drive + (self.a if keys.get("selfInteract", True) else 0))
        momentum, self.last_change = keys.get("LCAMomentumRate", 0) * self.last_change, change
        return np.exp(-rate) * self.v + change + momentum

    def activity(self):
        if self.kind in ("HyPerLayer", "ConstantLayer", "PtwiseQuotientLayer"):
            return self.v
        a = transfer(self.keys, self.v)
        return np.where(self.unmasked(), a, 0) if self.kind == "MaskLayer" else a

    def unmasked(self):
        method = self.keys["maskMethod"]
        if method in ("layer", "invertLayer"):
            return (self.column.find(self.keys["maskLayerName"]).a != 0) == (method == "layer")
        return np.isin(np.arange(self.nf), self.keys.array("featureIdxs")) == (method == "noMaskFeatures")


def sigmoid(keys, v):
    rest = keys.get("Vrest", -70)
    middle = (keys.get("VthRest", -55) + rest) / 2
    u = (v - middle) * math.log(1 / keys.get("SigmoidAlpha", 0.1) - 1) / (middle - rest)
    a = 1 / (1 + np.exp(-2 * u)) if keys.get("SigmoidFlag", True) else np.clip(0.5 + u / (2 * math.log(3)), 0, 1)
    return 1 - a if keys.get("InverseFlag") else a


def rescaled(keys, x):
    method = keys["rescaleMethod"]
    if method == "logreg":
        return 1 / (1 + np.exp(x))
    if method == "zerotonegative":
        return np.where(x == 0, -1, x)
    over = {"axis": 3 if method.startswith("point") or method == "softmax" else (1, 2, 3), "keepdims": True}
    if method == "softmax":
        powers = np.exp(x - x.max(**over))
        return powers / powers.sum(**over)
    if method == "maxmin":
        low, high, span = keys.get("targetMin", -1), keys.get("targetMax", 1), np.ptp(x, **over)
        return np.where(span == 0, 0, low + (x - x.min(**over)) * (high - low) / span)
    centred = x if method in ("l2NoMean", "pointResponseNormalization") else x - x.mean(**over)
    spread = np.sqrt((centred**2).mean(**over))
    if method in ("meanstd", "pointmeanstd"):
        a = centred / spread * keys.get("targetStd", 1) + keys.get("targetMean", 0)
    else:
        count = x.shape[3] if method == "pointResponseNormalization" else keys.get("patchSize", 1)
        a = centred / (spread * math.sqrt(count))
    return np.where(spread == 0, x, a)


class Onlooker(Layer):
    def start(self):
        self.original = self.column.find(self.keys["originalLayerName"])
        if self.kind in ("CloneVLayer", "GapLayer"):
            self.a = self.original.v

    def update(self, t, channels):
        if self.kind == "RescaleLayer":
            # Whether equal values have a deviation of exactly 0 is a matter of rounding, unless they are 0.
            self.a = rescaled(self.keys, self.column.shaken(self.original.a))
        elif self.kind == "SigmoidLayer":
            self.a = sigmoid(self.keys, self.original.v)
        else:
            spikelet = self.keys.get("ampSpikelet", 50) if self.kind == "GapLayer" else 0
            self.a = self.original.v + spikelet * (self.original.a > 0)


class PoolingIndex(Layer):
    def start(self):
        self.winners, self.has_winners = self.a, False

    def update(self, t, channels):
        self.a, self.has_winners = self.winners, True


class Lif(Layer):
    def start(self):
        self.v, self.g, self.gap = self.initial_v(), np.zeros((3, *self.shape)), None
        self.threshold = self.keys.get("VthRest", -55)

    def gap_strength(self):
        junctions = [c for c in self.incoming() if c.channel == 3 and self.kind == "LIFGap"]
        return sum(c.deliver([np.ones_like(source) for source in c.sources()]) for c in junctions)

    def integrate(self, channels):
        keys, dt, v, tau = self.keys, self.column.dt, self.v, self.keys.get("tau", 20)
        reversal = np.array([keys.get("Vexc", 0), keys.get("Vinh", -75), keys.get("VinhB", -90)])
        taus = np.array([keys.get("tauE", 1), keys.get("tauI", 5), keys.get("tauIB", 10)])
        decay, c = np.exp(-dt / taus).reshape(3, 1, 1, 1, 1), np.array([channels[i] for i in range(3)])
        resting = keys.get("Vrest", -70) + (channels[3] if self.kind == "LIFGap" else 0)

        def total(g):
            return 1 + g.sum(axis=0) + self.gap

        def target(g):
            return (resting + np.einsum("c,c...->...", reversal, g)) / total(g)

        method = keys.get("method", "arma")[0]
        if method == "o":
            g = np.minimum(c + self.g * decay, 10)
            return target(g) + (v - target(g)) * np.exp(-dt * total(g) / tau), g
        capped = np.minimum(self.g + c, 10)
        g = capped * decay
        if method == "b":
            k1 = total(capped) * (target(capped) - v) / tau
            k2 = total(g) * (target(g) - v - dt * k1) / tau
            return v + dt * (k1 + k2) / 2, g
        g0 = self.g + c
        # LIF, unlike LIFGap, leaves gIB undecayed in the final time constant.
        t0, t1 = tau / total(g0), tau / total(np.array([g[0], g[1], capped[2]]) if self.kind == "LIF" else g)
        m = (t1 - t0) / dt
        f1 = np.exp(np.where(m == 0, -dt / t0, -np.log1p(m * dt / t0) / m))
        f2 = (1 - t0 / dt * (1 - f1)) / (1 + m)
        return f1 * v + f2 * target(g0) + (1 - f1 - f2) * target(g), g

    def update(self, t, channels):
        keys, rest = self.keys, self.keys.get("VthRest", -55)
        assert not any(keys.get(f"noiseAmp{name}") for name in ("E", "I", "IB")), "noise needs a random stream"
        if self.gap is None:
            self.gap = self.gap_strength()
        v, self.g = self.integrate(channels)
        v = self.column.shaken(v)
        self.threshold = rest + (self.threshold - rest) * math.exp(-self.column.dt / keys.get("tauVth", 10))
        self.a = (v > self.threshold).astype(float)
        self.v = np.where(self.a, keys.get("Vrest", -70), v)
        self.threshold = self.threshold + self.a * keys.get("deltaVth", 5)
        self.g[2] += self.a * keys.get("deltaGIB", 1)


class Retina(Layer):
    def start(self):
        self.clock = np.full(self.shape, 10.0 * self.keys.get("absRefractoryPeriod", 3))
        self.update(0, np.zeros((2, *self.shape)))

    def burst(self, t):
        keys = self.keys
        frequency, duration, end = keys.get("burstFreq", 1), keys.get("burstDuration", 1000), keys.get("endStim", -1)
        if t < keys.get("beginStim", 0) or 0 <= end <= t:
            return 0
        if duration <= 0 or frequency == 0:
            return math.cos(2 * math.pi * t * frequency / 1000)
        return t % (1000 / frequency) < duration

    def update(self, t, channels):
        keys, dt = self.keys, self.column.dt
        gain = self.burst(t) * min(1, keys.get("foregroundRate", 1) * dt / 1000)
        self.a = min(1, keys.get("backgroundRate", 0) * dt / 1000) + gain * (channels[0] - channels[1])
        if keys.get("spikingFlag", True):
            self.clock += dt
            recovered = np.maximum(self.clock - keys.get("absRefractoryPeriod", 3), 0)
            self.a = self.column.certain(self.a * -np.expm1(-recovered / keys.get("refractoryPeriod", 5)))
            self.clock[self.a > 0] = 0


LAYERS = {
    **dict.fromkeys(["HyPerLayer", "ANNLayer", "ANNErrorLayer", "ConstantLayer", "LeakyIntegrator"], Rate),
    **dict.fromkeys(["HyPerLCALayer", "MomentumLCALayer", "ISTALayer"], Rate),
    **dict.fromkeys(["PtwiseProductLayer", "PtwiseQuotientLayer", "MaskLayer"], Rate),
    **dict.fromkeys(["CloneVLayer", "GapLayer", "SigmoidLayer", "RescaleLayer"], Onlooker),
    "PoolingIndexLayer": PoolingIndex,
    "LIF": Lif,
    "LIFGap": Lif,
    "Retina": Retina,
}
