"""The model of PetaVision's sparse-coding tutorial stays fused, whenever it learns and writes, and gives the same."""

import numpy as np
import pytest
from conftest import call
from pv_files import assert_same_results, encode_activity, encode_weights
from pv_oracle import Column, write_files

MODEL = """
HyPerCol "column" = {{ nx = 16; ny = 8; nbatch = 2; stopTime = 26; outputPath = "output"; }};
PvpLayer "Image" = {{ nf = 2; phase = 0; inputPath = "images.pvp"; displayPeriod = 8; writeStep = -1; }};
HyPerLayer "Error" = {{ nf = 2; phase = 1; InitVType = "ZeroV"; writeStep = -1; }};
HyPerLCALayer "Code" = {{
    nxScale = 0.5; nyScale = 0.5; nf = 12; phase = 2; InitVType = "ConstantV"; valueV = 0.2; writeStep = {code};
    VThresh = 0.1; AMin = 0; AShift = 0.1; timeConstantTau = 10; adaptiveTimeScaleProbe = "Scale";
}};
HyPerLayer "Recon" = {{ nf = 2; phase = 3; InitVType = "ZeroV"; writeStep = {recon}; }};
IdentConn "ImageToError" = {{ channelCode = 0; }};
IdentConn "ReconToError" = {{ channelCode = 1; }};
HyPerConn "CodeToError" = {{
    channelCode = -1; nxp = 4; nyp = 4; weightInitType = "FileWeight"; initWeightsFile = "start.pvp"; writeStep = 13;
    normalizeMethod = "normalizeL2"; plasticityFlag = true; dWMax = 2;
    triggerLayerName = "Image"; triggerOffset = {offset};
}};
TransposeConn "ErrorToCode" = {{ channelCode = 0; originalConnName = "CodeToError"; writeStep = -1; }};
CloneConn "CodeToRecon" = {{ channelCode = 0; originalConnName = "CodeToError"; }};
ColumnEnergyProbe "Energy" = {{ probeOutputFile = "Energy.txt"; }};
L2NormProbe "Fit" = {{
    targetLayer = "Error"; exponent = 2; coefficient = 0.5; energyProbe = "Energy"; probeOutputFile = "Fit.txt";
}};
L1NormLCAProbe "Cost" = {{ targetLayer = "Code"; energyProbe = "Energy"; probeOutputFile = "Cost.txt"; }};
KneeTimeScaleProbe "Scale" = {{
    targetName = "Energy"; triggerLayerName = "Image"; baseMax = 0.6; baseMin = 0.5; tauFactor = 0.9;
    growthFactor = 0.1; kneeThresh = 0.8; kneeSlope = 0.1; probeOutputFile = "Scale.txt";
}};
"""
# The offset of learning, and when the code and the reconstruction are written.
CASES = {
    "at the end of an image": (1, "-1", "-1"),
    "at the start of an image": (0, "-1", "-1"),
    "and written at its end": (0, "8", "8"),
    "earlier, and written in between": (3, "5; initialWriteTime = 2", "6; initialWriteTime = 1"),
    "and written on every step": (0, "1", "1"),
}


@pytest.mark.parametrize("stop", [None, 9])
@pytest.mark.parametrize("case", CASES)
def test_a_loop_that_learns(on_each_device, case, stop):
    folder, random = on_each_device.folder, np.random.default_rng(1)
    offset, code, recon = CASES[case]
    inputs = {
        "model.params": MODEL.format(offset=offset, code=code, recon=recon).encode(),
        "images.pvp": encode_activity(range(8), random.normal(size=(8, 8, 16, 2)).astype(np.float32)),
        "start.pvp": encode_weights(0, random.normal(size=(1, 1, 1, 12, 4, 4, 2)).astype(np.float32)),
    }
    write_files(folder, inputs)
    write_files(folder / "expected", Column(folder).run())

    def gsyn(*arguments):
        result = call(*arguments, "model.params", "--device", on_each_device.device, cwd=folder)
        assert result.returncode == 0, result.stderr
        return result.stdout

    plan = gsyn("check")
    assert "ReconToError + Error + ErrorToCode + Code" in plan
    assert "also sums for Cost.total + Fit.total" in plan
    if stop:
        gsyn("run", "--steps", stop)
    gsyn("run", *["--resume"] * bool(stop))
    assert_same_results(folder / "output", folder / "expected")
