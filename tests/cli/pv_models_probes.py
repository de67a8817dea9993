"""Parts of random .params models: probes, and sparse coding under a time-scale controller. Each adds to a Draft."""

from pv_models_connections import add_momentum, make_plastic, shown
from pv_models_layers import mask_for, rate, soft_threshold, sparse_coder_keys

NORMS = ["L2NormProbe", "L1NormProbe", "L0NormProbe", "FirmThresholdCostFnProbe"]
LCA_NORMS = ["L1NormLCAProbe", "L0NormLCAProbe", "FirmThresholdCostFnLCAProbe"]


def probe(d, kind, **keys):
    group = d.other(kind, **keys)
    group.update({"probeOutputFile": f"{group.name}.txt"} if d.chance(0.9) else {"textOutputFlag": False})
    return group


def sometimes_triggered(d, probability=0.3):
    return d.trigger() if d.chance(probability) else {}


def stats(d):
    layer = rate(d) if d.chance() else d.source()
    buffers = ["A", "Activity", "activity"] + (["V", "MembranePotential", "v"] * 2 if layer in d.targets else [])
    keys = d.some(0.7, buffer=d.pick(buffers), nnzThreshold=d.real(0.05, 0.4), message=d.pick(["cells", "in layer"]))
    layer.update(d.some(0.3, sparseLayer=True))
    probe(d, "StatsProbe", targetLayer=layer.name, **keys, **sometimes_triggered(d))


def norm(d, layer, kind, **keys):
    if kind == "L2NormProbe":
        keys = d.some(0.7, exponent=d.pick([1, 2, 2, 0.5, 3])) | keys
    elif kind == "L0NormProbe":
        keys |= d.some(nnzThreshold=d.real(0.05, 0.4))
    elif kind == "FirmThresholdCostFnProbe":
        keys |= d.some(0.8, VThresh=d.real(0.05, 0.4), VWidth=d.real(0.05, 0.5))
    if "energyProbe" in keys and kind in NORMS:
        keys = d.some(0.7, coefficient=d.real(0.2, 2)) | keys
    return probe(d, kind, targetLayer=layer.name, **keys)


def norms(d):
    shape = d.shape()
    mask = mask_for(d, shape)
    code = d.target(shape, kind="ANNLayer", **soft_threshold(d))
    code["phase"] = d.whole(1, 2)
    d.feed(code)
    # A delayed reader must not change what the probes see.
    d.weighted(code, d.target(after=code), delay=2 * d.dt)
    # gsyn refuses a probe whose value is needed on the steps of two different triggers.
    of_sums = sometimes_triggered(d, 0.2)
    share = 0 if of_sums else 0.3
    energy, probes = probe(d, "ColumnEnergyProbe", **of_sums), []
    for number in range(4):
        kind = d.in_turn(NORMS + LCA_NORMS, 4)
        layer = code if kind in LCA_NORMS or d.chance() else d.source()
        keys = sometimes_triggered(d, share) | d.some(0.3 * (layer is code), maskLayerName=mask.name)
        probes.append(norm(d, layer, kind, **keys, **d.some(0.6 if number else 1, energyProbe=energy.name)))
    below = norm(d, d.source(style="signed"), d.pick(NORMS[:2]), **sometimes_triggered(d, share))
    keys = {"numerator": d.pick([energy, *probes]).name, "denominator": below.name, "message": "ratio"}
    probe(d, "QuotientProbe", **keys, **(of_sums if d.chance() else {}))


def controller(d, target, image):
    kind = d.in_turn(["AdaptiveTimeScaleProbe", "KneeTimeScaleProbe", "LogTimeScaleProbe"])
    keys = {"baseMin": d.real(0.3, 0.5), "baseMax": d.real(0.5, 0.7), "tauFactor": d.real(0.02, 0.12)}
    keys |= {"growthFactor": d.real(0.1, 0.4)} | d.some(writeTimeScaleFieldnames=False)
    if d.chance(0.8):
        keys |= {"triggerLayerName": image.name} | d.some(0.2, triggerOffset=d.dt)
    if kind == "KneeTimeScaleProbe":
        keys |= d.some(0.8, kneeThresh=d.real(0.6, 0.9), kneeSlope=d.real(0.1, 0.6))
    elif kind == "LogTimeScaleProbe":
        keys |= d.some(0.8, logThresh=d.real(1.2, 3), logSlope=d.real(0.1, 0.6))
    return probe(d, kind, targetName=target.name, **keys)


def sparse_coding(d, controlled=True):
    """The usual loop, in either of its two wirings, and sometimes learning its dictionary."""
    shape, kind = d.shape(), d.in_turn(["HyPerLCALayer", "MomentumLCALayer", "HyPerLCALayer", "ISTALayer"])
    image = d.input(shape, "signed", displayPeriod=d.period(5))
    error = d.layer("HyPerLayer", shape, 1, InitVType="ZeroV", **d.some(0.2, mirrorBCflag=True))
    d.connect("IdentConn", image, error, 0)
    ny, nx = (size // d.pick([1, 2]) if size > base else size for size, base in zip(shape, d.base, strict=False))
    threshold = d.real(0.05, 0.15)
    keys = sparse_coder_keys(d, kind) | {"VThresh": threshold, "AMin": 0, "AShift": threshold}
    code = d.layer(kind, (ny, nx, d.whole(2, 6)), 2, valueV=d.real(0.2, 0.4), **keys)
    apart = d.chance()
    keys = {"numAxonalArbors": 1, "delay": 0, "normalizeMethod": "normalizeL2"} | d.some(0.7, sharedWeights=True)
    learns = d.chance()
    dictionary = d.weighted(
        code, error, -1 if apart else 1, d.pick(["HyPerConn", "MomentumConn"][: 1 + learns]), **keys
    )
    d.connect("TransposeConn", error, code, 0, originalConnName=dictionary.name, writeStep=-1)
    if apart:
        reconstruction = d.layer("HyPerLayer", shape, 3, InitVType="ZeroV")
        d.connect("CloneConn", code, reconstruction, 0, originalConnName=dictionary.name)
        d.connect("IdentConn", reconstruction, error, 1)
    if learns:
        make_plastic(d, shown(d, dictionary))
    if dictionary.kind == "MomentumConn":
        add_momentum(d, dictionary)
    energy = probe(d, "ColumnEnergyProbe")
    residual = norm(d, error, "L2NormProbe", exponent=2, coefficient=0.5, energyProbe=energy.name)
    norm(d, code, d.pick([LCA_NORMS[0], LCA_NORMS[0], LCA_NORMS[2]]), energyProbe=energy.name)
    if controlled:
        code["adaptiveTimeScaleProbe"] = controller(d, energy if d.chance(0.8) else residual, image).name


def free_sparse_coding(d):
    sparse_coding(d, controlled=False)
