"""Parts of random .params models: layers, triggers and inputs. Each adds to a Draft."""

from pv_files import INFINITY

RESCALE_METHODS = "maxmin meanstd pointmeanstd l2 l2NoMean pointResponseNormalization softmax logreg zerotonegative"


def soft_threshold(d):
    threshold = d.real(0.05, 0.25)
    forms = [{"AShift": threshold}, {"AShift": threshold}, {}, {"VWidth": d.real(0.05, 0.3)}]
    return {"VThresh": threshold, "AMin": 0} | d.pick(forms)


def transfer(d):
    form = d.pick(["soft", "general", "general", "vertices", "vertices", "unbounded"])
    if form == "soft":
        return soft_threshold(d)
    if form == "unbounded":
        return d.some(VThresh=-INFINITY, AShift=d.real(-0.3, 0.3), AMax=d.real(0.2, 0.8))
    if form == "general":
        keys = d.some(AMin=d.real(-0.5, 0.1), AMax=d.real(0.3, 0.9), AShift=d.real(-0.2, 0.3), VWidth=d.real(-0.5, 0.5))
        return keys | {"VThresh": d.real(-0.4, 0.4)}
    xs = [x / 8 + 0.013 for x in d.random.sample(range(-9, 9), d.pick([1, 2, 3, 5, 15]))]
    xs = sorted(round(x, 3) for x in xs + ([d.pick(xs)] if d.chance() else []))
    keys = {"verticesV": xs, "verticesA": sorted(d.real(-1, 1) for _ in xs)}
    return keys | d.some(slopeNegInf=d.pick([0, d.real(-1, 1)]), slopePosInf=d.pick([0, d.real(0, 1.5)]))


def rate(d, kind=None):
    kinds = ["ANNLayer", "LeakyIntegrator", "ANNErrorLayer", "HyPerLCALayer", "HyPerLayer", "MomentumLCALayer"]
    kind = kind or d.in_turn([*kinds, "ISTALayer"], 2)
    keys = {} if kind == "HyPerLayer" else soft_threshold(d) if kind == "ISTALayer" else transfer(d)
    if kind == "ANNErrorLayer":
        keys |= d.some(0.8, errScale=d.real(0.3, 2))
    elif kind == "LeakyIntegrator":
        keys |= d.some(0.8, integrationTime=d.real(1, 6))
    elif "LCA" in kind or kind == "ISTALayer":
        keys |= sparse_coder_keys(d, kind)
    layer = d.target(kind=kind, **keys)
    d.feed(layer)
    if d.chance():
        d.feed(layer, 1)
    if d.chance(0.3):
        channels = d.random.sample([0, 1, 2, 4], d.whole(1, 2))
        layer.update(channelIndices=channels, channelCoefficients=[d.real(-1.5, 1.5) for _ in channels])
        d.feed(layer, channels[0])
    return layer


def sparse_coder_keys(d, kind):
    keys = {"timeConstantTau": d.dt * d.whole(4, 9)}
    if kind != "ISTALayer":
        keys |= d.some(0.3, selfInteract=False)
    return keys | (d.some(0.8, LCAMomentumRate=d.real(0.1, 0.5)) if kind == "MomentumLCALayer" else {})


def triggered(d):
    trigger, shape = d.trigger(), d.shape()
    behaviour = d.in_turn(["default", "reset", "updateOnlyOnTrigger", "reset", "default", "reset by name", "ignore"], 2)
    if behaviour == "reset":
        slow = d.input(shape, displayPeriod=d.period(2))
        trigger |= {"triggerLayerName": slow.name, "triggerResetLayerName": d.pick([None, ""])}
    elif behaviour == "reset by name":
        start = d.layer(d.pick(["ConstantLayer", "ANNLayer"]), shape, 0, **d.initial_v(shape))
        if start.kind == "ANNLayer":
            start.update(soft_threshold(d))
            d.feed(start)
        trigger["triggerResetLayerName"] = start.name
    if behaviour != "default":
        trigger["triggerBehavior"] = "resetStateOnTrigger" if "reset" in behaviour else behaviour
    kind = d.pick(["LeakyIntegrator", "LeakyIntegrator", "HyPerLCALayer", "MomentumLCALayer"])
    keys = d.some(integrationTime=d.real(1, 6)) if kind == "LeakyIntegrator" else sparse_coder_keys(d, kind)
    layer = d.target(shape, kind=kind, **keys, **trigger, **(soft_threshold(d) if d.chance() else {}))
    layer["phase"] = d.whole(1, 2)
    d.feed(layer)
    d.weighted(layer, d.target(after=layer))


def constant(d):
    shape = d.shape()
    layer = d.layer("ConstantLayer", shape, d.whole(0, 2), **d.initial_v(shape), **d.halo())
    # With no InitVType or valueV, this one starts at -70.
    d.weighted(layer, d.layer("HyPerLayer", d.shape(), d.whole(0, 2)))


def pointwise_layer(d):
    if d.in_turn(["product", "quotient"]) == "product":
        layer = d.target(kind="PtwiseProductLayer", **transfer(d))
        d.feed(layer, 1)
    else:
        shape = d.shape()
        layer = d.layer("PtwiseQuotientLayer", shape, 1, **d.initial_v(shape))
        d.connect("IdentConn", d.input(shape, "positive"), layer, 1)
    d.feed(layer)


def mask_for(d, shape):
    return d.input((*shape[:2], d.pick([1, shape[2]])), d.pick(["sparse", "binary"]))


def masked(d):
    shape, method = d.shape(), d.in_turn(["layer", "maskFeatures", "invertLayer", "noMaskFeatures"])
    if "Features" in method:
        keys = {"featureIdxs": d.random.sample(range(shape[2]), d.whole(1, max(1, shape[2] - 1)))}
    else:
        keys = {"maskLayerName": mask_for(d, shape).name}
    layer = d.target(shape, kind="MaskLayer", maskMethod=method, **keys, **transfer(d))
    layer["phase"] = d.whole(1, 2)
    d.feed(layer)


def onlooker(d, kind, original, **keys):
    return d.layer(kind, d.shape_of(original), d.phase_after(original), originalLayerName=original.name, **keys)


def onlookers(d):
    original = d.target(d.shape(d.whole(3, 5)), kind="ANNLayer", **soft_threshold(d))
    d.feed(original, style="signed")
    keys = {"Vrest": d.real(-1, -0.2), "VthRest": d.real(0.3, 1.5)} | d.some(SigmoidAlpha=d.real(0.05, 0.4))
    layers = [onlooker(d, "SigmoidLayer", original, **keys, **d.some(SigmoidFlag=False, InverseFlag=True), **d.halo())]
    layers.append(onlooker(d, "CloneVLayer", original, **d.halo(), **(d.trigger() if d.chance(0.3) else {})))
    for _ in range(2):
        method, keys = d.in_turn(RESCALE_METHODS.split(), 2), {}
        if method == "maxmin":
            keys = d.some(targetMin=d.real(-2, 0), targetMax=d.real(0.5, 2))
        elif "meanstd" in method:
            keys = d.some(targetMean=d.real(-1, 1), targetStd=d.real(0.3, 2))
        elif "l2" in method:
            keys = d.some(patchSize=d.whole(2, 9))
        # A point of a few values just above a soft threshold would magnify their rounding.
        looked_at = d.source(d.shape_of(original), "sparse") if "point" in method or d.chance(0.3) else original
        layers.append(onlooker(d, "RescaleLayer", looked_at, rescaleMethod=method, **keys, **d.halo()))
    pre = d.pick(layers)
    d.weighted(pre, d.target(after=pre))


def lif(d):
    shape, kind = d.shape(d.whole(1, 2)), d.in_turn(["LIF", "LIFGap"])
    keys = d.some(0.85, method=d.in_turn(["arma", "beginning", "original", "a", "o"]), tau=d.dt * d.real(8, 14))
    keys |= d.some(0.4, Vrest=d.real(-72, -66), Vexc=d.real(-5, 5), Vinh=d.real(-80, -72), VinhB=d.real(-95, -85))
    keys |= d.some(0.4, VthRest=d.real(-58, -52), deltaVth=d.real(1, 6), deltaGIB=d.real(0.2, 1.5))
    keys |= d.some(0.4, tauE=d.real(0.7, 3), tauI=d.real(2, 6), tauIB=d.real(4, 12), tauVth=d.real(3, 12))
    layer = d.layer(kind, shape, 1, **keys, **(d.initial_v(shape, -64, 6) if d.chance(0.7) else {}))
    layer.update(d.some(mirrorBCflag=True))
    # The larger gain takes some conductances to their cap.
    gains = [d.pick([1.5, 3, 9]) * min(1, d.dt), 0.2 * d.dt, 0.1 * d.dt]
    for channel, gain in enumerate(gains[: d.whole(1, 3)]):
        d.connect("IdentConn", d.input(shape, "positive", gain), layer, channel, **d.delay())
    if d.chance():
        d.weighted(layer, layer, d.whole(0, 2), span=(0, 2))
    if kind == "LIFGap" and d.chance(0.7):
        potentials = onlooker(d, "GapLayer", layer, **d.some(ampSpikelet=d.real(5, 40)))
    else:
        potentials = onlooker(d, "CloneVLayer", layer)
    if kind == "LIFGap":
        potentials.update(d.some(0.7, mirrorBCflag=True))
        for _ in range(d.whole(1, 2)):
            d.weighted(potentials, layer, 3, span=(0, 0.6))
    d.sources.append(layer)
    d.weighted(layer, d.target(after=layer))


def retina(d):
    shape, spiking = d.shape(), d.in_turn([True, False, False])
    keys = d.some(beginStim=d.dt * d.whole(1, 3), endStim=d.pick([-1, d.dt * d.whole(5, 7)]))
    if spiking or d.chance():
        keys |= d.some(0.8, burstFreq=d.pick([125, 250, 500]), burstDuration=d.pick([1, 1.5, 2.5]))
    else:
        keys |= {"burstFreq": d.pick([0, d.real(30, 200)]), "burstDuration": d.pick([0, -1])}
    if spiking:
        # Each probability is then 0 or above 1.
        keys |= d.some(refractoryPeriod=d.pick([0.5, 2]), absRefractoryPeriod=d.pick([0.5, 1, 2]))
        layer = d.layer("Retina", shape, 1, foregroundRate=d.pick([800, 3000]), **keys)
        d.connect("IdentConn", d.input(shape, "saturating", 4), layer, 0)
    else:
        keys |= d.some(0.7, backgroundRate=d.real(10, 200))
        layer = d.layer("Retina", shape, 1, spikingFlag=False, foregroundRate=d.real(200, 1500), **keys, **d.halo())
        d.feed(layer)
        d.feed(layer, 1)
    d.sources.append(layer)


def sequence(d, count):
    method = d.in_turn(["byFile", "bySpecified", "byList", "bySpecified", "byImage", "byMovie", None], 4)
    keys = {"batchMethod": method} if method else {}
    keys |= d.some(0.9, displayPeriod=d.pick([0, d.period(), d.period(), d.period()]))
    keys |= d.some(0.6, start_frame_index=[d.whole(0, count + 1) for _ in range(d.batch)])
    if method == "bySpecified":
        keys |= d.some(resetToStartOnLoop=True) | {"skip_frame_index": [d.whole(0, 3) for _ in range(d.batch)]}
    return keys


def placement(d):
    keys = d.some(0.8, offsetAnchor=d.pick("tcb") + d.pick("lcr"))
    keys |= d.some(0.4, offsetX=d.whole(-1, 2), offsetY=d.whole(-2, 1), padValue=d.real(-1, 1), useInputBCflag=True)
    keys |= d.some(0.25, mirrorBCflag=True, inverseFlag=True)
    if d.chance():
        keys |= {"normalizeLuminanceFlag": True} | d.some(normalizeStdDev=False)
    if d.chance():
        keys |= {"autoResizeFlag": True} | d.some(0.7, aspectRatioAdjustment=d.pick(["crop", "pad"]))
        keys |= d.some(0.7, interpolationMethod=d.pick(["bicubic", "nearestNeighbor"]))
    return keys


def placed_input(d):
    ny, nx = (size * (4 if size == 1 else d.pick([2, 4])) for size in d.base)
    count, nf, keys = d.whole(d.batch, 7), d.whole(1, 4), placement(d)

    def size():
        return max(4, ny + d.whole(-4, 6)), max(4, nx + d.whole(-4, 6))

    if d.in_turn(["ImageLayer", "PvpLayer", "ImageLayer"]) == "PvpLayer":
        style = "signed" if keys.get("autoResizeFlag") else d.pick(["signed", "sparse", "binary"])
        kind, path = "PvpLayer", d.input_file((count, *size(), nf), style)
    elif d.chance(0.2):
        kind, path, count = "ImageLayer", d.image_file(*size()), 0
    else:
        lines = [d.pick(["{}\n", "  {} \n", "{}\n\n"]).format(d.image_file(*size())) for _ in range(count)]
        kind, path = "ImageLayer", d.file(".txt", "".join(lines).encode())
    keys |= sequence(d, count) if count else d.some(displayPeriod=d.period())
    layer = d.layer(kind, (ny, nx, nf), d.pick([0, 0, 1]), inputPath=path, **keys)
    for _ in range(d.whole(1, 2)):
        d.weighted(layer, d.target(after=layer, kind="HyPerLayer"))
