"""Drawn synapses, stochastic release, weight sets and folded batch normalisation."""

import numpy as np
import pytest
from conftest import PLAIN_PLAN, call


def two_layers(pre, post, connection, border="zero", hold=1, **simulation):
    return {
        "simulation": simulation,
        "layers": {
            "x": {"type": "input", "shape": pre, "source": "x.npy", "border": border, "hold": hold},
            "y": {"type": "linear", "shape": post},
        },
        "connections": {"xy": {"pre": "x", "post": "y", **connection}},
        "probes": {"y": {"type": "record", "layer": "y"}},
    }


def drawn_matrices(project, shape, steps=1, border="zero", seed=0, **keys):
    """[delay, pre, post], from one spike of each pre neuron."""
    neurons = int(np.prod(shape))
    x = np.concatenate([np.eye(neurons), np.zeros(((steps - 1) * neurons, neurons))]).reshape(-1, *shape)
    model = two_layers(shape, shape, {"type": "sparse", "weights": 1, **keys}, border, batch=neurons, seed=seed)
    project.write(model, x=x).run()
    return project.array("y").reshape(steps, neurons, neurons)


def assert_binomial(found, chance, trials):
    assert np.all(np.abs(found - chance) <= 5 * np.sqrt(chance * (1 - chance) / trials) + 1e-6)


def test_synapses_are_drawn_with_their_probability_on_any_device(on_each_device):
    [matrix] = drawn_matrices(on_each_device, [400], probability=0.1, self_connections=False)
    assert set(np.unique(matrix)) == {0, 1}
    assert not matrix.diagonal().any()
    assert_binomial(matrix.sum() / (400 * 399), 0.1, 400 * 399)
    for axis in (0, 1):
        assert matrix.sum(axis).var() == pytest.approx(399 * 0.1 * 0.9, rel=0.3)
    on_each_device.run("--device", "cpu")
    np.testing.assert_array_equal(on_each_device.array("y")[0], matrix)
    assert (drawn_matrices(on_each_device, [400], seed=1, probability=0.1)[0] * matrix).mean() < 0.02


@pytest.mark.parametrize("border", ["zero", "wrap"])
def test_the_probability_falls_with_distance(project, border):
    [matrix] = drawn_matrices(project, [14, 16, 4], border=border, probability=0.8, sigma=2)
    cells = np.indices([14, 16, 4]).reshape(3, -1)[:2]
    gaps = np.abs(cells[:, :, None] - cells[:, None, :])
    if border == "wrap":
        gaps = np.minimum(gaps, np.array([14, 16])[:, None, None] - gaps)
    squares = (gaps**2).sum(0)
    for square in [0, 1, 2, 4, 9, 13, 25]:
        assert_binomial(matrix[squares == square].mean(), 0.8 * np.exp(-square / 8), (squares == square).sum())


def test_each_synapse_draws_one_delay(on_each_device):
    matrices = drawn_matrices(on_each_device, [100], steps=8, probability=1, delay=1, delay_range=[2, 5])
    assert (matrices.sum(0) == 1).all()
    assert_binomial(matrices.mean((1, 2)), np.array([0, 0, 0, 1, 1, 1, 1, 0]) / 4, 100 * 100)


def test_many_delays_arrive_on_their_steps(project, route):
    random = np.random.default_rng(0)
    rows = np.stack([random.integers(end, size=40_000) for end in (9_000, 7, 5, 300)], 1)
    x = (random.random((350, 9_000)) < np.linspace(0, 1, 350)[:, None] ** 8).astype(np.uint8)
    model = two_layers([9_000], [7], {"type": "sparse", "synapses": "rows.npy"})
    model["connections"]["other"] = {"type": "dense", "pre": "y", "post": "y", "weights": 0}
    project.write(model, x=x, rows=rows).run(*route)
    expected = np.zeros((650, 7))
    for pre, post, weight, delay in rows:
        expected[delay : delay + 350, post] += weight * x[:, pre]
    np.testing.assert_array_equal(project.array("y")[:, 0], expected[:350])


def test_a_list_of_pairs_takes_its_weights_in_the_order_of_the_file(on_each_device):
    model = two_layers([3], [2], {"type": "sparse", "synapses": "pairs.npy", "weights": "w.npy"})
    pairs = np.array([[2, 1], [0, 0], [2, 0], [0, 1], [2, 1]])
    on_each_device.write(model, x=[[1, 5, -100]], pairs=pairs, w=[1, 2, 4, 8, 16]).run()
    assert on_each_device.array("y").ravel().tolist() == [2 - 400, 8 - 1700]


# Each post neuron has 60 synapses.
RELEASING = {
    "dense": {},
    "sparse": {"probability": 1},
    "conv": {"kernel": 3},
    "local": {"kernel": 3},
    "conv_transpose": {"kernel": 3},
}


@pytest.mark.parametrize("kind", RELEASING)
@pytest.mark.parametrize(("release", "size"), [(0.3, 0.6), ("rate", 1)])
def test_each_synapse_releases_on_its_own(on_each_device, kind, release, size):
    keys = {"type": kind, "weights": 1, "release": release, **RELEASING[kind]}
    model = two_layers([3, 20], [3, 5], keys, "wrap", hold=400, dt=0.5, batch=2)
    on_each_device.write(model, x=np.full((2, 3, 20), 0.6)).run()
    y = on_each_device.array("y")
    counts = y.reshape(400, -1) / size
    np.testing.assert_allclose(counts, counts.round(), atol=1e-4)
    assert_binomial(counts.mean() / 60, 0.3, counts.size * 60)
    assert counts.var(0).mean() == pytest.approx(60 * 0.3 * 0.7, rel=0.08)
    assert np.abs(np.corrcoef(counts.T) - np.eye(30)).max() < 0.25
    on_each_device.run("--device", "cpu", "--set", "simulation.batch=1", *PLAIN_PLAN)
    np.testing.assert_allclose(on_each_device.array("y").reshape(2, 400, 3, 5).swapaxes(0, 1), y, rtol=1e-6)


def test_weight_sets_come_from_a_leading_axis_or_an_initialiser(project):
    model = two_layers([1], [2], {"type": "dense", "delay": [2, 0], "weights": "w.npy", "bias": 0.5})
    project.write(model, x=[[1], [0], [0]], w=[[[1], [2]], [[3], [4]]]).run()
    assert project.array("y")[:, 0].tolist() == [[3.5, 4.5], [0.5, 0.5], [1.5, 2.5]]
    project.run("--set", "connections.xy.weights={type: normal}")
    assert len(np.unique(project.array("y")[[0, 2]])) == 4


@pytest.mark.parametrize(
    ("kind", "weights"),
    [("conv", [4, 2, 3]), ("local", [4, 5, 2, 3]), ("conv_transpose", [2, 4, 3]), ("dense", [20, 10])],
)
def test_batch_norm_folds_into_the_weights_before_it(on_each_device, kind, weights):
    random = np.random.default_rng(0)
    arrays = {name: random.uniform(0.5, 2, 4) for name in ["scale", "shift", "mean", "variance"]}
    keys = {"type": kind, "weights": "w.npy", "bias": {"type": "normal"}, "delay": 1}
    model = two_layers([5, 2], [5, 4], keys | ({} if kind == "dense" else {"kernel": 3}), border=0.5)
    model["layers"]["z"] = {"type": "linear", "shape": [5, 4]}
    model["connections"]["norm"] = {"type": "batch_norm", "pre": "y", "post": "z"} | {k: f"{k}.npy" for k in arrays}
    model["probes"]["z"] = {"type": "record", "layer": "z"}
    on_each_device.write(model, x=random.normal(size=(4, 5, 2)), w=random.normal(size=weights), **arrays).run()
    assert "xy+norm" not in call("check", on_each_device.model).stdout
    normal = (on_each_device.array("y") - arrays["mean"]) / np.sqrt(arrays["variance"] + 1e-5)

    on_each_device.run("--set", "probes.y=null")
    assert [c["name"] for c in on_each_device.report()["connections"]] == ["xy+norm"]
    np.testing.assert_allclose(on_each_device.array("z"), normal * arrays["scale"] + arrays["shift"], atol=1e-5)
