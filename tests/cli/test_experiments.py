"""What experiments need: distributions, stimuli, times, chosen neurons, receptors, and states that stay accurate."""

import json
import math
import re

import numpy as np
import pytest
from conftest import PLAIN_PLAN, ROOT, call


def alone(keys, steps, dt=1, variable="activity", every=1, **more):
    return {
        "simulation": {"dt": dt, "steps": steps},
        "layers": {"cell": {"shape": [1]} | keys},
        "probes": {"seen": {"type": "record", "layer": "cell", "variable": variable, "every": every}},
    } | more


def driven(model, source, **keys):
    model["layers"] = {"source": {"shape": model["layers"]["cell"]["shape"]} | source} | model["layers"]
    model["connections"] = {"drive": {"type": "identity", "pre": "source", "post": "cell"} | keys}
    return model


def seen(project, model, *options, **arrays):
    project.write(model, **arrays).run(*options)
    return project.array("seen")[:, 0].astype(float)


PULSE = {"type": "spike_times", "times": [0]}


@pytest.mark.parametrize(
    ("distribution", "quantiles"),
    [
        ({"type": "uniform", "low": -70, "high": -50}, [-69.54, -60, -50.46]),
        ({"type": "normal", "mean": 3, "std": 2}, [-1, 3, 7]),
        ({"type": "normal", "min": -1, "max": 0.5}, [-1, 0, 0.5]),
        ({"type": "lognormal", "mu": 1, "sigma": 0.25}, np.exp([0.5, 1, 1.5])),
    ],
)
def test_a_distribution_gives_each_neuron_its_own_value(project, distribution, quantiles):
    keys = {"type": "izhikevich", "shape": [100, 400], "start": {"u": distribution}, "a": 0, "d": 0}
    found = seen(project, alone(keys, 1, variable="u"))
    np.testing.assert_allclose(np.quantile(found, [0.02275, 0.5, 0.97725]), quantiles, atol=0.1, rtol=0.003)
    assert not np.array_equal(found, seen(project, alone(keys, 1, variable="u"), "--set", "simulation.seed=1"))


def test_parameters_draw_apart_and_alike_on_any_split(project):
    drawn = {"type": "uniform", "low": 1, "high": 2}
    keys = {"type": "lif", "shape": [30, 40, 2], "tau": 1e30, "threshold": 9, "start": drawn}
    start = seen(project, alone(keys, 1, variable="v"))
    rest = seen(project, alone(keys | {"tau": 1, "rest": drawn}, 1, variable="v"))
    assert abs(np.corrcoef(start.ravel(), rest.ravel())[0, 1]) < 0.1
    np.testing.assert_array_equal(seen(project, alone(keys, 1, variable="v"), "--split", "x=3"), start)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tau": {"type": "normal", "mean": 1}}, "give the distribution bounds"),
        ({"tau": [1, 2]}, "found 2 values, expected 50, one for each neuron"),
        ({"tau": [1] * 49 + [-1]}, "expected a number above 0"),
        ({"tau": {"type": "normall"}}, "did you mean 'normal'"),
        ({"tau": 2, "start": {"V": 1}}, "did you mean 'v'"),
    ],
)
def test_bad_values_by_neuron_are_refused(project, keys, words):
    assert words in project.write(alone({"type": "lif", "shape": [50]} | keys, 1)).refusal()


def test_poisson_counts_keep_every_spike_of_many_inputs(on_each_device):
    model = alone({"type": "poisson", "shape": [500], "spikes": "many", "rate": 12}, 400, 0.1)
    found = seen(on_each_device, driven(model, {"type": "stimulus", "output": "8 + 980 * (t >= 20)"}))
    for counts, mean in [(found[:200], 2), (found[200:], 100)]:
        assert counts.mean() == pytest.approx(mean, abs=5 * math.sqrt(mean / counts.size))
        assert counts.var() == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize("options", [[], PLAIN_PLAN, ["--set", "simulation.nan=continue"]])
def test_a_driven_rate_is_never_clipped_in_silence(on_each_device, options):
    model = driven(alone({"type": "poisson", "shape": [9]}, 100, 0.1), {"type": "stimulus", "output": "10 + (t >= 5)"})
    result = on_each_device.write(model).attempt(*options)
    assert result.returncode == 1
    assert "layer 'cell' stopped the run at step 51" in result.stderr
    assert seen(on_each_device, model, "--set", "layers.cell.excess=clip", *options).all()


@pytest.mark.parametrize("kind", ["current_lif", "receptor_lif", "alpha_lif", "conductance_lif", "nmda_lif"])
def test_an_injected_current_charges_the_membrane(on_each_device, kind):
    keys = {"type": kind, "tau": 10, "rest": -70, "threshold": 0} | (
        {"tau_synapse": 1} if kind == "current_lif" else {}
    )
    step = {"type": "stimulus", "output": "12 * (3 <= t < 20)"}
    found = seen(on_each_device, driven(alone(keys, 300, 0.1, "v"), step, channel="injected"))[:, 0]
    t = 0.1 * np.arange(1, 301)
    charge = [-12 * np.expm1(-np.maximum(t - start, 0) / 10) for start in (3, 20)]
    np.testing.assert_allclose(found, -70 + charge[0] - charge[1], atol=2e-4)


def test_spike_times_fall_into_their_steps(on_each_device):
    times = [[0.3, 0, 0.7], [], [0.29, 0.25, 2.9]]
    expected = np.zeros((40, 3))
    expected[[0, 3, 7], 0], expected[[2, 29], 2] = 1, [2, 1]
    np.testing.assert_array_equal(
        seen(on_each_device, alone({"type": "spike_times", "shape": [3], "times": times}, 40, 0.1)), expected
    )
    rows = np.array([[neuron, time] for neuron, own in enumerate(times) for time in own], np.float32)
    model = alone({"type": "spike_times", "shape": [3, 1], "times": "rows.npy"}, 40, 0.1)
    np.testing.assert_array_equal(seen(on_each_device, model, "--split", "x=2", rows=rows)[..., 0], expected)


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([1, 2], "one for each of the 2 neurons"),
        ([[1], [-1]], "found the time -1"),
        ([[1], ["x"]], "found 'x'"),
        ("rows.npy", "found the neuron 7.5"),
    ],
)
def test_bad_spike_times_are_refused(project, times, words):
    model = alone({"type": "spike_times", "shape": [2], "times": times}, 1)
    assert words in project.write(model, rows=[[7.5, 1]]).refusal()


def test_spike_times_in_float32_stay_on_the_grid(project):
    steps = np.arange(41000, 60000, 7)
    times = np.stack([0 * steps, 0.1 * steps], 1).astype(np.float32)
    found = seen(project, alone({"type": "spike_times", "times": "times.npy"}, 60000, 0.1), times=times)
    np.testing.assert_array_equal(np.flatnonzero(found), steps)


@pytest.mark.parametrize("source", [{"type": "stimulus", "output": "t < 2"}, {"type": "spike_times", "times": [0, 1]}])
def test_a_stimulus_starts_again_with_the_layer_that_it_feeds(on_each_device, source):
    model = driven(alone({"type": "integrator", "restart_on": "in"}, 15), source)
    model["layers"]["in"] = {"type": "input", "shape": [1], "source": "in.npy", "hold": 5}
    assert seen(on_each_device, model, **{"in": np.zeros((3, 1))}).ravel().tolist() == [1, 2, 2, 2, 2] * 3


def test_the_run_and_delays_take_times(project):
    model = driven(alone({"type": "linear"}, 1, 0.1), PULSE, delay_time=0.7)
    model["simulation"] = {"dt": 0.1, "duration": 2.3}
    model["connections"]["far"] = {"type": "sparse", "pre": "source", "post": "cell", "probability": 1, "weights": 2}
    model["connections"]["far"]["delay_time_range"] = [1.1, 1.1]
    assert seen(project, model)[:, 0].tolist() == [0] * 7 + [1, 0, 0, 0, 2] + [0] * 11
    assert np.flatnonzero(seen(project, model, "--set", "simulation.dt=0.05")).tolist() == [14, 22]
    assert len(seen(project, model, "--steps", 5)) == 5
    assert "delay_time 0.7 is rounded to 0.75" in project.run("--set", "simulation.dt=0.25").stderr
    model["simulation"]["steps"] = 3
    assert "give this key or steps, not both" in project.write(model).refusal()


@pytest.mark.parametrize("options", [[], ["--split", "batch=2,y=2"]])
def test_probes_take_chosen_neurons(on_each_device, options):
    chosen = [77, 14, 100, 14]
    model = alone({"type": "poisson", "shape": [6, 5, 4], "rate": 0.4}, 20)
    model["simulation"]["batch"] = 2
    model["probes"]["some"] = {"type": "record", "layer": "cell", "neurons": chosen}
    model["probes"]["list"] = {"type": "spikes", "layer": "cell", "neurons": chosen, "format": "npy"}
    on_each_device.write(model).run(*options)
    whole = on_each_device.array("seen").reshape(20, 2, -1)
    np.testing.assert_array_equal(on_each_device.array("some"), whole[..., chosen])
    expected = [[step + 1, element, n] for step, element, n in np.argwhere(whole) if n in chosen]
    assert on_each_device.array("list").tolist() == expected
    report = call("report", on_each_device.output)
    assert (report.returncode, report.stderr) == (0, "")


@pytest.mark.parametrize(("channel", "sign", "tau"), [("excitatory", 1, 3), ("inhibitory", -1, 8)])
def test_each_receptor_follows_its_own_time_constant(on_each_device, channel, sign, tau):
    keys = {"tau": 10, "tau_excitatory": 3, "tau_inhibitory": 8, "threshold": 99}
    t = 0.5 * np.arange(1, 101)

    def response(kind, variable):
        model = driven(alone({"type": kind} | keys, 100, 0.5, variable), PULSE, channel=channel, scale=2)
        return seen(on_each_device, model)[:, 0]

    difference = np.exp(-t / 10) - np.exp(-t / tau)
    np.testing.assert_allclose(response("receptor_lif", "v"), sign * 2 * tau / (10 - tau) * difference, atol=1e-6)
    np.testing.assert_allclose(response("alpha_lif", f"i_{channel}"), 2 * t / tau * np.exp(1 - t / tau), atol=1e-6)
    rate = 1 / tau - 1 / 10
    potential = 2 * math.e / (10 * tau) * (difference / rate**2 - t * np.exp(-t / tau) / rate)
    np.testing.assert_allclose(response("alpha_lif", "v"), sign * potential, atol=1e-5)


@pytest.mark.parametrize("rest", [-70, -30])
def test_nmda_follows_a_fine_solution(on_each_device, rest):
    keys = {"type": "nmda_lif", "rest": rest, "threshold": 99}
    found = seen(on_each_device, driven(alone(keys, 1000, 0.1, "v"), PULSE, channel="nmda", scale=1.5))[:, 0]
    v, expected = rest, []
    for t in 0.005 * (np.arange(20000) + 0.5):
        g = 1.5 * 100 / 98 * (math.exp(-t / 100) - math.exp(-t / 2))
        v += 0.005 * (rest - v - v * g / (1 + math.exp(-0.062 * v) / 3.57)) / 20
        expected.append(v)
    np.testing.assert_allclose(found - rest, np.array(expected[19::20]) - rest, atol=0.005 * (max(expected) - rest))


def test_an_adaptive_threshold_slows_the_firing(on_each_device):
    keys = {"type": "adaptive_lif", "tau": 10, "threshold_jump": 0.3, "tau_threshold": 80}
    found = seen(on_each_device, driven(alone(keys, 400), {"type": "stimulus", "output": 2.5}))
    v, adaptation, expected = 0, 0, []
    for step in range(400):
        v, adaptation = 2.5 + (v - 2.5) * math.exp(-0.1), adaptation * math.exp(-1 / 80)
        if v >= 1 + adaptation:
            v, adaptation = 0, adaptation + 0.3
            expected.append(step)
    assert np.flatnonzero(found).tolist() == expected
    assert expected[-1] - expected[-2] > 2 * (expected[1] - expected[0])


SLOW = 1e7
DECAYS = [
    ({"type": "conductance_lif", "tau_threshold": SLOW}, "adaptation"),
    ({"type": "conductance_lif", "tau_threshold": SLOW, "method": "heun"}, "adaptation"),
    ({"type": "conductance_lif", "tau_inhibitory": SLOW, "tau_threshold": SLOW}, "g_inhibitory"),
    ({"type": "current_lif", "tau": 5, "tau_synapse": SLOW, "threshold": 9}, "current"),
    ({"type": "general_lif", "tau": SLOW, "threshold": 9}, "v"),
    ({"type": "general_lif", "tau": 5, "tau_synapse": SLOW}, "current"),
    ({"type": "leaky_integrator", "tau": SLOW}, "v"),
    ({"type": "lif", "tau": [5, SLOW], "threshold": 9, "shape": [2]}, "v"),
    ({"type": "izhikevich", "a": 1 / SLOW, "b": 0}, "u"),
    ({"type": "own"}, "x"),
    ({"type": "own"}, "y"),
    ({"type": "own"}, "z"),
]
OWN = {
    "parameters": {"tau": SLOW},
    "states": {"x": 0, "y": 0, "z": 0},
    "update": "y *= exp(-dt / tau); z = max(z / (1 + dt / tau), 0)",
    "equations": "dx/dt = -x / tau",
    "output": "x",
}


@pytest.mark.parametrize(("keys", "state"), DECAYS)
def test_a_long_time_constant_still_decays(on_each_device, keys, state):
    model = alone(keys | {"start": {state: 1}}, 20000, 0.1, state, 20000, neurons={"own": OWN})
    assert 1 - seen(on_each_device, model)[0, -1] == pytest.approx(-math.expm1(-2000 / SLOW), rel=1e-3)


@pytest.mark.parametrize("kind", ["lif", "current_lif", "conductance_lif", "receptor_lif", "alpha_lif", "adaptive_lif"])
def test_a_short_step_does_not_stall_v(on_each_device, kind):
    keys = {"type": kind, "tau": 20, "threshold": -50, "reset": -65, "start": -50.1, "rest": -49.995}
    keys |= {"tau_synapse": 2} if kind == "current_lif" else {}
    model = alone(keys, 35000, 0.002) | {"probes": {"seen": {"type": "spikes", "layer": "cell", "format": "npy"}}}
    assert seen(on_each_device, model) * 0.002 == pytest.approx([20 * math.log(0.105 / 0.005)], abs=0.05)


def test_an_integrator_adds_small_steps_to_a_large_sum(on_each_device):
    model = driven(
        alone({"type": "integrator"}, 1001, every=1001), {"type": "stimulus", "output": "1e6 if t == 0 else 0.01"}
    )
    assert seen(on_each_device, model).item() == 1e6 + 10


def test_a_resume_keeps_the_low_digits(project):
    model = alone({"type": "lif", "tau": 1e9, "threshold": 9, "start": 1}, 1000, variable="v", checkpoint={})
    expected = seen(project, model)
    project.run("--steps", 333)
    np.testing.assert_array_equal(seen(project, model, "--resume"), expected)
    assert re.search(r"\ncell +none +v +built in", call("check", project.model, "--device", "cpu").stdout)


@pytest.mark.parametrize(
    "keys",
    [
        {"type": "lif"},
        {"type": "leaky_integrator"},
        {"type": "general_lif"},
        {"type": "lca", "threshold": 1},
        {"type": "alpha_lif"},
    ],
)
@pytest.mark.parametrize("options", [[], PLAIN_PLAN])
def test_a_quiet_potential_reaches_zero(on_each_device, keys, options):
    found = seen(on_each_device, alone(keys | {"tau": 10, "start": 0.5}, 1000, variable="v"), *options)
    assert found[-1] == 0
    assert found[found > 0].min() > np.finfo(np.float32).tiny


@pytest.mark.parametrize("steps", [3, 7, 10, 20, 30, 900])
def test_a_dead_time_on_the_grid_is_kept(on_each_device, steps):
    keys = {"type": "retina", "background": 10, "dead_time": steps / 10}
    assert set(np.diff(np.flatnonzero(seen(on_each_device, alone(keys, 2000, 0.1))))) == {steps + 1}


def test_bursts_on_the_grid_are_equally_long(project):
    keys = {"type": "retina", "spiking": False, "begin": 0.9, "end": 24.6, "burst_period": 2.1, "burst_duration": 0.9}
    found = seen(project, driven(alone(keys, 100, 0.3), {"type": "stimulus", "output": 1}))[:, 0]
    steps = np.arange(1, 101)
    np.testing.assert_array_equal(found > 0, (steps >= 3) & (steps < 82) & (steps % 7 < 3))


@pytest.mark.parametrize(
    ("keys", "is_refused"),
    [
        ({"type": "sparse", "probability": 1, "weights": -6.7}, True),
        ({"type": "dense", "weights": {"type": "normal", "mean": 0.5}}, True),
        ({"type": "dense", "weights": 1, "weighting": -1}, True),
        ({"type": "identity", "scale": -1}, True),
        ({"type": "dense", "weights": {"type": "normal", "min": 0}}, False),
        ({"type": "dense", "weights": -1, "channel": "injected"}, False),
    ],
)
@pytest.mark.parametrize("kind", ["conductance_lif", "nmda_lif"])
def test_a_negative_conductance_is_refused(project, kind, keys, is_refused):
    model = driven(
        alone({"type": kind, "shape": [9]}, 5), {"type": "poisson", "rate": 0.1}, **{"channel": "inhibitory"} | keys
    )
    result = project.write(model).attempt()
    assert result.returncode == (2 if is_refused else 0), result.stderr
    assert ("connection 'drive'" in result.stderr) == is_refused


@pytest.mark.parametrize(("scale", "status"), [(-6, 0), (-7, 2)])
def test_a_connection_may_cancel_another_and_no_more(project, scale, status):
    model = driven(alone({"type": "conductance_lif", "shape": [9]}, 5), {"type": "poisson", "rate": 0.1}, scale=scale)
    model["connections"]["all"] = {"type": "dense", "pre": "source", "post": "cell", "weights": 6}
    assert project.write(model).attempt().returncode == status


def test_one_synapse_cancels_no_whole_row(project):
    model = driven(alone({"type": "conductance_lif", "shape": [9]}, 5), {"type": "poisson", "rate": 0.1})
    model["connections"]["all"] = {"type": "dense", "pre": "source", "post": "cell", "weights": -1}
    assert "is a conductance" in project.write(model).refusal()


def test_the_shipped_adex_model_has_its_firing_patterns(on_each_device):
    on_each_device.write((ROOT / "params" / "adex_patterns.yaml").read_text()).run()
    spikes = on_each_device.array("spikes")
    times = [0.1 * spikes[spikes[:, 2] == neuron, 0] for neuron in range(8)]
    tonic, adapting, initial, bursting, accelerating, delayed, transient, irregular = map(np.diff, times)
    assert np.ptp(tonic[len(tonic) // 2 :]) < 0.15
    assert adapting[-1] > 3 * adapting[0]
    assert np.all(np.diff(adapting) > -0.2)
    assert initial[0] < 10 < 40 < initial[2:].min()
    for intervals in (bursting, delayed):
        assert np.sum(intervals > 8 * intervals.min()) >= 2
        assert np.sum(intervals < 3 * intervals.min()) > len(intervals) / 3
    assert accelerating[-1] < 0.8 * accelerating[0]
    assert min(times[4][0], times[5][0]) > 2 * times[0][0]
    assert len(transient) < 2
    assert 0 < times[6].max() < 100
    assert irregular.std() > 0.4 * irregular.mean()
    assert json.loads((on_each_device.output / "run.json").read_text())["steps"] == len(on_each_device.array("v"))


def test_dense_poisson_counts_are_no_cause_for_a_warning(project):
    layers = {"drive": {"type": "poisson", "shape": [9], "rate": 40, "spikes": "many"}}
    assert "always fired" not in project.write({"simulation": {"steps": 5}, "layers": layers}).run().stderr
