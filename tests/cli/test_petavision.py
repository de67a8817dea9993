"""What users of .params files are told, and what has no counterpart in the NumPy model of PetaVision."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import call
from PIL import Image
from pv_files import encode_activity, read_pvp

COLUMN = 'HyPerCol "column" = { nx = 8; ny = 4; nbatch = 2; stopTime = 3; randomSeed = 12345678; %s };\n'
MODEL = """ConstantLayer "In" = { nf = 2; valueV = 1; };
ANNLayer "Out" = { nf = 3; phase = 1; InitVType = "ZeroV"; };
HyPerConn "InToOut" = {
    channelCode = 0; nxp = 1; nyp = 1; plasticityFlag = false;
    weightInitType = "UniformWeight"; weightInit = 0.5; normalizeMethod = "none";
};
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def attempt(groups, *arguments, column="", verb="run"):
    with open("model.params", "w", encoding="utf-8") as file:
        file.write(COLUMN % column + groups)
    return call(verb, "model.params", *arguments, *(["--device", "cpu"] if verb != "convert" else []))


def run(groups, *arguments, **options):
    result = attempt(groups, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def last(path):
    return read_pvp(path)[-1].values


def test_untidy_keys_are_summed_up_and_a_misspelt_one_is_named():
    untidy = MODEL.replace("channelCode = 0;", "channelCode = 0; receiveGpu = true; selfFlag = 0; dWMax = 1;")
    untidy = untidy.replace("phase = 1;", "phase = 1; updateGpu = true; VTresh = 2;")
    unknown, harmless, idle = run(untidy, column="progressInterval = 5;").stderr.splitlines()
    assert re.match(
        r"warning: model.params:3:\d+: ANNLayer 'Out': VTresh: unknown key.*did you mean 'VThresh'", unknown
    )
    assert harmless.endswith("progressInterval, receiveGpu, selfFlag, updateGpu")
    assert idle.endswith(": InToOut.dWMax")
    assert (last("output/Out.pvp") == 1).all()
    assert attempt(untidy, column="errorOnUnusedParam = true;").returncode == 2


def test_all_that_is_not_supported_is_listed_at_once_and_nothing_is_written(tmp_path):
    groups = MODEL.replace('"UniformWeight"', '"GaborWeight"') + (
        'RotateLayer "Drop" = {};\n'
        'IdentConn "DropToOut" = { preLayerName = "Drop"; postLayerName = "Out"; channelCode = 0; };\n'
        'ImageLayer "Image" = { inputPath = "a.png"; jitterFlag = true; };\n'
        'GapConn "Gap" = {};\n'
    )
    (tmp_path / "a.png").touch()
    result = attempt(groups, column="checkpointRead = true;")
    assert result.returncode == 2
    found = [
        re.match(r"model.params:(\d+):\d+: \w+ '(\w+)'.*not supported", line) for line in result.stderr.splitlines()
    ]
    assert [line.groups() for line in found] == [
        ("1", "column"),
        ("6", "InToOut"),
        ("8", "Drop"),
        ("10", "Image"),
        ("11", "Gap"),
    ]
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nxp = 1;", "nxp = 2;", "nxp: found 2 from 8 cells to 8, expected an odd number"),
        ("nf = 3;", "nf = 3; nxScale = 0.3;", "nxScale: times the column's nx it gives 2.4"),
        ("nf = 3;", 'nf = "3";', "nf: found a string, expected a number"),
        ("channelCode", "chanelCode", "channelCode: this key is missing; is 'chanelCode' meant"),
        ("plasticityFlag = false;", "", "plasticityFlag: it is true unless it is given"),
        ("nxp = 1;", 'nxp = 1; preLayerName = "in"; postLayerName = "Out";', "no layer 'in'; did you mean 'In'"),
        ("nxp = 1;", 'nxp = 1; initWeightsFile = "w.pvp";', "initWeightsFile: cannot read"),
        ("nf = 3;", 'nf = 3; triggerLayerName = "Out";', "the triggers form a circle"),
        ("nf = 3;", 'nf = 3; triggerLayerName = "In";', "ConstantLayer never updates"),
        ("nf = 3;", "nf = 3; triggerFlag = true;", "triggerFlag: it contradicts triggerLayerName"),
        ("nf = 3;", "nf = 3; VMax = 0;", "VMax: this key of earlier versions is not supported; use AMax"),
        ("nf = 3;", "nf = 3; restart = 1;", "restart: this is not supported"),
        ('ANNLayer "Out" = {', 'DropoutLayer "Out" = { probability = -1;', "probability: found -1"),
        ('ANNLayer "Out" = {', 'FirmThresholdCostLayer "Out" = { VThresh = 0;', "it must be above 0"),
        ('ConstantLayer "In" = {', 'BinningLayer "In" = { originalLayerName = "Out";', "must have one feature"),
        ('ConstantLayer "In" = {', 'BackgroundLayer "In" = { originalLayerName = "Out";', "nf: found 2, expected 4"),
        ('ConstantLayer "In" = {', 'FilenameParsingLayer "In" = { inputLayerName = "Out";', "is no input layer"),
        ("nxp = 1;", "nxp = 3; nxpShrunken = 1;", "use nxp"),
        ("nxp = 1;", "nxp = 1; normalizeTotalToPost = true;", "use normalizeFromPostPerspective"),
        ("nxp = 1;", "nxp = 1; weightSparsity = 0.5;", "weightSparsity: this is not supported"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    result = attempt(MODEL.replace(old, new))
    assert result.returncode == 2
    assert re.match(r"model.params:\d+:\d+: ", result.stderr)
    assert message in result.stderr


def test_keys_of_earlier_versions_pass_where_they_change_nothing():
    groups = MODEL.replace("nf = 3;", "nf = 3; VMax = infinity; VMin = -infinity; triggerFlag = false; restart = 0;")
    groups = groups.replace("nxp = 1;", "nxp = 1; nxpShrunken = 1; batchPeriod = 1; convertRateToSpikeCount = true;")
    run(groups, column="errorOnUnusedParam = true;")
    assert (last("output/Out.pvp") == 1).all()
    assert "convertRateToSpikeCount: this key of earlier versions" in attempt(groups, column="dt = 0.5;").stderr


@pytest.mark.parametrize(
    ("keys", "kept", "share"),
    [
        ('"viscosity"; momentumTau = 2;', np.exp(-1 / 2), 1),
        ('"simple"; momentumTau = 0.75;', 0.75, 1),
        ('"simple"; momentumTau = 0.75; timeConstantTau = 0.125;', 0.125, 0.875),
    ],
)
def test_momentum_tau_adds_the_whole_change_unless_its_successor_is_given(keys, kept, share):
    run(f"""ConstantLayer "A" = {{ valueV = 1; }};
        ConstantLayer "B" = {{ valueV = 1; }};
        MomentumConn "AToB" = {{
            channelCode = -1; nxp = 1; nyp = 1; weightInitType = "UniformWeight"; normalizeMethod = "none";
            dWMax = 1; weightUpdatePeriod = 1; momentumMethod = {keys}
        }};""")
    weights = [frame.values.item() for frame in read_pvp("output/AToB.pvp")]
    np.testing.assert_allclose(np.diff(weights), share * np.cumsum(kept ** np.arange(3)), rtol=1e-6)


def test_an_inputs_own_seed_changes_its_shuffle():
    np.save("in.npy", np.arange(12.0).repeat(32).reshape(12, 4, 8, 1))
    assert call("convert", "in.npy", "in.pvp").returncode == 0
    layer = 'PvpLayer "%s" = { inputPath = "in.pvp"; displayPeriod = 1; batchMethod = "random"; %s };\n'

    def order(keys):
        run(layer % ("A", keys), "--steps", 6)
        return [frame.values.max() for frame in read_pvp("output/A.pvp")[2:]]

    usual, other = order(""), order("randomSeed = 5;")
    assert order("randomSeed = 123456789;") == usual != other
    assert sorted(other) == list(range(12))
    run(layer % ("B", "") + layer % ("A", "randomSeed = 5;") + layer % ("C", ""), "--steps", 6)
    assert [[frame.values.max() for frame in read_pvp(f"output/{name}.pvp")[2:]] for name in "ABC"] == [
        other,
        usual,
        usual,
    ]


def test_a_lua_file_gets_advice():
    result = call("run", "model.lua")
    assert result.returncode == 2
    assert "paramsFileString" in result.stderr


def test_a_fault_of_petavision_is_told_and_not_reproduced():
    result = run(MODEL.replace("nxp = 1;", "nxp = 3;").replace("valueV = 1;", "valueV = 1; valueBC = 3;"))
    assert re.search(r"model.params:2:\d+: .*valueBC: the result may differ from that of PetaVision", result.stderr)
    assert last("output/Out.pvp")[0, :, 0].tolist() == [5, 3, 3, 3, 3, 3, 3, 5]


@pytest.mark.parametrize("converted", [False, True])
def test_a_sweep_advances_in_step_into_numbered_folders(converted):
    sweep = 'ParameterSweep "InToOut":weightInit = { 1; 2; 3; };\nParameterSweep "Out":AMax = { 9; 9; 5; };\n'
    if converted:
        run(MODEL + sweep, "yaml/model.yaml", verb="convert", column='outputPath = "runs";')
        assert call("run", "yaml/model.yaml", "--device", "cpu").returncode == 0
    else:
        run(MODEL + sweep, column='outputPath = "runs";')
    assert [last(f"runs/paramsweep_{i}/Out.pvp").max() for i in range(3)] == [2, 4, 5]


def test_a_swept_output_path_is_kept():
    run(
        MODEL
        + 'ParameterSweep "column":outputPath = { "runs/a"; "runs/b/"; };\nParameterSweep "In":valueV = { 1; 2; };\n'
    )
    assert [last(f"runs/{name}/Out.pvp").max() for name in "ab"] == [1, 2]


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        ('lastCheckpointDir = "";', []),
        ('lastCheckpointDir = "last";', [3]),
        ("checkpointWrite = true;", [1, 2, 3]),
        ('checkpointWrite = true; checkpointWriteTriggerMode = "time"; checkpointWriteTimeInterval = 2;', [2, 3]),
        ("checkpointWrite = true; deleteOlderCheckpoints = true; numCheckpointsKept = 2;", [2, 3]),
    ],
)
def test_checkpoint_settings_become_gsyns(keys, steps, tmp_path):
    run(MODEL, column=keys)
    assert sorted(int(path.stem.split("-")[1]) for path in tmp_path.glob("output/checkpoints/*.h5")) == steps


def test_a_run_with_other_start_weights_cannot_resume():
    run(MODEL, column='lastCheckpointDir = "last";')
    result = attempt(MODEL.replace("0.5", "0.25"), "--resume", "--steps", 5, column='lastCheckpointDir = "last";')
    assert result.returncode == 2
    assert "connections.InToOut.weights" in result.stderr


def test_nan_stops_a_run_only_if_the_file_says_so():
    groups = 'PtwiseQuotientLayer "Ratio" = {};\n'
    run(groups)
    assert np.isnan(last("output/Ratio.pvp")).all()
    assert attempt(groups, column="errorOnNotANumber = true;").returncode == 1


def random_weights(keys):
    groups = MODEL.replace("nxp = 1; nyp = 1;", "nxp = 9; nyp = 9;").replace("nf = 2;", "nf = 40;")
    run(groups.replace('"UniformWeight"; weightInit = 0.5;', keys))
    return last("output/InToOut.pvp").reshape(40, -1)


def test_random_weights_have_their_distributions():
    weights = random_weights('"GaussianRandomWeight"; wGaussMean = 2; wGaussStdev = 3;')
    assert (weights.mean(), weights.std()) == pytest.approx((2, 3), abs=0.1)
    weights = random_weights('"DiscreteUniformRandomWeight"; wMin = -1; wMax = 1; numValues = 3;')
    assert [(weights == value).mean() for value in (-1, 0, 1)] == pytest.approx([1 / 3] * 3, abs=0.02)
    weights = random_weights('"UniformRandomWeight"; wMinInit = 1; wMaxInit = 3; sparseFraction = 0.75;')
    assert ((weights == 0).mean(), weights[weights != 0].mean()) == pytest.approx((0.75, 2), abs=0.04)
    weights = random_weights('"UniformRandomWeight"; wMinInit = 1; wMaxInit = 3; sparseFraction = 1; minNNZ = 4;')
    assert ((weights != 0).sum(axis=1) == 4).all()


@pytest.mark.parametrize(
    ("keys", "mean", "deviation"),
    [
        ('"UniformRandomV"; minV = 2;', 2.5, 12**-0.5),
        ('"GaussianRandomV"; meanV = -1; sigmaV = 0.5;', -1, 0.5),
        ('"DiscreteUniformRandomV"; minV = 1; maxV = 2;', 1.5, 0.5),
    ],
)
def test_random_potentials_differ_between_batch_elements(keys, mean, deviation):
    run(f'ConstantLayer "V" = {{ nf = 200; InitVType = {keys} }};\n')
    first, second = (frame.values for frame in read_pvp("output/V.pvp")[:2])
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert (first != second).mean() > 0.4


@pytest.mark.parametrize(
    ("keys", "shape", "connection"),
    [
        ("nxScale = 0.5; nyScale = 0.5;", [2, 4, 3], {"type": "conv", "kernel": 4}),
        ("nxScale = 2; nyScale = 2;", [8, 16, 3], {"type": "conv_transpose", "kernel": 2}),
        ("nxScale = 0.5; nyScale = 0.5;", [2, 4, 3], {"type": "local", "kernel": 4}),
        ("nxScale = 0.125; nyScale = 0.25;", [3], {"type": "dense"}),
    ],
)
def test_a_yaml_model_takes_pvp_as_input_and_as_weights(keys, shape, connection, project):
    size = 1 if connection["type"] == "dense" else 2
    groups = MODEL.replace("valueV = 1;", 'InitVType = "UniformRandomV";').replace("nf = 3;", f"nf = 3; {keys}")
    groups = groups.replace(
        "nxp = 1; nyp = 1;", f"nxp = {size}; nyp = {size}; sharedWeights = {int(connection['type'] != 'local')};"
    )
    run(groups.replace('"UniformWeight"; weightInit = 0.5;', '"UniformRandomWeight";'))
    layers = {
        "x": {"type": "input", "shape": [4, 8, 2], "source": "output/In.pvp"},
        "y": {"type": "linear", "shape": shape},
    }
    connections = {"w": {"pre": "x", "post": "y", "weights": "output/InToOut.pvp", **connection}}
    project.write(
        {"layers": layers, "connections": connections, "probes": {"y": {"type": "record", "layer": "y"}}}
    ).run()
    np.testing.assert_allclose(project.array("y")[-1].ravel(), last("output/Out.pvp").ravel(), rtol=1e-5)


def test_the_resolved_params_run_as_they_are_and_conversion_replaces_nothing(tmp_path):
    run(MODEL)
    assert call("run", "output/resolved.yaml", "--output", "again", "--device", "cpu").returncode == 0
    assert (tmp_path / "again/Out.pvp").read_bytes() == (tmp_path / "output/Out.pvp").read_bytes()
    (tmp_path / "model.yaml").write_text("mine")
    assert attempt(MODEL, "model.yaml", verb="convert").returncode == 2
    assert [path.name for path in tmp_path.glob("model.*") if path.suffix != ".params"] == ["model.yaml"]
    assert (tmp_path / "model.yaml").read_text() == "mine"


def test_a_probe_cannot_write_outside_the_output_folder(tmp_path):
    run(MODEL + 'StatsProbe "Stats" = { targetLayer = "Out"; probeOutputFile = "../../up.txt"; };\n')
    files = [file["name"] for file in json.loads((tmp_path / "output/run.json").read_text())["files"]]
    assert "up_batchElement_1.txt" in files
    assert (tmp_path / "output/up_batchElement_1.txt").exists()


def test_a_run_does_not_replace_the_weights_that_it_starts_from():
    run(MODEL)
    result = attempt(MODEL.replace("nxp = 1;", 'nxp = 1; initWeightsFile = "output/InToOut.pvp";'))
    assert result.returncode == 2
    assert "InToOut.pvp', but the run reads it" in result.stderr


RESET = """LeakyIntegrator "Leaky" = {
  nf = 3; phase = 4; triggerLayerName = "%s"; triggerBehavior = "resetStateOnTrigger"; triggerResetLayerName = NULL;
};
"""


def test_a_reset_takes_the_activity_of_a_layer_without_v():
    run(
        MODEL
        + 'RescaleLayer "Other" = { phase = 2; originalLayerName = "Out"; rescaleMethod = "softmax"; };\n'
        + RESET % "Other"
    )
    np.testing.assert_allclose(last("output/Leaky.pvp"), 1 / 3, rtol=1e-6)


def test_an_index_layer_that_is_not_written_still_serves_its_readers():
    pooling = """HyPerLayer "Pooled" = { nf = 3; phase = 2; };
PoolingIndexLayer "Index" = { nf = 3; phase = 3; writeStep = -1; };
PoolingConn "OutToPooled" = {
    channelCode = 0; nxp = 1; nyp = 1; pvpatchAccumulateType = "maxpooling";
    needPostIndexLayer = true; postIndexLayerName = "Index";
};
"""
    run(MODEL + pooling + RESET % "Index")
    assert last("output/Leaky.pvp").ravel().tolist() == list(range(4 * 8 * 3))


def test_several_faults_of_one_group_are_listed_in_its_own_words():
    keys = 'integrationTime = 0; InitVType = "Odd"; triggerLayerName = "I"; triggerOffset = 0.5;'
    groups = f'LeakyIntegrator "L" = {{ {keys} }};\n'
    groups += 'PvpLayer "I" = { nf = 2; inputPath = "none.pvp"; };\nIdentConn "IToL" = { channelCode = 0; };\n'
    keys = {line.split(": ")[2] for line in attempt(groups).stderr.splitlines()}
    assert keys == {"integrationTime", "InitVType", "triggerOffset", "inputPath", "postLayerName"}


def test_a_threshold_that_would_have_no_effect_cannot_be_set():
    groups = 'HyPerLCALayer "Code" = { VThresh = 0.1; AMin = 0; AShift = 0.1; AMax = 5; };\n'
    assert "threshold: this key is only for" in attempt(groups, "--set", "layers.Code.threshold=0.9").stderr


def test_a_refused_group_gets_no_messages_from_those_that_name_it():
    groups = """RotateLayer "A" = {};
        OddTimeScaleProbe "Scale" = {};
        HyPerLCALayer "B" = { adaptiveTimeScaleProbe = "Scale"; };
        IdentConn "AToB" = { channelCode = 0; };
        IdentConn "BToA" = { channelCode = 0; };
        StatsProbe "Stats" = { targetLayer = "A"; };"""
    assert re.findall(r"^model.params:(\d+)", attempt(groups).stderr, re.MULTILINE) == ["2", "3"]


def test_check_names_one_file_for_all_batch_elements():
    listed = run(MODEL + 'StatsProbe "Stats" = { targetLayer = "Out"; };', verb="check").stdout
    assert "Stats_batchElement_0.txt and 1 more" in listed
    assert "batchElement_1" not in listed


@pytest.mark.parametrize(("number", "frames"), [(-1, [4, 5]), (-3, [0, 1]), (1, [2, 3])])
def test_a_negative_frame_number_counts_batches_from_the_end(number, frames):
    Path("v.pvp").write_bytes(encode_activity(range(6), np.arange(6).repeat(32).reshape(6, 4, 8, 1)))
    run(f'ConstantLayer "A" = {{ InitVType = "InitVFromFile"; Vfilename = "v.pvp"; frameNumber = {number}; }};')
    assert [frame.values.mean() for frame in read_pvp("output/A.pvp")[:2]] == frames


@pytest.mark.parametrize("keys", ["", "immediateExitOnFailure = false;", "exitOnFailure = false;"])
def test_activity_that_should_be_zero_fails_the_run(keys):
    groups = f"""ConstantLayer "A" = {{ valueV = 1; writeStep = -1; }};
        LeakyIntegrator "B" = {{ InitVType = "ZeroV"; phase = 1; writeStep = -1; }};
        IdentConn "AToB" = {{ channelCode = 1; }};
        RequireAllZeroActivityProbe "Zero" = {{ targetLayer = "B"; nnzThreshold = 3.5; {keys} }};"""
    run(groups)
    assert Path("output/Zero_batchElement_1.txt").read_text().splitlines()[-1].endswith("nnz==0")
    result = attempt(groups, "--steps", 2000)
    assert result.returncode == 1
    assert "'B' has activity beyond 3.5, first at step 4 in 32 neurons of batch element 0" in result.stderr
    assert (len(Path("output/Zero_batchElement_1.txt").read_text().splitlines()) == 2001) == bool(keys)
    # A resume would fail again, so a corrected model may take the folder.
    run(groups)


def test_labels_follow_a_shuffle_and_ignore_the_working_folder(tmp_path):
    classes = ["ant", "bee", tmp_path.name]
    names = [f"{classes[i % 2]}{i}.png" for i in range(10)]
    for i, name in enumerate(names):
        Image.fromarray(np.full((4, 8), 255 * (i % 2), "u1")).save(name)
    Path("list.txt").write_text("\n".join(names))
    groups = """ImageLayer "I" = { phase = 1; inputPath = "list.txt"; displayPeriod = 1; batchMethod = "random"; };
        FilenameParsingGroundTruthLayer "L" = { nf = 3; inputLayerName = "I"; };"""
    assert "classList: cannot read" in attempt(groups).stderr
    Path("output").mkdir()
    Path("output/classes.txt").write_bytes("\r\n".join([*classes, ""]).encode())
    run(groups, "--steps", 12)
    bees = [2 * round(frame.values.mean()) - 1 for frame in read_pvp("output/I.pvp")[2:]]
    assert [frame.values[3, 7].tolist() for frame in read_pvp("output/L.pvp")[2:]] == [[-b, b, -1] for b in bees]
    Path("list.txt").rename("LIST.TXT")
    groups = groups.replace("list.txt", "LIST.TXT")
    run(groups)
    assert "has 3 classes, expected nf, which is 2" in attempt(groups.replace("nf = 3", "nf = 2")).stderr


def test_a_pooling_for_the_gpu_is_turned_without_an_index_layer():
    groups = """ConstantLayer "In" = { InitVType = "UniformRandomV"; minV = 1; };
        HyPerLayer "Pooled" = { nxScale = 0.5; nyScale = 0.5; phase = 1; };
        HyPerLayer "Back" = { phase = 2; };
        PoolingConn "InToPooled" = {
            channelCode = 0; nxp = 1; nyp = 1; pvpatchAccumulateType = "maxpooling"; receiveGpu = true;
        };
        TransposePoolingConn "PooledToBack" = { channelCode = 0; originalConnName = "InToPooled"; };"""
    run(groups)
    windows = last("output/In.pvp").reshape(2, 2, 4, 2)
    winners = windows * (windows == windows.max(axis=(1, 3), keepdims=True))
    assert np.array_equal(last("output/Back.pvp").ravel(), winners.ravel())
    assert "needs needPostIndexLayer" in attempt(groups.replace("true", "false")).stderr
