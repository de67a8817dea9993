"""The rules that draw a sparse connection, tables of populations, and reading the synapses back."""

import math

import numpy as np
import pytest
from conftest import call


def model_of(pre, post, seed=0, **keys):
    return {
        "simulation": {"steps": 1, "seed": seed},
        "layers": {"a": {"type": "poisson", "shape": pre, "rate": 0.1}, "b": {"type": "lif", "shape": post, "tau": 2}},
        "connections": {"ab": {"type": "sparse", "pre": "a", "post": "b", "weights": 1, **keys}},
        "probes": {"rows": {"type": "synapses", "connection": "ab"}},
    }


def rows_of(project, pre, post, **keys):
    project.write(model_of([pre], [post], **keys)).run()
    return project.array("rows")


def counts_of(rows, pre, post):
    counts = np.zeros((pre, post), int)
    np.add.at(counts, (rows[:, 0].astype(int), rows[:, 1].astype(int)), 1)
    return counts


def assert_like_independent(degrees, mean, variance):
    assert degrees.mean() == pytest.approx(mean)
    assert degrees.var() == pytest.approx(variance, rel=5 * math.sqrt(2 / degrees.size))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(("key", "axis"), [("indegree", 0), ("outdegree", 1)])
def test_a_degree_is_exact_and_its_partners_are_even(project, key, axis, repeats):
    counts = counts_of(rows_of(project, 700, 700, **{key: 210}, repeats=repeats, self_connections=False), 700, 700)
    assert (counts.sum(axis) == 210).all()
    assert not counts.diagonal().any()
    assert (counts.max() > 1) == repeats
    assert_like_independent(counts.sum(1 - axis), 210, 210 * (1 if repeats else 1 - 210 / 699))
    # Two neurons share as many partners as chance has it.
    own = counts.T if axis == 0 else counts
    shared = (own[::2] * own[1::2]).sum(1)
    assert shared.mean() == pytest.approx(63, abs=2.5)
    assert shared.var() == pytest.approx(63 if repeats else 63 * 0.49, rel=0.25)


@pytest.mark.parametrize("candidates", [2, 3, 5, 7])
def test_each_choice_among_few_partners_is_as_likely(project, candidates):
    rows = rows_of(project, candidates, 20_000, indegree=2)
    pairs = np.bincount((rows[::2, 0] * candidates + rows[1::2, 0]).astype(int), minlength=candidates**2)
    pairs = pairs.reshape(candidates, candidates)[~np.eye(candidates, dtype=bool)]
    assert pairs.sum() == 20_000
    assert np.abs(pairs - pairs.mean()).max() < 4.5 * math.sqrt(pairs.mean())


@pytest.mark.parametrize("repeats", [False, True])
def test_a_total_is_exact_and_falls_on_all_pairs_alike(project, repeats):
    counts = counts_of(rows_of(project, 600, 1001, total=240_240, repeats=repeats), 600, 1001)
    assert counts.sum() == 240_240
    assert (counts.max() > 1) == repeats
    for degrees in (counts.sum(0), counts.sum(1)):
        mean = 240_240 / degrees.size
        assert_like_independent(degrees, mean, mean * (1 if repeats else 0.6))
    assert abs(counts[:, :500].sum() - 120_000) < 5 * 245


def test_a_total_can_take_every_pair(project):
    assert (counts_of(rows_of(project, 37, 37, total=37 * 36, self_connections=False), 37, 37) == 1 - np.eye(37)).all()


def test_a_probability_with_repeats_joins_that_share_of_the_pairs(project):
    counts = counts_of(rows_of(project, 500, 400, probability=0.37, repeats=True), 500, 400)
    assert counts.sum() == round(math.log(1 - 0.37) / math.log(1 - 1 / 200_000))
    assert (counts > 0).mean() == pytest.approx(0.37, abs=0.003)


def normal_below(z):
    return np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in np.atleast_1d(z)])


@pytest.mark.parametrize("redraw", [False, True])
def test_delays_and_weights_follow_their_distributions(project, redraw):
    times = {"type": "normal", "mean": 3, "std": 2, "min": 1.5, "redraw": redraw}
    model = model_of([500], [400], indegree=500, delay_times=times, weights=times)
    model["simulation"]["dt"] = 0.5
    project.write(model).run()
    weights, delays = project.array("rows")[:, 2:].T
    cut = normal_below(-0.75)[0] if redraw else 0
    edges = np.arange(3.5, 20) * 0.5
    expected = (normal_below((edges - 3) / 2) - cut) / (1 - cut)
    assert delays.min() == 3
    assert weights.min() >= 1.5
    np.testing.assert_allclose([(delays * 0.5 < edge).mean() for edge in edges], expected, atol=0.005)
    np.testing.assert_allclose([(weights < edge).mean() for edge in edges], expected, atol=0.005)
    assert abs(np.corrcoef(weights, delays)[0, 1]) < 0.012


def test_the_synapses_that_are_read_back_give_the_same_run(on_each_device):
    delays = {"type": "lognormal", "mu": 1, "sigma": 0.4}
    model = model_of([9, 20], [70], total=3000, delays=delays, delay=2, weights={"type": "normal", "mean": 0.3})
    model["simulation"]["steps"] = 60
    model["probes"]["v"] = {"type": "record", "layer": "b", "variable": "v"}
    on_each_device.write(model).run()
    rows, expected = on_each_device.array("rows"), on_each_device.array("v")
    model["connections"]["ab"] = {"type": "sparse", "pre": "a", "post": "b", "delay": 2, "synapses": "rows.npy"}
    on_each_device.write(model, rows=rows).run()
    assert expected.std() > 0.1
    np.testing.assert_array_equal(on_each_device.array("v"), expected)
    np.testing.assert_array_equal(on_each_device.array("rows"), rows)


def test_a_longer_run_replaces_the_synapses_of_the_earlier_end(project):
    model = model_of([300], [300], indegree=200, learn={"type": "hebbian", "rate": 0.01}) | {"checkpoint": {}}
    project.write(model).run("--steps", 9)
    expected = project.array("rows")
    project.run("--steps", 4)
    assert (project.array("rows") != expected).any()
    project.run("--steps", 9, "--resume")
    np.testing.assert_array_equal(project.array("rows"), expected)
    np.testing.assert_array_equal(project.array("ab.weights"), expected[:, 2])


def test_the_seeds_of_the_first_release_keep_their_wiring(project):
    """The sums are those that it gave."""
    found = []
    for keys in ({"probability": 0.3}, {"probability": 0.6, "sigma": 1.5, "self_connections": False}):
        keys |= {"weights": {"type": "normal"}, "delay_range": [1, 6]}
        project.write(model_of([6, 7, 3], [6, 7, 3], seed=5, **keys)).run()
        pre, post, weight, delay = project.array("rows").T
        found.append([round(float(np.sum(weight * each)), 2) for each in (pre + 1, post + 1, delay)])
    assert found == [[2064.76, 5732.72, 236.76], [3027.11, 1617.3, 103.88]]


TABLE = """
simulation: {steps: 40}
layers:
  a: {type: poisson, shape: [50], rate: 0.2}
  b: {type: lif, shape: [30], tau: 2}
  c: {type: lif, shape: [20], tau: 2}
connections:
"""


def test_a_table_is_the_connections_that_it_stands_for(project):
    table = """
  t:
    type: sparse
    pre: [a, b, c]
    post: [b, c]
    indegree: {by_pair: [[9, 0, 4], [7, 3, 0]]}
    weights: {type: normal, mean: {by_pre: [0.8, 0.5, -1]}, std: {by_post: [0.1, {by_pre: [0.2, 0.3, 0.4]}]}}
    delay_range: [0, {by_post: [2, 5]}]
probes: {v: {type: record, layer: [b, c], variable: v}}
"""
    lines = [
        ("a", "b", 9, 0.8, 0.1, 2),
        ("c", "b", 4, -1, 0.1, 2),
        ("a", "c", 7, 0.8, 0.2, 5),
        ("b", "c", 3, 0.5, 0.3, 5),
    ]
    plain = "".join(
        f"  t_{pre}_to_{post}: {{type: sparse, pre: {pre}, post: {post}, indegree: {degree},"
        f" weights: {{type: normal, mean: {mean}, std: {std}}}, delay_range: [0, {most}]}}\n"
        for pre, post, degree, mean, std, most in lines
    )
    plain += "probes: {v_b: {type: record, layer: b, variable: v}, v_c: {type: record, layer: c, variable: v}}"
    results = []
    for text in (table, plain):
        project.write(TABLE + text).run()
        results.append((project.array("v_b"), project.array("v_c"), (project.output / "resolved.yaml").read_text()))
    np.testing.assert_equal(*results)
    assert results[0][1].std() > 0.1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("pre: a, post: b, indegree: 51", "found 51, and there are only 50 partners; with repeats: true"),
        ("pre: a, post: b, total: 1501", "found 1501, and there are only 1500 pairs"),
        ("pre: a, post: b, total: 5, probability: 0.1", "give this key or probability, not both"),
        ("pre: a, post: b, probability: 1, repeats: true", "expected 0 to below 1"),
        ("pre: a, post: b, indegree: 1, sigma: 2", "it is for a probability without repeats"),
        ("pre: a, post: b, indegree: 1e10, repeats: true", "it gives 3e+11 synapses, expected at most 2^34"),
        ("pre: a, post: b, indegree: 1, delays: {type: lognormal, sigma: 3}", "more than 65535 steps"),
        ("pre: a, post: b, indegree: 1, delays: 3", "expected an initialiser"),
        ("pre: a, post: b, indegree: 1, delays: {type: normal, min: 4, redraw: true}", "fewer than 1% of the draws"),
        ("pre: [a, b], post: b, indegree: {by_pre: [1]}", "found a list of 1, expected a value for each of the 2 pre"),
        ("pre: [a, b], post: [b], indegree: {by_pair: [1, 2]}", "expected a row for each of the 1 post layers"),
        ("pre: [a, a], post: b, indegree: 1", "it stands for 't_a_to_b', and there is another connection"),
        ("pre: [], post: b, indegree: 1", "expected a layer's name, or a list of names"),
        ("pre: [a, d], post: b, indegree: 1", "there is no layer 'd'"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(project, keys, message):
    assert message in project.write(TABLE + f"  t: {{type: sparse, weights: 1, {keys}}}").refusal()


def test_a_vast_table_is_refused_at_once(project):
    names = str([f"n{i}" for i in range(5000)])
    project.write(TABLE + f"  t: {{type: sparse, weights: 1, pre: {names}, post: {names}, probability: 0}}")
    assert "pass the limit of 1000000 values" in call("check", project.model, timeout=60).stderr


def pairs_of_two_populations(**keys):
    cells = {"type": "lif", "shape": [4], "tau": 2}
    table = {"type": "sparse", "pre": ["a", "b"], "post": "b", "probability": 1, "weights": 1, **keys}
    return {
        "simulation": {"steps": 2},
        "layers": {"a": cells, "b": cells},
        "connections": {"t": table},
        "probes": {pre: {"type": "synapses", "connection": f"t_{pre}_to_b"} for pre in "ab"},
    }


def test_a_table_keeps_neurons_from_themselves_only_within_a_population(project):
    project.write(pairs_of_two_populations(self_connections=False)).run()
    assert (len(project.array("a")), len(project.array("b"))) == (16, 12)


def test_one_connection_of_a_table_can_be_changed(project):
    model = pairs_of_two_populations(short_term={"by_pre": [{"use": 0.5}, "none"]})
    project.write(model).run("--set", "connections.t_a_to_b.weights=3")
    assert (set(project.array("a")[:, 2]), set(project.array("b")[:, 2])) == ({3}, {1})
    assert "'t_b_to_a'" in project.refusal("--set", "connections.t_b_to_a.weights=3")


def test_a_connection_without_synapses_can_be_watched(on_each_device):
    model = model_of([3], [3], probability=0, learn={"type": "hebbian", "rate": 1})
    model["probes"]["w"] = {"type": "weights", "connection": "ab"}
    on_each_device.write(model).run()
    assert on_each_device.array("w").size == on_each_device.array("rows").size == 0
