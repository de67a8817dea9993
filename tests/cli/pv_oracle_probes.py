"""PetaVision's probes and time-scale controllers."""

from pathlib import Path

import numpy as np
from pv_oracle_layers import threshold_and_width


class Probe:
    def __init__(self, column, keys):
        self.column, self.keys = column, keys
        self.layer = column.find(keys["targetLayer"]) if "targetLayer" in keys else None
        self.time, self.values = None, np.zeros(column.batch)
        self.texts = [self.heading()] * column.batch

    def heading(self):
        return ""

    def evaluate(self, t):
        if self.time != t:
            self.time, self.values = t, self.measure(t)
            self.texts = [text + self.row(t, b, self.values[b]) + "\n" for b, text in enumerate(self.texts)]
        return self.values

    def evaluate_if_due(self, t):
        if not self.keys.get("triggerLayerName") or self.column.fires(self.keys, t):
            self.evaluate(t)

    def files(self):
        if not self.keys.get("probeOutputFile") or not self.keys.get("textOutputFlag", True):
            return {}
        path = Path(self.keys["probeOutputFile"])
        return {f"{path.stem}_batchElement_{b}{path.suffix}": text.encode() for b, text in enumerate(self.texts)}


class Stats(Probe):
    def reads_activity(self):
        return self.keys.get("buffer", "A").lower() in ("a", "activity")

    def measure(self, t):
        return self.layer.a if self.reads_activity() else self.layer.v

    def row(self, t, b, x):
        message = self.keys["message"] + ":" if self.keys.get("message") else ""
        rate = self.reads_activity() and self.layer.keys.get("sparseLayer")
        mean = f"{1000 * x.mean():f} Hz (/dt ms)" if rate else f"{x.mean():f}"
        count = np.count_nonzero(np.abs(x) > self.keys.get("nnzThreshold", 0))
        return (
            f"{message}t=={t:6.1f} b=={b} N=={x.size} Total=={x.sum():f} Min=={x.min():f} Avg=={mean} "
            f"Max=={x.max():f} sigma=={x.std():f} nnz=={count}"
        )


class Norm(Probe):
    def threshold_and_width(self):
        if "LCA" in self.keys.kind:
            return threshold_and_width(self.layer.keys)
        threshold = self.keys.get("nnzThreshold" if self.keys.kind == "L0NormProbe" else "VThresh", 0)
        return threshold, self.keys.get("VWidth", 0)

    def coefficient(self):
        if "LCA" not in self.keys.kind:
            return self.keys.get("coefficient", 1)
        threshold, _ = self.threshold_and_width()
        return threshold**2 / 2 if self.keys.kind == "L0NormLCAProbe" else threshold

    def measure(self, t):
        a, norm, (threshold, width) = np.abs(self.layer.a), self.keys.kind[:2], self.threshold_and_width()
        z = threshold + width
        costs = {"L0": a > threshold, "L1": a, "L2": a**2, "Fi": np.where(a < z, a - a**2 / (2 * z), z / 2)}[norm]
        if mask := self.keys.get("maskLayerName"):
            costs = costs * (self.column.find(mask).a != 0)
        sums = costs.sum(axis=(1, 2, 3)).astype(float)
        return sums ** (self.keys.get("exponent", 1) / 2) if norm == "L2" else sums

    def row(self, t, b, value):
        return f"{t:6.3f}, {b}, {self.layer.a[b].size:8d}, {value:f}"


class Energy(Probe):
    def heading(self):
        return "time,index,energy\n"

    def measure(self, t):
        terms = [probe for probe in self.column.probes if probe.keys.get("energyProbe") == self.keys.name]
        return sum((term.coefficient() * term.evaluate(t) for term in terms), np.zeros(self.column.batch))

    def row(self, t, b, value):
        return f"{t:10f}, {b}, {value:10.9f}"


class Quotient(Probe):
    def heading(self):
        return f"Probe_name,time,index,{self.keys['message']}\n"

    def measure(self, t):
        above, below = (self.column.find(self.keys[key]).evaluate(t) for key in ("numerator", "denominator"))
        if not below.all():
            self.column.doubts.add("a quotient divides by 0")
        return above / below

    def row(self, t, b, value):
        return f'"{self.keys["message"]}",{t:g},{b},{value:g}'


class Controller(Probe):
    """Its value is the time scale, the reading and the ceiling."""

    def __init__(self, column, keys):
        super().__init__(column, keys)
        self.base = keys.get("baseMin", 1), keys.get("baseMax", 1)
        self.values = np.tile([self.base[0], -1.0, self.base[1]], (column.batch, 1))

    def time_scales(self):
        return self.values[:, 0]

    def growth(self, ceiling):
        keys, growth = self.keys, self.keys.get("growthFactor", 1)
        if keys.kind != "LogTimeScaleProbe":
            return growth
        progress = (ceiling - self.base[1]) / (keys.get("logThresh", 1024) - self.base[1])
        return growth * keys.get("logSlope", 1) ** progress

    def choose(self, h, last, ceiling, reading):
        keys, old_ceiling = self.keys, ceiling
        if reading != last:
            slope = (last - reading) / h
            if slope < 0 or last <= 0 or reading <= 0:
                h, ceiling = self.base
            else:
                h = keys.get("tauFactor", 1) * last / slope
                if h >= ceiling:
                    h, ceiling = ceiling, ceiling * (1 + self.growth(ceiling))
        if keys.kind == "KneeTimeScaleProbe" and ceiling > keys.get("kneeThresh", 1):
            ceiling = old_ceiling + (ceiling - old_ceiling) * keys.get("kneeSlope", 1)
            h = min(h, ceiling)
        return h, reading, ceiling

    def measure(self, t):
        readings = self.column.find(self.keys["targetName"]).values
        if self.keys.get("triggerLayerName") and self.column.fires(self.keys, t):
            readings = np.full(self.column.batch, -1.0)
        return np.array([self.choose(*state, reading) for state, reading in zip(self.values, readings, strict=True)])

    def row(self, t, b, state):
        h, reading, ceiling = (f"{value:10.8f}" for value in state)
        if self.keys.get("writeTimeScaleFieldnames", True):
            return (
                f"sim_time = {t:f}\n\tbatch = {b}, timeScale = {h}, timeScaleTrue = {reading}, timeScaleMax = {ceiling}"
            )
        return f"{t:f}, {b}, {h}, {reading}, {ceiling}"


PROBES = {
    "StatsProbe": Stats,
    **dict.fromkeys(["L2NormProbe", "L1NormProbe", "L0NormProbe", "FirmThresholdCostFnProbe"], Norm),
    **dict.fromkeys(["L1NormLCAProbe", "L0NormLCAProbe", "FirmThresholdCostFnLCAProbe"], Norm),
    "ColumnEnergyProbe": Energy,
    "QuotientProbe": Quotient,
    **dict.fromkeys(["AdaptiveTimeScaleProbe", "KneeTimeScaleProbe", "LogTimeScaleProbe"], Controller),
}
