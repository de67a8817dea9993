"""NIR graphs as dictionaries: their files, and a float64 model of what they mean."""

import h5py
import numpy as np

NEURONS = ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF")


def node(kind, **fields):
    return {"type": kind, **fields}


def graph(nodes, edges):
    return {"type": "NIRGraph", "nodes": nodes, "edges": [tuple(edge) for edge in edges]}


def chain(shape, *nodes, out):
    names = ["input", *(f"n{i}" for i in range(len(nodes))), "output"]
    ends = node("Input", shape=shape), node("Output", shape=out)
    return graph(dict(zip(names, [ends[0], *nodes, ends[1]], strict=True)), zip(names, names[1:], strict=False))


def save(path, top, compression="gzip"):
    def fill(group, fields):
        for name, value in fields.items():
            if isinstance(value, dict):
                fill(group.create_group(name), value)
            elif isinstance(value, str) or (name == "edges" and value):
                group.create_dataset(name, data=value, dtype=h5py.string_dtype())
            else:
                group.create_dataset(name, data=value, compression=compression if np.ndim(value) else None)

    with h5py.File(path, "w") as file:
        fill(file, {"version": "1.0.7", "node": top})
    return path


def load(path):
    def read(item):
        if isinstance(item, h5py.Group):
            return {name: read(inner) for name, inner in item.items()}
        return item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()]

    with h5py.File(path) as file:
        return read(file["node"])


def windows(x, kernel, stride, padding, dilation):
    """[samples, channels, …cells, …taps]"""
    axes = len(kernel)
    stride, dilation = (np.broadcast_to(each, axes) for each in (stride, dilation))
    widths = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    if isinstance(padding, str):
        ends = [((w - 1) // 2, w // 2) if padding == "same" else (0, 0) for w in widths]
    else:
        ends = [(p, p) for p in np.broadcast_to(padding, axes)]
    view = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), *ends]), widths, range(2, 2 + axes))
    return view[(..., *(slice(None, None, step) for step in [*stride, *dilation]))]


def convolve(own, x):
    weight, groups = np.asarray(own["weight"], float), own.get("groups", 1)
    taps = windows(x, weight.shape[2:], own.get("stride", 1), own.get("padding", 0), own.get("dilation", 1))
    rule = "ncxk,ock->nox" if weight.ndim == 3 else "ncyxjk,ocjk->noyx"
    parts = zip(np.split(taps, groups, 1), np.split(weight, groups), strict=True)
    y = np.concatenate([np.einsum(rule, *part) for part in parts], 1)
    return y + np.reshape(own.get("bias", 0), (-1, *[1] * (weight.ndim - 2)))


def stateless(own, x):
    kind = own["type"]
    if kind in ("Linear", "Affine"):
        return np.einsum("...oi,n...i->n...o", np.asarray(own["weight"], float), x) + own.get("bias", 0)
    if kind.startswith("Conv"):
        return convolve(own, x)
    if kind.endswith("Pool2d"):
        taps = windows(x, np.broadcast_to(own["kernel_size"], 2), own["stride"], own["padding"], 1)
        return (taps.sum if kind == "SumPool2d" else taps.mean)((-2, -1))
    if kind == "Flatten":
        first, last = (own[end] % (x.ndim - 1) + 1 for end in ("start_dim", "end_dim"))
        return x.reshape(*x.shape[:first], -1, *x.shape[last + 1 :])
    return x * own["scale"] if kind == "Scale" else x


class Neurons:
    def __init__(self, own, dt, rules):
        self.own, self.dt, self.rules = own, dt, rules
        self.v = own.get({"rest": "v_leak", "reset": "v_reset"}.get(rules.get("start")), 0)
        self.i = self.owed = self.held = 0
        self.margin = np.inf

    def integrate(self, x):
        own, dt, method = self.own, self.dt, self.rules.get("method", "euler")
        if own["type"] in ("I", "IF"):
            self.v = self.v + own["r"] * x * (1 if own["type"] == "IF" and self.rules.get("if-step") == "one" else dt)
            return
        # Many short steps stand for the exact solution.
        parts = 200 if method == "exact" else 1
        tau, h = own.get("tau", own.get("tau_mem")), dt / parts

        if self.rules.get("current-step") == "one":
            x = x * own["tau_syn"] / dt

        def slopes(v, i):
            current = i if "tau_syn" in own else x
            return (own["v_leak"] - v + own["r"] * current) / tau, (own.get("w_in", 1) * x - i) / own.get(
                "tau_syn", tau
            )

        for _ in range(parts):
            dv, di = slopes(self.v, self.i)
            if method == "exact":
                dv, di = slopes(self.v + h / 2 * dv, self.i + h / 2 * di)
            if method == "euler":
                dv = slopes(self.v, self.i + h * di)[0]
            self.v, self.i = self.v + h * dv, self.i + h * di

    def __call__(self, x):
        self.v = self.v + np.zeros_like(x)
        self.integrate(x)
        if "v_threshold" not in self.own:
            return self.v
        threshold, reset = self.own["v_threshold"], self.own.get("v_reset", 0)
        self.v = np.where(self.held, reset, self.v - self.owed)
        if self.rules.get("floor") == "minus_threshold":
            self.v = np.maximum(self.v, -threshold)
        spikes, left = np.zeros_like(self.v), self.v
        for _ in range(100 if self.rules.get("spikes") == "many" else 1):
            self.margin = min(self.margin, np.abs(left - threshold).min())
            fires = left >= threshold if self.rules.get("fires") == "at" else left > threshold
            spikes, left = spikes + fires, left - fires * (threshold - reset)
        rule = self.rules.get("reset", "set")
        self.owed = (self.v - left) * (rule == "subtract_next")
        self.held = (spikes > 0) & (rule == "set_next")
        self.v = {"set": np.where(spikes > 0, reset, self.v), "subtract": left}.get(rule, self.v)
        return spikes


def simulate(top, order, inputs, dt, **rules):
    """Computes the nodes in this order on each step, as NIRTorch does. Gives each node's [samples, steps, …]."""
    nodes = top["nodes"]
    neurons = {name: Neurons(own, dt, rules) for name, own in nodes.items() if own["type"] in NEURONS}
    latest, seen, record = {}, {name: [] for name in nodes}, {name: [] for name in nodes}
    for step in range(next(iter(inputs.values())).shape[1]):
        for name in order:
            own = nodes[name]
            x = sum(latest.get(source, 0) for source, target in top["edges"] if target == name)
            if own["type"] == "Input":
                x = inputs[name][:, step].astype(float)
            elif own["type"] == "Delay":
                seen[name].append(x)
                wait = np.broadcast_to(np.rint(np.asarray(own["delay"]) / dt), x.shape)
                x = sum(np.where(wait == age, old, 0) for age, old in enumerate(reversed(seen[name])))
            elif own["type"] == "Threshold":
                x = (x > own["threshold"]) * 1.0
            latest[name] = neurons[name](x) if name in neurons else stateless(own, x)
            record[name].append(latest[name])
    margin = min((own.margin for own in neurons.values()), default=np.inf)
    return {name: np.stack(steps, 1) for name, steps in record.items()}, margin
