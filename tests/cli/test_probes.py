"""The probes that reduce on the device, against NumPy on a full recording."""

import csv

import numpy as np
import pytest

MODEL = """
simulation: {batch: 3, dt: 0.1}
layers:
  image: {type: input, shape: [20, 23, 5], source: images.npy, hold: 12, shuffle: true}
  cells: {type: lif, shape: [20, 23, 5], tau: 0.3, restart_on: image}
  echo: {type: lif, shape: [20, 23, 5], tau: 0.1, threshold: 0.5}
connections:
  drive: {type: identity, pre: image, post: cells}
  on: {type: conv, pre: cells, post: echo, kernel: 3, weights: 0.125}
  loop: {type: identity, pre: echo, post: echo, channel: inhibitory, scale: 4}
probes:
  image: {type: record, layer: image, every: sample}
  cells: {type: record, layer: cells}
  echo: {type: record, layer: echo}
  v: {type: record, layer: cells, variable: v}
  stats: {type: stats, layer: cells, variable: v, every: 5}
  part: {type: stats, layer: cells, variable: v, region: &part {y: [2, 9], features: [1, 4]}, format: npy}
  silent: {type: stats, layer: cells, variable: inhibitory, format: npy}
  norms: {type: norms, layer: image, every: sample}
  energy: {type: energy, layers: [cells, echo], every: 2}
  rate: {type: rates, layer: cells, every: 8}
  loop rate: {type: rates, layer: echo, every: 1, format: npy}
  counts: {type: rates, layer: cells, per: neuron, every: sample, region: *part}
  spikes: {type: spikes, layer: cells, region: *part}
  list: {type: spikes, layer: echo, format: npy}
"""


def table(project, name):
    with (project.output / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


def figures(values):
    flat = values.reshape(*values.shape[:2], -1).astype(float)
    return np.stack([flat.mean(2), flat.std(2), flat.min(2), flat.max(2)], axis=2)


@pytest.mark.parametrize("options", [[], ["--no-time-blocking"]])
def test_probes_agree_with_a_full_recording(on_each_device, options):
    random = np.random.default_rng(0)
    images = (random.normal(0.5, 1, (5, 20, 23, 5)) * (random.random((5, 20, 23, 5)) < 0.7)).astype(np.float32)
    project = on_each_device.write(MODEL, images=images)
    project.run(*options)
    cells, echo, v = (project.array(name) for name in ("cells", "echo", "v"))
    part = np.s_[:, :, 2:9, :, 1:4]

    stats = table(project, "stats")
    assert list(stats) == ["step", "time", "batch", "mean", "std", "min", "max"]
    assert list(stats["step"]) == list(np.repeat([5, 10, 15, 20], 3))
    assert list(stats["time"]) == list(np.repeat([0.5, 1, 1.5, 2], 3))
    assert list(stats["batch"]) == [0, 1, 2] * 4
    np.testing.assert_allclose(np.transpose(list(stats.values())[3:]), figures(v[4::5]).reshape(-1, 4), rtol=2e-7)
    np.testing.assert_allclose(project.array("part"), figures(v[part]), rtol=2e-7)
    np.testing.assert_array_equal(project.array("silent"), np.zeros((24, 3, 4)))

    norms = table(project, "norms")
    assert sorted(norms["sample"]) == list(range(5))
    shown = images[norms["sample"].astype(int)]
    np.testing.assert_array_equal(project.array("image"), shown)
    for order in range(3):
        np.testing.assert_allclose(
            norms[f"l{order}"], np.linalg.norm(shown.reshape(5, -1).astype(float), order, 1), rtol=2e-7
        )

    energy, halves = table(project, "energy"), [spikes[1::2].sum((2, 3, 4)).ravel() / 2 for spikes in (cells, echo)]
    np.testing.assert_array_equal([energy["of_cells"], energy["of_echo"], energy["total"]], [*halves, sum(halves)])

    np.testing.assert_allclose(
        table(project, "rate")["rate"], cells.reshape(3, 8, 3, -1).mean((1, 3)).ravel() / 0.1, rtol=1e-6
    )
    np.testing.assert_allclose(project.array("loop rate")[..., 0], echo.mean((2, 3, 4)) / 0.1, rtol=1e-6)
    counts = cells[part].reshape(2, 12, 3, 7, 23, 3).sum(1).reshape(6, 7, 23, 3)[:5]
    np.testing.assert_allclose(project.array("counts"), counts / 1.2, rtol=1e-6)

    watched = np.zeros_like(cells)
    watched[part] = cells[part]
    spikes = table(project, "spikes")
    assert min(watched.sum(), echo.sum()) > 100
    listed = np.transpose([spikes["step"] - 1, spikes["batch"], spikes["neuron"]])
    np.testing.assert_array_equal(listed, np.argwhere(watched.reshape(24, 3, -1)))
    assert project.array("list").dtype == np.int64
    np.testing.assert_array_equal(project.array("list") - [1, 0, 0], np.argwhere(echo.reshape(24, 3, -1)))


def test_a_name_stays_one_text_in_a_table(project):
    name = '=SUM(1,2);"x"'
    layers = {name: {"type": "poisson", "shape": [4], "rate": 1}}
    project.write(
        {"simulation": {"steps": 1}, "layers": layers, "probes": {"e": {"type": "energy", "layers": [name]}}}
    ).run()
    assert table(project, "e")[f"of_{name}"] == 2


def test_a_layer_that_something_watches_is_not_folded_away(project):
    model = """
simulation: {steps: 2}
layers:
  noise: {type: poisson, shape: [1], rate: 1}
  folded: {type: linear, shape: [1]}
  kept: {type: linear, shape: [1]}
  out: {type: linear, shape: [1]}
connections:
  a: {type: dense, pre: noise, post: folded, weights: 5}
  b: {type: batch_norm, pre: folded, post: kept, scale: 0.5, epsilon: 1.0e-20}
  c: {type: dense, pre: kept, post: out, weights: 1, learn: {type: hebbian, rate: 1}}
probes:
  energy: {type: energy, layers: [kept]}
  w: {type: weights, connection: c}
"""
    assert "a+b" in project.write(model).run().stdout
    assert list(table(project, "energy")["total"]) == [3.125, 3.125]
    assert project.array("w")[0] == 1 + 2.5**2
