"""Files that must not take undue time or memory: arrays in Fortran order, and params with very many brackets."""

import os
import re
import resource
import subprocess

import numpy as np
import pytest
from conftest import GSYN, SANITIZED, built_without

RANDOM = np.random.default_rng(0)


def little_memory():
    """64 MiB, beside the data segments of NVIDIA's libraries."""
    most = (64 if built_without("CUDA") else 64 + 192) << 20
    return lambda: resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def bytes_read(project, *options, **keywords):
    """By a whole run. The count of a shell includes that of the children that it has waited for."""
    command = ["sh", "-c", '"$@" >&2 && cat /proc/$$/io', "sh", GSYN, *project.arguments(*options)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **keywords)
    assert result.returncode == 0, result.stderr
    return int(re.search(r"rchar: (\d+)", result.stdout)[1])


def shown_in_both_orders(project, values, steps, **keys):
    layers = {"x": {"type": "input", "source": "x.npy", "shuffle": True, **keys}}
    probes = {"x": {"type": "record", "layer": "x"}}
    project.write({"simulation": {"batch": 4, "steps": steps}, "layers": layers, "probes": probes}, x=values)
    usual = bytes_read(project, "--threads", 2)
    expected = project.array("x")
    np.save(project.folder / "x.npy", np.asfortranarray(values))
    (project.folder / "tmp").mkdir()
    found = bytes_read(project, "--threads", 2, env=os.environ | {"TMPDIR": str(project.folder / "tmp")})
    np.testing.assert_array_equal(project.array("x"), expected)
    assert not list((project.folder / "tmp").iterdir())
    return (found - usual) / values.nbytes


@pytest.mark.parametrize("kind", ["u1", ">i2", "f4", "f8", "longdouble"])
def test_a_small_shuffled_array_is_read_once(project, kind):
    values = RANDOM.integers(100, size=(3001, 7, 1, 5, 3)).astype(kind)
    assert shown_in_both_orders(project, values, 30, shape=[7, 1, 5, 3]) < 1.1


@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        ((2100, 3, 31, 25), {"shape": [31, 25, 3], "features": "first"}),
        ((5, 1100, 30, 31), {"shape": [30, 31], "sequence": True}),
        ((2_200_001, 2), {"shape": [2]}),
    ],
)
def test_a_large_shuffled_array_is_read_a_few_times(project, shape, keys):
    """Each is larger than the 16 MiB that are gathered at once."""
    assert shown_in_both_orders(project, RANDOM.random(shape), 60, **keys) < 4


def test_only_shuffled_reads_need_a_temporary_folder(project):
    values = np.asfortranarray(RANDOM.random((9000, 32, 32, 1)))
    model = """
    simulation: {batch: 100}
    layers: {x: {type: input, shape: [32, 32, 1], source: x.npy}}
    probes: {x: {type: record, layer: x, every: sample, region: {y: [30, 31], x: [2, 3]}}}
    """
    nowhere = os.environ | {"TMPDIR": str(project.folder / "absent")}
    project.write(model, x=values).run(env=nowhere)
    np.testing.assert_array_equal(project.array("x").ravel(), values[:, 30, 2, 0].astype(np.float32))
    assert "Set TMPDIR" in project.refusal("--set", "layers.x.shuffle=true", env=nowhere)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers map terabytes")
@pytest.mark.parametrize(
    ("start", "repeated", "encoding"),
    [
        ("", "[", "utf-8"),
        ("", "{", "utf-16"),
        ("", "- ", "utf-8"),
        ("", "? ", "utf-8"),
        ("", '["]",', "utf-8"),
        ("", "[ #]\n", "utf-8"),
        ("", '{"a":[', "utf-8"),
        ("a: it's\nb:\n  - &c ", "[", "utf-8"),
        ('a: |\n  "\nb: x\n  "y\nc: ', "[", "utf-8"),
        ("--- !!seq ", "[a,", "utf-8"),
    ],
)
def test_deep_nesting_is_refused_in_little_memory(project, start, repeated, encoding):
    project.model.write_text(start + repeated * (2_000_000 // len(repeated)), encoding=encoding)
    message = project.refusal(preexec_fn=little_memory())
    assert re.match(r".*model.yaml:\d+:\d+: .*limit of 64 levels", message)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers map terabytes")
@pytest.mark.parametrize("repeated", ["[]", ","])
def test_too_many_values_are_refused_in_little_memory(project, repeated):
    project.write("[" + repeated * 1_100_000)
    message = project.refusal(preexec_fn=little_memory())
    assert "limit of 1000000 values" in message


@pytest.mark.skipif(SANITIZED, reason="the sanitizers map terabytes")
@pytest.mark.parametrize("repeated", ["[],", "a,", "a: b,"])
def test_a_long_list_that_is_never_closed_is_refused_in_little_memory(project, repeated):
    assert "still open" in project.write("[" + repeated * 700_000).refusal(preexec_fn=little_memory())


@pytest.mark.parametrize(
    "form", ["# %s", "'it''s %s'", '"\\" %s"', "a%s", "a\n  %s", "|\n  %s", ">-\n  a\n\n  %s", "['%s']"]
)
def test_brackets_in_text_are_no_nesting(project, form):
    """The whole file is parsed before its sections are looked at."""
    assert "'notes'" in project.write("notes: " + form % ("[{" * 100) + "\nlayers: {}").refusal()
