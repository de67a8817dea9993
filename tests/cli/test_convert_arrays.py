"""`gsyn convert` between .pvp and .npy."""

import json
import struct

import numpy as np
import pytest
from conftest import call
from pv_files import DENSE, SHARED, SPARSE_BINARY, SPARSE_VALUES, encode_activity, encode_weights, read_pvp

RANDOM = np.random.default_rng(0)
TIMES = [0.1, 0.1, 1 / 3, 1e12]
VALUES = RANDOM.normal(size=(4, 3, 5, 2)).astype("f4")
FEW = VALUES * (VALUES > 0.5) * np.array([1, 0, 1, 1], "f4").reshape(4, 1, 1, 1) + 0
WEIGHTS = RANDOM.uniform(1, 2, size=(4, 2, 4, 6, 3, 1, 3, 5)).astype("f4")
LIVE = RANDOM.random(WEIGHTS.shape[2:]) > 0.3


def weights_file(**options):
    return b"".join(encode_weights(time, frame, **options) for time, frame in zip(TIMES, WEIGHTS, strict=True))


# Each file, its array, and by how much the array may differ.
KINDS = {
    "dense": (encode_activity(TIMES, VALUES), VALUES, 0),
    "no frames": (encode_activity([], VALUES[:0]), VALUES[:0], 0),
    "odd times": (encode_activity([np.inf, -np.inf, np.nan, -1], VALUES), VALUES, 0),
    "sparse": (encode_activity(TIMES, FEW, SPARSE_VALUES), FEW, 0),
    "binary": (encode_activity(TIMES, FEW, SPARSE_BINARY), FEW != 0, 0),
    "shared": (weights_file(), WEIGHTS, 0),
    "compressed": (weights_file(compressed=True), WEIGHTS, 1 / 500),
    "own": (weights_file(layer=(4, 4), live=LIVE), WEIGHTS * LIVE, 0),
    "own without margins": (weights_file(layer=(4, 6)), WEIGHTS, 0),
    "own compressed": (weights_file(layer=(2, 4), live=LIVE, compressed=True), np.where(LIVE, WEIGHTS, 1), 1 / 50),
}


def convert(folder, *arguments):
    result = call("convert", *arguments, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(folder, *arguments):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = call("convert", *arguments, cwd=folder)
    assert result.returncode == 2, result.stdout + result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return result.stderr


def converted(folder, kind):
    (folder / "x.pvp").write_bytes(KINDS[kind][0])
    return convert(folder, "x.pvp", "x.npy")


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_gives_the_same_bytes(tmp_path, kind):
    content, expected, tolerance = KINDS[kind]
    line = converted(tmp_path, kind)
    assert str(list(expected.shape)) in line
    assert ("[frames, ny, nx, nf]" if expected.ndim == 4 else "[frames, arbors, cells_y, cells_x, nf,") in line
    array = np.load(tmp_path / "x.npy")
    assert (array.dtype, array.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(array, expected, rtol=0, atol=tolerance)
    convert(tmp_path, "x.npy", "back.PVP")
    assert (tmp_path / "back.PVP").read_bytes() == content


def test_the_json_file_has_the_times_and_the_layer(tmp_path):
    converted(tmp_path, "own")
    notes = json.loads((tmp_path / "x.npy.json").read_text())
    assert (notes["kind"], notes["times"], notes["layer"]) == ("own_weights", TIMES, [4, 4, 3])


def test_weights_whose_margins_are_not_stated_form_one_row(tmp_path):
    content = bytearray(encode_weights(0, WEIGHTS[0], layer=(2, 4)))
    struct.pack_into("<2i", content, 48, 4, 2)
    (tmp_path / "x.pvp").write_bytes(content)
    convert(tmp_path, "x.pvp", "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), WEIGHTS[0].reshape(1, 2, 1, 1, 72, 1, 3, 5))
    convert(tmp_path, "x.npy", "back.pvp")
    assert (tmp_path / "back.pvp").read_bytes() == content


@pytest.mark.parametrize(
    ("array", "flags", "expected"),
    [
        (np.asfortranarray(VALUES.astype(">f8")), [], encode_activity(range(4), VALUES, DENSE)),
        (FEW, ["--sparse"], encode_activity(range(4), FEW, SPARSE_VALUES)),
        (WEIGHTS[:2], [], encode_weights(0, WEIGHTS[0]) + encode_weights(1, WEIGHTS[1])),
        (WEIGHTS[:1], ["--compressed"], encode_weights(0, WEIGHTS[0], compressed=True)),
        (WEIGHTS[:1] * 0 + 3, ["--compressed"], encode_weights(0, WEIGHTS[0] * 0 + 3, compressed=True)),
    ],
    ids=["dense", "sparse", "shared", "compressed", "flat"],
)
def test_an_array_alone(tmp_path, array, flags, expected):
    np.save(tmp_path / "x.npy", array)
    assert "0, 1, 2" in convert(tmp_path, "x.npy", "x.pvp", *flags)
    assert (tmp_path / "x.pvp").read_bytes() == expected


def test_edited_weights_get_a_range_that_holds_them(tmp_path):
    converted(tmp_path, "compressed")
    np.save(tmp_path / "x.npy", WEIGHTS * -3)
    convert(tmp_path, "x.npy", "back.pvp")
    frames = read_pvp(tmp_path / "back.pvp")
    assert [(frame.time, frame.header.kind) for frame in frames] == [(time, SHARED) for time in TIMES]
    np.testing.assert_allclose(np.ravel([frame.values for frame in frames]), WEIGHTS.ravel() * -3, atol=3 / 500)


def test_values_in_a_binary_file_need_the_flag(tmp_path):
    converted(tmp_path, "binary")
    np.save(tmp_path / "x.npy", FEW)
    assert "pass --sparse" in refusal(tmp_path, "x.npy", "back.pvp")
    convert(tmp_path, "x.npy", "back.pvp", "--sparse")
    assert (tmp_path / "back.pvp").read_bytes() == KINDS["sparse"][0]


@pytest.mark.parametrize("existing", ["x.npy", "x.npy.json"])
def test_no_file_is_replaced(tmp_path, existing):
    (tmp_path / "x.pvp").write_bytes(KINDS["dense"][0])
    (tmp_path / existing).write_text("mine")
    assert f"'{existing}' exists already" in refusal(tmp_path, "x.pvp", "x.npy")


@pytest.mark.parametrize(
    ("array", "arguments", "message"),
    [
        (VALUES[0], ["x.pvp"], "has shape [3, 5, 2]; expected [frames, ny, nx, nf]"),
        (VALUES[:, :0], ["x.pvp"], "expected numbers from 1"),
        (WEIGHTS[:0], ["x.pvp"], "has no frames"),
        (VALUES, ["x.pvp", "--compressed"], "--compressed is for weights"),
        (WEIGHTS, ["x.pvp", "--sparse"], "--sparse is for activity"),
        (VALUES, ["nowhere/x.pvp"], "there is no folder 'nowhere'"),
        (np.concatenate([VALUES, VALUES.astype("f8") * 1e300]), ["x.pvp"], "too large for float32"),
        (WEIGHTS * np.inf, ["x.pvp", "--compressed"], "cannot be compressed"),
    ],
)
def test_an_array_that_does_not_fit_leaves_no_file(tmp_path, array, arguments, message):
    np.save(tmp_path / "x.npy", array)
    assert message in refusal(tmp_path, "x.npy", *arguments)


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ("{", "not a JSON object"),
        ("[" * 65, "limit of 64 levels"),
        ('{"times": [1, 2]}', "times: found a list of 2, expected 4"),
        ('{"times": [1, 2, 3, null]}', "expected a number"),
        ('{"time": []}', "did you mean 'times'"),
        ('{"kind": "dense"}', "the array has the axes of weights"),
        ('{"kind": "own_weights", "layer": [5, 6, 3]}', "does not fit the array's cells"),
    ],
)
def test_a_json_file_that_does_not_fit(tmp_path, notes, message):
    np.save(tmp_path / "x.npy", WEIGHTS)
    (tmp_path / "x.npy.json").write_text(notes)
    error = refusal(tmp_path, "x.npy", "x.pvp")
    assert "x.npy.json" in error
    assert message in error
