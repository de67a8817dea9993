""".pvp files as the source of an input, and damaged ones."""

import struct

import numpy as np
import pytest
from conftest import call
from pv_files import DENSE, SPARSE_BINARY, SPARSE_VALUES, encode_activity, encode_weights

RANDOM = np.random.default_rng(0)
VALUES = np.maximum(RANDOM.normal(size=(5, 3, 4, 2)), 0).astype("f4")
WEIGHTS = RANDOM.normal(size=(2, 1, 2, 3, 3, 1, 2))
FILES = {
    "dense": encode_activity(range(5), VALUES),
    "sparse": encode_activity(range(5), VALUES, SPARSE_VALUES),
    "binary": encode_activity(range(5), VALUES, SPARSE_BINARY),
    "shared": encode_weights(0, WEIGHTS) + encode_weights(1, WEIGHTS),
    "own": encode_weights(0, WEIGHTS, layer=(1, 2), compressed=True),
}
SECOND_FRAME = len(FILES["shared"]) // 2


def showing(project, content, shape=(3, 4, 2), **keys):
    (project.folder / "x.pvp").write_bytes(content)
    layer = {"type": "input", "shape": list(shape), "source": "x.pvp"} | keys
    probes = {"seen": {"type": "record", "layer": "eye", "every": "sample"}}
    return project.write({"simulation": {"batch": 2}, "layers": {"eye": layer}, "probes": probes})


def with_field(kind, offset, value):
    content = bytearray(FILES[kind])
    struct.pack_into("<i", content, offset, value)
    return bytes(content)


def refusal_to_convert(folder, content):
    (folder / "x.pvp").write_bytes(content)
    result = call("convert", "x.pvp", "x.npy", cwd=folder)
    assert result.returncode == 2, result.stdout + result.stderr
    assert [path.name for path in folder.iterdir()] == ["x.pvp"]
    assert "'x.pvp'" in result.stderr
    return result.stderr


@pytest.mark.parametrize("kind", [DENSE, SPARSE_VALUES, SPARSE_BINARY])
def test_an_input_shows_the_frames(project, kind):
    showing(project, encode_activity(range(5), VALUES, kind), scale=2).run()
    np.testing.assert_array_equal(project.array("seen"), 2 * (VALUES != 0 if kind == SPARSE_BINARY else VALUES))


def test_an_input_treats_them_like_an_array(project):
    keys = {"shuffle": True, "samples": [1, 5], "normalise": "standard"}
    showing(project, FILES["sparse"], **keys).run()
    from_pvp = project.array("seen")
    np.save(project.folder / "x.npy", VALUES)
    showing(project, b"", source="x.npy", **keys).run()
    np.testing.assert_array_equal(from_pvp, project.array("seen"))


@pytest.mark.parametrize(("stored", "shape"), [((1, 1, 24), [24]), ((1, 12, 2), [12, 2]), ((3, 4, 2), [1, 3, 4, 2])])
def test_a_layer_with_other_axes(project, stored, shape):
    showing(project, encode_activity(range(5), VALUES.reshape(5, *stored)), shape).run()
    np.testing.assert_array_equal(project.array("seen"), VALUES.reshape(5, *shape))


def test_the_fields_that_writers_disagree_on_are_ignored(project):
    content = bytearray(FILES["dense"])
    content[28:32], content[40:68] = b"\xff" * 4, b"\xff" * 28
    showing(project, content).run()
    np.testing.assert_array_equal(project.array("seen"), VALUES)


def test_sparse_entries_may_come_in_any_order(project):
    header = encode_activity([0], VALUES[:1], SPARSE_VALUES)[:80]
    showing(project, header + struct.pack("<diIfIf", 0, 2, 23, 1.5, 4, -2)).run()
    np.testing.assert_array_equal(project.array("seen").ravel(), np.bincount([23, 4], [1.5, -2]))


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (FILES["dense"], {"shape": (4, 3, 2)}, "has shape [5, 3, 4, 2], expected [samples, 4, 3, 2]"),
        (FILES["dense"], {"sequence": True}, "each of its frames is a sample"),
        (FILES["dense"], {"scale": 3e38}, "too large for float32"),
        (FILES["dense"][:-1], {}, "is cut off"),
        (FILES["shared"], {}, "holds shared weights; expected activity"),
        (encode_activity([], VALUES[:0]), {}, "has no samples"),
        (with_field("sparse", 12, 1 << 28), {}, "has shape [5, 3, 268435456, 2]"),
    ],
    ids=["shape", "sequence", "scale", "cut off", "weights", "no frames", "huge"],
)
def test_a_source_that_does_not_fit(project, content, keys, message):
    assert message in showing(project, content, **keys).refusal()


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("length", [3, 79, 85, 110, -1])
def test_a_file_that_is_cut_off(tmp_path, kind, length):
    assert "is cut off" in refusal_to_convert(tmp_path, FILES[kind][:length])


DAMAGED = {
    "empty": (b"", "is empty"),
    "text": (b"0.5 0.25 0.125\n" * 10, "is not a .pvp file"),
    "npy": (b"\x93NUMPY" + bytes(122), "is a .npy array"),
    "big-endian": (np.frombuffer(FILES["dense"], "<i4").astype(">i4").tobytes(), "is big-endian"),
    "file type": (with_field("dense", 8, 7), "file type 7"),
    "header size": (with_field("dense", 8, 5), "expected 104 and 26 for shared weights"),
    "doubles": (with_field("dense", 32, 8), "items of 8 bytes"),
    "integers": (with_field("dense", 36, 2), "type 2; expected 4 and 3"),
    "no width": (with_field("dense", 12, 0), "[3, 0, 2]; expected numbers from 1"),
    "negative height": (with_field("sparse", 16, -3), "[-3, 4, 2]; expected numbers from 1"),
    "too many neurons": (with_field("sparse", 20, 2**31 - 1), "expected a product of at most"),
    "wider": (with_field("dense", 12, 1 << 20), "is cut off"),
    "narrower": (with_field("dense", 12, 3), "is longer than its header says"),
    "more frames": (with_field("sparse", 68, 2**31 - 1), "is cut off"),
    "fewer frames": (with_field("binary", 68, 4), "is longer than its header says"),
    "negative frames": (with_field("dense", 68, -1), "has -1 frames"),
    "a byte more": (FILES["dense"] + b"\n", "is longer than its header says"),
    "negative count": (with_field("sparse", 88, -1), "has -1 entries in frame 0"),
    "huge count": (with_field("binary", 88, 2**31 - 1), "has 2147483647 entries in frame 0"),
    "index": (with_field("sparse", 92, 24), "neuron index 24 in frame 0; expected an index below 24"),
    "binary index": (with_field("binary", 92, -1), "neuron index 4294967295"),
    "no arbors": (with_field("shared", 68, 0), "expected numbers from 1"),
    "no patches": (with_field("own", 100, 0), "has 0 patches"),
    "more patches": (with_field("own", 100, 2**31 - 1), "is cut off"),
    "smaller patches": (with_field("shared", 84, 2), "its header does not fit its size"),
    "second header": (with_field("shared", SECOND_FRAME + 80, 2), f"like the first at byte {SECOND_FRAME}"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_file_that_contradicts_itself(tmp_path, damage):
    content, message = DAMAGED[damage]
    assert message in refusal_to_convert(tmp_path, content)
