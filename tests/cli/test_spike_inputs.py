"""Inputs that hold only spikes, which may travel as bits, show and deliver what NumPy says."""

import numpy as np
import pytest
from event_files import as_npy, frames_of, random_events
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
SPIKES = RANDOM.random((7, 3, 6, 9, 2)) < 0.3
WEIGHTS = RANDOM.normal(size=(5, 6 * 9 * 2)).astype(np.float32)


def write(project, array, **keys):
    layer = {"type": "input", "shape": [6, 9, 2], "source": "x.npy", "sequence": True} | keys
    model = {
        "simulation": {"batch": 3},
        "layers": {"x": layer, "sum": {"type": "linear", "shape": [5]}},
        "connections": {"weigh": {"type": "dense", "pre": "x", "post": "sum", "weights": "w.npy"}},
        "probes": {name: {"type": "record", "layer": name} for name in ("x", "sum")},
    }
    return project.write(model, x=array, w=WEIGHTS)


def steps_of(films, hold=1):
    """[steps, batch, …], with zeros in the short last batch."""
    rounds = np.concatenate([films, np.zeros((-len(films) % 3, *films.shape[1:]))]).reshape(-1, 3, *films.shape[1:])
    return np.repeat(rounds.swapaxes(1, 2).reshape(-1, 3, 6, 9, 2), hold, 0).astype(np.float32)


def check(project, wanted):
    assert_array_equal(project.array("x"), wanted)
    assert_allclose(project.array("sum"), np.moveaxis(wanted, -1, 2).reshape(len(wanted), 3, -1) @ WEIGHTS.T, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "spike", "scale"),
    [("?", 1, 0.5), ("u1", 255, 1 / 255), ("i1", -3, -1), ("u1", 1, -2), (">i2", 2, 1), ("f2", 0.5, 3), ("f8", 1, 1)],
)
@pytest.mark.parametrize("order", "CF")
def test_every_type(on_each_device, dtype, spike, scale, order):
    write(on_each_device, np.asarray(SPIKES * spike, dtype, order), scale=scale).run()
    check(on_each_device, steps_of(SPIKES * (spike * scale)))


@pytest.mark.parametrize("split", [[], ["--split", "batch=2,x=2"]])
def test_pytorchs_order_with_chosen_and_held_samples(project, split):
    write(project, SPIKES.transpose(0, 1, 4, 2, 3).astype("u1", "C"), features="first", samples=[2, 6], hold=2)
    project.run(*split)
    check(project, steps_of(SPIKES[2:6], hold=2))


@pytest.mark.parametrize("order", "CF")
def test_a_late_other_value_is_shown_as_it_is(project, order):
    films = SPIKES.astype("u1", order)
    films[-1, -1, -1, -1, -1] = 2
    write(project, films).run("--steps", 6)
    check(project, steps_of(films)[:6])
    project.run("--steps", 6, "--set", "checkpoint={}")
    project.run("--resume", "--set", "checkpoint={}")
    check(project, steps_of(films))


def test_a_run_goes_on_up_to_a_value_that_is_too_large(project):
    films = SPIKES.astype("f8")
    films[4, 2, 0, 0, 0] = 1e300
    assert "too large for float32" in write(project, films).refusal()
    check(project, steps_of(SPIKES)[:5])


@pytest.mark.parametrize("split", [[], ["--split", "y=2,x=2"]])
def test_binary_events(project, split):
    events = random_events(0, 300, 5000, width=9)
    (project.folder / "e.npy").write_bytes(as_npy(events))
    layer = "{type: events, shape: [6, 9, 2], source: e.npy, bin_width: 1000, binary: true, scale: 2}"
    write(project, SPIKES).run("--set", "layers.x=null", "--set", f"layers.x={layer}", *split)
    check(project, steps_of(2 * (frames_of(events, 1000, width=9)[None] > 0)))


def test_binary_is_for_a_fed_input(project):
    assert "it is for an input that is fed" in write(project, SPIKES, binary=True).refusal()
