"""A layer that restarts receives nothing of the previous sample."""

import numpy as np
import pytest
from conftest import FASHION, PLAIN_PLAN, SANITIZED, call
from outputs import assert_equal
from test_checkpoints import AT_THE_END, FIXED_ROUTE, run_in_legs, unbroken

SHAPE, SAMPLES, HOLD = [4, 2, 8], 6, 5
X = np.random.default_rng(0).integers(0, 8, (SAMPLES, *SHAPE)) / 8


def layer(kind, **keys):
    return {"type": kind, "shape": SHAPE, **keys}


def link(pre, post, **keys):
    return {"type": "identity", "pre": pre, "post": post, **keys}


def blur(pre, post, **keys):
    return link(pre, post, type="conv", kernel=3, weights=1 / 64, **keys)


# The layers before `sum`, and the connections. All values are short binary fractions, so every sum is exact.
WAYS = {
    "delay": ({}, [blur("x", "sum", delay=[1, 3, 7])]),
    "relays": (
        {"a": layer("linear"), "b": layer("rate", v="difference", border="wrap")},
        [blur("x", "a", delay=2), link("x", "b"), link("a", "b", delay=1), blur("b", "sum", delay=1)],
    ),
    "phase": ({"a": layer("poisson", phase=99, border="wrap")}, [link("x", "a"), blur("a", "sum")]),
    "bits": ({"a": layer("poisson", phase=99)}, [link("x", "a"), blur("a", "sum"), link("sum", "a", scale=-1 / 16)]),
    "loop": ({"a": layer("linear", border="mirror")}, [link("x", "a"), blur("a", "a"), link("a", "sum")]),
    "sparse": ({}, [link("x", "sum", type="sparse", probability=0.2, weights=1, delay_range=[0, 6], release=0.5)]),
    "every": ({"a": layer("linear", every=HOLD, at=3)}, [link("x", "a"), blur("a", "sum")]),
    "mask": (
        {"a": layer("linear", mask="b"), "b": layer("linear")},
        [link("x", "a"), link("a", "b"), link("x", "b"), link("a", "sum")],
    ),
    "potential": (
        {"a": layer("potential", of="b", phase=1), "b": layer("rate", v="difference", phase=2)},
        [link("x", "b"), link("a", "sum")],
    ),
    "winners": (
        {"one": layer("rate", min=1, shape=[2, 1, 8]), "pooled": layer("linear", shape=[2, 1, 8], phase=99)},
        [link("x", "pooled", type="pool"), link("one", "sum", type="transpose", of="c0")],
    ),
    "background": ({"a": layer("poisson", rate=0.5)}, [link("a", "sum", delay=2)]),
}


def model_with(layers, connections, **simulation):
    return {
        "simulation": simulation,
        "layers": {"x": layer("input", source="x.npy", hold=HOLD)}
        | layers
        | {"sum": layer("integrator", restart_on="x", phase=50)},
        "connections": {f"c{i}": connection for i, connection in enumerate(connections)},
        "probes": {"sum": {"type": "record", "layer": "sum", "sequence": True}},
    }


@pytest.mark.parametrize("way", WAYS)
def test_every_sample_gets_what_it_would_as_the_first(on_each_device, way):
    """With all samples in one batch, none has a previous one."""
    project = on_each_device.write(model_with(*WAYS[way], batch=SAMPLES), x=X)
    project.run(*PLAIN_PLAN)
    expected = project.array("sum")
    assert expected[:, -1].any()
    for batch, options in [(1, PLAIN_PLAN), (2, [])]:
        project.run("--set", f"simulation.batch={batch}", *options)
        np.testing.assert_allclose(project.array("sum"), expected, rtol=1e-6)


@pytest.mark.parametrize("way", ["relays", "bits", "sparse", "every"])
def test_it_holds_across_checkpoints(on_each_device, way):
    project = on_each_device.write(model_with(*WAYS[way], batch=2) | AT_THE_END, x=X)
    whole = unbroken(project, *FIXED_ROUTE)
    assert_equal(run_in_legs(project, ["--steps", HOLD], ["--steps", HOLD + 1], []), whole)


@pytest.mark.parametrize("way", ["relays", "loop"])
def test_it_holds_across_tiles(on_each_device, way):
    project = on_each_device.write(model_with(*WAYS[way], batch=SAMPLES), x=X)
    project.run()
    expected = project.array("sum")
    project.run("--set", "simulation.batch=2", "--split", "y=2")
    np.testing.assert_allclose(project.array("sum"), expected, rtol=1e-6)


def delayed(values, lag, *periods):
    """Zero where a restart of any of these periods lies in between."""
    fresh = [step >= lag and all(step % period >= lag for period in periods) for step in range(len(values))]
    return np.roll(values, lag) * fresh


@pytest.mark.parametrize("options", [[], PLAIN_PLAN], ids=["planned", "plain"])
def test_what_does_not_restart_keeps_the_past(on_each_device, options):
    model = """
    layers:
      x: {type: input, shape: [1], source: x.npy, hold: 4, phase: 1}
      slow: {type: input, shape: [1], source: slow.npy, hold: 6}
      carried: {type: linear, shape: [1], phase: 0}
      fresh: {type: linear, shape: [1], phase: 0, restart_on: x}
      late: {type: linear, shape: [1]}
      memory: {type: integrator, shape: [1]}
      reader: {type: linear, shape: [1], restart_on: x}
      shared: {type: linear, shape: [1]}
      by_four: {type: linear, shape: [1], restart_on: x}
      by_six: {type: linear, shape: [1], restart_on: slow}
      frozen: {type: rate, shape: [1], min: 1, every: once, at: 1}
      constant: {type: linear, shape: [1], restart_on: x}
    connections:
      a: {type: identity, pre: x, post: carried}
      b: {type: identity, pre: x, post: fresh}
      c: {type: identity, pre: x, post: late, delay: 2}
      d: {type: identity, pre: x, post: memory, delay: 2}
      e: {type: identity, pre: memory, post: reader, delay: 1}
      f: {type: identity, pre: x, post: shared, delay: 2}
      g: {type: identity, pre: shared, post: by_four}
      h: {type: identity, pre: shared, post: by_six}
      i: {type: identity, pre: frozen, post: constant}
    probes:
    """
    x = np.arange(1.0, 7).repeat(4)
    expected = {
        "carried": delayed(x, 1),
        "fresh": delayed(x, 1, 4),
        "late": delayed(x, 2),
        "reader": delayed(delayed(x, 2).cumsum(), 1),
        "by_six": delayed(x, 2, 4, 6),
        "constant": np.ones(24),
    }
    model += "".join(f"\n      {name}: {{type: record, layer: {name}}}" for name in expected)
    on_each_device.write(model, x=x[::4], slow=np.ones(4)).run(*options)
    for name, values in expected.items():
        np.testing.assert_array_equal(on_each_device.array(name).ravel(), values, err_msg=name)


@pytest.mark.parametrize(
    ("keys", "rule"), [({"delay": 2}, {}), ({"delay": 2, "channel": "none"}, {}), ({}, {"pre_age": 2})]
)
def test_a_rule_sees_nothing_of_the_previous_sample(on_each_device, keys, rule):
    learn = {"type": "hebbian", "rate": 1} | rule
    model = {
        "layers": {
            "x": {"type": "input", "shape": [1], "source": "x.npy", "hold": 5},
            "one": {"type": "rate", "shape": [1], "min": 1, "max": 1, "restart_on": "x"},
        },
        "connections": {"w": link("x", "one", type="dense", weights=0, learn=learn, **keys)},
    }
    on_each_device.write(model, x=[1.0, 10, 100]).run()
    assert on_each_device.array("w.weights").item() == 333


@pytest.mark.skipif(SANITIZED, reason="too slow under the sanitizers")
def test_the_demo_with_a_delay_gives_the_same_scores_at_any_batch(on_each_device):
    settings = ["layers.image.samples=[0, 12]", "connections.pool1_conv2.delay=2", "connections.image_conv1.delay=1"]
    scores = []
    for batch in (12, 5):
        options = [word for setting in [*settings, f"simulation.batch={batch}"] for word in ("--set", setting)]
        options += ["--device", on_each_device.device, "--route", "events", "--output", on_each_device.output]
        result = call("run", FASHION / "model.yaml", *options)
        assert result.returncode == 0, result.stderr
        scores.append(on_each_device.array("scores"))
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_updates_that_drift_through_the_samples_get_a_warning(project):
    project.write(
        """
layers:
  x: {type: input, shape: [1], source: x.npy, hold: 4}
  slow: {type: linear, shape: [1], every: 3}
  sum: {type: integrator, shape: [1], restart_on: x}
connections: {a: {type: identity, pre: x, post: slow}, b: {type: identity, pre: slow, post: sum}}""",
        x=np.ones((6, 1)),
    )
    assert "every: 3 does not divide a sample's 4 steps" in project.run().stderr
    assert project.run("--set", "layers.slow.every=2").stderr == ""
