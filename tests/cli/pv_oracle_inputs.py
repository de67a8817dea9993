"""PetaVision's ImageLayer and PvpLayer: the order of items, their placement and their normalisation."""

from fractions import Fraction

import numpy as np
from PIL import Image
from pv_files import read_pvp
from pv_oracle_layers import Layer


def read_image(path, features):
    with Image.open(path) as image:
        rgba = np.asarray(image.convert("RGBA")) / 255
    colour = rgba[..., :3] if features > 2 else rgba[..., :3] @ np.array([[0.30], [0.59], [0.11]])
    return colour if features % 2 else np.concatenate([colour, rgba[..., 3:]], axis=2)


def placed(item, target, shifts):
    """Target pixel x shows pixel x + shift. Padding is NaN until the very end."""
    rows, columns = (np.arange(size) + shift for size, shift in zip(target, shifts, strict=True))
    inside = ((rows >= 0) & (rows < item.shape[0]))[:, None] & (columns >= 0) & (columns < item.shape[1])
    return np.where(inside[..., None], item.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), np.nan)


class Input(Layer):
    def start(self):
        folder, path = self.column.folder, self.keys["inputPath"]
        if self.kind == "PvpLayer":
            self.items = [frame.values for frame in read_pvp(folder / path)]
        else:
            lines = (folder / path).read_text(encoding="utf-8").splitlines() if path.endswith(".txt") else [path]
            self.items = [read_image(folder / line.strip(), self.nf) for line in lines if line.strip()]
        self.plan_sequence()
        self.load()

    def plan_sequence(self):
        keys, batch, count = self.keys, self.column.batch, len(self.items)
        first, method = keys.array("start_frame_index", [0] * batch).astype(int), keys.get("batchMethod", "byFile")
        if method in ("byFile", "byImage"):
            first, self.skip = first + np.arange(batch), batch
        elif method in ("byList", "byMovie"):
            first, self.skip = first + np.arange(batch) * (count // batch), 1
        else:
            assert method == "bySpecified", f"{method} needs a random stream"
            self.skip = np.maximum(1, keys.array("skip_frame_index", [0] * batch).astype(int))
        self.first = self.indices = first % count
        self.restarts = method == "bySpecified" and keys.get("resetToStartOnLoop")

    def due(self, t):
        period, since = self.keys.get("displayPeriod", 0), t - self.column.dt
        if period == 0:
            return abs(since) < self.column.dt / 2
        if since < 0 and period == self.column.dt:
            self.column.doubts.add("whether an input that changes on every step is due at t = 0")
        return abs(since - period * round(since / period)) < self.column.dt / 2

    def update(self, t, channels):
        if t > self.column.dt:
            ahead, count = self.indices + self.skip, len(self.items)
            self.indices = np.where(ahead < count, ahead, self.first if self.restarts else ahead % count)
            self.load()

    def rounded(self, count, ratio):
        exact = count * ratio
        if exact.denominator == 2 and ratio.denominator.bit_count() > 1:
            self.column.doubts.add("a tie in resizing that floating point may miss")
        return round(exact)

    def resampling(self, source, size):
        if size < 2:
            self.column.doubts.add("an item is scaled to one pixel")
        matrix, spacing = np.zeros((size, source)), Fraction(source - 1, max(1, size - 1))
        for i in range(size):
            if self.keys.get("interpolationMethod", "bicubic") == "nearestNeighbor":
                matrix[i, self.rounded(i, spacing)] = 1
                continue
            u = float(i * spacing)
            for j in range(int(u) - 1, int(u) + 3):
                z = abs(u - j)
                weight = 1 - 2 * z**2 + z**3 if z < 1 else 4 - 8 * z + 5 * z**2 - z**3
                matrix[i, abs(j) if j < source else 2 * source - 1 - j] += weight
        return matrix

    def anchor_shifts(self, source, target):
        sides = zip(self.keys.get("offsetAnchor", "tl"), source[:2], target, strict=True)
        return np.array([{"c": s // 2 - t // 2, "b": s - t, "r": s - t}.get(side, 0) for side, s, t in sides])

    def fitted(self, item, target):
        offsets = np.array([self.keys.whole("offsetY", 0), self.keys.whole("offsetX", 0)])
        if not self.keys.get("autoResizeFlag"):
            return placed(item, target, self.anchor_shifts(item.shape, target) + offsets)
        choose = max if self.keys.get("aspectRatioAdjustment", "crop") == "crop" else min
        ratio = choose(Fraction(t, s) for t, s in zip(target, item.shape[:2], strict=True))
        rows, columns = (self.resampling(size, self.rounded(size, ratio)) for size in item.shape[:2])
        item = columns @ np.tensordot(rows, item, 1)
        return placed(placed(item, target, self.anchor_shifts(item.shape, target)), target, offsets)

    def normalised(self, x):
        keys, shown = self.keys, x[~np.isnan(x)]
        if not shown.size:
            return x
        if not keys.get("normalizeLuminanceFlag"):
            return shown.max() + shown.min() - x if keys.get("inverseFlag") else x
        if np.ptp(shown) == 0:
            return 0 * x
        if shown.std() < 0.05 * np.abs(shown).max():
            self.column.doubts.add("normalising a nearly flat item magnifies its rounding")
        centre, spread = (
            (shown.mean(), shown.std()) if keys.get("normalizeStdDev", True) else (shown.min(), np.ptp(shown))
        )
        return (centre - x if keys.get("inverseFlag") else x - centre) / spread

    def load(self):
        (hy, hx), fills_halo = self.halo, self.keys.get("useInputBCflag")
        target = (self.ny + 2 * hy, self.nx + 2 * hx) if fills_halo else (self.ny, self.nx)
        x = np.array([self.normalised(self.fitted(self.items[index], target)) for index in self.indices])
        x = x if fills_halo else np.pad(x, self.widths(), constant_values=np.nan)
        self.extended = self.column.shaken_alike(np.nan_to_num(x, nan=self.keys.get("padValue", 0)))
        self.a = self.extended[:, hy : hy + self.ny, hx : hx + self.nx]

    def with_halo(self):
        return self.extended


INPUTS = {"ImageLayer": Input, "PvpLayer": Input}
