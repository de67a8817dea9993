"""Whose conventions a file gets. scripts/make_nir_cases.py stored each library's own output."""

import numpy as np
import pytest
from conftest import ROOT, call
from nir_graphs import chain, load, node, save

STORED = ROOT / "tests" / "stored"
ALL_CHOICES = "--from snntorch, spikingjelly, norse, sinabs, rockpool or nir"


def expect_stored_output(project, name, flags):
    case = np.load(STORED / f"{name}.npz")
    np.save(project.folder / "x.npy", case["input"])
    result = call("convert", STORED / f"{name}.nir", project.model, "--input", project.folder / "x.npy", *flags.split())
    assert (result.returncode, result.stderr) == (0, "")
    project.run()
    assert case["spikes"].std() > 0.1
    np.testing.assert_allclose(project.array("output"), case["spikes"], rtol=1e-5, atol=1e-5)
    return result.stdout


# With the flags for the settings that the file does not reveal.
CASES = {
    "snntorch/convolutional": "",
    "snntorch/recurrent": "",
    "snntorch/recurrent_to_zero": "--reset zero",
    "snntorch/clamped": "",
    "snntorch/clamped_to_zero": "--reset zero",
    "snntorch/without_reset": "--reset none",
    "spikingjelly/lif": "",
    "spikingjelly/other_step": "",
    "norse/1_1": "",
    "norse/later": "",
    "sinabs/defaults": "",
    "sinabs/settings": "--spikes one --floor minus_threshold --leaky-step one",
    "rockpool/lif": "",
    "rockpool/other_step": "",
}


@pytest.mark.parametrize("name", CASES)
def test_a_network_gives_its_librarys_output(on_each_device, name):
    library = name.split("/")[0]
    printed = expect_stored_output(on_each_device, name, f"--from {library} {CASES[name]}")
    assert f"--from {library} assumes that library's defaults" in printed
    assert ("clamped to [0, 1]" in printed) == ("clamped" in name)


@pytest.mark.parametrize("name", CASES)
def test_without_its_library_it_is_refused(project, name):
    result = call("convert", STORED / f"{name}.nir", project.model, "--dt", 1e-4)
    assert result.returncode == 2
    assert ALL_CHOICES in result.stderr
    assert name.split("/")[0] in result.stderr.split("It looks like an export of")[1].split(".")[0]
    assert not list(project.folder.iterdir())


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("snntorch/convolutional", "--dt 1e-4 --reset subtract_next"),
        ("snntorch/recurrent_to_zero", "--dt 1e-4 --reset set_next --loop-bias first"),
        ("snntorch/clamped", "--reset subtract_next --loop-bias first"),
        ("spikingjelly/lif", "--dt 1e-4 --fires at --start reset"),
        ("norse/later", "--from norse --dt 1e-3"),
    ],
)
def test_single_flags_answer_what_the_file_leaves_open(project, name, flags):
    expect_stored_output(project, name, flags)


def test_a_refusal_lists_only_what_is_open(project):
    lines = call("convert", STORED / "snntorch/recurrent.nir", project.model).stderr.splitlines()
    assert lines[1:] == [
        "  --loop-bias: first for snntorch; second for nir",
        "  --reset: set for nir; subtract_next for snntorch",
    ]


def attempt(project, top, flags=""):
    return call("convert", save(project.folder / "net.nir", top), project.model, *flags.split())


def test_a_graph_of_no_known_exporter_needs_every_answer(project):
    top = chain([2], node("LIF", tau=[0.01, 0.02], r=3.0, v_leak=0.0, v_threshold=1.0), out=[2])
    asked = [line.split(":")[0].strip() for line in attempt(project, top).stderr.splitlines()[1:]]
    assert asked == ["--dt", "--fires", "--leaky-step", "--method", "--reset", "--spikes"]
    assert "give --dt" in attempt(project, top, "--from nir").stderr
    assert attempt(project, top, "--dt 1e-3 --fires at --method euler --reset set --spikes one").returncode == 0


def test_a_graph_that_every_library_runs_alike_needs_no_flag(project):
    np.save(project.folder / "x.npy", [[[1], [2]]])
    top = chain([1], node("Affine", weight=[[2.0]], bias=[1.0]), node("Threshold", threshold=[4.0]), out=[1])
    assert attempt(project, top, f"--input {project.folder / 'x.npy'}").returncode == 0
    project.run()
    assert project.array("output").ravel().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("norse/1_1", 1000, "which this file leaves open"),
        ("norse/later", 0.01, "too short for Norse's usual step"),
        ("spikingjelly/lif", 0.1, "a shorter step than SpikingJelly's"),
        ("spikingjelly/lif", 1e4, "1,000 steps or more"),
    ],
)
def test_a_step_that_the_file_contradicts_is_not_assumed(project, name, factor, message):
    top = load(STORED / f"{name}.nir")
    top["edges"] = top["edges"].tolist()
    for own in top["nodes"].values():
        own.update({field: value * factor for field, value in own.items() if field.startswith("tau")})
    result = attempt(project, top, f"--from {name.split('/')[0]}")
    assert result.returncode == 2
    assert message in result.stderr


def test_the_wrong_library_is_pointed_out(project):
    result = call("convert", STORED / "snntorch/recurrent.nir", project.model, "--from", "sinabs")
    assert "--from sinabs may be a mistake. It looks like an export of snntorch." in result.stderr


def test_an_export_with_its_own_step_and_scale_nodes_needs_no_flag(project):
    hints = {"gsyn_method": "euler", "gsyn_fires": "at", "gsyn_reset": "set", "gsyn_start": "zero"}
    cells = node("LIF", tau=[1.0], r=[1.0], v_leak=[0.0], v_threshold=[1.0], v_reset=[0.0], metadata=hints)
    top = chain([1], node("Scale", scale=[1.0]), cells, out=[1]) | {"metadata": {"gsyn_dt": "0.5"}}
    np.save(project.folder / "x.npy", [[[2], [1.5], [1.5], [9]]])
    assert attempt(project, top, f"--input {project.folder / 'x.npy'}").returncode == 0
    project.run()
    assert project.array("output").ravel().tolist() == [1, 0, 1, 1]
