"""Learning rules and normalisers, against their formulas on explicit matrices."""

import numpy as np
import pytest
from oracle_connections import operator

RULES = {
    "hebbian": {"type": "hebbian", "rate": 0.002, "momentum": 0.6, "decay": 0.02, "every": 3, "max": 0.4},
    "summed": {"type": "hebbian", "rate": -0.001, "accumulate": True, "every": "sample"},
    "stdp": {"type": "stdp", "potentiation": 0.004, "depression": 0.003, "tau_pre": 2, "tau_post": 3, "min": -0.3},
    "soft": {
        "type": "stdp",
        "potentiation": 0.002,
        "depression": 0.003,
        "min": -1,
        "max": 1,
        "bounds": "soft",
        "every": 2,
    },
    "gated": {
        "type": "reward_stdp",
        "reward": "reward",
        "tau_eligibility": 2,
        "potentiation": 0.002,
        "depression": 0.001,
    }
    | {"min": -9, "every": 4},
}
# The keys, the pre layer, the post layer's shape and the weights' shape.
KINDS = {
    "conv": (
        {"kernel": [3, 2], "dilation": [1, 2], "groups": 2},
        {"shape": [6, 8, 4], "border": "wrap"},
        [3, 8, 6],
        (6, 2, 3, 2),
    ),
    "conv_transpose": ({"kernel": [3, 4], "delay": 1}, {"shape": [5, 4, 3]}, [5, 8, 2], (3, 2, 3, 4)),
    "local": ({"kernel": [3]}, {"shape": [6, 2], "border": "mirror", "phase": 99}, [3, 4], (4, 3, 2, 3)),
    "dense": ({}, {"shape": [2, 3, 2]}, [3, 2], (6, 12)),
}
BATCH, SAMPLES, FRAMES, DT = 3, 5, 6, 0.5
STEPS = 2 * FRAMES


def basis(kind):
    """The matrix of each weight alone, as [weights, post, pre]."""
    keys, pre, post, shape = KINDS[kind]
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    connection = keys | {"type": kind, "weights": "w"}
    return np.array([operator(connection, pre, {"shape": post}, {"w": unit}).matrix for unit in units])


def learning_model(kind, rules):
    keys, pre, post, shape = KINDS[kind]
    random = np.random.default_rng(3)
    arrays = {
        "pre": random.random((SAMPLES, FRAMES, *pre["shape"])) < 0.3,
        "reward": random.normal(size=(SAMPLES, FRAMES)),
        "w": random.normal(0, 0.3, shape).astype(np.float32),
    }
    layers = {name: {"type": "input", "source": f"{name}.npy", "sequence": True} for name in ("pre", "reward")}
    layers["pre"] |= pre
    layers["reward"]["shape"] = [1]
    connections, probes = {}, {}
    for name, rule in rules.items():
        # Without a threshold, no rounding can flip a spike. The spare batch element is active too.
        layers[name] = {"type": "rate", "transfer": "sigmoid", "shape": post, "restart_on": "pre", "phase": 50}
        layers[f"{name} back"] = {"type": "linear", "shape": pre["shape"]}
        layers[f"{name} twin"] = {"type": "linear", "shape": post, "phase": 50}
        own = {"pre": "pre", "delay": keys.get("delay", 0)}
        connections[name] = keys | own | {"type": kind, "post": name, "weights": "w.npy"} | rule
        connections[f"{name} back"] = {"type": "transpose", "of": name, "pre": name, "post": f"{name} back"}
        connections[f"{name} twin"] = own | {"type": "clone", "of": name, "post": f"{name} twin"}
        probes |= {layer: {"type": "record", "layer": layer} for layer in (name, f"{name} back", f"{name} twin")}
        probes[f"{name} w"] = {"type": "weights", "connection": name}
    return {
        "simulation": {"batch": BATCH, "dt": DT},
        "layers": layers,
        "connections": connections,
        "probes": probes,
    }, arrays


def shown(samples):
    """[steps, batch, neurons], with zeros in the spare element."""
    padded = np.concatenate([samples, np.zeros_like(samples[:1])]).reshape(2, BATCH, FRAMES, -1)
    return padded.transpose(0, 2, 1, 3).reshape(STEPS, BATCH, -1).astype(float)


def expected_weights(rule, w, units, pre, post, reward):
    """After each step. STDP is summed pair by pair, with no traces."""
    live = shown(np.ones((SAMPLES, FRAMES)))
    pre, post = pre * live, post * live

    def together(i, j):
        return np.einsum("wop,bp,bo->bw", units, pre[i], post[j], optimize=True)

    period = FRAMES if rule.get("every") == "sample" else rule.get("every", 1)
    gain = loss = velocity = eligibility = 0
    for step in range(STEPS):
        due, first = (step + 1) % period == 0, step - step % FRAMES
        if rule["type"] == "hebbian":
            gain = gain + rule["rate"] * together(step, step).sum(0) * (due or rule.get("accumulate", False))
        else:
            taus = rule.get("tau_pre", 20), rule.get("tau_post", 20)
            ups = sum(np.exp((i - step) * DT / taus[0]) * together(i, step) for i in range(first, step + 1))
            downs = sum((np.exp((j - step) * DT / taus[1]) * together(step, j) for j in range(first, step)), 0 * ups)
            ups, downs = rule["potentiation"] * ups, rule["depression"] * downs
            if rule["type"] == "reward_stdp":
                eligibility = (step > first) * eligibility * np.exp(-DT / rule["tau_eligibility"]) + ups - downs
                gain = gain + (reward[step] * eligibility).sum(0)
            else:
                gain, loss = gain + ups.sum(0), loss + downs.sum(0)
        if due:
            if rule.get("bounds") == "soft":
                gain, loss = gain * (rule["max"] - w), loss * (w - rule["min"])
            velocity = rule.get("momentum", 0) * velocity + gain - loss - rule.get("decay", 0) * w
            w, gain, loss = np.clip(w + velocity, rule.get("min", -np.inf), rule.get("max", np.inf)), 0, 0
        yield w


def check_rules(project, kind, *options):
    model, arrays = learning_model(kind, {name: {"learn": rule} for name, rule in RULES.items()})
    project.write(model, **arrays).run(*options)
    units, pre = basis(kind), shown(arrays["pre"])
    if kind in ("conv_transpose", "local"):
        pre = np.concatenate([0 * pre[:1], pre[:-1]])
    # The twin does not restart, so the previous sample's last frame still reaches it.
    carried, pre = pre, pre.copy()
    if kind in ("conv_transpose", "local"):
        pre[::FRAMES] = 0
    for name, rule in RULES.items():
        post, back, twin = (project.array(name + part).reshape(STEPS, BATCH, -1) for part in ("", " back", " twin"))
        found = project.array(f"{name} w")
        expected = list(expected_weights(rule, arrays["w"].ravel(), units, pre, post, shown(arrays["reward"])))
        assert np.abs(expected[-1] - arrays["w"].ravel()).max() > 1e-3
        np.testing.assert_allclose(found.reshape(STEPS, -1), expected, atol=2e-6, err_msg=name)
        np.testing.assert_array_equal(project.array(f"{name}.weights"), found[-1])
        matrices = np.tensordot([arrays["w"].ravel(), *expected[:-1]], units, 1)
        forward = np.einsum("sop,sbp->sbo", matrices, pre)
        np.testing.assert_allclose(post, 1 / (1 + np.exp(-forward)), atol=1e-5, err_msg=name)
        np.testing.assert_allclose(twin, np.einsum("sop,sbp->sbo", matrices, carried), atol=2e-5, err_msg=name)
        np.testing.assert_allclose(back, np.einsum("sop,sbo->sbp", matrices, post), atol=2e-5, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_rules_follow_their_formulas(on_each_device, kind):
    check_rules(on_each_device, kind)


def test_every_copy_of_the_weights_follows_each_change(project, route):
    check_rules(project, "conv", *route)


def test_the_stdp_window(on_each_device):
    lags = np.arange(-12, 13)
    model = """
simulation: {dt: 0.5}
layers:
  pre: {type: input, shape: [25], source: pre.npy}
  teacher: {type: input, shape: [1], source: teacher.npy}
  post: {type: lif, shape: [1], tau: 0.5, threshold: 50}
connections:
  force: {type: identity, pre: teacher, post: post, scale: 100}
  synapses:
    {type: dense, pre: pre, post: post, weights: 0.5,
     learn: {type: stdp, potentiation: 0.1, depression: 0.12, tau_pre: 2, tau_post: 4}}
"""
    on_each_device.write(model, pre=np.arange(30)[:, None] == 15 - lags, teacher=np.arange(30) == 15).run()
    window = np.where(lags >= 0, 0.1 * np.exp(-0.5 * lags / 2), -0.12 * np.exp(0.5 * lags / 4))
    np.testing.assert_allclose(on_each_device.array("synapses.weights")[0], 0.5 + window, rtol=1e-6)


def test_a_batch_changes_the_weights_by_the_sum_of_its_samples(on_each_device):
    common = {"every": "sample", "min": -99}
    rules = {name: RULES[name] | common for name in ("summed", "stdp", "gated")}
    model, arrays = learning_model("conv", {name: {"learn": rule} for name, rule in rules.items()})
    on_each_device.write(model, **arrays)

    def changes(start, stop, *options):
        ranges = [word for name in ("pre", "reward") for word in ("--set", f"layers.{name}.samples=[{start}, {stop}]")]
        on_each_device.run("--set", f"simulation.batch={stop - start}", *ranges, *options)
        return np.array([on_each_device.array(f"{name}.weights") - arrays["w"] for name in rules])

    alone = sum(changes(i, i + 1, "--device", "cpu") for i in range(4))
    assert np.abs(alone).max(axis=(1, 2, 3, 4)).min() > 0.01
    np.testing.assert_allclose(changes(0, 4), alone, atol=1e-6)


def test_spikes_stored_as_bits_learn_as_on_the_plain_plan(on_each_device):
    # With weights and changes on a grid of 2^-10, every sum is exact.
    model = """
simulation: {batch: 2, steps: 40}
layers:
  noise: {type: poisson, shape: [12, 12, 8], rate: 0.1}
  cells: {type: lif, shape: [12, 12, 16], tau: 2}
  pooled: {type: linear, shape: [6, 6, 16]}
  top: {type: lif, shape: [8], tau: 2, threshold: 4}
connections:
  up: {type: conv, pre: noise, post: cells, kernel: 3, weights: up.npy,
       learn: &rule {type: hebbian, rate: 0.0009765625, decay: 0, accumulate: true, every: 3, max: 0.25}}
  side: {type: conv, pre: cells, post: cells, channel: inhibitory, kernel: 3, weights: 0, learn: *rule}
  pool: {type: pool, mode: max, pre: cells, post: pooled}
  out: {type: dense, pre: pooled, post: top, weights: out.npy, learn: *rule}
"""
    random = np.random.default_rng(0)
    on_each_device.write(
        model, up=random.integers(0, 64, (16, 8, 3, 3)) / 256, out=random.integers(0, 64, (8, 576)) / 256
    )
    runs = []
    for options in (
        ["--device", "cpu", "--route", "reference", "--no-fusion", "--no-pruning", "--no-time-blocking"],
        [],
    ):
        on_each_device.run(*options)
        runs.append([on_each_device.array(f"{name}.weights") for name in ("up", "side", "out")])
    assert len(np.unique(runs[0][1])) > 10
    for found, expected in zip(*runs, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("every", [2, 4])
def test_held_drive_follows_the_weights(project, every):
    model = f"""
layers:
  image: {{type: input, shape: [1], source: image.npy, hold: 4}}
  out: {{type: linear, shape: [1]}}
connections:
  w: {{type: dense, pre: image, post: out, weights: 1, learn: {{type: hebbian, rate: 1, every: {every}}}}}
probes:
  out: {{type: record, layer: out}}
"""
    project.write(model, image=np.ones(3)).run()
    np.testing.assert_array_equal(project.array("out").ravel(), 2 ** (np.arange(12) // every))


def normalised(w, members, kind):
    w = w.astype(float).ravel()
    for own in members:
        norms = {"sum": w[own].sum(), "l2": np.linalg.norm(w[own]), "max": np.abs(w[own]).max()}
        w[own] = w[own] - w[own].mean() if kind == "zero_mean" else w[own] * 2 / norms[kind]
    return w


@pytest.mark.parametrize("kind", KINDS)
def test_normalisers(on_each_device, kind):
    cases = {f"{norm} {per}": (norm, per) for norm in ("sum", "l2", "max", "zero_mean") for per in ("pre", "post")}
    keys = {
        name: {
            "normalise": [{"type": "non_negative"}, {"type": norm, "per": per} | ({} if "zero" in norm else {"to": 2})]
        }
        for name, (norm, per) in cases.items()
    }
    keys["learns"] = {"normalise": {"type": "l2", "to": 2}, "learn": {"type": "hebbian", "rate": 0.01}}
    model, arrays = learning_model(kind, keys)
    arrays["w"] += 0.45
    on_each_device.write(model, **arrays).run("--steps", 3)
    _, pre, post, _ = KINDS[kind]
    touches = {"post": basis(kind).any(2), "pre": basis(kind).any(1)}
    if kind.startswith("conv"):
        features = {"pre": pre["shape"][-1], "post": post[-1]}
        touches = {per: each.reshape(len(each), -1, features[per]).any(1) for per, each in touches.items()}
    for name, (norm, per) in cases.items():
        expected = normalised(np.maximum(arrays["w"], 0), touches[per].T, norm)
        np.testing.assert_allclose(on_each_device.array(f"{name} w")[0].ravel(), expected, atol=1e-6, err_msg=name)
    learned = on_each_device.array("learns w")
    assert (learned[1] != learned[2]).any()
    np.testing.assert_allclose(normalised(learned[2], touches["post"].T, "l2"), learned[2].ravel(), atol=1e-6)


SETS = """
simulation: {steps: 20}
layers:
  noise: {type: poisson, shape: [4, 3], rate: 0.3}
  out: {type: linear, shape: [2, 5]}
connections:
  w: {type: local, pre: noise, post: out, kernel: 2, delay: [0, 2], weights: {type: normal},
      learn: {type: hebbian, rate: 0.01}}
probes:
  seen: {type: weights, connection: w, every: 10}
"""


def test_saved_weights_load_again(project):
    project.write(SETS).run()
    learned = project.array("w.weights")
    assert learned.shape == (2, 5, 2, 3, 2)
    np.testing.assert_array_equal(project.array("seen")[1], learned)
    project.write(SETS, kept=learned).run(
        "--set", "connections.w.weights=kept.npy", "--set", "connections.w.learn=none"
    )
    np.testing.assert_array_equal(project.array("seen"), [learned, learned])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("connections.w.learn=stdp", "write a learning rule as {type: stdp, ...}"),
        ("connections.w.learn.type=hebian", "did you mean 'hebbian'"),
        ("connections.w.learn.every=sample", "the model has no input layer"),
        ("connections.w.learn={type: hebbian, rate: 1, every: once, at: 1, input: out}", "only for 'every: sample'"),
        ("connections.w.learn.every=onse", "a number of steps, sample or once"),
        ("connections.w.normalise=[l2]", "write a normaliser as {type: l2, ...}"),
        ("connections.w.learn={type: stdp, potentiation: 1, depression: 1, bounds: soft}", "need the key 'max'"),
        ("connections.w.learn={type: reward_stdp, reward: out, potentiation: 1, depression: 1}", "expected [1]"),
        (
            "connections.t={type: transpose, of: w, pre: out, post: noise, learn: {type: hebbian}}",
            "follows the weights",
        ),
        ("connections.i={type: identity, pre: out, post: out, normalise: {type: l2}}", "it is for a conv"),
    ],
)
def test_bad_learning_keys_are_named(project, assignment, message):
    assert message in project.write(SETS).refusal("--set", assignment)


def test_a_normaliser_on_a_patch_points_to_its_own_key(project):
    patch = {"type": "patch", "pre": "a", "post": "a", "size": 1, "weights": 1, "normalise": {"type": "l2"}}
    layers = {"a": {"type": "linear", "shape": [2, 2, 1]}}
    model = {"simulation": {"steps": 1}, "layers": layers, "connections": {"p": patch}}
    assert "a patch takes normalise_patches" in project.write(model).refusal()


def test_a_probe_cannot_take_the_file_of_the_weights(project):
    assert "needs another name" in project.write(SETS.replace("seen:", "w.weights:")).refusal()


def test_weights_that_overflow_are_a_failure(project):
    result = project.write(SETS).attempt(
        "--set", "connections.w.learn={type: hebbian, rate: 3e38, every: 20, accumulate: true}"
    )
    assert result.returncode == 1
    assert "no longer finite" in result.stderr
    assert not (project.output / "w.weights.npy").exists()
