"""Parts of random .params models: connections, initialisers, normalisers and learning. Each adds to a Draft."""

import math

import numpy as np

NORMALISERS = ["normalizeL2", "normalizeSum", "normalizeMax", "normalizeContrastZeroMean"]


def shown(d, connection):
    """Has a connection write its weights."""
    connection.pop("writeStep", None)
    connection.update(d.write_times() or d.some(0.7, writeStep=d.dt * 3))
    if connection.kind != "MomentumConn":
        connection.update(d.some(0.15, writeCompressedWeights=True))
    return connection


def forward(d, **keys):
    pre = d.source()
    return d.weighted(pre, d.target(after=pre), **keys)


def converging(d):
    """A further connection into a layer, from any phase or from the layer itself."""
    post = d.pick(d.targets) if d.targets else d.ends(forward(d))[1]
    return d.weighted(post if d.chance(0.3) else d.source(), post, d.pick([0, 0, 1, 1, 2, -1]))


def borrow(d, original, kind):
    pre, post = d.ends(original)
    keys = {"originalConnName": original.name} | d.delay(original.get("numAxonalArbors", 1))
    if kind == "FeedbackConn" and pre in d.targets:
        connection = d.other(kind, channelCode=1, **keys)
    else:
        if kind in ("TransposeConn", "FeedbackConn"):
            kind, pre, post = "TransposeConn", post, pre
        source = pre if d.chance() else d.source(d.shape_of(pre))
        target = post if post in d.targets and d.chance(0.3) else d.target(d.shape_of(post), source)
        connection = d.connect(kind, source, target, **keys)
    if kind == "CopyConn":
        connection["normalizeMethod"] = "none"
        if d.chance(0.7):
            normalise(d, connection, d.pick(["normalizeL2", "normalizeMax"]), original)
    if kind in ("CopyConn", "TransposeConn", "FeedbackConn"):
        connection["writeStep"] = -1
        # What a non-shared transpose writes for its halo is not defined.
        if d.chance() and (kind == "CopyConn" or original.get("sharedWeights", True)):
            shown(d, connection)
    return connection


def borrowers(d, original=None):
    if not original:
        pre = d.ends(forward(d))[1]
        original = d.weighted(pre, d.target(after=pre), d.pick([0, 0, 1, -1]))
        if d.chance():
            normalise(d, original, "normalizeL2")
    for _ in range(2):
        borrow(d, original, d.in_turn(["CloneConn", "TransposeConn", "CopyConn", "FeedbackConn", "TransposeConn"], 2))


def pointwise(d):
    pre, kind = d.source(), d.in_turn(["WTAConn", "RescaleConn", "IdentConn"])
    ny, nx, nf = d.shape_of(pre)
    post = d.target((ny, nx, 1 if kind == "WTAConn" else nf), pre)
    keys = {} if kind == "WTAConn" else d.delay()
    connection = d.connect(kind, pre, post, **keys, **d.some(kind == "RescaleConn", scale=d.real(-1.5, 1.5)))
    if d.chance(0.3):
        connection.name = f"{connection.pop('preLayerName')}To{connection.pop('postLayerName')}"
    if d.chance():
        d.feed(post)


def stochastic(d):
    pre = d.input(d.shape(), "saturating", **d.some(mirrorBCflag=True))
    d.weighted(pre, d.target(after=pre), pvpatchAccumulateType=d.pick(["stochastic", "Stochastic"]))


def pool(d, method, pre, post, **keys):
    spelling = d.pick([f"{method}pooling", f"{method}_pooling", f"{method.title()} Pooling"])
    return d.connect("PoolingConn", pre, post, pvpatchAccumulateType=spelling, **d.patch(pre, post), **keys)


def private_target(d, shape, phase):
    """No other part reads it, so its halo stays plain."""
    return d.layer("HyPerLayer", shape, phase, **(d.initial_v(shape) if d.chance(0.3) else {"InitVType": "ZeroV"}))


def pooling(d):
    pre, method = d.source(), d.in_turn(["max", "sum", "avg"], 2)
    post = d.target(d.shape(pre["nf"]), pre)
    if method == "sum":
        d.sources.remove(post)
    original = pool(d, method, pre, post)
    if d.chance():
        d.feed(post, original["channelCode"])
    if method != "max" and d.chance(0.7):
        back = private_target(d, d.shape_of(pre), d.whole(0, 3))
        d.connect("TransposePoolingConn", d.input(d.shape_of(post)), back, originalConnName=original.name)
        if d.chance():
            d.feed(back)


def indexed_pooling(d):
    pre = d.source(style=d.pick(["ties", "signed", "sparse"])) if d.chance(0.7) else d.ends(forward(d))[1]
    if d.chance():
        # A wider halo changes the indices.
        d.weighted(pre, d.target(after=pre))
    shape, phase = d.shape(pre["nf"]), d.phase_after(pre)
    post = private_target(d, shape, phase)
    upsamples = shape[0] > d.shape_of(pre)[0] or shape[1] > d.shape_of(pre)[1]
    index = d.layer("PoolingIndexLayer", shape, phase + 1, InitVType="ZeroV")
    original = pool(d, "max", pre, post, needPostIndexLayer=True, postIndexLayerName=index.name)
    for _ in range(0 if upsamples else d.whole(1, 2)):
        back = private_target(d, d.shape_of(pre), d.pick([phase + 2, phase + 2, phase, phase - 1]))
        # In the post layer's own phase, only that layer is still silent on step 1, when there are no winners yet.
        values = post if back["phase"] == phase or d.chance() else d.input(shape)
        d.connect("TransposePoolingConn", values, back, originalConnName=original.name)


def gaussian(d, pre, post):
    keys = {"strength": d.real(0.1, 0.3)} | d.some(0.8, sigma=d.real(0.7, 2.5), rMax=d.real(1.3, 4) + 0.0003)
    keys |= d.some(aspect=d.real(0.6, 2), rotate=1, flankShift=d.real(0.2, 0.9), numFlanks=2)
    keys |= d.some(0.25, rMin=d.real(0.3, 0.9) + 0.0003, thetaMax=2, deltaThetaMax=d.real(0.6, 2))
    for key, layer in (("numOrientationsPre", pre), ("numOrientationsPost", post)):
        keys |= d.some(0.3, **{key: d.whole(1, layer["nf"])})
    return keys | ({"bowtieFlag": True, "bowtieAngle": d.real(0.3, 1.2)} if d.chance(0.25) else {})


def initialised(d):
    kind = d.in_turn(["Gauss2DWeight", "UniformWeight", "Gauss2DWeight", "OneToOneWeights", "IdentWeight"], 2)
    pre = d.source()
    post = d.target(d.shape_of(pre) if kind == "IdentWeight" else None, pre)
    keys = {}
    if kind == "Gauss2DWeight":
        if d.chance(0.25):
            d.feed(post)
            pre = post
        keys = gaussian(d, pre, post)
    elif kind == "UniformWeight":
        keys = {"weightInit": d.real(0.02, 0.2)} | d.some(connectOnlySameFeatures=True)
    elif kind == "OneToOneWeights":
        keys = d.some(0.7, weightInit=d.real(-1, 1))
    # These go by the patch's number, which without sharing would depend on the halo.
    uneven = pre["nf"] % keys.get("numOrientationsPre", 1)
    if uneven or (keys.get("connectOnlySameFeatures") and pre["nf"] != post["nf"]):
        keys["sharedWeights"] = True
    connection = shown(d, d.weighted(pre, post, weightInitType=kind, **keys))
    if d.chance(0.3):
        normalise(d, connection, d.pick(NORMALISERS[:3]))


def normalise(d, connection, method, owner=None):
    """`owner` is the connection that gives the geometry, if that is another."""
    owner = owner or connection
    pre, post = d.ends(owner)
    fan_in, entries = d.fan_in(owner), owner["nxp"] * owner["nyp"] * post["nf"]
    each = {"normalizeSum": entries / fan_in, "normalizeL2": math.sqrt(entries / fan_in)}.get(method, fan_in**-0.5)
    strength = d.real(0.4, 0.8) * each
    connection.update(normalizeMethod=method, **d.some(0.3, normalizeArborsIndividually=True))
    connection.update(d.some(0.1, normalizeOnInitialize=False, normalizeOnWeightUpdate=False))
    if method != "normalizeContrastZeroMean":
        connection.update(d.some(0.25, nonnegativeConstraintFlag=True, normalize_cutoff=d.real(0.1, 0.4)))
        if d.chance(0.25):
            connection.update(rMinX=d.pick([0.5, 0.6, 0.8, 1, 1.5]), rMinY=d.pick([0.6, 0.8, 1]))
        if owner.get("sharedWeights", True) and d.chance(0.3):
            connection["normalizeFromPostPerspective"] = True
            strength *= math.prod(d.shape_of(pre)) / math.prod(d.shape_of(post))
    connection["strength"] = float(f"{strength:.3g}")
    if d.chance(0.25) and connection is owner:
        # Near the measure of a patch drawn from normaliser_span, so that only some patches are left alone.
        key, typical = {
            "normalizeL2": ("minL2NormTolerated", math.sqrt(entries)),
            "normalizeMax": ("minMaxTolerated", 2 * entries / (entries + 1)),
        }.get(method, ("minSumTolerated", 0.8 * entries))
        connection[key] = float(f"{typical / fan_in * 1.003:.4g}")


def normaliser_span(d):
    """Mostly positive, since a sum near 0 would magnify rounding."""
    return (d.pick([-0.3, 0.1]), 2)


def normalised(d, make=forward):
    connection = shown(d, make(d, span=normaliser_span(d)))
    method = d.in_turn(NORMALISERS, 3)
    single = connection["nxp"] * connection["nyp"] * d.ends(connection)[1]["nf"] < 4
    normalise(d, connection, "normalizeL2" if single and "Contrast" in method else method)
    return connection


def group(d, make=forward):
    head = normalised(d, make)
    head.pop("normalizeFromPostPerspective", None)
    pre, post = d.ends(head)
    shared = head.get("sharedWeights", True)
    keys = {"sharedWeights": shared, "numAxonalArbors": head.get("numAxonalArbors", 1), "span": normaliser_span(d)}
    # Equal numbers of patches need equal strides, and without sharing equal margins.
    keys |= {} if shared else {"nxp": head["nxp"], "nyp": head["nyp"]}
    source, target = d.source(d.shape_of(pre)), d.target((*d.shape_of(post)[:2], d.whole(1, 3)), pre)
    member = shown(d, d.weighted(source, target, **keys))
    member.update(normalizeMethod="normalizeGroup", normalizeGroupName=head.name)
    if make is not forward and d.chance():
        d.feed(target)
        make_plastic(d, member)


def make_plastic(d, connection):
    del connection["plasticityFlag"]
    connection.update(d.some(plasticityFlag=True) | d.some(0.3, immediateWeightUpdate=False, normalizeDw=False))
    rate = d.real(0.1, 0.4) / math.sqrt(d.fan_in(connection))
    if connection.get("sharedWeights", True) and not connection.get("normalizeDw", True):
        rate /= math.sqrt(d.batch * math.prod(d.shape_of(d.ends(connection)[1])[:2]))
    connection["dWMax"] = float(f"{rate / d.batch:.3g}")
    if d.chance(0.35):
        connection.update(d.trigger())
    else:
        connection["weightUpdatePeriod"] = d.dt * d.whole(1, 3)
        connection.update(d.some(initialWeightUpdateTime=d.dt * d.whole(0, 5)))
    if d.chance(0.35):
        connection.update(dWMaxDecayInterval=d.whole(1, 2), dWMaxDecayFactor=d.real(0.1, 0.5))


def add_momentum(d, connection):
    method, size = d.pick(["viscosity", "simple"]), d.fan_in(connection) ** -0.5
    tau = d.pick([0, 1.5, 3, 8]) if method == "viscosity" else d.real(0, 0.9)
    connection.update(d.some(0.8, timeConstantTau=tau), momentumMethod=method)
    connection.update(d.some(0.4, weightL1Decay=round(0.03 * size, 5)))
    connection.update(d.some(**{d.pick(["weightL2Decay", "weightL2Decay", "momentumDecay"]): d.real(0.01, 0.08)}))
    if d.chance(0.3):
        shared, arbors = connection.get("sharedWeights", True), connection.get("numAxonalArbors", 1)
        frames = [d.weights(connection, shared, arbors, *np.multiply([-0.05, 0.05], size)) for _ in range(2)]
        connection["initPrev_dWFile"] = d.weight_file(connection, frames, shared)
        connection.update(d.some(prev_dWFrameNumber=1))


def plastic(d, **keys):
    pre, kind = d.source(), d.in_turn(["HyPerConn", "MomentumConn"])
    if d.chance(0.3):
        pre = d.target(after=pre)
        d.feed(pre)
    post = pre if pre in d.targets and d.chance(0.25) else d.target(after=pre)
    d.feed(post)
    connection = shown(d, d.weighted(pre, post, d.pick([0, 0, 1, -1]), kind, **keys))
    make_plastic(d, connection)
    if kind == "MomentumConn":
        add_momentum(d, connection)
    return connection


def plastic_normalised(d):
    return normalised(d, plastic)


def plastic_group(d):
    group(d, plastic)


def plastic_borrowers(d):
    borrowers(d, plastic_normalised(d) if d.chance() else plastic(d))


def plastic_clones(d):
    original = plastic(d)
    for _ in range(d.whole(1, 2)):
        clone = borrow(d, original, "PlasticCloneConn")
        d.feed(d.ends(clone)[1])
