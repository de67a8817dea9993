"""PetaVision's weight initialisers and normalisers."""

import math

import numpy as np
from pv_files import SHARED, read_pvp


def weights_from_file(connection, name, number):
    frame = read_pvp(connection.column.folder / name)[number]
    geometry, arbors, shared = connection.geometry, connection.arbors, frame.header.kind == SHARED
    shape = geometry.weight_shape(shared, connection.pre.nf, connection.post.nf)
    weights = frame.values[:arbors].reshape(arbors, *shape)
    return geometry.tiled(weights) if shared and not connection.shared else weights


def gauss_2d(connection, j, i, f, qy, qx, g, patch_number):
    keys, y, x = connection.keys, connection.geometry.y, connection.geometry.x
    dy = (y.head(j) + qy + 0.5) * y.stride / y.upsampling - (j + 0.5)
    dx = (x.head(i) + qx + 0.5) * x.stride / x.upsampling - (i + 0.5)
    n_pre = keys.whole("numOrientationsPre", connection.pre.nf)
    n_post = keys.whole("numOrientationsPost", connection.post.nf)
    turn, span = keys.get("rotate", 0) / 2, math.pi * keys.get("thetaMax", 1)
    theta_pre = (turn + patch_number % n_pre) * span / n_pre
    theta = theta_pre if n_post == 1 and n_pre > 1 else (turn + g % n_post) * span / n_post
    along, across = dx * np.cos(theta) + dy * np.sin(theta), -dx * np.sin(theta) + dy * np.cos(theta)

    weights, shift = 0, keys.get("flankShift", 0)
    for flank in [shift, -shift][: keys.whole("numFlanks", 1)]:
        d2 = along**2 + (keys.get("aspect", 1) * (across - flank)) ** 2
        inside = (keys.get("rMin", 0) ** 2 <= d2) & (d2 <= keys.get("rMax", 1.4) ** 2)
        weights = weights + inside * keys.get("strength", 1) * np.exp(-d2 / (2 * keys.get("sigma", 0.8) ** 2))

    absent = (g // n_post != f // n_pre) | (np.abs(theta_pre - theta) > keys.get("deltaThetaMax", 2 * math.pi))
    if connection.pre is connection.post:
        absent = absent | ((g == f) & (dx == 0) & (dy == 0))
    if keys.get("bowtieFlag"):
        angle, limit = np.abs(np.arctan2(along, across)), keys.get("bowtieAngle", 2 * math.pi)
        absent = absent | ((limit < angle) & (angle < math.pi - limit))
    return np.where(absent, 0, weights)


def initial_weights(connection):
    keys, y, x = connection.keys, connection.geometry.y, connection.geometry.x
    if keys.get("initWeightsFile"):
        return weights_from_file(connection, keys["initWeightsFile"], keys.whole("frameNumber", 0))
    shape = connection.geometry.weight_shape(connection.shared, connection.pre.nf, connection.post.nf)
    row, column, f, qy, qx, g = np.indices(shape, sparse=True)
    j, i = y.owners(connection.shared)[row], x.owners(connection.shared)[column]
    patch_number = (row * shape[1] + column) * shape[2] + f
    kind = keys["weightInitType"]
    if kind == "UniformWeight":
        connected = g == patch_number % shape[-1] if keys.get("connectOnlySameFeatures") else 1
        weights = keys.get("weightInit", 0) * connected
    elif kind in ("OneToOneWeights", "IdentWeight"):
        feature = ((j % y.stride) * x.stride + i % x.stride) * shape[2] + f
        value = keys.get("weightInit", 1) if kind == "OneToOneWeights" else 1
        weights = value * ((qy == y.patch // 2) & (qx == x.patch // 2) & (g == feature))
    else:
        assert kind == "Gauss2DWeight", f"{kind} is not deterministic"
        weights = gauss_2d(connection, j, i, f, qy, qx, g, patch_number)
    return np.broadcast_to(weights, (connection.arbors, *shape)).astype(float)


def constrain(keys, arrays):
    radii = keys.get("rMinY", 0), keys.get("rMinX", 0)
    for weights in arrays:
        if min(radii) > 0.5:
            sizes = weights.shape[4:6]
            oy, ox = (max(0, math.ceil((p - math.floor(2 * r)) / 2)) for p, r in zip(sizes, radii, strict=True))
            weights[..., oy : sizes[0] - oy, ox : sizes[1] - ox, :] = 0
        if keys.get("nonnegativeConstraintFlag"):
            weights[weights < 0] = 0
    cutoff = keys.get("normalize_cutoff", 0) * max(np.abs(weights).max() for weights in arrays)
    for weights in arrays:
        weights[np.abs(weights) < cutoff] = 0


def normalised(head, arrays):
    """The weights of a group's members after the normaliser of connection `head`."""
    keys, arrays = head.keys, [weights.copy() for weights in arrays]
    method, target = keys["normalizeMethod"], keys.get("strength", 1)
    if method != "normalizeContrastZeroMean":
        constrain(keys, arrays)
        if keys.get("normalizeFromPostPerspective"):
            target *= math.prod(head.post.shape) / math.prod(head.pre.shape)

    # [arbor, patch, entry of any member]
    rows = [weights.reshape(len(weights), math.prod(weights.shape[1:4]), -1) for weights in arrays]
    w = np.concatenate(rows, axis=2)
    unit = {"axis": 2 if keys.get("normalizeArborsIndividually") else (0, 2), "keepdims": True}
    if method == "normalizeL2":
        measure, tolerance = np.sqrt((w**2).sum(**unit)), "minL2NormTolerated"
        scaled = w / measure
    elif method == "normalizeMax":
        measure, tolerance = w.max(**unit), "minMaxTolerated"
        scaled = w / measure
    else:
        measure, tolerance = np.abs(w.sum(**unit)), "minSumTolerated"
        scaled = w / w.sum(**unit) if method == "normalizeSum" else (w - w.mean(**unit)) / w.std(**unit)
    w = np.where(measure > keys.get(tolerance, 0), scaled * target, w)
    parts = np.split(w, np.cumsum([row.shape[2] for row in rows])[:-1], axis=2)
    return [part.reshape(weights.shape) for part, weights in zip(parts, arrays, strict=True)]
