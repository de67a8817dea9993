"""Files as people save them give the same result as clean ones."""

import numpy as np
import pytest
from conftest import Project

CLEAN = """\
simulation: {batch: 2, dt: 0.001}
layers:
  x: {type: input, shape: [3], source: x.npy, hold: 10}
  a: {type: lif, shape: [3], tau: 0.004, threshold: 0.5}
  b: {type: lif, shape: [3], tau: 0.004, threshold: 0.1}
connections:
  xa: {type: identity, pre: x, post: a}
  ab: {type: identity, pre: a, post: b}
probes:
  v: {type: record, layer: b, variable: v}
"""
ANCHORED = CLEAN.replace("layers:", "layer: &cell {type: lif, shape: [3], tau: 0.004, threshold: 0.5}\nlayers:")
SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": f"# A comment\n{CLEAN}".replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": CLEAN.strip().encode(),
    "document markers": f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
    "comments in latin-1": f"# Größe in µm\n{CLEAN}".encode("latin-1"),
    "numbers": CLEAN.replace("0.001", "1e-3")
    .replace("10", "010")
    .replace("0.5", "+.5")
    .replace(": 2", ': "2"')
    .encode(),
    "merge": ANCHORED.replace("b: {type: lif, shape: [3], tau: 0.004,", "b: {<<: *cell,").encode(),
    "templates": CLEAN.replace("layers:", "common: {fast: &fast 0.004}\nlayers:")
    .replace("tau: 0.004", "tau: *fast")
    .encode(),
    "alias": ANCHORED.replace("a: {type: lif, shape: [3], tau: 0.004, threshold: 0.5}", "a: *cell").encode(),
}
X = np.linspace(0, 2, 12).reshape(4, 3)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_yaml_spellings(project, spelling):
    project.write(CLEAN, x=X).run()
    clean = project.array("v"), (project.output / "resolved.yaml").read_text()
    assert clean[0].shape == (20, 2, 3)
    project.model.write_bytes(SPELLINGS[spelling])
    project.run()
    np.testing.assert_array_equal(project.array("v"), clean[0])
    assert (project.output / "resolved.yaml").read_text() == clean[1]


def test_non_ascii_paths_and_names(tmp_path):
    project = Project(tmp_path / "Müller's 実験 #1: a")
    project.folder.mkdir()
    project.write(
        CLEAN.replace("x.npy", "données 画像.npy").replace("  v:", "  電位 µ.1:"), **{"données 画像": X}
    ).run()
    first = project.array("電位 µ.1")
    assert project.report()["probes"][0]["name"] == "電位 µ.1"
    project.write((project.output / "resolved.yaml").read_text(encoding="utf-8")).run()
    np.testing.assert_array_equal(project.array("電位 µ.1"), first)


def shown(project, shape, *extra):
    layers = {"x": {"type": "input", "shape": shape, "source": "x.npy"}}
    probes = {"seen": {"type": "record", "layer": "x", "every": "sample"}}
    project.write({"simulation": {"batch": 3}, "layers": layers, "probes": probes}).run(*extra)
    return project.array("seen")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"])
def test_npy_types_and_orders(project, kind, byte_order, order):
    dtype, random = np.dtype(byte_order + kind), np.random.default_rng(0)
    if dtype.kind in "iu":
        values = np.frombuffer(random.bytes(120 * dtype.itemsize), dtype)
    else:
        values = (random.normal(size=120) * 10.0 ** random.integers(-7, 4, 120) * random.integers(2, size=120)).astype(
            dtype
        )
    values = values.reshape(5, 2, 3, 4).copy(order)
    np.save(project.folder / "x.npy", values)
    np.testing.assert_array_equal(shown(project, [2, 3, 4]), values.astype(np.float64).astype(np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_and_a_missing_trailing_axis(project, version):
    values = np.arange(24.0).reshape(4, 2, 3)
    with open(project.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, values, version)
    np.testing.assert_array_equal(shown(project, [2, 3, 1]), values[..., None])


@pytest.mark.parametrize("shape", [(5000, 40, 25, 9), (9, 700, 500, 3)])
def test_fortran_order_beyond_one_gathering(project, shape):
    values = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.save(project.folder / "x.npy", np.asfortranarray(values))
    corner = shown(project, list(shape[1:]), "--set", "probes.seen.region={y: [37, 40], x: [1, 5]}")
    np.testing.assert_array_equal(corner, values[:, 37:40, 1:5])


def test_weights_in_fortran_order_and_another_type(project):
    weights = np.arange(6 * 3).reshape(6, 3)
    model = {
        "layers": {"x": {"type": "input", "shape": [3], "source": "x.npy"}, "y": {"type": "linear", "shape": [6]}},
        "connections": {"w": {"type": "dense", "pre": "x", "post": "y", "weights": "w.npy"}},
        "probes": {"y": {"type": "record", "layer": "y", "every": "sample"}},
    }
    project.write(model, x=np.eye(3), w=np.asfortranarray(weights.astype(">i2"))).run()
    np.testing.assert_array_equal(project.array("y"), weights.T)
