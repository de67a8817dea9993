"""Neurons that users write as equations: against Brian2, Python's own arithmetic and closed forms."""

import json
import math
import os
import re
import subprocess

import numpy as np
import pytest
from conftest import GSYN, PLAIN_PLAN, ROOT, Project, call

BRIAN = ROOT / "tests" / "stored" / "brian2"
INTERPRETED = {"env": os.environ | {"GSYN_CXX": "none"}}


def cell(definition, steps=10, dt=1, shape=(1,), records=("activity",), **keys):
    return {
        "simulation": {"dt": dt, "steps": steps},
        "neurons": {"mine": definition},
        "layers": {"cell": {"type": "mine", "shape": list(shape), **keys}},
        "probes": {name: {"type": "record", "layer": "cell", "variable": name} for name in records},
    }


def recorded(project, model, name="activity", **arrays):
    project.write(model, **arrays).run()
    return project.array(name)[:, 0].astype(float)


def outputs(project, *options, **settings):
    project.run(*options, **settings)
    return {path.name: path.read_bytes() for path in sorted(project.output.glob("*.npy"))}


@pytest.mark.parametrize("name", ["adex", "hodgkin_huxley"])
@pytest.mark.parametrize("settings", [{}, INTERPRETED], ids=["compiled", "interpreted"])
def test_the_examples_give_the_spikes_of_brian2(on_each_device, name, settings):
    project = on_each_device.write((BRIAN / f"{name}.yaml").read_text())
    assert not project.run(**settings).stderr
    expected = json.loads((BRIAN / f"{name}.json").read_text())
    assert (np.flatnonzero(project.array("spikes")) + 1).tolist() == expected["spike_steps"]
    np.testing.assert_allclose(project.array("v").ravel(), expected["v"], atol=0.02)


@pytest.mark.parametrize(
    ("name", "keys"), [("adex", "I: 1000"), ("hodgkin_huxley", "I: 10, start: {m: 0.05, h: 0.6, n: 0.32}")]
)
def test_the_built_in_types_give_them_too(on_each_device, name, keys):
    text = re.sub(r"neurons:\n(  .*\n)+", "", (BRIAN / f"{name}.yaml").read_text())
    on_each_device.write(re.sub(r"cell: .*", f"cell: {{type: {name}, shape: [1], {keys}}}", text)).run()
    expected = json.loads((BRIAN / f"{name}.json").read_text())["spike_steps"]
    assert (np.flatnonzero(on_each_device.array("spikes")) + 1).tolist() == expected


WIDE = np.concatenate([np.linspace(-30, 30, 1201), np.geomspace(1e-12, 1, 200), -np.geomspace(1e-12, 1, 200)])
POSITIVE = np.geomspace(1e-29, 1e38, 1601)
UNIT = np.linspace(-1, 1, 1601)
FUNCTIONS = {
    **{name: (WIDE, getattr(np, name)) for name in ("exp", "expm1", "sin", "cos", "tan", "arctan", "sinh", "cosh")},
    **{name: (WIDE, getattr(np, name)) for name in ("tanh", "abs", "sign", "floor", "ceil", "round")},
    **{name: (POSITIVE, getattr(np, name)) for name in ("log", "log2", "log10", "log1p", "sqrt")},
    **{name: (UNIT, getattr(np, name)) for name in ("arcsin", "arccos")},
    "exprel": (WIDE, lambda x: np.where(x == 0, 1, np.expm1(x) / np.where(x == 0, 1, x))),
    "sigmoid": (WIDE, lambda x: 1 / (1 + np.exp(-x))),
    "int": (WIDE, np.trunc),
}


def test_each_function_is_within_a_few_roundings(on_each_device):
    # As states, the arguments are not worked out on the host.
    states = {f"x_{name}": f"{name}.npy" for name in FUNCTIONS}
    definition = {"states": states, "update": [f"x_{name} = {name}(x_{name})" for name in FUNCTIONS], "output": "0"}
    arguments = {name: values.astype(np.float32) for name, (values, _) in FUNCTIONS.items()}
    on_each_device.write(cell(definition, 1, shape=[1601], records=states), **arguments).run()
    for name, (_, function) in FUNCTIONS.items():
        found = on_each_device.array(f"x_{name}").ravel()
        np.testing.assert_allclose(found, function(arguments[name].astype(float)), rtol=5e-7, atol=0, err_msg=name)


def test_powers_follow_python(on_each_device):
    x, y = np.meshgrid([-3, -0.5, 0.25, 2, 3, 10], [-9, -2, 0, 1, 2, 3, 7, 8, 11, 0.5, -1.5])
    x, y = x[(x > 0) | (y % 1 == 0)], y[(x > 0) | (y % 1 == 0)]
    definition = {"states": {"x": "x.npy"}, "parameters": {"y": "y.npy"}, "output": "x ** y"}
    found = recorded(on_each_device, cell(definition, 1, shape=x.shape), x=x, y=y)[0]
    np.testing.assert_allclose(found, x**y, rtol=3e-6)
    small = (y >= 0) & (y < 8) & (y % 1 == 0)
    np.testing.assert_array_equal(found[small], (x**y)[small])


def random_expression(random, depth):
    """Its values stay small multiples of a power of two, so float32 holds them exactly."""
    if depth == 0:
        return str(random.choice(["a", "b", "p", "q", "2", "0.5", "3", "0", "1", "t"]))
    a, b, c = (random_expression(random, depth - 1) for _ in range(3))
    forms = [f"{a} + {b}", f"{a} - {b} * {c}", f"-{a}", f"({a}) * 2 / 4", f"{a} // 2", f"({a}) % 3", f"-({a})**2"]
    forms += [f"({a} if {b} < {c} else {b})", f"({a} <= {b} < {c})", f"(not {a} > {b} or {c} == {a} and {b} != 1)"]
    forms += [f"min({a}, {b}, {c})", f"max({a}, {b})", f"abs({a})", f"clip({a}, -2, 3)", f"({a} >= {b}) * {c}"]
    return str(random.choice(forms))


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_mean_what_they_do_in_python(on_each_device, seed):
    random = np.random.default_rng(seed)
    texts = {f"r{i}": random_expression(random, 1 + i % 3) for i in range(24)}
    a, b, q = random.integers(-6, 7, (3, 50)) / 2
    definition = {
        "parameters": {"p": 1.5, "q": q.tolist()},
        "states": {"a": a.tolist(), "b": b.tolist()} | dict.fromkeys(texts, 0),
        "update": [f"{name} = {text}" for name, text in texts.items()],
        "output": "a + b + p + q",
    }
    project = on_each_device.write(cell(definition, 3, shape=[50], records=texts))
    assert outputs(project, **INTERPRETED) == outputs(project)
    for name, text in texts.items():
        names = {"clip": lambda x, low, high: min(max(x, low), high), "p": 1.5}
        own = [names | {"a": float(a[i]), "b": float(b[i]), "q": float(q[i])} for i in range(50)]
        expected = [[float(eval(text, each | {"t": t})) for each in own] for t in range(3)]
        np.testing.assert_array_equal(project.array(name)[:, 0], expected, err_msg=text)


OSCILLATOR = {"states": {"x": 1, "y": 0}, "equations": "dx/dt = y\ndy/dt = -4 * x - 0.2 * y", "output": "x"}


def oscillation(t):
    omega = math.sqrt(3.99)
    return np.exp(-0.1 * t) * (np.cos(omega * t) + 0.1 / omega * np.sin(omega * t))


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("exponential_euler", 1), ("rk4", 4)])
def test_each_method_has_its_order(project, method, order):
    def error(dt):
        found = recorded(project, cell(OSCILLATOR | {"method": method}, round(2 / dt), dt))[:, 0]
        return np.abs(found - oscillation(dt * np.arange(1, len(found) + 1))).max()

    dt = 0.1 if method == "rk4" else 0.02
    assert math.log2(error(dt) / error(dt / 2)) == pytest.approx(order, abs=0.2)


def test_a_linear_system_is_exact_by_default_at_any_step(on_each_device):
    found = recorded(on_each_device, cell(OSCILLATOR, 20, 2.5))[:, 0]
    np.testing.assert_allclose(found, oscillation(2.5 * np.arange(1, 21)), atol=1e-6)
    assert re.search(r"\ncell +exact ", call("check", on_each_device.model).stdout)


def test_exact_takes_equal_time_constants_and_values_by_neuron(project):
    equations = "tau * dv/dt = I - v\ndI/dt = -I / own"
    definition = {
        "parameters": {"tau": 4, "own": None},
        "states": {"v": 0, "I": 1},
        "equations": equations,
        "output": "v",
    }
    found = recorded(project, cell(definition, 30, shape=[2], own=[4, 1]))
    t = np.arange(1, 31)
    np.testing.assert_allclose(found.T, [t / 4 * np.exp(-t / 4), (np.exp(-t / 4) - np.exp(-t)) / 3], rtol=1e-5)


def test_a_start_may_follow_an_earlier_state(project):
    definition = {"parameters": {"cap": ".inf"}, "states": {"v": -60, "u": "min(v / 4, cap)"}, "output": "u"}
    definition["equations"] = "2 * (du/dt) = v"
    assert recorded(project, cell(definition, 1, shape=[2], start=[-8, 4])).tolist() == [[-6, 3]]


def test_rk4_sees_the_time_within_a_step(project):
    definition = {"states": {"x": 0}, "equations": "dx/dt = 3 * t**2", "method": "rk4", "output": "x"}
    np.testing.assert_allclose(recorded(project, cell(definition))[:, 0], np.arange(1, 11) ** 3, rtol=1e-6)


def test_the_parts_of_a_step_come_in_order(project):
    definition = {
        "states": {"v": 0, "w": 0},
        "update": "v += 1; old = twice",
        "equations": "twice = 2 * v\ndv/dt = w\ndw/dt = v",
        "method": "euler",
        "spike": "v > 2",
        "output": "spike * 100 + twice",
        "reset": "v = 0; w = old + twice",
    }
    assert recorded(project, cell(definition, 3, records=["activity", "w"]))[:, 0].tolist() == [2, 106, 110]
    assert project.array("w").ravel().tolist() == [1, 4, 2]


@pytest.mark.parametrize(("flag", "first"), [("", 1), (" (unless refractory)", 0)])
@pytest.mark.parametrize("steps", [3, 7, 29])
def test_a_refractory_time_counts_as_in_brian2(project, flag, first, steps):
    definition = {"states": {"v": 0}, "equations": f"dv/dt = 10{flag}", "spike": "v > 0.5", "reset": "v = 0"}
    spikes = recorded(project, cell(definition | {"refractory": steps / 10}, 100, 0.1, records=["activity", "v"]))
    assert set(np.diff(np.flatnonzero(spikes))) == {steps}
    assert project.array("v").ravel()[1] == first


def test_draws_have_their_distributions(on_each_device):
    means = {"few": 0.02, "some": 1.6, "more": 31, "many": 33, "thousands": 5000}
    draws = {"u": "rand()", "u2": "rand()", "z": "randn()", "c": "chance(0.3)"}
    draws |= {name: f"poisson({mean})" for name, mean in means.items()}
    definition = {"states": dict.fromkeys(draws, 0), "update": [f"{k} = {v}" for k, v in draws.items()], "output": "u"}
    on_each_device.write(cell(definition, 20, shape=[20000], records=draws)).run()
    found = {name: on_each_device.array(name).ravel().astype(float) for name in draws}
    # The Kolmogorov distance that chance passes once in a million.
    limit = 2.7 / math.sqrt(400_000)

    def distance(values, points, cumulative):
        return np.abs(np.searchsorted(np.sort(values), points, "right") / len(values) - cumulative).max()

    points = np.linspace(-4, 4, 81)
    assert distance(found["u"], UNIT[800:], UNIT[800:]) < limit
    assert distance(found["z"], points, [(1 + math.erf(x / math.sqrt(2))) / 2 for x in points]) < limit
    assert abs(found["c"].mean() - 0.3) < limit
    for name, mean in means.items():
        counts = np.arange(int(2 * mean) + 20)
        chances = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in counts]
        assert distance(found[name], counts, np.cumsum(chances)) < limit, name
    rows = [*found.values(), np.roll(found["u"], 1), np.roll(found["u"], 20000)]
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.01


@pytest.mark.parametrize("dt", [0.02, 0.2])
def test_noise_gives_the_same_variance_at_any_step(project, dt):
    equations = "dv/dt = -v / 10 + 3 * sqrt(2 / 10) * xi"
    model = cell({"states": {"v": 0}, "equations": equations, "output": "v"}, round(60 / dt), dt, shape=[10000])
    model["probes"]["activity"]["every"] = round(60 / dt)
    assert recorded(project, model).std() == pytest.approx(3, rel=0.03)


def test_times_on_the_grid_do_not_slip(on_each_device):
    edges = np.arange(1, 401)
    output = "(t >= edge) + 2 * (t % 0.7 < 0.3) + 4 * (edge < t)"
    model = cell({"parameters": {"edge": (edges / 10).tolist()}, "output": output}, 500, 0.1, shape=[400])
    steps = np.arange(500)[:, None]
    np.testing.assert_array_equal(
        recorded(on_each_device, model), (steps >= edges) + 2 * (steps % 7 < 3) + 4 * (steps > edges)
    )


def test_the_time_starts_again_with_restart_on(on_each_device):
    model = cell({"output": "t"}, 7, 0.5, restart_on="in")
    model["layers"] |= {"in": {"type": "input", "shape": [1], "source": "in.npy", "hold": 3}}
    model["layers"]["other"] = {"type": "mine", "shape": [1]}
    model["probes"]["other"] = {"type": "record", "layer": "other"}
    assert recorded(on_each_device, model, **{"in": np.ones((3, 1))}).ravel().tolist() == [0, 0.5, 1, 0, 0.5, 1, 0]
    assert on_each_device.array("other").ravel().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3]


NETWORK_NEURONS = {
    "adapting": {
        "parameters": {"tau": 3, "jump": 0.25, "threshold": 0.5, "slow": 5000},
        "states": {"v": 0, "a": 0, "unused": 0},
        "update": "unused *= 0.5",
        "equations": "dv/dt = (G - v + unused) / tau (unless refractory)\nda/dt = -a / slow",
        "spike": "v > threshold + a",
        "reset": "v = 0; a += jump / 16",
        "refractory": 2,
    },
    "noisy": {
        "parameters": {"tau": 2, "threshold": 0.5},
        "channels": ["fast", "shunt"],
        "states": {"v": {"type": "uniform"}, "g": 0},
        "update": "g += shunt",
        "equations": "dv/dt = (fast - v * (1 + abs(g)) + 0.1 * sin(t)) / tau + 0.1 * xi\ndg/dt = -g / 4",
        "spike": "chance(sigmoid(8 * (v - threshold)) / 4)",
        "reset": "v -= threshold",
    },
    "graded": {"parameters": {"tau": 4}, "states": {"v": 0}, "equations": "dv/dt = (G - v) / tau", "output": "tanh(v)"},
}


def network(seed):
    """Weights are small multiples of 1/16, so sums of spikes are exact on every route."""
    random = np.random.default_rng(seed)
    features, side = [(32, 12), (20, 9), (7, 10), (64, 8)][seed % 4]
    restart = {"restart_on": "in"} if seed % 2 else {}
    shape = [side, side, features]
    arrays = {"in": random.random((6, 12, side, side, 4)) < 0.2, "thresholds": random.uniform(0.3, 0.6, shape)}
    layers = {
        "in": {"type": "input", "shape": [side, side, 4], "source": "in.npy", "sequence": True},
        "a": {"type": "adapting", "shape": shape, "tau": random.uniform(2, 4, features).tolist(), **restart},
        "b": {"type": "noisy", "shape": shape, "threshold": "thresholds.npy", **restart},
        "pool": {"type": "linear", "shape": [side // 2, side // 2, features]},
        "c": {"type": "graded", "shape": [5], "tau": {"type": "uniform", "low": 2, "high": 9}},
    }
    connections = {"to_pool": {"type": "pool", "pre": "b", "post": "pool", "kernel": 2, "mode": "max", "padding": 0}}
    for name, kind, pre, post, weights, keys in [
        ("to_a", "conv", "in", "a", (features, 4, 3, 3), {"kernel": 3}),
        ("to_b", "conv", "a", "b", (features, features, 3, 3), {"kernel": 3, "channel": "fast"}),
        ("to_c", "dense", "pool", "c", (5, (side // 2) ** 2 * features), {}),
    ]:
        arrays[name] = random.integers(-6, 9, weights) / 16
        connections[name] = {"type": kind, "pre": pre, "post": post, "weights": f"{name}.npy", **keys}
    if seed // 4:
        connections["skip"] = {"type": "identity", "pre": "a", "post": "b", "channel": "shunt", "scale": 0.25}
    probes = {name: {"type": "record", "layer": name} for name in ("pool", "c")}
    for layer, state in [("a", "a"), ("a", "unused"), ("b", "v")]:
        probes[f"{layer}_{state}"] = {
            "type": "record",
            "layer": layer,
            "variable": state,
            "every": 1 if seed % 3 == 0 else 36,
        }
    simulation = {"batch": 2, "seed": seed}
    return {
        "simulation": simulation,
        "neurons": NETWORK_NEURONS,
        "layers": layers,
        "connections": connections,
        "probes": probes,
    }, arrays


@pytest.mark.parametrize("seed", range(8))
def test_every_plan_and_device_gives_the_bits_of_the_interpreter(on_each_device, seed):
    model, arrays = network(seed)
    project = on_each_device.write(model, **arrays)
    expected = outputs(project, "--device", "cpu", "--route", "reference", *PLAIN_PLAN, **INTERPRETED)
    assert 0.02 < project.array("pool").mean() < 0.9
    own_route = ["--route", "native" if project.device == "cuda" else "events"]
    for options in ([], own_route, [*own_route, "--no-time-blocking"], PLAIN_PLAN):
        assert outputs(project, *options) == expected, options


@pytest.mark.parametrize("split", ["x=2", "batch=2,y=2"])
def test_ranks_give_the_same_bits(on_each_device, split):
    model, arrays = network(5)
    project = on_each_device.write(model, **arrays)
    assert outputs(project) == outputs(project, "--split", split)


def test_a_resumed_run_equals_an_unbroken_one(on_each_device, tmp_path_factory):
    model, arrays = network(4)
    whole = Project(tmp_path_factory.mktemp("whole"), on_each_device.device).write(model | {"checkpoint": {}}, **arrays)
    on_each_device.write(model | {"checkpoint": {}}, **arrays).run("--steps", 17)
    assert outputs(on_each_device, "--resume") == outputs(whole)
    assert "neurons.graded.output" in on_each_device.refusal("--resume", "--set", "neurons.graded.output=v")


def test_the_resolved_params_run_to_the_same_bits(project, tmp_path_factory):
    model, arrays = network(1)
    expected = outputs(project.write(model, **arrays))
    again = Project(tmp_path_factory.mktemp("again")).write((project.output / "resolved.yaml").read_text())
    assert outputs(again) == expected


LISTED = ["lif", "current_lif", "receptor_lif", "alpha_lif", "adaptive_lif", "nmda_lif", "conductance_lif"]


@pytest.mark.parametrize("kind", [*LISTED, "izhikevich", "adex", "hodgkin_huxley", "poisson"])
def test_a_listed_definition_can_be_copied(project, kind):
    keys = {"lif": "tau: 5, refractory: 0.3, rest: 0.1", "current_lif": "tau: 5, tau_synapse: 2"}.get(kind, "")
    keys = keys or ("tau: 5" if kind in LISTED else "")
    scale = {"adex": 12000, "poisson": 15}.get(kind, 90)
    text = call("list", kind).stdout
    project.write(
        text[text.index("\nneurons:") :]
        + f"""
simulation: {{dt: 0.05, steps: 600}}
layers:
  noise: {{type: poisson, shape: [40], rate: 4}}
  cell: {{type: {kind}, shape: [40], {keys}}}
connections: {{drive: {{type: identity, pre: noise, post: cell, scale: {scale}}}}}
probes: {{spikes: {{type: record, layer: cell}}}}"""
    )
    expected = outputs(project)
    assert project.array("spikes").any()
    assert re.search(r"compiled by|interpreted", call("check", project.model, "--device", "cpu").stdout) is None
    assert outputs(project, "--set", f"layers.cell.type=my_{kind}") == expected


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("linear", {}),
        ("integrator", {}),
        ("rate", {"threshold": 0.5, "max": 2}),
        ("leaky_integrator", {"tau": 3}),
        ("lca", {"tau": 3, "threshold": 0.5}),
    ],
)
def test_a_listed_definition_without_spikes_can_be_copied(project, kind, keys):
    text = call("list", kind).stdout
    model = {
        "simulation": {"steps": 20},
        "layers": {
            "noise": {"type": "poisson", "shape": [9], "rate": 0.5},
            "cell": {"type": kind, "shape": [9], **keys},
        },
        "connections": {"drive": {"type": "identity", "pre": "noise", "post": "cell", "scale": 3}},
        "probes": {"cell": {"type": "record", "layer": "cell"}},
    }
    sections = [f"{name}: {json.dumps(section)}" for name, section in model.items()]
    expected = outputs(project.write("\n".join([text[text.index("\nneurons:") :], *sections])))
    assert project.array("cell").any()
    assert outputs(project, "--set", f"layers.cell.type=my_{kind}") == expected
    assert "neuron type" not in project.run("--set", f"layers.cell.type=my_{kind}").stderr


def test_a_type_that_only_passes_its_drive_on_counts_spikes(project):
    layers = {name: {"type": "poisson", "shape": [4, 4, 32], "rate": 0.3} for name in "ab"}
    layers |= {"sum": {"type": "mine", "shape": [4, 4, 32]}, "cell": {"type": "lif", "shape": [9], "tau": 2}}
    connections = {name: {"type": "identity", "pre": name, "post": "sum"} for name in "ab"}
    connections["out"] = {"type": "dense", "pre": "sum", "post": "cell", "weights": 1}
    model = {"simulation": {"steps": 8}, "layers": layers, "connections": connections}
    for output, stored in [("G", "counts"), ("inhibitory - excitatory", "floats")]:
        project.write(model | {"neurons": {"mine": {"output": output}}})
        assert re.search(rf"\nsum .* {stored} ", call("check", project.model, "--device", "cpu").stdout)


LIF = {
    "parameters": {"tau": 2},
    "states": {"v": 0},
    "equations": "dv/dt = (G - v) / tau",
    "spike": "v > 1",
    "reset": "v = 0",
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"equations": "dv/dt = (G - v) / tua"}, ["equations, line 1, column 19", "'tua'", "did you mean 'tau'"]),
        ({"equations": "# leak\ndv/dt = -v^2"}, ["line 2, column 11", "write **"]),
        ({"equations": "dv/dt = −v / tau"}, ["column 9", "write -"]),
        ({"equations": "dv/dt = -v / tau : volt"}, ["no units"]),
        ({"equations": "dv/dt = -v / (10 * ms)"}, ["no units"]),
        ({"equations": "dv/dt = (G - v / tau"}, ["found the end, expected an operator or ')'"]),
        ({"equations": "dv/dt = 2 v"}, ["found 'v', expected an operator"]),
        ({"equations": "dv/dt = tau (G - v)"}, ["a product needs its *"]),
        ({"equations": "dv/dt = I - v"}, ["unknown name 'I'", "write G"]),
        ({"equations": "dv/dt = -v (unless refactory)", "refractory": 2}, ["did you mean 'refractory'"]),
        ({"update": "v += xi"}, ["write randn()"]),
        ({"refractory": -2}, ["0 or more"]),
        ({"equations": "dv/dt = epx(v)"}, ["did you mean 'exp'"]),
        ({"equations": "dv/dt = clip(v, 1)"}, ["clip takes 3 arguments, and has 2"]),
        ({"equations": "dV/dt = -v"}, ["there is no state 'V'", "did you mean 'v'"]),
        ({"equations": "dv/dt = -v dv/dt = 1"}, ["several lines follow a |"]),
        ({"equations": "dv/dt = -v; dv/dt = 1"}, ["has an equation already"]),
        ({"equations": "dv/dt = a; a = b; b = a"}, ["'a' is defined by itself"]),
        ({"equations": "v = 1"}, ["'v' is already a state"]),
        ({"equations": "1 + dv/dt = 1"}, ["expected '*'"]),
        ({"equations": "dv/dt = -v (unless refractory)"}, ["no key refractory"]),
        ({"equations": "dv/dt = v * v", "method": "exact"}, ["exact cannot apply", "not linear in v", "euler can"]),
        ({"equations": "dv/dt = (v > 0) - v", "method": "exponential_euler"}, ["not linear in v"]),
        ({"equations": "dv/dt = xi", "method": "rk4"}, ["has noise"]),
        ({"method": "eular"}, ["did you mean 'euler'"]),
        ({"spike": "v = 1"}, ["spike, line 1, column 3", "=="]),
        ({"spike": "tau > 1"}, ["never changes"]),
        ({"reset": "vv = 0"}, ["'vv' is no state", "did you mean 'v'"]),
        ({"reset": "tau = 0"}, ["'tau' is a parameter"]),
        ({"update": "dv/dt = 1"}, ["goes under equations"]),
        ({"update": "v = __import__('os')"}, ["found the character"]),
        ({"parameters": {"tau": 2, "phase": 0}}, ["'phase' is a key of every layer"]),
        ({"parameters": {"tau": 2, "a b": 0}}, ["'a b' is no name"]),
        ({"parameters": {"tau": 2, "dt": 0}}, ["'dt' is already given"]),
        ({"parameters": {"tau": None}}, ["the key 'tau' is missing"]),
        ({"states": {"v": "rand()"}}, ["a distribution"]),
        ({"state": {"v": 0}}, ["did you mean 'states'"]),
        ({"output": "(" * 65 + "v" + ")" * 65}, ["limit of 64 levels"]),
        ({"output": "-" * 60000 + "v"}, ["limit of 64 levels"]),
        ({"output": "v + " * 20000 + "v"}, ["limit of 65536 bytes"]),
        ({"output": "v + " * 5000 + "v"}, ["limit of 4096 operations"]),
        ({"states": {f"v{i or ''}": 0 for i in range(33)}}, ["limit of 32"]),
    ],
)
def test_a_mistake_is_named_with_its_place(project, change, words):
    message = project.write(cell(LIF | change)).refusal(timeout=20)
    assert all(word in message for word in words), message


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_error_points_into_the_file(project, ending):
    text = (BRIAN / "adex.yaml").read_text().replace("- w) / tauw", "- w) / tau_w")
    project.model.write_bytes(text.replace("\n", ending).encode())
    place, line, mark = project.refusal().splitlines()
    assert "model.yaml:10:36: neuron type 'adex': equations, line 2, column 30" in place
    assert line[mark.index("^") :] == "tau_w"


def test_what_has_no_effect_is_said(project):
    model = cell(
        LIF | {"parameters": {"tau": 2, "spare": 1}, "states": {"v": 0, "w": 0}, "equations": "dv/dt = w - v / tau"}
    )
    model["connections"] = {"self": {"type": "identity", "pre": "cell", "post": "cell"}}
    warnings = project.write(model).run().stderr
    assert "the state 'w' never changes" in warnings
    assert "nothing uses the parameter 'spare'" in warnings
    assert "never use the channel excitatory" in warnings


def test_a_failed_requirement_stops_the_run_at_its_step(on_each_device):
    definition = {"states": {"n": [0, 0, 30]}, "update": "n += 1", "output": "n", "require": "0 < n < 40"}
    result = on_each_device.write(cell(definition, 100, shape=[3])).attempt()
    assert result.returncode == 1
    assert "layer 'cell' stopped the run at step 10: its requirement '0 < n < 40' fails" in result.stderr


@pytest.mark.parametrize(
    "templates",
    [
        "neurons: &n {type: lif, tau: 2}",
        "neurons: {fast: &n {type: lif, tau: 2}}",
        "neuron: {a: &n {type: lif, tau: 2}}",
    ],
)
def test_a_key_of_that_name_may_still_hold_anchors(project, templates):
    project.write(templates + "\nsimulation: {steps: 2}\nlayers: {cell: {<<: *n, shape: [1]}}").run()
    assert project.report()["layers"][0]["type"] == "lif"


def driven_lif():
    return cell(LIF | {"equations": "dv/dt = (2 + G - v) / tau"}, 40, shape=[8])


def entries(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_sweep_compiles_once_and_a_damaged_cache_is_mended(on_each_device, tmp_path):
    cache = tmp_path / "cache"
    settings = {"env": os.environ | {"GSYN_CACHE": str(cache)}}
    project = on_each_device.write(driven_lif())
    expected = outputs(project, **settings)
    first = entries(cache)
    assert first
    for change in ("layers.cell.tau=4.5", "simulation.dt=0.5"):
        assert outputs(project, "--set", change, **settings) != expected
    assert entries(cache) == first
    for path in cache.iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert outputs(project, **settings) == expected
    assert entries(cache).keys() == first.keys()
    assert entries(cache) != first


def test_code_that_others_could_have_written_is_not_run(project, tmp_path):
    settings = {"env": os.environ | {"GSYN_CACHE": str(tmp_path / "cache")}}
    project.write(driven_lif()).run(**settings)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.chmod(0o666)
    project.run(**settings)
    assert entry.stat().st_mode & 0o077 == 0


def test_runs_share_a_cache_and_need_none(on_each_device, tmp_path):
    project = on_each_device.write(driven_lif())
    expected = outputs(project, **INTERPRETED)
    (tmp_path / "home").write_text("no folder can be made within this")
    homeless = {key: value for key, value in os.environ.items() if key not in ("GSYN_CACHE", "XDG_CACHE_HOME")}
    assert outputs(project, env=homeless | {"HOME": str(tmp_path / "home")}) == expected
    shared = os.environ | {"GSYN_CACHE": str(tmp_path / "cache")}
    command = [GSYN, "run", project.model, "--device", project.device, "--threads", "1", "--output"]
    runs = [subprocess.Popen([*command, tmp_path / f"out{i}"], env=shared, stdout=subprocess.DEVNULL) for i in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert all((tmp_path / f"out{i}" / "activity.npy").read_bytes() == expected["activity.npy"] for i in range(4))
    trial_kernels = project.device == "cuda"
    assert len(entries(tmp_path / "cache")) == 1 + trial_kernels


def test_check_tells_where_the_code_comes_from(project):
    project.write(driven_lif())
    assert "compiled by" in call("check", project.model, "--device", "cpu").stdout
    assert "interpreted" in call("check", project.model, "--device", "cpu", **INTERPRETED).stdout
    assert "GSYN_CXX" in project.refusal(env=os.environ | {"GSYN_CXX": "no-such-compiler"})
    assert "failed" in project.refusal(env=os.environ | {"GSYN_CXX": "false"})


def test_nir_refuses_a_type_that_only_has_the_name_of_one_it_knows(project):
    model = cell(LIF) | {"neurons": {"lif": LIF}, "probes": {}}
    model["layers"] = {"in": {"type": "input", "shape": [1], "source": "in.npy"}, "cell": {"type": "lif", "shape": [1]}}
    model["connections"] = {"c": {"type": "identity", "pre": "in", "post": "cell"}}
    result = call("convert", project.write(model, **{"in": np.ones((10, 1))}).model, project.folder / "net.nir")
    assert result.returncode == 2
    assert "defined by equations" in result.stderr
