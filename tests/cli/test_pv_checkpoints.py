"""The folders of .pvp files that go with the checkpoints of a .params run, and runs that start from them."""

import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import FASHION, GSYN, call, ranks_of
from PIL import Image
from pv_files import CONFORMANCE, assert_same_results, read_pvp, results_in

CASE = CONFORMANCE / "start_checkpoints"
# Each step adds 1 to the weight.
COUNTING = """
ConstantLayer "Pre" = { valueV = 1; writeStep = -1; };
ConstantLayer "Post" = { valueV = 1; writeStep = -1; };
HyPerConn "W" = {
    preLayerName = "Pre"; postLayerName = "Post"; channelCode = -1; nxp = 1; nyp = 1; weightInitType = "UniformWeight";
    normalizeMethod = "none"; dWMax = 1; weightUpdatePeriod = 1; writeStep = -1;
};
"""
SAVING = 'checkpointWrite = true; checkpointWriteDir = "saved"; checkpointWriteStepInterval = 4;'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gsyn(*arguments, status=0):
    result = call(*arguments, ranks=ranks_of(arguments))
    assert result.returncode == status, result.stderr
    return result


def write(column, groups=COUNTING):
    Path("model.params").write_text(f'HyPerCol "column" = {{ nx = 2; ny = 2; stopTime = 10; {column} }};\n{groups}')


def run(column, *arguments, groups=COUNTING, status=0):
    write(column, groups)
    return gsyn("run", "model.params", "--device", "cpu", *arguments, status=status)


def weights_in(folder):
    return {path.parent.name: read_pvp(path)[0].values.item() for path in Path(folder).glob("*/W_W.pvp")}


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".params"}


@pytest.mark.parametrize("split", [(), ("--split", "batch=2,x=2")], ids=["alone", "ranks"])
def test_a_checkpoint_has_what_petavision_writes(split, on_each_device):
    shutil.copytree(CASE, ".", dirs_exist_ok=True)
    gsyn("run", "model.params", "--device", on_each_device.device, *split)
    folder, expected = Path("output/Checkpoints/Checkpoint07"), Path("expected/Checkpoint07")
    assert sorted(path.name for path in folder.parent.iterdir()) == ["Checkpoint00", "Checkpoint07", "Checkpoint10"]
    # This layer has a threshold and keeps no V.
    (expected / "Echo_V.pvp").unlink()
    assert_same_results(folder, expected)
    for name in ("timeinfo.bin", "In_FrameNumbers.bin"):
        assert (folder / name).read_bytes() == (expected / name).read_bytes()


def test_a_run_from_gsyns_checkpoint_is_like_one_from_petavisions():
    shutil.copytree(CASE, ".", dirs_exist_ok=True)
    gsyn("run", "model.params", "--device", "cpu")
    text = Path("model.params").read_text()
    for output, source in (("ours", "output/Checkpoints/Checkpoint07"), ("theirs", "expected/Checkpoint07")):
        Path("next.params").write_text(text.replace('"saved"', f'"{source}"'))
        gsyn("run", "next.params", "--device", "cpu", "--output", output)
    assert_same_results(Path("ours"), Path("theirs"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (SAVING, {"Checkpoint00": 0, "Checkpoint04": 4, "Checkpoint08": 8, "Checkpoint10": 10}),
        (SAVING + "deleteOlderCheckpoints = true; checkpointIndexWidth = 3;", {"Checkpoint010": 10}),
        (SAVING + "deleteOlderCheckpoints = true; numCheckpointsKept = 2;", {"Checkpoint08": 8, "Checkpoint10": 10}),
        ('lastCheckpointDir = "saved/{last}%s";', {"{last}%s": 10}),
    ],
)
def test_the_folders_are_named_and_kept_as_the_file_says(keys, expected):
    run(keys)
    assert weights_in("saved") == expected
    assert len(list(Path("saved").iterdir())) == len(expected)


def test_fixed_weights_can_be_left_out_and_weights_compressed():
    fixed = COUNTING.replace("dWMax = 1; weightUpdatePeriod = 1;", "plasticityFlag = false;")
    run(SAVING + "suppressNonplasticCheckpoints = true;", groups=fixed)
    assert weights_in("saved") == {}
    run(SAVING, groups=fixed.replace("nxp = 1;", "nxp = 1; weightInit = 3; writeCompressedCheckpoints = true;"))
    (frame,) = read_pvp("saved/Checkpoint04/W_W.pvp")
    assert (frame.header.item_bytes, frame.values.item(), frame.time) == (1, 3, 4)


def test_a_resumed_run_goes_on_with_the_series_also_in_a_copy():
    keys = SAVING.replace("saved", "output/saved") + "deleteOlderCheckpoints = true; numCheckpointsKept = 3;"
    run(keys, "--steps", 5)
    shutil.copytree("output", "copy", copy_function=shutil.copy)
    run(keys, "--resume", "--output", "copy")
    assert weights_in("copy/saved") == {"Checkpoint05": 5, "Checkpoint08": 8, "Checkpoint10": 10}
    assert weights_in("output/saved") == {"Checkpoint00": 0, "Checkpoint04": 4, "Checkpoint05": 5}


def test_another_output_folder_takes_the_checkpoints_along():
    run(SAVING)
    before = results_in("saved/Checkpoint10")
    run(SAVING, "--output", "other", "--set", "connections.W.learn.rate=2")
    gsyn("run", "other/resolved.yaml", "--device", "cpu", "--output", "again")
    assert weights_in("other/saved")["Checkpoint10"] == weights_in("again/saved")["Checkpoint10"] == 20
    assert results_in("saved/Checkpoint10") == before
    gsyn("convert", "model.params", "yaml/model.yaml")
    gsyn("run", "yaml/model.yaml", "--device", "cpu", "--steps", 11)
    assert weights_in("saved")["Checkpoint11"] == 11


def test_each_run_of_a_sweep_has_its_own():
    run(SAVING, groups=COUNTING + 'ParameterSweep "W":dWMax = { 1; 2; };')
    assert [weights_in(f"saved/paramsweep_{i}")["Checkpoint04"] for i in range(2)] == [4, 8]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda: Path("saved/Checkpoint04/gsyn.json").unlink(), "", "gsyn did not write it"),
        (lambda: Path("saved/Checkpoint04/gsyn.json").write_text("[1"), "", "another output folder"),
        (lambda: shutil.copy("saved/Checkpoint08/W_W.pvp", "saved/Checkpoint04"), "", "it has changed since"),
        (lambda: Path("saved/Checkpoint03").write_text("mine"), "", "it is no folder"),
        (lambda: None, 'outputPath = "second";', "another output folder"),
        (lambda: None, 'initializeFromCheckpointDir = "saved/Checkpoint08";', "Checkpoint08', but reads it"),
    ],
)
def test_a_run_that_would_lose_a_file_is_refused_before_it_changes_any(change, keys, message):
    run(SAVING)
    change()
    before = all_files()
    assert message in run(SAVING + keys, status=2).stderr
    assert all_files() == before


def test_a_checkpoint_may_share_its_folder_with_the_runs_own_input():
    run('lastCheckpointDir = ".";')
    shutil.copy("W_W.pvp", "mine.pvp")
    run('lastCheckpointDir = ".";', groups=COUNTING.replace("nxp = 1;", 'nxp = 1; initWeightsFile = "mine.pvp";'))
    assert [read_pvp(name)[0].values.item() for name in ("mine.pvp", "W_W.pvp")] == [10, 20]


def test_a_folder_that_cannot_be_made_is_refused_before_the_run():
    Path("saved").write_text("mine")
    assert "checkpoints cannot be written" in run('lastCheckpointDir = "saved/last";', status=2).stderr


def test_only_gsyns_own_files_go_with_an_old_checkpoint():
    keys = SAVING + "deleteOlderCheckpoints = true; numCheckpointsKept = 2;"
    run(keys, "--steps", 4)
    Path("saved/Checkpoint00/plot.png").write_text("mine")
    Path("saved/Checkpoint04/W_W.pvp").write_text("edited")
    run(keys, "--resume")
    old = {path.name: path.read_text() for path in Path("saved").glob("Checkpoint0[04]/*")}
    assert old == {"plot.png": "mine", "W_W.pvp": "edited"}


def test_a_shorter_run_tells_of_the_later_checkpoints_and_keeps_them():
    run(SAVING)
    assert "has 2 checkpoints of another run" in run(SAVING + "deleteOlderCheckpoints = true;", "--steps", 6).stderr
    assert weights_in("saved") == {"Checkpoint06": 6, "Checkpoint08": 8, "Checkpoint10": 10}


def test_an_earlier_runs_checkpoints_take_no_place_from_this_runs():
    keys = SAVING + "deleteOlderCheckpoints = true; numCheckpointsKept = 2;"
    run(keys)
    run(keys.replace("Interval = 4", "Interval = 5"), "--set", "connections.W.learn.rate=2")
    assert weights_in("saved") == {"Checkpoint05": 10, "Checkpoint10": 20}


def test_what_a_kill_has_left_is_named_and_then_cleared_away():
    keys = SAVING + "deleteOlderCheckpoints = true; numCheckpointsKept = 3;"
    run(keys, "--steps", 5)
    Path("saved/Checkpoint05/timeinfo.bin").unlink()
    Path("saved/Checkpoint01").mkdir()
    Path("saved/Checkpoint02").mkdir()
    Path("saved/Checkpoint02/.gsyn.json.1798774426437065456").touch()
    assert "'saved/Checkpoint05' has no whole copy" in run(keys, "--resume").stderr
    assert sorted(path.name for path in Path("saved").iterdir()) == ["Checkpoint04", "Checkpoint08", "Checkpoint10"]


def test_a_resume_with_no_step_left_tells_of_a_missing_copy():
    keys = 'lastCheckpointDir = "last";'
    run(keys)
    assert "copy" not in run(keys, "--resume").stderr
    shutil.rmtree("last")
    assert "'last' has no whole copy of the checkpoint after step 10" in run(keys, "--resume").stderr


def test_a_resume_that_takes_no_step_leaves_the_copy_alone():
    keys = 'lastCheckpointDir = "last";'
    groups = """ImageLayer "In" = { inputPath = "list.txt"; displayPeriod = 1; writeStep = -1; };
        ANNLayer "Out" = { phase = 1; VThresh = 0.5; writeStep = -1; };
        IdentConn "InToOut" = { channelCode = 0; };"""
    Image.new("L", (2, 2), 255).save("good.png")
    Path("bad.png").write_bytes(Path("good.png").read_bytes()[:45])
    Path("list.txt").write_text("good.png\n" * 4 + "bad.png\n")
    for arguments in ((), ("--resume",)):
        assert "bad.png" in run(keys, *arguments, groups=groups, status=2).stderr
        assert [read_pvp(f"last/{name}_A.pvp")[0].values.min() for name in ("In", "Out")] == [1, 1]


def test_a_checkpoint_that_was_moved_away_and_linked_is_not_removed():
    keys = SAVING + "deleteOlderCheckpoints = true;"
    run(keys, "--steps", 4)
    Path("archive").mkdir()
    Path("saved/Checkpoint04").rename("archive/best")
    Path("saved/Checkpoint04").symlink_to("../archive/best")
    run(keys, "--resume")
    assert weights_in("archive") == {"best": 4}


def test_a_read_only_checkpoint_is_neither_removed_nor_replaced():
    wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if wrapper and subprocess.run(" ".join([*wrapper, "true"]), shell=True, check=False).returncode != 0:
        pytest.skip("root may write anywhere")
    run(SAVING + "deleteOlderCheckpoints = true;", "--steps", 4)
    Path("saved/Checkpoint04").chmod(0o555)
    assert call("run", "model.params", "--device", "cpu", "--resume", wrapper=wrapper).returncode == 0
    assert "it is read-only" in call("run", "model.params", "--device", "cpu", wrapper=wrapper).stderr
    assert weights_in("saved") == {"Checkpoint04": 4, "Checkpoint10": 10}


def test_an_output_folder_is_known_by_any_of_its_names():
    Path("caf\udce9").mkdir()
    Path("output").symlink_to("caf\udce9")
    run(SAVING)
    for _ in range(2):
        subprocess.run([GSYN, "run", "model.params", "--device", "cpu", "--output", "caf\udce9"], check=True)
    assert weights_in("saved")["Checkpoint10"] == 10


def test_an_interval_between_two_steps_gets_a_warning():
    keys = 'checkpointWrite = true; checkpointWriteTriggerMode = "time"; checkpointWriteTimeInterval = %g; dt = 0.1;'
    assert "is taken as 23 steps" in run(keys % 2.33).stderr
    assert "multiple" not in run(keys % 2.3).stderr


def test_whatever_is_not_read_from_a_checkpoint_gets_a_warning():
    groups = COUNTING + 'BinningLayer "Bins" = { nf = 2; phase = 1; originalLayerName = "Pre"; };'
    run(SAVING, groups=groups)
    keys = SAVING.replace("saved", "next") + 'outputPath = "second"; suppressNonplasticCheckpoints = true;'
    keys += 'initializeFromCheckpointDir = "saved/Checkpoint04"; defaultInitializeFromCheckpointFlag = true;'
    said = run(keys, groups=groups.replace("dWMax = 1; weightUpdatePeriod = 1;", "plasticityFlag = false;")).stderr
    assert "W_W.pvp is not read" in said
    assert "also reads the activity of this layer" in said


@pytest.mark.parametrize(
    ("column", "old", "new", "weight", "warning"),
    [
        ("", "", "", 14, "reads only groups with"),
        ("", "nxp = 1;", "nxp = 1; initializeFromCheckpointFlag = true;", 14, ""),
        ("", "nxp = 1;", "nxp = 1; initializeFromCheckpointFlag = false;", 10, "nothing is read from it"),
        ("", "valueV = 1;", "valueV = 5; initializeFromCheckpointFlag = true;", 10, ""),
        ("defaultInitializeFromCheckpointFlag = true;", "", "", 14, ""),
        ("defaultInitializeFromCheckpointFlag = false;", "", "", 10, "nothing is read from it"),
    ],
)
def test_the_flags_choose_who_starts_from_the_checkpoint(column, old, new, weight, warning):
    run(SAVING)
    column += 'outputPath = "second"; initializeFromCheckpointDir = "saved/Checkpoint04";'
    said = run(column, groups=COUNTING.replace(old, new)).stderr
    assert np.load("second/W.weights.npy").item() == weight
    assert warning in said
    assert ("initializeFromCheckpointDir" in said) == bool(warning)


@pytest.mark.parametrize(
    ("folder", "old", "new", "message"),
    [
        ("none", "", "", "there is no folder"),
        ("saved", "", "", "has no timeinfo.bin"),
        ("saved/Checkpoint04", '"W"', '"Other"', "Other_W.pvp"),
        ("saved/Checkpoint04", "nxp = 1;", "nxp = 3;", "expected 1 shared patches of nxp = 3"),
        ("saved/Checkpoint04", '"Post" = {', '"Post" = { initializeFromCheckpointFlag = 1; nf = 2;', "[2, 2, 2]"),
    ],
)
def test_a_checkpoint_that_does_not_fit_gets_one_message(folder, old, new, message):
    run(SAVING)
    column = f'outputPath = "second"; initializeFromCheckpointDir = "{folder}";'
    (line,) = run(column, groups=COUNTING.replace(old, new), status=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("missing", ["block_col1row0elem1", "block_col1row0elem0/timeinfo.bin"])
def test_a_checkpoint_that_lacks_a_block_is_refused(missing):
    shutil.copytree(CASE, ".", dirs_exist_ok=True)
    Path("saved", missing).rename("gone")
    assert "has no timeinfo.bin" in gsyn("check", "model.params", "--device", "cpu", status=2).stderr


@pytest.mark.parametrize(
    ("post", "keys"),
    [
        ("nxScale = 0.5; nyScale = 0.5;", "nxp = 2; nyp = 3; numAxonalArbors = 2;"),
        ("nxScale = 2; nyScale = 2;", "nxp = 4; nyp = 2;"),
        ("nxScale = 2; nyScale = 0.5;", "nxp = 2; nyp = 1;"),
        ("", "nxp = 3; nyp = 1; sharedWeights = false;"),
    ],
    ids=["conv", "conv_transpose", "patch", "local"],
)
def test_learned_weights_convert_to_the_file_that_the_run_writes(post, keys):
    groups = COUNTING.replace('"Post" = {', f'"Post" = {{ nf = 3; {post}').replace("nxp = 1; nyp = 1;", keys)
    groups = groups.replace('"Pre" = {', '"Pre" = { nf = 2;').replace('"UniformWeight"', '"UniformRandomWeight"')
    run(SAVING.replace("saved", "output/saved"), groups=groups)
    gsyn("convert", "output/W.start.npy", "start.pvp")
    assert Path("start.pvp").read_bytes() == Path("output/saved/Checkpoint00/W_W.pvp").read_bytes()
    gsyn("convert", "output/W.weights.npy", "W.pvp")
    assert Path("W.pvp").read_bytes() == Path("output/saved/Checkpoint10/W_W.pvp").read_bytes()
    run('outputPath = "second";', groups=groups.replace("dWMax = 1;", 'dWMax = 0; initWeightsFile = "W.pvp";'))
    assert np.array_equal(np.load("second/W.weights.npy"), np.load("output/W.weights.npy"))
    assert "exists already" in gsyn("convert", "output/W.weights.npy", "W.pvp", status=2).stderr
    shutil.copy("output/W.weights.npy", ".")
    assert "resolved.yaml of its run" in gsyn("convert", "W.weights.npy", "alone.pvp", status=2).stderr
    assert not Path("alone.pvp").exists()


COURSE = """HyPerCol "column" = {
    nx = 28; ny = 28; nbatch = 4; stopTime = 1e8; randomSeed = 1234567890; outputPath = "%(name)s";
    checkpointWrite = true; checkpointWriteDir = "%(name)s/Checkpoints"; checkpointWriteStepInterval = 600;
    checkpointIndexWidth = 0; initializeFromCheckpointDir = "%(start)s";
};
ImageLayer "Input" = { inputPath = "%(name)s.txt"; displayPeriod = 60; normalizeLuminanceFlag = true; writeStep = -1; };
HyPerLayer "Error" = { phase = 1; InitVType = "ZeroV"; writeStep = -1; };
HyPerLCALayer "Code" = {
    nxScale = 0.25; nyScale = 0.25; nf = 16; phase = 2; InitVType = "ZeroV"; VThresh = 0.3; AMin = 0; AShift = 0.3;
    timeConstantTau = 15; writeStep = -1;
};
HyPerLayer "Recon" = { phase = 3; InitVType = "ZeroV"; writeStep = -1; };
IdentConn "InputToError" = { channelCode = 0; };
IdentConn "ReconToError" = { channelCode = 1; };
MomentumConn "CodeToError" = {
    channelCode = -1; nxp = 8; nyp = 8; weightInitType = "UniformRandomWeight"; wMinInit = -1;
    normalizeMethod = "normalizeL2"; plasticityFlag = %(learns)d; dWMax = 0.5; momentumMethod = "viscosity";
    timeConstantTau = 1; triggerLayerName = "Input"; triggerOffset = 1; writeStep = -1;
    initializeFromCheckpointFlag = true;
};
TransposeConn "ErrorToCode" = { channelCode = 0; originalConnName = "CodeToError"; writeStep = -1; };
CloneConn "CodeToRecon" = { channelCode = 0; originalConnName = "CodeToError"; };
"""


def test_a_dictionary_is_learned_stopped_and_used_on_other_images(on_each_device):
    device = ["--device", on_each_device.device]
    for i, image in enumerate(np.load(FASHION / "images.npy")[:64]):
        Image.fromarray(image.reshape(28, 28)).save(f"{i}.png")
    Path("learn.txt").write_text("".join(f"{i}.png\n" for i in range(60)))
    Path("learn.params").write_text(COURSE % {"name": "learn", "start": "", "learns": True})
    with subprocess.Popen([GSYN, "run", "learn.params", *device], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("learn/Checkpoints/Checkpoint1800/timeinfo.bin").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1
    step = int(max(Path("learn/checkpoints").glob("*.h5")).stem.removeprefix("step-"))
    last = Path(f"learn/Checkpoints/Checkpoint{step}")
    assert struct.unpack("<dq", (last / "timeinfo.bin").read_bytes()) == (step, step)

    def layer(folder, name):
        return np.array([frame.values for frame in read_pvp(f"{folder}/{name}.pvp")])

    # The loop is fused, and nothing else reads its layers on the step at which it was stopped.
    np.testing.assert_allclose(layer(last, "Code_A"), np.maximum(layer(last, "Code_V") - 0.3, 0), atol=1e-5)

    def unexplained(name, start):
        Path(f"{name}.txt").write_text("".join(f"{i}.png\n" for i in range(60, 64)))
        Path("use.params").write_text(COURSE % {"name": name, "start": start, "learns": False})
        gsyn("run", "use.params", *device, "--steps", 60)
        end = f"{name}/Checkpoints/Checkpoint60"
        patches = layer(end, "CodeToError_W")[0, 0, ..., 0]
        np.testing.assert_allclose(patches, layer(start, "CodeToError_W")[0, 0, ..., 0], atol=1e-6)
        image = np.zeros((4, 32, 32))
        for y, x in np.ndindex(7, 7):
            image[:, 4 * y : 4 * y + 8, 4 * x : 4 * x + 8] += np.tensordot(layer(end, "Code_A")[:, y, x], patches, 1)
        np.testing.assert_allclose(layer(end, "Recon_A")[..., 0], image[:, 2:30, 2:30], atol=1e-4)
        return np.mean((layer(end, "Input_A") - layer(end, "Recon_A")) ** 2)

    assert unexplained("after", last) < 0.4 * unexplained("before", "learn/Checkpoints/Checkpoint0")
