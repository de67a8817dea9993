import gc
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import gsyn
import numpy as np
import pytest
from conftest import PARAMS, PROGRAM, output_of

FASHION = PARAMS / "fashion" / "model.yaml"
RANDOM = np.random.default_rng(0)


def model(connection, pre=(4, 5, 2), post=(4, 5, 3)):
    return {
        "simulation": {"batch": 2},
        "layers": {"x": {"type": "input", "shape": pre}, "y": {"type": "integrator", "shape": post}},
        "connections": {"c": {"pre": "x", "post": "y", **connection}},
    }


def dense(weights=1):
    return model({"type": "dense", "weights": weights}, [4], [3])


def test_a_run_writes_what_the_program_does(device):
    stdp = [PARAMS / "stdp.yaml", "--steps", 300, "--route", "events"]
    output_of(PROGRAM, "run", *stdp, "--output", "program", "--device", device)
    with gsyn.Simulation(stdp[0], set={"simulation.steps": 300}, route="events", output="module", device=device) as sim:
        sim.step(77)
        assert sim.report()["status"] == "running"
        report = sim.run()
    assert report == {
        key: value for key, value in json.loads(Path("module/run.json").read_text()).items() if key in report
    }
    assert report["layers"] == json.loads(Path("program/run.json").read_text())["layers"]
    files = [path.name for path in Path("program").iterdir() if path.suffix in (".npy", ".csv")]
    assert any(name.endswith(".weights.npy") for name in files)
    for name in files:
        assert Path("module", name).read_bytes() == Path("program", name).read_bytes(), name
    with pytest.raises(RuntimeError, match="closed"):
        sim.step()


def test_fed_images_are_classified_as_those_of_a_file(device):
    unfiled = {"layers.image.source": None, "probes": None}
    sim = gsyn.Simulation(FASHION, set=unfiled, readable="score", device=device)
    guesses = []
    for images in np.split(np.load(FASHION.with_name("images.npy")), 4):
        sim.feed("image", images)
        sim.step(16)
        guesses += list(sim.read("score").argmax(1))
    assert (np.load(FASHION.with_name("labels.npy")) == guesses).sum() == 918
    with pytest.raises(ValueError, match="not among the readable"):
        sim.read("conv1")


@pytest.mark.parametrize(
    ("keys", "shape", "product"),
    [
        ({"type": "conv", "kernel": 1}, (3, 2, 1, 1), lambda x, w: x @ w[:, :, 0, 0].T),
        (
            {"type": "local", "kernel": 1},
            (3, 4, 5, 2, 1, 1),
            lambda x, w: np.einsum("byxi,oyxi->byxo", x, w[..., 0, 0]),
        ),
        ({"type": "dense"}, (60, 40), lambda x, w: np.einsum("byxi,ovuiyx->bvuo", x, w.reshape(3, 4, 5, 2, 4, 5))),
    ],
    ids=["conv", "local", "dense"],
)
def test_weights_are_in_pytorchs_order_however_they_are_set(device, keys, shape, product):
    first, second, third = RANDOM.normal(size=(3, *shape)).astype(np.float32)
    x = RANDOM.normal(size=(2, 4, 5, 2))
    sim = gsyn.Simulation(model({**keys, "weights": first}), device=device)
    sim.feed("x", x)

    def expect(weights):
        np.testing.assert_array_equal(sim.read("c", "weights"), weights, strict=True)
        sim.write("y", "v", np.zeros((2, 4, 5, 3)))
        sim.step()
        np.testing.assert_allclose(sim.read("y"), product(x, weights), atol=1e-5)

    expect(first)
    sim.write("c", "weights", np.asfortranarray(second))
    expect(second)
    if device == "cpu":
        view = np.from_dlpack(sim.view("c", "weights"))
        for weights in (third, first):
            view[...] = weights.reshape(view.shape)
            expect(weights)


def test_a_fused_sparse_code_follows_new_weights(device):
    """Its kernel keeps a reconstruction from the last step."""
    file = PARAMS / "dictionary.yaml"
    fixed = {"probes": None, "connections.dictionary.learn": "none", "simulation.batch": 2}
    plain = {"connections.reconstruct.route": "reference"}
    found = []
    for sim in [
        gsyn.Simulation(file, set=fixed, device=device, readable="error"),
        gsyn.Simulation(file, set=fixed | plain),
    ]:
        sim.step(30)
        sim.write("dictionary", "weights", sim.read("dictionary", "weights")[::-1])
        sim.step(2)
        found.append(sim.read("error"))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_arrays_outlast_their_simulation():
    sim = gsyn.Simulation(dense(), device="cpu")
    sim.feed("x", [[1, 2, 3, 4], [0, 0, 0, 1]])
    sim.step(2)
    arrays = [sim.read("y"), np.from_dlpack(sim.view("y")), np.from_dlpack(sim.view("y", "v"))]
    assert [array.flags.writeable for array in arrays] == [True, False, True]
    del sim
    gc.collect()
    for _ in range(20):
        gsyn.Simulation(dense(), device="cpu").step()
    for array in arrays:
        np.testing.assert_array_equal(array, [[20] * 3, [2] * 3])


def test_pytorch_shares_the_memory(device):
    torch = pytest.importorskip("torch")
    sim = gsyn.Simulation(dense(torch.ones(3, 4, device=device, requires_grad=True)), device=device)
    v = torch.from_dlpack(sim.view("y", "v"))
    assert v.device.type == device
    sim.feed("x", torch.ones(4, 2, dtype=torch.bfloat16, device=device, requires_grad=True).T)
    torch.from_dlpack(sim.view("c", "weights")).mul_(2)
    v += 1
    sim.step()
    assert v.tolist() == torch.from_dlpack(sim.view("y")).tolist() == [[9] * 3] * 2


@pytest.fixture
def _ctrl_c():
    # A shell's background job ignores SIGINT, and Python then installs no handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c")
def test_other_threads_run_during_a_step_and_ctrl_c_stops_it(device):
    sim = gsyn.Simulation(dense(), device=device, threads=1)
    sim.feed("x", np.eye(2, 4))
    refusals = []

    def interrupt():
        # This thread can only see the simulation busy while the step lets go of the interpreter.
        while not refusals:
            time.sleep(0.05)
            try:
                sim.read("y")
            except RuntimeError as error:
                refusals.append(str(error))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        sim.step(10**12)
    assert "busy" in refusals[0]
    sim.step(3)
    np.testing.assert_array_equal(sim.read("y"), min(sim.steps_done, 2**24))


def test_errors_are_the_command_lines():
    Path("model.yaml").write_text("simulation: {steps: 1}\nlayers:\n  a: {type: lif, shape: [2], tua: 3}\n")
    printed = subprocess.run([PROGRAM, "run", "model.yaml"], capture_output=True, text=True, check=False).stderr
    with pytest.raises(ValueError, match="did you mean 'tau'") as refusal:
        gsyn.Simulation("model.yaml")
    assert printed == f"{refusal.value}\n"
    Path("fed.yaml").write_text(json.dumps(dense()))
    printed = subprocess.run([PROGRAM, "run", "fed.yaml"], capture_output=True, text=True, check=False).stderr
    assert "source: this key is missing" in printed


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda sim: sim.read("z"), ValueError, "there is no layer or connection 'z'; expected x, y or c"),
        (lambda sim: sim.read("y", "u"), ValueError, "layer 'y' has no 'u'; expected v or activity"),
        (lambda sim: sim.read("c", "bias"), ValueError, "connection 'c' has no 'bias'"),
        (lambda sim: sim.feed("x", np.ones(4)), ValueError, r"found shape \[4\], expected \[2, 4\]"),
        (lambda sim: sim.feed("y", np.ones((2, 3))), ValueError, "cannot be fed"),
        (lambda sim: sim.feed("x", np.ones((2, 4), complex)), TypeError, "complex"),
        (lambda sim: sim.write("y", "activity", np.ones((2, 3))), ValueError, "cannot be written"),
        (lambda sim: sim.step(-1), ValueError, "found -1 steps"),
        (lambda sim: sim.run(), ValueError, "has no end"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(action, kind, message):
    sim = gsyn.Simulation(dense())
    with pytest.raises(kind, match=message):
        action(sim)
    sim.step()
    np.testing.assert_array_equal(sim.read("y"), np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda: gsyn.Simulation(FASHION, set={"layers.image.source": None}, output="o"), ValueError, "a fed one"),
        (lambda: gsyn.Simulation("absent.yaml"), ValueError, "cannot read 'absent.yaml'"),
        (lambda: gsyn.Simulation(dense(), device="gpu"), ValueError, "expected auto, cpu or cuda"),
        (lambda: gsyn.Simulation(dense(), readable=["z"]), ValueError, "readable: there is no layer 'z'"),
        (lambda: gsyn.Simulation(dense(np.ones((4, 3)))), ValueError, r"expected \[3, 4\]"),
        (lambda: gsyn.Simulation(dense(object())), TypeError, "params cannot hold"),
        (lambda: gsyn.Simulation({"layers": {"a": {"shape": [1]}}}), ValueError, "the key 'type' is missing"),
        (lambda: gsyn.Simulation(dense(), set={"layers.x.shuffle": True}), ValueError, "this one is fed"),
        (lambda: gsyn.Simulation(dense(), set={"sweep.product": {"simulation.seed": [1]}}), ValueError, "one run"),
        (lambda: gsyn.Simulation(dense(), output="/dev/null/out"), OSError, "cannot create the output folder"),
    ],
)
def test_a_bad_model_is_refused(action, kind, message):
    with pytest.raises(kind, match=message):
        action()


def test_a_state_that_a_restart_would_erase_is_refused():
    sim = gsyn.Simulation(dense(), set={"layers.x.hold": 2, "layers.y.restart_on": "x"})
    for _ in range(2):
        with pytest.raises(ValueError, match="the restart_on of 'y' would erase it"):
            sim.write("y", "v", np.ones((2, 3)))
        sim.step()
        sim.write("y", "v", np.ones((2, 3)))
        sim.step()
        np.testing.assert_array_equal(sim.read("y"), 1)


def test_gap_junctions_see_written_potentials(device):
    """Equal potentials carry no current."""
    cells = {"layers": {"a": {"type": "conductance_lif", "shape": [2]}}}
    gaps = {"type": "dense", "pre": "a", "post": "a", "channel": "gap", "weights": np.array([[0, 0.5], [0.5, 0]])}
    found = []
    for params in [cells, cells | {"connections": {"a": gaps}}]:
        sim = gsyn.Simulation(params, set={"simulation.dt": 0.01}, device=device)
        sim.step()
        sim.write("a", "v", [[-60, -60]])
        sim.step()
        found.append(sim.read("a", "v") + 60)
    np.testing.assert_allclose(*found, rtol=0.01)
    np.testing.assert_array_equal(sim.read("a", "weights"), gaps["weights"])


def test_the_arrays_of_a_batch_norm_have_the_names_of_its_keys(device):
    sim = gsyn.Simulation(model({"type": "batch_norm", "epsilon": 1}, [2], [2]), device=device)
    for name, value in {"scale": 6, "shift": 1, "mean": 2, "variance": 3}.items():
        sim.write("c", name, [value] * 2)
    sim.step()
    np.testing.assert_allclose(sim.read("y"), 6 * (0 - 2) / 2 + 1)


def test_the_folder_describes_a_dict_model_wherever_the_host_goes():
    learning = {"connections.c.learn": {"type": "hebbian", "rate": 0.125}, "layers.x.source": np.ones((4, 4))}
    sim = gsyn.Simulation(dense(np.eye(3, 4)), set=learning, output="out")
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    sim.run()
    del sim
    output_of(PROGRAM, "run", "../out/resolved.yaml", "--output", "again")
    np.testing.assert_array_equal(np.load("../out/c.weights.npy"), np.load("again/c.weights.npy"))


def test_what_is_left_out_is_a_warning():
    with pytest.warns(UserWarning, match="(probes: they are|checkpoint: it is) left out") as caught:
        gsyn.Simulation(FASHION, set={"checkpoint.every": 5})
    assert len(caught) == 2


def test_an_endless_model_completes_its_folder_when_it_is_dropped():
    sim = gsyn.Simulation(dense() | {"probes": {"y": {"type": "record", "layer": "y"}}}, output="out")
    sim.step(5)
    del sim
    assert np.load("out/y.npy").shape == (5, 2, 3)
    report = json.loads(Path("out/run.json").read_text())
    assert (report["status"], report["steps"], report["steps_planned"]) == ("done", 5, None)


def test_an_exception_within_with_keeps_the_earlier_weights():
    learning = {"connections.c.learn": {"type": "hebbian", "rate": 0.125}}

    def train(steps, error=None):
        with gsyn.Simulation(dense(), set=learning, output="out") as sim:
            sim.feed("x", np.ones((2, 4)))
            sim.step(steps)
            if error:
                raise error
        return sim.read("c", "weights")

    trained = train(4)
    with pytest.raises(KeyError):
        train(2, KeyError())
    assert any(np.array_equal(np.load(path), trained) for path in Path("out").rglob("c.weights.npy"))


def test_a_simulation_that_is_only_opened_changes_no_file():
    model = {
        "simulation": {"steps": 20},
        "layers": {"x": {"type": "poisson", "shape": [4], "rate": 0.5}, "y": {"type": "linear", "shape": [2]}},
        "connections": {
            "w": {"type": "dense", "pre": "x", "post": "y", "weights": 0.1, "learn": {"type": "hebbian", "rate": 0.01}}
        },
        "probes": {"y": {"type": "record", "layer": "y"}},
    }
    gsyn.Simulation(model, output="out", device="cpu").run()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with gsyn.Simulation(model, output="out", device="cpu") as simulation:
        assert np.all(simulation.read("w", "weights") == np.float32(0.1))
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    with gsyn.Simulation(model, output="out", device="cpu") as simulation:
        simulation.step(5)
    assert Path("out/earlier-1/w.weights.npy").read_bytes() == before[Path("out/w.weights.npy")]


def test_a_users_neuron_is_read_and_written_by_its_states(device):
    params = dense(np.eye(3, 4))
    equations = ["tau * dv/dt = G + bias - v", "dbias/dt = -bias / 1e9"]
    definition = {"parameters": {"tau": 1}, "states": {"v": 0, "bias": 0}, "equations": equations, "output": "2 * v"}
    tau = np.array([2.0, 5, 9])
    params["layers"]["y"] = {"type": "mine", "shape": [3], "tau": tau}
    sim = gsyn.Simulation(params | {"neurons": {"mine": definition}}, device=device)
    sim.feed("x", np.ones((2, 4)))
    sim.write("y", "bias", np.full((2, 3), 0.5))
    sim.step(4)
    np.testing.assert_allclose(sim.read("y", "v"), [-1.5 * np.expm1(-4 / tau)] * 2, rtol=1e-6)
    np.testing.assert_array_equal(sim.read("y"), 2 * sim.read("y", "v"))


def test_the_synapses_that_python_reads_make_the_same_connection(device):
    drawn = {"type": "sparse", "indegree": 7, "delay_range": [0, 3], "weights": {"type": "normal"}}
    first = gsyn.Simulation(model(drawn), device=device)
    rows = first.synapses("c")
    assert np.bincount(rows[:, 1].astype(int)).tolist() == [7] * 60
    second = gsyn.Simulation(model({"type": "sparse", "synapses": rows}), device=device)
    x = RANDOM.random((2, 4, 5, 2))
    for sim in (first, second):
        sim.feed("x", x)
        sim.step(4)
    pre, post, weight, delay = rows.T
    expected = [np.bincount(post.astype(int), weight * (4 - delay) * each.ravel()[pre.astype(int)]) for each in x]
    np.testing.assert_allclose(first.read("y").reshape(2, -1), expected, atol=1e-5)
    np.testing.assert_array_equal(second.read("y"), first.read("y"))
    with pytest.raises(ValueError, match="of type dense, expected a sparse one"):
        gsyn.Simulation(dense(), device=device).synapses("c")


@pytest.mark.parametrize("form", ["npy", "csv"])
def test_spikes_become_the_trains_of_neo(form):
    pytest.importorskip("neo")
    spikes = RANDOM.random((2, 50, 6)) < 0.2
    spikes[:, :, 5] = False
    source = {"type": "input", "shape": [3, 2], "source": spikes.reshape(2, 50, 3, 2), "sequence": True}
    probes = {"all": {"type": "spikes", "layer": "x", "format": form}}
    gsyn.Simulation(
        {"simulation": {"dt": 0.5, "batch": 2}, "layers": {"x": source}, "probes": probes}, output="o"
    ).run()
    trains = gsyn.spike_trains("o", "all", batch=1)
    assert [train.rescale("ms").magnitude.tolist() for train in trains] == [
        ((np.flatnonzero(each) + 1) / 2).tolist() for each in spikes[1].T
    ]
    assert {float(train.t_stop.rescale("s")) for train in trains} == {0.025}
    with pytest.raises(ValueError, match=r"no spikes probe 'al'; it has \['all'\]"):
        gsyn.spike_trains("o", "al")
