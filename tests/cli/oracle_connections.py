"""Each connection type in float64 NumPy, with `forward` and `backward` on [batch, neurons].

Linear connections become explicit matrices, so a transpose is literally the transposed matrix.
"""

import itertools

import numpy as np

BORDER_MODES = {"mirror": "symmetric", "wrap": "wrap"}


def geometry(connection, cells, outputs):
    """The stride, dilation and padding of a window that slides over `cells`."""
    stride = connection.get("stride", [n // m for n, m in zip(cells, outputs, strict=True)])
    kernel, dilation = connection["kernel"], connection.get("dilation", [1] * len(cells))
    spans = [(m - 1) * s + (k - 1) * d + 1 for m, s, k, d in zip(outputs, stride, kernel, dilation, strict=True)]
    totals = [max(span - n, 0) for span, n in zip(spans, cells, strict=True)]
    return stride, dilation, connection.get("padding", [(total // 2, total - total // 2) for total in totals])


def windows(connection, pre, post):
    """For each post cell and tap, the flat index of the pre cell under it; -1 where that is a constant border."""
    cells, outputs, kernel = pre["shape"][:-1], post["shape"][:-1], connection["kernel"]
    stride, dilation, padding = geometry(connection, cells, outputs)
    grid = np.arange(np.prod(cells)).reshape(cells)
    mode = BORDER_MODES.get(pre.get("border"))
    if mode and (connection["type"] != "pool" or connection.get("include_border")):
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
    def __init__(self, matrix, offset=0, bias=0):
        """`offset` is what a constant border delivers."""
        self.matrix, self.offset, self.bias = matrix, offset, bias

    def forward(self, activity):
        return activity @ self.matrix.T + (self.offset + self.bias)

    def backward(self, activity):
        return activity @ self.matrix


def with_border_column(matrix, pre, bias=0):
    """`matrix` is [post cells, post features, pre cells + 1, pre features]; the last pre cell is the border."""
    rows = matrix.shape[0] * matrix.shape[1]
    offset = matrix[:, :, -1].sum(-1) * border_value(pre)
    bias = np.broadcast_to(bias, offset.shape)
    return Affine(matrix[:, :, :-1].reshape(rows, -1), offset.reshape(rows), bias.reshape(rows))


def conv(connection, pre, post, arrays):
    """Also a local connection, whose weights and bias have the post cell after the post feature."""
    under, weights = windows(connection, pre, post), arrays[connection["weights"]]
    outputs, groups = post["shape"][-1], connection.get("groups", 1)
    group_inputs = pre["shape"][-1] // groups
    weights = weights.reshape(outputs, -1, group_inputs, under.shape[1])
    matrix = np.zeros((len(under), outputs, np.prod(pre["shape"][:-1]) + 1, pre["shape"][-1]))
    for cell, out, tap in np.ndindex(len(under), outputs, under.shape[1]):
        first = out // (outputs // groups) * group_inputs
        own = weights[out, cell if connection["type"] == "local" else 0]
        matrix[cell, out, under[cell, tap], first : first + group_inputs] += own[:, tap]
    bias = arrays[connection["bias"]].reshape(outputs, -1).T if "bias" in connection else 0
    return with_border_column(matrix, pre, bias)


def conv_transpose(connection, pre, post, arrays):
    """Every pre cell adds its kernel, out to a border that is wider than any kernel here."""
    cells, outputs, weights = pre["shape"][:-1], post["shape"][:-1], arrays[connection["weights"]]
    stride, dilation, padding = geometry(connection, outputs, cells)
    grid, margin = np.arange(np.prod(cells)).reshape(cells), 8
    mode = BORDER_MODES.get(pre.get("border"))
    grid = np.pad(grid, margin, mode) if mode else np.pad(grid, margin, constant_values=-1)
    places, sources = np.indices(grid.shape).reshape(len(cells), -1).T - margin, grid.ravel()
    inputs, group_outputs = weights.shape[:2]
    matrix = np.zeros((np.prod(outputs), post["shape"][-1], np.prod(cells) + 1, inputs))
    for tap in np.ndindex(*connection["kernel"]):
        targets = places * stride + np.multiply(tap, dilation) - np.array(padding)[:, 0]
        inside = ((targets >= 0) & (targets < outputs)).all(1)
        rows = np.ravel_multi_index(targets[inside].T, outputs)
        for feature, out in np.ndindex(inputs, group_outputs):
            first = feature // (inputs // connection.get("groups", 1)) * group_outputs
            matrix[rows, first + out, sources[inside], feature] += weights[(feature, out, *tap)]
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

    def forget(self):
        self.winners = None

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
    return Affine(arrays[connection["weights"]][features_first(post)][:, features_first(pre)], bias=bias)


def sparse(connection, pre, post, arrays):
    """A matrix for each delay."""
    rows = arrays[connection["synapses"]]
    matrices = np.zeros((int(rows[:, 3].max()) + 1, np.prod(post["shape"]), np.prod(pre["shape"])))
    np.add.at(matrices, tuple(rows[:, [3, 1, 0]].astype(int).T), rows[:, 2])
    return [Affine(matrix) for matrix in matrices]


class AcrossFeatures:
    """Any function of each cell's features. Its derivatives come from complex steps, and so need no formula."""

    def __init__(self, function, pre):
        self.function, self.features, self.latest = function, pre["shape"][-1], None

    def forward(self, activity):
        self.latest = activity.reshape(-1, self.features)
        return self.function(self.latest).reshape(len(activity), -1)

    def forget(self):
        self.latest = None

    def backward(self, activity):
        gradient = activity.reshape(-1, self.function(np.ones((1, self.features))).size)
        x = np.zeros((len(gradient), self.features)) if self.latest is None else self.latest
        slopes = [(self.function(x + 1e-30j * step).imag * 1e30 * gradient).sum(1) for step in np.eye(self.features)]
        return np.stack(slopes, 1).reshape(len(activity), -1)


def lrn(c, x):
    spans = [x[:, max(f - (c["size"] - 1) // 2, 0) : f + c["size"] // 2 + 1] for f in range(x.shape[1])]
    return x * (c["k"] + c["alpha"] / c["size"] * np.stack([(span**2).sum(1) for span in spans], 1)) ** -c["beta"]


def lp_pool(c, x):
    spans = np.lib.stride_tricks.sliding_window_view(x * np.sign(x.real), c["width"], 1)[:, :: c["stride"]]
    return (spans ** c["power"]).sum(2) ** (1 / c["power"])


class BatchNorm:
    """`live` is the share of the batch that has samples. A clone has the `statistics` of its original."""

    def __init__(self, connection, arrays, statistics=None):
        self.scale, self.shift = arrays[connection["scale"]], arrays[connection["shift"]]
        self.mode, self.epsilon, self.momentum = (connection.get(key) for key in ("statistics", "epsilon", "momentum"))
        self.adapts = self.mode == "running" and statistics is None
        self.statistics = statistics or [arrays.get(connection.get(key)) for key in ("mean", "variance")]
        self.latest, self.live = None, 1

    def living(self, cells):
        return cells[: round(len(cells) * self.live)]

    def forward(self, activity):
        x = self.latest = activity.reshape(-1, len(self.scale))
        own = self.living(x)
        if self.adapts:
            for i, now in enumerate([own.mean(0), own.var(0, ddof=1)]):
                self.statistics[i] = self.statistics[i] + self.momentum * (now - self.statistics[i])
        mean, variance = (own.mean(0), own.var(0)) if self.mode == "batch" else self.statistics
        return (self.scale * (x - mean) / np.sqrt(variance + self.epsilon) + self.shift).reshape(activity.shape)

    def forget(self):
        self.latest = None

    def backward(self, activity):
        dy, variance = activity.reshape(-1, len(self.scale)), self.statistics[1]
        if self.mode == "batch":
            x = np.zeros_like(dy) if self.latest is None else self.latest
            variance = self.living(x).var(0)
            normal = (x - self.living(x).mean(0)) / np.sqrt(variance + self.epsilon)
            dy = dy - self.living(dy).mean(0) - normal * self.living(dy * normal).mean(0)
        return (dy * self.scale / np.sqrt(variance + self.epsilon)).reshape(activity.shape)


def operator(connection, pre, post, arrays):
    kind = connection["type"]
    if kind in ("lrn", "lp_pool"):
        return AcrossFeatures(lambda x: (lrn if kind == "lrn" else lp_pool)(connection, x), pre)
    if kind == "identity":
        return Affine(np.eye(np.prod(pre["shape"])) * connection.get("scale", 1))
    if kind == "pool":
        return MaxPool(connection, pre, post) if connection["mode"] == "max" else linear_pool(connection, pre, post)
    build = {"conv": conv, "local": conv, "conv_transpose": conv_transpose, "dense": dense}[kind]
    return build(connection, pre, post, arrays)
