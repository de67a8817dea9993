"""Bad input gives status 2, the place and the cause, and writes nothing."""

import io
import os
import random
import re

import numpy as np
import pytest
from conftest import call

GOOD = """\
simulation: {batch: 2}
layers:
  image: {type: input, shape: [8, 6, 2], source: x.npy}
  cells: {type: lif, shape: [8, 6, 4], tau: 2, restart_on: image}
  small: {type: linear, shape: [4, 3, 4]}
  score: {type: integrator, shape: [5]}
  twin: {type: linear, shape: [4, 3, 4]}
  half: {type: linear, shape: [4, 3, 2]}
connections:
  look: {type: conv, pre: image, post: cells, kernel: 3, weights: w.npy}
  shrink: {type: pool, pre: cells, post: small, mode: max}
  read: {type: dense, pre: small, post: score, weights: {type: normal, std: 0.1}}
  back: {type: transpose, pre: small, post: cells, of: shrink}
  damp: {type: lrn, pre: small, post: twin, size: 3}
  merge: {type: lp_pool, pre: small, post: half, power: 3, width: 3}
  norm: {type: batch_norm, pre: small, post: twin, variance: 2}
  some: {type: sparse, pre: small, post: twin, probability: 0.5, weights: 1}
  again: {type: clone, pre: image, post: cells, of: look}
probes:
  kept: {type: record, layer: cells, every: 1}
  right: {type: accuracy, layer: score, labels: labels.npy}
"""
ARRAYS = {
    "x": np.ones((3, 8, 6, 2)),
    "w": np.ones((4, 2, 3, 3)),
    "labels": np.array([0, 4, 2]),
    "pairs": np.array([[0, 47], [1, 48]]),
}

# The text to replace, its replacement with § where the message should point, and parts of the message.
MISTAKES = [
    ("probes:", "§prbes:", ["unknown key 'prbes'", "did you mean 'probes'"]),
    ("tau: 2", "tau: 2, §treshold: 1", ["layer 'cells'", "did you mean 'threshold'"]),
    ("tau: 2", "tau: 2, §tau: 3", ["'tau' is repeated"]),
    ("  score:", "  §small:", ["'small' is repeated (first on line 5)"]),
    ("tau: 2", "tau: 2,§5", ["a decimal needs a point"]),
    ("tau: 2", "§tau:2", ["a colon needs a space"]),
    ("tau: 2", "tau: §0", ["found '0', expected a number above 0"]),
    ("tau: 2", "tau: §1e39", ["within float32's range"]),
    ("tau: 2", "tau: §.nan", ["found '.nan'"]),
    ("tau: 2", "§tau: ", ["found nothing"]),
    ("cells: {type: lif, shape: [8, 6, 4], tau: 2,", "§cells: {type: lif, shape: [8, 6, 4],", ["'tau' is missing"]),
    ("type: lif", "type: §LIF", ["unknown type 'LIF'", "did you mean 'lif'"]),
    ("type: lif", "§tpye: lif", ["did you mean 'type'"]),
    ("batch: 2", "batch: §2.5", ["found '2.5', expected a whole number from 1"]),
    ("[8, 6, 4]", "[8, §-6, 4]", ["found '-6'"]),
    ("[8, 6, 4]", "§[8, 6, 4, 1, 1]", ["found a list of 5", "[height, width, features]"]),
    ("tau: 2", "tau: 2, border: §miror", ["did you mean 'mirror'"]),
    ("restart_on: image", "restart_on: §small", ["no input layer 'small'", "expected image"]),
    ("pre: image", "pre: §imgae", ["no layer 'imgae'", "did you mean 'image'"]),
    ("post: score", "post: §image", ["takes no connections"]),
    ("mode: max", "mode: §averge", ["expected max, average or sum", "did you mean 'average'"]),
    ("mode: max", "channel: §inhibitry", ["did you mean 'inhibitory'"]),
    ("mode: max", "delay: §-1", ["found '-1'"]),
    ("mode: max", "route: §cudnn", ["cudnn runs on cuda, and the device is cpu"]),
    ("mode: max", "kernel: 1, stride: 4, padding: §[[3, 3], [2, 2]]", ["wholly beyond the edge"]),
    ("pre: cells, post: small", "pre: small, post: §cells", ["[4, 3, 4]", "[8, 6, 4]", "transpose"]),
    ("pre: cells, post: small", "pre: image, post: §small", ["same number of features"]),
    ("post: cells, kernel", "post: §score, kernel", ["same spatial axes"]),
    ("kernel: 3", "kernel: §[3, 3, 3]", ["one for each of the 2 spatial axes"]),
    ("kernel: 3", "kernel: 3, padding: §0", ["gives a post height of 6, but 'cells' has 8"]),
    ("kernel: 3", "kernel: 3, groups: §4", ["expected a divisor of both 2 pre and 4 post"]),
    ("kernel: 3, weights: w.npy", "kernel: 5, weights: §w.npy", ["shape [4, 2, 3, 3], expected [4, 2, 5, 5]"]),
    ("w.npy", "§ww.npy", ["No such file", "did you mean 'w.npy'"]),
    ("w.npy", "§.", ["not a regular file"]),
    ("w.npy", "§normal", ["{type: normal, ...}"]),
    ("std: 0.1", "std: §3e38", ["within float32's range"]),
    ("std: 0.1", "std: §-1", ["expected a number of 0 or more"]),
    ("{type: normal, std: 0.1}", "{type: §gaussian, sigma: 1}", ["needs a kernel"]),
    ("of: shrink", "of: §back", ["leads back to this connection"]),
    ("pre: small, post: cells", "pre: §score, post: cells", ["expected the shape of 'small' [4, 3, 4]"]),
    ("[8, 6, 2], source: x.npy", "[6, 2, 8], source: §x.npy", ["expected [samples, 6, 2, 8]", "features come last"]),
    ("{type: linear, shape: [4, 3, 4]}", "{type: poisson, shape: [4, 3, 4], rate: §20}", ["at most 1 / dt"]),
    ("every: 1", "every: §smaple", ["did you mean 'sample'"]),
    ("every: 1", "variable: §V", ["did you mean 'v'"]),
    ("every: 1", "region: {x: [2, §7]}", ["found '7', expected a whole number from 3 to 6"]),
    ("every: 1", "region: {§z: [0, 1]}", ["unknown key 'z'"]),
    ("  kept:", "  §../kept:", ["without slashes"]),
    ("labels.npy", "§x.npy", ["expected [3]"]),
    ("size: 3", "size: §0", ["found '0'"]),
    ("lrn, pre: small, post: twin", "lrn, pre: small, post: §half", ["[4, 3, 2]", "[4, 3, 4]"]),
    ("power: 3", "power: §0.5", ["found 0.5, expected 1 or more"]),
    ("width: 3", "width: §5", ["found 5, expected at most the 4 pre features"]),
    ("post: half, power: 3, width: 3", "post: §half, power: 3, width: 2", ["[4, 3, 3]"]),
    ("variance: 2", "variance: §-2", ["found -2 for feature 0"]),
    ("variance: 2", "variance: §w.npy", ["[4, 2, 3, 3], expected [4]"]),
    ("variance: 2", "statistics: running, momentum: §2", ["found 2, expected 0 to 1"]),
    ("probability: 0.5", "probability: §50", ["found 50, expected 0 to 1"]),
    ("probability: 0.5", "probability: 0.5, sigma: 1, delay_range: [3, §2]", ["found '2'", "from 3"]),
    ("probability: 0.5", "probability: 0.5, delay: §[1, 2]", ["use delay_range"]),
    ("probability: 0.5", "synapses: §labels.npy", ["has shape [3]", "2 to 4 columns"]),
    ("probability: 0.5", "synapses: §pairs.npy", ["post neuron 48 in row 1", "from 0 to 47"]),
    ("probability: 0.5", "probability: §0.5, synapses: pairs.npy", ["the synapses come from a file"]),
    ("probability: 0.5", "probability: 0.5, release: §1.5", ["found '1.5'"]),
    ("mode: max", "release: §0.5", ["it is for a conv"]),
    ("mode: max", "delay: §[0, 1]", ["has no weight sets"]),
    ("weights: w.npy", "delay: [0, 1], weights: §w.npy", ["[4, 2, 3, 3]", "[2, 4, 2, 3, 3]"]),
    ("weights: w.npy", "delay: [0, 1], weights: §[w.npy]", ["found"]),
    ("of: look", "of: §shrink", ["no weights to share"]),
    ("of: look", "of: look, delay: §[0, 1]", ["found 2 delays"]),
    ("post: cells, of: look", "post: §small, of: look", ["[8, 6, 4]", "[4, 3, 4]"]),
]


@pytest.fixture
def good(project):
    return project.write(GOOD, **ARRAYS)


def test_the_good_model_runs(good):
    good.run()
    assert good.array("kept").shape == (2, 2, 8, 6, 4)


@pytest.mark.parametrize(("old", "new", "parts"), MISTAKES, ids=[new for _, new, _ in MISTAKES])
def test_mistake(good, old, new, parts):
    marked = GOOD.replace(old, new, 1)
    lines = marked[: marked.index("§")].split("\n")
    message = good.write(marked.replace("§", "")).refusal()
    assert message.startswith(f"{good.model}:{len(lines)}:{len(lines[-1]) + 1}: ")
    assert [part for part in parts if part not in message] == []
    assert not good.output.exists()


def saved(array, save=np.save):
    buffer = io.BytesIO()
    save(buffer, array)
    return buffer.getvalue()


def with_value(name, position, value):
    array = ARRAYS[name].astype(float)
    array[position] = value
    return saved(array)


BAD_ARRAYS = {
    "is empty": ("w", b""),
    "is not a .npy file": ("w", b"1,2,3\n4,5,6\n"),
    "is a zip archive": ("w", saved(ARRAYS["w"], np.savez)),
    "is cut off within its header": ("w", saved(ARRAYS["w"])[:40]),
    "it has 2303 bytes of data, and its shape [3, 8, 6, 2] needs 2304": ("x", saved(ARRAYS["x"])[:-1]),
    "damaged header": ("w", saved(ARRAYS["w"]).replace(b"(4, 2", b"(4,-2")),
    "complex numbers": ("w", saved(ARRAYS["w"].astype(complex))),
    "Python objects": ("w", saved(ARRAYS["w"].astype(object))),
    "named fields": ("w", saved(np.zeros(3, [("a", "f4")]))),
    "has shape []": ("x", saved(np.float32(1))),
    "has no samples": ("x", saved(np.zeros((0, 8, 6, 2)))),
    "a single sample needs a leading axis": ("x", saved(np.zeros((8, 6, 2)))),
    "has NaN at [3, 1, 0, 2]": ("w", with_value("w", (3, 1, 0, 2), np.nan)),
    "too large value at [0, 1, 2, 0]": ("w", with_value("w", (0, 1, 2, 0), 1e300)),
    "the label 5 for sample 1, expected a whole number from 0 to 4": ("labels", with_value("labels", 1, 5)),
    "the label 0.5": ("labels", with_value("labels", 2, 0.5)),
}


@pytest.mark.parametrize("cause", BAD_ARRAYS)
def test_bad_array(good, cause):
    name, content = BAD_ARRAYS[cause]
    (good.folder / f"{name}.npy").write_bytes(content)
    message = good.refusal()
    assert re.match(rf"{re.escape(str(good.model))}:\d+:\d+: .*{name}\.npy.*{re.escape(cause)}", message)
    assert call("check", good.model, "--device", "cpu").stderr == message


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("checkpoints: &often {every: 5}", "checkpoint"),
        ("check_point: &often {}", "checkpoint"),
        ("checkpointing: &often\n  seconds: 60", "checkpoint"),
        ("Sweep: &all {product: {simulation.seed: [1, 2]}}", "sweep"),
        ("plugin: &own [libown.so]", "plugins"),
        ("simulations: &more {dt: 0.5}", "simulation"),
        ("probe: &more {v: {type: record, layer: cells}}", "probes"),
        ("conections: &more {twice: {type: identity, pre: small, post: twin}}", "connections"),
        ("layer: &more {extra: {type: linear, shape: [1]}}", "layers"),
    ],
)
def test_an_anchor_does_not_excuse_a_misspelt_section(good, text, meant):
    assert f"did you mean '{meant}'" in good.write(f"{text}\n{GOOD}").refusal()


def test_nor_does_reuse_of_the_anchor_where_the_section_is_missing(good):
    text = "checkpoints: &often {every: 1}\n" + GOOD.replace("every: 1", "<<: *often")
    assert "did you mean 'checkpoint'" in good.write(text).refusal()


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("sim: &it {batch: 2}", "{batch: 2}", "*it"),
        ("simulations: &it {batch: 2}", "{batch: 2}", "{<<: *it, seed: 0}"),
        ("probe: &it {type: record, every: 1}", "type: record", "<<: *it"),
        ("connection: &it {weights: {type: normal, std: 0.1}}", "weights: {type: normal, std: 0.1}", "<<: *it"),
        ("stimulation: &it {type: poisson, rate: 0.1}", "", ""),
        ("checkpoint_often: &it {every: 5}", "", ""),
    ],
)
def test_a_template_may_have_nearly_a_sections_name(good, template, old, new):
    result = call("check", good.write(f"{template}\n{GOOD.replace(old, new)}").model, "--device", "cpu")
    assert result.returncode == 0, result.stderr


BAD_FILES = {
    "found nothing, expected a mapping": "# only a comment\n",
    "found no layers": "simulation: {steps: 1}",
    "needs this key, a duration, or --steps": "layers: {a: {type: poisson, shape: [1]}}",
    "expected a mapping from each layer's name": "layers:\n- {type: linear}",
    "indented with a tab": "layers:\n  a:\n    type: linear\n\tshape: [1]",
    "no-break space": "layers:\n  a:\n    type:\u00a0linear\n    shape: [1]",
    "in the line '```yaml'": f"```yaml\n{GOOD}```",
    "limit of 4 MiB": GOOD + "#" * (4 << 20),
    "limit of 64 levels": "layers: " + "[" * 100_000,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file(project, cause):
    assert cause in project.write(BAD_FILES[cause]).refusal()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "layers.cells.tua=3"], "--set 'layers.cells.tua=3': layer 'cells': unknown key 'tua'"),
        (["--set", "layers.cels.tau=3"], "did you mean 'cells'"),
        (["--steps", "0"], "--steps: simulation: steps: found '0'"),
        (["--steps", "many"], "--steps: found 'many'"),
        (["--threads", "0"], "from 1 to"),
        (["--route", "cudn"], "did you mean 'cudnn'"),
        (["--route", "cudnn"], "nothing can take it"),
        (["--precision", "float8"], "expected float32"),
        (["--stpes", "3"], "did you mean '--steps'"),
    ],
)
def test_bad_argument(good, arguments, cause):
    assert cause in good.refusal(*arguments)


def test_a_route_that_no_connection_has(project):
    message = project.write({"layers": {"a": {"type": "poisson", "shape": [1]}}}).refusal(
        "--steps", 1, "--route", "reference"
    )
    assert "no connection of this model can take it" in message


def test_a_pipe_is_not_waited_for(good):
    os.mkfifo(good.folder / "pipe.npy")
    assert "not a regular file" in good.attempt("--set", "layers.image.source=pipe.npy", timeout=60).stderr


def test_an_input_beyond_float32(good):
    assert "too large for float32" in good.write(GOOD, x=ARRAYS["x"] * 1e300).refusal()


def test_too_many_threads_from_the_environment(good):
    result = good.attempt(env=os.environ | {"OMP_NUM_THREADS": "100000"})
    assert (result.returncode, "OMP_NUM_THREADS" in result.stderr) == (2, True)


def test_settings_without_effect_get_a_warning(good):
    wrapped = ["--set", "layers.cells.border=wrap", "--set", "connections.shrink.kernel=3"]
    assert "leaves out the pre layer's border" in good.run(*wrapped).stderr
    assert "border" not in good.run(*wrapped, "--set", "connections.shrink.include_border=false").stderr
    assert (
        "ties only" in good.run("--set", "connections.shrink.mode=sum", "--set", "connections.shrink.ties=last").stderr
    )


def test_cuda_without_a_gpu(good):
    result = good.attempt("--device", "cuda", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 2
    assert "there is no usable GPU" in result.stderr


@pytest.mark.parametrize(
    ("shape", "batch", "delay", "least"),
    [
        ([10**5, 10**5, 100], 1, 0, 8e12),
        ([1000, 1000, 10], 1, 10**6, 4e13),
        ([10**6, 10**6, 100], 10**6, 0, 4e20),
        ([2**40, 2**40, 2**40], 1, 0, 2**122),
        ([10**6, 10**5, 10], 1, 2**31 - 1, 8e21),
    ],
)
def test_too_large_a_model_is_refused_with_its_bytes(on_each_device, shape, batch, delay, least):
    model = {
        "simulation": {"batch": batch, "steps": 1},
        "layers": {"big": {"type": "linear", "shape": shape}},
        "connections": {"loop": {"type": "identity", "pre": "big", "post": "big", "delay": delay}},
    }
    message = on_each_device.write(model).refusal()
    assert "'big'" in message
    assert least <= int(re.search(r"needs (\d+) bytes", message)[1]) < 1.1 * least


def test_damaged_files_never_crash(good):
    """Seeded mutations of the params and of a .npy header."""
    dice, header = random.Random(1), saved(ARRAYS["w"])
    for trial in range(120):
        path, original = (good.model, GOOD.encode()) if trial % 3 else (good.folder / "w.npy", header)
        damaged = bytearray(original)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(80 if original is header else len(damaged))
            damaged[at : at + dice.randint(0, 3)] = dice.choice(
                [b"", b"0", b"9" * 12, b"\0", b"\xff", *map(str.encode, "[]{}:,&*!-'\n")]
            )
        path.write_bytes(damaged)
        result = call("check", good.model, "--device", "cpu", timeout=60)
        assert result.returncode in (0, 2), (damaged, result.stderr)
        path.write_bytes(original)


@pytest.mark.parametrize(
    "spare", ["simulaton: &s {dt: &d 0.1, batch: 4}", "checkpoints: &c {evry: 5}", "sweeps: &s {simulation.seed: [1]}"]
)
def test_an_override_or_a_second_slip_hides_no_misspelt_section(project, spare):
    tau = "*d" if "&d" in spare else 1
    project.write(f"{spare}\nlayers: {{a: {{type: lif, shape: [1], tau: {tau}}}}}")
    assert f"unknown key '{spare.split(':')[0]}'" in project.refusal("--steps", 3)
