"""The rules of docs/reference/model-rules.md in float64 NumPy, sharing nothing with the engine."""

import numpy as np
from oracle_connections import AcrossFeatures, BatchNorm, MaxPool, operator, sparse
from oracle_features import Product, Slice
from oracle_graph import Graph
from oracle_patches import Summary, patch
from oracle_plugins import PluginConnection, is_plugin

RANKS = {"clone": 1, "transpose": 2}


def without_bias(connection):
    return {key: value for key, value in connection.items() if key != "bias"}


def is_adjoint(connection):
    return connection["type"] == "transpose" and connection.get("edges", "fold") == "fold"


class Oracle:
    """`history[layer][variable]` has [batch, neurons] for each step. `arrays` is keyed by file name."""

    def __init__(self, model, arrays, jitter=0):
        """`jitter` is a relative error for each result of a connection that is not linear."""
        self.jitter, self.random = jitter, np.random.default_rng(0)
        self.layers, self.connections, self.arrays = model["layers"], model["connections"], arrays
        self.batch, self.dt = model["simulation"]["batch"], model["simulation"]["dt"]
        self.order = sorted(self.connections, key=lambda name: RANKS.get(self.connections[name]["type"], 0))
        self.parts = {}
        for name in self.order:
            self.parts[name] = self.wire(self.connections[name])
        feeds = [(c["pre"], c["post"]) for c in self.connections.values()]
        feeds += [(self.connections[c["of"]]["post"], c["post"]) for c in self.connections.values() if self.follows(c)]
        feeds += [(c["by"], c["post"]) for c in self.connections.values() if "by" in c]
        graph = Graph(self.layers, feeds)
        self.phase, self.afresh = graph.phases(), graph.starting_afresh()
        self.sample_starts = dict.fromkeys(self.connections, 0)
        self.v = {name: self.zeros(name) for name in self.layers}
        self.past = {name: {} for name in self.layers}
        self.history = {name: {} for name in self.layers}
        self.threshold_margin = np.inf

    def wire(self, c):
        """Each operator of the connection, with its delay."""
        pre, post, delay = self.layers[c["pre"]], self.layers[c["post"]], c.get("delay", 0)
        if c["type"] == "transpose":
            operators = [part for _, part in self.parts[c["of"]]]
            if not is_adjoint(c):
                operators = [part.unfolded(c["edges"], pre) for part in operators]
            return list(zip(np.broadcast_to(delay, len(operators)), operators, strict=True))
        keys = c
        if c["type"] == "clone":
            keys = without_bias(self.connections[c["of"]]) | {key: c[key] for key in c.keys() & {"bias"}}
        if is_plugin(keys["type"]):
            return [(delay, PluginConnection(keys, pre, post, self.arrays, self.dt))]
        if keys["type"] == "sparse":
            return list(enumerate(sparse(keys, pre, post, self.arrays), delay))
        if keys["type"] == "batch_norm":
            shared = self.parts[c["of"]][0][1].statistics if "of" in c else None
            return [(delay, BatchNorm(keys, self.arrays, shared))]
        if keys["type"] == "slice":
            return [(delay, Slice(keys, pre, post))]
        if keys["type"] == "product":
            return [(delay, Product(keys, self.layers, lambda: self.past[c["by"]][max(self.past[c["by"]])]))]
        if keys["type"] in ("rescale", "total"):
            return [(delay, Summary(keys, pre))]
        sets = [keys]
        if isinstance(keys.get("weights"), list):
            sets = [(without_bias(keys) if i else keys) | {"weights": w} for i, w in enumerate(keys["weights"])]
        operators = [(patch if keys["type"] == "patch" else operator)(one, pre, post, self.arrays) for one in sets]
        return list(zip(np.broadcast_to(delay, len(sets)), operators, strict=True))

    def follows(self, c):
        """Whether it uses what the latest delivery of its original left."""
        part = self.parts[c["of"]][0][1] if "of" in c and c["of"] in self.parts else None
        if isinstance(part, BatchNorm):
            return part.mode == "running" or (part.mode == "batch" and is_adjoint(c))
        return isinstance(part, MaxPool | AcrossFeatures)

    def zeros(self, name):
        return np.zeros((self.batch, np.prod(self.layers[name]["shape"])))

    def margin(self):
        """How near any comparison came to going the other way."""
        unpooled = [self.parts[name][0][1] for name, c in self.connections.items() if c["type"] == "transpose"]
        return min([self.threshold_margin] + [pool.margin for pool in unpooled if isinstance(pool, MaxPool)])

    def run(self, steps):
        for step in range(steps):
            for name, layer in self.layers.items():
                if "restart_on" in layer and step % self.layers[layer["restart_on"]]["hold"] == 0:
                    self.restart(name)
            for hold, names in self.afresh.items():
                if step % hold == 0:
                    self.start_sample(step, names)
            for phase in sorted(set(self.phase.values())):
                channels = self.deliver(step, phase)
                for name in channels:
                    self.update(step, name, channels[name])
        return self

    def restart(self, name):
        self.v[name], self.past[name] = self.zeros(name), {}
        for key, c in self.connections.items():
            restarts = name == c["pre"] or (name == c["post"] and is_plugin(c["type"]))
            if restarts and c["type"] != "transpose" and hasattr(self.parts[key][0][1], "forget"):
                self.parts[key][0][1].forget()

    def start_sample(self, step, names):
        for key, c in self.connections.items():
            if {c["pre"], c["post"]} <= names:
                self.sample_starts[key] = step
                if isinstance(self.parts[key][0][1], PluginConnection):
                    self.parts[key][0][1].forget()
            if is_adjoint(c) and self.follows(c):
                original = self.connections[c["of"]]
                if {original["pre"], c["post"]} <= names and self.phase[original["post"]] > self.phase[c["post"]]:
                    self.parts[key][0][1].forget()

    def live_share(self, step):
        first = next(layer for layer in self.layers.values() if layer["type"] == "input")
        return min(len(self.arrays[first["source"]]) / self.batch - step // first["hold"], 1)

    def deliver(self, step, phase):
        names = [name for name in self.layers if self.phase[name] == phase]
        channels = {name: {"excitatory": self.zeros(name), "inhibitory": self.zeros(name)} for name in names}
        for name in self.order:
            c = self.connections[name]
            for delay, part in self.parts[name] if c["post"] in channels else []:
                when = step - delay - (self.phase[c["pre"]] >= phase)
                past = self.past[c["pre"]] if when >= self.sample_starts[name] else {}
                activity = past.get(when, self.zeros(c["pre"]))
                if isinstance(part, BatchNorm):
                    part.live = self.live_share(step)
                apply = part.backward if is_adjoint(c) else part.forward
                result = apply(activity)
                if "weighting" in c:
                    bias = 0 if is_adjoint(c) else getattr(part, "bias", 0)
                    result = (result - bias) * c["weighting"] + bias
                if isinstance(part, AcrossFeatures | BatchNorm):
                    result = result * (1 + self.jitter * self.random.uniform(-1, 1, result.shape))
                channels[c["post"]][c.get("channel", "excitatory")] += result
        return channels

    def update(self, step, name, channels):
        layer, v = self.layers[name], self.v[name]
        activity = drive = channels["excitatory"] - channels["inhibitory"]
        if layer["type"] == "input":
            samples = self.arrays[layer["source"]][step // layer["hold"] * self.batch :][: self.batch]
            activity[: len(samples)] = samples.reshape(len(samples), -1) * layer.get("scale", 1)
        elif layer["type"] == "integrator":
            activity = v = v + self.dt * drive
        elif layer["type"] == "lif":
            v = v + self.dt / layer["tau"] * (drive - v)
            self.threshold_margin = min(self.threshold_margin, np.abs(v - layer["threshold"]).min())
            activity = (v >= layer["threshold"]) * 1.0
            v = v - activity * layer["threshold"] if layer["reset"] == "subtract" else v * (1 - activity)
        self.v[name], self.past[name][step] = v, activity
        for variable, value in {"activity": activity, "v": v, **channels}.items():
            self.history[name].setdefault(variable, []).append(value)
