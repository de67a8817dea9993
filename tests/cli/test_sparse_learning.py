"""Plastic synapses on a sparse connection."""

import json

import numpy as np
import pytest
from conftest import ROOT, call
from outputs import assert_equal, outputs_of

PRE, POST, STEPS = 40, 35, 60
STDP = {"type": "stdp", "potentiation": 0.02, "depression": 0.03, "tau_pre": 5, "tau_post": 7}
RULES = {
    "stdp": {"learn": STDP | {"min": 0.1, "max": 0.6}},
    "soft": {"learn": STDP | {"max": 1, "bounds": "soft"}},
    "rare": {"learn": STDP | {"every": 7}},
    "hebbian": {"learn": {"type": "hebbian", "rate": 0.01, "max": 0.9}},
    "sampled": {"learn": {"type": "hebbian", "rate": 0.01, "every": 4, "decay": 0.05, "momentum": 0.5}},
    "averaged": {"learn": {"type": "hebbian", "rate": 0.1, "every": 5, "accumulate": True, "average": True}},
    "reward": {"learn": STDP | {"type": "reward_stdp", "reward": "reward", "tau_eligibility": 9}},
}
NORMALISED = {
    "by post": {"learn": STDP, "normalise": {"type": "sum", "to": 12}},
    "by pre": {"learn": STDP | {"every": 3}, "normalise": [{"type": "non_negative"}, {"type": "l2", "per": "pre"}]},
}


def forced(connection, batch=1, restarts=False):
    """The post layer repeats the spikes of a teacher, so that rounding changes no spike."""
    restart = {"restart_on": "x"} if restarts else {}
    source = {"type": "input", "sequence": True}
    return {
        "simulation": {"batch": batch},
        "neurons": {
            "taught": {
                "channels": ["excitatory", "teacher"],
                "states": {"sum": 0},
                "update": "sum = excitatory",
                "spike": "teacher > 0",
            }
        },
        "layers": {
            "x": source | {"shape": [PRE], "source": "x.npy"},
            "teacher": source | {"shape": [POST], "source": "teacher.npy"},
            "reward": source | {"shape": [1], "source": "reward.npy"},
            "y": {"type": "taught", "shape": [POST], **restart},
        },
        "connections": {
            "xy": {"pre": "x", "post": "y", **connection},
            "teach": {"type": "identity", "pre": "teacher", "post": "y", "channel": "teacher"},
        },
        "probes": {"sum": {"type": "record", "layer": "y", "variable": "sum"}},
    }


def arrays_of(samples, delays):
    random = np.random.default_rng(samples)
    post, pre = np.indices((POST, PRE)).reshape(2, -1)
    rows = np.stack([pre, post, random.random(len(pre)), random.choice(delays, len(pre))], 1)
    return {
        "x": (random.random((samples, STEPS, PRE)) < 0.15).astype(np.uint8),
        "teacher": (random.random((samples, STEPS, POST)) < 0.1).astype(np.uint8),
        "reward": random.normal(size=(samples, STEPS, 1)),
        "rows": random.permutation(rows),
    }


LISTED = {"type": "sparse", "synapses": "rows.npy"}


@pytest.mark.parametrize("name", [*RULES, *NORMALISED])
def test_a_rule_means_what_it_means_on_a_dense_connection(on_each_device, name):
    """Each delay is a weight set of the dense one. Five samples leave the last batch short."""
    delays = [0, 1, 4] if name in RULES else [2]
    arrays, keys = arrays_of(5, delays), (RULES | NORMALISED)[name]
    on_each_device.write(forced(LISTED | keys, 2, True), **arrays).run()
    found = on_each_device.array("xy.weights")
    pre, post, _, delay = arrays["rows"].astype(int).T
    dense = np.zeros((POST, PRE))
    dense[post, pre] = arrays["rows"][:, 2]
    for each in delays:
        connection = {"type": "dense", "weights": "dense.npy", "delay": each}
        on_each_device.write(forced(connection | keys, 2, True), dense=dense).run("--device", "cpu")
        expected = on_each_device.array("xy.weights")[post, pre]
        assert np.abs(expected - arrays["rows"][:, 2]).mean() > 0.01
        np.testing.assert_allclose(found[delay == each], expected[delay == each], atol=2e-6, rtol=2e-5)


STATEMENTS = {
    "type": "statements",
    "parameters": {"tau": 6, "gain": 0.02, "loss": "-1.5 * gain"},
    "states": {"before": 0, "after": 0, "x": 0.5},
    "equations": ["dbefore/dt = -before / tau", "tau * dafter/dt = -after", "dx/dt = (1 - x) / 20"],
    "on_pre": "deliver = w * x; x /= 2; before += gain; w = clip(w + after, 0, 1)",
    "on_post": "after += loss; w = clip(w + before, 0, 1)",
}


def follow_statements(arrays, batch):
    """Every state decays on every step."""
    pre, post, _, delay = arrays["rows"].astype(int).T
    w, sums = arrays["rows"][:, 2].copy(), []
    for first in range(0, len(arrays["x"]), batch):
        before, after, x = np.zeros((3, batch, len(w))) + np.array([0, 0, 0.5])[:, None, None]
        for step in range(STEPS):
            before, after, x = before * np.exp(-1 / 6), after * np.exp(-1 / 6), 1 - (1 - x) * np.exp(-1 / 20)
            sums.append([])
            for e in range(batch):
                at = (arrays["x"][first + e, step - delay, pre] > 0) & (delay <= step)
                sums[-1].append(np.bincount(post, w * x[e] * at, POST))
                x[e, at] /= 2
                before[e, at] += 0.02
                w[at] = np.clip(w + after[e], 0, 1)[at]
            for e in range(batch):
                at = arrays["teacher"][first + e, step, post] > 0
                after[e, at] -= 0.03
                w[at] = np.clip(w + before[e], 0, 1)[at]
    return w, np.array(sums)


def test_statements_run_at_each_synapses_own_events(on_each_device):
    arrays = arrays_of(4, [0, 1, 7])
    on_each_device.write(forced(LISTED | {"learn": STATEMENTS}, 2, True), **arrays).run()
    weights, sums = follow_statements(arrays, 2)
    np.testing.assert_allclose(on_each_device.array("xy.weights"), weights, atol=3e-6)
    np.testing.assert_allclose(on_each_device.array("sum"), sums, atol=2e-5)


def test_each_synapse_draws_its_own_random_numbers(on_each_device):
    rule = {"type": "statements", "on_pre": "w = rand()"}
    on_each_device.write(forced(LISTED | {"learn": rule}), **arrays_of(1, [0])).run()
    weights = on_each_device.array("xy.weights")
    assert len(np.unique(weights)) == PRE * POST
    assert weights.mean() == pytest.approx(0.5, abs=0.04)
    on_each_device.run("--device", "cpu")
    np.testing.assert_array_equal(on_each_device.array("xy.weights"), weights)


SHORT_TERM = {"short_term": {"use": 0.3, "tau_depression": 30, "tau_facilitation": 8}}


@pytest.mark.parametrize("keys", [RULES["stdp"] | SHORT_TERM, RULES["rare"], RULES["reward"], {"learn": STATEMENTS}])
def test_plastic_synapses_resume_bit_for_bit(on_each_device, keys):
    on_each_device.write(forced(LISTED | keys, 2) | {"checkpoint": {}}, **arrays_of(2, [0, 2, 9])).run()
    expected = outputs_of(on_each_device)
    on_each_device.run("--steps", 23)
    on_each_device.run("--resume")
    assert_equal(outputs_of(on_each_device), expected)


def test_ranks_that_share_the_batch_add_up_their_changes(project):
    project.write(forced(LISTED | RULES["stdp"], 2), **arrays_of(2, [0, 3])).run()
    expected = project.array("xy.weights")
    for split in ("batch=2", "x=2"):
        project.write(forced(LISTED | RULES["stdp"], 2)).run(
            "--split", split, "--set", "layers.wide={type: poisson, shape: [2, 1]}"
        )
        np.testing.assert_allclose(project.array("xy.weights"), expected, atol=1e-6)
    project.write(forced(LISTED | {"learn": STATEMENTS}, 2))
    assert "ranks cannot share out the batch" in project.refusal("--split", "batch=2")


@pytest.mark.parametrize("written", ["short_term", "statements"])
def test_a_depressing_synapse_gives_the_result_of_brian2(on_each_device, written):
    case = json.loads((ROOT / "tests/stored/brian2/tsodyks_markram.json").read_text())["cases"]["depressing"]
    # Brian2 took Euler steps, whose decay is the exact one of a slightly shorter time constant.
    fading, recovery = (-0.1 / np.log1p(-0.1 / case["parameters"][tau]) for tau in ("tauf", "taud"))
    keys = {"short_term": {"use": 0.5, "tau_facilitation": fading, "tau_depression": recovery}}
    if written == "statements":
        rule = {
            "type": "statements",
            "states": {"u": 0, "x": 1},
            "on_pre": "u += (1 - u) / 2; deliver = w * u * x; x -= u * x",
        }
        keys = {"learn": rule | {"equations": [f"du/dt = -u / {fading}", f"dx/dt = (1 - x) / {recovery}"]}}
    cell = {"states": {"v": -65, "I": 0}, "update": "I += G", "method": "euler", "spike": "v > -50", "reset": "v = -65"}
    cell |= {"equations": ["dv/dt = (-65 - v + I + 12) / 20 (unless refractory)", "dI/dt = -I / 3"], "refractory": 2}
    model = {
        "simulation": {"dt": 0.1},
        "neurons": {"cell": cell},
        "layers": {"x": {"type": "input", "shape": [1], "source": "x.npy"}, "y": {"type": "cell", "shape": [1]}},
        "connections": {
            "xy": {"type": "sparse", "pre": "x", "post": "y", "total": 1, "weights": 250, "delay": 1, **keys}
        },
        "probes": {
            "spikes": {"type": "spikes", "layer": "y", "format": "npy"},
            "v": {"type": "record", "layer": "y", "variable": "v", "every": 100},
        },
    }
    x = np.isin(np.arange(1, case["steps"] + 1), case["parameters"]["pre_steps"]).astype(np.uint8)[:, None]
    on_each_device.write(model, x=x).run()
    assert on_each_device.array("spikes")[:, 0].tolist() == case["spike_steps"]
    np.testing.assert_allclose(on_each_device.array("v").ravel(), case["after_every_100th_step"]["v"], atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"equations": "dx/dt = -x * x"}, "dx/dt must be linear in x"),
        ({"equations": "dx/dt = w - x"}, "use nothing else but parameters"),
        ({"equations": "dw/dt = -w"}, "w can change only at events"),
        ({"on_post": "deliver = 1"}, "only on_pre can set deliver"),
        ({"on_pre": "delivr = 1"}, "'delivr' is no state, and nothing uses it"),
        ({"on_pre": "w += y"}, "unknown name 'y'"),
        ({"on_post": "a = 1; w += a", "on_pre": "w += a"}, "unknown name 'a'"),
        ({"parameters": {"a": {"type": "normal"}}}, "'a' needs a number"),
        ({"every": 2}, "statements change the weights at once"),
    ],
)
def test_statements_that_cannot_run_at_events_are_refused(project, keys, message):
    rule = {"type": "statements", "states": {"x": 0}, "on_pre": "x += w"} | keys
    assert message in project.write(forced(LISTED | {"learn": rule}), **arrays_of(1, [0])).refusal()


def drawn(**keys):
    rule = {} if "outdegree" in keys else {"indegree": 12}
    return forced({"type": "sparse", **rule, "weights": {"type": "uniform"}, "delay_range": [0, 3], **keys})


RANDOM_STATEMENTS = {"learn": STATEMENTS | {"on_post": "after += loss * rand(); w += before"}}
BY_PRE = [{"type": kind, "per": "pre"} for kind in ("zero_mean", "max", "l2")]


@pytest.mark.parametrize(
    ("keys", "shape"),
    [
        (NORMALISED["by post"], [POST]),
        (NORMALISED["by pre"], [POST]),
        (RULES["stdp"] | {"normalise": BY_PRE, "outdegree": 9}, [POST]),
        (RULES["sampled"], [4, 6, 2]),
        (RULES["sampled"] | {"outdegree": 140}, [150]),
        (RANDOM_STATEMENTS, [POST]),
        (RANDOM_STATEMENTS | {"outdegree": 9}, [4, 6, 2]),
        ({"release": 0.5, "outdegree": 9}, [POST]),
    ],
)
def test_tiles_learn_the_weights_of_one_process(on_each_device, keys, shape):
    model = drawn(**keys) | {"checkpoint": {}}
    model["layers"]["teacher"] = {"type": "poisson", "shape": shape, "rate": 0.1}
    model["layers"]["y"]["shape"] = shape
    model["probes"] |= {"rows": {"type": "synapses", "connection": "xy"}, "w": {"type": "weights", "connection": "xy"}}
    on_each_device.write(model, **arrays_of(1, [0])).run()
    expected = outputs_of(on_each_device)
    assert "cannot be cut" not in on_each_device.run("--steps", 25, "--split", "x=3").stderr
    on_each_device.run("--resume", "--split", "x=2")
    assert_equal(outputs_of(on_each_device), expected)


@pytest.mark.parametrize("section", [{}, {"checkpoint": {}}])
def test_learned_weights_go_only_onto_their_own_wiring(project, section):
    model = drawn(**RULES["stdp"]) | section
    model["probes"]["rows"] = {"type": "synapses", "connection": "xy"}
    project.write(model, **arrays_of(1, [0])).run()
    rows = project.array("rows")
    project.output.rename(project.folder / "trained")
    testing = ["--set", "simulation.weights_from=trained", "--set", "simulation.seed=5"]
    assert "connection 'xy' joins other neurons there than here" in project.refusal(*testing)
    model["connections"]["xy"] = {"type": "sparse", "pre": "x", "post": "y", "synapses": "pairs.npy", "weights": 0}
    project.write(model, pairs=rows[:, :2]).run(*testing)
    np.testing.assert_array_equal(project.array("rows")[:, :3], rows[:, :3])


def test_the_report_counts_the_weights_of_a_sparse_connection(project):
    model = drawn(**RULES["stdp"])
    model["probes"] |= {"rows": {"type": "synapses", "connection": "xy"}, "w": {"type": "weights", "connection": "xy"}}
    project.write(model, **arrays_of(1, [0])).run()
    assert call("report", project.output).stderr == ""
    page = (project.output / "report.html").read_text(encoding="utf-8")
    assert "420 synapses." in page
    assert "% of the synapses" in page
    assert "Weights of xy: size and change" in page
