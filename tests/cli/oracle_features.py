"""The connections that take ranges of features."""

import numpy as np


def taken(c, key, layer, activity):
    """[batch, cells, features]"""
    return activity.reshape(len(activity), -1, layer["shape"][-1])[..., slice(*c.get(key, [None]))]


class Slice:
    def __init__(self, c, pre, post):
        self.ends = [(c, "pre_features", pre), (c, "post_features", post)]

    def move(self, activity, source, target):
        result = np.zeros((len(activity), np.prod(target[2]["shape"])))
        taken(*target, result)[:] = taken(*source, activity)
        return result

    def forward(self, activity):
        return self.move(activity, *self.ends)

    def backward(self, activity):
        return self.move(activity, *reversed(self.ends))


class Product:
    """`second` gives the present activity of the other layer."""

    def __init__(self, c, layers, second):
        self.c, self.layers, self.second = c, layers, second

    def matrices(self, side, activity):
        values = taken(self.c, f"{side}_features", self.layers[self.c[side]], activity)
        values = values.reshape(*values.shape[:2], self.c.get("heads", 1), -1).transpose(0, 2, 1, 3)
        return values.swapaxes(2, 3) if self.c.get("transpose") in (side, "both") else values

    def forward(self, activity):
        result = self.matrices("pre", activity) @ self.matrices("by", self.second())
        return result.transpose(0, 2, 1, 3).reshape(len(activity), -1)
