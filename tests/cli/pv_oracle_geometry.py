"""Where each pre neuron's patch lies in the post layer, as PetaVision describes a connection."""

import numpy as np


class Axis:
    def __init__(self, pre, post, patch):
        self.pre, self.post, self.patch = pre, post, patch
        self.stride, self.upsampling = max(1, pre // post), max(1, post // pre)
        self.margin = patch // (2 * self.upsampling) if post > pre else self.stride * (patch - 1) // 2
        self.positions = np.arange(-self.margin, pre + self.margin)
        # [pre position, patch position]
        self.targets = self.head(self.positions)[:, None] + np.arange(patch)
        self.live = (self.targets >= 0) & (self.targets < post)

    def head(self, i):
        if self.upsampling > 1:
            return i * self.upsampling - (self.patch - self.upsampling) // 2
        return (i - self.margin) // self.stride

    def owners(self, shared):
        """The pre positions that have a patch of their own."""
        return np.arange(self.stride) if shared else self.positions

    def cell(self, i, shared):
        return i % self.stride if shared else i + self.margin

    def reversed(self):
        return Axis(self.post, self.pre, self.patch * self.stride // self.upsampling)

    def windows(self):
        """For each post position, the pre positions whose patches cover it."""
        return np.array([self.positions[(self.targets == x).any(axis=1)] for x in range(self.post)])


class Geometry:
    """Weights are [arbor, pre y, pre x, pre f, patch y, patch x, post f]."""

    def __init__(self, y, x):
        self.y, self.x = y, x
        self.margins = (y.margin, x.margin)
        # [pre y, pre x, patch y, patch x]. Dead entries point at a spare neuron after the last.
        self.live = y.live[:, None, :, None] & x.live[None, :, None, :]
        targets = y.targets[:, None, :, None] * x.post + x.targets[None, :, None, :]
        self.targets = np.where(self.live, targets, y.post * x.post)

    def reversed(self):
        return Geometry(self.y.reversed(), self.x.reversed())

    def weight_shape(self, shared, pre_features, post_features):
        rows, columns = len(self.y.owners(shared)), len(self.x.owners(shared))
        return (rows, columns, pre_features, self.y.patch, self.x.patch, post_features)

    def tiled(self, shared_weights):
        """One patch for every pre neuron."""
        return shared_weights[:, self.y.cell(self.y.positions, True)][:, :, self.x.cell(self.x.positions, True)]

    def folded(self, values):
        """Sums [pre y, pre x, ...] over the neurons that share a patch."""
        sums = np.zeros((self.y.stride, self.x.stride, *values.shape[2:]))
        for j, i in np.ndindex(sums.shape[:2]):
            rows, columns = self.y.cell(self.y.positions, True) == j, self.x.cell(self.x.positions, True) == i
            sums[j, i] = values[rows][:, columns].sum(axis=(0, 1))
        return sums

    def scatter(self, activity, patches):
        """Each pre neuron adds its patch, times its activity, to the post layer."""
        rows, columns, nf, _, _, features = patches.shape
        terms = activity.transpose(1, 2, 0, 3) @ patches.reshape(rows, columns, nf, -1)
        where = (self.targets[..., None] * features + np.arange(features)).ravel()
        size = self.y.post * self.x.post * features
        sums = [np.bincount(where, terms[:, :, b].ravel(), size)[:size] for b in range(len(activity))]
        return np.reshape(sums, (-1, self.y.post, self.x.post, features))

    def under_patches(self, post):
        """[batch, pre y, pre x, patch y, patch x, f] of a post layer's values, with 0 at dead entries."""
        flat = post.reshape(len(post), -1, post.shape[-1])
        return np.concatenate([flat, np.zeros_like(flat[:, :1])], axis=1)[:, self.targets]

    def transposed(self, weights, shared):
        """The same synapses as patches of the reversed geometry."""

        def lookup(axis):
            back = axis.reversed()
            post = back.owners(shared)[:, None]
            pre = back.head(post) + np.arange(back.patch)
            exists = np.broadcast_to(shared | ((post >= 0) & (post < axis.post)), pre.shape)
            return np.where(exists, axis.cell(pre, shared), 0), post - axis.head(pre), exists

        cy, qy, in_y = (part[:, None, :, None] for part in lookup(self.y))
        cx, qx, in_x = (part[None, :, None, :] for part in lookup(self.x))
        picked = weights.transpose(1, 2, 4, 5, 0, 3, 6)[cy, cx, qy, qx] * (in_y & in_x)[..., None, None, None]
        return picked.transpose(4, 0, 1, 6, 2, 3, 5)
