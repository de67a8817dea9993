"""The patch, rescale and total connections in float64 NumPy, with the interface of oracle_connections.py."""

import numpy as np
from oracle_connections import BORDER_MODES, Affine, border_value

BEYOND = 16  # more cells than any patch here reaches past an edge


def patch_starts(size, pre, post):
    """The first post cell of each pre cell whose patch meets the post layer, those of the border included.

    Both layers span the same length. A patch has the post cells whose centres are nearest to its owner's.
    """
    starts = {cell: int(np.ceil((cell + 0.5) * post / pre - size / 2 - 0.5)) for cell in range(-BEYOND, pre + BEYOND)}
    return {cell: start for cell, start in starts.items() if -size < start < post}


def bordered(layer):
    """The flat index of the cell that each place shows, with BEYOND places around; -1 for a constant border."""
    grid = np.arange(np.prod(layer["shape"][:2])).reshape(layer["shape"][:2])
    mode = BORDER_MODES.get(layer.get("border"))
    return np.pad(grid, BEYOND, mode) if mode else np.pad(grid, BEYOND, constant_values=-1)


def is_inside(place, layer):
    return all(0 <= i < n for i, n in zip(place, layer["shape"][:2], strict=True))


def synapses(c, pre, post):
    """Each pre place with each post place of its patch, and their index in the weights. The pre places are in order."""
    axes = []
    for size, n, m in zip(np.broadcast_to(c["size"], 2), pre["shape"][:2], post["shape"][:2], strict=True):
        starts = patch_starts(size, n, m)
        owners = {cell: cell % max(n // m, 1) if c.get("shared", True) else i for i, cell in enumerate(starts)}
        axes.append([(cell, start + tap, owners[cell], tap) for cell, start in starts.items() for tap in range(size)])
    pairs = sorted(tuple(zip(y, x, strict=True)) for y in axes[0] for x in axes[1])
    return [(source, target, (*owner, slice(None), *tap)) for source, target, owner, tap in pairs]


def affine(links, source, target):
    """`links` has a place in each layer and [source features, target features]. The source may be in the border."""
    (*cells, inputs), (*outer, outputs), grid = source["shape"], target["shape"], bordered(source)
    matrix = np.zeros((*outer, outputs, np.prod(cells) + 1, inputs))
    for (y, x), to, weights in links:
        if is_inside(to, target):
            matrix[to][:, grid[y + BEYOND, x + BEYOND]] += weights.T
    matrix = matrix.reshape(np.prod(target["shape"]), -1, inputs)
    return Affine(matrix[:, :-1].reshape(len(matrix), -1), matrix[:, -1].sum(1) * border_value(source))


class LinearPatch(Affine):
    def __init__(self, c, pre, post, arrays):
        weights, same = arrays.get(c.get("weights")), np.eye(pre["shape"][-1])
        self.links = [(a, b, same if weights is None else weights[at]) for a, b, at in synapses(c, pre, post)]
        self.pre, self.shared = pre, c.get("shared", True)
        forward = affine(self.links, pre, post)
        super().__init__(forward.matrix, forward.offset)

    def unfolded(self, edges, source):
        """Its transpose from the layer `source`, with the edges drop or own. Weights that are not shared belong to
        the synapses into a layer's own cells, so its border has none to add through."""
        sees_border = edges == "own" and self.shared
        links = [(b, a, weights.T) for a, b, weights in self.links if sees_border or is_inside(b, source)]
        return affine(links, source, self.pre)


class LargestOfPatch:
    """The modes max and winner."""

    def __init__(self, c, pre, post):
        covering = {target: [] for target in np.ndindex(*post["shape"][:2])}
        for source, target, _ in synapses(c, pre, post):
            covering.get(target, []).insert(0, source)
        y, x = np.moveaxis(list(covering.values()), -1, 0)
        halo_y, halo_x = np.broadcast_to(c.get("numbered_halo", 0), 2)
        self.under, self.pre, self.mode = bordered(pre)[y + BEYOND, x + BEYOND], pre, c["mode"]
        self.numbers = (y + halo_y) * (pre["shape"][1] + 2 * halo_x) + x + halo_x

    def forward(self, activity):
        features = self.pre["shape"][-1]
        cells = activity.reshape(len(activity), -1, features)
        members = np.pad(cells, [(0, 0), (0, 1), (0, 0)], constant_values=border_value(self.pre))[:, self.under]
        winners = self.numbers[np.arange(len(self.under))[:, None], members.argmax(2)] * features + np.arange(features)
        return (members.max(2) if self.mode == "max" else winners).reshape(len(activity), -1)


def rescaled(c, x):
    """Each row of `x` by its own figures."""
    least, most, mean, std = (figure(x, 1, keepdims=True) for figure in (np.min, np.max, np.mean, np.std))
    if c["method"] not in ("range", "standard", "rms", "l2"):
        return {
            "softmax": lambda: np.exp(x) / np.exp(x).sum(1, keepdims=True),
            "max": lambda: most,
            "falling_sigmoid": lambda: 1 / (1 + np.exp(x)),
            "zero_to_negative": lambda: x - (x == 0),
        }[c["method"]]()
    origin, divisor = {
        "range": (least, most - least),
        "standard": (mean, std),
        "rms": (0, np.sqrt((x**2).mean(1, keepdims=True))),
        "l2": (0, np.linalg.norm(x, axis=1, keepdims=True)),
    }[c["method"]]
    mapped = (x - origin) / np.where(divisor == 0, 1, divisor) * c.get("spread", 1) + c.get("offset", 0)
    return np.where(divisor == 0, 0 if c["method"] == "range" else x, mapped)


def total(c, x):
    size, level = np.abs(x), c.get("level", 0)
    each = {
        "square": lambda: x**2,
        "size": lambda: size,
        "count": lambda: size > level,
        "firm_cost": lambda: np.where(size < level, size - x**2 / (2 * level or 1), level / 2),
    }[c["of_each"]]()
    return each.sum(1, dtype=float)


class Summary:
    def __init__(self, c, pre):
        by_cell = c.get("per") == "cell" or c.get("method") in ("softmax", "max")
        self.c, self.row = c, pre["shape"][-1] if by_cell else np.prod(pre["shape"])

    def forward(self, activity):
        function = total if self.c["type"] == "total" else rescaled
        return function(self.c, activity.reshape(-1, self.row)).reshape(len(activity), -1)


def patch(c, pre, post, arrays):
    return LargestOfPatch(c, pre, post) if c.get("mode") in ("max", "winner") else LinearPatch(c, pre, post, arrays)
