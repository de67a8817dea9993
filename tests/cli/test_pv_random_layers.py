"""PetaVision's layers that draw random numbers, whose results no other program has."""

import itertools

import numpy as np
import pytest
from conftest import call, ranks_of
from pv_files import encode_activity, read_pvp, results_in

COLUMN = 'HyPerCol "column" = { nx = 8; ny = 6; nbatch = 4; stopTime = 120; lastCheckpointDir = "output/Last"; };\n'
NOISY = """ConstantLayer "In" = { nf = 5; valueV = 3; writeStep = -1; };
DropoutLayer "Dropped" = { nf = 5; phase = 1; valueV = 2; VThresh = 1; AMin = 0; AShift = 1; probability = 25; };
GaussianNoiseLayer "Noisy" = { nf = 5; phase = 1; valueV = 3; mu = -1; sigma = 0.5; };
IdentConn "InToDropped" = { channelCode = 0; };
IdentConn "InToNoisy" = { channelCode = 0; };
"""
JITTER = """PvpLayer "%s" = {
    inputPath = "item.pvp"; displayPeriod = 2; offsetAnchor = "cc"; padValue = -1; randomSeed = %d;
    jitterChangeInterval = 2; maxShiftX = 2; maxShiftY = 1; xFlipEnabled = true; yFlipEnabled = true;
};
"""
ITEM = np.arange(60.0).reshape(6, 10, 1)


def run(project, groups, *arguments):
    (project.folder / "item.pvp").write_bytes(encode_activity([0], [ITEM]))
    (project.folder / "model.params").write_text(COLUMN + groups)
    result = call(
        "run", "model.params", "--device", project.device, *arguments, ranks=ranks_of(arguments), cwd=project.folder
    )
    assert result.returncode == 0, result.stderr


def steps_of(project, name):
    values = np.array([frame.values for frame in read_pvp(project.folder / f"output/{name}.pvp")])
    return values.reshape(-1, 4, *values.shape[1:])


def test_dropout_and_noise_are_drawn_for_each_neuron_and_step(on_each_device):
    run(on_each_device, NOISY)
    dropped, noisy = steps_of(on_each_device, "Dropped"), steps_of(on_each_device, "Noisy")
    assert (np.unique(dropped[0]).tolist(), np.unique(dropped[1:]).tolist()) == ([0, 1], [0, 2])
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.005)
    assert (noisy.mean(), noisy.std(), noisy[0].std()) == pytest.approx((2, 0.5, 0.5), abs=0.03)
    for values, axis in itertools.product([dropped[1:], noisy], range(5)):
        assert abs(np.corrcoef(values.ravel(), np.roll(values, 1, axis).ravel())[0, 1]) < 0.02


def test_each_element_has_its_own_shift_and_flips_for_an_interval(on_each_device):
    run(on_each_device, JITTER % ("A", 7) + JITTER % ("Twin", 7) + JITTER % ("Other", 8))
    padded = np.pad(ITEM, [(1, 1), (1, 1), (0, 0)], constant_values=-1)
    possible = {
        padded[y : y + 6, x : x + 8][::y_way, ::x_way].tobytes(): (y, x, y_way, x_way)
        for y, x, y_way, x_way in itertools.product(range(3), range(5), (1, -1), (1, -1))
    }
    shown = steps_of(on_each_device, "A")[1:]
    draws = np.array([[possible[frame.tobytes()] for frame in step] for step in shown]).reshape(30, 4, 4, 4)
    assert (draws == draws[:, :1]).all()
    assert [len(np.unique(draws[..., i])) for i in range(4)] == [3, 5, 2, 2]
    assert all((draws != np.roll(draws, 1, axis)).any(axis=-1).mean() > 0.9 for axis in (0, 2))
    assert np.array_equal(steps_of(on_each_device, "Twin")[1:], shown)
    assert not np.array_equal(steps_of(on_each_device, "Other")[1:], shown)


def test_ranks_and_a_resumed_run_draw_the_same(on_each_device):
    groups, output = NOISY + JITTER % ("A", 7), on_each_device.folder / "output"
    run(on_each_device, groups, "--output", "whole")
    run(on_each_device, groups, "--steps", 7)
    run(on_each_device, groups, "--resume", "--split", "batch=2,x=2")
    assert results_in(output) == results_in(on_each_device.folder / "whole")
    assert results_in(output / "Last") == results_in(on_each_device.folder / "whole/Last")
