"""The rules of docs/models.md in float64 NumPy, sharing nothing with the engine.

Linear connections become explicit matrices, so a transpose is literally the transposed matrix.
"""

import itertools

import numpy as np


def windows(connection, pre, post):
    """For each post cell and tap, the flat index of the pre cell under it; -1 where that is a constant border."""
    rank = len(pre["shape"]) - 1
    cells, outputs = pre["shape"][:-1], post["shape"][:-1]
    stride = connection.get("stride", [n // m for n, m in zip(cells, outputs, strict=True)])
    kernel, dilation = connection["kernel"], connection.get("dilation", [1] * rank)
    spans = [(m - 1) * s + (k - 1) * d + 1 for m, s, k, d in zip(outputs, stride, kernel, dilation, strict=True)]
    totals = [max(span - n, 0) for span, n in zip(spans, cells, strict=True)]
    padding = connection.get("padding", [(total // 2, total - total // 2) for total in totals])
    grid = np.arange(np.prod(cells)).reshape(cells)
    mode = {"mirror": "symmetric", "wrap": "wrap"}.get(pre.get("border"))
    if mode and (connection["type"] == "conv" or connection.get("include_border")):
        grid = np.pad(grid, padding, mode)
    else:
        grid = np.pad(grid, padding, constant_values=-1)
    taps = list(itertools.product(*map(range, kernel)))
    return np.array([
        [grid[tuple(np.multiply(cell, stride) + np.multiply(tap, dilation))] for tap in taps]
        for cell in itertools.product(*map(range, outputs))
    ])  # fmt: skip


def border_value(layer):
    border = layer.get("border", 0)
    return 0 if isinstance(border, str) else border


class Affine:
    def __init__(self, matrix, offset=0):
        self.matrix, self.offset = matrix, offset

    def forward(self, activity):
        return activity @ self.matrix.T + self.offset

    def backward(self, activity):
        return activity @ self.matrix


def with_border_column(matrix, pre, bias=0):
    """`matrix` is [post cells, post features, pre cells + 1, pre features]; the last pre cell is the border."""
    rows = matrix.shape[0] * matrix.shape[1]
    offset = matrix[:, :, -1].sum(-1) * border_value(pre) + bias
    return Affine(matrix[:, :, :-1].reshape(rows, -1), offset.reshape(rows))


def conv(connection, pre, post, arrays):
    under, weights = windows(connection, pre, post), arrays[connection["weights"]]
    outputs, group_inputs = weights.shape[:2]
    matrix = np.zeros((len(under), outputs, np.prod(pre["shape"][:-1]) + 1, pre["shape"][-1]))
    for cell, out, tap in np.ndindex(len(under), outputs, under.shape[1]):
        first = out // (outputs // connection.get("groups", 1)) * group_inputs
        matrix[cell, out, under[cell, tap], first : first + group_inputs] += weights[out].reshape(group_inputs, -1)[
            :, tap
        ]
    return with_border_column(matrix, pre, arrays.get(connection.get("bias"), 0))


def linear_pool(connection, pre, post):
    under, features = windows(connection, pre, post), pre["shape"][-1]
    matrix = np.zeros((len(under), features, np.prod(pre["shape"][:-1]) + 1, features))
    for cell, taps in enumerate(under):
        members = taps if connection.get("include_border") else taps[taps >= 0]
        for member in members:
            matrix[cell, :, member] += np.eye(features) / (len(members) if connection["mode"] == "average" else 1)
    return with_border_column(matrix, pre)


class MaxPool:
    def __init__(self, connection, pre, post):
        self.under = windows(connection, pre, post)[:, :: -1 if connection.get("ties") == "last" else 1]
        self.beyond = border_value(pre) if connection.get("include_border") else -np.inf
        self.cells, self.features = np.prod(pre["shape"][:-1]), pre["shape"][-1]
        self.winners = None
        self.margin = np.inf

    def forward(self, activity):
        cells = activity.reshape(len(activity), -1, self.features)
        members = np.pad(cells, [(0, 0), (0, 1), (0, 0)], constant_values=self.beyond)[:, self.under]
        self.winners = self.under[np.arange(len(self.under))[:, None], members.argmax(2)]
        gaps = members.max(2, keepdims=True) - members
        self.margin = min(self.margin, gaps[gaps > 0].min(initial=np.inf))
        return members.max(2).reshape(len(activity), -1)

    def backward(self, activity):
        result = np.zeros((len(activity), self.cells + 1, self.features))
        if self.winners is not None:
            sample, _, feature = np.indices(self.winners.shape)
            np.add.at(result, (sample, self.winners, feature), activity.reshape(self.winners.shape))
        return result[:, :-1].reshape(len(activity), -1)


def dense(connection, pre, post, arrays):
    def features_first(layer):
        return np.arange(np.prod(layer["shape"])).reshape(layer["shape"][-1], -1).T.ravel()

    bias = arrays[connection["bias"]][features_first(post)] if "bias" in connection else 0
    return Affine(arrays[connection["weights"]][features_first(post)][:, features_first(pre)], bias)


def operator(connection, pre, post, arrays):
    if connection["type"] == "conv":
        return conv(connection, pre, post, arrays)
    if connection["type"] == "dense":
        return dense(connection, pre, post, arrays)
    if connection["type"] == "identity":
        return Affine(np.eye(np.prod(pre["shape"])) * connection.get("scale", 1))
    return MaxPool(connection, pre, post) if connection["mode"] == "max" else linear_pool(connection, pre, post)


class Oracle:
    """`history[layer][variable]` has [batch, neurons] for each step. `arrays` is keyed by file name."""

    def __init__(self, model, arrays):
        self.layers, self.connections, self.arrays = model["layers"], model["connections"], arrays
        self.batch, self.dt = model["simulation"]["batch"], model["simulation"]["dt"]
        self.phase = {name: layer.get("phase", i) for i, (name, layer) in enumerate(self.layers.items())}
        self.operators = {
            name: operator(c, self.layers[c["pre"]], self.layers[c["post"]], arrays)
            for name, c in self.connections.items()
            if c["type"] != "transpose"
        }
        self.v = {name: self.zeros(name) for name in self.layers}
        self.past = {name: {} for name in self.layers}
        self.history = {name: {} for name in self.layers}
        self.threshold_margin = np.inf

    def zeros(self, name):
        return np.zeros((self.batch, np.prod(self.layers[name]["shape"])))

    def margin(self):
        """How near any comparison came to going the other way."""
        unpooled = [self.operators[c["of"]] for c in self.connections.values() if c["type"] == "transpose"]
        return min([self.threshold_margin] + [pool.margin for pool in unpooled if isinstance(pool, MaxPool)])

    def run(self, steps):
        for step in range(steps):
            for name, layer in self.layers.items():
                if "restart_on" in layer and step % self.layers[layer["restart_on"]]["hold"] == 0:
                    self.restart(name)
            for phase in sorted(set(self.phase.values())):
                channels = self.deliver(step, phase)
                for name in channels:
                    self.update(step, name, channels[name])
        return self

    def restart(self, name):
        self.v[name], self.past[name] = self.zeros(name), {}
        for key, operation in self.operators.items():
            if isinstance(operation, MaxPool) and self.connections[key]["pre"] == name:
                operation.winners = None

    def deliver(self, step, phase):
        names = [name for name in self.layers if self.phase[name] == phase]
        channels = {name: {"excitatory": self.zeros(name), "inhibitory": self.zeros(name)} for name in names}
        for name, c in sorted(self.connections.items(), key=lambda item: item[1]["type"] == "transpose"):
            if c["post"] in channels:
                when = step - c.get("delay", 0) - (self.phase[c["pre"]] >= phase)
                activity = self.past[c["pre"]].get(when, self.zeros(c["pre"]))
                apply = self.operators[c["of"]].backward if "of" in c else self.operators[name].forward
                channels[c["post"]][c.get("channel", "excitatory")] += apply(activity)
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
